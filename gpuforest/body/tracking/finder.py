"""The people in one frame: detect, vote, group, and vote again on each person alone."""

from dataclasses import dataclass

import numpy as np

from gpuforest.body.parts import BACKGROUND
from gpuforest.body.tracking import confidence
from gpuforest.body.tracking.decoder import one_blas_thread
from gpuforest.body.tracking.detector import Detector
from gpuforest.body.tracking.grouping import LEAST_AREA_M2, group
from gpuforest.body.tracking.skeletons import elect_skeleton
from gpuforest.body.tracking.surfaces import nearest_seeds
from gpuforest.body.tracking.view import View
from gpuforest.body.tracking.votes import Ballots, OffsetVotes, Voter
from gpuforest.core.parallel import one_by_one
from gpuforest.models.model import Model

_SPACING_M = 0.03
#: The most samples of the whole region and of one person, which bound the time that a frame takes.
_REGION_SAMPLES = 900
_PERSON_SAMPLES = 600
_PERSON_PROBA = 0.4  # from which a sample helps to say whose its surroundings are
#: A group gets a second look if it has this area, and its samples have this mean probability.
_HOPEFUL_AREA_M2 = 0.05
_HOPEFUL_PROBA = 0.55
_MARGIN_M = 0.16  # around those samples, which the second look takes in
_MASK_PROBA = 0.5
_MASK_REACH_M = 0.2


@dataclass(frozen=True, eq=False)
class Candidate:
    """A group of pixels that may be a person."""

    view: View  #: with no readings but near the person
    ballots: Ballots
    joints_m: np.ndarray  #: (J, 3)
    clues: np.ndarray
    joint_clues: np.ndarray
    confidence: float
    joint_confidence: np.ndarray  #: (J,)

    def parts(self) -> np.ndarray:
        """(H, W) uint8: one more than the body part of each of the person's pixels, and 0 elsewhere."""
        ballots = self.ballots
        parts = (ballots.proba[:, :BACKGROUND].argmax(axis=1) + 1) * (ballots.person_proba > _MASK_PROBA)
        nearest = nearest_seeds(self.view.depth_mm, self.view.focal_px, ballots.places, _MASK_REACH_M)
        return np.append(parts, 0).astype(np.uint8).take(nearest)


class PeopleFinder:
    def __init__(self, model: Model, votes: OffsetVotes) -> None:
        self._detector = Detector(model)
        self._voter = Voter(votes, model.backend)
        self._votes = votes
        self._backend = model.backend

    def __call__(self, view: View, is_scenery: np.ndarray | None = None) -> list[Candidate]:
        """From an unmirrored view whose focal length is near FOCAL_PX, and any pixels that are no one's."""
        with one_blas_thread():
            return self._find(view, is_scenery)

    def _find(self, view: View, is_scenery: np.ndarray | None) -> list[Candidate]:
        region, detected = self._detector.region(view)
        view = view.only(region if is_scenery is None else region & ~is_scenery)
        ballots = self._voter(view, _SPACING_M, _REGION_SAMPLES, is_one_body=False)
        ballots = ballots[ballots.person_proba > _PERSON_PROBA]
        numbers = group(ballots)
        nearest = nearest_seeds(view.depth_mm, view.focal_px, ballots.places[numbers >= 0], _MARGIN_M)
        owners = np.append(numbers[numbers >= 0], -1).astype(np.int8).take(nearest)
        areas_m2 = np.bincount(numbers + 1, ballots.weights_m2)[1:]
        whole_m2 = np.bincount(numbers + 1, ballots.areas_m2)[1:]
        (hopeful,) = np.nonzero((areas_m2 >= _HOPEFUL_AREA_M2) & (areas_m2 > _HOPEFUL_PROBA * whole_m2))

        def look(number: int) -> Candidate | None:
            return self._look_again(view.only(owners == number), detected)

        # For one person, the threads do better to share the trees.
        each_of = self._backend.side_by_side if len(hopeful) > 1 else one_by_one
        with each_of(look, hopeful.tolist()) as candidates:
            return [candidate for candidate in candidates if candidate]

    def _look_again(self, view: View, detected: np.ndarray) -> Candidate | None:
        ballots = self._voter(view, _SPACING_M, _PERSON_SAMPLES, is_one_body=True)
        if ballots.weights_m2.sum() < LEAST_AREA_M2:
            return None
        skeleton = elect_skeleton(ballots)
        clues = confidence.person_clues(
            ballots, skeleton, np.average(detected.take(ballots.places), weights=ballots.weights_m2)
        )
        joint_clues = confidence.joint_clues(skeleton)
        return Candidate(
            view,
            ballots,
            skeleton.joints_m.astype(float),
            clues,
            joint_clues,
            float(confidence.chance(clues, self._votes.person_weights)),
            confidence.chance(joint_clues, self._votes.joint_weights),
        )
