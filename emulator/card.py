"""The card: its memory, its queue and its counts, and the copies and fills that it can do."""

import ctypes
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import thread_time
from typing import Any, NoReturn

import numpy as np
from cupy_backends.cuda.api.runtime import CUDARuntimeError

from emulator.memory import POISON, Access, Allocation, Bytes, CardFault, Memory
from emulator.streams import Capture, Clock, Queue, Stream, Work

COUNTS = (
    *("launches", "graph_launches", "waits", "fills", "allocations"),
    *("uploads", "uploaded_bytes", "downloads", "downloaded_bytes"),
)
# CUDA's own numbers
_OUT_OF_MEMORY = 2
CAPTURE_UNSUPPORTED, CAPTURE_INVALIDATED, _CAPTURE_IMPLICIT = 900, 901, 906
_GLOBAL_CAPTURE, _RELAXED_CAPTURE = 0, 2
_LARGEST_STAGED_BYTES = 64 << 20
_WRITABLE = 0x200
_memory_view = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_ssize_t, ctypes.c_int)(
    ("PyMemoryView_FromMemory", ctypes.pythonapi)
)


class Card:
    """Work is counted when it is queued, and instructions when they have run: see `synchronize`.

    `counts` has the names in COUNTS. A graph is one launch, and its copies and fills count each time.
    A wait is a call that blocks the host while there is work for it to wait for.
    """

    def __init__(self, memory_bytes: int) -> None:
        self.memory_bytes = memory_bytes
        self.is_visible = True  # a hidden card cannot be opened, but serves those who have it open
        self.is_integrated = False
        self.counts = Counter[str]()
        self.kernels = Counter[str]()  # runs of each, in graphs too
        self.instructions = Counter[str]()  # of PTX, summed over each kernel's threads
        self.peak_bytes = 0  # from cudaMalloc, so with what CuPy's pool holds idle
        self.emulating_s = 0.0  # CPU time inside the emulator; the rest of the process's is the host's own
        self.after_wait: Callable[[], None] = lambda: None
        self._lock = threading.RLock()
        self.memory = Memory()
        self.queue = Queue()
        self.captures: list[Capture] = []

    def synchronize(self) -> None:
        """Run all that is queued, and raise any fault. It is not counted as a wait."""
        self.exclusive(lambda: self.queue.run_until(self.queue.everything()))()
        self.queue.raise_fault()

    def exclusive(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """`function`, for one thread at a time, and with its time counted as the emulator's."""

        is_finalizing = sys.is_finalizing

        def call(*arguments: Any, **named: Any) -> Any:
            if is_finalizing():  # CuPy's destructors outlive this package's modules
                return 0
            with self._lock:
                started_s = thread_time() - self.emulating_s
                try:
                    return function(*arguments, **named)
                finally:
                    self.emulating_s = thread_time() - started_s

        return call

    def reset_counts(self) -> None:
        self.synchronize()
        for counter in (self.counts, self.kernels, self.instructions):
            counter.clear()
        self.peak_bytes = self.memory.used_bytes

    def report(self) -> dict[str, int | dict[str, int]]:
        return {
            **{name: self.counts[name] for name in COUNTS},
            "peak_bytes": self.peak_bytes,
            "kernels": dict(self.kernels),
            "instructions": dict(self.instructions),
        }

    @contextmanager
    def visible(self) -> Iterator[None]:
        before = self.is_visible
        self.is_visible = True
        try:
            yield
        finally:
            self.is_visible = before

    # Ordering

    def submit(self, stream: Stream, work: Work) -> None:
        self.check_usable(stream)
        if stream.capture:
            stream.capture.add(stream, work)
            return
        self.counts.update(work.counts)
        self.kernels.update(work.kernels)
        self.queue.add(stream, work)

    def wait(self, clock: Clock) -> None:
        if self.queue.run_until(clock):
            self.counts["waits"] += 1
            self.after_wait()
        self.queue.raise_fault()

    def wait_for_stream(self, stream: Stream) -> None:
        self.check_usable(stream)
        if stream.capture:
            refuse(stream.capture, CAPTURE_UNSUPPORTED)
        self.check_unsafe_call()
        self.wait(self.queue.place(stream))

    def check_usable(self, stream: Stream) -> None:
        if stream.capture and stream.capture.is_invalid:
            raise CUDARuntimeError(CAPTURE_INVALIDATED)
        for capture in self.captures if stream is self.queue.default else ():
            if any(joined.is_blocking for joined in capture.clocks):
                refuse(capture, _CAPTURE_IMPLICIT)

    def check_unsafe_call(self) -> None:
        """Only a relaxed capture lets its thread allocate or wait. A global one lets no thread."""
        for capture in self.captures:
            is_own = capture.thread == threading.get_ident()
            if capture.mode == _GLOBAL_CAPTURE or (is_own and capture.mode != _RELAXED_CAPTURE):
                refuse(capture, CAPTURE_UNSUPPORTED)

    # Memory

    def allocate(self, n_bytes: int, is_pinned: bool) -> int:
        self.check_unsafe_call()
        if not is_pinned and self.memory.used_bytes + n_bytes > self.memory_bytes:
            raise CUDARuntimeError(_OUT_OF_MEMORY)
        address = self.memory.allocate(n_bytes, is_pinned) if n_bytes else 0
        self.counts["allocations"] += 1
        self.peak_bytes = max(self.peak_bytes, self.memory.used_bytes)
        return address

    def free(self, address: int) -> None:
        """It waits for the whole card. A fault is left for the next wait, as a destructor cannot raise."""
        self.check_unsafe_call()
        if self.queue.run_until(self.queue.everything()):
            self.counts["waits"] += 1
        self.memory.free(address)

    def fill(self, address: int, value: int, n_bytes: int, stream: Stream) -> None:
        target = self.memory.span(address, n_bytes)
        if not target:
            raise CardFault("a fill is out of bounds of the card's memory")

        def run() -> list[Access]:
            target.block.data(address, address + n_bytes)[:] = value & 255
            target.block.shadow(address, address + n_bytes)[:] = 1
            return [Access(address, address + n_bytes, True)]

        self.submit(stream, Work("a fill", run, [target], Counter(fills=1)))

    def copy(self, to: int, start: int, n_bytes: int, stream: Stream) -> None:
        """Pageable memory is read before the call returns, and a copy into it blocks."""
        target = self.memory.span(to, n_bytes)
        source = self.memory.span(start, n_bytes)
        if stream.capture and not (target and source):
            refuse(stream.capture, CAPTURE_UNSUPPORTED)
        is_staged = not source and n_bytes <= _LARGEST_STAGED_BYTES
        data = _bytes_at(start, n_bytes).copy() if is_staged else _bytes_at(start, n_bytes)

        def run() -> list[Access]:
            _bytes_at(to, n_bytes)[:] = data
            written = source.block.shadow(start, start + n_bytes) if source and _is_on_card(source) else None
            if target and _is_on_card(target):
                target.block.shadow(to, to + n_bytes)[:] = 1 if written is None else written
            elif written is not None and not written.all():
                _bytes_at(to, n_bytes)[written == 0] = POISON
            ends = (source, start, False), (target, to, True)
            return [
                Access(address, address + n_bytes, is_write) for known, address, is_write in ends if known
            ]

        counts = Counter[str]()
        if _is_on_card(target) != _is_on_card(source):
            way = "upload" if _is_on_card(target) else "download"
            counts.update({f"{way}s": 1, f"{way}ed_bytes": n_bytes})
        self.submit(stream, Work("a copy", run, [each for each in (source, target) if each], counts))
        if not target or not (source or is_staged):
            self.wait_for_stream(stream)


def refuse(capture: Capture, status: int) -> NoReturn:
    capture.is_invalid = True
    raise CUDARuntimeError(status)


def _is_on_card(allocation: Allocation | None) -> bool:
    return allocation is not None and not allocation.block.is_pinned


def _bytes_at(address: int, n_bytes: int) -> Bytes:
    return np.frombuffer(_memory_view(address, n_bytes, _WRITABLE), np.uint8)
