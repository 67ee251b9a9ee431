"""One frame of a dataset: where it comes from, and its depth and mask once they are read."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gpuforest.base.arrays import Array
from gpuforest.base.limits import HASH_BYTES
from gpuforest.data.intrinsics import Intrinsics
from gpuforest.data.masks import Mask


@dataclass(frozen=True)
class Source:
    """Where one frame comes from. `read` gives its stored depth, stored mask and palette."""

    name: str
    depth_origin: str
    mask_origin: str
    focal_px: float | None
    read: Callable[[], tuple[Array, Array, list[int]]]
    camera: Intrinsics | None = None  # if it knows its frame size, `focal_px` is for that size
    is_file: bool = False


@dataclass(frozen=True)
class Frame:
    source: Source
    depth: Array  # (H, W) uint16 in the units that were asked for; 0 where there is no reading
    mask: Mask
    n_snapped: int = 0  # the mask's pixels that were moved to a declared colour

    def content_hash(self) -> bytes:
        return content_hash(self.depth)


def content_hash(depth: Array) -> bytes:
    total = hashlib.sha256(repr(depth.shape).encode())
    total.update(np.ascontiguousarray(depth).data)
    return total.digest()[:HASH_BYTES]
