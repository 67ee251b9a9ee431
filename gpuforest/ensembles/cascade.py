"""A cascade: a small forest settles the pixels that it is sure of, and only the rest reach a large model."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np

from gpuforest import checks
from gpuforest.backends.base import Backend
from gpuforest.backends.layout import NO_LABEL, Array, DeviceArray, Grid
from gpuforest.data.dataset import Dataset
from gpuforest.ensembles.boosting import GradientBoosting
from gpuforest.ensembles.estimator import Estimator
from gpuforest.ensembles.forest import RandomForest
from gpuforest.ensembles.learner import Classifier
from gpuforest.ensembles.profile import Profile
from gpuforest.ensembles.stopping import HELD_OUT_SAMPLES
from gpuforest.ensembles.training import Training
from gpuforest.ensembles.treemodel import Grown
from gpuforest.errors import InputError
from gpuforest.labelling.predictor import Predictor, TreePredictor
from gpuforest.modelfile import Member
from gpuforest.trees.targets import VALUE_MAX
from gpuforest.trees.tree import Trees

_FIRST_TREES = 3
_HELD_OUT = 0.2


def lowest_bar(confidence: Array, is_wrong: Array, labels: Array, tolerance: float) -> int:
    """The lowest bar such that settling above it wrongs at most `tolerance` of the average class."""
    counts = np.bincount(labels)
    order = np.argsort(-confidence[is_wrong], kind="stable")
    lost = np.cumsum(1 / (counts[labels[is_wrong][order]] * np.count_nonzero(counts)))
    too_many = confidence[is_wrong][order][lost > tolerance]
    return max(int(too_many[0]) if len(too_many) else 0, VALUE_MAX // 2)


def gate_trees(trees: Trees, bar: int) -> tuple[Trees, Array]:
    """Trees whose first output, "unsure", wins unless a class's mean probability is above `bar`.

    Also returns the classes of the other outputs: only those that can ever win.
    """
    able = np.flatnonzero(trees.values.max(axis=0) > bar)
    unsure = np.full((len(trees.nodes), 1), bar, np.int16)
    return replace(trees, values=np.hstack([unsure, trees.values[:, able]])), able


class _Cascaded(Predictor):
    def __init__(self, first: Grown, bar: int, last: Predictor, codes: Array) -> None:
        super().__init__(last.backend, codes)
        gate, able = gate_trees(first.trees, bar)
        self._gate = TreePredictor(self.backend, np.append(NO_LABEL, codes[able]), gate, first.scales.reach)
        self._first, self._last = TreePredictor(self.backend, codes, first.trees, first.scales.reach), last

    def bytes_per_pixel(self, with_evidence: bool) -> int:
        return 2 * self._last.bytes_per_pixel(with_evidence)

    def labels(self, grid: Grid) -> DeviceArray:
        settled = self._gate.labels(grid)
        unsure = (settled == NO_LABEL) & grid.chosen
        # Each stage leaves NO_LABEL, the largest value, where the other answers.
        return self.backend.xp.minimum(settled, self._last.labels(replace(grid, wanted=unsure)))

    def evidence(self, grid: Grid) -> DeviceArray:
        unsure, evidence = (self._gate.labels(grid) == NO_LABEL) & grid.chosen, self._first.evidence(grid)
        evidence[unsure[grid.chosen]] = self._last.evidence(replace(grid, wanted=unsure))
        return evidence


@dataclass(eq=False)
class Cascade(Classifier):
    """`last` is an untrained model, by default `GradientBoosting()`. A copy of it is trained on every pixel.

    Settings that both take, such as `pixels`, may be given to either.
    """

    method = "cascade"

    last: Classifier | None = None
    _: KW_ONLY
    first_depth: int = 12
    tolerance: float = 0.005  # the mean class accuracy that the first stage may cost, on held-out frames

    def _take_settings(self) -> None:
        if not isinstance(self.last, Classifier | None) or isinstance(self.last, Cascade):
            raise InputError(f"last is {self.last!r}; give a model such as RandomForest(), and no cascade")
        super()._take_settings()

    def prepare(self, data: Dataset, *args: Any, **kwargs: Any) -> Training:
        self._take_settings()
        return self._new_last().prepare(data, *args, **kwargs)

    def _new_last(self) -> Classifier:
        shared = Classifier.__dataclass_fields__.keys() & self.settings.keys()
        untouched = Cascade().settings
        given = {name: self.settings[name] for name in shared if self.settings[name] != untouched[name]}
        return replace(self.last or GradientBoosting(), **given, device=self.backend, threads=self.threads)

    def _train(self, training: Training) -> None:
        learning, checking = training.hold_out(_HELD_OUT)
        first = RandomForest(_FIRST_TREES, self.first_depth, bootstrap="none", device=training.backend)
        first.train_on(learning)
        trees, checking = first.grown.trees, replace(checking or training, pixels=None, weight_maps=None)
        chunks = training.place_frames(HELD_OUT_SAMPLES)

        def answers(balanced: bool) -> tuple[Array, Array, Array]:
            drawn, _ = replace(checking, balanced=balanced).draw_to_check(HELD_OUT_SAMPLES)  # type: ignore[misc]
            leaves = (training.find_leaves(trees[i : i + 1], chunks, drawn.pixels) for i in range(len(trees)))
            votes = np.sum(
                [trees[i : i + 1].values[at] for i, at in enumerate(leaves)], axis=0, dtype=np.int32
            )
            return -(-votes.max(axis=1) // len(trees)), votes.argmax(axis=1) != drawn.labels, drawn.labels

        bar = lowest_bar(*answers(balanced=True), self.tolerance)
        record = {"bar": bar, "settled_share": float((answers(balanced=False)[0] > bar).mean())}
        last = self._new_last()
        last.train_on(training)
        last.device = self.device
        self._first, self._last = Grown(trees, training.scales, record), last

    @property
    def last_stage(self) -> Classifier:
        """The trained large model, which also works alone."""
        self.profile  # noqa: B018  (raises if the model is not trained)
        self._last.backend = self.backend
        return self._last

    def _predictor(self, trees: int | None, levels: int | None) -> Predictor:
        last = self.last_stage.cut_down(trees, levels)
        return _Cascaded(self._first, self._first.record["bar"], last, self.classes.values)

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
        first, last = Grown.from_member(member.members[0], len(profile.classes)), member.members[1]
        stage = Estimator.restore(last.members, device, threads)
        if not isinstance(stage, Classifier) or stage.profile.to_member().facts != profile.to_member().facts:
            raise ValueError("its stages do not match")
        checks.whole_number("the bar", first.record["bar"], 0, VALUE_MAX)
        checks.number("the settled share", first.record["settled_share"], 0, 1)
        checks.whole_number("the least probability", first.trees.values.min(), 1, VALUE_MAX)
        model = cls(replace(stage), **member.facts["settings"], device=device, threads=threads)
        model._first, model._last = first, stage
        model._set_profile(profile)
        return model
