"""The passes that read frames. `reference/scans.py` says what goes into each and what comes out.

Each reads the pixels once or twice and lets go of the GIL once, so unlike NumPy's they gain from threads.
Kernels allocate nothing, so each has a function beside it that does. Their loops run from 0 over slices,
because an index that might be negative keeps a loop from being vectorised.
"""

import numpy as np

from gpuforest.backends.cpu.compiling import inlined, kernel, read_only
from gpuforest.core.arrays import Array
from gpuforest.core.limits import FAR, NO_LABEL


@inlined
def _any(row: Array) -> bool:
    """Whether a row holds anything but zero. It never stops early, so that it can be vectorised."""
    bits = row.dtype.type(0)
    for x in range(len(row)):
        bits = row.dtype.type(bits | row[x])
    return bits != 0


@inlined
def _box_of(image: Array) -> tuple[int, int, int, int]:
    """The left, top, width and height of the box that holds all that is not zero; all 0 if nothing is."""
    top, left = image.shape
    bottom = right = 0
    for y in range(len(image)):
        row = image[y]
        if _any(row):
            top, bottom = min(top, y), y + 1
            if _any(row[:left]):
                left = 0
                while not row[left]:
                    left += 1
            if _any(row[right:]):
                right = len(row)
                while not row[right - 1]:
                    right -= 1
    return (left, top, right - left, bottom - top) if bottom else (0, 0, 0, 0)


@kernel
def _find_readings(stored: Array, depth: Array, has_depth: Array) -> None:
    for at in range(len(stored)):
        depth[at] = 0 if stored[at] == FAR else stored[at]
        has_depth[at] = depth[at] != 0


def find_readings(stored: Array) -> tuple[Array, Array]:
    depth = np.empty(stored.shape, np.uint16)
    has_depth = np.empty(stored.shape, bool)
    _find_readings(read_only(stored).reshape(-1), depth.reshape(-1), has_depth.reshape(-1))
    return depth, has_depth


@kernel
def _index_values(stored: Array, has_depth: Array, counts: Array, ranks: Array, index: Array) -> None:
    left, top, width, height = _box_of(has_depth)
    counts[:] = 0
    for y in range(top, top + height):
        values = stored[y, left:]
        is_held = has_depth[y, left:]
        # Neighbours are mostly equal, so adding up runs spares each count a wait for the one before.
        value = values[0]
        run = 0
        for x in range(width):
            if values[x] != value:
                counts[value] += run
                value = values[x]
                run = 0
            run += is_held[x]
        counts[value] += run
    n_held = 0
    for value in range(256):
        ranks[value] = n_held
        n_held += counts[value] > 0
    index[:] = 0
    for y in range(top, top + height):
        values = stored[y, left:]
        is_held = has_depth[y, left:]
        out = index[y, left:]
        for x in range(width):
            out[x] = ranks[values[x]] * is_held[x]


def index_values(stored: Array, has_depth: Array) -> tuple[Array, Array]:
    index = np.empty(stored.shape, np.uint8)
    counts = np.empty(256, np.int64)
    is_held = read_only(has_depth).view(np.uint8)  # Numba's loops over bool are not vectorised
    _index_values(read_only(stored), is_held, counts, np.empty(256, np.uint8), index)
    return index, counts


@kernel
def _find_solid(index: Array, has_depth: Array, is_solid: Array) -> None:
    for y in range(len(index) - 1):
        for x in range(index.shape[1] - 1):
            value = index[y, x]
            if not is_solid[value] and value == index[y, x + 1] == index[y + 1, x] == index[y + 1, x + 1]:
                above = has_depth[y, x] and has_depth[y, x + 1]
                is_solid[value] = above and has_depth[y + 1, x] and has_depth[y + 1, x + 1]


def find_solid(index: Array, has_depth: Array) -> Array:
    is_solid = np.zeros(256, bool)
    _find_solid(read_only(index), read_only(has_depth), is_solid)
    return is_solid


@kernel
def _find_box(depth: Array) -> tuple[int, int, int, int]:
    return _box_of(depth)


@kernel
def _copy_box(
    depth: Array, index: Array, left: int, top: int, box_depth: Array, box_index: Array, readings: Array
) -> int:
    """Fill the box's arrays and `readings` as `scans.crop` describes. Returns the number of readings."""
    height, width = box_depth.shape[0] - 1, box_depth.shape[1] - 1
    n_readings = np.uint64(0)
    for y in range(height):
        depth_row = depth[top + y, left:]
        index_row = index[top + y, left:]
        for x in range(width):
            box_depth[y, x] = depth_row[x] if depth_row[x] else FAR
            box_index[y, x] = index_row[x]
        box_depth[y, width] = FAR
        box_index[y, width] = 0
        for x in range(width):
            readings[n_readings] = depth_row[x]
            n_readings += np.uint64(depth_row[x] != 0)
    for x in range(width + 1):
        box_depth[height, x] = FAR
        box_index[height, x] = 0
    return int(n_readings)


def crop(depth: Array, index: Array) -> tuple[tuple[int, int], Array, Array, Array]:
    depth = read_only(depth)
    left, top, width, height = _find_box(depth)
    box_depth = np.empty((height + 1, width + 1), np.uint16)
    box_index = np.empty(box_depth.shape, np.uint8)
    readings = np.empty(box_depth.size, np.uint16)
    n_readings = _copy_box(depth, read_only(index), left, top, box_depth, box_index, readings)
    return (left, top), box_depth, box_index, readings[:n_readings]


@inlined
def _place_of(frame: np.void) -> tuple[int, int]:
    """The start and stop of a FRAME record's values in a store."""
    return frame["offset"], frame["offset"] + (frame["width"] + 1) * (frame["height"] + 1)


@kernel
def renumber(frames: Array, depth: Array, labels: Array, tables: Array) -> None:
    for i in range(len(frames)):
        start, stop = _place_of(frames[i])
        box_depth = depth[start:stop]
        box_labels = labels[start:stop]
        for at in range(len(box_labels)):
            box_labels[at] = tables[i, box_labels[at]]
        for at in range(len(box_labels)):
            box_labels[at] = NO_LABEL if box_depth[at] == FAR else box_labels[at]


@kernel
def _count_labels(
    frames: Array, depth: Array, labels: Array, counts: Array, n_labelled: Array, has_border: Array
) -> None:
    for i in range(len(frames)):
        start, stop = _place_of(frames[i])
        box_depth = depth[start:stop]
        box_labels = labels[start:stop]
        label = box_labels[0]
        run = 0
        for at in range(len(box_labels)):
            if box_labels[at] != label:
                counts[i, label] += run
                label = box_labels[at]
                run = 0
            run += box_depth[at] != FAR
        counts[i, label] += run

        labelled = 0
        is_sound = True
        for at in range(len(box_labels)):
            labelled += box_labels[at] != NO_LABEL
            is_sound &= box_depth[at] != 0
        width = frames[i]["width"]
        for at in range(width, len(box_depth), width + 1):
            is_sound &= box_depth[at] == FAR
        for at in range(len(box_depth) - width - 1, len(box_depth)):
            is_sound &= box_depth[at] == FAR
        n_labelled[i] = labelled
        has_border[i] = is_sound


def count_labels(frames: Array, depth: Array, labels: Array) -> tuple[Array, Array, Array]:
    counts = np.zeros((len(frames), 256), np.int64)
    n_labelled = np.empty(len(frames), np.int64)
    has_border = np.empty(len(frames), bool)
    _count_labels(frames, read_only(depth), read_only(labels), counts, n_labelled, has_border)
    return counts, n_labelled, has_border
