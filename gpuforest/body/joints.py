"""Joints in 3D from per-pixel part probabilities, by weighted mean shift."""

import numpy as np

from gpuforest.body.parts import JOINT_NAMES, JOINT_PARTS, PART_NAMES
from gpuforest.errors import InputError

#: The kernel is exp(-(distance / bandwidth)²). A wide part needs a wide one to find its middle.
_BANDWIDTHS_M = {"spine": 0.22, "center": 0.18, "hip": 0.13, "head": 0.10, "shoulder": 0.09, "knee": 0.09}
_LIMB_BANDWIDTH_M = 0.075
#: A pixel votes for a joint from this probability up, or from this share of the joint's best if that is lower.
_VOTING_PROBABILITY = 0.10
_SHARE_OF_BEST = 0.5
_LEAST_PROBABILITY = 0.01
#: Votes are thinned to this many a joint, which bounds the time whatever the frame's size.
_VOTES = 192
_STARTS = 12
_ITERATIONS = 7
#: A mode counts towards the push-back when it is this near the true joint, across and along its ray.
_HIT_ACROSS_M = 0.08
_HIT_ALONG_M = 0.25

_BANDWIDTH_M = np.array([_BANDWIDTHS_M.get(name.split("_")[-1], _LIMB_BANDWIDTH_M) for name in JOINT_NAMES])
_MEMBERSHIP = np.array(
    [[part in parts for part in range(len(PART_NAMES))] for parts in JOINT_PARTS], dtype=np.float32
)


def _check_frame(depth_m: np.ndarray, proba: np.ndarray, focal_px: float) -> None:
    if depth_m.ndim != 2 or proba.ndim != 3 or proba.shape[:2] != depth_m.shape:
        raise InputError(
            f"depth is {depth_m.shape} and probabilities are {proba.shape}; give (H, W) and (H, W, K)"
        )
    if proba.shape[2] < len(PART_NAMES):
        raise InputError(
            f"there are {proba.shape[2]} classes, but joints need a model of the {len(PART_NAMES)} body parts"
        )
    if not 0 < focal_px < np.inf:
        raise InputError(f"the focal length is {focal_px}; give a positive number of pixels")


def _gather_votes(depth_m: np.ndarray, proba: np.ndarray, focal_px: float) -> tuple[np.ndarray, np.ndarray]:
    """Equally heavy votes (J, votes, 3) in metres, and their total weight (J,) in square metres."""
    height, width = depth_m.shape
    usable = (depth_m > 0) & (depth_m < np.inf)
    if proba.shape[2] > len(PART_NAMES):
        # Most of a raw frame is plainly background; leaving it out early saves most of the time.
        usable &= proba[:, :, len(PART_NAMES)] < 1 - _LEAST_PROBABILITY
    rows, columns = np.nonzero(usable)
    z = depth_m[rows, columns].astype(np.float32)
    support = _MEMBERSHIP @ proba[rows, columns, : len(PART_NAMES)].T
    best = support.max(axis=1, initial=0.0)
    floors = np.clip(best * _SHARE_OF_BEST, _LEAST_PROBABILITY, _VOTING_PROBABILITY)

    chosen = np.zeros((len(JOINT_NAMES), _VOTES), dtype=np.intp)
    mass_m2 = np.zeros(len(JOINT_NAMES))
    quantiles = (np.arange(_VOTES) + 0.5) / _VOTES
    for joint in np.flatnonzero(best >= _LEAST_PROBABILITY):
        voters = np.flatnonzero(support[joint] >= floors[joint])
        # Depth squared makes a vote count by the area that its pixel covers, at any distance.
        running = np.cumsum(support[joint, voters] * (z[voters] / focal_px) ** 2, dtype=float)
        mass_m2[joint] = running[-1]
        chosen[joint] = voters[np.searchsorted(running, quantiles * running[-1])]
    if not mass_m2.any():
        return np.zeros((*chosen.shape, 3), dtype=np.float32), mass_m2
    rays = [
        (columns[chosen] - width / 2) / focal_px,
        (rows[chosen] - height / 2) / focal_px,
        np.ones(chosen.shape),
    ]
    return (np.stack(rays, axis=-1) * z[chosen][..., None]).astype(np.float32), mass_m2


def find_modes(depth_m: np.ndarray, proba: np.ndarray, focal_px: float) -> tuple[np.ndarray, np.ndarray]:
    """Each joint's strongest mode on the body's surface (J, 3), and its confidence (J,).

    `depth_m` is (H, W) with 0 for no reading, and `proba` is (H, W, K) with the body parts first and then,
    if there is one, the background. The confidence is the probability-weighted area under the kernel, in
    square metres. A joint with no support has a NaN position and a confidence of 0.
    """
    _check_frame(depth_m, proba, focal_px)
    votes_m, mass_m2 = _gather_votes(depth_m, proba, focal_px)
    origins_m = votes_m.mean(axis=1, keepdims=True)
    votes = (votes_m - origins_m) / _BANDWIDTH_M[:, None, None].astype(np.float32)
    vote_norms = np.square(votes).sum(axis=2)[:, None]
    spacing = _VOTES // _STARTS
    modes = votes[:, spacing // 2 :: spacing]
    for _ in range(_ITERATIONS):
        squared = (
            np.square(modes).sum(axis=2, keepdims=True) + vote_norms - 2 * modes @ votes.transpose(0, 2, 1)
        )
        # The cap keeps far votes from underflowing into slow subnormal numbers.
        pull = np.exp(-np.minimum(squared, 50))
        density = pull.sum(axis=2)
        modes = pull @ votes / density[..., None]
    best = (np.arange(len(JOINT_NAMES)), density.argmax(axis=1))
    positions_m = modes[best] * _BANDWIDTH_M[:, None] + origins_m[:, 0]
    positions_m[mass_m2 == 0] = np.nan
    return positions_m, density[best] / _VOTES * mass_m2


def find_joints(
    depth_m: np.ndarray, proba: np.ndarray, focal_px: float, push_back_m: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Joint positions (J, 3) and confidences (J,): `find_modes`, moved `push_back_m` (J,) along each ray."""
    if np.shape(push_back_m) != (len(JOINT_NAMES),):
        raise InputError(f"push_back_m has the shape {np.shape(push_back_m)}; give {len(JOINT_NAMES)} values")
    modes_m, confidence = find_modes(depth_m, proba, focal_px)
    rays = modes_m / np.linalg.norm(modes_m, axis=1, keepdims=True)
    return modes_m + rays * np.asarray(push_back_m)[:, None], confidence


def learn_push_back(modes_m: np.ndarray, joints_m: np.ndarray) -> np.ndarray:
    """How far (J,) true joints (N, J, 3) lie behind the surface modes (N, J, 3) from `find_modes`.

    It is the median over the frames in which the mode was a near hit, and 0 for a joint that had none.
    """
    modes_m, joints_m = np.asarray(modes_m, dtype=float), np.asarray(joints_m, dtype=float)
    if modes_m.shape != joints_m.shape or modes_m.ndim != 3 or modes_m.shape[2] != 3:
        raise InputError(
            f"modes are {modes_m.shape} and joints are {joints_m.shape}; give two (N, J, 3) arrays"
        )
    rays = modes_m / np.linalg.norm(modes_m, axis=2, keepdims=True)
    along_m = np.sum((joints_m - modes_m) * rays, axis=2)
    across_m = np.linalg.norm(joints_m - modes_m - rays * along_m[..., None], axis=2)
    hits = (across_m < _HIT_ACROSS_M) & (np.abs(along_m) < _HIT_ALONG_M)
    return np.array(
        [np.median(gaps[hit]) if hit.any() else 0.0 for gaps, hit in zip(along_m.T, hits.T, strict=True)]
    )
