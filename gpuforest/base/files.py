"""Writing files so that a failure or an interrupt never leaves half of one."""

import os
import secrets
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from gpuforest.base.errors import InputError


def _is_among(status: os.stat_result, names: Iterable[str | Path]) -> bool:
    for name in names:
        with suppress(OSError, ValueError):  # a source need not be a file
            if os.path.samestat(status, os.stat(name)):
                return True
    return False


def check_writable(path: Path, inputs: Iterable[str | Path] = ()) -> None:
    """Fail now, and not after a long run, if `path` cannot be written or would replace one of `inputs`."""
    if path.exists() and _is_among(path.stat(), inputs):
        raise InputError(f"{path} is one of the files that are read; give the output another name")
    if path.is_dir():
        raise InputError(f"{path} is a folder; give the name of a file")
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not an ordinary file; give the name of one")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
        raise InputError(f"{path} cannot be written: {folder} is not a folder that you may write to")


def write_atomically(
    path: Path, content: bytes | Iterable[bytes | memoryview], durable: bool = False
) -> None:
    """With `durable`, the content reaches the disk before it replaces the old file."""
    check_writable(path)
    path = path.resolve()  # write through a link, not over it
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with partial.open("xb") as file:
            file.writelines([content] if isinstance(content, bytes) else content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)
