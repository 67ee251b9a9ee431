"""A cascade: a few shallow trees settle the pixels they are sure of, and a large model takes the rest."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np

from gpuforest import checks
from gpuforest.backends.arithmetic import softmax_table
from gpuforest.backends.base import Backend
from gpuforest.backends.layout import NO_LABEL, Array, DeviceArray, Grid
from gpuforest.data.dataset import Dataset
from gpuforest.data.store import FrameStore
from gpuforest.ensembles.boosting import GradientBoosting
from gpuforest.ensembles.estimator import Estimator
from gpuforest.ensembles.learner import Classifier
from gpuforest.ensembles.profile import Profile
from gpuforest.ensembles.training import Training
from gpuforest.ensembles.treemodel import Grown
from gpuforest.errors import InputError
from gpuforest.labelling.predictor import Predictor, TreePredictor, softmax_evidence
from gpuforest.modelfile import Member
from gpuforest.runs.budget import Load
from gpuforest.training.boosting import HELD_OUT_SAMPLES

_FIRST_TREES = 8
_FIRST_RATE = 0.6
_FIRST_SAMPLES = 300_000
_FIRST_BYTES = 60_000_000  # what boosting on those takes
_COMMON = 0.2  # a class with this share of the pixels is worth settling early
_HELD_OUT = 0.2
_NEVER = 2**31 - 1


def lowest_bar(lead: Array, is_wrong: Array, labels: Array, tolerance: float) -> int:
    """The lowest bar such that settling above it wrongs at most `tolerance` of the average class."""
    counts, order = np.bincount(labels), np.argsort(-lead[is_wrong], kind="stable")
    lost = np.cumsum(1 / (counts[labels[is_wrong][order]] * np.count_nonzero(counts)))
    return int(lead[is_wrong][order][lost > tolerance].max(initial=0))


def _lead(scores: DeviceArray, xp: Any) -> tuple[DeviceArray, DeviceArray]:
    """The best of the common classes, and how far it leads all else. The last column is the other classes."""
    best, winner, second = scores[:, 0], xp.zeros((len(scores),), np.uint8), scores[:, -1]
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
    def __init__(self, first: Grown, last: Predictor, codes: Array) -> None:
        super().__init__(last.backend, codes)
        self._common, self._bar, self._last = first.record["common"], first.record["bar"], last
        outputs = np.append(codes[self._common], np.uint8(NO_LABEL))
        self._first = TreePredictor(self.backend, outputs, first.trees, first.scales.reach, scored=True)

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
        backend, (scores, _, goes_on) = self.backend, self._settle(grid)
        early = softmax_evidence(scores, backend.constant(softmax_table), backend.xp)
        early[:, -1] = backend.xp.maximum(early[:, -1] // max(self.n_classes - len(self._common), 1), 1)
        column = np.full(self.n_classes, len(self._common))
        column[self._common] = np.arange(len(self._common))
        evidence = early.take(backend.put(column), axis=1)
        evidence[goes_on] = self._last.evidence(replace(grid, wanted=self.spread(goes_on, grid)))
        return evidence


@dataclass(eq=False)
class Cascade(Classifier):
    """`last` is an untrained model, by default `GradientBoosting()`. A copy of it is trained on every pixel.

    The first stage settles only the commonest class, and any other with a fifth of the pixels. Settings
    that both models take, such as `pixels`, may be given to either.
    """

    method = "cascade"

    last: Classifier | None = None
    _: KW_ONLY
    first_depth: int = 9
    tolerance: float = 0.005  # the mean class accuracy that the first stage may cost, on held-out frames

    def _take_settings(self) -> None:
        if not isinstance(self.last, Classifier | None) or isinstance(self.last, Cascade):
            raise InputError(f"last is {self.last!r}; give a model such as RandomForest(), and no cascade")
        super()._take_settings()

    def prepare(self, data: Dataset, *args: Any, **kwargs: Any) -> Training:
        self._take_settings()
        return self._new_last().prepare(data, *args, **kwargs)

    def _identity(self) -> dict[str, Any]:
        last = self._new_last()._identity()
        return super()._identity() | {f"the last stage's {name}": value for name, value in last.items()}

    def _new_last(self) -> Classifier:
        shared, untouched = Classifier.__dataclass_fields__.keys() & self.settings.keys(), Cascade().settings
        given = {name: self.settings[name] for name in shared if self.settings[name] != untouched[name]}
        return replace(self.last or GradientBoosting(), **given, device=self.backend, threads=self.threads)

    def _train(self, training: Training) -> None:
        last, per_frame = self._new_last(), max(_FIRST_SAMPLES // training.n_frames, 1)
        # The last stage keeps room for the first, so that a budget is refused at once or not at all.
        last.train_on(replace(training, reserved_bytes=_FIRST_BYTES))
        training = replace(training, pixels=min(training.pixels or per_frame, per_frame))
        last.device = self.device
        self._first, self._last = self._train_first(training), last

    def _train_first(self, training: Training) -> Grown:
        pixels = training.store.class_counts[training.in_use].sum(axis=0)
        common = np.flatnonzero(pixels >= min(_COMMON * pixels.sum(), pixels.max()))
        learning, checking = training.hold_out(_HELD_OUT)
        first = GradientBoosting(
            _FIRST_TREES, self.first_depth, learning_rate=_FIRST_RATE, validation_fraction=0
        )
        store = _regrouped(training.store, common)
        first.train_on(
            replace(learning, store=store, balanced=True, checkpoint=training.checkpoint.for_stage("first"))
        )
        trees = first.grown.trees
        frames = training.place_frames(Load(HELD_OUT_SAMPLES), quietly=True)

        def answers(balanced: bool) -> tuple[Array, Array, Array]:
            checked = replace(checking or training, pixels=None, balanced=balanced)
            samples = checked.draw(frames, checked.quota(HELD_OUT_SAMPLES))
            labels = training.backend.get(samples.labels)
            each = (trees[i : i + 1] for i in range(len(trees)))
            scores = [tree.values[training.find_leaves(frames, samples, tree)] for tree in each]
            winner, lead = _lead(np.sum(scores, axis=0), np)
            return lead, common[winner] != labels, labels

        bar = lowest_bar(*answers(balanced=True), self.tolerance)
        share = float((answers(balanced=False)[0] > bar).mean())
        return Grown(trees, training.scales, {"common": common.tolist(), "bar": bar, "settled_share": share})

    @property
    def last_stage(self) -> Classifier:
        """The trained large model, which also works alone."""
        self.profile  # noqa: B018  (raises if the model is not trained)
        self._last.backend = self.backend
        return self._last

    def _predictor(self, trees: int | None, levels: int | None) -> Predictor:
        return _Cascaded(self._first, self.last_stage.cut_down(trees, levels), self.classes.values)

    def describe(self) -> dict[str, Any]:
        first = self._first.describe(self.profile.resolution_m)
        return super().describe() | {"first_stage": first, "last_stage": self._last.describe()}

    def _summary(self) -> list[str]:
        share, shared = self._first.record["settled_share"], super()._summary()
        first = f"First stage: {len(self._first.trees)} trees, which settle about {share:.0%} of the pixels"
        return [*shared, first, f"Last stage: {self._last.method}", *self._last._summary()[len(shared) :]]

    def _to_member(self) -> Member:
        stages = self._first.to_member(), Member("model", members=self._last.to_members())
        return Member(self.method, {"settings": self.settings}, members=stages)

    @classmethod
    def _from_member(
        cls, profile: Profile, member: Member, device: str | Backend, threads: int | None
    ) -> Self:
        (trees, model_member), record = member.members, member.members[0].facts["record"]
        last = Estimator.restore(model_member.members, device, threads)
        if not isinstance(last, Classifier) or last.profile.to_member().facts != profile.to_member().facts:
            raise ValueError("its stages do not match")
        checks.whole_number("the number of common classes", len(record["common"]), 1, round(1 / _COMMON))
        for number in record["common"]:
            checks.whole_number("a common class", number, 0, len(profile.classes) - 1)
        checks.whole_number("the bar", record["bar"], 0, _NEVER)
        checks.number("the settled share", record["settled_share"], 0, 1)
        model = cls(replace(last), **member.facts["settings"], device=device, threads=threads)
        model._first, model._last = Grown.from_member(trees, len(record["common"]) + 1), last
        model._set_profile(profile)
        return model
