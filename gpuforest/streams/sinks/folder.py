"""The sink for a folder of results. However runs end, each frame's files and rows there are from one run."""

import logging
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from typing_extensions import Self

from gpuforest.core.errors import InputError
from gpuforest.core.growing import GrowingFile
from gpuforest.core.result import Contents, Result
from gpuforest.core.writer import Writer
from gpuforest.streams.sinks.files import ALWAYS, EXTRAS
from gpuforest.streams.sinks.tables import ObjectTable, PersonTable, Table, frame_names

_OWN_TABLES = {
    Contents.OBJECTS: ("objects.csv", ObjectTable()),
    Contents.TRACKS: ("people.csv", PersonTable()),
}
# Replacing rows means writing a whole table again. Doing so this seldom keeps it to a twentieth of the time.
_LEAST_WAIT_S = 2.0
_WAIT_PER_REWRITE = 20

_log = logging.getLogger(__name__)


class _SharedTable:
    """A table that has rows for all of a folder's frames, whichever runs they came from."""

    def __init__(self, path: Path, table: Table) -> None:
        self.path = path
        self.table = table
        self.earlier = set(table.read(path) or ())  # the first cells of other runs' rows
        self.waiting: dict[str, bytes] = {}  # by their first cell
        self.file: GrowingFile | None = None

    def merged(self) -> bytes:
        return self.table.join((self.table.read(self.path) or {}) | self.waiting)

    def close(self) -> None:
        if self.file:
            self.file.close()
        self.file = None


class ResultFolder:
    """Writes each frame's labels, objects or people in files named after it. It needs a `with` block.

    A new frame's files and rows are written at once. Those that replace an earlier run's rows wait, and then
    take their places together with the whole table.

    Args:
        extras: Any of overlay, confidence and cloud.
        names: Of the frames to come, so that a file that may not be replaced stops the run before it starts.
        tables: The run's others. It `holds` those in the folder, and keeps them in step with the pictures.
    """

    def __init__(
        self,
        folder: Path,
        writer: Writer,
        contents: Contents,
        extras: Sequence[str] = (),
        names: Sequence[str] = (),
        tables: Sequence[tuple[Path, Table]] = (),
    ) -> None:
        if "cloud" in extras and Contents.DEPTH not in contents:
            raise InputError("`cloud` needs depth, and this model sees none; leave it out")
        self._folder = folder
        self._writer = writer
        self._files = [file for shown, file in ALWAYS.items() if shown in contents]
        self._files += [EXTRAS[name] for name in extras]
        is_labelled = Contents.LABELS in contents
        others = [ALWAYS[Contents.OBJECTS], *EXTRAS.values()] if is_labelled else [EXTRAS["overlay"]]
        self._others = [file for file in others if file not in self._files]  # which other runs may have left
        claimed = [f"{name}{file.ending}" for name in names or ["*"] for file in self._files]
        was_there = folder.exists()
        self._batch = writer.reserve_folder(folder, claimed)
        for name in names if was_there else ():
            for file in self._files:
                writer.check(folder / f"{name}{file.ending}", file.kind)
        own = [(folder / name, table) for shown, (name, table) in _OWN_TABLES.items() if shown in contents]
        self._tables = [
            self._share(*each) for each in own + [each for each in tables if self._may_hold(*each)]
        ]
        self._unwritten: _SharedTable | None = None  # this run adds no rows to it, but may outdate some
        name, table = _OWN_TABLES[Contents.OBJECTS]
        is_left = is_labelled and Contents.OBJECTS not in contents
        if is_left and writer.may_remove(folder / name, table.kind):
            self._unwritten = self._share(folder / name, table)
        self._due_s = time.monotonic() + _LEAST_WAIT_S
        self._outdated: list[Path] = []

    def _may_hold(self, path: Path, table: Table) -> bool:
        if path.parent.resolve() != self._folder.resolve():
            return False
        self._writer.check(path, table.kind)
        return table.read(path) is not None

    def _share(self, path: Path, table: Table) -> _SharedTable:
        self._writer.reserve(path, table.kind)
        return _SharedTable(path, table)

    def holds(self, table: Table) -> bool:
        return any(each.table is table for each in self._tables)

    def _path(self, name: str) -> Path:
        """Of the picture that every frame has."""
        return self._folder / f"{name}{self._files[0].ending}"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        try:
            if self._writer.is_success(failure):
                self._drop_rows_with_no_picture()
                self._rewrite()
            else:
                # If this fails too, the earlier results stay, and the first error is the one to tell.
                with suppress(OSError, InputError):
                    self._rewrite()
        finally:
            for each in self._tables:
                each.close()
        if n_removed := sum(not path.exists() for path in self._outdated):
            _log.info(f"Removed {n_removed:,} file(s) from {self._folder} that showed the earlier results")

    def __call__(self, result: Result) -> None:
        files = {self._folder / f"{result.name}{f.ending}": (f.encode(result), f.kind) for f in self._files}
        rows = [each.table.encode(result) for each in self._tables]
        cell = Table.first_cell(result.name)
        path = self._path(result.name)
        was_there = path.is_file()
        is_waiting = len(self._batch) > 0
        self._batch.add(files)
        if was_there and path.read_bytes() != self._files[0].kind.seal(files[path][0]):
            self._remove_outdated(result.name)
        replaces_rows = any(was_there or cell in each.earlier for each in self._tables)
        replaces_rows |= bool(self._unwritten and self._unwritten.waiting)
        if is_waiting or replaces_rows or not all(each.file for each in self._tables):
            for each, own in zip(self._tables, rows, strict=True):
                each.waiting[cell] = own
            if time.monotonic() >= self._due_s or not (is_waiting or replaces_rows):
                self._rewrite()
            return
        with ExitStack() as appending:
            appending.callback(self._batch.clear)
            for each, own in zip(self._tables, rows, strict=True):
                assert each.file
                appending.enter_context(each.file.appending(own))
            self._batch.commit()

    def _remove_outdated(self, name: str) -> None:
        """What an earlier run made of a frame's other labels, and this one does not make again."""
        for file in self._others:
            path = self._folder / f"{name}{file.ending}"
            if self._writer.may_remove(path, file.kind):
                self._batch.remove(path, file.kind)
                self._outdated.append(path)
                if self._unwritten and file is ALWAYS[Contents.OBJECTS]:
                    self._unwritten.waiting[Table.first_cell(name)] = b""

    def _drop_rows_with_no_picture(self) -> None:
        for each in self._tables:
            for cell in each.earlier - each.waiting.keys():
                if not any(self._path(name).exists() for name in frame_names(cell)):
                    each.waiting[cell] = b""

    def _rewrite(self) -> None:
        """Puts all that waits in its place, with each table written whole."""
        began_s = time.monotonic()
        changed = [each for each in (*self._tables, self._unwritten) if each and each.waiting]
        contents = {each.path: each.merged() for each in changed}
        self._batch.add({each.path: (contents[each.path], each.table.kind) for each in changed})
        for each in changed:
            each.close()
            each.waiting = {}
        self._batch.commit()
        for each in changed:
            if each is not self._unwritten:
                each.file = GrowingFile(each.path, each.table.kind, contents[each.path])
        now_s = time.monotonic()
        self._due_s = now_s + max(_LEAST_WAIT_S, _WAIT_PER_REWRITE * (now_s - began_s))
