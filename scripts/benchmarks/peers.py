"""Other libraries' learners, on a matrix of depth features. They need `pip install ".[peers]"`.

Each takes (samples, features) int16, class numbers from 0 with none missing, threads and a device. It gives a
function that grows the model to a number of trees or rounds, and returns its `predict`.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gpuforest.core.arrays import Array

Predict = Callable[[Array], Array]
Grow = Callable[[int], Predict]
Peer = Callable[[Array, Array, int, str], Grow]

DEPTH = 20
SPLIT_SHARE = 0.1  # of the features, that a forest tries at each node
TREE_SHARE = 0.2  # and that a boosted tree may use
LEAVES, RATE, BINS = 127, 0.2, 63


def _sklearn(kind: str, features: Array, labels: Array, threads: int, device: str) -> Grow:
    from sklearn import ensemble

    settings = {"criterion": "entropy", "max_depth": DEPTH, "max_features": SPLIT_SHARE, "random_state": 0}
    model = getattr(ensemble, kind)(n_jobs=threads, warm_start=True, **settings)
    return lambda size: model.set_params(n_estimators=size).fit(features, labels).predict


sklearn_forest = partial(_sklearn, "RandomForestClassifier")
sklearn_extra_trees = partial(_sklearn, "ExtraTreesClassifier")


def ydf_forest(features: Array, labels: Array, threads: int, device: str) -> Grow:
    import ydf

    def grow(size: int) -> Predict:
        model = ydf.RandomForestLearner(
            label="label",
            num_trees=size,
            max_depth=DEPTH + 1,  # it counts the leaves' level
            min_examples=2,
            num_candidate_attributes_ratio=SPLIT_SHARE,
            winner_take_all=False,
            compute_oob_performances=False,
            sorting_strategy="IN_NODE",
            num_threads=threads,
        ).train({"features": features, "label": labels.astype(np.int32)}, verbose=0)
        classes = np.array(model.label_classes(), int)
        return lambda rows: classes[_likeliest(model.predict({"features": rows}, num_threads=threads))]

    return grow


def _likeliest(proba: Array) -> Array:
    """With two classes, libraries give only the second's probability."""
    return np.asarray(proba.argmax(axis=1) if proba.ndim == 2 else proba > 0.5, int)


def lightgbm(features: Array, labels: Array, threads: int, device: str) -> Grow:
    import lightgbm as lgb

    n_classes = int(labels.max()) + 1
    settings: dict[str, Any] = {
        **({"objective": "multiclass", "num_class": n_classes} if n_classes > 2 else {"objective": "binary"}),
        "num_leaves": LEAVES,
        "learning_rate": RATE,
        "max_bin": BINS,
        "feature_fraction": TREE_SHARE,
        "lambda_l2": 1.0,  # with none, it diverges on many classes
        "num_threads": threads,
        "verbose": -1,
    }
    booster = lgb.Booster(settings, lgb.Dataset(features, labels, params=settings))

    def grow(size: int) -> Predict:
        for _ in range(booster.current_iteration(), size):
            booster.update()
        return lambda rows: _likeliest(np.asarray(booster.predict(rows, num_threads=threads)))

    return grow


def xgboost(features: Array, labels: Array, threads: int, device: str) -> Grow:
    import xgboost as xgb

    n_classes = int(labels.max()) + 1
    many = {"objective": "multi:softprob", "num_class": n_classes}
    settings: dict[str, Any] = {
        **(many if n_classes > 2 else {"objective": "binary:logistic"}),
        "grow_policy": "lossguide",
        "max_depth": 0,
        "max_leaves": LEAVES,
        "eta": RATE,
        "max_bin": BINS,
        "colsample_bytree": TREE_SHARE,
        "nthread": threads,
        "device": device,
    }
    matrix = xgb.QuantileDMatrix(features, labels, max_bin=BINS, nthread=threads)
    booster = xgb.Booster(settings, [matrix])

    def grow(size: int) -> Predict:
        for done in range(booster.num_boosted_rounds(), size):
            booster.update(matrix, done)
        return lambda rows: _likeliest(booster.inplace_predict(rows))

    return grow


def cuml_forest(features: Array, labels: Array, threads: int, device: str) -> Grow:
    from cuml.ensemble import RandomForestClassifier

    def grow(size: int) -> Predict:
        model = RandomForestClassifier(
            n_estimators=size, max_depth=DEPTH, max_features=SPLIT_SHARE, split_criterion="entropy"
        ).fit(features.astype(np.float32), labels.astype(np.int32))
        return lambda rows: np.asarray(model.predict(rows.astype(np.float32)), int)

    return grow
