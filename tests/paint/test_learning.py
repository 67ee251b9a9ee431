import shlex
import threading
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

import gpuforest as gf
from gpuforest.data.shapes import draw_shapes
from gpuforest.paint.models import QuickForests, frames_to_learn, predict
from tests.paint.studio import DEPTH, TRUTH, saved_mask, serving, write_frames


def test_strokes_on_one_frame_label_another(studio):
    studio.stroke(0, 1, [(1, 1)])
    assert not studio.trained()["exists"]
    assert studio.get("prediction", frame="0").content == b""
    studio.teach(0)
    assert studio.trained()["exists"]
    labels, doubt = studio.planes("prediction", 1)
    assert (labels == TRUTH[1]).mean() > 0.9
    assert 0 < doubt.max() <= 128  # of two classes, the likelier has at least half
    assert not doubt[DEPTH[1] == 0].any()


def test_painting_does_not_wait_and_the_newest_stroke_wins(studio, monkeypatch):
    studio.teach(0)
    studio.trained()
    begun, released, fits = threading.Event(), threading.Event(), []
    fit = QuickForests.fit

    def held_fit(self, examples):
        fits.append(len(examples))
        begun.set()
        assert released.wait(120)
        return fit(self, examples)

    monkeypatch.setattr(QuickForests, "fit", held_fit)
    studio.stroke(0, 1, [(1, 1)])
    assert begun.wait(120)
    studio.teach(0, values=(2, 1))
    released.set()
    studio.trained()
    assert len(fits) == 2
    assert (studio.planes("prediction", 0)[0] == 3 - TRUTH[0]).mean() > 0.9


def test_with_whole_masks_the_score_is_plain_cross_validation(serve, tmp_path):
    studio = serve(write_frames(tmp_path / "data", TRUTH[:3]))
    forests = QuickForests(studio.workspace.sees(), studio.workspace.learner.backend)
    frames = [replace(studio.workspace.catalogue.frame(str(i)), mask=TRUTH[i]) for i in range(3)]
    labels = np.array(
        [predict(forests.fit(frames[:i] + frames[i + 1 :], i + 1), frames[i]).labels for i in range(3)]
    )
    confusion = [[int(((TRUTH[:3] == true) & (labels == said)).sum()) for said in (1, 2)] for true in (1, 2)]
    assert studio.settled()["score"]["confusion"] == confusion


def test_easy_strokes_do_not_flatter_the_score(studio):
    """These teach the model too little, though it gets every one of them right."""
    for i in range(4):
        for value in (1, 2):
            room = ndimage.distance_transform_edt(np.pad(TRUTH[i] == value, 1))[1:-1, 1:-1]
            y, x = np.unravel_index(room.argmax(), room.shape)
            studio.stroke(i, value, [(x + 0.5, y + 0.5)], 1.5)
    score = studio.settled()["score"]["mean_iou"]
    labels = np.array([studio.planes("prediction", i)[0] for i in (4, 5)])
    true = np.mean(
        [((labels == v) & (TRUTH[4:] == v)).sum() / ((labels == v) | (TRUTH[4:] == v)).sum() for v in (1, 2)]
    )
    assert true < 0.8
    assert score < true + 0.1


def test_near_copies_are_never_on_both_sides(serve, tmp_path):
    """Each scene has a class of its own, which a forest could know only from the scene's other frame."""
    order = [0, 1, 2, 0, 1, 2]
    masks = [np.where(TRUTH[i] == 2, 2 + i, TRUTH[i]).astype(np.uint8) for i in order]
    depth = [DEPTH[i] + np.uint16(n) * (DEPTH[i] > 0) for n, i in enumerate(order)]
    score = serve(write_frames(tmp_path / "data", masks, depth)).settled()["score"]
    assert score["lone"] == [2, 3, 4]
    assert [each["iou"] for each in score["classes"][1:]] == [0, 0, 0]


def test_no_number_of_accepted_frames_changes_the_score(runs, project, tmp_path):
    studio = runs.start(write_frames(tmp_path / "many", depth=draw_shapes(21, seed=3)[0]))
    studio.teach(0)
    studio.teach(1)
    studio.trained()
    studio.edit("accept", frame="4")
    model = studio.settled()
    assert (model["score"], model["framesToScore"]) == (None, 1)
    studio.teach(2)
    score = studio.settled()["score"]
    assert score["mean_iou"] > 0.8
    for i in range(21):
        studio.edit("accept", frame=str(i))
    assert studio.settled()["score"] == score
    runs.close()
    with serving(project, tmp_path / "copy") as copy:
        assert copy.settled()["score"] == score


def test_the_frame_with_the_most_doubt_is_offered(serve, tmp_path):
    noise = np.random.default_rng(0).integers(1000, 2600, DEPTH[0].shape, np.uint16)
    studio = serve(write_frames(tmp_path / "frames", depth=[DEPTH[0], DEPTH[0], noise, DEPTH[0]]))
    studio.teach(0)
    assert studio.settled()["leastSure"] == "2"
    studio.stroke(2, 1)
    assert studio.settled()["leastSure"] in ("1", "3")


def test_accepting_keeps_the_paint_and_is_remembered(frames, project):
    with serving(frames, project) as studio:
        studio.teach(0)
        studio.stroke(1, 2, [(3, 3)])
        studio.trained()
        painted = saved_mask(project, 1)
        predicted = studio.planes("prediction", 1)[0]
        studio.edit("accept", frame="1")
        assert np.array_equal(saved_mask(project, 1), np.where(painted == 255, predicted, painted))
        studio.edit("undo")
        assert np.array_equal(saved_mask(project, 1), painted)
        studio.edit("redo")
    with serving(frames, project) as studio:
        assert np.array_equal(studio.workspace.painting("1")[1].own, painted)


def test_a_large_project_learns_from_its_newest_frames_and_every_class():
    pixels = {str(i): {1: 5} | ({2: 1} if i == 51 else {}) for i in range(100)}
    chosen = frames_to_learn(pixels, {str(i): i % 90 for i in range(100)})
    assert len(chosen) == 17
    assert {"51", "89", "82", "0"} <= set(chosen)


def train_fully(studio):
    studio.edit("train")
    return studio.wait_for(lambda state: state["fullModel"]["stage"] != "training")["fullModel"]


@pytest.mark.filterwarnings("error::gpuforest.core.errors.InputWarning")
def test_the_full_model_is_what_its_commands_say(tmp_path, frames, command):
    project = tmp_path / "my 'best' project"
    with serving(frames, project) as studio:
        studio.teach(0)
        studio.edit("add class", name="never painted")
        full = train_fully(studio)
    path = project / "model.gpuforest"
    assert shlex.split(full["label"]) == ["gpuforest", "label", str(path), "realsense", "--view"]
    assert (gf.load(path).predict(DEPTH[1]) == TRUTH[1]).mean() > 0.9
    made = path.read_bytes()
    path.unlink()
    assert command(*shlex.split(full["train"])[1:]).code == 0
    assert path.read_bytes() == made


def test_the_full_model_replaces_only_a_model(studio, project):
    studio.teach(0)
    assert [train_fully(studio)["stage"] for _ in range(2)] == ["done", "done"]
    (project / "model.gpuforest").write_text("notes")
    assert "move it away" in train_fully(studio)["problem"]
    assert (project / "model.gpuforest").read_text() == "notes"
