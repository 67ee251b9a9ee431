import numpy as np
import pytest

import gpuforest as gf
from gpuforest.body.drawing import draw_skeleton
from gpuforest.body.parts import JOINT_NAMES, PART_NAMES, PART_PAIRS
from gpuforest.body.push_back import PushBack
from gpuforest.body.scores import evaluate_joints, score_joints
from gpuforest.body.simulator import SimulatorSettings
from gpuforest.body.writing import write_dataset
from gpuforest.core.container import Member

HAND, WRIST = JOINT_NAMES.index("left_hand"), JOINT_NAMES.index("left_wrist")


def certain(frame):
    return (frame.parts[..., None] == np.arange(len(PART_NAMES))).astype(np.float32)


@pytest.fixture(scope="module")
def find(body_model):
    """Joints from any probabilities."""
    pose = gf.PoseEstimator(body_model)

    def find(frame, proba):
        person = pose.person(gf.Frame(frame.depth_mm, camera=frame.camera), frame.parts, proba)
        return person.joints_m, person.joint_confidence

    return find


def test_true_parts_give_the_visible_joints(find, people):
    found_m, confidence = zip(*(find(frame, certain(frame)) for frame in people[:40]), strict=True)
    true_m = [np.where(frame.visible[:, None], frame.joints_m, np.nan) for frame in people[:40]]
    scores = score_joints(found_m, confidence, true_m)
    assert scores.share_within > 0.96
    assert min(scores.within.values()) > 0.85


def test_a_larger_patch_far_from_the_wrist_is_not_taken_for_the_hand(find, people):
    frame = next(frame for frame in people if frame.visible.all())
    proba, hand = certain(frame), PART_NAMES.index("left_hand")
    proba[..., hand] = proba[..., hand] / 3 + proba[..., PART_NAMES.index("right_knee")] / 2
    assert np.linalg.norm(find(frame, proba)[0][HAND] - frame.joints_m[HAND]) < 0.06


def test_the_models_own_parts_count_and_nothing_is_invented(find, people):
    frame = next(frame for frame in people if frame.visible.all())
    swapped = certain(frame)[..., [0, *np.fliplr(PART_PAIRS).ravel()]]
    assert find(frame, certain(frame))[1][HAND] > find(frame, swapped)[1][HAND] + 0.02
    no_one = np.broadcast_to(np.float32(np.arange(32) == 31), (*frame.parts.shape, 32))
    positions_m, confidence = find(frame, no_one)
    assert np.isnan(positions_m).all()
    assert not confidence.any()


def test_a_trained_model_finds_the_joints_of_new_people(body_model, body_folders):
    scores = evaluate_joints(body_model, body_folders[1])
    assert scores.n_frames == 30
    assert scores.share_within > 0.85
    assert scores.mean_average_precision > 0.8


def test_the_push_back_is_learnt_and_saved(body_model, forest, people, tmp_path):
    push_back_mm = body_model.additions["joints"].mm
    assert push_back_mm != PushBack().mm
    assert 10 < push_back_mm[HAND] < 50 < push_back_mm[JOINT_NAMES.index("head")] < 130
    assert not forest.has_joints
    body_model.save(tmp_path / "body.gpuforest")
    loaded, frame = gf.load(tmp_path / "body.gpuforest", device="numpy"), people[0]
    for model_answer, loaded_answer in zip(
        *(gf.PoseEstimator(model).predict(frame.depth_mm, frame.focal_px) for model in (body_model, loaded)),
        strict=True,
    ):
        np.testing.assert_allclose(model_answer, loaded_answer, atol=0.001)


def test_a_damaged_joint_file_does_not_cost_the_training(tmp_path):
    write_dataset(SimulatorSettings(), tmp_path, 3, threads=1)
    (tmp_path / "joints.csv").write_text("frame,joint\n")
    with pytest.warns(gf.InputWarning, match="no column named x_m"):
        model = gf.RandomForest(1, 4, pixels=100, device="cpu").fit(gf.open_dataset(tmp_path))
    assert model.additions["joints"] == PushBack()


def test_a_stored_push_back_out_of_range_is_refused():
    facts = PushBack().to_member().facts
    with pytest.raises(ValueError, match="out of range"):
        PushBack.from_member(Member("joints", facts, {"push_back_mm": np.full(20, 9000, np.int32)}))


def test_a_mirrored_frame_gives_the_same_persons_left(body_model, people):
    frame = people[0]
    plain_m, _ = gf.PoseEstimator(body_model).predict(frame.depth_mm, frame.focal_px)
    mirrored_m, _ = gf.PoseEstimator(body_model).predict(
        frame.depth_mm[:, ::-1], frame.focal_px, mirrored=True, centre=(159, 120)
    )
    assert np.isfinite(plain_m).any()
    np.testing.assert_allclose(mirrored_m, plain_m * (-1, 1, 1))


def test_a_skeleton_is_drawn_at_its_joints_and_inferred_ones_are_faint():
    positions_m = np.full((20, 3), np.nan)
    positions_m[[HAND, WRIST]] = (0.3, 0.2, 2), (-0.3, 0.2, 2)
    blank = np.full((100, 120, 3), 40, np.uint8)
    picture = draw_skeleton(blank, positions_m, gf.Camera(120, 100, 200))
    assert picture[70, 90].tolist() == picture[70, 60].tolist() == picture[70, 30].tolist() == [255, 170, 40]
    assert (
        100 < draw_skeleton(blank, positions_m, gf.Camera(120, 100, 200), np.ones(20, bool))[70, 60, 0] < 200
    )
    assert (picture[:60] == 40).all()
    assert (blank == 40).all()


def test_a_camera_on_its_side_gives_joints_in_its_own_axes(body_model, people):
    frame, pose = people[0], gf.PoseEstimator(body_model)
    upright_m, _ = pose.predict(gf.Frame(frame.depth_mm, camera=frame.camera))
    turned_m, _ = pose.predict(
        gf.Frame(np.rot90(frame.depth_mm), camera=frame.camera.turned(), gravity=(1, 0))
    )
    assert np.isfinite(upright_m).any()
    np.testing.assert_allclose(turned_m, upright_m[:, [1, 0, 2]] * (1, -1, 1))


def test_a_model_of_people_alone_still_gives_the_joints_in_a_room(body_model):
    frame = gf.Simulator(gf.SimulatorSettings(1, scene="room")).frame(0)
    with pytest.warns(gf.InputWarning, match="seems to show a room"):
        joints_m, _ = gf.PoseEstimator(body_model).predict(frame.depth_mm, frame.focal_px)
    assert np.nanmedian(np.linalg.norm(joints_m - frame.joints_m, axis=1)) < 0.1


def test_a_scrap_of_surface_has_no_joints(body_model):
    depth = np.zeros((120, 160), np.uint16)
    depth[60:64, 80:84] = 2500
    positions_m, confidence = gf.PoseEstimator(body_model).predict(depth, 140)
    assert np.isnan(positions_m).all()
    assert not confidence.any()
