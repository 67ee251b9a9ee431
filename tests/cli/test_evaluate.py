import json
import shutil

import numpy as np
import pytest
from PIL import Image

import gpuforest as gf
from gpuforest.body.scores import evaluate_joints
from tests.streams.bodies import body_files


def test_scores_are_the_librarys(command, forest, forest_file, shapes_folder):
    report = forest.evaluate(gf.open_dataset(shapes_folder), ensemble=True)
    document = command("evaluate", forest_file, shapes_folder, "--json").json
    assert 0 < document.pop("calibration_error") < 0.5
    assert document == report.to_dict()
    assert document["ensemble"]["sizes"] == [1, 2, 3]
    assert command("evaluate", forest_file, shapes_folder).out.strip() == str(report)


def test_mirrored_frames_score_as_the_originals(command, forest_file, shapes_folder):
    def confusion(*options):
        return command("evaluate", forest_file, shapes_folder, "--json", *options).json["confusion"]

    original = confusion()
    for path in shapes_folder.glob("*.png"):
        Image.fromarray(np.asarray(Image.open(path))[:, ::-1]).save(path)
    assert confusion("--mirrored") == original != confusion()


def test_bad_input(command, forest_file, shapes_folder):
    before = forest_file.read_bytes()
    command("evaluate", forest_file, shapes_folder, "--report", forest_file).assert_refused(".html")
    assert forest_file.read_bytes() == before
    for mask in shapes_folder.glob("*_label.png"):
        mask.unlink()
    command("evaluate", forest_file, shapes_folder).assert_refused("12 depth frames but no masks")


@pytest.mark.parametrize("mirrored", [False, True])
def test_joints_are_scored_with_masks_or_alone(mirrored, command, tmp_path, tmp_path_factory):
    model_file, folder = body_files(tmp_path_factory.getbasetemp())
    expected = evaluate_joints(gf.load(model_file), folder, mirrored=mirrored).to_dict()
    options = "--json", "--report", tmp_path / "r.html", *["--mirrored"] * mirrored
    both = command("evaluate", model_file, folder, *options).json
    assert (both["frames"], both["joints"]) == (3, expected)

    shutil.copytree(folder, tmp_path / "bare", ignore=shutil.ignore_patterns("*_label.png"))
    assert command("evaluate", model_file, tmp_path / "bare", *options).json == {"joints": expected}
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert f"{expected['share_within']:.1%}" in page
    assert "Confusion" not in page


def test_joints_use_the_cameras_centre_and_need_matching_names(command, tmp_path, tmp_path_factory):
    model_file, folder = body_files(tmp_path_factory.getbasetemp())
    folder = shutil.copytree(folder, tmp_path / "copy")
    within = command("evaluate", model_file, folder, "--json").json["joints"]["share_within"]
    description = json.loads((folder / "dataset.json").read_text()) | {"camera": [140, 140, 0, 0]}
    (folder / "dataset.json").write_text(json.dumps(description))
    assert command("evaluate", model_file, folder, "--json").json["joints"]["share_within"] < within / 2
    (folder / "joints.csv").write_text("frame,joint,x_m,y_m,z_m\nother,head,0,0,2\n")
    command("evaluate", model_file, folder).assert_refused("joints.csv", "such as 000000")


def test_classes_that_swap_their_values_are_refused(command, forest_file, shapes_folder):
    classes = [{"name": name, "value": value} for name, value in (("0", 0), ("1", 2), ("2", 1))]
    (shapes_folder / "dataset.json").write_text(json.dumps({"classes": classes}))
    command("evaluate", forest_file, shapes_folder).assert_refused("2 is '1', but to the model it is '2'")


def test_masks_of_0_and_255_are_noticed_by_a_model_that_ignores_255(command, forest_file, shapes_folder):
    assert "only 0 and 255" not in command("evaluate", forest_file, shapes_folder).err
    for path in shapes_folder.glob("*_label.png"):
        Image.fromarray(np.uint8(255) * (np.asarray(Image.open(path)) > 0)).save(path)
    assert "only 0 and 255" in command("evaluate", forest_file, shapes_folder).err


@pytest.mark.parametrize("name", ["evaluate", "compare"])
def test_a_closed_pipe_loses_no_file(name, command, forest_file, shapes_folder, tmp_path, monkeypatch):
    def closed(*_):
        raise OSError("stdout is closed")

    monkeypatch.setattr(f"gpuforest.cli.{name}.print_result", closed)
    if name == "evaluate":
        command(name, forest_file, shapes_folder, "--report", tmp_path / "r.html")
        assert "</html>" in (tmp_path / "r.html").read_text(encoding="utf-8")
    else:
        command(name, shapes_folder, "--method", "naive-bayes", "--pixels", 50, "--plot", tmp_path / "p.png")
        assert Image.open(tmp_path / "p.png").format == "PNG"
