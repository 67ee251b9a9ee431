"""Sharing a kernel's range out among threads, and the threads among jobs that run side by side.

Numba's own pool can abort the process when two Python threads enter it, so kernels release the GIL
and run on threads of our own. An executor would add 0.15 ms to each of the ten calls that a level makes.
"""

import os
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import pairwise
from queue import SimpleQueue

import numpy as np

from gpuforest.core.arrays import Array
from gpuforest.core.parallel import Item, Result

_PIECES_PER_THREAD = 4  # evens out the load when one thread is held up
_SMALLEST_PIECE = 4096  # rows; less work than this is not worth waking a thread for
_MOST_JOBS = 4  # more would only wait for the GIL


@dataclass
class _Jobs:
    running: set[int] = field(default_factory=set)  # their threads
    is_cancelled: bool = False


class _Call:
    """The pieces of one call, which the calling thread and any helpers that are free take in turn."""

    def __init__(self, work: Callable[[int, int], None], pieces: list[tuple[int, int]]) -> None:
        self._work = work
        self._pieces = iter(pieces)
        self._helpers: list[int] = []
        self._outcomes: SimpleQueue[BaseException | None] = SimpleQueue()

    def _drain(self) -> None:
        for start, stop in self._pieces:
            self._work(start, stop)

    def help(self) -> None:
        self._helpers.append(threading.get_ident())
        try:
            self._drain()
        except BaseException as error:
            self._outcomes.put(error)
        else:
            self._outcomes.put(None)

    def finish(self) -> None:
        try:
            self._drain()
        finally:
            deque(self._pieces, maxlen=0)  # a helper that comes after this finds nothing to do
            errors: list[BaseException | None] = []
            while len(errors) < len(self._helpers):  # a late one may report before a busy one, so count anew
                errors.append(self._outcomes.get())
            del self._work  # nor does it keep the work's arrays alive
        for error in filter(None, errors):
            raise error


def _serve(calls: SimpleQueue[_Call | None]) -> None:
    for call in iter(calls.get, None):
        call.help()
    calls.put(None)  # for the next helper


class Threads:
    def __init__(self, total: int) -> None:
        self.total = total
        self._calls: SimpleQueue[_Call | None] = SimpleQueue()
        self._process = 0
        self._local = threading.local()

    @property
    def count(self) -> int:
        """How many the calling thread may use now."""
        jobs = getattr(self._local, "jobs", None)
        return self.total // len(jobs.running) if jobs else self.total

    @contextmanager
    def side_by_side(
        self, work: Callable[[Item], Result], items: Iterable[Item]
    ) -> Iterator[Iterator[Result]]:
        """One job's kernels run while another is in Python. Leaving early stops each at its next kernel."""
        jobs = _Jobs()
        pool = ThreadPoolExecutor(min(self.total, _MOST_JOBS), "gpuforest")

        def job(item: Item) -> Result:
            self._local.jobs = jobs
            jobs.running.add(threading.get_ident())
            try:
                return work(item)
            finally:
                jobs.running.remove(threading.get_ident())

        try:
            yield pool.map(job, items) if self.total > 1 else map(work, items)
        finally:
            jobs.is_cancelled = True
            pool.shutdown(cancel_futures=True)

    def run(self, work: Callable[[int, int], None], edges: Sequence[int]) -> None:
        """Call `work(start, stop)` for each piece between `edges`, on this thread and its helpers."""
        if (jobs := getattr(self._local, "jobs", None)) and jobs.is_cancelled:
            raise CancelledError
        call = _Call(work, [piece for piece in pairwise(edges) if piece[0] < piece[1]])
        n_helpers = min(self.count, len(edges) - 1) - 1
        if n_helpers > 0 and self._process != os.getpid():  # a forked child inherits no threads
            self._start_helpers()
        for _ in range(n_helpers):
            self._calls.put(call)
        call.finish()

    def _start_helpers(self) -> None:
        self._process = os.getpid()
        calls = self._calls = SimpleQueue()
        weakref.finalize(self, calls.put, None)
        for _ in range(self.total - 1):
            threading.Thread(target=_serve, args=(calls,), name="gpuforest", daemon=True).start()

    def even_edges(self, n_rows: int, cost_per_row: int = 1) -> list[int]:
        most = 1 if (count := self.count) == 1 else count * _PIECES_PER_THREAD
        pieces = max(1, min(most, n_rows * cost_per_row // _SMALLEST_PIECE))
        return [n_rows * i // pieces for i in range(pieces + 1)]

    def one_each(self, n_items: int, n_rows: int) -> list[int]:
        """For work where each piece has a cost of its own: one a thread, if the rows are worth it."""
        pieces = max(1, min(self.count, n_rows // _SMALLEST_PIECE))
        return [n_items * i // pieces for i in range(pieces + 1)]

    def item_edges(self, first_rows: Array, n_rows: int, cost_per_row: int = 1) -> list[int]:
        """Edges between items, such as nodes, that give each piece about as many rows."""
        inner = self.even_edges(n_rows, cost_per_row)[1:-1]
        return [0, *(np.searchsorted(first_rows, inner).tolist() if inner else ()), len(first_rows)]
