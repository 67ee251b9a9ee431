"""Turns an ideal view into what a depth camera reports."""

from typing import NamedTuple

import numpy as np

from gpuforest.backends.cpu.compiling import cached_njit
from gpuforest.body.parts import UNLABELLED
from gpuforest.body.simulation.randomness import TILE, FrameRandom, noise_tile
from gpuforest.body.simulation.raster import Canvas

#: One disparity level of a first-generation Kinect, in 1/m: steps of 11 mm at 2 m and 46 mm at 4 m.
KINECT_STEP = 0.00285
#: Ranges of the step in Kinect steps, and how common each is. Finer ones stand for newer cameras.
STEPS = {(0.85, 1.15): 0.75, (0.15, 0.85): 0.25}
NOISE_STEPS = (0.12, 0.42)
RAGGED_PX = (0.25, 0.60)
#: Matching windows spread a near surface over its surroundings, so limbs look this much thicker.
BLOOM_M = (0.001, 0.013)
BASELINE_M = (0.03, 0.09)
SHADOWED_SHARE = {"none": 0.35, "room": 0.85}
#: The frames that have holes, and their threshold on unit noise: 2 loses 2.3% of the pixels, 3.2 almost none.
HOLED_SHARE = {"none": 0.25, "room": 0.8}
HOLE_LEVEL = {"none": (2.0, 3.2), "room": (1.8, 3.2)}
RANGE_M = (7.0, 10.0)
#: Surfaces closer together than this melt into each other at their edge.
MELT_M = (0.04, 0.30)
#: How many pixels the melting reaches, and how common each is.
MELT_PX = {1: 0.3, 2: 0.45, 3: 0.25}
_NEAREST_M = 0.4
_LARGEST_NOISE = 5.0  # in standard deviations, over a whole tile
_FINE_GRAIN_PX = 1.3
_HOLE_GRAIN_PX = 3.0
_REFERENCE_FOCAL_PX = 285.0


class Sensor(NamedTuple):
    """One camera's faults. Inverse depths are in 1/m."""

    step: float
    noise: float
    ragged_px: float
    melt_m: float
    melt_px: int
    baseline_m: float  #: from camera to projector, signed; 0 casts no shadows
    hole_level: float
    edge_loss: float  #: how far the hole threshold falls at an edge or on a surface seen edge-on
    range_m: float
    bloom_m: float


def draw_sensor(rng: FrameRandom, scene: str) -> Sensor:
    """A random sensor. Frames with the background removed have fewer gaps, as a tracker's output does."""
    step = KINECT_STEP * rng.within(rng.pick(STEPS))
    holed = rng.happens(HOLED_SHARE[scene])
    return Sensor(
        step=step,
        noise=KINECT_STEP * rng.within(NOISE_STEPS),
        ragged_px=rng.within(RAGGED_PX),
        melt_m=rng.within(MELT_M),
        melt_px=rng.pick(MELT_PX),
        baseline_m=rng.happens(SHADOWED_SHARE[scene]) * rng.choice((-1, 1)) * rng.within(BASELINE_M),
        hole_level=rng.within(HOLE_LEVEL[scene]) if holed else 4.0,
        edge_loss=rng.within((0.5, 1.8)),
        range_m=rng.within(RANGE_M),
        bloom_m=rng.within(BLOOM_M),
    )


@cached_njit(nogil=True)
def _cast_shadows(inv_depth: np.ndarray, shift_px_m: float) -> None:
    """Clears what the projector cannot light. It sees a pixel `shift_px_m * inv_depth` columns along."""
    height, width = inv_depth.shape
    for row in range(height):
        reached = -1e9
        for step in range(width):
            column = step if shift_px_m > 0 else width - 1 - step
            if inv_depth[row, column] > 0:
                lit_at = step + abs(shift_px_m) * inv_depth[row, column]
                if lit_at < reached:
                    inv_depth[row, column] = 0
                else:
                    reached = lit_at


@cached_njit(nogil=True)
def _occupied_box(inv_depth: np.ndarray, margin: int) -> tuple[int, int, int, int]:
    """Top, bottom, left and right of all that was drawn. A person alone leaves most of a frame empty."""
    height, width = inv_depth.shape
    top = height
    bottom = 0
    used = np.zeros(width, np.bool_)
    for row in range(height):
        count = 0
        for column in range(width):
            drawn = inv_depth[row, column] > 0
            used[column] |= drawn
            count += drawn
        if count:
            top, bottom = min(top, row), row + 1
    left, right = int(used.argmax()), width - int(used[::-1].argmax())
    return (
        max(top - margin, 0),
        min(bottom + margin, height),
        max(left - margin, 0),
        min(right + margin, width),
    )


@cached_njit(nogil=True, error_model="numpy")
def _measure(
    ideal: tuple[np.ndarray, np.ndarray],
    sensor: Sensor,
    tiles: tuple[np.ndarray, np.ndarray],
    corner: tuple[int, int],
    depth_mm: np.ndarray,
    labels: np.ndarray,
) -> None:
    """Fill (H, W) `depth_mm` and `labels` from `ideal` inverse depth and parts, with the sensor's faults."""
    inv_depth, parts = ideal
    fine, coarse = tiles
    height, width = inv_depth.shape
    wrap = TILE - 1
    far_away = TILE // 3
    top, bottom, left, right = _occupied_box(inv_depth, int(_LARGEST_NOISE * sensor.ragged_px) + 2)
    for row in range(top, bottom):
        # Distant rows of one tile serve as independent fields.
        across = fine[(corner[0] + row) & wrap]
        down = fine[(corner[0] + row + far_away) & wrap]
        error = fine[(corner[0] + row + 2 * far_away) & wrap]
        blotch = coarse[(corner[0] + row) & wrap]
        for column in range(left, right):
            cell = (corner[1] + column) & wrap
            # Reading a neighbour in place of the pixel frays edges, and keeps depth and label together.
            x = min(max(int(column + 0.5 + sensor.ragged_px * across[cell]), 1), width - 2)
            y = min(max(int(row + 0.5 + sensor.ragged_px * down[cell]), 1), height - 2)
            centre = inv_depth[y, x]
            if centre * sensor.range_m < 1 or centre * _NEAREST_M > 1:
                continue
            tolerance = sensor.melt_m * centre * centre
            total = 2.0 * centre
            count = 2
            at_edge = False
            for gap in range(1, sensor.melt_px + 1):
                west, east = inv_depth[y, max(x - gap, 0)], inv_depth[y, min(x + gap, width - 1)]
                north, south = inv_depth[max(y - gap, 0), x], inv_depth[min(y + gap, height - 1), x]
                for value in (west, east, north, south):
                    if value > 0 and abs(value - centre) < tolerance:
                        total += value
                        count += 1
                    elif gap == 1:
                        at_edge = True
            if blotch[cell] + (sensor.edge_loss if at_edge else 0.0) > sensor.hole_level:
                continue
            level = int((total / count + sensor.noise * error[cell]) / sensor.step + 0.5)
            depth_mm[row, column] = int(1000 / (level * sensor.step) + 0.5)
            labels[row, column] = parts[y, x]


def sense(rng: FrameRandom, sensor: Sensor, canvas: Canvas) -> tuple[np.ndarray, np.ndarray]:
    """Depth in millimetres (H, W) uint16 and labels (H, W) uint8. Shadows are cut out of `canvas`."""
    focal_px = canvas.camera.focal_px
    if sensor.baseline_m:
        _cast_shadows(canvas.inv_depth, sensor.baseline_m * focal_px)
    # The faults have a fixed angular size, so they span more pixels in a larger frame.
    zoom = max(round(focal_px / _REFERENCE_FOCAL_PX), 1)
    tiles = (noise_tile(_FINE_GRAIN_PX * zoom), noise_tile(_HOLE_GRAIN_PX * zoom))
    sensor = sensor._replace(ragged_px=sensor.ragged_px * zoom)
    depth_mm = np.zeros(canvas.parts.shape, dtype=np.uint16)
    labels = np.full(canvas.parts.shape, UNLABELLED, dtype=np.uint8)
    _measure((canvas.inv_depth, canvas.parts), sensor, tiles, rng.tile_corner(), depth_mm, labels)
    return depth_mm, labels
