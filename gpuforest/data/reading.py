"""Reading a dataset into a frame store, on several threads."""

import hashlib
import logging
import os
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from gpuforest.backends import reading_backend
from gpuforest.backends.host import Scans
from gpuforest.backends.layout import CAMERA
from gpuforest.core.arrays import Array
from gpuforest.core.errors import InputWarning
from gpuforest.core.families import DEPTH_ONLY, Families, channels_of, needs_depth
from gpuforest.core.limits import FAR, HASH_BYTES, NO_LABEL
from gpuforest.core.parallel import blocks_of, map_ahead
from gpuforest.data.augment import Augmenter
from gpuforest.data.canonical import CanonicalFrame
from gpuforest.data.channels import content_hash
from gpuforest.data.dataset import Dataset
from gpuforest.data.depth.checks import UnitWatch
from gpuforest.data.depth.units import warn_if_implausible
from gpuforest.data.mask_checks import doubt_about_classes
from gpuforest.data.masks.classes import Classes
from gpuforest.data.masks.stored import Code
from gpuforest.data.store.frames import BLOCK_FRAMES, FrameStore, digest, lay_out
from gpuforest.data.store.images import StoredImages, as_words, form_of
from gpuforest.data.store.spool import FileSpool, MemorySpool

_MEDIAN_PIXELS = 4096  # enough for a frame's median
_METADATA = np.dtype(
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
    metadata: bytes  # a _METADATA record
    images: list[Array]
    images_hash: bytes


def _sampled_median(readings: Array) -> float:
    """The median of evenly spaced readings, or 0 if there are none."""
    if not len(readings):
        return 0.0
    # NumPy sorts 32-bit numbers with vector instructions, several times as fast as `np.median` selects.
    sample = readings[:: 1 + len(readings) // _MEDIAN_PIXELS].astype(np.int32)
    sample.sort()
    return (sample.item((len(sample) - 1) // 2) + sample.item(len(sample) // 2)) / 2


def _crop(frame: CanonicalFrame, scans: Scans, families: Families) -> _Cropped:
    height, width = frame.depth.shape
    mask = frame.mask
    corner, depth, index, readings = scans.crop(frame.depth, mask.index)
    box = depth.shape[0] - 1, depth.shape[1] - 1
    camera = frame.camera.fx, width, height
    own_hash = np.frombuffer(frame.content_hash(), np.uint8)
    metadata = np.array((box, corner, camera, _sampled_median(readings), own_hash), _METADATA).tobytes()
    held = _Codes(mask.codes, mask.counts, mask.origin)
    images = frame.ordered_images if channels_of(families) else []
    images_hash = content_hash(*images) if images else b""
    return _Cropped(depth, index, held, mask.palette, metadata, images, images_hash)


def _with_copies(
    dataset: Dataset,
    resolution_m: float,
    threads: int | None,
    augmenter: Augmenter | None,
    crop: Callable[[CanonicalFrame], _Cropped],
) -> Iterator[_Cropped]:
    """Each frame and then its copies. A copy is a task of its own, so only a few are ever held at once."""
    if augmenter is None:
        return dataset.map(crop, resolution_m, threads)

    def crop_copy(task: tuple[CanonicalFrame, int | None]) -> _Cropped:
        frame, number = task
        return crop(frame if number is None else augmenter.copy(frame, number))

    frames = dataset.map(lambda frame: frame, resolution_m, 1)
    tasks = ((frame, number) for frame in frames for number in (None, *range(augmenter.copies)))
    return map_ahead(crop_copy, tasks, threads)


def read_store(
    dataset: Dataset,
    resolution_m: float,
    threads: int | None = None,
    on_frame: Callable[[float], None] | None = None,
    augmenter: Augmenter | None = None,
    scratch: Path | None = None,
    families: Families = DEPTH_ONLY,
) -> FrameStore:
    """Read and crop every frame, and any augmented copies, with depth in multiples of `resolution_m`.

    With a `scratch` folder, they are mapped from temporary files there, and not held in memory. Of the
    other images, those that the `families` need are kept.
    """
    n_copies = augmenter.copies if augmenter else 0
    n_frames = len(dataset) * (1 + n_copies)
    scans = reading_backend(n_frames).scans

    crop = partial(_crop, scans=scans, families=families)

    def spool(dtype: type[np.generic]) -> FileSpool | MemorySpool:
        return FileSpool(dtype, scratch) if scratch else MemorySpool(dtype, n_frames)

    depth = spool(np.uint16)
    labels = spool(np.uint8)
    images = {name: spool(np.uint16) for name in channels_of(families)}
    forms = bytearray()
    images_hashes = bytearray()
    records = bytearray()
    held: list[_Codes] = []
    found: dict[Code, str] = {}
    palette: dict[Code, str] = {}
    for frame in _with_copies(dataset, resolution_m, threads, augmenter, crop):
        depth.append(frame.depth)
        labels.append(frame.index)
        for name, image in zip(channels_of(families), frame.images, strict=True):
            images[name].append(as_words(image))
            forms += form_of(image).tobytes()
        images_hashes += frame.images_hash
        records += frame.metadata
        if len(held) % (1 + n_copies) == 0:  # an original
            found = dict.fromkeys(frame.held.codes, frame.held.mask_origin) | found
            palette = frame.palette | palette
        held.append(frame.held)
        if on_frame:
            on_frame(len(held) / (1 + n_copies))
        del frame  # or it would be held while the next is made
    depth.append(np.array([FAR], np.uint16))
    metadata = np.frombuffer(records, _METADATA)
    cameras = metadata["camera"].copy()
    all_forms = np.frombuffer(forms, np.int32).reshape(n_frames, len(images), 4)
    origin = np.repeat(np.arange(len(dataset)), 1 + n_copies)
    recording = np.unique([name.rpartition("/")[0] for name in dataset.names], return_inverse=True)[1]
    description = dataset.description
    classes = Classes.discover(
        found, description.classes, dataset.ignore, palette, description.mirror_pairs, description.names_from
    )
    if [member.code for member in classes] == [0, NO_LABEL]:
        _log.info("The masks hold only 0 and 255, so these are taken as two classes")

    store = FrameStore(
        lay_out(metadata["box"])[0],
        depth.finish(),
        labels.finish(),
        metadata["corner"].copy(),
        cameras,
        metadata["median"].copy(),
        np.zeros(n_frames, np.int64),
        np.zeros((n_frames, len(classes)), np.int64),
        metadata["hash"].copy(),
        classes,
        resolution_m,
        origin,
        recording[origin],
        families,
        {
            name: StoredImages(spool.finish(), all_forms[:, i].copy())
            for i, (name, spool) in enumerate(images.items())
        },
        digest(np.frombuffer(images_hashes, np.uint8)) if images_hashes else "",
    )
    blocks = blocks_of(range(n_frames), BLOCK_FRAMES)
    deque(map_ahead(partial(_number_classes, store, held, scans), blocks, threads), maxlen=0)
    if needs_depth(store.families):
        warn_if_implausible(store.median_m, dataset.origin)
        watch = UnitWatch()
        for i, source in enumerate(dataset.sources):
            watch.see(store.median_depth.item(i * (1 + n_copies)), source.origin)
    totals = store.class_counts[:: 1 + n_copies].sum(axis=0)
    if doubt := doubt_about_classes(dataset, classes, totals, held[:: 1 + n_copies]):
        warnings.warn(doubt, InputWarning, stacklevel=2)
    return store


def _number_classes(store: FrameStore, held: list[_Codes], scans: Scans, block: range) -> None:
    """Turn a block of frames' `labels` from indices into their own codes to classes, and count them."""
    place = slice(block.start, block.stop)
    tables = np.full((len(block), 256), NO_LABEL, np.uint8)
    code_counts = np.zeros(tables.shape, np.int64)
    for row, frame in enumerate(held[place]):
        tables[row, : len(frame.codes)] = store.classes.lookup(frame.codes, frame.mask_origin)
        code_counts[row, : len(frame.codes)] = frame.counts
    scans.renumber(store.frames[place], store.depth, store.labels, tables)
    rows, columns = np.nonzero(tables != NO_LABEL)
    np.add.at(store.class_counts[place], (rows, tables[rows, columns]), code_counts[rows, columns])
    store.n_valid[place] = code_counts.sum(axis=1)


def source_stamp(data: Dataset, *settings: object) -> str | None:
    """A hash of the files' sizes and times and of how they are read; None for frames from arrays."""
    if not all(source.is_file for source in data.sources):
        return None
    total = hashlib.sha256(repr((data.description, data.ignore, settings)).encode())
    for source in data.sources:
        images = (source.images[name] for name in channels_of(data.families))
        origins = source.origin, source.mask_origin, *images, *source.other_files
        found = [os.stat(origin) for origin in origins]
        files = [(each.st_size, each.st_mtime_ns, each.st_ctime_ns) for each in found]
        reader = getattr(source.read, "func", source.read).__name__
        total.update(ascii((source.name, reader, files)).encode())
    return total.hexdigest()
