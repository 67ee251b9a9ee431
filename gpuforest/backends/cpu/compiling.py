"""How the CPU kernels are compiled and cached, and for which vector width."""

import hashlib
import logging
import os
import pickle
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba import njit, types

from gpuforest.core.arrays import Array
from gpuforest.core.errors import InputError
from gpuforest.core.files import try_lock, write_atomically

try:
    from numba.core.caching import FunctionCache
    from numba.core.compiler_lock import global_compiler_lock
    from numba.core.registry import cpu_target
    from numba.core.runtime import rtsys
    from numba.core.serialize import dumps

    from gpuforest.backends.cpu.linking import LinkingCompiler

    # What Numba compiles for, which NUMBA_CPU_NAME and NUMBA_CPU_FEATURES may set apart from the machine.
    _, _PROCESSOR, _FEATURE_LIST = cpu_target.target_context.codegen().magic_tuple()
    _HAS_OWN_CACHE = {"_load_overload", "_save_overload"} <= set(dir(FunctionCache))
    _COMPILER = {"pipeline_class": LinkingCompiler}
except (ImportError, AttributeError):
    # Those parts of Numba are private. Its public cache and our portable code give the same answers, slower.
    FunctionCache = object
    _PROCESSOR = _FEATURE_LIST = ""
    _HAS_OWN_CACHE = False
    _COMPILER = {}
_FEATURES = _FEATURE_LIST.split(",")
IS_ZEN = _PROCESSOR.startswith("znver")
HAS_AVX2 = "+avx2" in _FEATURES
HAS_AVX512 = "+avx512bw" in _FEATURES
# The 16-lane code is portable LLVM, so tests set this variable to run it on any processor.
LANES = 16 if os.environ.get("GPUFOREST_LANES", "16" if HAS_AVX512 else "8") == "16" else 8

_PACKAGE = Path(__file__).parents[2]
# Every file that holds a kernel, or a function or constant that one is compiled with.
_PATTERNS = "backends/*.py", "backends/cpu/*.py", "core/draws.py", "core/limits.py", "core/surfaces.py"
_SOURCES = sorted(path for pattern in _PATTERNS for path in _PACKAGE.glob(pattern))
_STAMP = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:8]

# Without the runtime, arrays carry no reference counts, which threads would otherwise contend for.
# Kernels therefore allocate nothing: their callers pass scratch space in.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False}
_CHECKSUM_BYTES = 32
_LONGEST_WAIT_S = 30  # for another process, which may have been suspended

_log = logging.getLogger(__name__)


@cache
def _say_that_nothing_is_kept() -> None:
    _log.info(
        "Compiled code cannot be kept on the disk, so each run compiles it again; "
        "set NUMBA_CACHE_DIR to a folder that you can write to, with some room in it"
    )


class _CheckedFiles:
    """One function's compiled code: a file for each signature and processor, which begins with a checksum.

    Numba's own files have none, and loading a damaged one can crash the process or change the answers.
    """

    def __init__(self, stem: Path, source_stamp: object) -> None:
        self._stem = stem
        self._version = repr((numba.__version__, source_stamp)).encode()

    def _path(self, key: object) -> Path:
        return Path(f"{self._stem}.{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}.nbc")

    def _checksum(self, key: object, content: bytes) -> bytes:
        return hashlib.sha256(self._version + repr(key).encode() + content).digest()

    def load(self, key: object) -> Any:
        """None if the file is missing, stale or damaged."""
        with suppress(OSError):
            stored = self._path(key).read_bytes()
            content = stored[_CHECKSUM_BYTES:]
            if stored[:_CHECKSUM_BYTES] == self._checksum(key, content):
                return pickle.loads(content)
        return None

    def save(self, key: object, compiled: object) -> None:
        content = dumps(compiled)
        write_atomically(self._path(key), self._checksum(key, content) + content)


class _Cache(FunctionCache):
    """Whatever is wrong with it costs only the time to compile again."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self.stem = Path(self._cache_path, self._impl.filename_base)
        self._cache_file = _CheckedFiles(self.stem, self._impl.locator.get_source_stamp())

    def in_turn(self, compile_: Callable[[Any], Any], signature: Any) -> Any:
        """If another process is compiling this function, wait for it, and then find the code in the cache."""
        with ExitStack() as stack:
            with suppress(OSError):
                lock = stack.enter_context(open(f"{self.stem}.lock", "wb"))
                deadline = time.monotonic() + _LONGEST_WAIT_S
                while not try_lock(lock) and time.monotonic() < deadline:
                    time.sleep(0.01)
            return compile_(signature)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            self._save_overload(signature, compiled)
        except (OSError, InputError):
            _say_that_nothing_is_kept()


class _QuickCache(_Cache):
    """Numba would import all that it needs to compile before it loads anything, which takes half a second."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        return self._load_overload(signature, context)


def _compile(function: Callable[..., Any], cache_type: type[_Cache], options: dict[str, Any]) -> Any:
    compiled = njit(no_cfunc_wrapper=True, **_COMPILER, **options)(function)
    try:
        if _HAS_OWN_CACHE:
            compiled._cache = cache_type(function)
            compiled.compile = global_compiler_lock(partial(compiled._cache.in_turn, compiled.compile))
        else:
            compiled.enable_caching()
    except RuntimeError:  # Numba found no folder that it can write to
        _say_that_nothing_is_kept()
    return compiled


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, and keep it on disk.

    Numba's cache misses edits to a callee in another file, so the name it files under carries a
    stamp of all the sources.
    """
    function.__qualname__ += f"_{LANES}_{_STAMP}"
    return _compile(function, _QuickCache, _OPTIONS)


def is_missing(compiled: Any) -> bool:
    """Whether there is a cache for a kernel, with nothing in it yet."""
    kept = compiled._cache
    return isinstance(kept, _Cache) and not any(kept.stem.parent.glob(f"{kept.stem.name}.*.nbc"))


def cached_njit(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Numba's `njit` with the cache that kernels have, for a function that may allocate arrays."""
    return lambda function: _compile(function, _Cache, options)


def _widened(kind: Any) -> Any:
    kind = types.unliteral(kind)
    return types.int64 if kind == types.int32 else kind


def read_only(array: Array) -> Array:
    """Contiguous and read-only, as Numba would compile a kernel again for each other kind of array."""
    view = np.ascontiguousarray(array).view()
    view.setflags(write=False)
    return view


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call.

    Numba would compile it again for each constant that it is given, and for int32 beside int64, in which it
    calculates anyway. LLVM still sees the constants, once the function is inlined.
    """
    options = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    compiled = njit(**options, **_COMPILER, **_OPTIONS)(function)
    resolve = compiled.get_call_template
    compiled.get_call_template = lambda args, keywords: resolve(tuple(map(_widened, args)), keywords)
    return compiled
