"""Depth as files and arrays hold it, turned into whole units in 16 bits, with 0 for no reading."""

import warnings
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from gpuforest.backends.layout import FAR, Array
from gpuforest.data.images import open_image, open_npy
from gpuforest.errors import InputError, InputWarning

MILLIMETRE = 0.001
_PLAUSIBLE_M = 0.05, 30.0
_PLAUSIBLE_RATIO = 4.0  # between a frame's median and the training frames'


def read_depth(path: Path) -> Array:
    """The stored numbers, (H, W)."""
    if path.suffix.lower() == ".npy":
        stored = open_npy(path)
    else:
        with open_image(path) as image:
            stored = np.asarray(image)
    if stored.ndim == 3 and stored.shape[2] == 1:
        stored = stored[:, :, 0]
    if stored.ndim == 3 or stored.dtype.itemsize == 1:
        found = "colour" if stored.ndim == 3 else "8-bit"
        raise InputError(
            f"{path} is a picture of depth ({found}), not depth itself; "
            "export the raw readings as 16-bit PNG, or as TIFF or NPY"
        )
    return stored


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
    is_float = stored.dtype.kind == "f"
    unit_m = unit_m or (1.0 if is_float else MILLIMETRE)
    if stored.dtype == np.uint16 and unit_m == resolution_m:
        return xp.ascontiguousarray(stored)
    # The ratio is rounded so that, say, 0.2 mm to 1 mm has no stray last digit to tip a tie.
    units = xp.rint(stored.astype(np.float64) * float(f"{unit_m / resolution_m:.12g}"))
    is_reading = xp.isfinite(units) & (stored > 0) & (stored.astype(np.float64) != FAR)
    fits = is_reading & (units >= 1) & (units < FAR)
    if 2 * int(fits.sum()) < int(is_reading.sum()):
        raise InputError(
            f"{source}: read in units of {unit_m * 1000:g} mm, most readings lie outside the range of "
            f"{resolution_m:g} to {(FAR - 1) * resolution_m:g} m; set the right unit with --depth-unit"
        )
    return xp.ascontiguousarray(xp.where(fits, units, 0).astype(np.uint16))


def has_reading(depth: Array) -> Array:
    return (depth != 0) & (depth != FAR)


def median_reading(depth: Array) -> float:
    """Zero if there is none."""
    readings = depth[has_reading(depth)]
    return float(np.median(readings)) if readings.size else 0.0


def warn_if_implausible(median_m: float, source: object, trained_m: float | None = None) -> None:
    low, high = (trained_m / _PLAUSIBLE_RATIO, trained_m * _PLAUSIBLE_RATIO) if trained_m else _PLAUSIBLE_M
    if median_m == 0 or low <= median_m <= high:
        return
    factor = 10.0 ** round(np.log10((trained_m or 2.0) / median_m))
    against = f", against {trained_m:.3g} m in training" if trained_m else ""
    warnings.warn(
        f"{source} has a median depth of {median_m:.3g} m{against}; if that is wrong, the true unit is "
        f"likely {factor:g} times the one used: set it with --depth-unit",
        InputWarning,
        stacklevel=2,
    )
