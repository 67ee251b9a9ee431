"""Gradient boosting of a softmax, with one tree of vector leaves in each round."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, replace

import numpy as np

from gpuforest.backends.arithmetic import log
from gpuforest.backends.layout import PROBABILITY_BITS, SCORE_STEP, Array, Chunk, Gain, Tally
from gpuforest.draws import Purpose, derive
from gpuforest.ensembles.learner import TreeLearner
from gpuforest.ensembles.stopping import HELD_OUT_SAMPLES, Stopper
from gpuforest.ensembles.training import Training
from gpuforest.ensembles.treemodel import Grown, TreeModel
from gpuforest.progress import stage
from gpuforest.runs.budget import Load, tree_bytes
from gpuforest.trees.sampling import Drawn, draw_by_importance, whole_weights
from gpuforest.trees.targets import ClassTargets, GradientTargets, Targets, in_steps
from gpuforest.trees.tree import Trees

_ROUNDS = 60
_SUBSAMPLE = 0.2
_FEWEST_SAMPLES = 20_000  # in a round
_LARGEST_STEP = 4.0  # in log odds; a confident mistake has almost no hessian to hold its step back
_SEARCH_UNIT = 8
_ONE = 1 << PROBABILITY_BITS


def samples_in_a_round(subsample: float | None, n_samples: int) -> int:
    if subsample is None:
        return max(round(_SUBSAMPLE * n_samples), _FEWEST_SAMPLES)
    return max(round(subsample * n_samples), 1)


def boosting_load(
    training: Training, subsample: float | None, n_rounds: int, depth: int, n_outputs: int, score_bytes: int
) -> Load:
    n_samples = int(training.tree_quota().sum())
    size = tree_bytes(min(samples_in_a_round(subsample, n_samples), n_samples), depth, n_outputs)
    held = n_samples + min(HELD_OUT_SAMPLES, n_samples)
    return Load(held, 110 + score_bytes, 56 + score_bytes, n_rounds, size, n_outputs)


def default_depth(n_classes: int) -> int:
    """Leaves in proportion to the classes that they must tell apart."""
    return 7 + max(n_classes - 1, 1).bit_length()


def newton_steps(tree: Trees, sums: Array, ridge: float) -> Array:
    """(nodes, classes) steps from each node's gradient and hessian sums.

    The penalty draws a node towards its parent and not towards zero, so a leaf with few samples falls
    back on what its neighbours know. That is worth about a point of accuracy on bodies.
    """
    steps = np.zeros(sums[:, 0].shape)

    def fit(nodes: Array, parents: Array | float) -> None:
        step = (ridge * parents - sums[nodes, 0]) / (sums[nodes, 1] + ridge)
        steps[nodes] = np.clip(step, -_LARGEST_STEP, _LARGEST_STEP)

    fit(tree.roots, 0.0)
    for inner in tree.inner_levels():
        for side in (0, 1):
            fit(tree.nodes["child"][inner] + side, steps[inner])
    return steps


class _Standing:
    """Samples, and what the trees so far make of them."""

    def __init__(self, training: Training, chunks: Iterable[Chunk], drawn: Drawn, weights: Array) -> None:
        self.drawn, self.weights, self._training, self._chunks = drawn, weights, training, chunks
        backend, shape = training.backend, (len(weights), len(training.store.classes))
        labels, weights = backend.put(drawn.labels), backend.put(weights.astype(np.int32))
        self.tally = Tally(backend.zeros(shape, np.int32), labels, weights)

    def leaves_of(self, tree: Trees) -> Array:
        return self._training.find_leaves(tree, self._chunks, self.drawn.pixels)

    def add(self, values: Array, leaves: Array | None = None) -> None:
        leaves = np.zeros(len(self.weights), np.int32) if leaves is None else leaves
        self.own_proba, self.winners = self._training.backend.add_scores(self.tally, leaves, values)

    def loss_and_error(self) -> tuple[float, float]:
        losses = in_steps(-log(np.maximum(self.own_proba, 1) / _ONE), SCORE_STEP)
        total, is_wrong = int(self.weights.sum()), self.winners != self.drawn.labels
        return int(self.weights @ losses) * SCORE_STEP / total, int(self.weights @ is_wrong) / total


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
        n_classes, n_rounds = len(training.store.classes), self.n_estimators or _ROUNDS
        learning, checking = training.hold_out(self.validation_fraction)
        depth = self.max_depth or default_depth(n_classes)
        load = boosting_load(learning, self.subsample, n_rounds, depth, n_classes, 4 * n_classes)
        grower, (drawn, weights, unit) = self._grower(training, depth, load), learning.draw_for_all_trees()
        standings = [_Standing(training, grower.chunks, drawn, weights)]
        if checking and (held := checking.draw_to_check(HELD_OUT_SAMPLES)):
            standings.append(_Standing(training, grower.chunks, *held))
        (taught, *checked), stopper, trees = standings, Stopper(self.patience), []

        mass = np.bincount(drawn.labels, weights, n_classes).astype(np.int64) + unit
        prior = in_steps(log(mass / mass.max())[None], SCORE_STEP)
        for standing in standings:
            standing.add(prior)
        ridge = max(self.l2_regularization * unit * _ONE, 1.0)
        with stage("Boosting", n_rounds, training.progress) as advance:
            for i in range(n_rounds):
                key = derive(training.seed, Purpose.TREE, i)
                chosen, targets = self._search_targets(key, taught, unit)
                tree = grower.grow(key, drawn.pixels[chosen], targets)
                leaves = taught.leaves_of(tree)
                sums = tree.sum_upwards(training.backend.sum_gradients(taught.tally, leaves, len(tree.nodes)))
                values = in_steps(self.learning_rate * newton_steps(tree, sums, ridge), SCORE_STEP)
                trees.append(replace(tree, values=values))
                taught.add(values, leaves)
                advance(i + 1)
                for standing in checked:
                    standing.add(values, standing.leaves_of(tree))
                if checked and stopper.should_stop(*checked[0].loss_and_error()):
                    break
        trees[0] = replace(trees[0], values=in_steps(trees[0].values + prior.astype(float), 1))
        record = {"held_out_frames": checking.n_frames if checking and checked else 0}
        self._set_grown(Grown(Trees.join(trees[: stopper.best_round or None]), training.scales, record))

    def _search_targets(self, key: Array, taught: _Standing, unit: int) -> tuple[Array, Targets]:
        """The samples that choose a tree's splits, drawn by the size of their gradients, and their targets.

        Two classes have one gradient, and the search uses it. With more, searching every gradient would
        cost as many times more; Gini on classes weighted by their residuals costs no more than a forest.
        """
        residuals, n_classes = np.maximum(_ONE - taught.own_proba, 1), taught.tally.scores.shape[1]
        importance = np.maximum(residuals * taught.weights // unit, 1)
        chosen, boost = draw_by_importance(
            key, importance, samples_in_a_round(self.subsample, len(residuals))
        )
        labels = taught.drawn.labels[chosen]
        if n_classes != 2:
            weights = whole_weights(importance[chosen] * boost, _SEARCH_UNIT)
            return chosen, ClassTargets(labels, weights, n_classes, Gain.GINI, _SEARCH_UNIT)
        residual = residuals[chosen] / _ONE
        gradients = np.where(labels == 0, residual, -residual) * boost
        hessians, weights = residual * (1 - residual) * boost, taught.weights[chosen]
        targets = GradientTargets.from_floats(
            gradients[:, None], hessians, weights, unit, self.l2_regularization, SCORE_STEP
        )
        return chosen, targets
