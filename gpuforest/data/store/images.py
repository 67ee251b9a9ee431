"""The images that a store keeps beside its depth. They are whole, as planes look beyond a frame's box."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpuforest.core.arrays import Array

TYPES = tuple(map(np.dtype, ("u1", "<u2", "<f2", "<f4", "<f8")))


def form_of(image: Array) -> Array:
    """(4,) int32: an image's rows, columns and components, and the place of its type in TYPES."""
    return np.array([*image.shape, TYPES.index(image.dtype)], np.int32)


def as_words(image: Array) -> Array:
    """Its bytes as flat uint16, so that the image after it is aligned whatever its type."""
    content = np.ascontiguousarray(image).reshape(-1).view(np.uint8)
    return (np.append(content, np.uint8(0)) if len(content) % 2 else content).view(np.uint16)


def count_words(forms: Array) -> Array:
    """(frames,) lengths that `as_words` gives."""
    value_bytes = np.array([each.itemsize for each in TYPES])[forms[:, 3]]
    return (forms[:, :3].prod(axis=1, dtype=np.int64) * value_bytes + 1) // 2


@dataclass(frozen=True, eq=False)
class StoredImages:
    """One kind of image, such as colour, for every frame."""

    words: Array  # flat uint16: `as_words` of each
    forms: Array  # (frames, 4): `form_of` each

    @cached_property
    def _starts(self) -> Array:
        lengths = count_words(self.forms)
        return np.cumsum(lengths) - lengths

    def __getitem__(self, number: int) -> Array:
        *shape, kind = self.forms[number].tolist()
        content = self.words[self._starts[number] :].view(np.uint8)
        return content[: math.prod(shape) * TYPES[kind].itemsize].view(TYPES[kind]).reshape(shape)

    def are_pictures(self, cameras: Array, components: tuple[int, ...]) -> bool:
        """Whether each has whole numbers, and one of these counts of them for each pixel of its frame."""
        rows, columns, n_components, kind = self.forms.T
        fits = (rows == cameras["height"]) & (columns == cameras["width"])
        return bool((fits & np.isin(n_components, components) & (kind <= 1)).all())
