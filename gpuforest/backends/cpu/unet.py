"""The U-Net's crops, and its memory. `backends/unet.py` describes them."""

import threading
from typing import Any

import numpy as np

from gpuforest.backends import unet
from gpuforest.backends.bodies import NO_PERSON
from gpuforest.backends.cpu.compiling import LANES, inlined, kernel
from gpuforest.backends.cpu.convolution import MAP, PLAN, choose_terms, convolve_all, map_steps
from gpuforest.backends.cpu.threads import Threads
from gpuforest.backends.cpu.vectors import load, store
from gpuforest.backends.exchange import new_aligned
from gpuforest.backends.unet import CELL_BITS, CROP_CELLS, PATCH_SIDE, Crops
from gpuforest.core.arrays import Array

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
            for shape in shapes:
                first, pitch, width = map_steps(shape)
                row = cells[zone, i, 0] * shape.side // CROP_CELLS
                column = cells[zone, i, 1] * shape.side // CROP_CELLS
                for k in range(0, width, LANES):
                    store(code, at + k, load(maps[zone], first + row * pitch + column * width + k))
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
    """A zone's maps lie one after another."""

    def __init__(self, layers: tuple[Array, ...], threads: Threads) -> None:
        self._threads = threads
        self._local = threading.local()
        self._code_length = unet.code_length(layers)
        sides = np.array(unet.MAP_SIDES)
        widths = np.array([unet.N_CHANNELS, *(layer.shape[1] for layer in layers)])
        self._starts = np.cumsum([0, *(np.square(sides + 2) * widths)])
        self._longest_row = ((sides + 2) * widths).max()
        shapes = np.rec.fromarrays([self._starts[:-1], sides, widths], MAP)
        self._coded_shapes = np.array(shapes[[*unet.CODED_MAPS]], MAP)
        self._plans = plans = np.zeros(len(layers), PLAN)
        sources, plans["stride"], added = np.transpose(unet.CONVOLUTIONS)
        plans["source"] = shapes[sources]
        plans["added"] = shapes[added]
        plans["target"] = shapes[1:]
        plans["margin"] = _margins()[1:]
        weights = [*map(choose_terms, plans, layers)]
        firsts = np.cumsum([0, *map(len, weights)])
        plans["first_weight"] = firsts[:-1]
        self._weights = new_aligned((firsts[-1],), np.float32)
        np.concatenate(weights, out=self._weights)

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
            rows = new_aligned((self._threads.total, self._longest_row), np.float32)
            self._threads.lead(convolve_all, maps, boxes, self._weights, self._plans, rows)
            _read_codes(maps, self._coded_shapes, crops.cells, crops.own_features, counts, codes)
        return codes
