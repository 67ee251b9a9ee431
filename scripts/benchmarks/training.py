"""The training race: each learner grows through several sizes, and is timed and scored at each.

Each run has a process of its own. Reading the frames and making their planes, which all must do, and
compiling are not timed. The peers have no refinement, so all are scored without it.
"""

import importlib.util
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import peers
from matrices import Matrix
from timing import in_own_process, peak_mb, seconds_of
from workloads import Workload

import gpuforest as gf
from gpuforest.core.arrays import Array
from gpuforest.models.evaluation.metrics import confusion_matrix
from gpuforest.models.evaluation.scoring import KnownFrame, known_frames
from gpuforest.models.model import Model
from gpuforest.training.training_set import TrainingSet

LIBRARIES = "sklearn", "ydf", "lightgbm", "xgboost", "cuml"
N_FEATURES = 1000
_SCORED_PIXELS = 200_000
_LONG_SECONDS = 30  # a run longer than this is not repeated

Label = Callable[[KnownFrame, Array | None], Array]  # None is the whole frame


@dataclass(frozen=True)
class Contender:
    name: str
    boosts: bool
    sizes: tuple[int, ...]
    peer: peers.Peer | None = None  # None is gpuforest
    module: str = "gpuforest"
    continues: bool = False  # whether each size builds on the last
    device: str = "cpu"


@dataclass
class Point:
    contender: Contender
    size: int
    features_s: float
    seconds: float  # features included
    peak_mb: float
    mean_iou: float = np.nan
    label_ms: float = np.nan  # for a whole frame, features included


def contenders(libraries: Sequence[str], has_gpu: bool, quick: bool) -> list[Contender]:
    """Ours, and those of `libraries` that are installed."""
    trees, rounds = (1, 2, 3, 4, 6, 10), (5, 10, 15, 20, 30, 40, 60)
    every = [
        Contender("gpuforest forest", False, trees),
        Contender("scikit-learn forest", False, (2, 4), peers.sklearn_forest, "sklearn", True),
        Contender("scikit-learn extra trees", False, (2, 4), peers.sklearn_extra_trees, "sklearn", True),
        Contender("YDF forest", False, (2, 4), peers.ydf_forest, "ydf"),
        Contender("gpuforest boosting", True, (*rounds, 90, 150, 250)),
        Contender("LightGBM", True, rounds, peers.lightgbm, "lightgbm", True),
        Contender("XGBoost", True, rounds, peers.xgboost, "xgboost", True),
    ]
    if has_gpu:
        able = [each for each in every if each.module in ("gpuforest", "xgboost")]
        every += [replace(each, name=f"{each.name}, CUDA", device="cuda") for each in able]
        every.append(Contender("cuML forest", False, (2, 4), peers.cuml_forest, "cuml", device="cuda"))
    every = [each for each in every if each.peer is None or each.module in libraries]
    if quick:
        every = [replace(each, sizes=each.sizes[: 1 if each.peer else 4]) for each in every]
    for each in every:
        if not importlib.util.find_spec(each.module):
            print(f"{each.name} is left out, as {each.module} is not installed", file=sys.stderr)
    return [each for each in every if importlib.util.find_spec(each.module)]


def _learner(contender: Contender, size: int, **settings: Any) -> gf.GradientBoosting | gf.RandomForest:
    kind = gf.GradientBoosting if contender.boosts else gf.RandomForest
    return kind(size, refine=False, validation_fraction=0, **settings)  # as the peers do not score themselves


def _label_ours(model: Model, known: KnownFrame, wanted: Array | None) -> Array:
    if wanted is None:
        return model.predict(known.frame)
    return known.evidence(model.predictor, wanted).argmax(axis=1)


def _label_theirs(matrix: Matrix, predict: peers.Predict, known: KnownFrame, wanted: Array | None) -> Array:
    return matrix.label(predict, known.frame.depth, known.frame.camera.fx, wanted, known.frame.images)


def _stages(
    contender: Contender, training: TrainingSet, threads: int
) -> Iterator[tuple[float, float, Label]]:
    """For each size: the seconds for features, the seconds in all, and the model."""
    if contender.peer is None:
        for size in contender.sizes:
            started, model = time.perf_counter(), _learner(contender, size, device=training.backend)
            model.train_on(training)
            yield 0, time.perf_counter() - started, partial(_label_ours, model)
        return
    started, matrix = time.perf_counter(), Matrix.of(training, N_FEATURES)
    features_s = time.perf_counter() - started
    grow = contender.peer(matrix.features, matrix.labels, threads, contender.device)
    before = time.perf_counter() - started
    for size in contender.sizes:
        started, predict = time.perf_counter(), grow(size)
        seconds = before + time.perf_counter() - started
        before = seconds if contender.continues else before
        yield features_s, seconds, partial(_label_theirs, matrix, predict)


def _mean_iou(label: Label, known: Iterable[KnownFrame], names: Sequence[str], n_pixels: int) -> float:
    confusion = np.zeros((len(names), len(names)), np.int64)
    for frame in known:
        wanted = frame.thinned(n_pixels)
        confusion += confusion_matrix(frame.truth[wanted], label(frame, wanted), len(names))
    return gf.Report(list(names), confusion, 0).mean_iou


def _run(contender: Contender, workload: Workload, threads: int, is_scored: bool) -> list[Point]:
    importlib.import_module(contender.module)
    device = "cpu" if contender.peer else contender.device
    small = _learner(contender, 2, device=device, threads=threads, **workload.settings)
    training, test = small.prepare(workload.open(workload.learn)), workload.open(workload.test)
    small.train_on(training.for_warming_up())  # compiles, and learns the classes
    points, stages = [], _stages(contender, training, threads)
    for size, (features_s, seconds, label) in zip(contender.sizes, stages, strict=True):
        points.append(Point(contender, size, features_s, seconds, peak_mb()))
        if is_scored:
            scored = known_frames(small, test), small.classes.names, _SCORED_PIXELS // len(test)
            points[-1].mean_iou = _mean_iou(label, *scored)
    if is_scored:
        times = [seconds_of(partial(label, known, None)) for known in known_frames(small, test[:3])]
        points[-1].label_ms = 1000 * float(np.median(times))
    return points


def race(entrants: list[Contender], workload: Workload, threads: int, repeats: int) -> list[Point]:
    """Learners take turns. Times and memory are medians; scores are the same in every run."""
    runs: dict[str, list[list[Point]]] = {each.name: [] for each in entrants}
    for _ in range(repeats):
        for each in entrants:
            if not (done := runs[each.name]) or done[0][-1].seconds < _LONG_SECONDS:
                print(f"{workload.name}: {each.name}", file=sys.stderr, flush=True)
                done.append(in_own_process(_run, each, workload, threads, not done))
    points = []
    for same in (same for done in runs.values() for same in zip(*done, strict=True)):
        features_s, seconds, peak = np.median([(p.features_s, p.seconds, p.peak_mb) for p in same], axis=0)
        points.append(replace(same[0], features_s=features_s, seconds=seconds, peak_mb=peak))
    return points
