"""Keeps a skeleton's bones to plausible lengths, and over time to the person's own."""

import math

import numpy as np

from gpuforest.backends.cpu.compiling import kernel
from gpuforest.body.parts import BONES
from gpuforest.body.simulation.skeleton import REST_JOINTS

_ENDS = np.array(BONES)
_ADULT_M = 1.72
_ROUNDS = 6
#: A bone's limits, as shares of an average adult's and of the person's own settled length.
_PLAUSIBLE = (0.5, 1.3)
_STEADY = (0.9, 1.1)
#: A length has settled after this many frames in which both its ends were sure, and later frames count
#: as if there had been no more than `_MEMORY`.
_SETTLED = 4.0
_MEMORY = 90.0


def bone_lengths_m(joints_m: np.ndarray) -> np.ndarray:
    """(..., bones) in the order of `BONES`, from (..., J, 3)."""
    return np.linalg.norm(joints_m[..., _ENDS[:, 0], :] - joints_m[..., _ENDS[:, 1], :], axis=-1)


USUAL_M = bone_lengths_m(REST_JOINTS * _ADULT_M)
_PLAUSIBLE_M = np.outer(USUAL_M, _PLAUSIBLE)


@kernel
def _constrain(joints_m: np.ndarray, freedom: np.ndarray, ends: np.ndarray, limits_m: np.ndarray) -> None:
    """Each end gives way in proportion to its freedom. In the last round only the outer end does."""
    for number in range(_ROUNDS + 1):
        for bone in range(len(ends)):
            inner, outer = ends[bone, 0], ends[bone, 1]
            squared_m2 = 0.0
            for axis in range(3):
                span_m = joints_m[outer, axis] - joints_m[inner, axis]
                squared_m2 += span_m * span_m
            length_m = math.sqrt(squared_m2) + 1e-9
            excess = 1 - min(max(length_m, limits_m[bone, 0]), limits_m[bone, 1]) / length_m
            share = freedom[inner] / (freedom[inner] + freedom[outer]) if number < _ROUNDS else 0.0
            for axis in range(3):
                span_m = joints_m[outer, axis] - joints_m[inner, axis]
                joints_m[inner, axis] += span_m * (excess * share)
                joints_m[outer, axis] -= span_m * (excess * (1 - share))


class Bones:
    """One person's bone lengths, as they have been seen so far."""

    def __init__(self) -> None:
        self._lengths_m = USUAL_M.copy()
        self._weights = np.full(len(BONES), 1e-6)

    def observe(self, joints_m: np.ndarray, confidence: np.ndarray) -> None:
        weights = np.square(confidence[_ENDS].prod(axis=1))
        self._weights = np.minimum(self._weights + weights, _MEMORY)
        seen_m = bone_lengths_m(joints_m).clip(*_PLAUSIBLE_M.T)
        self._lengths_m += (seen_m - self._lengths_m) * weights / self._weights

    def constrained(self, joints_m: np.ndarray, confidence: np.ndarray) -> np.ndarray:
        """The (J, 3) joints, with the less sure ends of bones moved until every length is within limits."""
        steady_m = np.outer(self._lengths_m, _STEADY).clip(_PLAUSIBLE_M[:, :1], _PLAUSIBLE_M[:, 1:])
        settled = np.minimum(self._weights / _SETTLED, 1)[:, None]
        moved_m = joints_m.copy()
        freedom = np.square(1.05 - confidence)
        _constrain(moved_m, freedom, _ENDS, _PLAUSIBLE_M + settled * (steady_m - _PLAUSIBLE_M))
        return moved_m
