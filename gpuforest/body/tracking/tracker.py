"""`PeopleTracker`: from raw depth frames to the people in them."""

import os
from typing import Any

import numpy as np

from gpuforest.backends.base import Backend, on_host
from gpuforest.body.parts import JOINT_NAMES
from gpuforest.body.pose.drawing import LEAST_CONFIDENCE
from gpuforest.body.tracking.finder import PeopleFinder
from gpuforest.body.tracking.packaged import PACKAGED_FILE, votes_of
from gpuforest.body.tracking.scenery import Scenery
from gpuforest.body.tracking.surfaces import enlarge
from gpuforest.body.tracking.tracks import Track, Tracks
from gpuforest.body.tracking.view import FOCAL_PX, View
from gpuforest.core import checks
from gpuforest.core.errors import InputError
from gpuforest.core.result import PART_BITS, Person
from gpuforest.data.cameras.intrinsics import assumed_camera
from gpuforest.data.depth.units import MILLIMETRE, UnitCheck, has_reading, to_units
from gpuforest.models.labelling.frames import as_frames
from gpuforest.models.labelling.options import check_centre, check_shape
from gpuforest.models.loading import load
from gpuforest.models.model import Model

MIN_CONFIDENCE = 0.8


def _stick_figure() -> View:
    """Enough like a person for every step to have work to do."""
    depth_mm = np.zeros((240, 320), np.uint16)
    for top, bottom, left, right in (
        (30, 55, 151, 169),
        (55, 125, 140, 180),
        (57, 130, 128, 137),
        (57, 130, 183, 192),
        (125, 205, 142, 157),
        (125, 205, 163, 178),
    ):
        depth_mm[top:bottom, left:right] = 2800 + 60 * np.linspace(-1, 1, right - left) ** 2
    return View(depth_mm, FOCAL_PX, (160, 120))


class Tracking:
    """Follows the people in frames of any size and camera. `PeopleTracker` explains the arguments."""

    def __init__(
        self,
        model: Model | str | os.PathLike[str] | None = None,
        *,
        still: bool = False,
        mirrored: bool = False,
        fixed_camera: bool = False,
        min_confidence: float = MIN_CONFIDENCE,
        frame_rate: float = 30.0,
        device: str | Backend = "auto",
        threads: int | None = None,
    ) -> None:
        self._still = checks.switch("still", still)
        self._mirrored = checks.switch("mirrored", mirrored)
        self._fixed_camera = checks.switch("fixed_camera", fixed_camera)
        if self._still and self._fixed_camera:
            raise InputError(
                "`still` takes each frame alone, so `fixed_camera` can learn nothing; leave one out"
            )
        self._min_confidence = checks.number("min_confidence", min_confidence, 0, 1)
        self._frame_s = 1 / checks.number("frame_rate", frame_rate, 0.01, 1000)
        if not isinstance(model, Model | str | os.PathLike | None):
            raise InputError(f"`model` is a {type(model).__name__}; give a model of classes, or its file")
        self.model = (
            model if isinstance(model, Model) else load(model or PACKAGED_FILE, device, threads, kind=Model)
        )
        self._finder = PeopleFinder(self.model, votes_of(self.model))
        self.reset()

    def reset(self) -> None:
        """Forget everyone, and the room. Numbers begin again at 1."""
        self._tracks = Tracks(self._min_confidence)
        self.cut()

    def cut(self) -> None:
        """The next frame begins another recording, whose people get new numbers."""
        self._tracks.forget()
        self._scenery: Scenery | None = None
        self._shape: tuple[int, ...] = ()
        self._time_s: float | None = None

    def warm_up(self) -> None:
        """Compile, so that the first frame with someone in it is as quick as any."""
        view = _stick_figure()
        for candidate in self._finder(view):
            Track(candidate).joints_m()
            enlarge(candidate.parts().astype(np.uint16), view.depth_mm, 1)

    def __call__(self, whole: View, time_s: float | None = None, n_missed: int = 0) -> list[Person]:
        if self._still:
            self.reset()
        elif whole.depth_mm.shape != self._shape:
            self.cut()
        self._shape = whole.depth_mm.shape
        elapsed_s = self._elapsed_s(time_s, n_missed)
        whole = whole.mirrored() if self._mirrored else whole
        step = whole.step_to(FOCAL_PX)
        view = whole.reduced(step)
        is_scenery = self._scenery.holds(view.depth_mm) if self._scenery else None
        tracks = self._tracks.update(self._finder(view, is_scenery), elapsed_s)
        marks = np.zeros(view.depth_mm.shape, np.uint16)
        for place, track in enumerate(tracks, 1):
            parts = track.candidate.parts()
            np.add(parts, np.uint16(place << PART_BITS), out=marks, where=parts > 0)
        if self._fixed_camera:
            self._scenery = self._scenery or Scenery(marks.shape)
            has_moved = np.array([False, *(track.has_moved for track in tracks)])
            self._scenery.observe(view.depth_mm, has_moved.take(marks >> PART_BITS), elapsed_s)
        marks = enlarge(marks, whole.depth_mm, step)[:, :: -1 if self._mirrored else 1]
        return [self._person(track, marks, place) for place, track in enumerate(tracks, 1)]

    def _elapsed_s(self, time_s: float | None, n_missed: int) -> float:
        """By the frames' own clock, unless they have none or it has not gone forward."""
        before_s, self._time_s = self._time_s, time_s
        if time_s is not None and before_s is not None and time_s > before_s:
            return time_s - before_s
        return (1 + n_missed) * self._frame_s

    def _person(self, track: Track, marks: np.ndarray, place: int) -> Person:
        candidate = track.candidate
        is_found = candidate.joint_confidence >= LEAST_CONFIDENCE
        joints_m = np.where(is_found[:, None], track.joints_m() * (-1 if self._mirrored else 1, 1, 1), np.nan)
        joint_confidence = candidate.joint_confidence * is_found
        return Person(track.id, joints_m, candidate.confidence, joint_confidence, JOINT_NAMES, marks, place)


class PeopleTracker:
    """Finds and follows the people in one camera's frames. Call it with each frame in turn.

    The frames may be raw, or have their background removed.

    Args:
        shape: (height, width) of the frames.
        focal: In pixels. By default, what gives a Kinect's field of view, with a warning.
        centre: The principal point (x, y) in pixels. By default the middle.
        depth_unit: What one count measures. By default integers are millimetres, floats metres.
        model: A model or its file, in place of the packaged one. It needs body parts or a class named
            "person". One with no offset votes borrows the packaged model's.
        still: Take each frame alone. People are then numbered from 1 in each.
        mirrored: The frames are mirror images.
        fixed_camera: Learn what in the room stays put, and look for no one there.
        min_confidence: How sure it must be of someone to begin following them.
        frame_rate: Frames a second, for frames that come with no time.
        device: "auto", "cuda", "cpu" or "numpy". A model that is already loaded stays on its own.
        threads: By default, one for each core.
    """

    def __init__(
        self,
        shape: tuple[int, int],
        focal: float | None = None,
        *,
        centre: tuple[float, float] | None = None,
        depth_unit: str | float | None = None,
        model: Model | str | os.PathLike[str] | None = None,
        still: bool = False,
        mirrored: bool = False,
        fixed_camera: bool = False,
        min_confidence: float = MIN_CONFIDENCE,
        frame_rate: float = 30.0,
        device: str | Backend = "auto",
        threads: int | None = None,
    ) -> None:
        self.shape = check_shape(shape)
        self.focal_px = assumed_camera(self.shape).fx if focal is None else checks.focal_px(focal)
        self.centre_px = check_centre(centre, self.shape)
        self._unit_m = checks.depth_unit_m(depth_unit)
        self._check_unit = UnitCheck(MILLIMETRE, 0, first_only=True)
        self._tracking = Tracking(
            model,
            still=still,
            mirrored=mirrored,
            fixed_camera=fixed_camera,
            min_confidence=min_confidence,
            frame_rate=frame_rate,
            device=device,
            threads=threads,
        )
        self._tracking.warm_up()

    def __repr__(self) -> str:
        height, width = self.shape
        return f"<PeopleTracker of {width}×{height} frames, on {self._tracking.model.backend.name}>"

    def reset(self) -> None:
        """Forget everyone, and the room. Numbers begin again at 1."""
        self._tracking.reset()

    def __call__(self, depth: Any, time_s: float | None = None) -> list[Person]:
        """The people in the next (H, W) frame, which was taken at `time_s` on any steady clock."""
        frame = on_host(as_frames(depth, self._tracking.model.backend))
        if frame.shape != self.shape:
            raise InputError(
                f"depth has shape {frame.shape}, but this tracker takes one frame of {self.shape}"
            )
        if time_s is not None:
            time_s = checks.number("time_s", time_s, -1e18, 1e18)
        depth_mm = to_units(frame, self._unit_m, MILLIMETRE, "depth")
        self._check_unit(depth_mm, "depth")
        return self._tracking(View(depth_mm * has_reading(depth_mm), self.focal_px, self.centre_px), time_s)
