"""Training frames in one flat array, each cropped to the box that holds its readings."""

import hashlib
import io
import logging
import mmap
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import numpy as np

from gpuforest.backends.layout import FAR, FRAME, NO_LABEL, Array
from gpuforest.data.augment import Augmenter
from gpuforest.data.camera import COMMON_CAMERA, Camera
from gpuforest.data.classes import Classes
from gpuforest.data.dataset import HASH_BYTES, Dataset, Frame
from gpuforest.data.depth import median_reading, warn_if_implausible
from gpuforest.data.masks import Code, Mask

_MEDIAN_PIXELS = 4096  # enough for a frame's median

CAMERA = np.dtype([("focal_px", "<f8"), ("width", "<i4"), ("height", "<i4")])
_NOTE = np.dtype(
    [
        ("box", "<i4", 2),
        ("corner", "<i4", 2),
        ("camera", CAMERA),
        ("median", "<f8"),
        ("hash", "u1", HASH_BYTES),
    ]
)

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Cropped:
    depth: Array  # with the extra row and column
    mask: Mask
    note: bytes  # a _NOTE record
    mask_origin: str


def _crop(frame: Frame) -> _Cropped:
    height, width = frame.depth.shape
    ys, xs = (np.flatnonzero(frame.depth.any(axis=axis)) for axis in (1, 0))
    top, bottom, left, right = (ys[0], ys[-1] + 1, xs[0], xs[-1] + 1) if len(ys) else (0, 0, 0, 0)
    inside = frame.depth[top:bottom, left:right]
    depth = np.full((bottom - top + 1, right - left + 1), FAR, np.uint16)
    np.copyto(depth[:-1, :-1], inside, where=inside != 0)
    index = np.zeros(depth.shape, np.uint8)
    index[:-1, :-1] = frame.mask.index[top:bottom, left:right]
    readings, content_hash = inside[inside != 0], np.frombuffer(frame.content_hash(), np.uint8)
    camera = frame.source.focal_px or COMMON_CAMERA.assume_focal(width), width, height
    median = median_reading(readings[:: 1 + len(readings) // _MEDIAN_PIXELS])
    note = np.array((inside.shape, (left, top), camera, median, content_hash), _NOTE).tobytes()
    return _Cropped(depth, replace(frame.mask, index=index), note, frame.source.mask_origin)


def _as_array(spool: IO[bytes], dtype: type[np.generic]) -> Array:
    with spool:
        if isinstance(spool, io.BytesIO):  # NumPy's own memory has huge pages, which probes are quicker in
            return np.frombuffer(spool.getvalue(), dtype).copy()
        spool.flush()
        return np.frombuffer(mmap.mmap(spool.fileno(), 0), dtype)


def digest(*arrays: Array) -> str:
    total = hashlib.sha256()
    for array in arrays:
        total.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return total.hexdigest()[:16]


def lay_out(boxes: Array) -> tuple[Array, int]:
    """FRAME records for boxes of these (height, width), one after another, and their values in all."""
    frames, sizes = np.empty(len(boxes), FRAME), (boxes.astype(np.int64) + 1).prod(axis=1)
    frames["offset"], frames["height"], frames["width"] = np.cumsum(sizes) - sizes, boxes[:, 0], boxes[:, 1]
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
    regrouping: Array | None = None  # (256,) the class that each of `labels` now stands for
    file: tuple[Path, str] | None = None  # where it is kept, and the checksum of what is there

    @classmethod
    def read(
        cls,
        dataset: Dataset,
        resolution_m: float,
        threads: int | None = None,
        on_frame: Callable[[int], None] | None = None,
        augmenter: Augmenter | None = None,
        scratch: Path | None = None,
    ) -> "FrameStore":
        """With a `scratch` folder, depth and labels are mapped from nameless files there."""
        n_copies = augmenter.copies if augmenter else 0

        def crop_with_copies(frame: Frame) -> list[_Cropped]:
            copies = (augmenter.copy(frame, i) for i in range(n_copies)) if augmenter else ()
            return [_crop(frame), *map(_crop, copies)]

        depth, labels = (tempfile.TemporaryFile(dir=scratch) if scratch else io.BytesIO() for _ in range(2))  # noqa: SIM115
        notes, masks = bytearray(), []
        found: dict[Code, str] = {}
        palette: dict[Code, str] = {}
        for done, cropped in enumerate(dataset.map(crop_with_copies, resolution_m, threads), 1):
            for frame in cropped:
                depth.write(frame.depth.data)
                labels.write(frame.mask.index.data)
                notes += frame.note
                masks.append((frame.mask.codes, frame.mask.counts, frame.mask_origin))
            found = dict.fromkeys(cropped[0].mask.codes, cropped[0].mask_origin) | found
            palette = cropped[0].mask.palette | palette
            if on_frame:
                on_frame(done)
        depth.write(np.uint16(FAR).tobytes())
        noted, origin = np.frombuffer(notes, _NOTE), np.repeat(np.arange(len(dataset)), 1 + n_copies)
        recording = np.unique([name.rpartition("/")[0] for name in dataset.names], return_inverse=True)[1]
        description = dataset.description
        classes = Classes.discover(
            found, description.classes, dataset.ignore, palette, description.mirror_pairs
        )
        if [member.code for member in classes] == [0, NO_LABEL]:
            _log.info("The masks hold only 0 and 255, so these are taken as two classes")

        store = cls(
            lay_out(noted["box"])[0],
            _as_array(depth, np.uint16),
            _as_array(labels, np.uint8),
            noted["corner"].copy(),
            noted["camera"].copy(),
            noted["median"].copy(),
            np.array([counts.sum() for _, counts, _ in masks], np.int64),
            np.zeros((len(masks), len(classes)), np.int64),
            noted["hash"].copy(),
            classes,
            resolution_m,
            origin,
            recording[origin],
        )
        for i, mask in enumerate(masks):
            store._number_classes(i, *mask)
        warn_if_implausible(store.median_m, dataset.origin)
        return store

    def _number_classes(self, i: int, codes: list[Code], counts: Array, mask_origin: str) -> None:
        """Until the classes are known, `labels` holds indices into each frame's own codes."""
        number, (depth, labels) = self.classes.lookup(codes, mask_origin), self.box(i)
        labels[...] = np.where(depth == FAR, NO_LABEL, number.take(labels))
        for k, count in zip(number, counts, strict=False):
            if k != NO_LABEL:
                self.class_counts[i, k] += count

    def box(self, i: int) -> tuple[Array, Array]:
        """One frame's stored depth and labels, with their extra row and column."""
        offset, width, height = self.frames[i].item()
        place = slice(offset, offset + (width + 1) * (height + 1))
        return self.depth[place].reshape(-1, width + 1), self.labels[place].reshape(-1, width + 1)

    def labels_between(self, start: int, stop: int) -> Array:
        return (
            self.labels[start:stop] if self.regrouping is None else self.regrouping[self.labels[start:stop]]
        )

    @cached_property
    def digests(self) -> dict[str, Any]:
        """All that training reads from it, by the names that a user would know them by."""
        return {
            "the number of frames": int(self.is_original.sum()),
            "the number of altered copies": int((~self.is_original).sum()),
            "the depth": digest(self.hashes),
            "the masks": digest(self.labels),
            "the classes": digest(np.array([f"{member.code}" for member in self.classes])),
            "the focal lengths": digest(self.focal_px),
            "the recordings": digest(self.recording.astype(np.int64)),
        }

    def __len__(self) -> int:
        return len(self.frames)

    @property
    def is_original(self) -> Array:
        return np.diff(self.origin, prepend=-1) > 0

    def units(self, in_use: Array, fewest: int) -> Array:
        """What to resample by, for each frame: its recording if `fewest` are in use, else its origin."""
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
        """The one with the middle field of view."""
        order = np.argsort(self.focal_px / self.cameras["width"], kind="stable")
        return Camera(*self.cameras[order[len(self) // 2]].item())
