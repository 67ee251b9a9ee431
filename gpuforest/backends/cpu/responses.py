"""Responses for training: one sample at a time, with a candidate in each lane.

Samples are numbered in frame order. Threads take ranges of them, so that each frame is read by one.
"""

from typing import Any

import numpy as np

from gpuforest.backends.cpu.compiling import LANES, inlined, kernel
from gpuforest.backends.cpu.fork_join import share, task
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
_BUCKETS = 1 << 14  # of the counting sort that puts rows roughly in frame order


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


@inlined
def _list_by_frame(
    slices: Array, order: Array, shift: int, scratch: Any, listed: Array, start: int, stop: int, thread: int
) -> None:
    """A counting sort of the rows whose samples lie from `start` to `stop`, into their part of `listed`.

    That holds (sample, row, first feature), roughly in the order of the samples.
    """
    starts = scratch[0][thread]
    bounds = scratch[1][thread]
    n_buckets = (stop - start >> shift) + 1
    for bucket in range(n_buckets + 1):
        starts[bucket] = 0
    for number in range(len(slices)):
        rows = slices[number]
        bounds[number, 0] = rows_below(order, rows.position, rows.stride, rows.n_rows, start)
        bounds[number, 1] = rows_below(order, rows.position, rows.stride, rows.n_rows, stop)
        starts[0] += bounds[number, 0]
        for i in range(bounds[number, 0], bounds[number, 1]):
            starts[np.uint32(((order[np.uint64(rows.position + i * rows.stride)] - start) >> shift) + 1)] += 1
    for bucket in range(n_buckets):
        starts[bucket + 1] += starts[bucket]
    for number in range(len(slices)):
        rows = slices[number]
        position = rows.position
        stride = rows.stride
        row = rows.first_row - slices[0].first_row
        first_feature = rows.first_feature
        for i in range(bounds[number, 0], bounds[number, 1]):
            sample = order[np.uint64(position + i * stride)]
            own = np.uint32((sample - start) >> shift)
            at = np.uint32(starts[own])
            starts[own] += 1
            listed[at, 0] = sample
            listed[at, 1] = row + i
            listed[at, 2] = first_feature


@inlined
def _respond(
    frames: Any, pixels: Array, listed: Array, features: Array, responses: Array, start: int, end: int
) -> None:
    """While one frame is probed, the next is read into the cache: that beats missing it at random."""
    width = responses.shape[1]
    last = end - 1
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


@kernel
def respond(
    team: Array,
    frames: Any,
    pixels: Array,
    slices: Array,
    order: Array,
    features: Array,
    scratch: Any,
    responses: Array,
) -> None:
    """Fill (rows, width) `responses` for the rows of some SLICE records. `scratch` is from `scratch_for`."""
    listed = scratch[2]
    n_rows = len(responses)
    shift = 0
    while len(pixels) >> shift > min(n_rows, _BUCKETS):
        shift += 1
    share(team, task(_list_by_frame, (slices, order, shift, scratch, listed)), len(pixels), n_rows // 4, 1)
    share(
        team, task(_respond, (frames, pixels, listed, features, responses)), n_rows, responses.size // 4, 32
    )


def scratch_for(n_threads: int, n_slices: int, n_rows: int) -> tuple[Array, ...]:
    return (
        np.empty((n_threads, _BUCKETS + LINE), np.int32),  # where each bucket starts
        np.empty((n_threads, n_slices, 2), np.int32),  # the thread's first and last row of each slice
        np.empty((n_rows, 3), np.int32),
    )
