import re
import sys

import numpy as np
import pytest

from gpuforest import InputError
from gpuforest.body.parts import JOINT_NAMES
from gpuforest.body.simulation.mocap import load_poses
from gpuforest.body.simulation.skeleton import BONE
from gpuforest.body.simulator import Simulator, SimulatorSettings

#: The left arm hangs with its forearm forward, the right arm stays out, and the right thigh is raised.
SALUTE = {
    "LeftArm": (0, 0, -80),
    "LeftForeArm": (0, -80, 0),
    "RightUpLeg": (-80, 0, 0),
    "RightLeg": (80, 0, 0),
}
DANCE = [SALUTE | {"RightArm": (0, 15 * step, -10 * step), "Head": (5 * step, 9, 3)} for step in range(5)]
ANATOMICAL = {"ForeArm": "radius", "Arm": "humerus", "Hand": "wrist", "UpLeg": "femur", "Leg": "tibia"}
COS, SIN = np.cos(np.radians(80)), np.sin(np.radians(80))


def anatomical(name):
    side, limb = re.fullmatch("(Left|Right|)(.*)", name).groups()
    return (side[:1] + ANATOMICAL.get(limb, limb)).lower()


def in_german(name):
    return {"LeftForeArm": "Unterarm links", "Head": "Kopf"}.get(name, name)


@pytest.mark.parametrize("heading_deg", [0, 130])
def test_bones_point_as_in_the_clip_whichever_way_it_faces(write_bvh, heading_deg):
    (pose,) = load_poses(write_bvh("a.bvh", [SALUTE | {"Hips": (0, heading_deg, 0)}]))
    pointing = {
        "left_upper_arm": (COS, -SIN, 0),
        "left_forearm": (COS * COS, -COS * SIN, SIN),
        "right_forearm": (-1, 0, 0),
        "left_thigh": (0, -1, 0),
        "right_thigh": (0, -COS, SIN),
        "right_shin": (0, -1, 0),
    }
    for bone, direction in pointing.items():
        np.testing.assert_allclose(-pose[BONE[bone], :, 1], direction, atol=1e-4, err_msg=bone)


@pytest.mark.parametrize(
    "convention",
    [
        {"order": "XYZ"},
        {"order": "YZX", "scale": 39.37},
        {"z_up": True, "scale": 100},
        {"six_channels": True},
        {"rename": "mixamorig:{}".format},
        {"rename": lambda name: re.sub("(L)eft|(R)ight", r"Bip01 \1\2 ", name)},
        {"rename": lambda name: re.sub("(?:(L)eft|(R)ight)(.*)", r"\3.\1\2", name)},
        {"rename": anatomical},
    ],
)
def test_conventions_give_the_same_poses(write_bvh, convention):
    expected = load_poses(write_bvh("plain.bvh", DANCE))
    assert len(expected) == len(DANCE)
    np.testing.assert_allclose(load_poses(write_bvh("other.bvh", DANCE, **convention)), expected, atol=1e-4)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace(" ", " \t").replace("\n", "  \n\n ").encode(),
        lambda text: text.replace("\n{", " {").rstrip().encode(),
        lambda text: text.replace("Chest", "Brüstung").encode("cp1252"),
    ],
)
def test_a_file_reads_alike_however_it_was_saved(write_bvh, save):
    path = write_bvh("a.bvh", DANCE)
    expected = load_poses(path)
    path.write_bytes(save(path.read_text()))
    np.testing.assert_array_equal(load_poses(path), expected)


def test_near_duplicates_and_an_added_t_pose_are_dropped(write_bvh, tmp_path):
    tremor = [SALUTE | {"RightArm": (0, step / 2, 0)} for step in range(6)]
    write_bvh("clips/a.bvh", [{}, *tremor])
    write_bvh("clips/B.BVH", tremor)
    (tmp_path / "clips" / "._a.bvh").write_bytes(b"\0\5")
    (pose,) = load_poses(tmp_path / "clips")
    assert pose[BONE["left_upper_arm"], 1, 1] == pytest.approx(SIN, abs=1e-3)


def test_unknown_joints_are_named_and_can_be_mapped(write_bvh, command, tmp_path):
    path = write_bvh("a.bvh", DANCE, rename=in_german)
    simulate = ("simulate", "-o", tmp_path / "out", "--frames", 2, "--mocap", path)
    command(*simulate).assert_refused(path, "head, left_elbow", "--joint-map", "Kopf")
    assert not (tmp_path / "out").exists()
    mapped = ("--joint-map", "head=Kopf", "--joint-map", " left_elbow = Unterarm links")
    assert command(*simulate, *mapped, "--json").json["mocap_poses"] == len(DANCE)
    np.testing.assert_array_equal(
        load_poses(path, {"head": "Kopf", "left_elbow": "Unterarm links"}),
        load_poses(write_bvh("plain.bvh", DANCE)),
    )


@pytest.mark.parametrize(
    ("joint_map", "words"),
    [({"head": "Haed"}, "head=Haed"), ({"left_elbow": "RightForeArm"}, "does not hang from LeftArm")],
)
def test_a_wrong_joint_map_is_refused(write_bvh, joint_map, words):
    with pytest.raises(InputError, match=words):
        load_poses(write_bvh("a.bvh", DANCE), joint_map)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda text: "", "does not start with HIERARCHY"),
        (lambda text: text[:400], "no MOTION section"),
        (lambda text: text[:-60], "declares 5 frames"),
        (lambda text: text.replace("}\n", "", 2), "hierarchy is malformed"),
        (lambda text: text.replace("Xrotation", "Wrotation"), "wrotation"),
        (lambda text: text.replace(".", ","), "not a usable BVH file"),
        (lambda text: text.rsplit(" ", 1)[0] + " nan", "not finite"),
    ],
)
def test_a_damaged_file_is_named_with_its_fault(write_bvh, damage, words):
    path = write_bvh("broken.bvh", DANCE)
    path.write_text(damage(path.read_text()))
    with pytest.raises(InputError, match=f"broken.bvh.*{words}"):
        load_poses(path)


def test_a_missing_source_or_reader_is_explained(write_bvh, tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"holds no \.bvh files"):
        load_poses(tmp_path)
    with pytest.raises(InputError, match="does not exist"):
        load_poses(tmp_path / "nowhere")
    monkeypatch.setitem(sys.modules, "bvhio", None)
    with pytest.raises(InputError, match="pip install"):
        load_poses(write_bvh("a.bvh", DANCE))


@pytest.mark.parametrize(("share", "fewest", "most"), [(0, 0, 2), (0.5, 8, 22), (1, 30, 30)])
def test_the_share_of_captured_poses_is_kept(write_bvh, share, fewest, most):
    simulator = Simulator(SimulatorSettings(mocap=write_bvh("t.bvh", [{}]), mocap_share=share))
    arms = [
        JOINT_NAMES.index(f"{side}_{joint}") for side in ("left", "right") for joint in ("wrist", "elbow")
    ]
    spreads = [np.linalg.svd(np.diff(simulator.frame(i).joints_m[arms], axis=0))[1] for i in range(30)]
    assert fewest <= sum(second < 0.01 * first for first, second, _ in spreads) <= most


def test_public_clips_give_upright_people(real_data):
    pytest.importorskip("bvhio")
    poses = load_poses(real_data / "mocap")
    assert len(poses) > 2000
    assert (poses[:, BONE["chest"], 1, 1] > 0.7).mean() > 0.85
