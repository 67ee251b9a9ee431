"""Gradient boosting of a softmax, with one tree of vector leaves in each round."""

from functools import partial
from typing import ClassVar

from gpuforest.ensembles.classifier import Classifier
from gpuforest.ensembles.fitted import FittedTrees, TreeEnsemble
from gpuforest.training.boosting import boost, boosting_needs, default_depth
from gpuforest.training.objectives import SoftmaxLoss
from gpuforest.training.scheduler import TreeScheduler, growth_settings
from gpuforest.training.settings import Settings, in_groups
from gpuforest.training.training_set import TrainingSet
from gpuforest.trees.tree import Trees

_ROUNDS = 60


def train_gradient_boosting(training: TrainingSet, settings: Settings) -> FittedTrees:
    n_classes = training.n_classes
    n_rounds = settings.n_estimators or _ROUNDS
    learning, checking = training.hold_out(settings.validation_fraction)
    growth = growth_settings(settings, default_depth(n_classes))
    needs = boosting_needs(learning, settings, growth, n_rounds, n_classes, score_bytes=12 + 4 * n_classes)
    loss = partial(
        SoftmaxLoss,
        subsample=settings.subsample,
        learning_rate=settings.learning_rate,
        l2_regularization=settings.l2_regularization,
    )
    scheduler = TreeScheduler(learning, growth, needs, loss)
    trees, n_held_out = boost(scheduler.source, scheduler.next_tree, n_rounds, checking, settings.patience)
    ensemble = TreeEnsemble(Trees.join(trees), training.scales, {"held_out_frames": n_held_out})
    return FittedTrees(training.profile, settings, ensemble)


class GradientBoosting(Classifier):
    """Each tree takes a second-order step on the log loss that the trees before it left.

    By default there are up to 60 rounds, of depth 8 for two classes and one more for each doubling.
    """

    method = "gradient-boosting"
    takes = in_groups("all", "classes", "trees", "boosting", "softmax", "early stopping")
    defaults: ClassVar = {"max_depth": None, "min_samples_leaf": 4}
    train = train_gradient_boosting
