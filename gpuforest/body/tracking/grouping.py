"""Sorts the pixels of several people by whose they are. Those of one person vote for the same chest."""

import numpy as np

from gpuforest.backends.cpu.compiling import cached_njit
from gpuforest.body.tracking.nearness import CHEST
from gpuforest.body.tracking.skeletons import elect_joints, find_mode
from gpuforest.body.tracking.votes import Ballots

MOST_PEOPLE = 16
_BLUR_M = 0.08
#: A chest takes the votes within this distance and `_SPREADS` of their spreads.
_CHEST_RADIUS_M = 0.2
_SPREADS = 2.5
LEAST_AREA_M2 = 0.03


def _find_chests(ballots: Ballots) -> list[np.ndarray]:
    """For each place that enough of the votes are for, the best first, the numbers of its ballots."""
    votes_m = np.ascontiguousarray(ballots.joints_m[:, CHEST].mean(axis=1).T)
    spreads_m = ballots.spreads_m[:, CHEST].mean(axis=1)
    radii_m = _CHEST_RADIUS_M + _SPREADS * spreads_m
    areas_m2 = ballots.weights_m2
    groups = []
    for _ in range(MOST_PEOPLE):
        if areas_m2.sum() < LEAST_AREA_M2:
            break
        chest_m = find_mode(votes_m, spreads_m, areas_m2, _BLUR_M)
        is_taken = np.linalg.norm(votes_m - chest_m[:, None], axis=0) < radii_m
        if areas_m2[is_taken].sum() >= LEAST_AREA_M2:
            groups.append(np.flatnonzero(is_taken & (areas_m2 > 0)))
        areas_m2[is_taken] = 0
    return groups


@cached_njit(nogil=True, fastmath=True, error_model="numpy")
def _accords(votes_m: np.ndarray, spreads_m: np.ndarray, skeletons_m: np.ndarray) -> np.ndarray:
    """(N, people) from 0 to 1: how well each ballot's votes fit each skeleton. Exact votes count most."""
    accords = np.zeros((len(votes_m), len(skeletons_m)), np.float32)
    for i in range(len(votes_m)):
        total = 0.0
        for joint in range(votes_m.shape[1]):
            inverse = 1 / (spreads_m[i, joint] ** 2 + _BLUR_M**2)
            total += inverse
            for person in range(len(skeletons_m)):
                squared = 0.0
                for axis in range(3):
                    squared += (votes_m[i, joint, axis] - skeletons_m[person, joint, axis]) ** 2
                accords[i, person] += inverse / (1 + squared * inverse / 4)
        for person in range(len(skeletons_m)):
            accords[i, person] /= total
    return accords


#: A ballot that fits no skeleton this well is no one's.
_LEAST_ACCORD = 0.05
#: A group is part of an earlier one if it fits that one's skeleton nearly as well as its own.
_SAME_PERSON = 0.6


def group(ballots: Ballots) -> np.ndarray:
    """(N,) the number of each ballot's person, from 0; or −1 if it is no one's."""
    groups = _find_chests(ballots)
    if not groups:
        return np.full(len(ballots.places), -1)
    skeletons_m = np.array([elect_joints(ballots[members]) for members in groups])
    accords = _accords(ballots.joints_m, ballots.spreads_m, skeletons_m)
    weights_m2 = ballots.weights_m2
    kept: list[int] = []
    for number, members in enumerate(groups):
        fits = (accords[members] * weights_m2[members, None]).sum(axis=0)
        if fits[kept].max(initial=0) < _SAME_PERSON * fits[number]:
            kept.append(number)
    accords = accords[:, kept]
    return np.where(accords.max(axis=1) > _LEAST_ACCORD, accords.argmax(axis=1), -1)
