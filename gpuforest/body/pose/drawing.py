"""Draws a skeleton over a picture of its frame."""

import numpy as np
from PIL import Image, ImageDraw

from gpuforest.body.parts import BONES, JOINT_NAMES
from gpuforest.core.errors import InputError

#: Joints less sure than this are guesses at something hidden, and are left out.
LEAST_CONFIDENCE = 0.1
#: Pillow's lines have hard edges, so they are drawn this many times too large and then reduced.
_OVERSAMPLING = 3
_BONE_WIDTH_M = 0.016
_JOINT_RADIUS_M = 0.024
_NEAREST_M = 0.1
_SIDE_COLOURS = {"left": (255, 170, 40), "right": (60, 200, 255)}
_WHITE, _BLACK = (255, 255, 255), (0, 0, 0)


def draw_skeleton(
    rgb: np.ndarray,
    positions_m: np.ndarray,
    confidence: np.ndarray,
    focal_px: float,
    centre_px: tuple[float, float] | None = None,
) -> np.ndarray:
    """A copy of the (H, W, 3) uint8 picture with joints (J, 3) and bones on it: left orange, right blue."""
    positions_m = np.asarray(positions_m, float)
    confidence = np.asarray(confidence)
    if rgb.ndim != 3 or rgb.shape[2] != 3 or rgb.dtype != np.uint8:
        raise InputError(f"the picture has type {rgb.dtype} and shape {rgb.shape}; give (H, W, 3) uint8")
    if positions_m.shape != (len(JOINT_NAMES), 3) or confidence.shape != (len(JOINT_NAMES),):
        raise InputError(
            f"positions are {positions_m.shape} and confidences {confidence.shape}; "
            f"give ({len(JOINT_NAMES)}, 3) and ({len(JOINT_NAMES)},)"
        )
    shown = np.isfinite(positions_m).all(axis=1) & (positions_m[:, 2] > _NEAREST_M)
    shown &= confidence >= LEAST_CONFIDENCE
    if not shown.any():
        return rgb.copy()
    height, width = rgb.shape[:2]
    centre = (width / 2, height / 2) if centre_px is None else centre_px
    pixels = positions_m[shown, :2] / positions_m[shown, 2:] * focal_px + centre
    points = dict(zip(np.flatnonzero(shown).tolist(), ((pixels + 0.5) * _OVERSAMPLING).tolist(), strict=True))
    scale = focal_px * _OVERSAMPLING / float(np.median(positions_m[shown, 2]))
    line = max(round(_BONE_WIDTH_M * scale), _OVERSAMPLING)
    radius = _JOINT_RADIUS_M * scale

    layer = Image.new("RGBA", (width * _OVERSAMPLING, height * _OVERSAMPLING))
    pen = ImageDraw.Draw(layer)
    for colour, thickness in ((_BLACK, 2 * line), (_WHITE, line)):
        for start, end in BONES:
            if start in points and end in points:
                pen.line([*points[start], *points[end]], colour, thickness)
    for joint, point in points.items():
        colour = _SIDE_COLOURS.get(JOINT_NAMES[joint].split("_")[0], _WHITE)
        pen.circle(point, radius + line / 2, colour, _BLACK, max(line // 2, 1))
    picture = Image.fromarray(rgb).convert("RGBA")
    picture.alpha_composite(layer.reduce(_OVERSAMPLING))
    return np.array(picture.convert("RGB"))
