"""What the values of masks mean to the tool or the public set whose names they bear."""

import logging
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpuforest.core.arrays import Array
from gpuforest.core.errors import InputError
from gpuforest.data.formats.images import open_image
from gpuforest.data.layouts.description import COLOURS, OBJECTS, Description
from gpuforest.data.layouts.folders import FrameFiles
from gpuforest.data.masks.classes import Declared
from gpuforest.data.masks.regions import FEWEST_OBJECTS, number_objects, some
from gpuforest.data.masks.stored import read_mask

_OBJECT_CLASSES = Declared("background", 0), Declared("object", 1)

_log = logging.getLogger(__name__)


def _without_zero(description: Description) -> Description:
    return replace(description, ignore=(*description.ignore, 0))


def _has_several_classes(masks: Sequence[Array]) -> bool:
    """With only one, 0 must be the other."""
    return len(set().union(*(np.unique(mask).tolist() for mask in masks)) - {0}) > 1


def _number_cells(masks: Sequence[Array]) -> bool:
    """cellpose saves 16 bits or more, which masks of a few classes seldom have."""
    return number_objects(masks, 2 if masks[0].itemsize > 1 else FEWEST_OBJECTS)


class _Convention(NamedTuple):
    stem: str  # a pattern for the names of all masks
    holds: Callable[[Sequence[Array]], bool]  # of a few of them
    apply: Callable[[Description], Description]
    note: str
    is_for_depth: bool = False


_CONVENTIONS = (
    _Convention(
        r".+_Labels",
        _has_several_classes,
        _without_zero,
        "as ilastik's, so 0 is unpainted",
        is_for_depth=True,
    ),
    _Convention(r"ADE_(train|val)_\d+", bool, _without_zero, "as ADE20K's, so 0 is no label"),
    _Convention(
        r".+_masks",
        _number_cells,
        lambda description: replace(description, mask_values=OBJECTS),
        "and numbered as cellpose's, so all their objects are one class",
    ),
)


def _sample(frames: Sequence[FrameFiles], description: Description) -> list[Array]:
    """None if any is of colours, or is left for its reader to refuse."""
    try:
        masks = [read_mask(f.mask, False, description.mask_array, f.page)[0] for f in some(frames) if f.mask]
    except InputError:
        return []
    masks = [mask.squeeze() for mask in masks]
    return masks if all(mask.ndim == 2 for mask in masks) else []


def _palettes_differ(paths: Iterable[Path]) -> bool:
    """Writers of GIF leave out of each file's palette the colours that it does not use."""
    indices: dict[tuple[int, ...], int] = {}
    for path in (path for path in paths if path.suffix.lower() == ".gif"):
        with suppress(InputError), open_image(path) as image:
            palette = image.getpalette() or []
            colours = [tuple(palette[at : at + 3]) for at in range(0, len(palette), 3)]
            if any(
                indices.setdefault(each, colours.index(each)) != colours.index(each)
                for each in colours
                if any(each)
            ):
                return True
    return False


def with_conventions(frames: Sequence[FrameFiles], description: Description) -> Description:
    """None applies where `mask_values` is given, or where a class has the value 0."""
    frames = [each for each in frames if each.mask and not each.annotation]
    if frames and not (description.mask_values or any(entry.value == 0 for entry in description.classes)):
        for convention in _CONVENTIONS:
            is_named = all(each.mask and re.fullmatch(convention.stem, each.mask.stem) for each in frames)
            if not is_named or (frames[0].depth and not (convention.is_for_depth or frames[0].is_unnamed)):
                continue
            if (masks := _sample(frames, description)) and convention.holds(masks):
                _log.info(f"The masks are named {convention.note}; if not, give `mask_values='classes'`")
                description = convention.apply(description)
    if not description.mask_values and _palettes_differ(each.mask for each in frames if each.mask):
        return replace(description, mask_values=COLOURS)
    if description.mask_values == OBJECTS and {entry.value for entry in description.classes} != {0, 1}:
        return replace(description, classes=_OBJECT_CLASSES, names_from=None, by_colour=False)
    return description
