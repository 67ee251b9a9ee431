"""Walking a list of pixels, a vector of them at a time, each lane at its own node.

`words` is the PIXEL records seen as int32, three to a pixel.
"""

from typing import Any

import numpy as np

from gpuforest.backends.cpu.compiling import LANES, inlined, kernel
from gpuforest.backends.cpu.responses import probe
from gpuforest.backends.cpu.shuffles import gather_nodes, gather_words
from gpuforest.backends.cpu.vectors import (
    lane_numbers,
    lanes_of,
    load,
    mask_bits,
    maximum,
    minimum,
    store,
    where,
)
from gpuforest.backends.layout import Array

BATCH = 256  # pixels that go down a level at a time, so that their loads overlap


@inlined
def _in_one_frame(words: Array, start: int, stop: int) -> int:
    """How many pixels from `start` on, and before `stop`, share its frame."""
    if words[3 * (stop - 1)] == words[3 * start]:
        return stop - start
    count = 1
    while words[3 * (start + count)] == words[3 * start]:
        count += 1
    return count


@inlined
def _load_pixels(words: Array, start: int, count: int) -> tuple[Any, Any]:
    """(x, y) and twice 4 × radius. Lanes past `count` repeat the last pixel."""
    index = minimum(lane_numbers(), count - 1) * 3
    radius = gather_words(words, 3 * start + 2, index) & 0xFFFF
    return gather_words(words, 3 * start + 1, index), radius << 2 | radius << 18


@inlined
def _decide(frame: Any, depth: Array, xy: Any, radius4: Any, nodes: Array, numbers: Array, at: int) -> Any:
    """Which lanes go right, and their nodes' children.

    Thresholds lie strictly inside int16, so the response need not be saturated first.
    """
    u, v, threshold, child = gather_nodes(nodes, numbers, at)
    at_u = probe(depth, frame.offset, frame.width, frame.height, xy, u, radius4)
    return at_u - probe(depth, frame.offset, frame.width, frame.height, xy, v, radius4) > threshold, child


@kernel
def mark_sides(
    first_frame: int,
    frames: Array,
    depth: Array,
    words: Array,
    node_of: Array,
    splits: Array,
    numbers: Array,
    sides: Array,
    start: int,
    stop: int,
) -> None:
    """In frame order, as node by node would miss the cache at every probe. `node_of` begins at `start`."""
    at = start
    while at < stop:
        count, number = _in_one_frame(words, at, min(at + LANES, stop)), words[3 * at] - first_frame
        nodes = load(node_of, at - start)
        if 0 <= number < len(frames) and mask_bits(nodes >= 0):
            store(numbers, 0, maximum(nodes, 0))
            xy, radius4 = _load_pixels(words, at, count)
            is_right = _decide(frames[number], depth, xy, radius4, splits, numbers, 0)[0]
            if count == LANES:
                store(sides, at, where(is_right, lanes_of(1, np.int32), 0))
            else:
                for i in range(count):
                    sides[at + i] = mask_bits(is_right) >> i & 1
        at += count


@kernel
def find_leaves(
    first_frame: int,
    frames: Array,
    depth: Array,
    words: Array,
    nodes: Array,
    roots: Array,
    leaves: Array,
    scratch: Array,
    start: int,
    stop: int,
) -> None:
    xys, radii, numbers = scratch[0], scratch[1], scratch[2]
    while start < stop:
        count = _in_one_frame(words, start, min(start + BATCH, stop))
        frame = frames[words[3 * start] - first_frame]
        for at in range(0, count, LANES):
            xy, radius4 = _load_pixels(words, start + at, count - at)
            store(xys, at, xy)
            store(radii, at, radius4)
        for tree in range(len(roots)):
            for at in range(0, count, LANES):
                store(numbers, at, lanes_of(roots[tree], np.int32))
            going = (1 << (count + LANES - 1) // LANES) - 1  # a bit for each vector
            while going:
                for vector in range((count + LANES - 1) // LANES):
                    if going >> vector & 1:
                        at = vector * LANES
                        is_right, child = _decide(
                            frame, depth, load(xys, at), load(radii, at), nodes, numbers, at
                        )
                        store(
                            numbers,
                            at,
                            where(child != 0, where(is_right, child + 1, child), load(numbers, at)),
                        )
                        going ^= (mask_bits(child != 0) == 0) << vector
            for i in range(count):
                leaves[tree, start + i] = numbers[i]
        start += count
