"""Gives found joints a person's own bones."""

import numpy as np

from gpuforest.core.skeleton import OUTWARDS, PARENTS, REST_OFFSETS, unit

_ADULT_M = 1.72


def bone_lengths_m(joints_m: np.ndarray) -> np.ndarray:
    """(..., J − 1) in the order of `OUTWARDS`, from (..., J, 3)."""
    return np.linalg.norm(joints_m[..., OUTWARDS, :] - joints_m[..., PARENTS[OUTWARDS], :], axis=-1)


USUAL_M = np.linalg.norm(REST_OFFSETS[OUTWARDS], axis=1) * _ADULT_M


def measure(joints_m: np.ndarray, confidence: np.ndarray) -> np.ndarray:
    """(J, 3) offsets at rest, of the stature that suits these joints."""
    weights = confidence[OUTWARDS] * confidence[PARENTS[OUTWARDS]] * USUAL_M + 1e-3
    return (
        REST_OFFSETS * _ADULT_M * np.clip(weights @ bone_lengths_m(joints_m) / (weights @ USUAL_M), 0.5, 1.25)
    )


def fit(joints_m: np.ndarray, offsets_m: np.ndarray) -> np.ndarray:
    """The (J, 3) joints, with each bone aimed at its joint and as long as its offset."""
    fitted_m = joints_m.copy()
    lengths_m = np.linalg.norm(offsets_m, axis=1)
    for joint in OUTWARDS:
        start_m = fitted_m[PARENTS[joint]]
        fitted_m[joint] = start_m + lengths_m[joint] * unit(joints_m[joint] - start_m)
    return fitted_m
