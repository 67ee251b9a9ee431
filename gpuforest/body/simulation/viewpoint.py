"""A random camera that looks at a body."""

import math
from dataclasses import dataclass

import numpy as np

from gpuforest.body.simulation.randomness import FrameRandom, Span
from gpuforest.body.simulation.skeleton import turn

#: The focal length over the frame's longer side. A first-generation Kinect has 0.89.
FOCAL_RATIO = (0.66, 1.12)
#: Ranges, and how common each is.
HEIGHTS_M = {(0.7, 1.5): 0.80, (0.35, 0.7): 0.06, (1.5, 2.4): 0.14}
CROPPED_SHARE = 0.12
#: Distances for whole and for cropped views. A whole view backs off further if the body would not fit.
DISTANCE_M = {"none": (1.9, 3.9), "room": (1.9, 5.5)}
CROPPED_DISTANCE_M = (1.2, 2.3)
_FACING_DEG = 11.0
_TURNED_DEG = 42.0
_ALL_ROUND_SHARE = 0.2
_ROLL_DEG = 1.5


@dataclass(frozen=True)
class Camera:
    """A pinhole whose principal point is (width / 2, height / 2), with pixel centres at whole numbers."""

    width: int
    height: int
    focal_px: float
    position_m: np.ndarray  #: (3,) in body coordinates
    axes: np.ndarray  #: (3, 3) whose rows are the camera's right, down and forward in body coordinates

    def to_camera(self, points_m: np.ndarray) -> np.ndarray:
        """Body coordinates (..., 3) as camera coordinates."""
        return (points_m - self.position_m) @ self.axes.T

    def to_pixels(self, points_m: np.ndarray) -> np.ndarray:
        """Camera coordinates (N, 3) as (N, 2) columns and rows."""
        return points_m[:, :2] / points_m[:, 2:] * self.focal_px + (self.width / 2, self.height / 2)

    def plane(self, normal: np.ndarray, offset_m: float) -> np.ndarray:
        """The plane `normal · p = offset_m` as (a, b, c): its inverse depth is a·column + b·row + c."""
        x, y, z = self.axes @ normal / (offset_m - normal @ self.position_m)
        a, b = x / self.focal_px, y / self.focal_px
        return np.array((a, b, z - a * self.width / 2 - b * self.height / 2))


def _draw_bearing_deg(rng: FrameRandom, turned_share: float) -> float:
    if not rng.happens(turned_share):
        return rng.spread(_FACING_DEG)
    return rng.within((-180, 180)) if rng.happens(_ALL_ROUND_SHARE) else rng.spread(_TURNED_DEG)


def draw_camera(
    rng: FrameRandom, joints_m: np.ndarray, size: tuple[int, int], distance_m: Span, turned_share: float
) -> Camera:
    """A camera of `size` (width, height) that sees all or much of the body with these joints (J, 3)."""
    width, height = size
    focal_px = round(rng.central(FOCAL_RATIO) * max(size), 2)
    top_m = float(joints_m[:, 1].max()) + 0.12
    if rng.happens(CROPPED_SHARE):
        distance = rng.within(CROPPED_DISTANCE_M)
        aim_m = top_m * rng.within((0.5, 0.8))
        stray = 0.7
    else:
        distance = max(rng.within(distance_m), top_m * focal_px / height)
        aim_m = top_m / 2
        stray = 0.45
    camera_height_m = rng.within(rng.pick(HEIGHTS_M))
    bearing_deg = _draw_bearing_deg(rng, turned_share)

    spare_rad = max(math.atan(height / 2 / focal_px) - math.atan(top_m / 2 / distance), 0.0) + 0.03
    pitch_rad = math.atan2(camera_height_m - aim_m, distance) + rng.central((-spare_rad, spare_rad))
    pan_rad = math.atan(rng.central((-stray, stray)) * width / 2 / focal_px)
    # The camera's own forward, like a person's, is its z; it faces back along the bearing.
    facing = turn(bearing_deg + 180 + math.degrees(pan_rad), math.degrees(pitch_rad), rng.spread(_ROLL_DEG))
    position_m = turn(bearing_deg) @ (0.0, camera_height_m, distance)
    return Camera(width, height, focal_px, position_m, np.ascontiguousarray((facing * (-1, -1, 1)).T))


def facing_camera(stature_m: float, size: tuple[int, int]) -> Camera:
    """A level camera in front of a person, with room in its frame for raised arms."""
    focal_px = sum(FOCAL_RATIO) / 2 * max(size)
    view_m = 1.4 * stature_m
    position_m = np.array((0.0, 0.43 * view_m, view_m * focal_px / min(size)))
    return Camera(*size, focal_px, position_m, np.diag((1.0, -1.0, -1.0)))
