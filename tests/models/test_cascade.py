import numpy as np
import pytest

import gpuforest as gf
from gpuforest.data.shapes import draw_shapes
from gpuforest.models.methods.cascade import _lead, lowest_bar
from tests.backends.cases import PLAIN


def test_the_bar_worked_by_hand():
    """Class 1 has four pixels of two classes, so each one that is lost costs an eighth."""
    lead, labels = np.array([90, 80, 70, 50, 30, 10]), np.array([0, 0, 1, 1, 1, 1])
    assert [lowest_bar(lead, labels == 1, labels, share) for share in (0, 0.125, 0.3, 0.5)] == [70, 50, 30, 0]


def test_a_lead_is_over_the_other_common_classes_too():
    winner, lead = _lead(np.array([[9, 7, 1], [2, 8, 5], [1, 2, 6]]), np)
    assert (winner.tolist(), lead.tolist()) == ([0, 1, 1], [2, 3, -4])


def test_few_pixels_reach_the_last_stage_and_little_is_lost(shapes, new_shapes, monkeypatch):
    model = gf.Cascade(gf.GradientBoosting(15), pixels=1000, **PLAIN).fit(shapes)
    scores = [each.evaluate(new_shapes).mean_class_accuracy for each in (model, model.last_stage)]
    assert scores[0] > scores[1] - 0.01
    last, asked, depth = model.predictor._last, [], draw_shapes(4, seed=1)[0]
    labels = last.labels
    monkeypatch.setattr(last, "labels", lambda grid: asked.append(grid.chosen) or labels(grid))
    answer, alone = model.predict(depth), model.last_stage.predict(depth)
    assert asked[0].mean() == pytest.approx(1 - model.describe()["first_stage"]["settled_share"], abs=0.15)
    assert asked[0].mean() < 0.5
    assert np.array_equal(answer[asked[0]], alone[asked[0]])


def test_the_last_stage_is_what_it_would_be_alone(shapes):
    given = gf.RandomForest(1, 5, balanced=True)
    model = gf.Cascade(given, pixels=200, random_state=3).fit(shapes)
    alone = gf.RandomForest(1, 5, balanced=True, pixels=200, random_state=3).fit(shapes)
    assert np.array_equal(model.last_stage.grown.trees.nodes, alone.grown.trees.nodes)
    assert model.last_stage.settings == alone.settings
    assert model.last_stage.fitted.smoothing == model.fitted.smoothing
    assert given.pixels is None
