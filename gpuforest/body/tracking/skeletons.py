"""From many votes to one place for each joint, by mean shift in which each vote has its own spread."""

from dataclasses import dataclass

import numpy as np

from gpuforest.backends.cpu.compiling import cached_njit
from gpuforest.body.tracking.nearness import NEARNESS
from gpuforest.body.tracking.votes import Ballots

#: (classes, J) how much a vote counts.
_SAYS = np.array([1.0, 0.3, 0.05, 0.003, 0.0], np.float32)[NEARNESS]
_NEGLIGIBLE = 0.003  # of the heaviest vote
_STARTS = 6
_ITERATIONS = 5
#: Votes from neighbouring pixels err together, so each is taken to be this much less exact than it says.
BLUR_M = 0.07
#: A vote supports a place in full if it is much nearer to it, and much more exact, than this.
_SUPPORT_M = 0.08


@cached_njit(nogil=True, fastmath=True, error_model="numpy")
def _shift(votes_m: np.ndarray, inverses: np.ndarray, weights: np.ndarray, at_m: np.ndarray) -> float:
    """Moves `at_m` (3,) one step towards a mode of (3, N) votes, and returns the density where it was."""
    one = np.float32(1)
    x, y, z = at_m[0], at_m[1], at_m[2]
    density = total = sum_x = sum_y = sum_z = np.float32(0)
    for i in range(len(weights)):
        dx, dy, dz = votes_m[0, i] - x, votes_m[1, i] - y, votes_m[2, i] - z
        near = one / (one + (dx * dx + dy * dy + dz * dz) * inverses[i])
        height = weights[i] * near * near * near
        pull = height * near * inverses[i]
        density += height
        total += pull
        sum_x += pull * dx
        sum_y += pull * dy
        sum_z += pull * dz
    if total > 0:
        at_m[0], at_m[1], at_m[2] = x + sum_x / total, y + sum_y / total, z + sum_z / total
    return float(density)


@cached_njit(nogil=True, error_model="numpy")
def find_mode(votes_m: np.ndarray, spreads_m: np.ndarray, areas_m2: np.ndarray, blur_m: float) -> np.ndarray:
    """(3,) where (3, N) float32 votes are densest. Each is a Student's t, as it was when it was fitted."""
    inverses = np.float32(1 / 3) / (spreads_m * spreads_m + np.float32(blur_m * blur_m))
    weights = areas_m2 * inverses * np.sqrt(inverses)
    (heavy,) = np.nonzero(weights >= np.float32(_NEGLIGIBLE) * weights.max())
    votes_m = np.ascontiguousarray(votes_m[:, heavy])
    inverses = inverses[heavy]
    weights = weights[heavy]
    running = np.cumsum(weights)
    best_m = votes_m[:, 0].copy()
    best = -1.0
    for start in range(_STARTS):
        first = min(np.searchsorted(running, running[-1] * (start + 0.5) / _STARTS), len(running) - 1)
        at_m = votes_m[:, first].copy()
        _shift(votes_m, inverses, weights, at_m)
        density = _shift(votes_m, inverses, weights, at_m)
        if density > best:
            best = density
            best_m = at_m
    for _ in range(_ITERATIONS):
        _shift(votes_m, inverses, weights, best_m)
    return best_m


@dataclass(frozen=True)
class Skeleton:
    joints_m: np.ndarray  #: (J, 3)
    supports_m2: np.ndarray  #: (J,) the area whose exact votes are for each place
    agreements: np.ndarray  #: (J,) that as a share of the area whose votes are exact
    spreads_m: np.ndarray  #: (J,) the mean spread of the supporting votes


def _says_m2(ballots: Ballots) -> np.ndarray:
    """(N, J) each ballot's area, times the say that its likely parts have in each joint."""
    return ballots.proba @ _SAYS * ballots.areas_m2[:, None]


@cached_njit(nogil=True)
def _find_modes(votes_m: np.ndarray, spreads_m: np.ndarray, says_m2: np.ndarray) -> np.ndarray:
    modes_m = np.empty((len(votes_m), 3), np.float32)
    for joint in range(len(votes_m)):
        modes_m[joint] = find_mode(votes_m[joint], spreads_m[joint], says_m2[joint], BLUR_M)
    return modes_m


def elect_joints(ballots: Ballots) -> np.ndarray:
    """(J, 3) from the ballots of one person, of which there must be some."""
    votes_m = np.ascontiguousarray(ballots.joints_m.transpose(1, 2, 0))
    spreads_m = np.ascontiguousarray(ballots.spreads_m.T)
    says_m2 = np.ascontiguousarray(_says_m2(ballots).T)
    return _find_modes(votes_m, spreads_m, says_m2)


def squared_misses_m2(ballots: Ballots, joints_m: np.ndarray) -> np.ndarray:
    """(N, J) the squared distance from each vote to its joint."""
    gaps_m = ballots.joints_m - joints_m
    return np.einsum("njk,njk->nj", gaps_m, gaps_m)


def elect_skeleton(ballots: Ballots) -> Skeleton:
    joints_m = elect_joints(ballots)
    exact_m2 = _says_m2(ballots) / np.square(1 + np.square(ballots.spreads_m / _SUPPORT_M)) + 1e-12
    backing_m2 = exact_m2 / np.square(1 + squared_misses_m2(ballots, joints_m) / _SUPPORT_M**2)
    supports_m2 = backing_m2.sum(axis=0)
    spreads_m = (backing_m2 * ballots.spreads_m).sum(axis=0) / supports_m2
    return Skeleton(joints_m, supports_m2, supports_m2 / exact_m2.sum(axis=0), spreads_m)
