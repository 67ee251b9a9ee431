"""What a depth frame's geometry says about which of its sides is up.

Three things are usual in an upright view. Some surface faces up, as floors and tables do. Few surfaces are
neither level nor plumb. And things stand on what is below them, so depth leaps away above them and not below.
A wall that is seen at an angle can pass for a floor, so one view is evidence, and not proof.
"""

import numpy as np

from gpuforest.core.arrays import Array
from gpuforest.core.camera import Camera
from gpuforest.core.limits import FAR

LOOKS_TURNED = 2  # log odds

_LATTICE_FOCAL_PX = 45
_MOST_LATTICE_POINTS = 4000
_RENDERED_BACKGROUND = 1e9
_FLAT_BEND = 0.04  # as a share of the inverse depth
_LEAP = 1.16  # the ratio of two neighbours' depths at the edge of a thing
_FEW_LEAPS = 0.03  # as a share of the lattice
_FACING_UP = 0.96  # cosines to the way up
_SLANTED = 0.3, 0.9
# These weights make the scores about log odds in real and simulated rooms.
_SURFACES_WEIGHT = 7
_SLANT_WEIGHT = 3
_LEAPS_WEIGHT = 5

# The way up, for each quarter turn and each pitch of the camera. A steeper view looks the same any way up.
_PITCHES = np.radians(np.arange(-15, 46, 7.5))
_UPS = np.array(
    [
        (x * np.cos(p), y * np.cos(p), -np.sin(p))
        for x, y in ((0, -1), (1, 0), (0, 1), (-1, 0))
        for p in _PITCHES
    ],
    np.float32,
)


def lattice_of(depth: Array, camera: Camera) -> tuple[Array, Camera]:
    """float32 inverse depth about every 1.3°, in any unit and with NaN for no reading; and its camera."""
    step = max(round(camera.fx / _LATTICE_FOCAL_PX), round((depth.size / _MOST_LATTICE_POINTS) ** 0.5), 1)
    sample = depth[::step, ::step].astype(np.float32)
    is_reading = (sample > 0) & (sample != FAR) & (sample < _RENDERED_BACKGROUND)
    return 1 / np.where(is_reading, sample, np.float32("nan")), camera.subsampled(step)


def _normals(inverse: Array, camera: Camera) -> Array:
    """(3, N), towards the camera, where the surface is flat. On a plane, inverse depth is linear."""
    middle = inverse[1:-1, 1:-1]
    left, right, above, below = inverse[1:-1, :-2], inverse[1:-1, 2:], inverse[:-2, 1:-1], inverse[2:, 1:-1]
    bend = np.maximum(abs(left + right - 2 * middle), abs(above + below - 2 * middle))
    is_flat = bend < _FLAT_BEND * middle
    rows, columns = np.nonzero(is_flat)
    x, y = camera.rays(columns + 1, rows + 1)
    across = (right - left)[is_flat] * (camera.fx / 2)
    down = (below - above)[is_flat] * (camera.fy / 2)
    normals = -np.array([across, down, middle[is_flat] - across * x - down * y], np.float32)
    return normals / np.sqrt(np.square(normals).sum(axis=0))


def _leaps(first: Array, second: Array) -> float:
    """From −1 to 1: how much oftener the first of two neighbours is far behind the second than before it."""
    n_behind = np.count_nonzero(second > _LEAP * first)
    n_before = np.count_nonzero(first > _LEAP * second)
    return (n_behind - n_before) / (n_behind + n_before + _FEW_LEAPS * max(first.size, 1))


def uprightness(inverse: Array, camera: Camera) -> Array:
    """(4,) relative log odds that a lattice is upright after so many anticlockwise quarter turns."""
    normals = _normals(inverse, camera)
    count = max(normals.shape[1], inverse.size / 3)  # a lone body's few surfaces say little
    cosines = _UPS @ normals
    facing_up = np.count_nonzero(cosines > _FACING_UP, axis=1) / count
    np.abs(cosines, out=cosines)
    slanted = np.count_nonzero((cosines > _SLANTED[0]) & (cosines < _SLANTED[1]), axis=1) / count
    surfaces = (np.sqrt(facing_up) - _SLANT_WEIGHT * slanted).reshape(4, -1).max(axis=1)
    top = _leaps(inverse[:-1], inverse[1:])
    right = _leaps(inverse[:, 1:], inverse[:, :-1])
    return _SURFACES_WEIGHT * surfaces + _LEAPS_WEIGHT * np.array([top, right, -top, -right])
