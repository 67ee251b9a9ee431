"""Which frames a model is kept from, so that it can be scored on them.

A frame is scored only if the model has learnt neither from it nor from any of its twins.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from gpuforest.core.arrays import Array
from gpuforest.core.draws import Purpose, below, derive
from gpuforest.data.store.frames import FrameStore
from gpuforest.training.twins import Twins

_ALL_NEEDED = 300  # frames of a recording; only those beyond can be spared
_FEWEST_SPARED = 32  # fewer give too rough a score
_MOST_SPARED = 80
_SPARED_STRETCH = 4  # frames
_STRETCHES = 5  # that a given share is held out in
_MOST_CHECKED = 400
_FOLDS = 3
_FOLD_SHARE = 0.36
_ENOUGH_SCENES = 12  # that no further fold is worth its time


def spread(numbers: Array, most: int) -> Array:
    """At most so many of them, evenly spaced."""
    count = min(most, len(numbers))
    return numbers[(2 * np.arange(count) + 1) * len(numbers) // (2 * max(count, 1))]


@dataclass(eq=False)
class Fold:
    left_out: Array  # (frames,) bool
    scored: list[int] = field(default_factory=list)  # some of those


class Splits:
    """The ways to split the frames that are `in_use`."""

    def __init__(self, store: FrameStore, in_use: Array, seed: int) -> None:
        self._store = store
        self._in_use = in_use
        self._seed = seed
        self._twins = Twins(store)
        self.originals = np.flatnonzero(in_use & store.is_original)

    @cached_property
    def _n_recordings(self) -> int:
        """Folders are recordings, unless they sort the frames by class: half the classes are in only one."""
        recording = self._store.recording[self.originals]
        found_in = (recording[counts > 0] for counts in self._store.class_counts[self.originals].T)
        is_confined = [each.min() == each.max() for each in found_in if len(each)]
        return 1 if 2 * sum(is_confined) >= len(is_confined) else len(np.unique(recording))

    def akin_to(self, frame: int) -> Array:
        """(frames,) bool: those that would give a frame away, which are its twins and its recording."""
        akin = self._twins.of(frame)
        if self._n_recordings > 1:
            akin |= self._store.recording == self._store.recording[frame]
        return akin & self._in_use

    def spare(self) -> Fold | None:
        """What many unlike frames can do without. The rest never become fewer as frames are added."""
        n_frames = len(self.originals)
        count = min(n_frames - _ALL_NEEDED * self._n_recordings, n_frames // 8, _MOST_SPARED)
        if count <= 0:
            return None
        fold = self._in_stretches(self._store.origin, count, -(-count // _SPARED_STRETCH))
        if 4 * len(fold.scored) < 3 * count:  # a video, whose frames are alike well beyond their twins
            return None
        return fold if count >= _FEWEST_SPARED else Fold(fold.left_out)

    def share(self, fraction: float) -> Fold | None:
        """Whole recordings if there are enough, and otherwise a few stretches of frames."""
        units = self._store.units(self._in_use, _STRETCHES)
        n_units = len(np.unique(units[self._in_use]))
        if n_units < _STRETCHES or fraction == 0:
            return None
        count = max(1, round(fraction * n_units))
        fold = self._in_stretches(units, count, min(_STRETCHES, count))
        return fold if fold.scored else None

    def _in_stretches(self, units: Array, count: int, n_stretches: int) -> Fold:
        """About `count` of the (frames,) `units`. No class is lost to them."""
        counts = self._store.class_counts
        held = np.zeros(len(units), bool)
        totals = left = counts[self._in_use].sum(axis=0)
        for i, part in enumerate(np.array_split(np.unique(units[self._in_use]), n_stretches)):
            length = count // n_stretches + (i < count % n_stretches)
            start = int(below(derive(self._seed, Purpose.HOLD_OUT, i), max(len(part) - length + 1, 1))[0])
            stretch = self._in_use & np.isin(units, part[start : start + length])
            if np.array_equal((rest := left - counts[stretch].sum(axis=0)) > 0, totals > 0):
                held |= stretch
                left = rest
        learnt = self._in_use & ~held
        frames = spread(np.flatnonzero(held & self._store.is_original), _MOST_CHECKED).tolist()
        return Fold(held, [frame for frame in frames if not (self._twins.of(frame) & learnt).any()])

    def folds(self, n_scored: int) -> list[Fold]:
        """For cross-validation: up to three, each of about a third of the frames, or none if all are alike.

        A frame is left out with the stretch of frames around it, if folders do not show the recordings.
        """
        store = self._store
        n_frames = self._in_use.sum()
        parts = store.recording
        if self._n_recordings == 1:
            parts = np.searchsorted(self.originals, np.arange(len(store)), side="right") - 1
            parts = parts * min(_FOLDS * _STRETCHES, len(self.originals)) // len(self.originals)
        candidates = spread(self.originals, _FOLDS * n_scored)
        folds: list[Fold] = []
        n_scenes = np.zeros(_FOLDS, int)
        met = np.zeros(len(store), bool)
        for frame in candidates[np.argsort(parts[candidates] % _FOLDS, kind="stable")].tolist():
            akin = self.akin_to(frame)
            gone = akin | (parts == parts[frame]) & self._in_use
            if (1 - _FOLD_SHARE / 2) * n_frames < gone.sum():
                continue
            for number, fold in enumerate([*folds, Fold(gone)][:_FOLDS]):
                if (fold.left_out | gone).sum() <= max(_FOLD_SHARE * n_frames, fold.left_out.sum()):
                    fold.left_out = fold.left_out | gone
                    fold.scored.append(frame)
                    folds[number : number + 1] = [fold]
                    n_scenes[number] += not met[frame]
                    met |= akin
                    break
        folds = folds[: np.searchsorted(n_scenes.cumsum(), min(_ENOUGH_SCENES, n_scored)) + 1]
        each = -(-n_scored // max(len(folds), 1))
        return [Fold(fold.left_out, spread(np.sort(fold.scored), each).tolist()) for fold in folds]
