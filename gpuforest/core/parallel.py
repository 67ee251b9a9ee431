"""Doing independent work, such as reading and writing frames, on several threads."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from typing import TypeVar

from gpuforest.core import checks
from gpuforest.core.errors import InputError
from gpuforest.core.limits import MAX_THREADS
from gpuforest.core.memory import process_caps

Item = TypeVar("Item")
Result = TypeVar("Result")

_THREAD_ADDRESSES = 128 * 2**20  # the stacks and the heap that a thread reserves, most of it never touched


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def usable_cores() -> int:
    """Under a cap on memory, such as `ulimit -v`, only as many as leave most of it for the work."""
    return min([_cores(), *(max(cap // (4 * _THREAD_ADDRESSES), 1) for cap in process_caps().values())])


def check_threads(threads: int | None) -> int | None:
    """More threads than cores are refused if such a cap has no room for them."""
    if threads is None:
        return None
    threads = checks.whole_number("threads", threads, 1, MAX_THREADS)
    for cap in process_caps().values():
        if threads > (most := max(cap // (2 * _THREAD_ADDRESSES), _cores())):
            raise InputError(
                f"`threads` is {threads}, but this process is capped at {cap / 1e6:,.0f} MB of memory, "
                f"which has room for {most}; give that many or fewer"
            )
    return threads


def one_by_one(
    work: Callable[[Item], Result], items: Iterable[Item]
) -> AbstractContextManager[Iterator[Result]]:
    return nullcontext(map(work, items))


def blocks_of(numbers: range, size: int) -> Iterator[range]:
    """`numbers` in consecutive ranges of `size`; the last may be shorter."""
    return (numbers[start : start + size] for start in range(0, len(numbers), size))


def map_ahead(work: Callable[[Item], Result], items: Iterable[Item], threads: int | None) -> Iterator[Result]:
    """Results in order. Unlike `Executor.map` it runs only a little ahead, so memory stays flat."""
    threads = threads or usable_cores()
    if threads == 1:
        yield from map(work, items)
        return
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
