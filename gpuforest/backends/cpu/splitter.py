"""Splitting the levels of one tree on the CPU: batches, buffers, and sharing kernels among threads."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from gpuforest.backends.cpu import children, responses, scattered, screening
from gpuforest.backends.cpu.screening import ENTRY, SLICE
from gpuforest.backends.cpu.threads import Threads
from gpuforest.backends.layout import FEATURE, NODE, padded_width
from gpuforest.backends.levels import OPEN_NODE, RUN, Level, Search, Splits, Splitter
from gpuforest.backends.samples import Gain
from gpuforest.core.arrays import Array

_BUCKETS = 1 << 14  # of the counting sort that puts rows roughly in frame order


def _arrays(level: Level) -> tuple[Array, ...]:
    return level.open_nodes, level.runs, level.totals, level.order


@dataclass(frozen=True, eq=False)
class _Job:
    """One round of screening on one level."""

    level: Level
    features: Array
    width: int  # the candidates, padded to whole vectors
    n_bins: int
    slices: Array
    rule: tuple[Any, ...]  # as `screening.score_nodes` takes these two
    out: tuple[Array, ...]


class CpuSplitter(Splitter):
    """Responses are worked out in frame order, so that each frame is read once for a whole batch of nodes."""

    def __init__(self, search: Search, threads: Threads, batch_bytes: int) -> None:
        super().__init__(search)
        self._threads = threads
        self._batch_bytes = batch_bytes
        self._responses = np.empty(0, np.int16)  # kept, as fresh pages would have to be cleared

    def find_splits(self, level: Level) -> Splits:
        search = self.search
        targets = search.targets
        splits = Splits(np.zeros(len(level.open_nodes), NODE), np.empty(len(level.open_nodes), np.float32))
        features = search.features
        entries = np.empty(len(level.open_nodes), ENTRY)
        screening.list_nodes(level.open_nodes, search.starts, entries)
        for number, this in enumerate(search.rounds):
            is_last = number == len(search.rounds) - 1
            keep = 0 if is_last else search.rounds[number + 1].n_candidates
            slices = np.empty(len(level.runs), SLICE)
            row_starts = np.empty(len(entries) + 1, np.int64)
            n_going_on = screening.choose_rows(
                _arrays(level), entries, number, this.n_rows, is_last, slices, row_starts
            )
            survivors = np.zeros((n_going_on, padded_width(keep)), FEATURE)
            ridge = np.float32(targets.ridge)
            rule = features, this.n_candidates, keep, int(targets.gain), ridge, search.min_weight
            out = splits.nodes, splits.gains, survivors
            job = _Job(level, features, padded_width(this.n_candidates), this.n_bins, slices, rule, out)
            self._screen(job, entries, row_starts)
            if not n_going_on:
                break
            features = survivors.reshape(-1)
            entries = entries.compress(entries["next_entry"] >= 0)
            entries["first_feature"] = entries["next_entry"] * survivors.shape[1]
        return splits

    def _screen(self, job: _Job, entries: Array, row_starts: Array) -> None:
        most_rows = max(self._batch_bytes // (2 * job.width + 16), job.n_bins)
        for start, stop in _batches(row_starts, most_rows):
            last = entries[stop - 1]
            end = last["first_slice"] + job.level.open_nodes[last["node"]]["n_runs"]
            slices = job.slices[entries[start]["first_slice"] : end]
            if row_starts[stop] - row_starts[start] > most_rows:
                self._score_in_pieces(job, entries[start:stop], slices, most_rows)
            else:
                self._score(job, entries[start:stop], slices, row_starts[start : stop + 1])

    def _respond(self, job: _Job, slices: Array, first_row: int, n_rows: int) -> Array:
        """(n_rows, width) responses of the slices' rows. They are valid until the next call."""
        if len(self._responses) < n_rows * job.width:
            self._responses = np.empty(0, np.int16)  # the old buffer goes before the new one comes
            self._responses = np.empty(max(n_rows * job.width, self._most_responses(job)), np.int16)
        out = self._responses[: n_rows * job.width].reshape(n_rows, job.width)
        frames = self.search.frames
        pixels = self.search.targets.pixels
        order = job.level.order
        shift = (len(pixels) // min(n_rows, _BUCKETS)).bit_length()

        def work(start: int, stop: int) -> None:
            starts = np.zeros((stop - start >> shift) + 2, np.int32)
            bounds = np.empty((len(slices), 2), np.int32)
            responses.count_by_frame(slices, order, start, stop, shift, starts, bounds)
            listed = np.empty((starts[-1], 3), np.int32)
            responses.list_by_frame(slices, order, first_row, start, shift, starts, bounds, listed)
            responses.respond(frames, pixels, listed, job.features, out)

        self._threads.run(work, self._threads.one_each(len(pixels), out.size // 4))
        return out

    def _most_responses(self, job: _Job) -> int:
        return min(self._batch_bytes // 2, len(job.level.order) * job.width)

    def _score(self, job: _Job, entries: Array, slices: Array, row_starts: Array) -> None:
        targets = self.search.targets
        first_row = int(row_starts[0])
        n_rows = int(row_starts[-1]) - first_row
        found = self._respond(job, slices, first_row, n_rows)
        row_stats = np.empty(n_rows, np.int32)

        def work(start: int, stop: int) -> None:
            scratch = screening.scratch_for(targets.n_strata, job.n_bins, job.width, row_stats)
            arrays = entries[start:stop], job.slices, targets.stats, found
            screening.score_nodes(_arrays(job.level), *arrays, first_row, job.rule, job.out, scratch)

        self._threads.run(work, self._threads.item_edges(row_starts[:-1] - first_row, n_rows, job.width // 4))

    def _score_in_pieces(self, job: _Job, entry: Array, slices: Array, most_rows: int) -> None:
        """For one node that is too large to hold: fix its thresholds, and then add up its histograms."""
        targets = self.search.targets
        level = _arrays(job.level)
        first_row = int(slices["first_row"][0])
        n_rows = int(slices["n_rows"].sum())
        row_stats = np.empty(most_rows, np.int32)
        new_scratch = partial(screening.scratch_for, targets.n_strata, job.n_bins, job.width, row_stats)
        whole = new_scratch()
        pivot_rows = first_row + (2 * np.arange(job.n_bins) + 1) * n_rows // (2 * job.n_bins)
        pivots = slices[np.searchsorted(slices["first_row"], pivot_rows, "right") - 1]
        pivots = _cut(pivots, pivot_rows, pivot_rows + 1)
        screening.set_thresholds(self._respond(job, pivots, 0, job.n_bins), whole)
        sums = whole[1:3]  # histograms and their totals
        for each in sums:
            each[...] = 0

        def count(piece: Array, found: Array, counted: list[Any], start: int, stop: int) -> None:
            share = _cut(piece, start, stop)
            share["first_row"] += start
            scratch = whole[0], *new_scratch()[1:]
            screening.count_piece(level, entry["node"][0], share, targets.stats, found, scratch)
            counted.append(scratch[1:3])

        for start in range(first_row, first_row + n_rows, most_rows):
            piece = _cut(slices, start, start + most_rows)
            size = int(piece["n_rows"].sum())
            counted: list[Any] = []
            work = partial(count, piece, self._respond(job, piece, 0, size), counted)
            self._threads.run(work, self._threads.one_each(size, size * job.width))
            for share in counted:
                for total, part in zip(sums, share, strict=True):
                    total += part
        screening.judge_node(level, entry, slices, job.rule, job.out, whole)

    def keep_best(self, splits: Splits, count: int) -> None:
        splits.gains[np.argsort(-splits.gains, kind="stable")[count:]] = 0

    def split(self, level: Level, splits: Splits) -> Level:
        search = self.search
        targets = search.targets
        sides = self._mark_sides(level, splits)
        depth = level.depth + 1
        fewest_runs = 1 if targets.gain == Gain.NEWTON else 2
        rule = fewest_runs, 2 * search.min_weight if depth < search.max_depth else 2**62
        rights = np.empty(len(level.runs), np.int32), np.empty_like(level.totals)
        sums = np.zeros((len(level.open_nodes) + 1, children.COUNTS.itemsize // 4), np.int32)
        counts = sums.view(children.COUNTS)[:, 0]
        positions = level.runs["position"].take(level.open_nodes["first_run"])
        edges = self._threads.item_edges(positions, len(level.order))
        arrays = _arrays(level), splits.gains, targets.stats, sides, rule, rights, counts[1:]
        self._threads.run(partial(children.count_children, *arrays), edges)

        n_splits, n_open, n_runs, n_samples = children.add_up(sums)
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
        parents = _arrays(level), tree, splits.nodes, sides, rule, valuing, rights
        self._threads.run(partial(children.write_children, *parents, counts, _arrays(below)), edges)
        return below

    def _mark_sides(self, level: Level, splits: Splits) -> Array:
        """(samples,) uint8: 1 for each sample of a split node that goes right."""
        frames = self.search.frames
        pixels = self.search.targets.pixels.view(np.int32)
        sides = np.empty(len(self.search.targets), np.uint8)
        node_of = np.empty(len(sides), np.int32)

        def work(start: int, stop: int) -> None:
            children.note_nodes(_arrays(level), splits.gains, node_of, start, stop)
            arrays = pixels, node_of, splits.nodes.view(np.int32), scattered.new_scratch(), sides
            scattered.mark_sides(frames, *arrays, start, stop)

        self._threads.run(work, self._threads.one_each(len(sides), len(level.order)))
        return sides


def _batches(row_starts: Array, most_rows: int) -> Iterator[tuple[int, int]]:
    """Ranges of entries that have at most `most_rows` rows together, or else single entries."""
    start = 0
    while start < len(row_starts) - 1:
        stop = max(start + 1, int(row_starts.searchsorted(row_starts[start] + most_rows, "right")) - 1)
        yield start, stop
        start = stop


def _cut(slices: Array, start: Array | int, stop: Array | int) -> Array:
    """The same slices with only rows `start` to `stop`, numbered from zero. Some may be left empty."""
    first_rows = slices["first_row"].astype(np.int64)
    skipped = np.clip(start - first_rows, 0, slices["n_rows"])
    cut = slices.copy()
    cut["n_rows"] = np.clip(stop - first_rows, 0, slices["n_rows"]) - skipped
    cut["position"] += skipped * slices["stride"] * (cut["n_rows"] > 0)
    cut["first_row"] = np.cumsum(cut["n_rows"]) - cut["n_rows"]
    return cut
