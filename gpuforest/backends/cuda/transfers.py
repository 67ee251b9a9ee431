"""Copies between the host and the card that overlap with kernels.

Only page-locked ("pinned") host memory can be copied while the card computes, so every copy here
passes through a pinned buffer, which is kept for the next one.
"""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from gpuforest.backends.exchange import aligned_copy
from gpuforest.core.arrays import Array, DeviceArray

Work = Callable[..., tuple[DeviceArray, ...]]


class PinnedBuffer:
    """Page-locked host memory that grows to the largest array asked of it."""

    def __init__(self, cupy: ModuleType) -> None:
        self._cupy = cupy
        self._bytes = np.empty(0, np.uint8)

    def shaped_like(self, array: Any) -> Array:
        if len(self._bytes) < array.nbytes:
            memory = self._cupy.cuda.alloc_pinned_memory(array.nbytes)
            self._bytes = np.frombuffer(memory, np.uint8, array.nbytes)
        return self._bytes[: array.nbytes].view(array.dtype).reshape(array.shape)


class CupyLane:
    """A stream on which a piece goes up, is worked on, and has its results brought down."""

    def __init__(self, cupy: ModuleType, device: Any) -> None:
        self._cupy = cupy
        self._device = device
        with device:
            self._stream = cupy.cuda.Stream()
        self._buffers: list[PinnedBuffer] = []
        self._results: list[Array] = []
        self._in_use: Any = None  # device arrays that queued work still needs

    def start(self, work: Work, piece: tuple[Array, ...]) -> None:
        with self._device, self._stream:
            if self._in_use is not None:  # work abandoned on an error may still be using the buffers
                self._stream.synchronize()
            inputs = self._in_use = [self._cupy.empty(array.shape, array.dtype) for array in piece]
            for slot, (array, on_device) in enumerate(zip(piece, inputs, strict=True)):
                staged = self._pinned(slot, array)
                staged[...] = array
                on_device.set(staged, self._stream)
            outputs = [self._cupy.ascontiguousarray(output) for output in work(*inputs)]
            self._in_use = inputs, outputs
            self._results = [self._pinned(slot, output) for slot, output in enumerate(outputs, len(piece))]
            for output, result in zip(outputs, self._results, strict=True):
                output.get(self._stream, out=result, blocking=False)

    def finish(self) -> tuple[Array, ...]:
        self._stream.synchronize()
        self._in_use = None
        return tuple(map(aligned_copy, self._results))

    def _pinned(self, slot: int, like: Any) -> Array:
        if slot == len(self._buffers):
            self._buffers.append(PinnedBuffer(self._cupy))
        return self._buffers[slot].shaped_like(like)


class UploadSlot:
    """A pinned buffer and a device buffer, with the events that say when each may be written again."""

    def __init__(self, cupy: ModuleType) -> None:
        self._cupy = cupy
        # An ordinary stream would wait for the default stream's kernels, and so overlap with nothing.
        self._copy_stream = cupy.cuda.Stream(non_blocking=True)
        self._staging = PinnedBuffer(cupy)
        self._on_device: DeviceArray = None
        self._copied = cupy.cuda.Event(disable_timing=True)
        self._consumed = cupy.cuda.Event(disable_timing=True)

    def fill(self, array: Array) -> DeviceArray:
        """Start to upload `array`. Kernels launched on the current stream from now on wait for it."""
        self._copied.synchronize()
        if self._on_device is None or len(self._on_device) < array.nbytes:
            self.empty()
            self._on_device = self._cupy.empty((max(array.nbytes, 1),), np.uint8)
            self.release()  # the pool may hand out memory that this stream's earlier kernels still use
        staged = self._staging.shaped_like(array)
        staged[...] = array
        on_device = self._on_device[: array.nbytes].view(array.dtype).reshape(array.shape)
        self._copy_stream.wait_event(self._consumed)
        on_device.set(staged, self._copy_stream)
        self._copy_stream.record(self._copied)
        self._cupy.cuda.get_current_stream().wait_event(self._copied)
        return on_device

    def release(self) -> None:
        """Let the next upload begin once the kernels now on the current stream have run."""
        self._cupy.cuda.get_current_stream().record(self._consumed)

    def empty(self) -> None:
        """Give the device buffer back to the pool, once nothing uses it."""
        self._consumed.synchronize()
        self._on_device = None
