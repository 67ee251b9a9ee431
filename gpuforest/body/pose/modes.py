"""Where each joint's parts are densest on the body's surface, by weighted mean shift in 3D.

Positions are whole millimetres and weights whole numbers. They are held in floats for speed, but every sum
is exact, so what is learnt from the modes is the same on any processor.
"""

from functools import reduce

import numpy as np

from gpuforest.body.parts import JOINT_NAMES, JOINT_PARTS, PART_NAMES

#: The kernel is (1 − (distance / radius)²)⁴. A wide part needs a wide one to find its middle.
_RADII_MM = {"spine": 430, "center": 360, "hip": 260, "head": 200, "shoulder": 180, "knee": 180}
_LIMB_RADIUS_MM = 150
#: Probabilities and kernel weights are counted in steps of one over this.
_STEPS = 1024
#: A pixel votes for a joint from this probability up, or from half the joint's best if that is lower.
_VOTING_PROBABILITY = 0.05
_LEAST_PROBABILITY = 0.01
#: Votes are thinned to this many a joint, which bounds the time whatever the frame's size.
_VOTES = 128
_STARTS = 16
_ITERATIONS = 6

_RADIUS_MM = np.array([_RADII_MM.get(name.split("_")[-1], _LIMB_RADIUS_MM) for name in JOINT_NAMES])
_QUANTILES = (np.arange(_VOTES) + 0.5) / _VOTES


def _gather_votes(
    depth_m: np.ndarray, proba: np.ndarray, focal_px: float, centre_px: tuple[float, float]
) -> tuple[np.ndarray, np.ndarray]:
    """Equally heavy votes (J, votes, 3) in millimetres, and their total weight (J,) in square metres."""
    usable = (depth_m > 0) & (depth_m < np.inf)
    if proba.shape[2] > len(PART_NAMES):
        # Most of a raw frame is plainly background; leaving it out early saves most of the time.
        usable &= proba[:, :, len(PART_NAMES)] < 1 - _LEAST_PROBABILITY
    places = np.flatnonzero(usable)
    z_mm = np.rint(depth_m.take(places).astype(float) * 1000)
    by_pixel = proba.reshape(-1, proba.shape[2]).take(places, axis=0)
    steps = np.ascontiguousarray(by_pixel.T, np.result_type(proba, np.float32))
    steps *= _STEPS
    np.rint(steps, out=steps)
    # Depth squared makes a vote count by the area that its pixel covers, at any distance.
    area = np.square(z_mm)

    chosen = np.zeros((len(JOINT_NAMES), _VOTES), np.intp)
    mass_m2 = np.zeros(len(JOINT_NAMES))
    for joint, parts in enumerate(JOINT_PARTS):
        # A matrix product would wake BLAS's threads, which then spin on the cores that ours need.
        support = reduce(np.add, (steps[part] for part in parts))
        half_best = support.max(initial=0.0) / 2
        least = min(max(half_best, _LEAST_PROBABILITY * _STEPS), _VOTING_PROBABILITY * _STEPS)
        (voters,) = (support >= least).nonzero()
        if len(voters):
            running = (support[voters] * area[voters]).cumsum()
            mass_m2[joint] = running[-1] / _STEPS / (1e6 * focal_px * focal_px)
            chosen[joint] = voters[running.searchsorted(_QUANTILES * running[-1])]
    if not len(places):
        return np.zeros((*chosen.shape, 3)), mass_m2
    rows, columns = np.divmod(places[chosen], depth_m.shape[1])
    z_mm = z_mm[chosen]
    x_mm = (columns - centre_px[0]) * z_mm / focal_px
    y_mm = (rows - centre_px[1]) * z_mm / focal_px
    return np.rint(np.stack([x_mm, y_mm, z_mm], axis=2)), mass_m2


def _weigh_by_kernel(squared_mm2: np.ndarray) -> None:
    """Turn squared distances (J, modes, votes) into the kernel's weights, in steps.

    It works in place, because new arrays of this size cost more than the arithmetic.
    """
    weights = squared_mm2
    weights /= np.square(_RADIUS_MM, dtype=float)[:, None, None]
    np.subtract(1, weights, out=weights)
    weights.clip(0, 1, out=weights)
    np.square(weights, out=weights)
    np.square(weights, out=weights)
    weights *= _STEPS
    np.rint(weights, out=weights)


def find_modes(
    depth_m: np.ndarray, proba: np.ndarray, focal_px: float, centre_px: tuple[float, float]
) -> tuple[np.ndarray, np.ndarray]:
    """Each joint's modes (J, M, 3) in metres, and the probability-weighted area (J, M) under each in m².

    `depth_m` is (H, W) with 0 for no reading, and `proba` is (H, W, K) with the body parts first and then,
    if there is one, the background. A joint with no support has NaN positions and areas of 0. Several
    starts may end at the same mode.
    """
    votes, mass_m2 = _gather_votes(depth_m, proba, focal_px, centre_px)
    # |mode − vote|² is the product of (mode, |mode|², 1) and (−2 vote, 1, |vote|²).
    ones = np.ones((*votes.shape[:2], 1))
    squares = np.square(votes).sum(axis=2, keepdims=True)
    vote_terms = np.concatenate([-2 * votes, ones, squares], axis=2).mT.copy()
    spacing = _VOTES // _STARTS
    modes = votes[:, spacing // 2 :: spacing]
    pull = np.empty((len(votes), _STARTS, _VOTES))
    for _ in range(_ITERATIONS):
        mode_terms = [modes, np.square(modes).sum(axis=2, keepdims=True), ones[:, :_STARTS]]
        np.matmul(np.concatenate(mode_terms, axis=2), vote_terms, out=pull)
        _weigh_by_kernel(pull)
        density = pull.sum(axis=2)
        modes = np.rint(pull @ votes / density[..., None])
    modes[mass_m2 == 0] = np.nan
    return modes / 1000, density / (_VOTES * _STEPS) * mass_m2[:, None]
