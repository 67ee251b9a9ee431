"""Which pixels a stroke of the brush covers, and which a click of the fill does."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy import ndimage

from gpuforest.core import surfaces
from gpuforest.core.arrays import Array
from gpuforest.core.camera import Camera
from gpuforest.core.frame import Frame
from gpuforest.data.cameras.intrinsics import assumed_camera
from gpuforest.data.depth.units import depth_in, readings_of
from gpuforest.models.labelling.pictures import as_picture

Point = tuple[float, float]  # x and y, where the first pixel spans 0 to 1

_SMOOTHING_ANGLE = 1 / 260  # radians; 2 pixels of a Kinect's, which hides its steps
_CREASE_DEGREES = 10, 40  # the sharpest bend that the fill crosses, at the least and the most reach
_TURN_DEGREES = 15, 180  # how far the surface may turn from where it was clicked
_EVEN_PERCENT = 20, 80  # of a picture's pixels, the evenest, over which the fill spreads
_SHADE_SPREADS = (
    0.3,
    1.7,
)  # how far a colour may lie from the one that was clicked, in the picture's deviations
_EVEN_SLOPE = 0.5  # levels a pixel, which is no edge in any picture
_SMOOTHING_SHARE = 1 / 260  # of a picture's longer side
_RIM_SHARE = surfaces.FILL.share  # of its depth, by which a pixel at the rim may lie off the surface


def brush(shape: tuple[int, ...], points: Sequence[Point], radius: float) -> Array:
    """(H, W) bool: the pixels whose middles lie within `radius` of the line through the points."""
    covered = np.zeros(shape, bool)
    for start, end in pairwise(np.array([points[0], *points])):
        left, top = np.clip(np.minimum(start, end) - radius, 0, shape[::-1]).astype(int)
        right, bottom = np.clip(np.maximum(start, end) + radius + 1, 0, shape[::-1]).astype(int)
        x = np.arange(left, right) + 0.5 - start[0]
        y = np.arange(top, bottom)[:, None] + 0.5 - start[1]
        across, down = end - start
        along = np.clip((x * across + y * down) / max(across**2 + down**2, 1e-9), 0, 1)
        covered[top:bottom, left:right] |= (x - along * across) ** 2 + (y - along * down) ** 2 <= radius**2
    for x, y in np.floor(points).astype(int):  # the finest brush could otherwise fall between middles
        if 0 <= y < shape[0] and 0 <= x < shape[1]:
            covered[y, x] = True
    return covered


def fill(frame: Frame, point: Point, reach: float) -> Array:
    """(H, W) bool: the surface under the point, or its patch of one colour in a frame with no depth.

    `reach` is from 0, for a flat face alone, to 1, for all that no sharp edge parts from it.
    """
    height, width = frame.shape
    row = int(np.floor(point[1]))
    column = int(np.floor(point[0]))
    if not (0 <= row < height and 0 <= column < width and readings_of(frame)[row, column]):
        return np.zeros(frame.shape, bool)
    if frame.depth is None:
        return _patch(as_picture(frame.images), (row, column), reach)
    return _surface(depth_in(frame), frame.camera or assumed_camera(frame.shape), (row, column), reach)


def _between(ends: tuple[float, float], share: float) -> float:
    return ends[0] + (ends[1] - ends[0]) * share


def _piece_at(allowed: Array, seed: tuple[int, int]) -> Array:
    pieces = ndimage.label(allowed)[0]
    return (pieces == pieces[seed]) & allowed


def _patch(picture: Array, seed: tuple[int, int], reach: float) -> Array:
    """Spreads up to edges, and then takes in the rim. Both limits follow the picture's own contrast."""
    sigma = max(max(picture.shape) * _SMOOTHING_SHARE, 1.5)
    smooth = ndimage.gaussian_filter(np.atleast_3d(picture).astype(np.float32), (sigma, sigma, 0))
    slope = np.hypot(*(ndimage.correlate1d(smooth, (-0.5, 0, 0.5), axis) for axis in (0, 1))).max(axis=2)
    is_even = slope <= max(np.percentile(slope, _between(_EVEN_PERCENT, reach)), _EVEN_SLOPE)
    tolerance = _between(_SHADE_SPREADS, reach) * smooth.std(axis=(0, 1)).max()
    is_alike = np.abs(smooth - smooth[seed]).max(axis=2) <= tolerance
    rim_px = round(3 * sigma)
    clicked = np.zeros_like(is_even)
    clicked[seed] = True
    core = _piece_at(is_alike & (is_even | ndimage.maximum_filter(clicked, rim_px)), seed)
    return _piece_at(is_alike & ndimage.maximum_filter(core, 2 * rim_px + 1), seed)


def _surface(depth: Array, camera: Camera, seed: tuple[int, int], reach: float) -> Array:
    """Spreads over smooth pixels, and then takes in the rim, where smoothing has blurred the normals.

    It works in inverse depth, in which a flat surface is a linear function of the pixel's place.
    """
    sigma = max(camera.fx * _SMOOTHING_ANGLE, 1)
    valid = depth > 0
    inverse = valid / np.maximum(depth, 1).astype(np.float32)
    weight = ndimage.gaussian_filter(valid.astype(np.float32), sigma)
    smooth = ndimage.gaussian_filter(inverse, sigma) / np.maximum(weight, 1e-6)
    down, across = (ndimage.correlate1d(smooth, (-0.5, 0, 0.5), axis) for axis in (0, 1))
    y, x = np.indices(depth.shape).astype(np.float32)
    ray_x, ray_y = camera.rays(x, y)
    normal_x = across * camera.fx
    normal_y = down * camera.fy
    normals: Array = np.stack([normal_x, normal_y, smooth - normal_x * ray_x - normal_y * ray_y])
    normals /= np.maximum(np.linalg.norm(normals, axis=0), 1e-12)

    bend = _bend_degrees(normals, round(2 * sigma))
    rim_px = 4 * sigma
    distance = np.hypot(y - seed[0], x - seed[1])
    noise = np.percentile(bend[valid & (distance <= 4 * rim_px)], 25)  # far surfaces are rougher
    is_smooth = valid & (bend <= _between(_CREASE_DEGREES, reach) + min(noise, _CREASE_DEGREES[0]))
    is_smooth &= np.abs(smooth - inverse) <= 2 * _RIM_SHARE * inverse  # smoothing turns a step into a slope

    def lies_on(rows: Array, columns: Array) -> Array:
        """Whether each pixel is on the tangent plane of the pixel that `rows` and `columns` give for it."""
        at = rows, columns
        expected = smooth[at] + across[at] * (x - columns) + down[at] * (y - rows)
        return valid & (np.abs(expected - inverse) <= _RIM_SHARE * inverse)

    # A click on the rim starts from the nearest smooth pixel at about its own depth.
    is_near = np.abs(inverse - inverse[seed]) <= 4 * _RIM_SHARE * inverse[seed]
    starts = is_smooth & is_near & (distance <= rim_px)
    if not starts.any():
        return _piece_at(is_near & (distance <= rim_px), seed)
    row, column = divmod(int(np.where(starts, distance, np.inf).argmin()), depth.shape[1])
    facing = normals[:, starts].mean(axis=1)
    turn = np.radians(_between(_TURN_DEGREES, reach**2) + noise)
    is_facing = np.tensordot(facing / np.linalg.norm(facing), normals, 1) >= np.cos(min(turn, np.pi))
    is_facing[row, column] = True
    core = _piece_at(is_smooth & is_facing, (row, column))
    gap, nearest = ndimage.distance_transform_edt(~core, return_indices=True)
    return _piece_at(core | ((gap <= rim_px) & lies_on(*nearest)), (row, column))


def _bend_degrees(normals: Array, step: int) -> Array:
    """The larger angle between the normals `step` pixels to either side, across or down."""
    padded = np.pad(normals, ((0, 0), (step, step), (step, step)), "edge")
    before = slice(None, -2 * step)
    after = slice(2 * step, None)
    middle = slice(step, -step)
    across = (padded[:, middle, before] * padded[:, middle, after]).sum(axis=0)
    down = (padded[:, before, middle] * padded[:, after, middle]).sum(axis=0)
    return np.degrees(np.arccos(np.clip(np.minimum(across, down), -1, 1)))
