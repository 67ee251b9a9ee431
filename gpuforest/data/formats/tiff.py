"""TIFF: a plain one with Pillow, and stacks, channels and other types of numbers with tifffile."""

import math
import warnings
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL.TiffImagePlugin import BITSPERSAMPLE, PHOTOMETRIC_INTERPRETATION, SAMPLEFORMAT

from gpuforest.core.arrays import Array
from gpuforest.core.errors import InputWarning
from gpuforest.core.extras import import_extra
from gpuforest.data.formats.images import UnknownImageError, check_size, open_image
from gpuforest.data.formats.readers import Numbers, Wanted

_MIN_IS_WHITE = 0
_SIGNED = 2
_COLOURS = 3


def _suits_pillow(image: Any, wanted: Wanted) -> bool:
    """It changes some numbers: it narrows, inverts or byte-swaps them, depending on their type."""
    if image.format != "TIFF":
        return True
    tags = image.tag_v2
    bits = max(tags.get(BITSPERSAMPLE, (1,)))
    is_inverted = tags.get(PHOTOMETRIC_INTERPRETATION) == _MIN_IS_WHITE and (wanted.is_picture or bits <= 8)
    if image.is_animated or is_inverted or (bits == 8 and _SIGNED in tags.get(SAMPLEFORMAT, ())):
        return False
    if image.mode in ("I", "F"):
        return not (tags.prefix == b"MM" and image.tile[0].codec_name == "libtiff")
    return bool(image.mode.startswith("I;16") or bits <= 8)


def _as_colour(channels: Array, path: Path) -> Array:
    """(H, W, 3) from a microscope's channels, none of which is alpha."""
    n_channels = channels.shape[2]
    if n_channels < _COLOURS:
        return np.pad(channels, [(0, 0), (0, 0), (0, _COLOURS - n_channels)])
    if n_channels > _COLOURS:
        warnings.warn(
            f"files in {path.parent} have {n_channels} channels, which are blended into three; in Python, "
            "`planes` keeps them apart",
            InputWarning,
            stacklevel=2,
        )
    return np.dstack([channels[:, :, first::_COLOURS].max(axis=2) for first in range(_COLOURS)])


def _with_tifffile(path: Path, wanted: Wanted, stack: ExitStack) -> Numbers:
    tifffile = import_extra("tifffile", "formats", f"reading {path}")
    file = stack.enter_context(tifffile.TiffFile(path))
    first = file.series[0]
    page = first.keyframe
    check_size((page.imagelength, page.imagewidth), path)
    # Pages that were added one by one are each a series. A thumbnail is one too.
    series = [each for each in file.series if each.shape == first.shape]
    axes = first.axes
    if wanted.is_picture and axes == "QYX" and first.shape[0] <= 4:  # an array that was saved as it was
        axes = "CYX"
    of_pixel = [i for i, axis in enumerate(axes) if axis in "CS"]
    of_frame = [axes.index("Y"), axes.index("X"), *of_pixel]
    of_stack = [i for i in range(len(axes)) if i not in of_frame]
    in_series = [first.shape[i] for i in of_stack]
    n_components = math.prod(first.shape[i] for i in of_pixel)
    has_channels = wanted.is_picture and n_components > 1 and page.photometric <= 1 and "S" not in axes

    @cache
    def whole(number: int) -> Array:
        return series[number].asarray(out="memmap" if of_stack else None).transpose(*of_stack, *of_frame)

    def frame(number: int) -> Array:
        which, *place = np.unravel_index(number, (len(series), *in_series))
        pages = series[which].pages
        if len(pages) == math.prod(in_series) and axes.endswith(page.axes):  # each is a frame
            stored = pages[number % len(pages)].asarray()
            pixels = np.moveaxis(stored, 0, 2) if page.axes == "SYX" else stored
        else:
            pixels = np.array(whole(int(which))[(*place,)], first.dtype)
        pixels = pixels.reshape(*pixels.shape[:2], -1) if of_pixel else pixels
        if wanted.is_picture and page.photometric == _MIN_IS_WHITE:
            pixels = -pixels if pixels.dtype.kind == "f" else ~pixels
        return _as_colour(pixels, path) if has_channels else pixels

    shape = page.imagelength, page.imagewidth, *[_COLOURS if has_channels else n_components][: len(of_pixel)]
    if (n_frames := len(series) * math.prod(in_series)) > 1:
        return Numbers((n_frames, *shape), frame)
    return Numbers(shape, lambda _: frame(0))


def open_tiff(path: Path, wanted: Wanted, stack: ExitStack) -> Numbers:
    with suppress(UnknownImageError), open_image(path) as image:
        if _suits_pillow(image, wanted):
            pixels = wanted.from_image(image)
            if image.mode == "I" and getattr(image, "tag_v2", {}).get(BITSPERSAMPLE) == (
                16,
            ):  # Pillow has widened it
                pixels = pixels.astype(np.int16)
            return Numbers(pixels.shape, lambda _: pixels)
    return _with_tifffile(path, wanted, stack)
