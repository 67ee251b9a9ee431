"""One recording, at 30 frames a second, of one to four people who walk past each other in a room."""

import math
from dataclasses import dataclass

import numpy as np

from gpuforest.body.simulation.actors import Actor, draw_actor, dress, make_actor
from gpuforest.body.simulation.clutter import UNREADABLE
from gpuforest.body.simulation.crowd import as_frame
from gpuforest.body.simulation.figure import Figure
from gpuforest.body.simulation.frames import SimulatedFrame
from gpuforest.body.simulation.interior import draw_interior, mounted_camera
from gpuforest.body.simulation.poses import Stance, draw_pose_in
from gpuforest.body.simulation.randomness import FrameRandom
from gpuforest.body.simulation.raster import Canvas
from gpuforest.body.simulation.sensor import draw_sensor, sense
from gpuforest.body.simulation.skeleton import blend_poses, mirror_pose

FRAME_RATE = 30
MOST_PEOPLE = 4
SPEED_M_PER_S = (0.6, 1.2)
#: The recordings in which all go round one loop, and so change places in depth. In the others each goes to
#: and fro in a lane.
LOOP_SHARE = 0.5
_LANE_M = 0.7
_NEAREST_M = 2.6
_STEP_M = 0.55
_MID_STRIDE = Stance(
    0, drop=(0.95, 0.97), apart=(-0.04, 0.02), stride=(0.22, 0.3), trail_lift=(0.03, 0.08), twist_deg=4,
    idle_arms=("swing",), idle_share=0.8,
)  # fmt: skip


@dataclass(frozen=True)
class _Walker:
    """Goes round an ellipse on the floor."""

    figure: Figure
    stride: np.ndarray  #: the pose at the end of a step
    middle_m: float  #: of the ellipse, ahead of the camera
    radii_m: tuple[float, float]  #: across and ahead
    start_rad: float
    rad_per_s: float

    def at(self, time_s: float, rng: FrameRandom, bloom_m: float) -> Actor:
        angle = self.start_rad + self.rad_per_s * time_s
        across_m, ahead_m = self.radii_m
        at_m = np.array((across_m * math.cos(angle), 0.0, self.middle_m + ahead_m * math.sin(angle)))
        heading = math.atan2(
            -across_m * math.sin(angle) * self.rad_per_s, ahead_m * math.cos(angle) * self.rad_per_s
        )
        steps = angle * (across_m + ahead_m) / 2 / _STEP_M
        pose = blend_poses(self.stride, mirror_pose(self.stride), (1 - math.cos(math.pi * steps)) / 2)
        return make_actor(rng, self.figure, "walk", pose, bloom_m, math.degrees(heading), at_m)


def _draw_walkers(rng: FrameRandom, count: int, half_view: float) -> list[_Walker]:
    """`half_view` is half the width of the view at a metre."""
    is_loop = rng.happens(LOOP_SHARE)
    speed = rng.within(SPEED_M_PER_S) * rng.choice((-1, 1))
    walkers = []
    for number in range(count):
        if is_loop:
            middle_m, ahead_m = _NEAREST_M + 0.9, 0.9
            start_rad = 2 * math.pi * (number + rng.within((-0.15, 0.15))) / count
        else:
            middle_m, ahead_m = _NEAREST_M + _LANE_M * number, 0.12
            start_rad = rng.within((0.0, 2 * math.pi))
            speed = rng.within(SPEED_M_PER_S) * rng.choice((-1, 1))
        across_m = min(0.75 * half_view * middle_m, 1.5)
        figure = dress(rng)
        stride = draw_pose_in(rng, figure, _MID_STRIDE)
        walkers.append(_Walker(figure, stride, middle_m, (across_m, ahead_m), start_rad, speed / across_m))
    return walkers


class Walk:
    """The seed decides the room and the people, of whom there are one more than its remainder by four."""

    def __init__(self, seed: int, size: tuple[int, int]) -> None:
        self._seed = seed
        rng = FrameRandom(f"{seed}/walk")
        height_m = rng.within((1.0, 2.4))
        pitch_deg = math.degrees(math.atan2(height_m - 0.9, _NEAREST_M + 0.5))
        camera = mounted_camera(size, round(0.82 * max(size), 2), height_m, pitch_deg, rng.spread(1.0))
        self._sensor = draw_sensor(rng, "room")
        self._walkers = _draw_walkers(rng, seed % MOST_PEOPLE + 1, camera.width / 2 / camera.focal_px)
        trodden_m = [
            np.array(
                (each.radii_m[0] * math.cos(angle), 0.0, each.middle_m + each.radii_m[1] * math.sin(angle))
            )
            for each in self._walkers
            for angle in np.arange(0, 2 * math.pi, 0.3)
        ]
        self._room = Canvas(camera)
        draw_interior(rng, self._room, trodden_m, in_the_way=False)

    def frame(self, index: int, rng: FrameRandom) -> SimulatedFrame:
        """`rng` gives the sensor's noise."""
        canvas = Canvas(self._room.camera)
        canvas.inv_depth[:] = self._room.inv_depth
        canvas.parts[:] = self._room.parts
        actors = []
        for number, walker in enumerate(self._walkers):
            same = FrameRandom(f"{self._seed}/walker/{number}")  # holds the folds and the backpack still
            actors.append(walker.at(index / FRAME_RATE, same, self._sensor.bloom_m))
            draw_actor(same, canvas, actors[-1], number)
        depth_mm, labels = sense(rng, self._sensor, canvas)
        return as_frame(canvas, actors, depth_mm * (labels != UNREADABLE), labels)
