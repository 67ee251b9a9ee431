"""Launching the kernels that make planes and refine labels. None of them makes the host wait."""

import math

import numpy as np

from gpuforest.backends.appearance import GREY_PLANES, step_px
from gpuforest.backends.coarse import LARGEST_LEVEL, Projection, step_of
from gpuforest.backends.cuda.launching import WARP, Launcher
from gpuforest.backends.images import Images
from gpuforest.backends.layout import Answer, Decision, Grid
from gpuforest.backends.refinement import N_PASSES, Refinement
from gpuforest.backends.shape import N_FIELDS, N_SCENE_FIELDS, Optics
from gpuforest.core.arrays import Array, DeviceArray

# These are the kernels' own constants.
_N_PROPOSALS = 117
_PROPOSALS_IN_BLOCK = 9
_PROPOSALS_SHARED_BYTES = 64 + 16 * _PROPOSALS_IN_BLOCK
_WARP_SUMS_BYTES = 9 * 8
_HEIGHT_BINS = 512
_STRIP = 8
_N_GREY_MEANS = 6  # of the first round, which has two more for the hues
_N_SECOND_MEANS = 4


class CudaImages(Images):
    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher
        self._xp = launcher.xp

    def fill_shape_planes(
        self, depth: DeviceArray, focal_px: float, slots: Array, planes: DeviceArray
    ) -> None:
        n_frames, height, width = depth.shape
        frames = n_frames, width, height, *Optics.of(height, width, focal_px)
        args = depth, *self.find_surfaces(depth, focal_px), *slots.tolist(), planes.shape[1], planes
        self._launcher.spread("write_shape_planes", math.prod(depth.shape), *frames, *args)

    def find_surfaces(self, depth: DeviceArray, focal_px: float) -> tuple[DeviceArray, DeviceArray]:
        """float32 (N × rows × columns × N_FIELDS,) fields of the cells, and (N, N_SCENE_FIELDS) scenes."""
        xp = self._xp
        launch = self._launcher.launch
        threads = self._launcher.block_threads
        n_frames, height, width = depth.shape
        optics = Optics.of(height, width, focal_px)
        frames = n_frames, width, height, *optics
        cells_in_frame = -(-height // optics.cell) * -(-width // optics.cell)
        n_cells = n_frames * cells_in_frame

        inverse = xp.empty((n_cells,), np.float32)
        fields = xp.empty((n_cells * N_FIELDS,), np.float32)
        self._launcher.spread("average_cells", n_cells, *frames, depth, fields, inverse)
        self._launcher.spread("fit_cells", n_cells, *frames, inverse, fields)

        n_inliers = xp.empty((n_frames, _N_PROPOSALS), np.int32)
        scenes = xp.empty((n_frames, N_SCENE_FIELDS), np.float32)
        bins = xp.empty((n_frames, _HEIGHT_BINS), np.int32)
        blocks = n_frames * _N_PROPOSALS // _PROPOSALS_IN_BLOCK
        launch("count_inliers", blocks, threads, _PROPOSALS_SHARED_BYTES, *frames, fields, n_inliers)
        sums_bytes = threads // WARP * _WARP_SUMS_BYTES
        launch("find_planes", n_frames, threads, sums_bytes, *frames, fields, n_inliers, scenes, bins)

        heights = inverse.view(np.int32)  # as the fits are done with it
        blocks = n_frames * -(-cells_in_frame // threads)
        launch("count_heights", blocks, threads, 4 * _HEIGHT_BINS, *frames, fields, scenes, heights, bins)
        launch("find_floor", n_frames, threads, 4 * _HEIGHT_BINS, cells_in_frame, heights, bins, scenes)
        return fields, scenes

    def fill_appearance_planes(
        self, depth: DeviceArray, image: DeviceArray, focal_px: float, slots: Array, planes: DeviceArray
    ) -> None:
        xp = self._xp
        spread = self._launcher.spread
        n_frames, height, width = depth.shape
        n_pixels = math.prod(depth.shape)
        frames = n_frames, width, height, step_px(focal_px)

        def box_means(layers: DeviceArray, is_second: int, n_means: int) -> DeviceArray:
            for is_down, n_strips in enumerate([height * -(-width // _STRIP), width * -(-height // _STRIP)]):
                means = xp.empty((n_means, *depth.shape), np.uint16)
                args = is_second, n_means, is_down, layers, means
                spread("box_means", n_means * n_frames * n_strips, *frames, *args)
                layers = means
            return layers

        images = xp.empty((_N_SECOND_MEANS, *depth.shape), np.uint16)  # the first round has fewer
        picture = xp.ascontiguousarray(image).reshape(-1).view(np.uint8)
        spread("split_colours", n_pixels, *frames, picture, image.shape[3], image.dtype.itemsize, images)
        has_hues = bool(slots[len(GREY_PLANES) :].max() >= 0)
        first = box_means(images, 0, _N_GREY_MEANS + 2 * has_hues)
        spread("find_changes", n_pixels, *frames, first, images)
        second = box_means(images, 1, _N_SECOND_MEANS)
        args = depth, first, second, *slots.tolist(), planes.shape[1], planes
        spread("write_appearance_planes", n_pixels, *frames, *args)

    def project_maps(self, maps: DeviceArray, projection: Projection) -> DeviceArray:
        xp = self._xp
        n_frames, rows, columns, n_channels = maps.shape
        n_planes = projection.weights.shape[1]
        levels = xp.rint((maps - projection.centres) * projection.scales)
        levels = xp.where(xp.isnan(levels), 0.0, levels.clip(-LARGEST_LEVEL, LARGEST_LEVEL))
        projected = xp.empty((n_frames, n_planes, rows, columns), np.uint16)
        args = n_channels, levels.astype(np.int16, order="C"), n_planes, projection.weights, projected
        self._launcher.spread("project_maps", projected.size, n_frames, rows * columns, *args)
        return projected

    def enlarge_maps(
        self, maps: DeviceArray, depth: DeviceArray, first_slot: int, planes: DeviceArray
    ) -> None:
        _, n_maps, rows, columns = maps.shape
        n_frames, height, width = depth.shape
        cells = n_maps, columns, rows, int(step_of(columns, width)), int(step_of(rows, height))
        args = depth, maps, *cells, first_slot, planes.shape[1], planes
        self._launcher.spread("enlarge_maps", depth.size, n_frames, width, height, *args)

    def pick_pixels(self, depth: DeviceArray, stride: int) -> DeviceArray:
        n_frames, height, width = depth.shape
        picks = self._xp.empty(Grid(depth, 1, stride).shape, np.int32)
        self._launcher.spread(
            "pick_pixels", math.prod(picks.shape), n_frames, width, height, stride, depth, picks
        )
        return picks

    def refine(
        self,
        grid: Grid,
        proba: DeviceArray,
        how: Refinement,
        codes: DeviceArray,
        min_confidence: float,
        answer: Answer,
    ) -> Decision:
        xp = self._xp
        spread = self._launcher.spread
        n_frames, height, width = shape = grid.depth.shape
        n_classes = proba.shape[3]
        n_cells = math.prod(grid.shape)
        frames = n_frames, width, height, grid.stride, n_classes
        cells = xp.empty((n_cells, 2), np.uint16)
        evidence = xp.empty((-(-n_classes // 8), n_cells, 8), np.uint16)
        spare = xp.empty(evidence.shape, np.uint16)
        spread("start_cells", n_cells, *frames, grid.depth, grid.picks, proba, how.span, cells, evidence)
        for shift in reversed(range(N_PASSES if how.radius else 0)):
            spread("smooth_cells", n_cells, *frames, cells, evidence, shift, how.radius >> shift, spare)
            evidence, spare = spare, evidence

        has_confidence = answer != Answer.LABELS
        has_proba = answer == Answer.PROBABILITIES
        labels = xp.empty(shape, np.uint8)
        confidence = xp.empty(shape if has_confidence else (0,), np.float32)
        out = xp.empty((*shape, n_classes) if has_proba else (0,), np.float32)
        rule = how.share, codes, int(answer), np.float32(min_confidence)
        spread(
            "enlarge_cells",
            math.prod(shape),
            *frames,
            grid.depth,
            cells,
            evidence,
            *rule,
            labels,
            confidence,
            out,
        )
        return Decision(labels, confidence if has_confidence else None, out if has_proba else None)
