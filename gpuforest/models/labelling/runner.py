"""Taking raw frames to a device, converting their unit there, and bringing the results back."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import starmap
from typing import Any

import numpy as np

from gpuforest.backends.base import Backend
from gpuforest.backends.exchange import aligned, new_aligned
from gpuforest.core.arrays import DeviceArray
from gpuforest.data.depth.checks import watch_stack
from gpuforest.data.depth.units import UnitCheck
from gpuforest.models.labelling.frames import Conversion

_PIECE_PIXELS = 1 << 22  # a stack goes to the device in pieces, so that copies overlap with the work
_KEPT_REPLAYS = 16  # each holds a frame's working memory on a GPU

# What runs on the device: from (N, H, W) uint16 frames, and any further arrays, to its results.
Work = Callable[..., tuple[DeviceArray, ...]]
Replays = Callable[[Work, float | None], Work]  # from work and a conversion's scale


def _converting(backend: Backend, work: Work, scale: float | None) -> Work:
    """`work` on raw frames. If they need a `scale`, the count that would show a wrong one comes last."""

    def convert_and_work(*piece: DeviceArray) -> tuple[DeviceArray, ...]:
        stored, *others = map(backend.xp.ascontiguousarray, piece)
        if scale is None:
            return work(stored, *others)
        frames, balance = backend.convert_depth(stored, scale)
        return *work(frames, *others), balance

    return convert_and_work


def new_replays(backend: Backend) -> Replays:
    return lru_cache(_KEPT_REPLAYS)(lambda work, scale: backend.replayable(_converting(backend, work, scale)))


@dataclass(frozen=True)
class FrameRunner:
    backend: Backend
    unit_m: float | None  # of the raw frames; None for integer millimetres or float metres
    resolution_m: float  # the unit that the work is given
    unit_check: UnitCheck | None
    origin: str = "depth"  # for its warning
    replays: Replays | None = None  # for single frames from the host, if the work allows it

    def conversion(self, stored: Any) -> Conversion:
        return Conversion(stored.dtype, self.unit_m, self.resolution_m)

    def check_median(self, frame: Any) -> None:
        """Frames on a GPU are not checked, as that would make the caller wait."""
        if self.unit_check and not self.unit_check.is_done and isinstance(frame, np.ndarray):
            self.conversion(frame).check_median(frame, self.unit_check, self.origin)

    def per_pixel(self, work: Work, inputs: tuple[Any, ...], pixel_bytes: int) -> list[Any]:
        """`work`'s results for what `as_inputs` gave. A stack goes in pieces that fit the working memory."""
        frames = inputs[0]
        shape = frames.shape[-2:]
        stacks = [each[None] if frames.ndim == 2 else each for each in inputs]
        stack = stacks[0]
        is_on_host = isinstance(stack, np.ndarray)
        most_pixels = self.backend.batch_bytes // (2 * (pixel_bytes + stack.dtype.itemsize - 2))
        if is_on_host:
            most_pixels = min(most_pixels, _PIECE_PIXELS)
        step = max(1, most_pixels // math.prod(shape))
        starts = range(0, max(len(stack), 1), step)
        results = self.run(work, [tuple(each[start : start + step] for each in stacks) for start in starts])
        allocate = new_aligned if is_on_host else self.backend.xp.empty
        for start, parts in zip(starts, results, strict=True):
            self.check_median(stack[start : start + 1])
            if len(starts) == 1:
                outputs = parts
                continue
            if start == 0:
                outputs = tuple(allocate((len(stack), *part.shape[1:]), part.dtype) for part in parts)
            for output, part in zip(outputs, parts, strict=True):
                output[start : start + step] = part
        if self.unit_check and is_on_host and len(stack) > 1:
            watch_stack(stack)
        return [shareable(output if frames.ndim == 3 else output[0]) for output in outputs]

    def run(self, work: Work, pieces: list[tuple[Any, ...]]) -> Iterator[tuple[Any, ...]]:
        """`work`'s results for each piece, on the host or the device as the pieces are.

        A piece holds raw frames and then any further arguments. The frames are converted on the device.
        """
        backend = self.backend
        conversion = self.conversion(pieces[0][0])
        is_on_host = isinstance(pieces[0][0], np.ndarray)
        results = self._unchecked(work, pieces, conversion)
        for piece, outputs in zip(pieces, results, strict=True):
            if conversion.is_needed:
                balance = outputs[-1] if is_on_host else backend.get(outputs[-1])
                if balance[0] < 0:
                    conversion.check_range(piece[0], np if is_on_host else self.backend.xp)
                outputs = outputs[:-1]
            yield outputs

    def warm_up(self, work: Work, piece: tuple[Any, ...]) -> None:
        """The first run compiles, and on a GPU the second is captured as a graph."""
        for _ in range(2):
            list(self._unchecked(work, [piece], self.conversion(piece[0])))

    def _unchecked(
        self, work: Work, pieces: list[tuple[Any, ...]], conversion: Conversion
    ) -> Iterator[tuple[Any, ...]]:
        first = pieces[0][0]
        scale = conversion.scale if conversion.is_needed else None
        readable = ((conversion.readable(stored), *others) for stored, *others in pieces)
        if not isinstance(first, np.ndarray):
            return starmap(_converting(self.backend, work, scale), readable)
        # Beside the work of a stack or a huge frame, launches cost nothing, and a graph's memory is dear.
        if self.replays and len(pieces) == len(first) == 1 and first.size <= _PIECE_PIXELS:
            return starmap(self.replays(work, scale), readable)
        return self.backend.stream(_converting(self.backend, work, scale), readable)


def shareable(result: Any) -> Any:
    """The result, laid out so that PyTorch and JAX can take it without a copy."""
    return aligned(result) if isinstance(result, np.ndarray) else result
