"""Gradient boosting's passes over its samples and over each new tree.

Each pass over the samples works the softmax out afresh, so that none is stored.
"""

import numpy as np

from gpuforest.backends.cpu.compiling import inlined, kernel
from gpuforest.backends.layout import LARGEST_GAP, LARGEST_STEP, PROBABILITY_BITS, RECIPROCAL_BITS
from gpuforest.core.arrays import Array

_ONE = 1 << PROBABILITY_BITS


@inlined
def _softmax(scores: Array, table: Array, evidence: Array) -> tuple[int, int]:
    """Fills `evidence`, and returns the best score and the reciprocal of the evidence's sum."""
    best = scores[0]
    total = 0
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
        gradients = sums[leaves[i], 0]
        hessians = sums[leaves[i], 1]
        weight = np.int64(weights[i])
        for k in range(len(evidence)):
            p = evidence[k] * reciprocal >> RECIPROCAL_BITS
            gradients[k] += p * weight
            hessians[k] += (p * (_ONE - p) >> PROBABILITY_BITS) * weight
        gradients[labels[i]] -= _ONE * weight


@kernel
def add_scores(
    scores: Array,
    labels: Array,
    weights: Array,
    unit: int,
    leaves: Array,
    values: Array,
    table: Array,
    evidence: Array,
    out: Array,
    start: int,
    stop: int,
) -> None:
    for i in range(start, stop):
        own = scores[i]
        added = values[leaves[i]]
        for k in range(len(own)):
            own[k] += added[k]
        best, reciprocal = _softmax(own, table, evidence)
        winner = 0
        while own[winner] != best:
            winner += 1
        proba = evidence[labels[i]] * reciprocal >> RECIPROCAL_BITS
        importance = max(_ONE - proba, 1) * weights[i]
        out[0, i] = proba
        out[1, i] = winner
        out[2, i] = min(max(importance // unit if unit > 1 else importance, 1), 2**31 - 1)


@kernel
def sum_upwards(nodes: Array, sums: Array) -> None:
    for number in range(len(nodes) - 1, -1, -1):
        left = nodes[number].child
        if left != 0:
            for k in range(sums.shape[1]):
                sums[number, k] = sums[left, k] + sums[left + 1, k]


@kernel
def newton_steps(nodes: Array, sums: Array, ridge: float, scale: float, steps: Array, values: Array) -> None:
    """`steps` starts as zeros. A node hands its own step to its children there, before they are reached."""
    n_classes = steps.shape[1]
    for number, node in enumerate(nodes):
        for k in range(n_classes):
            step = (ridge * steps[number, k] - sums[number, k]) / (sums[number, n_classes + k] + ridge)
            step = min(max(step, -LARGEST_STEP), LARGEST_STEP)
            values[number, k] = np.int32(np.rint(step * scale))
            if node.child:
                steps[node.child, k] = steps[node.child + 1, k] = step
