"""The particular cases of the rule for outputs. `test_no_file_is_lost.py` tries it on every output."""

import csv
import hashlib
import io
import json
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

import gpuforest as gf
from gpuforest.core.provenance import LEDGER_NAME, MODEL, Kind
from gpuforest.core.writer import Writer
from gpuforest.data.shapes import draw_shapes
from gpuforest.streams.sinks.bvh import BVH
from tests.disk import full_disk
from tests.streams.bodies import body_files
from tests.streams.results import lines_of

RELEASED = Path(__file__).parents[1] / "formats" / "1"
RELEASED_TABLE = "frame,class,pixels,x_m,y_m,z_m\n00,0,4021,0.0150,-0.0200,2.5000\n00,1,0,,,\n"
TINY = "--trees", 1, "--max-depth", 2, "--pixels", 20


@pytest.fixture
def count(command, plain_file, shapes_folder, tmp_path):
    return lambda *flags: command("label", plain_file, shapes_folder, "--counts", tmp_path / "n.csv", *flags)


def test_a_model_of_the_release_is_ours(command, shapes_folder, tmp_path):
    shutil.copyfile(RELEASED / "cascade.model", tmp_path / "m")
    assert command("train", shapes_folder, "-o", tmp_path / "m", *TINY).code == 0


def test_a_png_sealed_as_the_release_did_is_ours(command, plain_file, shapes_folder, tmp_path):
    plain = io.BytesIO()
    Image.new("L", (2, 2)).save(plain, "PNG")
    body, end = plain.getvalue()[:-12], plain.getvalue()[-12:]
    with (tmp_path / "00_label.png").open("wb") as file:
        file.write(body)
        PngImagePlugin.putchunk(
            file, b"tEXt", b"gpuforest\0" + hashlib.sha256(body).hexdigest()[:16].encode()
        )
        file.write(end)
    assert command("label", plain_file, shapes_folder / "00_depth.png", "-o", tmp_path).code == 0


def test_a_table_of_the_release_is_ours_by_its_hash_alone(count, tmp_path):
    (tmp_path / "n.csv").write_bytes(RELEASED_TABLE.encode())
    count().assert_refused("n.csv", "edited")
    digest = hashlib.sha256(RELEASED_TABLE.encode()).hexdigest()[:16]
    (tmp_path / LEDGER_NAME).write_text(
        "gpuforest may replace these files for as long as they have these hashes.\n"
        f'["n.csv", "table of frame,class,pixels,x_m,y_m,z_m", "{digest}"]'
    )
    assert count().code == 0


def test_a_corrected_copy_of_a_table_is_the_users(count, tmp_path):
    count()
    corrected = (tmp_path / "n.csv").read_text().replace("\n03,0,", "\n03,1,")
    (tmp_path / "fixed.csv").write_text(corrected)
    count("--counts", tmp_path / "fixed.csv").assert_refused("fixed.csv", "edited")
    assert (tmp_path / "fixed.csv").read_text() == corrected != (tmp_path / "n.csv").read_text()


def test_a_table_that_lost_a_row_is_the_users(count, tmp_path):
    count()
    kept = (tmp_path / "n.csv").read_bytes().splitlines(keepends=True)[:-1]
    (tmp_path / "n.csv").write_bytes(b"".join(kept))
    count().assert_refused("n.csv", "edited")


def test_runs_may_share_a_folder_but_no_file(command, plain_file, shapes_folder, tmp_path):
    out = tmp_path / "out"
    with Writer() as other:
        other.reserve_folder(out, ["00_label.png"])
        other.reserve(out / "m", MODEL)
        label = "label", plain_file, "-o", out, "--overwrite"
        assert command(*label, shapes_folder / "01_depth.png").code == 0
        command(*label, shapes_folder).assert_refused("another run is writing", "00_label.png")
        command("train", shapes_folder, "-o", out / "../out/m").assert_refused("another run is writing")
    assert [path.name for path in out.iterdir()] == ["01_label.png"]


def test_two_outputs_cannot_share_a_file(command, tmp_path, tmp_path_factory):
    (tmp_path / "b.csv").symlink_to("a.csv")
    words = "label", *body_files(tmp_path_factory.getbasetemp())
    command(*words, "--joints", tmp_path / "a.csv", "--counts", tmp_path / "b.csv").assert_refused(
        "same file"
    )


@pytest.mark.parametrize("is_rerun", [False, True])
def test_a_full_disk_leaves_whole_frames_in_a_table(is_rerun, count, tmp_path):
    count()
    whole = (tmp_path / "n.csv").read_text()
    if not is_rerun:
        (tmp_path / "n.csv").unlink()
    growing = tmp_path / ("n.unfinished.csv" if is_rerun else "n.csv")
    with full_disk(len(whole) * 2 // 3):
        count().assert_refused(f"{growing}: ")
    cut = growing.read_text()
    rows = list(csv.DictReader(cut.splitlines()))
    assert (whole.startswith(cut), cut[-1], len(rows) % 3, len(rows) > 0) == (True, "\n", 0, True)
    assert (tmp_path / "n.csv").read_text() == (whole if is_rerun else cut)
    assert count().code == 0
    assert [path.read_text() for path in tmp_path.glob("n*.csv")] == [whole]


@pytest.mark.parametrize("is_endless", [False, True])
def test_ctrl_c_ends_a_cameras_run_and_cuts_any_other_short(is_endless, tmp_path):
    for row in (b"old", b"new"):
        with suppress(KeyboardInterrupt), Writer(is_endless=is_endless) as writer:
            writer.growing(tmp_path / "n.csv", Kind("table")).append(row)
            raise KeyboardInterrupt
    kept = {"n.csv": "new"} if is_endless else {"n.csv": "old", "n.unfinished.csv": "new"}
    assert {path.name: path.read_text() for path in tmp_path.glob("n*")} == kept


@pytest.mark.skipif(sys.platform == "win32", reason="it has no signals")
def test_a_pipes_run_that_is_terminated_puts_its_table_in_place(count, plain_file, tmp_path):
    count()
    words = (
        sys.executable,
        "-m",
        "gpuforest",
        "label",
        plain_file,
        "-",
        "--size",
        "80x60",
        "--device",
        "numpy",
    )
    flags = "--counts", tmp_path / "n.csv", "--json"
    with subprocess.Popen([*words, *flags], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as run:
        run.stdin.write(draw_shapes(1)[0].tobytes())
        run.stdout.readline()
        run.terminate()
        assert run.wait(60) == -signal.SIGTERM
    assert [frames_in(path) for path in tmp_path.glob("n*.csv")] == [["000000"]]


def test_a_table_that_is_edited_during_a_rerun_stays(tmp_path):
    path = tmp_path / "n.csv"
    Writer().write(path, b"old", Kind("table"))
    with pytest.raises(gf.InputError, match="edited"), Writer() as writer:  # noqa: PT012
        writer.growing(path, Kind("table")).append(b"new")
        path.write_text("corrected")
    assert [each.read_text() for each in sorted(tmp_path.glob("n*"))] == ["corrected", "new"]


def frames_in(table):
    return [*dict.fromkeys(row["frame"] for row in csv.DictReader(table.read_text().splitlines()))]


def test_a_folders_tables_have_the_rows_of_all_its_pictures(command, plain_file, shapes_folder, tmp_path):
    out = tmp_path / "out"

    def label(name, *flags):
        done = command("label", plain_file, shapes_folder / f"{name}_depth.png", "-o", out, *flags)
        assert done.code == 0, done.err
        return sorted(path.name for path in out.glob("0*"))

    flags = "--objects", 0, "--counts", out / "n.csv"
    for name in ("02", "00", "01", "00"):
        label(name, *flags)
    assert frames_in(out / "objects.csv") == frames_in(out / "n.csv") == ["00", "01", "02"]
    for path in out.glob("02*"):
        path.unlink()
    label("00", *flags, "--overlay", "--confidence")
    assert frames_in(out / "objects.csv") == frames_in(out / "n.csv") == ["00", "01"]
    # The same labels leave the other files as they are. Other labels outdate them, unless they were edited.
    assert len(label("00")) == 6
    (out / "00_overlay.png").write_text("mine")
    assert label("00", "--trees", 1) == ["00_label.png", "00_overlay.png", "01_label.png", "01_objects.png"]
    assert frames_in(out / "objects.csv") == ["01"]


def test_an_earlier_runs_people_leave_the_bvh_folder_when_a_run_succeeds(command, shapes_folder, tmp_path):
    earlier = tmp_path / "motion/9.bvh"
    Writer().write(earlier, b"HIERARCHY", BVH)
    (shapes_folder / "02_depth.png").write_bytes(b"damaged")
    words = "track", shapes_folder, "--bvh", earlier.parent, "--frames"
    assert (command(*words, 3).code, earlier.exists()) == (2, True)
    assert (command(*words, 1).code, earlier.exists()) == (0, False)


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("train DATA -o m.onnx", "m.gpuforest. `gpuforest export`"),
        ("train DATA -o m --store s.NPZ", "s.store"),
        ("combine MODEL MODEL -o m.pt", "m.gpuforest"),
        ("export MODEL -o m.onnx", "C++ library"),
        ("export people -o out", "cannot be exported"),
        ("track DATA --joints j.bvh", "--bvh DIR"),
        ("label MODEL DATA --counts n.xlsx", "n.csv"),
        ("label MODEL DATA -o out --counts out/n.json", "n.csv"),
        ("label MODEL DATA -o labels.png", "a folder's name"),
        ("inspect DATA --export frames.h5", "a folder's name"),
        ("simulate -o people.mp4", "a folder's name"),
    ],
)
def test_an_output_is_not_named_as_another_format(
    words, advice, command, plain_file, shapes_folder, monkeypatch
):
    (here := shapes_folder.with_name("here")).mkdir()
    monkeypatch.chdir(here)
    named = {"DATA": shapes_folder, "MODEL": plain_file}
    command(*(named.get(word, word) for word in words.split())).assert_refused(advice)
    assert not [*here.iterdir()]


def test_a_file_with_the_ledgers_name_is_left_alone(count, tmp_path):
    (tmp_path / LEDGER_NAME).write_text("mine")
    assert (count().code, (tmp_path / LEDGER_NAME).read_text()) == (0, "mine")


def test_simulated_truth_is_not_replaced_by_predictions(command, tmp_path_factory):
    model_file, folder = body_files(tmp_path_factory.getbasetemp())
    command("label", model_file, folder, "-o", folder).assert_refused("000000_label.png", "not replaced")


def test_a_simulations_store_is_replaced_neither_by_a_model_nor_by_a_store(command, shapes_folder, tmp_path):
    command("simulate", "-o", tmp_path / "a", "--frames", 2, "--store")
    store = tmp_path / "a/simulated.store"
    before = store.read_bytes()
    for data, flags in ((tmp_path / "a", ["--overwrite", "--augment"]), (shapes_folder, [])):
        command("train", data, "-o", store, *flags).assert_refused("not replaced")
        command("train", data, "-o", tmp_path / "m", "--store", store, *flags).assert_refused("not replaced")
    assert store.read_bytes() == before


def test_save_replaces_its_path_and_keeps_it_private(forest, tmp_path):
    (tmp_path / "m").write_text("anything")
    (tmp_path / "m").chmod(0o600)
    forest.save(tmp_path / "m")
    assert ((tmp_path / "m").stat().st_mode & 0o777, gf.load(tmp_path / "m").method) == (0o600, "forest")


def test_raw_labels_go_to_stdout(plain_forest, plain_file, shapes_folder, tmp_path):
    words = [sys.executable, "-m", "gpuforest", "label", plain_file, shapes_folder, "-o", "-"]
    done = subprocess.run([*words, "--device", "numpy"], capture_output=True, check=True)
    labels = np.frombuffer(done.stdout, np.uint8).reshape(12, 60, 80)
    assert np.array_equal(labels, plain_forest.predict(draw_shapes(12, seed=2)[0]))
    assert b"Labelled 12 frames" in done.stderr


def test_nothing_is_named_after_stdout(command, plain_file, shapes_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    label = "label", plain_file, shapes_folder
    command(*label, "-o", "-", "--json").assert_refused("stdout")
    command(*label, "-o", "-", "--overlay").assert_refused("-o DIR")
    for words in ([*label, "--counts"], ["train", shapes_folder, "-o"], ["simulate", "-o"], ["demo", "-o"]):
        command(*words, "-").assert_refused("stdout")
    assert not list(tmp_path.glob("-*"))


def test_json_has_the_joints_that_the_table_has(command, tmp_path, tmp_path_factory):
    words = "label", *body_files(tmp_path_factory.getbasetemp()), "--frames", 1
    frame, _ = lines_of(command(*words, "--json"))
    command(*words, "--joints", tmp_path / "j.csv")
    rows = csv.DictReader((tmp_path / "j.csv").read_text().splitlines())
    expected = {row["joint"]: [float(row[f"{axis}_m"]) for axis in "xyz"] for row in rows}
    assert len(expected) > 10
    assert {joint["name"]: joint["position_m"] for joint in frame["joints"]} == expected


def test_an_export_does_not_go_inside_its_source(command, shapes_folder):
    command("inspect", shapes_folder, "--export", shapes_folder / "more").assert_refused("beside it")
    assert not (shapes_folder / "more").exists()


@pytest.mark.parametrize("below", ["", "more"])
def test_a_simulation_does_not_go_among_its_backgrounds(below, command, shapes_folder):
    words = "simulate", "--scene", "crowd", "--backgrounds", shapes_folder, "--overwrite"
    command(*words, "-o", shapes_folder / below).assert_refused("--backgrounds", "beside them")


def test_a_camera_file_that_the_dataset_names_is_an_input(command, shapes_folder):
    (shapes_folder / "lens.txt").write_text("80 80 40 30")
    (shapes_folder / "dataset.json").write_text('{"camera": "lens.txt"}')
    command("train", shapes_folder, "-o", shapes_folder / "lens.txt", "--overwrite").assert_refused(
        "are read"
    )


def masks_of(folder):
    data = gf.open_dataset(folder)
    return [(source.origin, source.mask_origin) for source in data.sources], data.description


@pytest.mark.filterwarnings("error::gpuforest.InputWarning")
@pytest.mark.parametrize("place", ["", "out", "labels", "results/today"])
@pytest.mark.parametrize(
    "layout", ["00_depth.png 00_mask.png", "depth/00.png masks/00.png", "00_depth.png 00.json"]
)
def test_outputs_inside_a_dataset_leave_it_as_it_was(
    place, layout, command, plain_file, shapes_folder, tmp_path
):
    data = tmp_path / "data"
    depth, mask = (data / name for name in layout.split())
    for path, original in ((depth, "00_depth.png"), (mask, "00_label.png")):
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(shapes_folder / original, path)
    if mask.suffix == ".json":
        shape = {"label": "box", "points": [[5, 5], [40, 30]], "shape_type": "rectangle"}
        mask.write_text(
            json.dumps({"imagePath": depth.name, "imageHeight": 60, "imageWidth": 80, "shapes": [shape]})
        )
    before = masks_of(data)
    flags = "--overlay", "--confidence", "--cloud", "--objects", 1, "--counts", data / "classes.csv"
    for _ in range(2):
        done = command("label", plain_file, data, "-o", data / place, "--focal", 80, *flags)
        assert (done.code, "Labelled 1 frame" in done.out, "warning" in done.err) == (0, True, False), (
            done.err
        )
    assert command("inspect", data, "--previews", data / "to paint").code == 0
    assert masks_of(data) == before
