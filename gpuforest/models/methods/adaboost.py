"""AdaBoost for any number of classes (SAMME): a weighted vote of trees, each on reweighted samples."""

from functools import partial
from typing import ClassVar

import numpy as np

from gpuforest.backends.layout import SCORE_STEP
from gpuforest.core.arrays import Array
from gpuforest.models.classifier import Classifier
from gpuforest.models.fitted import FittedTrees, TreeEnsemble
from gpuforest.training.boosting import boost, boosting_needs, default_depth
from gpuforest.training.objectives import ExponentialLoss
from gpuforest.training.scheduler import TreeScheduler, growth_settings
from gpuforest.training.settings import Settings, in_groups
from gpuforest.training.training_set import TrainingSet
from gpuforest.training.trees.tree import Trees

_ROUNDS = 60


def train_adaboost(training: TrainingSet, settings: Settings) -> FittedTrees:
    n_rounds = settings.n_estimators or _ROUNDS
    growth = growth_settings(settings, default_depth(training.n_classes) - 2)
    needs = boosting_needs(training, settings, growth, n_rounds, training.n_classes, score_bytes=30)
    loss = partial(ExponentialLoss, subsample=settings.subsample, learning_rate=settings.learning_rate)
    scheduler = TreeScheduler(training, growth, needs, loss)
    trees, _ = boost(scheduler.source, scheduler.next_tree, n_rounds)
    return FittedTrees(training.profile, settings, TreeEnsemble(Trees.join(trees), training.scales))


class AdaBoost(Classifier):
    """`max_depth=1` gives stumps. By default there are 60 trees, two levels shallower than boosting's."""

    method = "adaboost"
    takes = in_groups("all", "classes", "trees", "boosting")
    defaults: ClassVar = {"max_depth": None, "learning_rate": 1.0}
    train = train_adaboost

    @property
    def tree_weights(self) -> Array:
        """Each tree's weight in the vote."""
        trees = self.grown.trees
        return np.asarray(trees.values[trees.roots].max(axis=1) * SCORE_STEP)
