"""A simulated frame, with the truth about it."""

from dataclasses import dataclass

import numpy as np

from gpuforest.body.parts import JOINT_NAMES
from gpuforest.body.simulation.raster import Canvas
from gpuforest.core.camera import Camera

#: A joint counts as hidden when the surface in front of it is further off than this, in statures.
_COVER = np.array([0.16 if name.endswith(("spine", "hip", "center")) else 0.10 for name in JOINT_NAMES])


@dataclass(frozen=True)
class SimulatedFrame:
    """One frame, not mirrored. The principal point is (width / 2, height / 2)."""

    #: (H, W) uint16; 0 where there is no reading.
    depth_mm: np.ndarray
    #: (H, W) uint8 indices into `PART_NAMES`, `BACKGROUND` in rooms, and `UNLABELLED` where there is no
    #: depth. Outside rooms, scraps of floor and seat have depth but are `UNLABELLED` too.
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
    columns, rows = np.rint(camera.to_pixels(joints_m)).astype(int).T
    inside = (joints_m[:, 2] > 0) & (columns >= 0) & (columns < camera.width)
    inside &= (rows >= 0) & (rows < camera.height)
    pixels = (rows * inside, columns * inside)
    is_near = canvas.inv_depth[pixels] * (joints_m[:, 2] - _COVER * stature_m) < 1
    return inside & is_own[canvas.parts[pixels]] & is_near
