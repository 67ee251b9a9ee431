"""Single raw frames of a cluttered room, with up to six people."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gpuforest.body.parts import BACKGROUND, JOINT_NAMES, UNLABELLED
from gpuforest.body.simulation.actors import (
    ACTIVITIES,
    PERSON_STEP,
    Actor,
    draw_activity_pose,
    draw_actor,
    draw_props,
    draw_thing_beside,
    dress,
    make_actor,
)
from gpuforest.body.simulation.furniture import (
    CLUTTERED_SHARES,
    FURNITURE,
    PLAIN_SHARES,
    UNREADABLE,
    draw_chairs_around,
    draw_piece,
    draw_thing,
    piece_size_m,
    surface_label,
)
from gpuforest.body.simulation.randomness import FrameRandom, Span
from gpuforest.body.simulation.rendering import Canvas, SimulatedFrame, Viewpoint, visible_joints
from gpuforest.body.simulation.room import CEILING_M, WALL_GAPS_M, gap_m
from gpuforest.body.simulation.sensor import draw_sensor, record, sense, wobble
from gpuforest.body.simulation.skeleton import turn
from gpuforest.core.camera import Camera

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
_OVERHEAD_TILT_DEG = 70.0  # past which the floor behind the camera is in view too
_UP = np.array((0.0, 1.0, 0.0))


def mounted_viewpoint(
    size: tuple[int, int], focal_px: float, height_m: float, pitch_deg: float, roll_deg: float
) -> Viewpoint:
    axes = (turn(0.0, pitch_deg, roll_deg) * (-1, -1, 1)).T
    return Viewpoint(Camera(*size, focal_px), _UP * height_m, np.ascontiguousarray(axes))


def draw_mounted_viewpoint(
    rng: FrameRandom, size: tuple[int, int], mountings: Mapping[tuple[Span, Span], float]
) -> Viewpoint:
    heights_m, pitches_deg = rng.pick(mountings)
    focal_px = round(rng.central(FOCAL_RATIO) * max(size), 2)
    return mounted_viewpoint(size, focal_px, rng.within(heights_m), rng.within(pitches_deg), rng.spread(2.5))


def _is_overhead(viewpoint: Viewpoint) -> bool:
    return bool(-viewpoint.axes[2, 1] > math.sin(math.radians(_OVERHEAD_TILT_DEG)))


def place_in_view(
    rng: FrameRandom, viewpoint: Viewpoint, distance_m: float, spread: float = 1.05
) -> np.ndarray:
    """A point on the floor, this far ahead. At a `spread` of 1 it may lie anywhere across the view.

    Under an overhead camera it lies anywhere in the view, whatever the distance.
    """
    camera = viewpoint.camera
    if _is_overhead(viewpoint):
        column, row = (side / 2 * (1 + rng.within((-spread, spread))) for side in camera.shape[::-1])
        ray = camera.points(np.array(column), np.array(row), 1.0) @ viewpoint.axes
        return (viewpoint.position_m + ray * (1.0 - viewpoint.position_m[1]) / ray[1]) * (1, 0, 1)
    depth_m = max(float(viewpoint.to_camera(np.array((0.0, 1.0, distance_m)))[2]), 0.3)
    return np.array((rng.within((-spread, spread)) * depth_m * camera.width / 2 / camera.fx, 0.0, distance_m))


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
    rng: FrameRandom,
    canvas: Canvas,
    taken_m: Sequence[np.ndarray],
    in_the_way: bool = True,
    pieces: Mapping[str, float] = PLAIN_SHARES,
) -> None:
    """Draws a room that holds the (3,) points `taken_m`, and leaves them free.

    Tall pieces seldom hide those points. Unless things may be `in_the_way`, no piece does.
    """
    viewpoint = canvas.viewpoint
    inside_m = np.vstack([viewpoint.position_m, (0.0, 0.0, rng.within((0.8, 3.0))), *taken_m])
    walls = _draw_walls(rng, canvas, inside_m)
    farthest_m = min(max(distance_m for _, distance_m in walls), 7.0)
    origin_m = np.zeros(3)
    looks_at_a_table = (
        -viewpoint.axes[2, 1] > math.sin(math.radians(_TABLETOP_TILT_DEG)) and viewpoint.position_m[1] < 1.75
    )
    if looks_at_a_table and in_the_way and not taken_m:
        size_m = (rng.within((0.4, 0.9)), rng.within((0.6, 0.85)), rng.within((0.35, 0.6)))
        at_m = np.array((0.0, 0.0, size_m[2] + 0.35))
        draw_piece(rng, canvas, "counter", size_m, turn(rng.spread(12.0)), at_m)
    for _ in range(rng.randint(*rng.pick(PIECE_COUNTS))):
        name = rng.pick(pieces)
        size_m = piece_size_m(rng, name)
        raised_m = rng.within(FURNITURE[name].raised_m)
        bearing_deg, wall_m = rng.choice(walls)
        facing = turn(bearing_deg + 180)
        at_m = place_in_view(rng, viewpoint, rng.within((0.8, max(farthest_m, 2.0))), 1.2)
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
        at_m = place_in_view(rng, viewpoint, rng.within((1.0, 5.0)))
        draw_thing(rng, canvas, (0.1, 0.5), turn(rng.within((0.0, 360.0))), at_m)


#: How many people a room holds, and how common each number is.
HEAD_COUNTS = {0: 0.2, 1: 0.2, 2: 0.22, 3: 0.17, 4: 0.11, 5: 0.06, 6: 0.04}
#: How far ahead of the camera they are, and how common each range is.
DISTANCES_M = {(0.6, 1.6): 0.17, (1.6, 3.6): 0.53, (3.6, 6.5): 0.30}
#: The people who stand close by the one before them, and how far from them.
COMPANION_SHARE = 0.35
COMPANION_M = (0.42, 0.8)
#: The frames in which a tracker has removed all but the people.
CUT_OUT_SHARE = 0.04
_LEAST_GAP_M = 0.42
_FACING_SHARE = 0.45
_PLACING_TRIES = 12
#: The people who need only be partly in view. The others' heads are.
_GLIMPSED_SHARE = 0.25


@dataclass(frozen=True)
class Scene:
    """A kind of room. Each table says how common its entries are."""

    mountings: Mapping[tuple[Span, Span], float]
    head_counts: Mapping[int, float]
    distances_m: Mapping[Span, float]
    activities: Mapping[str, float]
    pieces: Mapping[str, float]
    most_things_beside: int = 0  #: each person, and close enough to touch them
    has_furniture_in_the_way: bool = True
    filled_share: float = 0.22  #: of frames, whose holes have been filled in, which also smears their edges
    most_wobble_px: float = 0.0


CROWD = Scene(MOUNTINGS, HEAD_COUNTS, DISTANCES_M, ACTIVITIES, PLAIN_SHARES)
CROWDED_SCENES = {
    "crowd": CROWD,
    "ceiling": replace(
        CROWD,
        mountings={((2.4, 4.2), (86.0, 90.0)): 0.65, ((2.3, 3.8), (71.0, 86.0)): 0.35},
        activities={"gesture": 0.16, "idle": 0.2, "walk": 0.42, "carry": 0.1, "sit": 0.09, "bend": 0.03},
    ),
    "seated": Scene(
        mountings={((0.6, 1.3), (-5.0, 14.0)): 0.45, ((1.1, 1.9), (5.0, 35.0)): 0.55},
        head_counts={0: 0.1, 1: 0.5, 2: 0.3, 3: 0.1},
        distances_m={(0.7, 1.6): 0.4, (1.6, 3.2): 0.6},
        activities={"sit": 0.7, "sit_low": 0.08, "lie": 0.12, "lean": 0.05, "idle": 0.05},
        pieces=PLAIN_SHARES,
        most_things_beside=3,
        has_furniture_in_the_way=False,
    ),
    "clutter": replace(
        CROWD,
        head_counts={0: 0.55, 1: 0.25, 2: 0.15, 3: 0.05},
        pieces=CLUTTERED_SHARES,
        filled_share=0.5,
        most_wobble_px=2.0,
    ),
}

#: Gives a captured pose, or None if the built-in poses are to be used this time.
Captured = Callable[[FrameRandom], np.ndarray | None]
#: Gives a point on the floor where a person might be.
Placer = Callable[[FrameRandom], np.ndarray]


def _is_in_view(viewpoint: Viewpoint, at_m: np.ndarray, heights_m: Sequence[float]) -> bool:
    """Whether any of these heights over a point on the floor is about in the frame."""
    points_m = viewpoint.to_camera(at_m + np.outer(heights_m, (0, 1, 0)))
    if (points_m[:, 2] < 0.55).any():
        return False
    across, down = (viewpoint.camera.project(points_m) / (viewpoint.camera.width, viewpoint.camera.height)).T
    return bool(((abs(across - 0.5) < 0.55) & (abs(down - 0.5) < 0.48)).any())


def cast(
    rng: FrameRandom,
    viewpoint: Viewpoint,
    place: Placer,
    bloom_m: float,
    captured: Captured,
    turned_share: float,
    scene: Scene = CROWD,
) -> list[Actor]:
    """Some people in the camera's view, who keep out of each other."""
    actors: list[Actor] = []
    facing_share = 0 if _is_overhead(viewpoint) else _FACING_SHARE * min(1.25 * (1 - turned_share), 1)
    for _ in range(rng.pick(scene.head_counts)):
        intent = rng.pick(scene.activities)
        head_m = 1.1 if intent in ("sit", "sit_low", "lie") else 1.65
        heights_m = (0.8, head_m) if rng.happens(_GLIMPSED_SHARE) else (head_m,)
        for _ in range(_PLACING_TRIES):
            at_m = place(rng)
            faces = rng.happens(facing_share)
            heading_deg = 180 + rng.spread(18.0) if faces else rng.within((0.0, 360.0))
            if actors and rng.happens(COMPANION_SHARE):
                other = actors[-1]
                side = turn(rng.choice((-90.0, 90.0, rng.within((0.0, 360.0)))) + rng.spread(10.0))
                at_m = other.at_m * (1, 0, 1) + other.facing @ side[:, 2] * rng.within(COMPANION_M)
                if rng.happens(0.6):
                    heading_deg = math.degrees(math.atan2(*other.facing[::2, 2])) + rng.spread(15.0)
            is_free = all(math.dist(at_m[::2], other.at_m[::2]) >= _LEAST_GAP_M for other in actors)
            if is_free and _is_in_view(viewpoint, at_m, heights_m):
                figure = dress(rng)
                activity, pose = "gesture", captured(rng)
                if pose is None:
                    activity, pose = draw_activity_pose(rng, figure, intent)
                actors.append(make_actor(rng, figure, activity, pose, bloom_m, heading_deg, at_m))
                break
    return actors


def as_frame(
    canvas: Canvas, actors: Sequence[Actor], depth_mm: np.ndarray, labels: np.ndarray
) -> SimulatedFrame:
    """From the canvas that the actors were drawn on, and the depth and canvas labels that were recorded."""
    viewpoint = canvas.viewpoint
    number, part = np.divmod(np.arange(256, dtype=np.uint8), np.uint8(PERSON_STEP))
    part[number >= len(actors)] = BACKGROUND
    person = (number + 1) * (part != BACKGROUND)
    parts = np.where(depth_mm > 0, part.take(labels), np.uint8(UNLABELLED))
    joints_m = viewpoint.to_camera(
        np.array([actor.joints_m for actor in actors]).reshape(-1, len(JOINT_NAMES), 3)
    )
    visible = np.zeros(joints_m.shape[:2], bool)
    for i, actor in enumerate(actors):
        visible[i] = visible_joints(canvas, joints_m[i], actor.body.stature_m, person == i + 1)
    return SimulatedFrame(
        depth_mm, parts, viewpoint.camera.fx, joints_m, visible, person.take(labels) * (depth_mm > 0)
    )


def crowd_frame(
    rng: FrameRandom, scene: Scene, size: tuple[int, int], captured: Captured, turned_share: float
) -> SimulatedFrame:
    viewpoint = draw_mounted_viewpoint(rng, size, scene.mountings)
    sensor = draw_sensor(rng, "room")

    def place(rng: FrameRandom) -> np.ndarray:
        return place_in_view(rng, viewpoint, rng.within(rng.pick(scene.distances_m)))

    actors = cast(rng, viewpoint, place, sensor.bloom_m, captured, turned_share, scene)
    canvas = Canvas(viewpoint)
    for number, actor in enumerate(actors):
        draw_actor(rng, canvas, actor, number)
        draw_props(rng, canvas, actor)
        for _ in range(scene.most_things_beside):
            draw_thing_beside(rng, canvas, actor)
    draw_interior(rng, canvas, [actor.at_m for actor in actors], scene.has_furniture_in_the_way, scene.pieces)
    if scene.most_wobble_px:
        wobble(rng, canvas, scene.most_wobble_px * rng.random())
    if actors and rng.happens(CUT_OUT_SHARE):
        canvas.inv_depth[(canvas.parts == BACKGROUND) | (canvas.parts == UNREADABLE)] = 0
    return as_frame(canvas, actors, *record(rng, sensor, canvas, UNREADABLE, scene.filled_share))


def group_frame(seed: int, size: tuple[int, int]) -> SimulatedFrame:
    """Three people in a row who gesture at the camera, as for a photograph."""
    rng = FrameRandom(f"{seed}/group")
    canvas = Canvas(mounted_viewpoint(size, 0.8 * max(size), 1.3, 7.0, 0.0))
    sensor = draw_sensor(rng, "none")
    actors = []
    for number, at_m in enumerate(np.array([(1.0, 0, 3.0), (0, 0, 2.8), (-1.0, 0, 3.0)])):
        figure = dress(rng)
        activity, pose = draw_activity_pose(rng, figure, "gesture")
        actors.append(make_actor(rng, figure, activity, pose, sensor.bloom_m, 180 + rng.spread(12.0), at_m))
        draw_actor(rng, canvas, actors[-1], number)
        draw_props(rng, canvas, actors[-1])
    draw_interior(rng, canvas, [actor.at_m for actor in actors], in_the_way=False)
    return as_frame(canvas, actors, *sense(rng, sensor, canvas))
