"""The rule for every output: replace only what gpuforest wrote and no one has changed, and never an input.

    with Writer(overwrite, inputs=[model_file, *files_read(source)]) as writer:
        writer.reserve(report, PAGE)  # fails before the long work, and keeps other runs off
        table = writer.growing(table_file, Kind("table"), header)
        table.append(rows)
        writer.write(report, page, PAGE)

An empty file may be replaced. `overwrite` allows any file but an input, or one that another run is writing.
A file is replaced only by a whole one, and files that belong together are replaced together, in a `Batch`.
"""

import logging
import os
import stat
from collections.abc import Collection, Iterable, Mapping
from contextlib import ExitStack, closing, suppress
from functools import cache, cached_property
from itertools import count
from pathlib import Path

from typing_extensions import Self

from gpuforest.core.claims import claim
from gpuforest.core.errors import InputError
from gpuforest.core.files import check_writable, naming, put_in_place, write_atomically, write_partial
from gpuforest.core.growing import GrowingFile
from gpuforest.core.provenance import LEDGER_NAME, Kind, Ledger, digest, digest_of
from gpuforest.core.suffixes import check_folder_name, check_suffix
from gpuforest.core.tables import some_of

STDOUT = Path("-")
_ANY_WRITE = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH

_log = logging.getLogger(__name__)


def _check_place(path: Path) -> None:
    if path.parts[:1] == STDOUT.parts:
        raise InputError("- stands for stdout, where only raw labels can go; give a name")
    check_writable(path)


def _unfinished(path: Path) -> Path:
    return path.with_name(f"{path.stem}.unfinished{path.suffix}")


class Writer:
    """Writes one run's outputs. All but `check` and `write` need a `with` block, whose end is the run's.

    Args:
        is_endless: Ctrl-C is how the run is meant to end, as with a camera, and so is no failure.
    """

    def __init__(
        self,
        overwrite: bool = False,
        inputs: Iterable[str | os.PathLike[str] | None] = (),
        is_endless: bool = False,
    ) -> None:
        self.overwrite = overwrite
        self._inputs = inputs
        self._is_endless = is_endless
        self._reserved: set[Path] = set()
        self._hidden_folders: list[Path] = []
        self._ledger_in = cache(Ledger)
        self._claims = ExitStack()
        self._open_files = ExitStack()
        self._at_the_end = Batch(self, Path(os.devnull))  # it only moves and removes
        self._kept: list[Path] = []  # if the run fails

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        with self._claims:
            self._open_files.close()
            try:
                if self.is_success(failure):
                    self._at_the_end.commit()
            finally:
                if kept := some_of([str(path) for path in self._kept if path.exists()]):
                    _log.info(f"This run did not finish, so the earlier results stay; its own are in {kept}")

    def is_success(self, failure: type[BaseException] | None) -> bool:
        """Whether a run that ends with this kind of exception has done all that was asked."""
        return failure is None or (self._is_endless and issubclass(failure, KeyboardInterrupt))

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
        with suppress(OSError):
            if kind.is_listed:
                return self._ledger_in(path.parent).lists(path.name, kind, digest_of(path))
            return kind.recognises(path)
        return False

    def check_folder(self, folder: Path) -> None:
        """Raises InputError unless files can be written in `folder`, which need not exist yet."""
        try:
            _check_place(folder / LEDGER_NAME)
        except InputError as error:
            raise InputError(str(error).replace(str(folder / LEDGER_NAME), str(folder))) from error
        check_folder_name(folder)

    def check(self, path: Path, kind: Kind) -> None:
        """Raises InputError unless `path` can be written, and anything there may be replaced."""
        _check_place(path)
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

    def may_remove(self, path: Path, kind: Kind) -> bool:
        """Whether there is a file that is ours, and may be replaced. `overwrite` does not widen this."""
        with suppress(InputError):
            if path.is_file() and path.stat().st_mode & _ANY_WRITE and self.is_ours(path, kind):
                self.check(path, kind)
                return True
        return False

    def _claim(self, folder: Path, names: Collection[str]) -> Path:
        self._hidden_folders.append(self._claims.enter_context(claim(folder, names, self._hidden_folders)))
        return self._hidden_folders[-1]

    def reserve(self, path: Path, kind: Kind) -> None:
        """As `check`, for a file that the user named. No other output or run may have it until the end."""
        _check_place(path)
        real = path.resolve()
        if real in self._reserved:
            raise InputError(f"two outputs are the same file, {path}; give each its own name")
        self._claim(real.parent if path.is_symlink() else path.parent, [real.name])
        self._reserved.add(real)
        self.check(path, kind)
        check_suffix(path, kind)

    def reserve_folder(self, folder: Path, names: Collection[str] = ("*",)) -> "Batch":
        """Keeps other runs off these paths below the folder. "*.png" stands for all that end so."""
        self.check_folder(folder)
        return Batch(self, self._claim(folder, names))

    def write(self, path: Path, content: bytes, kind: Kind, durable: bool = False) -> None:
        self.check(path, kind)
        if kind.is_listed:
            self._list(path, kind, digest(content))
        write_atomically(path, kind.seal(content), durable)

    def _list(self, path: Path, kind: Kind, digest: str) -> None:
        real = path.resolve()
        with naming(path):
            real.parent.mkdir(parents=True, exist_ok=True)
        self._ledger_in(real.parent).add(real.name, kind, digest)

    def write_unfinished(self, path: Path, content: bytes, kind: Kind) -> Path:
        """Writes NAME.unfinished.SUFFIX, which takes the place of `path` if the run succeeds."""
        waiting = _unfinished(path)
        self.write(waiting, content, kind)
        self._at_the_end.move(waiting, path, kind)
        self._kept.append(waiting)
        return waiting

    def remove_at_the_end(self, path: Path, kind: Kind) -> None:
        """Removes an earlier run's file if this run succeeds, and has not written one in its place."""
        self._at_the_end.remove(path, kind)

    def growing(self, path: Path, kind: Kind, header: bytes = b"") -> "Growing":
        """Reserves a file that is added to as the run goes. An old one stays until the run has succeeded."""
        self.reserve(path, kind)
        if path.exists():
            self.check(_unfinished(path), kind)
        return self._open_files.enter_context(closing(Growing(self, path, kind, header)))


class Growing:
    """It is begun by its first piece, so that a run which fails to start leaves nothing."""

    def __init__(self, writer: Writer, path: Path, kind: Kind, header: bytes) -> None:
        self.path = path  # where it is growing
        self._writer = writer
        self._kind = kind
        self._header = header
        self._file: GrowingFile | None = None

    def append(self, piece: bytes) -> None:
        if self._file:
            with self._file.appending(piece):
                return
        content = self._header + piece
        if self.path.exists() and self.path.stat().st_size:
            self.path = self._writer.write_unfinished(self.path, content, self._kind)
        else:
            self._writer.write(self.path, content, self._kind)
        self._file = GrowingFile(self.path, self._kind, content)

    def close(self) -> None:
        if self._file:
            self._file.close()


class Batch:
    """Files that take their places together, once all are whole. Until then they wait in a hidden folder."""

    def __init__(self, writer: Writer, hidden_folder: Path) -> None:
        self.hidden_folder = hidden_folder
        self._writer = writer
        self._numbers = count()
        self._changes: dict[Path, tuple[Path | None, Kind]] = {}  # what takes each place, if anything does

    def __len__(self) -> int:
        return len(self._changes)

    def add(self, files: Mapping[Path, tuple[bytes, Kind]]) -> None:
        """All of them or, on a full disk, none."""
        partials = {path: self.hidden_folder / str(next(self._numbers)) for path in files}
        try:
            for path, (content, kind) in files.items():
                write_partial(partials[path], path, kind.seal(content))
        except BaseException:
            for partial in partials.values():
                partial.unlink(missing_ok=True)
            raise
        for path, (_, kind) in files.items():
            self.move(partials[path], path, kind)

    def move(self, whole: Path, path: Path, kind: Kind) -> None:
        """Adds a file that has been written and sealed already."""
        self._changes[path] = whole, kind

    def remove(self, path: Path, kind: Kind) -> None:
        self._changes.setdefault(path, (None, kind))

    def clear(self) -> None:
        self._changes = {}

    def commit(self) -> None:
        """In the order that they were added. Nothing changes if any file may not be replaced."""
        changes = self._changes
        self.clear()
        for path, (_, kind) in changes.items():
            self._writer.check(path, kind)
        for path, (whole, kind) in changes.items():
            if whole is None:
                path.unlink(missing_ok=True)
                continue
            # Someone may have edited a file that waited in plain sight.
            is_hidden = whole.is_relative_to(self.hidden_folder)
            if kind.is_listed and (is_hidden or self._writer.is_ours(whole, kind)):
                self._writer._list(path, kind, digest_of(whole))
            put_in_place(whole, path)
