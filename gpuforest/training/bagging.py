"""A bootstrap sample for each tree."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from gpuforest.backends.frames import DeviceFrames
from gpuforest.backends.samples import Samples, Targets
from gpuforest.core.arrays import Array, DeviceArray
from gpuforest.core.draws import Purpose, derive
from gpuforest.core.limits import MAX_STAT
from gpuforest.training.sampling import bootstrap_counts
from gpuforest.training.training_set import NoWeightError, TrainingSet
from gpuforest.training.trees.tree import Trees

FEWEST_FRAMES = 10  # to bootstrap by frame; with fewer, each tree would miss too much of the data
FRAMES_SHARE = 0.64  # of many frames, that a bootstrap draws
_FOREST_SAMPLES = 1_200_000  # shared among the default trees and the frames
_FOREST_PIXELS = 1000  # from each frame at least, shared among the default trees
_MOST_TREES = 10
_FEWEST_TREES = 5
_FRAMES_A_TREE = 500


def default_trees(n_frames: int) -> int:
    """Many frames make large trees that differ less, so fewer will do. Those share the same samples."""
    beyond = max(n_frames - _FOREST_SAMPLES // _FOREST_PIXELS, 0)
    return max(_MOST_TREES - beyond // _FRAMES_A_TREE, _FEWEST_TREES)


def default_pixels(n_frames: int) -> int:
    """What a tree draws from each frame."""
    return max(_FOREST_SAMPLES // n_frames, _FOREST_PIXELS) // default_trees(n_frames)


class Resampling:
    """Which frames each tree learns from.

    Neighbouring pixels are near-copies, so only a bootstrap of frames gives an honest score. A frame's
    augmented copies go with it, and so does its recording if there are enough recordings. With
    `frames_per_tree`, each tree takes about that many distinct frames in place of a bootstrap.
    """

    def __init__(self, training: TrainingSet, bootstrap: str, frames_per_tree: int | None = None) -> None:
        store = training.store
        self.quota = training.quota(0, default_pixels(training.n_frames))
        self._seed = training.seed
        self._in_use = training.in_use
        units = store.units(training.in_use, FEWEST_FRAMES)
        self._unit_of = np.unique(units[training.in_use], return_inverse=True)[1]
        self._n_units = n_units = int(self._unit_of.max()) + 1
        n_originals = (training.in_use & store.is_original).sum()
        self._n_chosen = max(round(n_units * (frames_per_tree or 2**40) / n_originals), 1)
        if bootstrap == "auto":
            bootstrap = "frames" if n_units >= FEWEST_FRAMES else "pixels"
        self.kind = "subsets" if self._n_chosen < n_units else bootstrap
        share = {
            "subsets": self._n_chosen / n_units,
            "frames": FRAMES_SHARE + 0.6 / n_units**0.5,
            "pixels": 1.7,
        }
        self.n_samples = int(self.quota.sum() * share.get(self.kind, 1))  # about the most held at once

    def frame_counts(self, tree: int) -> Array:
        """(frames,) int32: how often a tree has drawn each."""
        key = derive(self._seed, Purpose.TREE, tree)
        counts = self._in_use.astype(np.int32)
        if self.kind == "frames":
            counts[self._in_use] = bootstrap_counts(key, self._n_units)[self._unit_of]
        elif self.kind == "subsets":
            lots = derive(key, Purpose.BOOTSTRAP, np.arange(self._n_units))
            counts[self._in_use] = (lots < np.sort(lots)[self._n_chosen])[self._unit_of]
        return counts


class Bags:
    """Draws each tree's samples on the device. `to_targets(training, samples)` gives their targets."""

    def __init__(
        self,
        training: TrainingSet,
        frames: DeviceFrames,
        resampling: Resampling,
        n_outputs: int,
        to_targets: Callable[[TrainingSet, Samples], Targets],
    ) -> None:
        self.n_outputs = n_outputs
        self._training = training
        self._frames = frames
        self._resampling = resampling
        self._to_targets = to_targets

    def samples(self, tree: int) -> Samples:
        """A sample's weight is how often it was drawn, times any weight that the user gave it."""
        training = self._training
        if self._resampling.kind == "pixels":
            counts = self._pixel_counts(tree)
            samples = replace(self._pool, weights=counts).take(counts.nonzero()[0])
        else:
            counts = np.minimum(self._resampling.frame_counts(tree), MAX_STAT)
            quota = self._resampling.quota * (counts > 0)[:, None]
            samples = training.draw(self._frames, quota, Purpose.TREE, tree, frame_weights=counts)
        if (weighted := training.weighted(samples)) is None:
            raise NoWeightError(f"every sample of tree {tree} has weight zero; give more pixels a weight")
        return weighted

    def targets(self, number: int) -> Targets:
        return self._to_targets(self._training, self.samples(number))

    def add(self, tree: Trees) -> None:
        """No tree depends on another."""

    @cached_property
    def _pool(self) -> Samples:
        """What a bootstrap of pixels draws from."""
        return self._training.draw(self._frames, self._resampling.quota)

    def _pixel_counts(self, tree: int) -> DeviceArray:
        backend = self._training.backend
        count = len(self._pool)
        key = derive(self._training.seed, Purpose.TREE, tree, Purpose.BOOTSTRAP).item()
        ones = self._pool.weights.reshape(-1, 1)
        return backend.add_at(backend.draw_below(key, count, count), ones, count)[:, 0].astype(np.int32)
