import math

import numpy as np
import pytest
from sklearn.ensemble import AdaBoostClassifier, GradientBoostingRegressor
from sklearn.tree import DecisionTreeClassifier

import gpuforest as gf
from gpuforest.data.shapes import FOCAL_PX, draw_shapes
from gpuforest.training.boosting import EarlyStopping
from gpuforest.training.objectives import tree_weight
from tests.backends.cases import PLAIN

# With more bins than samples, every threshold is tried, as scikit-learn tries them.
EXACT = {"pool_size": 6, "n_candidates": 6, "n_bins": 128, "screening": False, "subsample": 1.0}
POOL = {"min_offset": 0.02, "max_offset": 0.3}
RANDOM = np.random.default_rng(0)
DEPTH = RANDOM.integers(900, 1100, (10, 12)).astype(np.uint16)
FEATURES = gf.depth_features(DEPTH, 10, pool_size=6, **POOL)


def test_adaboosts_say_worked_by_hand():
    """One of five is wrong, among three classes: the weight is ln 4 + ln 2. Chance gets none."""
    assert tree_weight(4, 1, 3, 1.0) == pytest.approx(math.log(8))
    assert tree_weight(2, 2, 2, 1.0) == 0


def test_adaboost_matches_scikit_learn():
    labels, weights = np.random.default_rng(1).integers(0, 3, DEPTH.shape), RANDOM.uniform(1, 2, DEPTH.shape)
    weights = np.rint(64 * weights / weights.mean())  # uneven, so that no splits tie
    ours = gf.AdaBoost(6, 1, **EXACT, **POOL).fit(
        gf.Dataset.from_arrays(DEPTH, labels, 10), sample_weight=[weights]
    )
    theirs = AdaBoostClassifier(DecisionTreeClassifier(max_depth=1), n_estimators=6)
    theirs.fit(FEATURES, labels.ravel(), weights.ravel())
    assert ours.tree_weights == pytest.approx(theirs.estimator_weights_, abs=1e-3)
    assert np.array_equal(ours.predict(DEPTH).ravel(), theirs.predict(FEATURES))


def test_l2_boosts_residuals_worked_by_hand():
    """The mean is 3, and each round takes half of what is left of the residuals −2, −2, −2 and 6."""
    depth, targets = np.array([[1000, 1000, 1000, 3000]], np.uint16), np.array([[1.0, 1, 1, 9]])
    for rounds, left in ((1, 0.5), (2, 0.25), (3, 0.125)):
        model = gf.BoostedRegressor(rounds, 1, learning_rate=0.5, min_samples_leaf=1).fit(depth, targets, 5)
        assert (targets - model.predict(depth))[0] == pytest.approx(
            left * np.array([-2, -2, -2, 6]), abs=1e-3
        )


def test_l2_boost_matches_scikit_learn():
    targets = np.random.default_rng(2).normal(5, 2, DEPTH.shape)
    ours = gf.BoostedRegressor(8, 2, learning_rate=0.3, min_samples_leaf=4, **EXACT, **POOL).fit(
        DEPTH, targets, 10
    )
    theirs = GradientBoostingRegressor(n_estimators=8, max_depth=2, learning_rate=0.3, min_samples_leaf=4)
    assert ours.predict(DEPTH).ravel() == pytest.approx(
        theirs.fit(FEATURES, targets.ravel()).predict(FEATURES), abs=3e-3
    )


def test_a_boosted_stump_worked_by_hand():
    """The prior with one more of each class is 4 to 2, so p = 2/3, and each hessian is 2/9."""
    depth = np.array([[1000, 1000, 1000, 3000]], np.uint16)
    model = gf.GradientBoosting(1, 1, learning_rate=0.5, l2_regularization=0, min_samples_leaf=1)
    proba = model.fit(gf.Dataset.from_arrays(depth, np.array([[0, 0, 0, 1]]), 5)).predict_proba(depth)[0]
    steps = np.array([(1 / 3) / (2 / 9)] * 3 + [-(2 / 3) / (2 / 9)])
    assert np.log(proba[:, 0] / proba[:, 1]) == pytest.approx(math.log(2) + 2 * 0.5 * steps, abs=2e-3)


def test_boosting_beats_a_forest(plain_forest, shapes, new_shapes):
    boosted = gf.GradientBoosting(pixels=1000, **PLAIN).fit(shapes)
    assert boosted.evaluate(new_shapes).mean_iou > plain_forest.evaluate(new_shapes).mean_iou + 0.02


def test_boosting_stops_early_on_noise():
    depth, _ = draw_shapes(10)
    data = gf.Dataset.from_arrays(depth, np.random.default_rng(3).random(depth.shape) < 0.2, FOCAL_PX)
    stopped, full = (
        gf.GradientBoosting(25, pixels=200, balanced=False, patience=4, validation_fraction=f).fit(data)
        for f in (0.2, 0)
    )
    assert (stopped.describe()["trees"] < 5, stopped.describe()["held_out_frames"]) == (True, 2)
    assert full.describe()["trees"] == 25


def test_stopping_waits_while_either_score_falls():
    stopper, scores = EarlyStopping(2), [(1, 1), (0.5, 0.9), (0.6, 0.8), (0.7, 0.8), (0.8, 0.9)]
    assert [stopper.should_stop(*each) for each in scores] == [False] * 4 + [True]
    assert stopper.best_round == 3


@pytest.mark.parametrize(("features", "max_depth"), [("depth", 11), ("depth,colour", 9)])
def test_many_frames_of_colour_have_defaults_of_their_own(features, max_depth):
    depth = RANDOM.integers(900, 3000, (340, 4, 5)).astype(np.uint16)
    data = gf.Dataset.from_arrays(depth, depth % 16, 5, colour=(depth // 12).astype(np.uint8))
    model = gf.GradientBoosting(2, features=features, patience=1).fit(data)
    assert (model.describe()["held_out_frames"], model.describe()["depth"]) == (40, max_depth)
    assert model.settings["max_depth"] is None
