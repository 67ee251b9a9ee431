"""What a room's frames go through besides the sensor: warp, holes, dead margins, filters and clipping."""

import numpy as np
from scipy.ndimage import uniform_filter

from gpuforest.body.parts import BACKGROUND
from gpuforest.body.simulation.randomness import TILE, FrameRandom, noise_tile
from gpuforest.body.simulation.raster import Canvas
from gpuforest.body.simulation.sensor import Sensor, sense

#: The frames whose holes have been filled in, which also smears their edges.
FILLED_SHARE = 0.22
#: The steps to which half of those are then rounded, as when depth is kept in 8 bits.
ROUNDING_MM = (10, 45)
#: The frames in which all beyond some depth is cut away.
CLIPPED_SHARE = 0.08
MARGIN_SHARE = 0.5
#: A sensor's slow error, in 1/m. It makes distant walls wavy.
WARP = (0.0, 0.0022)
UNEVEN_SHARE = 0.4
UNEVEN_M = (0.004, 0.025)
PATCHY_SHARE = 0.45
_WARP_GRAIN_PX = 7.0
_PATCH_GRAIN_PX = 16.0
_REFERENCE_WIDTH_PX = 320


def _blotches(rng: FrameRandom, shape: tuple[int, ...], grain_px: float) -> np.ndarray:
    """Smooth noise of unit variance, whose grain has the same angle at any frame size."""
    rows, columns = (
        (np.arange(size) * _REFERENCE_WIDTH_PX // shape[1] + first) % TILE
        for size, first in zip(shape, rng.tile_corner(), strict=True)
    )
    return noise_tile(grain_px).take(rows, axis=0).take(columns, axis=1)


def _roughen(rng: FrameRandom, canvas: Canvas) -> None:
    """Warps the whole view, and makes patches of the room uneven, as cloth, papers and leaves are."""
    inv_depth = canvas.inv_depth
    patches = _blotches(rng, inv_depth.shape, _PATCH_GRAIN_PX)
    error = _blotches(rng, inv_depth.shape, _WARP_GRAIN_PX) * np.float32(rng.within(WARP))
    if rng.happens(UNEVEN_SHARE):
        is_uneven = (patches > rng.within((0.0, 1.2))) & (canvas.parts == BACKGROUND)
        bumps_m = _blotches(rng, inv_depth.shape, rng.choice((3.0, _WARP_GRAIN_PX))) * is_uneven
        error += bumps_m * np.float32(rng.within(UNEVEN_M)) * np.minimum(inv_depth * inv_depth, 1)
    inv_depth += error * (inv_depth > 0)


def _lose_patches(rng: FrameRandom, depth_mm: np.ndarray, labels: np.ndarray) -> None:
    """Ragged holes in the room, which are commoner far away."""
    risk = _blotches(rng, depth_mm.shape, _WARP_GRAIN_PX) + _blotches(rng, depth_mm.shape, _PATCH_GRAIN_PX)
    risk += _blotches(rng, depth_mm.shape, 1.3) / 3 + depth_mm * np.float32(rng.within((0.0, 0.0004)))
    depth_mm[(risk > rng.within((1.5, 3.2))) & (labels == BACKGROUND)] = 0


def record(
    rng: FrameRandom, sensor: Sensor, canvas: Canvas, unreadable: int
) -> tuple[np.ndarray, np.ndarray]:
    """As `sense`. Surfaces with the label `unreadable` give no reading."""
    _roughen(rng, canvas)
    width = canvas.camera.width
    if rng.happens(FILLED_SHARE):
        depth_mm, labels = sense(rng, sensor._replace(baseline_m=0.0, hole_level=99.0, range_m=60.0), canvas)
        blurred = uniform_filter(
            depth_mm, max(rng.choice((1, 3, 3, 5)) * width // _REFERENCE_WIDTH_PX, 1), np.float32
        )
        step_mm = rng.choice((1, rng.randint(*ROUNDING_MM)))
        return (np.rint(blurred / step_mm) * step_mm * (depth_mm > 0)).astype(np.uint16), labels
    depth_mm, labels = sense(rng, sensor, canvas)
    depth_mm[labels == unreadable] = 0
    if rng.happens(PATCHY_SHARE):
        _lose_patches(rng, depth_mm, labels)
    if rng.happens(CLIPPED_SHARE) and depth_mm.any():
        depth_mm[depth_mm > rng.within((1.0, 1.5)) * np.median(depth_mm[depth_mm > 0])] = 0
    if rng.happens(MARGIN_SHARE):
        top, left, right = (round(rng.within((0.0, 0.07)) ** 2 / 0.07 * width) for _ in range(3))
        depth_mm[:top] = 0
        depth_mm[:, :left] = 0
        depth_mm[:, width - right :] = 0
    return depth_mm, labels
