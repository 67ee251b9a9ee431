"""Boosting's two passes over every sample. Each works the softmax out afresh, so none is stored."""

import numpy as np

from gpuforest.backends.cpu.compiling import inlined, kernel
from gpuforest.backends.layout import LARGEST_GAP, PROBABILITY_BITS, RECIPROCAL_BITS, Array

_ONE = 1 << PROBABILITY_BITS


@inlined
def _softmax(scores: Array, table: Array, evidence: Array) -> tuple[int, int]:
    """Fills `evidence`, and returns the best score and the reciprocal of the evidence's sum."""
    best, total = scores[0], 0
    for k in range(len(scores)):
        best = max(best, scores[k])
    for k in range(len(scores)):
        evidence[k] = table[np.uint32(min(best - scores[k], LARGEST_GAP))]
        total += evidence[k]
    return best, (_ONE << RECIPROCAL_BITS) // total


@kernel
def sum_gradients(
    scores: Array,
    labels: Array,
    weights: Array,
    leaves: Array,
    table: Array,
    evidence: Array,
    sums: Array,
    start: int,
    stop: int,
) -> None:
    for i in range(start, stop):
        _, reciprocal = _softmax(scores[i], table, evidence)
        gradients, hessians, weight = sums[leaves[i], 0], sums[leaves[i], 1], np.int64(weights[i])
        for k in range(len(evidence)):
            p = evidence[k] * reciprocal >> RECIPROCAL_BITS
            gradients[k] += p * weight
            hessians[k] += (p * (_ONE - p) >> PROBABILITY_BITS) * weight
        gradients[labels[i]] -= _ONE * weight


@kernel
def add_scores(
    scores: Array,
    labels: Array,
    leaves: Array,
    values: Array,
    table: Array,
    evidence: Array,
    standing: Array,
    start: int,
    stop: int,
) -> None:
    for i in range(start, stop):
        own, added = scores[i], values[leaves[i]]
        for k in range(len(own)):
            own[k] += added[k]
        best, reciprocal = _softmax(own, table, evidence)
        winner = 0
        while own[winner] != best:
            winner += 1
        standing[0, i], standing[1, i] = evidence[labels[i]] * reciprocal >> RECIPROCAL_BITS, winner
