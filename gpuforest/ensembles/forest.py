"""Trees grown apart and averaged: the random forest, bagging and extremely randomised trees."""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from gpuforest.backends.base import Backend
from gpuforest.backends.layout import MAX_TREE_DEPTH, Array
from gpuforest.backends.samples import Gain, Samples, Targets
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
from gpuforest.progress import stage
from gpuforest.runs.budget import Load, tree_bytes
from gpuforest.runs.checkpoint import refuse_changes
from gpuforest.training.bagging import Bags, Resampling
from gpuforest.training.growing import Growing
from gpuforest.trees.targets import class_targets
from gpuforest.trees.tree import Trees


def default_trees(training: Training) -> int:
    """Few frames make trees that differ more and are smaller, so more of them are both useful and cheap."""
    return 10 if training.has_few_frames else 3


def _class_targets(training: Training, samples: Samples, gain: Gain, smoothing: float) -> Targets:
    return class_targets(samples, len(training.store.classes), gain, smoothing)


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
        n_trees = self.n_estimators or default_trees(training)
        growth = self._growth(training, self.max_depth or MAX_TREE_DEPTH)
        n_classes = len(training.store.classes)
        resampling = Resampling(training, self.bootstrap, self.frames_per_tree)
        size = tree_bytes(resampling.n_samples, growth.max_depth, n_classes)
        load = Load(resampling.n_samples, 48 + training.weight_bytes, n_trees, size)
        to_targets = partial(_class_targets, gain=CRITERIA[self.criterion], smoothing=self.smoothing)
        growing = Growing(
            training,
            growth,
            load,
            partial(Bags, resampling=resampling, n_outputs=n_classes, to_targets=to_targets),
        )
        bags = growing.source
        trees: list[Trees] = []
        votes = np.zeros((len(bags.scored), n_classes), np.int32)
        done = np.zeros(n_trees)

        def report(number: int, share: float) -> None:
            done[number] = share
            advance(done.sum())

        with (
            stage("Growing trees", n_trees, training.progress) as advance,
            growing.independent_trees(n_trees, report) as grown,
        ):
            for number, tree in enumerate(grown):
                trees.append(tree)
                unseen = bags.unseen(number)
                leaves = training.find_leaves(
                    growing.frames, bags.scored.take(training.backend.put(unseen)), tree
                )
                votes[unseen] += tree.values.take(leaves, axis=0)
                report(number, 1)
        voted = np.flatnonzero(votes[:, 0])  # no probability is zero
        n_frames = len(np.unique(bags.scored_frames[voted]))
        record = {"bootstrapped": resampling.kind, "out_of_bag_frames": n_frames, "data": training.digests()}
        truth = training.backend.get(bags.scored.labels)[voted]
        self._out_of_bag = confusion_matrix(truth, votes.argmax(axis=1)[voted], n_classes)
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
