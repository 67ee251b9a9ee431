"""Sharing a kernel's range out among threads.

Numba's own pool can abort the process when two Python threads enter it, so kernels release the GIL
and run on an ordinary pool.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import pairwise

import numpy as np

from gpuforest.backends.layout import Array

_PIECES_PER_THREAD = 4  # evens out the load when one thread is held up
_SMALLEST_PIECE = 2048  # rows; less work than this is not worth waking a thread for


class Threads:
    def __init__(self, count: int) -> None:
        self.count = count
        self._pool: ThreadPoolExecutor | None = None
        self._process = 0

    def run(self, work: Callable[[int, int], None], edges: Sequence[int]) -> None:
        """Call `work(start, stop)` for each piece between `edges`, on this thread and the pool's."""
        pieces = iter([piece for piece in pairwise(edges) if piece[0] < piece[1]])

        def drain() -> None:
            for start, stop in pieces:
                work(start, stop)

        if self._pool is None or self._process != os.getpid():  # a forked child inherits no threads
            self._pool, self._process = ThreadPoolExecutor(self.count, "gpuforest"), os.getpid()
        helpers = [self._pool.submit(drain) for _ in range(min(self.count, len(edges) - 1) - 1)]
        try:
            drain()
        finally:
            wait(helpers)
        for helper in helpers:
            helper.result()

    def even_edges(self, n_rows: int, cost_per_row: int = 1) -> list[int]:
        most = 1 if self.count == 1 else self.count * _PIECES_PER_THREAD
        pieces = max(1, min(most, n_rows * cost_per_row // _SMALLEST_PIECE))
        return [n_rows * i // pieces for i in range(pieces + 1)]

    def one_each(self, n_items: int, n_rows: int) -> list[int]:
        """For work in which every piece has a cost of its own: as many as threads, if the rows are worth it."""
        pieces = max(1, min(self.count, n_rows // _SMALLEST_PIECE))
        return [n_items * i // pieces for i in range(pieces + 1)]

    def item_edges(self, first_rows: Array, n_rows: int, cost_per_row: int = 1) -> list[int]:
        """Edges between items, such as nodes, that give each piece about as many rows."""
        return [
            *np.searchsorted(first_rows, self.even_edges(n_rows, cost_per_row)[:-1]).tolist(),
            len(first_rows),
        ]
