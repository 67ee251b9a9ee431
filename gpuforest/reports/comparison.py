"""Several methods on one split and one sample budget: their scores, and what those cost in time."""

import io
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import islice
from typing import Any

import numpy as np

from gpuforest.backends import select_backend
from gpuforest.backends.base import Backend
from gpuforest.core import checks
from gpuforest.core.arrays import Array
from gpuforest.core.errors import InputError
from gpuforest.core.progress import stage
from gpuforest.core.tables import format_table, html_lines, html_table
from gpuforest.data.dataset import Dataset, nothing_labelled
from gpuforest.data.splits import training_split
from gpuforest.models.classifier import Classifier
from gpuforest.models.evaluation.metrics import confusion_matrix, frame_counts, mean_iou_interval, mean_scores
from gpuforest.models.evaluation.scoring import known_frames, warn_if_trained_on
from gpuforest.models.methods.forest import RandomForest
from gpuforest.models.registry import CLASSIFIERS, estimator_class
from gpuforest.training.training_set import FEWEST_PIXELS, TREE_SAMPLES

_HELD_OUT = 0.25
_SCORED_PIXELS = 300_000  # shared among a side's frames
_SCORED_TRAINING_FRAMES = 200
_TIMED_FRAMES = 9
_TIMED_SECONDS = 2.0


@dataclass(frozen=True)
class Entry:
    method: str
    mean_iou: float
    mean_iou_interval: tuple[float, float]  # 95%, from resampling the held-out frames
    mean_class_accuracy: float
    training_error: float  # the share of pixels that are wrong
    held_out_error: float
    training_seconds: float
    labelling_ms: float  # the median for a frame


@dataclass(frozen=True)
class Comparison:
    entries: list[Entry]
    training_frames: int
    held_out_frames: int
    pixels: int  # samples from each frame
    device: str

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def _rows(self) -> list[list[str]]:
        headings = (
            "method,mean IoU,95% interval,class accuracy,training error,held-out error,training s,ms a frame"
        )
        rows = [
            [
                e.method,
                f"{e.mean_iou:.4f}",
                "{:.3f} to {:.3f}".format(*e.mean_iou_interval),
                f"{e.mean_class_accuracy:.4f}",
                f"{e.training_error:.2%}",
                f"{e.held_out_error:.2%}",
                f"{e.training_seconds:.1f}",
                f"{e.labelling_ms:.1f}",
            ]
            for e in self.entries
        ]
        return [headings.split(","), *rows]

    def _heading(self) -> str:
        split = f"{self.training_frames:,} frames to train, {self.held_out_frames:,} held out"
        return f"{split}, {self.pixels:,} samples a frame; {self.device}"

    def __str__(self) -> str:
        return f"{self._heading()}\n\n{format_table(self._rows())}"

    def _repr_html_(self) -> str:
        return html_lines("Methods compared", self._heading()) + html_table(self._rows())

    def plot(self, file_format: str = "png") -> bytes:
        """Mean IoU and its interval, against training time and labelling time."""
        from matplotlib.figure import Figure

        figure = Figure((10, 4.2), layout="constrained")
        buffer = io.BytesIO()
        panels = figure.subplots(1, 2, sharey=True)
        for entry, marker in zip(self.entries, "os^Dv*PX" * len(self.entries), strict=False):
            for panel, cost in zip(panels, (entry.training_seconds, entry.labelling_ms), strict=True):
                (point,) = panel.plot(cost, entry.mean_iou, marker, markersize=8, label=entry.method)
                panel.vlines(cost, *entry.mean_iou_interval, color=point.get_color())
        for panel, title in zip(panels, ("Training, seconds", "Labelling, ms a frame"), strict=True):
            panel.set(xscale="log", xlabel=title)
            panel.grid(alpha=0.3)
        panels[0].set_ylabel("Held-out mean IoU, with 95% interval")
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right upper")
        figure.savefig(buffer, format=file_format, dpi=110)
        return buffer.getvalue()


def _counts(model: Classifier, data: Dataset, held_out: bool) -> Array:
    """(frames, 3, classes) right, true and predicted pixels, on the same sample for every method."""
    counts = []
    n_seen = 0
    for known in known_frames(model, data):
        wanted = known.thinned(-(-_SCORED_PIXELS // len(data)))
        predicted = known.evidence(model.final_predictor, wanted).argmax(axis=1)
        counts.append(frame_counts(confusion_matrix(known.truth[wanted], predicted, len(model.classes))))
        n_seen += held_out and known.was_trained_on
    if not np.any(counts):
        raise nothing_labelled(data, "score")
    warn_if_trained_on(n_seen, len(data))
    return np.array(counts)


def _labelling_ms(model: Classifier, data: Dataset) -> float:
    seconds: list[float] = []
    for known in islice(known_frames(model, data[:: -(-len(data) // _TIMED_FRAMES)]), _TIMED_FRAMES):
        frame = known.frame
        corners = {name: image[:4, :4] for name, image in frame.images.items()}
        depth = frame.depth[:4, :4]
        camera = frame.camera.cropped(0, 0, depth.shape[1], len(depth))
        model.predict(frame.with_images(corners, depth=depth, camera=camera))  # compiles, the first time
        started = time.perf_counter()
        model.predict(frame)
        seconds.append(time.perf_counter() - started)
        if sum(seconds) > _TIMED_SECONDS:
            break
    return 1000 * float(np.median(seconds))


def _error(counts: Array) -> float:
    return float(1 - counts[:, 0].sum() / counts[:, 1].sum())


def compare(
    data: Dataset,
    test: Dataset | None = None,
    *,
    methods: Sequence[str] | None = None,
    features: str | Sequence[str] | None = None,
    refine: bool = True,
    pixels: int | None = None,
    balanced: bool | None = None,
    random_state: int = 0,
    device: str | Backend = "auto",
    threads: int | None = None,
    progress: bool = False,
) -> Comparison:
    """Train each method with its defaults on `data`, and score it on `test` or on a held-out quarter.

    Times leave out reading the frames and compiling.
    """
    methods = [methods] if isinstance(methods, str) else methods
    names = [checks.choice("a method", name, CLASSIFIERS) for name in dict.fromkeys(methods or CLASSIFIERS)]
    backend = select_backend(device, threads)
    shared: dict[str, Any] = {
        "features": features,
        "refine": refine,
        "balanced": balanced,
        "random_state": random_state,
        "device": backend,
        "threads": threads,
    }
    data, _ = training_split(data)
    if test is None:
        learning, held = RandomForest(**shared).prepare(data).hold_out(_HELD_OUT)
        if held is None:
            raise InputError(
                f"{data.origin} has too few unlike frames to hold any out; give others with `test`"
            )
        data, test = data[np.flatnonzero(learning.in_use)], data[np.flatnonzero(held.in_use)]
    shared["pixels"] = max(FEWEST_PIXELS, TREE_SAMPLES // max(len(data), 1)) if pixels is None else pixels
    training = RandomForest(**shared).prepare(data)
    entries = []
    with stage("Comparing", len(names), progress) as advance:
        for name in names:
            model = estimator_class(name)(**shared)
            model.train_on(training.for_warming_up())
            started = time.perf_counter()
            model.train_on(training)
            seconds = time.perf_counter() - started
            unseen = _counts(model, test, held_out=True)
            seen = _counts(model, data[:: -(-len(data) // _SCORED_TRAINING_FRAMES)], held_out=False)
            iou, accuracy = mean_scores(unseen.sum(axis=0))
            scores = float(iou), mean_iou_interval(unseen), float(accuracy), _error(seen), _error(unseen)
            entries.append(Entry(name, *scores, seconds, _labelling_ms(model, test)))
            advance(len(entries))
    return Comparison(entries, len(data), len(test), shared["pixels"], backend.description)
