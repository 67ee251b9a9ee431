import csv
import json
import signal
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

import gpuforest as gf
from gpuforest.core.provenance import LEDGER_NAME
from gpuforest.data.shapes import FOCAL_PX, draw_shapes
from tests.streams.bodies import body_files
from tests.streams.results import labels_in, lines_of

DEPTH, LABELS = draw_shapes(12, seed=2)  # the frames of `shapes_folder`
REGION = np.arange(80) * np.ones((60, 1)) > 30


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def label(command, forest_file, out):
    return lambda source, *options: command("label", forest_file, source, "-o", out, *options)


@pytest.fixture
def piped(tmp_path, monkeypatch):
    path = tmp_path / "raw"
    path.touch()
    with path.open() as file:
        monkeypatch.setattr(sys, "stdin", file)
        yield path.write_bytes


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_a_folder(label, shapes_folder, forest, out):
    outcome = label(shapes_folder)
    assert np.array_equal(labels_in(out), forest.predict(DEPTH, FOCAL_PX))
    for words in ("Labelled 12 frames", "dropped 0", "p50", "p99"):
        assert words in outcome.out
    with Image.open(out / "00_label.png") as image:
        assert image.getpalette() == forest.classes.palette.ravel().tolist()


def test_a_file_and_a_stack(label, shapes_folder, forest, out, tmp_path):
    np.save(tmp_path / "stack.npy", DEPTH[:5] / 1000)
    assert label(shapes_folder / "07_depth.png").code == label(tmp_path / "stack.npy").code == 0
    assert (out / "07_label.png").exists()
    assert (out / "stack_000004_label.png").exists()
    assert np.array_equal(labels_in(out), forest.predict(DEPTH[[7, 0, 1, 2, 3, 4]]))


def test_stdin(label, piped, forest, out):
    piped((DEPTH * 4).astype("<u2").tobytes())
    label("-").assert_refused("--size")
    assert label("-", "--size", "80x60", "--depth-unit", "0.25mm").code == 0
    assert np.array_equal(labels_in(out), forest.predict(DEPTH))


def test_live_stdin_ends_on_its_last_frame(label, piped):
    piped(DEPTH.tobytes())
    *frames, summary = lines_of(label("-", "--size", "80x60", "--live", "--json"))
    assert (frames[-1]["frame"], summary["frames"] + summary["dropped"]) == ("000011", 12)


def test_stdin_that_stops_inside_a_frame(label, piped, forest, out):
    piped(DEPTH[:3].tobytes()[:-100])
    label("-", "--size", "80x60").assert_refused("frame 2 of stdin", "9,500 of 9,600 bytes")
    assert np.array_equal(labels_in(out), forest.predict(DEPTH[:2]))


def test_a_damaged_file_is_named_and_earlier_labels_stay(label, shapes_folder, out):
    (shapes_folder / "04_depth.png").write_bytes(b"\x89PNG")
    label(shapes_folder).assert_refused("04_depth.png is damaged")
    assert len(labels_in(out)) == 4


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGINT")
def test_ctrl_c_leaves_whole_files(forest, forest_file, out):
    words = ["label", forest_file, "-", "--size", "80x60", "-o", out, "--json", "--counts", out / "n.csv"]
    with subprocess.Popen(
        [sys.executable, "-m", "gpuforest", *words, "--device", "numpy"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    ) as process:
        process.stdin.write(DEPTH[:6].tobytes())
        process.stdin.flush()
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
        n_frames = json.loads(process.stdout.read().splitlines()[-1])["frames"]
        assert b"Traceback" not in process.stderr.read()
    assert np.array_equal(labels_in(out), forest.predict(DEPTH[:n_frames]))
    assert len(rows_of(out / "n.csv")) == 3 * n_frames
    assert {path.name for path in out.iterdir() if path.suffix != ".png"} == {"n.csv", LEDGER_NAME}


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        (["--stride", 3], {"stride": 3}),
        (["--depth-range", "1.2m", "2200mm"], {"depth_range": (1.2, 2.2)}),
        (["--depth-range", "0", "1.8m", "--cut-out"], {"depth_range": (0, 1.8), "cut_out": True}),
        (["--region", "region.png"], {"region": REGION}),
        (["--trees", 1], {"trees": 1}),
        (["--levels", 2], {"levels": 2}),
        (["--min-confidence", 0.9], {"min_confidence": 0.9}),
        (["--mirrored"], {"mirrored": True}),
        (["--focal", 150], {"focal": 150}),
        (["--camera", "camera.txt"], {"focal": 40}),
    ],
)
def test_flags_reach_the_labeller(flags, options, label, shapes_folder, forest, out, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(REGION).convert("RGB").save("region.png")
    (tmp_path / "camera.txt").write_text("40 40 40 30")
    assert label(shapes_folder, "--frames", 3, *flags).code == 0
    assert np.array_equal(labels_in(out), forest.labeller((60, 80), **options)(DEPTH[:3]))
    assert not np.array_equal(labels_in(out), forest.predict(DEPTH[:3]))


def test_bad_usage(label, command, forest_file, shapes_folder, out, tmp_path):
    Image.new("L", (8, 6), 255).save(tmp_path / "small.png")
    (tmp_path / "empty").mkdir()
    command("label", forest_file, shapes_folder).assert_refused("-o DIR")
    label(tmp_path / "empty").assert_refused("no depth frames")
    label(tmp_path / "absent.png").assert_refused("does not exist")
    label(shapes_folder, "--topic", "/depth").assert_refused("--topic does not apply")
    label(shapes_folder, "--depth-range", "1", "2").assert_refused("with its unit")
    label(shapes_folder, "--region", tmp_path / "small.png").assert_refused("00_depth.png is 80×60", "8×6")
    label(shapes_folder, "--joints", out / "joints.csv").assert_refused("no joints")
    assert not out.exists()


def test_a_unit_far_from_the_training_frames_is_noticed_once(label, shapes_folder):
    notes = label(shapes_folder, "--depth-unit", "0.1mm").err
    assert notes.count("likely 10 times") == notes.count("00_depth.png has a median depth") == 1


def test_json_gives_a_line_for_each_frame_and_then_the_summary(command, forest, forest_file, shapes_folder):
    (shapes_folder / "camera.txt").write_text("80 80 10 20")
    *frames, summary = lines_of(
        command("label", forest_file, shapes_folder, "--json", "--camera", shapes_folder / "camera.txt")
    )
    assert [frame["frame"] for frame in frames] == [f"{i:02}" for i in range(12)]
    assert summary["frames"] == 12
    y, x = np.nonzero(forest.predict(DEPTH[3]) == 1)
    z = DEPTH[3, y, x] / 1000
    centre_m = [((x - 10) * z / 80).mean(), ((y - 20) * z / 80).mean(), z.mean()]
    assert frames[3]["classes"][1] == {
        "name": "1",
        "pixels": len(z),
        "centre_m": pytest.approx(centre_m, abs=1e-4),
    }


def test_overlays_have_a_legend_and_confidence_is_saved(label, shapes_folder, forest, out):
    assert label(shapes_folder / "00_depth.png", "--overlay", "--confidence").code == 0
    overlay = np.asarray(Image.open(out / "00_overlay.png"))
    assert not overlay[:60][DEPTH[0] == 0].any()
    for colour in forest.classes.palette[:3]:
        assert (overlay[60:] == colour).all(axis=2).sum() > 100
    confidence = np.asarray(Image.open(out / "00_confidence.png")) / 255
    assert np.abs(confidence - forest.predict_proba(DEPTH[0]).max(axis=2)).max() < 0.003


def test_painted_masks_are_never_replaced(command, forest_file, shapes_folder):
    (shapes_folder / "00_label.png").unlink()
    before = {path: path.read_bytes() for path in shapes_folder.iterdir()}
    command("label", forest_file, shapes_folder, "-o", shapes_folder).assert_refused("01_label.png")
    assert {path: path.read_bytes() for path in shapes_folder.iterdir()} == before


def test_labels_are_replaced_until_they_are_edited(label, shapes_folder, out):
    assert label(shapes_folder).code == label(shapes_folder, "--stride", 2).code == 0
    with Image.open(out / "05_label.png") as image:
        notes = PngImagePlugin.PngInfo()
        notes.add_text("gpuforest", image.text["gpuforest"])
        image.putpixel((0, 0), 2)
        image.save(out / "05_label.png", pnginfo=notes)
    label(shapes_folder).assert_refused("05_label.png", "edited")


def test_labels_serve_as_masks(command, forest, forest_file, shapes_folder):
    for mask in shapes_folder.glob("*_label.png"):
        mask.unlink()
    assert (
        command("label", forest_file, shapes_folder, "-o", shapes_folder, "--overlay", "--confidence").code
        == 0
    )
    assert forest.evaluate(gf.open_dataset(shapes_folder)).pixel_accuracy == 1


def test_names_stay_text_in_csv(command, out, tmp_path):
    names = {0: "=1+1", 1: '<script>, "x"', 2: "-é"}
    data = gf.Dataset.from_arrays(DEPTH, LABELS, FOCAL_PX, class_names=names)
    gf.RandomForest(1, 4, pixels=100, device="cpu").fit(data).save(tmp_path / "m")
    Image.fromarray(DEPTH[0]).save(tmp_path / "@a.png")
    words = "label", tmp_path / "m", tmp_path / "@a.png", "-o", out, "--overlay", "--counts", out / "n.csv"
    assert command(*words).code == command(*words).code == 0
    assert [(row["frame"], row["class"]) for row in rows_of(out / "n.csv")] == [
        ("'@a", "'=1+1"),
        ("'@a", '<script>, "x"'),
        ("'@a", "'-é"),
    ]


@pytest.mark.parametrize("mirrored", [False, True])
def test_joints(mirrored, command, out, tmp_path_factory):
    model_file, folder = body_files(tmp_path_factory.getbasetemp())
    words = "label", model_file, folder, "-o", out, "--overlay", *["--mirrored"] * mirrored
    assert command(*words).code == 0
    plain = np.asarray(Image.open(out / "000001_overlay.png"))
    assert command(*words, "--joints", out / "joints.csv").code == 0
    assert (np.asarray(Image.open(out / "000001_overlay.png")) != plain).any(axis=2).sum() > 100

    model, frame = gf.load(model_file), gf.open_dataset(folder).frame(1)
    positions_m, _ = gf.PoseEstimator(model).predict(frame.depth, frame.camera.fx, mirrored=mirrored)
    rows = [row for row in rows_of(out / "joints.csv") if row["frame"] == "000001"]
    assert list(rows[0]) == ["frame", "joint", "x_m", "y_m", "z_m", "confidence"]
    assert len(rows) == np.isfinite(positions_m[:, 0]).sum() > 10
    for row in rows:
        expected = positions_m[gf.PoseEstimator(model).names.index(row["joint"])]
        assert [float(row[f"{axis}_m"]) for axis in "xyz"] == pytest.approx(expected, abs=1e-4)


def test_true_joints_are_never_replaced(command, tmp_path_factory):
    model_file, folder = body_files(tmp_path_factory.getbasetemp())
    before = (folder / "joints.csv").read_bytes()
    command("label", model_file, folder, "--joints", folder / "joints.csv").assert_refused("not replaced")
    assert (folder / "joints.csv").read_bytes() == before


def relabelled(codes, command, folder):
    """Trains on masks that hold `codes`, and puts labels in the place of half. Gives the model."""
    for i, labels in enumerate(LABELS):
        Image.fromarray(codes[labels]).save(folder / f"{i:02}_label.png")
    model = gf.RandomForest(1, 6, pixels=300, device="cpu").fit(gf.open_dataset(folder))
    model.save(folder / "model")
    for i in range(6, 12):
        (folder / f"{i:02}_label.png").unlink()
        words = folder / "model", folder / f"{i:02}_depth.png", "-o", folder, "--depth-range", "0", "2.3m"
        assert command("label", *words).code == 0
    return model


RENUMBERED = [
    np.uint8([0, 255, 255]),
    np.uint16([0, 1000, 2000]),
    np.uint8([(0, 0, 0), (9, 0, 0), (0, 9, 0)]),
]


@pytest.mark.filterwarnings("error::gpuforest.core.errors.InputWarning")
@pytest.mark.parametrize("codes", RENUMBERED)
def test_renumbered_labels_mix_with_the_masks_that_were_learnt(codes, command, shapes_folder):
    model = relabelled(codes, command, shapes_folder)
    data = gf.open_dataset(shapes_folder)
    assert gf.RandomForest(1, 2, pixels=300, device="cpu").fit(data).classes == model.classes
    with pytest.warns(gf.InputWarning, match="trained on"):
        report = model.evaluate(data[6:])
    assert (report.pixel_accuracy, report.n_pixels) == (1, ((DEPTH[6:] > 0) & (DEPTH[6:] <= 2300)).sum())
    written = np.asarray(Image.open(shapes_folder / "06_label.png"))
    assert np.array_equal(written, np.where(DEPTH[6] <= 2300, model.predict(DEPTH[6]), 255))


@pytest.mark.parametrize("codes", RENUMBERED[:2])
def test_a_renumbered_label_that_lost_its_comment_is_noticed(codes, command, shapes_folder):
    relabelled(codes, command, shapes_folder)
    Image.open(shapes_folder / "06_label.png").copy().save(shapes_folder / "06_label.png")
    assert "06_label.png looks like a label file" in command("inspect", shapes_folder).err


def test_a_renumbered_class_is_listed_with_what_the_masks_held(command, shapes_folder):
    assert "Classes: 0, 1 (255)" in str(relabelled(RENUMBERED[0], command, shapes_folder))


def test_labelling_does_not_wait_for_the_imports_of_tracking_or_scipy():
    modules = "pipeline", "sinks.files", "sinks.ros", "sinks.tables", "sinks.viewer"
    imports = "".join(f"import gpuforest.streams.{module};" for module in modules)
    loaded = subprocess.check_output([sys.executable, "-c", f"{imports}import sys; print(*sys.modules)"])
    slow = {b"gpuforest.body.tracking", b"gpuforest.body.simulation", b"scipy.spatial", b"scipy.linalg"}
    assert not slow & set(loaded.split())
