"""The CPU backend's operations: allocate, share the work out, and call the kernels."""

import threading
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from functools import lru_cache, partial, reduce
from typing import Any

import numpy as np

from gpuforest.backends.arithmetic import softmax_table, xlogx_table
from gpuforest.backends.base import Backend
from gpuforest.backends.cpu import histograms as histogram_kernels
from gpuforest.backends.cpu import labelling, partition, responses, scattered, softmax, walk
from gpuforest.backends.cpu.compiling import HAS_AVX2, HAS_AVX512, LANES
from gpuforest.backends.cpu.threads import Threads
from gpuforest.backends.exchange import new_aligned
from gpuforest.backends.layout import (
    FAR,
    NO_LABEL,
    TILE_ROWS,
    Array,
    Candidates,
    Chunk,
    Criterion,
    Decision,
    Forest,
    Grid,
    Rows,
    Samples,
    Scores,
    Tally,
    probe_span,
)
from gpuforest.parallel import Item, Result, usable_cores

_BAND_PIXELS = 20_000  # larger bands make larger groups, until they outgrow the second-level cache
_BAND_LEAVES = 1 << 22  # bounds the scratch space of a model with very many trees
_LARGEST_BATCH = 512 << 20
_KEPT_SCRATCHES = 4  # the members of a cascade or a combination take turns
_EVERY_PIXEL = np.empty((0, 0), bool)


def _flat(criterion: Criterion) -> tuple[int, int, float, Array]:
    return int(criterion.gain), int(criterion.min_weight), float(criterion.ridge), xlogx_table()


def _words(records: Array) -> Array:
    return np.ascontiguousarray(records).view(np.int32)


def _new_scores(rows: Rows, width: int) -> tuple[Array, Array]:
    return np.empty((rows.n_nodes, width)), np.empty((rows.n_nodes, width), np.int16)


class CpuBackend(Backend):
    name = "cpu"
    keeps_histograms = False

    def __init__(self, threads: int | None = None) -> None:
        self._threads = Threads(threads or usable_cores())
        self._local = threading.local()
        instructions = "AVX-512" if HAS_AVX512 else "AVX2" if HAS_AVX2 else "generic vectors"
        count = self._threads.total
        self.description = f"Numba, {count} thread{'s' * (count > 1)}, {LANES} lanes, {instructions}"

    @property
    def host_threads(self) -> int:
        return self._threads.count

    def side_by_side(
        self, work: Callable[[Item], Result], items: Iterable[Item]
    ) -> AbstractContextManager[Iterator[Result]]:
        return self._threads.side_by_side(work, items)

    def plan_memory(self, sample_bytes: int, frame_bytes: int, budget: int | None, batch_room: int) -> None:
        """A batch reads each frame once, so with many frames only a large one finds them in the cache."""
        self.batch_bytes = min(max(Backend.batch_bytes, min(frame_bytes // 2, _LARGEST_BATCH)), batch_room)

    def respond(self, chunks: Iterable[Chunk], samples: Samples, rows: Rows, candidates: Candidates) -> Array:
        out, chunks, order = np.empty((rows.n_rows, candidates.width), np.int16), list(chunks), samples.order
        shift = (len(order) // min(rows.n_rows, 1 << 14)).bit_length()

        def work(start: int, stop: int) -> None:
            starts = np.zeros((stop - start >> shift) + 2, np.int32)
            bounds = np.empty((len(rows.runs), 2), np.int32)
            responses.count_by_frame(rows.runs, order, start, stop, shift, starts, bounds)
            listed = np.empty((starts[-1], 3), np.int32)
            responses.list_by_frame(rows.runs, order, start, shift, starts, bounds, candidates.first, listed)
            for chunk in chunks:
                arrays = chunk.frames, chunk.depth, samples.pixels, listed, candidates.features, out
                responses.respond(chunk.first, *arrays)

        self._threads.run(work, self._threads.one_each(len(order), out.size // 4))
        return out

    def pick_thresholds(self, responses: Array, rows: Rows, n_bins: int) -> Array:
        thresholds = np.empty((rows.n_nodes, n_bins, responses.shape[1]), np.int16)
        histogram_kernels.pick_thresholds(responses, rows.node_rows, thresholds)
        return thresholds

    def add_histograms(
        self, histograms: Array, responses: Array, thresholds: Array, samples: Samples, rows: Rows
    ) -> None:
        def work(start: int, stop: int) -> None:
            arrays = responses, samples.stats, samples.order, rows.runs, thresholds, histograms
            histogram_kernels.add_histograms(*arrays, np.empty(TILE_ROWS, np.int32), start, stop)

        self._threads.run(work, self._run_edges(rows))

    def score_histograms(
        self, histograms: Array, thresholds: Array, rows: Rows, criterion: Criterion
    ) -> Scores:
        out = _new_scores(rows, thresholds.shape[2])
        histogram_kernels.score_histograms(
            histograms, rows.runs, rows.node_runs, thresholds, _flat(criterion), out
        )
        return Scores(*out)

    def score(
        self, responses: Array, samples: Samples, rows: Rows, n_bins: int, criterion: Criterion
    ) -> Scores:
        width = responses.shape[1]
        out = _new_scores(rows, width)
        arrays = responses, samples.stats, samples.order, rows.runs, rows.node_runs
        shape = int(np.diff(rows.node_runs).max()), samples.stats.shape[1], n_bins, width

        def work(start: int, stop: int) -> None:
            scratch = np.empty(shape[2:], np.int16), np.empty(shape, np.int64), np.empty(TILE_ROWS, np.int32)
            histogram_kernels.score(*arrays, _flat(criterion), out, scratch, start, stop)

        self._threads.run(work, self._threads.item_edges(rows.node_rows[:-1], rows.n_rows, width // 4))
        return Scores(*out)

    def partition(self, chunks: Iterable[Chunk], samples: Samples, rows: Rows, splits: Array) -> Array:
        sides, chunks = np.empty(len(samples.order), np.uint8), list(chunks)

        def mark(start: int, stop: int) -> None:
            node_of = np.full(stop - start + LANES, -1, np.int32)
            partition.note_nodes(samples.order, rows.runs, node_of, start, stop)
            arrays = _words(samples.pixels), node_of, _words(splits), np.empty(LANES, np.int32), sides
            for chunk in chunks:
                scattered.mark_sides(chunk.first, chunk.frames, chunk.depth, *arrays, start, stop)

        self._threads.run(mark, self._threads.one_each(len(sides), rows.n_rows))
        spare = np.empty(rows.n_rows, np.int32)
        n_left = np.empty(len(rows.runs), np.int64)
        work = partial(partition.reorder, samples.order, rows.runs, sides, spare, n_left)
        self._threads.run(work, self._run_edges(rows))
        return n_left

    def totals(self, samples: Samples, rows: Rows) -> Array:
        out = np.empty((len(rows.runs), samples.stats.shape[1]), np.int64)
        work = partial(partition.totals, samples.stats, samples.order, rows.runs, out)
        self._threads.run(work, self._run_edges(rows))
        return out

    def sum_gradients(self, tally: Tally, leaves: Array, n_nodes: int) -> Array:
        n_classes, parts = tally.scores.shape[1], []

        def work(start: int, stop: int) -> None:
            sums, evidence = np.zeros((n_nodes, 2, n_classes), np.int64), np.empty(n_classes, np.int32)
            arrays = tally.scores, tally.labels, tally.weights, leaves, softmax_table(), evidence, sums
            softmax.sum_gradients(*arrays, start, stop)
            parts.append(sums)

        self._threads.run(work, self._threads.one_each(len(leaves), len(leaves)))
        return reduce(np.add, parts)

    def add_scores(self, tally: Tally, leaves: Array, values: Array) -> Array:
        out = np.empty((2, len(leaves)), np.int32)

        def work(start: int, stop: int) -> None:
            evidence = np.empty(values.shape[1], np.int32)
            arrays = tally.scores, tally.labels, leaves, values, softmax_table(), evidence, out
            softmax.add_scores(*arrays, start, stop)

        self._threads.run(work, self._threads.even_edges(len(leaves)))
        return out

    def find_leaves(self, forest: Forest, chunks: Iterable[Chunk], pixels: Array) -> Array:
        leaves = np.empty((forest.n_trees, len(pixels)), np.int32)
        arrays = _words(pixels), _words(forest.nodes), forest.roots, leaves

        def work(chunk: Chunk, start: int, stop: int) -> None:
            scratch = np.empty((3, scattered.BATCH), np.int32)
            scattered.find_leaves(chunk.first, chunk.frames, chunk.depth, *arrays, scratch, start, stop)

        for chunk in chunks:
            start, stop = (
                bisect_left(pixels["frame"], frame)
                for frame in (chunk.first, chunk.first + len(chunk.frames))
            )
            self._threads.run(
                partial(work, chunk), [start + at for at in self._threads.even_edges(stop - start, 4)]
            )
        return leaves

    def label(self, forest: Forest, grid: Grid, with_votes: bool) -> Array:
        return self._label_in_bands(forest, grid, with_votes)

    def _label_in_bands(
        self,
        forest: Forest,
        grid: Grid,
        with_votes: bool,
        after_band: Callable[[tuple[int, slice], Array, Array], None] | None = None,
    ) -> Array:
        """`after_band` gets a band's frame and rows, its labels, and its (trees, pixels) leaves."""
        (_, height, width), (_, n_rows, n_columns) = grid.depth.shape, grid.shape
        labels = np.full(grid.shape, NO_LABEL, np.uint8)
        votes = np.zeros((*grid.shape, forest.n_outputs if with_votes else 0), np.int32)
        # Vector loads read a little past the extra row.
        frame = np.full((height + 2 + LANES, width + 1), FAR, np.uint16)[: height + 2]
        words = forest.nodes.view(np.int32).reshape(-1, 4)
        arrays = words, forest.roots, forest.values, forest.favourite, forest.codes
        span = probe_span(forest.reach, grid.focal_px)
        band_rows = max(1, min(_BAND_PIXELS, _BAND_LEAVES // forest.n_trees) // n_columns)
        n_bands = -(-n_rows // (band_rows * self._threads.count)) * self._threads.count
        edges = [n_rows * band // n_bands for band in range(n_bands + 1)]

        def work(i: int, top: int, bottom: int) -> None:
            scratch = self._walk_scratch(band_rows * n_columns, forest.n_trees, forest.values.shape[1])
            wanted = _EVERY_PIXEL if grid.wanted is None else grid.wanted[i]
            walk.label_band(
                frame, span, grid.stride, wanted, arrays, scratch, labels[i], votes[i], top, bottom
            )
            if after_band:
                after_band((i, slice(top, bottom)), labels[i, top:bottom], scratch[5])

        for i, depth in enumerate(grid.depth):
            walk.pad_frame(depth, frame)
            self._threads.run(partial(work, i), edges)
        return votes if with_votes else labels

    def _run_edges(self, rows: Rows) -> list[int]:
        return self._threads.item_edges(rows.runs["first_row"], rows.n_rows)

    def _walk_scratch(self, *sizes: int) -> Any:
        """Each thread keeps its scratch space from frame to frame."""
        if not hasattr(self._local, "scratch_for"):
            self._local.scratch_for = lru_cache(_KEPT_SCRATCHES)(walk.scratch_for)
        return self._local.scratch_for(*sizes)

    def convert_depth(self, stored: Array, scale: float) -> tuple[Array, Array]:
        depth = np.empty(stored.shape, np.uint16)
        balance = labelling.convert_depth(stored.reshape(-1), scale, depth.reshape(-1))
        return depth, np.array([balance], np.int64)

    def decide(
        self, forest: Forest, grid: Grid, table: Array | None, min_confidence: float, with_proba: bool
    ) -> Decision:
        n_probabilities = forest.n_outputs if with_proba else 0
        confidence = new_aligned(grid.shape, np.float32, np.zeros)
        proba = new_aligned((*grid.shape, n_probabilities), np.float32, np.zeros)

        def decide_band(band: tuple[int, slice], labels: Array, leaves: Array) -> None:
            labelling.decide_band(
                leaves,
                forest.values,
                np.empty(0, np.int32) if table is None else table,
                np.float32(min_confidence),
                np.empty(forest.n_outputs, np.int32),
                labels.reshape(-1),
                confidence[band].reshape(-1),
                proba[band].reshape(labels.size, n_probabilities),
            )

        labels = self._label_in_bands(forest, grid, False, decide_band)
        return Decision(labels, confidence, proba if with_proba else None)

    def sum_classes(self, depth: Array, labels: Array) -> Array:
        sums = np.zeros((NO_LABEL, 4), np.int64)
        labelling.sum_classes(depth, labels, sums)
        return sums
