"""Gradient boosting of a softmax, with one tree of vector leaves in each round."""

from dataclasses import KW_ONLY, dataclass
from functools import partial

from gpuforest.ensembles.learner import TreeLearner
from gpuforest.ensembles.training import Training
from gpuforest.ensembles.treemodel import Grown, TreeModel
from gpuforest.training.boosting import boost, boosting_load
from gpuforest.training.growing import Growing
from gpuforest.training.objectives import SoftmaxLoss
from gpuforest.trees.tree import Trees

_ROUNDS = 60


def default_depth(n_classes: int) -> int:
    """Leaves in proportion to the classes that they must tell apart."""
    return 7 + max(n_classes - 1, 1).bit_length()


@dataclass(eq=False)
class GradientBoosting(TreeLearner, TreeModel):
    """Each tree takes a second-order step on the log loss that the trees before it left.

    By default there are up to 60 rounds, of depth 8 for two classes and one more for each doubling.
    """

    method = "gradient-boosting"
    scored = True

    max_depth: int | None = None
    _: KW_ONLY
    min_samples_leaf: int = 4
    learning_rate: float = 0.3
    l2_regularization: float = 5.0  # in samples' worth of hessian
    subsample: float | None = None  # the share that chooses a round's splits; leaves learn from all
    validation_fraction: float | None = None  # of the frames: 0.1 if there are 200; zero never stops early
    patience: int = 10

    def _train(self, training: Training) -> None:
        n_classes = len(training.store.classes)
        n_rounds = self.n_estimators or _ROUNDS
        learning, checking = training.hold_out(self.validation_fraction)
        growth = self._growth(training, self.max_depth or default_depth(n_classes))
        load = boosting_load(
            learning, self.subsample, n_rounds, growth.max_depth, n_classes, 12 + 4 * n_classes
        )
        loss = partial(
            SoftmaxLoss,
            subsample=self.subsample,
            learning_rate=self.learning_rate,
            l2_regularization=self.l2_regularization,
        )
        growing = Growing(learning, growth, load, loss)
        trees, n_held_out = boost(growing.source, growing.next_tree, n_rounds, checking, self.patience)
        self._set_grown(Grown(Trees.join(trees), training.scales, {"held_out_frames": n_held_out}))
