"""Who is who from one frame to the next."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import expit, logit

from gpuforest.backends.bodies import CHEST
from gpuforest.body.tracking.finder import Detection
from gpuforest.body.tracking.skeletons import Skeleton
from gpuforest.core.camera import Camera

LARGEST_ID = 65535  # as a 16-bit image holds; after it, numbers begin again
#: How long a track lasts out of sight, once it is confirmed and while it is tentative.
_MAX_AGE_S = 2.5
_TENTATIVE_MAX_AGE_S = 0.3
#: How far from where they were expected someone may be found, at once and for each second out of sight.
_GATE_M = 0.7
_GATE_M_PER_S = 0.6
#: Someone who has walked out of the frame must come back where they went, or each passer-by would take the
#: number of the last to go the other way.
_RETURN_GATE_M = 0.4
#: They are walking out if within this time they would be outside the frame, and this much further out.
_LEAVING_S = 0.25
_LEAVING_M = 0.1
_COASTING_S = 0.8  # the time over which someone out of sight is taken to slow down
_VELOCITY_S = 0.25  # the time over which their velocity is averaged
_CONFIDENCE_S = 0.25  # and their confidence
_LARGEST_LOG_ODDS = 12.0
#: Of the log odds of a first look, in a recording that has begun. Furniture has its lucky frames, and so
#: anything doubtful must convince for several.
_FIRST_LOOK_SHARE = 0.5
#: Someone who is already tracked is followed down to these shares of the confidence that a newcomer needs:
#: in one frame, as a mere scrap would drag their track astray; and on average, until they have moved.
_LEAST_FRAME_SHARE = 0.6
_LEAST_STILL_SHARE = 0.85
#: What counts against something that has never moved: that fact, and a frame that does not show it.
_STILLNESS_LOG_ODDS = -1.2
_MISSED_LOG_ODDS = -2.0
_USUAL_GAP_M = 0.5  # a match costs its gap squared over this, so that two short steps beat one leap
_NO_MATCH_M = 100.0
_PENALTY_M = 0.3  # added to the cost of matching a track that is tentative, or was not seen lately
_MOVED_M = 0.3  # from where they were first seen, after which someone is known to be no statue


def chest_of(detection: Detection) -> np.ndarray:
    return detection.joints_m[CHEST].mean(axis=0)


def _beyond_edge_m(point_m: np.ndarray, camera: Camera) -> float:
    """How far a point is outside the camera's view, across the optical axis. Inside, it is negative."""
    x_m, y_m, z_m = point_m.tolist()
    left, top = camera.rays(0, 0)
    right, bottom = camera.rays(camera.width, camera.height)
    return float(max(left * z_m - x_m, x_m - right * z_m, top * z_m - y_m, y_m - bottom * z_m))


def _share_of_mean(elapsed_s: float) -> float:
    return elapsed_s / (elapsed_s + _CONFIDENCE_S)


def _log_odds(detection: Detection) -> float:
    return float(np.clip(logit(detection.confidence), -_LARGEST_LOG_ODDS, _LARGEST_LOG_ODDS))


class Track:
    """One person as last seen. It is tentative, and has no number, until it is confirmed to be a person.

    Following tentative tracks keeps a coat stand from being taken for a person on the strength of one frame.
    """

    def __init__(self, detection: Detection, share: float) -> None:
        self.id = 0
        self.is_person = False
        self.detection = detection
        self._log_odds = share * _log_odds(detection)
        self.unseen_s = 0.0
        self.has_moved = False
        self._chest_m = self._first_chest_m = self._mean_chest_m = chest_of(detection)
        self.velocity_m_per_s = np.zeros(3)
        self.skeleton = Skeleton(detection)

    @property
    def mean_confidence(self) -> float:
        """Its confidence, averaged over the last moments."""
        return float(expit(self._log_odds))

    def _expected_m(self, after_s: float) -> np.ndarray:
        """Their chest, this long after they were last seen."""
        coasting_s = -_COASTING_S * math.expm1(-after_s / _COASTING_S)
        return self._chest_m + self.velocity_m_per_s * coasting_s

    def _is_walking_out(self, camera: Camera) -> bool:
        soon_m = _beyond_edge_m(self._expected_m(self.unseen_s + _LEAVING_S), camera)
        return soon_m > 0 and soon_m > _beyond_edge_m(self._chest_m, camera) + _LEAVING_M

    def gaps_m(self, chests_m: np.ndarray, camera: Camera) -> np.ndarray:
        """From where they are expected to each of (N, 3) chests; infinite if it cannot be theirs."""
        gaps_m = np.linalg.norm(chests_m - self._expected_m(self.unseen_s), axis=1)
        is_near = gaps_m < _GATE_M + _GATE_M_PER_S * self.unseen_s
        if self._is_walking_out(camera):
            is_near &= np.minimum(gaps_m, np.linalg.norm(chests_m - self._chest_m, axis=1)) < _RETURN_GATE_M
        return np.where(is_near, gaps_m, np.inf)

    def update(self, detection: Detection) -> None:
        elapsed_s = self.unseen_s
        chest_m = chest_of(detection)
        velocity = (chest_m - self._chest_m) / elapsed_s
        self.velocity_m_per_s += (velocity - self.velocity_m_per_s) * elapsed_s / (elapsed_s + _VELOCITY_S)
        step_m = chest_m - self._mean_chest_m
        self._mean_chest_m = self._mean_chest_m + step_m * _share_of_mean(elapsed_s)
        self.has_moved |= math.dist(self._mean_chest_m, self._first_chest_m) > _MOVED_M
        self.skeleton.update(detection, elapsed_s, is_reported=bool(self.id))
        self.detection = detection
        self._chest_m = chest_m
        self.unseen_s = 0.0

    def weigh_frame(self, elapsed_s: float) -> None:
        """Adds to its confidence what the latest frame showed, or did not."""
        if self.unseen_s and self.has_moved:
            return
        log_odds = _MISSED_LOG_ODDS if self.unseen_s else _log_odds(self.detection)
        log_odds += 0 if self.has_moved else _STILLNESS_LOG_ODDS
        self._log_odds += (log_odds - self._log_odds) * _share_of_mean(elapsed_s)

    def judge(self, min_confidence: float) -> None:
        """Sets `is_person`, for a frame that shows it."""
        least = min_confidence * (_LEAST_STILL_SHARE if self.is_person else 1)
        self.is_person = bool(self.id and self.has_moved) or self.mean_confidence >= least


class Tracks:
    def __init__(self, min_confidence: float) -> None:
        self._min_confidence = min_confidence
        self._tracks: list[Track] = []
        self._has_begun = False
        self._last_id = 0

    @property
    def ids(self) -> frozenset[int]:
        return frozenset(track.id for track in self._tracks if track.id)

    def forget(self) -> None:
        """Whoever is seen next gets a new number."""
        self._tracks = []
        self._has_begun = False

    def update(self, detections: Sequence[Detection], elapsed_s: float, camera: Camera) -> list[Track]:
        """The tracks of the people among `detections`, in the order of their numbers."""
        for track in self._tracks:
            track.unseen_s += elapsed_s
        self._tracks = [
            track
            for track in self._tracks
            if track.unseen_s <= (_MAX_AGE_S if track.id else elapsed_s + _TENTATIVE_MAX_AGE_S)
        ]
        least = self._min_confidence
        # The sure detections choose first, so that a fragment beside someone does not take their number.
        sure = [each for each in detections if each.confidence >= least]
        doubtful = [each for each in detections if _LEAST_FRAME_SHARE * least <= each.confidence < least]
        unmatched = self._assign(sure, camera) + self._assign(doubtful, camera)
        for track in self._tracks:
            track.weigh_frame(elapsed_s)
        share = max(_FIRST_LOOK_SHARE, _share_of_mean(elapsed_s)) if self._has_begun else 1
        self._has_begun = True
        self._tracks += [Track(each, share) for each in sorted(unmatched, key=lambda each: chest_of(each)[0])]
        seen = [track for track in self._tracks if not track.unseen_s]
        for track in seen:
            track.judge(least)
            if track.is_person and not track.id:
                self._last_id = self._last_id % LARGEST_ID + 1
                track.id = self._last_id
        return sorted((track for track in seen if track.is_person), key=lambda track: track.id)

    def _assign(self, detections: Sequence[Detection], camera: Camera) -> list[Detection]:
        """Gives detections to the tracks that have none yet, and returns those that are left over."""
        waiting = [track for track in self._tracks if track.unseen_s]
        if not (waiting and detections):
            return list(detections)
        chests_m = np.array([*map(chest_of, detections)])
        gaps_m = np.array([track.gaps_m(chests_m, camera) for track in waiting])
        unseen_s = np.array([[track.unseen_s] for track in waiting])
        is_near = np.isfinite(gaps_m)
        # Of two who might be a detection, one who was seen lately, or who has a number, is the likelier.
        penalties_m = np.minimum(unseen_s, _PENALTY_M) + [
            [0 if track.id else _PENALTY_M] for track in waiting
        ]
        costs = np.where(is_near, np.square(gaps_m) / _USUAL_GAP_M + penalties_m, _NO_MATCH_M)
        left = dict(enumerate(detections))
        for row, column in zip(*linear_sum_assignment(costs), strict=True):
            if is_near[row, column]:
                waiting[row].update(left.pop(column))
        return list(left.values())
