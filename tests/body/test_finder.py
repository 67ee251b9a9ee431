import numpy as np
import pytest

import gpuforest as gf
from gpuforest.body.drawing import draw_skeleton
from gpuforest.body.parts import JOINT_NAMES, PART_NAMES
from gpuforest.body.pose.finder import JointFinder, _strongest_modes
from gpuforest.body.pose.modes import find_modes
from gpuforest.body.scores import evaluate_joints, score_joints
from gpuforest.body.simulator import SimulatorSettings
from gpuforest.body.writing import write_dataset
from gpuforest.core.container import Member

HAND, WRIST = JOINT_NAMES.index("left_hand"), JOINT_NAMES.index("left_wrist")


def certain(frame):
    return (frame.parts[..., None] == np.arange(len(PART_NAMES))).astype(np.float32)


def find(frame, proba):
    return JointFinder().find(frame.depth_mm / 1000, proba, frame.focal_px)


def test_the_strongest_mode_is_the_larger_patch_in_metres_and_not_in_pixels():
    depth_m, proba = np.zeros((100, 100)), np.zeros((100, 100, 31), np.float32)
    depth_m[10:19, 10:19], depth_m[58:63, 78:83] = 1.0, 3.0
    proba[..., PART_NAMES.index("left_hand")] = depth_m > 0
    modes_m, areas_m2 = find_modes(depth_m, proba, 300.0, (50, 50))
    np.testing.assert_allclose(modes_m[HAND, areas_m2[HAND].argmax()], (0.3, 0.1, 3.0), atol=0.002)
    assert areas_m2[HAND].max() == pytest.approx(0.05**2, rel=0.1)
    assert np.isnan(np.delete(modes_m, HAND, axis=0)).all()


def test_true_parts_give_the_visible_joints(people):
    found_m, confidence = zip(*(find(frame, certain(frame)) for frame in people[:40]), strict=True)
    true_m = [np.where(frame.visible[:, None], frame.joints_m, np.nan) for frame in people[:40]]
    scores = score_joints(found_m, confidence, true_m)
    assert scores.share_within > 0.96
    assert min(scores.within.values()) > 0.85


def test_a_larger_patch_far_from_the_wrist_is_not_taken_for_the_hand(people):
    frame = next(frame for frame in people if frame.visible.all())
    proba, hand = certain(frame), PART_NAMES.index("left_hand")
    proba[..., hand] = proba[..., hand] / 3 + proba[..., PART_NAMES.index("right_knee")] / 2
    modes_m, areas_m2 = find_modes(frame.depth_mm / 1000, proba, frame.focal_px, (160, 120))
    assert np.linalg.norm(modes_m[HAND, areas_m2[HAND].argmax()] - frame.joints_m[HAND]) > 0.4
    assert np.linalg.norm(find(frame, proba)[0][HAND] - frame.joints_m[HAND]) < 0.06


def test_confidence_follows_the_evidence_and_nothing_is_invented(people):
    frame = next(frame for frame in people if frame.visible.all())
    answers = []
    for strength in (1.0, 0.1, 0.0):
        proba = certain(frame)
        proba[..., PART_NAMES.index("left_hand")] *= strength
        answers.append(find(frame, proba))
    assert 1 > answers[0][1][HAND] > 1.5 * answers[1][1][HAND] > answers[2][1][HAND] == 0
    assert np.isnan(answers[2][0]).any(axis=1).tolist() == [name == "left_hand" for name in JOINT_NAMES]
    positions_m, confidence = JointFinder().find(np.zeros((9, 9)), np.zeros((9, 9, 32)), 300)
    assert np.isnan(positions_m).all()
    assert not confidence.any()


@pytest.mark.parametrize(("shape", "words"), [((9, 8, 31), "give \\(H, W\\)"), ((9, 9, 3), "3 classes")])
def test_probabilities_of_another_shape_are_refused(shape, words):
    with pytest.raises(gf.InputError, match=words):
        JointFinder().find(np.ones((9, 9)), np.ones(shape), 300)


def test_a_trained_model_finds_the_joints_of_new_people(body_model, body_folders):
    scores = evaluate_joints(body_model, body_folders[1])
    assert scores.n_frames == 30
    assert scores.share_within > 0.75
    assert scores.mean_average_precision > 0.7


def test_the_push_back_is_learnt_and_saved(body_model, forest, people, tmp_path):
    push_back_mm = body_model.joint_finder.push_back_mm
    assert push_back_mm != JointFinder().push_back_mm
    assert 10 < push_back_mm[HAND] < 50 < push_back_mm[JOINT_NAMES.index("head")] < 130
    assert forest.joint_finder is None
    body_model.save(tmp_path / "body.gpuforest")
    loaded, frame = gf.load(tmp_path / "body.gpuforest", device="numpy"), people[0]
    for model_answer, loaded_answer in zip(
        *(gf.PoseEstimator(model).predict(frame.depth_mm, frame.focal_px) for model in (body_model, loaded)),
        strict=True,
    ):
        np.testing.assert_array_equal(model_answer, loaded_answer)


def test_a_damaged_joint_file_does_not_cost_the_training(tmp_path):
    write_dataset(SimulatorSettings(), tmp_path, 3, threads=1)
    (tmp_path / "joints.csv").write_text("frame,joint\n")
    with pytest.warns(gf.InputWarning, match="no column named x_m"):
        model = gf.RandomForest(1, 4, pixels=100, device="cpu").fit(gf.open_dataset(tmp_path))
    assert model.joint_finder == JointFinder()


def test_a_stored_push_back_out_of_range_is_refused():
    facts = JointFinder().to_member().facts
    with pytest.raises(ValueError, match="out of range"):
        JointFinder.from_member(Member("joints", facts, {"push_back_mm": np.full(20, 9000, np.int32)}))


def test_a_mirrored_frame_gives_the_same_persons_left(body_model, people):
    frame = people[0]
    plain_m, _ = gf.PoseEstimator(body_model).predict(frame.depth_mm, frame.focal_px)
    mirrored_m, _ = gf.PoseEstimator(body_model).predict(
        frame.depth_mm[:, ::-1], frame.focal_px, mirrored=True, centre=(159, 120)
    )
    assert np.isfinite(plain_m).any()
    np.testing.assert_allclose(mirrored_m, plain_m * (-1, 1, 1))


def test_a_skeleton_is_drawn_at_its_sure_joints():
    positions_m, confidence = np.full((20, 3), np.nan), np.zeros(20)
    positions_m[[HAND, WRIST, 0]] = (0.3, 0.2, 2), (-0.3, 0.2, 2), (0, -0.3, 2)
    confidence[[HAND, WRIST, 0]] = 0.9, 0.9, 0.01
    blank = np.full((100, 120, 3), 40, np.uint8)
    picture = draw_skeleton(blank, positions_m, confidence, gf.Camera(120, 100, 200))
    assert picture[70, 90].tolist() == picture[70, 30].tolist() == [255, 170, 40]
    assert picture[70, 60].min() > 150
    assert (picture[:60] == 40).all()
    assert (blank == 40).all()


def test_cropping_a_frame_changes_none_of_its_modes(body_model, people):
    frames = people[:6]
    depth = [frame.depth_mm for frame in frames] + [np.zeros_like(frames[0].depth_mm)]
    focal_px = frames[0].focal_px
    data = gf.Dataset.from_arrays(depth, np.zeros(np.shape(depth), np.uint8), focal_px)
    for i, depth_mm in enumerate(depth):
        proba = body_model.predict_proba(depth_mm, focal_px)
        modes_m, areas_m2 = find_modes(depth_mm / 1000, proba, focal_px, (160, 120))
        expected_m = modes_m[np.arange(len(modes_m)), areas_m2.argmax(axis=1)]
        np.testing.assert_array_equal(_strongest_modes(body_model, data, i), expected_m)


def test_a_model_of_people_alone_warns_of_a_room(body_model):
    frame = gf.Simulator(gf.SimulatorSettings(1, 160, 120, "room")).frame(0)
    with pytest.warns(gf.InputWarning, match="seems to show a room"):
        gf.PoseEstimator(body_model).predict(frame.depth_mm, frame.focal_px)


def test_a_scrap_of_surface_has_no_joints(body_model):
    depth = np.zeros((120, 160), np.uint16)
    depth[60:64, 80:84] = 2500
    positions_m, confidence = gf.PoseEstimator(body_model).predict(depth, 140)
    assert np.isnan(positions_m).all()
    assert not confidence.any()
