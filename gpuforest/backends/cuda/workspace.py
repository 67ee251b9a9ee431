"""A tree's arrays on the card, cut from one allocation so that CuPy's pool does not fragment."""

import math
from types import ModuleType

import numpy as np
from numpy.typing import DTypeLike

from gpuforest.backends.layout import NODE
from gpuforest.backends.levels import OPEN_NODE, RUN, Search
from gpuforest.core.arrays import DeviceArray

_ALIGNMENT = 128  # a cache line
_SMALL_ARRAYS = 1 << 14  # bytes, for alignment and for what does not grow with a tree


def _aligned(n_bytes: int) -> int:
    return -(-n_bytes // _ALIGNMENT) * _ALIGNMENT


class Arena:
    """Hands out parts of a buffer in turn. If it runs out, it goes on in one that is twice as large."""

    def __init__(self, xp: ModuleType, buffer: DeviceArray) -> None:
        self._xp = xp
        self._buffer = buffer
        self._used = 0

    def take(self, shape: tuple[int, ...], dtype: DTypeLike) -> DeviceArray:
        """An array that holds anything so far. Records are rows of bytes."""
        dtype = np.dtype(dtype)
        if dtype.names:
            return self.take((*shape, dtype.itemsize), np.uint8)
        n_bytes = math.prod(shape) * dtype.itemsize
        if self._used + n_bytes > len(self._buffer):
            self._buffer = self._xp.empty((_aligned(max(2 * len(self._buffer), n_bytes)),), np.uint8)
            self._used = 0
        part = self._buffer[self._used : self._used + n_bytes]
        self._used += _aligned(n_bytes)
        return part.view(dtype).reshape(shape)

    def clear(self) -> "Arena":
        """Arrays that are taken from now on overwrite those that were."""
        self._used = 0
        return self


class Workspace:
    """Sized for the trees that `n_samples` usually give."""

    def __init__(self, xp: ModuleType, search: Search, n_samples: int, scratch_bytes: int) -> None:
        targets = search.targets
        most_leaves = 2 ** min(search.max_depth, 31)
        n_open = min(n_samples // 16, most_leaves // 2)
        n_runs = min(n_samples // 4, n_open * targets.n_strata)
        totals_bytes = 8 * targets.stats.shape[1] * n_runs
        level = n_open * OPEN_NODE.itemsize + n_runs * RUN.itemsize + totals_bytes
        scratch = scratch_bytes + 40 * n_open + 8 * n_runs + totals_bytes + n_samples // 4
        tree = min(n_samples // 2, 2 * most_leaves) * (NODE.itemsize + 2 * targets.n_outputs)
        sizes = [_aligned(size + _SMALL_ARRAYS) for size in (4 * n_samples, level, level, scratch, tree)]
        whole = Arena(xp, xp.empty((sum(sizes),), np.uint8))
        order, *parts = (whole.take((size,), np.uint8) for size in sizes)
        self.spare_order = order.view(np.int32)  # takes turns with the first level's own
        self.levels = Arena(xp, parts[0]), Arena(xp, parts[1])  # for even and odd depths
        self.scratch = Arena(xp, parts[2])  # for one level
        self.tree = Arena(xp, parts[3])  # nodes and values, which are kept
