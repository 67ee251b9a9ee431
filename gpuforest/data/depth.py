"""Depth as files and arrays hold it, turned into whole units in 16 bits, with 0 for no reading."""

import warnings
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from gpuforest.base.arrays import Array
from gpuforest.base.errors import InputError, InputWarning
from gpuforest.base.limits import FAR
from gpuforest.data.images import decode_pixels, open_exr, open_image, open_npy, picture_of_depth

MILLIMETRE = 0.001
ENCODINGS = ("plain", "sun-rgbd")
_PLAUSIBLE_M = 0.05, 30.0
# A frame's median over the usual one. Rooms have close-ups, and the L515's unit reads 4 times too far.
PLAUSIBLE_RATIOS = 1 / 4, 3.0
# The true unit over the one used: floats in mm or cm, the D405, TUM, the L515, and integers in cm or m.
_UNIT_MISTAKES = 0.001, 0.01, 0.1, 0.2, 0.25, 4.0, 10.0, 100.0, 1000.0


def read_depth(path: Path, encoding: str | None = None) -> Array:
    """The stored numbers, (H, W). `encoding` is one of ENCODINGS."""
    suffix = path.suffix.lower()
    if suffix in (".npy", ".exr"):
        stored = open_npy(path) if suffix == ".npy" else open_exr(path)
    else:
        with open_image(path) as image:
            if image.format == "JPEG":
                raise picture_of_depth(path, "JPEG")
            stored = decode_pixels(image)
            if image.format == "PPM" and image.mode == "I":
                stored = _checked_byte_order(stored.astype(np.uint16), path)
    if stored.ndim == 3 and stored.dtype.itemsize > 1:
        first = stored[:, :, 0]
        if all(np.array_equal(first, other, equal_nan=True) for other in np.moveaxis(stored, 2, 0)[1:3]):
            stored = first
    if stored.ndim == 3 or stored.dtype.itemsize == 1:
        raise picture_of_depth(path, "colour" if stored.ndim == 3 else "8-bit")
    if encoding is None and _looks_rotated(stored):
        warnings.warn(
            f"depth in {path.parent} is nearly all multiples of 8; if it is SUN RGB-D's, give "
            "`depth_encoding='sun-rgbd'`, and if not, `depth_encoding='plain'`",
            InputWarning,
            stacklevel=2,
        )
    return decode(stored, encoding, path)


def decode(stored: Array, encoding: str | None, source: object) -> Array:
    if encoding != "sun-rgbd":
        return stored
    if stored.dtype.kind != "u" or stored.dtype.itemsize != 2:
        raise InputError(
            f"{source} has type {stored.dtype}, but sun-rgbd depth is 16-bit; leave the encoding out"
        )
    return np.asarray(stored >> 3 | stored << 13, np.uint16)


def _looks_rotated(stored: Array) -> bool:
    """Whether stored depth seems to have its bits rotated by three, as SUN RGB-D's has.

    Such frames read as eight times too far, which is still a plausible depth.
    """
    if stored.dtype != np.uint16:
        return False
    if stored[::4].max() < 8192:  # whole rows are quick to scan, and settle it for most frames
        return False
    sample = stored[::4, ::4][stored[::4, ::4] != 0]
    # Only depth beyond 8 m wraps round into the low bits.
    return bool(
        4 * np.count_nonzero(sample & 7) < len(sample)
        and sample.max() >= 8192
        and len(np.unique(sample)) > 64
    )


def _checked_byte_order(stored: Array, path: Path) -> Array:
    """PGM is big-endian. A frame that is far smoother with its bytes swapped was written the other way."""
    steps, swapped_steps = (np.abs(np.diff(a.astype(np.int32))).sum() for a in (stored, stored.byteswap()))
    if 8 * swapped_steps < steps and len(np.unique(stored)) > 16:
        raise InputError(
            f"{path} holds little-endian numbers, which PGM does not allow. NYU's raw files are like this, "
            "and hold disparity, not depth; convert it to depth and save that as 16-bit PNG"
        )
    return stored


def default_unit_m(dtype: np.dtype[Any]) -> float:
    return 1.0 if dtype.kind == "f" else MILLIMETRE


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
    # The ratio is rounded so that, say, 0.2 mm to 1 mm has no stray last digit to tip a tie.
    units = xp.rint(stored.astype(np.float64) * float(f"{unit_m / resolution_m:.12g}"))
    is_reading = xp.isfinite(units) & (stored > 0) & (stored.astype(np.float64) != FAR)
    fits = is_reading & (units >= 1) & (units < FAR)
    if 2 * int(fits.sum()) < int(is_reading.sum()):
        raise InputError(
            f"{source}: read in units of {unit_m * 1000:g} mm, most readings lie outside the range of "
            f"{resolution_m:g} to {(FAR - 1) * resolution_m:g} m; set the right unit with `depth_unit`"
        )
    return xp.ascontiguousarray(xp.where(fits, units, 0).astype(np.uint16))


def has_reading(depth: Array) -> Array:
    return (depth != 0) & (depth != FAR)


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
        "set it with `depth_unit`",
        InputWarning,
        stacklevel=2,
    )
    return True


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
