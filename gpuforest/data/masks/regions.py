"""What the shapes of masks' regions show: that their values number objects, or that they are strokes.

Each function takes a few (H, W) masks of whole numbers, with 0 for the background.
"""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from gpuforest.core.arrays import Array

FEWEST_OBJECTS = 5  # fewer regions are as likely to be a class each
_SAMPLED = 4
_MOST = 0.9  # of the values, or of one value's pixels
_WHOLE_SHARE = 0.7  # of the objects, as one in front cuts some in two
_FEWER = 0.6  # a body that is partly hidden still shows more of its parts than this
_WIDEST_BRUSH = 0.05  # of a frame's shorter side
_STROKE_LENGTH = 5  # a region's squared diagonal over its area is 2.5 for a disc, and this for a bar of 5:1
_STROKE_SHARE = 0.6  # of the painted pixels
_NEIGHBOURS = np.ones((3, 3))

Item = TypeVar("Item")


def some(items: Sequence[Item]) -> Sequence[Item]:
    """A few, evenly spread."""
    return items[:: -(-len(items) // _SAMPLED) or 1]


def number_objects(masks: Sequence[Array], fewest: int = FEWEST_OBJECTS) -> bool:
    """Each value is one region. A body's parts are too, but those touch, and are as many in every frame."""
    from scipy import ndimage

    counts = []
    n_whole = n_apart = n_numbers = 0
    for mask in masks:
        values, ranks = np.unique(np.append(np.maximum(mask, 0), 0), return_inverse=True)
        ranks = ranks[:-1].reshape(mask.shape)
        for rank, box in enumerate(ndimage.find_objects(ranks), 1):
            areas = np.bincount(ndimage.label(ranks[box] == rank, _NEIGHBOURS)[0].ravel())[1:]
            n_whole += areas.max() >= _MOST * areas.sum()
        n_apart += ndimage.label(ranks > 0, _NEIGHBOURS)[1]
        n_numbers += int(values[-1]) - (2 in values[1:2])  # 1 may be kept for the table or the floor
        counts.append(len(values) - 1)
    if max(counts, default=0) < fewest or n_whole < _WHOLE_SHARE * sum(counts):
        return False
    are_counted = sum(counts) >= _MOST * n_numbers  # from 1, with hardly a gap
    are_apart = 2 * n_apart >= sum(counts)
    if are_counted:
        return are_apart or min(counts) < _FEWER * max(counts)
    return are_apart and max(counts) >= 2 * FEWEST_OBJECTS


def are_strokes(masks: Sequence[Array]) -> bool:
    """Most of what is painted is in long, thin regions."""
    from scipy import ndimage

    n_painted = n_in_strokes = 0
    for mask in masks:
        regions = ndimage.label(mask > 0, _NEIGHBOURS)[0]
        areas = np.bincount(regions.ravel())[1:]
        boxes = ndimage.find_objects(regions)
        diagonals = np.array([sum((side.stop - side.start) ** 2 for side in box) for box in boxes])
        n_painted += areas.sum()
        is_inner = ndimage.minimum_filter(mask > 0, max(round(_WIDEST_BRUSH * min(mask.shape)), 5))
        is_thin = 10 * np.bincount(regions[is_inner], minlength=len(areas) + 1)[1:] < areas
        n_in_strokes += areas[(diagonals >= _STROKE_LENGTH * areas) & is_thin].sum()
    return bool(n_in_strokes > _STROKE_SHARE * n_painted)
