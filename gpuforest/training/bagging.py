"""A bootstrap sample for each tree, and the pixels that each tree has not seen."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpuforest.backends.frames import DeviceFrames
from gpuforest.backends.layout import PIXEL
from gpuforest.backends.samples import Samples, Targets
from gpuforest.core.arrays import Array, DeviceArray
from gpuforest.core.draws import Purpose, derive
from gpuforest.core.errors import InputError
from gpuforest.core.limits import MAX_STAT
from gpuforest.training.sampling import bootstrap_counts, quotas
from gpuforest.training.training_set import FEWEST_PIXELS, TREE_SAMPLES, TrainingSet
from gpuforest.training.trees.tree import Trees

FEWEST_FRAMES = 10  # to bootstrap by frame; with fewer, each tree would miss too much of the data
FRAMES_SHARE = 0.64  # of many frames, that a bootstrap draws
_SCORED_PIXELS = 50_000
FEW_FRAMES_SAMPLES = 120_000  # the time is better spent on more trees


def default_trees(training: TrainingSet) -> int:
    """Few frames make trees that differ more and are smaller, so more of them are both useful and cheap."""
    return 10 if training.has_few_frames else 3


class Resampling:
    """Which frames each tree learns from.

    Neighbouring pixels are near-copies, so only a bootstrap of frames gives an honest score. A frame's
    augmented copies go with it, and so does its recording if there are enough recordings. With
    `frames_per_tree`, each tree takes about that many distinct frames in place of a bootstrap.
    """

    def __init__(self, training: TrainingSet, bootstrap: str, frames_per_tree: int | None = None) -> None:
        store = training.store
        self.quota = training.quota(
            FEW_FRAMES_SAMPLES if training.has_few_frames else TREE_SAMPLES, FEWEST_PIXELS
        )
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


class OutOfBag(NamedTuple):
    """Where one tree puts the scored pixels that it has not seen. It is all on the host."""

    labels: Array  # of all the scored pixels
    frames: Array  # likewise
    unseen: Array  # their numbers
    leaves: Array  # that those reach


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
            raise InputError(f"every sample of tree {tree} has weight zero; give more pixels a weight")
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

    @cached_property
    def _step(self) -> int:
        return 1 + len(self._pool) // _SCORED_PIXELS

    @cached_property
    def scored(self) -> Samples:
        """The pixels on which trees that did not see them are scored."""
        training = self._training
        if self._resampling.kind == "pixels":
            return self._pool.take(training.backend.xp.arange(0, len(self._pool), self._step))
        originals = training.in_use & training.store.is_original
        per_frame = 0 if self._resampling.kind == "none" else -(-_SCORED_PIXELS // int(originals.sum()))
        quota = quotas(training.store.class_counts * originals[:, None], per_frame)
        return training.draw(self._frames, quota, Purpose.PIXELS)

    @cached_property
    def _scored_frames(self) -> Array:
        """The frame of each scored pixel, on the host."""
        return self._training.backend.get_records(self.scored.pixels, PIXEL)["frame"].copy()

    def unseen(self, tree: int) -> Array:
        """The numbers of the scored pixels that a tree does not learn from, on the host."""
        if self._resampling.kind == "pixels":
            return np.flatnonzero(self._training.backend.get(self._pixel_counts(tree)[:: self._step] == 0))
        return np.flatnonzero(self._resampling.frame_counts(tree)[self._scored_frames] == 0)

    def out_of_bag(self, number: int, tree: Trees) -> OutOfBag:
        training = self._training
        unseen = self.unseen(number)
        samples = self.scored.take(training.backend.put(unseen.astype(np.int32)))
        leaves = training.find_leaves(self._frames, samples, tree)
        return OutOfBag(training.backend.get(self.scored.labels), self._scored_frames, unseen, leaves)
