"""How the CPU kernels are compiled and cached, and for which vector width."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba import njit

try:
    from numba.core.caching import FunctionCache
    from numba.core.registry import cpu_target
    from numba.core.runtime import rtsys

    # What Numba compiles for, which NUMBA_CPU_NAME and NUMBA_CPU_FEATURES may set apart from the machine.
    _, _PROCESSOR, _FEATURE_LIST = cpu_target.target_context.codegen().magic_tuple()
    _HAS_QUICK_CACHE = {"_load_overload", "_guard_against_spurious_io_errors"} <= set(dir(FunctionCache))
except (ImportError, AttributeError):
    # Those parts of Numba are private. Its public cache and our portable code give the same answers, slower.
    FunctionCache = object
    _PROCESSOR = _FEATURE_LIST = ""
    _HAS_QUICK_CACHE = False
_FEATURES = _FEATURE_LIST.split(",")
IS_ZEN = _PROCESSOR.startswith("znver")
HAS_AVX2 = "+avx2" in _FEATURES
HAS_AVX512 = "+avx512bw" in _FEATURES
# The 16-lane code is portable LLVM, so tests set this variable to run it on any processor.
LANES = 16 if os.environ.get("GPUFOREST_LANES", "16" if HAS_AVX512 else "8") == "16" else 8

_PACKAGE = Path(__file__).parents[2]
# Every file that holds a kernel, or a function or constant that one is compiled with.
_PATTERNS = "backends/*.py", "backends/cpu/*.py", "base/draws.py", "base/limits.py", "data/compiled_scans.py"
_SOURCES = sorted(path for pattern in _PATTERNS for path in _PACKAGE.glob(pattern))
_STAMP = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:8]

# Without the runtime, arrays carry no reference counts, which threads would otherwise contend for.
# Kernels therefore allocate nothing: their callers pass scratch space in.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


class _QuickCache(FunctionCache):
    """Numba would import all that it needs to compile before it loads anything, which takes half a second."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, and keep it on disk.

    Numba's cache misses edits to a callee in another file, so the name it files under carries a
    stamp of all the sources.
    """
    function.__qualname__ += f"_{LANES}_{_STAMP}"
    if not _HAS_QUICK_CACHE:
        return njit(cache=True, **_OPTIONS)(function)
    compiled = njit(**_OPTIONS)(function)
    compiled._cache = _QuickCache(function)
    return compiled


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call."""
    return njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)
