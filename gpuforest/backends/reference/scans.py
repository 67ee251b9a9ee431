"""The passes over a frame's pixels that reading and checking a store are made of."""

import numpy as np

from gpuforest.core.arrays import Array
from gpuforest.core.limits import FAR, NO_LABEL


def find_readings(stored: Array) -> tuple[Array, Array]:
    """A copy of (H, W) uint16 depth with 0 in place of FAR, and (H, W) bool for where it has a reading."""
    has_depth = (stored != 0) & (stored != FAR)
    return stored * has_depth, has_depth


def index_values(stored: Array, has_depth: Array) -> tuple[Array, Array]:
    """From an (H, W) uint8 mask, each pixel's rank among the values held, and (256,) pixels with each value.

    Only pixels with depth count. The ranks are (H, W) uint8, and 0 at the other pixels.
    """
    held = stored[has_depth]
    counts = np.bincount(held, minlength=256)
    index = np.zeros(stored.shape, np.uint8)
    index[has_depth] = (np.cumsum(counts > 0) - 1).astype(np.uint8).take(held)
    return index, counts


def find_solid(index: Array, has_depth: Array) -> Array:
    """(256,) bool: which values of an (H, W) uint8 `index` fill some 2×2 block of pixels with depth."""
    index = np.where(has_depth, index.astype(np.int16), -1)
    corner = index[:-1, :-1]
    in_block = (corner == index[1:, :-1]) & (corner == index[:-1, 1:]) & (corner == index[1:, 1:])
    return np.bincount(corner[in_block & (corner >= 0)], minlength=256) > 0


def find_box(depth: Array) -> tuple[int, int, int, int]:
    """The left, top, width and height of the box that holds an (H, W) frame's readings; all 0 if none."""
    rows = np.flatnonzero(depth.any(axis=1))
    if not len(rows):
        return 0, 0, 0, 0
    top, bottom = int(rows[0]), int(rows[-1]) + 1
    columns = np.flatnonzero(depth[top:bottom].any(axis=0))
    left, right = int(columns[0]), int(columns[-1]) + 1
    return left, top, right - left, bottom - top


def crop(depth: Array, index: Array) -> tuple[tuple[int, int], Array, Array, Array]:
    """Cut a frame's (H, W) uint16 depth and uint8 mask index down to the box that holds its readings.

    Returns the box's (left, top), its depth, its index, and its readings row by row. The depth has FAR in
    place of 0. Depth and index get an extra row and column, of FAR and of 0.
    """
    left, top, width, height = find_box(depth)
    box = np.s_[top : top + height, left : left + width]
    inside = depth[box]
    has_depth = inside != 0
    box_depth = np.full((height + 1, width + 1), FAR, np.uint16)
    np.copyto(box_depth[:-1, :-1], inside, where=has_depth)
    box_index = np.zeros(box_depth.shape, np.uint8)
    box_index[:-1, :-1] = index[box]
    return (left, top), box_depth, box_index, inside[has_depth]


def renumber(frames: Array, depth: Array, labels: Array, tables: Array) -> None:
    """Replace a store's `labels` in these FRAME records by their entries in (frames, 256) uint8 `tables`.

    A pixel with no reading gets NO_LABEL.
    """
    for (offset, width, height), table in zip(frames.tolist(), tables, strict=True):
        place = slice(offset, offset + (width + 1) * (height + 1))
        labels[place] = np.where(depth[place] == FAR, NO_LABEL, table.take(labels[place]))


def count_labels(frames: Array, depth: Array, labels: Array) -> tuple[Array, Array, Array]:
    """What a store's flat `depth` and `labels` hold in each of these FRAME records.

    Returns (frames, 256) pixels with a reading and each label; (frames,) pixels with a label, whether or not
    they have a reading; and (frames,) bool, true if no depth is 0 and the extra row and column are FAR.
    """
    counts = np.empty((len(frames), 256), np.int64)
    n_labelled = np.empty(len(frames), np.int64)
    has_border = np.empty(len(frames), bool)
    for i, (offset, width, height) in enumerate(frames.tolist()):
        place = slice(offset, offset + (width + 1) * (height + 1))
        has_depth = depth[place] != FAR
        counts[i] = np.bincount(labels[place][has_depth], minlength=256)
        n_labelled[i] = np.count_nonzero(labels[place] != NO_LABEL)
        border_has_depth = has_depth[-(width + 1) :].any() or has_depth[width :: width + 1].any()
        has_border[i] = depth[place].all() and not border_has_depth
    return counts, n_labelled, has_border
