"""How well found joints match true ones: the share within 10 cm, and mean average precision."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gpuforest.body.parts import JOINT_NAMES, SCORED_JOINTS
from gpuforest.errors import InputError

HIT_RADIUS_M = 0.10


@dataclass(frozen=True)
class JointScores:
    """Scores by joint name. A joint with no true position in any frame is left out."""

    #: The share of the joint's true positions that were found within the radius.
    within: dict[str, float]
    average_precision: dict[str, float]
    #: The share over all true positions of all the joints.
    share_within: float
    mean_average_precision: float


def average_precision(hits: np.ndarray, confidence: np.ndarray, true_count: int) -> float:
    """The area under precision against recall, for proposals (N,) that hit or miss `true_count` targets.

    Proposals of equal confidence are taken together, so their order does not matter.
    """
    levels, level_of = np.unique(-confidence, return_inverse=True)
    new_hits = np.bincount(level_of, weights=hits, minlength=len(levels))
    precision = new_hits.cumsum() / np.bincount(level_of, minlength=len(levels)).cumsum()
    return float(precision @ new_hits / true_count)


def score_joints(
    found_m: np.ndarray,
    confidence: np.ndarray,
    true_m: np.ndarray,
    names: Sequence[str] = SCORED_JOINTS,
    radius_m: float = HIT_RADIUS_M,
) -> JointScores:
    """Scores the joints in `names`, given positions (N, J, 3) and confidences (N, J) in `JOINT_NAMES` order.

    A NaN in `found_m` is a joint not reported, which is a miss. A NaN in `true_m` is a joint whose place is
    unknown, which is not scored.
    """
    found_m, confidence, true_m = np.asarray(found_m), np.asarray(confidence), np.asarray(true_m)
    if (
        found_m.shape != true_m.shape
        or true_m.shape[1:] != (len(JOINT_NAMES), 3)
        or confidence.shape != true_m.shape[:2]
    ):
        raise InputError(
            f"found joints are {found_m.shape}, confidences {confidence.shape} and true joints {true_m.shape}; "
            f"give (N, {len(JOINT_NAMES)}, 3) positions and (N, {len(JOINT_NAMES)}) confidences"
        )
    if strangers := [name for name in names if name not in JOINT_NAMES]:
        raise InputError(f"there is no joint named {', '.join(strangers)}; use {', '.join(JOINT_NAMES)}")
    known = np.isfinite(true_m).all(axis=2)
    proposed = known & np.isfinite(found_m).all(axis=2)
    hits = np.linalg.norm(found_m - true_m, axis=2) <= radius_m
    scored = {name: JOINT_NAMES.index(name) for name in names if known[:, JOINT_NAMES.index(name)].any()}
    if not scored:
        raise InputError("there are no true joint positions to score against")

    precisions = {
        name: average_precision(hits[proposed[:, j], j], confidence[proposed[:, j], j], known[:, j].sum())
        for name, j in scored.items()
    }
    columns = list(scored.values())
    return JointScores(
        within={name: float(hits[:, j].sum() / known[:, j].sum()) for name, j in scored.items()},
        average_precision=precisions,
        share_within=float(hits[:, columns].sum() / known[:, columns].sum()),
        mean_average_precision=float(np.mean(list(precisions.values()))),
    )
