"""Choosing a backend. Each is imported at first use, so that importing the package stays quick."""

import ctypes
import logging
import sys
from contextlib import suppress
from functools import cache
from typing import cast

from gpuforest.backends.base import Backend
from gpuforest.backends.host import HostBackend
from gpuforest.core import checks
from gpuforest.core.errors import DeviceError
from gpuforest.core.parallel import check_threads

DEVICES = ("cuda", "cpu", "numpy")  # in the order that "auto" tries them
_FEWEST_FRAMES_TO_COMPILE = 200  # fewer are read sooner than Numba is imported

_log = logging.getLogger(__name__)


def check_device(device: str | Backend, threads: int | None) -> None:
    if not isinstance(device, Backend):
        checks.choice("device", device, ("auto", *DEVICES))
    check_threads(threads)


def _has_nvidia_driver() -> bool:
    with suppress(OSError):
        return bool(ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"))
    return False


def open_backend(device: str, threads: int | None = None) -> Backend:
    """The named backend, or a DeviceError whose message is the reason that it is not usable."""
    if device == "cuda":
        from gpuforest.backends.cuda.backend import CudaBackend
        from gpuforest.backends.cuda.driver import CupyDriver

        return CudaBackend(CupyDriver())
    if device == "cpu":
        try:
            from gpuforest.backends.cpu.backend import CpuBackend
        except ImportError as error:
            raise DeviceError(f"Numba cannot be imported ({error}); run: pip install numba") from error
        return CpuBackend(threads)
    from gpuforest.backends.reference.backend import ReferenceBackend

    return ReferenceBackend()


@cache
def host_backend(device: str) -> HostBackend:
    """A one-thread backend for what a run on `device` does on the host."""
    if device != "numpy":
        with suppress(DeviceError):
            return cast(HostBackend, open_backend("cpu", 1))
    return cast(HostBackend, open_backend("numpy"))


def reading_backend(n_frames: int) -> HostBackend:
    return host_backend("numpy" if n_frames < _FEWEST_FRAMES_TO_COMPILE else "cpu")


def select_backend(device: str | Backend = "auto", threads: int | None = None) -> Backend:
    """Open a backend and log which and why. Only "auto" falls back.

    Why CUDA was passed over is said only on a machine that has a card's driver.
    """
    check_device(device, threads)
    if isinstance(device, Backend):
        return device
    passed_over = []
    for name in DEVICES if device == "auto" else (device,):
        try:
            backend = open_backend(name, threads)
        except DeviceError as error:
            if name != "cuda" or device == "cuda" or _has_nvidia_driver():
                passed_over.append(f"{name} is not usable: {error}")
        else:
            backend.threads = threads
            _log.info("; ".join([f"Device: {name} ({backend.description})", *passed_over]))
            return backend
    raise DeviceError(f"{passed_over[0]}. Use `device='auto'` to take the best device there is.")
