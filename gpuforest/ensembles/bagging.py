"""Bootstrap samples for each tree, and the score on what each tree left out."""

import numpy as np

from gpuforest.backends.layout import Array
from gpuforest.data.store import FrameStore
from gpuforest.metrics import confusion_matrix
from gpuforest.trees.draws import Purpose, derive
from gpuforest.trees.sampling import Drawn, bootstrap_counts, draw_pixels, quotas

FEWEST_FRAMES = 10  # to bootstrap by frame; with fewer, each tree would miss too much of the data
_SCORED_PIXELS = 50_000


class Bags:
    """Draws each tree's samples, and collects its votes on the scored pixels that it did not see.

    Neighbouring pixels are near-copies, so only a bootstrap of frames gives an honest score.
    """

    def __init__(self, store: FrameStore, key: Array, quota: Array, reach: int, bootstrap: str) -> None:
        self._store, self._quota, self._reach = store, quota, reach
        self._frames = np.flatnonzero(quota.any(axis=1))
        if bootstrap == "auto":
            bootstrap = "frames" if len(self._frames) >= FEWEST_FRAMES else "pixels"
        self.bootstrap = bootstrap
        if bootstrap == "pixels":
            self._pool = draw_pixels(store, key, quota, reach)
            self._step = 1 + len(self._pool.labels) // _SCORED_PIXELS
            self._scored = self._pool[:: self._step]
        else:
            per_frame = -(-_SCORED_PIXELS // len(self._frames)) if bootstrap == "frames" else 0
            quota = quotas(store.class_counts, per_frame, balanced=False)
            self._scored = draw_pixels(store, derive(key, Purpose.PIXELS), quota, reach)
        self._votes = np.zeros((len(self._scored.labels), len(store.classes)), np.int32)

    def draw(self, tree_key: Array) -> tuple[Drawn, Array, Array]:
        """A tree's pixels, how often each was drawn, and which scored pixels it has not seen."""
        if self.bootstrap == "pixels":
            counts = bootstrap_counts(tree_key, len(self._pool.labels))
            return self._pool[counts > 0], counts[counts > 0], np.flatnonzero(counts[:: self._step] == 0)
        counts = np.zeros(len(self._store), np.int64)
        counts[self._frames] = (
            bootstrap_counts(tree_key, len(self._frames)) if self.bootstrap == "frames" else 1
        )
        drawn = draw_pixels(self._store, tree_key, self._quota * (counts > 0)[:, None], self._reach)
        return drawn, counts[drawn.pixels["frame"]], np.flatnonzero(counts[self._scored.pixels["frame"]] == 0)

    def scored_pixels(self, unseen: Array) -> Array:
        return self._scored.pixels[unseen]

    def add_votes(self, unseen: Array, values: Array) -> None:
        self._votes[unseen] += values

    def out_of_bag(self) -> tuple[Array, int]:
        """The confusion matrix of the pixels that got a vote, and the number of frames they lie in."""
        voted = self._votes.any(axis=1)
        confusion = confusion_matrix(
            self._scored.labels[voted], self._votes[voted].argmax(axis=1), self._votes.shape[1]
        )
        return confusion, len(np.unique(self._scored.pixels["frame"][voted]))
