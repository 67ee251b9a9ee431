"""Scores of a labelling against the truth, and what averaging members does for them.

Members with squared error σ² and error correlation c leave c·σ² + (1 − c)·σ²/k when k are averaged.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from gpuforest.core.arrays import Array
from gpuforest.core.tables import format_table, html_lines, html_table

MOST_MEMBERS = 100
_MOST_ROWS = 10


@dataclass(frozen=True)
class EnsembleCurve:
    """Errors are squared distances between the probabilities and the truth, on a sample of pixels."""

    sizes: list[int]
    errors: list[float]  # of the mean of the first k members
    predicted: list[float]
    wrong_shares: list[float]  # of pixels whose likeliest class is wrong
    correlation: float
    member_error: float

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        rows = [["members", "wrong pixels", "squared error", "c·σ² + (1 − c)·σ²/k"]]
        last = len(self.sizes)
        for k in range(1, last + 1):
            if last <= _MOST_ROWS or k & (k - 1) == 0 or k == last:
                scores = self.errors[k - 1], self.predicted[k - 1]
                rows.append([str(k), f"{self.wrong_shares[k - 1]:.2%}", *(f"{x:.4f}" for x in scores)])
        heading = (
            f"One member's squared error σ² = {self.member_error:.4f}; correlation c = {self.correlation:.3f}"
        )
        return f"{heading}\n{format_table(rows, 0)}"


class MemberErrors:
    """Adds up the products of members' errors, a batch of pixels at a time."""

    def __init__(self, n_members: int) -> None:
        self._products = np.zeros((n_members, n_members))
        self._wrong = np.zeros(n_members)
        self._n_pixels = 0

    def add(self, proba: Sequence[Array], truth: Array) -> None:
        """From each member's (pixels, classes) probabilities."""
        errors = np.stack(proba)
        self._wrong += (errors.cumsum(axis=0).argmax(axis=2) != truth).sum(axis=1)
        errors[:, np.arange(len(truth)), truth] -= 1
        self._products += np.tensordot(errors, errors, ((1, 2), (1, 2)))
        self._n_pixels += len(truth)

    def curve(self) -> EnsembleCurve:
        products = self._products / self._n_pixels
        k = np.arange(len(self._wrong)) + 1
        variance = float(np.trace(products) / len(k))
        covariance = float((products.sum() - np.trace(products)) / (len(k) * (len(k) - 1)))
        return EnsembleCurve(
            k.tolist(),
            (products.cumsum(axis=0).cumsum(axis=1).diagonal() / k**2).tolist(),
            (covariance + (variance - covariance) / k).tolist(),
            (self._wrong / self._n_pixels).tolist(),
            covariance / variance if variance else 1.0,
            variance,
        )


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
