import numpy as np
import pytest

import gpuforest as gf
from gpuforest.data.shapes import FOCAL_PX, draw_shapes
from gpuforest.models.evaluation.importances import split_gains
from tests.backends.cases import PLAIN

DEPTH, LABELS = draw_shapes(6)
NOISE = np.random.default_rng(0).integers(0, 256, DEPTH.shape, np.uint8)


def test_a_splits_gain_is_the_fall_in_gini_impurity():
    depth = np.array([[1000] * 30 + [3000] * 10], np.uint16)
    model = gf.RandomForest(1, 1, bootstrap="none", smoothing=1e-3, balanced=False, **PLAIN)
    trees = model.fit(depth, depth > 2000, focal=5).grown.trees
    left, right = trees.values[1:] / 32767
    assert abs(left - right).min() > 0.99
    assert split_gains(trees)[1] / 32767**2 == pytest.approx([1 - 0.75**2 - 0.25**2], abs=0.01)


@pytest.mark.parametrize("kind", [gf.RandomForest, gf.GradientBoosting, gf.AdaBoost, gf.Cascade])
def test_the_plane_that_holds_the_answer_matters_most(kind):
    planes = {"answer": (NOISE > 128) * np.uint8(9), "noise": NOISE[::-1, ::-1]}
    model = kind(features="depth,answer,noise", pixels=500).fit(
        DEPTH, NOISE > 128, focal=FOCAL_PX, planes=planes
    )
    assert model.importances.planes == ("depth", "answer", "noise")
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert model.feature_importances_[1, :2].sum() > 0.9


def test_a_combination_shares_importance_among_its_members(forest, plain_forest):
    both = gf.combine([forest, plain_forest]).feature_importances_.sum(axis=1)
    assert both[1:] == pytest.approx(forest.feature_importances_.sum(axis=1)[1:] / 2)


def test_a_model_with_no_trees_has_none():
    model = gf.NearestNeighbours(pixels=50).fit(DEPTH, LABELS, focal=FOCAL_PX)
    assert model.importances is None
    assert not hasattr(model, "feature_importances_")


def test_inspect_gives_them(command, forest, forest_file):
    assert "shape/plane_height" in command("inspect", forest_file).out
    planes = command("inspect", forest_file, "--json").json["importances"]["planes"]
    assert np.array([*planes.values()]) == pytest.approx(forest.feature_importances_, abs=1e-4)
