"""Every backend shares the host's code, so no identity test would see that code change. These hashes do.

Change one only in a commit that says why the trained bytes had to change.
"""

import hashlib

import numpy as np
import pytest

import gpuforest as gf
from gpuforest.models.registry import CLASSIFIERS
from tests.backends.cases import file_bytes

FOCAL_PX = 64


def scenes(n_frames=16, height=48, width=64):
    """Noisy overlapping boxes of six classes, in whole-number arithmetic that no platform rounds."""
    y, x = np.indices((height, width))
    noise = (y * 7919 + x * 104_729 + np.arange(n_frames)[:, None, None] * 1_299_709) ** 2 % 1009
    depth = 2400 + 3 * x + 2 * y + noise % 23
    labels = np.zeros(depth.shape, np.uint8)
    for frame in range(n_frames):
        for box in range(1, 6):
            number = (frame * 31 + box * 17) ** 2
            inside = (abs(x - number % width) < 4 + 2 * box) & (abs(y - number % 47) < 14 - box)
            depth[frame][inside] = (1900 - 150 * box + number % 200 + box * x + noise[frame] % 23)[inside]
            labels[frame][inside] = box
    labels[noise % 19 == 0] = noise[noise % 19 == 0] % 6
    return np.where(noise % 53 == 0, 0, depth).astype(np.uint16), labels


def classifier(model, n_classes=6):
    depth, labels = scenes()
    return model.fit(gf.Dataset.from_arrays(depth, labels % n_classes, FOCAL_PX))


def regressor(model):
    depth, labels = scenes()
    return model.fit(depth, labels * 0.25 + depth / 4096, FOCAL_PX)


MODELS = {
    "forest": lambda: classifier(gf.RandomForest(2, 20, pixels=2500)),
    "bagging": lambda: classifier(gf.Bagging(2, 20, pixels=600, pool_size=100)),
    "extra-trees": lambda: classifier(gf.ExtraTrees(2, 20, pixels=1000)),
    "adaboost": lambda: classifier(gf.AdaBoost(5, 9, pixels=2000)),
    "gradient-boosting": lambda: classifier(gf.GradientBoosting(5, 12, pixels=2000, validation_fraction=0.2)),
    "two-class boosting": lambda: classifier(gf.GradientBoosting(5, 12, pixels=2000), n_classes=2),
    "cascade": lambda: classifier(gf.Cascade(gf.GradientBoosting(3, 12), pixels=1000)),
    "naive-bayes": lambda: classifier(gf.NaiveBayes(pixels=500)),
    "knn": lambda: classifier(gf.NearestNeighbours(pixels=500)),
    "bagged-regression": lambda: regressor(gf.BaggedRegressor(2, 20, pixels=1000)),
    "l2-boosting": lambda: regressor(gf.BoostedRegressor(5, 12, pixels=2000, validation_fraction=0.2)),
    "linear stumps": lambda: regressor(gf.BoostedRegressor(5, 1, pixels=500, leaves="linear")),
}
HASHES = {
    "forest": "ab5044a6f516620f",
    "bagging": "58b1a60a2b6f0c93",
    "extra-trees": "0fd8ef10fe19551e",
    "adaboost": "c7731ca26033c7ec",
    "gradient-boosting": "7d1602235552e68e",
    "two-class boosting": "786d6c9b2a7015ae",
    "cascade": "f96c1a8013ef8cfd",
    "naive-bayes": "68b344822cbf7852",
    "knn": "07623e085bea75c2",
    "bagged-regression": "e97ac00a5418c65b",
    "l2-boosting": "4558a32bc35f7c35",
    "linear stumps": "7a26764e2162f7a3",
}


def model_hash(name):
    return hashlib.sha256(file_bytes(MODELS[name]())).hexdigest()[:16]


@pytest.mark.parametrize("name", MODELS)
def test_a_deep_model_keeps_its_bytes(name):
    assert model_hash(name) == HASHES[name]


def test_no_method_is_left_out():
    assert set(CLASSIFIERS) <= set(MODELS)
