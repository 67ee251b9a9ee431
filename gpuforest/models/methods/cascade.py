"""A cascade: a few shallow trees settle the pixels they are sure of, and a large model takes the rest."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from typing_extensions import Self

from gpuforest.backends.arithmetic import softmax_table
from gpuforest.backends.base import Backend
from gpuforest.backends.layout import Grid
from gpuforest.core import checks
from gpuforest.core.arrays import Array, DeviceArray
from gpuforest.core.container import Member
from gpuforest.core.errors import InputError
from gpuforest.core.limits import NO_LABEL
from gpuforest.data.dataset import Dataset
from gpuforest.data.store.frames import FrameStore
from gpuforest.models.classifier import Classifier
from gpuforest.models.estimator import Estimator
from gpuforest.models.evaluation.importances import WeightedTrees
from gpuforest.models.fitted import Fitted, Score, TreeEnsemble
from gpuforest.models.labelling.predictor import Predictor, TreePredictor, softmax_evidence
from gpuforest.models.labelling.refining import Smoothing
from gpuforest.models.methods.boosting import GradientBoosting, train_gradient_boosting
from gpuforest.training.boosting import HELD_OUT_SAMPLES
from gpuforest.training.budget import MemoryNeeds
from gpuforest.training.profile import Profile
from gpuforest.training.settings import Settings, in_groups
from gpuforest.training.training_set import TrainingSet

_FIRST_TREES = 8
_FIRST_RATE = 0.6
_FIRST_SAMPLES = 300_000
_FIRST_BYTES = 60_000_000  # what boosting on those takes
_COMMON = 0.2  # a class with this share of the pixels is worth settling early
_HELD_OUT = 0.2
_NEVER = 2**31 - 1


def lowest_bar(lead: Array, is_wrong: Array, labels: Array, tolerance: float) -> int:
    """The lowest bar such that settling above it wrongs at most `tolerance` of the average class."""
    counts = np.bincount(labels)
    order = np.argsort(-lead[is_wrong], kind="stable")
    lost = np.cumsum(1 / (counts[labels[is_wrong][order]] * np.count_nonzero(counts)))
    return int(lead[is_wrong][order][lost > tolerance].max(initial=0))


def _lead(scores: DeviceArray, xp: Any) -> tuple[DeviceArray, DeviceArray]:
    """The best of the common classes, and how far it leads all else. The last column is the other classes."""
    best, second = scores[:, 0], scores[:, -1]
    winner = xp.zeros((len(scores),), np.uint8)
    for k in range(1, scores.shape[1] - 1):
        winner = xp.where(scores[:, k] > best, np.uint8(k), winner)
        best, second = xp.maximum(best, scores[:, k]), xp.maximum(second, xp.minimum(best, scores[:, k]))
    return winner, best - second


def _regrouped(store: FrameStore, common: Array) -> FrameStore:
    """The same frames, whose classes are the common ones and then one for all the others."""
    regrouping = np.full(256, NO_LABEL, np.uint8)
    regrouping[:NO_LABEL] = len(common)
    regrouping[common] = np.arange(len(common))
    return store.regrouped(regrouping)


class _Cascaded(Predictor):
    def __init__(self, first: TreeEnsemble, last: Predictor, codes: Array) -> None:
        super().__init__(last.backend, codes)
        self._common = first.record["common"]
        self._bar = first.record["bar"]
        self._last = last
        outputs = np.append(codes[self._common], np.uint8(NO_LABEL))
        self._first = TreePredictor(self.backend, outputs, first.trees, first.scales, scored=True)

    def bytes_per_pixel(self, with_evidence: bool) -> int:
        return self._last.bytes_per_pixel(with_evidence) + self._first.bytes_per_pixel(True)

    def _settle(self, grid: Grid) -> tuple[DeviceArray, DeviceArray, DeviceArray]:
        """The chosen pixels' scores, their best common class, and whether they go on to the last stage."""
        scores = self._first.votes(grid)
        winner, lead = _lead(scores, self.backend.xp)
        return scores, winner, lead <= self._bar

    def labels(self, grid: Grid) -> DeviceArray:
        _, winner, goes_on = self._settle(grid)
        wanted = self.spread(goes_on, grid)
        early = self.spread(self._first.codes.take(winner), grid, NO_LABEL)
        return self.backend.xp.where(wanted, self._last.labels(replace(grid, wanted=wanted)), early)

    def evidence(self, grid: Grid) -> DeviceArray:
        backend = self.backend
        scores, _, goes_on = self._settle(grid)
        early = softmax_evidence(scores, backend.constant(softmax_table), backend.xp)
        early[:, -1] = backend.xp.maximum(early[:, -1] // max(self.n_classes - len(self._common), 1), 1)
        column = np.full(self.n_classes, len(self._common))
        column[self._common] = np.arange(len(self._common))
        evidence = early.take(backend.put(column), axis=1)
        evidence[goes_on] = self._last.evidence(replace(grid, wanted=self.spread(goes_on, grid)))
        return evidence


@dataclass(frozen=True, eq=False)
class FittedCascade(Fitted):
    first: TreeEnsemble  # its record holds the common classes, and the lead at which a pixel is settled
    last: Classifier

    @property
    def may_refine(self) -> bool:
        return bool(self.last.fitted.may_refine)

    def validated(self, smoothing: Smoothing | None, score: Score | None) -> Self:
        """The last stage works alone too, and is then refined as the whole is."""
        on = {"device": self.last.device, "threads": self.last.threads}
        last = self.last._holding(self.last.fitted.validated(smoothing, None), **on)
        return replace(self, smoothing=smoothing, score=score, last=last)

    def predictor(self, backend: Backend, trees: int | None, levels: int | None) -> Predictor:
        last = self.last.fitted.predictor(backend, trees, levels)
        return _Cascaded(self.first, last, self.profile.classes.values)

    def weighted_trees(self) -> list[WeightedTrees]:
        return list(self.last.fitted.weighted_trees())

    def describe(self) -> dict[str, Any]:
        first = self.first.describe(self.profile.resolution_m)
        return {"first_stage": first, "last_stage": self.last.describe()}

    def summary(self) -> list[str]:
        share = self.first.record["settled_share"]
        first = f"First stage: {len(self.first.trees)} trees, which settle about {share:.0%} of the pixels"
        return [first, f"Last stage: {self.last.method}", *self.last.fitted.summary()]

    def to_member(self) -> Member:
        return Member("", members=(self.first.to_member(), Member("model", members=self.last.to_members())))

    @classmethod
    def from_member(cls, profile: Profile, settings: Settings, member: Member) -> Self:
        first, model = member.members
        record = first.facts["record"]
        last = Estimator.restore(model.members)
        if not isinstance(last, Classifier) or last.profile.to_member().facts != profile.to_member().facts:
            raise ValueError("its stages do not match")
        checks.whole_number("the number of common classes", len(record["common"]), 1, len(profile.classes))
        for number in record["common"]:
            checks.whole_number("a common class", number, 0, len(profile.classes) - 1)
        checks.whole_number("the bar", record["bar"], 0, _NEVER)
        checks.number("the settled share", record["settled_share"], 0, 1)
        return cls(
            profile,
            settings,
            TreeEnsemble.from_member(first, len(record["common"]) + 1, profile),
            last,
        )


def _train_first_stage(training: TrainingSet, settings: Settings) -> TreeEnsemble:
    """Boost the common classes against the rest, and set the bar on held-out frames."""
    pixels = training.store.class_counts[training.in_use].sum(axis=0)
    common = np.union1d(np.flatnonzero(pixels >= _COMMON * pixels.sum()), [pixels.argmax()])
    learning, checking = training.hold_out(_HELD_OUT)
    store = _regrouped(training.store, common)
    learning = replace(
        learning, store=store, checked=None, balanced=True, checkpoint=training.checkpoint.for_stage("first")
    )
    booster = GradientBoosting(_FIRST_TREES, settings.first_depth, learning_rate=_FIRST_RATE)
    trees = train_gradient_boosting(learning, booster.checked_settings()).ensemble.trees
    frames = training.place_frames(MemoryNeeds(n_samples=HELD_OUT_SAMPLES), quietly=True)

    def answers(balanced: bool) -> tuple[Array, Array, Array]:
        """Held-out samples' leads, whether the leader is wrong, and their classes."""
        checked = replace(checking or training, pixels=None, balanced=balanced)
        samples = checked.draw(frames, checked.quota(HELD_OUT_SAMPLES))
        labels = training.backend.get(samples.labels)
        each = (trees[i : i + 1] for i in range(len(trees)))
        scores = [tree.values[training.find_leaves(frames, samples, tree)] for tree in each]
        winner, lead = _lead(np.sum(scores, axis=0), np)
        return lead, common[winner] != labels, labels

    bar = lowest_bar(*answers(balanced=True), settings.tolerance)
    share = float((answers(balanced=False)[0] > bar).mean())
    return TreeEnsemble(
        trees, training.scales, {"common": common.tolist(), "bar": bar, "settled_share": share}
    )


def train_cascade(training: TrainingSet, settings: Settings, last: Classifier) -> FittedCascade:
    # The last stage keeps room for the first, so that a budget is refused at once or not at all.
    own = replace(last.checked_settings(), features=training.store.families)
    last._fitted = last._train(replace(training, reserved_bytes=_FIRST_BYTES), own)
    per_frame = max(_FIRST_SAMPLES // training.n_frames, 1)
    first = _train_first_stage(
        replace(training, pixels=min(training.pixels or per_frame, per_frame)), settings
    )
    return FittedCascade(training.profile, settings, first, last)


class Cascade(Classifier):
    """`last` is an untrained model, by default `GradientBoosting()`. A copy of it is trained on every pixel.

    The first stage settles only the commonest class, and any other with a fifth of the pixels. Settings
    that both models take, such as `pixels`, may be given to either.
    """

    method = "cascade"
    takes = in_groups("all", "classes", "cascade")
    fitted_type = FittedCascade

    last: Classifier | None = None

    def checked_settings(self) -> Settings:
        if not isinstance(self.last, Classifier | None) or isinstance(self.last, Cascade):
            raise InputError(f"`last` is {self.last!r}; give a model such as RandomForest(), and no cascade")
        return super().checked_settings()

    def _new_last(self) -> Classifier:
        own = self.checked_settings().to_dict(in_groups("all", "classes"))
        given = {name: value for name, value in own.items() if value != getattr(Settings, name)}
        return replace(self.last or GradientBoosting(), **given, device=self.backend, threads=self.threads)

    def _data_settings(self) -> Settings:
        return self._new_last().checked_settings()

    def prepare(self, data: Dataset, *args: Any, **kwargs: Any) -> TrainingSet:
        return self._new_last().prepare(data, *args, **kwargs)

    def _train(self, training: TrainingSet, settings: Settings) -> Fitted:
        return train_cascade(training, settings, self._new_last())

    def _identity(self) -> dict[str, Any]:
        last = self._new_last()._identity()
        return super()._identity() | {f"the last stage's {name}": value for name, value in last.items()}

    @property
    def last_stage(self) -> Classifier:
        """The trained large model, which also works alone."""
        last = self.fitted.last
        if (last.device, last.threads) != (self.device, self.threads):
            last.set_params(device=self.device, threads=self.threads)
        return last

    @classmethod
    def _holding(cls, fitted: Any, **keywords: Any) -> Self:
        return super()._holding(fitted, last=replace(fitted.last, **keywords), **keywords)
