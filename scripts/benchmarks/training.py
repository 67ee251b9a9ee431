"""The training race: each learner grows through several sizes, and is timed and scored at each.

Each run has a process of its own. Reading the frames, which all must do, and compiling are not timed.
"""

import importlib.util
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import peers
from matrices import Matrix
from timing import in_own_process, peak_mb, seconds_of
from workloads import Workload

import gpuforest as gf
from gpuforest.backends.layout import NO_LABEL, Array
from gpuforest.ensembles.training import Training
from gpuforest.evaluation import KnownFrame, known_frames
from gpuforest.metrics import confusion_matrix

N_FEATURES = 1000
_SCORED_PIXELS = 200_000
_LONG_SECONDS = 30  # a run longer than this is not repeated

Label = Callable[[KnownFrame, Array], Array]


@dataclass(frozen=True)
class Contender:
    name: str
    boosts: bool
    sizes: tuple[int, ...]
    device: str
    peer: peers.Peer | None = None  # None is gpuforest
    module: str = "gpuforest"
    continues: bool = False  # whether each size builds on the last


@dataclass(frozen=True)
class Point:
    contender: Contender
    size: int
    features_s: float
    seconds: float  # features included
    peak_mb: float
    mean_iou: float
    label_ms: float  # for a whole frame, features included


def contenders(has_gpu: bool) -> list[Contender]:
    """Those that are installed."""
    trees, rounds = (1, 2, 3, 4, 6, 10), (5, 10, 15, 20, 30, 40, 60)
    boosting = {"boosts": True, "sizes": rounds, "continues": True}
    every = [
        Contender("gpuforest forest", False, trees, "cpu"),
        Contender("scikit-learn forest", False, (2, 4), "cpu", peers.sklearn_forest, "sklearn", True),
        Contender(
            "scikit-learn extra trees", False, (2, 4), "cpu", peers.sklearn_extra_trees, "sklearn", True
        ),
        Contender("YDF forest", False, (2, 4), "cpu", peers.ydf_forest, "ydf"),
        Contender("gpuforest boosting", True, (*rounds, 90), "cpu"),
        Contender("LightGBM", device="cpu", peer=peers.lightgbm, module="lightgbm", **boosting),  # type: ignore[arg-type]
        Contender("XGBoost", device="cpu", peer=peers.xgboost, module="xgboost", **boosting),  # type: ignore[arg-type]
    ]
    if has_gpu:
        every += [
            replace(each, name=f"{each.name}, CUDA", device="cuda")
            for each in every[::2]
            if each.module in ("gpuforest", "xgboost")
        ]
        every.append(Contender("cuML forest", False, (2, 4), "cuda", peers.cuml_forest, "cuml"))
    for each in every:
        if not importlib.util.find_spec(each.module):
            print(f"{each.name} is left out, as {each.module} is not installed", file=sys.stderr)
    return [each for each in every if importlib.util.find_spec(each.module)]


def _grow_ours(contender: Contender, training: Training, size: int) -> Label:
    model = (gf.GradientBoosting if contender.boosts else gf.RandomForest)(size, device=training.backend)
    model.train_on(training)
    return lambda known, wanted: (
        model.predict(known.frame.depth, known.focal_px)
        if wanted.sum() == np.count_nonzero(known.frame.depth)
        else known.evidence(model.predictor, wanted).argmax(axis=1)
    )


def _stages(contender: Contender, training: Training, threads: int) -> Iterator[tuple[float, float, Label]]:
    """For each size: the seconds for features, the seconds in all, and the model."""
    if contender.peer is None:
        for size in contender.sizes:
            started, label = time.perf_counter(), _grow_ours(contender, training, size)
            yield 0, time.perf_counter() - started, label
        return
    started, matrix = time.perf_counter(), Matrix.of(training, N_FEATURES)
    features_s = time.perf_counter() - started
    grow = contender.peer(matrix.features, matrix.labels, threads, contender.device)
    before = time.perf_counter() - started
    for size in contender.sizes:
        started, predict = time.perf_counter(), grow(size)
        seconds = before + time.perf_counter() - started
        before = seconds if contender.continues else before
        yield (
            features_s,
            seconds,
            lambda known, wanted, p=predict: matrix.label(p, known.frame.depth, known.focal_px, wanted),
        )  # type: ignore[misc]


def _run(contender: Contender, workload: Workload, threads: int, is_scored: bool) -> list[Point]:
    importlib.import_module(contender.module)
    settings = {"pixels": workload.pixels, "balanced": workload.balanced, "threads": threads}
    small = (gf.GradientBoosting if contender.boosts else gf.RandomForest)(
        2, 2, device=contender.device, **settings
    )  # type: ignore[arg-type]
    training, test = small.prepare(workload.open(workload.learn)), workload.open(workload.test)
    small.train_on(training.for_warming_up())  # compiles, and learns the classes
    points = []
    for size, (features_s, seconds, label) in zip(
        contender.sizes, _stages(contender, training, threads), strict=True
    ):
        point = Point(contender, size, features_s, seconds, peak_mb(), np.nan, np.nan)
        if is_scored:
            confusion = np.zeros((len(small.classes),) * 2, np.int64)
            for known in known_frames(small, test):
                wanted = known.thinned(
                    min(_SCORED_PIXELS // len(test), int((known.truth != NO_LABEL).sum()) // 2)
                )
                confusion += confusion_matrix(known.truth[wanted], label(known, wanted), len(confusion))
            point = replace(point, mean_iou=gf.Report(small.classes.names, confusion, 0).mean_iou)
        points.append(point)
    frames = list(known_frames(small, test[:3]))
    times = [seconds_of(partial(label, known, known.frame.depth > 0)) for known in frames[: 3 * is_scored]]
    return [*points[:-1], replace(points[-1], label_ms=1000 * float(np.median(times or np.nan)))]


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
