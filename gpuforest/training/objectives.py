"""The losses that are boosted: the softmax's log loss, AdaBoost's exponential loss, and squared error."""

from dataclasses import replace
from types import ModuleType

import numpy as np

from gpuforest.backends.arithmetic import LOG_LEVELS, exp, log, log_table
from gpuforest.backends.base import Backend
from gpuforest.backends.frames import DeviceFrames
from gpuforest.backends.layout import PROBABILITY_BITS, SCORE_STEP, VALUE_MAX
from gpuforest.backends.samples import Gain, Samples, Targets
from gpuforest.core.arrays import Array, DeviceArray
from gpuforest.core.limits import MAX_STAT
from gpuforest.features.matrix import response_matrix
from gpuforest.training.boosting import Objective
from gpuforest.training.regression import TargetMaps, sum_lines
from gpuforest.training.training_set import TrainingSet
from gpuforest.training.trees.targets import class_targets, gradient_targets, in_steps
from gpuforest.training.trees.tree import Trees

_ONE = 1 << PROBABILITY_BITS
_SOFTMAX_UNIT = 8  # the average weight with which splits are chosen
_ADABOOST_UNIT = 1 << 10  # likewise
_FINE_UNIT = 1 << 17  # AdaBoost's average weight for errors and leaves
_LARGEST_TREE_WEIGHT = VALUE_MAX * SCORE_STEP  # what a tree with no error gets


def _total(amounts: DeviceArray) -> int:
    return int(amounts.sum(dtype=np.int64))


def _reweighted(xp: ModuleType, samples: Samples, masses: DeviceArray, unit: int) -> Samples:
    """The samples with weights in proportion to int32 `masses`, that average `unit` and are not zero."""
    weights = xp.rint(masses * (unit * len(masses) / _total(masses)))
    return replace(samples, weights=xp.clip(weights, 1, MAX_STAT).astype(np.int32), unit=unit)


class _Scores:
    """Some samples' softmax scores, and what `Backend.add_scores` last made of them."""

    def __init__(self, backend: Backend, samples: Samples, prior: Array) -> None:
        self.samples = samples
        self.scores = backend.xp.zeros((len(samples), prior.shape[1]), np.int32)
        self._backend = backend
        self.add(backend.xp.zeros((len(samples),), np.int32), backend.put(prior))

    def add(self, leaves: DeviceArray, values: DeviceArray) -> None:
        updated = self._backend.add_scores(self.samples, self.scores, leaves, values)
        self.own_proba, self.winners, self.importance = updated


class SoftmaxLoss(Objective):
    """Each tree's leaves take a Newton step for every class."""

    def __init__(
        self,
        training: TrainingSet,
        frames: DeviceFrames,
        subsample: float | None,
        learning_rate: float,
        l2_regularization: float,
    ) -> None:
        super().__init__(training, frames, subsample)
        samples = self.samples
        self._n_classes = len(training.store.classes)
        self._learning_rate = learning_rate
        self._l2_regularization = l2_regularization
        sums = self.backend.add_at(
            samples.labels.astype(np.int32), samples.weights.reshape(-1, 1), self._n_classes
        )
        mass = self.backend.get(sums).T + samples.unit
        self._prior = in_steps(log(mass / mass.max()), SCORE_STEP)
        self._train = _Scores(self.backend, samples, self._prior)
        self._held: _Scores | None = None
        self._is_first = True

    def targets(self, number: int) -> Targets:
        """Samples are drawn by the size of their gradients.

        Two classes have one gradient, and the search uses it. With more, searching every gradient would
        cost as many times more; Gini on classes weighted by their residuals costs no more than a forest.
        """
        xp = self.backend.xp
        chosen, masses = self.draw_by_importance(number, self._train.importance)
        samples = self.samples.take(chosen)
        if self._n_classes != 2:
            return class_targets(
                _reweighted(xp, samples, masses, _SOFTMAX_UNIT), self._n_classes, Gain.GINI, None
            )
        residuals = xp.maximum(_ONE - self._train.own_proba.take(chosen), 1) / _ONE
        sizes = residuals * (masses / self._train.importance.take(chosen))
        gradients = xp.where(samples.labels == 0, sizes, -sizes)
        return gradient_targets(
            xp, samples, gradients, sizes * (1 - residuals), self._l2_regularization, None
        )

    def add(self, tree: Trees) -> Trees:
        backend = self.backend
        placed = tree.on_device(backend)
        leaves = backend.find_leaves(self.frames, self.samples.pixels, placed)
        sums = backend.sum_gradients(self.samples, self._train.scores, leaves, len(tree.nodes))
        backend.sum_upwards(placed, sums)
        ridge = max(self._l2_regularization * self.samples.unit * _ONE, 1.0)
        values = backend.newton_steps(placed, sums, ridge, self._learning_rate)
        self._train.add(leaves, values)
        if self._held:
            self._held.add(backend.find_leaves(self.frames, self._held.samples.pixels, placed), values)
        values = backend.get(values)
        if self._is_first:  # it carries the prior, so that a model is nothing but trees
            values = in_steps(values + self._prior.astype(float), 1)
            self._is_first = False
        return replace(tree, values=values)

    def hold_out(self, samples: Samples) -> None:
        self._held = _Scores(self.backend, samples, self._prior)

    def held_out_losses(self) -> tuple[float, ...]:
        """The sums of the log loss and of the error."""
        assert self._held is not None
        samples = self._held.samples
        logs = self.backend.constant(log_table).take(self._held.own_proba // (_ONE // LOG_LEVELS))
        is_wrong = self._held.winners != samples.labels
        return -_total(logs.astype(np.int64) * samples.weights), _total(is_wrong * samples.weights)


def tree_weight(right: int, wrong: int, n_classes: int, learning_rate: float) -> float:
    """A tree's weight in AdaBoost's vote, from the sample weight that it gets right and wrong.

    A tree that does no better than chance gets zero or less.
    """
    if not wrong or not right:
        return _LARGEST_TREE_WEIGHT if right else 0.0
    return min(learning_rate * float(log(np.array(right * (n_classes - 1) / wrong))), _LARGEST_TREE_WEIGHT)


class ExponentialLoss(Objective):
    """SAMME: each leaf votes for one class, and what a tree gets wrong weighs more for the next."""

    def __init__(
        self, training: TrainingSet, frames: DeviceFrames, subsample: float | None, learning_rate: float
    ) -> None:
        super().__init__(training, frames, subsample)
        self._n_classes = len(training.store.classes)
        self._learning_rate = learning_rate
        self._is_first = True
        self._set_weights(self.samples.weights * (_FINE_UNIT / self.samples.unit))

    def _set_weights(self, weights: DeviceArray) -> None:
        xp = self.backend.xp
        self._weights = xp.clip(weights, 1e-200, 2**31 - 1)
        # Whole numbers sum alike everywhere.
        self._whole_weights = xp.maximum(xp.rint(self._weights), 1).astype(np.int32)

    def targets(self, number: int) -> Targets:
        chosen, masses = self.draw_by_importance(number, self._whole_weights)
        samples = _reweighted(self.backend.xp, self.samples.take(chosen), masses, _ADABOOST_UNIT)
        return class_targets(samples, self._n_classes, Gain.GINI, None)

    def add(self, tree: Trees) -> Trees | None:
        backend = self.backend
        labels = self.samples.labels
        placed = tree.on_device(backend)
        leaves = backend.find_leaves(self.frames, self.samples.pixels, placed)
        cells = leaves * self._n_classes + labels
        mass = backend.add_at(cells, self._whole_weights.reshape(-1, 1), len(tree.nodes) * self._n_classes)
        mass = mass.reshape(-1, self._n_classes)
        backend.sum_upwards(placed, mass)
        votes = mass.argmax(axis=1).astype(np.uint8)
        is_wrong = votes.take(leaves) != labels
        wrong = _total(is_wrong * self._whole_weights)
        right = _total(mass[0]) - wrong
        alpha = tree_weight(right, wrong, self._n_classes, self._learning_rate)
        growth = float(exp(np.array(alpha)))
        scale = _FINE_UNIT * len(labels) / (right + wrong * growth)
        self._set_weights(backend.xp.where(is_wrong, self._weights * growth, self._weights) * scale)
        self.is_exhausted = not wrong
        if alpha <= 0 and not self._is_first:
            return None
        self._is_first = False
        values = max(alpha, SCORE_STEP) * (backend.get(votes)[:, None] == np.arange(self._n_classes))
        return replace(tree, values=in_steps(values, SCORE_STEP))


class SquaredError(Objective):
    """Each tree, or linear stump, is fitted to the residuals of a random share of the samples."""

    n_outputs = 1

    def __init__(
        self,
        training: TrainingSet,
        frames: DeviceFrames,
        subsample: float | None,
        learning_rate: float,
        maps: TargetMaps,
    ) -> None:
        super().__init__(training, frames, subsample)
        self._learning_rate = learning_rate
        self._maps = maps
        self._residuals = maps.at(training, self.samples)
        self._held: Samples | None = None

    def residuals(self, number: int) -> tuple[Samples, DeviceArray]:
        """One round's samples, and their residuals in steps."""
        chosen = (self.draw_below(number, len(self.samples)) < self.n_searched).nonzero()[0]
        if not len(chosen):
            return self.samples, self._residuals
        return self.samples.take(chosen), self._residuals.take(chosen)

    def targets(self, number: int) -> Targets:
        samples, residuals = self.residuals(number)
        return gradient_targets(self.backend.xp, samples, -residuals, 1.0, 0, self._learning_rate)

    def add(self, tree: Trees | Array) -> Trees | Array:
        self._residuals -= self._answers(tree, self.samples)
        if self._held:
            self._held_residuals -= self._answers(tree, self._held)
        return tree

    def _answers(self, tree: Trees | Array, samples: Samples) -> DeviceArray:
        backend = self.backend
        if isinstance(tree, Trees):
            leaves = backend.find_leaves(self.frames, samples.pixels, tree.on_device(backend))
            return backend.put(tree.values[:, 0]).take(leaves)
        return backend.put(
            sum_lines(tree, response_matrix(backend, self.frames, samples.pixels, tree["feature"]))
        )

    def hold_out(self, samples: Samples) -> None:
        self._held = samples
        self._held_residuals: DeviceArray = self._maps.at(self.training, samples)

    def held_out_losses(self) -> tuple[float, ...]:
        """The weighted squared error, rounded to sum alike everywhere, and capped against overflow."""
        assert self._held is not None
        xp = self.backend.xp
        losses = self._held_residuals * self._held_residuals * self._held.weights
        return (_total(xp.rint(xp.minimum(losses, 2.0**62 / len(self._held))).astype(np.int64)),)
