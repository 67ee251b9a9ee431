"""Masks as they are stored: values, palette indices or colours."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from gpuforest.backends.host import Scans
from gpuforest.core.arrays import Array
from gpuforest.core.errors import InputError
from gpuforest.core.limits import MAX_CLASSES, NO_LABEL
from gpuforest.data.formats import read_numbers
from gpuforest.data.formats.images import JPEG_FORMATS, decode_pixels, raw_mode, same_proportions
from gpuforest.data.formats.readers import wanted_mask

Code: TypeAlias = int | str  # what a mask holds: a stored value, or a colour as "#rrggbb"
UNLABELLED = -1  # transparent pixels get this code too

HARD_EDGES = "export it as PNG with hard edges, or give the classes' colours in labelmap.txt or dataset.json"

# Pillow stretches 2- and 4-bit grey to 0–255.
_STRETCH = {"L;2": 85, "L;4": 17}
_JPEG_NOISE = 64
_JPEG_STRAYS = 0.05  # of the white pixels
_NO_PIXELS = np.empty(0, np.uint8)
_RENUMBERED = "gpuforest mask codes: "


@dataclass(frozen=True)
class Mask:
    """Pixel (y, x) holds `codes[index[y, x]]`, and `counts` says how many pixels with depth hold each."""

    index: Array  # uint8; meaningless where there is no depth
    codes: list[Code]
    counts: Array
    palette: dict[Code, str] = field(default_factory=dict)
    origin: str = "the mask"
    n_snapped: int = 0  # pixels that were moved to a declared colour
    is_resized: bool = False  # it was of another size than its frame

    def without_pixels(self) -> "Mask":
        """All that the checks of a whole dataset need."""
        return Mask(
            _NO_PIXELS, self.codes, self.counts, self.palette, self.origin, self.n_snapped, self.is_resized
        )


def renumbering_note(codes: Mapping[int, Code]) -> str | None:
    """A PNG comment that maps a label file's values back to mask codes, or None if none is needed.

    `codes` gives each label value's code. With the comment, the file can be trained on beside the masks.
    """
    moved = {value: code for value, code in codes.items() if code != value}
    # Values and colours are mixed only where classes are declared, and then both forms are understood.
    is_one_form = len({type(code) for code in codes.values()}) == 1
    return _RENUMBERED + json.dumps(moved) if moved and is_one_form else None


def _before_renumbering(labels: Array, palette: list[int], note: str) -> Array:
    moved = dict(json.loads(note.removeprefix(_RENUMBERED)))
    if any(isinstance(code, str) for code in moved.values()):
        colours = np.resize(np.array(palette, np.uint8), (256, 3))
        return np.dstack([colours[labels], np.uint8(255) * (labels != NO_LABEL)])
    codes = [int(moved.get(str(value), value)) for value in range(NO_LABEL)]
    return np.array([*codes, UNLABELLED])[labels]


def _transparent(image: Any, stored: Array) -> Array | None:
    """(H, W) bool for a grey or palette image that says which of its values are transparent."""
    key = image.info.get("transparency")
    if isinstance(key, bytes):  # an alpha for each of the palette's first entries
        return np.isin(stored, [index for index, alpha in enumerate(key) if alpha == 0])
    return None if key is None else np.asarray(stored == (bool(key) if image.mode == "1" else key))


def _black_and_white(colours: Array, path: Path) -> Array:
    """(H, W) 0 and 255 from a JPEG of those alone. Compression leaves few pixels far from both."""
    is_white = colours.min(axis=2) > 255 - _JPEG_NOISE
    is_other = ~is_white & (colours.max(axis=2) >= _JPEG_NOISE)
    has_greys = is_other.sum() > _JPEG_STRAYS * max(is_white.sum(), _JPEG_STRAYS * is_other.size)
    if has_greys or (colours.any() and not is_white.any()):
        raise InputError(f"{path} is a JPEG, which blurs a mask's values; {HARD_EDGES}")
    return np.uint8(255) * (colours[:, :, 1] > 127)


def _decode_mask(image: Any, path: Path, allow_jpeg: bool) -> Array:
    if image.format in JPEG_FORMATS:
        colours = np.asarray(image.convert("RGB"))
        return colours if allow_jpeg else _black_and_white(colours, path)
    if image.mode == "RGB" and "transparency" in image.info:
        return np.asarray(image.convert("RGBA"))
    if image.mode not in ("1", "L", "LA", "P", "RGB", "RGBA", "I", "F") and not image.mode.startswith("I;16"):
        raise InputError(f"{path} is a {image.mode} image; save masks as grey, palette or RGB")
    stretch = _STRETCH.get(raw_mode(image), 1)
    stored = (np.asarray(image) != 0).astype(np.uint8) if image.mode == "1" else decode_pixels(image)
    stored = stored // stretch if stretch > 1 else stored
    note = str(image.info.get("Comment"))
    if image.mode == "P" and note.startswith(_RENUMBERED):
        return _before_renumbering(stored, image.getpalette(), note)
    is_clear = _transparent(image, stored)
    return stored if is_clear is None else np.where(is_clear, UNLABELLED, stored.astype(np.int32))


def _from_channels(stored: Array, path: Path) -> Array:
    """Values from grey with alpha or from equal 16-bit channels, and 8-bit colours from 16-bit ones."""
    has_alpha = stored.shape[2] in (2, 4)
    is_clear = stored[:, :, -1] == 0 if has_alpha else np.zeros(stored.shape[:2], bool)
    shown = stored[:, :, : stored.shape[2] - has_alpha][~is_clear]
    if (shown == shown[:, :1]).all():
        return np.where(is_clear, UNLABELLED, stored[:, :, 0].astype(np.int32))
    if (shown % 257).any():
        raise InputError(
            f"{path} has colours that need 16-bit channels; save masks as grey, palette or 8-bit RGB"
        )
    return (stored >> 8).astype(np.uint8)


def read_mask(
    path: Path, allow_jpeg: bool = False, array: str | None = None, page: int | None = None
) -> tuple[Array, list[int]]:
    """The stored values, (H, W) or (H, W, 3 or 4), and the flat palette if there is one.

    `array` names one of several in the file, and `page` a frame of a stack.
    """
    palette: list[int] = []

    def from_image(image: Any) -> Array:
        stored = _decode_mask(image, path, allow_jpeg)
        if image.mode == "P" and not str(image.info.get("Comment")).startswith(_RENUMBERED):
            palette.extend(image.getpalette())
        return stored

    stored = read_numbers(path, wanted_mask(array, from_image), page)
    if stored.ndim == 3 and (stored.shape[2] == 2 or stored.dtype == np.uint16):
        stored = _from_channels(stored, path)
    return stored, palette


def as_one_class(mask: Array) -> Array:
    """1 for every object's number or colour. In 8 bits, 255 beside other numbers is still no label."""
    if mask.ndim == 3:
        mask = pack_colours(mask) if mask.dtype == np.uint8 and mask.shape[2] > 2 else mask[:, :, 0]
    is_unlabelled = mask < 0
    if mask.dtype == np.uint8 and 2 < np.count_nonzero(np.bincount(mask.ravel())) < NO_LABEL:
        is_unlabelled = mask == NO_LABEL
    return np.where(is_unlabelled, NO_LABEL, mask > 0).astype(np.uint8)


def merged(mask: Array, origin: Path, path: Path) -> Array:
    """A mask with what another, at `path`, has painted on its black or 0."""
    other = read_mask(path, allow_jpeg=mask.ndim == 3)[0]
    if other.shape == mask.shape:
        is_own, is_other = (np.atleast_3d(each)[:, :, :3].any(axis=2) for each in (mask, other))
        if (mask[is_own & is_other] == other[is_own & is_other]).all():
            mask = mask.astype(np.result_type(mask, other))
            mask[is_other] = other[is_other]
            return mask
    raise InputError(f"{origin} and {path} are for the same frame, and disagree; merge them or remove one")


def resized(mask: Array, shape: tuple[int, ...]) -> Array | None:
    """The mask at this (height, width), by nearest neighbour; or None if its proportions are others."""
    if not same_proportions(mask.shape, shape):
        return None
    rows, columns = (
        (2 * np.arange(n) + 1) * old // (2 * n) for n, old in zip(shape, mask.shape, strict=False)
    )
    return mask[rows[:, None], columns]


def pack_colours(picture: Array) -> Array:
    """(H, W) int32 0xRRGGBB from 8-bit RGB or RGBA, and UNLABELLED where it is transparent."""
    red, green, blue = (picture[:, :, channel].astype(np.int32) for channel in range(3))
    packed = red << 16 | green << 8 | blue
    return np.where(picture[:, :, 3] == 0, UNLABELLED, packed) if picture.shape[2] == 4 else packed


def index_mask(stored: Array, palette: list[int], has_depth: Array, source: object, scans: Scans) -> Mask:
    """Find the codes in a mask. What it holds where there is no depth plays no part."""
    if stored.ndim == 3 and stored.shape[2] == 1:
        stored = stored[:, :, 0]
    is_colour = stored.ndim == 3
    is_bad_colour = is_colour and (stored.dtype != np.uint8 or stored.shape[2] not in (3, 4))
    if stored.dtype.kind not in "biuf" or is_bad_colour:
        raise InputError(
            f"{source} has type {stored.dtype} and shape {stored.shape}; "
            "a mask holds whole numbers or 8-bit RGB"
        )
    if is_colour:
        stored = pack_colours(stored)
    if stored.dtype == np.uint8:  # counting is many times quicker than sorting
        index, counts = scans.index_values(stored, has_depth)
        (values,) = counts.nonzero()
        counts = counts[values]
    else:
        index, values, counts = _index_by_sorting(stored, has_depth, source)
    if len(values) > MAX_CLASSES + 1:
        raise InputError(
            f"{source} holds {len(values):,} different {'colours' if is_colour else 'values'}, and the "
            f"limit is {MAX_CLASSES} classes; if it was smoothed or resized, {HARD_EDGES}. If its values "
            "number objects, give `mask_values='objects'`"
        )
    numbers = list(map(int, values.tolist()))
    if is_colour:
        return Mask(index, [f"#{number:06x}" if number >= 0 else number for number in numbers], counts)
    colours = _palette_colours(tuple(palette))
    return Mask(index, [*numbers], counts, {n: colours[n] for n in numbers if n in colours})


def _index_by_sorting(stored: Array, has_depth: Array, source: object) -> tuple[Array, Array, Array]:
    """Each pixel's rank among the values that pixels with depth hold, those values, and their counts."""
    held = stored[has_depth]
    if held.dtype.kind == "f" and not (np.isfinite(held) & (held == np.rint(held))).all():
        raise InputError(
            f"{source} holds fractions or NaN; a mask holds whole numbers, with 255 for no label"
        )
    values, inverse, counts = np.unique(held, return_inverse=True, return_counts=True)
    index = np.zeros(stored.shape, np.uint8)
    index[has_depth] = inverse
    return index, values, counts


@lru_cache(maxsize=16)  # a dataset's masks mostly share one palette
def _palette_colours(palette: tuple[int, ...]) -> dict[int, str]:
    return {i: "#" + bytes(palette[3 * i : 3 * i + 3]).hex() for i in range(len(palette) // 3)}


def read_region(path: Path) -> Array:
    """(H, W) bool: true where a mask is painted, which is wherever it is not zero, black or transparent."""
    stored = read_mask(path)[0]
    if stored.ndim == 3:
        stored = pack_colours(stored) if stored.shape[2] > 1 else stored[:, :, 0]
    if not (stored > 0).any():
        raise InputError(f"{path} is blank; paint the region to label in white, on black")
    return np.asarray(stored > 0)


def read_object_mask(path: Path, shape: tuple[int, ...]) -> Array:
    """(H, W) numbers from 1, with 0 where the file holds 0, black or transparency."""
    stored = read_mask(path)[0]
    if stored.ndim == 3 and stored.shape[2] == 1:
        stored = stored[:, :, 0]
    if stored.ndim == 3 and stored.shape[2] in (3, 4) and stored.dtype == np.uint8:
        stored = pack_colours(stored)
    if stored.shape != shape or stored.dtype.kind not in "biuf":
        raise InputError(
            f"{path} has type {stored.dtype} and shape {stored.shape}, but its frame has shape {shape}; "
            "an object mask holds a number or a colour for each pixel"
        )
    is_object = stored > 0
    numbers = np.zeros(shape, np.intp)
    numbers[is_object] = 1 + np.unique(stored[is_object], return_inverse=True)[1]
    return numbers
