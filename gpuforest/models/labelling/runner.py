"""Taking raw frames to a device, converting their unit there, and bringing the results back."""

import math
from collections.abc import Callable, Iterator, Sequence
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
Replays = Callable[[Work, float | None], Work]  # from the arguments of `_converting`
Arrays = tuple[Any, ...]

_conversion = lru_cache(Conversion)


def _converting(backend: Backend, work: Work, scale: float | None) -> Work:
    """`work` on raw frames. If they need a `scale`, the count that would show a wrong unit comes last."""

    def convert_and_work(*piece: DeviceArray) -> Arrays:
        stored, *others = map(backend.xp.ascontiguousarray, piece)
        if scale is None:
            return work(stored, *others)
        frames, balance = backend.convert_depth(stored, scale)
        return *work(frames, *others), balance

    return convert_and_work


def new_replays(backend: Backend) -> Replays:
    return lru_cache(_KEPT_REPLAYS)(lambda *key: backend.replayable(_converting(backend, *key)))


@dataclass(frozen=True)
class FrameRunner:
    backend: Backend
    unit_m: float | None  # of the raw frames; None for integer millimetres or float metres
    resolution_m: float  # the unit that the work is given
    unit_check: UnitCheck | None
    origin: str = "depth"  # for its warning
    replays: Replays | None = None  # for single frames from the host, if the work allows it

    def conversion(self, stored: Any) -> Conversion:
        return _conversion(stored.dtype, self.unit_m, self.resolution_m)

    def check_median(self, frame: Any) -> None:
        """Frames on a GPU are not checked, as that would make the caller wait."""
        if self.unit_check and not self.unit_check.is_done and isinstance(frame, np.ndarray):
            self.conversion(frame).check_median(frame, self.unit_check, self.origin)

    def per_pixel(self, work: Work, inputs: Arrays, pixel_bytes: int) -> Sequence[Any]:
        """`work`'s results for a frame or a stack, which goes in pieces that fit the working memory."""
        stack = inputs[0]
        if stack.ndim == 2:
            outputs = self.run(work, tuple([each[None] for each in inputs]))
            self.check_median(stack)
            return [output[0] for output in outputs]
        is_on_host = isinstance(stack, np.ndarray)
        most_pixels = self.backend.batch_bytes // (2 * (pixel_bytes + stack.dtype.itemsize - 2))
        if is_on_host:
            most_pixels = min(most_pixels, _PIECE_PIXELS)
        step = max(1, most_pixels // math.prod(stack.shape[1:]))
        starts = range(0, max(len(stack), 1), step)
        pieces = [tuple(each[start : start + step] for each in inputs) for start in starts]
        conversion = self.conversion(stack)
        allocate = new_aligned if is_on_host else self.backend.xp.empty
        for start, piece, parts in zip(starts, pieces, self._in_turn(work, pieces, conversion), strict=True):
            parts = self._checked(parts, piece[0], conversion)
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
        return outputs

    def run(self, work: Work, piece: Arrays) -> Arrays:
        """`work`'s results for raw frames and any further arguments, on the side where those are."""
        conversion = self.conversion(piece[0])
        return self._checked(self._unchecked(work, piece, conversion), piece[0], conversion)

    def warm_up(self, work: Work, piece: Arrays) -> None:
        """The first run compiles, and on a GPU the second is captured as a graph."""
        for _ in range(2):
            self._unchecked(work, piece, self.conversion(piece[0]))

    def _unchecked(self, work: Work, piece: Arrays, conversion: Conversion) -> Arrays:
        stored = piece[0]
        # Beside the work of a stack or a huge frame, launches cost nothing, and a graph's memory is dear.
        if (
            self.replays
            and isinstance(stored, np.ndarray)
            and len(stored) == 1
            and stored.size <= _PIECE_PIXELS
        ):
            return self.replays(work, conversion.needed_scale)(conversion.readable(stored), *piece[1:])
        return next(self._in_turn(work, [piece], conversion))

    def _in_turn(self, work: Work, pieces: list[Arrays], conversion: Conversion) -> Iterator[Arrays]:
        work = _converting(self.backend, work, conversion.needed_scale)
        readable = ((conversion.readable(stored), *others) for stored, *others in pieces)
        is_on_host = isinstance(pieces[0][0], np.ndarray)
        return self.backend.stream(work, readable) if is_on_host else starmap(work, readable)

    def _checked(self, outputs: Arrays, stored: Any, conversion: Conversion) -> Arrays:
        """Without the count that `_converting` adds. Raises InputError if that shows a wrong unit."""
        if not conversion.is_needed:
            return outputs
        is_on_host = isinstance(stored, np.ndarray)
        balance = outputs[-1] if is_on_host else self.backend.get(outputs[-1])
        if balance[0] < 0:
            conversion.check_range(stored, np if is_on_host else self.backend.xp)
        return outputs[:-1]


def shareable(result: Any) -> Any:
    """The result, laid out so that PyTorch and JAX can take it without a copy."""
    return aligned(result) if isinstance(result, np.ndarray) else result
