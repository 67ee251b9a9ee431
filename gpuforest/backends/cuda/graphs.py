"""Work from the host and back as one CUDA graph, which costs the host one launch and one wait."""

import threading
from collections.abc import Callable, Hashable
from contextlib import suppress
from types import ModuleType
from typing import Any

from gpuforest.backends.cuda.transfers import PinnedBuffer, Work
from gpuforest.backends.exchange import aligned_copy
from gpuforest.core.arrays import Array, DeviceArray


class Recorder:
    """Captures one card's graphs, one at a time.

    They share a stream for that because CuPy's pool gives memory back only to the stream that took it.
    """

    def __init__(self, cupy: ModuleType) -> None:
        self.cupy = cupy
        self.device = cupy.cuda.Device()
        # Any thread's use of the default stream would spoil a capture on an ordinary one.
        self._stream = cupy.cuda.Stream(non_blocking=True)
        self._lock = threading.Lock()

    def capture(self, queue: Callable[[], None]) -> tuple[Any, list[Any]]:
        """The graph of what `queue` puts on the current stream, and the memory that must outlive it.

        A graph holds addresses and not arrays, so even its temporaries must not go back to the pool. The
        user's allocator is passed over, as one that is ordered by streams would become part of the graph.
        """
        pool = self.cupy.get_default_memory_pool()
        memory = []

        def allocate(n_bytes: int) -> Any:
            memory.append(pool.malloc(n_bytes))
            return memory[-1]

        with self._lock, self._stream, self.cupy.cuda.using_allocator(allocate):
            self._stream.begin_capture()
            try:
                queue()
            except BaseException:
                with suppress(RuntimeError):  # the first error is the one that says why
                    self._stream.end_capture()
                raise
            return self._stream.end_capture(), memory


class _Graph:
    """The uploads, the work and the downloads for arrays of fixed shapes. One thread uses it at a time."""

    def __init__(self, recorder: Recorder, work: Work, piece: tuple[Array, ...]) -> None:
        self._cupy = cupy = recorder.cupy
        self._stream = cupy.cuda.Stream(non_blocking=True)
        self._inputs = [PinnedBuffer(cupy).shaped_like(array) for array in piece]
        self._outputs: list[Array] = []
        self._graph, self._memory = recorder.capture(lambda: self._queue(work))

    def _queue(self, work: Work) -> None:
        """`set` and `get` refuse to be captured, since they cannot know that the host's array will last."""
        cupy = self._cupy
        runtime = cupy.cuda.runtime
        stream = cupy.cuda.get_current_stream().ptr
        inputs: list[DeviceArray] = [cupy.empty(staged.shape, staged.dtype) for staged in self._inputs]
        for staged, on_device in zip(self._inputs, inputs, strict=True):
            if staged.size:
                places = on_device.data.ptr, staged.ctypes.data
                runtime.memcpyAsync(*places, staged.nbytes, runtime.memcpyHostToDevice, stream)
        for on_device in map(cupy.ascontiguousarray, work(*inputs)):
            staged = PinnedBuffer(cupy).shaped_like(on_device)
            self._outputs.append(staged)
            if staged.size:
                places = staged.ctypes.data, on_device.data.ptr
                runtime.memcpyAsync(*places, staged.nbytes, runtime.memcpyDeviceToHost, stream)

    def __call__(self, piece: tuple[Array, ...]) -> tuple[Array, ...]:
        for staged, array in zip(self._inputs, piece, strict=True):
            staged[...] = array
        try:
            self._graph.launch(self._stream)
        finally:  # even after Ctrl-C, the memory may be given up only when the card is done with it
            self._stream.synchronize()
        return tuple(map(aligned_copy, self._outputs))


class Replay:
    """What `Backend.replayable` gives. Threads that call it at the same moment each get a graph.

    The first call with each set of shapes is `run_plainly`. That compiles the kernels and uploads their
    tables, which a capture cannot, and spares work that is never repeated the cost of a capture.
    """

    def __init__(self, recorder: Recorder, work: Work, run_plainly: Callable[..., tuple[Array, ...]]) -> None:
        self._recorder = recorder
        self._work = work  # which also keeps the model that the graphs read
        self._run_plainly = run_plainly
        self._idle: dict[Hashable, list[_Graph]] = {}

    def __call__(self, *piece: Array) -> tuple[Array, ...]:
        shapes = tuple([(array.shape, array.dtype) for array in piece])
        if (idle := self._idle.get(shapes)) is None:
            results = self._run_plainly(*piece)
            self._idle.setdefault(shapes, [])
            return results
        with self._recorder.device:
            try:
                graph = idle.pop()
            except IndexError:
                graph = _Graph(self._recorder, self._work, piece)
            results = graph(piece)
        idle.append(graph)
        return results
