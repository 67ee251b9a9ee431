"""Gradient boosting of a softmax, with one tree of vector leaves in each round."""

from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

from gpuforest.core.families import channels_of, needs_depth
from gpuforest.data.dataset import Dataset
from gpuforest.models.classifier import Classifier
from gpuforest.models.fitted import FittedTrees, TreeEnsemble
from gpuforest.training.boosting import boost, boosting_needs, default_depth
from gpuforest.training.objectives import SoftmaxLoss
from gpuforest.training.scheduler import TreeScheduler, growth_settings
from gpuforest.training.settings import Settings, in_groups
from gpuforest.training.training_set import FEWEST_PIXELS, TREE_SAMPLES, TrainingSet
from gpuforest.training.trees.tree import Trees

_ROUNDS = 60
_MANY_IMAGES = 200
_FEW_MAPS = 16  # frames
_PIXELS_OF_A_MAP = 6000


def _for_many_images(training: TrainingSet, settings: Settings) -> tuple[TrainingSet, Settings]:
    """Other values for what the user left open, when there are many frames with colour or the like.

    Appearance differs from scene to scene far more than shape does, and deep trees learn it by heart. More
    and shallower trees, whose leaves learn from more pixels, carry over better.
    """
    if training.n_originals < _MANY_IMAGES or not channels_of(training.store.families):
        return training, settings
    chosen: dict[str, Any] = {
        "n_estimators": _ROUNDS if training.scales.reduced_families else 90,
        "max_depth": max(default_depth(training.n_classes) - 2, default_depth(2)),
    }
    if training.pixels is None:  # twice the pixels, of which as many as before choose the splits
        training = replace(training, pixels=2 * max(FEWEST_PIXELS, TREE_SAMPLES // training.n_frames))
        chosen["subsample"] = 0.1
    left_open = {name: value for name, value in chosen.items() if getattr(settings, name) is None}
    return training, replace(settings, **left_open)


def _for_few_maps(training: TrainingSet, settings: Settings) -> tuple[TrainingSet, Settings]:
    """Likewise, when a handful of depth frames have a network's maps.

    The linear classifier among their planes is then hard to better, and large trees only learn those scenes.
    """
    n_frames = training.n_originals
    if n_frames >= _FEW_MAPS or not (
        training.scales.reduced_families and needs_depth(training.store.families)
    ):
        return training, settings
    chosen: dict[str, Any] = {
        "n_estimators": max(4 * n_frames, 20),
        "max_depth": max(2 + n_frames.bit_length(), 5),
    }
    left_open = {name: value for name, value in chosen.items() if getattr(settings, name) is None}
    return replace(training, pixels=training.pixels or _PIXELS_OF_A_MAP), replace(settings, **left_open)


def train_gradient_boosting(training: TrainingSet, given: Settings) -> FittedTrees:
    training, settings = _for_few_maps(*_for_many_images(training, given))
    n_classes = training.n_classes
    n_rounds = settings.n_estimators or _ROUNDS
    growth = growth_settings(settings, default_depth(n_classes))
    needs = boosting_needs(training, settings, growth, n_rounds, n_classes, score_bytes=12 + 4 * n_classes)
    loss = partial(
        SoftmaxLoss,
        subsample=settings.subsample,
        learning_rate=settings.learning_rate,
        l2_regularization=settings.l2_regularization,
    )
    scheduler = TreeScheduler(training, growth, needs, loss)
    # On a network's maps, later rounds still raise the IoU after a few frames' losses have stopped falling.
    may_stop = settings.validation_fraction is not None or not training.scales.reduced_families
    checking = training.to_check(training.checked) if may_stop else None
    trees, n_held_out = boost(scheduler.source, scheduler.next_tree, n_rounds, checking, settings.patience)
    ensemble = TreeEnsemble(Trees.join(trees), training.scales, {"held_out_frames": n_held_out})
    return FittedTrees(training.profile, given, ensemble)


class GradientBoosting(Classifier):
    """Each tree takes a second-order step on the log loss that the trees before it left.

    By default there are up to 60 rounds, of depth 8 for two classes and one more for each doubling. With
    colour in 200 frames or more, there are up to 90 shallower ones.
    """

    method = "gradient-boosting"
    takes = in_groups("all", "classes", "trees", "boosting", "softmax", "early stopping")
    defaults: ClassVar = {"max_depth": None, "min_samples_leaf": 4}
    train = train_gradient_boosting

    def _bytes_a_pixel(self, data: Dataset) -> float:
        """Nine in ten are learnt from, and each of those has a score for each class."""
        return 0.9 * (70 + 4 * max(len(data.description.classes), 2))
