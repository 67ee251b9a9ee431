"""The one grower. The host drives a tree's levels, while they and the samples stay on the device."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpuforest.backends.base import SMALLEST_BATCH, Backend
from gpuforest.backends.frames import DeviceFrames
from gpuforest.backends.layout import CANDIDATE_BLOCK, NODE, VALUE_MAX, padded_width
from gpuforest.backends.levels import EVERY_ROW, OPEN_NODE, RUN, Level, Round, Search, Splits
from gpuforest.backends.reference.splitter import lay_out, node_values, open_nodes
from gpuforest.backends.samples import Targets
from gpuforest.core.arrays import Array, count_within
from gpuforest.core.draws import Purpose, derive
from gpuforest.features.candidates import CandidateTable, ProbeScales, draw_fixed_pool
from gpuforest.training.trees.packing import round_probabilities
from gpuforest.training.trees.tree import Trees

OnProgress = Callable[[float], None]  # is told what share of a tree is done

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class GrowthSettings:
    max_depth: int
    min_samples_leaf: int
    max_leaf_nodes: int | None
    n_candidates: int
    pool_size: int | None  # of the features that all trees share, or None for each tree to draw its own
    n_bins: int
    screening: bool

    @property
    def rounds(self) -> tuple[Round, ...]:
        """Screening tries every candidate on a few samples, and then the most promising on more and more."""
        if not self.screening:
            return (Round(self.n_candidates, EVERY_ROW, self.n_bins),)
        first = Round(self.n_candidates, 128, min(self.n_bins, 8))
        middle = Round(
            min(self.n_candidates, padded_width(self.n_candidates // 4)), 512, min(self.n_bins, 16)
        )
        last = Round(
            min(self.n_candidates, CANDIDATE_BLOCK), max(4096, 64 * self.min_samples_leaf), self.n_bins
        )
        return (first, middle, last) if middle.n_candidates > last.n_candidates else (first, last)

    def min_weight(self, unit: int) -> int:
        """Of a leaf, where an average sample weighs `unit`. A limit of one lets the lightest through."""
        return (self.min_samples_leaf - 1) * unit + 1


def root_level(backend: Backend, search: Search, tree_key: Array) -> Level:
    """The first level of a tree. The host waits once, for each stratum's count and totals."""
    targets = search.targets
    order, counts = backend.sort_by_stratum(targets.strata, targets.n_strata)
    totals = backend.add_at(targets.strata.astype(np.int32), targets.stats, targets.n_strata)
    sums = backend.get(backend.xp.concatenate([counts[:, None], totals], axis=1))
    present = np.flatnonzero(sums[:, 0])
    runs = np.zeros(len(present), RUN)
    runs["stratum"] = present
    runs["count"] = sums[present, 0]
    totals = sums[present, 1:]
    values = node_values(targets, runs, totals, np.full((1, targets.n_strata), VALUE_MAX / targets.n_strata))
    nodes, runs, is_kept = open_nodes(search, 0, derive(tree_key, Purpose.ROOT), runs, totals)
    arrays = np.zeros(1, NODE), values, nodes, runs, totals[is_kept]
    return Level(0, 0, *map(backend.put, arrays), order)  # type: ignore[call-arg]


class GrowingTree:
    """A tree, or several subtrees of one, grown as far as `level`.

    A split depends only on its node's key and samples, so a node gives the same subtree wherever and
    whenever it is grown.
    """

    def __init__(self, backend: Backend, search: Search, level: Level, max_leaf_nodes: int | None) -> None:
        self.level = level
        self._backend = backend
        self._splitter = backend.splitter(search)
        self._max_leaf_nodes = max_leaf_nodes
        self._nodes = [level.nodes]
        self._values = [level.values]

    def grow(self, most_open: int | None = None, on_progress: OnProgress | None = None) -> "GrowingTree":
        """Add levels until no node can be split, or until one has more than `most_open` open nodes."""
        while 0 < len(self.level.open_nodes) <= (most_open or 2**31):
            room = (self._max_leaf_nodes or 2**62) - (self.level.n_tree_nodes + 1) // 2
            if room == 0:
                break
            splits = self._find_splits()
            if room < len(self.level.open_nodes):
                self._splitter.keep_best(splits, room)
            self.level = self._splitter.split(self.level, splits)
            self._nodes.append(self.level.nodes)
            self._values.append(self.level.values)
            if on_progress:
                on_progress(self.level.depth / self._splitter.search.max_depth)
        return self

    def _find_splits(self) -> Splits:
        backend = self._backend
        while True:
            try:
                return self._splitter.find_splits(self.level)
            except MemoryError:  # CuPy's is one too; another program may have taken some of the card
                if backend.batch_bytes <= SMALLEST_BATCH:
                    raise
            backend.batch_bytes //= 2
            self._splitter = backend.splitter(self._splitter.search)
            _log.info(f"An allocation failed; going on in batches of {backend.batch_bytes:,} bytes")

    def to_host(self) -> Trees:
        """The nodes so far, level by level, which for one root is breadth first."""
        backend = self._backend
        nodes = backend.xp.concatenate([each.view(np.uint8) for each in self._nodes])
        values = backend.xp.concatenate(self._values)
        if self._splitter.search.targets.is_rounded:
            values = round_probabilities(values)
        roots = np.arange(len(self._nodes[0]), dtype=np.int32)
        return Trees(backend.get_nodes(nodes), roots, backend.get(values))

    def open_nodes(self) -> Array:
        """The present level's OPEN_NODE records, on the host."""
        return self._backend.get_records(self.level.open_nodes, OPEN_NODE)

    def below(self, numbers: Array) -> "GrowingTree":
        """Some of the open nodes as the roots of subtrees. Their samples are ranges of the present order."""
        backend = self._backend
        level = self.level
        nodes = self.open_nodes()[numbers]
        run_numbers = np.repeat(nodes["first_run"], nodes["n_runs"]) + count_within(nodes["n_runs"])
        runs = backend.get_records(level.runs, RUN)
        ranges = zip(runs["position"][nodes["first_run"]].tolist(), nodes["n_samples"].tolist(), strict=True)
        order = backend.xp.concatenate([level.order[start : start + count] for start, count in ranges])
        values = backend.get(level.values)[nodes["number"]]
        nodes["number"] = np.arange(len(nodes))
        totals = backend.get(level.totals)[run_numbers]
        arrays = np.zeros(len(nodes), NODE), values, *lay_out(nodes, runs[run_numbers]), totals
        roots = Level(level.depth, 0, *map(backend.put, arrays), order)  # type: ignore[call-arg]
        return GrowingTree(backend, self._splitter.search, roots, None)


@dataclass(frozen=True)
class Grower:
    """Starts the trees of one model. A tree's features and random numbers follow from its number."""

    backend: Backend
    frames: DeviceFrames
    scales: ProbeScales
    seed: int
    settings: GrowthSettings

    @cached_property
    def pool(self) -> Array | None:
        """The FEATURE records that all trees choose from, if they do."""
        size = self.settings.pool_size
        return draw_fixed_pool(self.seed, self.scales, size) if size else None

    def start(self, number: int, targets: Targets) -> GrowingTree:
        """One tree that is only a root so far."""
        backend = self.backend
        settings = self.settings
        key = derive(self.seed, Purpose.TREE, number)
        if self.pool is None:
            table = CandidateTable.fresh(key, self.scales, settings.n_candidates)
        else:
            table = CandidateTable.from_pool(key, self.pool, settings.n_candidates)
        search = Search(
            self.frames,
            targets,
            backend.put(table.features),
            backend.put(table.starts.astype(np.int32)),
            settings.rounds,
            settings.min_weight(targets.unit),
            settings.max_depth,
        )
        return GrowingTree(backend, search, root_level(backend, search, key), settings.max_leaf_nodes)
