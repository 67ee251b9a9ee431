"""The depth-difference feature, and the walk down a tree."""

import numpy as np

from gpuforest.backends.layout import FRAME, OFFSET_BITS, PIXEL, probe_radius
from gpuforest.backends.samples import Frames
from gpuforest.base.arrays import Array
from gpuforest.base.limits import FAR, MAX_RESPONSE


def probe(frames: Frames, pixels: Array, offset_x: Array, offset_y: Array) -> Array:
    """Depth at an offset from each pixel, rounded half up to a whole pixel. Arguments broadcast."""
    frame = frames.records[pixels["frame"]]
    radius = pixels["radius"].astype(np.int32)
    half = 1 << (OFFSET_BITS - 1)
    x = pixels["x"] + ((offset_x * radius + half) >> OFFSET_BITS)
    y = pixels["y"] + ((offset_y * radius + half) >> OFFSET_BITS)
    inside = (x >= 0) & (x < frame["width"]) & (y >= 0) & (y < frame["height"])
    index = frame["offset"] + np.where(inside, y * (frame["width"] + 1) + x, 0)
    return np.where(inside, frames.depth[index], FAR).astype(np.int32)


def response(frames: Frames, pixels: Array, features: Array) -> Array:
    """int16 responses of PIXEL records to FEATURE or NODE records. Arguments broadcast."""
    at_u = probe(frames, pixels, features["ux"], features["uy"])
    at_v = probe(frames, pixels, features["vx"], features["vy"])
    return np.clip(at_u - at_v, -MAX_RESPONSE - 1, MAX_RESPONSE).astype(np.int16)


def find_leaves(frames: Frames, pixels: Array, nodes: Array, root: int = 0) -> Array:
    """(pixels,) int32 number of the leaf that each reaches from a root."""
    leaves = np.full(len(pixels), root, np.int32)
    moving = np.arange(len(pixels))
    while len(moving := moving[nodes["child"][leaves[moving]] != 0]):
        splits = nodes[leaves[moving]]
        leaves[moving] = splits["child"] + (response(frames, pixels[moving], splits) > splits["threshold"])
    return leaves


def frame_pixels(depth: Array, y: Array, x: Array, span: int) -> tuple[Frames, Array]:
    """One whole frame laid out as training frames are, and PIXEL records of pixels that have readings."""
    frame = np.pad(np.where(depth == 0, FAR, depth), (0, 1), constant_values=FAR)
    pixels = np.zeros(len(x), PIXEL)
    pixels["x"], pixels["y"] = x, y
    pixels["depth"] = frame[y, x]
    pixels["radius"] = probe_radius(span, pixels["depth"])
    records = np.array([(0, *depth.shape[::-1])], FRAME)
    return Frames(records, np.pad(frame.ravel(), (0, 1)), np.empty(0, np.uint8)), pixels
