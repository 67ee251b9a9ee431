"""Edits, and what they leave on the disk."""

import errno
import json

import numpy as np
import pytest
from PIL import Image

import gpuforest as gf
from gpuforest.paint import project as project_module
from tests.paint.studio import DEPTH, class_names, contents, saved_classes, saved_mask, serving


def test_a_stroke_is_on_the_disk_when_it_is_answered(studio, project, frames):
    before = contents(frames)
    studio.stroke(2, 1, [(0, 10.5), (80, 10.5)], 0.5)
    expected = np.full(DEPTH[2].shape, 255)
    expected[10, DEPTH[2, 10] > 0] = 1
    assert np.array_equal(saved_mask(project, 2), expected)
    assert np.array_equal(studio.planes("mask", 2)[0], expected)
    data = gf.open_dataset(project)
    assert (data.names, data.frame(0).camera.fx) == (["2"], 80)
    assert np.array_equal(data.frame(0).depth, DEPTH[2])
    assert contents(frames) == before


def test_undo_and_redo_retrace_every_kind_of_step(studio, project):
    studio.stroke(0, 1)
    steps = [
        lambda: studio.stroke(0, 2, [(20, 0), (20, 40)]),
        lambda: studio.stroke(0, None, [(12, 10)]),
        lambda: studio.edit("add class", name="cup"),
        lambda: studio.edit("fill", frame="0", value=3, point=(2, 2), reach=0.5),
        lambda: studio.edit("change class", value=2, name="mug", colour="#ABCDEF"),
        lambda: studio.edit("remove class", value=2),
        lambda: studio.edit("clear", frame="0"),
    ]
    states = [contents(project)]
    for step in steps:
        step()
        assert contents(project) != states[-1]
        states.append(contents(project))
    for kind, expected in (("undo", states[-2::-1]), ("redo", states[1:])):
        for state in expected:
            studio.edit(kind)
            assert contents(project) == state


def test_a_tab_undoes_only_its_own_paint(studio, project):
    studio.stroke(0, 1, tab="a")
    studio.stroke(0, 2, [(20, 0), (20, 40)], tab="b")
    theirs = saved_mask(project, 0) == 2
    assert studio.edit("undo", tab="a")["frame"] == "0"
    assert np.array_equal(saved_mask(project, 0), np.where(theirs, 2, 255))


def test_undo_leaves_a_class_that_another_tab_has_painted(studio, project):
    value = studio.edit("add class", tab="a")["value"]
    studio.stroke(0, value, tab="b")
    assert "another tab" in studio.post("undo", tab="a").json()["problem"]
    assert value in [each["value"] for each in saved_classes(project)]


def test_an_edit_whose_answer_was_lost_in_a_restart_is_made_once(runs, frames, project):
    edits = [
        {"kind": "add class", "id": "added", "name": "cup"},
        {"kind": "change class", "value": "added", "name": "mug"},
        {"kind": "stroke", "frame": "1", "value": "added", "points": [(10, 10)], "radius": 3},
        {"kind": "remove class", "value": 1},
    ]
    studio = runs.start(frames)
    for edit in edits:
        studio.edit(**edit)
        once = contents(project)
        studio = runs.start(frames)
        studio.edit(**edit)
        assert contents(project) == once
    assert class_names(project) == ["object", "mug"]
    assert 3 in saved_mask(project, 1)


def test_an_edit_that_is_sent_twice_is_made_once(studio, project):
    assert studio.edit("add class", id="same") == studio.edit("add class", id="same")
    assert len(saved_classes(project)) == 3


@pytest.mark.parametrize(
    ("kind", "fields", "words"),
    [
        ("change class", {"value": 1, "name": " object "}, "already a class"),
        ("change class", {"value": 1, "name": " "}, "needs a name"),
        ("change class", {"value": 1, "name": "a\nb"}, "one line"),
        ("change class", {"value": 1, "colour": "#FF9F1C"}, "already has that colour"),
        ("change class", {"value": 1, "colour": "url(x)"}, "colour"),
        ("stroke", {"frame": "0", "value": 9, "points": [(1, 1)], "radius": 3}, "removed"),
        ("stroke", {"frame": "0", "value": 1, "points": [(float("nan"), 1)], "radius": 3}, "points"),
        ("stroke", {"frame": "../frames/0", "value": 1, "points": [(1, 1)], "radius": 3}, "no frame"),
        ("accept", {"frame": "0"}, "no prediction"),
        ("capture", {}, "not a camera"),
        ("train", {}, "two classes"),
    ],
)
def test_a_bad_edit_is_explained_and_changes_nothing(studio, project, kind, fields, words):
    before = contents(project)
    studio.trained()
    answer = studio.post(kind, **fields)
    assert answer.is_client_error
    assert words in answer.json()["problem"]
    assert contents(project) == before


def test_a_full_disk_loses_nothing_and_the_edit_can_be_sent_again(studio, project, monkeypatch):
    studio.stroke(0, 1)
    before = contents(project)
    edit = {"id": "again", "frame": "0", "value": 2, "points": [(20, 20)], "radius": 4}

    def refuse(path, *_, **__):
        raise OSError(errno.ENOSPC, "No space left on device", str(path))

    with monkeypatch.context() as patch:
        patch.setattr(project_module, "write_atomically", refuse)
        answer = studio.post("stroke", **edit)
    assert (answer.status_code, contents(project)) == (507, before)
    assert "0_label.png: No space" in answer.json()["problem"]
    studio.edit("stroke", **edit)
    assert set(np.unique(saved_mask(project, 0))) == {1, 2, 255}


def test_what_the_user_changed_in_the_project_is_kept(frames, project):
    with serving(frames, project) as studio:
        studio.stroke(0, 1)
        edited = saved_mask(project, 0).copy()
        edited[50:] = 2
        Image.fromarray(edited).save(project / "0_label.png")
        studio.stroke(0, 1, [(5, 30)])
    assert (saved_mask(project, 0)[50:] == 2).all()
    document = json.loads((project / "dataset.json").read_text())
    document["classes"].append({"name": "cup", "value": 7})
    (project / "dataset.json").write_text(json.dumps(document | {"credit": "mine"}))
    with serving(frames, project) as studio:
        studio.edit("change class", value=7, name="tasse à café")
    assert json.loads((project / "dataset.json").read_bytes())["credit"] == "mine"
    assert [each["name"] for each in saved_classes(project)] == ["background", "object", "tasse à café"]
