"""Oriented 3D boxes around the points that a camera sees of each object."""

import itertools
from dataclasses import dataclass

import numpy as np

from gpuforest.core.arrays import Array, unit_vectors

SAMPLES = 120  # points of each object, from which its axes are found
_TRIED_NORMALS = 24
_SAME_FACE = 0.95  # a cosine
_TURNS = np.linspace(0, np.pi / 2, 30, endpoint=False, dtype=np.float32)
_FACE_PREFERENCE = 1.15  # a box that lies along no face must be this many times smaller

_SIGNS = np.array(list(itertools.product((-1, 1), repeat=3)))
EDGES = np.array([(a, a | bit) for a in range(8) for bit in (1, 2, 4) if not a & bit])  # between `corners_m`


@dataclass(frozen=True, eq=False)
class Box:
    """In the camera's frame: x right, y down, z forward."""

    centre_m: Array  # (3,)
    size_m: Array  # (3,) along each of its axes, the longest first
    rotation: Array  # (3, 3), whose columns are its axes

    @classmethod
    def around(cls, points_m: Array, axes: Array) -> "Box":
        """The smallest that holds (3, N) points and lies along the rows of (3, 3) `axes`."""
        along = np.einsum("ij,jn->in", axes, points_m)
        low = along.min(axis=1).astype(float)
        high = along.max(axis=1).astype(float)
        order = np.argsort(low - high, kind="stable")
        first, second = axes[order[:2]].astype(float)
        # Of the four rotations that give this box, a thing at rest should keep one from frame to frame.
        first, second = (axis * np.sign(axis[abs(axis).argmax()]) for axis in (first, second))
        rotation = np.array([first, second, axes[order[2]]]).T
        rotation[:, 2] *= np.sign(np.linalg.det(rotation))
        return cls((low + high) / 2 @ axes, (high - low)[order], rotation)

    @property
    def corners_m(self) -> Array:
        """(8, 3)."""
        return self.centre_m + (_SIGNS * self.size_m / 2) @ self.rotation.T

    @property
    def quaternion(self) -> Array:
        """The rotation as (x, y, z, w), which is ROS's order."""
        from scipy.spatial.transform import Rotation

        return Rotation.from_matrix(self.rotation).as_quat(canonical=True)


def find_axes(points: Array, normals: Array) -> Array:
    """(objects, 3, 3), an axis to a row, from (objects, samples, 3) points and normals.

    The principal axes of two or three faces of a box run across it at a slant. So one axis is the normal of
    the largest face, unless the principal axis of least spread gives a smaller box, as it does for a bowl.
    The other two are those of the smallest rectangle around the points, seen along the first.
    """
    points = points - points.mean(axis=1, keepdims=True)
    thinnest = np.linalg.eigh(points.mT @ points).eigenvectors[..., 0]
    face = _commonest(normals)
    first = np.stack([np.where(face.any(axis=1, keepdims=True), face, thinnest), thinnest], axis=1)
    across = unit_vectors(np.cross(first, np.eye(3, dtype=np.float32)[abs(first).argmin(axis=2)]))
    down = np.cross(first, across)
    cosines = np.cos(_TURNS)[:, None]
    sines = np.sin(_TURNS)[:, None]
    second = cosines * across[:, :, None] + sines * down[:, :, None]  # (objects, 2, turns, 3)
    third = cosines * down[:, :, None] - sines * across[:, :, None]

    def extents(directions: Array) -> Array:
        along = points @ directions.reshape(len(points), -1, 3).mT.copy()
        return np.ptp(along, axis=1).reshape(len(points), 2, -1)

    areas = extents(second) * extents(third)
    volumes = areas.min(axis=2) * extents(first)[..., 0]
    each = np.arange(len(points))
    choice = (volumes[:, 1] * _FACE_PREFERENCE < volumes[:, 0]).astype(np.intp)
    turn = areas[each, choice].argmin(axis=1)
    return np.stack([first[each, choice], second[each, choice, turn], third[each, choice, turn]], axis=1)


def _commonest(normals: Array) -> Array:
    """(objects, 3): the mean of the largest bundle of like normals, or zero for an object that has none."""
    tried = normals[:, :: normals.shape[1] // _TRIED_NORMALS]
    support = (tried @ normals.mT > _SAME_FACE).sum(axis=2)
    common = tried[np.arange(len(normals)), support.argmax(axis=1), None]
    for _ in range(2):
        common = unit_vectors((common @ normals.mT > _SAME_FACE).astype(np.float32) @ normals)
    return common[:, 0]
