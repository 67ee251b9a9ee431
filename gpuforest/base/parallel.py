"""Doing independent work, such as reading and writing frames, on several threads."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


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
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
