"""Labelling frames with trees that are already on their device."""

from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from gpuforest.backends.base import Backend
from gpuforest.backends.layout import Array, Forest, probe_span
from gpuforest.data.depth import to_units
from gpuforest.data.images import check_size
from gpuforest.errors import InputError


def as_frames(depth: Any, backend: Backend) -> tuple[Any, ModuleType]:
    """An (H, W) or (N, H, W) array, left on the host or the GPU where it is, and its array module."""
    xp = backend.array_module(depth)
    if xp is np and hasattr(depth, "__cuda_array_interface__"):
        raise InputError(
            f"depth is on a GPU but the model runs on {backend.name}; use device='cuda', or fetch it"
        )
    if np.ma.isMaskedArray(depth):
        depth = depth.filled(0)
    try:
        depth = xp.asarray(depth)
    except ValueError as error:
        raise InputError("depth is not one array; label frames of different sizes one at a time") from error
    if depth.ndim in (3, 4) and depth.shape[-1] == 1:
        depth = depth[..., 0]
    if depth.ndim not in (2, 3):
        raise InputError(
            f"depth has shape {depth.shape}; it must be (height, width) or (frames, height, width)"
        )
    check_size(depth.shape[-2:], "depth")
    return depth, xp


@dataclass(frozen=True, eq=False)
class Labeller:
    """Labels frames of one size from one camera. Get one from `Model.labeller`; threads may share it."""

    backend: Backend
    forest: Forest
    shape: tuple[int, int]
    focal_px: float
    reach: int
    unit_m: float | None
    resolution_m: float

    def __call__(self, depth: Any) -> Any:
        """uint8 class values shaped like `depth`, with 255 where there is no reading."""
        return self._walk(depth, with_votes=False)[0]

    def votes(self, depth: Any) -> Any:
        """int32 sums of the trees' leaf values, with a last axis for the classes."""
        return self._walk(depth, with_votes=True)[0]

    def proba(self, depth: Any) -> Any:
        """float32 probabilities, with a last axis for the classes; all zero where there is no reading."""
        votes, xp = self._walk(depth, with_votes=True)
        proba = votes.astype(np.float32)
        proba /= xp.maximum(votes.sum(axis=-1, keepdims=True), 1).astype(np.float32)
        return proba

    def _walk(self, depth: Any, with_votes: bool) -> tuple[Any, ModuleType]:
        backend, span = self.backend, probe_span(self.reach, self.focal_px)
        depth, xp = as_frames(depth, backend)
        if depth.shape[-2:] != self.shape:
            raise InputError(
                f"depth has shape {depth.shape}, but this labeller is for frames of {self.shape}"
            )
        stack = depth.reshape(-1, *self.shape)
        classes = (self.forest.n_outputs,) if with_votes else ()

        def walk(frames: Any) -> Any:
            frames = to_units(frames, self.unit_m, self.resolution_m, "depth", xp)
            return backend.label(self.forest, backend.put(frames) if xp is np else frames, span, with_votes)

        if xp is not np:
            return walk(stack).reshape(depth.shape + classes), xp
        frame_bytes = self.shape[0] * self.shape[1] * (2 + (4 * self.forest.n_outputs if with_votes else 1))
        step = max(1, backend.batch_bytes // frame_bytes)
        if len(stack) <= step:
            return backend.get(walk(stack)).reshape(depth.shape + classes), xp
        out: Array = np.empty(stack.shape + classes, np.int32 if with_votes else np.uint8)
        for start in range(0, len(stack), step):
            out[start : start + step] = backend.get(walk(stack[start : start + step]))
        return out.reshape(depth.shape + classes), xp
