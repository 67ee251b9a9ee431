"""Training beside scikit-learn and LightGBM: `python scripts/benchmarks/peers.py LEARN TEST --focal 525`.

Each contender runs in a process of its own, on all cores. Its time covers reading the frames, features and
training, but not compiling. Its memory is the process's peak when training ends. All are scored on the same
evenly spread tenth of the test pixels. The peers get 1,000 features of 4,000 pixels a frame, at the probe
scales that gpuforest chooses, from its own compiled routine. They need `pip install ".[peers]"`.
"""

import argparse
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
from timing import hardware

import gpuforest as gf
from gpuforest.backends.layout import NO_LABEL, Array, probe_span
from gpuforest.ensembles.learner import Classifier
from gpuforest.evaluation import KnownFrame, known_frames
from gpuforest.metrics import confusion_matrix, format_table
from gpuforest.parallel import usable_cores
from gpuforest.trees.features import draw_fixed_pool
from gpuforest.trees.matrix import frame_responses, response_matrix

Predict = Callable[[KnownFrame, Array], Array]


def sklearn_forest() -> Any:
    from sklearn.ensemble import RandomForestClassifier

    return RandomForestClassifier(
        3, criterion="entropy", max_depth=20, max_features=100, n_jobs=-1, random_state=0
    )


def lightgbm() -> Any:
    from lightgbm import LGBMClassifier

    return LGBMClassifier(
        n_estimators=60, num_leaves=127, learning_rate=0.2, n_jobs=usable_cores(), verbose=-1
    )


CONTENDERS: dict[str, Callable[[], Any]] = {
    "gpuforest forest": lambda: gf.RandomForest(device="cpu"),
    "scikit-learn forest": sklearn_forest,
    "gpuforest gradient-boosting": lambda: gf.GradientBoosting(device="cpu"),
    "LightGBM": lightgbm,
}


def train(model: Any, data: gf.Dataset) -> Predict:
    if isinstance(model, Classifier):
        model.fit(data)
        return lambda known, wanted: known.evidence(model.predictor, wanted).argmax(axis=1)
    training = gf.RandomForest(pixels=4000, balanced=False, device="cpu").prepare(data)
    drawn, pool = training.draw(training.quota(0)), draw_fixed_pool(0, training.scales, 1000)
    model.fit(response_matrix(training.backend, training.place_frames(), drawn.pixels, pool), drawn.labels)

    def predict(known: KnownFrame, wanted: Array) -> Array:
        (y, x), span = np.nonzero(wanted), probe_span(training.scales.reach, known.focal_px)
        return np.asarray(
            model.predict(frame_responses(training.backend, known.frame.depth, y, x, span, pool))
        )

    return predict


def contend(name: str, learn: Path, test: Path, focal: float | None) -> tuple[float, float, float]:
    """Seconds, peak megabytes and mean IoU."""
    data, model = gf.open_dataset(learn, focal), CONTENDERS[name]()
    gf.GradientBoosting(2, 2, pixels=50, device="cpu").fit(data[:2])  # loads the compiled kernels
    started = time.perf_counter()
    predict = train(model, data)
    seconds, peak_mb = (
        time.perf_counter() - started,
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    )
    stump = gf.RandomForest(1, 1, pixels=10, device="cpu").fit(data)  # knows the classes
    confusion = np.zeros((len(stump.classes),) * 2, np.int64)
    for known in known_frames(stump, gf.open_dataset(test, focal)):
        wanted = known.thinned(int((known.truth != NO_LABEL).sum()) // 10)
        confusion += confusion_matrix(known.truth[wanted], predict(known, wanted), len(confusion))
    return seconds, peak_mb, gf.Report(stump.classes.names, confusion, 0).mean_iou


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("learn", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--focal", type=float)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        runs = [
            [pool.submit(contend, name, args.learn, args.test, args.focal).result() for name in CONTENDERS]
            for _ in range(args.repeats)
        ]
    rows = [
        [name, f"{seconds:.1f}", f"{peak_mb:,.0f}", f"{iou:.4f}"]
        for name, (seconds, peak_mb, iou) in zip(CONTENDERS, np.median(runs, axis=0), strict=True)
    ]
    print(f"{hardware()}; medians of {args.repeats}")
    print(format_table([["", "seconds", "peak MB", "mean IoU"], *rows]))


if __name__ == "__main__":
    main()
