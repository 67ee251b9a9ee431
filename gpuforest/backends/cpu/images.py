"""The CPU's operations on whole images, which make planes and refine labels: buffers, and threads."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gpuforest.backends.appearance import Picture, fill_planes
from gpuforest.backends.cpu import boxes, refinement, scene, shape
from gpuforest.backends.cpu.compiling import LANES
from gpuforest.backends.cpu.threads import Threads
from gpuforest.backends.exchange import new_aligned
from gpuforest.backends.images import Images
from gpuforest.backends.layout import Answer, Decision, Grid
from gpuforest.backends.refinement import N_PASSES, Refinement
from gpuforest.backends.shape import N_FIELDS, N_SCENE_FIELDS, Optics
from gpuforest.core.arrays import Array
from gpuforest.core.limits import NO_LABEL

_CHEAP_PIXELS = 8  # take about as long as one row of training does, by which `Threads` judges work


class CpuImages(Images):
    def __init__(self, threads: Threads) -> None:
        self._threads = threads

    def _by_rows(self, work: Callable[[int, int], None], n_rows: int, row_pixels: int) -> None:
        self._threads.run(work, self._threads.even_edges(n_rows, row_pixels // _CHEAP_PIXELS + 1))

    def fill_shape_planes(self, depth: Array, focal_px: float, slots: Array, planes: Array) -> None:
        optics = Optics.of(depth.shape[1], depth.shape[2], focal_px)
        for frame, own in zip(depth, planes, strict=True):
            self._fill_frame(frame, optics, slots, own)

    def _fill_frame(self, depth: Array, optics: Optics, slots: Array, planes: Array) -> None:
        width = depth.shape[1]
        n_rows, n_columns = (-(-size // optics.cell) for size in depth.shape)
        cells = np.zeros((N_FIELDS, n_rows, n_columns + LANES), np.float32)
        inverse = np.zeros((n_rows + 2 * shape.MARGIN, n_columns + 2 * shape.MARGIN + LANES), np.float32)
        found = np.empty(N_SCENE_FIELDS, np.float32)
        camera = tuple(optics)

        def write(top: int, bottom: int) -> None:
            scratch = np.zeros((N_FIELDS + 3, width), np.float32)
            shape.write_planes(depth, cells, found, camera, slots, planes, scratch, top, bottom)

        shape.average_cells(depth, optics.cell, cells, inverse, np.empty((2, width), np.int32), 0, n_rows)
        self._by_rows(partial(shape.fit_cells, cells, inverse, camera), n_rows, width * optics.cell)
        lattice = np.empty(scene.LATTICE_SHAPE, np.float32)
        scene.find_scene(cells, camera, lattice, np.empty(n_rows * n_columns, np.int32), found)
        self._by_rows(write, n_rows, width * optics.cell)

    def fill_appearance_planes(
        self, depth: Array, image: Array, focal_px: float, slots: Array, planes: Array
    ) -> None:
        fill_planes(Picture(self._box_mean, image, focal_px), depth, slots, planes)

    def _box_mean(self, image: Array, radius: int) -> Array:
        _, height, width = image.shape
        out = np.empty(image.shape, np.uint16)
        across = np.empty((height, width), np.uint16)

        def work(mean: Callable[..., None], source: Array, target: Array, top: int, bottom: int) -> None:
            mean(source, radius, target, np.empty(width, np.int32), top, bottom)

        edges = self._threads.one_each(height, height * width // _CHEAP_PIXELS)
        for frame, own in zip(image, out, strict=True):
            self._threads.run(partial(work, boxes.mean_across, frame, across), edges)
            self._threads.run(partial(work, boxes.mean_down, across, own), edges)
        return out

    def pick_pixels(self, depth: Array, stride: int) -> Array:
        picks = np.empty(Grid(depth, 1, stride).shape, np.int32)
        for frame, own in zip(depth, picks, strict=True):
            refinement.pick_pixels(frame, stride, own)
        return picks

    def refine(
        self, grid: Grid, proba: Array, how: Refinement, codes: Array, min_confidence: float, answer: Answer
    ) -> Decision:
        n_frames, height, width = grid.depth.shape
        n_classes = proba.shape[3]
        has_confidence = answer != Answer.LABELS
        has_proba = answer == Answer.PROBABILITIES
        labels = np.full(grid.depth.shape, NO_LABEL, np.uint8)
        confidence = new_aligned((n_frames, height, width * has_confidence), np.float32, np.zeros)
        out = new_aligned((n_frames, height, width, n_classes * has_proba), np.float32, np.zeros)
        between = (
            refinement.places_between(height, grid.stride),
            refinement.places_between(width, grid.stride),
        )
        rule = how.share, codes, np.float32(min_confidence)

        def enlarge(i: int, smoothed: tuple[Any, ...], top: int, bottom: int) -> None:
            results = labels[i], confidence[i], out[i]
            refinement.enlarge(grid.depth[i], (*smoothed, *between), rule, results, top, bottom)

        for i in range(n_frames):
            self._by_rows(partial(enlarge, i, self._smooth(grid, i, proba[i], how, codes)), height, width)
        return Decision(labels, confidence if has_confidence else None, out if has_proba else None)

    def _smooth(self, grid: Grid, i: int, proba: Array, how: Refinement, codes: Array) -> tuple[Any, ...]:
        """One frame's cells, as `enlarge` takes them: depths, smoothed evidence, labels and columns."""
        assert grid.picks is not None
        n_rows, n_columns, n_classes = proba.shape
        by_rows = partial(self._by_rows, n_rows=n_rows, row_pixels=2 * n_columns)
        cells = np.empty((2, n_rows, n_columns), np.int32)
        evidence, spare = np.empty((2, *proba.shape), np.uint16)
        start = grid.depth[i].reshape(-1), grid.picks[i], proba, grid.stride, how.span
        by_rows(partial(refinement.start_cells, *start, cells, evidence))
        flat, spare = evidence.reshape(-1, n_classes), spare.reshape(-1, n_classes)
        n_passes = min(int(cells[1].max()).bit_length(), N_PASSES)  # any others would change nothing
        for shift in reversed(range(n_passes)):
            by_rows(partial(refinement.smooth, cells, flat, spare, False, shift, how.radius >> shift))
            by_rows(partial(refinement.smooth, cells, spare, flat, True, shift, how.radius >> shift))
        winners = np.empty((n_rows, n_columns), np.uint8)
        by_rows(partial(refinement.find_winners, cells, evidence, codes, winners))
        return cells[0].reshape(-1), flat, winners.reshape(-1), n_columns
