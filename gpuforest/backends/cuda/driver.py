"""Every call to CuPy. Tests on a machine with no GPU swap this one class for a stand-in."""

from collections.abc import Sequence
from types import ModuleType
from typing import Any, Protocol

import numpy as np

from gpuforest.backends.cuda.sources import COMPILE_OPTIONS, kernel_source
from gpuforest.backends.layout import Array, DeviceArray
from gpuforest.errors import DeviceError


class Driver(Protocol):
    description: str
    xp: ModuleType  # makes this driver's arrays: `asarray`, `empty` and `zeros`

    def download(self, array: DeviceArray) -> Array: ...

    def free_bytes(self) -> int: ...

    def launch(self, name: str, blocks: int, threads: int, shared_bytes: int, args: Sequence[Any]) -> None:
        """Arguments are contiguous device arrays, and NumPy scalars of the parameters' exact types."""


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
                f'CuPy {reason}; in the checkout, run: pip install ".[cuda12]" (or cuda13, to match the driver)'
            ) from error
        self.xp = cupy
        self._kernels: dict[str, Any] = {}
        try:
            card = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.runtime.getDevice())
        except Exception as error:  # which type depends on the library that is missing
            raise DeviceError(
                f"there is no NVIDIA GPU with a working driver ({_first_line(error)})"
            ) from error
        try:
            self._kernel("sum_runs").compile()
        except Exception as error:
            raise DeviceError(f"CuPy cannot compile for this GPU ({_first_line(error)})") from error
        self.description = f"{card['name'].decode()}, CuPy {cupy.__version__}"

    def download(self, array: DeviceArray) -> Array:
        return np.asarray(array.get())

    def free_bytes(self) -> int:
        """Counts what CuPy's pool holds idle, and keeps to any limit set on the pool."""
        pool = self.xp.get_default_memory_pool()
        free = self.xp.cuda.runtime.memGetInfo()[0] + pool.free_bytes()
        return int(min(free, pool.get_limit() - pool.used_bytes()) if pool.get_limit() else free)

    def launch(self, name: str, blocks: int, threads: int, shared_bytes: int, args: Sequence[Any]) -> None:
        self._kernel(name)((blocks,), (threads,), tuple(args), shared_mem=shared_bytes)

    def _kernel(self, name: str) -> Any:
        if name not in self._kernels:
            self._kernels[name] = self.xp.RawKernel(kernel_source(name), name, options=COMPILE_OPTIONS)
        return self._kernels[name]


def _first_line(error: Exception) -> str:
    return next((line.strip() for line in str(error).splitlines() if line.strip(" =")), type(error).__name__)
