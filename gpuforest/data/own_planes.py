"""The user's own planes: any numbers, with any count of channels, at any resolution.

Each covers its whole frame from edge to edge.
"""

import math
from types import ModuleType
from typing import Any

import numpy as np

from gpuforest.core.arrays import Array
from gpuforest.core.errors import InputError
from gpuforest.core.limits import FAR, MAX_CHANNELS, MAX_SIDE_PX

_MOST_STRETCH = 1.5  # by which a map's proportions may differ from its frame's, unless it is square


def as_own(image: Any, frame_shape: tuple[int, ...], origin: str) -> Any:
    """(..., rows, columns, channels): uint8 or uint16 if it has such whole numbers, and otherwise floats."""
    if image.ndim == len(frame_shape):
        image = image[..., None]
    height, width = frame_shape[-2:]
    if image.ndim != len(frame_shape) + 1 or image.shape[:-3] != frame_shape[:-2] or 0 in image.shape[-3:]:
        raise InputError(
            f"{origin} has shape {image.shape} but its frame has {frame_shape}; give (rows, columns) or "
            "(rows, columns, channels) for each frame"
        )
    rows, columns, n_channels = image.shape[-3:]
    is_too_tall = (rows - 1) * width > _MOST_STRETCH * height * columns
    is_too_wide = (columns - 1) * height > _MOST_STRETCH * width * rows
    if rows != columns and (is_too_tall or is_too_wide):
        raise InputError(
            f"{origin} has {rows} rows and {columns} columns but its frame has {height} and {width}; it must "
            "cover the same view, with any channels last, as (rows, columns, channels)"
        )
    if max(rows, columns) > MAX_SIDE_PX or n_channels > MAX_CHANNELS:
        raise InputError(f"{origin} has over {MAX_SIDE_PX:,} cells a side or {MAX_CHANNELS:,} channels")
    if image.dtype.kind not in "biuf":
        raise InputError(f"{origin} has type {image.dtype}; give real numbers")
    if image.dtype in (np.uint8, np.uint16, np.float16, np.float32, np.float64):
        return image
    if image.dtype.kind == "b":
        return image.astype(np.uint8) * np.uint8(255)
    is_whole = image.dtype.kind != "f" and not int(((image < 0) | (image > np.int32(FAR))).sum())
    return image.astype(np.uint16 if is_whole else np.float64)


def require_plain(image: Any, frame_shape: tuple[int, ...], name: str) -> None:
    """For a model that reads this plane as it is, with nothing learnt."""
    if image.shape != (*frame_shape, 1):
        raise InputError(
            f"the {name} has shape {image.shape} but its frame has {frame_shape}; this model learnt from "
            "one number for each pixel, so give it that"
        )
    if image.dtype.kind == "f" and int((~((image >= 0) & (image <= 1))).sum()):
        raise InputError(
            f"the {name} has values out of range for this model; give whole numbers from 0 to {FAR:,}, or "
            "floats from 0 to 1, or train it again on floats"
        )


def moved_map(maps: Any, sources: Array, frame_shape: tuple[int, ...], xp: ModuleType = np) -> Any:
    """Float32 or wider (..., rows, columns, channels) maps, as finely divided, for a frame that has moved.

    `sources` has, for each pixel of the new frame, the flat place of the old one's that it shows, or −1.
    """
    rows, columns = maps.shape[-3:-1]
    height, width = frame_shape[-2:]
    cells_a_pixel = math.sqrt(rows * columns / (height * width))
    counts = [max(round(side * cells_a_pixel), 1) for side in sources.shape]
    middles = [
        (2 * np.arange(n) + 1) * side // (2 * n) for n, side in zip(counts, sources.shape, strict=True)
    ]
    places = sources[np.ix_(*middles)]
    y, x = np.divmod(places, width)
    flat = maps.reshape(*maps.shape[:-3], rows * columns, maps.shape[-1])
    total = 0
    for row, row_share in _on_both_sides(y, height, rows):
        for column, column_share in _on_both_sides(x, width, columns):
            share = xp.asarray((row_share * column_share)[..., None], np.float32)
            total = total + flat.take(xp.asarray(row * columns + column), axis=-2) * share
    return xp.where(xp.asarray(places[..., None] >= 0), total, np.float32("nan"))


def _on_both_sides(pixels: Array, n_pixels: int, n_cells: int) -> list[tuple[Array, Array]]:
    """The cells before and after each pixel, with their shares."""
    place = np.clip((pixels + 0.5) * n_cells / n_pixels - 0.5, 0, n_cells - 1)
    share = place % 1
    return [(np.floor(place).astype(np.intp), 1 - share), (np.ceil(place).astype(np.intp), share)]
