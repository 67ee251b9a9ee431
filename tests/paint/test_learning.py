import shlex
import threading

import numpy as np
import pytest

import gpuforest as gf
from gpuforest.paint.models import QuickForests, frames_to_learn
from gpuforest.paint.project import MaskSummary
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


def test_the_score_is_of_frames_that_were_held_out(studio):
    studio.teach(0)
    studio.teach(1)
    model = studio.settled()
    assert (model["score"], model["framesToScore"]) == (None, 1)
    studio.edit("accept", frame="4")
    assert studio.settled()["score"] is None
    studio.teach(2)
    score = studio.settled()["score"]
    assert score["frames"] == 3
    assert score["pixels"] == sum((studio.planes("mask", i) != 255).sum() for i in range(3))
    assert score["mean_iou"] > 0.8
    # Any forest learns its own frames by heart. One that never saw this frame cannot know its class.
    studio.stroke(3, studio.edit("add class")["value"], radius=6)
    assert studio.settled()["score"]["classes"][2]["iou"] == 0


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
        assert studio.trained()["framesToScore"] == 1
        studio.edit("redo")
    with serving(frames, project) as studio:
        assert studio.trained()["framesToScore"] == 2


def test_a_large_project_learns_from_its_newest_frames_and_every_class():
    painted = {str(i): MaskSummary({1: 5} | ({2: 1} if i == 51 else {}), False, i % 90) for i in range(100)}
    chosen = frames_to_learn(painted)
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
