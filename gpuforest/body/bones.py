"""Fits a skeleton with fixed bones and joint limits to joints that were found one by one."""

import math

import numpy as np

from gpuforest.backends.cpu.compiling import kernel
from gpuforest.backends.cpu.points import between, dot, length
from gpuforest.core.skeleton import (
    JOINT,
    OUTWARDS,
    PARENTS,
    REST_OFFSETS,
    SIDES,
    TWINS,
    joints_named,
)

_ROUNDS = 12
#: The statures, in metres, to which a bone may belong.
_STATURES_M = 0.9, 2.1
_USUAL_STATURE_M = 1.72
#: (J,) 0 for a bone of the trunk, 1 of an arm and 2 of a leg.
_LIMBS = np.zeros(len(PARENTS), int)
_LIMBS[joints_named("elbow", "wrist", "hand")] = 1
_LIMBS[joints_named("knee", "ankle", "foot")] = 2
_KINDS = np.minimum(np.arange(len(TWINS)), TWINS)  # a left bone is as long as its twin
#: (J, J − 1) how much each bone that is found says of a bone's size: most if it is of that kind or limb.
_KINSHIP = 3 * (_KINDS[:, None] == _KINDS[OUTWARDS]) + (_LIMBS[:, None] == _LIMBS[OUTWARDS]) + 0.4
#: (J,) a limb gives way more readily than the trunk, which would otherwise shake with it.
_MOBILITY = np.where(_LIMBS, 4.0, 1.0)
#: Doubtful votes fall short of their joints, so that bones seem shorter by up to this share.
_SHRINKAGE = 0.1
_BEST_WEIGHT = 25.0  # of a look in which every joint is sure
REST_LENGTHS = np.linalg.norm(REST_OFFSETS, axis=1)
USUAL_M = REST_LENGTHS[OUTWARDS] * _USUAL_STATURE_M

#: Joint limits, as the least and greatest distance between two joints over their distance in the T-pose.
_LIMITS = {
    ("left_hip", "right_hip"): (0.98, 1.02),
    ("left_shoulder", "right_shoulder"): (0.9, 1.3),
    ("hip_center", "neck"): (0.97, 1.02),
    ("spine", "head"): (0.88, 1.0),
    **{("spine", f"{side}_hip"): (0.92, 1.08) for side in SIDES},
    **{(f"{side}_shoulder", f"{side}_wrist"): (0.25, 1.0) for side in SIDES},
    **{(f"{side}_elbow", f"{side}_hand"): (0.88, 1.0) for side in SIDES},
    **{(f"{side}_hip", f"{side}_ankle"): (0.22, 1.0) for side in SIDES},
    **{(f"{side}_knee", f"{side}_foot"): (0.88, 1.04) for side in SIDES},
}
#: The ends of each limit and then of each bone, and the shares of its length at rest that it keeps between.
_ENDS = np.array(
    [*([JOINT[name] for name in pair] for pair in _LIMITS), *zip(PARENTS[OUTWARDS], OUTWARDS, strict=True)]
)
_SHARES = np.array([*_LIMITS.values(), *[(1.0, 1.0)] * len(OUTWARDS)])

#: (hinges, 4) the limit that spans each elbow and knee; then the joint above it, itself and the one below.
_HINGES = np.array(
    [
        (_ENDS.tolist().index([PARENTS[hinge], tip]), PARENTS[hinge], hinge, tip)
        for hinge, tip in zip(joints_named("elbow", "knee"), joints_named("wrist", "ankle"), strict=True)
    ]
)
_BEND_SLACK_DEG = 60.0  # by which the fit may change a bend in which there is no confidence


def _lineage() -> np.ndarray:
    """(J, J): 1 where the column is the row's joint or one of its ancestors."""
    lineage = np.eye(len(PARENTS))
    for joint in OUTWARDS:
        lineage[joint] += lineage[PARENTS[joint]]
    return lineage


_SPANS = np.subtract(*_lineage()[_ENDS.T])  # from offsets to the line between each pair of ends, at rest


def bone_lengths_m(joints_m: np.ndarray) -> np.ndarray:
    """(..., J − 1) in the order of `OUTWARDS`, from (..., J, 3)."""
    return np.linalg.norm(joints_m[..., OUTWARDS, :] - joints_m[..., PARENTS[OUTWARDS], :], axis=-1)


class Bones:
    """One person's bone lengths, as far as they are known."""

    def __init__(self) -> None:
        self.statures_m = np.full(len(PARENTS), _USUAL_STATURE_M)  # of someone who has each such bone
        self.weight = 1.0  # of all the evidence, against that of knowing only that this is a person

    def observe(self, joints_m: np.ndarray, confidence: np.ndarray, share: float = 1.0) -> None:
        """`share` is how much of a new look at the person this is."""
        weights = _KINSHIP * (confidence[OUTWARDS] * confidence[PARENTS[OUTWARDS]] + 1e-4)
        statures_m = weights @ bone_lengths_m(joints_m) / (weights @ REST_LENGTHS[OUTWARDS])
        mean_confidence = float(confidence.mean())
        statures_m /= 1 - _SHRINKAGE * (1 - mean_confidence)
        weight = share * _BEST_WEIGHT * mean_confidence**5
        self.weight += weight
        self.statures_m += (statures_m.clip(*_STATURES_M) - self.statures_m) * weight / self.weight

    @property
    def offsets_m(self) -> np.ndarray:
        """(J, 3) in the T-pose."""
        return REST_OFFSETS * self.statures_m[:, None]


@kernel
def _hold_bends(
    joints_m: np.ndarray,
    confidence: np.ndarray,
    lengths_m: np.ndarray,
    hinges: np.ndarray,
    limits_m: np.ndarray,
) -> None:
    """Narrows the limit across each hinge to the distances that leave it bent about as it was found.

    Otherwise an arm whose bones are 3% too long would take up the slack by bending 28°.
    """
    for hinge in range(len(hinges)):
        limit, top, middle, tip = hinges[hinge, 0], hinges[hinge, 1], hinges[hinge, 2], hinges[hinge, 3]
        upper = between(joints_m[top], joints_m[middle])
        lower = between(joints_m[middle], joints_m[tip])
        bend = math.acos(min(max(dot(upper, lower) / (length(upper) * length(lower)), -1.0), 1.0))
        slack = math.radians(_BEND_SLACK_DEG) * (1 - min(confidence[middle], confidence[tip])) ** 2
        upper_m = lengths_m[middle]
        lower_m = lengths_m[tip]
        least_m, greatest_m = limits_m[limit, 0], limits_m[limit, 1]
        for end, allowed in enumerate((min(bend + slack, math.pi), max(bend - slack, 0.0))):
            reach_m = length((upper_m + lower_m * math.cos(allowed), lower_m * math.sin(allowed), 0.0))
            limits_m[limit, end] = min(max(reach_m, least_m), greatest_m)


@kernel
def _project(
    joints_m: np.ndarray, freedom: np.ndarray, ends: np.ndarray, limits_m: np.ndarray, n_bones: int
) -> None:
    """Each end gives way in proportion to its freedom. In a last round only the bones' outer ends do."""
    for number in range(_ROUNDS + 1):
        for link in range(0 if number < _ROUNDS else len(ends) - n_bones, len(ends)):
            inner, outer = ends[link, 0], ends[link, 1]
            joints_m[outer, link % 3] += 1e-9  # so that two joints in one place have a direction
            span_m = between(joints_m[inner], joints_m[outer])
            length_m = length(span_m)
            excess = 1 - min(max(length_m, limits_m[link, 0]), limits_m[link, 1]) / length_m
            share = freedom[inner] / (freedom[inner] + freedom[outer]) if number < _ROUNDS else 0.0
            for axis in range(3):
                joints_m[inner, axis] += span_m[axis] * (excess * share)
                joints_m[outer, axis] -= span_m[axis] * (excess * (1 - share))


def fit(joints_m: np.ndarray, confidence: np.ndarray, offsets_m: np.ndarray) -> np.ndarray:
    """The (J, 3) joints, moved until every bone is as long as its offset. The less sure move further.

    This is position-based dynamics (Müller and others, 2007).
    """
    fitted_m = joints_m.astype(float)
    limits_m = _SHARES * np.linalg.norm(_SPANS @ offsets_m, axis=1, keepdims=True)
    _hold_bends(fitted_m, confidence, np.linalg.norm(offsets_m, axis=1), _HINGES, limits_m)
    _project(fitted_m, _MOBILITY / np.square(confidence + 0.03), _ENDS, limits_m, len(OUTWARDS))
    return fitted_m
