"""The floor's plane, and the coordinates that stand on it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from typing_extensions import Self

from gpuforest.core.arrays import Array

_FORWARD = np.array([0.0, 0.0, 1.0])
_LEAST_FORWARD = 0.3  # of the camera's axis that must lie along the floor, to give a direction there


@dataclass(frozen=True, eq=False)
class Floor:
    """Its coordinates have their origin below the camera, y up, z away from the camera, and x to its left.

    Attributes:
        axes: (3, 3). The rows are its x, y and z, in the camera's coordinates.
        height_m: Of the camera above it.
    """

    axes: Array
    height_m: float

    @classmethod
    def of(cls, normal: Array, height_m: float, image_up: Array) -> Self:
        """For a camera that looks straight down, z points to the top of the image."""
        is_steep = np.hypot(*normal[:2]) < _LEAST_FORWARD
        left = np.cross(normal, image_up if is_steep else _FORWARD)
        left /= np.linalg.norm(left)
        return cls(np.array([left, normal, np.cross(left, normal)]), float(height_m))

    @property
    def normal(self) -> Array:
        """Up, in the camera's coordinates."""
        return self.axes[1]

    @property
    def plane(self) -> list[float]:
        """a, b, c and d, such that a point of the camera's lies ax + by + cz + d metres above the floor."""
        return [*self.normal.tolist(), self.height_m]

    @property
    def origin_m(self) -> Array:
        """In the camera's coordinates."""
        return -self.height_m * self.normal

    def points(self, camera_points_m: Any) -> Array:
        """(..., 3) points of the camera's, in the floor's coordinates."""
        return (camera_points_m - self.origin_m) @ self.axes.T
