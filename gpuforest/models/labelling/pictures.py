"""Depth and labels as pictures."""

from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from gpuforest.core.arrays import Array
from gpuforest.core.families import FAMILIES
from gpuforest.core.limits import FAR, NO_LABEL
from gpuforest.data.depth.units import has_reading
from gpuforest.data.masks.classes import Classes

_LEGEND_ROW_PX = 18
_LEGEND_TEXT_PX = 12
_LEGEND_MARGIN_PX = 6
_SMOOTHING_PX = 1.5  # enough to hide the steps in a Kinect's depth
_SHADING_SAMPLES = 20_000  # enough to find a frame's range


def shade_depth(depth: Array) -> Array:
    """(H, W) uint8: near is bright, far is dim, and no reading is black."""
    readings = depth[has_reading(depth)]
    if not readings.size:
        return np.zeros(depth.shape, np.uint8)
    near, far = np.percentile(readings[:: 1 + readings.size // _SHADING_SAMPLES], (1, 99))
    shades = np.interp(np.arange(FAR + 1), (near, far + 1), (255, 70)).astype(np.uint8)
    shades[[0, FAR]] = 0
    return shades.take(depth)


def draw_preview(depth: Array) -> Array:
    """(H, W) uint8 to paint on: `shade_depth`, lit from one side.

    By depth alone, an object that stands a few centimetres off a table would be the table's own grey.
    """
    from scipy.ndimage import gaussian_filter

    valid = has_reading(depth)
    weight = gaussian_filter(valid.astype(float), _SMOOTHING_PX)
    log_depth = gaussian_filter(np.log(np.where(valid, depth, 1), dtype=float), _SMOOTHING_PX) / np.maximum(
        weight, 1e-9
    )
    # With a focal length of about the frame's width, these are the surface's slopes.
    down, across = (slope[1:-1, 1:-1] * depth.shape[1] for slope in np.gradient(np.pad(log_depth, 1, "edge")))
    light = (1 + 0.5 * across - 0.7 * down) / np.sqrt(1.74 * (1 + across**2 + down**2))
    return np.where(valid, 0.4 * shade_depth(depth) + 75 * (1 + light), 0).astype(np.uint8)


def as_picture(channels: Mapping[str, Array]) -> Array:
    """The first of a frame's images as uint8 grey or RGB. One of 16 bits is stretched to fill the range."""
    image = next(iter(channels.values()))
    if image.dtype != np.uint8:
        white = max(np.percentile(image[::4, ::4], 99.5), 1)
        image = np.minimum(image * (255 / white), 255).astype(np.uint8)
    return np.ascontiguousarray(image[..., 0] if image.shape[2] == 1 else image)


def showable(images: Mapping[str, Array], shape: tuple[int, ...]) -> dict[str, Array]:
    """Those that are pictures. A user's own maps may have any size, channels and numbers."""
    return {
        name: image
        for name, image in images.items()
        if name in FAMILIES or (image.shape == (*shape, 1) and image.dtype.kind == "u")
    }


def shade_frame(depth: Array, channels: Mapping[str, Array]) -> Array:
    """(H, W) uint8 to draw labels on: the brightness of the frame's first image, or else its shaded depth."""
    if not (channels := showable(channels, depth.shape)):
        return shade_depth(depth)
    return np.asarray(Image.fromarray(as_picture(channels)).convert("L")) * has_reading(depth)


def tint(grey: Array, labels: Array, palette: Array) -> Array:
    """(H, W, 3) uint8: each class's colour, shaded by `grey`. Pixels with no label stay grey."""
    greys = np.arange(256)[:, None]
    tints = (palette[:, None] * (0.35 + 0.65 / 255 * greys)).astype(np.uint8)  # by label and grey
    tints[NO_LABEL] = greys
    return tints.reshape(-1, 3).take(labels.astype(np.uint16) << 8 | grey, axis=0)


def add_legend(picture: Array, classes: Classes) -> Array:
    """The RGB picture with each class's colour and name in a strip below it."""
    return np.concatenate([picture, _legend(classes, picture.shape[1])])


@lru_cache(8)
def _legend(classes: Classes, width: int) -> Array:
    import matplotlib

    # Pillow's own font lacks most accented letters.
    font = ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), _LEGEND_TEXT_PX)
    names = [" ".join(name.split()) for name in classes.names]
    margin = _LEGEND_MARGIN_PX
    column_px = int(max(map(font.getlength, names))) + _LEGEND_ROW_PX + 2 * margin
    n_columns = max(1, (width - margin) // column_px)
    n_rows = -(-len(names) // n_columns)
    strip = Image.new("RGB", (width, n_rows * _LEGEND_ROW_PX + margin), (32, 32, 32))
    pen = ImageDraw.Draw(strip)
    for i, (name, member) in enumerate(zip(names, classes, strict=True)):
        x, y = margin + i % n_columns * column_px, margin + i // n_columns * _LEGEND_ROW_PX
        pen.rectangle((x, y, x + _LEGEND_TEXT_PX, y + _LEGEND_TEXT_PX), member.colour, (150, 150, 150))
        pen.text((x + _LEGEND_ROW_PX, y - 1), name, (235, 235, 235), font)
    return np.asarray(strip)
