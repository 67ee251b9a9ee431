"""`label --objects`, `label --cloud`, and `evaluate` with object masks."""

import csv
import json

import numpy as np
import pytest
import trimesh
from PIL import Image
from scipy import ndimage

import gpuforest as gf
from gpuforest.models.labelling.objects.drawing import colour_of
from tests.labelling.tabletops import FOCAL_PX, SHAPE, pile, render, table_model
from tests.streams.results import lines_of
from tests.streams.test_viewer import logged


@pytest.fixture
def model_file(tmp_path):
    table_model().save(tmp_path / "table.gpuforest")
    return tmp_path / "table.gpuforest"


@pytest.fixture
def folder(tmp_path):
    """Frames a and b hold three things each, and c holds none."""
    folder = tmp_path / "frames"
    folder.mkdir()
    for name, things in ("a", pile(0)), ("b", pile(1)), ("c", ()):
        for kind, image in zip(("depth", "label", "objects"), render(*things), strict=True):
            Image.fromarray(image).save(folder / f"{name}_{kind}.png")
    (folder / "dataset.json").write_text(json.dumps({"focal_px": FOCAL_PX}))
    return folder


def read(path):
    return np.asarray(Image.open(path))


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_files_json_and_the_recording_hold_the_labellers_objects(command, model_file, folder, tmp_path):
    out = tmp_path / "out"
    flags = "--objects", "object", "--overlay", "--json", "--view-file", out / "take.rrd"
    lines = lines_of(command("label", model_file, folder, "-o", out, *flags))
    objects = table_model().labeller(SHAPE, FOCAL_PX).objects(read(folder / "a_depth.png"), "object")
    assert np.array_equal(read(out / "a_objects.png"), objects.numbers)
    assert lines[0]["objects"] == [found.to_dict() for found in objects]
    assert (lines[2]["objects"], read(out / "c_objects.png").any()) == ([], False)

    rows = rows_of(out / "objects.csv")
    assert [row["frame"] + row["object"] for row in rows] == ["a1", "a2", "a3", "b1", "b2", "b3"]
    first = objects[0]
    box = first.box
    expected = [
        first.pixel_count,
        *first.centre_m,
        first.confidence,
        *box.centre_m,
        *box.size_m,
        *box.quaternion,
    ]
    assert list(map(float, list(rows[0].values())[3:])) == pytest.approx(expected, abs=1e-4)

    for found in objects:
        assert (read(out / "a_overlay.png") == colour_of(found.number)).all(axis=2).sum() > 100
    halves = logged(out / "take.rrd")["/world/objects", "Boxes3D:half_sizes"]
    assert np.allclose(halves[0], [found.box.size_m / 2 for found in objects])
    assert list(map(len, halves)) == [3, 3, 0]


def test_a_cloud_holds_each_reading_with_its_class_and_object(command, model_file, folder, tmp_path):
    depth = read(folder / "a_depth.png").copy()
    depth[:20] = 0
    Image.fromarray(depth).save(folder / "a_depth.png")
    assert command("label", model_file, folder, "-o", tmp_path, "--cloud", "--objects", 2).code == 0
    cloud = trimesh.load(tmp_path / "a_cloud.ply", process=False)
    rows, columns = np.nonzero(depth)
    rays = np.stack([columns - 160, rows - 120, np.full(len(rows), FOCAL_PX)], axis=1) / FOCAL_PX
    assert np.allclose(cloud.vertices, rays * depth[rows, columns, None] / 1000, atol=1e-6)
    labels = read(tmp_path / "a_label.png")[rows, columns]
    assert np.array_equal(cloud.colors[:, :3], table_model().classes.palette[labels])
    fields = cloud.metadata["_ply_raw"]["vertex"]["data"]
    assert np.array_equal(fields["label"], labels)
    assert np.array_equal(fields["object"], read(tmp_path / "a_objects.png")[rows, columns])


@pytest.mark.parametrize("name", ["a_cloud.ply", "a_objects.png", "objects.csv"])
def test_a_run_replaces_its_own_files_and_no_others(command, model_file, folder, tmp_path, name):
    arguments = "label", model_file, folder, "-o", tmp_path / "out", "--cloud", "--objects", "object"
    assert [command(*arguments).code for _ in range(2)] == [0, 0]
    (tmp_path / "out" / name).write_bytes(b"mine")
    command(*arguments).assert_refused(name)
    assert (tmp_path / "out" / name).read_bytes() == b"mine"


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--objects", "cup", "--json"], ["--objects", "'cup'", "2 (object)"]),
        (["--objects", "object"], ["nowhere"]),
        (["--cloud", "--json"], ["--cloud", "-o DIR"]),
        (["--no-creases", "--json"], ["--objects"]),
        (["--objects", "object", "--min-pixels", 0, "--json"], ["--min-pixels"]),
    ],
)
def test_bad_flags_are_refused(command, model_file, folder, flags, words):
    command("label", model_file, folder, *flags).assert_refused(*words)


def test_a_model_without_depth_gives_connected_pieces_with_no_place(command, tmp_path):
    mask = np.zeros((120, 120), np.uint8)
    mask[1::6, 1::6] = mask[2::6, 1::6] = 1
    data = gf.Dataset.from_arrays(None, [mask], colour=[200 * mask])
    gf.RandomForest(1, 8, features="colour", refine=False, device="cpu").fit(data).save(tmp_path / "m")
    Image.fromarray(200 * mask).save(tmp_path / "dots_colour.png")
    arguments = "label", tmp_path / "m", tmp_path / "dots_colour.png", "-o", tmp_path / "out"
    assert command(*arguments, "--objects", 1, "--min-pixels", 1, "--overlay").code == 0
    (numbers,) = map(read, (tmp_path / "out").glob("*_objects.png"))
    (labels,) = map(read, (tmp_path / "out").glob("*_label.png"))
    pieces, n_pieces = ndimage.label(labels == 1)
    assert numbers.max() == n_pieces > 255
    assert len(set(zip(numbers.ravel(), pieces.ravel(), strict=True))) == n_pieces + 1
    assert {(row["x_m"], row["length_m"]) for row in rows_of(tmp_path / "out/objects.csv")} == {("", "")}
    command(*arguments, "--cloud").assert_refused("--cloud", "depth")


def counts_of(outcome):
    scores = outcome.json["objects"]
    return [scores[key] for key in ("frames", "true", "reported", "found")]


def test_evaluate_scores_objects_where_there_are_masks(command, model_file, folder, tmp_path):
    assert counts_of(command("evaluate", model_file, folder, "--json")) == [3, 6, 6, 6]
    assert counts_of(command("evaluate", model_file, folder, "--json", "--mirrored")) == [3, 6, 6, 6]
    assert counts_of(command("evaluate", model_file, folder, "--json", "--no-creases"))[2] == 4
    assert counts_of(command("evaluate", model_file, folder, "--json", "--objects", "table")) == [3, 0, 3, 0]
    printed = command("evaluate", model_file, folder, "--report", tmp_path / "r.html").out
    assert "Precision" in printed
    assert "Precision" in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize("form", ["16-bit", "colour"])
def test_object_masks_may_lie_elsewhere_in_any_form(command, model_file, folder, tmp_path, form):
    (tmp_path / "truth").mkdir()
    numbers = read(folder / "a_objects.png")
    image = numbers * np.uint16(1000) if form == "16-bit" else np.dstack([numbers * 0, numbers, numbers * 50])
    Image.fromarray(image).save(tmp_path / "truth/a.png")
    outcome = command("evaluate", model_file, folder, "--object-masks", tmp_path / "truth", "--json")
    assert counts_of(outcome) == [1, 3, 3, 3]


def test_object_masks_may_lie_in_a_parallel_folder(command, model_file, folder):
    for kind, place in ("depth", "depth"), ("label", "labels"), ("objects", "objects"):
        (folder / place).mkdir()
        for name in "abc":
            (folder / f"{name}_{kind}.png").rename(folder / place / f"{name}.png")
    assert counts_of(command("evaluate", model_file, folder, "--json")) == [3, 6, 6, 6]


def test_missing_or_misfitting_object_masks_are_explained(command, model_file, folder, tmp_path):
    command("evaluate", model_file, folder, "--object-masks", tmp_path / "x").assert_refused("does not exist")
    Image.new("L", (8, 8)).save(folder / "a_objects.png")
    command("evaluate", model_file, folder, "--objects", 2).assert_refused("a_objects.png", "(8, 8)")
    unasked = command("evaluate", model_file, folder)
    assert (unasked.code, "objects are not scored" in unasked.err) == (0, True)
    for path in folder.glob("*_objects.png"):
        path.unlink()
    for path in folder.glob("*_label.png"):
        path.rename(path.with_suffix(".kept"))
    assert command("label", model_file, folder, "-o", folder, "--objects", "object").code == 0
    for path in folder.glob("*.kept"):
        path.replace(path.with_suffix(".png"))
    assert "objects" not in command("evaluate", model_file, folder, "--json").json
    command("evaluate", model_file, folder, "--objects", "object").assert_refused("X_objects.png")
