"""The CPU's operations on whole images, which make planes and refine labels: buffers, and threads."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gpuforest.backends.coarse import Projection, neighbours_of, step_of
from gpuforest.backends.cpu import coarse, refinement, scene, shape
from gpuforest.backends.cpu.appearance import CpuPicture
from gpuforest.backends.cpu.compiling import LANES, read_only
from gpuforest.backends.cpu.threads import Threads
from gpuforest.backends.exchange import new_aligned
from gpuforest.backends.frames import Frames
from gpuforest.backends.images import Images
from gpuforest.backends.layout import Answer, Decision, Grid
from gpuforest.backends.reference.coarse import project_maps
from gpuforest.backends.refinement import N_PASSES, Refinement
from gpuforest.backends.shape import CELL_PLANES, N_FIELDS, N_SCENE_FIELDS, Optics
from gpuforest.core.arrays import Array
from gpuforest.core.limits import NO_LABEL

_CHEAP_PIXELS = 8  # take about as long as one row of training does, by which `Threads` judges work
_ONE_THREAD = Threads(1)


def _fit_shape(
    box: Array, corner: tuple[int, int], size: tuple[int, int], optics: Optics, found: Array, threads: Threads
) -> tuple[Array, Array]:
    """The cells that a box of depth touches, and their maps.

    The box is at a (left, top) in a frame of a (width, height). The frame's scene is written into `found`.
    """
    side = optics.cell
    column, left = divmod(corner[0], side)
    row, top = divmod(corner[1], side)
    n_rows = -(-(top + box.shape[0]) // side)
    pitch = -(-(left + box.shape[1]) // side) + LANES
    cells = np.zeros((N_FIELDS, n_rows, pitch), np.float32)
    inverse = np.zeros((n_rows + 2 * shape.MARGIN, pitch + 2 * shape.MARGIN), np.float32)
    shape.average_cells(
        read_only(box), left, top, side, cells, inverse, np.zeros((2, pitch * side), np.int32)
    )
    place = tuple(optics), (column, row)
    edges = threads.even_edges(n_rows, box.shape[1] * side // _CHEAP_PIXELS + 1)
    threads.run(partial(shape.fit_cells, cells, inverse, *place), edges)
    whole = -(-size[0] // side), -(-size[1] // side)
    scratch = np.zeros(scene.LATTICE_SHAPE, np.float32), np.empty(n_rows * pitch, np.int32)
    scene.find_scene(cells, *place, whole, *scratch, found)
    maps = np.empty((len(CELL_PLANES), n_rows, pitch), np.uint16)
    shape.write_cell_planes(cells, found, maps)
    return cells, maps


def fit_stored_frame(frames: Frames, number: int, maps: Array, found: Array) -> None:
    focal_px, width, height = frames.cameras[number].item()
    left, top = frames.corners[number].tolist()
    optics = Optics.of(height, width, focal_px)
    _, padded = _fit_shape(frames.box(number), (left, top), (width, height), optics, found, _ONE_THREAD)
    maps[:] = padded[..., :-LANES]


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
        height, width = depth.shape
        found = np.empty(N_SCENE_FIELDS, np.float32)
        cells, maps = _fit_shape(depth, (0, 0), (width, height), optics, found, self._threads)

        def write(top: int, bottom: int) -> None:
            scratch = shape.scratch_for(width, optics.cell)
            shape.write_planes(
                read_only(depth), (cells, maps, found), tuple(optics), slots, planes, scratch, top, bottom
            )

        self._by_rows(write, cells.shape[1], width * optics.cell)

    def fill_appearance_planes(
        self, depth: Array, image: Array, focal_px: float, slots: Array, planes: Array
    ) -> None:
        _, height, width = depth.shape
        edges = self._threads.one_each(height, height * width // _CHEAP_PIXELS)
        for i in range(len(depth)):
            picture = CpuPicture(image[i], focal_px, partial(self._threads.run, edges=edges))
            picture.fill_planes(depth[i], slots, planes[i])

    def project_maps(self, maps: Array, projection: Projection) -> Array:
        return project_maps(maps, projection)

    def enlarge_maps(self, maps: Array, depth: Array, first_slot: int, planes: Array) -> None:
        _, n_maps, rows, columns = maps.shape
        _, height, width = depth.shape
        down = np.array(neighbours_of(np.arange(height), step_of(rows, height), rows), np.int32)
        across = np.array(neighbours_of(np.arange(width), step_of(columns, width), columns), np.int32)

        def enlarge(i: int, start: int, stop: int) -> None:
            wide = np.empty((rows, width), np.int32)
            coarse.enlarge_maps(
                maps[i], read_only(depth[i]), down, across, wide, planes[i, first_slot:], start, stop
            )

        for i in range(len(depth)):
            self._by_rows(partial(enlarge, i), n_maps, height * width // _CHEAP_PIXELS)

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
        winners = np.empty((n_rows, n_columns), np.int64)
        by_rows(partial(refinement.find_winners, cells, evidence, codes, winners))
        return cells[0].reshape(-1), flat, winners.reshape(-1), n_columns
