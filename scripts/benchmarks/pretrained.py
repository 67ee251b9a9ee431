"""What the pretrained family gives and costs, beside linear classifiers on the same network's maps.

DATA is the folder of public sets that docs/benchmarks.md describes. It needs the `pretrained` extra and
scikit-learn. Every model has its method's defaults, and is scored on the whole of `test`.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from families import open_set
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from timing import hardware

import gpuforest as gf
from gpuforest.core.arrays import Array
from gpuforest.core.limits import NO_LABEL
from gpuforest.features.backbones import keep_maps_of
from gpuforest.models.evaluation.metrics import confusion_matrix
from gpuforest.models.evaluation.scoring import known_frames

Rows = Iterator[tuple[object, ...]]

_PLAIN = {"nyu13": "depth,shape,colour", "membranes": "colour"}
_TIMED_FRAMES = 20


def _spread(data: gf.Dataset, count: int) -> gf.Dataset:
    return data[(2 * np.arange(count) + 1) * len(data) // (2 * count)]


def _maps(model: gf.Model, colour: Array) -> Array:
    assert model.profile.backbone
    return model.profile.backbone.maps_on_host(model.backend, colour).astype(np.float32)


def _stretching(n_cells: int, n_pixels: int) -> Array:
    """(pixels, cells) weights of linear interpolation."""
    places = np.clip((np.arange(n_pixels) + 0.5) * n_cells / n_pixels - 0.5, 0, n_cells - 1)
    return np.maximum(1 - abs(places[:, None] - np.arange(n_cells)), 0).astype(np.float32)


def _linear_scores(model: gf.Model, learn: gf.Dataset, test: gf.Dataset) -> list[str]:
    """Each cell learns the label at its middle, and scores are interpolated. `model` only gives the maps."""
    cells = []
    labels = []
    for known in known_frames(model, learn):
        maps = _maps(model, known.frame.colour)
        sides = zip(maps.shape, known.truth.shape, strict=False)
        middles = known.truth[np.ix_(*((2 * np.arange(n) + 1) * side // (2 * n) for n, side in sides))]
        cells.append(maps[middles != NO_LABEL])
        labels.append(middles[middles != NO_LABEL])
    x, y = np.concatenate(cells), np.concatenate(labels)
    weights = {k: (len(y) / count) ** 0.5 for k, count in zip(*np.unique(y, return_counts=True), strict=True)}
    total_weight = sum(map(weights.__getitem__, y))
    learners = (
        LogisticRegression(C=20 / len(y), max_iter=200),
        RidgeClassifier(0.3 * total_weight, class_weight=weights),
    )
    fitted = [make_pipeline(StandardScaler(), each).fit(x, y) for each in learners]
    n_classes = len(model.classes)
    confusions = np.zeros((len(fitted), n_classes, n_classes), np.int64)
    for known in known_frames(model, test):
        maps = _maps(model, known.frame.colour)
        down, across = map(_stretching, maps.shape[:2], known.truth.shape)
        scored = known.truth != NO_LABEL
        for each, confusion in zip(fitted, confusions, strict=True):
            scores = each.decision_function(maps.reshape(-1, maps.shape[2])).T.astype(np.float32)
            scores = np.stack([-scores, scores]) if scores.ndim == 1 else scores
            best = (down @ scores.reshape(-1, *maps.shape[:2]) @ across.T).argmax(axis=0)
            confusion += confusion_matrix(known.truth[scored], each.classes_[best[scored]], n_classes)
    return [f"{gf.Report(list(model.classes.names), each, len(test)).mean_iou:.3f}" for each in confusions]


def _timed(work: Callable[..., Any], *args: Any) -> tuple[Any, float]:
    started = time.perf_counter()
    return work(*args), time.perf_counter() - started


def whole(data: Path) -> Rows:
    """All of nyu13. Run first, its times include loading the network and running it on every frame."""
    learn, test = open_set(data, "nyu13")
    model, training_s = _timed(gf.GradientBoosting(features=f"{_PLAIN['nyu13']},dinov2").fit, learn)
    report, scoring_s = _timed(model.evaluate, test)
    yield "frames", "s to train", "s to score", "pixel accuracy", "mean IoU"
    yield (
        len(learn),
        f"{training_s:.0f}",
        f"{scoring_s:.0f}",
        f"{report.pixel_accuracy:.3f}",
        f"{report.mean_iou:.3f}",
    )

    # Mirrored frames are new to the network. Labelling then finds their maps kept, and so is our share alone.
    frames = [known.frame for known in known_frames(model, _spread(test, _TIMED_FRAMES).mirrored())]
    label = model.labeller(frames[0].camera, rotate=0)
    times = [(_timed(_maps, model, each.colour)[1], _timed(label, each.given)[1]) for each in frames]
    yield "ms a frame for the network", "for the rest"
    yield tuple(f"{1000 * each:.0f}" for each in np.median(times, axis=0))


def few(data: Path) -> Rows:
    """Evenly spaced frames of nyu13."""
    learn, test = open_set(data, "nyu13")
    yield "frames", "boosting", "logistic regression", "ridge with class weights"
    for count in 5, 20, 200:
        some = _spread(learn, count)
        model = gf.GradientBoosting(features=f"{_PLAIN['nyu13']},dinov2").fit(some)
        yield count, f"{model.evaluate(test).mean_iou:.3f}", *_linear_scores(model, some, test)


def added(data: Path) -> Rows:
    """Each method with the family and without, on the sets that have pictures."""
    yield "set", "frames", "method", "without", "with", "logistic regression", "ridge with class weights"
    for name, kinds in ("membranes", (gf.GradientBoosting, gf.RandomForest)), ("nyu13", (gf.RandomForest,)):
        learn, test = open_set(data, name)
        learn = _spread(learn, 20)
        for kind in kinds:
            models = [kind(features=_PLAIN[name] + more).fit(learn) for more in ("", ",dinov2")]
            scores = [f"{each.evaluate(test).mean_iou:.3f}" for each in models]
            linear = _linear_scores(models[1], learn, test) if kind is gf.GradientBoosting else []
            yield name, len(learn), kind.method, *scores, *linear


PARTS = {each.__name__: each for each in (whole, few, added)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    args = parser.parse_args()
    print(hardware())
    keep_maps_of(2000)
    for name in args.only:
        print(f"\n{PARTS[name].__doc__}")
        for row in PARTS[name](args.data):
            print("|", " | ".join(map(str, row)), "|", flush=True)


if __name__ == "__main__":
    main()
