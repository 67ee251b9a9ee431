"""The one boosting loop. What is boosted, from AdaBoost to regression, is up to an objective."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuforest.backends.frames import DeviceFrames
from gpuforest.backends.samples import Samples, Targets
from gpuforest.core.arrays import DeviceArray
from gpuforest.core.draws import Purpose, derive
from gpuforest.core.progress import stage
from gpuforest.training.budget import MemoryNeeds, tree_bytes
from gpuforest.training.settings import Settings
from gpuforest.training.training_set import TrainingSet
from gpuforest.training.trees.grower import GrowthSettings

HELD_OUT_SAMPLES = 100_000
_SUBSAMPLE = 0.2
_FEWEST_SAMPLES = 20_000  # in a round
_WORTHWHILE = 1e-3  # the share by which a held-out loss must fall


def samples_in_a_round(subsample: float | None, n_samples: int) -> int:
    if subsample is None:
        return max(round(_SUBSAMPLE * n_samples), _FEWEST_SAMPLES)
    return max(round(subsample * n_samples), 1)


def default_depth(n_classes: int) -> int:
    """Leaves in proportion to the classes that they must tell apart."""
    return 7 + max(n_classes - 1, 1).bit_length()


def boosting_needs(
    training: TrainingSet,
    settings: Settings,
    growth: GrowthSettings,
    n_rounds: int,
    n_outputs: int,
    score_bytes: int,
) -> MemoryNeeds:
    """What boosting holds, if its objective keeps `score_bytes` for each sample."""
    n_samples = int(training.tree_quota().sum())
    n_searched = min(samples_in_a_round(settings.subsample, n_samples), n_samples)
    return MemoryNeeds(
        n_samples=n_samples + min(HELD_OUT_SAMPLES, n_samples),
        sample_bytes=40 + score_bytes + 90 * n_searched // n_samples + training.weight_bytes,
        n_trees=n_rounds,
        tree_bytes=tree_bytes(n_searched, growth.max_depth, n_outputs),
    )


class Objective(ABC):
    """A loss, and what the trees so far make of the samples. All that it holds for each is on the device."""

    n_outputs = 0  # values that the grower gives each node; most objectives fit their own
    is_exhausted = False  # whether no further tree could help

    def __init__(self, training: TrainingSet, frames: DeviceFrames, subsample: float | None) -> None:
        self.training = training
        self.backend = training.backend
        self.frames = frames
        self.samples = training.draw_for_all_trees(frames)
        self.n_searched = samples_in_a_round(subsample, len(self.samples))

    @abstractmethod
    def targets(self, number: int) -> Targets:
        """The samples that choose the splits of one round's tree, and what it is fitted to."""

    @abstractmethod
    def add(self, tree: Any) -> Any:
        """Take a grown tree into the scores. Returns it with its final values, or None if it is no use."""

    def hold_out(self, samples: Samples) -> None:
        """Score these samples too, and do not learn from them. Call it before any tree is added."""
        raise NotImplementedError

    def held_out_losses(self) -> tuple[float, ...]:
        raise NotImplementedError

    def draw_below(self, number: int, limit: int) -> DeviceArray:
        """A random number for each sample, in one round."""
        key = derive(self.training.seed, Purpose.TREE, number, Purpose.SUBSAMPLE).item()
        return self.backend.draw_below(key, len(self.samples), limit)

    def draw_by_importance(self, number: int, importance: DeviceArray) -> tuple[DeviceArray, DeviceArray]:
        """About `n_searched` samples, each with a chance in proportion to its positive int32 importance.

        Returns their numbers, and each one's importance over its chance, which keeps sums unbiased.
        """
        xp = self.backend.xp
        if self.n_searched < len(self.samples):
            sure = min(round(int(importance.sum(dtype=np.int64)) / self.n_searched), 2**31 - 1)
            chosen = (self.draw_below(number, sure) < importance).nonzero()[0]
            if len(chosen):
                return chosen, xp.maximum(importance.take(chosen), sure)
        return xp.arange(len(self.samples)), importance


class EarlyStopping:
    """Follows one or more held-out losses, such as log loss and error, and goes on while any still falls.

    A classifier's log loss turns upwards, from overconfidence, well before its error does.
    """

    def __init__(self, patience: int) -> None:
        self.rounds = 0
        self.best_round = 0
        self._patience = patience
        self._lowest = np.array(np.inf)

    def should_stop(self, *losses: float) -> bool:
        self.rounds += 1
        fell = np.array(losses) < self._lowest * (1 - _WORTHWHILE)
        if fell.any():
            self.best_round = self.rounds
            self._lowest = np.where(fell, losses, self._lowest)
        return self.rounds - self.best_round >= self._patience


def boost(
    objective: Objective,
    grow: Callable[[int], Any],
    n_rounds: int,
    checking: TrainingSet | None = None,
    patience: int = 0,
) -> tuple[list[Any], int]:
    """Run up to `n_rounds`, in each of which `grow(number)` fits a tree to the objective's targets.

    With frames for `checking`, it stops once `patience` rounds have not lowered a loss on those, and goes
    back to the last round that did. Returns the trees, and how many frames were checked on.
    """
    trees = []
    stopper = EarlyStopping(patience)
    held = checking.draw_to_check(objective.frames, HELD_OUT_SAMPLES) if checking else None
    if held:
        objective.hold_out(held)
    with stage("Boosting", n_rounds, objective.training.progress) as advance:
        for number in range(n_rounds):
            if (tree := objective.add(grow(number))) is not None:
                trees.append(tree)
            advance(number + 1)
            if objective.is_exhausted or (held and stopper.should_stop(*objective.held_out_losses())):
                break
    return trees[: stopper.best_round or None], checking.n_frames if checking and held else 0
