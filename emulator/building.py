"""Building C with gcc, into a cache that processes share."""

import ctypes
import hashlib
import os
import platform
import subprocess
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path

FOLDER = Path(__file__).parent
_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gpuforest-emulator"
_FLAGS = (
    *("-shared", "-fPIC", "-fno-plt", "-fno-semantic-interposition", "-Wl,-Bsymbolic"),
    *("-fwrapv", "-fno-strict-aliasing", "-ffp-contract=off", "-fno-math-errno"),
    *("-fcf-protection=none", "-U_FORTIFY_SOURCE"),  # both forbid a jump to another fiber's stack
    *("-Werror=implicit-function-declaration", "-Wno-overflow"),
)


@cache
def _version() -> str:
    texts = [(FOLDER / name).read_text(encoding="utf-8") for name in ("ptx.h", "ptx.py", "instructions.py")]
    return repr((texts, _FLAGS, platform.machine()))


def library(source: str, to_c: Callable[[str], str] = str, level: int = 1, mode: int = 0) -> ctypes.CDLL:
    """`to_c` is called only if `source` is not in the cache. `level` is gcc's -O, and `mode` dlopen's."""
    path = _CACHE / f"{hashlib.sha256((_version() + source).encode()).hexdigest()[:32]}.so"
    if not path.exists():
        _CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=_CACHE) as folder:
            built = Path(folder) / path.name
            command = ["gcc", *_FLAGS, f"-O{level}", f"-I{FOLDER}", "-xc", "-", "-lm", f"-o{built}"]
            done = subprocess.run(command, input=to_c(source), text=True, capture_output=True)
            if done.returncode:
                raise RuntimeError(f"gcc failed:\n{done.stderr[:3000]}")
            built.replace(path)
    return ctypes.CDLL(str(path), mode)
