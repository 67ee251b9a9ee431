"""A model's whole answer for one frame of a source: labels, and confidence, joints and objects if wanted."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from gpuforest.body.pose.estimator import PoseEstimator
from gpuforest.core.arrays import Array
from gpuforest.core.errors import InputError
from gpuforest.core.families import needs_depth
from gpuforest.core.limits import NO_LABEL
from gpuforest.data.cameras.intrinsics import assumed_camera, focal_for
from gpuforest.data.masks.classes import Classes
from gpuforest.models.labelling.clouds import labelled_points
from gpuforest.models.labelling.labeller import Labeller
from gpuforest.models.labelling.objects.cells import Pinhole
from gpuforest.models.labelling.objects.finder import ObjectFinder, Objects, Wanted
from gpuforest.models.model import Model
from gpuforest.streams.frames import DepthFrame, Header

_KEPT_SIZES = 8


@dataclass(frozen=True)
class Joints:
    names: tuple[str, ...]
    positions_m: Array  # (J, 3): x right, y down, z forward; NaN for a joint that was not found
    confidence: Array  # (J,)

    def found(self) -> list[tuple[str, list[float], float]]:
        """The name, [x, y, z] in metres and confidence of each joint that was found."""
        joints = zip(self.names, self.positions_m.tolist(), self.confidence.tolist(), strict=True)
        return [joint for joint in joints if np.isfinite(joint[1]).all()]


@dataclass(frozen=True, eq=False)
class LabelledFrame:
    name: str
    time_s: float | None
    depth: Array  # (H, W) uint16 multiples of `resolution_m`
    resolution_m: float
    labels: Array  # (H, W) uint8
    confidence: Array | None
    joints: Joints | None
    classes: Classes
    labeller: Labeller
    label_ms: float = 0.0
    n_dropped: int = 0  # so far
    measures: tuple[Array, Array] | None = None  # what `Labeller.measure` gives, if it came with the labels
    channels: Mapping[str, Array] = field(default_factory=dict)  # the other images that the model saw
    objects: Objects | None = None
    header: Header | None = None  # if it came from ROS

    @property
    def focal_px(self) -> float:
        return self.labeller.options.focal_px

    @property
    def centre_px(self) -> tuple[float, float]:
        return self.labeller.options.centre_px

    @property
    def camera(self) -> Pinhole:
        return Pinhole(self.focal_px, self.centre_px)

    @property
    def depth_m(self) -> Array | None:
        """(H, W) float32 with 0 for no reading, or None for a model that sees no depth."""
        has_depth = needs_depth(self.labeller.options.families)
        return self.depth * np.float32(self.resolution_m) if has_depth else None

    @cached_property
    def points(self) -> Array:
        """A record for each pixel with a reading: x, y, z, red, green, blue, label and object."""
        if (depth_m := self.depth_m) is None:
            raise InputError("`cloud` needs depth, and this model sees none; leave it out")
        numbers = None if self.objects is None else self.objects.numbers
        return labelled_points(depth_m, self.labels, self.classes.palette, self.camera, numbers)

    @cached_property
    def regions(self) -> list[tuple[str, int, list[float] | None]]:
        """Each class's name, pixel count and centre in metres."""
        measures = self.measures or self.labeller.measure(self.depth, self.labels)
        counts, centres_m = (array.tolist() for array in measures)
        has_depth = needs_depth(self.labeller.options.families)
        regions = zip(self.classes.names, counts, centres_m, strict=True)
        return [(name, count, centre_m if count and has_depth else None) for name, count, centre_m in regions]

    def to_dict(self) -> dict[str, Any]:
        document: dict[str, Any] = {
            "frame": self.name,
            "time_s": self.time_s,
            "label_ms": round(self.label_ms, 3),
            "dropped": self.n_dropped,
            "classes": [
                {"name": name, "pixels": count, "centre_m": centre_m and _rounded(centre_m)}
                for name, count, centre_m in self.regions
            ],
        }
        if self.joints:
            document["joints"] = [
                {"name": name, "position_m": _rounded(position_m), "confidence": round(confidence, 4)}
                for name, position_m, confidence in self.joints.found()
            ]
        if self.objects is not None:
            document["objects"] = [found.to_dict() for found in self.objects]
        return document


def _rounded(point_m: list[float]) -> list[float]:
    return [round(value, 4) for value in point_m]


class FrameLabeller:
    """Keeps a labeller for each frame size.

    `objects` names the classes to split, with `creases` and `min_pixels` as for `Labeller.objects`. The other
    `options` are those of `Model.labeller`.
    """

    def __init__(
        self,
        model: Model,
        confidence: bool = False,
        joints: bool = False,
        objects: Wanted | None = None,
        creases: bool = True,
        min_pixels: int | None = None,
        **options: Any,
    ) -> None:
        self._finder = None if objects is None else ObjectFinder(model.classes, objects, creases, min_pixels)
        self._pose = PoseEstimator(model) if joints else None
        self._model = model
        self._options = options
        self._wants_confidence = confidence or objects is not None
        self.resolution_m = model.profile.resolution_m
        self._sized = lru_cache(_KEPT_SIZES)(self._warmed_up)

    def _warmed_up(self, shape: tuple[int, int]) -> Labeller:
        focal_px = focal_for(self._model.profile.camera, shape[1])
        method = "labels_and_proba" if self._pose else "analyse" if self._wants_confidence else "labels"
        options: dict[str, Any] = {"warm_up": method} | self._options
        return self._model.labeller(shape, focal_px, depth_unit=self.resolution_m, **options)

    def begin(self, first: DepthFrame) -> None:
        self.labeller_for(first)

    def labeller_for(self, frame: DepthFrame) -> Labeller:
        shape = frame.stored.shape
        region = self._options.get("region")
        camera = frame.camera
        if region is not None and np.ndim(region) == 2 and np.shape(region) != shape:
            raise InputError(
                f"{frame.origin} is {shape[1]}×{shape[0]} but the region is {np.shape(region)[1]}×"
                f"{np.shape(region)[0]}; give a region of the frames' size"
            )
        if not needs_depth(self._model.profile.families):
            return self._sized(shape)
        camera = camera or assumed_camera(shape, self._model.profile.camera)
        return self._sized(shape).with_camera(camera.fx, (camera.cx, camera.cy))

    def __call__(self, frame: DepthFrame, depth: Array) -> LabelledFrame:
        """Label one frame. `depth` is `frame.depth(self.resolution_m)`, which another thread may work out."""
        labeller = self.labeller_for(frame)
        confidence = joints = measures = None
        if needs_depth(labeller.options.families):
            labeller.check_unit(depth, frame.origin)
        if self._pose:
            labels, proba = labeller.labels_and_proba(depth, planes=frame.channels)
            found = self._pose.locate(depth * (labels != NO_LABEL), proba, labeller.options)
            joints = Joints(self._pose.names, *found)
            confidence = proba.max(axis=2) if self._wants_confidence else None
        elif self._wants_confidence:
            analysis = labeller.analyse(depth, planes=frame.channels)
            labels = analysis.labels
            confidence = analysis.confidence
            measures = analysis.pixel_counts, analysis.centres_m
        else:
            labels = labeller(depth, planes=frame.channels)
        answer = LabelledFrame(
            frame.name,
            frame.time_s,
            depth,
            self.resolution_m,
            labels,
            confidence,
            joints,
            self._model.classes,
            labeller,
            measures=measures,
            channels=frame.channels,
            header=frame.header,
        )
        if self._finder is None or confidence is None:
            return answer
        return replace(answer, objects=self._finder(labels, confidence, answer.depth_m, answer.camera))
