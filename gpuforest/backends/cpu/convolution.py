"""The kernel of a chain of 3×3 convolutions, by Winograd's F(4, 3) down the columns (Lavin and Gray, 2016).

A band of output rows is a sum of terms. Each term mixes some input rows into one, runs a filter of 1×3 along
it, and adds the result to the band's rows. A plain convolution takes three terms for a row. Winograd's takes
six for four rows, and so half the products.
"""

from typing import Any

import numpy as np

from gpuforest.backends.cpu.compiling import LANES, inlined, kernel
from gpuforest.backends.cpu.fork_join import share, task
from gpuforest.backends.cpu.vectors import add_product, lanes_of, load, multiply_add, store, where
from gpuforest.backends.unet import CROP_CELLS
from gpuforest.core.arrays import Array

#: A map lies in its zone's memory from `start`, by row, column and channel, with a border of zeros.
MAP = np.dtype([("start", np.int64), ("side", np.int64), ("width", np.int64)])
#: One convolution. `margin` is how many of the crop's cells around a zone's box it is needed in.
PLAN = np.dtype(
    [
        ("source", MAP),
        ("added", MAP),  # which starts at 0 if there is none
        ("target", MAP),
        ("stride", np.int64),
        ("margin", np.int64),
        ("first_weight", np.int64),
        ("band_rows", np.int64),
    ]
)

#: Each input row's share in each term, and each filter row's.
_WINOGRAD_INPUTS = np.array(
    [
        (4, 0, -5, 0, 1, 0),
        (0, -4, -4, 1, 1, 0),
        (0, 4, -4, -1, 1, 0),
        (0, -2, -1, 2, 1, 0),
        (0, 2, -1, -2, 1, 0),
        (0, 4, 0, -5, 0, 1),
    ],
    np.float32,
)
_WINOGRAD_FILTERS = np.array([(6, 0, 0), (-4, -4, -4), (-4, 4, -4), (1, 2, 4), (1, -2, 4), (0, 0, 24)]) / 24
#: Each term's share in each row of the band. The first row serves a plain convolution too.
_WINOGRAD_OUTPUTS = np.array(
    [(1, 1, 1, 1, 1, 0), (0, 1, -1, 2, -2, 0), (0, 1, 1, 4, 4, 0), (0, 1, -1, 8, -8, 1)], np.float32
)
_LEAST_WINOGRAD_SIDE = 8  # on a smaller map, reading twice the weights costs as much as the products save
_STRIP = 2 * LANES  # channels
_TILE_CELLS = 4  # of a row, which every map's side is a multiple of
_ENOUGH_ROWS = 1 << 20  # for `share`, as every convolution is worth sharing


def choose_terms(plan: Any, layer: Array) -> Array:
    """Sets a plan's `band_rows`. Returns its weights by strip: each term's, and then the bias."""
    filters = layer[:-1].reshape(3, -1)
    plan["band_rows"] = 1
    if plan["stride"] == 1 and plan["target"]["side"] >= _LEAST_WINOGRAD_SIDE:
        plan["band_rows"] = len(_WINOGRAD_OUTPUTS)
        filters = _WINOGRAD_FILTERS @ filters
    weights = np.vstack([filters.reshape(-1, layer.shape[1]), layer[-1]], dtype=np.float32)
    return weights.reshape(len(weights), -1, _STRIP).transpose(1, 0, 2).ravel()


@inlined
def map_steps(shape: Any) -> tuple[int, int, int]:
    """Where a map's first cell lies, and the steps to the next row and column."""
    pitch = (shape.side + 2) * shape.width
    return shape.start + pitch + shape.width, pitch, shape.width


@inlined
def _mix_rows(rows: Array, pitch: int, term: int, mixed: Array) -> Array:
    """The input of one of Winograd's terms, from the first six of `rows`."""
    shares = _WINOGRAD_INPUTS[term]
    for at in range(0, pitch, LANES):
        total = load(rows, at) * shares[0]
        for i in range(1, len(shares)):
            total = multiply_add(load(rows, i * pitch + at), lanes_of(shares[i], np.float32), total)
        store(mixed, at, total)
    return mixed


@inlined
def _filter_tile(row: Array, first: int, hop: int, weights: Array, at: int, count: int) -> Any:
    """A strip's sums for each cell of a tile, from `count` values a cell."""
    zero = lanes_of(0, np.float32)
    a = b = c = d = zero, zero
    for k in range(first, first + count):
        pair = load(weights, at), load(weights, at + LANES)
        a = add_product(a, pair, row[np.uint64(k)])
        b = add_product(b, pair, row[np.uint64(k + hop)])
        c = add_product(c, pair, row[np.uint64(k + 2 * hop)])
        d = add_product(d, pair, row[np.uint64(k + 3 * hop)])
        at += _STRIP
    return a, b, c, d


@inlined
def _begin_strip(maps: Array, plan: Any, channel: int, weights: Array, bias_at: int) -> None:
    """The bias and the added map. Cells outside the box too, or a band would round by an earlier frame's."""
    side = plan.target.side
    first, pitch, width = map_steps(plan.target)
    first_added, added_pitch, _ = map_steps(plan.added)
    has_added = plan.added.start > 0
    zoom_bits = plan.added.side < side
    for lane in range(0, _STRIP, LANES):
        bias = load(weights, bias_at + lane)
        for y in range(side):
            row = first + y * pitch + channel + lane
            added_row = first_added + (y >> zoom_bits) * added_pitch + channel + lane
            for x in range(side):
                value = bias + load(maps, added_row + (x >> zoom_bits) * width) if has_added else bias
                store(maps, row + x * width, value)


@inlined
def _add_term(
    maps: Array, box: Array, plan: Any, term: int, channel: int, weights: Array, at: int, mixed: Array
) -> None:
    """To all the tiles that the box needs, while the term's weights are in the cache."""
    target = plan.target
    top = max(box[0] - plan.margin, 0) * target.side // CROP_CELLS
    left = max(box[1] - plan.margin, 0) * target.side // CROP_CELLS
    bottom = min(box[2] + plan.margin, CROP_CELLS - 1) * target.side // CROP_CELLS
    right = min(box[3] + plan.margin, CROP_CELLS - 1) * target.side // CROP_CELLS
    first, pitch, width = map_steps(target)
    _, source_pitch, n_inputs = map_steps(plan.source)
    hop = plan.stride * n_inputs
    band_rows = plan.band_rows
    for y in range(top - top % band_rows, bottom + 1, band_rows):
        rows = maps[plan.source.start + y * plan.stride * source_pitch :]
        if band_rows > 1:
            row = _mix_rows(rows, source_pitch, term, mixed)
        elif 0 < y * plan.stride + term <= plan.source.side:
            row = rows[term * source_pitch :]
        else:
            continue  # the border
        for x in range(left - left % _TILE_CELLS, right + 1, _TILE_CELLS):
            sums = _filter_tile(row, x * hop, hop, weights, at, 3 * n_inputs)
            for down in range(band_rows):
                part = _WINOGRAD_OUTPUTS[down][term]
                for i in range(_TILE_CELLS):
                    cell = first + (y + down) * pitch + (x + i) * width + channel
                    low, high = add_product((load(maps, cell), load(maps, cell + LANES)), sums[i], part)
                    store(maps, cell, low)
                    store(maps, cell + LANES, high)


@inlined
def _rectify_strip(maps: Array, target: Any, channel: int) -> None:
    first, pitch, width = map_steps(target)
    for cell in range(first + channel, first + target.side * pitch, width):
        for lane in range(0, _STRIP, LANES):
            value = load(maps, cell + lane)
            store(maps, cell + lane, where(value > 0, value, 0))


@inlined
def _convolve(
    maps: Array, boxes: Array, weights: Array, plan: Any, rows: Array, start: int, stop: int, thread: int
) -> None:
    """Some strips of one convolution. A strip is two vectors of channels, for all of one zone's cells."""
    n_terms = plan.band_rows + 2
    term_size = 3 * plan.source.width * _STRIP
    for strip in range(start, stop):
        number, zone = divmod(strip, len(maps))
        channel = number * _STRIP
        at = plan.first_weight + number * (n_terms * term_size + _STRIP)
        _begin_strip(maps[zone], plan, channel, weights, at + n_terms * term_size)
        for term in range(n_terms):
            _add_term(
                maps[zone], boxes[zone], plan, term, channel, weights, at + term * term_size, rows[thread]
            )
        _rectify_strip(maps[zone], plan.target, channel)


@kernel
def convolve_all(team: Array, maps: Array, boxes: Array, weights: Array, plans: Array, rows: Array) -> None:
    """Fills all but the first of each zone's `maps`, as far as the cells in its box depend on them.

    A box is a first row and column of the crop, and then the last. `rows` has scratch for each thread.
    """
    for plan in plans:
        n_strips = len(maps) * plan.target.width // _STRIP
        share(team, task(_convolve, (maps, boxes, weights, plan, rows)), n_strips, _ENOUGH_ROWS, 8)
