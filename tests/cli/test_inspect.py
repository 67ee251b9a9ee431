import json
import shutil

import numpy as np
import pytest
from PIL import Image

import gpuforest as gf
from gpuforest.data.shapes import draw_shapes
from tests.data.writers import COLOURS, LABELMAP, image
from tests.streams.bags import recording

DEPTH, LABELS = draw_shapes(12, seed=2)  # the frames of `shapes_folder`


def notes_of(outcome):
    return "\n".join(outcome.json["notes"])


def test_a_depth_file(command, shapes_folder):
    path, readings = shapes_folder / "00_depth.png", DEPTH[0][DEPTH[0] > 0]
    expected = {
        "width": 80,
        "height": 60,
        "valid_pixels": len(readings),
        "median_m": np.median(readings) / 1000,
    }
    assert command("inspect", path, "--json").json.items() >= expected.items()
    assert "80×60" in command("inspect", path).out
    assert "median depth of 0.02" in command("inspect", path, "--depth-unit", "0.01mm").err


def test_a_frame_with_no_readings(command, tmp_path):
    image(tmp_path / "a.png", np.zeros((4, 4), np.uint16))
    assert command("inspect", tmp_path / "a.png", "--json").json["median_m"] is None
    assert "Frames with few readings or none (1): a" in command("inspect", tmp_path).out


def test_a_model(command, forest, forest_file):
    assert command("inspect", forest_file).out.strip() == f"{forest}\n\n{forest.importances}"


def test_bad_paths(command, tmp_path):
    command("inspect", tmp_path).assert_refused("no depth frames")
    command("inspect", tmp_path / "absent").assert_refused("does not exist")
    image(tmp_path / "a.jpg", LABELS[0])
    command("inspect", tmp_path / "a.jpg").assert_refused("picture of depth")


def test_a_clean_dataset(command, shapes_folder):
    survey = command("inspect", shapes_folder, "--json").json
    assert (survey["frames"], survey["pairs"], survey["sizes"]) == (12, 12, {"80×60": 12})
    assert [entry["pixels"] for entry in survey["classes"]] == np.bincount(LABELS[DEPTH > 0]).tolist()
    assert survey["hole_share"] == pytest.approx((DEPTH == 0).mean())
    assert survey["median_m"] == pytest.approx(np.median([np.median(d[d > 0]) for d in DEPTH]) / 1000)
    assert "No trouble found" in command("inspect", shapes_folder).out
    ignoring = command("inspect", shapes_folder, "--ignore", 0, "--json").json
    assert ignoring["unlabelled_share"] == pytest.approx((LABELS[DEPTH > 0] == 0).mean())


def test_trouble_is_named(command, shapes_folder):
    (shapes_folder / "01_label.png").unlink()
    image(shapes_folder / "02_depth.png", DEPTH[2] * 10)
    image(shapes_folder / "03_label.png", np.full_like(LABELS[3], 255))
    image(shapes_folder / "04_depth.png", DEPTH[4] * (np.arange(80) < 8).astype(np.uint16))
    image(
        shapes_folder / "05_label.png",
        np.pad(LABELS[5, 3:, 3:], (3, 0), constant_values=9)[::-1] * (DEPTH[5] % 20 == 0),
    )
    shutil.copy(shapes_folder / "06_depth.png", shapes_folder / "07_depth.png")
    notes = notes_of(command("inspect", shapes_folder, "--json"))
    for words in (
        "skips (1): 01",
        "unit (1): 02",
        "learn from (1): 03",
        "none (1): 04",
        "help (1): 9",
        "07 = 06",
    ):
        assert words in notes


def test_duplicates_between_splits(command, tmp_path):
    noise = np.random.default_rng(0).integers(0, 6, DEPTH[0].shape, np.uint16) * (DEPTH[1] > 0)
    frames = {f"train/{i}": DEPTH[i] for i in range(6)} | {
        "test/a": DEPTH[0],
        "test/b": DEPTH[1] + noise,
        "test/c": DEPTH[9],
    }
    for name, depth in frames.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        image(tmp_path / f"{name}_depth.png", depth)
        image(tmp_path / f"{name}_label.png", np.minimum(LABELS[0], 1 if "test" in name else 2))
    outcome = command("inspect", tmp_path, "--json")
    assert outcome.json["splits"] == {"train": 6, "test": 3}
    assert {(*sorted([d["first"], d["second"]]), d["exact"]) for d in outcome.json["duplicates"]} == {
        ("test/a", "train/0", True),
        ("test/b", "train/1", False),
    }
    for words in ("repeated in another split", "Near-copies", "missing from test (1): 2"):
        assert words in notes_of(outcome)


def test_every_bad_file_is_listed(command, shapes_folder):
    (shapes_folder / "02_depth.png").write_bytes(b"")
    image(shapes_folder / "09_label.png", LABELS[9, :30])
    outcome = command("inspect", shapes_folder)
    outcome.assert_refused("2 frame(s) cannot be used")
    assert "02_depth.png is damaged" in outcome.out
    assert "09_label.png is 80×30" in outcome.out


def test_previews_are_8_bit_under_the_frames_names(command, shapes_folder):
    previews = shapes_folder / "previews"
    assert command("inspect", shapes_folder, "--previews", previews, "--every", 5, "--json").json == {
        "frames": 3
    }
    assert sorted(path.name for path in previews.iterdir()) == ["00.png", "05.png", "10.png"]
    preview = np.asarray(Image.open(previews / "05.png"))
    assert preview.dtype == np.uint8
    assert np.array_equal(preview == 0, DEPTH[5] == 0)
    assert preview[LABELS[5] > 0].mean() > preview[LABELS[5] == 0].mean() + 20
    assert len(gf.open_dataset(shapes_folder)) == 12


def test_previews_never_replace_depth(command, tmp_path):
    image(tmp_path / "a.png", DEPTH[0])
    command("inspect", tmp_path, "--previews", tmp_path).assert_refused("a.png", "not replaced")
    assert np.array_equal(Image.open(tmp_path / "a.png"), DEPTH[0])


def test_from_a_recording_through_painting_to_a_dataset(command, tmp_path):
    with recording(tmp_path) as bag:
        bag.camera("/depth/camera_info", 90.0)
        for frame in DEPTH[:6]:
            bag.image("/depth/image", frame * 4)
    assert command("inspect", bag.path, "--json").json.items() >= {"frames": 6, "focal_px": 90}.items()
    data, previews = tmp_path / "data", tmp_path / "paint"
    words = (
        "inspect",
        bag.path,
        "--export",
        data,
        "--previews",
        previews,
        "--every",
        2,
        "--depth-unit",
        "0.25mm",
    )
    assert command(*words).code == command(*words).code == 0
    assert json.loads((data / "dataset.json").read_text())["depth_unit"] == "0.25mm"

    (data / "SegmentationClass").mkdir()
    (data / "labelmap.txt").write_text(LABELMAP)
    for preview, labels in zip(sorted(previews.iterdir()), LABELS[:6:2], strict=True):
        image(data / "SegmentationClass" / preview.name, COLOURS[labels])
    frames = list(gf.open_dataset(data).map(lambda frame: frame, 0.001, 1))
    assert np.array_equal([frame.depth for frame in frames], DEPTH[:6:2])
    assert {frame.camera.fx for frame in frames} == {90}

    command(*words, "--focal", 200).assert_refused("200 px", "dataset.json")
    image(data / "depth/take_000000.png", DEPTH[9])
    command(*words).assert_refused("take_000000.png is another frame")
