"""A stand-in for `CupyDriver` that runs the real kernels on the host, and counts what a GPU would pay for."""

import ctypes
import subprocess
import time
import types
import weakref
from collections import Counter
from contextlib import contextmanager
from functools import partial, wraps
from itertools import cycle
from pathlib import Path

import numpy as np

from gpuforest.backends.cuda.sources import KERNEL_FOLDER

_FUNCTIONS = (
    "arange",
    "ascontiguousarray",
    "clip",
    "concatenate",
    "cumsum",
    "isfinite",
    "maximum",
    "minimum",
    "rint",
    "stack",
    "where",
)
HEADER = Path(__file__).with_name("cuda_on_host.h")


class KernelFaultError(AssertionError):
    pass


def build(output_folder, kernel_folder=KERNEL_FOLDER):
    """All the kernels in a folder, as one shared library."""
    files = sorted(kernel_folder.glob("*.cu"))
    source = "".join(f'#include "{file}"\nEXPORT_KERNEL({file.stem})\n' for file in files)
    library = output_folder / "kernels.so"
    flags = (
        "-std=c++17 -O1 -ffp-contract=off -fno-strict-aliasing -shared -fPIC -Wl,-Bsymbolic -U_FORTIFY_SOURCE"
    )
    overflow = "-fsanitize=signed-integer-overflow,shift-exponent -fno-sanitize-recover"
    command = ["g++", *flags.split(), *overflow.split(), "-include", HEADER, "-x", "c++", "-", "-o", library]
    done = subprocess.run(command, input=source, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr
    return ctypes.PyDLL(str(library))  # keeps the GIL: the fibers' state is global


class _Argument(ctypes.Structure):
    _fields_ = [("data", ctypes.c_void_p)] + [
        (name, ctypes.c_longlong) for name in ("bytes", "item_bytes", "row_bytes", "kind", "is_array")
    ]


def _device_time(method):
    """Counts the seconds in a driver's method as the device's, which leaves the rest as the host's."""

    @wraps(method)
    def timed(driver, *args, **kwargs):
        started = time.perf_counter()
        before = driver.device_seconds
        try:
            return method(driver, *args, **kwargs)
        finally:
            driver.device_seconds = before + time.perf_counter() - started

    return timed


class OnDevice(np.lib.mixins.NDArrayOperatorsMixin):
    """Like a CuPy array, it computes where it is and refuses to become, or mix with, a NumPy array."""

    __cuda_array_interface__ = None

    def __init__(self, memory, driver):
        self.memory = memory
        self.driver = driver

    def __array__(self, *args, **kwargs):
        raise TypeError("implicit copy from the device")

    def __array_ufunc__(self, ufunc, method, *args, **kwargs):
        return self.driver.compute(getattr(ufunc, method), *args, **kwargs)

    def __getattr__(self, name):
        if name in ("shape", "dtype", "ndim", "nbytes"):
            return getattr(self.memory, name)
        if name in ("argmax", "astype", "copy", "max", "reshape", "sum", "take", "view"):
            return partial(self.driver.compute, getattr(self.memory, name))
        raise AttributeError(name)

    def __getitem__(self, key):
        return self.driver.compute(self.memory.__getitem__, key)

    def __setitem__(self, key, value):
        self.driver.compute(self.memory.__setitem__, key, value)

    def __len__(self):
        return len(self.memory)

    def __int__(self):
        return int(self.driver.download(self))

    def __float__(self):
        return float(self.driver.download(self))

    def __bool__(self):
        return bool(self.driver.download(self))

    def nonzero(self):
        self.driver.counts.update(downloads=1, bytes_down=8)  # CuPy reads the count, to size the answer
        return self.driver.compute(self.memory.nonzero)


def _unwrap(value):
    assert not isinstance(value, np.ndarray), "a host array was mixed with device arrays"
    if isinstance(value, tuple | list):
        return type(value)(map(_unwrap, value))
    return value.memory if isinstance(value, OnDevice) else value


def _filled(buffer, host):
    memory = buffer.memory[: host.nbytes].view(host.dtype).reshape(host.shape)
    memory[...] = host
    return OnDevice(memory, buffer.driver)


class _Lane:
    def __init__(self, driver):
        self.driver = driver
        self.outputs = None

    def start(self, work, piece):
        self.driver.counts["overlapped"] += self.driver.busy_lanes
        self.outputs = work(*map(self.driver.upload, piece))
        self.driver.busy_lanes += 1

    def finish(self):
        outputs = self.outputs
        self.outputs = None
        self.driver.busy_lanes -= 1
        self.driver.counts["lane_waits"] += 1
        return tuple(map(self.driver.download, outputs))


class HostDriver:
    description = "kernels run on the host"

    def __init__(self, library, memory_bytes=1 << 30):
        self.library = library
        self.memory_bytes = memory_bytes
        self.used = self.peak = self.busy_lanes = 0
        self.counts = Counter()
        self.device_seconds = 0.0
        self._idle_buffers = []
        self.xp = types.ModuleType("stand_in_for_cupy")
        self.xp.asarray = self.upload
        self.xp.empty = self._empty
        self.xp.zeros = self._zeros
        self.xp.ndarray = OnDevice
        self.xp.from_dlpack = lambda array: array.__dlpack__(stream=1)
        for name in _FUNCTIONS:
            setattr(self.xp, name, partial(self.compute, getattr(np, name)))

    @_device_time
    def compute(self, function, *args, **kwargs):
        """An array operation. One that makes a new array would be a launch, and takes memory."""
        result = function(*_unwrap(args), **{key: _unwrap(value) for key, value in kwargs.items()})
        if result is None or "out" in kwargs:
            return kwargs.get("out", [None])[0]
        arrays = [np.asarray(each) for each in (result if isinstance(result, tuple) else [result])]
        if function.__name__ not in ("__getitem__", "reshape", "view", "ascontiguousarray"):
            self.counts["array_operations"] += 1
            for array in arrays:
                self._charge(array)
        on_device = tuple(OnDevice(array, self) for array in arrays)
        return on_device if isinstance(result, tuple) else on_device[0]

    @_device_time
    def _empty(self, shape, dtype):
        memory = np.empty(shape, dtype)
        memory.reshape(-1).view(np.uint8)[:] = 0xA5
        self._charge(memory)
        return OnDevice(memory, self)

    def _charge(self, memory):
        if self.used + memory.nbytes > self.memory_bytes:
            raise MemoryError("out of device memory")
        self.used += memory.nbytes
        self.peak = max(self.peak, self.used)
        weakref.finalize(memory, self._release, memory.nbytes)

    def _release(self, nbytes):
        self.used -= nbytes

    @_device_time
    def _zeros(self, shape, dtype):
        self.counts["array_operations"] += 1
        array = self._empty(shape, dtype)
        array.memory[...] = 0
        return array

    def upload(self, host):
        if isinstance(host, OnDevice):
            return host
        assert not host.dtype.names, "CuPy does not take records"
        self.counts.update(uploads=1, bytes_up=host.nbytes)
        array = self._empty(host.shape, host.dtype)
        array.memory[...] = host
        return array

    def upload_in_turns(self, arrays):
        buffers = self._idle_buffers.pop() if self._idle_buffers else [None, None]
        try:
            for turn, host in zip(cycle((0, 1)), arrays):
                assert not host.dtype.names, "CuPy does not take records"
                if buffers[turn] is None or buffers[turn].nbytes < host.nbytes:
                    buffers[turn] = None  # the old one goes before the new one comes
                    buffers[turn] = self._empty((host.nbytes,), np.uint8)
                self.counts.update(uploads=1, bytes_up=host.nbytes)
                try:
                    yield _filled(buffers[turn], host)
                finally:
                    buffers[turn].memory[:] = 0xA5
        finally:
            self._idle_buffers.append(buffers)

    @contextmanager
    def memory_limit(self, n_bytes):
        whole = self.memory_bytes
        if n_bytes is not None:
            self.memory_bytes = min(whole, self.used + n_bytes)
        try:
            yield
        finally:
            self.memory_bytes = whole
            self._idle_buffers.clear()

    def download(self, array):
        self.counts.update(downloads=1, bytes_down=array.nbytes)
        return array.memory.copy()

    def synchronize(self):
        self.counts["synchronisations"] += 1

    def new_lane(self):
        return _Lane(self)

    def free_bytes(self):
        return self.memory_bytes - self.used

    @_device_time
    def launch(self, name, blocks, threads, shared_bytes, args):
        if not (1 <= blocks < 2**31 and 1 <= threads <= 1024 and 0 <= shared_bytes <= 48 << 10):
            raise KernelFaultError(f"{name}: {blocks} × {threads} with {shared_bytes} B is past the limits")
        self.counts.update(["launches", name])
        held = []
        described = (_Argument * len(args))()
        for i, arg in enumerate(args):
            is_array = isinstance(arg, OnDevice)
            if not (arg.memory.flags.c_contiguous if is_array else isinstance(arg, np.generic)):
                raise KernelFaultError(f"{name}: argument {i} is no contiguous device array or NumPy scalar")
            memory = arg.memory if is_array else np.array([arg])
            held.append(memory)
            sizes = memory.nbytes, memory.itemsize, memory.itemsize * memory.shape[-1]
            described[i] = _Argument(memory.ctypes.data, *sizes, ord(memory.dtype.kind), is_array)
        function = getattr(self.library, f"launch_{name}")
        function.restype = ctypes.c_char_p
        geometry = (ctypes.c_longlong * 4)(blocks, threads, shared_bytes, self.counts["launches"])
        if fault := function(geometry, described, len(args)):
            raise KernelFaultError(f"{name}: {fault.decode()}")
