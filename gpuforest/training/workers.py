"""A cluster's worker, which maps the frame store, draws its own samples, and grows a shard of a tree."""

import secrets
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, fields, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar

from gpuforest.backends import select_backend
from gpuforest.backends.frames import DeviceFrames
from gpuforest.backends.samples import Targets
from gpuforest.core.arrays import Array
from gpuforest.core.errors import InputError
from gpuforest.data.store.file import open_store
from gpuforest.data.store.frames import FrameStore
from gpuforest.training.budget import MemoryNeeds
from gpuforest.training.resources import Resources
from gpuforest.training.shards import Shard, grow_shard
from gpuforest.training.training_set import TrainingSet
from gpuforest.training.trees.grower import Grower, GrowthSettings
from gpuforest.training.trees.tree import Trees


class TreeSource(Protocol):
    """Gives each tree of a model what it is fitted to. Two that are made alike give the same."""

    @property
    def n_outputs(self) -> int:
        """How many values the grower gives each node."""

    def targets(self, number: int) -> Targets: ...

    def add(self, tree: Trees) -> object:
        """Take account of a tree, if later ones depend on it."""


Source = TypeVar("Source", bound=TreeSource)
MakeSource: TypeAlias = Callable[[TrainingSet, DeviceFrames], Source]  # it must pickle

_LOCAL_FIELDS = "store", "backend", "resources", "checkpoint"


class Task(NamedTuple):
    tree: int
    shard: int
    n_shards: int


@dataclass(frozen=True, eq=False)
class Job:
    """All that a worker needs to grow any tree of one model. It is sent once."""

    name: str
    store_path: Path
    store_checksum: str
    regrouping: Array | None
    resources: Resources
    training: dict[str, Any]  # the fields of TrainingSet that are the same on every machine
    settings: GrowthSettings
    needs: MemoryNeeds
    make_source: MakeSource[Any]

    @classmethod
    def of(
        cls, training: TrainingSet, settings: GrowthSettings, needs: MemoryNeeds, make_source: MakeSource[Any]
    ) -> "Job":
        store = training.store
        assert store.file is not None
        shared = {f.name: getattr(training, f.name) for f in fields(training) if f.name not in _LOCAL_FIELDS}
        return cls(
            name=secrets.token_hex(8),
            store_path=store.file[0],
            store_checksum=store.file[1],
            regrouping=store.regrouping,
            resources=Resources(memory=training.resources.memory, device=training.resources.device),
            training=shared,
            settings=settings,
            needs=needs,
            make_source=make_source,
        )


@lru_cache(1)
def _open_store(path: Path, checksum: str) -> FrameStore:
    if not path.is_file():
        raise InputError(f"a worker cannot see {path}; give `store` a place that every worker shares")
    store = open_store(path, verify=False)
    if store is None or store.file is None or store.file[1] != checksum:
        raise InputError(f"{path} was replaced while it was in use; give each run its own `store`")
    return store


class _Worker:
    """What one process keeps from one task of a job to the next."""

    def __init__(self, job: Job) -> None:
        store = _open_store(job.store_path, job.store_checksum)
        if job.regrouping is not None:
            store = store.regrouped(job.regrouping)
        self.backend = select_backend(job.resources.device, 1)
        self.has_card = self.backend.name == "cuda"
        self._budget = job.resources.memory
        self._others_bytes = self._card_bytes()
        training = TrainingSet(store=store, backend=self.backend, resources=job.resources, **job.training)
        with self.memory_limit():
            frames = self._place_frames(training, job.needs)
            self.grower = Grower(self.backend, frames, training.scales, training.seed, job.settings)
            self.source: TreeSource = job.make_source(training, frames)
        self.n_added = 0

    def _place_frames(self, training: TrainingSet, needs: MemoryNeeds) -> DeviceFrames:
        """The worker's other threads are waiting for the planes, so they may as well help to make them."""
        if self.has_card:
            return training.place_frames(needs, quietly=True)
        from distributed import get_worker

        threaded = select_backend(self.backend.name, get_worker().state.nthreads)
        frames = replace(training, backend=threaded).place_frames(needs, quietly=True)
        self.backend.batch_bytes = threaded.batch_bytes
        return frames

    def _card_bytes(self) -> int:
        """What the pool cannot give back. It is only wanted with a budget."""
        if not self.has_card or self._budget is None:
            return 0
        pool = self.backend.xp.get_default_memory_pool()
        pool.free_all_blocks()
        return int(pool.total_bytes())

    def memory_limit(self) -> AbstractContextManager[None]:
        """What is kept on the card between tasks, such as the frames, counts against the budget too."""
        kept_bytes = self._card_bytes() - self._others_bytes
        return self.backend.memory_limit(None if self._budget is None else self._budget - kept_bytes)


_WORKERS: dict[str, _Worker] = {}  # for the latest job only
_LOCK = threading.Lock()


@contextmanager
def _worker_for(job: Job, earlier: Sequence[Trees] = ()) -> Iterator[_Worker]:
    """The process's worker, for one thread at a time, once it has gone through the `earlier` trees."""
    with _LOCK:
        worker = _WORKERS.pop(job.name, None)  # so that one that fails half way is not used again
        if worker is None or worker.n_added > len(earlier):
            worker = None  # its frames leave the card before the next are put there
            _WORKERS.clear()
            worker = _Worker(job)
        with worker.memory_limit():
            for tree in earlier[worker.n_added :]:
                worker.source.add(tree)
                worker.n_added += 1
            yield worker
        _WORKERS[job.name] = worker


def prepare_worker(_: None, job: Job) -> None:
    with _worker_for(job):
        pass


def grow_on_worker(task: Task, job: Job, earlier: Sequence[Trees]) -> Shard:
    """`earlier` is the trees that this one depends on."""
    with _worker_for(job, earlier) as worker:
        targets = worker.source.targets(task.tree)

        def grow() -> Shard:
            return grow_shard(worker.grower.start(task.tree, targets), task.shard, task.n_shards)

        if worker.has_card:  # its budget is for one tree, whereas a CPU's threads grow them side by side
            return grow()
    return grow()
