"""The kernels of the shape planes, which `reference/shape.py` explains. Each takes one frame.

`optics` is an Optics as a plain tuple. `cells` is (N_FIELDS, rows, columns + LANES) float32, and `inverse`
the cells' inverse depths inside a margin of zeros, so that whole vectors can be read and written. They may be
for only the part of a frame that has readings, whose first cell is at the (column, row) `origin`.
"""

from typing import Any

import numpy as np

from gpuforest.backends import shape
from gpuforest.backends.cpu.compiling import LANES, inlined, kernel
from gpuforest.backends.cpu.probing import in_plane
from gpuforest.backends.cpu.shuffles import gather_words
from gpuforest.backends.cpu.vectors import (
    lane_numbers,
    lanes_of,
    load,
    mask_bits,
    maximum,
    square_root,
    store,
    where,
)
from gpuforest.backends.layout import PLANE_ZERO
from gpuforest.backends.shape import DEPTH, FINE_X, FINE_Y, NORMAL_X, NORMAL_Y, NORMAL_Z, OFFSET, TAPS
from gpuforest.core.arrays import Array
from gpuforest.core.limits import FAR, MAX_RESPONSE

MARGIN = TAPS * shape.WIDE_SPACING
_CELL_SLOTS = tuple(map(shape.SHAPE_PLANES.index, shape.CELL_PLANES))
_HEIGHT_SLOTS = tuple(map(shape.SHAPE_PLANES.index, shape.HEIGHT_PLANES))
_RELIEF_SLOT = shape.SHAPE_PLANES.index("relief")
_ZERO = np.float32(0)
_ONE = np.float32(1)


@inlined
def ray(place: int, side: int, centre: Any, pixel_angle: Any) -> Any:
    """The x or y of the ray through the middle of a square of `side` pixels."""
    return (np.float32(place * side) + np.float32((side - 1) / 2) - centre) * pixel_angle


@inlined
def slopes(sums: Any, ridge: Any) -> tuple[Any, Any, Any]:
    """Of scalars or of vectors."""
    n, i, j, ii, ij, jj, r, ir, jr = sums
    spread_i = ii - i * i / n + ridge
    spread_j = jj - j * j / n + ridge
    shared = ij - i * j / n
    with_i = ir - i * r / n
    with_j = jr - j * r / n
    determinant = spread_i * spread_j - shared * shared
    across = (spread_j * with_i - shared * with_j) / determinant
    down = (spread_i * with_j - shared * with_i) / determinant
    return (r - across * i - down * j) / n, across, down


@kernel
def average_cells(
    depth: Array, left: int, top: int, side: int, cells: Array, inverse: Array, sums: Array
) -> None:
    """`depth` begins `left` and `top` pixels into the first cell.

    `sums` is scratch space for the total and the count of each column of pixels that the cells cover.
    """
    height, width = depth.shape
    _, n_rows, pitch = cells.shape
    totals, counts = sums[0], sums[1]
    own_totals, own_counts = totals[left:], counts[left:]
    for row in range(n_rows):
        for x in range(width):
            own_totals[x] = own_counts[x] = 0
        for y in range(max(row * side - top, 0), min((row + 1) * side - top, height)):
            line = depth[y]
            for x in range(width):
                is_reading = np.int32((line[x] != 0) & (line[x] != FAR))
                own_totals[x] += is_reading * np.int32(line[x])
                own_counts[x] += is_reading
        for column in range(0, pitch - LANES, LANES):
            starts = (lane_numbers() + column) * side
            total = count = lanes_of(0, np.int32)
            for x in range(side):
                total += gather_words(totals, x, starts)
                count += gather_words(counts, x, starts)
            mean = lanes_of(total, np.float32) / lanes_of(maximum(count, 1), np.float32)
            store(cells, (DEPTH * n_rows + row) * pitch + column, mean)
            at = (row + MARGIN) * inverse.shape[1] + column + MARGIN
            store(inverse, at, lanes_of(count, np.float32) / lanes_of(maximum(total, 1), np.float32))


@inlined
def _tangent_planes(
    inverse: Array, depth: Any, row: int, column: int, optics: Any, origin: Any, spacing: int
) -> Any:
    """Of a vector of cells."""
    side, pixel_angle, centre_x, centre_y = optics
    tap_angle = np.float32(spacing * side) * pixel_angle
    zero = lanes_of(_ZERO, np.float32)
    one = lanes_of(_ONE, np.float32)
    n = s_i = s_j = s_ii = s_ij = s_jj = s_r = s_ir = s_jr = zero
    for j in range(-TAPS, TAPS + 1):
        start = (row + MARGIN + j * spacing) * inverse.shape[1] + column + MARGIN
        for i in range(-TAPS, TAPS + 1):
            other = load(inverse, start + i * spacing)
            change = other * depth - one
            limit = shape.NOISE + np.float32(shape.STEEPEST * max(abs(i), abs(j))) * tap_angle
            is_near = (other > zero) & (change >= -limit) & (zero - change >= -limit)
            taken = where(is_near, one, zero)
            change = where(is_near, change, zero)
            n += taken
            s_i += taken * i
            s_j += taken * j
            s_ii += taken * (i * i)
            s_ij += taken * (i * j)
            s_jj += taken * (j * j)
            s_r += change
            s_ir += change * i
            s_jr += change * j
    level, across, down = slopes(
        (where(n > zero, n, one), s_i, s_j, s_ii, s_ij, s_jj, s_r, s_ir, s_jr), shape.RIDGE
    )
    across = across / tap_angle
    down = down / tap_angle
    left = lanes_of((lane_numbers() + (origin[0] + column)) * side, np.float32)
    ray_x = (left + np.float32((side - 1) / 2) - centre_x) * pixel_angle
    forward = level + one - across * ray_x - down * ray(origin[1] + row, side, centre_y, pixel_angle)
    length = square_root(across * across + down * down + forward * forward)
    return (zero - across) / length, (zero - down) / length, (zero - forward) / length, depth / length


@kernel
def fit_cells(cells: Array, inverse: Array, optics: Any, origin: Any, top: int, bottom: int) -> None:
    _, n_rows, pitch = cells.shape
    field = n_rows * pitch
    for row in range(top, bottom):
        for column in range(0, pitch - LANES, LANES):
            at = row * pitch + column
            depth = load(cells, DEPTH * field + at)
            if mask_bits(depth > _ZERO):
                fine = _tangent_planes(inverse, depth, row, column, optics, origin, 1)
                wide = _tangent_planes(inverse, depth, row, column, optics, origin, shape.WIDE_SPACING)
                store(cells, FINE_X * field + at, fine[0])
                store(cells, FINE_Y * field + at, fine[1])
                store(cells, NORMAL_X * field + at, wide[0])
                store(cells, NORMAL_Y * field + at, wide[1])
                store(cells, NORMAL_Z * field + at, wide[2])
                store(cells, OFFSET * field + at, wide[3])


@kernel
def write_cell_planes(cells: Array, scene: Array, maps: Array) -> None:
    """CELL_PLANES into (planes, rows, columns + LANES) `maps`."""
    field = cells.shape[1] * cells.shape[2]
    for row in range(cells.shape[1]):
        for at in range(row * cells.shape[2], (row + 1) * cells.shape[2] - LANES, LANES):
            has_reading = load(cells, DEPTH * field + at) > _ZERO
            cosine = (
                load(cells, NORMAL_X * field + at) * scene[4]
                + load(cells, NORMAL_Y * field + at) * scene[5]
                + load(cells, NORMAL_Z * field + at) * scene[6]
            )
            cosines = load(cells, FINE_X * field + at), load(cells, FINE_Y * field + at), cosine
            for plane in range(len(cosines)):
                values = in_plane(cosines[plane] * shape.NORMAL_SCALE)
                store(maps, plane * field + at, where(has_reading, values, FAR))


@inlined
def _spread(cells: Array, columns: Array, out: Array) -> None:
    """A row of cells' values, for each pixel."""
    for x in range(len(columns)):
        out[x] = cells[np.uint32(columns[x])]


@inlined
def _where_read(value: Any, reading: int) -> Any:
    return np.uint16(value) if (reading != 0) & (reading != FAR) else np.uint16(FAR)


@inlined
def _height(plane: Any, ray_x: Any, ray_y: Any, reading: int) -> int:
    z = np.float32(reading)
    height = plane[0] * (ray_x * z) + plane[1] * (ray_y * z) + plane[2] * z + plane[3]
    steps = min(max(np.rint(height), np.float32(-MAX_RESPONSE)), np.float32(MAX_RESPONSE - 1))
    return _where_read(np.int32(steps) + np.int32(PLANE_ZERO), reading)


@kernel
def write_planes(
    depth: Array,
    fitted: Any,
    optics: Any,
    slots: Array,
    planes: Array,
    scratch: Any,
    top: int,
    bottom: int,
) -> None:
    """For rows of cells, from the cells, their maps and the scene. `scratch` is from `scratch_for`."""
    cells, maps, scene = fitted
    side, pixel_angle, centre_x, centre_y = optics
    columns, spread, rays_x, tangents = scratch
    height, width = depth.shape
    for x in range(width):
        rays_x[x] = ray(x, 1, centre_x, pixel_angle)
    largest = scene[0], scene[1], scene[2], scene[3] if scene[3] else shape.NO_PLANE
    floor = scene[4], scene[5], scene[6], scene[7]
    for row in range(top, bottom):
        rows = range(row * side, min((row + 1) * side, height))
        for number in range(len(_CELL_SLOTS)):
            slot = slots[_CELL_SLOTS[number]]
            if slot >= 0:
                _spread(maps[number, row], columns, spread)
                for y in rows:
                    line = depth[y]
                    out = planes[slot, y]
                    for x in range(width):
                        out[x] = _where_read(spread[x], line[x])
        for number in range(len(_HEIGHT_SLOTS)):
            slot = slots[_HEIGHT_SLOTS[number]]
            if slot >= 0:
                plane = floor if number else largest
                for y in rows:
                    line = depth[y]
                    out = planes[slot, y]
                    ray_y = ray(y, 1, centre_y, pixel_angle)
                    for x in range(width):
                        out[x] = _height(plane, rays_x[x], ray_y, line[x])
        slot = slots[_RELIEF_SLOT]
        if slot >= 0:
            for field in range(len(tangents)):
                _spread(cells[NORMAL_X + field, row], columns, tangents[field])
            for y in rows:
                line = depth[y]
                out = planes[slot, y]
                ray_y = ray(y, 1, centre_y, pixel_angle)
                for x in range(width):
                    tangent = tangents[0, x], tangents[1, x], tangents[2, x], tangents[3, x]
                    out[x] = _height(tangent, rays_x[x], ray_y, line[x])


def scratch_for(width: int, side: int) -> tuple[Array, ...]:
    """For a row of pixels: each one's column of cells, a map's value, its ray's x, and its tangent plane."""
    columns = np.arange(width, dtype=np.int32) // side
    return columns, np.empty(width, np.uint16), np.empty(width, np.float32), np.empty((4, width), np.float32)
