"""The rig that moves the body, and where the reported joints sit on it.

Body coordinates: x to the person's left, y up, z forward. At rest the person stands with straight legs
and hanging arms, palms towards the thighs. A pose is a (BONE_COUNT, 3, 3) array with each bone's rotation
away from rest, in body coordinates rather than relative to its parent. Tables are in statures.
"""

import math

import numpy as np
from scipy.spatial.transform import Rotation

from gpuforest.body.parts import JOINT_NAMES, SIDES

Point = tuple[float, float, float]

ARM_X = 0.102
LEG_X = 0.050

# bone: (parent, pivot). Limbs are given for the left side.
_TRUNK_BONES: dict[str, tuple[str, Point]] = {
    "pelvis": ("pelvis", (0.0, 0.53, 0.0)),
    "waist": ("pelvis", (0.0, 0.60, -0.01)),
    "chest": ("waist", (0.0, 0.70, -0.015)),
    "neck": ("chest", (0.0, 0.84, -0.012)),
    "head": ("neck", (0.0, 0.895, -0.004)),
}
_LIMB_BONES: dict[str, tuple[str, Point]] = {
    "collar": ("chest", (0.015, 0.81, 0.0)),
    "upper_arm": ("collar", (ARM_X, 0.785, -0.004)),
    "forearm": ("upper_arm", (ARM_X, 0.624, -0.004)),
    "hand": ("forearm", (ARM_X, 0.482, -0.004)),
    "thigh": ("pelvis", (LEG_X, 0.52, 0.0)),
    "shin": ("thigh", (LEG_X, 0.28, 0.0)),
    "foot": ("shin", (LEG_X, 0.05, 0.0)),
}

# joint: (bone that carries it, position). These follow the Kinect SDK rather than anatomy: its shoulders
# are low, its hips high, its head joint above the eyes, its elbow near the tip of a bent arm, and its foot
# joint barely ahead of the ankle.
_JOINT_SITES: dict[str, tuple[str, Point]] = {
    "head": ("head", (0.0, 0.950, -0.010)),
    "neck": ("chest", (0.0, 0.842, -0.008)),
    "spine": ("waist", (0.0, 0.620, -0.014)),
    "hip_center": ("pelvis", (0.0, 0.580, 0.008)),
    "shoulder": ("collar", (0.095, 0.762, -0.002)),
    "elbow": ("upper_arm", (ARM_X, 0.609, -0.004)),
    "wrist": ("hand", (ARM_X, 0.468, -0.004)),
    "hand": ("hand", (ARM_X, 0.431, -0.004)),
    "hip": ("pelvis", (0.044, 0.540, 0.010)),
    "knee": ("shin", (LEG_X, 0.275, 0.0)),
    "ankle": ("shin", (LEG_X, 0.060, 0.0)),
    "foot": ("foot", (LEG_X, 0.022, 0.036)),
}

#: The sign of x on each side.
OUTWARD = {"left": 1.0, "right": -1.0}
BONE_NAMES = (*_TRUNK_BONES, *(f"{side}_{name}" for side in SIDES for name in _LIMB_BONES))
BONE_COUNT = len(BONE_NAMES)
BONE = {name: index for index, name in enumerate(BONE_NAMES)}


def bone_on(side: str, name: str) -> int:
    """The index of a trunk bone, or of the limb bone of that name on `side`."""
    return BONE[name] if name in _TRUNK_BONES else BONE[f"{side}_{name}"]


def _resolve(names: tuple[str, ...], table: dict[str, tuple[str, Point]]) -> tuple[np.ndarray, np.ndarray]:
    """Looks `names` up in a left-side table: bone indices (N,) and points (N, 3)."""
    bones = []
    points = []
    for name in names:
        side = "right" if name.startswith("right_") else "left"
        bone, (x, y, z) = table[name.removeprefix(f"{side}_")]
        bones.append(bone_on(side, bone))
        points.append((x * OUTWARD[side], y, z))
    return np.array(bones), np.array(points)


PARENTS, REST_PIVOTS = _resolve(BONE_NAMES, _TRUNK_BONES | _LIMB_BONES)
JOINT_BONES, REST_JOINTS = _resolve(JOINT_NAMES, _JOINT_SITES)


def _lineage() -> np.ndarray:
    """(bones, bones): 1 where the column is the row's bone or one of its ancestors."""
    lineage = np.eye(BONE_COUNT)
    for bone in range(1, BONE_COUNT):
        lineage[bone] += lineage[PARENTS[bone]]
    return lineage


_LINEAGE = _lineage()
_TWINS = np.array([*range(len(_TRUNK_BONES)), *(bone_on(s, n) for s in SIDES[::-1] for n in _LIMB_BONES)])
_REFLECTION = np.outer((-1, 1, 1), (-1, 1, 1))


def place_pivots(pose: np.ndarray, rest_pivots: np.ndarray) -> np.ndarray:
    """Each bone's pivot (..., bones, 3) in a pose (..., bones, 3, 3), with the pelvis at the origin."""
    links = rest_pivots - rest_pivots[PARENTS]
    return _LINEAGE @ (pose[..., PARENTS, :, :] @ links[:, :, None])[..., 0]


def mirror_pose(pose: np.ndarray) -> np.ndarray:
    """The pose (..., bones, 3, 3) as a mirror shows it."""
    return pose[..., _TWINS, :, :] * _REFLECTION


def blend_poses(start: np.ndarray, end: np.ndarray, share: float) -> np.ndarray:
    """The pose `share` of the way from `start` to `end`, with each bone turning the shortest way."""
    turns = Rotation.from_matrix(start.transpose(0, 2, 1) @ end).as_rotvec()
    return start @ Rotation.from_rotvec(turns * share).as_matrix()


def turn(yaw_deg: float = 0.0, pitch_deg: float = 0.0, roll_deg: float = 0.0) -> np.ndarray:
    """The matrix of intrinsic turns about y, x and z: to the left, bowing, and leaning to the right.

    Written out because a frame needs dozens, one at a time, and SciPy takes ten times as long over each.
    """
    yaw, pitch, roll = math.radians(yaw_deg), math.radians(pitch_deg), math.radians(roll_deg)
    cy, sy = math.cos(yaw), math.sin(yaw)
    cp, sp = math.cos(pitch), math.sin(pitch)
    cr, sr = math.cos(roll), math.sin(roll)
    return np.array(
        (
            (cy * cr + sy * sp * sr, sy * sp * cr - cy * sr, sy * cp),
            (cp * sr, cp * cr, -sp),
            (cy * sp * sr - sy * cr, sy * sr + cy * sp * cr, cy * cp),
        )
    )
