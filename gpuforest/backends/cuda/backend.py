"""The CUDA backend's operations: launch geometry, arguments and memory."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from itertools import cycle

import numpy as np

from gpuforest.backends.arithmetic import softmax_table
from gpuforest.backends.base import SMALLEST_BATCH, Backend
from gpuforest.backends.cuda.bodies import CudaBodies
from gpuforest.backends.cuda.driver import CupyDriver
from gpuforest.backends.cuda.frames import CudaFrames
from gpuforest.backends.cuda.graphs import Recorder, Replay
from gpuforest.backends.cuda.images import CudaImages
from gpuforest.backends.cuda.labelling import LabellingKernels
from gpuforest.backends.cuda.launching import WARP, Launcher
from gpuforest.backends.cuda.planes import PlaneMaker
from gpuforest.backends.cuda.room import LARGEST_CHUNK, FrameRoom, Sizes
from gpuforest.backends.cuda.splitter import CudaSplitter
from gpuforest.backends.cuda.tables import bytes_for_one_pass
from gpuforest.backends.frames import Frames
from gpuforest.backends.layout import PIXEL, SCORE_STEP, Decision, Forest, Grid, Tree
from gpuforest.backends.levels import Search, Splitter
from gpuforest.backends.samples import Draw, Samples
from gpuforest.core.arrays import Array, DeviceArray
from gpuforest.core.errors import DeviceMemoryError

_LARGEST_BATCH = 4 << 30
_TILE_SAMPLES = 2048  # that one warp sorts
_SPREAD_SUMS = 1 << 16  # few sums are kept in several copies, so that threads do not all queue at them


class CudaBackend(Backend):
    """Results do not depend on `block_threads`, a multiple of 32 up to 256."""

    name = "cuda"
    shard_samples = 2**31  # a tree takes seconds, and every part would send frames that do not fit again

    def __init__(self, driver: CupyDriver, block_threads: int = 256) -> None:
        self.driver = driver
        self.xp = driver.xp
        self.description = driver.description
        self.batch_bytes = max(min(driver.free_bytes() // 4, _LARGEST_BATCH), SMALLEST_BATCH)
        self.chunk_bytes: int | None = None  # makes frames pass in chunks where no memory is planned
        self._planned: tuple[int, int | None] | None = None  # the samples' bytes, and the budget
        self._last_tree: tuple[Array | None, DeviceArray] = None, None
        self._local = threading.local()
        self._recorder = Recorder(self.xp)
        self._launcher = Launcher(driver, block_threads)
        self.images = CudaImages(self._launcher)
        self.bodies = CudaBodies(self._launcher)
        self._labelling = LabellingKernels(self._launcher)

    def put(self, array: Array) -> DeviceArray:
        return self._launcher.put(array)

    def get(self, array: DeviceArray) -> Array:
        return self.driver.download(array)

    def get_nodes(self, nodes: DeviceArray) -> Array:
        """A tree is walked as soon as it is grown, so it stays until then."""
        on_host = super().get_nodes(nodes)
        self._last_tree = on_host, nodes
        return on_host

    def put_nodes(self, nodes: Array) -> DeviceArray:
        on_host, on_card = self._last_tree
        self._last_tree = None, None
        return on_card if nodes is on_host else self.put(nodes)

    def put_frames(self, frames: Frames) -> CudaFrames:
        """They get what is spare if `plan_memory` has just been called. Otherwise `chunk_bytes` decides."""
        planned = self._planned
        self._planned = None
        sizes = Sizes.of(frames)
        if planned is None:
            room = FrameRoom(self.chunk_bytes or LARGEST_CHUNK, keeps_planes=self.chunk_bytes is None)
        else:
            sample_bytes, budget = planned
            room = FrameRoom.of(sizes, self.check_room(sample_bytes, sizes.least_bytes, budget))
            self.batch_bytes = min(room.batch_bytes, _LARGEST_BATCH)
        return CudaFrames(PlaneMaker(frames, self, self._launcher), self._launcher, sizes, room)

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

    def replayable(self, work: Callable[..., tuple[DeviceArray, ...]]) -> Replay:
        return Replay(self._recorder, work, lambda *piece: next(self.stream(work, [piece])))

    def check_room(self, sample_bytes: int, frame_bytes: int, budget: int | None) -> int:
        free = min(self.driver.free_bytes(), budget or 2**62)
        if free < (least := sample_bytes + frame_bytes + 8 * SMALLEST_BATCH):
            raise DeviceMemoryError(
                f"the GPU has {free >> 20:,} MB to use, and this job needs at least "
                f"{(least >> 20) + 1:,} MB, of which {sample_bytes >> 20:,} MB are for its samples"
            )
        return free - sample_bytes

    def plan_memory(self, sample_bytes: int, frame_bytes: int, budget: int | None, batch_room: int) -> None:
        self._planned = sample_bytes, budget

    def memory_limit(self, budget: int | None) -> AbstractContextManager[None]:
        return self.driver.memory_limit(budget)

    def draw_samples(self, frames: CudaFrames, draw: Draw) -> Samples:
        pixels = self._launcher.new_records(draw.n_samples, PIXEL)
        labels = self.xp.empty((draw.n_samples,), np.uint8)
        weights = self.xp.empty((draw.n_samples,), np.int32)
        tables = draw.available, draw.wanted, draw.places, draw.spans, draw.weights, draw.class_of
        drawing = np.uint64(draw.key), draw.wanted.shape[1], *map(self.put, tables)
        for chunk, stored in frames.with_labels():
            args = *chunk, stored, *drawing, pixels, labels, weights
            self._launcher.launch("draw_samples", chunk.end_frame - chunk.first_frame, WARP, 1024, *args)
        return Samples(pixels, labels, weights)

    def draw_below(self, key: int, count: int, limit: int) -> DeviceArray:
        out = self.xp.empty((count,), np.int32)
        self._launcher.spread("draw_below", count, np.uint64(key), count, limit, out)
        return out

    def _spread_sums(self, shape: tuple[int, int]) -> DeviceArray:
        return self.xp.zeros((min(max(_SPREAD_SUMS // (shape[0] * shape[1]), 1), 256), *shape), np.int64)

    def add_at(self, indices: DeviceArray, amounts: DeviceArray, size: int) -> DeviceArray:
        sums = self._spread_sums((size, amounts.shape[1]))
        self._launcher.spread("add_at", len(indices), indices, amounts, len(indices), *sums.shape, sums)
        return sums.sum(axis=0)

    def sort_by_stratum(self, strata: DeviceArray, n_strata: int) -> tuple[DeviceArray, DeviceArray]:
        n_tiles = -(-len(strata) // _TILE_SAMPLES)
        counts = self.xp.empty((n_strata, n_tiles), np.int32)
        order = self.xp.empty((len(strata),), np.int32)
        args = strata, len(strata), n_strata, _TILE_SAMPLES, counts
        self._launcher.launch("count_strata", n_tiles, WARP, 1024, *args)
        ends = self.xp.cumsum(counts.reshape(-1), dtype=np.int32)
        self._launcher.launch("sort_strata", n_tiles, WARP, 1024, *args, ends, order)
        return order, counts.sum(axis=1, dtype=np.int64)

    def splitter(self, search: Search) -> Splitter:
        self.batch_bytes = search.frames.make_room(bytes_for_one_pass(search), self.batch_bytes)
        return CudaSplitter(search, self._launcher, self.batch_bytes)

    def respond(self, frames: CudaFrames, pixels: DeviceArray, features: DeviceArray) -> DeviceArray:
        out = self.xp.empty((len(pixels), len(features)), np.int16)
        for chunk in frames:
            args = *chunk, pixels, len(pixels), features, len(features), out
            self._launcher.spread("respond", len(pixels) * len(features), *args)
        return out

    def find_leaves(self, frames: CudaFrames, pixels: DeviceArray, tree: Tree) -> DeviceArray:
        leaves = self.xp.empty((len(pixels),), np.int32)
        frames.visit_samples("find_leaves", len(pixels), pixels, len(pixels), tree.nodes, leaves)
        return leaves

    def sum_gradients(
        self, samples: Samples, scores: DeviceArray, leaves: DeviceArray, n_nodes: int
    ) -> DeviceArray:
        sums = self._spread_sums((n_nodes, 2 * scores.shape[1]))
        args = scores, samples.labels, samples.weights, leaves, *scores.shape, self.constant(softmax_table)
        self._launcher.spread("sum_gradients", len(samples), *args, len(sums), n_nodes, sums)
        return sums.sum(axis=0)

    def add_scores(
        self, samples: Samples, scores: DeviceArray, leaves: DeviceArray, values: DeviceArray
    ) -> DeviceArray:
        out = self.xp.empty((3, len(samples)), np.int32)
        args = scores, samples.labels, samples.weights, samples.unit, leaves, values, *scores.shape
        self._launcher.spread("add_scores", len(samples), *args, self.constant(softmax_table), out)
        return out

    def _launch_by_column(self, name: str, tree: Tree, n_columns: int, *args: object) -> None:
        starts = self.put(np.array(tree.level_starts, np.int32))
        threads = self._launcher.block_threads
        self._launcher.launch(name, n_columns, threads, 0, tree.nodes, starts, len(starts) - 1, *args)

    def sum_upwards(self, tree: Tree, sums: DeviceArray) -> None:
        self._launch_by_column("sum_upwards", tree, sums.shape[1], sums)

    def newton_steps(self, tree: Tree, sums: DeviceArray, ridge: float, learning_rate: float) -> DeviceArray:
        steps = self.xp.zeros((len(sums), sums.shape[1] // 2), np.float64)
        values = self.xp.empty(steps.shape, np.int16)
        args = sums, np.float64(ridge), np.float64(learning_rate / SCORE_STEP), steps, values
        self._launch_by_column("newton_steps", tree, steps.shape[1], *args)
        return values

    def label(self, forest: Forest, grid: Grid, with_votes: bool) -> DeviceArray:
        return self._labelling.label(forest, grid, with_votes)

    def convert_depth(self, stored: DeviceArray, scale: float) -> tuple[DeviceArray, DeviceArray]:
        return self._labelling.convert_depth(stored, scale)

    def decide(
        self, forest: Forest, grid: Grid, table: DeviceArray | None, min_confidence: float, with_proba: bool
    ) -> Decision:
        return self._labelling.decide(forest, grid, table, min_confidence, with_proba)

    def sum_classes(self, depth: DeviceArray, labels: DeviceArray) -> DeviceArray:
        return self._labelling.sum_classes(depth, labels)
