"""One frame of a dataset: where it comes from, and its depth and mask once they are read."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from gpuforest.core.arrays import Array
from gpuforest.core.limits import HASH_BYTES
from gpuforest.data.cameras.calibration import Intrinsics
from gpuforest.data.channels import ChannelSource
from gpuforest.data.masks.stored import Mask

Stored = tuple[Array | None, Array, list[int]]


@dataclass(frozen=True)
class Source:
    """Where one frame comes from. `read` gives its stored depth or None, its stored mask, and palette."""

    name: str
    depth_origin: str
    mask_origin: str
    focal_px: float | None
    read: Callable[[], Stored]
    camera: Intrinsics | None = None  # if it knows its frame size, `focal_px` is for that size
    is_file: bool = False
    channels: Mapping[str, ChannelSource] = field(default_factory=dict)
    has_depth: bool = True
    unit_m: float | None = None  # of its stored depth, if that is not the whole dataset's
    other_files: tuple[str, ...] = ()  # that it is read from, such as a camera file

    @property
    def origins(self) -> tuple[str, ...]:
        images = (each.origin for each in self.channels.values())
        return self.depth_origin, self.mask_origin, *images, *self.other_files


@dataclass(frozen=True)
class Frame:
    source: Source
    depth: Array  # (H, W) uint16 in the units that were asked for; 0 where there is no reading
    mask: Mask
    n_snapped: int = 0  # the mask's pixels that were moved to a declared colour
    channels: Mapping[str, Array] = field(default_factory=dict)  # those asked for, as `as_channel` gives them
    is_resized: bool = False  # its mask was of another size

    def content_hash(self) -> bytes:
        """Of the depth, or of the other images if it has none."""
        return content_hash(self.depth) if self.source.has_depth else content_hash(*self.channels.values())


def content_hash(*images: Array) -> bytes:
    total = hashlib.sha256()
    for image in images:
        total.update(repr(image.shape).encode())
        total.update(np.ascontiguousarray(image).data)
    return total.digest()[:HASH_BYTES]
