"""The CPU backend's operations: allocate, share the work out, and call the kernels."""

import math
import operator
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from functools import lru_cache, partial, reduce
from typing import Any

import numpy as np

from gpuforest.backends.arithmetic import softmax_table
from gpuforest.backends.base import Backend
from gpuforest.backends.cpu import boosting, children, draws, labelling, responses, scans, scattered, walk
from gpuforest.backends.cpu.bodies import CpuBodies
from gpuforest.backends.cpu.compiling import HAS_AVX2, HAS_AVX512, LANES
from gpuforest.backends.cpu.images import CpuImages, fit_stored_frame
from gpuforest.backends.cpu.screening import SLICE
from gpuforest.backends.cpu.splitter import CpuSplitter
from gpuforest.backends.cpu.threads import Threads
from gpuforest.backends.exchange import new_aligned
from gpuforest.backends.frames import Frames, HostFrames
from gpuforest.backends.host import HostBackend
from gpuforest.backends.layout import PIXEL, SCORE_STEP, Decision, Forest, Grid, Tree, probe_span
from gpuforest.backends.levels import Search, Splitter
from gpuforest.backends.samples import Draw, Samples
from gpuforest.core.arrays import Array
from gpuforest.core.limits import NO_LABEL
from gpuforest.core.parallel import Item, Result, usable_cores

_BAND_PIXELS = 20_000  # larger bands make larger groups, until they outgrow the second-level cache
_BAND_LEAVES = 1 << 22  # bounds the scratch space of a model with very many trees
_LARGEST_BATCH = 512 << 20
_MAKING_BYTES = 5  # for each pixel of each plane, while a frame's planes are made
_KEPT_FRAME_VALUES = 1 << 23
_KEPT_SCRATCHES = 4  # the members of a cascade or a combination take turns
_EVERY_PIXEL = np.empty((0, 0), bool)
_NO_PICKS = np.empty((0, 0), np.int32)


def _new_evidence(n_classes: int) -> Array:
    """Scratch space with room on both sides, so that no two threads write to one cache line."""
    return np.empty(n_classes + 32, np.int32)[16:-16]


class CpuBackend(HostBackend):
    name = "cpu"
    scans = scans
    _room = 2**62  # bytes that a memory budget leaves to work in

    def __init__(self, threads: int | None = None) -> None:
        self._threads = Threads(threads or usable_cores())
        self._local = threading.local()
        self.images = CpuImages(self._threads)
        self.bodies = CpuBodies(self._threads)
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
        self.batch_bytes = min(max(Backend.batch_bytes, min(frame_bytes // 3, _LARGEST_BATCH)), batch_room)
        self._room = batch_room

    def put_frames(self, frames: Frames) -> HostFrames:
        return super().put_frames(frames.whole())

    def fit_stored_frame(self, frames: Frames, number: int, maps: Array, scene: Array) -> None:
        fit_stored_frame(frames, number, maps, scene)

    def _fill_all_maps(self, frames: Frames, made: HostFrames) -> None:
        """Threads take whole frames: as many at once as there is room for."""
        n_pixels = (frames.cameras["width"].astype(np.int64) * frames.cameras["height"]).max()
        n_at_once = max(self._room // int(n_pixels * frames.first_coarse * _MAKING_BYTES), 1)
        edges = self._threads.item_edges(frames.maps["offset"], frames.n_map_values)
        if n_at_once < self._threads.count:
            edges = [len(frames.records) * i // n_at_once for i in range(n_at_once + 1)]
        self._threads.run(partial(CpuBackend(1)._fill_maps, frames, made), edges)

    def draw_samples(self, frames: HostFrames, draw: Draw) -> Samples:
        count = draw.n_samples
        out = np.empty(count, PIXEL), np.empty(count, np.uint8), np.empty(count, np.int32)
        stored = frames.records, frames.depth, frames.labels
        quotas = draw.available, draw.wanted, draw.places
        drawing = np.uint64(draw.key), *quotas, draw.spans, draw.weights, draw.class_of

        def work(start: int, stop: int) -> None:
            scratch = np.empty((3, draw.wanted.shape[1]), np.int64)
            draws.draw_samples(stored, drawing, out, scratch, start, stop)

        self._threads.run(work, self._threads.item_edges(draw.places[:-1], count, 4))
        return Samples(*out)

    def draw_below(self, key: int, count: int, limit: int) -> Array:
        out = np.empty(count, np.int32)
        self._threads.run(
            partial(draws.draw_below, np.uint64(key), limit, out), self._threads.one_each(count, count // 8)
        )
        return out

    def add_at(self, indices: Array, amounts: Array, size: int) -> Array:
        return self._sum_over_threads(
            partial(children.add_at, indices, amounts), len(indices), (size, amounts.shape[1])
        )

    def _sum_over_threads(
        self, add: Callable[[Array, int, int], None], count: int, shape: tuple[int, ...]
    ) -> Array:
        """`add(sums, start, stop)` adds a range of `count` items to int64 sums. Each thread has its own."""
        parts = []

        def work(start: int, stop: int) -> None:
            parts.append(sums := np.zeros(shape, np.int64))
            add(sums, start, stop)

        self._threads.run(work, self._threads.one_each(count, count // 4))
        return reduce(operator.iadd, parts) if parts else np.zeros(shape, np.int64)

    def sort_by_stratum(self, strata: Array, n_strata: int) -> tuple[Array, Array]:
        edges = self._threads.one_each(len(strata), len(strata) // 8)
        order = np.empty(len(strata), np.int32)
        counts = np.zeros((len(edges) - 1, NO_LABEL + 1), np.int64)  # wide, so threads share no cache line

        def count(start: int, stop: int) -> None:
            children.count_strata(strata, counts[edges.index(start)], start, stop)

        def place(start: int, stop: int) -> None:
            children.sort_strata(strata, places[edges.index(start)], order, start, stop)

        self._threads.run(count, edges)
        places = np.ascontiguousarray(counts.T.cumsum().reshape(counts.T.shape).T - counts)
        self._threads.run(place, edges)
        return order, counts.sum(axis=0)[:n_strata]

    def splitter(self, search: Search) -> Splitter:
        return CpuSplitter(search, self._threads, self.batch_bytes)

    def respond(self, frames: HostFrames, pixels: Array, features: Array) -> Array:
        count = len(pixels)
        out = np.empty((count, len(features)), np.int16)
        every = np.array([(0, 0, 1, 0, count)], SLICE), np.arange(count, dtype=np.int32)
        scratch = responses.scratch_for(self._threads.total, 1, count)
        self._threads.lead(responses.respond, frames, pixels, *every, features, scratch, out)
        return out

    def find_leaves(self, frames: HostFrames, pixels: Array, tree: Tree) -> Array:
        leaves = np.empty(len(pixels), np.int32)
        arrays = frames, pixels.view(np.int32), tree.nodes.view(np.int32), leaves

        def work(start: int, stop: int) -> None:
            scattered.find_leaves(*arrays, scattered.new_scratch(), start, stop)

        self._threads.run(work, self._threads.even_edges(len(pixels), 4))
        return leaves

    def sum_gradients(self, samples: Samples, scores: Array, leaves: Array, n_nodes: int) -> Array:
        n_classes = scores.shape[1]

        def add(sums: Array, start: int, stop: int) -> None:
            arrays = scores, samples.labels, samples.weights, leaves, softmax_table()
            boosting.sum_gradients(*arrays, _new_evidence(n_classes), sums, start, stop)

        return self._sum_over_threads(add, len(leaves), (n_nodes, 2, n_classes)).reshape(n_nodes, -1)

    def add_scores(self, samples: Samples, scores: Array, leaves: Array, values: Array) -> Array:
        out = np.empty((3, len(leaves)), np.int32)

        def work(start: int, stop: int) -> None:
            arrays = scores, samples.labels, samples.weights, samples.unit, leaves, values, softmax_table()
            boosting.add_scores(*arrays, _new_evidence(scores.shape[1]), out, start, stop)

        self._threads.run(work, self._threads.even_edges(len(leaves)))
        return out

    def sum_upwards(self, tree: Tree, sums: Array) -> None:
        boosting.sum_upwards(tree.nodes, sums)

    def newton_steps(self, tree: Tree, sums: Array, ridge: float, learning_rate: float) -> Array:
        steps = np.zeros((len(sums), sums.shape[1] // 2))
        values = np.empty(steps.shape, np.int16)
        boosting.newton_steps(tree.nodes, sums, float(ridge), learning_rate / SCORE_STEP, steps, values)
        return values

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
        _, n_rows, n_columns = grid.shape
        labels = np.full(grid.shape, NO_LABEL, np.uint8)
        votes = np.zeros((*grid.shape, forest.n_outputs if with_votes else 0), np.int32)
        shape = grid.stack.shape[1:]
        is_small = math.prod(shape) <= _KEPT_FRAME_VALUES
        frame = self._kept(walk.new_frame, *shape) if is_small else walk.new_frame(*shape)
        words = forest.nodes.view(np.int32).reshape(-1, 4)
        arrays = words, forest.roots, forest.values, forest.favourite, forest.codes
        span = probe_span(forest.reach, grid.focal_px)
        band_rows = max(1, min(_BAND_PIXELS, _BAND_LEAVES // forest.n_trees) // n_columns)
        n_bands = -(-n_rows // (band_rows * self._threads.count)) * self._threads.count
        edges = [n_rows * band // n_bands for band in range(n_bands + 1)]

        def work(i: int, top: int, bottom: int) -> None:
            scratch = self._kept(
                walk.scratch_for, band_rows * n_columns, forest.n_trees, forest.values.shape[1]
            )
            wanted = _EVERY_PIXEL if grid.wanted is None else grid.wanted[i]
            picks = _NO_PICKS if grid.picks is None else grid.picks[i]
            walk.label_band(
                frame, span, grid.stride, picks, wanted, arrays, scratch, labels[i], votes[i], top, bottom
            )
            if after_band:
                after_band((i, slice(top, bottom)), labels[i, top:bottom], scratch[5])

        for i, planes in enumerate(grid.stack):
            pad = partial(walk.pad_frame, np.ascontiguousarray(planes), frame)
            self._threads.run(pad, self._threads.one_each(planes.shape[1], planes.size // 256))
            self._threads.run(partial(work, i), edges)
        return votes if with_votes else labels

    def _kept(self, allocate: Callable[..., Any], *sizes: int) -> Any:
        """Each thread keeps its scratch space from frame to frame, as fresh pages are slow to fault in."""
        kept = vars(self._local)
        if allocate.__name__ not in kept:
            kept[allocate.__name__] = lru_cache(_KEPT_SCRATCHES)(allocate)
        return kept[allocate.__name__](*sizes)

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
                forest.n_outputs,
                np.empty(0, np.int32) if table is None else table,
                np.float32(min_confidence),
                np.empty(forest.values.shape[1], np.int32),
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
