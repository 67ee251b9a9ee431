"""Turns a folder of BVH files into a library of distinct poses on the simulator's rig.

Bones are aimed along the lines between the clip's joints, so its unit, proportions, rest pose and local
axes do not matter. Only the head, hands and feet, which have no joint beyond them, use its rotations.
"""

import itertools
import os
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from gpuforest.body.parts import SIDES
from gpuforest.body.simulation.bvh import Clip, read_clip
from gpuforest.body.simulation.skeleton import BONE, BONE_COUNT, REST_PIVOTS, bone_on, place_pivots
from gpuforest.core.arrays import unit_vectors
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


def _frames(up: np.ndarray, left: np.ndarray) -> np.ndarray:
    """(F, 3, 3) rotations whose y is `up` (F, 3) and whose x is as near `left` (F, 3) as that allows."""
    up = unit_vectors(up)
    # The nudge settles the case in which the two are exactly parallel.
    forward = unit_vectors(np.cross(unit_vectors(left) + np.array((1e-7, 2e-7, 3e-7)), up))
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
    upper = unit_vectors(points[0] - points[1])
    lower = unit_vectors(points[1] - points[2])
    left = trunk[..., 0]
    up = trunk[..., 1]
    # The trunk's left, carried along the shortest arc from hanging down to where the limb points.
    halfway = unit_vectors(up + upper)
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

    trunk = unit_vectors(middle("shoulder") - middle("hip"))
    slouch = _PELVIS_FOLLOWS_THIGHS * (unit_vectors(middle("hip") - middle("knee")) - trunk)
    hips, shoulders = (
        unit_vectors(at[f"left_{joint}"] - at[f"right_{joint}"]) for joint in ("hip", "shoulder")
    )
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
    up = _up_axis(rest_up, unit_vectors(middle("shoulder") - middle("ankle")))
    heading = _frames(np.broadcast_to(up, trunk.shape), hips + shoulders)
    return heading.transpose(0, 2, 1)[:, None] @ poses


#: What skeletons call each joint, best first. The order settles clashes: "LeftShoulder" is the collar bone
#: where there is also a "LeftArm", and "LeftLeg" is the knee.
SYNONYMS = {
    "shoulder": ("upperarm", "uparm", "armupper", "shldr", "shldrbend", "humerus", "arm", "shoulder"),
    "elbow": ("elbow", "forearm", "forearmbend", "lowerarm", "lowarm", "armlower", "radius"),
    "wrist": ("wrist", "hand"),
    "hip": ("upleg", "upperleg", "legupper", "thigh", "thighbend", "femur", "hip"),
    "knee": ("knee", "shin", "calf", "lowerleg", "lowleg", "leglower", "tibia", "leg"),
    "ankle": ("ankle", "foot"),
}
#: The joints that a skeleton must have, which are also the keys that a joint map may use.
MAPPED_JOINTS = ("head", *(f"{side}_{joint}" for side in SIDES for joint in SYNONYMS))
#: Two poses are duplicates when no joint of a 1.7 m body differs by more than this along any axis.
DUPLICATE_M = 0.05
_STANDARD_STATURE_M = 1.7
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_FILLER_WORDS = ("joint", "jnt", "bone")


def check_joint_map(joint_map: Mapping[str, str]) -> None:
    """Raises `InputError` unless the map goes from our joint names to strings."""
    if not isinstance(joint_map, Mapping):
        raise InputError(f"the joint map is {joint_map!r}; give a mapping such as {{'head': 'Skull'}}")
    for ours, theirs in joint_map.items():
        if ours not in MAPPED_JOINTS or not isinstance(theirs, str) or not theirs.strip():
            raise InputError(
                f"the joint map has {ours}={theirs}; write ours=theirs, where theirs is a joint in the BVH "
                f"file and ours is one of {', '.join(MAPPED_JOINTS)}"
            )


def _forms(joint: str) -> list[set[str]]:
    """The ways to spell each synonym of our `joint`, in lower case without separators."""
    if joint == "head":
        return [{"head"}, {"skull"}]
    side, kind = joint.split("_")
    return [{side + word, side[0] + word, word + side, word + side[0]} for word in SYNONYMS[kind]]


_KNOWN_FORMS = {form for joint in MAPPED_JOINTS for forms in _forms(joint) for form in forms}


def _spelling(name: str) -> str | None:
    """The longest known ending of a name: a prefix such as "mixamorig:" goes, but "ForeArm.L" is no arm."""
    words = [word.lower() for word in _WORD.findall(name)]
    words = [word for word in words if word not in _FILLER_WORDS]
    endings = ("".join(words[first:]) for first in range(len(words)))
    return next((ending for ending in endings if ending in _KNOWN_FORMS), None)


def _recognise(joint: str, spellings: list[str | None]) -> int | None:
    """The index of the skeleton's joint whose name means our `joint`."""
    for forms in _forms(joint):
        # Of "LHipJoint" and its child "LeftHip", the child is the one that moves the limb.
        matches = [index for index, known in enumerate(spellings) if known in forms]
        if matches:
            return matches[0] if joint.endswith(("head", "wrist", "ankle")) else matches[-1]
    return None


def _find(name: str, clip: Clip) -> int | None:
    """The index of the joint that the user calls `name`."""
    name = "_".join(name.split())
    return clip.names.index(name) if name in clip.names else None


def _descends(clip: Clip, joint: int, ancestor: int) -> bool:
    while joint > ancestor:
        joint = clip.parents[joint]
        if joint == ancestor:
            return True
    return False


def map_joints(clip: Clip, joint_map: Mapping[str, str]) -> dict[str, int]:
    """The clip's index for each of `MAPPED_JOINTS`.

    An entry of `joint_map` applies to the files that have such a joint, so a folder may mix skeletons.
    """
    spellings = [_spelling(name) for name in clip.names]
    found = {}
    for joint in MAPPED_JOINTS:
        index = _find(joint_map[joint], clip) if joint in joint_map else None
        index = _recognise(joint, spellings) if index is None else index
        if index is not None:
            found[joint] = index
    missing = [joint for joint in MAPPED_JOINTS if joint not in found]
    if missing:
        raise InputError(
            f"{clip.path}: no joint was recognised as {', '.join(missing)}. Pair each one "
            f"with the file's name for it in `joint_map`, as in {missing[0]}=NAME. "
            f"The file's joints are {', '.join(clip.names)}."
        )
    for side, limb in itertools.product(SIDES, LIMBS.values()):
        for above, below in itertools.pairwise(f"{side}_{joint}" for joint in limb):
            if not _descends(clip, found[below], found[above]):
                raise InputError(
                    f"{clip.path}: {clip.names[found[below]]}, taken as {below}, does not hang from "
                    f"{clip.names[found[above]]}, taken as {above}. "
                    "Correct them in `joint_map`."
                )
    return found


def _find_files(source: Path) -> list[Path]:
    if source.is_file():
        return [source]
    if not source.is_dir():
        raise InputError(f"{source} does not exist; give a BVH file or a folder of them")
    # Names that start with a dot are editors' and macOS's side files, not clips.
    files = [path for path in source.rglob("[!.]*") if path.suffix.lower() == ".bvh" and not path.is_dir()]
    if not files:
        raise InputError(f"{source} holds no .bvh files; give a BVH file or a folder of them")
    return sorted(files)


def drop_duplicates(poses: np.ndarray) -> np.ndarray:
    """The poses (N, bones, 3, 3), less each one that is within `DUPLICATE_M` of an earlier one kept."""
    points = place_pivots(poses, REST_PIVOTS * _STANDARD_STATURE_M).reshape(len(poses), -1)
    tree = KDTree(points)
    kept = np.ones(len(poses), dtype=bool)
    for index in range(len(poses)):
        if kept[index]:
            kept[tree.query_ball_point(points[index], DUPLICATE_M, p=np.inf)] = False
            kept[index] = True
    return poses[kept]


def load_poses(source: str | os.PathLike[str], joint_map: Mapping[str, str] | None = None) -> np.ndarray:
    """Distinct poses (N, bones, 3, 3) float32 from a BVH file, or from all those below a folder."""
    joint_map = joint_map or {}
    check_joint_map(joint_map)
    unused = dict(joint_map)
    poses = []
    for path in _find_files(Path(source)):
        clip = read_clip(path)
        unused = {ours: theirs for ours, theirs in unused.items() if _find(theirs, clip) is None}
        poses.append(drop_duplicates(retarget(clip, map_joints(clip, joint_map))).astype(np.float32))
    if unused:
        entries = ", ".join(f"{ours}={theirs}" for ours, theirs in unused.items())
        raise InputError(
            f"no file in {source} has the joint named by {entries}; check the joint map's spelling"
        )
    return drop_duplicates(np.concatenate(poses))
