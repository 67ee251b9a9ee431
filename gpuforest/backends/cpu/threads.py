"""Sharing a kernel's range out among threads, and the threads among jobs that run side by side.

Numba's own pool can abort the process when two Python threads enter it, so kernels release the GIL
and run on threads of our own. Most kernels are called once for each piece of their range. Those of a tree's
levels are too short for that, and share their loops out themselves, with `fork_join`.
"""

import os
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from queue import SimpleQueue
from typing import Any

import numpy as np

from gpuforest.backends.cpu.fork_join import IS_LED, N_THREADS, TEAM_WORDS, serve
from gpuforest.core.arrays import Array
from gpuforest.core.parallel import Item, Result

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


class _Team:
    """The helpers that wait in compiled code for one thread's tasks."""

    def __init__(self) -> None:
        self.words = np.zeros(TEAM_WORDS, np.int64)
        self.summoned: set[int] = set()

    def help(self, thread: int) -> None:
        serve(self.words, thread)
        while self.words[IS_LED] and thread < self.words[N_THREADS]:  # a kernel began as it was leaving
            serve(self.words, thread)
        self.summoned.remove(thread)


def _help(calls: SimpleQueue[Callable[[], None] | None]) -> None:
    for call in iter(calls.get, None):
        call()
    calls.put(None)  # for the next helper


class Threads:
    def __init__(self, total: int) -> None:
        self.total = total
        self._calls: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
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
        team = self._team()
        call = _Call(work, [piece for piece in pairwise(edges) if piece[0] < piece[1]])
        for _ in range(min(self.count, len(edges) - 1) - 1):
            team.words[N_THREADS] = 1  # which sends its helpers back to Python
            self._summon(call.help)
        call.finish()

    def lead(self, kernel: Callable[..., Result], *args: Any) -> Result:
        """Call `kernel(team, *args)`, which shares its loops among threads numbered below `total`."""
        team = self._team()
        team.words[N_THREADS] = count = self.count
        try:
            team.words[IS_LED] = True
            for thread in range(1, count):
                if thread not in team.summoned:
                    team.summoned.add(thread)
                    self._summon(partial(team.help, thread))
            return kernel(team.words, *args)
        finally:
            team.words[IS_LED] = False

    def _team(self) -> _Team:
        """The calling thread's, unless its job has been cancelled."""
        local = vars(self._local)
        if "jobs" in local and local["jobs"].is_cancelled:
            raise CancelledError
        if local.get("process") != os.getpid():
            local.update(process=os.getpid(), team=_Team())
        return local["team"]

    def _summon(self, call: Callable[[], None]) -> None:
        if self._process != os.getpid():  # a forked child inherits no threads
            self._process = os.getpid()
            calls = self._calls = SimpleQueue()
            weakref.finalize(self, calls.put, None)
            for _ in range(self.total - 1):
                threading.Thread(target=_help, args=(calls,), name="gpuforest", daemon=True).start()
        self._calls.put(call)

    def even_edges(self, n_rows: int, cost_per_row: int = 1) -> list[int]:
        """Pieces that grow smaller, as in OpenMP's guided schedule, so that the threads end together."""
        count = self.count
        least = -(-_SMALLEST_PIECE // max(cost_per_row, 1)) if count > 1 else n_rows
        edges = [0]
        while (n_left := n_rows - edges[-1]) >= 2 * least > 0:
            edges.append(edges[-1] + max(n_left // (2 * count), least))
        return [*edges, n_rows]

    def one_each(self, n_items: int, n_rows: int) -> list[int]:
        """For work where each piece has a cost of its own: one a thread, if the rows are worth it."""
        pieces = max(1, min(self.count, n_rows // _SMALLEST_PIECE))
        return [n_items * i // pieces for i in range(pieces + 1)]

    def item_edges(self, first_rows: Array, n_rows: int, cost_per_row: int = 1) -> list[int]:
        """Edges between items, such as nodes, where `even_edges` would cut their rows."""
        inner = self.even_edges(n_rows, cost_per_row)[1:-1]
        return [0, *(np.searchsorted(first_rows, inner).tolist() if inner else ()), len(first_rows)]
