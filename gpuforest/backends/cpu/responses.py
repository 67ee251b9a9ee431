"""Responses for training: one sample at a time, with a candidate in each lane.

Samples are numbered in frame order. Each thread takes a range of them, and so reads only its own frames.
"""

from typing import Any

import numpy as np

from gpuforest.backends.cpu.compiling import LANES, inlined, kernel
from gpuforest.backends.cpu.probing import (
    LINE,
    lines_of,
    needs_second_probe,
    pair,
    read_ahead,
    stored_response,
)
from gpuforest.backends.cpu.shuffles import load_features, prefetch
from gpuforest.backends.cpu.vectors import lanes_of, maximum, minimum, store
from gpuforest.core.arrays import Array
from gpuforest.core.limits import MAX_RESPONSE

_ROWS_AHEAD = 8


@inlined
def rows_below(order: Array, position: int, stride: int, n_rows: int, sample: int) -> int:
    """How many of the rows `order[position + i × stride]`, which rise, come before a sample."""
    if n_rows == 0 or order[position] >= sample:
        return 0
    if order[position + (n_rows - 1) * stride] < sample:
        return np.int64(n_rows)  # type: ignore[return-value]
    last = 0
    span = np.int64(n_rows)
    while span > 1:
        last += span // 2 * (order[position + (last + span // 2) * stride] < sample)
        span -= span // 2
    return last + 1


@kernel
def count_by_frame(
    slices: Array, order: Array, start: int, stop: int, shift: int, starts: Array, bounds: Array
) -> None:
    """The first half of a counting sort, of the rows whose samples lie from `start` to `stop`."""
    for number, rows in enumerate(slices):
        bounds[number, 0] = rows_below(order, rows.position, rows.stride, rows.n_rows, start)
        bounds[number, 1] = rows_below(order, rows.position, rows.stride, rows.n_rows, stop)
        for i in range(bounds[number, 0], bounds[number, 1]):
            starts[np.uint32(((order[np.uint64(rows.position + i * rows.stride)] - start) >> shift) + 1)] += 1
    for bucket in range(1, len(starts)):
        starts[bucket] += starts[bucket - 1]


@kernel
def list_by_frame(
    slices: Array,
    order: Array,
    first_row: int,
    start: int,
    shift: int,
    starts: Array,
    bounds: Array,
    listed: Array,
) -> None:
    """The second half: (sample, row less `first_row`, first feature), roughly in the order of the samples."""
    for number, rows in enumerate(slices):
        position = rows.position
        stride = rows.stride
        row = rows.first_row - first_row
        first_feature = rows.first_feature
        for i in range(bounds[number, 0], bounds[number, 1]):
            sample = order[np.uint64(position + i * stride)]
            bucket = np.uint32((sample - start) >> shift)
            at = np.uint32(starts[bucket])
            starts[bucket] += 1
            listed[at, 0] = sample
            listed[at, 1] = row + i
            listed[at, 2] = first_feature


@kernel
def respond(
    frames: Any,
    pixels: Array,
    listed: Array,
    features: Array,
    responses: Array,
) -> None:
    """While one frame is probed, the next is read into the cache: that beats missing it at random."""
    width = responses.shape[1]
    last = len(listed) - 1
    start = 0
    while start <= last:
        number = pixels[np.uint32(listed[np.uint64(start), 0])].frame
        stop = start + 1
        while stop <= last and pixels[np.uint32(listed[np.uint64(stop), 0])].frame <= number:
            stop += 1
        following = pixels[listed[min(stop, last), 0]].frame
        n_depth_lines, n_map_lines = lines_of(frames, following)
        pace = (n_depth_lines + n_map_lines) // (stop - start) + 1
        pace *= stop <= last and pace <= width  # too few probes would read too little of it
        for at in range(start, stop):
            read_ahead(frames, following, n_depth_lines, (at - start) * pace, (at - start + 1) * pace)
            later = listed[np.uint64(min(at + _ROWS_AHEAD, last))]
            for column in range(0, width, LINE):
                prefetch(responses, later[1] * width + column)
            sample = listed[np.uint64(at), 0]
            row = listed[np.uint64(at), 1]
            first = listed[np.uint64(at), 2]
            pixel = pixels[np.uint32(sample)]
            xy = pair(pixel.x, pixel.y)
            radius4 = pair(4 * pixel.radius, 4 * pixel.radius)
            centre = lanes_of(pixel.depth, np.int32)
            for column in range(0, width, LANES):
                u, v = load_features(features, first + column)
                probes_v = needs_second_probe(frames.n_planes > 1, u, v)
                difference = stored_response(
                    frames, np.uint32(pixel.frame), xy, radius4, centre, u, v, probes_v
                )
                store(
                    responses,
                    row * width + column,
                    minimum(maximum(difference, -MAX_RESPONSE - 1), MAX_RESPONSE),
                )
        start = stop
