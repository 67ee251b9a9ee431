"""A frame's largest plane, up direction and floor, which `reference/shape.py` explains.

`lattice` is float32, with a column for each of the lattice's cells. Its rows are the cell's point, its
tangent plane, and its column and row.
"""

from typing import Any

import numpy as np

from gpuforest.backends import shape
from gpuforest.backends.cpu.compiling import LANES, inlined, kernel
from gpuforest.backends.cpu.shape import ray, slopes
from gpuforest.backends.shape import DEPTH, LATTICE_COLUMNS, LATTICE_ROWS, NORMAL_X
from gpuforest.core.arrays import Array

_X, _Y, _Z, _NX, _NY, _NZ, _OFFSET, _COLUMN, _ROW = range(9)
LATTICE_SHAPE = 9, LATTICE_ROWS * LATTICE_COLUMNS
_ZERO = np.float32(0)


@inlined
def _fill_lattice(cells: Array, optics: Any, origin: Any, whole: Any, lattice: Array) -> None:
    side, pixel_angle, centre_x, centre_y = optics
    for k in range(lattice.shape[1]):
        row = (2 * (k // LATTICE_COLUMNS) + 1) * whole[1] // (2 * LATTICE_ROWS)
        column = (2 * (k % LATTICE_COLUMNS) + 1) * whole[0] // (2 * LATTICE_COLUMNS)
        down = row - origin[1]
        across = column - origin[0]
        if 0 <= down < cells.shape[1] and 0 <= across < cells.shape[2] - LANES:
            depth = cells[DEPTH, down, across]
            lattice[_X, k] = ray(column, side, centre_x, pixel_angle) * depth
            lattice[_Y, k] = ray(row, side, centre_y, pixel_angle) * depth
            lattice[_Z, k] = depth
            for i in range(4):
                lattice[_NX + i, k] = cells[NORMAL_X + i, down, across]
            lattice[_COLUMN, k] = column
            lattice[_ROW, k] = row


@inlined
def _cosine(axis: Any, lattice: Array, k: int) -> Any:
    return axis[0] * lattice[_NX, k] + axis[1] * lattice[_NY, k] + axis[2] * lattice[_NZ, k]


@inlined
def _is_inlier(plane: Any, share: Any, lattice: Array, k: int) -> bool:
    depth = lattice[_Z, k]
    height = plane[0] * lattice[_X, k] + plane[1] * lattice[_Y, k] + plane[2] * depth + plane[3]
    return (depth > 0) & (abs(height) <= share * depth) & (_cosine(plane, lattice, k) >= shape.SAME_NORMAL)


@inlined
def _tangent(lattice: Array, k: int) -> Any:
    return lattice[_NX, k], lattice[_NY, k], lattice[_NZ, k], lattice[_OFFSET, k]


@inlined
def _largest_plane(lattice: Array, optics: Any) -> Any:
    side, pixel_angle, centre_x, centre_y = optics
    best = most = 0
    for proposer in range(0, lattice.shape[1], shape.PROPOSAL_STEP):
        plane = _tangent(lattice, proposer)
        count = 0
        for k in range(lattice.shape[1] if lattice[_Z, proposer] else 0):
            count += _is_inlier(plane, shape.PROPOSAL_SHARE, lattice, k)
        if count > most:
            best = proposer
            most = count
    if most < shape.FEWEST_INLIERS:
        return _ZERO, _ZERO, _ZERO, _ZERO
    plane = _tangent(lattice, best)
    cell_angle = np.float64(np.float32(side) * pixel_angle)
    for refit in range(shape.N_REFITS, 0, -1):
        n = s_i = s_j = s_ii = s_ij = s_jj = s_r = s_ir = s_jr = 0.0  # whole numbers, which sum exactly
        for k in range(lattice.shape[1]):
            if _is_inlier(plane, shape.REFIT_SHARE * np.float32(refit), lattice, k):
                i, j = np.float64(lattice[_COLUMN, k]), np.float64(lattice[_ROW, k])
                r = np.float64(
                    np.rint(min(lattice[_Z, best] / lattice[_Z, k], np.float32(256)) * shape.INVERSE_SCALE)
                )
                n += 1
                s_i += i
                s_j += j
                s_ii += i * i
                s_ij += i * j
                s_jj += j * j
                s_r += r
                s_ir += i * r
                s_jr += j * r
        if 2 * n < shape.FEWEST_INLIERS:
            break
        level, across, down = slopes((n, s_i, s_j, s_ii, s_ij, s_jj, s_r, s_ir, s_jr), shape.RIDGE)
        across /= cell_angle
        down /= cell_angle
        forward = (
            level - across * ray(0, side, centre_x, pixel_angle) - down * ray(0, side, centre_y, pixel_angle)
        )
        length = np.sqrt(across * across + down * down + forward * forward)
        offset = np.float32(lattice[_Z, best] * shape.INVERSE_SCALE / length)
        plane = (
            np.float32(-across / length),
            np.float32(-down / length),
            np.float32(-forward / length),
            offset,
        )
    return plane


@inlined
def _up_direction(lattice: Array, largest: Any) -> Any:
    up = largest[:3] if -largest[1] >= shape.LEVEL_ENOUGH else (_ZERO, np.float32(-1), _ZERO)
    for _ in range(shape.UP_STEPS if largest[3] else 0):
        count = pull_x = pull_y = pull_z = 0
        for k in range(lattice.shape[1]):
            cosine = _cosine(up, lattice, k)
            sign = np.int64(abs(cosine) >= shape.PARALLEL) - np.int64(abs(cosine) <= shape.PERPENDICULAR)
            sign *= lattice[_Z, k] > 0
            count += sign != 0
            pull_x += sign * np.int32(np.rint(lattice[_NX, k] * cosine * shape.UP_SCALE))
            pull_y += sign * np.int32(np.rint(lattice[_NY, k] * cosine * shape.UP_SCALE))
            pull_z += sign * np.int32(np.rint(lattice[_NZ, k] * cosine * shape.UP_SCALE))
        scale = np.float32(max(count, 1)) * shape.UP_SCALE
        x = up[0] + np.float32(pull_x) / scale
        y = up[1] + np.float32(pull_y) / scale
        z = up[2] + np.float32(pull_z) / scale
        length = np.sqrt(x * x + y * y + z * z)
        up = x / length, y / length, z / length
    return up


@inlined
def _floor(cells: Array, optics: Any, origin: Any, up: Any, heights: Array) -> int:
    """The height that one cell in FLOOR_SHARE lies below, found a bit at a time."""
    side, pixel_angle, centre_x, centre_y = optics
    limit = 1 << shape.HEIGHT_BITS - 1
    count = 0
    for row in range(cells.shape[1]):
        ray_y = ray(origin[1] + row, side, centre_y, pixel_angle)
        for column in range(cells.shape[2] - LANES):
            z = cells[DEPTH, row, column]
            if z:
                ray_x = ray(origin[0] + column, side, centre_x, pixel_angle)
                height = up[0] * (ray_x * z) + up[1] * (ray_y * z) + up[2] * z
                heights[count] = min(max(np.rint(height), -limit), limit - 1)
                count += 1
    floor = -limit
    for bit in range(shape.HEIGHT_BITS - 1, -1, -1):
        tried = np.int32(floor + (1 << bit))
        n_below = np.int32(0)
        for i in range(count):
            n_below = np.int32(n_below + np.int32(heights[i] < tried))
        if n_below <= count // shape.FLOOR_SHARE:
            floor += 1 << bit
    return floor if count else 0


@kernel
def find_scene(
    cells: Array, optics: Any, origin: Any, whole: Any, lattice: Array, heights: Array, scene: Array
) -> None:
    """`whole` is the columns and rows of all the frame's cells.

    `lattice`, of zeros, and `heights`, an int32 for each cell, are scratch space.
    """
    _fill_lattice(cells, optics, origin, whole, lattice)
    largest = _largest_plane(lattice, optics)
    up = _up_direction(lattice, largest)
    for i in range(4):
        scene[i] = largest[i]
    for i in range(3):
        scene[4 + i] = up[i]
    scene[7] = -_floor(cells, optics, origin, up, heights)
