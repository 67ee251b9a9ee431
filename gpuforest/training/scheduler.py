"""Getting a model's trees grown: here or on a cluster, whole or in shards, unless a checkpoint has them."""

import math
from collections.abc import Generator, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from functools import cached_property, partial
from typing import Any, Generic

import numpy as np

from gpuforest.core.parallel import one_by_one
from gpuforest.core.progress import stage
from gpuforest.training import cluster
from gpuforest.training.budget import MemoryNeeds
from gpuforest.training.settings import Settings
from gpuforest.training.shards import Shard, grow_shard, join_shards
from gpuforest.training.training_set import TrainingSet
from gpuforest.training.trees.grower import Grower, GrowthSettings, OnProgress
from gpuforest.training.trees.tree import Trees
from gpuforest.training.workers import (
    Job,
    MakeSource,
    Source,
    Task,
    grow_on_worker,
    prepare_worker,
)

_CANDIDATES = 128
_MOST_SHARDS = 16  # of a tree that is grown here


def growth_settings(
    settings: Settings, default_depth: int, n_candidates: int | None = None
) -> GrowthSettings:
    """What the grower needs of `settings`. The other arguments are the method's own defaults."""
    n_candidates = n_candidates or (math.isqrt(settings.pool_size) if settings.pool_size else _CANDIDATES)
    return GrowthSettings(
        max_depth=settings.max_depth or default_depth,
        min_samples_leaf=settings.min_samples_leaf,
        max_leaf_nodes=settings.max_leaf_nodes,
        n_candidates=settings.n_candidates or n_candidates,
        pool_size=settings.pool_size,
        n_bins=settings.n_bins,
        screening=settings.screening,
    )


class TreeScheduler(Generic[Source]):
    """Puts the frames on the device, and makes the `source` that gives each tree its samples.

    With a cluster, the workers do both, and they are done here too only if `source` or `grower` is asked for.
    `n_outputs` is the source's, for a method that need never ask.
    """

    def __init__(
        self,
        training: TrainingSet,
        settings: GrowthSettings,
        needs: MemoryNeeds,
        make_source: MakeSource[Source],
        n_outputs: int | None = None,
    ) -> None:
        self._training = training
        self._settings = settings
        self._needs = needs
        self._make_source = make_source
        self._n_outputs = n_outputs
        self._client = training.resources.client
        self._checkpoint = training.checkpoint
        self._earlier: list[Any] = []  # the cluster's copies of the trees that `next_tree` has given
        if self._client is None:
            self._here = self._place(quietly=False)  # before threads can ask for it
        else:
            training.plan_memory(needs)

    def _place(self, quietly: bool) -> tuple[Source, Grower]:
        training = self._training
        frames = training.place_frames(self._needs, quietly)
        grower = Grower(training.backend, frames, training.scales, training.seed, self._settings)
        return self._make_source(training, frames), grower

    @cached_property
    def _here(self) -> tuple[Source, Grower]:
        with cluster.meanwhile_on_each(self._client, prepare_worker, self._job):
            return self._place(quietly=True)

    @property
    def source(self) -> Source:
        return self._here[0]

    @property
    def grower(self) -> Grower:
        return self._here[1]

    def next_tree(self, number: int) -> Trees:
        """A tree whose samples depend on those before it. Give it to the source before asking for another."""
        if self._client is None:
            return self._tree_here(number)
        (tree,) = self._trees_on_cluster([number])
        self._earlier.append(cluster.share(self._client, tree))
        return tree

    @contextmanager
    def independent_trees(self, count: int) -> Iterator[Iterator[Trees]]:
        """Trees 0 to `count` in order, several of which may grow at once."""
        done = np.zeros(count)

        def report(number: int, share: float) -> None:
            done[number] = share
            advance(done.sum())

        def grow(number: int) -> Trees:
            return self._tree_here(number, partial(report, number))

        def reported(trees: Iterator[Trees]) -> Iterator[Trees]:
            for number, tree in enumerate(trees):
                report(number, 1)
                yield tree

        growing: AbstractContextManager[Iterator[Trees]]
        if self._client is not None:
            growing = closing(self._trees_on_cluster(range(count)))
        elif self._training.resources.may_overlap(self._needs, self._training.backend.host_threads):
            growing = self._training.backend.side_by_side(grow, range(count))
        else:
            growing = one_by_one(grow, range(count))
        with stage("Growing trees", count, self._training.progress) as advance, growing as trees:
            yield reported(trees)

    def _saved(self, number: int) -> Trees | None:
        return self._checkpoint.load_tree(number, self._n_outputs or self.source.n_outputs)

    def _tree_here(self, number: int, on_progress: OnProgress | None = None) -> Trees:
        if (saved := self._saved(number)) is not None:
            return saved
        targets = self.source.targets(number)
        growing = self.grower.start(number, targets)
        n_shards = self._allowed(min(-(-len(targets) // self._training.backend.shard_samples), _MOST_SHARDS))
        if n_shards == 1 or not self._checkpoint.is_kept:
            tree = growing.grow(on_progress=on_progress).to_host()
        else:
            shards: list[Shard] = []
            for i in range(n_shards):
                if (shard := self._checkpoint.load_shard(number, i, n_shards)) is None:
                    shard = grow_shard(growing, i, n_shards)
                    self._checkpoint.save_shard(number, i, n_shards, shard)
                shards.append(shard)
                if on_progress:
                    on_progress(len(shards) / n_shards)
            tree = join_shards(shards)
        self._checkpoint.save_tree(number, tree)
        return tree

    def _allowed(self, n_shards: int) -> int:
        """A limit on leaves is shared by a whole level, so such a tree has one shard."""
        return 1 if self._settings.max_leaf_nodes else n_shards

    @cached_property
    def _job(self) -> Any:
        return cluster.share(
            self._client, Job.of(self._training, self._settings, self._needs, self._make_source)
        )

    def _trees_on_cluster(self, numbers: Sequence[int]) -> Generator[Trees, None, None]:
        """Workers take whole trees while there is one for each, and then shards of those that are left."""
        trees = {number: tree for number in numbers if (tree := self._saved(number)) is not None}
        missing = [number for number in numbers if number not in trees]
        n_slots = sum(self._client.slots().values())
        n_left = len(missing) % n_slots
        n_shards = dict.fromkeys(missing, 1)
        n_shards |= dict.fromkeys(
            missing[len(missing) - n_left :], self._allowed(n_slots // math.gcd(n_left, n_slots))
        )
        every = [Task(number, i, count) for number, count in n_shards.items() for i in range(count)]
        shards = {task: shard for task in every if (shard := self._checkpoint.load_shard(*task))}
        tasks = [task for task in every if task not in shards]
        results = cluster.as_they_finish(self._client, grow_on_worker, tasks, self._job, self._earlier)

        def finish(number: int) -> None:
            own = [Task(number, i, n_shards[number]) for i in range(n_shards[number])]
            if all(task in shards for task in own):
                trees[number] = join_shards([shards.pop(task) for task in own])
                self._checkpoint.save_tree(number, trees[number])

        for number in missing:
            finish(number)
        for number in numbers:
            while number not in trees:
                place, shard = next(results)
                task = tasks[place]
                shards[task] = shard
                finish(task.tree)
                if task in shards:
                    self._checkpoint.save_shard(*task, shard)
            yield trees.pop(number)
