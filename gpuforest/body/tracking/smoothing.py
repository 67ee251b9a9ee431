"""Smooths one person's joints over time."""

import math

import numpy as np

from gpuforest.core.skeleton import TWINS, joints_named

# The 1€ filter (Casiez, Roussel and Vogel, 2012): the faster a joint moves, the less it is smoothed.
_MIN_CUTOFF_HZ = 0.25
_HZ_PER_M_PER_S = np.full((len(TWINS), 1), 4.5)
_HZ_PER_M_PER_S[joints_named("knee", "ankle", "foot")] = 12.0
_HZ_PER_M_PER_S[joints_named("elbow", "wrist", "hand")] = 30.0  # an arm turns back within a frame or two
_SPEED_CUTOFF_HZ = 2.0
#: A joint that has been out of sight for longer than this is not smoothed towards where it was.
_FRESH_S = 0.25

# A Kalman filter weighs each joint against where it was heading, so that a hidden arm does not flail.
_LIMB_M_PER_S = 1.5  # the process noise
_EVEN_ODDS_ERROR_M = 0.07  # the measurement noise, of a joint whose confidence is a half
_ERROR_POWER = 1.2  # of the odds against a joint, with which that noise grows
_COASTING_S = 0.05  # the time over which a joint that is lost comes to rest on the body


def _low_pass_share(cutoff_hz: np.ndarray | float, elapsed_s: float) -> np.ndarray | float:
    """How much of a new value a first-order low-pass filter takes."""
    return 1 / (1 + 1 / (2 * math.pi * cutoff_hz * elapsed_s))


def _variances_m2(confidence: np.ndarray) -> np.ndarray:
    """(J, 1) of joints that are found with these confidences."""
    odds_against = 1 / confidence.clip(1e-3, 1 - 1e-3)[:, None] - 1
    return np.square(_EVEN_ODDS_ERROR_M * odds_against**_ERROR_POWER)


class JointFilter:
    def __init__(self, found_m: np.ndarray, confidence: np.ndarray) -> None:
        self.joints_m = found_m
        self._closing_m_per_s = np.zeros_like(found_m)  # from the smooth joints towards those that are found
        self._swings_m_per_s = np.zeros_like(found_m)  # of the smooth joints, about the trunk
        self._variances_m2 = _variances_m2(confidence)

    def swap_sides(self) -> None:
        self.joints_m = self.joints_m[TWINS]
        self._closing_m_per_s = self._closing_m_per_s[TWINS]
        self._swings_m_per_s = self._swings_m_per_s[TWINS]
        self._variances_m2 = self._variances_m2[TWINS]

    def update(
        self, found_m: np.ndarray, confidence: np.ndarray, step_m: np.ndarray, elapsed_s: float
    ) -> None:
        """`step_m` is how far the trunk has moved."""
        steps_m = found_m - self.joints_m
        change = steps_m / elapsed_s - self._closing_m_per_s
        self._closing_m_per_s += change * _low_pass_share(_SPEED_CUTOFF_HZ, elapsed_s)
        speeds = np.linalg.norm(self._closing_m_per_s, axis=1, keepdims=True)
        shares = _low_pass_share(_MIN_CUTOFF_HZ + _HZ_PER_M_PER_S * speeds, elapsed_s)
        predicted_m2 = self._variances_m2 + (_LIMB_M_PER_S * elapsed_s) ** 2
        gains = predicted_m2 / (predicted_m2 + _variances_m2(confidence))
        self._variances_m2 = predicted_m2 * (1 - gains)
        if elapsed_s <= _FRESH_S:
            coasted_m = step_m + self._swings_m_per_s * elapsed_s * math.exp(-elapsed_s / _COASTING_S)
            steps_m = gains * shares * steps_m + (1 - gains) * coasted_m
        self._swings_m_per_s = (steps_m - step_m) / elapsed_s
        self.joints_m = self.joints_m + steps_m
