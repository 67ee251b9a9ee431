"""The one grower: it runs on the host, a level at a time, and leaves all per-sample work to a backend."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from gpuforest.backends.base import Backend
from gpuforest.backends.layout import NODE, Array, Chunk, Samples, count_within
from gpuforest.trees.features import Menu, ProbeScales
from gpuforest.trees.level import Level
from gpuforest.trees.splitter import Splitter, plan_rounds
from gpuforest.trees.targets import Targets
from gpuforest.trees.tree import Trees

_ROUNDING = 1e-10  # of a node's weight: a gain this small is arithmetic, not signal


@dataclass(frozen=True)
class GrowthSettings:
    max_depth: int
    min_samples_leaf: int
    max_leaf_nodes: int | None
    n_candidates: int
    n_bins: int
    screening: bool


@dataclass(frozen=True)
class Part:
    """Nodes of one tree and their samples: all that is needed to grow whatever lies below them."""

    tree_key: Array
    level: Level
    parents: Array | None  # their estimates, for each node
    pixels: Array  # PIXEL records in frame order
    targets: Targets
    order: Array  # (samples,) int32, as `level` counts positions. Growing may rearrange it.

    @classmethod
    def whole(cls, key: Array, pixels: Array, targets: Targets) -> "Part":
        order = np.argsort(targets.strata, kind="stable").astype(np.int32)
        return cls(key, Level.root(key, targets.strata), None, pixels, targets, order)

    def select(self, wanted: Array) -> "Part":
        """Some of the nodes, with only their own samples."""
        level = self.level.select(wanted)
        samples = self.order[np.repeat(level.position, level.count) + count_within(level.count)]
        by_frame, order = np.argsort(samples), np.empty(len(samples), np.int32)
        order[by_frame], samples = np.arange(len(samples)), samples[by_frame]
        level = replace(level, position=np.cumsum(level.count) - level.count)
        parents = None if self.parents is None else self.parents[wanted]
        return Part(self.tree_key, level, parents, self.pixels[samples], self.targets.of(samples), order)


@dataclass(frozen=True)
class Top:
    """The top of a tree. `rest` is still to be grown, from the nodes numbered `places`."""

    trees: Trees
    rest: Part | None
    places: Array


OnProgress = Callable[[float], None]


@dataclass(frozen=True)
class Grower:
    backend: Backend
    chunks: Iterable[Chunk]
    scales: ProbeScales
    settings: GrowthSettings
    pool: Array | None  # FEATURE records to choose from, or None for each tree to draw its own

    def for_next_tree(self) -> "Grower":
        """A grower that keeps the next tree's place in the run, whenever it comes to grow it."""
        return self

    def grow(
        self, key: Array, pixels: Array, targets: Targets, on_progress: OnProgress | None = None
    ) -> Trees:
        """One tree from PIXEL records in frame order. `on_progress` is told what share of it is done."""
        return self.descend(Part.whole(key, pixels, targets), on_progress=on_progress).trees

    def descend(self, part: Part, leave: int = 0, on_progress: OnProgress | None = None) -> Top:
        """Grow below a part's nodes, a level at a time, leaving those of at most `leave` samples for later.

        A split depends only on its node's key and samples, so a node gives the same subtree wherever and
        whenever it is grown. The nodes come level by level, which for one root is breadth first.
        """
        backend, settings, splitter = self.backend, self.settings, self._splitter(part)
        level, parents, targets = part.level, part.parents, part.targets
        all_nodes, all_values, n_nodes, left = [], [], 0, []
        while True:
            totals = backend.totals(splitter.samples, level.all_rows())
            estimates = targets.estimate(level.node, level.stratum, totals, parents)
            nodes = np.zeros(len(level), NODE)
            all_nodes.append(nodes)
            all_values.append(targets.quantise(estimates))

            weight = level.sum_by_node(totals[:, 0])
            splits = (
                targets.is_mixed(level.n_runs) & (level.n_samples > 1) & (level.depth < settings.max_depth)
            )
            splits &= weight >= 2 * splitter.criterion.min_weight
            if parents is not None and (is_left := splits & (level.n_samples <= leave)).any():
                left.append((n_nodes + np.flatnonzero(is_left), level.select(is_left), parents[is_left]))
                splits &= ~is_left
            n_nodes += len(level)
            room = (settings.max_leaf_nodes or 2**62) - (n_nodes + 1) // 2
            if room == 0 or not splits.any():
                break
            best, gains = splitter.best_splits(level.select(splits))
            worthwhile = gains > _ROUNDING * weight[splits]
            if worthwhile.sum() > room:
                worthwhile[np.argsort(np.where(worthwhile, -gains, 0), kind="stable")[room:]] = False
            if not worthwhile.any():
                break
            splits[splits], best = worthwhile, best[worthwhile]
            best["child"] = n_nodes + 2 * np.arange(len(best))
            nodes[splits] = best

            level, parents = level.select(splits), np.repeat(estimates[splits], 2, axis=0)
            level = level.children(backend.partition(self.chunks, splitter.samples, level.all_rows(), best))
            if on_progress:
                on_progress(int(level.depth[0]) / settings.max_depth)
        roots = np.arange(len(part.level), dtype=np.int32)
        trees = Trees(np.concatenate(all_nodes), roots, np.concatenate(all_values))
        if not left:
            return Top(trees, None, roots[:0])
        places, levels, above = zip(*left, strict=True)
        order = backend.get(splitter.samples.order)
        rest = replace(part, level=Level.join(levels), parents=np.concatenate(above), order=order)
        return Top(trees, rest, np.concatenate(places))

    def _splitter(self, part: Part) -> Splitter:
        backend, settings = self.backend, self.settings
        samples = Samples(backend.put(part.pixels), backend.put(part.targets.stats), backend.put(part.order))
        rounds = plan_rounds(
            settings.n_candidates, settings.n_bins, settings.screening, settings.min_samples_leaf
        )
        if self.pool is None:
            menu = Menu.fresh(part.tree_key, self.scales, settings.n_candidates)
        else:
            menu = Menu.from_pool(part.tree_key, self.pool, settings.n_candidates)
        criterion = part.targets.criterion(settings.min_samples_leaf)
        return Splitter(backend, self.chunks, samples, criterion, rounds, menu, backend.put(menu.table))
