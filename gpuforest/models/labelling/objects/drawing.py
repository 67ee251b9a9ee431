"""Objects as pictures: their numbers as a PNG file, and their outlines and boxes over a frame."""

import colorsys

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from gpuforest.core.arrays import Array
from gpuforest.core.camera import Camera
from gpuforest.data.formats.images import encode_png
from gpuforest.models.labelling.objects.boxes import EDGES
from gpuforest.models.labelling.objects.finder import Objects

_GOLDEN_TURN = 0.618034  # of hue, so that no two early numbers look alike
_COLOURS = np.array([colorsys.hsv_to_rgb(i * _GOLDEN_TURN % 1, 0.45, 255) for i in range(255)], np.uint8)
_PALETTE = np.vstack([np.zeros((1, 3), np.uint8), _COLOURS])
_NEAREST_M = 0.05  # a corner that is nearer than this would be drawn far outside the picture
_TEXT_PX = 13
_WIDTH_PER_LINE = 600


def colour_of(number: int) -> tuple[int, ...]:
    return tuple(_COLOURS[(number - 1) % len(_COLOURS)].tolist())


def encode_numbers(objects: Objects) -> bytes:
    """A palette PNG, or 16-bit grey for more objects than a palette holds."""
    if len(objects) < len(_PALETTE):
        return encode_png(objects.numbers.astype(np.uint8), _PALETTE)
    return encode_png(objects.numbers)


def draw_objects(rgb: Array, objects: Objects, camera: Camera) -> Array:
    """A copy of the (H, W, 3) uint8 picture with each object's outline, box and number."""
    numbers = objects.numbers
    is_outline = np.zeros(numbers.shape, bool)
    for axis in (0, 1):
        for shift in (1, -1):
            is_outline |= numbers != np.roll(numbers, shift, axis)
    is_outline &= numbers > 0
    outlined = rgb.copy()
    outlined[is_outline] = 0

    picture = Image.fromarray(outlined)
    pen = ImageDraw.Draw(picture)
    line_px = 1 + picture.width // _WIDTH_PER_LINE
    for found in objects:
        if found.box is not None and (corners_m := found.box.corners_m)[:, 2].min() > _NEAREST_M:
            for ends in camera.project(corners_m)[EDGES]:
                pen.line(ends.ravel().tolist(), colour_of(found.number), line_px)
    font = ImageFont.load_default(_TEXT_PX)
    for found in objects:
        colour = colour_of(found.number)
        pen.text(found.centre_px, str(found.number), colour, font, "mm", stroke_width=2, stroke_fill="black")
    return np.asarray(picture)
