"""Cutting a class's cells into pieces along depth steps and concave creases.

Where one thing stands on or against another, their surfaces meet in a valley. A thing's own edges are ridges.
"""

import math

import numpy as np
import scipy  # which loads its parts at first use

from gpuforest.core.arrays import Array
from gpuforest.models.labelling.objects.cells import STEP, Cells, keep_only, largest_first

_SMOOTHINGS = 2
_BEND_SPAN = 2  # cells on each side of the one whose bend is measured
_CREASE = 0.45  # radians
_NOISE_MARGIN = 5.0  # a crease is also this many times the median bend, so that noise makes none
_FEWEST_SEED_CELLS = 8
_MOST_PIECES = 1000
_GROWTH_CELLS = 8


def find_smooth(cells: Cells, creases: bool) -> Array:
    """Which cells of the class lie on no step and, if `creases` count, in no crease."""
    is_smooth = np.isfinite(cells.distance)
    for offset in (1, cells.shape[1]):
        is_step = abs(cells.distance[offset:] - cells.distance[:-offset]) > STEP
        is_smooth[offset:] &= ~is_step
        is_smooth[:-offset] &= ~is_step
    return is_smooth & ~_find_creases(cells) if creases else is_smooth


def _find_creases(cells: Cells) -> Array:
    width = cells.shape[1]
    distance = _smoothed(cells.distance, width)
    bends = np.full((4, len(distance)), np.nan, np.float32)  # in radians, and positive in a valley
    directions = (1, 1), (width, 1), (width + 1, math.sqrt(2)), (width - 1, math.sqrt(2))
    for bend, (offset, length) in zip(bends, directions, strict=True):
        span = offset * _BEND_SPAN
        slope = np.arctan((distance[span:] - distance[:-span]) / np.float32(_BEND_SPAN * length))
        bend[span:-span] = slope[:-span] - slope[span:]
    # A depth camera's error grows with the square of depth, so that of a bend grows with depth.
    noises = abs(bends[:2, ::3] / cells.depth[::3])
    noises = noises[np.isfinite(noises)]
    noise = np.median(noises) if len(noises) else 0
    return np.fmax.reduce(bends) > np.maximum(_CREASE, _NOISE_MARGIN * noise * cells.depth)


def _smoothed(distance: Array, width: int) -> Array:
    """Means of three along rows and then columns, but not across a step or a gap."""
    distance = distance.copy()
    for offset in (1, width) * _SMOOTHINGS:
        rise = distance[offset:] - distance[:-offset]
        is_slope = abs(rise) < STEP
        change = (rise[offset:] - rise[:-offset]) / 3
        distance[offset:-offset] += np.where(is_slope[offset:] & is_slope[:-offset], change, 0)
    return distance


def cut(cells: Cells, is_smooth: Array) -> Array:
    """Each cell's piece, from 1 for the largest seed, or 0 if no piece reaches it."""
    return _grown(cells, _seeds(cells, is_smooth))


def _seeds(cells: Cells, is_smooth: Array) -> Array:
    """The insides of the smooth patches, so that a short gap in a crease does not link two things."""
    is_inside = is_smooth
    for offset in (1, cells.shape[1]):
        is_inside = is_inside & np.roll(is_inside, offset) & np.roll(is_inside, -offset)
    patches = scipy.ndimage.label(is_smooth.reshape(cells.shape))[0].ravel()
    is_thin = np.bincount(patches, is_inside) < _FEWEST_SEED_CELLS
    is_seed = is_inside | (is_smooth & is_thin[patches])
    seeds = scipy.ndimage.label(is_seed.reshape(cells.shape))[0].ravel()
    return keep_only(seeds, largest_first(seeds, _FEWEST_SEED_CELLS)[:_MOST_PIECES])


def _grown(cells: Cells, pieces: Array) -> Array:
    """A ring at a time, each cell joins the piece beside it that is nearest in depth, but not over a step."""
    left = np.flatnonzero(np.isfinite(cells.distance) & (pieces == 0))
    neighbours = left[:, None] + cells.around.T
    gaps = abs(cells.distance[neighbours] - cells.distance[left, None])
    gaps = np.where(gaps <= STEP, gaps, np.inf)
    gaps[:, 4:] += 1  # corners are farther away
    for _ in range(_GROWTH_CELLS):
        offers = pieces[neighbours]
        costs = np.where(offers > 0, gaps, np.inf)
        best = np.arange(len(left)), costs.argmin(axis=1)
        is_left = np.isinf(costs[best])
        if is_left.all():
            break
        pieces[left] = offers[best] * ~is_left
        left = left[is_left]
        neighbours = neighbours[is_left]
        gaps = gaps[is_left]
    return pieces
