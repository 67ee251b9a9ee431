"""Who is who from one frame to the next, and their joints smoothed over time."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import expit, logit

from gpuforest.body.tracking.bones import Bones
from gpuforest.body.tracking.finder import Candidate
from gpuforest.body.tracking.nearness import CHEST

LARGEST_ID = 65535  # as a 16-bit image holds; after it, numbers begin again
#: How long someone who is out of sight keeps their number.
_PATIENCE_S = 2.5
_DOUBTFUL_S = 0.3  # how long something that has none is remembered
#: How far from where they were expected someone may be found, at once and for each second out of sight.
_GATE_M = 0.7
_GATE_M_PER_S = 0.6
_COASTING_S = 0.8  # the time over which someone out of sight is taken to slow down
_VELOCITY_S = 0.15  # the time over which their velocity is averaged
_BELIEF_S = 0.25  # and their confidence
_SUREST = 12.0  # in log odds
#: Someone who is already tracked is followed down to these shares of the confidence that a newcomer needs,
#: in one frame and on average.
_FOLLOWED = 0.1
_BELIEVED = 0.4
_HANDICAP_M = 0.3
_MOVED_M = 0.3

# The 1€ filter (Casiez, Roussel and Vogel, 2012): the faster a joint moves, the less it is smoothed.
_RESTING_HZ = 0.7
_HZ_PER_M_PER_S = 6.0
_SPEED_HZ = 2.0
#: A joint that has been out of sight for longer than this is not smoothed towards where it was.
_FRESH_S = 0.25


def _share(cutoff_hz: np.ndarray | float, elapsed_s: float) -> np.ndarray | float:
    """How much of a new value a first-order low-pass filter takes."""
    return 1 / (1 + 1 / (2 * math.pi * cutoff_hz * elapsed_s))


def chest_of(candidate: Candidate) -> np.ndarray:
    return candidate.joints_m[CHEST].mean(axis=0)


def _log_odds(candidate: Candidate) -> float:
    return float(np.clip(logit(candidate.confidence), -_SUREST, _SUREST))


class Track:
    """One person as last seen, or something doubtful. It has no number until it is believed to be a person.

    Following doubtful things keeps a coat stand from being taken for a person on the strength of one frame.
    """

    def __init__(self, candidate: Candidate) -> None:
        self.id = 0
        self.candidate = candidate
        self._log_odds = _log_odds(candidate)
        self.unseen_s = 0.0
        self.has_moved = False
        self._first_chest_m = chest_of(candidate)
        self._velocity = np.zeros(3)
        self._smooth_m = candidate.joints_m
        self._joint_velocities = np.zeros_like(candidate.joints_m)
        self._bones = Bones()

    @property
    def belief(self) -> float:
        """Its confidence, averaged over the last moments."""
        return float(expit(self._log_odds))

    def expected_m(self) -> np.ndarray:
        return chest_of(self.candidate) - self._velocity * _COASTING_S * math.expm1(
            -self.unseen_s / _COASTING_S
        )

    def see(self, candidate: Candidate) -> None:
        elapsed_s = self.unseen_s
        velocity = (chest_of(candidate) - chest_of(self.candidate)) / elapsed_s
        self._velocity += (velocity - self._velocity) * elapsed_s / (elapsed_s + _VELOCITY_S)
        self._log_odds += (_log_odds(candidate) - self._log_odds) * elapsed_s / (elapsed_s + _BELIEF_S)
        self.has_moved |= math.dist(chest_of(candidate), self._first_chest_m) > _MOVED_M
        self._smooth(candidate, elapsed_s)
        self._bones.observe(candidate.joints_m, candidate.joint_confidence)
        self.candidate = candidate
        self.unseen_s = 0.0

    def _smooth(self, candidate: Candidate, elapsed_s: float) -> None:
        steps_m = candidate.joints_m - self._smooth_m
        self._joint_velocities += (steps_m / elapsed_s - self._joint_velocities) * _share(
            _SPEED_HZ, elapsed_s
        )
        speeds = np.linalg.norm(self._joint_velocities, axis=1, keepdims=True)
        shares = 1 if elapsed_s > _FRESH_S else _share(_RESTING_HZ + _HZ_PER_M_PER_S * speeds, elapsed_s)
        self._smooth_m = self._smooth_m + steps_m * shares

    def joints_m(self) -> np.ndarray:
        return self._bones.constrained(self._smooth_m, self.candidate.joint_confidence)


class Tracks:
    def __init__(self, min_confidence: float) -> None:
        self._min_confidence = min_confidence
        self._tracks: list[Track] = []
        self._last_id = 0

    def forget(self) -> None:
        """Whoever is seen next gets a new number."""
        self._tracks = []

    def update(self, candidates: Sequence[Candidate], elapsed_s: float) -> list[Track]:
        """The tracks of the people among `candidates`, in the order of their numbers."""
        for track in self._tracks:
            track.unseen_s += elapsed_s
        self._tracks = [
            track
            for track in self._tracks
            if track.unseen_s <= (_PATIENCE_S if track.id else elapsed_s + _DOUBTFUL_S)
        ]
        least = self._min_confidence
        # The sure candidates choose first, so that a scrap beside someone does not take their number.
        newcomers = self._assign([each for each in candidates if each.confidence >= least])
        newcomers += self._assign(
            [each for each in candidates if _FOLLOWED * least <= each.confidence < least]
        )
        self._tracks += [
            Track(candidate) for candidate in sorted(newcomers, key=lambda each: chest_of(each)[0])
        ]
        seen = [track for track in self._tracks if not track.unseen_s]
        for track in seen:
            if not track.id and track.belief >= least:
                self._last_id = self._last_id % LARGEST_ID + 1
                track.id = self._last_id
        believed = (
            each for each in seen if each.belief >= _BELIEVED * least or each.candidate.confidence >= least
        )
        return sorted((track for track in believed if track.id), key=lambda track: track.id)

    def _assign(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        """Gives candidates to the tracks that have none yet, and returns those that are left over."""
        waiting = [track for track in self._tracks if track.unseen_s]
        if not (waiting and candidates):
            return list(candidates)
        expected_m = np.array([track.expected_m() for track in waiting])
        gaps_m = np.linalg.norm(expected_m[:, None] - [*map(chest_of, candidates)], axis=2)
        unseen_s = np.array([[track.unseen_s] for track in waiting])
        is_near = gaps_m < _GATE_M + _GATE_M_PER_S * unseen_s
        # Of two who might be a candidate, one who was seen lately, or who has a number, is the likelier.
        handicaps_m = np.minimum(unseen_s, _HANDICAP_M) + [
            [0 if track.id else _HANDICAP_M] for track in waiting
        ]
        costs = np.where(is_near, gaps_m + handicaps_m, _GATE_M + _GATE_M_PER_S * _PATIENCE_S + 1)
        left = dict(enumerate(candidates))
        for row, column in zip(*linear_sum_assignment(costs), strict=True):
            if is_near[row, column]:
                waiting[row].see(left.pop(column))
        return list(left.values())
