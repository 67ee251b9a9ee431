"""Skeletons and people over a picture of their frame."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from gpuforest.core.camera import Camera
from gpuforest.core.errors import InputError
from gpuforest.core.limits import NO_LABEL
from gpuforest.core.result import Person
from gpuforest.core.skeleton import JOINT, JOINT_NAMES, PARENTS
from gpuforest.models.labelling.objects.drawing import colour_of
from gpuforest.models.labelling.pictures import tint

#: Pillow's lines have hard edges, so they are drawn this many times too large and then reduced.
_OVERSAMPLING = 3
_BONE_WIDTH_M = 0.026
_JOINT_RADIUS_M = 0.025
_HEAD_RADIUS_M = 0.06
_FAINT = 130  # of 255
_NEAREST_M = 0.1
_SIDE_COLOURS = {"left": (255, 170, 40), "right": (60, 200, 255)}
_WHITE = 255, 255, 255
_BLACK = 0, 0, 0
_LINES_A_PICTURE = 20  # sets the size of the numbers


def draw_skeleton(
    rgb: np.ndarray, positions_m: np.ndarray, camera: Camera, is_inferred: np.ndarray | None = None
) -> np.ndarray:
    """A copy of the (H, W, 3) uint8 picture with joints (J, 3) and bones on it: left orange, right blue.

    A joint that is NaN is left out, and one that `is_inferred` is faint.
    """
    positions_m = np.asarray(positions_m, float)
    if rgb.ndim != 3 or rgb.shape[2] != 3 or rgb.dtype != np.uint8:
        raise InputError(f"the picture has type {rgb.dtype} and shape {rgb.shape}; give (H, W, 3) uint8")
    if positions_m.shape != (len(JOINT_NAMES), 3):
        raise InputError(f"positions are {positions_m.shape}; give ({len(JOINT_NAMES)}, 3)")
    shown = np.isfinite(positions_m).all(axis=1) & (positions_m[:, 2] > _NEAREST_M)
    if not shown.any():
        return rgb.copy()
    height, width = rgb.shape[:2]
    pixels = camera.project(positions_m[shown])
    points = dict(zip(np.flatnonzero(shown).tolist(), ((pixels + 0.5) * _OVERSAMPLING).tolist(), strict=True))
    scale = camera.fx * _OVERSAMPLING / float(np.median(positions_m[shown, 2]))
    line = max(round(_BONE_WIDTH_M * scale), _OVERSAMPLING)

    layer = Image.new("RGBA", (width * _OVERSAMPLING, height * _OVERSAMPLING))
    pen = ImageDraw.Draw(layer)
    joints = sorted(points, key=lambda joint: -positions_m[[joint, PARENTS[joint]], 2].sum())
    opacities = np.where(False if is_inferred is None else is_inferred, _FAINT, [255] * len(PARENTS)).tolist()
    for is_outline in (True, False):
        margin = max(line // 4, 1) * is_outline
        for joint in joints:
            colour = _BLACK if is_outline else _SIDE_COLOURS.get(JOINT_NAMES[joint].split("_")[0], _WHITE)
            fill = *colour, opacities[joint]
            radius_m = _HEAD_RADIUS_M if joint == JOINT["head"] else _JOINT_RADIUS_M
            pen.line([*points.get(PARENTS[joint], points[joint]), *points[joint]], fill, line + 2 * margin)
            pen.circle(points[joint], radius_m * scale + margin, fill)
    picture = Image.fromarray(rgb).convert("RGBA")
    picture.alpha_composite(layer.reduce(_OVERSAMPLING))
    return np.array(picture.convert("RGB"))


def draw_people(grey: np.ndarray, people: Sequence[Person], camera: Camera) -> np.ndarray:
    """(H, W, 3) uint8: each person in a colour of their own over (H, W) `grey`, with skeleton and number."""
    places = np.full(grey.shape, NO_LABEL, np.uint8)
    palette = np.zeros((NO_LABEL + 1, 3), np.uint8)
    for place, person in enumerate(people):
        places[person.mask] = place
        palette[place] = colour_of(person.id)
    picture = tint(grey, places, palette)
    for person in people:
        picture = draw_skeleton(picture, person.joints_m, camera, person.is_inferred)
    image = Image.fromarray(picture)
    size_px = max(len(grey) // _LINES_A_PICTURE, 10)
    font = ImageFont.load_default(size_px)
    for person in people:
        rows, columns = np.nonzero(person.mask)
        if len(rows):
            place_px = float(columns[rows < rows[0] + size_px].mean()), max(int(rows[0]) - 3, size_px)
            ImageDraw.Draw(image).text(
                place_px, str(person.id), "white", font, "ms", stroke_width=2, stroke_fill="black"
            )
    return np.array(image)
