"""Labelling frames from one camera with a model that is already on its device."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from gpuforest import checks
from gpuforest.backends.base import Backend
from gpuforest.backends.layout import FAR, NO_LABEL, DeviceArray, Grid
from gpuforest.data.depth import UnitCheck, has_reading, to_units
from gpuforest.data.images import check_size
from gpuforest.errors import InputError
from gpuforest.labelling.options import LabelOptions, check_centre
from gpuforest.labelling.predictor import Predictor

_PIECE_PIXELS = 1 << 22  # a stack goes to the device in pieces, so that copies overlap with the work
_SMALLEST_RENDERED_PX = 16


def _has_equal_channels(depth: Any) -> bool:
    """Renderers repeat depth in R, G and B. Read as a stack, that would be frames three pixels wide."""
    if depth.shape[-1] not in (3, 4) or min(depth.shape[-3:-1]) < _SMALLEST_RENDERED_PX:
        return False
    red = depth[..., :1]
    return bool(((depth[..., :3] == red) | (red != red)).all())


def as_frames(depth: Any, backend: Backend) -> Any:
    """An (H, W) or (N, H, W) array, left on the host or the GPU where it is."""
    on_gpu = hasattr(depth, "__cuda_array_interface__")
    if on_gpu and backend.xp is np:
        raise InputError(f"depth is on a GPU but the model runs on {backend.name}; use device='cuda'")
    if np.ma.isMaskedArray(depth):
        depth = depth.filled(0)
    try:
        depth = (backend.xp if on_gpu else np).asarray(depth)
    except (ValueError, TypeError) as error:
        raise InputError("depth is not one array; stack its frames, or label them one at a time") from error
    if depth.ndim in (3, 4) and (depth.shape[-1] == 1 or _has_equal_channels(depth)):
        depth = depth[..., 0]
    if depth.ndim not in (2, 3):
        raise InputError(f"depth has shape {depth.shape}; give (height, width) or (frames, height, width)")
    check_size(depth.shape[-2:], "depth")
    return depth


@dataclass(frozen=True)
class Labelling:
    """One frame's answer. The per-class arrays follow the order of `Model.classes`."""

    labels: Any  # (H, W) uint8
    confidence: Any  # (H, W) float32 probability of the likeliest class; 0 where none was worked out
    pixel_counts: Any  # (classes,)
    centres_m: Any  # (classes, 3) mean of each class's points: x right, y down, z forward; NaN if it has none


class Labeller:
    """Labels frames of one size from one camera. Get one from `Model.labeller`; threads may share it.

    Every result is a new array, so it stays valid while later frames are labelled.
    """

    def __init__(
        self,
        predictor: Predictor,
        options: LabelOptions,
        resolution_m: float,
        check_unit: UnitCheck | None = None,
    ) -> None:
        self.check_unit = check_unit or (lambda depth, source: None)
        self.options, self._predictor, self._resolution_m = options, predictor, resolution_m
        self._backend, self._xp = predictor.backend, predictor.backend.xp
        region = options.region
        if region is not None:
            region = self._backend.put(region[:, ::-1] if options.mirrored else region)
        self._region = region
        self._backend.synchronize()  # frames are labelled on other streams than the model went up on

    @property
    def shape(self) -> tuple[int, int]:
        return self.options.shape

    def with_camera(self, focal: float, centre: tuple[float, float] | None = None) -> "Labeller":
        """For another camera's frames of the same size. It shares the buffers, and so needs no warming up."""
        other, centre_px = copy.copy(self), check_centre(centre, self.shape)
        other.options = replace(self.options, focal_px=checks.focal_px(focal), centre_px=centre_px)
        return other

    def warm_up(self) -> None:
        """Compile, and touch this thread's buffers. A camera thread can call it before its first frame."""
        rough = np.random.default_rng(0).integers(500, 4000, (1, *self.shape), np.uint16)
        # CuPy compiles each of its own operations at first use, so a GPU has more than one path to warm.
        for answer in [self._labels] + [self._labels_and_confidence, self._proba] * (self._xp is not np):
            list(self._backend.stream(partial(self._answer, answer), [rough, rough]))

    def __call__(self, depth: Any) -> Any:
        """uint8 class values shaped like `depth`, with 255 where there is no reading or no answer."""
        return self._run(
            self._labels, depth, self._predictor.bytes_per_pixel(self.options.min_confidence > 0)
        )[0]

    def proba(self, depth: Any) -> Any:
        """float32 probabilities, with a last axis for the classes; all zero where there is no answer."""
        return self._run(self._proba, depth, self._predictor.bytes_per_pixel(True))[0]

    def analyse(self, depth: Any) -> Labelling:
        """One frame's labels, with their confidence and each class's pixel count and centre."""
        depth = as_frames(depth, self._backend)
        if depth.ndim != 2:
            raise InputError(f"depth has shape {depth.shape}; analyse takes one frame")
        labels, confidence = self._run(
            self._labels_and_confidence, depth, self._predictor.bytes_per_pixel(True)
        )
        return Labelling(labels, confidence, *self.measure(depth, labels))

    def labels_and_proba(self, depth: Any) -> tuple[Any, Any]:
        """What calling the labeller and `proba` give, from one walk of the trees."""
        labels, proba = self._run(self._labels_and_proba, depth, self._predictor.bytes_per_pixel(True))
        return labels, proba

    def measure(self, depth: Any, labels: Any) -> tuple[Any, Any]:
        """Each class's pixel count and centre in metres, from one frame and its labels."""
        depth, options = as_frames(depth, self._backend), self.options
        xp = np if isinstance(depth, np.ndarray) else self._xp
        if depth.shape[-2:] != self.shape or np.shape(labels) != depth.shape or labels.dtype != np.uint8:
            raise InputError(
                f"depth has shape {depth.shape} and labels {np.shape(labels)}; give a frame of {self.shape}, "
                "and the uint8 labels that this labeller gave for it"
            )
        codes = self._backend.get(self._predictor.codes) if xp is np else self._predictor.codes
        z = to_units(depth, options.unit_m, self._resolution_m, "depth", xp).astype(np.float64)
        (centre_x, centre_y), (height, width) = options.centre_px, self.shape
        flat = labels.reshape(-1).astype(np.intp)
        counts = xp.bincount(flat, minlength=256).take(codes)
        # These sums are of whole numbers, so the order in which a GPU adds them up does not matter.
        terms = z * xp.arange(width), z * xp.arange(height)[:, None], z
        zx, zy, z = (xp.bincount(flat, term.reshape(-1), 256).take(codes) for term in terms)
        x, y = (zx - centre_x * z) / options.focal_px, (zy - centre_y * z) / options.focal_px
        return counts, xp.stack([x, y, z], axis=1) * self._resolution_m / xp.where(
            counts > 0, counts, np.nan
        )[:, None]

    def _labels(self, grid: Grid) -> tuple[DeviceArray]:
        if self.options.min_confidence:
            return self._labels_and_confidence(grid)[:1]
        return (self._predictor.labels(grid),)

    def _labels_and_confidence(self, grid: Grid) -> tuple[DeviceArray, DeviceArray]:
        return self._decide(self._predictor.evidence(grid), grid)

    def _labels_and_proba(self, grid: Grid) -> tuple[DeviceArray, DeviceArray]:
        evidence = self._predictor.evidence(grid)
        return self._decide(evidence, grid)[0], self._normalise(evidence, grid)

    def _decide(self, evidence: DeviceArray, grid: Grid) -> tuple[DeviceArray, DeviceArray]:
        predictor = self._predictor
        confidence = (evidence.max(axis=1) / evidence.sum(axis=1)).astype(np.float32)
        is_unsure = confidence < np.float32(self.options.min_confidence)
        labels = self._xp.where(is_unsure, np.uint8(NO_LABEL), predictor.codes.take(evidence.argmax(axis=1)))
        return predictor.spread(labels, grid, NO_LABEL), predictor.spread(confidence, grid)

    def _proba(self, grid: Grid) -> tuple[DeviceArray]:
        return (self._normalise(self._predictor.evidence(grid), grid),)

    def _normalise(self, evidence: DeviceArray, grid: Grid) -> DeviceArray:
        proba = evidence.astype(np.float32) / evidence.sum(axis=1, keepdims=True).astype(np.float32)
        return self._predictor.spread(proba, grid)

    def _run(self, answer: Callable[[Grid], tuple[Any, ...]], depth: Any, pixel_bytes: int) -> list[Any]:
        depth = as_frames(depth, self._backend)
        if depth.shape[-2:] != self.shape:
            raise InputError(f"depth has shape {depth.shape}, but this labeller takes frames of {self.shape}")
        stack, on_host = depth.reshape(-1, *self.shape), isinstance(depth, np.ndarray)
        xp, work = np if on_host else self._xp, partial(self._answer, answer)
        most_pixels = self._backend.batch_bytes // (2 * pixel_bytes)
        step = max(1, (min(most_pixels, _PIECE_PIXELS) if on_host else most_pixels) // math.prod(self.shape))
        starts = range(0, max(len(stack), 1), step)
        pieces = (self._in_units(stack[i : i + step], xp) for i in starts)
        results = self._backend.stream(work, pieces) if on_host else map(work, pieces)
        if len(starts) == 1:
            (outputs,) = results
        else:
            for start, parts in zip(starts, results, strict=True):
                if start == 0:
                    outputs = tuple(xp.empty((len(stack), *part.shape[1:]), part.dtype) for part in parts)
                for output, part in zip(outputs, parts, strict=True):
                    output[start : start + step] = part
        return [output if depth.ndim == 3 else output[0] for output in outputs]

    def _in_units(self, stored: Any, xp: ModuleType) -> Any:
        frames = to_units(stored, self.options.unit_m, self._resolution_m, "depth", xp)
        if isinstance(frames, np.ndarray):  # on a GPU the check would make the caller wait
            self.check_unit(frames[:1], "depth")
        return frames

    def _answer(self, answer: Callable[[Grid], tuple[Any, ...]], frames: DeviceArray) -> tuple[Any, ...]:
        xp, options, stride = self._xp, self.options, self.options.stride
        if options.mirrored:
            frames = xp.ascontiguousarray(frames[:, :, ::-1])
        inside = self._inside(frames)
        if inside is not None and options.cut_out:
            frames, inside = frames * inside, None
        wanted = None if inside is None else xp.ascontiguousarray(inside[:, ::stride, ::stride])
        outputs = answer(Grid(frames, options.focal_px, stride, wanted))
        if stride > 1:
            outside = ~(has_reading(frames) if inside is None else inside)
            outputs = tuple(self._enlarge(output, outside) for output in outputs)
        if options.mirrored:
            outputs = tuple(xp.ascontiguousarray(output[:, :, ::-1]) for output in outputs)
        return outputs

    def _inside(self, frames: DeviceArray) -> DeviceArray | None:
        """The pixels with a reading in the depth range and the region, or None if neither is set."""
        if self.options.range_m is None and self._region is None:
            return None
        near, far = (round(min(end / self._resolution_m, FAR), 6) for end in self.options.range_m or (0, FAR))
        inside = (frames >= max(math.ceil(near), 1)) & (frames <= min(math.floor(far), FAR - 1))
        return inside if self._region is None else inside & self._region

    def _enlarge(self, output: DeviceArray, outside: DeviceArray) -> DeviceArray:
        """Each answer fills its stride × stride block, except where the block's own pixels get none."""
        for axis, size in ((2, self.shape[1]), (1, self.shape[0])):
            output = output.take(self._xp.arange(size) // self.options.stride, axis=axis)
        blank = output.dtype.type(NO_LABEL if output.dtype == np.uint8 else 0)
        return self._xp.where(outside if output.ndim == 3 else outside[..., None], blank, output)
