import csv

import numpy as np
import pytest
from PIL import Image

import gpuforest as gf
from gpuforest.body.parts import PART_NAMES
from gpuforest.body.simulator import Simulator, SimulatorSettings
from gpuforest.body.writing import write_dataset


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(("scene", "extra"), [("none", ()), ("room", ("background",))])
def test_the_folder_is_a_dataset_of_the_simulators_frames(command, tmp_path, scene, extra):
    result = command("simulate", "-o", tmp_path, "--frames", 3, "--seed", 7, "--scene", scene, "--json").json
    assert (result["frames"], result["seed"], result["scene"]) == (3, 7, scene)
    data, expected = gf.open_dataset(tmp_path), Simulator(SimulatorSettings(7, scene=scene)).frame(2)
    assert data.names == ["000000", "000001", "000002"]
    assert tuple(entry.name for entry in data.description.classes) == PART_NAMES + extra
    assert ("left_hand", "right_hand") in data.description.mirror_pairs
    assert data.frame(2).camera.fx == expected.focal_px
    np.testing.assert_array_equal(data.frame(2).depth, expected.depth_mm)
    np.testing.assert_array_equal(Image.open(tmp_path / "000002_label.png"), expected.parts)
    rows = list(csv.DictReader((tmp_path / "joints.csv").read_text().splitlines()))[40:]
    positions_m = [[float(row[f"{axis}_m"]) for axis in "xyz"] for row in rows]
    np.testing.assert_allclose(positions_m, expected.joints_m, atol=1e-4)
    assert [row["visible"] == "1" for row in rows] == expected.visible.tolist()


def test_files_do_not_depend_on_threads_or_on_the_number_of_frames(command, tmp_path):
    for name, frames, threads in (("a", 6, 1), ("b", 6, 3), ("c", 4, 2)):
        assert command("simulate", "-o", tmp_path / name, "--frames", frames, "--threads", threads).code == 0
    assert contents(tmp_path / "a") == contents(tmp_path / "b")
    assert contents(tmp_path / "a")["000003_depth.png"] == contents(tmp_path / "c")["000003_depth.png"]


@pytest.mark.parametrize("name", ["notes.txt", "000000_depth.png", "joints.csv"])
def test_a_users_folder_is_never_touched(command, tmp_path, name):
    (tmp_path / name).write_bytes(b"mine")
    command("simulate", "-o", tmp_path, "--frames", 1, "--overwrite").assert_refused(name, "empty folder")
    assert contents(tmp_path) == {name: b"mine"}


def test_an_earlier_simulation_is_replaced_only_when_asked(command, tmp_path):
    command("simulate", "-o", tmp_path, "--frames", 3)
    before = contents(tmp_path)
    command("simulate", "-o", tmp_path, "--frames", 2).assert_refused("--overwrite")
    command("simulate", "-o", tmp_path, "--mocap", tmp_path / "none", "--overwrite").assert_refused("none")
    assert contents(tmp_path) == before
    assert command("simulate", "-o", tmp_path, "--frames", 2, "--overwrite").code == 0
    assert len(gf.open_dataset(tmp_path)) == 2


def test_an_interrupted_simulation_is_no_dataset_until_it_is_run_again(command, tmp_path):
    def interrupt(done):
        if done == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_dataset(SimulatorSettings(), tmp_path, 4, 1, interrupt)
    with pytest.raises(gf.InputError, match="unfinished simulation"):
        gf.open_dataset(tmp_path)
    assert command("simulate", "-o", tmp_path, "--frames", 4).code == 0
    assert len(gf.open_dataset(tmp_path)) == 4


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("--frames", 0), "frames is 0"),
        (("--threads", 0), "threads is 0"),
        (("--scene", "garden"), "'room'"),
        (("--mocap-share", 0.5), "add --mocap"),
        (("--mocap", "clips", "--joint-map", "Skull"), "ours=theirs"),
        (("--mocap", "clips", "--joint-map", "head=A", "--joint-map", "head=B"), "twice"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(command, tmp_path, options, words):
    command("simulate", "-o", tmp_path / "out", *options).assert_refused(words)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["dataset.json", "joints.csv", "simulation.json", "000001_label.png"])
def test_an_edit_is_lost_only_to_overwrite(command, tmp_path, name):
    words = "simulate", "-o", tmp_path, "--frames", 2
    assert command(*words).code == command(*words).code == 0
    made = contents(tmp_path)
    (tmp_path / name).write_bytes(made[name] + b"\n")
    (tmp_path / name).chmod(0o600)
    edited = contents(tmp_path)
    command(*words).assert_refused(name, "edited", "--overwrite")
    assert contents(tmp_path) == edited
    assert command(*words, "--overwrite").code == 0
    assert ((tmp_path / name).read_bytes(), (tmp_path / name).stat().st_mode & 0o777) == (made[name], 0o600)


def test_frames_that_were_brought_from_another_simulation_stay(command, tmp_path):
    words = "simulate", "-o", tmp_path / "a", "--frames", 2
    command(*words)
    command("simulate", "-o", tmp_path / "b", "--frames", 3, "--seed", 1)
    (tmp_path / "b/000001_depth.png").rename(tmp_path / "a/000001_depth.png")
    command(*words).assert_refused("000001_depth.png")
    (tmp_path / "b/000002_depth.png").rename(tmp_path / "a/000002_depth.png")
    before = contents(tmp_path / "a")
    command(*words, "--overwrite").assert_refused("000002_depth.png")
    assert contents(tmp_path / "a") == before


def test_files_and_a_store_take_each_others_place(command, tmp_path):
    for flags, n_files in (([], 7), (["--store"], 3), ([], 7)):
        assert command("simulate", "-o", tmp_path, "--frames", 2, *flags).code == 0
        assert (len(list(tmp_path.glob("[!.]*"))), len(gf.open_dataset(tmp_path))) == (n_files, 2)
