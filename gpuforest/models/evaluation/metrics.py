"""Scores of a labelling against the truth."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuforest.core.arrays import Array
from gpuforest.core.tables import format_table, html_lines, html_table
from gpuforest.models.evaluation.diversity import EnsembleCurve

_RESAMPLES = 1000
_WIDEST_MATRIX = 12  # classes; a wider confusion matrix is unreadable as text


def _ratio(above: Array, below: Array) -> Array:
    return np.divide(above, below, out=np.full(above.shape, np.nan), where=below > 0)


def _plain(value: float) -> float | None:
    return None if np.isnan(value) else float(value)


def confusion_matrix(truth: Array, predicted: Array, n_classes: int) -> Array:
    pairs = truth.astype(np.int64) * n_classes + predicted
    return np.bincount(pairs, minlength=n_classes**2).reshape(n_classes, n_classes)


def frame_counts(confusion: Array) -> Array:
    """(3, classes) right, true and predicted pixels: all that accuracy and IoU need."""
    return np.array([np.diag(confusion), confusion.sum(axis=1), confusion.sum(axis=0)])


def mean_scores(counts: Array) -> tuple[Array, Array]:
    """Mean IoU and mean class accuracy, from (..., 3, classes) counts."""
    right, true, predicted = np.moveaxis(counts, -2, 0)
    return np.nanmean(_ratio(right, true + predicted - right), -1), np.nanmean(_ratio(right, true), -1)


def mean_iou_interval(by_frame: Array) -> tuple[float, float]:
    """The middle 95% over resamples of the frames. Pixels repeat one another, so they are never resampled."""
    by_frame = by_frame[by_frame.any(axis=(1, 2))]
    count = len(by_frame)
    times = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), _RESAMPLES)
    low, high = np.quantile(mean_scores(np.tensordot(times.astype(float), by_frame, 1))[0], (0.025, 0.975))
    return float(low), float(high)


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """Scores over pixels that have both depth and a label. `print` it, or take `to_dict`.

    A class with no true pixel has no accuracy, and one that is never predicted either has no IoU.
    Such scores are NaN, and the means leave them out.
    """

    class_names: list[str]
    confusion: Array  # (true class, predicted class) pixel counts
    n_frames: int
    log_loss: float | None = None  # mean of −ln p(true class)
    by_frame: Array | None = None  # (frames, 3, classes) counts of right, true and predicted pixels
    ensemble: EnsembleCurve | None = None

    @property
    def n_pixels(self) -> int:
        return int(self.confusion.sum())

    @property
    def pixel_accuracy(self) -> float:
        return float(np.trace(self.confusion) / self.n_pixels)

    @property
    def class_accuracy(self) -> Array:
        return _ratio(np.diag(self.confusion), self.confusion.sum(axis=1))

    @property
    def mean_class_accuracy(self) -> float:
        return float(np.nanmean(self.class_accuracy))

    @property
    def iou(self) -> Array:
        hits = np.diag(self.confusion)
        return _ratio(hits, self.confusion.sum(axis=0) + self.confusion.sum(axis=1) - hits)

    @property
    def mean_iou(self) -> float:
        return float(np.nanmean(self.iou))

    def to_dict(self) -> dict[str, Any]:
        per_class = zip(
            self.class_names, self.confusion.sum(axis=1), self.class_accuracy, self.iou, strict=True
        )
        return {
            "frames": self.n_frames,
            "pixels": self.n_pixels,
            "pixel_accuracy": self.pixel_accuracy,
            "mean_class_accuracy": self.mean_class_accuracy,
            "mean_iou": self.mean_iou,
            "log_loss": self.log_loss,
            "classes": [
                {"name": name, "pixels": int(pixels), "accuracy": _plain(accuracy), "iou": _plain(iou)}
                for name, pixels, accuracy, iou in per_class
            ],
            "confusion": self.confusion.tolist(),
        } | ({"ensemble": self.ensemble.to_dict()} if self.ensemble else {})

    def summary(self) -> str:
        return (
            f"mean IoU {self.mean_iou:.4f}, mean class accuracy {self.mean_class_accuracy:.4f}, "
            f"pixel accuracy {self.pixel_accuracy:.4f}"
        ) + ("" if self.log_loss is None else f", log loss {self.log_loss:.4f}")

    def __repr__(self) -> str:
        return f"<Report: {self.summary()}>"

    def _heading(self) -> str:
        return f"{self.n_frames:,} frames, {self.n_pixels:,} pixels"

    def _tables(self) -> list[list[list[str]]]:
        """Each class's scores, and the confusion matrix unless it is too wide."""
        rows = [["class", "pixels", "accuracy", "IoU"]]
        for entry in self.to_dict()["classes"]:
            scores = ("-" if entry[key] is None else f"{entry[key]:.4f}" for key in ("accuracy", "iou"))
            rows.append([entry["name"], f"{entry['pixels']:,}", *scores])
        if len(self.class_names) > _WIDEST_MATRIX:
            return [rows]
        counts = zip(self.class_names, self.confusion.tolist(), strict=True)
        matrix = [[name, *(f"{count:,}" for count in row)] for name, row in counts]
        return [rows, [["true \\ predicted", *self.class_names], *matrix]]

    def __str__(self) -> str:
        parts = [f"{self._heading()}\n{self.summary()}", *map(format_table, self._tables())]
        return "\n\n".join(parts + ([str(self.ensemble)] if self.ensemble else []))

    def _repr_html_(self) -> str:
        return html_lines(self._heading(), self.summary()) + "".join(map(html_table, self._tables()))
