"""Importing CuPy, which fails unless it can make a folder for the kernels that it compiles."""

import atexit
import logging
import os
import shutil
import sys
import tempfile
from importlib import import_module
from pathlib import Path
from types import ModuleType

from gpuforest.core.errors import DeviceError

_CACHE_VARIABLE = "CUPY_CACHE_DIR"

_log = logging.getLogger(__name__)


def import_cupy() -> ModuleType:
    """CuPy, or a DeviceError that says why it cannot be had."""
    try:
        if "cupy" in sys.modules or _CACHE_VARIABLE in os.environ or _can_cache_at_home():
            return import_module("cupy")
        return _import_with_temporary_cache()
    except ImportError as error:
        reason = "is not installed" if error.name == "cupy" else f"cannot be imported ({first_line(error)})"
        raise DeviceError(
            f'CuPy {reason}; run: pip install "gpuforest[cuda12]" (or cuda13, to match the driver)'
        ) from error
    except OSError as error:
        raise DeviceError(
            f"CuPy cannot be imported ({first_line(error)}); "
            f"if that is its kernel cache, set {_CACHE_VARIABLE} to a folder that you can write to"
        ) from error


def first_line(error: Exception) -> str:
    return next((line.strip() for line in str(error).splitlines() if line.strip(" =")), type(error).__name__)


def _can_cache_at_home() -> bool:
    cache = Path(os.path.expanduser("~/.cupy/kernel_cache"))
    nearest = next((folder for folder in (cache, *cache.parents) if os.path.exists(folder)), cache)
    return os.path.isdir(nearest) and os.access(nearest, os.W_OK | os.X_OK)


def _import_with_temporary_cache() -> ModuleType:
    """The folder is this process's own: CuPy would run whatever another user left in a shared one."""
    folder = tempfile.mkdtemp(prefix="gpuforest-kernels-")
    owner = os.getpid()

    @atexit.register
    def remove_folder() -> None:
        if os.getpid() == owner:  # a forked child ends while its parent still needs the folder
            shutil.rmtree(folder, ignore_errors=True)

    os.environ[_CACHE_VARIABLE] = folder  # CuPy reads it once, while it is imported
    try:
        cupy = import_module("cupy")
    finally:
        del os.environ[_CACHE_VARIABLE]
    _log.info("The home folder is not writable, so compiled kernels are not kept; set %s", _CACHE_VARIABLE)
    return cupy
