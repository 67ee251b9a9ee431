"""Scoring the objects that a model finds against masks that number the true ones."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuforest.core.arrays import Array
from gpuforest.core.limits import NO_LABEL
from gpuforest.core.tables import format_table, html_table

LEAST_OVERLAP = 0.5  # IoU. Above it, an object can have only one match.


def classes_of(numbers: Array, truth: Array) -> Array:
    """The commonest class number under each object from 1, or NO_LABEL if none of its pixels has one."""
    is_counted = (numbers > 0) & (truth != NO_LABEL)
    pairs = numbers[is_counted] * 256 + truth[is_counted]
    counts = np.bincount(pairs, minlength=256 * (numbers.max() + 1)).reshape(-1, 256)[1:]
    return np.where(counts.any(axis=1), counts.argmax(axis=1), NO_LABEL)


@dataclass
class ObjectCounts:
    n_true: int = 0
    n_reported: int = 0
    n_found: int = 0  # true objects that a reported one matches
    total_iou: float = 0.0  # of the matches

    def add(self, true: Array, reported: Array) -> None:
        """Each holds an object's number, or 0, for the same scored pixels of one frame."""
        true_sizes = np.bincount(true, minlength=1)
        reported_sizes = np.bincount(reported, minlength=1)
        is_both = (true > 0) & (reported > 0)
        pairs, shared = np.unique(true[is_both] * len(reported_sizes) + reported[is_both], return_counts=True)
        of_true, of_reported = np.divmod(pairs, len(reported_sizes))
        ious = shared / (true_sizes[of_true] + reported_sizes[of_reported] - shared)
        matches = ious[ious > LEAST_OVERLAP]
        self.n_true += int(np.count_nonzero(true_sizes[1:]))
        self.n_reported += int(np.count_nonzero(reported_sizes[1:]))
        self.n_found += len(matches)
        self.total_iou += float(matches.sum())

    @classmethod
    def total(cls, parts: Iterable["ObjectCounts"]) -> "ObjectCounts":
        return cls(*map(sum, zip(*(vars(part).values() for part in parts), strict=True)))

    def to_dict(self) -> dict[str, Any]:
        """A share of nothing is None."""

        def share(part: float, whole: float) -> float | None:
            return part / whole if whole else None

        return {
            "true": self.n_true,
            "reported": self.n_reported,
            "found": self.n_found,
            "precision": share(self.n_found, self.n_reported),
            "recall": share(self.n_found, self.n_true),
            "f1": share(2 * self.n_found, self.n_true + self.n_reported),
            "mean_iou": share(self.total_iou, self.n_found),
        }


@dataclass(frozen=True)
class ObjectScores:
    """A true object is found if a reported one of its class overlaps it with an IoU over 0.5."""

    n_frames: int
    classes: dict[str, ObjectCounts]

    def to_dict(self) -> dict[str, Any]:
        classes = [{"name": name} | counts.to_dict() for name, counts in self.classes.items()]
        overall = ObjectCounts.total(self.classes.values()).to_dict()
        return {"frames": self.n_frames} | overall | {"classes": classes}

    def rows(self) -> list[list[str]]:
        """A table's headings, a row for each class, and one for all if there are several."""
        named = list(self.classes.items())
        if len(named) > 1:
            named.append(("All", ObjectCounts.total(self.classes.values())))
        headings = ["Objects", "True", "Reported", "Found", "Precision", "Recall", "F1", "IoU if found"]
        return [headings, *([name, *map(_cell, counts.to_dict().values())] for name, counts in named)]

    def __str__(self) -> str:
        return f"{format_table(self.rows())}\nIn {self.n_frames:,} frames; found means an IoU over 0.5"

    def _repr_html_(self) -> str:
        return html_table(self.rows())


def _cell(value: float | None) -> str:
    if value is None:
        return "–"
    return f"{value:,}" if isinstance(value, int) else f"{value:.3f}"
