import json

import numpy as np
import pytest
from PIL import Image

from gpuforest import InputError
from gpuforest.body.parts import JOINT_NAMES
from gpuforest.body.scores import average_precision, evaluate_joints, score_joints


def test_average_precision_by_hand():
    hits = np.array([True, False, True])
    assert average_precision(hits, np.array([0.9, 0.8, 0.7]), 4) == pytest.approx((1 + 2 / 3) / 4)
    assert average_precision(hits, np.array([0.5, 0.9, 0.5]), 4) == pytest.approx(2 * (2 / 3) / 4)


def test_a_joint_not_reported_is_a_miss_and_one_not_known_is_left_out():
    true_m, confidence = np.zeros((4, 20, 3)), np.ones((4, 20))
    found_m = true_m.copy()
    found_m[:, 0] = (0.06, 0.0, 0.07), (0.06, 0.06, 0.06), (np.nan,) * 3, (5, 5, 5)
    true_m[3, 0] = np.nan
    found_m[:, JOINT_NAMES.index("spine")] = 9
    scores = score_joints(found_m, confidence, true_m)
    assert scores.within["head"] == pytest.approx(1 / 3)
    assert scores.average_precision["head"] == pytest.approx(1 / 2 * 1 / 3)
    assert scores.share_within == pytest.approx(61 / 63)
    assert len(scores.to_dict()["joints"]) == 16
    assert "96.8% of joints within 10 cm" in str(scores)


@pytest.mark.parametrize(
    ("rows", "words"),
    [(None, "has no joints.csv"), ("frame,joint,x_m,y_m,z_m\nb,head,0,0,2\n", "names such as a")],
)
def test_a_folder_without_true_joints_is_refused(body_model, tmp_path, rows, words):
    Image.fromarray(np.full((40, 40), 2000, np.uint16)).save(tmp_path / "a_depth.png")
    if rows:
        (tmp_path / "joints.csv").write_text(rows)
    with pytest.raises(InputError, match=words):
        evaluate_joints(body_model, tmp_path, 300)


def test_the_cameras_principal_point_is_used(body_model, people, tmp_path):
    frame = people[0]
    Image.fromarray(np.pad(frame.depth_mm, ((0, 0), (100, 0)))).save(tmp_path / "a_depth.png")
    rows = [f"a,{name},{x},{y},{z}" for name, (x, y, z) in zip(JOINT_NAMES, frame.joints_m, strict=True)]
    (tmp_path / "joints.csv").write_text("\n".join(["frame,joint,x_m,y_m,z_m", *rows]))
    assert evaluate_joints(body_model, tmp_path, frame.focal_px).share_within < 0.1
    camera = {"fx": frame.focal_px, "fy": frame.focal_px, "cx": 260, "cy": 120}
    (tmp_path / "dataset.json").write_text(json.dumps({"camera": camera}))
    assert evaluate_joints(body_model, tmp_path).share_within > 0.6
