"""Bootstrap samples for each tree, and the pixels that each tree has not seen."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpuforest.backends.layout import Array
from gpuforest.draws import Purpose, derive
from gpuforest.ensembles.training import FEWEST_PIXELS, TREE_SAMPLES, Training
from gpuforest.errors import InputError
from gpuforest.trees.sampling import WEIGHT_UNIT, Drawn, bootstrap_counts, quotas

FEWEST_FRAMES = 10  # to bootstrap by frame; with fewer, each tree would miss too much of the data
_SCORED_PIXELS = 50_000
_FEW_FRAMES_SAMPLES = 120_000  # the time is better spent on more trees


@dataclass(frozen=True)
class Bag:
    key: Array  # the tree's random bits
    drawn: Drawn
    weights: Array  # how often each pixel was drawn, times any weight that the user gave it
    unit: int  # the weight of an average pixel drawn once
    unseen: Array  # which of `Bags.scored` the tree does not learn from


class Bags:
    """Neighbouring pixels are near-copies, so only a bootstrap of frames gives an honest score.

    A frame's augmented copies go with it, and so does its recording if there are enough recordings.
    With `frames_per_tree`, each tree takes about that many distinct frames in place of a bootstrap.
    """

    def __init__(self, training: Training, bootstrap: str, frames_per_tree: int | None = None) -> None:
        store, quota = (
            training.store,
            training.quota(_FEW_FRAMES_SAMPLES if training.has_few_frames else TREE_SAMPLES, FEWEST_PIXELS),
        )
        self._training, self._quota, self._frames = training, quota, np.flatnonzero(training.in_use)
        units = store.units(training.in_use, FEWEST_FRAMES)
        self._unit_of = np.unique(units[self._frames], return_inverse=True)[1]
        self._n_units = n_units = int(self._unit_of.max()) + 1
        self._n_chosen = max(
            round(n_units * (frames_per_tree or 2**40) / (training.in_use & store.is_original).sum()), 1
        )
        if bootstrap == "auto":
            bootstrap = "frames" if n_units >= FEWEST_FRAMES else "pixels"
        self.bootstrap = "subsets" if self._n_chosen < n_units else bootstrap
        share = {"subsets": self._n_chosen / n_units, "frames": 0.64 + 0.6 / n_units**0.5, "pixels": 1.7}
        self.n_samples = int(
            quota.sum() * share.get(self.bootstrap, 1)
        )  # about the most that are held at once

    @cached_property
    def _pool(self) -> Drawn:
        return self._training.draw(self._quota)

    @cached_property
    def _step(self) -> int:
        return 1 + len(self._pool.labels) // _SCORED_PIXELS

    @cached_property
    def scored(self) -> Drawn:
        """The pixels on which trees that did not see them are scored."""
        if self.bootstrap == "pixels":
            return self._pool[:: self._step]
        training = self._training
        originals = training.in_use & training.store.is_original
        per_frame = 0 if self.bootstrap == "none" else -(-_SCORED_PIXELS // int(originals.sum()))
        quota = quotas(training.store.class_counts * originals[:, None], per_frame)
        return training.draw(quota, Purpose.PIXELS)

    def draw(self, tree: int) -> Bag:
        training, key = self._training, derive(self._training.seed, Purpose.TREE, tree)
        if self.bootstrap == "pixels":
            counts = bootstrap_counts(key, len(self._pool.labels))
            drawn, weights, unseen = self._pool[counts > 0], counts[counts > 0], counts[:: self._step] == 0
        else:
            counts = training.in_use.astype(np.int32)
            if self.bootstrap == "frames":
                counts[self._frames] = bootstrap_counts(key, self._n_units)[self._unit_of]
            elif self.bootstrap == "subsets":
                lots = derive(key, Purpose.BOOTSTRAP, np.arange(self._n_units))
                counts[self._frames] = (lots < np.sort(lots)[self._n_chosen])[self._unit_of]
            drawn = training.draw(self._quota * (counts > 0)[:, None], Purpose.TREE, tree)
            weights, unseen = counts[drawn.pixels["frame"]], counts[self.scored.pixels["frame"]] == 0
        given = training.weights_of(drawn)
        if given is None:
            return Bag(key, drawn, weights, 1, np.flatnonzero(unseen))
        if not given.any():
            raise InputError(f"every sample of tree {tree} has weight zero; give more pixels a weight")
        return Bag(key, drawn[given > 0], (weights * given)[given > 0], WEIGHT_UNIT, np.flatnonzero(unseen))
