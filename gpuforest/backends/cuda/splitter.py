"""Splitting the levels of one tree on the card. With the frames there, the host waits once a level."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuforest.backends.cuda.launching import WARP, Launcher
from gpuforest.backends.layout import NODE
from gpuforest.backends.levels import EVERY_ROW, OPEN_NODE, RUN, Level, Round, Search, Splits, Splitter
from gpuforest.backends.samples import GRADIENT, Gain
from gpuforest.core.arrays import DeviceArray

# These mirror kernels/splitting.cuh and kernels/children.cuh.
_CELLS = 512
_SHARED_BYTES = 27 << 10
_N_COUNTS = 4

_MOST_BLOCKS = 8192  # each takes every so-manyth node, and has its own row of gains
_LARGE_NODE = 8192  # samples; without screening, a larger node is shared out among blocks


@dataclass(frozen=True, eq=False)
class _Entries:
    """The open nodes that a round takes. The card knows how many there are, and the host only a bound."""

    most: int
    listed: DeviceArray  # (1 + most,) int32: the count and then the nodes; empty stands for all nodes
    survivors: DeviceArray  # (most, candidates) uint16; no columns stands for all candidates


@dataclass(frozen=True, eq=False)
class _Job:
    """One round of screening on one level."""

    level: Level
    this: Round
    entries: _Entries
    n_blocks: int
    search_args: tuple[Any, ...]  # a kernel's SEARCH_PARAMETERS
    outcome_args: tuple[Any, ...]  # and its OUTCOME_PARAMETERS


def _slice_width(n_bins: int) -> int:
    """How many candidates a block takes at a time."""
    return 1 << (_CELLS // n_bins).bit_length() - 1


class CudaSplitter(Splitter):
    def __init__(self, search: Search, launcher: Launcher, batch_bytes: int) -> None:
        super().__init__(search)
        self._launcher = launcher
        self._xp = launcher.xp
        self._batch_bytes = batch_bytes
        self._no_list = self._xp.empty((0,), np.int32)
        self._no_survivors = self._xp.empty((0, 0), np.uint16)

    def find_splits(self, level: Level) -> Splits:
        rounds = self.search.rounds
        n_nodes = len(level.open_nodes)
        splits = Splits(self._launcher.new_records(n_nodes, NODE), self._xp.empty((n_nodes,), np.float32))
        entries = _Entries(n_nodes, self._no_list, self._no_survivors)
        is_screened = rounds[0].n_rows != EVERY_ROW
        for number, this in enumerate(rounds):
            if number < len(rounds) - 1:
                most_samples = this.n_rows
                keep = rounds[number + 1].n_candidates
            else:
                most_samples = EVERY_ROW if is_screened else self._most_in_a_block(this)
                keep = 0
            job, entries = self._plan(level, number, entries, most_samples, keep, splits)
            if resident := self.search.frames.resident:
                self._launch("split_nodes", job.n_blocks, job, *job.outcome_args, *resident)
            else:
                self._split_in_chunks(job, EVERY_ROW if keep else most_samples)
            if not entries.most:
                return splits
        self._split_large_nodes(self._plan(level, 0, entries, EVERY_ROW, 0, splits)[0])
        return splits

    def _most_in_a_block(self, this: Round) -> int:
        """The most samples of an unscreened node that one block takes. Any stored responses must fit too."""
        if self.search.frames.resident:
            return _LARGE_NODE
        return min(_LARGE_NODE, self._batch_bytes // (6 * this.n_candidates))

    def _plan(
        self, level: Level, number: int, entries: _Entries, most_samples: int, keep: int, splits: Splits
    ) -> tuple[_Job, _Entries]:
        """The job for a round, and the entries that it will pass on: nodes with more than `most_samples`."""
        xp = self._xp
        search = self.search
        targets = search.targets
        this = search.rounds[number]
        most = min(entries.most, len(level.order) // (most_samples + 1))
        following = _Entries(most, xp.zeros((1 + most,), np.int32), xp.empty((most, keep), np.uint16))
        n_blocks = min(entries.most, _MOST_BLOCKS, max(self._batch_bytes // (32 * this.n_candidates), 1))
        search_args = (
            *(targets.pixels, targets.stats, targets.stats.shape[1]),
            *(level.open_nodes, level.runs, level.totals, level.order),
            *(search.features, search.starts, len(search.starts)),
            *(number, this.n_candidates, this.n_rows, this.n_bins, _slice_width(this.n_bins)),
            *(-1 if len(entries.listed) else entries.most, entries.listed, entries.survivors),
        )
        outcome_args = (
            *(int(targets.gain), np.float32(targets.ridge), np.int64(search.min_weight)),
            *(most_samples, keep, following.listed, following.survivors),
            *(xp.empty((n_blocks, this.n_candidates), np.int32), splits.nodes, splits.gains),
        )
        return _Job(level, this, entries, n_blocks, search_args, outcome_args), following

    def _launch(self, name: str, n_blocks: int, job: _Job, *args: Any) -> None:
        self._launcher.launch(
            name, n_blocks, self._launcher.block_threads, _SHARED_BYTES, *job.search_args, *args
        )

    def _split_in_chunks(self, job: _Job, most_samples: int) -> None:
        """Keep the responses, so that a round passes over the frames once if they all fit in a batch."""
        xp = self._xp
        width = job.this.n_candidates
        row_starts = xp.zeros((1 + job.entries.most,), np.int32)
        self._launch("count_rows", job.n_blocks, job, most_samples, row_starts)
        largest = row_starts.max()
        row_starts = xp.cumsum(row_starts, dtype=np.int32)
        n_rows, largest = self._launcher.driver.download(xp.stack([row_starts[-1], largest])).tolist()
        # A batch is the nodes whose first row lies in its range, so its last node may reach past that.
        step = max(self._batch_bytes * 7 // 8 // (2 * width) - largest, largest, 1)
        responses = xp.empty((min(step + largest, n_rows), width), np.int16)
        for first_row in range(0, max(n_rows, 1), step):
            batch = row_starts, first_row, min(first_row + step, n_rows + 1, EVERY_ROW), responses
            for chunk in self.search.frames if n_rows else ():
                self._launch("respond_rows", job.n_blocks, job, *batch, *chunk)
            self._launch("split_from_responses", job.n_blocks, job, *job.outcome_args, *batch)

    def _split_large_nodes(self, job: _Job) -> None:
        """Many blocks add to each node's histograms, which are kept in global memory."""
        xp = self._xp
        frames = self.search.frames
        targets = self.search.targets
        n_entries = job.entries.most
        if not frames.resident:  # a batch with nothing in it would still pass over the frames
            n_entries = int(self._launcher.driver.download(job.entries.listed[:1])[0])
        n_histograms = GRADIENT + 1 if targets.gain == Gain.NEWTON else targets.n_strata
        cells = job.this.n_bins, job.this.n_candidates
        step = max(self._batch_bytes * 7 // 8 // (cells[0] * cells[1] * (4 * n_histograms + 2)), 1)
        n_slices = -(-job.this.n_candidates // _slice_width(job.this.n_bins))
        for first in range(0, n_entries, step):
            count = min(step, n_entries - first)
            pivots = xp.empty((count, *cells), np.int16)
            histograms = xp.zeros((count, n_histograms, *cells), np.int32)
            n_shares = max(min(_MOST_BLOCKS // n_slices, len(job.level.order) // _LARGE_NODE) // count, 1)
            for chunk in frames:
                self._launch("respond_pivots", count, job, first, pivots, *chunk)
            for chunk in frames:
                args = first, n_shares, n_histograms, pivots, histograms, *chunk
                self._launch("add_histograms", count * n_slices * n_shares, job, *args)
            args = *job.outcome_args, first, first + count, n_histograms, pivots, histograms
            self._launch("split_from_histograms", min(count, job.n_blocks), job, *args)
            del pivots, histograms, args  # before the next batch's are made

    def keep_best(self, splits: Splits, count: int) -> None:
        args = splits.gains.view(np.int32), len(splits.gains), count
        self._launcher.launch("keep_best_splits", 1, self._launcher.block_threads, 1024, *args)

    def split(self, level: Level, splits: Splits) -> Level:
        xp = self._xp
        launcher = self._launcher
        search = self.search
        targets = search.targets
        n_nodes = len(level.open_nodes)
        n_channels = level.totals.shape[1]
        n_words = len(level.order) // WARP + 1
        right_bits = xp.zeros((n_words,), np.uint32)
        right_counts = xp.zeros((n_words,), np.int32)
        right_totals = xp.zeros(level.totals.shape, np.int64)
        order_args = level.runs, len(level.runs), level.order, len(level.order)
        for chunk in search.frames:
            args = targets.pixels, targets.stats, n_channels, splits.nodes, splits.gains
            rights = right_bits, right_counts, right_totals
            launcher.spread("mark_sides", len(level.order), *chunk, *order_args, *args, *rights)
        sides = right_bits, xp.cumsum(right_counts, dtype=np.int32)

        depth = level.depth + 1
        fewest_runs = 1 if targets.gain == Gain.NEWTON else 2
        least_weight = np.int64(2 * search.min_weight if depth < search.max_depth else 2**62)
        parents = level.open_nodes, n_nodes, level.runs, level.totals, n_channels, splits.gains
        children_args = *parents, *sides, right_totals, fewest_runs, least_weight
        counts = xp.empty((_N_COUNTS * n_nodes,), np.int64)
        launcher.spread("count_children", n_nodes, *children_args, counts)
        ends = xp.cumsum(counts)
        running = launcher.driver.download(ends[n_nodes - 1 :: n_nodes]).tolist()
        n_splits, n_open, n_runs, n_samples = (b - a for a, b in zip([0, *running], running, strict=False))

        below = Level(
            depth,
            level.n_tree_nodes,
            launcher.new_records(2 * n_splits, NODE, is_zeroed=True),
            xp.empty((2 * n_splits, targets.n_outputs), np.int16),
            launcher.new_records(n_open, OPEN_NODE),
            launcher.new_records(n_runs, RUN),
            xp.empty((n_runs, n_channels), np.int64),
            xp.empty((n_samples,), np.int32),
        )
        destinations = xp.empty((len(level.runs), 2), np.int32)
        tree = splits.nodes, level.nodes, level.n_tree_nodes, level.values, targets.n_outputs
        valuing = np.float64(targets.prior), np.float64(targets.ridge), np.float64(targets.value_scale)
        out = below.values, below.open_nodes, below.runs, below.totals, destinations
        launcher.spread("write_children", 2 * n_nodes, *children_args, ends, *tree, *valuing, *out)
        if n_samples:
            launcher.spread("reorder", len(level.order), *order_args, *sides, destinations, below.order)
        return below
