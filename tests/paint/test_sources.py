"""What can be painted, and where a project may lie."""

import io
import json
import threading

import numpy as np
import pytest
from PIL import Image

import gpuforest as gf
from gpuforest.core.errors import InputError
from gpuforest.paint import sources
from gpuforest.streams.sources.base import FrameSource
from tests.paint.studio import (
    COLOURS,
    DEPTH,
    KINDS,
    TRUTH,
    add_colour,
    class_names,
    contents,
    runs_of,
    saved_classes,
    saved_mask,
    serving,
    write_frames,
    write_photos,
)
from tests.streams.bags import recording


def picture_of(studio, frame, view):
    answer = studio.get("picture", frame=frame, view=view).raise_for_status()
    return np.asarray(Image.open(io.BytesIO(answer.content))), answer.headers["X-Views"]


@pytest.mark.parametrize("kind", ["ros1", "ros2", "mcap"])
def test_a_recording_is_thinned_and_keeps_its_camera(serve, project, tmp_path, monkeypatch, kind):
    monkeypatch.setattr(sources, "MOST_RECORDED", 3)
    with recording(tmp_path, kind) as bag:
        bag.camera("/depth/camera_info", 91.0)
        for number, frame in enumerate(DEPTH):
            bag.image("/depth/image_raw", frame, cut=number % 2)  # those between are not even decoded
    studio = serve(bag.path)
    assert studio.names() == ["take_000000", "take_000002", "take_000004"]
    studio.stroke("take_000004", 1)
    data = gf.open_dataset(project)
    assert data.frame(0).camera.fx == 91
    assert np.array_equal(data.frame(0).depth, DEPTH[4])


def test_frames_of_other_sources_join_with_their_own_unit_and_camera(frames, project, tmp_path):
    other = write_frames(tmp_path / "other", depth=DEPTH[::-1] * 4)
    with serving(frames, project) as studio:
        studio.stroke(0, 1)
    for _ in range(2):
        with serving(other, project, depth_unit="0.25mm", focal=120, every=3) as studio:
            assert studio.names() == ["0", "0+2", "3"]
            studio.stroke("0+2", 2)
    data = gf.open_dataset(project)
    assert [data.frame(i).camera.fx for i in range(len(data))] == [80, 120]
    assert np.array_equal([data.frame(i).depth for i in range(2)], DEPTH[[0, 5]])
    with serving(project, project) as studio:
        assert studio.names() == ["0", "0+2"]


def test_any_name_gives_a_project_that_reads_back(project, monkeypatch):
    names = (
        "a|a_rgb|depth_7|7|day/1|day-1|x_label|b?|é 1.5|ir/c|depth|mask|a_depth_color_1|a_depth_color_2|.d"
    )

    def read(_):
        for i, name in enumerate(names.split("|")):
            yield gf.Frame(DEPTH[0] + np.uint16(5 * i), colour=COLOURS[KINDS[0]], name=name)

    monkeypatch.setattr(
        sources, "open_source", lambda *_, **__: FrameSource("a stream", read, names=names.split("|"))
    )
    for _ in range(2):
        with serving("a stream", project) as studio:
            for name in studio.names():
                studio.stroke(name, 1)
            data = gf.open_dataset(project).using(("depth", "colour"))
            assert sorted(data.names) == sorted(studio.names())
            assert len(data) == len(names.split("|"))


def test_white_among_shades_is_a_class_as_in_training(serve, project, tmp_path):
    serve(write_frames(tmp_path / "data", np.array([0, 128, 255], np.uint8)[KINDS]))
    assert class_names(project) == ["0", "128", "255"]
    assert np.array_equal(saved_mask(project, 0) == 255, DEPTH[0] == 0)


def test_a_fine_unit_is_kept(serve, project, tmp_path):
    np.save(tmp_path / "stack.npy", DEPTH * 4 + (DEPTH > 0))
    studio = serve(tmp_path / "stack.npy", depth_unit="0.25mm", focal=80, every=4)
    studio.stroke(studio.names()[1], 1)
    assert np.array_equal(gf.open_dataset(project).frame(0, 0.00025).depth, DEPTH[4] * 4 + (DEPTH[4] > 0))


def test_a_dataset_brings_its_masks_and_stays_as_it_is(project, tmp_path):
    source = write_frames(tmp_path / "data", COLOURS[KINDS[:3]])
    (source / "labelmap.txt").write_text("wall:0,0,200::\nball:200,0,0::\nbox:0,200,0::\n")
    before = contents(source)
    with serving(source, project, ignore=["wall"]) as studio:
        assert len(studio.names()) == 6
        assert [(each["name"], each["colour"]) for each in saved_classes(project)] == [
            ("ball", "#c80000"),
            ("box", "#00c800"),
        ]
        assert np.array_equal(saved_mask(project, 1), np.where(TRUTH[1] == 2, KINDS[1], 255))
        studio.edit("clear", frame="0")
        studio.edit("remove class", value=2)
    after = contents(project)
    with serving(source, project, ignore=["wall"]):
        assert contents(project) == after
    assert contents(source) == before


def test_colour_is_shown_saved_and_learnt_from(serve, frames, project):
    add_colour(frames)
    studio = serve(frames, features="depth,colour")
    picture, offered = picture_of(studio, "3", "colour")
    assert offered == "depth,height,colour"
    assert np.array_equal(picture, COLOURS[KINDS[3]])
    studio.teach(3)
    assert studio.trained()["exists"]
    assert np.array_equal(
        gf.open_dataset(project).using(("depth", "colour")).frame(0).images["colour"], picture
    )


@pytest.mark.parametrize("kind", ["photo", "micrographs", "stack"])
def test_pictures_with_no_depth_can_be_painted(serve, project, tmp_path, kind):
    source = write_photos(tmp_path / "photos") / "IMG_0.jpg"
    deep = [Image.fromarray(np.where(kinds > 0, 3000, 900).astype(np.uint16)) for kinds in KINDS[:2]]
    if kind == "stack":
        deep[0].save(source := tmp_path / "stack.tif", save_all=True, append_images=deep[1:])
    elif kind == "micrographs":
        (source := tmp_path / "cells").mkdir()
        deep[0].save(source / "slice_0.tif")
    studio = serve(source, features=None if kind == "photo" else "colour")
    name = studio.names()[0]
    assert picture_of(studio, name, "depth")[1] == "colour"
    for value in (1, 2):
        for points in runs_of(0, value):
            studio.stroke(name, value, points, 0.5)
    studio.trained()
    assert (studio.planes("prediction", name)[0] == 1 + (KINDS[0] > 0)).mean() > 0.85
    assert gf.open_dataset(project).frame(0).depth is None


def test_a_damaged_frame_is_named_and_stops_nothing_else(serve, frames):
    (frames / "4_depth.png").write_bytes((frames / "4_depth.png").read_bytes()[:200])
    studio = serve(frames)
    assert "4_depth.png" in studio.get("picture", frame="4").json()["problem"]
    studio.teach(0)
    assert studio.settled()["leastSure"] in list("1235")


def test_a_camera_gives_the_frame_that_it_shows(serve, project, monkeypatch):
    moved = threading.Event()

    def read(_):
        yield gf.Frame(DEPTH[0], name="0")
        moved.wait(120)
        yield gf.Frame(DEPTH[1], name="1")
        raise InputError("it was unplugged")

    def open_camera(*_, **__):
        return FrameSource("a camera", read, is_live=True)

    monkeypatch.setattr(sources, "open_source", open_camera)
    studio = serve("realsense")
    first = studio.edit("capture")["frame"]
    moved.set()
    assert (
        studio.wait_for(lambda state: state["frames"]["problem"])["frames"]["problem"] == "it was unplugged"
    )
    second = studio.edit("capture")["frame"]
    assert studio.names() == [first, second]
    data = gf.open_dataset(project, 80)
    assert np.array_equal([data.frame(i).depth for i in range(len(data))], DEPTH[:2])


def test_places_that_would_change_the_users_files_are_refused(command, frames, tmp_path):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "todo.txt").write_text("mine")
    (tmp_path / "link").symlink_to(frames)
    before = contents(tmp_path)
    for place, words in [
        (frames, "never changed"),
        (frames / "inner", "never changed"),
        (tmp_path / "link" / "inner", "never changed"),
        (tmp_path, "folder of its own"),
        (tmp_path / "notes", "no painting project"),
        (tmp_path / "notes" / "todo.txt", "not a folder"),
    ]:
        command("paint", frames, "-o", place, "--port", 0, "--no-browser").assert_refused(words)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("flags", "words"),
    [(["--features", "colour"], "no colour"), (["--every", 0], "--every"), (["--topic", "x"], "--topic")],
)
def test_a_refused_source_leaves_no_project(command, frames, project, flags, words):
    command("paint", frames, "-o", project, "--port", 0, "--no-browser", *flags).assert_refused(words)
    assert not project.exists()


def test_a_project_and_a_port_serve_one_run(command, studio, frames, project, tmp_path):
    command("paint", frames, "-o", project, "--port", 0, "--no-browser").assert_refused("another run")
    port = studio.root.rpartition(":")[2]
    command("paint", frames, "-o", tmp_path / "new", "--port", port, "--no-browser").assert_refused("--port")


def test_painted_frames_are_not_mixed_with_frames_that_are_read_otherwise(command, frames, project, tmp_path):
    with serving(frames, project) as studio:
        studio.stroke(3, 2)
    before = contents(project)
    paint = "paint", "-o", project, "--port", 0, "--no-browser"
    command(*paint, frames, "--focal", 90).assert_refused("80.0", "90.0", "--focal", "dataset.json")
    command(*paint, frames, "--depth-unit", "2mm").assert_refused("1mm", "2mm", "--depth-unit")
    (tmp_path / "photos").mkdir()
    Image.fromarray(COLOURS[KINDS[0]]).save(tmp_path / "photos" / "a_colour.png")
    command(*paint, tmp_path / "photos").assert_refused("with and without depth")
    assert contents(project) == before


def test_a_frame_whose_saving_was_cut_short_can_be_painted(frames, project):
    add_colour(frames)
    for missing in ([], ["label"], ["label", "depth"], []):
        with serving(frames, project) as studio:
            studio.stroke(0, 1)
        assert np.array_equal(gf.open_dataset(project).frame(0).depth, DEPTH[0])
        for role in missing:
            (project / f"0_{role}.png").unlink()


def test_a_mask_with_an_unknown_class_is_named(command, frames, project):
    with serving(frames, project) as studio:
        studio.stroke(0, 2)
    (project / "dataset.json").write_text(json.dumps({"classes": saved_classes(project)[:1]}))
    command("paint", frames, "-o", project, "--port", 0, "--no-browser").assert_refused("0_label.png holds 2")
