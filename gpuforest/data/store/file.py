"""A frame store as one file that is mapped, not read: depth, any images, labels, an index, a footer."""

import logging
import mmap
import re
import struct
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load, save

from gpuforest.backends import reading_backend
from gpuforest.backends.layout import CAMERA
from gpuforest.core import checks, container
from gpuforest.core.arrays import Array
from gpuforest.core.container import MALFORMED, Member
from gpuforest.core.errors import InputError
from gpuforest.core.families import DEPTH_ONLY, FAMILIES, channels_of, check_families
from gpuforest.core.files import write_atomically
from gpuforest.core.limits import FAR, HASH_BYTES, MAX_CHANNELS, MAX_CLASSES, MAX_SIDE_PX, NO_LABEL
from gpuforest.core.parallel import blocks_of, map_ahead
from gpuforest.data.masks.classes import Classes, PixelClass
from gpuforest.data.store.frames import BLOCK_FRAMES, FrameStore, digest, lay_out
from gpuforest.data.store.images import TYPES, StoredImages, count_words

STORE_VERSION = 3
_MAGIC = b"gpuforest store\n"  # at both ends, so that a store cut short is still known as ours
_FOOTER = struct.Struct("<Q16s")  # the size of the index
_LARGEST_INDEX = 16 << 30

_log = logging.getLogger(__name__)


def classes_to_facts(classes: Classes) -> dict[str, Any]:
    members = [asdict(member) for member in classes]
    return {"classes": members, "ignored": classes.ignored, "mirror_pairs": classes.mirror_pairs}


def classes_from_facts(facts: dict[str, Any]) -> Classes:
    members = tuple(PixelClass(**entry) for entry in facts["classes"])
    checks.whole_number("the number of classes", len(members), 1, MAX_CLASSES)
    for entry in members:
        checks.whole_number("a class's value", entry.value, 0, NO_LABEL - 1)
        if not (isinstance(entry.name, str) and re.fullmatch("#[0-9a-f]{6}", entry.colour)):
            raise ValueError(f"the class {entry.name!r} is malformed")
    if not all(isinstance(code, int | str) for code in (*facts["ignored"], *(m.code for m in members))):
        raise ValueError("a mask code is malformed")
    pairs = tuple((str(left), str(right)) for left, right in facts["mirror_pairs"])
    return Classes(members, tuple(facts["ignored"]), pairs)


def _from_version_1(members: tuple[Member, ...]) -> tuple[Member, ...]:
    added = {"features": DEPTH_ONLY, "images_digest": ""}
    return tuple(replace(member, facts=member.facts | added) for member in members)


def _from_version_2(members: tuple[Member, ...]) -> tuple[Member, ...]:
    """It has planes where the images now are. They are passed over, as backends make their own."""
    return tuple(replace(member, facts=member.facts | {"has_planes": True}) for member in members)


_UPGRADES = {1: _from_version_1, 2: _from_version_2}


def write_store(path: Path, store: FrameStore, source: str | None) -> FrameStore:
    """Save the store with its `source_stamp`, and return it with its `file` set.

    The file is replaced in one step, so a run that has the old one open keeps it.
    """
    pixels = store.depth, *(each.words for each in store.images.values()), store.labels
    checksum = digest(*pixels)
    facts: dict[str, Any] = {"resolution_m": store.resolution_m, "source": source, "checksum": checksum}
    facts |= {"features": store.families, "has_planes": False, "images_digest": store.images_digest}
    names = "corners", "median_depth", "n_valid", "class_counts", "hashes", "origin", "recording"
    arrays = {name: getattr(store, name) for name in names}
    arrays["boxes"] = np.stack([store.frames["height"], store.frames["width"]], axis=1)
    arrays["cameras"] = store.cameras.view(np.uint8).reshape(len(store), -1)
    arrays |= {f"forms of {name}": each.forms for name, each in store.images.items()}
    member = Member("store", facts | classes_to_facts(store.classes), arrays)
    text, tensors = container.pack((member,), STORE_VERSION)
    index = save(tensors | {"document": np.frombuffer(text.encode(), np.uint8)})
    pieces: list[bytes | memoryview] = [_MAGIC, *(each.data for each in pixels)]
    pieces += index, _FOOTER.pack(len(index), _MAGIC)
    write_atomically(path, pieces, durable=True)
    return replace(store, file=(path.resolve(), checksum))


def _require(holds: object, fault: str) -> None:
    if not holds:
        raise ValueError(fault)


def _images_in(words: Array, member: Member, store: FrameStore) -> dict[str, StoredImages]:
    images = {}
    for name in channels_of(store.families):
        forms = member.array(f"forms of {name}", np.int32, (len(store), 4))
        largest = MAX_SIDE_PX, MAX_SIDE_PX, MAX_CHANNELS, len(TYPES) - 1
        _require(((forms >= (1, 1, 1, 0)) & (forms <= largest)).all(), "an image is odd")
        length = sum(count_words(forms).tolist())
        _require(length <= len(words), "its size is wrong")
        images[name] = StoredImages(words[:length], forms)
        _require(name not in FAMILIES or images[name].are_pictures(store.cameras, (1, 3)), "an image is odd")
        words = words[length:]
    _require(not len(words), "its size is wrong")
    return images


def _parse(content: mmap.mmap, path: Path) -> tuple[FrameStore, str | None, Array]:
    """The store, its `source_stamp`, and the bytes that its checksum covers."""
    is_whole = len(content) > len(_MAGIC) + _FOOTER.size and content[-len(_MAGIC) :] == _MAGIC
    _require(is_whole, "it is cut short")
    index_bytes, _ = _FOOTER.unpack(content[-_FOOTER.size :])
    _require(index_bytes <= min(len(content), _LARGEST_INDEX), "its index is too large")
    tensors = load(content[-_FOOTER.size - index_bytes : -_FOOTER.size])
    document = tensors.pop("document").tobytes()
    (member,) = container.unpack(document, lambda: tensors, path, STORE_VERSION, _UPGRADES)
    boxes = member.array("boxes", np.int32, (None, 2))
    classes = classes_from_facts(member.facts)
    count = len(boxes)
    frames, n_values = lay_out(boxes)
    cameras = member.array("cameras", np.uint8, (count, CAMERA.itemsize)).view(CAMERA).reshape(-1)
    corners = member.array("corners", np.int32, (count, 2))
    sides = np.stack([cameras["width"], cameras["height"]], 1)
    _require(count and boxes.min() >= 0 and corners.min() >= 0 and sides.min() >= 1, "a frame has no size")
    _require((boxes[:, ::-1] <= sides - corners).all() and sides.max() <= MAX_SIDE_PX, "a frame is too large")
    focal_px = cameras["focal_px"]
    _require(((focal_px >= 0.5) & (focal_px <= 1e6)).all(), "a focal length is out of range")
    images_start = len(_MAGIC) + 2 * (n_values + 1)
    labels_start = len(content) - _FOOTER.size - index_bytes - n_values
    _require(labels_start >= images_start and labels_start % 2 == 0, "its size is wrong")
    depth = np.frombuffer(content, "<u2", n_values + 1, len(_MAGIC))
    store = FrameStore(
        frames,
        depth,
        np.frombuffer(content, np.uint8, n_values, labels_start),
        corners,
        cameras,
        member.array("median_depth", np.float64, (count,)),
        member.array("n_valid", np.int64, (count,)),
        member.array("class_counts", np.int64, (count, len(classes))),
        member.array("hashes", np.uint8, (count, HASH_BYTES)),
        classes,
        checks.length_m("resolution", member.facts["resolution_m"]),
        member.array("origin", np.int64, (count,)),
        member.array("recording", np.int64, (count,)),
        check_families("features", member.facts["features"]),
        images_digest=str(member.facts["images_digest"]),
        file=(path.resolve(), str(member.facts["checksum"])),
    )
    is_in_order = store.origin[0] == 0 and np.isin(np.diff(store.origin), (0, 1)).all()
    _require(is_in_order, "its copies are out of order")
    words = np.frombuffer(content, "<u2", (labels_start - images_start) // 2, images_start)
    images = {} if member.facts["has_planes"] else _images_in(words, member, store)
    pixels = np.frombuffer(content, np.uint8, labels_start + n_values - len(_MAGIC), len(_MAGIC))
    return replace(store, images=images), member.facts["source"], pixels


def _find_fault(store: FrameStore, block: range) -> str | None:
    """What is wrong with a block of frames, if anything. Sampling trusts the counts, and divides by depth."""
    place = slice(block.start, block.stop)
    scans = reading_backend(len(store)).scans
    found, n_labelled, has_border = scans.count_labels(store.frames[place], store.depth, store.labels)
    if not has_border.all():
        return "a frame has no border"
    counts = store.class_counts[place]
    if not (
        np.array_equal(found[:, : counts.shape[1]], counts)
        and np.array_equal(counts.sum(axis=1), n_labelled)
        and np.array_equal(found.sum(axis=1), store.n_valid[place])
    ):
        return "a count is wrong"
    medians = store.median_depth[place]
    if not ((found.any(axis=1) <= medians) & (medians < FAR)).all():
        return "a median is out of range"
    return None


def _verify(store: FrameStore, pixels: Array) -> None:
    # One checksum cannot be shared among threads, so it has a thread of its own beside the other checks.
    with ThreadPoolExecutor(1) as pool:
        checksum = pool.submit(digest, pixels)
        blocks = blocks_of(range(len(store)), BLOCK_FRAMES)
        faults = list(filter(None, map_ahead(partial(_find_fault, store), blocks, None)))
    _require(store.file and checksum.result() == store.file[1], "its checksum does not match")
    if faults:
        raise ValueError(faults[0])


def is_store(path: Path) -> bool:
    """Whether a file begins as a frame store does."""
    with path.open("rb") as file:
        return file.read(len(_MAGIC)) == _MAGIC


def open_store(
    path: Path, wanted: Callable[[str | None], bool] | None = None, verify: bool = True
) -> FrameStore | None:
    """Map a store's file, or return None if `wanted` is false for the `source_stamp` saved in it.

    With `verify`, the whole file is read once and checked.
    """
    with path.open("rb") as file:
        if file.read(len(_MAGIC)) != _MAGIC:
            raise InputError(f"{path} is not a frame store, or is damaged; give another name, or delete it")
        content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    try:
        store, source, pixels = _parse(content, path)
        if wanted and not wanted(source):
            return None
        if verify:
            _verify(store, pixels)
    except MALFORMED as error:
        if "upgrade gpuforest" in str(error):
            raise
        raise InputError(
            f"{path} is a damaged frame store ({error}); delete it to have it built again"
        ) from error
    return store


def is_intact_store(path: Path) -> bool:
    with suppress(InputError):
        return open_store(path) is not None
    return False


def keep_store(path: Path, stamp: str | None, build: Callable[[], FrameStore]) -> FrameStore:
    """The store at `path`, which is built first if it is missing or its source has changed.

    `build` must refuse if what lies at `path` may not be replaced.
    """
    if path.is_file() and is_store(path):
        if store := open_store(path, lambda source: stamp is not None and source == stamp):
            _log.info(f"Using the frames stored in {path}")
            return store
        _log.info(f"The frames may have changed, so {path} is built again")
    return write_store(path, build(), stamp)
