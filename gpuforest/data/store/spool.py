"""A flat array that is written piece by piece before its length is known, in memory or in a file."""

import mmap
import tempfile
from pathlib import Path

import numpy as np

from gpuforest.core.arrays import Array
from gpuforest.core.files import naming
from gpuforest.core.memory import fits_in_memory

_SPARE_ROOM = 1.5  # memory that is never written to costs nothing, but outgrowing it costs a copy
_BLOCK_VALUES = 1 << 20


class MemorySpool:
    """Writes straight into NumPy's own memory, which has huge pages that probes are quicker in.

    Once it foresees that the memory will not do, it moves to a file in the temporary folder.
    """

    def __init__(self, dtype: type[np.generic], n_pieces: int) -> None:
        """`n_pieces` is about how many will be appended; their mean size then tells how much room to take."""
        self._values = np.empty(0, dtype)
        self._length = 0
        self._n_pieces = n_pieces
        self._n_appended = 0
        self._file: FileSpool | None = None

    def append(self, piece: Array) -> None:
        stop = self._length + piece.size
        self._n_appended += 1
        if stop > len(self._values) and not self._file:
            # The first few pieces say little of the rest, and a guess that is far too large may be refused.
            n_foreseen = max(min(self._n_pieces, 64 * self._n_appended), self._n_appended)
            self._grow(int(_SPARE_ROOM * stop * n_foreseen / self._n_appended))
        if self._file:
            self._file.append(piece)
        else:
            self._values[self._length : stop] = piece.reshape(-1)
        self._length = stop

    def _grow(self, length: int) -> None:
        written = self._values[: self._length]
        if fits_in_memory(length * written.itemsize):
            self._values = np.empty(length, written.dtype)
            self._values[: self._length] = written
        else:
            self._file = FileSpool(written.dtype.type, Path(tempfile.gettempdir()))
            self._file.append(written)
            self._values = np.empty(0, written.dtype)

    def finish(self) -> Array:
        """All that was appended. Nothing may be appended afterwards."""
        if self._file:
            return self._file.finish()
        self._values.resize(self._length, refcheck=False)
        return self._values


class FileSpool:
    """Writes into a nameless file in `folder`, so that memory stays flat."""

    def __init__(self, dtype: type[np.generic], folder: Path) -> None:
        self._dtype = dtype
        self._folder = folder
        with naming(folder):
            self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115

    def append(self, piece: Array) -> None:
        with naming(self._folder):
            self._file.write(piece.data)

    def finish(self) -> Array:
        """All that was appended, mapped from the file. Nothing may be appended afterwards."""
        with naming(self._folder), self._file:
            self._file.flush()
            return np.frombuffer(mmap.mmap(self._file.fileno(), 0), self._dtype)


def allocate(scratch: Path | None, n_values: int) -> Array:
    """Room for uint16 values: in a nameless file if there is a `scratch` folder, or if they would not fit."""
    if scratch is None and fits_in_memory(2 * n_values):
        return np.empty(n_values, np.uint16)
    spool = FileSpool(np.uint16, scratch or Path(tempfile.gettempdir()))
    # A full disk is an error while this is written, where writing to a mapped hole would be a crash.
    for start in range(0, n_values, _BLOCK_VALUES):
        spool.append(np.zeros(min(_BLOCK_VALUES, n_values - start), np.uint16))
    return spool.finish()
