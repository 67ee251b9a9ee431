"""Trees grown apart and averaged: the random forest, bagging and extremely randomised trees."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from typing_extensions import Self

from gpuforest.backends.samples import Gain, Samples, Targets
from gpuforest.core.arrays import Array
from gpuforest.core.container import Member
from gpuforest.core.errors import InputError
from gpuforest.core.limits import MAX_TREE_DEPTH
from gpuforest.data.dataset import Dataset
from gpuforest.models.classifier import Classifier
from gpuforest.models.estimator import Estimator
from gpuforest.models.evaluation.metrics import Report, confusion_matrix
from gpuforest.models.fitted import FittedTrees, TreeEnsemble
from gpuforest.models.labelling.predictor import Predictor, TreePredictor
from gpuforest.training.bagging import FRAMES_SHARE, Bags, Resampling, default_trees
from gpuforest.training.budget import MemoryNeeds, tree_bytes
from gpuforest.training.checkpoint import refuse_changes
from gpuforest.training.profile import Profile
from gpuforest.training.scheduler import TreeScheduler, growth_settings
from gpuforest.training.settings import PRESETS, Settings, in_groups
from gpuforest.training.training_set import TrainingSet
from gpuforest.training.trees.targets import class_targets
from gpuforest.training.trees.tree import Trees

SAMPLE_BYTES = 48  # while a tree grows
_FEW_FRAMES_CANDIDATES = 48  # more would let the trees all learn the same accident


@dataclass(frozen=True, eq=False)
class FittedForest(FittedTrees):
    has_scores = False

    confusion: Array  # (classes, classes) counts of out-of-bag pixels

    @property
    def out_of_bag(self) -> Report | None:
        n_frames = self.ensemble.record["out_of_bag_frames"]
        return Report(self.profile.classes.names, self.confusion, n_frames) if self.confusion.any() else None

    def describe(self) -> dict[str, Any]:
        score = self.out_of_bag
        return super().describe() | {"out_of_bag": score.to_dict() if score else None}

    def summary(self) -> list[str]:
        score = self.out_of_bag
        by_pixel = self.ensemble.record.get("bootstrapped") == "pixels"
        note = " (too high: with so few frames, pixels were resampled)" if by_pixel else ""
        return super().summary() + ([f"Out of bag: {score.summary()}{note}"] if score else [])

    def to_member(self) -> Member:
        return replace(super().to_member(), arrays={"out_of_bag": self.confusion})

    @classmethod
    def from_member(cls, profile: Profile, settings: Settings, member: Member) -> Self:
        ensemble = FittedTrees.from_member(profile, settings, member).ensemble
        confusion = member.array("out_of_bag", np.int64, (len(profile.classes),) * 2)
        if ensemble.trees.values.min() < 1:
            raise ValueError("a probability is not positive")
        if confusion.min() < 0 or not isinstance(ensemble.record["out_of_bag_frames"], int):
            raise ValueError("its out-of-bag score is malformed")
        return cls(profile, settings, ensemble, confusion)


def _class_targets(training: TrainingSet, samples: Samples, settings: Settings) -> Targets:
    gain = Gain[settings.criterion.upper()]
    return replace(class_targets(samples, training.n_classes, gain, settings.smoothing), is_rounded=True)


def _grow_forest(training: TrainingSet, settings: Settings, n_candidates: int | None) -> FittedForest:
    """Grow each tree on its own sample, and score it on pixels that are not in that sample."""
    n_trees = settings.n_estimators or default_trees(training)
    n_classes = training.n_classes
    growth = growth_settings(settings, MAX_TREE_DEPTH, n_candidates)
    resampling = Resampling(training, settings.bootstrap, settings.frames_per_tree)
    needs = MemoryNeeds(
        n_samples=resampling.n_samples,
        sample_bytes=SAMPLE_BYTES + training.weight_bytes,
        n_trees=n_trees,
        tree_bytes=tree_bytes(resampling.n_samples, growth.max_depth, n_classes),
    )
    to_targets = partial(_class_targets, settings=settings)
    make_bags = partial(Bags, resampling=resampling, n_outputs=n_classes, to_targets=to_targets)
    scheduler = TreeScheduler(training, growth, needs, make_bags, n_classes)
    trees: list[Trees] = []
    with scheduler.independent_trees(n_trees) as grown:
        for tree, scored in scheduler.scored(grown, Bags.out_of_bag):
            if not trees:
                votes = np.zeros((len(scored.labels), n_classes), np.int32)
            trees.append(tree)
            votes[scored.unseen] += tree.values.take(scored.leaves, axis=0)

    voted = np.flatnonzero(votes[:, 0] > 0)  # no probability is zero
    confusion = confusion_matrix(scored.labels[voted], votes.take(voted, axis=0).argmax(axis=1), n_classes)
    record = {
        "bootstrapped": resampling.kind,
        "out_of_bag_frames": int(np.count_nonzero(np.bincount(scored.frames[voted]))),
        "data": training.digests(),
    }
    ensemble = TreeEnsemble(Trees.join(trees), training.scales, record)
    return FittedForest(training.profile, settings, ensemble, confusion)


def train_forest(training: TrainingSet, settings: Settings) -> FittedForest:
    wants_fewer = training.has_few_frames and settings.pool_size is None
    return _grow_forest(training, settings, _FEW_FRAMES_CANDIDATES if wants_fewer else None)


def train_bagging(training: TrainingSet, settings: Settings) -> FittedForest:
    return _grow_forest(training, settings, n_candidates=settings.pool_size)


class RandomForest(Classifier):
    """A forest that labels each pixel from the depth, shape or colour around it.

    By default it has 3 trees, or 10 with fewer than 200 frames. Labelling time grows in step with them.
    """

    method = "forest"
    takes = in_groups("all", "classes", "trees", "forest")
    train = train_forest
    fitted_type = FittedForest

    def _bytes_a_pixel(self, data: Dataset) -> float:
        settings = self.checked_settings()
        if settings.frames_per_tree and settings.frames_per_tree < len(data):
            return SAMPLE_BYTES * settings.frames_per_tree / len(data)
        return SAMPLE_BYTES * (FRAMES_SHARE if settings.bootstrap in ("auto", "frames") else 1)

    @classmethod
    def kinect(cls, **changes: Any) -> Self:
        """The settings of Shotton and others' Kinect paper. docs/scale.md lists where the method differs."""
        return cls(**PRESETS["kinect"] | changes)

    @property
    def out_of_bag(self) -> Report | None:
        """Scores on a sample of pixels, each from only the trees that did not learn from it."""
        return self.fitted.out_of_bag

    def averaged_members(self) -> list[Predictor]:
        trees = self.grown.trees
        scales = self.grown.scales
        return [
            TreePredictor(self.backend, self.classes_, trees[i : i + 1], scales) for i in range(len(trees))
        ]

    def _trees_to_keep(
        self, earlier: Estimator, training: TrainingSet, facts: dict[str, Any]
    ) -> Trees | None:
        if not isinstance(earlier, RandomForest):
            return super()._trees_to_keep(earlier, training, facts)
        trees = earlier.grown.trees
        then = earlier._identity() | dict(earlier.grown.record.get("data", {}))
        refuse_changes(then, facts, "the finished forest")
        if (self.checked_settings().n_estimators or len(trees)) < len(trees):
            raise InputError(
                f"the finished forest has {len(trees)} trees; give `n_estimators` that many or more"
            )
        return trees


class Bagging(RandomForest):
    """Every node tries the whole of one fixed pool of features, so trees differ only by their samples."""

    method = "bagging"
    defaults: ClassVar = {"pool_size": 512}
    train = train_bagging

    def checked_settings(self) -> Settings:
        settings = super().checked_settings()
        if settings.n_candidates is not None or settings.pool_size is None:
            raise InputError(
                "bagging tries every feature of its pool; set `pool_size`, and not `n_candidates`"
            )
        return settings


class ExtraTrees(RandomForest):
    """Extremely randomised trees: no bootstrap, and only 11 thresholds a feature, set by random samples."""

    method = "extra-trees"
    defaults: ClassVar = {"bootstrap": "none", "n_bins": 12}
