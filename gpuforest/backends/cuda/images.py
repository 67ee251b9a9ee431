"""Launching the kernels that make planes and refine labels. None of them makes the host wait."""

import math
from functools import partial

import numpy as np

from gpuforest.backends.cuda.launching import Launcher
from gpuforest.backends.images import Images
from gpuforest.backends.layout import Answer, Decision, Grid
from gpuforest.backends.refinement import N_PASSES, Refinement
from gpuforest.backends.shape import N_FIELDS, N_SCENE_FIELDS, Optics
from gpuforest.core.arrays import Array, DeviceArray

# Shared memory, as the kernels lay it out.
_SCENE_SHARED_BYTES = 2560
_PARTNERS_BYTES = 8  # for each thread of `smooth_cells`


class CudaImages(Images):
    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher
        self._xp = launcher.xp

    def fill_shape_planes(
        self, depth: DeviceArray, focal_px: float, slots: Array, planes: DeviceArray
    ) -> None:
        launcher = self._launcher
        n_frames, height, width = depth.shape
        optics = Optics.of(height, width, focal_px)
        cell_shape = Grid(depth, focal_px, optics.cell).shape
        n_cells = math.prod(cell_shape)
        inverse = self._xp.empty(cell_shape, np.float32)
        cells = self._xp.empty((N_FIELDS * n_cells,), np.float32)
        scenes = self._xp.empty((n_frames, N_SCENE_FIELDS), np.float32)
        frames = n_frames, width, height, *optics
        launcher.spread("average_cells", n_cells, *frames, depth, cells, inverse)
        launcher.spread("fit_cells", n_cells, *frames, inverse, cells)
        launcher.launch(
            "find_scene", n_frames, launcher.block_threads, _SCENE_SHARED_BYTES, *frames, cells, scenes
        )
        args = depth, cells, scenes, *slots.tolist(), planes.shape[1], planes
        launcher.spread("write_shape_planes", math.prod(depth.shape), *frames, *args)

    def box_mean(self, image: DeviceArray, radius: int) -> DeviceArray:
        n_frames, height, width = image.shape
        for is_down in (0, 1):
            out = self._xp.empty(image.shape, np.uint16)
            args = image, n_frames, width, height, radius, is_down, out
            self._launcher.spread("box_mean", math.prod(image.shape), *args)
            image = out
        return image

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
        n_values = math.prod(proba.shape)
        frames = n_frames, width, height, grid.stride, n_classes
        cells = xp.empty((*grid.shape, 2), np.uint16)
        evidence = xp.empty(proba.shape, np.uint16)
        spare = xp.empty(proba.shape, np.uint16)
        spread("start_cells", n_values, *frames, grid.depth, grid.picks, proba, how.span, cells, evidence)
        threads = self._launcher.block_threads
        geometry = -(-math.prod(grid.shape) // threads), threads, _PARTNERS_BYTES * threads
        smooth = partial(self._launcher.launch, "smooth_cells", *geometry, *frames, cells)
        for shift in reversed(range(N_PASSES if how.radius else 0)):
            smooth(evidence, 0, shift, how.radius >> shift, spare)
            smooth(spare, 1, shift, how.radius >> shift, evidence)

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
