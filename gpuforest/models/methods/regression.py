"""Predicting a number for each pixel, from bagged or L2-boosted trees."""

from functools import partial
from typing import ClassVar

from gpuforest.core.arrays import Array
from gpuforest.core.limits import MAX_TREE_DEPTH
from gpuforest.core.progress import stage
from gpuforest.models.regressor import FittedRegression, Regressor
from gpuforest.training.bagging import Bags, Resampling, default_trees
from gpuforest.training.boosting import boost, boosting_needs
from gpuforest.training.budget import MemoryNeeds, tree_bytes
from gpuforest.training.objectives import SquaredError
from gpuforest.training.regression import TargetMaps, grow_linear_stump
from gpuforest.training.scheduler import TreeScheduler, growth_settings
from gpuforest.training.settings import Settings, in_groups
from gpuforest.training.training_set import TrainingSet

_ROUNDS = 100
_DEPTH = 8


def train_bagged_regression(training: TrainingSet, settings: Settings, maps: TargetMaps) -> FittedRegression:
    n_trees = settings.n_estimators or default_trees(training.n_frames)
    growth = growth_settings(settings, MAX_TREE_DEPTH)
    resampling = Resampling(training, settings.bootstrap)
    needs = MemoryNeeds(
        n_samples=resampling.n_samples,
        sample_bytes=120,
        n_trees=n_trees,
        tree_bytes=tree_bytes(resampling.n_samples, growth.max_depth, 1),
    )
    make_bags = partial(Bags, resampling=resampling, n_outputs=1, to_targets=maps.targets)
    scheduler = TreeScheduler(training, growth, needs, make_bags)
    if settings.leaves != "linear":
        with scheduler.independent_trees(n_trees) as trees:
            return FittedRegression.of(training, settings, maps, list(trees), n_trees)
    stumps = []
    with stage("Growing trees", n_trees, training.progress) as advance:
        for number in range(n_trees):
            samples = scheduler.source.samples(number)
            stumps.append(grow_linear_stump(scheduler.grower, number, samples, maps.at(training, samples), 1))
            advance(number + 1)
    return FittedRegression.of(training, settings, maps, stumps, n_trees)


def train_l2_boosting(training: TrainingSet, settings: Settings, maps: TargetMaps) -> FittedRegression:
    n_rounds = settings.n_estimators or _ROUNDS
    rate = settings.learning_rate
    learning, checking = training.hold_out(settings.validation_fraction)
    growth = growth_settings(settings, _DEPTH)
    needs = boosting_needs(learning, settings, growth, n_rounds, n_outputs=1, score_bytes=30)
    loss = partial(SquaredError, subsample=settings.subsample, learning_rate=rate, maps=maps)
    scheduler = TreeScheduler(learning, growth, needs, loss)

    def grow_stump(number: int) -> Array:
        return grow_linear_stump(scheduler.grower, number, *scheduler.source.residuals(number), rate)

    grow = grow_stump if settings.leaves == "linear" else scheduler.next_tree
    learners, _ = boost(scheduler.source, grow, n_rounds, checking, settings.patience)
    return FittedRegression.of(training, settings, maps, learners, divisor=1)


class BaggedRegressor(Regressor):
    """The mean of trees that are each fitted to a bootstrap sample."""

    method = "bagged-regression"
    takes = (*in_groups("all", "trees", "regression"), "bootstrap")
    defaults: ClassVar = {"min_samples_leaf": 4}
    train = train_bagged_regression


class BoostedRegressor(Regressor):
    """L2-Boost: it starts from the mean, and fits each tree to the residuals. By default, 100 of depth 8."""

    method = "l2-boosting"
    takes = (*in_groups("all", "trees", "regression", "boosting", "early stopping"), "validation_fraction")
    defaults: ClassVar = {"max_depth": None, "min_samples_leaf": 4, "learning_rate": 0.2}
    train = train_l2_boosting
