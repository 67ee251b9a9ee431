"""Telling a file that gpuforest wrote, and that no one has changed since, from any other.

A file carries its own hash where its format has room for one. The hashes of all other files are listed in a
hidden ledger in their folder.
"""

import hashlib
import io
import json
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL.PngImagePlugin import putchunk

from gpuforest.core.container import FORMAT_VERSION, read_members
from gpuforest.core.errors import InputError

LEDGER_NAME = ".gpuforest-written"
_LEDGER_TITLE = b"gpuforest may replace these files for as long as they have these hashes."
_PNG_END_BYTES = 12  # the IEND chunk
_SEALED_END_BYTES = 50  # that, and the seal before it
_DIGEST_DIGITS = 16
_PIECE_BYTES = 2**20


@dataclass(frozen=True)
class Kind:
    """What a file was written as. It is replaced only by its own kind, so a prediction never replaces truth.

    `Kind("point cloud")` is enough for any format, and keeps such files in the ledger.
    """

    name: str
    is_listed: bool = True  # in the ledger
    recognises: Callable[[Path], bool] = lambda path: False  # by its own bytes, if it is not listed
    seal: Callable[[bytes], bytes] = lambda content: content
    refusal: str = ""  # what to say of any other file, in place of the usual words
    suffix: str = ""  # of its format, if the user names the file


def shortened(sha256: Any) -> str:
    return str(sha256.hexdigest()[:_DIGEST_DIGITS])


def digest(content: bytes) -> str:
    return shortened(hashlib.sha256(content))


def digest_of(path: Path) -> str:
    total = hashlib.sha256()
    with path.open("rb") as file:
        while piece := file.read(_PIECE_BYTES):
            total.update(piece)
    return shortened(total)


def _sealed_kind(name: str, seal_of: Callable[[bytes], bytes], end_bytes: int) -> Kind:
    """The seal holds a hash of all before it, and only the format's last `end_bytes` follow it."""
    seal_bytes = len(seal_of(b""))

    def seal(content: bytes) -> bytes:
        body = content[: len(content) - end_bytes]
        return body + seal_of(body) + content[len(body) :]

    def recognises(path: Path) -> bool:
        content = path.read_bytes()
        end = len(content) - end_bytes
        return content == seal(content[: end - seal_bytes] + content[end:])

    return Kind(name, False, recognises, seal)


def png_kind(name: str, salt: bytes) -> Kind:
    """PNG files that end in a text chunk with their hash. Each such kind needs a `salt` of its own."""

    def seal_of(body: bytes) -> bytes:
        chunk = io.BytesIO()
        putchunk(chunk, b"tEXt", b"gpuforest\0" + digest(salt + body).encode())
        return chunk.getvalue()

    return _sealed_kind(name, seal_of, _PNG_END_BYTES)


def _is_model(path: Path) -> bool:
    """Its checksum is tested, and its members are left as its own format version has them."""
    with suppress(InputError):
        members = read_members(path, upgrades=dict.fromkeys(range(1, FORMAT_VERSION), tuple))
        return len(members) > 1  # a checkpoint's files have one
    return False


MODEL = Kind("model", False, _is_model, suffix=".gpuforest")
#: Any PNG result that can be made again: labels, overlays, previews and plots.
PICTURE = png_kind("picture", b"")
PAGE = _sealed_kind("report", lambda body: f"\n<!-- gpuforest {digest(body)} -->\n".encode(), 0)


def is_result(path: Path) -> bool:
    """Whether a file is an unchanged PICTURE. Readers pass over one that would spoil its dataset."""
    with suppress(OSError), path.open("rb") as file:
        file.seek(-_SEALED_END_BYTES, os.SEEK_END)
        return b"gpuforest\0" in file.read() and PICTURE.recognises(path)
    return False


class Ledger:
    """One folder's list of the hashes with which its files were written. Runs share it by only adding lines.

    A hash is listed before its file is in place, so that a run may be killed at any moment.
    """

    def __init__(self, folder: Path) -> None:
        self.path = folder / LEDGER_NAME
        self._kinds: dict[tuple[str, str], str] = {}  # by a file's name and digest
        self._n_bytes_read = 0

    def _kind_of(self, name: str, digest: str) -> str | None:
        with suppress(OSError), self.path.open("rb") as file:
            file.seek(self._n_bytes_read)
            for line in file:
                with suppress(ValueError, TypeError):  # the title, or a line that a full disk cut short
                    listed, kind, listed_digest = json.loads(line)
                    self._kinds[listed, listed_digest] = kind
            self._n_bytes_read = file.tell()
        return self._kinds.get((name, digest))

    def lists(self, name: str, kind: Kind, digest: str) -> bool:
        """A table's kind names its columns, and later versions add some at the end."""
        if self._kind_of(name, digest) is None:
            self._n_bytes_read = 0  # a `RunningEntry` may have changed
        return f"{kind.name},".startswith(f"{self._kind_of(name, digest)},")

    def add(self, name: str, kind: Kind, digest: str) -> None:
        if self._kind_of(name, digest) != kind.name:
            self.add_line(name, kind, digest)

    def add_line(self, name: str, kind: Kind, digest: str) -> int | None:
        """Where the digest begins. A failure is let pass: replacing the file will only need `overwrite`."""
        if self.path.is_symlink():
            return None
        with suppress(OSError), self.path.open("a+b", buffering=0) as file:
            file.seek(0)
            title = file.read(len(_LEDGER_TITLE))
            line = _LEDGER_TITLE[len(title) :] + b"\n" + json.dumps([name, kind.name, digest]).encode()
            if _LEDGER_TITLE.startswith(title) and file.write(line) == len(line):
                return file.tell() - len(f'{digest}"]')
        return None


class RunningEntry:
    """Two lines of a ledger, rewritten in turn: a growing file's hash before its next piece, and after it."""

    def __init__(self, ledger: Ledger, name: str, kind: Kind) -> None:
        self._places = [ledger.add_line(name, kind, " " * _DIGEST_DIGITS) for _ in range(2)]
        self._file = io.FileIO(ledger.path, "r+") if all(self._places) else None

    def expect(self, digest: str) -> None:
        if self._file and (place := self._places[0]):
            with suppress(OSError):
                self._file.seek(place)
                self._file.write(digest.encode())

    def confirm(self) -> None:
        self._places.reverse()

    def close(self) -> None:
        if self._file:
            self._file.close()
