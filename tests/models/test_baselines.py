import numpy as np
import pytest
from sklearn.naive_bayes import CategoricalNB

import gpuforest as gf
from gpuforest.data.shapes import FOCAL_PX, draw_shapes
from tests.backends.cases import PLAIN

POOL = {"pool_size": 5, "min_offset": 0.05, "max_offset": 0.5}
(DEPTH,), (LABELS,) = draw_shapes(1)
DATA, VALID = gf.Dataset.from_arrays(DEPTH, LABELS, FOCAL_PX), DEPTH > 0


def test_naive_bayes_matches_scikit_learn_on_the_same_bins():
    model, features = gf.NaiveBayes(**POOL, **PLAIN).fit(DATA), gf.depth_features(DEPTH, FOCAL_PX, **POOL)
    nodes = (model.grown.trees[i : i + 1].nodes for i in range(1, 6))
    edges = [np.sort(each["threshold"][each["child"] != 0]) for each in nodes]
    binned = np.stack(
        [np.searchsorted(e, column) for e, column in zip(edges, features.T, strict=True)], axis=1
    )
    theirs = CategoricalNB(min_categories=[len(e) + 1 for e in edges]).fit(binned, LABELS[VALID])
    assert model.predict_proba(DEPTH)[VALID] == pytest.approx(theirs.predict_proba(binned), abs=3e-3)


def test_the_nearest_neighbour_of_a_training_pixel_is_itself():
    model = gf.NearestNeighbours(n_neighbours=1, pool_size=24).fit(DATA)
    assert np.array_equal(model.predict(DEPTH)[VALID], LABELS[VALID])
    with pytest.raises(gf.InputError, match="no trees"):
        model.labeller(DEPTH.shape, trees=1)


def test_features_for_chosen_pixels():
    every = np.zeros((*DEPTH.shape, 5), np.int16)
    every[VALID] = gf.depth_features(DEPTH, FOCAL_PX, **POOL)
    y, x = (axis[::-7] for axis in np.nonzero(VALID))
    assert np.array_equal(gf.depth_features(DEPTH / 1000, FOCAL_PX, (y, x), **POOL), every[y, x])
    assert np.array_equal(
        gf.depth_features(DEPTH, FOCAL_PX, VALID & (LABELS == 1), **POOL), every[VALID & (LABELS == 1)]
    )
    assert gf.depth_features(DEPTH, FOCAL_PX, ([], [])).shape == (0, 256)


@pytest.mark.parametrize(
    ("pixels", "words"),
    [
        (~VALID, "no depth reading"),
        (([60], [0]), "outside"),
        (([-1], [0]), "outside"),
        (([1, 2], [0]), "differ in length"),
        (VALID[:5], "boolean mask"),
    ],
)
def test_bad_pixels(pixels, words):
    with pytest.raises(gf.InputError, match=words):
        gf.depth_features(DEPTH, FOCAL_PX, pixels)
