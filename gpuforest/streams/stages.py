"""The steps that a pipeline takes with each frame. Each adds something to the frame's result."""

import logging
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

import numpy as np

from gpuforest.body.floor import FloorFinder
from gpuforest.core.errors import InputError, InputWarning
from gpuforest.core.families import COLOUR, DEPTH_ONLY, Families, needs_depth
from gpuforest.core.frame import Frame
from gpuforest.core.result import Contents, Region, Result
from gpuforest.data.canonical import completed
from gpuforest.data.channels import as_channel
from gpuforest.data.depth.units import has_reading
from gpuforest.data.layouts.order import recording_of
from gpuforest.data.setups import Expectations, Setups
from gpuforest.models.labelling.frames import take_in, with_defaults
from gpuforest.models.labelling.objects.finder import ObjectFinder, Wanted
from gpuforest.models.model import Model

if TYPE_CHECKING:
    from gpuforest.body.tracking.tracker import PeopleTracker

Finder: TypeAlias = "Model | PeopleTracker"

_MOST_SAMPLES = 8  # of a tracker's frames, by which its camera is checked at the end
_NO_FLOOR = (
    "no floor is seen, so no one is given a position until one is; aim the camera lower, or leave out "
    "`floor` to have positions from the camera"
)

_log = logging.getLogger(__name__)


class Stage(Protocol):
    """It gets a run's frames in order, so it may keep state."""

    contents: Contents  # what it adds

    def begin(self, first: Frame) -> None:
        """Forget any earlier run, and warm up for frames like this one. The run's clock starts afterwards."""

    def __call__(self, result: Result) -> Result:
        """The frame's `n_missed` counts every one since the last call that was lost or dropped."""


@dataclass(frozen=True)
class Plan:
    """The stages of a pipeline, and the form in which they need its frames."""

    stages: list[Stage]
    with_defaults: Callable[[Frame], Frame]  # gives a frame what the options say of its camera, unit and turn
    complete: Callable[[Frame], Frame]  # gives a frame a camera, and depth in whole units of the model's
    expectations: Expectations
    families: Families = DEPTH_ONLY

    @property
    def contents(self) -> Contents:
        contents = Contents.DEPTH if needs_depth(self.families) else Contents(0)
        for stage in self.stages:
            contents |= stage.contents
        return contents

    def end(self) -> None:
        for stage in self.stages:
            if isinstance(stage, Tracks):
                stage.end()

    def prepared(self, frames: Iterable[Frame], looks_ahead: bool) -> Iterator[Frame]:
        """A source's frames, each with its recording's turn and unit, as `prepare` leaves them."""
        setups = Setups(self.expectations)
        frames = map(self.with_defaults, frames)
        return map(self.prepare, setups.looking_ahead(frames) if looks_ahead else map(setups, frames))

    def prepare(self, frame: Frame) -> Frame:
        """The frame as a `Result` holds it. The reader's thread does this, and so spares the labeller's."""
        colour = frame.colour
        frame = self.complete(frame)
        if frame.depth.ndim != 2:
            raise InputError(f"{frame.origin} has shape {frame.depth.shape}; give one frame at a time")
        if (
            frame.colour is None and np.shape(colour)[:2] == frame.depth.shape
        ):  # sinks may want it all the same
            frame = replace(frame, colour=as_channel(COLOUR, colour, frame.shape, f"{frame.origin}'s colour"))
        return replace(frame, depth=frame.depth * has_reading(frame.depth))


class Labels:
    """Each pixel's class, and if they are wanted its confidence and the person whom the classes make up."""

    def __init__(self, model: Model, confidence: bool, joints: bool, **options: Any) -> None:
        self.contents = Contents.LABELS | Contents.JOINTS if joints else Contents.LABELS
        self._pose = None
        if joints:
            from gpuforest.body.pose import PoseEstimator  # slow to import, as the tracker is

            self._pose = PoseEstimator(model)
        self._wants_confidence = confidence
        self._classes = model.classes
        self._has_depth = needs_depth(model.profile.families)
        self._backend = model.backend
        self._labeller = model.labeller(**options)

    def with_defaults(self, frame: Frame) -> Frame:
        return with_defaults(frame, self._labeller.options, self._backend)

    def complete(self, frame: Frame) -> Frame:
        options = self._labeller.options
        frame = options.trained.levels.apply(frame)
        return completed(frame, options.families, options.resolution_m, options.trained.camera)

    def begin(self, first: Frame) -> None:
        take_in(first, self._labeller.options, self._backend)  # so that a refusal names the frame
        method = "labels_and_proba" if self._pose else "analyse" if self._wants_confidence else "labels"
        self._labeller.warm_up(method, camera=first.camera, gravity=first.gravity)

    def __call__(self, result: Result) -> Result:
        frame = result.frame
        confidence = people = measures = None
        if self._pose:
            labels, proba = self._labeller.labels_and_proba(frame)
            people = [self._pose.person(frame, labels, proba, self._labeller.options.mirrored)]
            confidence = proba.max(axis=2) if self._wants_confidence else None
        elif self._wants_confidence:
            analysis = self._labeller.analyse(frame)
            labels = analysis.labels
            confidence = analysis.confidence
            measures = analysis.pixel_counts, analysis.centres_m
        else:
            labels = self._labeller(frame)
        return replace(
            result,
            classes=self._classes,
            labels=labels,
            confidence=confidence,
            people=people,
            measure=partial(self._regions, frame, labels, measures),
        )

    def _regions(self, frame: Frame, labels: np.ndarray, measures: Any) -> list[Region]:
        counts, centres_m = measures or self._labeller.measure(frame, labels)
        rows = zip(self._classes.names, counts.tolist(), centres_m.tolist(), strict=True)
        return [Region(name, n, centre_m if n and self._has_depth else None) for name, n, centre_m in rows]


class Objects:
    """The separate things among some classes' pixels. It follows `Labels` with their confidence."""

    contents = Contents.OBJECTS

    def __init__(self, model: Model, wanted: Wanted, creases: bool, min_pixels: int | None) -> None:
        self._finder = ObjectFinder(model.classes, wanted, creases, min_pixels)
        self._has_depth = needs_depth(model.profile.families)

    def begin(self, first: Frame) -> None:
        pass

    def __call__(self, result: Result) -> Result:
        assert result.labels is not None
        assert result.confidence is not None
        depth_m = result.depth_m if self._has_depth else None
        return replace(result, objects=self._finder(result.labels, result.confidence, depth_m, result.camera))


class Tracks:
    """The people whom a tracker follows. The frames of each subfolder are a recording of their own."""

    contents = Contents.JOINTS | Contents.TRACKS

    def __init__(self, tracker: "PeopleTracker") -> None:
        self._tracker = tracker
        self._folder = ""
        self._samples: list[Frame] = []
        self._n_frames = 0

    def begin(self, first: Frame) -> None:
        self._tracker.warm_up(first.camera)
        self._tracker.reset()
        self._samples = []
        self._n_frames = 0

    def end(self) -> None:
        """Warn if few people were found, and the focal length or the unit seems to be why."""
        if mistake := self._tracker.camera_checks.likely_mistake(self._samples):
            warnings.warn(mistake, InputWarning, stacklevel=2)

    def _sample(self, frame: Frame) -> None:
        """Keep a few frames, evenly spread however many come."""
        step = 1 << (self._n_frames // _MOST_SAMPLES).bit_length()
        if self._n_frames % step == 0:
            self._samples = [*self._samples[:: 1 + (len(self._samples) == _MOST_SAMPLES)], frame]
        self._n_frames += 1

    def __call__(self, result: Result) -> Result:
        if self._folder != (folder := recording_of(result.name)):
            self._folder = folder
            self._tracker.cut()
        people = self._tracker(result.frame)
        self._sample(result.frame)
        frame = replace(result.frame, time_s=self._tracker.time_s)
        return replace(result, frame=frame, people=people, followed_ids=self._tracker.followed_ids)


class Floors:
    """The floor. It follows `Tracks`, whose people help to find it."""

    contents = Contents.FLOOR

    def begin(self, first: Frame) -> None:
        self._finder = FloorFinder()
        self._is_missing = False

    def __call__(self, result: Result) -> Result:
        floor = self._finder(result.frame, result.people or ())
        if self._is_missing != (floor is None):
            self._is_missing = floor is None
            if floor:
                _log.info(
                    f"The floor is {floor.height_m:.2f} m below the camera, from {result.frame.origin} on"
                )
            else:
                warnings.warn(_NO_FLOOR, InputWarning, stacklevel=1)
        return replace(result, is_on_floor=True, floor=floor)


def _labelling_plan(
    model: Model,
    confidence: bool,
    joints: bool,
    objects: Wanted | None = None,
    creases: bool = True,
    min_pixels: int | None = None,
    **options: Any,
) -> Plan:
    labels = Labels(model, confidence or objects is not None, joints, **options)
    stages: list[Stage] = [labels]
    if objects is not None:
        stages.append(Objects(model, objects, creases, min_pixels))
    return Plan(stages, labels.with_defaults, labels.complete, model.expectations, model.profile.families)


def plan_for(model: Finder, confidence: bool, joints: bool, floor: bool, **options: Any) -> Plan:
    """From the arguments of `Pipeline`."""
    if isinstance(model, Model):
        if floor:
            raise InputError("`floor` applies only to a pipeline that tracks")
        return _labelling_plan(model, confidence, joints, **options)
    from gpuforest.body.tracking.tracker import PeopleTracker  # slow to import, and labelling is spared it

    if not isinstance(model, PeopleTracker):
        raise InputError(f"`model` is a {type(model).__name__}; give a model of classes, or a PeopleTracker")
    if name := next(iter(options), "confidence" * confidence):
        raise InputError(f"`{name}` does not apply to a pipeline that tracks; PeopleTracker has the options")
    stages: list[Stage] = [Tracks(model), Floors()] if floor else [Tracks(model)]
    return Plan(stages, model.with_defaults, model.completed, model.expectations)
