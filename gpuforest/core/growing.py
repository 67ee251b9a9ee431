"""A file that is added to as a run goes, and that is still known as ours if the run is killed."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from io import FileIO
from pathlib import Path

from gpuforest.core.errors import InputError
from gpuforest.core.files import naming
from gpuforest.core.provenance import Kind, Ledger, RunningEntry, shortened


class GrowingFile:
    """Adds to a file that was just written with `content`. Even on a full disk it holds whole pieces."""

    def __init__(self, path: Path, kind: Kind, content: bytes) -> None:
        self.path = path
        self._hash = hashlib.sha256(content)
        with naming(path):
            self._file = FileIO(path, "a")
        real = path.resolve()
        self._entry = RunningEntry(Ledger(real.parent), real.name, kind)

    @contextmanager
    def appending(self, piece: bytes) -> Iterator[None]:
        """The piece is taken off again if the block fails."""
        if not (self.path.exists() and os.path.samestat(os.fstat(self._file.fileno()), self.path.stat())):
            raise InputError(
                f"{self.path} was moved or replaced while it was being written, so the run stops"
            )
        grown = self._hash.copy()
        grown.update(piece)
        size = self._file.seek(0, os.SEEK_END)
        rest = memoryview(piece)
        self._entry.expect(shortened(grown))
        try:
            with naming(self.path):
                while rest:
                    rest = rest[self._file.write(rest) :]
            yield
        except BaseException:
            self._file.truncate(size)
            raise
        self._hash = grown
        self._entry.confirm()

    def close(self) -> None:
        self._file.close()
        self._entry.close()
