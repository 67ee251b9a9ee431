import csv
import json
import shutil

import numpy as np
import pytest
from PIL import Image

import gpuforest as gf
from tests.streams.test_viewer import logged


def test_every_output_shows_the_same_people(command, walk_folder, tmp_path):
    table = tmp_path / "joints.csv"
    done = command("track", walk_folder, "-o", tmp_path, "--overlay", "--joints", table, "--json")
    *frames, summary = map(json.loads, done.out.splitlines())
    assert summary["frames"] == 8
    assert [[person["id"] for person in frame["people"]] for frame in frames] == [[1, 2]] * 8
    with table.open() as file:
        header, *rows = csv.reader(file)
    assert header[:8] == ["frame", "person", "joint", "x_m", "y_m", "z_m", "confidence", "inferred"]
    people = [(frame["frame"], person) for frame in frames for person in frame["people"]]
    joints = [(name, person["id"], joint) for name, person in people for joint in person["joints"]]
    assert len(joints) == 20 * len(people)
    assert [row[:3] for row in rows] == [[name, str(number), joint["name"]] for name, number, joint in joints]
    assert np.array([row[3:] for row in rows], float) == pytest.approx(
        np.array(
            [[*j["position_m"], j["confidence"], j["inferred"], *j["orientation"]] for _, _, j in joints]
        ),
        abs=1e-4,
    )
    assert np.loadtxt(tmp_path / "people.csv", delimiter=",", skiprows=1)[:, 3:].tolist() == [
        [*each["position_m"], *each["velocity_m_per_s"], *each["facing"], *each["angles_deg"].values()]
        for _, each in people
    ]
    numbers = np.array(Image.open(tmp_path / "000007_people.png"))
    assert np.bincount(numbers.ravel())[1:].tolist() == [person["pixels"] for person in frames[7]["people"]]
    overlay = np.array(Image.open(tmp_path / "000007_overlay.png"))
    assert (np.ptp(overlay, axis=2) > 0)[numbers > 0].mean() > 0.5


def test_a_recording_holds_each_persons_skeleton(command, walk_folder, tmp_path):
    assert command("track", walk_folder, "--view-file", tmp_path / "take.rrd", "--frames", 2).code == 0
    columns = logged(tmp_path / "take.rrd")
    for number in (1, 2):
        assert [
            len(bones) > 9 for bones in columns[f"/world/people/{number}/bones", "LineStrips3D:strips"]
        ] == [True] * 2


def test_each_subfolder_is_a_recording_of_its_own(command, walk_folder, tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
        shutil.copy(walk_folder / "000000_depth.png", tmp_path / name)
    for flags, expected in (([], [[1, 2], [3, 4]]), (["--still"], [[1, 2], [1, 2]])):
        *frames, _ = map(
            json.loads, command("track", tmp_path, "--json", "--focal", 262, *flags).out.splitlines()
        )
        assert [[person["id"] for person in frame["people"]] for frame in frames] == expected


def test_a_users_files_are_not_replaced(command, walk_folder, tmp_path):
    (tmp_path / "000003_people.png").write_bytes(b"mine")
    command("track", walk_folder, "-o", tmp_path).assert_refused("000003_people.png", "--overwrite")
    command("track", walk_folder, "--joints", walk_folder / "joints.csv").assert_refused("joints.csv")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"mine"]


@pytest.mark.parametrize(
    ("flags", "word"),
    [([], "nowhere"), (["--overlay"], "-o DIR"), (["--json", "--frame-rate", 0], "--frame-rate")],
)
def test_bad_options_are_refused(command, walk_folder, flags, word):
    command("track", walk_folder, *flags).assert_refused(word)


def test_evaluate_scores_masks_joints_and_identities(command, walk_folder):
    scores = command("evaluate", "people", walk_folder, "--sequence", "--json").json
    assert (scores["frames"], scores["recall"], scores["precision"], scores["idf1"]) == (8, 1, 1, 1)
    assert scores["person_iou"] > 0.9
    assert scores["joints"]["share_within"] > 0.4
    assert "IDF1" not in command("evaluate", "people", walk_folder).out


def test_masks_with_no_names_are_taken_as_people_or_not(walk, tmp_path):
    frame = walk[0]
    Image.fromarray(frame.depth_mm).save(tmp_path / "a_depth.png")
    with pytest.raises(gf.InputError, match="nothing to score"):
        gf.evaluate_people(tmp_path)
    ious = []
    for mask in ((frame.people > 0).astype(np.uint8), np.dstack([np.uint8(255) * (frame.people > 0)] * 3)):
        Image.fromarray(mask).save(tmp_path / "a_label.png")
        ious.append(gf.evaluate_people(tmp_path, focal=frame.camera.fx).person_iou)
    assert ious[0] == ious[1] > 0.85
