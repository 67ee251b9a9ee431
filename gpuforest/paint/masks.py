"""A frame's mask, and which of it is the user's own paint. One PNG holds both, so they change together."""

import base64
import zlib
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpuforest.core.arrays import Array
from gpuforest.core.errors import InputError
from gpuforest.core.limits import NO_LABEL
from gpuforest.data.formats.images import open_image

_ACCEPTED = "Some of these labels are a model's prediction."


class Painting(NamedTuple):
    values: Array  # (H, W) uint8 class values, with NO_LABEL where there is none
    own: Array  # likewise, less what was accepted from a model, which cannot score one

    @classmethod
    def blank(cls, shape: tuple[int, ...]) -> "Painting":
        values = np.full(shape, NO_LABEL, np.uint8)
        return cls(values, values)

    @classmethod
    def commented(cls, values: Array, comment: object) -> "Painting":
        """The inverse of `comment`. If that does not say which pixels are the user's own, none is."""
        if not str(comment).startswith(_ACCEPTED):
            return cls(values, values)
        is_own = np.zeros(values.shape, np.uint8)
        with suppress(ValueError, zlib.error):
            packed = zlib.decompress(base64.b64decode(str(comment).removeprefix(_ACCEPTED)))
            is_own = np.unpackbits(np.frombuffer(packed, np.uint8))[: values.size].reshape(values.shape)
        return cls(values, np.where(is_own, values, np.uint8(NO_LABEL)))

    @classmethod
    def predicted(cls, values: Array) -> "Painting":
        return cls(values, np.full_like(values, NO_LABEL))

    @property
    def comment(self) -> str | None:
        """For the PNG: a sentence, and a bit for each pixel that says whether it is the user's own."""
        if np.array_equal(self.values, self.own):
            return None
        packed = zlib.compress(np.packbits(self.own != NO_LABEL).tobytes())
        return f"{_ACCEPTED} {base64.b64encode(packed).decode()}"


class MaskSummary(NamedTuple):
    pixels: dict[int, int]  # by class value
    own_pixels: dict[int, int]
    revision: int  # the project's, when the mask last changed


def pixels_by_class(values: Array) -> dict[int, int]:
    counts = np.bincount(values[values != NO_LABEL])
    return {int(value): int(counts[value]) for value in np.flatnonzero(counts)}


def read_painting(path: Path) -> Painting:
    with open_image(path) as image:
        if image.format != "PNG" or image.mode not in ("L", "P"):
            raise InputError(
                f"{path} is not a grey or palette PNG, as a project's masks are; save it as one, or give "
                "this folder as the source of a new project"
            )
        return Painting.commented(np.asarray(image), image.info.get("Comment"))
