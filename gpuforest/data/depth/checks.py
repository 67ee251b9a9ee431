"""Signs that stored numbers are not depth, or that their unit has changed."""

import math
import re
import warnings
from pathlib import Path

import numpy as np

from gpuforest.core.arrays import Array
from gpuforest.core.errors import InputError, InputWarning
from gpuforest.core.limits import FAR

CHECK_EVERY = 64  # frames; the looks are too slow to spend on each, and a cause is seldom one frame's own
_DISPARITY_PATH = re.compile(
    r"(?i)(?<![a-z])disp(arity)?(?![a-z])[^/]*$|(^|/)(disparity|disp_[no]..(_\d)?)/[^/]+$"
)
_SAMPLED_ROWS = 32
_FEWEST_PAIRS = 256
_KINECT_NO_READING = 2047
_KINECT_FARTHEST_DISPARITY = 1100
_ROUGHEST_DEPTH = 0.015  # the median bend between neighbours, as a share of their value
_SMALLEST_UNIT_CHANGE = math.log(3.5)  # the usual mistakes are of 4 times or more
_USUAL_DEVIATIONS = 4.5


def _has_swapped_bytes(stored: Array) -> bool:
    """Whether a 16-bit frame would be far smoother with its bytes the other way round."""
    if stored.dtype.kind != "u" or stored.dtype.itemsize != 2:
        return False
    rows = stored[:: 1 + len(stored) // _SAMPLED_ROWS].astype(np.uint16)
    is_reading = (rows != 0) & (rows != FAR)
    is_pair = is_reading[:, 1:] & is_reading[:, :-1]
    steps, swapped = (np.abs(np.diff(a.astype(np.int32)))[is_pair].sum() for a in (rows, rows.byteswap()))
    # 8-bit depth that was shifted up is smoother too, but its low bytes are empty.
    return bool(8 * swapped < steps and len(np.unique(rows)) > 16 and (rows[is_reading] & 255).any())


def is_grainy(rows: Array) -> bool:
    """Whether (rows, W) signed numbers change more from pixel to pixel than a sensor's depth does."""
    is_reading = (rows > 0) & (rows != FAR)
    is_run = is_reading[:, 2:] & is_reading[:, 1:-1] & is_reading[:, :-2]
    bends = np.abs(np.diff(rows, 2))[is_run] / rows[:, 1:-1][is_run]
    return bool(len(bends) >= _FEWEST_PAIRS and np.median(bends) > _ROUGHEST_DEPTH)


def find_doubt(stored: Array) -> str | None:
    """Why an (H, W) frame seems not to be plain depth, with the likely cause and the way out."""
    if stored.dtype.kind not in "iu":
        return None
    rows = stored[:: 1 + len(stored) // _SAMPLED_ROWS].astype(np.int64)
    is_reading = (rows > 0) & (rows != FAR)
    values, counts = np.unique(rows[is_reading], return_counts=True)
    if len(values) <= 16:
        return None
    if values[-1] == _KINECT_NO_READING and values[-2] <= _KINECT_FARTHEST_DISPARITY:
        return (
            "has 2047 and nothing else above 1100, as a Kinect 1's raw disparity does; convert it to depth, "
            "or record in millimetres"
        )
    if values[-1] > max(10_000, 3 * values[-2]) and 20 * counts[-1] > counts.sum():
        return (
            f"has {values[-1]} on {counts[-1] / rows.size:.0%} of its pixels, far beyond all others; if that "
            f"marks the background, give `no_reading={values[-1]}`"
        )
    is_step = is_reading[:, 1:] & is_reading[:, :-1] & (rows[:, 1:] != rows[:, :-1])
    steps = np.diff(rows)[is_step]
    # Such frames read as eight times too far, which is still a plausible depth.
    if len(values) > 64 and values[-1] >= 8192 and 4 * np.count_nonzero(steps & 7) < len(steps):
        return (
            "moves in steps of 8, so its low three bits seem to hold something else; if it is SUN RGB-D's, "
            "give `depth_encoding='sun-rgbd'`, and if a Kinect 1's, `depth_encoding='kinect-player'`"
        )
    if is_grainy(rows):
        return (
            "is too grainy for depth, as infrared and grey pictures are; give the camera's depth stream, or "
            "learn from pictures with `features='colour'`"
        )
    return None


def refuse_swapped_bytes(stored: Array, source: object) -> None:
    if _has_swapped_bytes(stored):
        raise InputError(
            f"{source} seems to have its bytes swapped, as when little-endian numbers are saved as PNG or "
            "PGM; give `depth_encoding='swapped'`. NYU's raw files are like this too, but hold disparity, "
            "which must be converted to depth"
        )


def refuse_named_disparity(path: Path) -> None:
    """Disparity is as smooth as depth, so only its name gives it away."""
    if _DISPARITY_PATH.search(path.as_posix()) and "depth" not in path.stem.lower():
        raise InputError(
            f"{path} is named as disparity, which is larger for nearer things; convert it to depth, which is "
            "baseline × fx / disparity. In Cityscapes' files the disparity is (value − 1) / 256, and camera/ "
            "has the baseline and fx. If it is plain depth, say so with `depth_encoding='plain'`"
        )


def check_looks_like_depth(stored: Array, source: object) -> None:
    refuse_swapped_bytes(stored, source)
    if doubt := find_doubt(stored):
        message = f"{source} {doubt}. If it is plain depth, say so with `depth_encoding='plain'`"
        warnings.warn(message, InputWarning, stacklevel=3)


def typical_reading(stored: Array) -> float:
    """The median of a few hundred of an (H, W) frame's readings, as stored; 0 if too few have one."""
    height, width = stored.shape
    sample = stored[:: 1 + height // 24, :: 1 + width // 24].astype(np.float32)
    readings = np.sort(sample[(sample > 0) & (sample != FAR) & (sample < 1e9)])
    return readings.item(len(readings) // 2) if len(readings) >= 8 else 0.0


class UnitWatch:
    """Warns, once, of a frame whose median depth leaps far outside the spread of those before it."""

    def __init__(self) -> None:
        self._count = 0
        self._sum = 0.0  # of the medians' logarithms
        self._sum_of_squares = 0.0
        self._has_warned = False

    def see(self, median: float, source: object) -> None:
        """`median` may be in any unit that is meant to be the same for all frames. 0 is no reading."""
        if median <= 0 or self._has_warned:
            return
        level = math.log(median)
        if self._count:
            mean = self._sum / self._count
            deviation = math.sqrt(max(self._sum_of_squares / self._count - mean**2, 0))
            if abs(level - mean) > max(_SMALLEST_UNIT_CHANGE, _USUAL_DEVIATIONS * deviation):
                self._has_warned = True
                warnings.warn(
                    f"{source} reads {math.exp(level - mean):.3g} times as far as the frames before it; if "
                    "the unit changes there, read the parts apart, each with its own `depth_unit`",
                    InputWarning,
                    stacklevel=2,
                )
        self._count += 1
        self._sum += level
        self._sum_of_squares += level**2


def watch_stack(stack: Array) -> None:
    """Let a UnitWatch see (N, H, W) frames, unless a look at a few shows that it would find nothing."""
    some = [*stack[:: 1 + len(stack) // CHECK_EVERY], stack[-1]]
    medians = [median for frame in some if (median := typical_reading(frame))]
    if medians and math.log(max(medians) / min(medians)) > _SMALLEST_UNIT_CHANGE:
        watch = UnitWatch()
        for i, frame in enumerate(stack):
            watch.see(typical_reading(frame), f"depth[{i}]")
