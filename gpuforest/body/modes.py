"""Where each joint's parts are densest on the body's surface, by weighted mean shift in 3D.

Positions are whole millimetres and weights whole numbers. They are held in floats for speed, but every sum
is exact, so what is learnt from the modes is the same on any processor.
"""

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
_MEMBERSHIP = np.array(
    [[part in parts for part in range(len(PART_NAMES))] for parts in JOINT_PARTS], dtype=np.float32
)


def _gather_votes(
    depth_m: np.ndarray, proba: np.ndarray, focal_px: float, centre_px: tuple[float, float]
) -> tuple[np.ndarray, np.ndarray]:
    """Equally heavy votes (J, votes, 3) in millimetres, and their total weight (J,) in square metres."""
    usable = (depth_m > 0) & (depth_m < np.inf)
    if proba.shape[2] > len(PART_NAMES):
        # Most of a raw frame is plainly background; leaving it out early saves most of the time.
        usable &= proba[:, :, len(PART_NAMES)] < 1 - _LEAST_PROBABILITY
    rows, columns = np.nonzero(usable)
    z_mm = np.rint(depth_m[rows, columns].astype(float) * 1000)
    support = _MEMBERSHIP @ np.rint(proba[rows, columns, : len(PART_NAMES)].T * _STEPS)
    best = support.max(axis=1, initial=0.0)
    floors = np.clip(best / 2, _LEAST_PROBABILITY * _STEPS, _VOTING_PROBABILITY * _STEPS)

    votes_mm = np.zeros((len(JOINT_NAMES), _VOTES, 3))
    mass_m2 = np.zeros(len(JOINT_NAMES))
    quantiles = (np.arange(_VOTES) + 0.5) / _VOTES
    for joint in np.flatnonzero(best >= floors):
        voters = np.flatnonzero(support[joint] >= floors[joint])
        # Depth squared makes a vote count by the area that its pixel covers, at any distance.
        running = np.cumsum(support[joint, voters] * np.square(z_mm[voters]))
        mass_m2[joint] = running[-1] / _STEPS / (1e6 * focal_px * focal_px)
        chosen = voters[np.searchsorted(running, quantiles * running[-1])]
        votes_mm[joint, :, 0] = (columns[chosen] - centre_px[0]) * z_mm[chosen] / focal_px
        votes_mm[joint, :, 1] = (rows[chosen] - centre_px[1]) * z_mm[chosen] / focal_px
        votes_mm[joint, :, 2] = z_mm[chosen]
    return np.rint(votes_mm), mass_m2


def find_modes(
    depth_m: np.ndarray, proba: np.ndarray, focal_px: float, centre_px: tuple[float, float]
) -> tuple[np.ndarray, np.ndarray]:
    """Each joint's modes (J, M, 3) in metres, and the probability-weighted area (J, M) under each in m².

    `depth_m` is (H, W) with 0 for no reading, and `proba` is (H, W, K) with the body parts first and then,
    if there is one, the background. A joint with no support has NaN positions and areas of 0. Several
    starts may end at the same mode.
    """
    votes, mass_m2 = _gather_votes(depth_m, proba, focal_px, centre_px)
    radius_squared = np.square(_RADIUS_MM)[:, None, None]
    vote_norms = np.square(votes).sum(axis=2)[:, None]
    spacing = _VOTES // _STARTS
    modes = votes[:, spacing // 2 :: spacing]
    for _ in range(_ITERATIONS):
        squared = np.square(modes).sum(axis=2, keepdims=True) + vote_norms - 2 * modes @ votes.mT
        pull = np.rint(np.square(np.square(np.maximum(1 - squared / radius_squared, 0))) * _STEPS)
        density = pull.sum(axis=2)
        modes = np.rint(pull @ votes / density[..., None])
    modes[mass_m2 == 0] = np.nan
    return modes / 1000, density / (_VOTES * _STEPS) * mass_m2[:, None]
