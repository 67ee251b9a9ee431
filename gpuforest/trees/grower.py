"""The one grower: it runs on the host, a level at a time, and leaves all per-sample work to a backend."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from gpuforest.backends.base import Backend
from gpuforest.backends.layout import NODE, Array, Chunk, Samples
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
class Grower:
    backend: Backend
    chunks: Iterable[Chunk]
    scales: ProbeScales
    settings: GrowthSettings
    pool: Array | None = None  # FEATURE records to choose from; by default each tree draws its own

    def grow(
        self, key: Array, pixels: Array, targets: Targets, on_level: Callable[[float], None] | None = None
    ) -> Trees:
        """One tree from PIXEL records in frame order. `on_level` is told what share of the levels is done."""
        backend, settings = self.backend, self.settings
        splitter = self._splitter(key, pixels, targets)
        level, parents = Level.root(key, targets.strata), None
        all_nodes, all_values, n_nodes = [], [], 0
        for depth in range(settings.max_depth + 1):
            totals = backend.totals(splitter.samples, level.all_rows())
            estimates = targets.estimate(level.node, level.stratum, totals, parents)
            nodes = np.zeros(len(level), NODE)
            all_nodes.append(nodes)
            all_values.append(targets.quantise(estimates))
            n_nodes += len(level)

            weight = level.sum_by_node(totals[:, 0])
            splits = targets.is_mixed(level.n_runs) & (level.n_samples > 1)
            splits &= weight >= 2 * splitter.criterion.min_weight
            room = (settings.max_leaf_nodes or 2**62) - (n_nodes + 1) // 2
            if depth == settings.max_depth or room == 0 or not splits.any():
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
            if on_level:
                on_level((depth + 1) / settings.max_depth)
        return Trees(np.concatenate(all_nodes), np.zeros(1, np.int32), np.concatenate(all_values))

    def _splitter(self, key: Array, pixels: Array, targets: Targets) -> Splitter:
        backend, settings = self.backend, self.settings
        order = np.argsort(targets.strata, kind="stable").astype(np.int32)
        samples = Samples(backend.put(pixels), backend.put(targets.stats), backend.put(order))
        rounds = plan_rounds(
            settings.n_candidates, settings.n_bins, settings.screening, settings.min_samples_leaf
        )
        if self.pool is None:
            menu = Menu.fresh(key, self.scales, settings.n_candidates)
        else:
            menu = Menu.from_pool(key, self.pool, settings.n_candidates)
        criterion = targets.criterion(settings.min_samples_leaf)
        return Splitter(backend, self.chunks, samples, criterion, rounds, menu, backend.put(menu.table))
