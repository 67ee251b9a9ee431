"""Training frames in one flat array, each cropped to the box that holds its readings."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gpuforest.backends.layout import FAR, FRAME, NO_LABEL, Array
from gpuforest.data.augment import Augmenter
from gpuforest.data.camera import COMMON_CAMERA, Camera
from gpuforest.data.classes import Classes
from gpuforest.data.dataset import HASH_BYTES, Dataset, Frame
from gpuforest.data.depth import median_reading, warn_if_implausible
from gpuforest.data.masks import Code, Mask

_MEDIAN_PIXELS = 4096  # enough for a frame's median

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Cropped:
    depth: Array  # with the extra row and column
    mask: Mask
    corner: tuple[int, int]
    camera: Camera
    median: float
    content_hash: bytes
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
    readings = inside[inside != 0]
    return _Cropped(
        depth,
        replace(frame.mask, index=index),
        (left, top),
        Camera(frame.source.focal_px or COMMON_CAMERA.assume_focal(width), width, height),
        median_reading(readings[:: 1 + len(readings) // _MEDIAN_PIXELS]),
        frame.content_hash(),
        frame.source.mask_origin,
    )


@dataclass(frozen=True, eq=False)
class FrameStore:
    frames: Array  # FRAME records
    depth: Array  # (values + 1,) uint16, FAR where there is no reading
    labels: Array  # (values,) uint8 class numbers laid out like `depth`, or NO_LABEL
    corners: Array  # (frames, 2) x and y of each box in its whole frame
    cameras: tuple[Camera, ...]
    median_depth: Array  # (frames,) in units
    n_valid: Array  # (frames,) pixels with a reading
    class_counts: Array  # (frames, classes)
    hashes: Array  # (frames, HASH_BYTES) uint8
    classes: Classes
    resolution_m: float
    origin: Array  # (frames,) the dataset's frame that each is, or is an augmented copy of
    recording: Array  # (frames,) which folder it comes from

    @classmethod
    def read(
        cls,
        dataset: Dataset,
        resolution_m: float,
        threads: int | None = None,
        on_frame: Callable[[int], None] | None = None,
        augmenter: Augmenter | None = None,
    ) -> "FrameStore":
        n_copies = augmenter.copies if augmenter else 0

        def crop_with_copies(frame: Frame) -> list[_Cropped]:
            copies = (augmenter.copy(frame, i) for i in range(n_copies)) if augmenter else ()
            return [_crop(frame), *map(_crop, copies)]

        cropped: list[_Cropped] = []
        found: dict[Code, str] = {}
        palette: dict[Code, str] = {}
        for done, (frame, *copies) in enumerate(dataset.map(crop_with_copies, resolution_m, threads), 1):
            cropped += frame, *copies
            found = dict.fromkeys(frame.mask.codes, frame.mask_origin) | found
            palette = frame.mask.palette | palette
            if on_frame:
                on_frame(done)
        origin = np.repeat(np.arange(len(dataset)), 1 + n_copies)
        recording = np.unique([name.rpartition("/")[0] for name in dataset.names], return_inverse=True)[1]
        description = dataset.description
        classes = Classes.discover(
            found, description.classes, dataset.ignore, palette, description.mirror_pairs
        )
        if [member.code for member in classes] == [0, NO_LABEL]:
            _log.info("The masks hold only 0 and 255, so these are taken as two classes")

        sizes = np.array([frame.depth.size for frame in cropped], np.int64)
        frames = np.empty(len(cropped), FRAME)
        frames["offset"] = np.cumsum(sizes) - sizes
        frames["height"], frames["width"] = np.array([frame.depth.shape for frame in cropped]).T - 1
        store = cls(
            frames,
            np.empty(sizes.sum() + 1, np.uint16),
            np.empty(sizes.sum(), np.uint8),
            np.array([frame.corner for frame in cropped]),
            tuple(frame.camera for frame in cropped),
            np.array([frame.median for frame in cropped]),
            np.array([frame.mask.counts.sum() for frame in cropped]),
            np.zeros((len(cropped), len(classes)), np.int64),
            np.frombuffer(b"".join(frame.content_hash for frame in cropped), np.uint8).reshape(
                -1, HASH_BYTES
            ),
            classes,
            resolution_m,
            origin,
            recording[origin],
        )
        store.depth[-1] = FAR
        cropped.reverse()
        for i in range(len(frames)):
            store._fill(i, cropped.pop())  # each copy is dropped as it is stored
        warn_if_implausible(store.median_m, dataset.origin)
        return store

    def _fill(self, i: int, frame: _Cropped) -> None:
        number = self.classes.lookup(frame.mask.codes, frame.mask_origin)
        place = slice(self.frames["offset"][i], self.frames["offset"][i] + frame.depth.size)
        self.depth[place] = frame.depth.ravel()
        self.labels[place] = number.take(frame.mask.index.ravel())
        self.labels[place][self.depth[place] == FAR] = NO_LABEL
        for k, count in zip(number, frame.mask.counts, strict=False):
            if k != NO_LABEL:
                self.class_counts[i, k] += count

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
        return np.array([camera.focal_px for camera in self.cameras])

    @property
    def median_m(self) -> float:
        medians = self.median_depth[self.n_valid > 0]
        return float(np.median(medians)) * self.resolution_m if len(medians) else 0.0

    @property
    def typical_camera(self) -> Camera:
        """The one with the middle field of view."""
        return sorted(self.cameras, key=lambda camera: camera.focal_px / camera.width)[len(self) // 2]
