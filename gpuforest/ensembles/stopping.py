"""Stopping boosting when held-out frames no longer gain from it."""

import numpy as np

HELD_OUT_SAMPLES = 100_000
_WORTHWHILE = 1e-3  # the share by which a score must fall


class Stopper:
    """Follows one or more scores, such as loss and error, and goes on while any of them still falls.

    A classifier's loss turns upwards, from overconfidence, well before its error does.
    """

    def __init__(self, patience: int) -> None:
        self._patience, self._lowest = patience, np.array(np.inf)
        self.rounds = self.best_round = 0

    def should_stop(self, *scores: float) -> bool:
        self.rounds += 1
        fell = np.array(scores) < self._lowest * (1 - _WORTHWHILE)
        if fell.any():
            self.best_round, self._lowest = self.rounds, np.where(fell, scores, self._lowest)
        return self.rounds - self.best_round >= self._patience
