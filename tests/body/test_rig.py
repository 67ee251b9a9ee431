import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from gpuforest.body.simulation.anatomy import body_template
from gpuforest.body.simulation.figure import draw_figure, pose_body, rotation_vectors
from gpuforest.body.simulation.poses import STANCES, clear_arms, draw_pose, reach
from gpuforest.body.simulation.randomness import FrameRandom
from gpuforest.body.simulation.skeleton import (
    BONE,
    BONE_COUNT,
    REST_PIVOTS,
    blend_poses,
    mirror_pose,
    place_pivots,
    turn,
)


def at_rest():
    return np.tile(np.eye(3), (BONE_COUNT, 1, 1))


def random_pose(seed):
    return Rotation.random(BONE_COUNT, seed).as_matrix()


def test_turns_and_rotation_vectors_agree_with_scipy():
    expected = Rotation.from_euler("YXZ", (25, -70, 140), degrees=True)
    np.testing.assert_allclose(turn(25, -70, 140), expected.as_matrix(), atol=1e-12)
    awkward = Rotation.from_rotvec(np.vstack([np.zeros(3), np.eye(3) * 3.14159, np.eye(3) * -1e-9]))
    turns = Rotation.concatenate([Rotation.random(300, 0), awkward])
    np.testing.assert_allclose(rotation_vectors(turns.as_matrix()), turns.as_rotvec(), atol=1e-9)


def test_a_mirrored_pose_puts_each_limb_where_its_twin_was():
    pose = random_pose(1)
    pivots, mirrored = place_pivots(pose, REST_PIVOTS), place_pivots(mirror_pose(pose), REST_PIVOTS)
    for one, other in (("left_hand", "right_hand"), ("right_foot", "left_foot"), ("head", "head")):
        np.testing.assert_allclose(mirrored[BONE[one]], pivots[BONE[other]] * (-1, 1, 1), atol=1e-12)


def test_blending_turns_each_bone_by_its_share():
    start = random_pose(2)
    np.testing.assert_allclose(blend_poses(start, start @ turn(80), 0.25), start @ turn(20), atol=1e-12)


@pytest.mark.parametrize("knee", [False, True])
def test_a_limb_reaches_its_target_and_bends_towards_the_pole(knee):
    target, pole = np.array((0.2, -0.6, 0.3)), np.array((1.0, 0.0, 0.0))
    upper, lower = reach(target, pole, knee)
    middle = -upper[:, 1] / 2
    np.testing.assert_allclose(middle - lower[:, 1] / 2, target, atol=1e-9)
    assert (middle - target / 2) @ pole > 0.3


def test_an_arm_in_the_trunk_is_swung_out_and_a_free_one_is_left():
    figure, pose = draw_figure(FrameRandom(0), body_template()), at_rest()
    for side, roll_deg in (("left", -12), ("right", -60)):
        pose[BONE[f"{side}_upper_arm"] : BONE[f"{side}_hand"] + 1] = turn(roll_deg=roll_deg)
    before = place_pivots(pose, figure.pivots_m)
    clear_arms(pose, figure)
    after = place_pivots(pose, figure.pivots_m)
    assert before[BONE["left_hand"], 0] < figure.trunk_m[1, 0] - 0.02
    assert np.linalg.norm(after[BONE["left_hand"]] - before[BONE["left_hand"]]) > 0.05
    np.testing.assert_array_equal(after[BONE["right_hand"]], before[BONE["right_hand"]])


def test_a_body_at_rest_stands_on_the_floor_at_its_stature():
    template, statures_m = body_template(), []
    for seed in range(60):
        figure = draw_figure(FrameRandom(seed), template)
        heights_m = pose_body(FrameRandom(seed), template, figure, at_rest()).vertices_m[:, 1]
        assert heights_m.min() == 0
        assert heights_m.max() == pytest.approx(figure.stature_m, rel=0.01)
        statures_m.append(figure.stature_m)
    assert min(statures_m) < 1.3 < 1.85 < max(statures_m)


def test_the_generator_gives_every_stance_as_proper_rotations():
    figure = draw_figure(FrameRandom(0), body_template())
    names, poses = zip(*(draw_pose(FrameRandom(seed), figure) for seed in range(300)), strict=True)
    poses, names = np.array(poses), np.array(names)
    assert set(names) == set(STANCES)
    np.testing.assert_allclose(poses @ poses.mT, np.broadcast_to(np.eye(3), poses.shape), atol=1e-6)
    np.testing.assert_allclose(np.linalg.det(poses), 1, atol=1e-6)
    hip_heights = -place_pivots(poses, REST_PIVOTS)[:, BONE["left_foot"], 1]
    assert hip_heights[names == "sit"].max() < 0.33 < 0.44 < hip_heights[names == "stand"].min()
