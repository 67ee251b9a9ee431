"""`PeopleTracker`: from raw depth frames to the people in them."""

import os
from dataclasses import replace
from typing import Any

import numpy as np

from gpuforest.backends.base import Backend, on_host
from gpuforest.body.parts import PART_PAIRS
from gpuforest.body.tracking.camera_checks import CameraChecks
from gpuforest.body.tracking.finder import MIN_CONFIDENCE, PeopleFinder
from gpuforest.body.tracking.skeletons import Skeleton, are_seen
from gpuforest.body.tracking.tracks import Track, Tracks
from gpuforest.body.tracking.votes import FOCAL_PX, PACKAGED_FILE, reducing_step, votes_of
from gpuforest.core import checks
from gpuforest.core.camera import Camera
from gpuforest.core.errors import InputError
from gpuforest.core.frame import Frame
from gpuforest.core.limits import PART_BITS
from gpuforest.core.result import Person
from gpuforest.data.cameras.intrinsics import assumed_camera
from gpuforest.data.cameras.rectification import Rectification, gravity_for
from gpuforest.data.canonical import CanonicalFrame, canonical, completed
from gpuforest.data.depth.units import MILLIMETRE, UnitCheck, has_reading
from gpuforest.data.setups import Expectations, Setups
from gpuforest.models.labelling.frames import as_frames
from gpuforest.models.labelling.options import check_centre, check_shape
from gpuforest.models.loading import load
from gpuforest.models.model import Model

#: A surface that stays where it is for this long becomes part of a fixed camera's background.
_SETTLING_S = 3.0


class _BackgroundModel:
    """What a fixed camera learns of its empty room."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._room_mm = np.zeros(shape, np.float32)
        self._latest_mm = np.zeros(shape, np.float32)
        self._still_s = np.zeros(shape, np.float32)

    @staticmethod
    def _matches(depth_mm: np.ndarray, known_mm: np.ndarray) -> np.ndarray:
        """Within the sensor's noise, which grows with the square of the distance."""
        return np.abs(depth_mm - known_mm) < 20 + np.float32(6e-6) * np.square(known_mm)

    def holds(self, depth_mm: np.ndarray) -> np.ndarray:
        """(H, W) whether each reading is of the room."""
        return self._matches(depth_mm, self._room_mm)

    def observe(self, depth_mm: np.ndarray, is_exempt: np.ndarray, elapsed_s: float) -> None:
        """Learns from a frame, but for the pixels of people who have been seen to move."""
        has_reading = depth_mm > 0
        has_changed = has_reading & (is_exempt | ~self._matches(depth_mm, self._latest_mm))
        np.copyto(self._latest_mm, depth_mm, where=has_changed)
        self._still_s[has_changed] = 0
        self._still_s += np.float32(elapsed_s) * (has_reading & ~has_changed)
        np.copyto(self._room_mm, self._latest_mm, where=self._still_s >= _SETTLING_S)


def _with_sides_swapped(marks: np.ndarray, zones: list[int]) -> np.ndarray:
    """The marks, in which the left and right parts of these zones have traded places."""
    table = np.arange(1 << 16, dtype=np.uint16)
    pairs = np.add.outer(np.left_shift(zones, PART_BITS) + 1, PART_PAIRS)
    table[pairs] = pairs[..., ::-1]
    return table.take(marks)


def _stick_figure() -> np.ndarray:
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
    return depth_mm


class PeopleTracker:
    """Finds and follows the people in one camera's frames. Call it with each frame in turn.

    The frames may be raw, or have their background removed. A `Frame`'s own camera and unit come before
    those that are given here.

    Args:
        shape: (height, width) of the frames, if they must all be of one size.
        focal: In pixels. It is guessed, with a warning, only where the frames' size suggests one.
        centre: The principal point (x, y) in pixels. By default the middle.
        depth_unit: What one count measures. By default integers are millimetres, floats metres.
        rotate: The degrees anticlockwise that make the frames upright. By default they are worked out.
        model: A model or its file, in place of the packaged one. It needs body parts or a class named
            "person". One with no offset votes borrows the packaged model's.
        still: Take each frame alone. People are then numbered from 1 in each.
        mirrored: The frames are mirror images.
        fixed_camera: Learn what in the room stays put, and look for no one there.
        min_confidence: How sure it must be of someone to begin following them. In a recording, it must
            be surer of someone who has not yet moved.
        frame_rate: Frames a second, for frames that come with no time.
        device: "auto", "cuda", "cpu" or "numpy". A model that is already loaded stays on its own.
        threads: By default, one for each core.
    """

    def __init__(
        self,
        shape: tuple[int, int] | None = None,
        focal: float | None = None,
        *,
        centre: tuple[float, float] | None = None,
        depth_unit: str | float | None = None,
        rotate: float | None = None,
        model: Model | str | os.PathLike[str] | None = None,
        still: bool = False,
        mirrored: bool = False,
        fixed_camera: bool = False,
        min_confidence: float = MIN_CONFIDENCE,
        frame_rate: float = 30.0,
        device: str | Backend = "auto",
        threads: int | None = None,
    ) -> None:
        self.shape = None if shape is None else check_shape(shape)
        self._focal_px = None if focal is None else checks.focal_px(focal)
        self._centre = centre
        self.camera = self.shape and self._camera_for(self.shape)
        self._unit_m = checks.depth_unit_m(depth_unit)
        self._gravity = gravity_for(rotate)
        self._check_unit = UnitCheck(MILLIMETRE, 0, first_only=True)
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
        self.camera_checks = CameraChecks(self._finder)
        self.expectations = Expectations(judge=self.camera_checks)
        self.reset()
        if self.camera:
            self.warm_up(self.camera)

    def __repr__(self) -> str:
        size = f" of {self.shape[1]}×{self.shape[0]} frames," if self.shape else ""
        return f"<PeopleTracker{size} on {self.model.backend.name}>"

    @property
    def followed_ids(self) -> frozenset[int]:
        """Of those in the last frame, and those who are hidden but may yet come back under their number."""
        return self._tracks.ids

    def reset(self) -> None:
        """Forget everyone, and the room. Numbers begin again at 1."""
        self._tracks = Tracks(self._min_confidence)
        self.cut()

    def cut(self) -> None:
        """The next frame begins another recording, whose people get new numbers."""
        self._setups = Setups(self.expectations)
        self._forget_scene()

    def _forget_scene(self) -> None:
        self._tracks.forget()
        self._background: _BackgroundModel | None = None
        self._shape: tuple[int, ...] = ()
        self.time_s: float | None = None  # of the latest frame: its own, or else by `frame_rate`

    def warm_up(self, camera: Camera | None = None) -> None:
        """Compile, so that the first frame with someone in it is as quick as any."""
        for detection in self._finder(_stick_figure(), Camera(320, 240, FOCAL_PX))[0]:
            Skeleton(detection).joints_m()
        if camera:
            seen = Rectification.of(camera).camera
            seen = seen.mirrored() if self._mirrored else seen
            for _ in range(2):  # a card captures its graph at the second call
                self._finder(np.zeros(seen.shape, np.uint16), seen)

    def __call__(self, depth: Frame | Any, time_s: float | None = None) -> list[Person]:
        """The people in the next `Frame` or (H, W) depth, which was taken at `time_s` on any steady clock."""
        given = self.with_defaults(depth if isinstance(depth, Frame) else Frame(depth))
        frame = canonical(self.completed(self._setups(given)))
        if self._still:
            self._tracks = Tracks(self._min_confidence)
        if self._still or frame.depth.shape != self._shape:
            self._forget_scene()
        self._shape = frame.depth.shape
        elapsed_s = self._elapsed_s(frame.time_s if time_s is None else time_s, frame.n_missed)

        columns = np.s_[:, :: -1 if self._mirrored else 1]
        camera = frame.camera.mirrored() if self._mirrored else frame.camera
        depth_mm = (frame.depth * has_reading(frame.depth))[columns]
        reduced = np.s_[:: reducing_step(camera), :: reducing_step(camera)]
        is_background = self._background.holds(depth_mm[reduced]) if self._background else None
        detections, marks = self._finder(depth_mm, camera, is_background)
        tracks = self._tracks.update(detections, elapsed_s, camera)
        if self._fixed_camera:
            has_moved = np.isin(
                marks[reduced] >> PART_BITS, [t.detection.zone for t in tracks if t.has_moved]
            )
            self._background = self._background or _BackgroundModel(has_moved.shape)
            self._background.observe(depth_mm[reduced], has_moved, elapsed_s)
        if swapped := [track.detection.zone for track in tracks if track.skeleton.is_swapped]:
            marks = _with_sides_swapped(marks, swapped)
        marks = frame.restore(marks[columns])
        return [self._person(track, frame, depth_mm, camera, marks) for track in tracks]

    def _camera_for(self, shape: tuple[int, int]) -> Camera:
        focal_px = self._focal_px or assumed_camera(shape, must_know=True).fx
        return Camera(shape[1], shape[0], focal_px, focal_px, *check_centre(self._centre, shape))

    def with_defaults(self, frame: Frame) -> Frame:
        """The frame on the host, and with this tracker's camera, unit and turn where it has none."""
        if frame.depth is None:
            raise InputError(f"{frame.origin} has no depth, and people are found in depth")
        depth = on_host(as_frames(frame.depth, self.model.backend))
        if depth.shape != (self.shape or depth.shape[-2:]):
            size = f" of {self.shape}" if self.shape else " at a time"
            raise InputError(f"depth has shape {depth.shape}, but this tracker takes one frame{size}")
        camera = frame.camera or self.camera or self._camera_for(depth.shape)
        gravity = self._gravity if frame.gravity is None else frame.gravity
        unit = frame.depth_unit or self._unit_m
        return replace(frame, depth=depth, camera=camera, depth_unit=unit, gravity=gravity)

    def completed(self, frame: Frame) -> Frame:
        """A frame that `with_defaults` gave, in millimetres."""
        found = completed(frame)
        self._check_unit(found.depth, frame.origin if frame.name else "depth")
        return found

    def _elapsed_s(self, time_s: float | None, n_missed: int) -> float:
        """By the frames' own clock, unless they have none or it has not gone forward."""
        step_s = (1 + n_missed) * self._frame_s
        before_s = self.time_s
        if time_s is None:
            self.time_s = 0.0 if before_s is None else before_s + step_s
            return step_s
        self.time_s = checks.number("time_s", time_s, -1e18, 1e18)
        return self.time_s - before_s if before_s is not None and self.time_s > before_s else step_s

    def _person(
        self, track: Track, frame: CanonicalFrame, depth_mm: np.ndarray, camera: Camera, marks: np.ndarray
    ) -> Person:
        """`depth_mm` and `camera` are the frame's as the finder saw it."""
        skeleton = track.skeleton
        joints_m = skeleton.joints_m()
        mirror = -1 if self._mirrored else 1, 1, 1
        return Person(
            track.id,
            frame.rectification.restore_points(joints_m * mirror),
            track.detection.confidence,
            skeleton.confidence,
            ~are_seen(joints_m, skeleton.confidence, depth_mm, camera),
            skeleton.offsets_m * mirror,
            frame.rectification.restore_points(track.velocity_m_per_s * mirror),
            marks,
            track.detection.zone,
        )
