"""Work on a Dask cluster. Dask runs again any task that a lost worker had."""

import logging
import secrets
import socket
import warnings
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from importlib import import_module
from typing import Any, TypeVar
from weakref import WeakSet

from gpuforest.backends import select_backend
from gpuforest.core.errors import InputError
from gpuforest.core.extras import import_extra
from gpuforest.core.version import __version__

Item = TypeVar("Item")
Result = TypeVar("Result")

_CONNECTING_SECONDS = 15

_log = logging.getLogger(__name__)


def _gone(error: BaseException) -> InputError:
    return InputError(f"the cluster went away ({error}); start it again, and add `resume=True`")


def _card_in_use(device: str) -> Hashable:
    """What tells a worker's GPU from any other, or None if it works on the CPU."""
    import_module("gpuforest.training.workers")  # or else they would do so in turn, as the job reached each
    backend = select_backend(device, 1)
    if backend.name != "cuda":
        return None
    runtime = backend.xp.cuda.runtime
    return socket.gethostname(), runtime.getDeviceProperties(runtime.getDevice())["uuid"]


class Cluster:
    """A Client, and what is known of its workers. `device` is the one that tasks use, if they use any."""

    def __init__(self, client: Any, device: str | None) -> None:
        self.client = client
        self.futures: WeakSet[Any] = WeakSet()
        self._device = device
        self._cards: dict[str, Hashable] = {}
        # Being asked makes the workers import what they need, which they can do while frames are read here.
        background = ThreadPoolExecutor(1)
        self._first_answers = background.submit(self._threads_of_workers)
        background.shutdown(wait=False)

    def _threads_of_workers(self) -> dict[str, int]:
        try:
            threads: dict[str, int] = self.client.nthreads()
        except (OSError, AttributeError) as error:  # a Client that has lost its scheduler holds None for it
            raise _gone(error) from error
        if new := [address for address in threads if address not in self._cards]:
            # A worker that cannot answer says why when it is given a task.
            asked = self._device and self.client.run(
                _card_in_use, self._device, workers=new, on_error="ignore"
            )
            self._cards |= dict.fromkeys(new) | (asked or {})
        return threads

    def slots(self) -> dict[str, int]:
        """How many tasks each worker is to run at once. Waits for the first worker.

        A task plans for all of its card's memory, so a card has one slot, however many threads see it.
        """
        self._first_answers.result()
        while not (threads := self._threads_of_workers()):
            _log.info("Waiting for a worker to join the cluster")
            self.client.wait_for_workers(1)
        slots = {}
        taken = set()
        for address, n_threads in threads.items():
            card = self._cards[address]
            slots[address] = n_threads if card is None else int(card not in taken)
            taken.add(card)
        return slots

    def close(self) -> None:
        """Drop the job's tasks and data, which an error's traceback would otherwise keep on the cluster."""
        for future in list(self.futures):
            future.release()


@contextmanager
def connected(client: Any, device: str | None = None) -> Iterator[Cluster | None]:
    """The cluster of a Client or of a scheduler's address, or None for None."""
    if client is None:
        yield None
        return
    distributed = import_extra("distributed", "cluster", "a cluster")
    if isinstance(client, distributed.Client):
        with closing(Cluster(client, device)) as cluster:
            yield cluster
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
        yield Cluster(opened, device)


def _submit(cluster: Cluster, work: Callable[..., Any], item: Any, *shared: Any, worker: str | None) -> Any:
    key = f"{getattr(work, 'func', work).__name__.strip('_')}-{secrets.token_hex(16)}"
    placing = {"workers": [worker], "allow_other_workers": True} if worker else {}
    with warnings.catch_warnings():
        # Sent with its task, an item is kept by the scheduler, and so survives any worker.
        warnings.filterwarnings("ignore", "Sending large graph")
        future = cluster.client.submit(_unwrap, _OpaqueTask(work, item), *shared, key=key, **placing)
    cluster.futures.add(future)
    return future


def _shared(value: Item) -> Item:
    return value


def share(cluster: Cluster, value: object) -> Any:
    """Send a value to the cluster once, for any number of tasks to take as a `shared` argument."""
    return _submit(cluster, _shared, value, worker=None)


@contextmanager
def meanwhile_on_each(cluster: Cluster, work: Callable[..., object], *shared: Any) -> Iterator[None]:
    """Each worker that has a slot runs `work(None, *shared)`. Leaving waits for them, and ignores errors."""
    import distributed

    workers = [address for address, count in cluster.slots().items() if count]
    futures = [_submit(cluster, work, None, *shared, worker=address) for address in workers]
    yield
    for _ in distributed.as_completed(futures, loop=cluster.client.loop):
        pass


def _least_busy(slots: dict[str, int], n_given: Counter[str]) -> str | None:
    """The worker to be given the next task, or None if all have enough.

    Each slot has one more task waiting, unless some worker must stay idle: Dask would move that task there.
    """
    most_per_slot = 2 if all(slots.values()) else 1
    free = [address for address, count in slots.items() if n_given[address] < most_per_slot * count]
    return min(free, key=lambda address: n_given[address] / slots[address], default=None)


def as_they_finish(
    cluster: Cluster, work: Callable[..., Result], items: Iterable[Any], *shared: Any
) -> Iterator[tuple[int, Result]]:
    """Each item's place, and `work(item, *shared)`. Only a few are sent ahead, so memory stays flat.

    Each task names its worker. Left to itself, Dask sends them all to the one that holds what is shared.
    """
    import distributed

    pending = distributed.as_completed(loop=cluster.client.loop)
    unsent = enumerate(items)
    sent: dict[Any, tuple[int, str]] = {}  # each future's place and worker

    def send_more() -> None:
        slots = cluster.slots()  # workers come and go
        while worker := _least_busy(slots, Counter(address for _, address in sent.values())):
            if (numbered := next(unsent, None)) is None:
                return
            place, item = numbered
            future = _submit(cluster, work, item, *shared, worker=worker)
            sent[future] = place, worker
            pending.add(future)

    send_more()
    while sent:
        future = next(pending)
        place, _ = sent.pop(future)
        try:
            result = future.result()
        except distributed.KilledWorker as error:
            raise InputError(
                f"one task killed every worker that tried it; give them more memory ({error})"
            ) from error
        except distributed.client.FutureCancelledError as error:
            raise _gone(error) from error
        send_more()
        yield place, result


def in_order(
    cluster: Cluster, work: Callable[..., Result], items: Iterable[Any], *shared: Any
) -> Iterator[Result]:
    early = {}
    due = 0
    for place, result in as_they_finish(cluster, work, items, *shared):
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
