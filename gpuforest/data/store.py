"""Training frames in one flat array, each cropped to the box that holds its readings."""

import hashlib
import logging
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from gpuforest.backends.layout import FAR, FRAME, NO_LABEL, Array
from gpuforest.data.augment import Augmenter
from gpuforest.data.camera import COMMON_CAMERA, Camera
from gpuforest.data.classes import Classes
from gpuforest.data.dataset import HASH_BYTES, Dataset, Frame
from gpuforest.data.depth import warn_if_implausible
from gpuforest.data.masks import Code
from gpuforest.data.scans import scans_for
from gpuforest.data.spool import FileSpool, MemorySpool
from gpuforest.parallel import blocks_of, map_ahead

_MEDIAN_PIXELS = 4096  # enough for a frame's median
BLOCK_FRAMES = 64  # what a thread takes at a time in a pass over a whole store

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
class _Codes:
    """What one frame's mask holds: its codes, and the pixels with depth that have each."""

    codes: list[Code]
    counts: Array
    mask_origin: str


@dataclass(frozen=True)
class _Cropped:
    depth: Array  # with the extra row and column
    index: Array  # into the frame's own codes, laid out like `depth`
    held: _Codes
    palette: dict[Code, str]
    note: bytes  # a _NOTE record


def _sampled_median(readings: Array) -> float:
    """The median of evenly spaced readings, or 0 if there are none."""
    if not len(readings):
        return 0.0
    # NumPy sorts 32-bit numbers with vector instructions, several times as fast as `np.median` selects.
    sample = readings[:: 1 + len(readings) // _MEDIAN_PIXELS].astype(np.int32)
    sample.sort()
    return (sample.item((len(sample) - 1) // 2) + sample.item(len(sample) // 2)) / 2


def _crop(frame: Frame, scans: ModuleType) -> _Cropped:
    height, width = frame.depth.shape
    mask = frame.mask
    corner, depth, index, readings = scans.crop(frame.depth, mask.index)
    box = depth.shape[0] - 1, depth.shape[1] - 1
    camera = frame.source.focal_px or COMMON_CAMERA.assume_focal(width), width, height
    content_hash = np.frombuffer(frame.content_hash(), np.uint8)
    note = np.array((box, corner, camera, _sampled_median(readings), content_hash), _NOTE).tobytes()
    return _Cropped(
        depth, index, _Codes(mask.codes, mask.counts, frame.source.mask_origin), mask.palette, note
    )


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
        n_frames = len(dataset) * (1 + n_copies)
        scans = scans_for(n_frames)

        def crop_with_copies(frame: Frame) -> list[_Cropped]:
            copies = (augmenter.copy(frame, i) for i in range(n_copies)) if augmenter else ()
            return [_crop(frame, scans), *(_crop(copy, scans) for copy in copies)]

        depth = FileSpool(np.uint16, scratch) if scratch else MemorySpool(np.uint16, n_frames)
        labels = FileSpool(np.uint8, scratch) if scratch else MemorySpool(np.uint8, n_frames)
        notes = bytearray()
        held: list[_Codes] = []
        found: dict[Code, str] = {}
        palette: dict[Code, str] = {}
        for done, cropped in enumerate(dataset.map(crop_with_copies, resolution_m, threads), 1):
            for frame in cropped:
                depth.append(frame.depth)
                labels.append(frame.index)
                notes += frame.note
                held.append(frame.held)
            original = cropped[0]
            found = dict.fromkeys(original.held.codes, original.held.mask_origin) | found
            palette = original.palette | palette
            if on_frame:
                on_frame(done)
        depth.append(np.array([FAR], np.uint16))
        noted = np.frombuffer(notes, _NOTE)
        origin = np.repeat(np.arange(len(dataset)), 1 + n_copies)
        recording = np.unique([name.rpartition("/")[0] for name in dataset.names], return_inverse=True)[1]
        description = dataset.description
        classes = Classes.discover(
            found, description.classes, dataset.ignore, palette, description.mirror_pairs
        )
        if [member.code for member in classes] == [0, NO_LABEL]:
            _log.info("The masks hold only 0 and 255, so these are taken as two classes")

        store = cls(
            lay_out(noted["box"])[0],
            depth.finish(),
            labels.finish(),
            noted["corner"].copy(),
            noted["camera"].copy(),
            noted["median"].copy(),
            np.zeros(n_frames, np.int64),
            np.zeros((n_frames, len(classes)), np.int64),
            noted["hash"].copy(),
            classes,
            resolution_m,
            origin,
            recording[origin],
        )
        blocks = blocks_of(range(n_frames), BLOCK_FRAMES)
        deque(map_ahead(partial(store._number_classes, held, scans), blocks, threads), maxlen=0)
        warn_if_implausible(store.median_m, dataset.origin)
        return store

    def _number_classes(self, held: list[_Codes], scans: ModuleType, block: range) -> None:
        """Turn a block of frames' `labels` from indices into their own codes to classes, and count them."""
        place = slice(block.start, block.stop)
        tables = np.full((len(block), 256), NO_LABEL, np.uint8)
        code_counts = np.zeros(tables.shape, np.int64)
        for row, frame in enumerate(held[place]):
            tables[row, : len(frame.codes)] = self.classes.lookup(frame.codes, frame.mask_origin)
            code_counts[row, : len(frame.codes)] = frame.counts
        scans.renumber(self.frames[place], self.depth, self.labels, tables)
        rows, columns = np.nonzero(tables != NO_LABEL)
        np.add.at(self.class_counts[place], (rows, tables[rows, columns]), code_counts[rows, columns])
        self.n_valid[place] = code_counts.sum(axis=1)

    def box(self, i: int) -> tuple[Array, Array]:
        """One frame's stored depth and labels, with their extra row and column."""
        offset, width, height = self.frames[i].item()
        place = slice(offset, offset + (width + 1) * (height + 1))
        return self.depth[place].reshape(-1, width + 1), self.labels[place].reshape(-1, width + 1)

    def regrouped(self, regrouping: Array) -> "FrameStore":
        """The same frames with fewer classes. (256,) uint8 `regrouping` gives each stored label's class.

        A new class takes the name of the first that it holds, or of the first of all if it holds none.
        """
        groups = regrouping[: len(self.classes), None] == np.arange(
            regrouping[regrouping != NO_LABEL].max() + 1
        )
        classes = replace(self.classes, members=tuple(self.classes[k] for k in groups.argmax(axis=0)))
        return replace(self, regrouping=regrouping, class_counts=self.class_counts @ groups, classes=classes)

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
