"""The kernels of refinement, which `reference/refinement.py` explains. Each takes some rows of one frame.

`cells` is (2, rows, columns) int32: each cell's depth, or 0, and how many cells its last pass reaches.
"""

from typing import Any

import numpy as np

from gpuforest.backends.cpu.compiling import LANES, inlined, kernel
from gpuforest.backends.cpu.vectors import lanes_of, load, store
from gpuforest.backends.refinement import CELL_CERTAIN, FRACTION_STEPS, MOST_CELLS, NOISE_SHIFT, SHARE_BITS
from gpuforest.core.arrays import Array
from gpuforest.core.limits import FAR, NO_LABEL

_LARGEST_SHIFT = 8
_TOTAL_SHIFT = 24


@inlined
def _is_reading(depth: int) -> bool:
    return (depth != 0) & (depth != FAR)


@inlined
def _first_reading(depth: Array, top: int, left: int, stride: int) -> int:
    for y in range(top, min(top + stride, depth.shape[0])):
        for x in range(left, min(left + stride, depth.shape[1])):
            if _is_reading(depth[np.uint64(y), np.uint64(x)]):
                return y * depth.shape[1] + x
    return -1


@kernel
def pick_pixels(depth: Array, stride: int, picks: Array) -> None:
    height, width = depth.shape
    for row in range(picks.shape[0]):
        y = row * stride + stride // 2
        for column in range(picks.shape[1]):
            x = column * stride + stride // 2
            if y < height and x < width and _is_reading(depth[np.uint64(y), np.uint64(x)]):
                picks[row, column] = y * width + x
            else:
                picks[row, column] = _first_reading(depth, row * stride, column * stride, stride)


@kernel
def start_cells(
    depth: Array,
    picks: Array,
    proba: Array,
    stride: int,
    span: int,
    cells: Array,
    evidence: Array,
    top: int,
    bottom: int,
) -> None:
    """`depth` is flat. An empty cell is left as it is, here and later, as it never has a weight."""
    for row in range(top, bottom):
        for column in range(picks.shape[1]):
            cells[0, row, column] = cells[1, row, column] = 0
            if picks[row, column] < 0:
                continue
            reading = np.int64(depth[np.uint32(picks[row, column])])
            size = reading * stride
            cells[0, row, column] = reading
            cells[1, row, column] = min(np.int64((span + (size >> 1)) / size), MOST_CELLS)
            for k in range(proba.shape[2]):
                evidence[row, column, k] = np.int32(
                    max(np.rint(proba[row, column, k] * np.float32(CELL_CERTAIN)), 1)
                )


@kernel
def smooth(
    cells: Array, evidence: Array, out: Array, is_down: bool, shift: int, length: int, top: int, bottom: int
) -> None:
    """One pass. `evidence` and `out` are (cells, classes), and `cells` is (2, rows, columns)."""
    _, n_rows, n_columns = cells.shape
    depths = cells[0]
    for row in range(top, bottom):
        for column in range(n_columns):
            depth = depths[row, column]
            if depth == 0:
                continue
            distance = cells[1, row, column] >> shift
            down = distance * is_down
            across = distance - down
            row_1, column_1 = np.uint64(max(row - down, 0)), np.uint64(max(column - across, 0))
            row_2 = np.uint64(min(row + down, n_rows - 1))
            column_2 = np.uint64(min(column + across, n_columns - 1))
            first = depths[row_1, column_1]
            second = depths[row_2, column_2]
            noise = depth >> NOISE_SHIFT
            is_straight = (
                (first > 0) & (second > 0) & (abs(first + second - 2 * depth) <= noise + (length >> 2))
            )
            takes_first = is_straight | ((first > 0) & (abs(first - depth) <= noise + length))
            takes_second = is_straight | ((second > 0) & (abs(second - depth) <= noise + length))
            own = np.uint64(row * n_columns + column)
            one = row_1 * np.uint64(n_columns) + column_1 if takes_first else own
            other = row_2 * np.uint64(n_columns) + column_2 if takes_second else own
            _mix(evidence, own, one, other, out)


@inlined
def _mix(evidence: Array, own: Any, one: Any, other: Any, out: Array) -> None:
    """The weighted mean of three cells, in vectors unless the classes are too few to fill one."""
    n_classes = evidence.shape[1]
    if n_classes < LANES:
        for k in range(LANES):  # LLVM would vectorise a loop to `n_classes`, and test that for each cell
            if k == n_classes:
                return
            out[own, k] = (2 * np.int32(evidence[own, k]) + evidence[one, k] + evidence[other, k] + 2) >> 2
    for start in range(0, n_classes, LANES):
        k = min(start, n_classes - LANES)  # the last vector may overlap the one before
        total = _widened(evidence, own, k) * 2 + _widened(evidence, one, k) + _widened(evidence, other, k)
        store(out, np.int64(own) * n_classes + k, (total + 2) >> 2)


@inlined
def _widened(evidence: Array, cell: Any, k: int) -> Any:
    return lanes_of(load(evidence, np.int64(cell) * evidence.shape[1] + k), np.int32) & 0xFFFF


@kernel
def find_winners(cells: Array, evidence: Array, codes: Array, winners: Array, top: int, bottom: int) -> None:
    """Each cell's label, or NO_LABEL if it is empty. Higher bits hold its largest and total evidence."""
    for row in range(top, bottom):
        for column in range(cells.shape[2]):
            winners[row, column] = NO_LABEL
            if cells[0, row, column]:
                best = largest = total = 0
                for k in range(evidence.shape[2]):
                    own: Any = np.int64(evidence[row, column, k])
                    best = k if own > largest else best
                    largest = max(largest, own)
                    total += own
                winners[row, column] = codes[best] | largest << _LARGEST_SHIFT | total << _TOTAL_SHIFT


@inlined
def _gap(cell_depth: int, reading: int) -> Any:
    return abs(np.int64(cell_depth) - reading) if cell_depth else 2 * FAR


@inlined
def _weigh(depths: Array, corners: Any, down: int, across: int, reading: int, share: int) -> Any:
    """The weights of the four cells around a pixel. They are scalars, so that they stay in registers."""
    gaps = (
        _gap(depths[corners[0]], reading),
        _gap(depths[corners[1]], reading),
        _gap(depths[corners[2]], reading),
        _gap(depths[corners[3]], reading),
    )
    widest = reading * share >> SHARE_BITS
    least = min(min(gaps[0], gaps[1]), min(gaps[2], gaps[3]))
    if least > widest:
        nearest = 0 if gaps[0] == least else 1 if gaps[1] == least else 2 if gaps[2] == least else 3
        return np.int64(nearest == 0), np.int64(nearest == 1), np.int64(nearest == 2), np.int64(nearest == 3)
    up = FRACTION_STEPS - down
    back = FRACTION_STEPS - across
    return (
        (1 + 4 * up * back) * (gaps[0] <= widest),
        (1 + 4 * up * across) * (gaps[1] <= widest),
        (1 + 4 * down * back) * (gaps[2] <= widest),
        (1 + 4 * down * across) * (gaps[3] <= widest),
    )


@inlined
def _weighted_sum(evidence: Array, corners: Any, weights: Any, k: Any) -> int:
    above = weights[0] * evidence[corners[0], k] + weights[1] * evidence[corners[1], k]
    return above + weights[2] * evidence[corners[2], k] + weights[3] * evidence[corners[3], k]


def places_between(size: int, stride: int) -> Array:
    """(size, 3) uint32: the cell before each pixel, the cell after it, and how far towards that it lies."""
    before, past = np.divmod(np.arange(size) - stride // 2, stride)
    after = np.minimum(before + 1, (size - 1) // stride)
    return np.stack([np.maximum(before, 0), after, past * FRACTION_STEPS // stride], axis=1).astype(np.uint32)


@kernel
def enlarge(depth: Array, grid: Any, rule: Any, out: Any, top: int, bottom: int) -> None:
    """Fill the labels, and the confidence and probabilities unless those are empty. They start blank.

    The cells' depths, evidence and winners are flat, a row of `n_columns` after another.
    """
    depths, evidence, winners, n_columns, between_rows, between_columns = grid
    share, codes, min_confidence = rule
    labels, confidence, proba = out
    compared = -1 if confidence.size else NO_LABEL  # which bits of the winners
    for y in range(np.uint64(top), np.uint64(bottom)):
        above = np.uint64(between_rows[y, 0] * n_columns)
        below = np.uint64(between_rows[y, 1] * n_columns)
        down = np.int64(between_rows[y, 2])
        for x in range(np.uint64(depth.shape[1])):
            reading = np.int64(depth[y, x])
            if not _is_reading(reading):
                continue
            left = between_columns[x, 0]
            right = between_columns[x, 1]
            corners = above + left, above + right, below + left, below + right
            first = winners[corners[0]]
            differing = (
                first ^ winners[corners[1]] | first ^ winners[corners[2]] | first ^ winners[corners[3]]
            )
            label = first & NO_LABEL
            largest = first >> _LARGEST_SHIFT & CELL_CERTAIN
            total = first >> _TOTAL_SHIFT
            if differing & compared or proba.size:  # where the cells agree, so does any sum of them
                weights = _weigh(depths, corners, down, np.int64(between_columns[x, 2]), reading, share)
                total = 0
                largest = -1
                winner = np.uint64(0)
                for k in range(np.uint64(evidence.shape[1])):
                    own = _weighted_sum(evidence, corners, weights, k)
                    winner = np.uint64(k) if own > largest else winner
                    largest = max(largest, own)
                    total += own
                label = codes[winner]
                for k in range(np.uint64(proba.shape[2])):
                    own = _weighted_sum(evidence, corners, weights, k)
                    proba[y, x, k] = np.float32(own) / np.float32(total)
            labels[y, x] = label
            if confidence.size:
                confidence[y, x] = largest / total
                if confidence[y, x] < min_confidence:
                    labels[y, x] = NO_LABEL
