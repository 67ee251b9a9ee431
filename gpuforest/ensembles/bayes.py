"""Naive Bayes over binned depth features. Each feature's table is stored as a tree, for the one walker."""

from dataclasses import dataclass

import numpy as np

from gpuforest.backends.arithmetic import log
from gpuforest.backends.layout import MAX_RESPONSE, NODE, SCORE_STEP, Array
from gpuforest.ensembles.training import Training
from gpuforest.ensembles.treemodel import Grown, TreeModel
from gpuforest.errors import InputError
from gpuforest.runs.budget import Load
from gpuforest.trees.features import draw_fixed_pool
from gpuforest.trees.matrix import response_matrix
from gpuforest.trees.targets import in_steps
from gpuforest.trees.tree import Trees

_SAMPLES = 100_000


def bisecting_tree(feature: Array, edges: Array) -> tuple[Trees, Array]:
    """A tree that finds the bin of a feature's response between rising `edges`, and each bin's leaf."""
    spans, nodes, leaves = (
        [(0, len(edges))],
        np.zeros(2 * len(edges) + 1, NODE),
        np.empty(len(edges) + 1, int),
    )
    for number, (first, last) in enumerate(spans):  # grows as it is read, which makes it breadth first
        if first == last:
            leaves[first] = number
        else:
            middle = (first + last) // 2
            nodes[number] = (*feature.item(), edges[middle], len(spans))
            spans += (first, middle), (middle + 1, last)
    return Trees(nodes, np.zeros(1, np.int32), np.empty((len(nodes), 0), np.int16)), leaves


@dataclass(eq=False, kw_only=True)
class NaiveBayes(TreeModel):
    """A baseline that takes the features of a fixed pool as independent, given the class."""

    method = "naive-bayes"
    scored = True

    pool_size: int = 64
    n_bins: int = 16
    smoothing: float = 1.0  # samples of each class that every bin starts with

    def _take_settings(self) -> None:
        super()._take_settings()
        if self.pool_size is None or not self.smoothing:
            raise InputError("naive Bayes needs a value for pool_size and a smoothing above zero")

    def _train(self, training: Training) -> None:
        quota = training.quota(_SAMPLES)
        frames = training.place_frames(Load(int(quota.sum()), 60 + 2 * self.pool_size))
        samples = training.draw_for_all_trees(frames, quota)
        labels = training.backend.get(samples.labels)
        weights = training.backend.get(samples.weights)
        pool, n_classes = (
            draw_fixed_pool(training.seed, training.scales, self.pool_size),
            len(training.store.classes),
        )
        matrix = response_matrix(training.backend, frames, samples.pixels, pool)
        quantiles = np.arange(1, self.n_bins) * len(matrix) // self.n_bins
        mass = np.bincount(labels, weights, n_classes)[None] + samples.unit
        prior = in_steps(log(mass / mass.max()), SCORE_STEP)
        trees = [Trees(np.zeros(1, NODE), np.zeros(1, np.int32), prior)]
        for i, responses in enumerate(matrix.T):
            edges = np.unique(np.minimum(np.sort(responses)[quantiles], MAX_RESPONSE - 1))
            tree, leaves = bisecting_tree(pool[i : i + 1], edges)
            counts = np.zeros((len(tree.nodes), n_classes))
            counts[leaves] = self.smoothing * samples.unit
            np.add.at(counts, (leaves[np.searchsorted(edges, responses)], labels), weights)
            likelihood = tree.sum_upwards(counts) / counts[0]
            trees.append(Trees(tree.nodes, tree.roots, in_steps(log(likelihood), SCORE_STEP)))
        self._set_grown(Grown(Trees.join(trees), training.scales))
