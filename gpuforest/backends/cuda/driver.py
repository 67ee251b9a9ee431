"""The calls to CuPy."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np

from gpuforest.backends.cuda.sources import COMPILE_OPTIONS, kernel_source
from gpuforest.backends.cuda.transfers import CupyLane, UploadSlot
from gpuforest.backends.cupy_import import first_line, import_cupy
from gpuforest.core.arrays import Array, DeviceArray
from gpuforest.core.errors import DeviceError

_LARGEST_STAGED = 16 << 20
_MEMINFO = Path("/proc/meminfo")


class CupyDriver:
    """Uses the device and stream that are current in CuPy."""

    def __init__(self) -> None:
        cupy = self.xp = import_cupy()
        self._kernels: dict[str, Any] = {}
        self._idle_slots: list[tuple[UploadSlot, UploadSlot]] = []
        try:
            self._device_id = cupy.cuda.runtime.getDevice()
            card = cupy.cuda.runtime.getDeviceProperties(self._device_id)
        except Exception as error:  # which type depends on the library that is missing
            raise DeviceError(
                f"there is no NVIDIA GPU with a working driver ({first_line(error)})"
            ) from error
        try:
            self._kernel("draw_below").compile()
        except Exception as error:
            raise DeviceError(f"CuPy cannot compile for this GPU ({first_line(error)})") from error
        self._shares_host_memory = bool(card["integrated"])
        self.description = f"{card['name'].decode()}, CuPy {cupy.__version__}"

    def upload(self, array: Array) -> DeviceArray:
        """`asarray` does not wait, but it keeps a page-locked copy for the life of the process."""
        self._check_device(self.xp.cuda.runtime.getDevice())
        if array.nbytes <= _LARGEST_STAGED:
            return self.xp.asarray(array)
        on_device = self.xp.empty(array.shape, array.dtype)
        on_device.set(array)
        return on_device

    def upload_in_turns(self, arrays: Iterable[Array]) -> Iterator[DeviceArray]:
        """Each host array on the device, in one of two buffers that take turns.

        An array is copied while the kernels launched on the one before it run. It is valid for
        kernels launched on the current stream until the next is asked for. The buffers grow to the
        largest array, and are kept for later calls until a `memory_limit` ends.
        """
        self._check_device(self.xp.cuda.runtime.getDevice())
        try:
            slots = self._idle_slots.pop()  # so that two uploads at once never share a buffer
        except IndexError:
            slots = UploadSlot(self.xp), UploadSlot(self.xp)
        try:
            for slot, array in zip(cycle(slots), arrays):
                try:
                    yield slot.fill(array)
                finally:
                    slot.release()
        finally:
            self._idle_slots.append(slots)

    def download(self, array: DeviceArray) -> Array:
        return np.asarray(array.get())

    def free_bytes(self) -> int:
        """Counts what CuPy's pool holds idle, and keeps to any limit set on the pool."""
        pool = self.xp.get_default_memory_pool()
        free = self.xp.cuda.runtime.memGetInfo()[0]
        if self._shares_host_memory:  # as on a Jetson, where CUDA counts the page cache as taken
            free = max(free, _available_host_bytes())
        free += pool.free_bytes()
        return int(min(free, pool.get_limit() - pool.used_bytes()) if pool.get_limit() else free)

    @contextmanager
    def memory_limit(self, n_bytes: int | None) -> Iterator[None]:
        """Inside it, hold at most `n_bytes` more device memory than is in use on entry, idle blocks included.

        An allocation past that raises MemoryError. None adds no limit; a lower one of the user's stays.
        """
        self._check_device(self.xp.cuda.runtime.getDevice())
        pool = self.xp.get_default_memory_pool()
        users_limit = pool.get_limit()  # 0 is none
        if n_bytes is not None:
            pool.free_all_blocks()
            limit = max(pool.total_bytes() + n_bytes, 1)
            pool.set_limit(size=min(limit, users_limit or limit))
        try:
            yield
        finally:
            if n_bytes is not None:
                pool.set_limit(size=users_limit)
            while self._idle_slots:
                for slot in self._idle_slots.pop():
                    slot.empty()

    def synchronize(self) -> None:
        self.xp.cuda.get_current_stream().synchronize()

    def new_lane(self) -> CupyLane:
        return CupyLane(self.xp, self.xp.cuda.Device(self._device_id))

    def launch(self, name: str, blocks: int, threads: int, shared_bytes: int, args: Sequence[Any]) -> None:
        """Arguments are contiguous device arrays, and NumPy scalars of the parameters' exact types."""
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


def _available_host_bytes() -> int:
    """What Linux could hand out without swapping, or 0 where it does not say."""
    try:
        lines = _MEMINFO.read_text(encoding="ascii").splitlines()
    except OSError:
        return 0
    return next((int(line.split()[1]) << 10 for line in lines if line.startswith("MemAvailable:")), 0)
