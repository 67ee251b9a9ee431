"""Walking a list of pixels, a vector of them at a time, each lane at its own node.

`words` is the PIXEL records seen as int32, three to a pixel. Pixels are in frame order.
"""

from typing import Any

import numpy as np

from gpuforest.backends.cpu.compiling import LANES, inlined, kernel
from gpuforest.backends.cpu.probing import lines_of, read_ahead, stored_response
from gpuforest.backends.cpu.shuffles import compress, gather_nodes, gather_words
from gpuforest.backends.cpu.vectors import (
    count_bits,
    lane_numbers,
    lanes_of,
    load,
    mask_bits,
    minimum,
    store,
    where,
)
from gpuforest.core.arrays import Array

_BATCH = 256  # pixels that go down a level at a time, so that their loads overlap
_MOST_LINES_A_PIXEL = 4  # of the next frame that are worth reading ahead


def new_scratch(*n_threads: int) -> Array:
    return np.zeros((*n_threads, 3, _BATCH + 2 * LANES), np.int32)


@inlined
def _end_of_frame(words: Array, start: int, stop: int) -> int:
    """The first pixel after `start` that lies in a later frame, or `stop`."""
    last = start
    step = 1
    while last + step < stop and words[3 * (last + step)] == words[3 * start]:
        last += step
        step *= 2
    while step > 1:
        step //= 2
        last += step * (last + step < stop and words[3 * (last + step)] == words[3 * start])
    return last + 1


@inlined
def _load_pixels(words: Array, start: int, numbers: Any) -> tuple[Any, Any]:
    """(x, y), and 4 × radius twice, of the pixels `start + numbers`."""
    radius = gather_words(words, 3 * start + 2, numbers * 3) & 0xFFFF
    return gather_words(words, 3 * start + 1, numbers * 3), radius << 2 | radius << 18


@inlined
def _decide(frames: Any, frame: int, xy: Any, radius4: Any, nodes: Array, numbers: Array, at: int) -> Any:
    """Which lanes go right, and their nodes' children.

    Thresholds lie strictly inside int16, so the response need not be saturated first.
    """
    u, v, threshold, child = gather_nodes(nodes, numbers, at)
    return stored_response(frames, frame, xy, radius4, xy, u, v, True) > threshold, child


@inlined
def _list_marked(node_of: Array, start: int, stop: int, pixels: Array, numbers: Array) -> int:
    """List the pixels that have a node, counted from `start`, and their nodes. Returns how many."""
    count = 0
    at = start
    while at + LANES <= stop:
        nodes = load(node_of, at)
        marked = mask_bits(nodes >= 0)
        store(pixels, count, compress(lane_numbers() + (at - start), marked))
        store(numbers, count, compress(nodes, marked))
        count += count_bits(marked)
        at += LANES
    for rest in range(at, stop):
        pixels[count] = rest - start
        numbers[count] = node_of[rest]
        count += node_of[rest] >= 0
    store(pixels, count, lanes_of(0, np.int32))
    store(numbers, count, lanes_of(0, np.int32))
    return count


@inlined
def mark_sides(
    frames: Any,
    words: Array,
    node_of: Array,
    splits: Array,
    scratch: Array,
    sides: Array,
    start: int,
    stop: int,
    thread: int,
) -> None:
    """In frame order, as node by node would miss the cache at every probe. The next frame is read ahead."""
    pixels = scratch[thread, 0]
    numbers = scratch[thread, 1]
    while start < stop:
        frame = np.uint32(words[3 * start])
        end = _end_of_frame(words, start, stop)
        following = words[3 * min(end, stop - 1)]
        n_depth_lines, n_map_lines = lines_of(frames, following)
        pace = (n_depth_lines + n_map_lines) // (end - start) + 1
        ahead = 0
        for first in range(start, end, _BATCH):
            size = min(_BATCH, end - first)
            count = _list_marked(node_of, first, first + size, pixels, numbers)
            n_lines = LANES * pace * size // max(count, 1)
            n_lines *= n_lines <= LANES * _MOST_LINES_A_PIXEL
            for at in range(0, count, LANES):
                read_ahead(frames, following, n_depth_lines, ahead, ahead + n_lines)
                ahead += n_lines
                xy, radius4 = _load_pixels(words, first, load(pixels, at))
                is_right = mask_bits(_decide(frames, frame, xy, radius4, splits, numbers, at)[0])
                for lane in range(min(LANES, count - at)):
                    sides[np.uint64(first + pixels[np.uint64(at + lane)])] = is_right >> lane & 1
        start = end


@kernel
def find_leaves(
    frames: Any,
    words: Array,
    nodes: Array,
    leaves: Array,
    scratch: Array,
    start: int,
    stop: int,
) -> None:
    xys = scratch[0]
    radii = scratch[1]
    numbers = scratch[2]
    while start < stop:
        count = _end_of_frame(words, start, min(start + _BATCH, stop)) - start
        frame = np.uint32(words[3 * start])
        for at in range(0, count, LANES):
            xy, radius4 = _load_pixels(words, start, minimum(lane_numbers() + at, count - 1))
            store(xys, at, xy)
            store(radii, at, radius4)
            store(numbers, at, lanes_of(0, np.int32))
        n_vectors = (count + LANES - 1) // LANES
        going = (1 << n_vectors) - 1  # a bit for each vector
        while going:
            for vector in range(n_vectors):
                if going >> vector & 1:
                    at = vector * LANES
                    is_right, child = _decide(
                        frames, frame, load(xys, at), load(radii, at), nodes, numbers, at
                    )
                    store(
                        numbers, at, where(child != 0, where(is_right, child + 1, child), load(numbers, at))
                    )
                    going ^= (mask_bits(child != 0) == 0) << vector
        for i in range(count):
            leaves[start + i] = numbers[i]
        start += count
