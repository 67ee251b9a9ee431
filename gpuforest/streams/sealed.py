"""PNG files that can be told from a user's own, so that writing them again never loses someone's painting.

A sealed file ends with a text chunk that holds a hash of all before it. Saving it from an editor breaks
the seal, even if the editor keeps the chunk.
"""

import hashlib
import io
from pathlib import Path

from PIL.PngImagePlugin import putchunk

from gpuforest.base.errors import InputError
from gpuforest.base.files import write_atomically

_END_BYTES = 12  # the IEND chunk


def _seal(body: bytes) -> bytes:
    chunk = io.BytesIO()
    putchunk(chunk, b"tEXt", b"gpuforest\0" + hashlib.sha256(body).hexdigest()[:16].encode())
    return chunk.getvalue()


_SEAL_BYTES = len(_seal(b""))


def check_replaceable(path: Path) -> None:
    if not path.is_file():
        return
    content = path.read_bytes()[:-_END_BYTES]
    if content[-_SEAL_BYTES:] != _seal(content[:-_SEAL_BYTES]):
        raise InputError(
            f"{path} was not written by gpuforest, or was edited since, so it is not replaced; "
            "give another folder, or move the file"
        )


def write_sealed(path: Path, png: bytes) -> None:
    check_replaceable(path)
    body = png[:-_END_BYTES]
    write_atomically(path, body + _seal(body) + png[-_END_BYTES:])
