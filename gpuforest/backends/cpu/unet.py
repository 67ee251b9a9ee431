"""The kernels of the U-Net and its crops. `backends/unet.py` describes them."""

import threading
from typing import Any

import numpy as np

from gpuforest.backends import unet
from gpuforest.backends.bodies import NO_PERSON
from gpuforest.backends.cpu.compiling import LANES, inlined, kernel
from gpuforest.backends.cpu.fork_join import share, task
from gpuforest.backends.cpu.threads import Threads
from gpuforest.backends.cpu.vectors import add_product, lanes_of, load, store, where
from gpuforest.backends.exchange import new_aligned
from gpuforest.backends.unet import CELL_BITS, CROP_CELLS, PATCH_SIDE, Crops
from gpuforest.core.arrays import Array

_TILE_CELLS = 4  # of a row, which every map's side is a multiple of
_SOURCE, _ADDED, _TARGET = 3, 6, 9  # where a plan has each map's shape
_ENOUGH_ROWS = 1 << 20  # for `share`, as every convolution is worth sharing
_ONE = np.float32(1)
_FARTHEST_M = np.float32(unet.FARTHEST_M)


@inlined
def _read(image: Array, row: int, column: int) -> Any:
    is_inside = (0 <= row < image.shape[0]) & (0 <= column < image.shape[1])
    return np.int64(image[np.uint64(row), np.uint64(column)]) if is_inside else -1


@inlined
def _half_cells(count: int, step: int) -> int:
    return count * step + (1 << CELL_BITS) >> CELL_BITS + 1


@inlined
def _point_m(rays: Array, width: int, row: int, column: int, depth_mm: int) -> tuple[Any, Any, Any]:
    z_m = np.float32(depth_mm) * np.float32(0.001)
    return rays[np.uint64(column)] * z_m, rays[np.uint64(width + row)] * z_m, z_m


@inlined
def _write_point(out: Array, point_m: Any, middle_m: Any) -> None:
    for axis in range(3):
        out[axis] = min(max(point_m[axis] - middle_m[axis], -_FARTHEST_M), _FARTHEST_M)


@kernel
def crop_zone(
    depth: Array,
    zones: Array,
    rays: Array,
    scale: int,
    zone: int,
    places: Array,
    image: Array,
    cells: Array,
    own_features: Array,
) -> None:
    """Fills one zone's zeroed part of `Crops`, from the `places` of its samples."""
    width = depth.shape[1]
    top = left = middle_mm = 0
    for place in places:
        top += place // width
        left += place % width
        middle_mm += _read(depth, place // width, place % width)
    top //= len(places)
    left //= len(places)
    middle_mm //= len(places)
    middle_m = _point_m(rays, width, top, left, middle_mm)
    step = max(scale // max(middle_mm, unet.NEAREST_MM), 1)

    for y in range(CROP_CELLS):
        row = top + _half_cells(2 * y + 1 - CROP_CELLS, step)
        for x in range(CROP_CELLS):
            column = left + _half_cells(2 * x + 1 - CROP_CELLS, step)
            cell_mm = _read(depth, row, column)
            owner = _read(zones, row, column)
            channels = image[y, x]
            if cell_mm > 0:
                _write_point(channels, _point_m(rays, width, row, column, cell_mm), middle_m)
                channels[unet.RELIEF] = min(max(channels[2] * np.float32(1 / unet.RELIEF_M), -_ONE), _ONE)
            channels[unet.HAS_READING] = cell_mm > 0
            channels[unet.IS_OUTSIDE] = cell_mm < 0
            channels[unet.IS_OWN] = owner == zone + 1
            channels[unet.IS_OTHERS] = (0 < owner < NO_PERSON) & (owner != zone + 1)

    for i in range(len(places)):
        row = places[i] // width
        column = places[i] % width
        own_mm = _read(depth, row, column)
        cells[i, 0] = min(max((row - top << CELL_BITS) // step + CROP_CELLS // 2, 0), CROP_CELLS - 1)
        cells[i, 1] = min(max((column - left << CELL_BITS) // step + CROP_CELLS // 2, 0), CROP_CELLS - 1)
        _write_point(own_features[i], _point_m(rays, width, row, column, own_mm), middle_m)
        for y in range(PATCH_SIDE):
            down = _half_cells(y - PATCH_SIDE // 2, step)
            for x in range(PATCH_SIDE):
                near_mm = _read(depth, row + down, column + _half_cells(x - PATCH_SIDE // 2, step))
                rise = np.float32(near_mm - own_mm) * np.float32(1 / unet.PATCH_MM) if near_mm > 0 else _ONE
                own_features[i, 3 + y * PATCH_SIDE + x] = min(max(rise, -_ONE), _ONE)


@inlined
def _convolve(maps: Array, boxes: Array, weights: Array, plan: Array, start: int, stop: int) -> None:
    """Some strips of one convolution. A strip is two vectors of channels, for all of one zone's cells.

    Its weights lie together, and stay in the cache while the cells pass.
    """
    stride, margin, first_weight = plan[0], plan[1], plan[2]
    source_at, source_side, n_inputs = plan[_SOURCE], plan[_SOURCE + 1], plan[_SOURCE + 2]
    added_at, added_side = plan[_ADDED], plan[_ADDED + 1]
    target_at, side, n_outputs = plan[_TARGET], plan[_TARGET + 1], plan[_TARGET + 2]
    pitch = (source_side + 2) * n_inputs
    hop = stride * n_inputs
    zero = lanes_of(0, np.float32)
    for strip in range(start, stop):
        own = maps[strip % len(maps)]
        box = boxes[strip % len(maps)]
        top, left = (box[0] - margin) * side // CROP_CELLS, (box[1] - margin) * side // CROP_CELLS
        bottom, right = (box[2] + margin) * side // CROP_CELLS, (box[3] + margin) * side // CROP_CELLS
        channel = strip // len(maps) * 2 * LANES
        strip_at = first_weight + channel * (9 * n_inputs + 1)
        for tile in range(side * side // _TILE_CELLS):
            y = tile * _TILE_CELLS // side
            x = tile * _TILE_CELLS % side
            if not (top <= y <= bottom and left - _TILE_CELLS < x <= right):
                continue
            at = strip_at + 18 * LANES * n_inputs
            a = b = c = d = load(weights, at), load(weights, at + LANES)
            at = strip_at
            for down in range(3):
                first = source_at + (y * stride + down) * pitch + x * hop
                for k in range(first, first + 3 * n_inputs):
                    pair = load(weights, at), load(weights, at + LANES)
                    a = add_product(a, pair, own[np.uint64(k)])
                    b = add_product(b, pair, own[np.uint64(k + hop)])
                    c = add_product(c, pair, own[np.uint64(k + 2 * hop)])
                    d = add_product(d, pair, own[np.uint64(k + 3 * hop)])
                    at += 2 * LANES
            sums = a, b, c, d
            for i in range(_TILE_CELLS):
                target = target_at + ((y + 1) * (side + 2) + x + i + 1) * n_outputs + channel
                below = (y * added_side // side + 1) * (added_side + 2) + (x + i) * added_side // side + 1
                for half in range(2):
                    value = sums[i][half]
                    if added_at:
                        value += load(own, added_at + below * n_outputs + channel + half * LANES)
                    store(own, target + half * LANES, where(value > zero, value, zero))


@kernel
def _convolve_all(team: Array, maps: Array, boxes: Array, weights: Array, plans: Array) -> None:
    """Fills all but the first of each zone's `maps`, as far as the cells in its box depend on them."""
    for plan in plans:
        n_strips = len(maps) * plan[_TARGET + 2] // (2 * LANES)
        share(team, task(_convolve, (maps, boxes, weights, plan)), n_strips, _ENOUGH_ROWS, 4)


@kernel
def _find_boxes(cells: Array, counts: Array, boxes: Array) -> None:
    """The first row and column of each zone's samples, and then the last."""
    for zone in range(len(counts)):
        for axis in range(2):
            first, last = CROP_CELLS, 0
            for i in range(counts[zone]):
                first = min(first, cells[zone, i, axis])
                last = max(last, cells[zone, i, axis])
            boxes[zone, axis] = first
            boxes[zone, 2 + axis] = last


@kernel
def _read_codes(
    maps: Array, shapes: Array, cells: Array, own_features: Array, counts: Array, codes: Array
) -> None:
    for zone in range(len(counts)):
        for i in range(counts[zone]):
            code = codes[zone, i]
            for k in range(0, unet.N_OWN_FEATURES, LANES):
                store(code, k, load(own_features[zone, i], k))
            at = unet.N_OWN_FEATURES
            for start, side, width in shapes:
                row = cells[zone, i, 0] * side // CROP_CELLS + 1
                column = cells[zone, i, 1] * side // CROP_CELLS + 1
                for k in range(0, width, LANES):
                    store(code, at + k, load(maps[zone], start + (row * (side + 2) + column) * width + k))
                at += width


def _margins() -> list[int]:
    """For each map, how many of the crop's cells around the samples it is needed in."""
    margins = [0] * len(unet.MAP_SIDES)
    for target, how in reversed([*enumerate(unet.CONVOLUTIONS, 1)]):
        reach = how.stride * CROP_CELLS // unet.MAP_SIDES[target]
        margins[how.source] = max(margins[how.source], margins[target] + reach)
        margins[how.added] = max(margins[how.added], margins[target])
    return margins


class CpuUNet:
    """A zone's maps lie one after another, each with a border of zeros.

    A map's shape is its start, side and width. A convolution's plan is its stride, its margin, where its
    weights begin, and the shapes of its three maps.
    """

    def __init__(self, layers: tuple[Array, ...], threads: Threads) -> None:
        self._threads = threads
        self._local = threading.local()
        self._code_length = unet.code_length(layers)
        strips = [layer.reshape(len(layer), -1, 2 * LANES).transpose(1, 0, 2).ravel() for layer in layers]
        firsts = np.cumsum([0, *map(len, strips)])
        self._weights = new_aligned((firsts[-1],), np.float32)
        np.concatenate(strips, out=self._weights)
        sides = np.array(unet.MAP_SIDES)
        widths = np.array([unet.N_CHANNELS, *(layer.shape[1] for layer in layers)])
        self._starts = np.cumsum([0, *(np.square(sides + 2) * widths)])
        shapes = np.column_stack([self._starts[:-1], sides, widths])
        self._coded_shapes = shapes[[*unet.CODED_MAPS]]
        margins = _margins()
        self._plans = np.array(
            [
                [how.stride, margins[i + 1], firsts[i], *shapes[[how.source, how.added, i + 1]].ravel()]
                for i, how in enumerate(unet.CONVOLUTIONS)
            ]
        )

    def _maps(self, n_zones: int) -> Array:
        """Each thread keeps its own, whose borders stay zero."""
        if len(getattr(self._local, "maps", ())) < n_zones:
            self._local.maps = new_aligned((n_zones, self._starts[-1]), np.float32, np.zeros)
        return self._local.maps[:n_zones]

    def __call__(self, crops: Crops, counts: Array) -> Array:
        codes = np.empty((*crops.cells.shape[:2], self._code_length), np.float32)
        if counts.any():
            maps = self._maps(len(counts))
            bordered = maps[:, : self._starts[1]].reshape(len(maps), CROP_CELLS + 2, CROP_CELLS + 2, -1)
            bordered[:, 1:-1, 1:-1] = crops.images
            boxes = np.empty((len(counts), 4), np.int64)
            _find_boxes(crops.cells, counts, boxes)
            self._threads.lead(_convolve_all, maps, boxes, self._weights, self._plans)
            _read_codes(maps, self._coded_shapes, crops.cells, crops.own_features, counts, codes)
        return codes
