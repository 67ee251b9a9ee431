"""Masks as they are stored: values, palette indices or colours."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import TypeAlias

import numpy as np

from gpuforest.base.arrays import Array
from gpuforest.base.errors import InputError
from gpuforest.base.limits import MAX_CLASSES, NO_LABEL
from gpuforest.data.images import decode_pixels, open_image, open_npy

Code: TypeAlias = int | str  # what a mask holds: a stored value, or a colour as "#rrggbb"
UNLABELLED = -1  # transparent pixels get this code too

HARD_EDGES = "export it as PNG with hard edges, or give the classes' colours in labelmap.txt or dataset.json"

# Pillow stretches 2- and 4-bit grey to 0–255.
_STRETCH = {"L;2": 85, "L;4": 17}
_RENUMBERED = "gpuforest mask codes: "


@dataclass(frozen=True)
class Mask:
    """Pixel (y, x) holds `codes[index[y, x]]`, and `counts` says how many pixels with depth hold each."""

    index: Array  # uint8; meaningless where there is no depth
    codes: list[Code]
    counts: Array
    palette: dict[Code, str] = field(default_factory=dict)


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


def read_mask(path: Path, allow_jpeg: bool = False) -> tuple[Array, list[int]]:
    """The stored values, (H, W) or (H, W, 3 or 4), and the flat palette if there is one."""
    if path.suffix.lower() == ".npy":
        return open_npy(path), []
    with open_image(path) as image:
        if image.format == "JPEG":
            if not allow_jpeg:
                raise InputError(f"{path} is a JPEG, which blurs a mask's values; {HARD_EDGES}")
            return np.asarray(image.convert("RGB")), []
        layout = image.tile[0].args  # type: ignore[attr-defined]
        layout = str(layout[0] if isinstance(layout, tuple) else layout)
        if ";16" in layout and not image.mode.startswith("I"):  # Pillow would keep only the high bytes
            raise InputError(f"{path} has several 16-bit channels; save masks as grey, palette or 8-bit RGB")
        stretch = _STRETCH.get(layout, 1)
        if image.mode == "LA":
            grey, alpha = np.moveaxis(np.asarray(image).astype(np.int16), 2, 0)
            return np.where(alpha == 0, UNLABELLED, grey), []
        if image.mode == "1":
            return (np.asarray(image) != 0).astype(np.uint8), []
        if image.mode == "RGB" and "transparency" in image.info:
            return np.asarray(image.convert("RGBA")), []
        if image.mode not in ("L", "P", "RGB", "RGBA", "I", "F") and not image.mode.startswith("I;16"):
            raise InputError(f"{path} is a {image.mode} image; save masks as grey, palette or RGB")
        stored = decode_pixels(image)
        palette = image.getpalette() or []
        note = str(image.info.get("Comment"))
        if image.mode == "P" and note.startswith(_RENUMBERED):
            return _before_renumbering(stored, palette, note), []
        return (stored // stretch if stretch > 1 else stored), palette


def pack_colours(picture: Array) -> Array:
    """(H, W) int32 0xRRGGBB from 8-bit RGB or RGBA, and UNLABELLED where it is transparent."""
    red, green, blue = (picture[:, :, channel].astype(np.int32) for channel in range(3))
    packed = red << 16 | green << 8 | blue
    return np.where(picture[:, :, 3] == 0, UNLABELLED, packed) if picture.shape[2] == 4 else packed


def index_mask(
    stored: Array, palette: list[int], has_depth: Array, source: object, scans: ModuleType
) -> Mask:
    """Find the codes in a mask. What it holds where there is no depth plays no part.

    `scans` is the module that `scans_for` gives.
    """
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
            f"limit is {MAX_CLASSES} classes; if it was smoothed or resized, {HARD_EDGES}"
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
