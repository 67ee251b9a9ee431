"""Every call to CuPy. Tests on a machine with no GPU swap this one class for a stand-in."""

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, Protocol

import numpy as np

from gpuforest.backends.cuda.sources import COMPILE_OPTIONS, kernel_source
from gpuforest.backends.layout import Array, DeviceArray
from gpuforest.errors import DeviceError

_LARGEST_STAGED = 16 << 20

Work = Callable[[DeviceArray], tuple[DeviceArray, ...]]


class Lane(Protocol):
    """A queue of work on the device, with its own buffers. One thread uses it."""

    def start(self, work: Work, piece: Array) -> None:
        """Queue the upload, the work and the download, and return without waiting."""

    def finish(self) -> tuple[Array, ...]: ...


class Driver(Protocol):
    description: str
    xp: ModuleType  # makes and computes with this driver's arrays

    def upload(self, array: Array) -> DeviceArray: ...

    def download(self, array: DeviceArray) -> Array: ...

    def free_bytes(self) -> int: ...

    def synchronize(self) -> None: ...

    def new_lane(self) -> Lane: ...

    def launch(self, name: str, blocks: int, threads: int, shared_bytes: int, args: Sequence[Any]) -> None:
        """Arguments are contiguous device arrays, and NumPy scalars of the parameters' exact types."""


class _CupyLane:
    """A stream with pinned buffers: copies to or from pageable memory could not overlap with kernels."""

    def __init__(self, cupy: ModuleType, device: Any) -> None:
        self._cupy, self._device = cupy, device
        with device:
            self._stream = cupy.cuda.Stream()
        self._buffers: dict[int, Any] = {}
        self._results: tuple[Array, ...] = ()
        self._in_use: Any = None

    def _pinned(self, slot: int, like: Any) -> Array:
        if slot not in self._buffers or len(self._buffers[slot]) < like.nbytes:
            memory = self._cupy.cuda.alloc_pinned_memory(max(like.nbytes, 1))
            self._buffers[slot] = np.frombuffer(memory, np.uint8, like.nbytes)
        return np.asarray(self._buffers[slot][: like.nbytes].view(like.dtype).reshape(like.shape))

    def start(self, work: Work, piece: Array) -> None:
        with self._device, self._stream:
            self._stream.synchronize()  # work abandoned on an error may still be using the buffers
            staged, on_device = self._pinned(0, piece), self._cupy.empty(piece.shape, piece.dtype)
            staged[...] = piece
            on_device.set(staged, self._stream)
            outputs = [self._cupy.ascontiguousarray(output) for output in work(on_device)]
            self._results = tuple(self._pinned(slot, output) for slot, output in enumerate(outputs, 1))
            for output, result in zip(outputs, self._results, strict=True):
                output.get(self._stream, out=result, blocking=False)
            self._in_use = on_device, outputs

    def finish(self) -> tuple[Array, ...]:
        self._stream.synchronize()
        self._in_use = None
        return tuple(result.copy() for result in self._results)


class CupyDriver:
    """Uses the device and stream that are current in CuPy."""

    def __init__(self) -> None:
        try:
            import cupy
        except ImportError as error:
            reason = (
                "is not installed" if error.name == "cupy" else f"cannot be imported ({_first_line(error)})"
            )
            raise DeviceError(
                f'CuPy {reason}; in the checkout, run: pip install ".[cuda12]" '
                "(or cuda13, to match the driver)"
            ) from error
        self.xp = cupy
        self._kernels: dict[str, Any] = {}
        try:
            self._device_id = cupy.cuda.runtime.getDevice()
            card = cupy.cuda.runtime.getDeviceProperties(self._device_id)
        except Exception as error:  # which type depends on the library that is missing
            raise DeviceError(
                f"there is no NVIDIA GPU with a working driver ({_first_line(error)})"
            ) from error
        try:
            self._kernel("sum_runs").compile()
        except Exception as error:
            raise DeviceError(f"CuPy cannot compile for this GPU ({_first_line(error)})") from error
        self.description = f"{card['name'].decode()}, CuPy {cupy.__version__}"

    def upload(self, array: Array) -> DeviceArray:
        """`asarray` does not wait, but it keeps a page-locked copy for the life of the process."""
        self._check_device(self.xp.cuda.runtime.getDevice())
        if array.nbytes <= _LARGEST_STAGED:
            return self.xp.asarray(array)
        on_device = self.xp.empty(array.shape, array.dtype)
        on_device.set(array)
        return on_device

    def download(self, array: DeviceArray) -> Array:
        return np.asarray(array.get())

    def free_bytes(self) -> int:
        """Counts what CuPy's pool holds idle, and keeps to any limit set on the pool."""
        pool = self.xp.get_default_memory_pool()
        free = self.xp.cuda.runtime.memGetInfo()[0] + pool.free_bytes()
        return int(min(free, pool.get_limit() - pool.used_bytes()) if pool.get_limit() else free)

    def synchronize(self) -> None:
        self.xp.cuda.get_current_stream().synchronize()

    def new_lane(self) -> Lane:
        return _CupyLane(self.xp, self.xp.cuda.Device(self._device_id))

    def launch(self, name: str, blocks: int, threads: int, shared_bytes: int, args: Sequence[Any]) -> None:
        self._check_device(self.xp.cuda.runtime.getDevice())
        for arg in args:
            if isinstance(arg, self.xp.ndarray) and arg.size:
                self._check_device(arg.device.id)
        self._kernel(name)((blocks,), (threads,), tuple(args), shared_mem=shared_bytes)

    def _check_device(self, number: int) -> None:
        """A kernel that is given another card's memory ends the whole process's use of CUDA."""
        if number != self._device_id:
            raise DeviceError(
                f"this model is on GPU {self._device_id}, but GPU {number} is current or holds its input; "
                f"work inside `with cupy.cuda.Device({self._device_id})`, or set CUDA_VISIBLE_DEVICES"
            )

    def _kernel(self, name: str) -> Any:
        if name not in self._kernels:
            self._kernels[name] = self.xp.RawKernel(kernel_source(name), name, options=COMPILE_OPTIONS)
        return self._kernels[name]


def _first_line(error: Exception) -> str:
    return next((line.strip() for line in str(error).splitlines() if line.strip(" =")), type(error).__name__)
