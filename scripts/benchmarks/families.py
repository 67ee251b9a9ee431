"""What each family of features gives on public data, and how scikit-image does on pictures.

Times leave out compiling and include reading the frames.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from timing import median_seconds, seconds_of

import gpuforest as gf
from gpuforest.core.arrays import Array
from gpuforest.core.frame import Frame
from gpuforest.core.limits import NO_LABEL
from gpuforest.models.evaluation.metrics import confusion_matrix
from gpuforest.models.evaluation.scoring import known_frames

Rows = Iterator[tuple[str, ...]]

_MODELS = (
    ("tabletop", gf.RandomForest, "depth"),
    ("tabletop", gf.RandomForest, "depth,shape"),
    ("tabletop", gf.GradientBoosting, "depth,shape"),
    ("nyu13", gf.RandomForest, "depth,shape,colour"),
    ("nyu13", gf.GradientBoosting, "depth,shape,colour"),
)
_TIMED_FRAMES = 10
_SKIMAGE_SAMPLES = 100_000


def open_set(data: Path, name: str) -> tuple[gf.Dataset, gf.Dataset]:
    if name == "tabletop":
        return gf.open_dataset(data / name / "learn", 525), gf.open_dataset(data / name / "test", 525)
    return gf.open_dataset(data / name / "train"), gf.open_dataset(data / name / "test")


def _trained(model: Any, learn: gf.Dataset) -> float:
    """Trains it, and returns the seconds."""
    type(model)(2, features=model.features, pixels=50, validation_fraction=0).fit(learn[:: len(learn) // 10])
    return seconds_of(partial(model.fit, learn))


def _scores(report: gf.Report) -> tuple[str, str]:
    return f"{report.pixel_accuracy:.4f}", f"{report.mean_iou:.4f}"


def _score_peer(label: Callable[[Frame], Array], model: gf.Model, test: gf.Dataset) -> gf.Report:
    """As `model.evaluate` would score it. The model only names the classes and the images to read."""
    names = model.classes.names
    confusion = np.zeros((len(names), len(names)), np.int64)
    for known in known_frames(model, test):
        scored = known.truth != NO_LABEL
        confusion += confusion_matrix(known.truth[scored], label(known.frame)[scored], len(names))
    return gf.Report(list(names), confusion, len(test))


def _frame_ms(model: gf.Model, test: gf.Dataset) -> str:
    known = list(known_frames(model, test[:: len(test) // _TIMED_FRAMES]))
    frames = [each.frame.given for each in known]
    label = model.labeller(frames[0].camera)
    (seconds,) = median_seconds([lambda: [*map(label, frames)]], 3)
    return f"{1000 * seconds / len(frames):.1f}"


def families(data: Path) -> Rows:
    yield "set", "method", "features", "s to train", "ms a frame", "pixel accuracy", "mean IoU", "printed IoU"
    for name, kind, features in _MODELS:
        learn, test = open_set(data, name)
        model = kind(features=features)
        seconds = _trained(model, learn)
        printed = f"{model.held_out.mean_iou:.4f}" if model.held_out else "none"
        times = f"{seconds:.1f}", _frame_ms(model, test)
        yield name, model.method, features, *times, *_scores(model.evaluate(test)), printed


def skimage(data: Path) -> Rows:
    """On membranes, each trains and then labels the test frames."""
    from skimage.feature import multiscale_basic_features
    from sklearn.ensemble import RandomForestClassifier

    learn, test = open_set(data, "membranes")
    model = gf.GradientBoosting(features="colour")
    _trained(model, learn)

    def features_of(frame: Frame) -> Array:
        found = multiscale_basic_features(frame.colour[..., 0], sigma_min=1, sigma_max=16)
        return np.asarray(found.reshape(frame.depth.size, -1))

    def train_theirs() -> Callable[[], gf.Report]:
        rng = np.random.default_rng(0)
        rows = []
        truth = []
        for known in known_frames(model, learn):
            chosen = rng.choice(known.truth.size, _SKIMAGE_SAMPLES // len(learn), replace=False)
            rows.append(features_of(known.frame)[chosen])
            truth.append(known.truth.take(chosen))
        forest = RandomForestClassifier(50, max_depth=10, max_samples=0.2, n_jobs=-1, random_state=0)
        forest.fit(np.concatenate(rows), np.concatenate(truth))
        return partial(
            _score_peer, lambda f: forest.predict(features_of(f)).reshape(f.depth.shape), model, test
        )

    yield "learner", "s to train", "s to label and score", "pixel accuracy", "mean IoU"
    trainers: dict[str, Callable[[], Callable[[], gf.Report]]] = {
        "gpuforest": lambda: partial(model.fit(learn).evaluate, test),
        "scikit-image": train_theirs,
    }
    for learner, train in trainers.items():
        started = time.perf_counter()
        score = train()
        trained = time.perf_counter()
        report = score()
        yield learner, f"{trained - started:.1f}", f"{time.perf_counter() - trained:.1f}", *_scores(report)
