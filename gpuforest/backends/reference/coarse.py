"""Projecting feature maps, and reading them at a frame's pixels."""

from collections.abc import Callable

import numpy as np

from gpuforest.backends.coarse import (
    FRACTION_BITS,
    LARGEST_LEVEL,
    PROJECTION_BITS,
    WHOLE_CELL,
    Projection,
    neighbours_of,
    step_of,
)
from gpuforest.backends.layout import PLANE_ZERO
from gpuforest.core.arrays import Array
from gpuforest.core.limits import FAR
from gpuforest.core.parallel import blocks_of

_BLOCK_VALUES = 1 << 17  # are projected at a time, which keeps them in the cache

Neighbours = tuple[Array, Array, Array]  # as `neighbours_of` gives


def levels_of(values: Array, centres: Array, scales: Array) -> Array:
    """Whole numbers as float64, from (..., channels) values. What is not a number takes level zero."""
    with np.errstate(over="ignore", invalid="ignore"):
        levels = np.rint((values - centres) * scales).clip(-LARGEST_LEVEL, LARGEST_LEVEL)
    levels[np.isnan(levels)] = 0
    return levels


def project_maps(maps: Array, projection: Projection) -> Array:
    """Sums of whole numbers this small are exact in float64, in whatever order BLAS takes them."""
    n_frames, rows, columns, n_channels = maps.shape
    weights = projection.weights * 2.0**-PROJECTION_BITS
    projected = np.empty((n_frames, weights.shape[1], rows, columns), np.uint16)
    for frame, planes in zip(maps, projected, strict=True):
        for block in blocks_of(range(rows), max(_BLOCK_VALUES // (columns * n_channels), 1)):
            levels = levels_of(frame[block.start : block.stop], projection.centres, projection.scales)
            sums = np.floor(weights.T @ levels.reshape(-1, n_channels).T).clip(-LARGEST_LEVEL, LARGEST_LEVEL)
            planes[:, block.start : block.stop] = sums.reshape(-1, len(block), columns) + PLANE_ZERO
    return projected


def interpolate(read: Callable[[Array, Array], Array], down: Neighbours, across: Neighbours) -> Array:
    """`read(row, column)` gives cells' values."""
    top, bottom, lower_share = down
    left, right, right_share = across
    upper, lower = (
        read(row, left) * (WHOLE_CELL - right_share) + read(row, right) * right_share for row in (top, bottom)
    )
    return upper * (WHOLE_CELL - lower_share) + lower * lower_share >> 2 * FRACTION_BITS


def enlarge_maps(maps: Array, depth: Array, planes: Array) -> None:
    """Into (N, P, H, W) `planes`, one for each of the (N, P, rows, columns) maps."""
    rows, columns = maps.shape[2:]
    height, width = depth.shape[1:]
    down = neighbours_of(np.arange(height)[:, None], step_of(rows, height), rows)
    across = neighbours_of(np.arange(width), step_of(columns, width), columns)
    values = interpolate(lambda row, column: maps[:, :, row, column], down, across)
    planes[...] = np.where(((depth == 0) | (depth == FAR))[:, None], FAR, values)
