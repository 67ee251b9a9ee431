"""A feature's response, and the walk down a tree."""

import numpy as np

from gpuforest.backends.layout import (
    FRAME,
    IS_VALUE,
    OFFSET_BITS,
    PIXEL,
    PLANE_ZERO,
    SOURCE_MASK,
    Grid,
    probe_radius,
    sources_of,
)
from gpuforest.backends.samples import Frames
from gpuforest.core.arrays import Array
from gpuforest.core.limits import FAR, MAX_RESPONSE


def probe(frames: Frames, pixels: Array, plane: Array, offset_x: Array, offset_y: Array) -> Array:
    """A plane's value at an offset from each pixel, rounded half up to a whole pixel. Arguments broadcast."""
    frame = frames.records[pixels["frame"]]
    radius = pixels["radius"].astype(np.int32)
    half = 1 << (OFFSET_BITS - 1)
    x = pixels["x"] + ((offset_x * radius + half) >> OFFSET_BITS)
    y = pixels["y"] + ((offset_y * radius + half) >> OFFSET_BITS)
    inside = (x >= 0) & (x < frame["width"]) & (y >= 0) & (y < frame["height"])
    row = plane * (frame["height"] + 1) + y
    index = frame["offset"] * frames.n_planes + np.where(inside, row * (frame["width"] + 1) + x, 0)
    return np.where(inside, frames.planes[index], FAR).astype(np.int32)


def response(frames: Frames, pixels: Array, features: Array) -> Array:
    """int16 responses of PIXEL records to FEATURE or NODE records. Arguments broadcast."""
    has_planes = frames.n_planes > 1
    sources = sources_of(features) * has_planes
    offset_bits = ~(SOURCE_MASK * has_planes)
    plane = sources % IS_VALUE
    at_u = probe(frames, pixels, plane, features["ux"] & offset_bits, features["uy"] & offset_bits)
    at_v = np.where(
        sources & IS_VALUE, PLANE_ZERO, probe(frames, pixels, plane, features["vx"], features["vy"])
    )
    return np.clip(at_u - at_v, -MAX_RESPONSE - 1, MAX_RESPONSE).astype(np.int16)


def find_leaves(frames: Frames, pixels: Array, nodes: Array, root: int = 0) -> Array:
    """(pixels,) int32 number of the leaf that each reaches from a root."""
    leaves = np.full(len(pixels), root, np.int32)
    moving = np.arange(len(pixels))
    while len(moving := moving[nodes["child"][leaves[moving]] != 0]):
        splits = nodes[leaves[moving]]
        leaves[moving] = splits["child"] + (response(frames, pixels[moving], splits) > splits["threshold"])
    return leaves


def frame_pixels(planes: Array, y: Array, x: Array, span: int) -> tuple[Frames, Array]:
    """One whole frame laid out as training frames are, and PIXEL records of pixels that have readings.

    `planes` is (P, H, W), or the (H, W) depth alone.
    """
    planes = planes.reshape(-1, *planes.shape[-2:])
    frame = np.pad(np.where(planes == 0, FAR, planes), ((0, 0), (0, 1), (0, 1)), constant_values=FAR)
    pixels = np.zeros(len(x), PIXEL)
    pixels["x"], pixels["y"] = x, y
    pixels["depth"] = frame[0, y, x]
    pixels["radius"] = probe_radius(span, pixels["depth"])
    records = np.array([(0, planes.shape[2], planes.shape[1])], FRAME)
    return Frames(records, np.pad(frame.ravel(), (0, 1)), np.empty(0, np.uint8), len(planes)), pixels


def chosen_pixels(grid: Grid, i: int) -> tuple[Array, Array]:
    """The y and x of the pixels of frame `i` that a grid on the host has chosen, in order."""
    rows, columns = np.nonzero(grid.chosen[i])
    if grid.picks is None:
        return rows * grid.stride, columns * grid.stride
    return np.divmod(grid.picks[i, rows, columns], grid.depth.shape[2])
