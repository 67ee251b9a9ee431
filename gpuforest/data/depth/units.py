"""Depth as files and arrays hold it, turned into whole units in 16 bits, with 0 for no reading."""

import re
import warnings
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from gpuforest.backends.base import on_host
from gpuforest.core import checks
from gpuforest.core.arrays import Array
from gpuforest.core.errors import InputError, InputWarning
from gpuforest.core.frame import Frame
from gpuforest.core.limits import FAR
from gpuforest.data.depth.checks import check_looks_like_depth, refuse_named_disparity
from gpuforest.data.formats import read_numbers
from gpuforest.data.formats.images import JPEG_FORMATS, decode_pixels, picture_of_depth
from gpuforest.data.formats.readers import wanted_depth

MILLIMETRE = 0.001
ENCODINGS = ("plain", "sun-rgbd", "kinect-player", "nyu-hand", "swapped")
_RENDERED_BACKGROUND = 1e9  # Blender gives 1e10
_SMALLEST_FRAME_PX = 24  # below this, a last axis of 3 or 4 is taken for the width of frames in a stack
_FAR_FOR_INDOORS_M = 8.0
_COMMON_UNITS = {
    "0.1mm": "a RealSense D405",
    "0.15259mm": "Replica",
    "0.2mm": "TUM RGB-D",
    "0.25mm": "an L515",
}
_KITTI_UNIT_M = 1 / 256
_KITTI_PATH = re.compile(
    r"proj_depth/|(groundtruth_depth|velodyne_raw)/\d{4}_\d\d_\d\d_drive_|_sync_groundtruth_depth_"
)
_PLAUSIBLE_M = 0.05, 30.0
# A frame's median over the usual one. Rooms have close-ups, and the L515's unit reads 4 times too far.
PLAUSIBLE_RATIOS = 1 / 4, 3.0
# The true unit over the one used: floats in mm or cm, the D405, TUM, the L515, and integers in cm or m.
_UNIT_MISTAKES = 0.001, 0.01, 0.1, 0.2, 0.25, 4.0, 10.0, 100.0, 1000.0


def may_be_packed(picture: Array) -> str | None:
    """Why a picture may be depth after all."""
    if picture.dtype != np.uint8 or picture.ndim != 3 or picture.shape[2] < 3 or picture[:, :, 0].any():
        return None
    return "has no red, and so may be depth as NYU Hand's is, for which give `depth_encoding='nyu-hand'`"


def read_depth(
    path: Path,
    encoding: str | None = None,
    no_reading: float | None = None,
    array: str | None = None,
    check: bool = True,
    page: int | None = None,
) -> Array:
    """The stored numbers, (H, W), as `decode` gives them. `array` names one of several in the file."""

    def from_image(image: Any) -> Array:
        if image.format in JPEG_FORMATS:
            raise picture_of_depth(path, "JPEG")
        pixels = decode_pixels(image)
        return pixels.astype(np.uint16) if image.format == "PPM" and image.mode == "I" else pixels

    if encoding is None:
        refuse_named_disparity(path)
    stored = read_numbers(path, wanted_depth(array, from_image), page)
    if stored.dtype.itemsize == 1 and not (encoding == "nyu-hand" and stored.ndim == 3):
        hint = f". It {doubt}" if (doubt := may_be_packed(stored)) else ""
        raise picture_of_depth(path, "colour" if stored.ndim == 3 else "8-bit", hint)
    if stored.ndim == 3 and stored.dtype.itemsize > 1:
        stored = depth_component(stored, path)
    return decode(stored, encoding, path, no_reading, check)


def decode(
    stored: Array, encoding: str | None, source: object, no_reading: float | None = None, check: bool = False
) -> Array:
    """Plain depth from one of ENCODINGS, with 0 in place of `no_reading`.

    With `check`, numbers of no stated encoding are checked for looking like depth.
    """
    if encoding == "nyu-hand":
        if stored.ndim != 3 or stored.shape[2] < 3:
            raise InputError(f"{source} is not 8-bit colour, as nyu-hand depth is; leave the encoding out")
        stored = stored[:, :, 1].astype(np.uint16) << 8 | stored[:, :, 2]
    elif encoding not in (None, "plain"):
        if stored.dtype.kind != "u" or stored.dtype.itemsize != 2:
            raise InputError(
                f"{source} has type {stored.dtype}, but {encoding} depth is 16-bit; leave the encoding out"
            )
        low_bits, high_shift = {"sun-rgbd": (3, 13), "kinect-player": (3, 16), "swapped": (8, 8)}[encoding]
        stored = np.asarray(stored >> low_bits | stored << high_shift, np.uint16)
    if no_reading is not None:
        stored = np.where(stored == no_reading, stored.dtype.type(0), stored)
    if check and encoding is None:
        check_looks_like_depth(stored, source)
    return stored


def depth_has_components(shape: tuple[int, ...]) -> bool:
    """Whether the last axis of an array of depth holds a pixel's numbers, and not a frame's columns."""
    if len(shape) not in (3, 4):
        return False
    return shape[-1] == 1 or (shape[-1] in (3, 4) and min(shape[-3:-1]) >= _SMALLEST_FRAME_PX)


def depth_component(stored: Any, source: object) -> Any:
    """(..., H, W) depth from (..., H, W, components): equal channels, as renderers write, or points."""
    first = stored[..., :1]
    n_shown = 1 if stored.shape[-1] == 2 and stored.dtype.kind == "u" else 3  # any more are alpha
    if stored.shape[-1] == 1 or bool(((stored[..., :n_shown] == first) | (first != first)).all()):
        return stored[..., 0]
    if stored.shape[-1] >= 3 and stored.dtype.kind in "if":
        frame = stored[0] if stored.ndim == 4 else stored
        if sign := _forward_sign(np.asarray(on_host(frame[..., :3]), np.float64)):
            return stored[..., 2] if sign > 0 else -stored[..., 2]
    if isinstance(source, Path) and source.suffix.lower() != ".pcd" and stored.shape[-1] < 4:
        raise picture_of_depth(source, "colour", ". Points are read only if z is their distance ahead")
    raise InputError(
        f"{source} has shape {stored.shape}, and a pixel's numbers are neither equal nor a point whose z "
        "is its distance ahead of the camera; give the depth alone, which for RGB-D is array[..., 3]"
    )


def _forward_sign(points: Array) -> int:
    """1 or −1 if (H, W, 3) points are a camera's that looks along z or −z, and otherwise 0.

    In such a cloud x / z follows the column, and y / z the row.
    """
    rows, columns = np.nonzero(np.isfinite(points).all(axis=2) & (points[:, :, 2] != 0))
    if len(rows) < 2:
        return 1
    x, y, z = points[rows, columns].T
    with np.errstate(divide="ignore", invalid="ignore"):
        fits = abs(np.corrcoef(x / z, columns)[0, 1]), abs(np.corrcoef(y / z, rows)[0, 1])
    return int(np.sign(np.median(z))) if fits[0] > 0.98 and fits[1] > 0.98 else 0


def default_unit_m(dtype: np.dtype[Any]) -> float:
    return 1.0 if dtype.kind == "f" else MILLIMETRE


def unit_by_name(stored: Array, path: Path) -> float | None:
    """The unit of a file that states none, if it is named as KITTI's are."""
    if stored.dtype != np.uint16:
        return None
    if _KITTI_PATH.search(path.absolute().as_posix()):
        return _KITTI_UNIT_M
    if stored.shape[1] > 3 * stored.shape[0] and 0 < np.mean(stored[::3, ::3] > 0) < 1 / 3:
        message = "the depth is wide and sparse, as KITTI's is; if it is that, give `depth_unit='1/256m'`"
        warnings.warn(message, InputWarning, stacklevel=2)
    return None


def to_units(
    stored: Any, unit_m: float | None, resolution_m: float, source: object, xp: ModuleType = np
) -> Any:
    """Contiguous uint16 multiples of `resolution_m`, rounded to nearest. 0 and FAR are no reading.

    With no `unit_m`, integers are millimetres and floats are metres. `xp` is the array's own module.
    """
    if stored.dtype.kind not in "iuf" or stored.dtype.itemsize == 1:
        raise InputError(
            f"{source} has type {stored.dtype}; depth must be floats, or integers of 16 bits or more"
        )
    unit_m = unit_m or default_unit_m(stored.dtype)
    if stored.dtype == np.uint16 and unit_m == resolution_m:
        return xp.ascontiguousarray(stored)
    wide = stored.astype(np.float64)
    # The ratio is rounded so that, say, 0.2 mm to 1 mm has no stray last digit to tip a tie.
    units = xp.rint(wide * float(f"{unit_m / resolution_m:.12g}"))
    is_reading = (wide > 0) & (wide < _RENDERED_BACKGROUND) & (wide != FAR)
    fits = is_reading & (units >= 1) & (units < FAR)
    n_fitting = int(fits.sum())
    outside = wide[is_reading & ~fits] if 2 * n_fitting < int(is_reading.sum()) else None
    # One value alone, beside readings that fit, is a renderer's far plane.
    if outside is not None and not (n_fitting and bool(outside.min() == outside.max())):
        raise InputError(
            f"{source}: read in units of {unit_m * 1000:g} mm, most readings lie outside the range of "
            f"{resolution_m:g} to {(FAR - 1) * resolution_m:g} m; set the right unit with `depth_unit`"
        )
    return xp.ascontiguousarray(xp.where(fits, units, 0).astype(np.uint16))


def has_reading(depth: Array) -> Array:
    return (depth != 0) & (depth != FAR)


def unit_of(frame: Frame) -> float:
    """The metres in one count of its depth."""
    return checks.depth_unit_m(frame.depth_unit) or default_unit_m(frame.depth.dtype)


def depth_in(frame: Frame, resolution_m: float = MILLIMETRE) -> Array:
    """Its depth as uint16 multiples of `resolution_m`, with 0 for no reading."""
    depth = to_units(frame.depth, unit_of(frame), resolution_m, frame.origin)
    return depth * has_reading(depth)


def readings_of(frame: Frame, resolution_m: float | None = None) -> Array:
    """(H, W) bool: the pixels that can have a label, which are all those of a picture.

    Readings that `resolution_m` cannot count are left out. By default it is the frame's own unit.
    """
    if frame.depth is None:
        return np.ones(frame.shape, bool)
    return has_reading(to_units(frame.depth, unit_of(frame), resolution_m or unit_of(frame), frame.origin))


def plain_unit(unit_m: float) -> float:
    """A camera's float32 unit rounded to six figures, as its stray digits would tip the rounding of depth."""
    return float(f"{unit_m:.6g}")


def median_reading(depth: Array) -> float:
    """The median of the pixels that have a reading, in the units of `depth`; 0 if there are none."""
    readings = depth[has_reading(depth)]
    return float(np.median(readings)) if readings.size else 0.0


def warn_if_implausible(median_m: float, source: object, trained_m: float | None = None) -> bool:
    """Warn of a wrong unit if the median depth is far from `trained_m`, or from any usual scene's.

    Returns whether it warned.
    """
    low, high = (trained_m * ratio for ratio in PLAUSIBLE_RATIOS) if trained_m else _PLAUSIBLE_M
    if median_m == 0 or low <= median_m <= high:
        return False
    ratio = (trained_m or 2.0) / median_m
    factor = min(_UNIT_MISTAKES, key=lambda mistake: abs(np.log(mistake / ratio)))
    against = f", against {trained_m:.3g} m in training" if trained_m else ""
    warnings.warn(
        f"{source} has a median depth of {median_m:.3g} m{against}; if that is wrong, the true unit is "
        f"likely {factor:g} times the one used ({factor:g}mm for 1mm, or {factor:g}m for 1m): "
        "set it with `depth_unit`. Infrared and disparity, taken for depth, do this too",
        InputWarning,
        stacklevel=2,
    )
    return True


def far_note(median_m: float, unit_m: float) -> str | None:
    """For millimetres that would be far for a room, but not so far that `warn_if_implausible` speaks."""
    if unit_m != MILLIMETRE or not _FAR_FOR_INDOORS_M <= median_m <= _PLAUSIBLE_M[1]:
        return None
    others = (
        f"{median_m * float(unit.removesuffix('mm')):.2f} m with `depth_unit={unit!r}` ({user})"
        for unit, user in _COMMON_UNITS.items()
    )
    return f"A median depth of {median_m:.3g} m is far for a room. It would be {', or '.join(others)}"


class UnitCheck:
    """Warns, once, of a frame whose median depth is far from the training frames'.

    With `first_only` it checks only the first frame that has readings, which spares a camera loop the work.
    """

    def __init__(self, resolution_m: float, trained_m: float, first_only: bool) -> None:
        self._resolution_m = resolution_m
        self._trained_m = trained_m
        self._first_only = first_only
        self.is_done = False

    def __call__(self, depth: Array, source: object) -> None:
        """`depth` is (..., H, W), in multiples of the resolution."""
        if not self.is_done and (median := median_reading(depth[..., 4::8, 4::8])):
            has_warned = warn_if_implausible(median * self._resolution_m, source, self._trained_m)
            self.is_done = has_warned or self._first_only
