"""A viewpoint, the depth buffer in which it sees triangles and planes, and the frame that results."""

import math
from dataclasses import dataclass

import numpy as np

from gpuforest.backends.cpu.compiling import cached_njit
from gpuforest.body.parts import JOINT_NAMES, UNLABELLED
from gpuforest.body.simulation.randomness import FrameRandom, Span
from gpuforest.body.simulation.skeleton import turn
from gpuforest.core.camera import Camera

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
class Viewpoint:
    """A camera, and where it stands."""

    camera: Camera
    position_m: np.ndarray  #: (3,) in body coordinates
    axes: np.ndarray  #: (3, 3) whose rows are the camera's right, down and forward in body coordinates

    def to_camera(self, points_m: np.ndarray) -> np.ndarray:
        """Body coordinates (..., 3) as camera coordinates."""
        return (points_m - self.position_m) @ self.axes.T

    def plane(self, normal: np.ndarray, offset_m: float) -> np.ndarray:
        """The plane `normal · p = offset_m` as (a, b, c): its inverse depth is a·column + b·row + c."""
        x, y, z = self.axes @ normal / (offset_m - normal @ self.position_m)
        a = x / self.camera.fx
        b = y / self.camera.fy
        return np.array((a, b, z - a * self.camera.cx - b * self.camera.cy))


def _draw_bearing_deg(rng: FrameRandom, turned_share: float) -> float:
    if not rng.happens(turned_share):
        return rng.spread(_FACING_DEG)
    return rng.within((-180, 180)) if rng.happens(_ALL_ROUND_SHARE) else rng.spread(_TURNED_DEG)


def draw_viewpoint(
    rng: FrameRandom, joints_m: np.ndarray, size: tuple[int, int], distance_m: Span, turned_share: float
) -> Viewpoint:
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
    return Viewpoint(
        Camera(width, height, focal_px), position_m, np.ascontiguousarray((facing * (-1, -1, 1)).T)
    )


def facing_viewpoint(stature_m: float, size: tuple[int, int]) -> Viewpoint:
    """A level camera in front of a person, with room in its frame for raised arms."""
    focal_px = sum(FOCAL_RATIO) / 2 * max(size)
    view_m = 1.4 * stature_m
    position_m = np.array((0.0, 0.43 * view_m, view_m * focal_px / min(size)))
    return Viewpoint(Camera(*size, focal_px), position_m, np.diag((1.0, -1.0, -1.0)))


#: Triangles that come nearer than this are dropped, not clipped. No sensor reads that close.
NEAR_M = 0.2


@cached_njit(nogil=True)
def _project(
    points: np.ndarray, position: np.ndarray, axes: np.ndarray, lens: tuple[float, float, float]
) -> np.ndarray:
    """(V, 3) column, row and inverse depth; the inverse depth is 0 for a point that is too near.

    It is `Camera.project` compiled with the change of axes, without which a frame takes an eighth longer.
    """
    fx, cx, cy = lens
    screen = np.empty_like(points)
    for index in range(len(points)):
        x = points[index, 0] - position[0]
        y = points[index, 1] - position[1]
        z = points[index, 2] - position[2]
        depth = axes[2, 0] * x + axes[2, 1] * y + axes[2, 2] * z
        inv_depth = 1 / depth if depth > NEAR_M else 0.0
        screen[index, 0] = (axes[0, 0] * x + axes[0, 1] * y + axes[0, 2] * z) * inv_depth * fx + cx
        screen[index, 1] = (axes[1, 0] * x + axes[1, 1] * y + axes[1, 2] * z) * inv_depth * fx + cy
        screen[index, 2] = inv_depth
    return screen


@cached_njit(nogil=True, error_model="numpy")
def _fill_triangles(
    screen: np.ndarray, triangles: np.ndarray, labels: np.ndarray, inv_depth: np.ndarray, parts: np.ndarray
) -> None:
    height, width = inv_depth.shape
    for face in range(len(triangles)):
        a, b, c = triangles[face, 0], triangles[face, 1], triangles[face, 2]
        ax, ay, an = screen[a, 0], screen[a, 1], screen[a, 2]
        bx, by, bn = screen[b, 0], screen[b, 1], screen[b, 2]
        cx, cy, cn = screen[c, 0], screen[c, 1], screen[c, 2]
        # Rows run downwards, so a face that looks at the camera has a negative area.
        area = (bx - ax) * (cy - ay) - (by - ay) * (cx - ax)
        if area > -1e-9 or an * bn * cn == 0:
            continue
        left = max(math.ceil(min(ax, min(bx, cx))), 0)
        right = min(math.floor(max(ax, max(bx, cx))), width - 1)
        top = max(math.ceil(min(ay, min(by, cy))), 0)
        bottom = min(math.floor(max(ay, max(by, cy))), height - 1)
        b_step, c_step = (cy - ay) / area, (ay - by) / area
        for row in range(top, bottom + 1):
            b_start = (row - ay) * (ax - cx) / area
            c_start = (row - ay) * (bx - ax) / area
            entered = False
            for column in range(left, right + 1):
                towards_b = b_start + (column - ax) * b_step
                towards_c = c_start + (column - ax) * c_step
                if towards_b >= -1e-9 and towards_c >= -1e-9 and towards_b + towards_c <= 1 + 1e-9:
                    entered = True
                    value = an + towards_b * (bn - an) + towards_c * (cn - an)
                    if value > inv_depth[row, column]:
                        inv_depth[row, column] = value
                        parts[row, column] = labels[face]
                elif entered:
                    break


@cached_njit(nogil=True)
def _fill_plane(plane: np.ndarray, label: int, inv_depth: np.ndarray, parts: np.ndarray) -> None:
    for row in range(inv_depth.shape[0]):
        for column in range(inv_depth.shape[1]):
            value = plane[0] * column + plane[1] * row + plane[2]
            if value > inv_depth[row, column]:
                inv_depth[row, column] = value
                parts[row, column] = label


class Canvas:
    """What an ideal camera sees.

    `inv_depth` (H, W) is inverse depth in 1/m, and 0 where there is nothing. It is linear across a triangle
    on the screen, and it is what a triangulating sensor measures. `parts` (H, W) holds the labels.
    """

    def __init__(self, viewpoint: Viewpoint) -> None:
        self.viewpoint = viewpoint
        self.camera = viewpoint.camera
        self.inv_depth = np.zeros(self.camera.shape, dtype=np.float32)
        self.parts = np.full(self.camera.shape, UNLABELLED, dtype=np.uint8)

    def draw_mesh(self, vertices_m: np.ndarray, triangles: np.ndarray, labels: np.ndarray) -> None:
        """Draws int32 `triangles` (T, 3) with uint8 `labels` (T,), from body coordinates (V, 3)."""
        lens = self.camera.fx, self.camera.cx, self.camera.cy
        screen = _project(vertices_m, self.viewpoint.position_m, self.viewpoint.axes, lens)
        _fill_triangles(screen, triangles, labels, self.inv_depth, self.parts)

    def draw_plane(self, normal: np.ndarray, offset_m: float, label: int) -> None:
        """Draws the endless plane `normal · p = offset_m`."""
        _fill_plane(self.viewpoint.plane(normal, offset_m), label, self.inv_depth, self.parts)


#: A joint counts as hidden when the surface in front of it is further off than this, in statures.
_COVER = np.array([0.16 if name.endswith(("spine", "hip", "center")) else 0.10 for name in JOINT_NAMES])


@dataclass(frozen=True)
class SimulatedFrame:
    """One frame, not mirrored. The principal point is (width / 2, height / 2)."""

    #: (H, W) uint16; 0 where there is no reading.
    depth_mm: np.ndarray
    #: (H, W) uint8 indices into `PART_NAMES`, `BACKGROUND` in rooms, and `UNLABELLED` where there is no
    #: depth. Outside rooms, bits of floor and seat have depth but are `UNLABELLED` too.
    parts: np.ndarray
    focal_px: float
    #: (J, 3) in the order of `JOINT_NAMES`: x right, y down, z forward. In a crowd it is (people, J, 3).
    joints_m: np.ndarray
    #: (J,) bool: inside the frame, and not behind something else. In a crowd it is (people, J).
    visible: np.ndarray
    #: In a crowd, (H, W) uint8: 0 for no one, and otherwise one more than the person's place in `joints_m`.
    people: np.ndarray | None = None

    @property
    def camera(self) -> Camera:
        height, width = self.depth_mm.shape
        return Camera(width, height, self.focal_px)


def visible_joints(canvas: Canvas, joints_m: np.ndarray, stature_m: float, is_own: np.ndarray) -> np.ndarray:
    """(J,) whether each joint projects onto the body, close behind its surface.

    `is_own` (256,) says which of the canvas's labels are this body's.
    """
    camera = canvas.camera
    columns, rows = np.rint(camera.project(joints_m)).astype(int).T
    inside = (joints_m[:, 2] > 0) & (columns >= 0) & (columns < camera.width)
    inside &= (rows >= 0) & (rows < camera.height)
    pixels = (rows * inside, columns * inside)
    is_near = canvas.inv_depth[pixels] * (joints_m[:, 2] - _COVER * stature_m) < 1
    return inside & is_own[canvas.parts[pixels]] & is_near
