"""The rule for every output: replace only what gpuforest wrote and no one has changed, and never an input.

    with Writer(overwrite, inputs=[model_file, *files_read(source)]) as writer:
        writer.reserve(report, PAGE)  # fails before the long work
        table = writer.growing(table_file, Kind("table"), header)
        table.append(rows)
        writer.write(report, page, PAGE)

An empty file may be replaced. `overwrite` allows any file but an input, or one that another run is writing.
"""

import os
import stat
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from functools import cache, cached_property
from io import FileIO
from pathlib import Path

from typing_extensions import Self

from gpuforest.core.errors import InputError
from gpuforest.core.files import check_writable, is_locked, naming, try_lock, write_atomically
from gpuforest.core.provenance import LEDGER_NAME, UNFINISHED, Kind, Ledger, digest_of

STDOUT = Path("-")
_ANY_WRITE = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


def _in_use(path: Path) -> InputError:
    return InputError(f"another run is writing {path}; give this one a file of its own")


def _check_place(path: Path) -> None:
    if path.parts[:1] == STDOUT.parts:
        raise InputError("- stands for stdout, where only raw labels can go; give a name")
    check_writable(path)


class Writer:
    """Writes one run's outputs. It needs a `with` block only if it has `growing` files."""

    def __init__(self, overwrite: bool = False, inputs: Iterable[str | os.PathLike[str] | None] = ()) -> None:
        self.overwrite = overwrite
        self._inputs = inputs
        self._reserved: set[Path] = set()
        self._ledger_in = cache(Ledger)
        self._open_files = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._open_files.close()

    @cached_property
    def _input_ids(self) -> set[tuple[int, int]]:
        """By device and inode, so that no link or other spelling hides one."""
        ids = set()
        for name in filter(None, self._inputs):
            with suppress(OSError, ValueError):  # a source need not be a file
                status = os.stat(name)
                ids.add((status.st_dev, status.st_ino))
        return ids

    def is_ours(self, path: Path, kind: Kind) -> bool:
        """Whether gpuforest wrote this file as this kind, and it has not changed since."""
        path = path.resolve()
        entry = self._ledger_in(path.parent).entry(path.name) if kind.is_listed else None
        with suppress(OSError):
            if entry in (None, (kind.name, UNFINISHED)):
                return kind.recognises(path)
            return entry == (kind.name, digest_of(path))
        return False

    def check_folder(self, folder: Path) -> None:
        """Raises InputError unless files can be written in `folder`, which need not exist yet."""
        try:
            _check_place(folder / LEDGER_NAME)
        except InputError as error:
            raise InputError(str(error).replace(str(folder / LEDGER_NAME), str(folder))) from error

    def check(self, path: Path, kind: Kind) -> None:
        """Raises InputError unless `path` can be written, and anything there may be replaced."""
        _check_place(path)
        if is_locked(path):
            raise _in_use(path)
        self._check_replaceable(path, kind)

    def _check_replaceable(self, path: Path, kind: Kind) -> None:
        if not path.exists():
            return
        status = path.stat()
        if (status.st_dev, status.st_ino) in self._input_ids:
            raise InputError(
                f"{path} is one of the files that are read, so it is not replaced; give another name"
            )
        if self.overwrite:
            return
        if not status.st_mode & _ANY_WRITE:
            reason = "is read-only"
        elif status.st_size and not self.is_ours(path, kind):
            reason = kind.refusal or f"was not written by gpuforest as a {kind.name}, or was edited since"
        else:
            return
        raise InputError(f"{path} {reason}, so it is not replaced; give another name, or `overwrite=True`")

    def reserve(self, path: Path, kind: Kind) -> None:
        """As `check`, and also refuses a path that another of this run's outputs has reserved."""
        self.check(path, kind)
        if path.resolve() in self._reserved:
            raise InputError(f"two outputs are the same file, {path}; give each its own name")
        self._reserved.add(path.resolve())

    def write(self, path: Path, content: bytes, kind: Kind, durable: bool = False) -> None:
        self.check(path, kind)
        write_atomically(path, kind.seal(content), durable)
        self._list(path, kind)

    def _list(self, path: Path, kind: Kind, digest: str | None = None) -> None:
        if kind.is_listed:
            path = path.resolve()
            with suppress(OSError):
                digest = digest_of(path) if digest is None else digest
                self._ledger_in(path.parent).add(path.name, kind, digest)

    def growing(self, path: Path, kind: Kind, header: bytes = b"") -> "GrowingFile":
        """Reserves a file that is added to as the run goes. An old one stays until something is added."""
        self.reserve(path, kind)
        return GrowingFile(self, path, kind, header)

    def _begin(self, path: Path, kind: Kind) -> FileIO:
        """An empty file in the place of the old, locked against other runs until this writer is closed."""
        self.check(path, kind)
        if path.exists() and (path.stat().st_size or path.stat().st_nlink > 1):
            with path.open("rb") as old:
                if not (try_lock(old) and os.path.samestat(os.fstat(old.fileno()), path.stat())):
                    raise _in_use(path)
                write_atomically(path, b"")  # emptying the old file would empty its hard links too
        with naming(path):
            path.resolve().parent.mkdir(parents=True, exist_ok=True)
            file = self._open_files.enter_context(FileIO(path, "a"))
        if not try_lock(file) or os.fstat(file.fileno()).st_size:
            raise _in_use(path)
        self._list(path, kind, UNFINISHED)
        self._open_files.callback(self._list, path, kind)
        return file


class GrowingFile:
    """Holds only whole pieces, even when the disk fills."""

    def __init__(self, writer: Writer, path: Path, kind: Kind, header: bytes) -> None:
        self.path = path
        self._writer = writer
        self._kind = kind
        self._header = header
        self._file: FileIO | None = None

    def append(self, piece: bytes) -> None:
        """The first call replaces any old file. After it, another library may write to `path` instead."""
        if self._file is None:
            self._file = self._writer._begin(self.path, self._kind)
            piece = self._header + piece
        size = self._file.seek(0, os.SEEK_END)
        rest = memoryview(piece)
        with naming(self.path):
            try:
                while rest:
                    rest = rest[self._file.write(rest) :]
            except BaseException:
                self._file.truncate(size)
                raise
