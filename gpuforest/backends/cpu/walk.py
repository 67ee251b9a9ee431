"""Walking trees: the pixels of a band go down in groups, so a node is read once for all who reach it.

A pixel travels as two words: (x, y), and (4 × radius, depth). Near the leaves a group no longer fills
a vector; its pixels become stragglers, which finish together, each lane at its own node.
`frame` is (planes, height + 2, width + 1), with FAR in the extra rows and column.
"""

from typing import Any

import numpy as np

from gpuforest.backends.cpu.compiling import LANES, inlined, kernel
from gpuforest.backends.cpu.probing import needs_second_probe, response
from gpuforest.backends.cpu.shuffles import compress, gather_nodes
from gpuforest.backends.cpu.vectors import (
    count_bits,
    lane_numbers,
    lanes_of,
    largest,
    load,
    mask_bits,
    maximum,
    minimum,
    store,
    truncate,
    where,
)
from gpuforest.core.arrays import Array
from gpuforest.core.limits import FAR, MAX_RADIUS_PX, MAX_TREE_DEPTH

SMALLEST_GROUP = 2 * LANES
_FEW_TREES = 8  # more than this seldom all agree


def scratch_for(n_pixels: int, n_trees: int, n_values: int) -> tuple[Array, ...]:
    """What `label_band` works in. Pages of the stack that a walk never reaches cost nothing."""
    room = n_pixels + 2 * LANES
    return (
        np.zeros((2, room), np.int32),  # the band's pixels
        np.zeros((2, room * (MAX_TREE_DEPTH + 1)), np.int32),  # a stack of groups
        np.zeros((MAX_TREE_DEPTH + 1, 3), np.int64),  # the node, start and size of each waiting group
        np.zeros((3, room), np.int32),  # stragglers, with their nodes
        np.zeros((2, room), np.int32),  # those that reached a leaf: (x, y) and the leaf
        np.zeros((n_trees, n_pixels), np.int32),  # each pixel's leaves
        np.zeros(n_values, np.int32),  # one pixel's votes
    )


@inlined
def _first_lanes(count: int) -> int:
    return (1 << min(count, LANES)) - 1


@inlined
def _unpack(word: Any) -> tuple[Any, Any]:
    return (word & 0xFFFF) | (word << 16), (word >> 16) & 0xFFFF


@inlined
def _view(frame: Array) -> Any:
    n_planes, n_rows, pitch = frame.shape
    return pitch - 1, n_rows - 2, n_rows * pitch * (n_planes > 1)


@inlined
def _split_group(frame: Array, node: Array, xys: Array, words: Array, start: int, size: int) -> int:
    """Keep those who go left in place, copy the others just past the group, and count the left."""
    view = _view(frame)
    u = lanes_of(node[0], np.int32)
    v = lanes_of(node[1], np.int32)
    threshold = node[2]
    probes_v = needs_second_probe(len(frame) > 1, u, v)
    end = start + size
    left, right = start, end + LANES
    for at in range(start, end, LANES):
        xy = load(xys, at)
        word = load(words, at)
        radius4, depth = _unpack(word)
        present = _first_lanes(end - at)
        to_right = mask_bits(response(frame, view, xy, radius4, depth, u, v, probes_v) > threshold) & present
        to_left = to_right ^ present
        store(xys, left, compress(xy, to_left))
        store(words, left, compress(word, to_left))
        store(xys, right, compress(xy, to_right))
        store(words, right, compress(word, to_right))
        left += count_bits(to_left)
        right += count_bits(to_right)
    return left - start


@inlined
def _step_stragglers(
    frame: Array, nodes: Array, stragglers: Array, count: int, done: Array, n_done: int
) -> tuple[int, int]:
    """Move each straggler down one level, or to `done`."""
    view = _view(frame)
    xys = stragglers[0]
    words = stragglers[1]
    numbers = stragglers[2]
    done_xys = done[0]
    done_leaves = done[1]
    kept = 0
    store(numbers, count, lanes_of(0, np.int32))
    for at in range(0, count, LANES):
        xy = load(xys, at)
        word = load(words, at)
        number = load(numbers, at)
        u, v, threshold, child = gather_nodes(nodes, numbers, at)
        radius4, depth = _unpack(word)
        is_right = response(frame, view, xy, radius4, depth, u, v, True) > threshold
        present = _first_lanes(count - at)
        going = mask_bits(child != 0) & present
        store(done_xys, n_done, compress(xy, going ^ present))
        store(done_leaves, n_done, compress(number, going ^ present))
        store(xys, kept, compress(xy, going))
        store(words, kept, compress(word, going))
        store(numbers, kept, compress(where(is_right, child + 1, child), going))
        n_done += count_bits(going ^ present)
        kept += count_bits(going)
    return kept, n_done


@inlined
def _walk_tree(frame: Array, nodes: Array, root: int, count: int, scratch: Any) -> None:
    """Leave every pixel in `done` with its leaf."""
    pixels, stack, waiting, stragglers, done = scratch[:5]
    xys = stack[0]
    words = stack[1]
    for at in range(0, count, LANES):
        store(xys, at, load(pixels[0], at))
        store(words, at, load(pixels[1], at))
    waiting[0, 0], waiting[0, 1], waiting[0, 2] = root, 0, count
    n_waiting = 1
    n_stragglers = 0
    n_done = 0
    while n_waiting:
        n_waiting -= 1
        number = waiting[n_waiting, 0]
        start = waiting[n_waiting, 1]
        size = waiting[n_waiting, 2]
        while size >= SMALLEST_GROUP and nodes[number, 3] != 0:
            n_left = _split_group(frame, nodes[number], xys, words, start, size)
            waiting[n_waiting, 0] = nodes[number, 3]
            waiting[n_waiting, 1] = start
            waiting[n_waiting, 2] = n_left
            n_waiting += 1
            number = nodes[number, 3] + 1
            start += size + LANES
            size -= n_left
        if size >= SMALLEST_GROUP:
            for i in range(0, size, LANES):
                store(done[0], n_done + i, load(xys, start + i))
                store(done[1], n_done + i, lanes_of(number, np.int32))
            n_done += size
        else:
            for i in range(0, SMALLEST_GROUP, LANES):
                store(stragglers[0], n_stragglers + i, load(xys, start + i))
                store(stragglers[1], n_stragglers + i, load(words, start + i))
                store(stragglers[2], n_stragglers + i, lanes_of(number, np.int32))
            n_stragglers += size
    while n_stragglers:
        n_stragglers, n_done = _step_stragglers(frame, nodes, stragglers, n_stragglers, done, n_done)


@inlined
def sum_votes(values: Array, leaves: Array, at: int, votes: Array) -> None:
    for output in range(0, len(votes), LANES):
        total = lanes_of(0, np.int32)
        for tree in range(len(leaves)):
            total += lanes_of(load(values, leaves[tree, at] * len(votes) + output), np.int32)
        store(votes, output, total)


@inlined
def _winner(votes: Array, n_outputs: int) -> int:
    lowest = -(2**31)
    best = lanes_of(lowest, np.int32)
    for output in range(0, n_outputs, LANES):
        best = maximum(best, where(lane_numbers() + output >= n_outputs, best, load(votes, output)))
    top = largest(best)
    first = lanes_of(lowest, np.int32)
    for output in range(0, n_outputs, LANES):
        negated = lanes_of(-output, np.int32) - lane_numbers()
        first = maximum(first, where(load(votes, output) == top, negated, lowest))
    return -largest(first)


def new_frame(n_planes: int, height: int, width: int) -> Array:
    """For `pad_frame` to fill."""
    size = n_planes * (height + 2) * (width + 1)
    with_room = np.empty(size + LANES, np.uint16)  # loads read past the frame
    frame = with_room[:size].reshape(n_planes, height + 2, -1)
    frame[:, height:] = FAR
    return frame


@kernel
def pad_frame(planes: Array, frame: Array, top: int, bottom: int) -> None:
    """Copy rows of (P, H, W) planes, and fill the extra column."""
    width = planes.shape[2]
    for plane in range(len(planes)):
        for y in range(top, bottom):
            source = planes[plane, y]
            target = frame[plane, y]
            for x in range(width):
                target[x] = source[x] if source[x] != 0 else FAR
            target[width] = FAR


@inlined
def _list_pixels(
    frame: Array, span: int, stride: int, picks: Array, wanted: Array, top: int, bottom: int, out: Array
) -> int:
    """The band's chosen pixels, as the two words that travel."""
    width = frame.shape[2] - 1
    count = 0
    xys = out[0]
    words = out[1]
    for row in range(top, bottom):
        y = row * stride
        first = count
        line = frame[0, y]
        if picks.size:
            for column in range(picks.shape[1]):
                x = picks[row, column] - y * width
                if x >= 0 and (wanted.size == 0 or wanted[row, column]):
                    down = np.uint32(x) // np.uint32(width)
                    xys[count] = x - down * width | y + down << 16
                    words[count] = frame[0, np.uint64(y + down), np.uint64(x - down * width)]
                    count += 1
        elif stride == 1 and wanted.size == 0:
            for x in range(0, width, LANES):
                depth = lanes_of(load(line, x), np.int32) & 0xFFFF
                chosen = mask_bits(depth != FAR) & _first_lanes(width - x)
                store(xys, count, compress(lane_numbers() + (x | y << 16), chosen))
                store(words, count, compress(depth, chosen))
                count += count_bits(chosen)
        else:
            for column in range((width + stride - 1) // stride):
                xys[count] = column * stride | y << 16
                words[count] = line[column * stride]
                count += (words[count] != FAR) & (wanted.size == 0 or wanted[row, column])
        for at in range(first, count, LANES):
            # Integers this small divide exactly in float64, which has a vector instruction.
            depth = load(words, at)
            ratio = lanes_of((depth >> 1) + span, np.float64) / lanes_of(maximum(depth, 1), np.float64)
            store(words, at, minimum(truncate(ratio), MAX_RADIUS_PX) << 2 | depth << 16)
    return count


@kernel
def label_band(
    frame: Array,
    span: int,
    stride: int,
    picks: Array,
    wanted: Array,
    forest: Any,
    scratch: Any,
    labels: Array,
    all_votes: Array,
    top: int,
    bottom: int,
) -> None:
    """Label rows `top` to `bottom` of the grid. An empty `picks`, `wanted` or `all_votes` is not used."""
    nodes, roots, values, favourite, codes = forest
    pixels = scratch[0]
    done = scratch[4]
    leaves = scratch[5]
    votes = scratch[6]
    width = labels.shape[1]
    count = _list_pixels(frame, span, stride, picks, wanted, top, bottom, pixels)
    inverse = (1 << 31) // stride + 1  # multiplying by it divides a coordinate by the stride
    for tree in range(len(roots) if count else 0):
        _walk_tree(frame, nodes, roots[tree], count, scratch)
        for i in range(count):
            row, column = (done[0, i] >> 16) * inverse >> 31, (done[0, i] & 0xFFFF) * inverse >> 31
            leaves[tree, np.uint64((row - top) * width + column)] = done[1, i]
    for i in range(count):
        row, column = (pixels[0, i] >> 16) * inverse >> 31, (pixels[0, i] & 0xFFFF) * inverse >> 31
        at = np.uint64((row - top) * width + column)
        winner = favourite[np.uint32(leaves[0, at])]
        disputed = all_votes.size > 0 or len(roots) > _FEW_TREES
        for tree in range(1, 1 if disputed else len(roots)):
            disputed |= favourite[np.uint32(leaves[tree, at])] != winner
        if disputed:  # where the trees agree, so does their sum
            sum_votes(values, leaves, at, votes)
            winner = _winner(votes, len(codes))
            for output in range(all_votes.shape[2]):
                all_votes[row, column, output] = votes[output]
        labels[np.uint64(row), np.uint64(column)] = codes[winner]
