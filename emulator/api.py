"""CUDA's runtime and driver calls, under the names and with the arguments that CuPy gives them.

A call that is not here reaches the real runtime, which says that there is no driver.
"""

import threading
import time
from collections.abc import Callable
from itertools import count
from typing import Any

from cupy_backends.cuda.api import runtime
from cupy_backends.cuda.api.runtime import CUDARuntimeError

from emulator.card import CAPTURE_INVALIDATED, CAPTURE_UNSUPPORTED, Card, refuse
from emulator.kernels import DEFAULT_SHARED_BYTES, MAX_SHARED_BYTES, Kernel
from emulator.streams import Capture, Event, Stream, has_passed, merge

NAME = "Emulated card"
# CUDA's own numbers
_INVALID_DEVICE, _ILLEGAL_STATE, _NOT_READY = 101, 401, 600
_CAPTURE_UNMATCHED, _CAPTURE_UNJOINED, _CAPTURE_ISOLATION, _CAPTURED_EVENT = 903, 904, 905, 907
_MAX_THREADS, _STATIC_SHARED_BYTES, _MAX_DYNAMIC_SHARED_BYTES = 0, 1, 8
_PROPERTIES = {  # an H100's: each one's number among the attributes, and its value
    "major": (75, 9),
    "minor": (76, 0),
    "multiProcessorCount": (16, 132),
    "warpSize": (10, 32),
    "maxThreadsPerBlock": (1, 1024),
    "maxThreadsPerMultiProcessor": (39, 2048),
    "sharedMemPerBlock": (8, DEFAULT_SHARED_BYTES),
    "sharedMemPerBlockOptin": (97, MAX_SHARED_BYTES),
    "l2CacheSize": (38, 50 << 20),
    "unifiedAddressing": (41, 1),
    "canMapHostMemory": (19, 1),
}
_QUERIES_UNTIL_DONE = 1000  # so that a loop that polls ends


class Api:
    def __init__(self, card: Card) -> None:
        self.card = card
        self.thread = threading.local()  # `launching` is a RawKernel's source and arguments
        self.on_new_thread: Callable[[], object] | None = None
        self._numbers = count(16)
        self._handles: dict[int, Any] = {0: card.queue.default, 1: card.queue.default, 2: Stream(True)}

    def _new(self, thing: Any) -> int:
        handle = next(self._numbers)
        self._handles[handle] = thing
        return handle

    def _destroy(self, handle: int) -> None:
        self._handles.pop(handle, None)

    def _ignore(self, *arguments: int) -> None:
        pass

    streamDestroy = eventDestroy = graphDestroy = graphExecDestroy = moduleUnload = _destroy
    _ensure_context = graphUpload = _ignore

    # The device

    def getDevice(self) -> int:
        """CuPy asks this before it allocates."""
        if self.on_new_thread and not hasattr(self.thread, "is_known"):
            self.thread.is_known = True
            self.on_new_thread()
        return 0

    def setDevice(self, number: int) -> None:
        if number:
            raise CUDARuntimeError(_INVALID_DEVICE)

    def getDeviceCount(self) -> int:
        return 1

    def getDeviceProperties(self, number: int) -> dict[str, Any]:
        self.setDevice(number)
        return {name: value for name, (_, value) in _PROPERTIES.items()} | {
            "name": NAME.encode(),
            "uuid": b"emulated card 00",
            "integrated": int(self.card.is_integrated),
            "totalGlobalMem": self.card.memory_bytes,
        }

    def deviceGetAttribute(self, attribute: int, number: int) -> int:
        return dict(_PROPERTIES.values()).get(attribute, 0)

    def deviceGetPCIBusId(self, number: int) -> str:
        return "0000:00:00.0"

    def driverGetVersion(self) -> int:
        return int(runtime._getLocalRuntimeVersion())

    runtimeGetVersion = driverGetVersion

    def deviceSynchronize(self) -> None:
        for capture in self.card.captures:
            refuse(capture, CAPTURE_UNSUPPORTED)
        self.card.wait(self.card.queue.everything())

    # Memory

    def memGetInfo(self) -> tuple[int, int]:
        return max(self.card.memory_bytes - self.card.memory.used_bytes, 0), self.card.memory_bytes

    def malloc(self, n_bytes: int) -> int:
        return self.card.allocate(n_bytes, is_pinned=False)

    def hostAlloc(self, n_bytes: int, flags: int) -> int:
        return self.card.allocate(n_bytes, is_pinned=True)

    def free(self, address: int) -> None:
        self.card.free(address)

    freeHost = free

    def pointerGetMemoryType(self, address: int) -> int:
        block = self.card.memory.blocks.around(address)
        if not block:
            return int(runtime.memoryTypeUnregistered)
        return int(runtime.memoryTypeHost if block.is_pinned else runtime.memoryTypeDevice)

    def pointerGetAttributes(self, address: int) -> Any:
        kind = self.pointerGetMemoryType(address)
        on_card = address * (kind != runtime.memoryTypeUnregistered)
        return runtime.PointerAttributes(0, on_card, address * (kind != runtime.memoryTypeDevice), kind)

    def memsetAsync(self, address: int, value: int, n_bytes: int, stream: int = 0) -> None:
        if n_bytes:
            self.card.fill(address, value, n_bytes, self._handles[stream])

    memset = memsetAsync

    def memcpyAsync(self, to: int, start: int, n_bytes: int, kind: int, stream: int) -> None:
        if n_bytes:
            self.card.copy(to, start, n_bytes, self._handles[stream])

    def memcpy(self, to: int, start: int, n_bytes: int, kind: int) -> None:
        self.memcpyAsync(to, start, n_bytes, kind, 0)
        if {self.pointerGetMemoryType(to), self.pointerGetMemoryType(start)} != {runtime.memoryTypeDevice}:
            self.streamSynchronize(0)

    # Streams and events

    def streamCreateWithFlags(self, flags: int = 0, priority: int = 0) -> int:
        return self._new(Stream(is_blocking=not flags & runtime.streamNonBlocking))

    streamCreate = streamCreateWithPriority = streamCreateWithFlags

    def streamGetFlags(self, stream: int) -> int:
        return 0 if self._handles[stream].is_blocking else int(runtime.streamNonBlocking)

    def streamSynchronize(self, stream: int) -> None:
        self.card.wait_for_stream(self._handles[stream])

    def streamQuery(self, stream: int) -> int:
        self.streamSynchronize(stream)
        return 0

    def streamWaitEvent(self, handle: int, event_handle: int, flags: int = 0) -> None:
        stream = self._handles[handle]
        event = self._handles[event_handle]
        self.card.check_usable(stream)
        if event.capture and event.capture not in self.card.captures:
            raise CUDARuntimeError(_CAPTURED_EVENT)
        if stream.capture and stream.capture is not event.capture:
            refuse(stream.capture, _CAPTURE_ISOLATION)
        stream.capture = event.capture
        merge(event.capture.clocks.setdefault(stream, {}) if event.capture else stream.clock, event.clock)

    def eventCreateWithFlags(self, flags: int = 0) -> int:
        return self._new(Event())

    eventCreate = eventCreateWithFlags

    def eventRecord(self, event: int, handle: int) -> None:
        stream = self._handles[handle]
        self.card.check_usable(stream)
        clock = stream.capture.clocks[stream] if stream.capture else self.card.queue.place(stream)
        self._handles[event] = Event(dict(clock), stream.capture, time.perf_counter())

    def _uncaptured(self, handle: int) -> Event:
        event: Event = self._handles[handle]
        if event.capture:
            refuse(event.capture, _CAPTURED_EVENT)
        self.card.check_unsafe_call()
        return event

    def eventSynchronize(self, event: int) -> None:
        self.card.wait(self._uncaptured(event).clock)

    def eventQuery(self, handle: int) -> int:
        event = self._uncaptured(handle)
        event.n_queries += 1
        if event.n_queries >= _QUERIES_UNTIL_DONE:
            self.card.queue.run_until(event.clock)
        return 0 if has_passed(event.clock) else _NOT_READY

    def eventElapsedTime(self, first: int, last: int) -> float:
        """Milliseconds on the host between the two records, which say nothing of a card."""
        if self.eventQuery(first) or self.eventQuery(last):
            raise CUDARuntimeError(_NOT_READY)
        return float(self._handles[last].recorded_s - self._handles[first].recorded_s) * 1000

    # Graphs

    def streamBeginCapture(self, handle: int, mode: int = 2) -> None:
        stream = self._handles[handle]
        if stream is self.card.queue.default or stream.capture:
            raise CUDARuntimeError(_ILLEGAL_STATE if stream.capture else CAPTURE_UNSUPPORTED)
        stream.capture = Capture(stream, mode, clocks={stream: {}})
        self.card.captures.append(stream.capture)

    def streamIsCapturing(self, stream: int) -> bool:
        capture = self._handles[stream].capture
        if capture and capture.is_invalid:
            raise RuntimeError("the stream was capturing, but an error has invalidated the capture sequence")
        return capture is not None

    def streamEndCapture(self, handle: int) -> int:
        stream = self._handles[handle]
        capture = stream.capture
        if not capture or capture.origin is not stream:
            raise CUDARuntimeError(_CAPTURE_UNMATCHED if capture else _ILLEGAL_STATE)
        self.card.captures.remove(capture)
        for joined in capture.clocks:
            joined.capture = None
        if capture.is_invalid or not capture.is_joined():
            raise CUDARuntimeError(CAPTURE_INVALIDATED if capture.is_invalid else _CAPTURE_UNJOINED)
        return self._new(capture)

    def graphInstantiate(self, graph: int) -> int:
        return self._new(self._handles[graph])

    def graphLaunch(self, graph: int, stream: int) -> None:
        self._handles[graph].check_memory()
        self.card.submit(self._handles[stream], self._handles[graph].as_work())

    # Kernels

    def moduleLoadData(self, image: bytes) -> int:
        return self._new(image.rstrip(b"\0").decode())

    def moduleGetFunction(self, module: int, name: str) -> int:
        return self._new(Kernel(self._handles[module], name))

    def funcGetAttribute(self, attribute: int, function: int) -> int:
        kernel: Kernel = self._handles[function]
        return {
            _MAX_THREADS: kernel.signature.max_threads,
            _STATIC_SHARED_BYTES: kernel.signature.static_shared_bytes,
            _MAX_DYNAMIC_SHARED_BYTES: kernel.max_dynamic_shared_bytes,
        }.get(attribute, 0)

    def funcSetAttribute(self, function: int, attribute: int, value: int) -> None:
        if attribute == _MAX_DYNAMIC_SHARED_BYTES:
            self._handles[function].max_dynamic_shared_bytes = min(value, MAX_SHARED_BYTES)

    def launchKernel(self, function: int, *numbers: int) -> None:
        kernel: Kernel = self._handles[function]
        x, y, z, block_x, block_y, block_z, shared_bytes, stream, pointers, _ = numbers
        geometry = (x, y, z), (block_x, block_y, block_z), shared_bytes
        kernel.check_limits(*geometry)
        source, arguments = getattr(self.thread, "launching", None) or ("", ())
        if source:
            kernel.check_arguments(arguments, source)
        work = kernel.launch(geometry, pointers, arguments, self.card.memory, self.card.instructions)
        self.card.submit(self._handles[stream], work)
