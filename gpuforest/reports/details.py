"""What a report shows beyond the scores, gathered frame by frame: calibration, and the worst frames."""

from dataclasses import dataclass

import numpy as np

from gpuforest.core.arrays import Array
from gpuforest.models.evaluation.scoring import KnownFrame, ScoredFrame

N_BINS = 10
N_WORST = 6


@dataclass(frozen=True)
class Miss:
    known: KnownFrame
    wrong_share: float


class Details:
    """Gathers calibration and the worst frames. Give its `add` to `Model.evaluate` as `on_frame`."""

    def __init__(self) -> None:
        self._sums = np.zeros((3, N_BINS))  # pixels, confidence and right answers, by confidence
        self.worst: list[Miss] = []

    def add(self, scored: ScoredFrame) -> None:
        if not len(scored.truth):
            return
        confidence = scored.probability_of(scored.predicted)
        is_right = scored.predicted == scored.truth
        bins = np.minimum((confidence * N_BINS).astype(np.intp), N_BINS - 1)
        self._sums += [np.bincount(bins, weights, N_BINS) for weights in (None, confidence, is_right)]
        self.worst.append(Miss(scored.known, 1 - float(is_right.mean())))
        self.worst = sorted(self.worst, key=lambda miss: -miss.wrong_share)[:N_WORST]

    @property
    def bin_shares(self) -> Array:
        """The share of all pixels in each tenth of confidence."""
        return self._sums[0] / self._sums[0].sum()

    @property
    def calibration(self) -> tuple[Array, Array]:
        """Mean confidence and accuracy in each tenth that holds pixels."""
        pixels, confidence, right = self._sums[:, self._sums[0] > 0]
        return confidence / pixels, right / pixels

    @property
    def calibration_error(self) -> float:
        """The mean gap between confidence and accuracy, over pixels."""
        pixels, confidence, right = self._sums
        return float(np.abs(confidence - right).sum() / pixels.sum())
