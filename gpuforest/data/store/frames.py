"""Training frames in one flat array, each cropped to the box that holds its readings."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from gpuforest.backends.frames import uncrop
from gpuforest.backends.layout import FRAME
from gpuforest.core.arrays import Array
from gpuforest.core.camera import Camera
from gpuforest.core.families import DEPTH_ONLY, Families, channels_of, needs_depth
from gpuforest.core.limits import FAR, NO_LABEL
from gpuforest.data.masks.classes import Classes
from gpuforest.data.store.images import StoredImages

BLOCK_FRAMES = 64  # what a thread takes at a time in a pass over a whole store


def digest(*arrays: Array) -> str:
    total = hashlib.sha256()
    for array in arrays:
        total.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return total.hexdigest()[:16]


def frame_digests(n_frames: int, hashes: Array, classes: Classes) -> dict[str, Any]:
    """The frame count and hashes that identify a dataset, keyed by the names that messages use."""
    return {
        "the number of frames": n_frames,
        "the depth": digest(hashes),
        "the classes": digest(np.array([f"{member.code}" for member in classes])),
    }


def lay_out(boxes: Array) -> tuple[Array, int]:
    """FRAME records for (N, 2) box heights and widths laid end to end, and the length of the flat array.

    Each box takes one extra row and column.
    """
    frames = np.empty(len(boxes), FRAME)
    sizes = (boxes.astype(np.int64) + 1).prod(axis=1)
    frames["offset"] = np.cumsum(sizes) - sizes
    frames["height"] = boxes[:, 0]
    frames["width"] = boxes[:, 1]
    return frames, int(sizes.sum())


@dataclass(frozen=True, eq=False)
class FrameStore:
    frames: Array  # FRAME records
    depth: Array  # (values + 1,) uint16, FAR where there is no reading
    labels: Array  # (values,) uint8 class numbers laid out like `depth`, or NO_LABEL
    corners: Array  # (frames, 2) x and y of each box in its whole frame
    cameras: Array  # CAMERA records
    median_depth: Array  # (frames,) in units
    n_valid: Array  # (frames,) pixels with a reading
    class_counts: Array  # (frames, classes)
    hashes: Array  # (frames, HASH_BYTES) uint8
    classes: Classes
    resolution_m: float
    origin: Array  # (frames,) the dataset's frame that each is, or is an augmented copy of
    recording: Array  # (frames,) which folder it comes from
    families: Families = DEPTH_ONLY  # that the frames were read for
    images: Mapping[str, StoredImages] = field(default_factory=dict)  # beside the depth
    images_digest: str = ""
    regrouping: Array | None = None  # (256,) the class that each of `labels` now stands for
    file: tuple[Path, str] | None = None  # where it is kept, and the checksum of what is there
    made_planes: dict[tuple[str, ...], Any] = field(default_factory=dict)  # by backends, to use again

    def serves(self, families: Families) -> bool:
        """Whether reading its frames for these families would give the same."""
        has_same_depth = needs_depth(families) == needs_depth(self.families)
        return has_same_depth and channels_of(families) == channels_of(self.families) == tuple(self.images)

    def box(self, i: int) -> tuple[Array, Array]:
        """One frame's stored depth and labels, with their extra row and column."""
        offset, width, height = self.frames[i].item()
        place = slice(offset, offset + (width + 1) * (height + 1))
        return self.depth[place].reshape(-1, width + 1), self.labels[place].reshape(-1, width + 1)

    def whole_frame(self, i: int) -> tuple[Array, Array, list[int]]:
        """One frame's depth and mask at their full size, as `Source.read` gives them."""
        depth, labels = self.box(i)
        values = np.append(self.classes.values, np.uint8(NO_LABEL)).take(labels, mode="clip")
        frame = uncrop(depth * (depth != FAR), self.corners[i], self.cameras[i], 0)
        mask = uncrop(values, self.corners[i], self.cameras[i], NO_LABEL)
        return frame, mask, []

    def regrouped(self, regrouping: Array) -> "FrameStore":
        """The same frames with fewer classes. (256,) uint8 `regrouping` gives each stored label's class.

        A new class takes the name of the first that it holds, or of the first of all if it holds none.
        """
        n_groups = regrouping[regrouping != NO_LABEL].max() + 1
        groups = regrouping[: len(self.classes), None] == np.arange(n_groups)
        classes = replace(self.classes, members=tuple(self.classes[k] for k in groups.argmax(axis=0)))
        return replace(self, regrouping=regrouping, class_counts=self.class_counts @ groups, classes=classes)

    @cached_property
    def digests(self) -> dict[str, Any]:
        """Counts and hashes of all that training reads, keyed by the names that messages use."""
        return frame_digests(int(self.is_original.sum()), self.hashes, self.classes) | {
            "the number of altered copies": int((~self.is_original).sum()),
            "the masks": digest(self.labels),
            "the focal lengths": digest(self.focal_px),
            "the recordings": digest(self.recording.astype(np.int64)),
            **({"features": ",".join(self.families)} if self.families != DEPTH_ONLY else {}),
            **({"the other images": self.images_digest} if self.images_digest else {}),
        }

    def __len__(self) -> int:
        return len(self.frames)

    @property
    def is_original(self) -> Array:
        return np.diff(self.origin, prepend=-1) > 0

    def units(self, in_use: Array, fewest: int) -> Array:
        """(frames,) group numbers, by which frames are bootstrapped or held out together.

        A group is a recording if at least `fewest` are `in_use`, and otherwise a frame with its augmented
        copies.
        """
        return self.recording if len(np.unique(self.recording[in_use])) >= fewest else self.origin

    @property
    def focal_px(self) -> Array:
        return self.cameras["focal_px"]

    @property
    def median_m(self) -> float:
        medians = self.median_depth[self.n_valid > 0]
        return float(np.median(medians)) * self.resolution_m if len(medians) else 0.0

    @property
    def typical_camera(self) -> Camera:
        """The camera of the frame with the median field of view."""
        order = np.argsort(self.focal_px / self.cameras["width"], kind="stable")
        focal_px, width, height = self.cameras[order[len(self) // 2]].item()
        return Camera(width, height, focal_px)
