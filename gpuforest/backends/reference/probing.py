"""A feature's response, and the walk down a tree."""

import numpy as np

from gpuforest.backends.coarse import neighbours_of
from gpuforest.backends.frames import Frames, HostFrames
from gpuforest.backends.layout import (
    CAMERA,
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
from gpuforest.backends.reference.coarse import interpolate
from gpuforest.backends.reference.shape import heights
from gpuforest.backends.shape import CELL_PLANES, FIRST_CELL_PLANE, Optics
from gpuforest.core.arrays import Array
from gpuforest.core.limits import FAR, MAX_RESPONSE


def probe(frames: HostFrames, pixels: Array, plane: Array, offset_x: Array, offset_y: Array) -> Array:
    """A plane's value at an offset from each pixel, rounded half up to a whole pixel. Arguments broadcast."""
    frame = frames.records[pixels["frame"]]
    radius = pixels["radius"].astype(np.int32)
    half = 1 << (OFFSET_BITS - 1)
    x = pixels["x"] + ((offset_x * radius + half) >> OFFSET_BITS)
    y = pixels["y"] + ((offset_y * radius + half) >> OFFSET_BITS)
    inside = (x >= 0) & (x < frame["width"]) & (y >= 0) & (y < frame["height"])
    index = frame["offset"] + np.where(inside, y * (frame["width"] + 1) + x, 0)
    values = np.where(inside, frames.depth[index], FAR).astype(np.int32)

    places = np.broadcast_arrays(pixels["frame"], plane, x, y, values)
    firsts = 1, min(FIRST_CELL_PLANE, frames.first_full), frames.first_full, frames.first_coarse
    kinds = np.searchsorted(firsts, plane, "right")
    has_reading = values != FAR
    for kind, read in enumerate((_heights, _cell_values, _pixel_values, _coarse_values), 1):
        if (kinds == kind).any():
            chosen = (kinds == kind) & has_reading
            values[chosen] = read(frames, *(each[chosen] for each in places))
    return values


def _heights(frames: HostFrames, number: Array, plane: Array, x: Array, y: Array, depth: Array) -> Array:
    maps = frames.maps[number]
    optics = Optics._make(maps[name] for name in Optics._fields)
    return np.choose(
        plane - 1, heights(frames.scenes[number].T, optics, x + maps["left"], y + maps["top"], depth)
    )


def _cell_values(frames: HostFrames, number: Array, plane: Array, x: Array, y: Array, _: Array) -> Array:
    maps = frames.maps[number]
    column = (x + maps["left"] % maps["cell"]) // maps["cell"]
    row = (y + maps["top"] % maps["cell"]) // maps["cell"]
    row += (plane - FIRST_CELL_PLANE) * maps["rows"]
    return frames.values[maps["offset"] + row * maps["columns"] + column]


def _pixel_values(frames: HostFrames, number: Array, plane: Array, x: Array, y: Array, _: Array) -> Array:
    maps = frames.maps[number]
    frame = frames.records[number]
    start = maps["offset"] + len(CELL_PLANES) * maps["rows"] * maps["columns"]
    row = (plane - frames.first_full) * (frame["height"] + 1) + y
    return frames.values[start + row * (frame["width"] + 1) + x]


def _coarse_values(frames: HostFrames, number: Array, plane: Array, x: Array, y: Array, _: Array) -> Array:
    plane = plane - frames.first_coarse
    own = frames.coarse[number, frames.coarse["end_plane"][0].searchsorted(plane, "right")]
    start = own["offset"] + (plane - own["first_plane"]) * own["rows"] * own["columns"]
    return interpolate(
        lambda row, column: frames.coarse_values[start + row * own["columns"] + column],
        neighbours_of(y + own["top"], own["step_y"], own["rows"]),
        neighbours_of(x + own["left"], own["step_x"], own["columns"]),
    )


def response(frames: HostFrames, pixels: Array, features: Array) -> Array:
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


def find_leaves(frames: HostFrames, pixels: Array, nodes: Array, root: int = 0) -> Array:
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
    n_planes, height, width = planes.shape
    depth = np.pad(np.where(planes[0] == 0, FAR, planes[0]), (0, 1), constant_values=FAR)
    pixels = np.zeros(len(x), PIXEL)
    pixels["x"], pixels["y"] = x, y
    pixels["depth"] = depth[y, x]
    pixels["radius"] = probe_radius(span, pixels["depth"])
    frames = Frames(
        records=np.array([(0, width, height)], FRAME),
        depth=np.pad(depth.ravel(), (0, 1)),
        labels=np.empty(0, np.uint8),
        corners=np.zeros((1, 2), np.int32),
        cameras=np.array([(1, width, height)], CAMERA),
        n_planes=n_planes,
        images_of=lambda _: {"planes": np.moveaxis(planes[1:], 0, 2)} if n_planes > 1 else {},
        full_planes=lambda backend, grid: backend.xp.moveaxis(grid.channels["planes"], 3, 1),
    )
    return frames, pixels


def chosen_pixels(grid: Grid, i: int) -> tuple[Array, Array]:
    """The y and x of the pixels of frame `i` that a grid on the host has chosen, in order."""
    rows, columns = np.nonzero(grid.chosen[i])
    if grid.picks is None:
        return rows * grid.stride, columns * grid.stride
    return np.divmod(grid.picks[i, rows, columns], grid.depth.shape[2])
