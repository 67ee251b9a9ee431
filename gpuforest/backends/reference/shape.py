"""The shape planes: what a frame's depth says about its surfaces.

Depth is averaged in small square cells. A flat surface is linear in inverse depth, so each cell's tangent
plane is a least-squares fit to the inverse depth of the cells around it. A lattice of cells then elects the
largest plane and finds the up direction. Nothing is random, so a steady scene gives steady planes.
"""

from typing import Any

import numpy as np

from gpuforest.backends import shape
from gpuforest.backends.frames import Frames
from gpuforest.backends.layout import PLANE_ZERO
from gpuforest.backends.shape import Optics
from gpuforest.core.arrays import Array
from gpuforest.core.limits import FAR, MAX_RESPONSE

_ONE = np.float32(1)


def _dot(a: Any, b: Any) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def _rays(optics: Optics, column: Any, row: Any, side: int) -> tuple[Any, Any]:
    """The x and y of the rays through the middles of squares of `side` pixels."""
    middle = np.float32((side - 1) / 2)
    x = (np.asarray(column * side).astype(np.float32) + middle - optics.centre_x) * optics.pixel_angle
    y = (np.asarray(row * side).astype(np.float32) + middle - optics.centre_y) * optics.pixel_angle
    return x, y


def _slopes(sums: list[Any], ridge: Any) -> tuple[Any, Any, Any]:
    """The r = level + across × i + down × j that fits best, from sums of 1, i, j, ii, ij, jj, r, ir, jr."""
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


def _plane(level: Any, across: Any, down: Any, ray: tuple[Any, Any], depth: Any) -> list[Any]:
    """The normal, towards the camera, and the offset of a plane.

    On it, `depth` over the depth is `level` along `ray`, and grows by `across` and `down` with a ray's
    x and y.
    """
    forward = level - across * ray[0] - down * ray[1]
    length = np.sqrt(across * across + down * down + forward * forward)
    return [-across / length, -down / length, -forward / length, depth / length]


def _tangent_planes(depth: Array, inverse: Array, optics: Optics, spacing: int) -> list[Array]:
    n_rows, n_columns = depth.shape
    margin = shape.TAPS * spacing
    padded = np.pad(inverse, margin)
    tap_angle = np.float32(spacing * optics.cell) * optics.pixel_angle
    sums = [np.zeros(depth.shape, np.float32) for _ in range(9)]
    for j in range(-shape.TAPS, shape.TAPS + 1):
        for i in range(-shape.TAPS, shape.TAPS + 1):
            other = padded[margin + j * spacing :, margin + i * spacing :][:n_rows, :n_columns]
            change = other * depth - _ONE
            limit = shape.NOISE + np.float32(shape.STEEPEST * max(abs(i), abs(j))) * tap_angle
            is_near = (other > 0) & (np.abs(change) <= limit)
            terms = 1, i, j, i * i, i * j, j * j, change, change * np.float32(i), change * np.float32(j)
            for total, term in zip(sums, terms, strict=True):
                total += np.where(is_near, term, 0).astype(np.float32)
    sums[0] = np.maximum(sums[0], _ONE)
    level, across, down = _slopes(sums, np.float32(shape.RIDGE))
    row, column = np.indices(depth.shape)
    return _plane(
        level + _ONE, across / tap_angle, down / tap_angle, _rays(optics, column, row, optics.cell), depth
    )


def fit_cells(depth: Array, optics: Optics) -> Array:
    """(N_FIELDS, rows, columns) float32, from one frame. Only DEPTH means anything in an empty cell."""
    readings = np.where(depth == FAR, 0, depth).astype(np.int64)
    readings = np.pad(readings, [(0, -size % optics.cell) for size in depth.shape])
    blocks = readings.reshape(-1, optics.cell, readings.shape[1] // optics.cell, optics.cell)
    total = blocks.sum(axis=(1, 3)).astype(np.float32)
    count = (blocks > 0).sum(axis=(1, 3)).astype(np.float32)
    mean = total / np.maximum(count, _ONE)
    inverse = count / np.maximum(total, _ONE)
    with np.errstate(invalid="ignore"):  # an empty cell's normal may have no length
        fine = _tangent_planes(mean, inverse, optics, 1)
        wide = _tangent_planes(mean, inverse, optics, shape.WIDE_SPACING)
    return np.stack([mean, *fine[:2], *wide])


def _points(optics: Optics, column: Any, row: Any, side: int, depth: Array) -> list[Array]:
    x, y = _rays(optics, column, row, side)
    return [x * depth, y * depth, depth]


def _largest_plane(lattice: Array, column: Array, row: Array, optics: Optics) -> Array:
    """The proposal with the most inliers, fitted to them again and again; or zeros if it has too few."""
    depth = lattice[shape.DEPTH]
    points = _points(optics, column, row, optics.cell, depth)
    tangents = lattice[shape.NORMAL_X :]

    def inliers(plane: Array, share: np.float32) -> Array:
        is_close = np.abs(_dot(plane, points) + plane[3]) <= share * depth
        return (depth > 0) & is_close & (_dot(plane, tangents) >= shape.SAME_NORMAL)

    proposers = np.arange(0, len(depth), shape.PROPOSAL_STEP)
    counts = [inliers(tangents[:, k], shape.PROPOSAL_SHARE).sum() * (depth[k] > 0) for k in proposers]
    if max(counts) < shape.FEWEST_INLIERS:
        return np.zeros(4, np.float32)
    best = proposers[np.argmax(counts)]
    plane = tangents[:, best]
    cell_angle = np.float64(np.float32(optics.cell) * optics.pixel_angle)
    corner_x, corner_y = map(np.float64, _rays(optics, 0, 0, optics.cell))
    for refit in range(shape.N_REFITS, 0, -1):
        taken = inliers(plane, shape.REFIT_SHARE * np.float32(refit))
        if 2 * taken.sum() < shape.FEWEST_INLIERS:
            break
        i, j = column[taken], row[taken]
        r = np.rint(np.minimum(depth[best] / depth[taken], 256) * shape.INVERSE_SCALE).astype(np.int64)
        terms = np.ones_like(i), i, j, i * i, i * j, j * j, r, i * r, j * r
        level, across, down = _slopes([np.float64(term.sum()) for term in terms], shape.RIDGE)
        scaled_depth = np.float64(depth[best] * shape.INVERSE_SCALE)
        fitted = _plane(level, across / cell_angle, down / cell_angle, (corner_x, corner_y), scaled_depth)
        plane = np.array(fitted, np.float32)
    return plane


def _up_direction(lattice: Array, largest: Array) -> Array:
    """The axis that the normals are nearest to parallel or perpendicular to. With no plane, the camera's."""
    up = largest[:3] if -largest[1] >= shape.LEVEL_ENOUGH else np.array([0, -1, 0], np.float32)
    normals = lattice[shape.NORMAL_X : shape.OFFSET, lattice[shape.DEPTH] > 0]
    for _ in range(shape.UP_STEPS if largest[3] else 0):
        cosines = _dot(up, normals)
        signs = (np.abs(cosines) >= shape.PARALLEL).astype(np.int64) - (
            np.abs(cosines) <= shape.PERPENDICULAR
        )
        pulls = (np.rint(normals * cosines * shape.UP_SCALE).astype(np.int64) * signs).sum(axis=1)
        up = up + pulls.astype(np.float32) / (np.float32(int(np.count_nonzero(signs)) or 1) * shape.UP_SCALE)
        up = up / np.sqrt(_dot(up, up))
    return up


def find_scene(cells: Array, optics: Optics) -> Array:
    """(N_SCENE_FIELDS,) float32. The floor lies across the up direction, beneath nearly all of the frame."""
    _, n_rows, n_columns = cells.shape
    down, across = np.indices((shape.LATTICE_ROWS, shape.LATTICE_COLUMNS)).reshape(2, -1)
    row = (2 * down + 1) * n_rows // (2 * shape.LATTICE_ROWS)
    column = (2 * across + 1) * n_columns // (2 * shape.LATTICE_COLUMNS)
    largest = _largest_plane(cells[:, row, column], column, row, optics)
    up = _up_direction(cells[:, row, column], largest)
    row, column = np.nonzero(cells[shape.DEPTH])
    heights = np.rint(_dot(up, _points(optics, column, row, optics.cell, cells[shape.DEPTH, row, column])))
    limit = 1 << shape.HEIGHT_BITS - 1
    floor = np.sort(np.clip(heights, -limit, limit - 1))[len(heights) // shape.FLOOR_SHARE] if len(row) else 0
    return np.array([*largest, *up, -floor], np.float32)


def _in_plane(values: Any) -> Array:
    return np.clip(np.rint(values), -MAX_RESPONSE, MAX_RESPONSE - 1) + PLANE_ZERO


def heights(scene: Array, optics: Optics, x: Any, y: Any, depth: Array) -> Array:
    """HEIGHT_PLANES at pixels of a whole frame. After the first axis of `scene`, arguments broadcast."""
    points = _points(optics, x, y, 1, depth.astype(np.float32))
    above_largest = _dot(scene, points) + np.where(scene[3], scene[3], shape.NO_PLANE)
    return _in_plane([above_largest, _dot(scene[4:], points) + scene[7]])


def cell_planes(cells: Array, scene: Array) -> Array:
    """CELL_PLANES of each cell, with FAR in one that is empty."""
    cosines = cells[shape.FINE_X], cells[shape.FINE_Y], _dot(scene[4:], cells[shape.NORMAL_X :])
    return np.where(cells[shape.DEPTH], _in_plane(np.array(cosines) * shape.NORMAL_SCALE), FAR)


def fit_stored_frame(frames: Frames, number: int, maps: Array, scene: Array) -> None:
    depth = frames.whole_depth(number)
    optics = Optics.of(depth.shape[0], depth.shape[1], frames.cameras["focal_px"].item(number))
    cells = fit_cells(depth, optics)
    scene[:] = find_scene(cells, optics)
    column, row = frames.corners[number] // optics.cell
    whole = np.pad(cell_planes(cells, scene), ((0, 0), (0, 1), (0, 1)), constant_values=FAR)
    maps[:] = whole[:, row : row + maps.shape[1], column : column + maps.shape[2]]


def shape_planes(depth: Array, optics: Optics) -> Array:
    """(len(SHAPE_PLANES), H, W) uint16, from one frame."""
    cells = fit_cells(depth, optics)
    scene = find_scene(cells, optics)
    y, x = np.indices(depth.shape)
    own = cells[:, y // optics.cell, x // optics.cell]
    points = _points(optics, x, y, 1, depth.astype(np.float32))
    relief = _in_plane(_dot(own[shape.NORMAL_X :], points) + own[shape.OFFSET])
    normal_x, normal_y, up_angle = cell_planes(own, scene)
    planes = normal_x, normal_y, relief, *heights(scene, optics, x, y, depth), up_angle
    return np.where((depth == 0) | (depth == FAR), FAR, planes).astype(np.uint16)
