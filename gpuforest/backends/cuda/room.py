"""Sharing a card's spare memory among planes, frames as the camera gave them, and a level's responses."""

import math
from dataclasses import dataclass, replace

import numpy as np

from gpuforest.backends.frames import Frames
from gpuforest.backends.shape import N_FIELDS
from gpuforest.core.arrays import Array

LARGEST_CHUNK = 1 << 30  # with its planes and all that making them takes
CELL_FLOATS = N_FIELDS + 1  # while the shape planes are made
_FRAME_BYTES = 104  # its records and its scene
_SMALL_THINGS = 8 << 20  # that no method counts, such as a tree's features and the pixels that score it
_WHOLE_PIXEL_BYTES = 64  # while other planes are made on whole frames
_LEAST_WEIGHT = 4  # times its raw bytes, that a frame counts in a chunk, as two chunks are pinned on the host


@dataclass(frozen=True, eq=False)
class Sizes:
    """In bytes. Each array is (frames,) int64."""

    raw: Array  # the depth, and any images and coarse maps
    labels: Array
    planes: Array  # that are not coarse
    coarse: Array
    making: Array  # what is needed only while the planes are made

    @classmethod
    def of(cls, frames: Frames) -> "Sizes":
        values = (frames.records["width"].astype(np.int64) + 1) * (frames.records["height"] + 1)
        coarse = 2 * np.diff(frames.coarse.starts(len(values)))
        raw = 2 * values + coarse
        making = 4 * CELL_FLOATS * frames.maps["rows"].astype(np.int64) * frames.maps["columns"]
        if n_full := frames.first_coarse - frames.first_full:
            raw += [sum(each.nbytes for each in frames.images_of(i).values()) for i in range(len(raw))]
            pixels = frames.cameras["width"].astype(np.int64) * frames.cameras["height"]
            making += (_WHOLE_PIXEL_BYTES + 2 * n_full) * pixels
        return cls(raw, values, 2 * frames.first_coarse * values, coarse, making)

    @property
    def in_a_chunk(self) -> Array:
        return np.maximum(2 * self.raw + self.labels + self.planes + self.making, _LEAST_WEIGHT * self.raw)

    @property
    def least_bytes(self) -> int:
        """With which the frames can pass one at a time."""
        return _FRAME_BYTES * len(self.raw) + int(self.in_a_chunk.max())


@dataclass(frozen=True)
class FrameRoom:
    """What stays on the card: all the planes if they fit, and otherwise as many raw frames as is best."""

    chunk_bytes: int
    keeps_planes: bool = False
    keeps_labels: bool = False
    raw_bytes: int = 0  # of the first frames, which stay
    batch_bytes: int = 0  # for responses
    shared_bytes: int = 0  # among those three

    @classmethod
    def of(cls, sizes: Sizes, spare_bytes: int) -> "FrameRoom":
        spare_bytes -= _FRAME_BYTES * len(sizes.raw)
        spare_bytes -= min(_SMALL_THINGS, (spare_bytes - int(sizes.in_a_chunk.max())) // 2)
        chunk_bytes = max(min(spare_bytes // 8, LARGEST_CHUNK), int(sizes.in_a_chunk.max()))
        whole_bytes = int(sizes.planes.sum() + sizes.coarse.sum() + sizes.labels.sum())
        if whole_bytes + chunk_bytes <= spare_bytes * 7 // 8:
            return cls(chunk_bytes, keeps_planes=True, batch_bytes=(spare_bytes - whole_bytes) // 3)
        shared_bytes = (spare_bytes - chunk_bytes) * 15 // 16
        return cls(chunk_bytes, shared_bytes=shared_bytes).for_table(sizes, shared_bytes // 8)

    def for_table(self, sizes: Sizes, table_bytes: int) -> "FrameRoom":
        """Shared out so that the least crosses the bus, if a level needs this much room to take one pass."""
        shared = self.shared_bytes
        raw = int(sizes.raw.sum())
        labels = int(sizes.labels.sum())
        least = min(table_bytes, shared // 8)  # with less, planes would be made again too often
        if raw + least <= shared:
            keeps_labels = raw + labels + least <= shared
            batch = shared - raw - labels * keeps_labels
            return replace(self, keeps_labels=keeps_labels, raw_bytes=raw, batch_bytes=batch)
        batch = table_bytes
        if table_bytes > shared:  # (table / batch + 1) passes of (raw − shared + batch) bytes are least here
            batch = min(max(math.isqrt(table_bytes * max(raw - shared, 0)), least), shared)
        return replace(self, keeps_labels=False, raw_bytes=shared - batch, batch_bytes=batch)
