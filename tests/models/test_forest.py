import copy
import pickle

import numpy as np
import pytest

import gpuforest as gf
from gpuforest.data.shapes import FOCAL_PX, draw_shapes
from gpuforest.models.registry import CLASSIFIERS, estimator_class
from tests.backends.cases import file_bytes


@pytest.mark.parametrize("method", CLASSIFIERS)
def test_every_method_learns_and_survives_its_file(method, shapes, new_shapes, tmp_path):
    model, depth = estimator_class(method)(pixels=500).fit(shapes), draw_shapes(2, seed=1)[0]
    assert model.evaluate(new_shapes).mean_iou > (0.55 if method in ("knn", "naive-bayes") else 0.75)
    model.save(tmp_path / "model")
    loaded = gf.load(tmp_path / "model")
    assert (type(loaded), loaded.describe(), str(loaded)) == (type(model), model.describe(), str(model))
    assert file_bytes(loaded) == file_bytes(model)
    labels, proba = loaded.predict(depth), loaded.predict_proba(depth)
    assert (labels.dtype, proba.dtype) == (np.uint8, np.float32)
    assert np.array_equal(labels, model.predict(depth))
    assert np.array_equal(labels, np.where(depth > 0, proba.argmax(axis=-1), 255))
    assert proba.sum(axis=-1) == pytest.approx((depth > 0).astype(float), abs=1e-5)
    assert (loaded.predict(np.zeros((2, 3, 4), np.uint16), 5) == 255).all()


def test_half_the_resolution_with_half_the_focal_length():
    model = gf.RandomForest(3, pixels=2000).fit(gf.Dataset.from_arrays(*draw_shapes(16, 0, 480, 640), 640))
    full, half = (
        model.evaluate(gf.Dataset.from_arrays(*draw_shapes(6, 1, 3 * width // 4, width), width)).mean_iou
        for width in (640, 320)
    )
    assert full > 0.8
    assert half == pytest.approx(full, abs=0.02)


def test_the_seed_decides_the_model(shapes):
    files = [
        file_bytes(gf.RandomForest(1, 4, pixels=100, random_state=seed).fit(shapes)) for seed in (1, 1, 2)
    ]
    assert files[0] == files[1] != files[2]


def test_limits_on_depth_leaves_and_leaf_size(shapes):
    def grown(**limits):
        return gf.RandomForest(1, pixels=500, bootstrap="none", **limits).fit(shapes)

    assert grown(max_depth=1).describe()["nodes"] == 3
    assert grown(max_depth=5).describe()["depth"] == 5
    assert grown(max_leaf_nodes=21).describe()["nodes"] == 41
    model = grown(min_samples_leaf=150)
    training = model.prepare(shapes)
    frames = training.place_frames()
    samples = training.draw(frames, training.quota(0), 1, 0)
    sizes = np.bincount(training.find_leaves(frames, samples, model.grown.trees))
    assert 150 <= sizes[sizes > 0].min() < 300


def test_leaves_lean_towards_their_parents():
    """Three pixels of one class and one of the other, with one sample's worth of the parent in each node."""
    data = gf.Dataset.from_arrays(
        np.array([[1000, 1000, 1000, 3000]], np.uint16), np.array([[0, 0, 0, 1]]), 5
    )
    trees = gf.RandomForest(1, 1, bootstrap="none").fit(data).grown.trees
    root = 3.5 / 5
    assert sorted(trees.values[:, 0] / 32767) == pytest.approx([root / 2, root, (3 + root) / 4], abs=1 / 512)


def test_the_out_of_bag_score_is_no_higher_than_that_of_new_frames(forest, new_shapes):
    assert forest.out_of_bag.n_frames < 24
    assert 0.6 < forest.out_of_bag.mean_iou < forest.evaluate(new_shapes).mean_iou + 0.02


@pytest.mark.parametrize("kind", [gf.RandomForest, gf.GradientBoosting, gf.AdaBoost])
def test_weights_decide_between_frames_that_disagree(kind):
    depth, labels = draw_shapes(1)
    data = gf.Dataset.from_arrays([depth[0]] * 2, [labels[0], (labels[0] + 1) % 3], FOCAL_PX)
    for weights, right in (([20, 1], labels), ([np.zeros((60, 80)), 1], (labels + 1) % 3)):
        model = kind(5, 8).fit(data, sample_weight=weights)
        assert (model.predict(depth) == right)[depth > 0].mean() > 0.95


def test_labels_are_the_datasets_own_values():
    depth, labels = draw_shapes(4)
    model = gf.RandomForest(1, 8).fit(gf.Dataset.from_arrays(depth, np.array([3, 40, 254])[labels], FOCAL_PX))
    assert np.unique(model.predict(depth)).tolist() == [3, 40, 254, 255]


@pytest.mark.parametrize(
    ("kind", "settings", "words"),
    [
        (gf.RandomForest, {"n_estimators": 0}, "`n_estimators` is 0"),
        (gf.RandomForest, {"max_depth": 2.5}, "whole number"),
        (gf.RandomForest, {"n_bins": 10}, "multiple of 4"),
        (gf.RandomForest, {"criterion": "mse"}, "entropy, gini"),
        (gf.RandomForest, {"max_offset": "5"}, "with its unit"),
        (gf.RandomForest, {"min_offset": 1, "max_offset": 0.5}, "is above"),
        (gf.RandomForest, {"device": "gpu"}, "auto, cuda"),
        (gf.Bagging, {"n_candidates": 5}, "every feature"),
        (gf.GradientBoosting, {"learning_rate": float("nan")}, "learning_rate"),
        (gf.NaiveBayes, {"smoothing": 0}, "above zero"),
        (gf.Cascade, {"last": "forest"}, "RandomForest()"),
        (gf.BoostedRegressor, {"leaves": "linear"}, "max_depth=1"),
    ],
)
def test_bad_settings_are_named(kind, settings, words):
    with pytest.raises(gf.InputError, match=words):
        kind(**settings)


def test_an_untrained_model_says_so():
    with pytest.raises(gf.InputError, match="call fit first"):
        gf.RandomForest().predict(np.ones((2, 2), np.uint16))


def test_nothing_to_learn_from():
    with pytest.raises(gf.InputError, match="nothing to learn"):
        gf.RandomForest().fit(
            gf.Dataset.from_arrays(np.zeros((2, 4, 4), np.uint16), np.ones((2, 4, 4), int), 5)
        )


def test_a_second_fit_replaces_the_first(forest, shapes):
    model, depth = copy.deepcopy(forest), draw_shapes(1, seed=1)[0]
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict(depth), model.predict(depth))
    model.max_depth = 2
    assert np.array_equal(
        model.fit(shapes).predict(depth), gf.RandomForest(3, 2, pixels=1000).fit(shapes).predict(depth)
    )
