"""As much of CuPy as `CupyDriver` calls, with streams that run their work as late as CUDA may.

Queued work runs only when the host waits for it, or for something that waits for it. So a missing
event shows as wrong data.
"""

from collections import deque
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np


class Stream:
    def __init__(self, cupy, non_blocking=False):
        self.cupy = cupy
        self.non_blocking = non_blocking
        self.queue = deque()
        self.n_run = 0
        cupy.streams.append(self)

    def __enter__(self):
        self.cupy.current.append(self)
        return self

    def __exit__(self, *error):
        self.cupy.current.pop()

    def run_until(self, count):
        while self.n_run < count:
            self.n_run += 1
            self.queue.popleft()()

    def mark(self):
        """A function that runs all that has been queued so far."""
        count = self.n_run + len(self.queue)
        return lambda: self.run_until(count)

    def record(self, event):
        event.synchronize = self.mark()

    def wait_event(self, event):
        self.queue.append(event.synchronize)

    def synchronize(self):
        self.cupy.n_waits += 1
        self.mark()()


class Pool:
    def __init__(self):
        self.limit = self.used = self.idle = 0

    def get_limit(self):
        return self.limit

    def set_limit(self, size):
        self.limit = size

    def used_bytes(self):
        return self.used

    def free_bytes(self):
        return self.idle

    def total_bytes(self):
        return self.used + self.idle

    def free_all_blocks(self):
        self.idle = 0


class DeviceArray:
    __cuda_array_interface__ = None

    def __init__(self, cupy, memory):
        self.cupy = cupy
        self.memory = memory

    def __getattr__(self, name):
        if name in ("view", "reshape"):
            return lambda *args: DeviceArray(self.cupy, getattr(self.memory, name)(*args))
        if name in ("shape", "dtype", "ndim", "nbytes"):
            return getattr(self.memory, name)
        raise AttributeError(name)

    def __getitem__(self, key):
        return DeviceArray(self.cupy, self.memory[key])

    def __len__(self):
        return len(self.memory)

    def set(self, host, stream):
        stream.queue.append(lambda: np.copyto(self.memory, host))

    def get(self, stream=None, out=None, blocking=True):
        stream = stream or self.cupy.current[-1]
        out = np.empty_like(self.memory) if out is None else out
        stream.queue.append(lambda: np.copyto(out, self.memory))
        if blocking:
            stream.synchronize()
        return out


class FakeCupy:
    __version__ = "0"
    ndarray = DeviceArray

    def __init__(self, integrated=False, free_bytes=1 << 30):
        self.streams = []
        self.current = [Stream(self)]
        self.pool = Pool()
        self.n_waits = self.n_allocations = 0
        self.cuda = SimpleNamespace(
            Device=lambda number: nullcontext(),
            Event=lambda disable_timing: SimpleNamespace(synchronize=lambda: None),
            Stream=lambda non_blocking=False: Stream(self, non_blocking),
            alloc_pinned_memory=bytearray,
            get_current_stream=lambda: self.current[-1],
            runtime=SimpleNamespace(
                getDevice=lambda: 0,
                getDeviceProperties=lambda number: {"name": b"fake", "integrated": int(integrated)},
                memGetInfo=lambda: (free_bytes, 1 << 40),
            ),
        )

    def RawKernel(self, source, name, options):
        return SimpleNamespace(compile=lambda: None)

    def get_default_memory_pool(self):
        return self.pool

    def empty(self, shape, dtype):
        self.n_allocations += 1
        return DeviceArray(self, np.full(shape, 0x5A, dtype))

    def ascontiguousarray(self, array):
        return array

    def from_dlpack(self, array):
        """As CuPy does, it tells the array's owner which stream must wait for it."""
        return array.__dlpack__(stream=self.current[-1])

    def launch_copy(self, array):
        """Queue a kernel that reads `array`, and return where it will write what it read."""
        seen = DeviceArray(self, np.zeros_like(array.memory))
        self.current[-1].queue.append(lambda: np.copyto(seen.memory, array.memory))
        return seen
