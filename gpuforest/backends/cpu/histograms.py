"""Thresholds, histograms and gains, with one candidate in each lane.

Each step is written for one node. `score` chains them through scratch space that stays in the cache;
the other kernels run one step over a batch.
"""

from typing import Any

import numpy as np

from gpuforest.backends.arithmetic import LN2, LOG_TERMS, SQRT_HALF_BITS, XLOGX_TABLE_SIZE
from gpuforest.backends.cpu.compiling import LANES, inlined, kernel
from gpuforest.backends.cpu.shuffles import CAN_PERMUTE, gather_floats, permute_floats
from gpuforest.backends.cpu.vectors import bits_as, lanes_of, load, maximum, minimum, store, where
from gpuforest.backends.layout import MAX_RESPONSE, TILE_ROWS, Array, Gain

_ENTROPY, _GINI = int(Gain.ENTROPY), int(Gain.GINI)
_MAGIC_BITS, _MAGIC = 0x4330000000000000, 2.0**52
_MOST_PERMUTED = 96  # table entries; past this, a gather is the quicker


@inlined
def _pick_thresholds(responses: Array, first_row: int, n_rows: int, out: Array) -> None:
    n_bins, width = out.shape
    for column in range(0, width, LANES):
        for k in range(n_bins):  # an insertion sort with no branches
            pivot = load(responses, (first_row + (2 * k + 1) * n_rows // (2 * n_bins)) * width + column)
            for at in range(column, k * width, width):
                held = load(out, at)
                store(out, at, minimum(held, pivot))
                pivot = maximum(held, pivot)
            store(out, k * width + column, pivot)
        larger = above = lanes_of(load(out, (n_bins - 1) * width + column), np.int32)
        store(out, (n_bins - 1) * width + column, lanes_of(MAX_RESPONSE, np.int32))
        for k in range(n_bins - 2, -1, -1):
            here = lanes_of(load(out, k * width + column), np.int32)
            larger = where(above > here, above, larger)
            store(out, k * width + column, (here + larger) >> 1)
            above = here


@inlined
def _add_to(histogram: Array, at: int, sums: Any) -> None:
    store(histogram, at, load(histogram, at) + lanes_of(sums, np.int64))


@inlined
def _add_tile(responses: Array, first_row: int, tile: Array, thresholds: Array, histogram: Array) -> None:
    """Four bins at a time, summed in registers. Bin counts are multiples of four."""
    n_bins, width = thresholds.shape
    for column in range(0, width, LANES):
        for at in range(column, n_bins * width, 4 * width):
            t0 = lanes_of(load(thresholds, at), np.int32) + 1
            t1 = lanes_of(load(thresholds, at + width), np.int32) + 1
            t2 = lanes_of(load(thresholds, at + 2 * width), np.int32) + 1
            t3 = lanes_of(load(thresholds, at + 3 * width), np.int32) + 1
            s0 = s1 = s2 = s3 = lanes_of(0, np.int32)
            for i in range(len(tile)):
                response = lanes_of(load(responses, (first_row + i) * width + column), np.int32)
                stat = lanes_of(tile[i], np.int32)
                s0 += where(t0 > response, stat, 0)
                s1 += where(t1 > response, stat, 0)
                s2 += where(t2 > response, stat, 0)
                s3 += where(t3 > response, stat, 0)
            _add_to(histogram, at, s0)
            _add_to(histogram, at + width, s1)
            _add_to(histogram, at + 2 * width, s2)
            _add_to(histogram, at + 3 * width, s3)


@inlined
def _add_runs(
    responses: Array, stats: Array, order: Array, runs: Array, thresholds: Array, tile: Array, out: Array
) -> None:
    for r in range(len(runs)):
        run = runs[r]
        for start in range(0, run.n_rows, TILE_ROWS):
            n_rows = min(TILE_ROWS, run.n_rows - start)
            for channel in range(stats.shape[1]):
                for i in range(n_rows):
                    tile[i] = stats[order[run.position + (start + i) * run.stride], channel]
                _add_tile(responses, run.first_row + start, tile[:n_rows], thresholds, out[r, channel])


@inlined
def _small_to_float(count: Any) -> Any:
    """Exact from 0 to 2^52, and far cheaper than AVX2's lane-by-lane conversion."""
    return bits_as(count | _MAGIC_BITS, np.float64) - _MAGIC


@inlined
def _xlogx(count: Any, at_most: int, table: Array) -> Any:
    if CAN_PERMUTE and at_most < _MOST_PERMUTED:
        found = permute_floats(table, 0, count)
        for start in range(16, at_most + 1, 16):
            found = where(count >= start, permute_floats(table, start, count), found)
        return found
    if at_most < XLOGX_TABLE_SIZE:
        return gather_floats(table, count)
    bits = bits_as(lanes_of(maximum(count, 1), np.float64), np.int64)
    exponent = (bits - SQRT_HALF_BITS) >> 52
    mantissa = bits_as(bits - (exponent << 52), np.float64)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    square = s * s
    series = lanes_of(0.0, np.float64)
    for term in range(LOG_TERMS - 1, -1, -1):
        series = series * square + 2.0 / (2 * term + 1)
    return lanes_of(count, np.float64) * (_small_to_float(exponent) * LN2 + s * series)


@inlined
def _sides(histograms: Array, runs: Array, r: int, channel: int, at: int) -> tuple[Any, Any, int]:
    """One run's scaled sums to the left and right of a threshold, and their total."""
    histogram, stride = histograms[r, channel], runs[r].stride
    left, total = load(histogram, at), histogram[-1, 0] * stride
    if stride != 1:
        left = left * stride
    return left, lanes_of(total, np.int64) - left, total


@inlined
def _node_sides(histograms: Array, runs: Array, channel: int, at: int) -> tuple[Any, Any]:
    node_left = node_right = lanes_of(0, np.int64)
    for r in range(len(runs)):
        left, right, _ = _sides(histograms, runs, r, channel, at)
        node_left += left
        node_right += right
    return node_left, node_right


@inlined
def _square(count: Any) -> Any:
    return lanes_of(count, np.float64) * lanes_of(count, np.float64)


@inlined
def _purity(histograms: Array, runs: Array, at: int, gain: int, ridge: float, table: Array) -> Any:
    purity = other = lanes_of(0.0, np.float64)
    if gain == _ENTROPY:
        node_left, node_total = lanes_of(0, np.int64), 0
        for r in range(len(runs)):
            left, right, total = _sides(histograms, runs, r, 0, at)
            purity += _xlogx(left, total, table) + _xlogx(right, total, table)
            node_left += left
            node_total += total
        node_right = lanes_of(node_total, np.int64) - node_left
        return purity - (_xlogx(node_left, node_total, table) + _xlogx(node_right, node_total, table))
    if gain == _GINI:
        for r in range(len(runs)):
            left, right, _ = _sides(histograms, runs, r, 0, at)
            purity += _square(left)
            other += _square(right)
        left, right = _node_sides(histograms, runs, 0, at)
        return purity / lanes_of(maximum(left, 1), np.float64) + other / lanes_of(
            maximum(right, 1), np.float64
        )
    for gradient in range(2, histograms.shape[1]):
        left, right = _node_sides(histograms, runs, gradient, at)
        purity += _square(left)
        other += _square(right)
    left, right = _node_sides(histograms, runs, 1, at)
    return purity / (lanes_of(left, np.float64) + ridge) + other / (lanes_of(right, np.float64) + ridge)


@inlined
def _score_node(
    histograms: Array, runs: Array, thresholds: Array, criterion: Any, gains: Array, chosen: Array
) -> None:
    gain, min_weight, ridge, table = criterion
    n_bins, width = thresholds.shape
    total = 0
    for r in range(len(runs)):
        total += histograms[r, 0, -1, 0]
    for column in range(0, width, LANES):
        best = unsplit = lanes_of(-np.inf, np.float64)
        best_threshold = load(thresholds, column)
        for k in range(n_bins - 1, -1, -1):  # from the last bin, whose purity is the unsplit node's
            at = k * width + column
            purity = _purity(histograms, runs, at, gain, ridge, table)
            if k == n_bins - 1:
                unsplit = purity
            weight = lanes_of(0, np.int64)
            for r in range(len(runs)):
                weight += load(histograms[r, 0], at)
            allowed = minimum(weight, lanes_of(total, np.int64) - weight) >= min_weight
            here = where(allowed, purity - unsplit, -np.inf)
            best_threshold = where(here >= best, load(thresholds, at), best_threshold)
            best = where(here >= best, here, best)
        store(gains, column, best)
        store(chosen, column, best_threshold)


@kernel
def pick_thresholds(responses: Array, node_rows: Array, thresholds: Array) -> None:
    for node in range(len(thresholds)):
        _pick_thresholds(responses, node_rows[node], node_rows[node + 1] - node_rows[node], thresholds[node])


@kernel
def add_histograms(
    responses: Array,
    stats: Array,
    order: Array,
    runs: Array,
    thresholds: Array,
    histograms: Array,
    tile: Array,
    start: int,
    stop: int,
) -> None:
    for r in range(start, stop):
        _add_runs(responses, stats, order, runs[r : r + 1], thresholds[runs[r].node], tile, histograms[r:])


@kernel
def score_histograms(
    histograms: Array, runs: Array, node_runs: Array, thresholds: Array, criterion: Any, out: Any
) -> None:
    for node in range(len(thresholds)):
        a, b = node_runs[node], node_runs[node + 1]
        _score_node(histograms[a:b], runs[a:b], thresholds[node], criterion, out[0][node], out[1][node])


@kernel
def score(
    responses: Array,
    stats: Array,
    order: Array,
    runs: Array,
    node_runs: Array,
    criterion: Any,
    out: Any,
    scratch: Any,
    start: int,
    stop: int,
) -> None:
    thresholds, histograms, tile = scratch
    for node in range(start, stop):
        mine = runs[node_runs[node] : node_runs[node + 1]]
        first_row = mine[0].first_row
        _pick_thresholds(responses, first_row, mine[-1].first_row + mine[-1].n_rows - first_row, thresholds)
        for at in range(0, len(mine) * histograms[0].size, LANES):
            store(histograms, at, lanes_of(0, np.int64))
        _add_runs(responses, stats, order, mine, thresholds, tile, histograms)
        _score_node(histograms, mine, thresholds, criterion, out[0][node], out[1][node])
