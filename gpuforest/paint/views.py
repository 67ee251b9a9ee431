"""The pictures of a frame that can be painted on."""

import io
from dataclasses import replace

import numpy as np
from PIL import Image

from gpuforest.backends import host_backend
from gpuforest.backends.layout import PLANE_ZERO, Grid
from gpuforest.core.arrays import Array
from gpuforest.core.errors import InputError
from gpuforest.core.families import DEPTH
from gpuforest.core.frame import Frame
from gpuforest.core.limits import MAX_RESPONSE
from gpuforest.data.cameras.intrinsics import assumed_camera
from gpuforest.data.depth.units import depth_in
from gpuforest.features.planes import with_planes
from gpuforest.models.labelling.pictures import as_picture, draw_preview

HEIGHT = "height"

_THUMBNAIL_PX = 128
_DIMMING = 0.75  # colours laid over white would all be pale
_FLAT_SHARE = 0.01  # of the frame's depth: the height at which shades begin to change more slowly
# From far below the plane, through the plane itself, to far above it. They are pale, to let paint stand out.
_HEIGHT_STOPS = -1, -0.1, 0.1, 0.45, 1
_HEIGHT_COLOURS = (24, 34, 66), (72, 84, 104), (84, 96, 110), (168, 190, 176), (255, 248, 220)


def views_of(frame: Frame) -> list[str]:
    return [*([] if frame.depth is None else [DEPTH, HEIGHT]), *frame.images]


def draw_view(frame: Frame, view: str, device: str = "cpu") -> Array:
    """uint8 grey or RGB."""
    if view not in views_of(frame):
        raise InputError(f"this frame has no {view} picture")
    if view == DEPTH:
        return (draw_preview(depth_in(frame)) * _DIMMING).astype(np.uint8)
    return _draw_height(frame, device) if view == HEIGHT else as_picture({view: frame.images[view]})


def _draw_height(frame: Frame, device: str) -> Array:
    """The height above the largest plane, as the trees see it; or above the floor if there is no plane."""
    depth = depth_in(frame)
    valid = depth > 0
    if not valid.any():
        return np.zeros(frame.shape, np.uint8)
    names = DEPTH, "shape/plane_height", "shape/up_height"
    camera = frame.camera or assumed_camera(frame.shape)
    planes = with_planes(host_backend(device), Grid(depth[None], camera.fx), names).stack[0]
    above_plane, above_floor = planes[1:].astype(np.float32) - PLANE_ZERO
    heights = above_plane if above_plane[valid].min() < MAX_RESPONSE - 1 else above_floor
    levels = np.arcsinh(heights / (_FLAT_SHARE * np.median(depth[valid])))
    levels /= max(np.percentile(np.abs(levels[valid]), 99), 2)
    colours = np.dstack([np.interp(levels, _HEIGHT_STOPS, ramp) for ramp in np.transpose(_HEIGHT_COLOURS)])
    light = valid * (0.7 + 0.3 / 255 * draw_preview(depth))
    return (colours * light[..., None]).astype(np.uint8)


def draw_thumbnail(frame: Frame) -> Array:
    step = -(-max(frame.shape) // (2 * _THUMBNAIL_PX))
    if frame.images:
        return as_picture({name: image[::step, ::step] for name, image in frame.images.items()})
    return draw_preview(depth_in(replace(frame, depth=frame.depth[::step, ::step])))


def encode_jpeg(picture: Array) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(picture).save(buffer, "JPEG", quality=85)
    return buffer.getvalue()
