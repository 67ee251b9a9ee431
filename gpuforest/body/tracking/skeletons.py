"""One person's skeleton over time: which side is their left, their joints smoothed, and their own bones."""

import math

import numpy as np

from gpuforest.body.bones import Bones, fit
from gpuforest.body.limbs import fit_limbs
from gpuforest.body.tracking.finder import Detection
from gpuforest.body.tracking.smoothing import JointFilter
from gpuforest.core.camera import Camera
from gpuforest.core.skeleton import TWINS, facing, joints_named

#: The votes repeat their mistakes, so a new look at someone takes this long, or a step of this length.
_LOOK_S = 0.3
_LOOK_M = 0.3

# The evidence for which side is left, in log odds.
_WALKING_LOG_ODDS = 4.0  # for each step, that it goes the way that the person faces
_STEADY_LOG_ODDS = 8.0  # at most, that they have not turned round since the frame before
_TURN_S = 0.5  # in which that evidence falls to a half

_SHOULDERS = joints_named("shoulder")
_TRUNK = joints_named("neck", "spine", "hip_center")
_SHOULDER_SPAN_M = 0.32

#: Bones are fixed when someone is first reported. They change only if a better look shows them to be wrong
#: by this share, as for a child who came in half hidden, and never once the evidence has this weight.
_WRONG_SIZE = 0.12
_SETTLED_WEIGHT = 30.0

#: A joint is seen if it has this confidence, and lies in the frame with no reading this far in front of it.
_SEEN_CONFIDENCE = 0.3
_COVER_M = 0.22


def _voted_log_odds(detection: Detection) -> float:
    """That the votes have left and right the right way round. Where they doubt it, the shoulders collapse."""
    span = min(math.dist(*detection.joints_m[_SHOULDERS]) / _SHOULDER_SPAN_M, 1)
    return 2.0 * span + 2.0 * float(detection.joint_confidence[_SHOULDERS].mean()) - 0.5


def are_seen(
    joints_m: np.ndarray, confidence: np.ndarray, depth_mm: np.ndarray, camera: Camera
) -> np.ndarray:
    """(J,) False for the joints that are only inferred."""
    with np.errstate(divide="ignore", invalid="ignore"):
        x, y = np.rint(camera.project(joints_m)).T
    is_inside = (x >= 0) & (x < camera.width) & (y >= 0) & (y < camera.height) & (joints_m[:, 2] > 0)
    rows, columns = (np.where(is_inside, each, 0).astype(int) for each in (y, x))
    surface_m = depth_mm[rows, columns] / 1000
    is_covered = (surface_m > 0) & (surface_m < joints_m[:, 2] - _COVER_M)
    return is_inside & ~is_covered & (confidence >= _SEEN_CONFIDENCE)


class Skeleton:
    def __init__(self, detection: Detection) -> None:
        #: Whether the latest detection's left is the person's right.
        self.is_swapped = False
        self.confidence = detection.joint_confidence
        self._side_log_odds = max(_voted_log_odds(detection), 0)
        self._mean_confidence = self.confidence  # over some frames, or the fit would shake with it
        self._bones = Bones()
        self._bones.observe(detection.joints_m, detection.joint_confidence)
        self._found_m = detection.joints_m
        self._filter = JointFilter(self._on_surface_m(detection), self.confidence)
        self.offsets_m = self._bones.offsets_m

    def joints_m(self) -> np.ndarray:
        return fit(self._filter.joints_m, self._mean_confidence, self.offsets_m)

    def update(self, detection: Detection, elapsed_s: float, is_reported: bool) -> None:
        step_m = (detection.joints_m[_TRUNK] - self._found_m[_TRUNK]).mean(axis=0)
        looks = max(elapsed_s / _LOOK_S, math.hypot(*step_m) / _LOOK_M)
        self._choose_sides(detection, step_m, looks)
        order = TWINS if self.is_swapped else slice(None)
        self._found_m = detection.joints_m[order]
        self.confidence = detection.joint_confidence[order]
        self._filter.update(self._on_surface_m(detection)[order], self.confidence, step_m, elapsed_s)
        change = self.confidence - self._mean_confidence
        self._mean_confidence = self._mean_confidence + change * min(looks, 1)
        self._measure(min(looks, 1), is_reported)

    def _on_surface_m(self, detection: Detection) -> np.ndarray:
        return fit_limbs(
            detection.joints_m, detection.joint_confidence, self._bones.statures_m, detection.surface
        )

    def _choose_sides(self, detection: Detection, step_m: np.ndarray, looks: float) -> None:
        """A step of the forward algorithm, between the detection as it is and with its sides swapped."""
        forward = facing(detection.joints_m)
        alignment = float(forward @ facing(self._filter.joints_m))
        steady = _STEADY_LOG_ODDS * alignment / (1 + looks * _LOOK_S / _TURN_S)
        log_odds = np.logaddexp(self._side_log_odds + steady, 0) - np.logaddexp(self._side_log_odds, steady)
        walked = float(forward @ step_m) / _LOOK_M / max(looks, 1)
        log_odds += _WALKING_LOG_ODDS * walked + min(looks, 1) * _voted_log_odds(detection)
        self.is_swapped = bool(log_odds < 0)
        self._side_log_odds = abs(log_odds)
        if self.is_swapped != (steady < 0):  # the frames before had it wrong
            self._filter.swap_sides()

    def _measure(self, share: float, is_reported: bool) -> None:
        """From the votes, as limbs that are fitted to the bones' lengths would only confirm them."""
        if self._bones.weight < _SETTLED_WEIGHT:
            self._bones.observe(self._found_m, self.confidence, share)
            offsets_m = self._bones.offsets_m
            if not is_reported or abs(abs(offsets_m).sum() / abs(self.offsets_m).sum() - 1) > _WRONG_SIZE:
                self.offsets_m = offsets_m
