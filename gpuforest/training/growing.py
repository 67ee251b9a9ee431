"""Getting a model's trees grown: here or on a cluster, whole or in parts, unless a checkpoint has them."""

import math
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cached_property, partial
from typing import Any, Generic

from gpuforest.ensembles.training import Training
from gpuforest.parallel import one_by_one
from gpuforest.runs import cluster
from gpuforest.runs.budget import Load
from gpuforest.runs.parts import Part, grow_part, join_parts
from gpuforest.training.workers import Job, MakeSource, Source, Task, grow_on_worker
from gpuforest.trees.grower import Grower, GrowthSettings, OnProgress
from gpuforest.trees.tree import Trees

_MOST_PARTS = 16  # of a tree that is grown here


class Growing(Generic[Source]):
    """Puts the frames on the device, and makes the `source` that gives each tree its samples."""

    def __init__(
        self, training: Training, settings: GrowthSettings, load: Load, make_source: MakeSource[Source]
    ) -> None:
        self.frames = training.place_frames(load)
        self.source = make_source(training, self.frames)
        self.grower = Grower(training.backend, self.frames, training.scales, training.seed, settings)
        self._training = training
        self._load = load
        self._make_source = make_source
        self._client = training.run.client
        self._checkpoint = training.checkpoint
        self._earlier: list[Any] = []  # the cluster's copies of the trees that `next_tree` has given

    def next_tree(self, number: int) -> Trees:
        """A tree whose samples depend on those before it. Give it to the source before asking for another."""
        if self._client is None:
            return self._tree_here(number)
        (tree,) = self._trees_on_cluster([number])
        self._earlier.append(cluster.share(self._client, tree))
        return tree

    @contextmanager
    def independent_trees(
        self, count: int, on_progress: Callable[[int, float], None]
    ) -> Iterator[Iterator[Trees]]:
        """Trees 0 to `count` in order, several of which may grow at once.

        `on_progress` is told a tree's number and what share of it is done.
        """
        if self._client is not None:
            with closing(self._trees_on_cluster(range(count))) as trees:
                yield trees
            return
        may_overlap = self._training.run.may_overlap(self._load)
        each = self._training.backend.side_by_side if may_overlap else one_by_one
        with each(
            lambda number: self._tree_here(number, partial(on_progress, number)), range(count)
        ) as grown:
            yield grown

    def _saved(self, number: int) -> Trees | None:
        return self._checkpoint.load_tree(number, self.source.n_outputs)

    def _tree_here(self, number: int, on_progress: OnProgress | None = None) -> Trees:
        if (saved := self._saved(number)) is not None:
            return saved
        targets = self.source.targets(number)
        growing = self.grower.start(number, targets)
        n_parts = self._allowed(min(-(-len(targets) // self._training.backend.part_samples), _MOST_PARTS))
        if n_parts == 1 or not self._checkpoint.is_kept:
            tree = growing.grow(on_progress=on_progress).to_host()
        else:
            parts: list[Part] = []
            for i in range(n_parts):
                if (part := self._checkpoint.load_part(number, i, n_parts)) is None:
                    part = grow_part(growing, i, n_parts)
                    self._checkpoint.save_part(number, i, n_parts, part)
                parts.append(part)
                if on_progress:
                    on_progress(len(parts) / n_parts)
            tree = join_parts(parts)
        self._checkpoint.save_tree(number, tree)
        return tree

    def _allowed(self, n_parts: int) -> int:
        """A limit on leaves is shared by a whole level, so such a tree has one part."""
        return 1 if self.grower.settings.max_leaf_nodes else n_parts

    @cached_property
    def _job(self) -> Any:
        return cluster.share(
            self._client, Job.of(self._training, self.grower.settings, self._load, self._make_source)
        )

    def _trees_on_cluster(self, numbers: Sequence[int]) -> Generator[Trees, None, None]:
        """Workers take whole trees while there is one for each, and then parts of the trees that are left."""
        trees = {number: tree for number in numbers if (tree := self._saved(number)) is not None}
        missing = [number for number in numbers if number not in trees]
        n_slots = cluster.n_slots(self._client)
        n_left = len(missing) % n_slots
        n_parts = dict.fromkeys(missing, 1)
        n_parts |= dict.fromkeys(
            missing[len(missing) - n_left :], self._allowed(n_slots // math.gcd(n_left, n_slots))
        )
        every = [Task(number, i, count) for number, count in n_parts.items() for i in range(count)]
        parts = {task: part for task in every if (part := self._checkpoint.load_part(*task))}
        tasks = [task for task in every if task not in parts]
        results = cluster.as_they_finish(self._client, grow_on_worker, tasks, self._job, self._earlier)

        def finish(number: int) -> None:
            own = [Task(number, i, n_parts[number]) for i in range(n_parts[number])]
            if all(task in parts for task in own):
                trees[number] = join_parts([parts.pop(task) for task in own])
                self._checkpoint.save_tree(number, trees[number])

        for number in missing:
            finish(number)
        for number in numbers:
            while number not in trees:
                place, part = next(results)
                task = tasks[place]
                parts[task] = part
                finish(task.tree)
                if task in parts:
                    self._checkpoint.save_part(*task, part)
            yield trees.pop(number)
