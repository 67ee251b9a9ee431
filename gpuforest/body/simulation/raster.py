"""Draws triangles and planes into a depth buffer."""

import math

import numpy as np

from gpuforest.backends.cpu.compiling import cached_njit
from gpuforest.body.parts import UNLABELLED
from gpuforest.body.simulation.viewpoint import Camera

#: Triangles that come nearer than this are dropped, not clipped. No sensor reads that close.
NEAR_M = 0.2


@cached_njit(nogil=True)
def _project(
    points: np.ndarray, position: np.ndarray, axes: np.ndarray, lens: tuple[float, float, float]
) -> np.ndarray:
    """(V, 3) column, row and inverse depth; the inverse depth is 0 for a point that is too near."""
    focal, centre_x, centre_y = lens
    screen = np.empty_like(points)
    for index in range(len(points)):
        x = points[index, 0] - position[0]
        y = points[index, 1] - position[1]
        z = points[index, 2] - position[2]
        depth = axes[2, 0] * x + axes[2, 1] * y + axes[2, 2] * z
        inv_depth = 1 / depth if depth > NEAR_M else 0.0
        screen[index, 0] = (axes[0, 0] * x + axes[0, 1] * y + axes[0, 2] * z) * inv_depth * focal + centre_x
        screen[index, 1] = (axes[1, 0] * x + axes[1, 1] * y + axes[1, 2] * z) * inv_depth * focal + centre_y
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

    def __init__(self, camera: Camera) -> None:
        self.camera = camera
        self.inv_depth = np.zeros((camera.height, camera.width), dtype=np.float32)
        self.parts = np.full((camera.height, camera.width), UNLABELLED, dtype=np.uint8)

    def draw_mesh(self, vertices_m: np.ndarray, triangles: np.ndarray, labels: np.ndarray) -> None:
        """Draws int32 `triangles` (T, 3) with uint8 `labels` (T,), from body coordinates (V, 3)."""
        camera = self.camera
        lens = (camera.focal_px, camera.width / 2, camera.height / 2)
        screen = _project(vertices_m, camera.position_m, camera.axes, lens)
        _fill_triangles(screen, triangles, labels, self.inv_depth, self.parts)

    def draw_plane(self, normal: np.ndarray, offset_m: float, label: int) -> None:
        """Draws the endless plane `normal · p = offset_m`."""
        _fill_plane(self.camera.plane(normal, offset_m), label, self.inv_depth, self.parts)
