"""Thresholds, histograms and gains, for a batch of nodes.

Gains are float32 `+ − × ÷`. Every backend takes these steps in this order, so all get the same bits.
"""

from dataclasses import dataclass

import numpy as np

from gpuforest.backends.arithmetic import LEAST_SHARE, xlog2x
from gpuforest.backends.samples import GRADIENT, HESSIAN, WEIGHT, Gain
from gpuforest.core.arrays import Array
from gpuforest.core.limits import MAX_RESPONSE


@dataclass(frozen=True, eq=False)
class Histograms:
    """For each run, the stats of its rows whose responses do not exceed each threshold."""

    left: Array  # (runs, channels, bins, candidates) integers; the last bin holds every row
    factors: Array  # (runs, channels) float32 that bring those sums to the scale of the whole node
    first_run: Array  # (nodes,)
    n_runs: Array  # (nodes,)

    def sides(self, runs: Array, channel: int) -> Array:
        """(2, runs, bins, candidates) float32 scaled sums to the left and to the right."""
        left = self.left[runs, channel]
        both = np.stack([left, left[:, -1:] - left])
        return both.astype(np.float32) * self.factors[runs, channel, None, None]


def pick_thresholds(pivots: Array) -> Array:
    """(nodes, bins, candidates) rising thresholds from as many responses. The last is MAX_RESPONSE.

    Each lies midway between one response and the next larger one.
    """
    pivots = np.sort(pivots, axis=1).astype(np.int32)
    thresholds = np.full(pivots.shape, MAX_RESPONSE, np.int16)
    larger = pivots[:, -1]
    for k in range(pivots.shape[1] - 2, -1, -1):
        larger = np.where(pivots[:, k + 1] > pivots[:, k], pivots[:, k + 1], larger)
        thresholds[:, k] = (pivots[:, k] + larger) >> 1
    return thresholds


def _class_gains(histograms: Histograms, gain: Gain) -> Array:
    """The fall in impurity, for a node of weight one.

    Gini's impurity is summed over pairs of classes. That takes no difference of nearly equal numbers,
    which in float32 would hide a rare class.
    """
    shape = 2, len(histograms.n_runs), *histograms.left.shape[2:]
    terms = np.zeros(shape, np.float32)
    mass = np.zeros(shape, np.float32)
    for i in range(histograms.n_runs.max()):
        nodes = np.flatnonzero(histograms.n_runs > i)
        shares = histograms.sides(histograms.first_run[nodes] + i, WEIGHT)
        if gain == Gain.ENTROPY:
            terms[0, nodes] += xlog2x(shares[0]) + xlog2x(shares[1])
        else:
            terms[:, nodes] += shares * mass[:, nodes]
        mass[:, nodes] += shares
    if gain == Gain.ENTROPY:
        impurity = xlog2x(mass[0]) + xlog2x(mass[1]) - terms[0]
    else:
        left, right = (terms + terms) / (mass + LEAST_SHARE)
        impurity = left + right
    return impurity[:, -1:] - impurity


def _newton_gains(histograms: Histograms, ridge: np.float32) -> Array:
    """G²/(H + ridge) of the two sides less that of the node, written with the gap between their steps.

    The usual form would lose a gap that is small beside the steps themselves.
    """
    left_hessian, right_hessian = histograms.sides(histograms.first_run, HESSIAN) + ridge
    left_gradient, right_gradient = histograms.sides(histograms.first_run, GRADIENT)
    gap = left_gradient / left_hessian - right_gradient / right_hessian
    hessian = left_hessian[:, -1:]
    gradient = left_gradient[:, -1:]
    penalty = gradient / hessian * ridge * (gradient / (hessian + ridge))
    return gap * (left_hessian * (right_hessian / (left_hessian + right_hessian))) * gap - penalty


def split_gains(histograms: Histograms, gain: Gain, ridge: float, least_weights: Array) -> Array:
    """(nodes, bins, candidates) float32 gains: zero where a split is not allowed, or gains nothing."""
    if gain == Gain.NEWTON:
        gains = _newton_gains(histograms, np.float32(ridge))
    else:
        gains = _class_gains(histograms, gain)
    weight = np.add.reduceat(histograms.left[:, WEIGHT], histograms.first_run)
    is_allowed = np.minimum(weight, weight[:, -1:] - weight) >= least_weights[:, None, None]
    return np.where(is_allowed & (gains > 0), gains, np.float32(0))
