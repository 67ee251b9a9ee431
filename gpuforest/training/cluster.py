"""Work on a Dask cluster. Dask schedules the tasks, and runs again any that a lost worker had."""

import logging
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from gpuforest.core.errors import InputError
from gpuforest.core.extras import import_extra
from gpuforest.core.version import __version__

Item = TypeVar("Item")
Result = TypeVar("Result")

_CONNECTING_SECONDS = 15

_log = logging.getLogger(__name__)


@contextmanager
def connected(client: Any) -> Iterator[Any]:
    """A Client as it is, None as it is, or a Client for a scheduler's address that is closed afterwards."""
    if client is None:
        yield None
        return
    distributed = import_extra("distributed", "cluster", "a cluster")
    if isinstance(client, distributed.Client):
        yield client
        return
    if not isinstance(client, str) or not client.strip():
        raise InputError(f"`client` is {client!r}; give a dask.distributed.Client, or a scheduler's address")
    try:
        opened = distributed.Client(client.strip(), timeout=_CONNECTING_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"there is no Dask scheduler at {client} ({error}); start one: dask scheduler"
        ) from error
    with opened:
        yield opened


def n_slots(client: Any) -> int:
    """How many tasks it can run at once. Waits for the first worker."""
    if not client.nthreads():
        _log.info("Waiting for a worker to join the cluster")
        client.wait_for_workers(1)
    return max(sum(client.nthreads().values()), 1)


def _submit(client: Any, work: Callable[..., Any], item: Any, *shared: Any) -> Any:
    with warnings.catch_warnings():
        # Sent with its task, an item is kept by the scheduler, and so survives any worker.
        warnings.filterwarnings("ignore", "Sending large graph")
        return client.submit(_unwrap, _OpaqueTask(work, item), *shared, pure=False)


def _itself(value: Item) -> Item:
    return value


def share(client: Any, value: object) -> Any:
    """Send a value to the cluster once, for any number of tasks to take as a `shared` argument."""
    return _submit(client, _itself, value)


def as_they_finish(
    client: Any, work: Callable[..., Result], items: Iterable[Any], *shared: Any
) -> Iterator[tuple[int, Result]]:
    """Each item's place, and `work(item, *shared)`. Only a few are sent ahead, so memory stays flat."""
    import distributed

    pending = distributed.as_completed(loop=client.loop)
    ahead = 2 * n_slots(client)
    places: dict[Any, int] = {}

    def collect() -> tuple[int, Result]:
        future = next(pending)
        try:
            return places.pop(future), future.result()
        except distributed.KilledWorker as error:
            raise InputError(
                f"one task killed every worker that tried it; give them more memory ({error})"
            ) from error
        except distributed.client.FutureCancelledError as error:
            raise InputError(
                f"the cluster went away ({error}); start it again, and add `resume=True`"
            ) from error

    for place, item in enumerate(items):
        future = _submit(client, work, item, *shared)
        places[future] = place
        pending.add(future)
        if len(places) >= ahead:
            yield collect()
    while places:
        yield collect()


def in_order(client: Any, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    early = {}
    due = 0
    for place, result in as_they_finish(client, work, items):
        early[place] = result
        while due in early:
            yield early.pop(due)
            due += 1


class _OpaqueTask:
    """Hides a task's data from Dask, which would search a dataclass or a tuple for tasks and rebuild it."""

    def __init__(self, work: Callable[..., Any], item: Any) -> None:
        self.work = work
        self.item = item
        self.version = __version__


def _unwrap(task: _OpaqueTask, *shared: Any) -> Any:
    if task.version != __version__:
        raise InputError(
            f"a worker has gpuforest {__version__}, not {task.version}; install the same everywhere"
        )
    return task.work(task.item, *shared)
