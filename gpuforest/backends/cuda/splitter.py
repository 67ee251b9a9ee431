"""Splitting the levels of one tree on the card.

With the planes there, a level is five launches and one wait. Otherwise `tables.py` plans its passes.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from gpuforest.backends.cuda.frames import CudaFrames
from gpuforest.backends.cuda.launching import WARP, Launcher
from gpuforest.backends.cuda.planes import Chunk
from gpuforest.backends.cuda.tables import HISTOGRAMS_SHARE, RESPONSE_BYTES, Table, plan_level
from gpuforest.backends.cuda.workspace import Arena, Workspace
from gpuforest.backends.layout import NODE
from gpuforest.backends.levels import EVERY_ROW, OPEN_NODE, RUN, Level, Search, Splits, Splitter
from gpuforest.backends.samples import GRADIENT, Gain
from gpuforest.core.arrays import DeviceArray

# These mirror kernels/node_rows.cuh, scans.cuh and children.cuh.
_SEARCH_THREADS = 128
_SLICES_AT = 22560
_SLICE_BYTES = 16
_ROW_BYTES = 48
_OWN_BINS = 8
_MOST_TILES = 1024
_SCAN_BYTES = 4 * WARP + 2 * 4 * _MOST_TILES
_N_COUNTS = 4

_MOST_BLOCKS = 8192  # each takes every so-manyth node, and has its own gains and survivors
_LARGE_NODE = 8192  # samples; without screening, a larger node is shared out among blocks


class _Tiled(NamedTuple):
    """Running sums, as a kernel's TILED_PARAMETERS."""

    within: DeviceArray
    totals: DeviceArray
    n_tiles: int
    tile_bits: int

    @classmethod
    def of(cls, arena: Arena, n_rows: int, n_items: int, fewest_bits: int) -> "_Tiled":
        tile_bits = max(((n_items - 1) // (_MOST_TILES // n_rows)).bit_length(), fewest_bits)
        n_tiles = n_rows * -(-n_items >> tile_bits)
        within = arena.take((n_tiles << tile_bits,), np.uint32)
        return cls(within, arena.take((n_tiles,), np.uint32), n_tiles, tile_bits)


class _Stored(NamedTuple):
    """Responses in a table, as what follows the chunk in a kernel's SOURCE_PARAMETERS."""

    listings: DeviceArray  # (samples, 2) int32: each one's open node and row, or -1
    table: DeviceArray
    first_row: int
    width: int  # 0 if there is no table, and the chunk is probed


@dataclass(frozen=True, eq=False)
class _CudaSplits(Splits):
    winners: DeviceArray  # (open,) int32: each split's place among its node's candidates
    right_totals: DeviceArray  # like the level's totals: zeros, for the samples that go right


@dataclass(frozen=True, eq=False)
class _Job:
    """Finding one level's splits."""

    level: Level
    splits: _CudaSplits
    n_blocks: int
    survivors: DeviceArray
    outcome_args: tuple[Any, ...]  # a kernel's OUTCOME_PARAMETERS
    large: DeviceArray  # int32: how many nodes are too large for a block, and then their numbers


class CudaSplitter(Splitter):
    """A level's open nodes, runs and order last until the level below it is split."""

    def __init__(self, search: Search, launcher: Launcher, batch_bytes: int) -> None:
        super().__init__(search)
        self._launcher = launcher
        self._xp = launcher.xp
        self._frames: CudaFrames = search.frames
        self._batch_bytes = batch_bytes
        self._space: Workspace | None = None
        self._threads = min(1 << launcher.block_threads.bit_length() - 1, _SEARCH_THREADS)

        rounds = search.rounds
        ends = np.cumsum([0] + [each.n_candidates for each in rounds[1:]]).tolist()
        fields = [(r.n_candidates, r.n_rows, r.n_bins, at) for r, at in zip(rounds, [0, *ends], strict=False)]
        self._rounds = launcher.put(np.array(fields, np.int32))
        self._n_survivors = ends[-1]
        self._block_bytes = 4 * rounds[0].n_candidates + 2 * self._n_survivors
        self._most_blocks = min(_MOST_BLOCKS, max(batch_bytes // (8 * self._block_bytes), 1))
        self._shared_bytes = _SLICES_AT + _SLICE_BYTES * (search.targets.n_strata + 1)
        self._shared_bytes += _ROW_BYTES * max(*(1 << (r.n_bins - 1).bit_length() for r in rounds), _OWN_BINS)

        self._probed = _Stored(self._xp.empty((0, 2), np.int32), self._xp.empty((0,), np.int16), 0, 0)
        self._listings, self._table = self._probed[:2]
        self._goes_right = self._xp.empty((0,), np.uint8)

    @property
    def _most_samples(self) -> int:
        """Of a node that one block takes. Any table must have room for them."""
        this = self.search.rounds[0]
        if this.n_rows != EVERY_ROW:
            return EVERY_ROW
        if self._frames.whole:
            return _LARGE_NODE
        return min(_LARGE_NODE, self._batch_bytes // (2 * RESPONSE_BYTES * this.n_candidates))

    def _workspace(self, level: Level) -> Workspace:
        if self._space is None:
            n_blocks = min(self._most_blocks, len(level.order) // 2, 2 ** min(self.search.max_depth, 31))
            self._space = Workspace(self._xp, self.search, len(level.order), n_blocks * self._block_bytes)
        return self._space

    def find_splits(self, level: Level) -> Splits:
        job = self._new_job(level)
        if whole := self._frames.whole:
            self._search(job, range(len(self.search.rounds)), 0, len(level.open_nodes), self._probed)
            self._split_large_nodes(job, self._batch_bytes, lambda: [whole], self._probed)
        else:
            self._search_in_passes(job)
        return job.splits

    def _new_job(self, level: Level) -> _Job:
        search = self.search
        take = self._workspace(level).scratch.clear().take
        n_nodes = len(level.open_nodes)
        n_blocks = min(n_nodes, self._most_blocks)
        splits = _CudaSplits(
            take((n_nodes,), NODE),
            take((n_nodes,), np.float32),
            take((n_nodes,), np.int32),
            take(level.totals.shape, np.int64),
        )
        outcome_args = (
            *(int(search.targets.gain), np.float32(search.targets.ridge), np.int64(search.min_weight)),
            take((n_blocks, search.rounds[0].n_candidates), np.int32),
            *(splits.nodes, splits.gains, splits.winners),
        )
        survivors = take((n_blocks if self._frames.whole else n_nodes, self._n_survivors), np.uint16)
        most_large = min(n_nodes, len(level.order) // (self._most_samples + 1))
        large = take((1 + most_large,), np.int32)
        if most_large:
            large[:1] = 0
        return _Job(level, splits, n_blocks, survivors, outcome_args, large)

    def _search_args(self, job: _Job, rounds: range) -> tuple[Any, ...]:
        """A kernel's SEARCH_PARAMETERS."""
        search = self.search
        targets = search.targets
        return (
            *(targets.pixels, targets.stats, targets.stats.shape[1]),
            *(job.level.open_nodes, job.level.runs, job.level.totals, job.level.order),
            *(search.features, search.starts, len(search.starts)),
            *(self._rounds, len(search.rounds), targets.n_strata, rounds.start, rounds.stop),
            *(job.survivors, self._n_survivors),
        )

    def _launch(self, name: str, n_blocks: int, job: _Job, rounds: range, *args: Any) -> None:
        search_args = self._search_args(job, rounds)
        self._launcher.launch(name, n_blocks, self._threads, self._shared_bytes, *search_args, *args)

    def _search(self, job: _Job, rounds: range, first: int, end: int, stored: _Stored) -> None:
        source = *(self._frames.whole or self._frames.no_chunk), *stored
        args = *source, *job.outcome_args, first, end, self._most_samples, job.large, job.splits.right_totals
        self._launch("split_nodes", min(end - first, job.n_blocks), job, rounds, *args)

    def _search_in_passes(self, job: _Job) -> None:
        """Leaves each sample's side in `_goes_right`."""
        level = job.level
        splits = job.splits
        targets = self.search.targets
        launcher = self._launcher
        rounds = self.search.rounds
        whole_table = RESPONSE_BYTES * rounds[0].n_candidates * len(level.order)
        if not len(self._listings):
            self._listings = self._xp.empty((len(targets), 2), np.int32)
            self._goes_right = self._xp.empty((len(targets),), np.uint8)
        room = self._batch_bytes
        histograms_room = room // HISTOGRAMS_SHARE if len(job.large) > 1 else 0
        nodes = launcher.driver.download(level.open_nodes).view(OPEN_NODE).reshape(-1)
        plan = plan_level(nodes, rounds, self._most_samples, room - histograms_room)
        n_bytes = max(plan.n_bytes, min(whole_table, room - histograms_room))
        if self._table.nbytes < plan.n_bytes:
            self._table = self._probed.table  # the old one goes before the new one comes
            self._table = self._xp.empty((n_bytes // RESPONSE_BYTES,), np.int16)

        self._listings[...] = -1
        for table in plan.tables:
            self._list_rows(job, table)
            for first, end in pairwise(table.edges):
                stored, n_rows = self._fill(job, table, first, end)
                self._search(job, table.rounds, first, end, stored)
                if not plan.has_every_sample:
                    continue
                if (nodes["n_samples"][first:end] > self._most_samples).any():
                    self._split_large_nodes(job, histograms_room, lambda: [self._frames.no_chunk], stored)
                    job.large[:1] = 0
                sides = level.order, splits.nodes, splits.winners, self._goes_right
                launcher.spread("read_sides", n_rows, *stored, n_rows, *sides)
        if plan.has_every_sample:
            return
        if n_large := int((nodes["n_samples"] > self._most_samples).sum()):
            self._table = self._probed.table
            del stored  # so that the histograms have all the room
            self._split_large_nodes(job, room, lambda: self._frames, self._probed, n_large)
        args = targets.pixels, len(targets), self._listings, splits.nodes, self._goes_right
        self._frames.visit_samples("probe_sides", len(targets), *args)

    def _list_rows(self, job: _Job, table: Table) -> None:
        level = job.level
        if not table.row_starts[-1] and table.rounds.start:
            return
        starts = self._launcher.put(table.row_starts)
        args = level.runs, len(level.runs), level.order, len(level.order), level.open_nodes, starts
        self._launcher.spread("list_samples", len(level.order), *args, self._listings)
        if table.row_starts[-1] < len(level.order):
            rows = len(level.open_nodes), starts, self._listings
            self._launch("list_rows", job.n_blocks, job, table.rounds, *rows)

    def _fill(self, job: _Job, table: Table, first: int, end: int) -> tuple[_Stored, int]:
        """One pass over the frames, for the responses of a batch of nodes. Also gives the number of rows."""
        first_row, end_row = table.row_starts[[first, end]].tolist()
        if first_row < end_row:
            n_pixels = len(self.search.targets)
            args = n_pixels, self._listings, first_row, end_row, self._table
            self._frames.visit_samples("respond_rows", n_pixels, *self._search_args(job, table.rounds), *args)
        return _Stored(self._listings, self._table, first_row, table.width), end_row - first_row

    def _split_large_nodes(
        self,
        job: _Job,
        room_bytes: int,
        chunks: Callable[[], Iterable[Chunk]],
        stored: _Stored,
        n_large: int | None = None,
    ) -> None:
        """Many blocks add to each node's histograms, which are kept in global memory."""
        n_large = n_large or len(job.large) - 1
        if not n_large:
            return
        targets = self.search.targets
        (this,) = self.search.rounds
        n_histograms = GRADIENT + 1 if targets.gain == Gain.NEWTON else targets.n_strata
        cells = this.n_bins, this.n_candidates
        step = max(room_bytes * 7 // 8 // (this.n_bins * this.n_candidates * (4 * n_histograms + 2)), 1)
        step = min(step, n_large)
        pivots = self._xp.empty((step, *cells), np.int16)
        histograms = self._xp.empty((step, n_histograms, *cells), np.int32)
        n_parts = -(-this.n_bins * this.n_candidates // (_OWN_BINS * self._threads))
        only = range(1)
        for first in range(0, n_large, step):
            count = min(step, n_large - first)
            batch = job.large, first, n_histograms
            n_shares = max(
                min(_MOST_BLOCKS // n_parts, 4 * len(job.level.order) // _LARGE_NODE) // n_large, 1
            )
            histograms[...] = 0
            for chunk in chunks():
                self._launch("respond_pivots", count, job, only, *chunk, *stored, *batch, pivots)
            for chunk in chunks():
                args = *chunk, *stored, *batch, n_shares, n_parts, pivots, histograms
                self._launch("add_histograms", count * n_parts * n_shares, job, only, *args)
            self._launch(
                "split_from_histograms", count, job, only, *job.outcome_args, *batch, pivots, histograms
            )

    def keep_best(self, splits: Splits, count: int) -> None:
        args = splits.gains.view(np.int32), len(splits.gains), count
        self._launcher.launch("keep_best_splits", 1, self._launcher.block_threads, 1024, *args)

    def _scan(self, name: str, n_blocks: int, *args: Any) -> None:
        self._launcher.launch(name, n_blocks, self._launcher.block_threads, _SCAN_BYTES, *args)

    def split(self, level: Level, splits: Splits) -> Level:
        assert isinstance(splits, _CudaSplits)
        search = self.search
        targets = search.targets
        space = self._workspace(level)
        threads = self._launcher.block_threads
        n_nodes = len(level.open_nodes)
        n_channels = level.totals.shape[1]
        n_words = len(level.order) // WARP + 1
        right_bits = space.scratch.take((n_words,), np.uint32)
        rights = _Tiled.of(space.scratch, 1, n_words, fewest_bits=3)
        order_args = level.runs, len(level.runs), level.order, len(level.order)
        self._scan(
            "mark_sides",
            rights.n_tiles,
            *(self._frames.whole or self._frames.no_chunk),
            *(int(not self._frames.whole), self._goes_right, *order_args),
            *(targets.pixels, targets.stats, n_channels, splits.nodes, splits.gains),
            *(right_bits, rights.within, rights.totals, rights.tile_bits, splits.right_totals),
        )

        depth = level.depth + 1
        fewest_runs = 1 if targets.gain == Gain.NEWTON else 2
        least_weight = np.int64(2 * search.min_weight if depth < search.max_depth else 2**62)
        parents = level.open_nodes, n_nodes, level.runs, level.totals, n_channels, splits.gains
        parent_args = *parents, right_bits, *rights, splits.right_totals, fewest_runs, least_weight
        counts = _Tiled.of(space.scratch, _N_COUNTS, n_nodes, fewest_bits=8)
        written = counts.within, counts.totals, counts.tile_bits
        self._scan("count_children", counts.n_tiles // _N_COUNTS, *parent_args, *written)
        totals = self._launcher.driver.download(counts.totals).reshape(_N_COUNTS, -1)
        n_splits, n_open, n_runs, n_samples = totals.sum(axis=1).tolist()

        arena = space.levels[depth % 2].clear()
        below = Level(
            depth,
            level.n_tree_nodes,
            space.tree.take((2 * n_splits,), NODE),
            space.tree.take((2 * n_splits, targets.n_outputs), np.int16),
            arena.take((n_open,), OPEN_NODE),
            arena.take((n_runs,), RUN),
            arena.take((n_runs, n_channels), np.int64),
            space.spare_order[:n_samples],
        )
        space.spare_order = level.order
        destinations = space.scratch.take((len(level.runs), 2), np.int32)
        tree = splits.nodes, level.nodes, level.n_tree_nodes, level.values, targets.n_outputs
        valuing = np.float64(targets.prior), np.float64(targets.ridge), np.float64(targets.value_scale)
        out = below.nodes, below.values, below.open_nodes, below.runs, below.totals, destinations
        self._scan("write_children", -(-2 * n_nodes // threads), *parent_args, *counts, *tree, *valuing, *out)
        if n_samples:
            args = *order_args, right_bits, *rights, destinations, below.order
            self._scan("reorder", -(-len(level.order) // threads), *args)
        return below
