"""Carries a clip's motion over to the simulator's rig.

Bones are aimed along the lines between the clip's joints, so its unit, proportions, rest pose and local
axes do not matter. Only the head, hands and feet, which have no joint beyond them, use its rotations.
"""

from collections.abc import Mapping

import numpy as np
from scipy.spatial.transform import Rotation

from gpuforest.body.parts import SIDES
from gpuforest.body.simulation.bvh import Clip
from gpuforest.body.simulation.skeleton import BONE, BONE_COUNT, bone_on
from gpuforest.core.errors import InputError

#: Each limb's first bone on the rig, and the three joints that define the limb.
LIMBS = {"upper_arm": ("shoulder", "elbow", "wrist"), "thigh": ("hip", "knee", "ankle")}
#: How far the pelvis leans from the trunk's line towards the thighs', which rounds the lower back.
_PELVIS_FOLLOWS_THIGHS = 0.2
#: A limb bent by less than about this sine has no reliable hinge, and takes the trunk's left instead.
_STRAIGHT_SINE = 0.25
_END_TURN_LIMIT_RAD = np.radians(70)
#: A first frame whose bones jump this far, and five times further than the next, was added by an exporter.
_ADDED_POSE_JUMP = 0.25


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def _frames(up: np.ndarray, left: np.ndarray) -> np.ndarray:
    """(F, 3, 3) rotations whose y is `up` (F, 3) and whose x is as near `left` (F, 3) as that allows."""
    up = _unit(up)
    # The nudge settles the case in which the two are exactly parallel.
    forward = _unit(np.cross(_unit(left) + np.array((1e-7, 2e-7, 3e-7)), up))
    return np.stack([np.cross(up, forward), up, forward], axis=-1)


def _follow(base: np.ndarray, rotations: np.ndarray, share: float = 1.0) -> np.ndarray:
    """`base` (F, 3, 3) turned as a joint turns against it, taking the joint's average as neutral."""
    relative = Rotation.from_matrix(base.transpose(0, 2, 1) @ rotations)
    vectors = (relative * relative.mean().inv()).as_rotvec()
    angles = np.linalg.norm(vectors, axis=1, keepdims=True)
    vectors *= share * _END_TURN_LIMIT_RAD / np.maximum(angles, _END_TURN_LIMIT_RAD)
    return base @ Rotation.from_rotvec(vectors).as_matrix()


def _limb(points: list[np.ndarray], trunk: np.ndarray, knee: bool) -> tuple[np.ndarray, np.ndarray]:
    """Rotations (F, 3, 3) of the two bones through a limb's three joints, each (F, 3)."""
    upper = _unit(points[0] - points[1])
    lower = _unit(points[1] - points[2])
    left = trunk[..., 0]
    up = trunk[..., 1]
    # The trunk's left, carried along the shortest arc from hanging down to where the limb points.
    halfway = _unit(up + upper)
    carried = left - 2 * halfway * np.sum(left * halfway, axis=1, keepdims=True)
    bend = np.cross(upper, lower) * (1 if knee else -1)
    slack = np.maximum(2 * _STRAIGHT_SINE - np.linalg.norm(bend, axis=1, keepdims=True), 0.0)
    hinge = bend + slack * carried
    return _frames(upper, hinge), _frames(lower, hinge)


def _up_axis(rest_up: np.ndarray, trunk_up: np.ndarray) -> np.ndarray:
    """The signed axis that the skeleton stands along, unless the motion is never upright along that one."""
    axes = np.vstack([np.eye(3), -np.eye(3)])
    at_rest = axes[np.argmax(axes @ rest_up)]
    if np.mean(trunk_up @ at_rest > 0.8) > 0.1:
        return at_rest
    return axes[np.argmax(axes @ trunk_up.mean(axis=0))]


def _first_real_frame(points: np.ndarray) -> int:
    """1 if the joints (F, J, 3) begin with an added T-pose, else 0."""
    if len(points) < 3:
        return 0
    shapes = points[:3] - points[:3].mean(axis=1, keepdims=True)
    first, second = np.linalg.norm(np.diff(shapes, axis=0), axis=2).max(axis=1)
    return int(first > max(_ADDED_POSE_JUMP * np.linalg.norm(shapes[1], axis=1).max(), 5 * second))


def retarget(clip: Clip, joints: Mapping[str, int]) -> np.ndarray:
    """Poses (F, bones, 3, 3), upright and facing +z. `joints` gives the clip's index for our joint names."""
    start = _first_real_frame(clip.positions[:, list(joints.values())])
    at = {name: clip.positions[start:, index] for name, index in joints.items()}
    turned = {name: clip.rotations[start:, index] for name, index in joints.items()}

    def middle(joint: str) -> np.ndarray:
        return (at[f"left_{joint}"] + at[f"right_{joint}"]) / 2

    spans = [
        (f"{side}_{limb[i]}", f"{side}_{limb[i + 1]}")
        for side in SIDES
        for limb in LIMBS.values()
        for i in (0, 1)
    ]
    for a, b in (
        *spans,
        ("left_hip", "right_hip"),
        ("left_shoulder", "right_shoulder"),
        ("left_hip", "left_shoulder"),
    ):
        if np.linalg.norm(at[a] - at[b], axis=1).min() == 0:
            raise InputError(
                f"{clip.path}: {clip.names[joints[a]]} and {clip.names[joints[b]]}, taken as {a} and {b}, "
                f"are in the same place. Give the file's names for {a} and {b} in `joint_map`."
            )

    trunk = _unit(middle("shoulder") - middle("hip"))
    slouch = _PELVIS_FOLLOWS_THIGHS * (_unit(middle("hip") - middle("knee")) - trunk)
    hips, shoulders = (_unit(at[f"left_{joint}"] - at[f"right_{joint}"]) for joint in ("hip", "shoulder"))
    poses = np.empty((len(trunk), BONE_COUNT, 3, 3))
    pelvis = poses[:, BONE["pelvis"]] = _frames(trunk + slouch, hips)
    poses[:, BONE["waist"]] = _frames(trunk, hips + shoulders)
    chest = poses[:, BONE["chest"]] = _frames(trunk - slouch, shoulders)
    poses[:, BONE["neck"]] = _follow(chest, turned["head"], share=0.5)
    poses[:, BONE["head"]] = _follow(chest, turned["head"])
    for side in SIDES:
        poses[:, bone_on(side, "collar")] = chest
        for first_bone, limb in LIMBS.items():
            bone = bone_on(side, first_bone)
            knee = first_bone == "thigh"
            upper, lower = _limb([at[f"{side}_{joint}"] for joint in limb], pelvis if knee else chest, knee)
            end = _follow(lower, turned[f"{side}_{limb[2]}"])
            poses[:, bone : bone + 3] = np.stack([upper, lower, end], axis=1)

    rest_up = clip.rest_positions[joints["head"]] - clip.rest_positions[joints["left_ankle"]]
    up = _up_axis(rest_up, _unit(middle("shoulder") - middle("ankle")))
    heading = _frames(np.broadcast_to(up, trunk.shape), hips + shoulders)
    return heading.transpose(0, 2, 1)[:, None] @ poses
