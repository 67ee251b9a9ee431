"""Colour and infrared, from files through every command."""

import shutil

import numpy as np
import pytest
from PIL import Image

import gpuforest as gf
from gpuforest.data.shapes import FOCAL_PX, draw_shapes

DEPTH = draw_shapes(4)[0]
MASKS = np.roll(draw_shapes(4, seed=5)[1], 9, axis=2).astype(np.uint8)
COLOUR = np.array([[200, 30, 30], [30, 200, 30], [30, 30, 200]], np.uint8)[MASKS]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "data").mkdir()
    for i in range(len(DEPTH)):
        for kind, stack in {"depth": DEPTH, "rgb": COLOUR, "label": MASKS}.items():
            Image.fromarray(stack[i]).save(tmp_path / f"data/{i}_{kind}.png")
    return tmp_path / "data"


@pytest.fixture(params=["depth,colour", "colour"])
def trained(request, command, folder, tmp_path):
    flags = "--features", request.param, "--focal", FOCAL_PX, "--trees", 2, "--pixels", 1000
    assert command("train", folder, "-o", tmp_path / "m", *flags).code == 0
    return tmp_path / "m"


def written(folder, name):
    return np.asarray(Image.open(folder / f"{name}_label.png"))


def test_label_finds_the_colour_of_a_folder_and_of_one_file(command, folder, trained, tmp_path):
    expected = gf.load(trained).predict(DEPTH, colour=COLOUR)
    assert (expected == MASKS).mean() > 0.85
    done = command("label", trained, folder, "-o", tmp_path / "all", "--overlay", "--confidence")
    assert (done.code, "warning" in done.err) == (0, False)
    assert np.array_equal([written(tmp_path / "all", i) for i in range(4)], expected)
    assert command("label", trained, folder / "2_depth.png", "-o", tmp_path / "one").code == 0
    assert np.array_equal(written(tmp_path / "one", 2), expected[2])


@pytest.mark.parametrize("trained", ["colour"], indirect=True)
def test_a_model_with_no_depth_labels_a_lone_picture(command, folder, trained, tmp_path):
    shutil.copy(folder / "1_rgb.png", tmp_path / "photo.png")
    done = command("label", trained, tmp_path / "photo.png", "-o", tmp_path / "out", "--json")
    assert '"centre_m": null' in done.out
    assert np.array_equal(written(tmp_path / "out", "photo"), gf.load(trained).predict(COLOUR[1]))


@pytest.mark.parametrize("trained", ["depth,colour"], indirect=True)
def test_missing_or_unaligned_colour_is_named(command, folder, trained, tmp_path):
    (folder / "3_rgb.png").unlink()
    command("label", trained, folder, "-o", tmp_path / "a").assert_refused("3_depth.png", "no colour image")
    Image.fromarray(COLOUR[0, 2:]).save(folder / "3_rgb.png")
    command("label", trained, folder, "-o", tmp_path / "b").assert_refused("3_depth.png", "aligned")


def test_the_report_shows_the_colour_and_the_importances(command, folder, trained, tmp_path):
    assert command("evaluate", trained, folder, "--report", tmp_path / "r.html").code == 0
    page = (tmp_path / "r.html").read_text()
    assert all(text in page for text in ("Colour of", "colour/redness", "Where the probes fall"))


def test_export_keeps_the_colour_beside_the_depth(command, folder, tmp_path):
    assert command("inspect", folder, "--export", tmp_path / "new", "--features", "depth,colour").code == 0
    for source in (tmp_path / "new", tmp_path / "new/depth/0.png"):
        frame = next(iter(gf.open_source(source).using(("depth", "colour"))))
        assert np.array_equal(frame.images["colour"], COLOUR[0])
        assert np.array_equal(frame.depth, DEPTH[0])


def test_compare_takes_features(command, folder):
    flags = "--test", folder, *["--method", "forest", "--pixels", "300", "--json", "--features"]
    with_colour, without = (command("compare", folder, *flags, f).json for f in ("colour", "depth"))
    assert with_colour["entries"][0]["mean_iou"] > without["entries"][0]["mean_iou"] + 0.05


def test_inspect_counts_the_images_and_names_those_that_do_not_fit(command, folder):
    (folder / "3_rgb.png").unlink()
    Image.fromarray(COLOUR[0, 2:]).save(folder / "2_rgb.png")
    survey = command("inspect", folder, "--json").json
    assert survey["images"] == {"colour": 3}
    assert any("no colour image (1): 3" in note for note in survey["notes"])
    assert any("other proportions" in note and note.endswith("(1): 2") for note in survey["notes"])


def test_inspect_takes_a_folder_with_no_depth(command, folder):
    for path in folder.glob("*_depth.png"):
        path.unlink()
    survey = command("inspect", folder, "--json").json
    assert [entry["pixels"] for entry in survey["classes"]] == np.bincount(MASKS.ravel()).tolist()
    text = command("inspect", folder).out
    assert ("--features colour" in text, "ocal" in text) == (True, False)


def test_a_recording_named_after_its_streams_exports_frames_that_can_be_read(command, tmp_path):
    np.save(tmp_path / "take_depth_color_640x480.npy", DEPTH)
    assert (
        command("inspect", tmp_path / "take_depth_color_640x480.npy", "--export", tmp_path / "new").code == 0
    )
    assert np.array_equal([frame.depth for frame in gf.open_source(tmp_path / "new")], DEPTH)
