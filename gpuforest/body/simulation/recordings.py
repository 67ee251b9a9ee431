"""Recordings of people who walk through one room, as a fixed camera sees them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from gpuforest.body.simulation.actors import Actor, draw_actor, dress, make_actor
from gpuforest.body.simulation.crowd import as_frame, draw_interior, mounted_viewpoint
from gpuforest.body.simulation.figure import Figure
from gpuforest.body.simulation.furniture import UNREADABLE
from gpuforest.body.simulation.poses import Stance, draw_pose_in
from gpuforest.body.simulation.randomness import FrameRandom
from gpuforest.body.simulation.rendering import Canvas, SimulatedFrame, Viewpoint
from gpuforest.body.simulation.sensor import Sensor, draw_sensor, sense
from gpuforest.body.simulation.skeleton import blend_poses, mirror_pose

FRAME_RATE = 30
_FOCAL_RATIO = 0.82
_STEP_M = 0.55
_MID_STRIDE = Stance(
    0, drop=(0.95, 0.97), apart=(-0.04, 0.02), stride=(0.22, 0.3), trail_lift=(0.03, 0.08), twist_deg=4,
    idle_arms=("swing",), idle_share=0.8,
)  # fmt: skip

# A walk.
_MOST_PEOPLE = 4
_SPEED_M_PER_S = (0.6, 1.2)
#: The recordings in which all go round one loop, and so change places in depth. In the others each goes to
#: and fro in a lane.
_LOOP_SHARE = 0.5
_LANE_M = 0.7
_NEAREST_M = 2.6

# A doorway.
_N_PASSERS = 6
_PASSING_M_PER_S = (0.9, 1.4)
_HEADWAY_S = (0.9, 2.4)  # from one person to the next, whichever way each goes
_ASIDE_M = (0.22, 0.42)  # of the middle, as everyone keeps to one side
_WAITING_M = 3.5  # from the door, where they stand before and after

#: From a time in seconds to a point on the floor, a heading in degrees, and a count of steps.
Route = Callable[[float], tuple[np.ndarray, float, float]]


def _on_ellipse(
    middle_m: float, radii_m: tuple[float, float], start_rad: float, rad_per_s: float, time_s: float
) -> tuple[np.ndarray, float, float]:
    """Its middle is ahead of the camera, and its radii are across and ahead."""
    angle = start_rad + rad_per_s * time_s
    across_m, ahead_m = radii_m
    at_m = np.array((across_m * math.cos(angle), 0.0, middle_m + ahead_m * math.sin(angle)))
    heading = math.atan2(-across_m * math.sin(angle) * rad_per_s, ahead_m * math.cos(angle) * rad_per_s)
    return at_m, math.degrees(heading), angle * (across_m + ahead_m) / 2 / _STEP_M


def _through_door(
    aside_m: float, m_per_s: float, passing_s: float, time_s: float
) -> tuple[np.ndarray, float, float]:
    ahead_m = min(max(m_per_s * (time_s - passing_s), -_WAITING_M), _WAITING_M)
    return np.array((aside_m, 0.0, ahead_m)), 0 if m_per_s > 0 else 180, ahead_m / _STEP_M


@dataclass(frozen=True)
class _Walker:
    route: Route
    figure: Figure
    stride: np.ndarray  #: the pose at the end of a step

    @classmethod
    def draw(cls, rng: FrameRandom, route: Route) -> "_Walker":
        figure = dress(rng)
        return cls(route, figure, draw_pose_in(rng, figure, _MID_STRIDE))

    def at(self, time_s: float, rng: FrameRandom, bloom_m: float) -> Actor:
        at_m, heading_deg, steps = self.route(time_s)
        pose = blend_poses(self.stride, mirror_pose(self.stride), (1 - math.cos(math.pi * steps)) / 2)
        return make_actor(rng, self.figure, "walk", pose, bloom_m, heading_deg, at_m)


@dataclass(frozen=True)
class Recording:
    seed: int
    sensor: Sensor
    walkers: Sequence[_Walker]
    room: Canvas

    def frame(self, index: int, rng: FrameRandom) -> SimulatedFrame:
        """`rng` gives the sensor's noise."""
        canvas = Canvas(self.room.viewpoint)
        canvas.inv_depth[:] = self.room.inv_depth
        canvas.parts[:] = self.room.parts
        actors = []
        for number, walker in enumerate(self.walkers):
            same = FrameRandom(f"{self.seed}/walker/{number}")  # holds the folds and the backpack still
            actors.append(walker.at(index / FRAME_RATE, same, self.sensor.bloom_m))
            draw_actor(same, canvas, actors[-1], number)
        depth_mm, labels = sense(rng, self.sensor, canvas)
        return as_frame(canvas, actors, depth_mm * (labels != UNREADABLE), labels)


def _draw_viewpoint(rng: FrameRandom, size: tuple[int, int], height_m: float, pitch_deg: float) -> Viewpoint:
    return mounted_viewpoint(size, round(_FOCAL_RATIO * max(size), 2), height_m, pitch_deg, rng.spread(1.0))


def _draw_room(rng: FrameRandom, viewpoint: Viewpoint, trodden_m: Sequence[np.ndarray]) -> Canvas:
    room = Canvas(viewpoint)
    draw_interior(rng, room, trodden_m, in_the_way=False)
    return room


def _walk(seed: int, size: tuple[int, int]) -> Recording:
    """People who cross. There are one more of them than the seed's remainder by four."""
    rng = FrameRandom(f"{seed}/walk")
    height_m = rng.within((1.0, 2.4))
    pitch_deg = math.degrees(math.atan2(height_m - 0.9, _NEAREST_M + 0.5))
    viewpoint = _draw_viewpoint(rng, size, height_m, pitch_deg)
    half_view = viewpoint.camera.width / 2 / viewpoint.camera.fx
    sensor = draw_sensor(rng, "room")
    count = seed % _MOST_PEOPLE + 1
    is_loop = rng.happens(_LOOP_SHARE)
    speed = rng.within(_SPEED_M_PER_S) * rng.choice((-1, 1))
    walkers = []
    trodden_m = []
    for number in range(count):
        if is_loop:
            middle_m, ahead_m = _NEAREST_M + 0.9, 0.9
            start_rad = 2 * math.pi * (number + rng.within((-0.15, 0.15))) / count
        else:
            middle_m, ahead_m = _NEAREST_M + _LANE_M * number, 0.12
            start_rad = rng.within((0.0, 2 * math.pi))
            speed = rng.within(_SPEED_M_PER_S) * rng.choice((-1, 1))
        across_m = min(0.75 * half_view * middle_m, 1.5)
        ellipse = partial(_on_ellipse, middle_m, (across_m, ahead_m))
        walkers.append(_Walker.draw(rng, partial(ellipse, start_rad, speed / across_m)))
        trodden_m += [ellipse(angle, 0, 0)[0] for angle in np.arange(0, 2 * math.pi, 0.3)]
    return Recording(seed, sensor, walkers, _draw_room(rng, viewpoint, trodden_m))


def _doorway(seed: int, size: tuple[int, int]) -> Recording:
    """People who each pass once beneath a camera on the ceiling, one way or the other."""
    rng = FrameRandom(f"{seed}/doorway")
    viewpoint = _draw_viewpoint(rng, size, rng.within((2.5, 3.5)), rng.within((84.0, 90.0)))
    sensor = draw_sensor(rng, "room")
    walkers = []
    passing_s = 0.5
    for _ in range(_N_PASSERS):
        way = rng.choice((-1, 1))
        passing_s += rng.within(_HEADWAY_S)
        route = partial(
            _through_door, way * rng.within(_ASIDE_M), way * rng.within(_PASSING_M_PER_S), passing_s
        )
        walkers.append(_Walker.draw(rng, route))
    aheads_m = np.arange(-_WAITING_M, _WAITING_M, 0.3)
    trodden_m = [np.array((side * _ASIDE_M[1], 0.0, ahead_m)) for side in (-1, 0, 1) for ahead_m in aheads_m]
    return Recording(seed, sensor, walkers, _draw_room(rng, viewpoint, trodden_m))


#: By the scene's name. The seed decides the room and the people.
RECORDINGS = {"walk": _walk, "doorway": _doorway}
