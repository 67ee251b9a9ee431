"""The chance that a group of pixels is a person, and that a joint is within 10 cm. Both are logistic fits."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from gpuforest.body.parts import BACKGROUND, JOINT_NAMES, PART_NAMES
from gpuforest.body.tracking.skeletons import Skeleton
from gpuforest.body.tracking.votes import Ballots

_LEAST_AREA_M2 = 1e-3
_RIDGE = 1.0


def _pairing(names: tuple[str, ...]) -> np.ndarray:
    """(kinds, names) ones that add each left thing to its right twin."""
    kinds = np.array([name.removeprefix("left_").removeprefix("right_") for name in names])
    return (np.unique(kinds)[:, None] == kinds).astype(np.float32)


_PART_KINDS = _pairing(PART_NAMES)
_JOINT_KINDS = _pairing(JOINT_NAMES)


def person_clues(ballots: Ballots, skeleton: Skeleton, detected: float) -> np.ndarray:
    """(N_PERSON_WEIGHTS,) measures of one group. `detected` is the detector's mean probability on it."""
    weights_m2 = ballots.weights_m2 + 1e-9
    parts = ballots.proba[:, :BACKGROUND]
    part_areas_m2 = np.einsum("n,nk->k", ballots.areas_m2, parts)
    areas_m2 = np.concatenate(
        [[weights_m2.sum()], _PART_KINDS @ part_areas_m2, _JOINT_KINDS @ skeleton.supports_m2]
    )
    means = (
        1.0,
        detected,
        np.average(ballots.person_proba, weights=ballots.areas_m2),
        np.average(ballots.person_proba, weights=weights_m2),
        np.average(parts.max(axis=1), weights=weights_m2),
        np.log(np.average(ballots.spreads_m.min(axis=1), weights=weights_m2)),
        np.average(skeleton.agreements, weights=skeleton.supports_m2),
    )
    return np.concatenate([means, np.log(areas_m2 + _LEAST_AREA_M2)])


def joint_clues(skeleton: Skeleton) -> np.ndarray:
    """(J, N_JOINT_WEIGHTS) measures of each joint."""
    overall = np.full(len(JOINT_NAMES), skeleton.agreements.mean())
    measures = np.log(skeleton.supports_m2 + 1e-6), skeleton.agreements, np.log(skeleton.spreads_m), overall
    return np.column_stack([*measures, np.eye(len(JOINT_NAMES))])


def chance(clues: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return expit(clues @ weights)


def fit_weights(clues: np.ndarray, is_right: np.ndarray) -> np.ndarray:
    """The float32 weights under which (N, clues) best foretell (N,) `is_right`."""
    signed = clues * np.where(is_right, 1.0, -1.0)[:, None]

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        margins = signed @ weights
        value = _RIDGE * weights @ weights / 2 - log_expit(margins).sum()
        return value, _RIDGE * weights - expit(-margins) @ signed

    return minimize(loss, np.zeros(clues.shape[1]), jac=True, method="L-BFGS-B").x.astype(np.float32)
