"""Trees grown apart and averaged: the random forest, bagging and extremely randomised trees."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from typing_extensions import Self

from gpuforest.backends.samples import Gain, Samples, Targets
from gpuforest.core.container import Member
from gpuforest.core.errors import InputError
from gpuforest.core.limits import MAX_TREE_DEPTH
from gpuforest.data.dataset import Dataset
from gpuforest.models.classifier import Classifier
from gpuforest.models.estimator import Estimator
from gpuforest.models.evaluation.metrics import Report
from gpuforest.models.evaluation.validation import Unseen
from gpuforest.models.fitted import FittedTrees, TreeEnsemble
from gpuforest.models.labelling.predictor import Predictor, TreePredictor
from gpuforest.training.bagging import FRAMES_SHARE, Bags, Resampling, default_trees
from gpuforest.training.budget import MemoryNeeds, tree_bytes
from gpuforest.training.checkpoint import refuse_changes
from gpuforest.training.holding_out import spread
from gpuforest.training.profile import Profile
from gpuforest.training.scheduler import TreeScheduler, growth_settings
from gpuforest.training.settings import PRESETS, Settings, in_groups
from gpuforest.training.training_set import TrainingSet
from gpuforest.training.trees.targets import class_targets
from gpuforest.training.trees.tree import Trees

SAMPLE_BYTES = 48  # while a tree grows
_CANDIDATES = 48  # more would let the trees all learn the same accident
_CHOICES = 4  # frames, for each that is scored out of bag
_FEWEST_MISSING = 0.28  # of the trees; 0.37 miss a frame that has no twin


@dataclass(frozen=True, eq=False)
class FittedForest(FittedTrees):
    has_scores = False

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"out_of_bag": self.score and self.score.report.to_dict()}

    @classmethod
    def from_member(cls, profile: Profile, settings: Settings, member: Member) -> Self:
        fitted = super().from_member(profile, settings, member)
        if fitted.ensemble.trees.values.min() < 1:
            raise ValueError("a probability is not positive")
        return fitted


def _class_targets(training: TrainingSet, samples: Samples, settings: Settings) -> Targets:
    gain = Gain[settings.criterion.upper()]
    return replace(class_targets(samples, training.n_classes, gain, settings.smoothing), is_rounded=True)


def _grow_forest(training: TrainingSet, settings: Settings, n_candidates: int | None) -> FittedForest:
    """Grow each tree on its own sample."""
    n_trees = settings.n_estimators or default_trees(training.n_frames)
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
    with scheduler.independent_trees(n_trees) as grown:
        trees = Trees.join(list(grown))
    record: dict[str, Any] = {"bootstrapped": resampling.kind, "data": training.digests()}
    if training.checkpoint.has_older_trees:
        record["out_of_bag_frames"] = 0  # by which such a forest is known
    return FittedForest(training.profile, settings, TreeEnsemble(trees, training.scales, record))


def train_forest(training: TrainingSet, settings: Settings) -> FittedForest:
    return _grow_forest(training, settings, None if settings.pool_size else _CANDIDATES)


def train_bagging(training: TrainingSet, settings: Settings) -> FittedForest:
    return _grow_forest(training, settings, n_candidates=settings.pool_size)


class RandomForest(Classifier):
    """A forest that labels each pixel from the depth, shape or colour around it.

    By default it has 10 trees, or down to 5 larger ones for thousands of frames.
    Labelling time grows in step with them.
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
        """The same as `held_out`: each frame is scored by only the trees that did not learn from it."""
        return self.held_out

    def _out_of_bag(self, training: TrainingSet, fitted: FittedForest, n_frames: int) -> list[Unseen]:
        """Of every few frames, the one that the most trees have missed, with all that is akin to it."""
        resampling = Resampling(training, fitted.settings.bootstrap, fitted.settings.frames_per_tree)
        if resampling.kind not in ("frames", "subsets"):
            return []
        trees = fitted.ensemble.trees
        is_drawn = np.array([resampling.frame_counts(tree) > 0 for tree in range(len(trees))])
        candidates = spread(training.splits.originals, _CHOICES * n_frames)
        missed = ~np.array([is_drawn[:, training.splits.akin_to(frame)].any(axis=1) for frame in candidates])
        parts = np.array_split(np.arange(len(candidates)), min(n_frames, len(candidates)))
        best = [part[missed[part].sum(axis=1).argmax()] for part in parts]
        if missed[best].mean() < _FEWEST_MISSING:
            return []
        whole = TreePredictor(training.backend, fitted.profile.classes.values, trees, fitted.ensemble.scales)
        has_class = training.store.class_counts > 0
        return [
            Unseen(frame, whole.only(trees.roots[own]), has_class[is_drawn[own].any(axis=0)].any(axis=0))
            for frame, own in zip(candidates[best].tolist(), missed[best], strict=True)
            if own.any()
        ]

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
