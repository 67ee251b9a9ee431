"""Gradient boosting's passes over its samples and over each new tree."""

from itertools import pairwise

import numpy as np

from gpuforest.backends.arithmetic import softmax_table
from gpuforest.backends.layout import (
    LARGEST_GAP,
    LARGEST_STEP,
    PROBABILITY_BITS,
    RECIPROCAL_BITS,
    SCORE_STEP,
    Tree,
)
from gpuforest.backends.samples import Samples
from gpuforest.core.arrays import Array

_ONE = 1 << PROBABILITY_BITS


def _softmax(scores: Array) -> Array:
    evidence = softmax_table()[np.minimum(scores.max(axis=1, keepdims=True) - scores, LARGEST_GAP)]
    total = evidence.sum(axis=1, keepdims=True, dtype=np.int64)
    return evidence * ((_ONE << RECIPROCAL_BITS) // total) >> RECIPROCAL_BITS


def sum_gradients(samples: Samples, scores: Array, leaves: Array, n_nodes: int) -> Array:
    proba = _softmax(scores)
    gradients = proba - _ONE * (samples.labels[:, None] == np.arange(proba.shape[1]))
    hessians = proba * (_ONE - proba) >> PROBABILITY_BITS
    sums = np.zeros((n_nodes, 2 * proba.shape[1]), np.int64)
    np.add.at(sums, leaves, np.hstack([gradients, hessians]) * samples.weights[:, None])
    return sums


def add_scores(samples: Samples, scores: Array, leaves: Array, values: Array) -> Array:
    scores += values[leaves]
    own = _softmax(scores)[np.arange(len(leaves)), samples.labels]
    importance = np.clip(np.maximum(_ONE - own, 1) * samples.weights // samples.unit, 1, 2**31 - 1)
    return np.stack([own, scores.argmax(axis=1), importance]).astype(np.int32)


def _inner_levels(tree: Tree) -> list[Array]:
    levels = pairwise(tree.level_starts)
    return [start + np.flatnonzero(tree.nodes["child"][start:stop]) for start, stop in levels]


def sum_upwards(tree: Tree, sums: Array) -> None:
    for inner in reversed(_inner_levels(tree)):
        left = tree.nodes["child"][inner]
        sums[inner] = sums[left] + sums[left + 1]


def newton_steps(tree: Tree, sums: Array, ridge: float, learning_rate: float) -> Array:
    gradients, hessians = np.hsplit(sums, 2)
    steps = np.zeros(gradients.shape)

    def fit(nodes: Array | int, parents: Array | float) -> None:
        step = (ridge * parents - gradients[nodes]) / (hessians[nodes] + ridge)
        steps[nodes] = np.clip(step, -LARGEST_STEP, LARGEST_STEP)

    fit(0, 0.0)
    for inner in _inner_levels(tree):
        for side in (0, 1):
            fit(tree.nodes["child"][inner] + side, steps[inner])
    return np.rint(steps * (learning_rate / SCORE_STEP)).astype(np.int16)
