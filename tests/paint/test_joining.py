"""A second source, or more of the first, in a project that has frames already."""

import json
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import gpuforest as gf
from gpuforest.core.errors import InputWarning
from gpuforest.paint.project import Project
from tests.data.test_setups import CAMERA, LEARN
from tests.paint.studio import DEPTH, KINDS, class_names, contents, saved_mask, serving, write_frames

MASKS = (KINDS + 1).astype(np.uint8)
CLASSES = [{"name": name, "value": value} for value, name in enumerate(["wall", "ball", "box"], 1)]
LENS = {"width": 80, "height": 60, "fx": 80, "fy": 88, "cx": 38, "cy": 31, "distortion": [0.2, 0, 0, 0]}


def write_dataset(folder, numbers, shift=0, **description):
    """Those frames, with their masks. `shift` makes them other frames of the same names."""
    folder.mkdir(exist_ok=True)
    for i in numbers:
        Image.fromarray(DEPTH[i] + np.uint16(shift) * (DEPTH[i] > 0)).save(folder / f"{i}_depth.png")
        Image.fromarray(MASKS[i]).save(folder / f"{i}_label.png")
    (folder / "dataset.json").write_text(json.dumps(description or {"focal_px": 80}))
    return folder


def names_on(project, name):
    """The saved mask, as the names of its classes."""
    classes = json.loads((project / "dataset.json").read_bytes())["classes"]
    return np.vectorize({each["value"]: each["name"] for each in classes}.get, [object])(
        saved_mask(project, name)
    )


def holds(project, name, i, classes):
    names = names_on(project, name)
    return all((names[(MASKS[i] == v) & (DEPTH[i] > 0)] == each).all() for v, each in enumerate(classes, 1))


def test_numbers_are_not_taken_for_named_classes(runs, project, tmp_path, open_tab):
    runs.start(write_dataset(tmp_path / "rooms", [0], focal_px=80, classes=CLASSES))
    tab = open_tab(runs.start(write_dataset(tmp_path / "tables", [1])).address)
    tab.shows_classes(["wall", "ball", "box", "1", "2", "3"])
    assert holds(project, 1, 1, ["1", "2", "3"])


@pytest.mark.parametrize("kind", ["named", "numbered", "named, in another folder"])
def test_more_of_a_dataset_follows_what_became_of_its_classes(runs, project, tmp_path, kind):
    description = {"focal_px": 80} | ({"classes": CLASSES} if "named" in kind else {})
    studio = runs.start(write_dataset(tmp_path / "data", [0, 1, 2], **description))
    studio.edit("change class", value=1, name="room")
    studio.edit("remove class", value=2)
    studio = runs.start(project)
    assert studio.edit("add class", name="cup")["value"] == 2
    with pytest.warns(InputWarning, match="was removed from the project"):
        runs.start(write_dataset(tmp_path / ("more" if "another" in kind else "data"), [3, 4], **description))
    kept = "box" if "named" in kind else "3"
    assert class_names(project) == ["room", kept, "cup"]
    assert holds(project, 3, 3, ["room", None, kept])


def test_overlapping_names_hide_no_frame(runs, project, frames, tmp_path, open_tab):
    other = write_frames(tmp_path / "other", depth=DEPTH[::-1] + np.uint16(9))
    for i in range(3):
        (other / f"{i}_depth.png").rename(other / f"{i + 6}_depth.png")
    runs.start(frames).stroke(0, 1)
    runs.start(other).stroke(4, 2)
    tab = open_tab(runs.start(frames).address)
    tab.go_to("4+2")
    tab.drag((5, 20), (70, 20))
    tab.saved()
    assert runs.start(frames).names() == ["0", "1", "2", "3", "4", "4+2", "5"]
    assert runs.start(other).names() == ["0", "3", "4", "4+2", "5", "6", "7", "8"]
    data = gf.open_dataset(project)
    assert np.array_equal([data.frame(i).depth for i in (1, 2)], [DEPTH[1] + 9, DEPTH[4]])


def test_frames_are_compared_with_their_copies_only_after_a_change(runs, tmp_path, monkeypatch):
    source = write_dataset(tmp_path / "data", range(3))
    runs.start(source)
    compared = []
    holds_frame = Project.holds
    monkeypatch.setattr(Project, "holds", lambda *given: compared.append(given[1]) or holds_frame(*given))
    assert runs.start(write_dataset(source, [1], shift=50)).names() == ["0", "1", "1+2", "2"]
    assert compared == ["1"]


def test_a_source_with_no_camera_takes_the_projects_until_it_is_given_one(runs, project, frames, tmp_path):
    np.save(stack := tmp_path / "stack.npy", DEPTH[::-1])
    runs.start(frames).stroke(0, 1)
    for focal, expected in ((None, 80), (None, 80), (120, 120)):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            studio = runs.start(stack, focal=focal)
        assert any("takes the project's, 80 px" in str(each.message) for each in caught) == (focal is None)
        studio.stroke(studio.names()[1], 2)
        data = gf.open_dataset(project)
        assert [data.frame(i).camera.fx for i in range(len(data))] == [80, expected]


def test_each_source_keeps_its_lens_and_its_turn(runs, project, frames, tmp_path):
    turned = write_dataset(tmp_path / "turned", [1], shift=7, camera=LENS)
    runs.start(frames).stroke(0, 1)
    runs.start(turned, rotate=90)
    studio = runs.start(write_dataset(turned, [2], shift=7, camera=LENS))  # the turn is remembered
    data = gf.open_dataset(project)
    read = [data.frame(i) for i in range(3)]
    assert [frame.camera for frame in read] == [gf.Camera(80, 60, 80), *[gf.Camera(**LENS)] * 2]
    assert [frame.gravity for frame in read] == [(0, 1), (-1, 0), (-1, 0)]
    assert holds(project, 2, 2, ["1", "2", "3"])
    studio.trained()
    labels = studio.planes("prediction", 2)[0]
    assert (labels == saved_mask(project, 2)).mean() > 0.9


@pytest.mark.parametrize("kind", ["folder", "stack"])
def test_a_turn_is_worked_out_once_and_strokes_lie_on_the_pixels_as_given(runs, project, tmp_path, kind):
    depth = np.array([np.rot90(each.depth, 2) for each in LEARN])
    np.save(tmp_path / "stack.npy", depth)
    source = write_frames(tmp_path / "frames", depth=depth) if kind == "folder" else tmp_path / "stack.npy"
    with pytest.warns(InputWarning, match="upside down"):
        studio = runs.start(source, focal=CAMERA.fx)
    names = studio.names()
    assert len(names) == len(depth)
    y, x = np.argwhere(depth[0])[500]
    studio.stroke(names[0], 1, [(x + 0.5, y + 0.5)], 0.5)
    assert np.argwhere(saved_mask(project, names[0]) == 1).tolist() == [[y, x]]
    assert json.loads((project / "dataset.json").read_bytes())["rotate"] == 180


def test_a_project_is_scored_by_its_classes_names(tmp_path, frames):
    for name, order in {"kitchen": ["wall", "thing"], "hall": ["thing", "wall"]}.items():
        with serving(frames, tmp_path / name) as studio:
            for value, each in enumerate(order, 1):
                studio.edit("change class", value=value, name=each)
            studio.teach(0, [1 + order.index(each) for each in ("wall", "thing")])
    model = gf.RandomForest(3, validation_fraction=0, device="cpu").fit(gf.open_dataset(tmp_path / "kitchen"))
    with pytest.warns(InputWarning):  # that it learnt from this frame
        assert model.evaluate(gf.open_dataset(tmp_path / "hall")).mean_iou > 0.9


@pytest.mark.filterwarnings("ignore:the class 'ball' was removed")
def test_a_project_of_version_0_1_opens_whole(tmp_path):
    """That version made it from the sources a and b: it renamed and removed a class, accepted and trained."""
    shutil.unpack_archive(Path(__file__).with_name("released_project.zip"), tmp_path)
    project = tmp_path / "project"
    before = contents(project)
    for source in (project, tmp_path / "b", tmp_path / "a"):
        with serving(source, project) as studio:
            state = studio.wait_for(lambda state: state["model"]["isSettled"])
            assert [(each["name"], each["value"]) for each in state["classes"]] == [
                ("floor", 1),
                ("crate", 2),
            ]
            assert state["masks"].keys() == {"0", "0+2", "1", "2", "3"}
            assert state["model"]["framesToScore"] == -1  # the accepted frame is none of the four
            assert state["fullModel"]["stage"] == "done"
            assert [studio.workspace.catalogue.frame(name).camera.fx for name in ("0", "0+2")] == [40, 50]
            for name in state["masks"]:
                assert np.array_equal(studio.planes("mask", name)[0], saved_mask(project, name))
        assert contents(project) == before
    for role in ("depth", "rgb", "label"):
        shutil.copy(tmp_path / "a" / f"1_{role}.png", tmp_path / "a" / f"9_{role}.png")
    with serving(tmp_path / "a", project):
        assert class_names(project) == ["floor", "crate"]
        assert np.array_equal(saved_mask(project, 9), saved_mask(project, 1))
    assert gf.load(project / "model.gpuforest").classes.names == ["floor", "crate"]
