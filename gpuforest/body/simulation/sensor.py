"""Turns an ideal view into what a depth camera reports, with the artefacts of its software."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter

from gpuforest.backends.cpu.compiling import cached_njit
from gpuforest.body.parts import BACKGROUND, JOINT_NAMES, UNLABELLED
from gpuforest.body.simulation.randomness import TILE, FrameRandom, noise_tile
from gpuforest.body.simulation.rendering import Canvas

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
    focal_px = canvas.camera.fx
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


#: Half of the frames whose holes are filled in are rounded to such steps, as when depth is kept in 8 bits.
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


def wobble(rng: FrameRandom, canvas: Canvas, spread_px: float) -> None:
    """Bends every outline at random, so that straight edges are no sign of furniture."""
    shape = canvas.parts.shape
    grain_px = rng.choice((3.0, _WARP_GRAIN_PX))
    spread_px *= shape[1] / _REFERENCE_WIDTH_PX * np.sqrt(grain_px / _WARP_GRAIN_PX)
    rows, columns = (
        np.rint(places + spread_px * _blotches(rng, shape, grain_px)).astype(int).clip(0, size - 1)
        for places, size in zip(np.indices(shape), shape, strict=True)
    )
    canvas.inv_depth[:] = canvas.inv_depth[rows, columns]
    canvas.parts[:] = canvas.parts[rows, columns]


def _lose_patches(rng: FrameRandom, depth_mm: np.ndarray, labels: np.ndarray) -> None:
    """Ragged holes in the room, which are commoner far away."""
    risk = _blotches(rng, depth_mm.shape, _WARP_GRAIN_PX) + _blotches(rng, depth_mm.shape, _PATCH_GRAIN_PX)
    risk += _blotches(rng, depth_mm.shape, 1.3) / 3 + depth_mm * np.float32(rng.within((0.0, 0.0004)))
    depth_mm[(risk > rng.within((1.5, 3.2))) & (labels == BACKGROUND)] = 0


def record(
    rng: FrameRandom, sensor: Sensor, canvas: Canvas, unreadable: int, filled_share: float
) -> tuple[np.ndarray, np.ndarray]:
    """As `sense`. Surfaces with the label `unreadable` give no reading."""
    _roughen(rng, canvas)
    width = canvas.camera.width
    if rng.happens(filled_share):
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


RESIDUE_SHARE = 0.75
#: How far from a foot the floor survives.
REACH_M = (0.05, 0.125)
#: Elsewhere, whatever lies this close to the floor is removed with it, toes and soles included.
SHAVED_M = (0.0, 0.06)
#: Trackers segment a coarser image than they report, so the residue comes in square blocks.
BLOCKS_ACROSS = {80: 0.7, 160: 0.3}
#: Feet are longer than they are wide, and so is the patch around each.
_ELONGATION = 1.5
_UNEVENNESS = 0.16
_FEET = [JOINT_NAMES.index("left_foot"), JOINT_NAMES.index("right_foot")]
_UP = np.array((0.0, 1.0, 0.0))


@cached_njit(nogil=True, error_model="numpy")
def _lay_blocks(
    ideal: tuple[np.ndarray, np.ndarray],
    floor: np.ndarray,
    feet: np.ndarray,
    rays: tuple[np.ndarray, np.ndarray],
    reach_m: float,
    shaved_ratio: float,
    block: int,
    noise: np.ndarray,
) -> None:
    """Draw the floor in blocks within `reach_m` of `feet` (2, 3), and erase what is near it elsewhere.

    `ideal` is (H, W) inverse depth and labels, changed in place. A point is erased if its inverse depth times
    `shaved_ratio` is under the floor's on the same ray. `rays` go through the middles of the blocks' columns
    and rows.
    """
    inv_depth, parts = ideal
    height, width = inv_depth.shape
    for top in range(0, height, block):
        for left in range(0, width, block):
            column, row = left + (block - 1) / 2, top + (block - 1) / 2
            middle = floor[0] * column + floor[1] * row + floor[2]
            if middle <= 0:
                continue
            x = rays[0][left // block] / middle
            y = rays[1][top // block] / middle
            limit = reach_m * (1 + _UNEVENNESS * noise[(top // block * 37 + left // block) % len(noise)])
            kept = False
            for foot in range(len(feet)):
                dx, dy, dz = x - feet[foot, 0], y - feet[foot, 1], (1 / middle - feet[foot, 2]) / _ELONGATION
                kept |= dx * dx + dy * dy + dz * dz < limit * limit
            for v in range(top, min(top + block, height)):
                for u in range(left, min(left + block, width)):
                    value = floor[0] * u + floor[1] * v + floor[2]
                    if kept and value > inv_depth[v, u]:
                        inv_depth[v, u] = value
                        parts[v, u] = UNLABELLED
                    elif not kept and value > inv_depth[v, u] * shaved_ratio:
                        inv_depth[v, u] = 0
                        parts[v, u] = UNLABELLED


def draw_floor_residue(rng: FrameRandom, canvas: Canvas, joints_m: np.ndarray) -> None:
    """Adds floor near the feet of most frames. It has depth but no label: it is context, not a foot."""
    if not rng.happens(RESIDUE_SHARE):
        return
    viewpoint = canvas.viewpoint
    reach_m = rng.within(REACH_M)
    shaved_ratio = 1 - rng.within(SHAVED_M) / viewpoint.position_m[1]
    camera = canvas.camera
    block = max(camera.width // rng.pick(BLOCKS_ACROSS), 1)
    columns, rows = (np.arange(0, side, block) + (block - 1) / 2 for side in (camera.width, camera.height))
    _lay_blocks(
        (canvas.inv_depth, canvas.parts),
        viewpoint.plane(_UP, 0.0),
        viewpoint.to_camera(joints_m[_FEET]),
        camera.rays(columns, rows),
        reach_m,
        shaved_ratio,
        block,
        noise_tile(0.0)[rng.randrange(TILE)],
    )
