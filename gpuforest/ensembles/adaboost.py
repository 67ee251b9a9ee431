"""AdaBoost for any number of classes (SAMME): a weighted vote of trees, each on reweighted samples."""

from dataclasses import KW_ONLY, dataclass
from functools import partial

import numpy as np

from gpuforest.backends.layout import SCORE_STEP, Array
from gpuforest.ensembles.boosting import default_depth
from gpuforest.ensembles.learner import TreeLearner
from gpuforest.ensembles.training import Training
from gpuforest.ensembles.treemodel import Grown, TreeModel
from gpuforest.training.boosting import boost, boosting_load
from gpuforest.training.growing import Growing
from gpuforest.training.objectives import ExponentialLoss
from gpuforest.trees.tree import Trees

_ROUNDS = 60


@dataclass(eq=False)
class AdaBoost(TreeLearner, TreeModel):
    """`max_depth=1` gives stumps. By default there are 60 trees, two levels shallower than boosting's."""

    method = "adaboost"
    scored = True

    max_depth: int | None = None
    _: KW_ONLY
    learning_rate: float = 1.0
    subsample: float | None = None  # the share that chooses a round's splits, drawn by weight

    def _train(self, training: Training) -> None:
        n_classes = len(training.store.classes)
        n_rounds = self.n_estimators or _ROUNDS
        growth = self._growth(training, self.max_depth or default_depth(n_classes) - 2)
        load = boosting_load(training, self.subsample, n_rounds, growth.max_depth, n_classes, 30)
        loss = partial(ExponentialLoss, subsample=self.subsample, learning_rate=self.learning_rate)
        growing = Growing(training, growth, load, loss)
        trees, _ = boost(growing.source, growing.next_tree, n_rounds)
        self._set_grown(Grown(Trees.join(trees), training.scales))

    @property
    def tree_weights(self) -> Array:
        """Each tree's say in the vote."""
        trees = self.grown.trees
        return np.asarray(trees.values[trees.roots].max(axis=1) * SCORE_STEP)
