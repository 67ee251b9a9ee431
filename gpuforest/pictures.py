"""Depth and labels as pictures."""

import io

import numpy as np
from PIL import Image

from gpuforest.backends.layout import NO_LABEL, Array
from gpuforest.data.depth import has_reading


def shade_depth(depth: Array) -> Array:
    """(H, W) uint8: near is bright, far is dim, and no reading is black."""
    valid = has_reading(depth)
    if not valid.any():
        return np.zeros(depth.shape, np.uint8)
    near, far = np.percentile(depth[valid], (1, 99))
    return np.where(valid, np.interp(depth, (near, far + 1), (255, 70)), 0).astype(np.uint8)


def draw_overlay(depth: Array, labels: Array, palette: Array) -> Array:
    """(H, W, 3) uint8: each class's colour, shaded by depth. Pixels with no label stay grey."""
    grey = shade_depth(depth)[..., None]
    tinted = palette[labels] * (0.35 + 0.65 / 255 * grey)
    return np.where((labels == NO_LABEL)[..., None], grey, tinted).astype(np.uint8)


def encode_png(picture: Array, palette: Array | None = None) -> bytes:
    """Grey or RGB; or, with a (256, 3) palette, indices. With a shorter one Pillow would alter 255."""
    image, buffer = Image.fromarray(picture), io.BytesIO()
    if palette is not None:
        image.putpalette(palette.tobytes())
    image.save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()
