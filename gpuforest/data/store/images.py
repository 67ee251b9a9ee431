"""The images that a store keeps beside its depth. They are whole, as planes look beyond a frame's box."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpuforest.core.arrays import Array


def form_of(image: Array) -> tuple[int, int]:
    """The components of a pixel of an (H, W, 1 or 3) image, and the bytes of each."""
    return image.shape[2], image.itemsize


def as_words(image: Array) -> Array:
    """Its bytes as flat uint16, so that the image after it is aligned whatever its type."""
    content = np.ascontiguousarray(image).reshape(-1).view(np.uint8)
    return (np.append(content, np.uint8(0)) if len(content) % 2 else content).view(np.uint16)


def count_words(cameras: Array, forms: Array) -> Array:
    """(frames,) lengths that `as_words` gives."""
    return (forms.prod(axis=1, dtype=np.int64) * cameras["width"] * cameras["height"] + 1) // 2


@dataclass(frozen=True, eq=False)
class StoredImages:
    """One kind of image, such as colour, for every frame."""

    words: Array  # flat uint16: `as_words` of each
    forms: Array  # (frames, 2) uint8: `form_of` each
    cameras: Array  # CAMERA records

    @cached_property
    def _starts(self) -> Array:
        lengths = count_words(self.cameras, self.forms)
        return np.cumsum(lengths) - lengths

    def __getitem__(self, number: int) -> Array:
        _, width, height = self.cameras[number].item()
        n_components, value_bytes = self.forms[number].tolist()
        values = self.words[self._starts[number] :].view(f"<u{value_bytes}")
        return values[: height * width * n_components].reshape(height, width, n_components)
