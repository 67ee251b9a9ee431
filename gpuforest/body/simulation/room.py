"""A random room around a person who stands at the origin."""

import math

import numpy as np

from gpuforest.body.parts import BACKGROUND, JOINT_NAMES
from gpuforest.body.simulation.furniture import PIECES, SEATS
from gpuforest.body.simulation.meshes import Mesh
from gpuforest.body.simulation.randomness import FrameRandom
from gpuforest.body.simulation.rendering import Canvas
from gpuforest.body.simulation.skeleton import turn

CEILING_M = (2.45, 3.4)
#: How far each wall stands beyond the person and the camera, and how common each range is.
WALL_GAPS_M = {(0.1, 0.8): 0.3, (0.8, 2.5): 0.5, (2.5, 5.0): 0.2}
PIECE_COUNT = (5, 18)
AGAINST_WALL_SHARE = 0.45
#: Rooms in which a low piece stands between the camera and the person.
OCCLUDED_SHARE = 0.25
_OCCLUDERS = ("table", "chair", "office_chair", "carton", "sofa", "heap")
_PERSONAL_SPACE_M = 0.35
_CAMERA_SPACE_M = 0.7
_BUTTOCKS_BELOW_HIPS_M = 0.12
_SEAT_HALF_WIDTH_M = (0.19, 0.26)

_UP = np.array((0.0, 1.0, 0.0))
_HIP = JOINT_NAMES.index("left_hip")
_PIECE_SHARES = {name: piece.share for name, piece in PIECES.items()}


def _draw_solid(canvas: Canvas, vertices_m: np.ndarray, mesh: Mesh, label: int) -> None:
    canvas.draw_mesh(vertices_m, mesh[1], np.full(len(mesh[1]), label, dtype=np.uint8))


def draw_seat(rng: FrameRandom, canvas: Canvas, joints_m: np.ndarray, label: int) -> None:
    """Puts something under a sitting person. Outside a room it is a stool, the most a tracker leaves."""
    mesh = rng.choice(SEATS) if label == BACKGROUND else SEATS[0]
    half_m = rng.within(_SEAT_HALF_WIDTH_M)
    height_m = max(joints_m[_HIP, 1] - _BUTTOCKS_BELOW_HIPS_M, 0.05)
    _draw_solid(canvas, mesh[0] * (half_m, height_m, half_m), mesh, label)


def _draw_walls(rng: FrameRandom, canvas: Canvas, joints_m: np.ndarray) -> list[tuple[float, float]]:
    """Draws the floor, the ceiling and four walls; returns each wall's bearing in degrees and distance."""
    inside_m = np.vstack([joints_m, canvas.viewpoint.position_m])
    canvas.draw_plane(_UP, 0.0, BACKGROUND)
    canvas.draw_plane(_UP, max(rng.within(CEILING_M), inside_m[:, 1].max() + 0.2), BACKGROUND)
    first_deg = rng.within((0.0, 90.0))
    walls = []
    for bearing_deg in (first_deg, first_deg + 90, first_deg + 180, first_deg + 270):
        normal = turn(bearing_deg)[:, 2]
        distance_m = float((inside_m @ normal).max()) + 0.15 + rng.within(rng.pick(WALL_GAPS_M))
        canvas.draw_plane(normal, distance_m, BACKGROUND)
        walls.append((bearing_deg, distance_m))
    return walls


def gap_m(point_m: np.ndarray, centre_m: np.ndarray, facing: np.ndarray, size_m: tuple[float, ...]) -> float:
    """The distance over the floor from a point to a piece's footprint."""
    x, _, z = ((point_m - centre_m) @ facing).tolist()
    return math.hypot(max(abs(x) - size_m[0], 0.0), max(abs(z) - size_m[2], 0.0))


def draw_room(rng: FrameRandom, canvas: Canvas, joints_m: np.ndarray) -> None:
    """Draws a room and its clutter as background, around the body with these joints (J, 3)."""
    walls = _draw_walls(rng, canvas, joints_m)
    viewpoint = canvas.viewpoint
    eye_m = viewpoint.position_m * (1, 0, 1)
    distance_m = math.hypot(*eye_m)
    towards_person_deg = math.degrees(math.atan2(-eye_m[0], -eye_m[2]))
    half_view_deg = math.degrees(math.atan(viewpoint.camera.width / 2 / viewpoint.camera.fx))
    in_view = [wall for wall in walls if math.cos(math.radians(wall[0] - towards_person_deg)) > -0.3]
    occluded = rng.happens(OCCLUDED_SHARE)

    for index in range(rng.randint(*PIECE_COUNT)):
        occluder = occluded and index == 0
        piece = PIECES[rng.choice(_OCCLUDERS) if occluder else rng.pick(_PIECE_SHARES)]
        size_m = (
            rng.within(piece.width_m) / 2,
            rng.within(piece.height_m),
            rng.within(piece.depth_m) / 2,
        )
        facing = turn(rng.within((0.0, 360.0)))
        if occluder:
            away_m = distance_m - _PERSONAL_SPACE_M - max(size_m[::2]) - rng.within((0.0, 0.6))
            centre_m = eye_m + turn(towards_person_deg + rng.spread(6.0))[:, 2] * away_m
        elif piece.raised_m[0] or rng.happens(AGAINST_WALL_SHARE):
            bearing_deg, wall_m = rng.choice(in_view)
            facing = turn(bearing_deg + 180)
            centre_m = facing @ (rng.spread(1.6), 0.0, size_m[2] - wall_m)
        else:
            bearing_deg = towards_person_deg + rng.within((-1.2, 1.2)) * half_view_deg
            centre_m = eye_m + turn(bearing_deg)[:, 2] * rng.within((distance_m / 2, distance_m + 2.5))
        # A tall piece on the line of sight would leave nothing of the person to learn from.
        sight_line = (0.0,) if size_m[1] + piece.raised_m[1] < 1.0 or occluder else (0.0, 0.2, 0.4, 0.6, 0.8)
        if gap_m(eye_m, centre_m, facing, size_m) < _CAMERA_SPACE_M or any(
            gap_m(eye_m * share, centre_m, facing, size_m) < _PERSONAL_SPACE_M for share in sight_line
        ):
            continue
        centre_m[1] = rng.within(piece.raised_m)
        _draw_solid(canvas, (piece.mesh[0] * size_m) @ facing.T + centre_m, piece.mesh, BACKGROUND)
