"""Splitting the levels of one tree on the CPU: batches, buffers, and sharing kernels among threads."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from gpuforest.backends.cpu import children, responses, scattered, screening
from gpuforest.backends.cpu.screening import ENTRY, SLICE
from gpuforest.backends.cpu.threads import Threads
from gpuforest.backends.exchange import new_aligned
from gpuforest.backends.layout import FEATURE, NODE, padded_width
from gpuforest.backends.levels import OPEN_NODE, RUN, Level, Search, Splits, Splitter
from gpuforest.backends.samples import Gain
from gpuforest.core.arrays import Array

_NO_ENTRIES = np.empty(0, ENTRY)


def _arrays(level: Level) -> tuple[Array, ...]:
    return level.open_nodes, level.runs, level.totals, level.order


@dataclass(eq=False)
class _Job:
    """One round of screening on one level."""

    level: tuple[Array, ...]
    features: Array
    slices: Array
    rule: tuple[Any, ...]  # as `screening.score_nodes` takes these three
    out: tuple[Array, ...]
    scratch: tuple[Array, ...]


class CpuSplitter(Splitter):
    """Responses are worked out in frame order, so that each frame is read once for a whole batch of nodes."""

    def __init__(self, search: Search, threads: Threads, batch_bytes: int) -> None:
        super().__init__(search)
        targets = search.targets
        self._threads = threads
        self._batch_bytes = batch_bytes
        self._responses = np.empty(0, np.int16)  # kept, as fresh pages would have to be cleared
        self._scoring = [
            screening.scratch_for(
                threads.total, targets.n_strata, this.n_bins, padded_width(this.n_candidates)
            )
            for this in search.rounds
        ]
        self._sides = np.empty(len(targets), np.uint8)  # 1 for each sample of a split node that goes right
        self._marking = np.empty(len(targets), np.int32), scattered.new_scratch(threads.total), self._sides

    def find_splits(self, level: Level) -> Splits:
        search = self.search
        n_entries = len(level.open_nodes)
        splits = Splits(np.zeros(n_entries, NODE), np.empty(n_entries, np.float32))
        criterion = int(search.targets.gain), np.float32(search.targets.ridge), search.min_weight
        arrays = _arrays(level)
        features = search.features
        entries = _NO_ENTRIES
        slices = np.empty(len(level.runs), SLICE)
        for number, this in enumerate(search.rounds):
            is_last = number == len(search.rounds) - 1
            keep = 0 if is_last else search.rounds[number + 1].n_candidates
            earlier, entries = entries, np.empty(n_entries, ENTRY)
            row_starts = np.empty(n_entries + 1, np.int64)
            this_round = number, this.n_rows, padded_width(this.n_candidates), is_last
            n_slices, n_entries = screening.choose_rows(
                arrays, search.starts, earlier, this_round, entries, slices, row_starts
            )
            survivors = np.zeros((n_entries, padded_width(keep)), FEATURE)
            rule = features, this.n_candidates, keep, *criterion
            out = splits.nodes, splits.gains, survivors
            job = _Job(arrays, features, slices[:n_slices], rule, out, self._scoring[number])
            self._screen(job, entries, row_starts)
            if not n_entries:
                break
            features = survivors.reshape(-1)
        return splits

    def _screen(self, job: _Job, entries: Array, row_starts: Array) -> None:
        """In batches of entries whose responses fit in memory together."""
        _, n_bins, width = job.scratch[0].shape
        most_rows = max(self._batch_bytes // (2 * width + 16), n_bins)
        if row_starts[-1] <= most_rows:
            self._score(job, entries, job.slices, 0, int(row_starts[-1]))
            return
        slice_starts = np.append(entries["first_slice"], len(job.slices))
        start = 0
        while start < len(entries):
            stop = max(start + 1, int(row_starts.searchsorted(row_starts[start] + most_rows, "right")) - 1)
            slices = job.slices[slice_starts[start] : slice_starts[stop]]
            n_rows = int(row_starts[stop] - row_starts[start])
            if n_rows > most_rows:
                self._score_in_pieces(job, entries[start:stop], slices, most_rows)
            else:
                self._score(job, entries[start:stop], slices, int(row_starts[start]), n_rows)
            start = stop

    def _respond(self, job: _Job, slices: Array, n_rows: int) -> Array:
        """(n_rows, width) responses of the slices' rows. They are valid until the next call."""
        width = job.scratch[0].shape[2]
        order = job.level[3]
        if len(self._responses) < n_rows * width:
            self._responses = np.empty(0, np.int16)  # the old buffer goes before the new one comes
            size = max(n_rows * width, min(self._batch_bytes // 2, len(order) * width))
            self._responses = new_aligned((size,), np.int16, np.empty)
        out = self._responses[: n_rows * width].reshape(n_rows, width)
        scratch = responses.scratch_for(self._threads.total, len(slices), n_rows)
        frames = self.search.frames
        pixels = self.search.targets.pixels
        self._threads.lead(responses.respond, frames, pixels, slices, order, job.features, scratch, out)
        return out

    def _score(self, job: _Job, entries: Array, slices: Array, first_row: int, n_rows: int) -> None:
        found = self._respond(job, slices, n_rows)
        rows = self.search.targets.stats, found, np.empty(n_rows, np.int32), first_row
        self._threads.lead(
            screening.score_nodes, job.level, entries, job.slices, rows, job.rule, job.out, job.scratch
        )

    def _score_in_pieces(self, job: _Job, entry: Array, slices: Array, most_rows: int) -> None:
        """For one node that is too large to hold: fix its thresholds, and then add up its histograms."""
        first_row = int(slices["first_row"][0])
        n_rows = int(slices["n_rows"].sum())
        row_stats = np.empty(most_rows, np.int32)
        whole = tuple(each[0] for each in job.scratch)
        n_bins, width = whole[0].shape
        pivot_rows = first_row + (2 * np.arange(n_bins) + 1) * n_rows // (2 * n_bins)
        pivots = slices[np.searchsorted(slices["first_row"], pivot_rows, "right") - 1]
        pivots = _cut(pivots, pivot_rows, pivot_rows + 1)
        screening.set_thresholds(self._respond(job, pivots, n_bins), np.arange(n_bins), whole[0])
        sums = whole[1:3]  # histograms and their totals
        for each in sums:
            each[...] = 0

        def count(piece: Array, found: Array, counted: list[Any], start: int, stop: int) -> None:
            share = _cut(piece, start, stop)
            share["first_row"] += start
            counted.append(own := [np.zeros_like(each) for each in sums])
            rows = self.search.targets.stats, found, row_stats, 0
            screening.count_piece(job.level, entry["node"][0], share, rows, (whole[0], *own))

        for start in range(first_row, first_row + n_rows, most_rows):
            piece = _cut(slices, start, start + most_rows)
            size = int(piece["n_rows"].sum())
            counted: list[Any] = []
            work = partial(count, piece, self._respond(job, piece, size), counted)
            self._threads.run(work, self._threads.one_each(size, size * width))
            for share in counted:
                for total, part in zip(sums, share, strict=True):
                    total += part
        screening.judge_node(job.level, entry, slices, job.rule, job.out, whole)

    def keep_best(self, splits: Splits, count: int) -> None:
        splits.gains[np.argsort(-splits.gains, kind="stable")[count:]] = 0

    def split(self, level: Level, splits: Splits) -> Level:
        search = self.search
        targets = search.targets
        arrays = _arrays(level)
        depth = level.depth + 1
        fewest_runs = 1 if targets.gain == Gain.NEWTON else 2
        rule = fewest_runs, 2 * search.min_weight if depth < search.max_depth else 2**62
        rights = np.empty(len(level.runs), np.int32), np.empty_like(level.totals)
        counts = np.zeros(len(level.open_nodes) + 1, children.COUNTS)
        samples = search.frames, targets.pixels.view(np.int32), targets.stats
        chosen = splits.nodes.view(np.int32), splits.gains
        n_splits, n_open, n_runs, n_samples = self._threads.lead(
            children.send_down, arrays, samples, chosen, rule, self._marking, rights, counts
        )
        below = Level(
            depth,
            level.n_tree_nodes,
            np.zeros(2 * n_splits, NODE),
            np.empty((2 * n_splits, targets.n_outputs), np.int16),
            np.empty(n_open, OPEN_NODE),
            np.empty(n_runs, RUN),
            np.empty((n_runs, level.totals.shape[1]), np.int64),
            np.empty(n_samples, np.int32),
        )
        tree = level.nodes, level.values, below.values, level.n_tree_nodes
        valuing = float(targets.prior), float(targets.ridge), float(targets.value_scale)
        parents = arrays, tree, splits.nodes, self._sides, rule, valuing, rights
        self._threads.lead(children.write_children, (*parents, counts, _arrays(below)))
        return below


def _cut(slices: Array, start: Array | int, stop: Array | int) -> Array:
    """The same slices with only rows `start` to `stop`, numbered from zero. Some may be left empty."""
    first_rows = slices["first_row"].astype(np.int64)
    skipped = np.clip(start - first_rows, 0, slices["n_rows"])
    cut = slices.copy()
    cut["n_rows"] = np.clip(stop - first_rows, 0, slices["n_rows"]) - skipped
    cut["position"] += skipped * slices["stride"] * (cut["n_rows"] > 0)
    cut["first_row"] = np.cumsum(cut["n_rows"]) - cut["n_rows"]
    return cut
