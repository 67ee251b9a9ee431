"""The CUDA backend's operations: launch geometry, arguments and memory."""

import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from gpuforest.backends.arithmetic import softmax_table, xlogx_table
from gpuforest.backends.base import SMALLEST_BATCH, Backend
from gpuforest.backends.cuda.driver import Driver
from gpuforest.backends.cuda.labelling import LabellingKernels
from gpuforest.backends.layout import (
    RUN,
    TILE_ROWS,
    Array,
    Candidates,
    Chunk,
    Criterion,
    Decision,
    DeviceArray,
    Forest,
    Grid,
    Ranking,
    Rows,
    Samples,
    Scores,
    Tally,
    count_within,
)
from gpuforest.errors import DeviceError

WARP = 32
TILE = np.dtype([*RUN.descr, ("run", "<i4")])
PLACED = np.dtype([("gain", "<f8"), ("candidate", "<i4"), ("threshold", "<i4")])

_SHARED_BYTES = 48 << 10  # what every card gives a block without being asked
_LARGEST_BATCH = 4 << 30


@dataclass(frozen=True)
class _Tiles:
    records: Array
    on_device: DeviceArray

    def __len__(self) -> int:
        return len(self.records)


def cut_into_tiles(rows: Rows, tile_rows: int) -> Array:
    per_run = -(-rows.runs["n_rows"] // tile_rows)
    run, skipped = np.repeat(np.arange(len(per_run)), per_run), count_within(per_run) * tile_rows
    runs, tiles = rows.runs[run], np.empty(len(run), TILE)
    tiles["run"], tiles["node"], tiles["stride"] = run, runs["node"], runs["stride"]
    tiles["position"], tiles["first_row"] = (
        runs["position"] + skipped * runs["stride"],
        runs["first_row"] + skipped,
    )
    tiles["n_rows"] = np.minimum(runs["n_rows"] - skipped, tile_rows)
    return tiles


class CudaBackend(Backend):
    """Results do not depend on `block_threads`, a multiple of 32, or on `tile_rows`, at most TILE_ROWS."""

    name = "cuda"

    def __init__(self, driver: Driver, block_threads: int = 128, tile_rows: int = TILE_ROWS) -> None:
        self.driver, self.xp, self.description = driver, driver.xp, driver.description
        self._local = threading.local()
        self._block_threads, self._tile_rows = block_threads, tile_rows
        self._tiles_of: WeakKeyDictionary[Rows, _Tiles] = WeakKeyDictionary()
        self.batch_bytes = max(min(driver.free_bytes() // 4, _LARGEST_BATCH), SMALLEST_BATCH)

    def put(self, array: Array) -> DeviceArray:
        """Records go up as rows of bytes."""
        array = np.ascontiguousarray(array)
        if array.dtype.names:
            array = array.view(np.uint8).reshape(len(array), array.dtype.itemsize)
        return self.driver.upload(array)

    def get(self, array: DeviceArray) -> Array:
        return self.driver.download(array)

    def zeros(self, shape: tuple[int, ...], dtype: type[np.generic]) -> DeviceArray:
        return self.xp.zeros(shape, dtype)

    def empty(self, shape: tuple[int, ...], dtype: type[np.generic]) -> DeviceArray:
        return self.xp.empty(shape, dtype)

    def synchronize(self) -> None:
        self.driver.synchronize()

    def stream(
        self, work: Callable[..., tuple[DeviceArray, ...]], pieces: Iterable[tuple[Array, ...]]
    ) -> Iterator[tuple[Array, ...]]:
        """Two lanes take turns, so that one piece is copied while the other is computed."""
        if not hasattr(self._local, "lanes"):
            self._local.lanes = self.driver.new_lane(), self.driver.new_lane()
        busy = None
        for lane, piece in zip(cycle(self._local.lanes), pieces):
            lane.start(work, piece)
            if busy:
                yield busy.finish()
            busy = lane
        if busy:
            yield busy.finish()

    def plan_memory(self, sample_bytes: int, frame_bytes: int, budget: int | None, batch_room: int) -> None:
        free = min(self.driver.free_bytes(), budget or 2**62)
        spare = free - sample_bytes
        if spare < 8 * SMALLEST_BATCH:
            raise DeviceError(
                f"the GPU has {free >> 20:,} MB to use, and the samples alone need "
                f"{(sample_bytes >> 20) + 1:,} MB; lower --pixels, or use --device cpu"
            )
        # Frames that do not fit come in chunks, and the next is uploaded before the last is let go.
        fits = frame_bytes <= spare * 3 // 4
        self.chunk_bytes = frame_bytes if fits else spare // 4
        self.batch_bytes = min((spare - (frame_bytes if fits else spare // 2)) // 3, _LARGEST_BATCH)

    def respond(
        self, chunks: Iterable[Chunk], samples: Samples, rows: Rows, candidates: Candidates
    ) -> DeviceArray:
        tiles, first = self._tiles(rows), self.put(candidates.first)
        responses = self.empty((rows.n_rows, candidates.width), np.int16)
        for chunk in chunks:
            args = tiles.on_device, samples.order, samples.pixels, *_frames(chunk), candidates.features, first
            self._launch("respond", len(tiles), self._block_threads, 0, *args, candidates.width, responses)
        return responses

    def pick_thresholds(self, responses: DeviceArray, rows: Rows, n_bins: int) -> DeviceArray:
        width = responses.shape[1]
        thresholds = self.empty((rows.n_nodes, n_bins, width), np.int16)
        args = responses, self.put(rows.node_rows), rows.n_nodes, n_bins, width, thresholds
        self._spread("pick_thresholds", rows.n_nodes * width, *args, shared_per_thread=4 * n_bins)
        return thresholds

    def add_histograms(
        self,
        histograms: DeviceArray,
        responses: DeviceArray,
        thresholds: DeviceArray,
        samples: Samples,
        rows: Rows,
    ) -> None:
        tiles, (_, n_channels, n_bins, width) = self._tiles(rows), histograms.shape
        args = tiles.on_device, len(tiles), samples.order, samples.stats, n_channels, responses, thresholds
        self._spread(
            "add_histograms",
            len(tiles) * width,
            *args,
            n_bins,
            width,
            histograms,
            shared_per_thread=8 * n_bins,
        )

    def score_histograms(
        self, histograms: DeviceArray, thresholds: DeviceArray, rows: Rows, criterion: Criterion
    ) -> Scores:
        shape = rows.n_nodes, histograms.shape[3]
        scores = Scores(self.empty(shape, np.float64), self.empty(shape, np.int16))
        layout = self.put(rows.runs), self.put(rows.node_runs), rows.n_nodes, *histograms.shape[1:]
        rule = (
            int(criterion.gain),
            np.int64(criterion.min_weight),
            np.float64(criterion.ridge),
            self.constant(xlogx_table),
        )
        args = histograms, *layout, thresholds, *rule, scores.gain, scores.threshold
        self._spread("score_histograms", shape[0] * shape[1], *args)
        return scores

    def rank(self, scores: Scores, n_candidates: int, keep: int) -> Ranking:
        n_nodes, width = scores.gain.shape
        out = self.empty((n_nodes * keep, PLACED.itemsize), np.uint8)
        args = scores.gain, scores.threshold, n_nodes, width, n_candidates, keep, out
        self._spread("rank_candidates", n_nodes * WARP, *args)
        placed = self.get(out).view(PLACED).reshape(n_nodes, keep)
        return Ranking(placed["candidate"], placed["threshold"], placed["gain"])

    def partition(self, chunks: Iterable[Chunk], samples: Samples, rows: Rows, splits: Array) -> Array:
        tiles, device_splits = self._tiles(rows), self.put(splits)
        goes_left, tile_left = self.empty((rows.n_rows,), np.uint8), self.zeros((len(tiles),), np.int32)
        for chunk in chunks:
            args = tiles.on_device, len(tiles), samples.order, samples.pixels, *_frames(chunk), device_splits
            self._spread("mark_sides", len(tiles) * WARP, *args, goes_left, tile_left)

        # The grower needs these counts anyway, so the prefix sums are taken on the host.
        lefts, run = np.append(0, np.cumsum(self.get(tile_left))), tiles.records["run"]
        run_edges = lefts[np.searchsorted(run, np.arange(len(rows.runs) + 1))]
        n_left, lefts_before = np.diff(run_edges), lefts[:-1] - run_edges[run]
        left = rows.runs["position"][run] + lefts_before
        right = tiles.records["position"] + n_left[run] - lefts_before
        destinations = self.put(np.stack([left, right], axis=1).astype(np.int32))
        reordered = samples.order.copy()
        moves = tiles.on_device, len(tiles), destinations, goes_left, samples.order, reordered
        self._spread("reorder", len(tiles) * WARP, *moves)
        samples.order = reordered
        return n_left

    def totals(self, samples: Samples, rows: Rows) -> Array:
        tiles, n_channels = self._tiles(rows), samples.stats.shape[1]
        totals = self.zeros((len(rows.runs), n_channels), np.int64)
        args = tiles.on_device, len(tiles), samples.order, samples.stats, n_channels, totals
        self._spread("sum_runs", len(tiles) * WARP, *args)
        return self.get(totals)

    def sum_gradients(self, tally: Tally, leaves: Array, n_nodes: int) -> Array:
        n_samples, n_classes = tally.scores.shape
        sums = self.zeros((n_nodes, 2, n_classes), np.int64)
        args = tally.scores, tally.labels, tally.weights, self.put(leaves), n_samples, n_classes
        self._spread("sum_gradients", n_samples, *args, self.constant(softmax_table), sums)
        return self.get(sums)

    def add_scores(self, tally: Tally, leaves: Array, values: Array) -> Array:
        n_samples, n_classes = tally.scores.shape
        out = self.empty((2, n_samples), np.int32)
        args = tally.scores, tally.labels, self.put(leaves), self.put(values), n_samples, n_classes
        self._spread("add_scores", n_samples, *args, self.constant(softmax_table), out)
        return self.get(out)

    def find_leaves(self, forest: Forest, chunks: Iterable[Chunk], pixels: Array) -> Array:
        leaves, on_device = self.empty((forest.n_trees, len(pixels)), np.int32), self.put(pixels)
        for chunk in chunks:
            args = on_device, len(pixels), *_frames(chunk), forest.nodes, forest.roots, forest.n_trees, leaves
            self._spread("find_leaves", len(pixels), *args)
        return self.get(leaves)

    def label(self, forest: Forest, grid: Grid, with_votes: bool) -> DeviceArray:
        return self._labelling.label(forest, grid, with_votes)

    def _tiles(self, rows: Rows) -> _Tiles:
        if rows not in self._tiles_of:
            records = cut_into_tiles(rows, self._tile_rows)
            self._tiles_of[rows] = _Tiles(records, self.put(records))
        return self._tiles_of[rows]

    def _threads_for(self, shared_per_thread: int) -> int:
        return min(self._block_threads, _SHARED_BYTES // max(shared_per_thread, 1) // WARP * WARP)

    def _spread(self, name: str, n_threads: int, *args: Any, shared_per_thread: int = 0) -> None:
        """Launch at least `n_threads`, in the largest blocks that shared memory allows."""
        threads = self._threads_for(shared_per_thread)
        self._launch(name, -(-n_threads // threads), threads, shared_per_thread * threads, *args)

    def _launch(self, name: str, blocks: int, threads: int, shared_bytes: int, *args: Any) -> None:
        """CuPy would pass a Python int as 64 bits, where the kernels take `int`."""
        if blocks:
            packed = [np.int32(arg) if isinstance(arg, int) else arg for arg in args]
            self.driver.launch(name, blocks, threads, shared_bytes, packed)

    @cached_property
    def _labelling(self) -> LabellingKernels:
        return LabellingKernels(self.driver, self._block_threads)

    def convert_depth(self, stored: DeviceArray, scale: float) -> tuple[DeviceArray, DeviceArray]:
        return self._labelling.convert_depth(stored, scale)

    def decide(
        self, forest: Forest, grid: Grid, table: DeviceArray | None, min_confidence: float, with_proba: bool
    ) -> Decision:
        return self._labelling.decide(forest, grid, table, min_confidence, with_proba)

    def sum_classes(self, depth: DeviceArray, labels: DeviceArray) -> DeviceArray:
        return self._labelling.sum_classes(depth, labels)


def _frames(chunk: Chunk) -> tuple[int, int, DeviceArray, DeviceArray]:
    return chunk.first, len(chunk.frames), chunk.frames, chunk.depth
