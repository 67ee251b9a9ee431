"""Turns a folder of BVH files into a library of distinct poses."""

import itertools
import os
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from gpuforest.body.parts import SIDES
from gpuforest.body.simulation.bvh import Clip, read_clip
from gpuforest.body.simulation.retarget import LIMBS, retarget
from gpuforest.body.simulation.skeleton import REST_PIVOTS, place_pivots
from gpuforest.core.errors import InputError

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
