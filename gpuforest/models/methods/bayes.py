"""Naive Bayes over binned features. Each feature's table is stored as a tree, for the one walker."""

from typing import ClassVar

import numpy as np

from gpuforest.backends.arithmetic import log
from gpuforest.backends.layout import NODE, SCORE_STEP
from gpuforest.core.arrays import Array
from gpuforest.core.errors import InputError
from gpuforest.core.limits import MAX_RESPONSE
from gpuforest.models.classifier import Classifier
from gpuforest.models.fitted import FittedTrees, TreeEnsemble
from gpuforest.training.settings import Settings, in_groups
from gpuforest.training.training_set import FeatureTable, TrainingSet
from gpuforest.training.trees.targets import in_steps
from gpuforest.training.trees.tree import Trees

_SAMPLES = 100_000


def bisecting_tree(feature: Array, edges: Array) -> tuple[Trees, Array]:
    """A tree that finds the bin of a feature's response between rising `edges`, and each bin's leaf."""
    spans = [(0, len(edges))]
    nodes = np.zeros(2 * len(edges) + 1, NODE)
    leaves = np.empty(len(edges) + 1, int)
    for number, (first, last) in enumerate(spans):  # grows as it is read, which makes it breadth first
        if first == last:
            leaves[first] = number
        else:
            middle = (first + last) // 2
            nodes[number] = (*feature.item(), edges[middle], len(spans))
            spans += (first, middle), (middle + 1, last)
    return Trees(nodes, np.zeros(1, np.int32), np.empty((len(nodes), 0), np.int16)), leaves


def train_naive_bayes(training: TrainingSet, settings: Settings) -> FittedTrees:
    """A one-leaf tree for the classes' prior, and for each feature a tree of its log likelihoods."""
    table = FeatureTable.draw(training, settings, _SAMPLES, feature_bytes=2)
    n_samples = len(table.labels)
    quantiles = np.arange(1, settings.n_bins) * n_samples // settings.n_bins
    mass = np.bincount(table.labels, table.weights, training.n_classes)[None] + table.unit
    prior = in_steps(log(mass / mass.max()), SCORE_STEP)
    trees = [Trees(np.zeros(1, NODE), np.zeros(1, np.int32), prior)]
    for i, responses in enumerate(table.responses.T):
        edges = np.unique(np.minimum(np.sort(responses)[quantiles], MAX_RESPONSE - 1))
        tree, leaves = bisecting_tree(table.pool[i : i + 1], edges)
        counts = np.zeros((len(tree.nodes), training.n_classes))
        counts[leaves] = settings.smoothing * table.unit
        np.add.at(counts, (leaves[np.searchsorted(edges, responses)], table.labels), table.weights)
        likelihood = tree.sum_upwards(counts) / counts[0]
        trees.append(Trees(tree.nodes, tree.roots, in_steps(log(likelihood), SCORE_STEP)))
    return FittedTrees(training.profile, settings, TreeEnsemble(Trees.join(trees), training.scales))


class NaiveBayes(Classifier):
    """A baseline that takes the features of a fixed pool as independent, given the class.

    Here `smoothing` is the number of samples of each class that every bin starts with.
    """

    method = "naive-bayes"
    takes = (*in_groups("all", "classes"), "pool_size", "n_bins", "smoothing")
    defaults: ClassVar = {"pool_size": 64, "n_bins": 16}
    train = train_naive_bayes

    def checked_settings(self) -> Settings:
        settings = super().checked_settings()
        if settings.pool_size is None or not settings.smoothing:
            raise InputError("naive Bayes needs a value for `pool_size`, and `smoothing` above zero")
        return settings
