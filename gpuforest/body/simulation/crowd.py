"""Raw frames of rooms that hold from none to six people."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from gpuforest.body.parts import BACKGROUND, JOINT_NAMES, UNLABELLED
from gpuforest.body.simulation.actors import (
    ACTIVITIES,
    PERSON_STEP,
    Actor,
    draw_activity_pose,
    draw_actor,
    draw_props,
    dress,
    make_actor,
)
from gpuforest.body.simulation.artefacts import record
from gpuforest.body.simulation.clutter import UNREADABLE
from gpuforest.body.simulation.frames import SimulatedFrame, visible_joints
from gpuforest.body.simulation.interior import draw_interior, draw_mounted_camera, place_in_view
from gpuforest.body.simulation.randomness import FrameRandom
from gpuforest.body.simulation.raster import Canvas
from gpuforest.body.simulation.sensor import draw_sensor
from gpuforest.body.simulation.skeleton import turn
from gpuforest.body.simulation.viewpoint import Camera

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

#: Gives a captured pose, or None if the built-in poses are to be used this time.
Captured = Callable[[FrameRandom], np.ndarray | None]
#: Gives a point on the floor where a person might be.
Placer = Callable[[FrameRandom], np.ndarray]


def _is_in_view(camera: Camera, at_m: np.ndarray, heights_m: Sequence[float]) -> bool:
    """Whether any of these heights over a point on the floor is about in the frame."""
    points_m = camera.to_camera(at_m + np.outer(heights_m, (0, 1, 0)))
    if (points_m[:, 2] < 0.55).any():
        return False
    across, down = (camera.to_pixels(points_m) / (camera.width, camera.height)).T
    return bool(((abs(across - 0.5) < 0.55) & (abs(down - 0.5) < 0.48)).any())


def cast(
    rng: FrameRandom, camera: Camera, place: Placer, bloom_m: float, captured: Captured, turned_share: float
) -> list[Actor]:
    """Some people in the camera's view, who keep out of each other."""
    actors: list[Actor] = []
    for _ in range(rng.pick(HEAD_COUNTS)):
        intent = rng.pick(ACTIVITIES)
        head_m = 1.1 if intent in ("sit", "sit_low", "lie") else 1.65
        heights_m = (0.8, head_m) if rng.happens(_GLIMPSED_SHARE) else (head_m,)
        for _ in range(_PLACING_TRIES):
            at_m = place(rng)
            faces = rng.happens(_FACING_SHARE * min(1.25 * (1 - turned_share), 1))
            heading_deg = 180 + rng.spread(18.0) if faces else rng.within((0.0, 360.0))
            if actors and rng.happens(COMPANION_SHARE):
                other = actors[-1]
                side = turn(rng.choice((-90.0, 90.0, rng.within((0.0, 360.0)))) + rng.spread(10.0))
                at_m = other.at_m * (1, 0, 1) + other.facing @ side[:, 2] * rng.within(COMPANION_M)
                if rng.happens(0.6):
                    heading_deg = math.degrees(math.atan2(*other.facing[::2, 2])) + rng.spread(15.0)
            is_free = all(math.dist(at_m[::2], other.at_m[::2]) >= _LEAST_GAP_M for other in actors)
            if is_free and _is_in_view(camera, at_m, heights_m):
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
    camera = canvas.camera
    number, part = np.divmod(np.arange(256, dtype=np.uint8), np.uint8(PERSON_STEP))
    part[number >= len(actors)] = BACKGROUND
    person = (number + 1) * (part != BACKGROUND)
    parts = np.where(depth_mm > 0, part.take(labels), np.uint8(UNLABELLED))
    joints_m = camera.to_camera(
        np.array([actor.joints_m for actor in actors]).reshape(-1, len(JOINT_NAMES), 3)
    )
    visible = np.zeros(joints_m.shape[:2], bool)
    for i, actor in enumerate(actors):
        visible[i] = visible_joints(canvas, joints_m[i], actor.body.stature_m, person == i + 1)
    return SimulatedFrame(
        depth_mm, parts, camera.focal_px, joints_m, visible, person.take(labels) * (depth_mm > 0)
    )


def crowd_frame(
    rng: FrameRandom, size: tuple[int, int], captured: Captured, turned_share: float
) -> SimulatedFrame:
    camera = draw_mounted_camera(rng, size)
    sensor = draw_sensor(rng, "room")

    def place(rng: FrameRandom) -> np.ndarray:
        return place_in_view(rng, camera, rng.within(rng.pick(DISTANCES_M)))

    actors = cast(rng, camera, place, sensor.bloom_m, captured, turned_share)
    canvas = Canvas(camera)
    for number, actor in enumerate(actors):
        draw_actor(rng, canvas, actor, number)
        draw_props(rng, canvas, actor)
    draw_interior(rng, canvas, [actor.at_m for actor in actors])
    if actors and rng.happens(CUT_OUT_SHARE):
        canvas.inv_depth[(canvas.parts == BACKGROUND) | (canvas.parts == UNREADABLE)] = 0
    return as_frame(canvas, actors, *record(rng, sensor, canvas, UNREADABLE))
