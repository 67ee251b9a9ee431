"""Refinement: probabilities smoothed within surfaces, and spread from a coarse grid to every pixel.

A cell is a square of `stride` pixels, one of which the model has labelled. Each pass replaces a cell's
evidence by a weighted mean with two others, to its left and right or above and below it, if they lie on its
surface. A pixel then takes a weighted sum of those of the four cells around it that lie on its surface.
"""

import numpy as np

from gpuforest.backends.layout import Grid
from gpuforest.backends.refinement import (
    CELL_CERTAIN,
    FRACTION_STEPS,
    MOST_CELLS,
    N_PASSES,
    NOISE_SHIFT,
    SHARE_BITS,
    Refinement,
)
from gpuforest.core.arrays import Array
from gpuforest.core.limits import FAR


def pick_pixels(depth: Array, stride: int) -> Array:
    n_frames, height, width = depth.shape
    places = np.where((depth != 0) & (depth != FAR), np.arange(height * width).reshape(height, width), -1)
    places = np.pad(places, [(0, 0), (0, -height % stride), (0, -width % stride)], constant_values=-1)
    n_rows, n_columns = places.shape[1] // stride, places.shape[2] // stride
    cells = places.reshape(n_frames, n_rows, stride, n_columns, stride).swapaxes(2, 3)
    cells = cells.reshape(n_frames, n_rows, n_columns, stride * stride)
    middle = cells[..., stride // 2 * (stride + 1)]
    first = np.take_along_axis(cells, (cells >= 0).argmax(axis=3)[..., None], axis=3)[..., 0]
    return np.where(middle >= 0, middle, first).astype(np.int32)


def _smooth_rows(evidence: Array, depth: Array, distance: Array, length: int) -> Array:
    """One pass along the rows. `distance` is in cells for each cell, and `length` the same in depth units."""
    row, column = np.indices(depth.shape)
    sides = [np.clip(column + sign * distance, 0, depth.shape[1] - 1) for sign in (-1, 1)]
    left, right = (depth[row, side] for side in sides)
    noise = depth >> NOISE_SHIFT
    is_straight = (left > 0) & (right > 0) & (np.abs(left + right - 2 * depth) <= noise + length // 4)
    total = 2 * evidence + 2
    for side, other in zip(sides, (left, right), strict=True):
        is_level = (other > 0) & (np.abs(other - depth) <= noise + length)
        total += evidence[row, np.where(is_straight | is_level, side, column)]
    return total >> 2


def _smooth(proba: Array, depth: Array, stride: int, refinement: Refinement) -> Array:
    """(rows, columns, classes) evidence, from the cells' probabilities and depths."""
    evidence = np.maximum(np.rint(proba * np.float32(CELL_CERTAIN)), 1).astype(np.int64)
    size = np.maximum(depth, 1) * stride
    farthest = np.minimum((refinement.span + size // 2) // size, MOST_CELLS) * (depth > 0)
    for shift in reversed(range(N_PASSES)):
        length = refinement.radius >> shift
        evidence = _smooth_rows(evidence, depth, farthest >> shift, length)
        evidence = _smooth_rows(evidence.swapaxes(0, 1), depth.T, farthest.T >> shift, length).swapaxes(0, 1)
    return evidence


def _between(size: int, stride: int, n_cells: int) -> list[tuple[Array, Array]]:
    """The cell before each pixel and the cell after it, each with its weight."""
    before, past = np.divmod(np.arange(size) - stride // 2, stride)
    fraction = past * FRACTION_STEPS // stride
    return [
        (np.maximum(before, 0), FRACTION_STEPS - fraction),
        (np.minimum(before + 1, n_cells - 1), fraction),
    ]


def _enlarge(evidence: Array, cell_depth: Array, depth: Array, stride: int, share: int) -> Array:
    """(H, W, classes) evidence. A pixel that has no cell on its surface takes the nearest in depth."""
    gaps = []
    weights = []
    others = []
    for row, down in _between(depth.shape[0], stride, cell_depth.shape[0]):
        for column, across in _between(depth.shape[1], stride, cell_depth.shape[1]):
            other = cell_depth[np.ix_(row, column)]
            gaps.append(np.where(other > 0, np.abs(other - depth), 2 * FAR))
            weights.append((1 + 4 * down[:, None] * across) * (gaps[-1] <= depth * share >> SHARE_BITS))
            others.append(evidence[np.ix_(row, column)])
    is_nearest = np.arange(4)[:, None, None] == np.argmin(gaps, axis=0)
    taken = np.where(np.any(weights, axis=0), weights, is_nearest)
    return (taken[..., None] * np.array(others)).sum(axis=0)


def refined_evidence(grid: Grid, proba: Array, refinement: Refinement) -> Array:
    """(N, H, W, classes) int32. It means nothing where there is no reading."""
    assert grid.picks is not None
    out = np.empty((*grid.depth.shape, proba.shape[3]), np.int32)
    for i, depth in enumerate(grid.depth.astype(np.int64)):
        cell_depth = np.where(grid.picks[i] >= 0, depth.take(grid.picks[i]), 0)
        evidence = _smooth(proba[i], cell_depth, grid.stride, refinement)
        out[i] = _enlarge(evidence, cell_depth, depth, grid.stride, refinement.share)
    return out
