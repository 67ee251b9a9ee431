"""AdaBoost for any number of classes (SAMME): a weighted vote of trees, each on reweighted samples."""

from dataclasses import KW_ONLY, dataclass, replace

import numpy as np

from gpuforest.backends.arithmetic import exp, log
from gpuforest.backends.layout import SCORE_STEP, Array, Gain
from gpuforest.draws import Purpose, derive
from gpuforest.ensembles.boosting import boosting_load, default_depth, samples_in_a_round
from gpuforest.ensembles.learner import TreeLearner
from gpuforest.ensembles.training import Training
from gpuforest.ensembles.treemodel import Grown, TreeModel
from gpuforest.progress import stage
from gpuforest.trees.sampling import draw_by_importance, whole_weights
from gpuforest.trees.targets import VALUE_MAX, ClassTargets, in_steps
from gpuforest.trees.tree import Trees

_ROUNDS = 60
_LARGEST_SAY = VALUE_MAX * SCORE_STEP  # what a tree with no error gets
_FINE_UNIT = 1 << 20  # the average weight, for errors and leaves
_SEARCH_UNIT = 1 << 10  # and for choosing splits


def reweigh(weights: Array, is_wrong: Array, n_classes: int, learning_rate: float) -> tuple[float, Array]:
    """A tree's say in the vote, which is not positive if it does no better than chance, and new weights."""
    fine = whole_weights(weights, _FINE_UNIT)
    wrong, right = int(fine[is_wrong].sum()), int(fine[~is_wrong].sum())
    if not wrong or not right:
        return _LARGEST_SAY if right else 0.0, weights
    say = min(learning_rate * float(log(np.array(right * (n_classes - 1) / wrong))), _LARGEST_SAY)
    weights = np.where(is_wrong, weights * exp(np.array(say)), weights)
    return say, np.maximum(weights / weights.max(), 1e-200)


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
        n_classes, n_rounds = len(training.store.classes), self.n_estimators or _ROUNDS
        depth = self.max_depth or default_depth(n_classes) - 2
        load = boosting_load(training, self.subsample, n_rounds, depth, n_classes, 0)
        grower, (drawn, given, _) = self._grower(training, depth, load), training.draw_for_all_trees()
        weights, count = given.astype(float), samples_in_a_round(self.subsample, len(given))
        trees: list[Trees] = []
        with stage("Boosting", n_rounds, training.progress) as advance:
            for i in range(n_rounds):
                key, fine = derive(training.seed, Purpose.TREE, i), whole_weights(weights, _FINE_UNIT)
                chosen, boost = draw_by_importance(key, fine, count)
                searched = whole_weights(fine[chosen] * boost, _SEARCH_UNIT)
                targets = ClassTargets(drawn.labels[chosen], searched, n_classes, Gain.GINI, _SEARCH_UNIT)
                tree = grower.grow(key, drawn.pixels[chosen], targets)

                leaves = training.find_leaves(tree, grower.chunks, drawn.pixels)
                mass = np.zeros((len(tree.nodes), n_classes), np.int64)
                np.add.at(mass, (leaves, drawn.labels), fine)
                votes = tree.sum_upwards(mass).argmax(axis=1)
                is_wrong = votes[leaves] != drawn.labels
                say, weights = reweigh(weights, is_wrong, n_classes, self.learning_rate)
                if say > 0 or not trees:
                    values = max(say, SCORE_STEP) * (votes[:, None] == np.arange(n_classes))
                    trees.append(replace(tree, values=in_steps(values, SCORE_STEP)))
                advance(i + 1)
                if not is_wrong.any():
                    break
        self._set_grown(Grown(Trees.join(trees), training.scales))

    @property
    def tree_weights(self) -> Array:
        """Each tree's say in the vote."""
        trees = self.grown.trees
        return np.asarray(trees.values[trees.roots].max(axis=1) * SCORE_STEP)
