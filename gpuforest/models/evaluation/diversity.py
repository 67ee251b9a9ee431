"""What averaging gains: error against the number of members, and how alike the members' errors are.

Members with squared error σ² and error correlation c leave c·σ² + (1 − c)·σ²/k when k are averaged.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from gpuforest.core.arrays import Array
from gpuforest.core.tables import format_table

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
