"""How a recording's camera was set up, where nothing says: its quarter turn, and its depth's unit.

Each is worked out from the recording's first distinct views, and then kept. The scene's geometry is evidence
of the turn, and so is how sure a model is of each. A model can also veto, since it may have learnt from
turned frames. Where the evidence is not clear, frames stay as they are.
"""

import math
import posixpath
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gpuforest.backends.base import on_host
from gpuforest.core.arrays import Array
from gpuforest.core.camera import Camera
from gpuforest.core.errors import InputWarning
from gpuforest.core.frame import Frame
from gpuforest.data.cameras.intrinsics import KINECT, focal_for
from gpuforest.data.cameras.rectification import gravity_for
from gpuforest.data.cameras.upright import LOOKS_TURNED, lattice_of, uprightness
from gpuforest.data.depth.units import PLAUSIBLE_RATIOS, default_unit_m, unit_of
from gpuforest.data.levels import UNKNOWN_LEVELS, Levels

_MOST_FRAMES = 64  # of a recording, that are looked at
_GOLDEN_RATIO = 1.618  # which orders them so that each lies far from the last
_FEWEST_READINGS = 16  # of a lattice
_CHANGED = 0.1  # the share of its depth by which a point must move
_NEW_VIEW = 0.15  # the share of points that must move
# Log odds.
_MOST_FROM_ONE_VIEW = 6
_CLEARLY_UPRIGHT = 4
_CLEARLY_TURNED = 9
_CLEAR_LEAD = 2
_MODEL_AGREES = 2
_SIDEWAYS_PRIOR = 4  # against turning wide frames by geometry alone, which may take a wall for the floor
_CLEAR_UNIT = 1.0  # the logarithm of how much better one unit fits


@dataclass(frozen=True)
class Expectations:
    """What a model knows of the frames that it learnt from. Before there is one, nothing is known."""

    camera: Camera = KINECT
    median_m: float = 0.0
    unit_m: float | None = None
    quarters: int = 0  # by which they looked turned, as others should once they are ready for the model
    levels: Levels = UNKNOWN_LEVELS
    #: From a frame that has a camera and a unit, (4,) log odds as `uprightness` has them. Zeros say nothing.
    judge: Callable[[Frame], Array] | None = None


def _novelty(lattice: Array, earlier: Array) -> float:
    """The share of the points that either sees which are not in the same place in both."""
    if lattice.shape != earlier.shape:  # another camera's
        return 1.0
    n_seen = np.count_nonzero(~(np.isnan(lattice) & np.isnan(earlier)))
    return 1 - np.count_nonzero(abs(lattice - earlier) <= _CHANGED * lattice) / n_seen


@dataclass
class _Recording:
    """The evidence so far, and what it gives. Views count for as much as they differ from those before."""

    quarters: int = 0
    unit_m: float | None = None
    is_settled: bool = False
    has_said: set[str] = field(default_factory=set)
    n_frames: int = 0
    n_views: float = 0.0
    lattices: list[Array] = field(default_factory=list)
    medians: list[float] = field(default_factory=list)  # as stored
    by_geometry: list[Array] = field(default_factory=list)  # each against leaving the frame as it is
    by_model: list[Array] = field(default_factory=list)

    def total(self, odds: list[Array]) -> Array:
        """Views of one room err alike, so their evidence grows only as the root of their number."""
        return np.mean(odds, axis=0) * math.sqrt(self.n_views) if odds else np.zeros(4)


def _lead(odds: Array, quarters: int) -> float:
    return float(odds[quarters] - np.delete(odds, quarters).max())


class Setups:
    """Gives frames the gravity and unit of their recording, unless they have their own.

    A recording is the frames of one size whose names have one folder. Threads may share this.

    Args:
        is_hurried: Ask the model only about frames whose geometry looks turned.
    """

    def __init__(self, expected: Expectations | None = None, is_hurried: bool = False) -> None:
        self.expected = expected or Expectations()
        self._is_hurried = is_hurried
        self._recordings: dict[tuple[str, tuple[int, ...]], _Recording] = {}
        self._lock = threading.Lock()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    def __call__(self, frame: Frame) -> Frame:
        """For the next frame of a stream, or for a stack of frames."""
        if frame.depth is None or frame.depth.ndim == 2:
            self._see(frame)
        else:
            depth = frame.depth
            self._is_hurried &= len(depth) == 1
            images = frame.images.items()
            self.survey(
                range(len(depth)),
                lambda i: frame.with_images({name: each[i] for name, each in images}, depth=depth[i]),
            )
        return self.apply(frame)

    def survey(self, numbers: Sequence[int], read: Callable[[int], Frame]) -> None:
        """Settle a recording from frames that are spread over it. No more are read than that takes."""
        spread = numbers[:: -(-len(numbers) // _MOST_FRAMES) or 1]
        for place in sorted(range(len(spread)), key=lambda place: place * _GOLDEN_RATIO % 1):
            if self._see(read(spread[place])):
                return

    def looking_ahead(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        """For frames that need not be waited for. A recording's first are held back until it is settled."""
        held: deque[Frame] = deque()
        try:
            for frame in frames:
                while held and (len(held) == _MOST_FRAMES or _key(held[0]) != _key(frame)):
                    yield self.apply(held.popleft())
                held.append(frame)
                is_settled = self._see(frame)
                while held and is_settled:
                    yield self.apply(held.popleft())
        except Exception:
            yield from map(self.apply, held)  # a frame that cannot be read loses none before it
            raise
        yield from map(self.apply, held)

    def apply(self, frame: Frame) -> Frame:
        """By the evidence so far. A warning says, once for each recording, what that changes."""
        found = self._recordings.get(_key(frame))
        if found is None:
            return frame
        changes: dict[str, Any] = {}
        if frame.depth_unit is None and found.unit_m:
            changes["depth_unit"] = found.unit_m
            unit = f"{found.unit_m * 1000:g}mm"
            _say(
                found,
                frame,
                f"fit the training frames in their unit, and so are read as with `depth_unit={unit!r}`",
            )
        if frame.gravity is None:
            changes["gravity"] = gravity_for(90 * found.quarters)
            if found.quarters:
                lying = "upside down" if found.quarters == 2 else "on their side"
                lying += " beside the training frames" * bool(self.expected.quarters)
                turn = (
                    f"are turned as with `rotate={90 * found.quarters}`; `rotate=0` leaves them as they are"
                )
                _say(found, frame, f"seem to be {lying}, and so {turn}")
        return frame.with_images(frame.images, **changes) if changes else frame

    def _see(self, frame: Frame) -> bool:
        """Weigh a frame, and return whether its recording is settled."""
        wants_unit = frame.depth_unit is None and self.expected.unit_m is not None
        if frame.depth is None or (frame.gravity is not None and not wants_unit):
            return True
        with self._lock:
            found = self._recordings.get(_key(frame)) or self._recordings.setdefault(
                _key(frame), _Recording()
            )
            if not found.is_settled and frame.depth.ndim == 2 and frame.depth.dtype.kind in "iuf":
                self._weigh(found, frame, wants_unit)
                if found.is_settled:
                    found.lattices.clear()
            return found.is_settled

    def _weigh(self, found: _Recording, frame: Frame, wants_unit: bool) -> None:
        depth = on_host(frame.depth)
        height, width = depth.shape
        camera = frame.camera or Camera(width, height, focal_for(self.expected.camera, (height, width)))
        lattice, coarse = lattice_of(depth, camera)
        readings = lattice[~np.isnan(lattice)]
        if len(readings) < _FEWEST_READINGS or camera.shape != depth.shape:
            return
        found.n_frames += 1
        novelty = min((_novelty(lattice, earlier) for earlier in reversed(found.lattices)), default=1.0)
        if novelty >= _NEW_VIEW:
            found.n_views += novelty
            found.lattices.append(lattice)
            found.medians.append(1 / float(np.sort(readings)[len(readings) // 2]))
            is_clear = self._weigh_unit(found, default_unit_m(depth.dtype)) if wants_unit else True
            if frame.gravity is None:
                unit = frame.depth_unit or found.unit_m
                whole = frame.with_images(frame.images, depth=depth, camera=camera, depth_unit=unit)
                is_clear &= self._weigh_turn(found, whole, uprightness(lattice, coarse))
            found.is_settled = is_clear or len(found.lattices) == _MOST_FRAMES
        if self.expected.judge is None and found.n_frames > 2:  # reading on would slow training for nothing
            found.is_settled |= found.total(found.by_geometry).max() < LOOKS_TURNED
        # A tracker has nothing to say until someone comes, which may be much later.
        found.is_settled |= found.n_frames >= _MOST_FRAMES and bool(found.by_model or self.expected.median_m)

    def _weigh_unit(self, found: _Recording, usual_m: float) -> bool:
        """Returns whether the evidence is clear, as `_weigh_turn` does."""
        expected = self.expected
        assert expected.unit_m is not None
        if expected.unit_m == usual_m or not expected.median_m:
            return True
        fitting_m = expected.median_m / float(np.median(found.medians))
        gain = abs(math.log(usual_m / fitting_m)) - abs(math.log(expected.unit_m / fitting_m))
        found.unit_m = expected.unit_m if gain > 0 else None
        return abs(gain) * math.sqrt(found.n_views) >= _CLEAR_UNIT

    def _weigh_turn(self, found: _Recording, frame: Frame, scores: Array) -> bool:
        judge = self.expected.judge
        scores = np.roll(scores, -self.expected.quarters)
        found.by_geometry.append(np.clip(scores - scores[0], -_MOST_FROM_ONE_VIEW, _MOST_FROM_ONE_VIEW))
        odds = found.total(found.by_geometry)
        if not found.quarters and _lead(odds, 0) >= _CLEARLY_UPRIGHT:
            return True
        if judge is None:
            odds[1::2] -= _SIDEWAYS_PRIOR * (frame.shape[1] > frame.shape[0])
        elif (odds.max() >= LOOKS_TURNED or not self._is_hurried) and self._is_like_training(found, frame):
            sureness = judge(frame)
            found.by_model += [sureness - sureness[0]] * bool(sureness.any())
        by_model = found.total(found.by_model)
        odds += by_model
        best = int(odds.argmax())
        is_allowed = judge is None or by_model[best] >= _MODEL_AGREES
        if odds[best] >= _CLEARLY_TURNED and _lead(odds, best) >= _CLEAR_LEAD and is_allowed:
            found.quarters = best
            return True
        return _lead(odds, 0) >= _CLEARLY_UPRIGHT

    def _is_like_training(self, found: _Recording, frame: Frame) -> bool:
        """A model's sureness of quite another kind of scene means nothing."""
        low, high = (self.expected.median_m * ratio for ratio in PLAUSIBLE_RATIOS)
        return not high or low <= found.medians[-1] * unit_of(frame) <= high


def _key(frame: Frame) -> tuple[str, tuple[int, ...]]:
    return posixpath.dirname(frame.name), () if frame.depth is None else frame.depth.shape[-2:]


def _say(found: _Recording, frame: Frame, news: str) -> None:
    if news not in found.has_said:
        found.has_said.add(news)
        folder = posixpath.dirname(frame.name)
        warnings.warn(f"the frames {f'of {folder} ' * bool(folder)}{news}", InputWarning, stacklevel=3)
