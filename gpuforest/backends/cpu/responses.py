"""Depth-difference responses: a vector of candidates at once for training, and one split for partition."""

from typing import Any

import numpy as np

from gpuforest.backends.cpu.compiling import LANES, inlined, kernel
from gpuforest.backends.cpu.shuffles import flat_index, gather_depth, load_features, move
from gpuforest.backends.cpu.vectors import lanes_of, mask_bits, maximum, minimum, store
from gpuforest.backends.layout import MAX_RESPONSE, OFFSET_BITS, Array


@inlined
def pair(low: int, high: int) -> Any:
    return lanes_of(low | (high << 16), np.int32)


@inlined
def probe(depth: Array, offset: int, width: int, height: int, xy: Any, by: Any, radius4: Any) -> Any:
    return gather_depth(depth, offset, flat_index(move(xy, by, radius4, pair(width, height)), width + 1))


@inlined
def probe_one(depth: Array, frame: Any, pixel: Any, offset_x: int, offset_y: int) -> int:
    half = 1 << (OFFSET_BITS - 1)
    x = min(np.uint64(pixel.x + ((offset_x * pixel.radius + half) >> OFFSET_BITS)), np.uint64(frame.width))
    y = min(np.uint64(pixel.y + ((offset_y * pixel.radius + half) >> OFFSET_BITS)), np.uint64(frame.height))
    return np.int64(depth[np.uint64(frame.offset) + y * np.uint64(frame.width + 1) + x])  # type: ignore[return-value]


@inlined
def goes_right(depth: Array, frame: Any, pixel: Any, node: Any) -> bool:
    """Thresholds lie strictly inside int16, so the response need not be saturated first."""
    at_u = probe_one(depth, frame, pixel, node.ux, node.uy)
    return at_u - probe_one(depth, frame, pixel, node.vx, node.vy) > node.threshold


@kernel
def list_by_frame(runs: Array, order: Array, first: Array, shift: int, starts: Array, listed: Array) -> None:
    """List (sample, row, first feature) for every row, roughly sorted by sample: a counting sort.

    Samples are numbered in frame order, so following the list reads each frame once, from the cache.
    """
    for run in runs:
        for i in range(run.n_rows):
            starts[(order[run.position + i * run.stride] >> shift) + 1] += 1
    for bucket in range(1, len(starts)):
        starts[bucket] += starts[bucket - 1]
    for run in runs:
        for i in range(run.n_rows):
            sample = order[run.position + i * run.stride]
            at = starts[sample >> shift]
            starts[sample >> shift] = at + 1
            listed[at, 0], listed[at, 1], listed[at, 2] = sample, run.first_row + i, first[run.node]


@kernel
def respond(
    first_frame: int,
    frames: Array,
    depth: Array,
    pixels: Array,
    listed: Array,
    features: Array,
    responses: Array,
    start: int,
    stop: int,
) -> None:
    width = responses.shape[1]
    for at in range(start, stop):
        pixel = pixels[listed[at, 0]]
        if not 0 <= pixel.frame - first_frame < len(frames):
            continue
        frame = frames[pixel.frame - first_frame]
        offset, frame_width, frame_height = frame.offset, frame.width, frame.height
        xy, radius4 = pair(pixel.x, pixel.y), pair(4 * pixel.radius, 4 * pixel.radius)
        centre = lanes_of(pixel.depth, np.int32)
        row, first = listed[at, 1] * width, listed[at, 2]
        for column in range(0, width, LANES):
            u, v = load_features(features, first + column)
            at_v = centre
            if mask_bits(v != 0):
                at_v = probe(depth, offset, frame_width, frame_height, xy, v, radius4)
            difference = probe(depth, offset, frame_width, frame_height, xy, u, radius4) - at_v
            store(responses, row + column, minimum(maximum(difference, -MAX_RESPONSE - 1), MAX_RESPONSE))
