"""A cluttered room in front of a camera that stands over the origin and looks along z."""

import math
from collections.abc import Sequence

import numpy as np

from gpuforest.body.parts import BACKGROUND
from gpuforest.body.simulation.clutter import (
    FURNITURE,
    draw_chairs_around,
    draw_piece,
    draw_thing,
    piece_size_m,
    surface_label,
)
from gpuforest.body.simulation.randomness import FrameRandom
from gpuforest.body.simulation.raster import Canvas
from gpuforest.body.simulation.room import CEILING_M, WALL_GAPS_M, gap_m
from gpuforest.body.simulation.skeleton import turn
from gpuforest.body.simulation.viewpoint import Camera

FOCAL_RATIO = (0.62, 1.1)
#: Ranges of a camera's height and of its tilt downwards in degrees, and how common each mounting is.
MOUNTINGS = {
    ((0.5, 1.1), (-10.0, 8.0)): 0.22,
    ((1.0, 1.7), (-3.0, 24.0)): 0.42,
    ((1.8, 3.0), (12.0, 42.0)): 0.26,
    ((2.3, 3.3), (42.0, 70.0)): 0.03,
    ((1.1, 1.7), (24.0, 55.0)): 0.07,
}
#: Ranges of the number of pieces, and how common each is.
PIECE_COUNTS = {(0, 3): 0.1, (4, 14): 0.4, (15, 32): 0.5}
_AGAINST_WALL_SHARE = 0.45
_PERSONAL_SPACE_M = 0.25
_CAMERA_SPACE_M = 0.45
_TABLETOP_TILT_DEG = 24.0
_UP = np.array((0.0, 1.0, 0.0))
_PIECE_SHARES = {name: piece.share for name, piece in FURNITURE.items()}


def mounted_camera(
    size: tuple[int, int], focal_px: float, height_m: float, pitch_deg: float, roll_deg: float
) -> Camera:
    axes = (turn(0.0, pitch_deg, roll_deg) * (-1, -1, 1)).T
    return Camera(*size, focal_px, _UP * height_m, np.ascontiguousarray(axes))


def draw_mounted_camera(rng: FrameRandom, size: tuple[int, int]) -> Camera:
    heights_m, pitches_deg = rng.pick(MOUNTINGS)
    focal_px = round(rng.central(FOCAL_RATIO) * max(size), 2)
    return mounted_camera(size, focal_px, rng.within(heights_m), rng.within(pitches_deg), rng.spread(2.5))


def place_in_view(rng: FrameRandom, camera: Camera, distance_m: float, spread: float = 1.05) -> np.ndarray:
    """A point on the floor, this far ahead. At a `spread` of 1 it may lie anywhere across the view."""
    depth_m = max(float(camera.to_camera(np.array((0.0, 1.0, distance_m)))[2]), 0.3)
    return np.array(
        (rng.within((-spread, spread)) * depth_m * camera.width / 2 / camera.focal_px, 0.0, distance_m)
    )


def _draw_walls(rng: FrameRandom, canvas: Canvas, inside_m: np.ndarray) -> list[tuple[float, float]]:
    """Draws the floor, the ceiling and four walls; returns the bearing and distance of those in view."""
    canvas.draw_plane(_UP, 0.0, BACKGROUND)
    canvas.draw_plane(_UP, max(rng.within(CEILING_M), inside_m[:, 1].max() + 0.2), BACKGROUND)
    first_deg = rng.choice((rng.spread(5.0), rng.within((0.0, 90.0)), rng.within((0.0, 90.0))))
    walls = []
    for bearing_deg in (first_deg, first_deg + 90, first_deg + 180, first_deg + 270):
        normal = turn(bearing_deg)[:, 2]
        distance_m = float((inside_m @ normal).max()) + 0.12 + rng.within(rng.pick(WALL_GAPS_M))
        canvas.draw_plane(normal, distance_m, surface_label(rng))
        if normal[2] > -0.3:
            walls.append((bearing_deg, distance_m))
    return walls


def draw_interior(
    rng: FrameRandom, canvas: Canvas, taken_m: Sequence[np.ndarray], in_the_way: bool = True
) -> None:
    """Draws a room that holds the (3,) points `taken_m`, and leaves them free.

    Tall pieces seldom hide those points. Unless things may be `in_the_way`, no piece does.
    """
    camera = canvas.camera
    inside_m = np.vstack([camera.position_m, (0.0, 0.0, rng.within((0.8, 3.0))), *taken_m])
    walls = _draw_walls(rng, canvas, inside_m)
    farthest_m = min(max(distance_m for _, distance_m in walls), 7.0)
    origin_m = np.zeros(3)
    looks_at_a_table = (
        -camera.axes[2, 1] > math.sin(math.radians(_TABLETOP_TILT_DEG)) and camera.position_m[1] < 1.75
    )
    if looks_at_a_table and in_the_way and not taken_m:
        size_m = (rng.within((0.4, 0.9)), rng.within((0.6, 0.85)), rng.within((0.35, 0.6)))
        at_m = np.array((0.0, 0.0, size_m[2] + 0.35))
        draw_piece(rng, canvas, "counter", size_m, turn(rng.spread(12.0)), at_m)
    for _ in range(rng.randint(*rng.pick(PIECE_COUNTS))):
        name = rng.pick(_PIECE_SHARES)
        size_m = piece_size_m(rng, name)
        raised_m = rng.within(FURNITURE[name].raised_m)
        bearing_deg, wall_m = rng.choice(walls)
        facing = turn(bearing_deg + 180)
        at_m = place_in_view(rng, camera, rng.within((0.8, max(farthest_m, 2.0))), 1.2)
        if rng.happens(0.85 if raised_m else _AGAINST_WALL_SHARE):
            at_m -= facing[:, 2] * (at_m @ facing[:, 2] + wall_m - size_m[2])
        else:
            facing = facing @ turn(rng.choice((0.0, 90.0, 180.0, rng.within((0.0, 360.0)))))
        may_hide = in_the_way and (size_m[1] + raised_m < 1.1 or rng.happens(0.15))
        sight_line = (1.0,) if may_hide else (1.0, 0.85, 0.7, 0.55, 0.4, 0.25)
        if gap_m(origin_m, at_m, facing, size_m) > _CAMERA_SPACE_M and all(
            gap_m(point_m * share, at_m, facing, size_m) > _PERSONAL_SPACE_M
            for point_m in taken_m
            for share in sight_line
        ):
            draw_piece(rng, canvas, name, size_m, facing, at_m + _UP * raised_m)
            if name == "table" and size_m[1] > 0.6 and rng.happens(0.6):
                draw_chairs_around(rng, canvas, size_m, facing, at_m)
    for _ in range(rng.randint(0, 4) * in_the_way):
        at_m = place_in_view(rng, camera, rng.within((1.0, 5.0)))
        draw_thing(rng, canvas, (0.1, 0.5), turn(rng.within((0.0, 360.0))), at_m)
