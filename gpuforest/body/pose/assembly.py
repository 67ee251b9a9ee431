"""Makes one skeleton out of each joint's modes.

The strongest mode of a half-hidden wrist is often somewhere else on the body. Bones of known length settle
that twice: they choose among the modes, and then pull weakly seen joints towards well seen ones.
"""

import numpy as np

from gpuforest.body.parts import JOINT_NAMES, SIDES

# (parent, child, length, its standard deviation), in metres for an adult and parents first.
_TRUNK_BONES = (
    ("neck", "head", 0.19, 0.04),
    ("neck", "spine", 0.36, 0.07),
    ("spine", "hip_center", 0.08, 0.08),
)
_LIMB_BONES = (
    ("neck", "shoulder", 0.20, 0.04),
    ("shoulder", "elbow", 0.25, 0.05),
    ("elbow", "wrist", 0.23, 0.05),
    ("wrist", "hand", 0.07, 0.035),
    ("spine", "hip", 0.16, 0.06),
    ("hip", "knee", 0.43, 0.08),
    ("knee", "ankle", 0.36, 0.06),
    ("ankle", "foot", 0.075, 0.04),
)
#: The area under a joint's mode, in cm², when it is in plain view: the median on simulated frames.
_USUAL_AREA_CM2 = {
    "head": 138, "neck": 68, "spine": 730, "center": 430, "shoulder": 70, "elbow": 36, "wrist": 14,
    "hand": 26, "hip": 190, "knee": 77, "ankle": 61, "foot": 44,
}  # fmt: skip
#: A joint with this share of its usual area has a confidence of one half.
_HALF_SURE = 0.25
#: A joint with less than this share has no support, and nor has a body whose best joints' median is less.
_LEAST_SUPPORT = 0.01
_LEAST_BODY_SUPPORT = 0.1
_BODY_JOINTS = 9
#: The weight of a bone's length against the logarithm of a mode's area, when choosing.
_LENGTH_WEIGHT = 1.25
#: A bone's stiffness is (this / its deviation)², against 1 for the mode of a joint in plain view.
_STIFF_M = 0.027
#: The wrist lies this far along the line from hand to elbow.
_WRIST_ALONG = 0.22
#: A body's size against an adult's, which is measured on its long bones.
_SIZES = (0.6, 1.2)
_LONG_BONE_M = 0.15
_RELAXING_ROUNDS = 8
_RELAXING_STEP = 0.6


def _joint(side: str, name: str) -> int:
    return JOINT_NAMES.index(name if name in JOINT_NAMES else f"{side}_{name}")


_TABLE = [(side, *bone) for side in SIDES for bone in _TRUNK_BONES * (side == SIDES[0]) + _LIMB_BONES]
_PARENTS = np.array([_joint(side, parent) for side, parent, *_ in _TABLE])
_CHILDREN = np.array([_joint(side, child) for side, _, child, *_ in _TABLE])
_LENGTHS_M, _DEVIATIONS_M = np.array([bone[3:] for bone in _TABLE]).T
_USUAL_AREA_M2 = np.array([_USUAL_AREA_CM2[name.split("_")[-1]] for name in JOINT_NAMES]) / 1e4


def _spring_matrix() -> np.ndarray:
    """(springs, J) weights on the joints: each bone's vector, then each wrist's step off its line."""
    joints = np.eye(len(JOINT_NAMES))
    arms = [[_joint(side, name) for name in ("wrist", "hand", "elbow")] for side in SIDES]
    wrists = np.array((1, _WRIST_ALONG - 1, -_WRIST_ALONG)) @ joints[arms]
    return np.vstack([joints[_CHILDREN] - joints[_PARENTS], wrists])


_SPRINGS = _spring_matrix()
_STIFFNESS = np.append(np.square(_STIFF_M / _DEVIATIONS_M), np.ones(len(SIDES)))


def _choose(modes_m: np.ndarray, areas_m2: np.ndarray) -> np.ndarray:
    """The best mode (J,) of each joint, by dynamic programming from the fingertips to the neck."""
    lengths_m = np.linalg.norm(modes_m[_PARENTS, :, None] - modes_m[_CHILDREN, None], axis=3)
    strain = (lengths_m - _LENGTHS_M[:, None, None]) / _DEVIATIONS_M[:, None, None]
    # A heavy-tailed cost, so that a joint with only wrong modes cannot drag its neighbours away.
    costs = np.nan_to_num(_LENGTH_WEIGHT * np.log1p(np.square(strain / 2)))
    merit = np.log(areas_m2 + 1e-12)
    follows = np.empty(costs.shape[:2], np.intp)
    for bone in reversed(range(len(costs))):
        options = merit[_CHILDREN[bone]] - costs[bone]
        follows[bone] = options.argmax(axis=1)
        merit[_PARENTS[bone]] += options.max(axis=1)
    chosen = merit.argmax(axis=1)
    for bone in range(len(costs)):
        chosen[_CHILDREN[bone]] = follows[bone, chosen[_PARENTS[bone]]]
    return chosen


def _relax(seen_m: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Joints (J, 3) tied by `weights` (J,) to where they were seen, and by springs to each other."""
    found = weights > 0
    intact = ~(_SPRINGS[:, ~found] != 0).any(axis=1)
    seen_m = np.where(found[:, None], seen_m, 0.0)
    bones = slice(len(_LENGTHS_M))
    sizes = np.linalg.norm(_SPRINGS[bones] @ seen_m, axis=1) / _LENGTHS_M
    sizes = sizes[intact[bones] & (_LENGTHS_M > _LONG_BONE_M)]
    rest_m = np.zeros((len(_SPRINGS), 1))
    rest_m[bones, 0] = _LENGTHS_M * (np.clip(np.median(sizes), *_SIZES) if len(sizes) else 1.0)

    pulls = _SPRINGS.T * (_STIFFNESS * intact)
    step = _RELAXING_STEP / (weights + (pulls * _SPRINGS.T).sum(axis=1) + ~found)
    joints_m = seen_m
    for _ in range(_RELAXING_ROUNDS):
        spans_m = _SPRINGS @ joints_m
        stretch_m = spans_m * (1 - rest_m / (np.linalg.norm(spans_m, axis=1, keepdims=True) + 1e-6))
        joints_m = joints_m + step[:, None] * (weights[:, None] * (seen_m - joints_m) - pulls @ stretch_m)
    return np.where(found[:, None], joints_m, np.nan)


def assemble(modes_m: np.ndarray, areas_m2: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Positions (J, 3) in metres and confidences (J,) from 0 to 1, from modes (J, M, 3) and areas (J, M).

    A joint with next to no area under its mode gets a NaN position and a confidence of 0.
    """
    chosen = np.arange(len(JOINT_NAMES)), _choose(modes_m, areas_m2)
    support = areas_m2[chosen] / _USUAL_AREA_M2
    support *= (support >= _LEAST_SUPPORT) & (
        np.median(np.sort(support)[-_BODY_JOINTS:]) >= _LEAST_BODY_SUPPORT
    )
    return _relax(modes_m[chosen], support), support / (support + _HALF_SURE)
