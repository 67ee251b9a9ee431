"""What each family of features gives on public data, and how a U-Net and scikit-image do on the same.

DATA is the folder of public sets that docs/benchmarks.md describes. Times leave out compiling and include
reading the frames, except the U-Net's, which gets all of its time for learning.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from timing import hardware, median_seconds, seconds_of

import gpuforest as gf
from gpuforest.core.arrays import Array
from gpuforest.core.frame import Frame
from gpuforest.core.limits import NO_LABEL
from gpuforest.core.parallel import usable_cores
from gpuforest.models.evaluation.metrics import confusion_matrix
from gpuforest.models.evaluation.scoring import known_frames

Rows = Iterator[tuple[object, ...]]

_ALL = "depth,shape,colour"
_TIMED_FRAMES = 10
_SKIMAGE_SAMPLES = 100_000
_NYU: dict[str, Any] = {"features": _ALL, "max_depth": 10, "validation_fraction": 0}
_AUGMENTED = {("nyu13", 240): gf.Augmentation(4, mirror=True)}
#: What `train` is given for a budget of 30 s or of 4 minutes, on two cores.
RECIPES: dict[tuple[str, int], dict[str, Any]] = {
    ("tabletop", 30): {},
    ("tabletop", 240): {},
    ("nyu13", 30): {"n_estimators": 40, "pixels": 500, "learning_rate": 0.4} | _NYU,
    ("nyu13", 240): {"n_estimators": 160, "pixels": 300, "learning_rate": 0.2, "subsample": 0.06} | _NYU,
}


def open_set(data: Path, name: str) -> tuple[gf.Dataset, gf.Dataset]:
    if name == "tabletop":
        return gf.open_dataset(data / name / "learn", 525), gf.open_dataset(data / name / "test", 525)
    return gf.open_dataset(data / name / "train"), gf.open_dataset(data / name / "test")


def _trained(model: Any, learn: gf.Dataset, augment: gf.Augmentation | bool = False) -> float:
    """Trains it, and returns the seconds."""
    type(model)(2, features=model.features, pixels=50).fit(learn[:: len(learn) // 10])
    return seconds_of(partial(model.fit, learn, augment=augment))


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


def _refined(model: gf.Model, refine: bool) -> gf.Model:
    """The same trees, as if they had been trained with this `refine`."""
    return model._holding(replace(model.fitted, settings=replace(model.fitted.settings, refine=refine)))


def _frame_ms(model: gf.Model, test: gf.Dataset) -> str:
    known = list(known_frames(model, test[:: len(test) // _TIMED_FRAMES]))
    label = model.labeller(known[0].frame.depth.shape, known[0].frame.camera.fx)
    frames = [each.frame for each in known]
    (seconds,) = median_seconds([lambda: [label(f.depth, planes=f.images) for f in frames]], 5)
    return f"{1000 * seconds / len(frames):.1f}"


def families(data: Path, name: str) -> Rows:
    learn, test = open_set(data, name)
    yield "method", "features", "refined", "s to train", "ms a frame", "pixel accuracy", "mean IoU"
    for kind in (gf.RandomForest, gf.GradientBoosting)[name == "nyu13" :]:
        for features in ("depth", "depth,shape", _ALL)[: 2 + (name == "nyu13")]:
            model = kind(features=features)
            seconds = _trained(model, learn)
            for refine in (False, True):
                variant = _refined(model, refine)
                scores = _scores(variant.evaluate(test))
                yield model.method, features, refine, f"{seconds:.1f}", _frame_ms(variant, test), *scores


def unet(data: Path, name: str) -> Rows:
    import unet

    learn, test = open_set(data, name)
    yield "learner", "budget s", "s taken", "pixel accuracy", "mean IoU"
    for budget_s in (30, 240):
        model = gf.GradientBoosting(**RECIPES[name, budget_s])
        seconds = _trained(model, learn, _AUGMENTED.get((name, budget_s), False))
        yield repr(model), budget_s, f"{seconds:.0f}", *_scores(model.evaluate(test))
        label = unet.train(list(known_frames(model, learn)), len(model.classes), budget_s, usable_cores())
        yield "U-Net", budget_s, budget_s, *_scores(_score_peer(label, model, test))


def skimage(data: Path, name: str) -> Rows:
    """Both train and then label the test frames, three times in turns."""
    from skimage.feature import multiscale_basic_features
    from sklearn.ensemble import RandomForestClassifier

    learn, test = open_set(data, name)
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
    for learner, train in [*trainers.items()] * 3:
        started = time.perf_counter()
        score = train()
        trained = time.perf_counter()
        report = score()
        yield learner, f"{trained - started:.1f}", f"{time.perf_counter() - trained:.1f}", *_scores(report)


if __name__ == "__main__":
    tables = {table.__name__: table for table in (families, unet, skimage)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("name", choices=["tabletop", "nyu13", "membranes"])
    args = parser.parse_args()
    print(hardware())
    for row in tables[args.table](args.data, args.name):
        print(*row, sep="\t", flush=True)
