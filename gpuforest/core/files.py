"""Writing files so that a failure or an interrupt never leaves half of one.

These functions replace whatever is there. `writer.py` decides what may be replaced.
"""

import errno
import os
import secrets
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TypeAlias

from gpuforest.core.errors import InputError

Content: TypeAlias = bytes | Iterable[bytes | memoryview]


def check_writable(path: Path) -> None:
    """Fail now, and not after a long run, if `path` cannot be written."""
    try:
        path.stat()
    except (FileNotFoundError, NotADirectoryError):
        pass
    except OSError as error:
        reason = "its links go round in a loop" if error.errno == errno.ELOOP else error.strerror
        raise InputError(f"{path} cannot be written: {reason}; give another name") from error
    if path.is_dir():
        raise InputError(f"{path} is a folder; give the name of a file")
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not an ordinary file; give the name of one")
    folder = next(parent for parent in path.resolve().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
        raise InputError(f"{path} cannot be written: {folder} is not a folder that you may write to")


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Makes a system error name `path`. That of a full disk would otherwise name no file."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error


def _copy_permissions(old: Path, new: Path) -> None:
    if sys.platform != "win32":
        status = old.stat()
        for owner in ((-1, status.st_gid), (status.st_uid, -1)):
            with suppress(OSError):  # only root may give a file away
                os.chown(new, *owner)
    with suppress(OSError):  # FAT, for one, has no permissions
        shutil.copystat(old, new)
    os.utime(new)


def write_partial(partial: Path, path: Path, content: Content, durable: bool = False) -> None:
    """Writes a new file that is to take the place of `path`, and that is private if there is one there."""
    mode = 0o600 if path.exists() else 0o666
    with naming(path), open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        file.writelines([content] if isinstance(content, bytes) else content)
        if durable:
            file.flush()
            os.fsync(file.fileno())


def put_in_place(partial: Path, path: Path) -> None:
    """In one step, and through a link, not over it. The file keeps its permissions."""
    target = path.resolve()
    with naming(path):
        target.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError):
            _copy_permissions(target, partial)
        try:
            partial.replace(target)
        except OSError as error:
            if error.errno != errno.EXDEV or partial.parent == target.parent:
                raise
            write_atomically(target, partial.read_bytes())  # a link leads to another disk
            partial.unlink()


def write_atomically(path: Path, content: Content, durable: bool = False) -> None:
    """With `durable`, the content reaches the disk before it is in place."""
    check_writable(path)
    partial = path.resolve().with_name(f".{secrets.token_hex(8)}.partial")
    with naming(path):
        partial.parent.mkdir(parents=True, exist_ok=True)
    try:
        write_partial(partial, path, content, durable)
        put_in_place(partial, path)
    finally:
        with suppress(OSError):
            partial.unlink()


def try_lock(file: IO[bytes]) -> bool:
    """Lock a file until it is closed. False if someone else has it locked.

    Windows needs no lock, since it does not replace or delete a file that is open.
    """
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:  # some network file systems have no locks
            return not isinstance(error, BlockingIOError)
    return True
