"""Frames that appear twice, and near-copies that let a test split leak into training."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from gpuforest.core import surfaces
from gpuforest.core.arrays import Array

_SPLITS = ("train", "training", "learn", "val", "valid", "validation", "test", "testing")
_GRID = 24, 32
_SAME_SHARE = 0.99  # of the sampled pixels that either frame has a reading for
_BATCH = 256


@dataclass(frozen=True)
class Duplicate:
    first: str
    second: str
    exact: bool

    @property
    def crosses_splits(self) -> bool:
        return split_of(self.first) != split_of(self.second)


def split_of(name: str) -> str:
    """The folder of a frame that names a split, or "" if none does."""
    return next((part for part in name.split("/")[:-1] if part.lower() in _SPLITS), "")


def thumbnail(depth: Array) -> Array:
    rows, columns = (
        (2 * np.arange(n) + 1) * side // (2 * n) for n, side in zip(_GRID, depth.shape, strict=True)
    )
    return depth[np.ix_(rows, columns)].ravel()


def _are_near(a: Array, b: Array) -> Array:
    """(N,) bool: whether each pair of (N, pixels) thumbnails shows nearly the same depth.

    Holes flicker from frame to frame, so a pixel that only one frame has counts as a tenth of a difference.
    """
    both = (a > 0) & (b > 0)
    one = (a > 0) != (b > 0)
    differing = (both & (np.abs(a - b) > surfaces.REPEATS.share * a)).sum(axis=1) + one.sum(axis=1) / 10
    return np.asarray(both.any(axis=1) & (differing <= (1 - _SAME_SHARE) * (both | one).sum(axis=1)))


def find_duplicates(
    names: Sequence[str], hashes: Sequence[bytes], thumbnails: Sequence[Array]
) -> list[Duplicate]:
    """Equal frames anywhere, and each frame whose nearest in another split is a near-copy."""
    first_with: dict[bytes, int] = {}
    found = {
        i: Duplicate(names[first_with[digest]], names[i], True)
        for i, digest in enumerate(hashes)
        if first_with.setdefault(digest, i) != i
    }
    splits = np.array([split_of(name) for name in names])
    small = np.array(thumbnails, np.float32)
    for one, other in combinations(sorted(set(splits)), 2):
        known = np.flatnonzero(splits == one)
        asked = np.flatnonzero(splits == other)
        mean = small[known].mean(axis=0)  # without it, float32 loses the differences among large squares
        centred = small[known] - mean
        squares = (centred**2).sum(axis=1)
        for start in range(0, len(asked), _BATCH):
            batch = asked[start : start + _BATCH]
            nearest = known[(squares - 2 * (small[batch] - mean) @ centred.T).argmin(axis=1)]
            is_near = _are_near(small[batch], small[nearest])
            for i, j in zip(batch[is_near].tolist(), nearest[is_near].tolist(), strict=True):
                if hashes[i] != hashes[j]:
                    found.setdefault(i, Duplicate(names[j], names[i], False))
    return [found[i] for i in sorted(found)]
