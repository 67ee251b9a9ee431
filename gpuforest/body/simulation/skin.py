"""Bends a figure's rings into a pose, and stands it on the floor."""

import math
from dataclasses import dataclass

import numpy as np

from gpuforest.backends.cpu.compiling import cached_njit
from gpuforest.body.simulation.figure import Figure
from gpuforest.body.simulation.randomness import FrameRandom, noise_tile
from gpuforest.body.simulation.skeleton import JOINT_BONES, PARENTS, place_pivots
from gpuforest.body.simulation.template import Template

#: Folds run further along a limb than around it.
_FOLD_GRAIN = (1.8, 0.8)


@dataclass(frozen=True)
class PosedBody:
    """A body in body coordinates, with the floor at y = 0 and the pelvis over the origin."""

    vertices_m: np.ndarray  #: (V, 3)
    joints_m: np.ndarray  #: (joints, 3)
    stature_m: float


@cached_njit(nogil=True)
def rotation_vectors(turns: np.ndarray) -> np.ndarray:
    """(N, 3) axes times angles of (N, 3, 3) rotations. SciPy's checks would take a seventh of a frame."""
    vectors = np.empty((len(turns), 3))
    for index, m in enumerate(turns):
        # Each row is the quaternion (x, y, z, w) times one of its own entries. The longest is the most exact.
        xy, xz, yz = m[0, 1] + m[1, 0], m[0, 2] + m[2, 0], m[1, 2] + m[2, 1]
        xw, yw, zw = m[2, 1] - m[1, 2], m[0, 2] - m[2, 0], m[1, 0] - m[0, 1]
        trace = m[0, 0] + m[1, 1] + m[2, 2]
        x, y, z, w = xw, yw, zw, 1 + trace
        if max(m[0, 0], m[1, 1], m[2, 2]) > trace:
            if m[0, 0] >= max(m[1, 1], m[2, 2]):
                x, y, z, w = 1 + 2 * m[0, 0] - trace, xy, xz, xw
            elif m[1, 1] >= m[2, 2]:
                x, y, z, w = xy, 1 + 2 * m[1, 1] - trace, yz, yw
            else:
                x, y, z, w = xz, yz, 1 + 2 * m[2, 2] - trace, zw
        length = math.sqrt(x * x + y * y + z * z) + 1e-300
        scale = math.copysign(2 * math.atan2(length, abs(w)) / length, w)
        vectors[index, 0], vectors[index, 1], vectors[index, 2] = x * scale, y * scale, z * scale
    return vectors


@cached_njit(nogil=True)
def _sweep_rings(
    rings: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    rig: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    folds: np.ndarray,
    corner: tuple[int, int],
    bloom_m: float,
    vertices: np.ndarray,
) -> None:
    """Fills `vertices` (R, ring vertices, 3).

    A ring turns rigidly through its share of the bone's angle. Blending the two end positions instead,
    as linear skinning does, would pinch bent elbows and twisted wrists.
    """
    centres, radii, roughness, outlines, bones, shares = rings
    rest_pivots, pivots, parent_turns, relative = rig
    wrap = len(folds) - 1
    for ring in range(len(centres)):
        bone = bones[ring]
        ax, ay, az = relative[bone, 0], relative[bone, 1], relative[bone, 2]
        angle = math.sqrt(ax * ax + ay * ay + az * az) + 1e-12
        ax, ay, az = ax / angle, ay / angle, az / angle
        cos, sin = math.cos(angle * shares[ring]), math.sin(angle * shares[ring])
        parent = parent_turns[bone]
        for step in range(outlines.shape[1]):
            swell = 0.0
            if radii[ring, 0] > 0:
                fold = folds[(corner[0] + ring) & wrap, (corner[1] + step) & wrap]
                swell = bloom_m + roughness[ring] * fold
            x = centres[ring, 0] - rest_pivots[bone, 0] + outlines[ring, step, 0] * (radii[ring, 0] + swell)
            y = centres[ring, 1] - rest_pivots[bone, 1]
            z = centres[ring, 2] - rest_pivots[bone, 2] + outlines[ring, step, 1] * (radii[ring, 1] + swell)
            along = (ax * x + ay * y + az * z) * (1 - cos)
            x, y, z = (
                x * cos + (ay * z - az * y) * sin + ax * along,
                y * cos + (az * x - ax * z) * sin + ay * along,
                z * cos + (ax * y - ay * x) * sin + az * along,
            )
            for axis in range(3):
                turned = parent[axis, 0] * x + parent[axis, 1] * y + parent[axis, 2] * z
                vertices[ring, step, axis] = pivots[bone, axis] + turned


def pose_body(
    rng: FrameRandom, template: Template, figure: Figure, pose: np.ndarray, bloom_m: float = 0.0
) -> PosedBody:
    """The figure's surface and joints in `pose`, with every limb thickened by `bloom_m`."""
    pivots = place_pivots(pose, figure.pivots_m)
    parent_turns = pose[PARENTS]
    relative = rotation_vectors(parent_turns.transpose(0, 2, 1) @ pose)
    rings = (
        figure.centres_m,
        figure.radii_m,
        figure.roughness_m,
        template.outlines,
        template.bones,
        template.bone_shares,
    )
    vertices = np.empty((*template.outlines.shape[:2], 3))
    rig = (figure.pivots_m, pivots, parent_turns, relative)
    _sweep_rings(rings, rig, noise_tile(_FOLD_GRAIN), rng.tile_corner(), bloom_m, vertices)
    vertices = vertices.reshape(-1, 3)

    offsets = figure.joints_m - figure.pivots_m[JOINT_BONES]
    joints = pivots[JOINT_BONES] + (pose[JOINT_BONES] @ offsets[:, :, None])[..., 0]
    lowest = vertices[:, 1].min()
    vertices[:, 1] -= lowest
    joints[:, 1] -= lowest
    return PosedBody(vertices, joints, figure.stature_m)
