"""Depth features as a matrix, for use with any other learner."""

from functools import lru_cache
from typing import Any

import numpy as np

from gpuforest.backends import select_backend
from gpuforest.backends.base import Backend
from gpuforest.backends.layout import probe_span
from gpuforest.core import checks
from gpuforest.core.arrays import Array
from gpuforest.core.errors import InputError
from gpuforest.core.limits import FAR
from gpuforest.data.depth.units import has_reading, to_units
from gpuforest.features.candidates import ProbeScales, draw_fixed_pool
from gpuforest.features.matrix import frame_responses
from gpuforest.models.labelling.frames import as_frames
from gpuforest.training.settings import Settings

_backend_for = lru_cache(4)(select_backend)  # callers come back for every frame


def depth_features(
    depth: Any,
    focal: float,
    pixels: Any = None,
    *,
    pool_size: int = 256,
    min_offset: float | str = "1cm",
    max_offset: float | str = "0.5m",
    random_state: int = 0,
    depth_unit: str | float | None = None,
    resolution: float | str = "1mm",
    device: str | Backend = "auto",
    threads: int | None = None,
) -> Array:
    """(pixels, pool_size) int16 depth differences in one (H, W) frame, in steps of `resolution`.

    `pixels` is an (H, W) boolean mask or a pair (rows, columns), as `np.nonzero` gives; by default, every
    pixel with a reading. The features depend on the settings and not on the frame, so the matrices of
    several frames line up. A probe on no reading is very far, so its difference is −32768 or 32767.
    """
    if None in (pool_size, min_offset, max_offset):
        raise InputError(
            "one frame cannot choose `pool_size`, `min_offset` or `max_offset`; give each a value"
        )
    lengths: dict[str, Any] = {"min_offset": min_offset, "max_offset": max_offset, "resolution": resolution}
    settings = Settings(pool_size=pool_size, random_state=random_state, **lengths)
    backend = _backend_for(device, threads)
    resolution_m = settings.resolution
    frame = as_frames(depth, backend)
    if frame.ndim != 2:
        raise InputError(f"depth has shape {frame.shape}; features are taken from one frame at a time")
    unit_m = checks.depth_unit_m(depth_unit)
    frame = to_units(
        frame if isinstance(frame, np.ndarray) else backend.get(frame), unit_m, resolution_m, "depth"
    )
    y, x = _coordinates(has_reading(frame) if pixels is None else pixels, frame.shape)
    if missing := int((~has_reading(frame[y, x])).sum()):
        raise InputError(
            f"{missing:,} of the pixels have no depth reading; choose only pixels that have one, "
            "as in mask & (depth > 0)"
        )
    shortest, reach = (
        max(round(getattr(settings, name) / resolution_m), 1) for name in ("min_offset", "max_offset")
    )
    if reach > FAR:
        raise InputError(f"`max_offset` is {max_offset!r}; it must be at most {FAR * resolution_m:g} m")
    pool = draw_fixed_pool(settings.random_state, ProbeScales(shortest, reach), int(pool_size))
    return frame_responses(backend, frame, y, x, probe_span(reach, checks.focal_px(focal)), pool)


def _coordinates(pixels: Any, shape: tuple[int, ...]) -> tuple[Array, Array]:
    how = f"give a boolean mask of shape {shape}, or a pair of whole-number arrays (rows, columns)"
    try:
        chosen = np.asarray(pixels)
    except ValueError as error:
        raise InputError(f"the rows and columns of `pixels` differ in length; {how}") from error
    if chosen.dtype == bool and chosen.shape == shape:
        chosen = np.array(np.nonzero(chosen))
    if chosen.ndim != 2 or len(chosen) != 2 or (chosen.size and chosen.dtype.kind not in "iu"):
        raise InputError(f"`pixels` has shape {chosen.shape} and type {chosen.dtype}; {how}")
    if ((chosen < 0) | (chosen >= np.array(shape)[:, None])).any():
        raise InputError(f"some pixels lie outside the frame; {how}")
    return chosen[0].astype(np.intp), chosen[1].astype(np.intp)
