"""Trees grown apart and averaged: the random forest, bagging and extremely randomised trees."""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from gpuforest.backends.base import Backend
from gpuforest.backends.layout import MAX_TREE_DEPTH, Array
from gpuforest.ensembles.bootstrap import Bags
from gpuforest.ensembles.estimator import Estimator
from gpuforest.ensembles.learner import TreeLearner
from gpuforest.ensembles.profile import Profile
from gpuforest.ensembles.settings import CRITERIA, PRESETS
from gpuforest.ensembles.training import Training
from gpuforest.ensembles.treemodel import Grown, TreeModel
from gpuforest.errors import InputError
from gpuforest.labelling.predictor import Predictor, TreePredictor
from gpuforest.metrics import Report, confusion_matrix
from gpuforest.modelfile import Member
from gpuforest.parallel import one_by_one
from gpuforest.progress import stage
from gpuforest.runs.budget import Load, tree_bytes
from gpuforest.runs.checkpoint import refuse_changes
from gpuforest.trees.targets import ClassTargets
from gpuforest.trees.tree import Trees


def default_trees(training: Training) -> int:
    """Few frames make trees that differ more and are smaller, so more of them are both useful and cheap."""
    return 10 if training.has_few_frames else 3


@dataclass(eq=False)
class RandomForest(TreeLearner, TreeModel):
    """A forest that labels each pixel from depth differences around it.

    By default it has 3 trees, or 10 with fewer than 200 frames. Labelling time grows in step with them.
    """

    method = "forest"

    _: KW_ONLY
    criterion: str = "entropy"  # or "gini"
    bootstrap: str = "auto"  # "frames", "pixels" or "none"; "auto" takes frames if there are ten
    smoothing: float = 1.0  # samples' worth of its parent's probabilities that each node starts with
    frames_per_tree: int | None = None  # each tree takes its own subset, in place of a bootstrap

    @classmethod
    def kinect(cls, **changes: Any) -> Self:
        """The settings of Shotton and others' Kinect paper. docs/scale.md lists where the method differs."""
        return cls(**PRESETS["kinect"] | changes)

    def _finished_trees(self, earlier: Estimator, facts: dict[str, Any]) -> Trees | None:
        if not isinstance(earlier, RandomForest):
            return super()._finished_trees(earlier, facts)
        grown = earlier.grown
        refuse_changes(earlier._identity() | dict(grown.record.get("data", {})), facts, "the finished forest")
        if self.n_estimators is None:
            self.n_estimators = self.settings["n_estimators"] = earlier.settings["n_estimators"]
        elif self.n_estimators < len(grown.trees):
            raise InputError(
                f"the finished forest has {len(grown.trees)} trees; give --trees that many or more"
            )
        return grown.trees

    def _candidates(self, training: Training) -> int:
        """With few frames, fewer candidates keep the trees from all learning the same accident."""
        is_default = self.n_candidates is None and self.pool_size is None
        return 48 if is_default and training.has_few_frames else super()._candidates(training)

    def _train(self, training: Training) -> None:
        n_trees, max_depth = self.n_estimators or default_trees(training), self.max_depth or MAX_TREE_DEPTH
        n_classes, bags = len(training.store.classes), Bags(training, self.bootstrap, self.frames_per_tree)
        size = tree_bytes(bags.n_samples, max_depth, n_classes)
        load = Load(bags.n_samples, 40 if training.weight_maps is None else 80, 32, n_trees, size, n_classes)
        grower = self._grower(training, max_depth, load)
        trees: list[Trees] = []
        votes, done = np.zeros((len(bags.scored.labels), n_classes), np.int32), np.zeros(n_trees)
        growers = [grower.for_next_tree() for _ in range(n_trees)]

        def grow(i: int) -> tuple[Trees, Array, Array]:
            """A tree, the scored pixels that it has not seen, and their leaves."""
            bag, gain = bags.draw(i), CRITERIA[self.criterion]
            targets = ClassTargets(bag.drawn.labels, bag.weights, n_classes, gain, bag.unit, self.smoothing)
            tree = growers[i].grow(bag.key, bag.drawn.pixels, targets, partial(report, i))
            if not len(bag.unseen):
                return tree, bag.unseen, bag.unseen
            return tree, bag.unseen, training.find_leaves(tree, grower.chunks, bags.scored.pixels[bag.unseen])

        def report(i: int, share: float) -> None:
            done[i] = share
            advance(done.sum())

        each = training.backend.side_by_side if training.run.may_overlap(load) else one_by_one
        with (
            stage("Growing trees", n_trees, training.progress) as advance,
            each(grow, range(n_trees)) as grown,
        ):
            for i, (tree, unseen, leaves) in enumerate(grown):
                trees.append(tree)
                votes[unseen] += tree.values[leaves]
                report(i, 1)
        voted = votes.any(axis=1)
        n_frames = len(np.unique(bags.scored.pixels["frame"][voted]))
        record = {"bootstrapped": bags.bootstrap, "out_of_bag_frames": n_frames, "data": training.digests()}
        self._out_of_bag = confusion_matrix(bags.scored.labels[voted], votes[voted].argmax(axis=1), n_classes)
        self._set_grown(Grown(Trees.join(trees), training.scales, record))

    @property
    def out_of_bag(self) -> Report | None:
        """Scores on a sample of pixels, each from only the trees that did not learn from it."""
        n_frames = self.grown.record["out_of_bag_frames"]
        return Report(self.classes.names, self._out_of_bag, n_frames) if self._out_of_bag.any() else None

    def averaged_members(self) -> list[Predictor]:
        trees, reach = self.grown.trees, self.grown.scales.reach
        return [
            TreePredictor(self.backend, self.classes.values, trees[i : i + 1], reach)
            for i in range(len(trees))
        ]

    def describe(self) -> dict[str, Any]:
        score = self.out_of_bag
        return super().describe() | {"out_of_bag": score.to_dict() if score else None}

    def _summary(self) -> list[str]:
        score, by_pixel = self.out_of_bag, self.grown.record.get("bootstrapped") == "pixels"
        note = " (too high: with so few frames, pixels were resampled)" if by_pixel else ""
        return super()._summary() + ([f"Out of bag: {score.summary()}{note}"] if score else [])

    def _arrays(self) -> dict[str, Array]:
        return {"out_of_bag": self._out_of_bag}

    @classmethod
    def _from_member(
        cls, profile: Profile, member: Member, device: str | Backend, threads: int | None
    ) -> Self:
        model = super()._from_member(profile, member, device, threads)
        model._out_of_bag = member.array("out_of_bag", np.int64, (len(profile.classes),) * 2)
        if model._out_of_bag.min() < 0 or not isinstance(model.grown.record["out_of_bag_frames"], int):
            raise ValueError("its out-of-bag score is malformed")
        return model


@dataclass(eq=False, kw_only=True)
class Bagging(RandomForest):
    """Every node tries the whole of one fixed pool of features, so trees differ only by their samples."""

    method = "bagging"

    pool_size: int | None = 512

    def _take_settings(self) -> None:
        super()._take_settings()
        if self.n_candidates is not None or self.pool_size is None:
            raise InputError("bagging tries every feature of its pool; set pool_size, and not n_candidates")

    def _candidates(self, training: Training) -> int:
        return self.pool_size or 0


@dataclass(eq=False, kw_only=True)
class ExtraTrees(RandomForest):
    """Extremely randomised trees: no bootstrap, and only 11 thresholds a feature, set by random samples."""

    method = "extra-trees"

    bootstrap: str = "none"
    n_bins: int = 12
