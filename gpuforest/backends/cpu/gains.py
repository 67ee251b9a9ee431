"""Thresholds, histograms and gains of one node, with a candidate in each lane.

These are the steps of `reference/gains.py`, in the same order. They pass through scratch space that stays in
the cache. Loops step by constants, as Numba divides to find the length of any other range.
"""

from typing import Any

import numpy as np

from gpuforest.backends.arithmetic import (
    FLOAT_ONE_BITS,
    FRACTION_MASK,
    FRACTION_STEP,
    LEAST_SHARE,
    LOG2_TERMS,
)
from gpuforest.backends.cpu.compiling import LANES, inlined
from gpuforest.backends.cpu.shuffles import permute
from gpuforest.backends.cpu.vectors import (
    bits_as,
    lane_numbers,
    lanes_of,
    load,
    maximum,
    minimum,
    store,
    where,
)
from gpuforest.backends.samples import GRADIENT, HESSIAN, Gain
from gpuforest.core.arrays import Array
from gpuforest.core.limits import MAX_RESPONSE

_ENTROPY = int(Gain.ENTROPY)
_NEWTON = int(Gain.NEWTON)


@inlined
def pick_thresholds(responses: Array, pivot_rows: Array, out: Array) -> None:
    """Fill `out`, (bins, width) int32, from the responses in one row for each bin."""
    n_bins, width = out.shape
    for column in range(0, width, LANES):
        for k in range(n_bins):  # an insertion sort with no branches
            pivot = lanes_of(load(responses, pivot_rows[k] * width + column), np.int32)
            for lower in range(k):
                at = lower * width + column
                held = load(out, at)
                store(out, at, minimum(held, pivot))
                pivot = maximum(held, pivot)
            store(out, k * width + column, pivot)
        larger = above = load(out, (n_bins - 1) * width + column)
        store(out, (n_bins - 1) * width + column, lanes_of(MAX_RESPONSE, np.int32))
        for k in range(n_bins - 2, -1, -1):
            here = load(out, k * width + column)
            larger = where(above > here, above, larger)
            store(out, k * width + column, (here + larger) >> 1)
            above = here


@inlined
def count_rows(responses: Array, stats: Array, start: int, stop: int, thresholds: Array, out: Array) -> None:
    """Fill `out`, (bins, width) int32, with the stats of the rows that exceed each threshold.

    Four bins are summed at a time, in registers. Bin counts are multiples of four.
    """
    n_bins, width = thresholds.shape
    for column in range(0, width, LANES):
        for k in range(0, n_bins, 4):
            at = k * width + column
            t0 = load(thresholds, at)
            t1 = load(thresholds, at + width)
            t2 = load(thresholds, at + 2 * width)
            t3 = load(thresholds, at + 3 * width)
            s0 = s1 = s2 = s3 = lanes_of(0, np.int32)
            for row in range(start, stop):
                response = lanes_of(load(responses, row * width + column), np.int32)
                stat = lanes_of(stats[np.uint64(row)], np.int32)
                s0 += where(response > t0, stat, 0)
                s1 += where(response > t1, stat, 0)
                s2 += where(response > t2, stat, 0)
                s3 += where(response > t3, stat, 0)
            store(out, at, s0)
            store(out, at + width, s1)
            store(out, at + 2 * width, s2)
            store(out, at + 3 * width, s3)


@inlined
def _xlog2x(share: Any) -> Any:
    bits = bits_as(share, np.int32)
    linear = lanes_of(bits - FLOAT_ONE_BITS, np.float32) * FRACTION_STEP
    t = lanes_of(bits & FRACTION_MASK, np.float32) * FRACTION_STEP
    bend = ((t * LOG2_TERMS[3] + LOG2_TERMS[2]) * t + LOG2_TERMS[1]) * t + LOG2_TERMS[0]
    return share * (linear + (t - t * t) * bend)


@inlined
def _sides(right: Any, total: int, factor: float) -> tuple[Any, Any]:
    left = lanes_of(total, np.int32) - right
    return lanes_of(left, np.float32) * factor, lanes_of(right, np.float32) * factor


@inlined
def _entropy_terms(left: Any, right: Any) -> Any:
    return _xlog2x(left) + _xlog2x(right)


@inlined
def _impurity(histograms: Array, scaling: Any, at: int, is_entropy: bool) -> tuple[Any, Any]:
    """Of the two sides of one bin together, and the weight of the rows on its right."""
    totals, factors, tables = scaling
    left_terms = right_terms = left_mass = right_mass = lanes_of(0.0, np.float32)
    right_weight = lanes_of(0, np.int32)
    size = histograms.shape[1] * histograms.shape[2]
    for run in range(len(totals)):
        weight = load(histograms, run * size + at)
        left, right = _sides(weight, totals[run], factors[run])
        if not is_entropy:
            left_terms += left * left_mass
            right_terms += right * right_mass
        elif totals[run] < LANES:
            left_terms += permute(load(tables, 2 * run * LANES), weight)
        elif totals[run] < 2 * LANES:
            low = permute(load(tables, 2 * run * LANES), weight)
            left_terms += where(weight >= LANES, permute(load(tables, (2 * run + 1) * LANES), weight), low)
        else:
            left_terms += _entropy_terms(left, right)
        left_mass += left
        right_mass += right
        right_weight += weight
    if is_entropy:
        return _entropy_terms(left_mass, right_mass) - left_terms, right_weight
    on_left = (left_terms + left_terms) / (left_mass + LEAST_SHARE)
    return on_left + (right_terms + right_terms) / (right_mass + LEAST_SHARE), right_weight


@inlined
def _fill_tables(scaling: Any) -> None:
    """Most classes in most nodes weigh little. Their entropy terms are worked out once, for every weight."""
    totals, factors, tables = scaling
    for run in range(len(totals)):
        for half in range(2 * (totals[run] < 2 * LANES)):
            left, right = _sides(
                minimum(lane_numbers() + half * LANES, totals[run]), totals[run], factors[run]
            )
            store(tables, (2 * run + half) * LANES, _entropy_terms(left, right))


@inlined
def _newton_gain(histograms: Array, totals: Array, factors: Array, at: int, ridge: Any) -> Any:
    """Before the penalty, which is the same for every split of a node."""
    size = histograms.shape[1] * histograms.shape[2]
    left, right = _sides(load(histograms, HESSIAN * size + at), totals[HESSIAN], factors[HESSIAN])
    left_hessian = left + ridge
    right_hessian = right + ridge
    left, right = _sides(load(histograms, GRADIENT * size + at), totals[GRADIENT], factors[GRADIENT])
    gap = left / left_hessian - right / right_hessian
    return gap * (left_hessian * (right_hessian / (left_hessian + right_hessian))) * gap


@inlined
def score_candidates(
    histograms: Array,
    scaling: Any,
    thresholds: Array,
    criterion: Any,
    gains: Array,
    chosen: Array,
) -> None:
    """Fill `gains` and `chosen` with each candidate's best gain and its threshold.

    There is a histogram for each class, or else for each channel of the one stratum. `scaling` holds each
    one's total, its factor, and scratch space of 2 × LANES floats.
    """
    totals, factors, _ = scaling
    gain, ridge, least_weight = criterion
    n_bins, width = thresholds.shape
    if gain == _NEWTON:
        total = np.int64(totals[0])
        hessian = np.float32(totals[HESSIAN]) * factors[HESSIAN] + ridge
        gradient = np.float32(totals[GRADIENT]) * factors[GRADIENT]
        unsplit = lanes_of(gradient / hessian * ridge * (gradient / (hessian + ridge)), np.float32)
    else:
        total = np.int64(0)
        for run in range(len(totals)):
            total += totals[run]
        if gain == _ENTROPY:
            _fill_tables(scaling)
        unsplit = _impurity(histograms, scaling, (n_bins - 1) * width, gain == _ENTROPY)[0]
    for column in range(0, width, LANES):
        best = lanes_of(0.0, np.float32)
        best_threshold = load(thresholds, column)
        for k in range(n_bins - 1):
            at = k * width + column
            if gain == _NEWTON:
                here = _newton_gain(histograms, totals, factors, at, ridge) - unsplit
                weight = load(histograms, at)
            elif gain == _ENTROPY:
                impurity, weight = _impurity(histograms, scaling, at, True)
                here = unsplit - impurity
            else:
                impurity, weight = _impurity(histograms, scaling, at, False)
                here = unsplit - impurity
            is_better = (here > best) & (minimum(weight, lanes_of(total, np.int32) - weight) >= least_weight)
            best_threshold = where(is_better, load(thresholds, at), best_threshold)
            best = where(is_better, here, best)
        store(gains, column, best)
        store(chosen, column, best_threshold)
