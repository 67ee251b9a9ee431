"""Orientations, facing and angles of poses whose answers are known, and the fit of fixed bones."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from gpuforest.body.bones import bone_lengths_m, fit
from gpuforest.core import skeleton
from gpuforest.core.skeleton import ANGLE_NAMES, JOINT, OUTWARDS, PARENTS

OFFSETS_M = 1.7 * skeleton.REST_OFFSETS


def posed(body, **turns):
    """Joints and rotations, from each named bone's turn on its parent, as an axis and degrees."""
    rotations = [body] * 20
    joints_m = np.zeros((20, 3))
    for joint in OUTWARDS:
        turn = Rotation.from_euler(*turns.get(skeleton.JOINT_NAMES[joint], ("x", 0)), degrees=True)
        rotations[joint] = rotations[PARENTS[joint]] * turn
        joints_m[joint] = joints_m[PARENTS[joint]] + rotations[joint].apply(OFFSETS_M[joint])
    return joints_m, Rotation.concatenate(rotations)


@pytest.mark.parametrize("is_mirrored", [False, True])
def test_orientations_facing_and_angles_are_those_of_the_pose(is_mirrored):
    body = Rotation.from_euler("xyz", (170, 40, 10), degrees=True)
    joints_m, true = posed(
        body,
        left_elbow=("xz", (-35, -90)),  # hanging, and twisted about itself
        left_wrist=("y", -100),
        right_knee=("x", -60),
        right_ankle=("x", 45),
    )
    mirror = np.array((-1 if is_mirrored else 1, 1, 1))
    found = skeleton.rotations_of(joints_m * mirror, OFFSETS_M * mirror, is_mirrored)
    found = Rotation.from_matrix(found * np.outer(mirror, mirror))
    assert np.degrees((found * true.inv()).magnitude()).max() < 5
    assert skeleton.facing(joints_m * mirror, is_mirrored) * mirror @ body.apply((0, 0, 1)) > 0.99
    expected = {"left_elbow": 100, "right_shoulder": 90, "right_hip": 60, "right_knee": 45}
    assert skeleton.angles_deg(joints_m) == pytest.approx(
        [expected.get(name, 0) for name in ANGLE_NAMES], abs=4
    )


def test_the_fit_moves_a_doubtful_joint_and_leaves_sure_ones():
    true_m, _ = posed(Rotation.identity(), left_wrist=("y", -90))
    found_m = true_m.copy()
    found_m[JOINT["left_elbow"]] += (-0.06, 0, 0.06)  # cutting the corner, as doubtful votes do
    confidence = np.where(np.arange(20) == JOINT["left_elbow"], 0.1, 0.95)
    assert fit(found_m, confidence, OFFSETS_M) == pytest.approx(true_m, abs=0.01)


@pytest.mark.parametrize("size", [0.95, 1.05])
@pytest.mark.parametrize("bend_deg", [0, 30, 130])
def test_bones_of_the_wrong_size_leave_elbows_and_knees_bent_as_they_were_found(size, bend_deg):
    found_m, _ = posed(Rotation.identity(), left_wrist=("y", -bend_deg), right_ankle=("x", bend_deg))
    fitted_m = fit(found_m, np.full(20, 0.9), size * OFFSETS_M)
    assert skeleton.angles_deg(fitted_m)[:4] == pytest.approx([bend_deg, 0, 0, bend_deg], abs=5)


@pytest.mark.parametrize("spread_m", [0, 0.5])
def test_any_joints_give_exact_bones_and_true_rotations(spread_m):
    rng = np.random.default_rng(0)
    for _ in range(20):
        joints_m = fit(rng.normal(0, spread_m, (20, 3)), rng.random(20), OFFSETS_M)
        assert bone_lengths_m(joints_m) == pytest.approx(np.linalg.norm(OFFSETS_M[OUTWARDS], axis=1))
        bones = Rotation.from_matrix(skeleton.rotations_of(joints_m, OFFSETS_M, False))
        assert joints_m[PARENTS] + bones.apply(OFFSETS_M) == pytest.approx(joints_m, abs=1e-4)
