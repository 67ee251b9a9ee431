"""Launching the kernels that take a raw frame to its results. None of them makes the host wait."""

import math

import numpy as np

from gpuforest.backends.cuda.launching import SHARED_BYTES, WARP, Launcher
from gpuforest.backends.layout import STORED_TYPES, Answer, Decision, Forest, Grid, probe_span
from gpuforest.core.arrays import DeviceArray
from gpuforest.core.limits import NO_LABEL

_MOST_THREADS = 128  # in a block of `label_frames`, whose threads end at very different times

# These are the kernels' own constants.
_LABEL_PATCH_WIDTH = 8
_MOST_VOTES_IN_REGISTERS = 32
_CONVERTED_PER_THREAD = 8
_SUM_PATCH_HEIGHT = 8


class LabellingKernels:
    """`Backend` says what each operation gives. Results do not depend on `block_threads`."""

    def __init__(self, launcher: Launcher) -> None:
        self._driver = launcher.driver
        self._xp = launcher.xp
        self._block_threads = min(launcher.block_threads, _MOST_THREADS)
        # A kernel needs an array for each pointer, even one that it will not follow.
        self._no_bytes = self._xp.empty((0,), np.uint8)
        self._no_integers = self._xp.empty((0,), np.int32)
        self._no_floats = self._xp.empty((0,), np.float32)

    def convert_depth(self, stored: DeviceArray, scale: float) -> tuple[DeviceArray, DeviceArray]:
        depth = self._xp.empty(stored.shape, np.uint16)
        balance = self._xp.zeros((1,), np.int64)
        if n_pixels := math.prod(stored.shape):
            stored_type = np.int32(STORED_TYPES.index(stored.dtype))
            stored_bytes = stored.reshape(-1).view(np.uint8)
            args = stored_bytes, stored_type, np.int64(n_pixels), np.float64(scale), depth, balance
            blocks = -(-n_pixels // (_CONVERTED_PER_THREAD * self._block_threads))
            self._driver.launch("convert_depth", blocks, self._block_threads, 0, args)
        return depth, balance

    def label(self, forest: Forest, grid: Grid, with_votes: bool) -> DeviceArray:
        if with_votes:
            votes = self._xp.empty((*grid.shape, forest.n_outputs), np.int32)
            self._walk(forest, grid, Answer.VOTES, votes=votes)
            return votes
        labels = self._xp.empty(grid.shape, np.uint8)
        self._walk(forest, grid, Answer.LABELS, labels=labels)
        return labels

    def decide(
        self, forest: Forest, grid: Grid, table: DeviceArray | None, min_confidence: float, with_proba: bool
    ) -> Decision:
        labels = self._xp.empty(grid.shape, np.uint8)
        confidence = self._xp.empty(grid.shape, np.float32)
        proba = self._xp.empty((*grid.shape, forest.n_outputs), np.float32) if with_proba else None
        answer = Answer.PROBABILITIES if with_proba else Answer.CONFIDENCE
        self._walk(forest, grid, answer, table, min_confidence, labels, confidence=confidence, proba=proba)
        return Decision(labels, confidence, proba)

    def sum_classes(self, depth: DeviceArray, labels: DeviceArray) -> DeviceArray:
        n_frames, height, width = depth.shape
        sums = self._xp.zeros((NO_LABEL, 4), np.int64)
        if n_patches := n_frames * -(-width // WARP) * -(-height // _SUM_PATCH_HEIGHT):
            args = depth, labels, np.int32(n_frames), np.int32(width), np.int32(height), sums
            blocks = -(-n_patches * WARP // self._block_threads)
            self._driver.launch("sum_classes", blocks, self._block_threads, 0, args)
        return sums

    def _walk(
        self,
        forest: Forest,
        grid: Grid,
        answer: Answer,
        table: DeviceArray | None = None,
        min_confidence: float = 0.0,
        labels: DeviceArray | None = None,
        votes: DeviceArray | None = None,
        confidence: DeviceArray | None = None,
        proba: DeviceArray | None = None,
    ) -> None:
        """Launch `label_frames`, to fill the arrays that `answer` names."""
        _, height, width = grid.depth.shape
        n_frames, n_rows, n_columns = grid.shape
        threads = self._block_threads
        shared_per_thread = 0
        if forest.n_outputs > _MOST_VOTES_IN_REGISTERS or answer != Answer.LABELS:
            shared_per_thread = 4 * forest.values.shape[1]  # an int32 for each padded output
            threads = min(threads, SHARED_BYTES // shared_per_thread // WARP * WARP)
        patch_height = threads // _LABEL_PATCH_WIDTH
        blocks = n_frames * -(-n_columns // _LABEL_PATCH_WIDTH) * -(-n_rows // patch_height)
        if not blocks:
            return
        args = (
            grid.stack,
            np.int32(grid.stack.shape[1]),
            np.int32(width),
            np.int32(height),
            np.int32(probe_span(forest.reach, grid.focal_px)),
            np.int32(grid.stride),
            np.int32(grid.picks is not None),
            self._no_integers if grid.picks is None else grid.picks,
            np.int32(grid.wanted is not None),
            self._no_bytes if grid.wanted is None else grid.wanted.view(np.uint8),
            forest.nodes,
            forest.roots,
            np.int32(forest.n_trees),
            forest.values,
            np.int32(forest.values.shape[1] // 8),
            forest.codes,
            np.int32(forest.n_outputs),
            np.int32(table is not None),
            self._no_integers if table is None else table,
            np.int32(answer),
            np.float32(min_confidence),
            self._no_bytes if labels is None else labels,
            self._no_integers if votes is None else votes,
            self._no_floats if confidence is None else confidence,
            self._no_floats if proba is None else proba,
        )
        self._driver.launch("label_frames", blocks, threads, shared_per_thread * threads, args)
