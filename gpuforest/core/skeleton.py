"""The skeleton's 20 joints, and what follows from where they lie: orientations, facing and angles.

Body coordinates are BVH's: x to the person's left, y up and z forward. The rest pose is a T, with the palms
down. As in the Kinect SDK, a joint's orientation is that of the bone which ends in it:

    joints_m[j] = joints_m[PARENTS[j]] + rotations[j] @ offsets_m[j]
"""

import math

import numpy as np

from gpuforest.core.arrays import Array, unit_vectors

SIDES = ("left", "right")

#: The Kinect SDK's skeleton, in its order.
JOINT_NAMES: tuple[str, ...] = (
    "head",
    "neck",
    "spine",
    "hip_center",
    *(f"{side}_{name}" for side in SIDES for name in ("shoulder", "elbow", "wrist", "hand")),
    *(f"{side}_{name}" for side in SIDES for name in ("hip", "knee", "ankle", "foot")),
)
JOINT = {name: number for number, name in enumerate(JOINT_NAMES)}
ROOT = JOINT["hip_center"]

# joint: (parent, an average person's offset from it at rest, in statures). Limbs are given for the left side.
_HIERARCHY = {
    "hip_center": ("hip_center", (0.0, 0.0, 0.0)),
    "spine": ("hip_center", (0.0, 0.040, -0.022)),
    "neck": ("spine", (0.0, 0.222, 0.006)),
    "head": ("neck", (0.0, 0.108, -0.002)),
    "shoulder": ("neck", (0.095, -0.080, 0.006)),
    "elbow": ("shoulder", (0.153, 0.0, 0.0)),
    "wrist": ("elbow", (0.141, 0.0, 0.0)),
    "hand": ("wrist", (0.037, 0.0, 0.0)),
    "hip": ("hip_center", (0.044, -0.040, 0.002)),
    "knee": ("hip", (0.0, -0.265, 0.0)),
    "ankle": ("knee", (0.0, -0.215, 0.0)),
    "foot": ("ankle", (0.0, -0.038, 0.036)),
}


def joints_named(*kinds: str) -> list[int]:
    """The numbers of these joints, with a limb's left one before its right."""
    names = (name for kind in kinds for name in (kind, *(f"{side}_{kind}" for side in SIDES)))
    return [JOINT[name] for name in names if name in JOINT]


def _resolve(name: str) -> tuple[int, tuple[float, ...]]:
    side = "right" if name.startswith("right_") else "left"
    parent, (x, y, z) = _HIERARCHY[name.removeprefix(f"{side}_")]
    return JOINT.get(f"{side}_{parent}") or JOINT[parent], (-x if side == "right" else x, y, z)


#: (J,) each joint's parent, of which the root is its own; and (J, 3) its offset from that in statures.
PARENTS, REST_OFFSETS = map(np.array, zip(*map(_resolve, JOINT_NAMES), strict=True))
#: The joints but the root, with every parent before its children.
OUTWARDS = np.array(joints_named(*_HIERARCHY)[1:])
#: Each joint's twin on the other side, or itself.
TWINS = np.array(
    [
        JOINT[name.replace("left", "right") if "left" in name else name.replace("right", "left")]
        for name in JOINT_NAMES
    ]
)

_HIPS = joints_named("hip")
_SHOULDERS = joints_named("shoulder")
_NECK = JOINT["neck"]
#: The bones that turn from their parent's orientation the shortest way, one generation at a time.
_GENERATIONS = [
    joints_named("spine", "hip", "shoulder", "head"),
    joints_named("elbow", "knee"),
    joints_named("wrist", "ankle"),
    joints_named("hand", "foot"),
]
_UPPER_LIMBS, _LOWER_LIMBS = _GENERATIONS[1:3]
#: The way that each lower limb moves, at rest, as its joint bends: forearms forward and shins back.
_FLEXION = np.array([1.0, 1.0, -1.0, -1.0])
#: A limb that is bent less than this shows little of how it is twisted, and is taken to be less so.
_STRAIGHT_COSINE = math.cos(math.radians(32))

_NEXT, _LAST = np.array([(1, 2, 0), (2, 0, 1)])  # axes

ANGLE_NAMES = tuple(f"{side}_{name}" for name in ("elbow", "knee", "shoulder", "hip") for side in SIDES)


def _dot(a: Array, b: Array) -> Array:
    return (a * b).sum(axis=-1)


def _cross(a: Array, b: Array) -> Array:
    """`np.cross`, at a fifth of its overhead."""
    return a.take(_NEXT, -1) * b.take(_LAST, -1) - a.take(_LAST, -1) * b.take(_NEXT, -1)


def facing(joints_m: Array, is_mirrored: bool = False, pair: list[int] = _SHOULDERS) -> Array:
    """(..., 3) the unit vector out of the chest, or out of the pelvis if `pair` is the hips."""
    across_m = joints_m[..., pair[0], :] - joints_m[..., pair[1], :]
    up_m = joints_m[..., _NECK, :] - joints_m[..., ROOT, :]
    return unit_vectors(_cross(-across_m if is_mirrored else across_m, up_m))


def _trunk_axes(joints_m: Array, pair: list[int], is_mirrored: bool) -> Array:
    """(3, 3) whose columns are the body's x, y and z, by the spine and a `pair` of hips or shoulders."""
    up = unit_vectors(joints_m[_NECK] - joints_m[ROOT])
    forward = facing(joints_m, is_mirrored, pair)
    return np.stack([_cross(up, forward), up, forward], axis=-1)


def _swung(rotations: Array, rest: Array, aims: Array) -> Array:
    """(N, 3, 3) `rotations`, turned the shortest way until they take unit vectors `rest` to `aims`."""
    starts = (rotations @ rest[..., None])[..., 0]
    # Two reflections make a rotation, and stay exact when it is nearly half a turn.
    for normals in (unit_vectors(starts + aims + 1e-9 * rotations.sum(axis=2)), aims):
        rotations = rotations - 2 * normals[..., None] * (normals[:, None] @ rotations)
    return rotations


def _twisted(rotations: Array, upper: Array, lower: Array) -> Array:
    """The upper limbs' `rotations`, turned about themselves until elbows and knees bend as hinges."""
    flexed = rotations[..., 2] * _FLEXION[:, None]
    cosines = _dot(upper, lower)[:, None]
    straightness = np.maximum((cosines - _STRAIGHT_COSINE) / (1 - _STRAIGHT_COSINE), 1e-9)
    forward = unit_vectors(lower - upper * cosines + straightness * flexed) * _FLEXION[:, None]
    before, after = (np.stack([upper, z, _cross(upper, z)], axis=2) for z in (rotations[..., 2], forward))
    return after @ before.transpose(0, 2, 1) @ rotations


def rotations_of(joints_m: Array, offsets_m: Array, is_mirrored: bool) -> Array:
    """(J, 3, 3) from body coordinates to those of the (J, 3) joints."""
    aims = unit_vectors(joints_m - joints_m[PARENTS])
    rest = unit_vectors(offsets_m)
    rotations = np.empty((len(JOINT_NAMES), 3, 3))
    rotations[ROOT] = _trunk_axes(joints_m, _HIPS, is_mirrored)
    chest = _trunk_axes(joints_m, _SHOULDERS, is_mirrored)
    rotations[[_NECK]] = _swung(chest[None], rest[[_NECK]], aims[[_NECK]])
    for bones in _GENERATIONS:
        rotations[bones] = _swung(rotations[PARENTS[bones]], rest[bones], aims[bones])
        if bones is _UPPER_LIMBS:
            rotations[bones] = _twisted(rotations[bones], aims[bones], aims[_LOWER_LIMBS])
    return rotations


def angles_deg(joints_m: Array) -> Array:
    """(..., 8) in the order of `ANGLE_NAMES`. All are 0 for someone who stands with their arms hanging."""
    aims = unit_vectors(joints_m - joints_m[..., PARENTS, :])
    upper = aims[..., _UPPER_LIMBS, :]
    down = unit_vectors(joints_m[..., [ROOT], :] - joints_m[..., [_NECK], :])
    cosines = np.concatenate([_dot(upper, aims[..., _LOWER_LIMBS, :]), _dot(upper, down)], axis=-1)
    return np.degrees(np.arccos(cosines.clip(-1, 1)))
