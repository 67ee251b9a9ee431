"""Fits the confidences of people and joints to how often they turn out to be right."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from gpuforest.body.scores import HIT_RADIUS_M
from gpuforest.body.tracking.confidence import fit_weights
from gpuforest.body.tracking.finder import PeopleFinder
from gpuforest.body.tracking.truth import TrueFrame
from gpuforest.body.tracking.view import FOCAL_PX
from gpuforest.body.tracking.votes import OffsetVotes
from gpuforest.core.errors import InputError
from gpuforest.models.model import Model


def calibrate(model: Model, votes: OffsetVotes, frames: Iterable[TrueFrame]) -> OffsetVotes:
    """The votes with confidences from frames that they were not fitted to.

    A candidate is right if most of it is one person, and no other candidate has more of that person.
    """
    finder = PeopleFinder(model, votes)
    clues = []
    is_right = []
    joint_clues = []
    is_near = []
    for whole in frames:
        frame = whole.reduced(whole.view.step_to(FOCAL_PX))
        candidates = finder(frame.view)
        areas_m2 = np.zeros((len(candidates), len(frame.joints_m) + 1))
        for row, candidate in zip(areas_m2, candidates, strict=True):
            ballots = candidate.ballots
            row += np.bincount(frame.people.take(ballots.places), ballots.weights_m2, len(row))
        for number, (row, candidate) in enumerate(zip(areas_m2, candidates, strict=True)):
            owner = row.argmax()
            clues.append(candidate.clues)
            is_right.append(
                owner > 0 and row[owner] > row.sum() / 2 and areas_m2[:, owner].argmax() == number
            )
            if is_right[-1]:
                errors_m = np.linalg.norm(candidate.joints_m - frame.joints_m[owner - 1], axis=1)
                joint_clues.append(candidate.joint_clues[np.isfinite(errors_m)])
                is_near.append(errors_m[np.isfinite(errors_m)] <= HIT_RADIUS_M)
    if not any(is_right):
        raise InputError("the votes find no one in the frames that were held out; give more frames")
    return replace(
        votes,
        person_weights=fit_weights(np.array(clues), np.array(is_right)),
        joint_weights=fit_weights(np.concatenate(joint_clues), np.concatenate(is_near)),
    )
