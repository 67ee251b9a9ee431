"""What a training function returns: a record of what was learnt, which is on no device and never changes."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
from typing_extensions import Self

from gpuforest.backends.base import Backend
from gpuforest.core import checks
from gpuforest.core.container import Member
from gpuforest.core.families import needs_depth
from gpuforest.core.limits import FAR, MAX_TREE_DEPTH, MAX_TREES
from gpuforest.features.candidates import ProbeScales
from gpuforest.features.planes import check_sources
from gpuforest.models.evaluation.importances import WeightedTrees
from gpuforest.models.evaluation.metrics import Report
from gpuforest.models.labelling.predictor import Predictor, TreePredictor
from gpuforest.models.labelling.refining import Smoothing
from gpuforest.training.profile import Profile
from gpuforest.training.settings import Settings
from gpuforest.training.trees.packing import pack_trees, unpack_trees
from gpuforest.training.trees.tree import Trees

#: The ways in which training scores a model, and what its summary says of each.
SCORED_BY = {
    "hold-out": "Score on {} that it did not learn from",
    "out-of-bag": "Score on {}, each by the trees that did not learn from it",
    "cross-validation": "Score on {}, each by a smaller model that did not learn from it",
    "unrefined": "Out of bag on {}, without refinement or regard to near-copies",  # in formats 1 and 2
}


@dataclass(frozen=True, eq=False)
class Score:
    by: str  # one of SCORED_BY
    report: Report

    def __str__(self) -> str:
        count = self.report.n_frames
        frames = f"{count:,} frame{'s' * (count != 1)}"
        return f"{SCORED_BY[self.by].format(frames)}:\n  {self.report.summary()}"


@dataclass(frozen=True, eq=False)
class Fitted(ABC):
    profile: Profile
    settings: Settings
    smoothing: Smoothing | None = field(default=None, kw_only=True)  # None for no refinement
    score: Score | None = field(default=None, kw_only=True)

    @property
    def may_refine(self) -> bool:
        return self.settings.refine

    def validated(self, smoothing: Smoothing | None, score: Score | None) -> Self:
        return replace(self, smoothing=smoothing, score=score)

    def with_validation(self, member: Member) -> Member:
        """Its own member, with the refinement and the score added."""
        facts: dict[str, Any] = {"smoothing": self.smoothing and asdict(self.smoothing)}
        arrays = {}
        if self.score:
            facts["score"] = {"by": self.score.by, "frames": self.score.report.n_frames}
            arrays["confusion"] = self.score.report.confusion
        return replace(member, facts=member.facts | facts, arrays=member.arrays | arrays)

    def validated_by(self, member: Member) -> Self:
        """The inverse of `with_validation`. Raises one of MALFORMED."""
        names = self.profile.classes.names
        facts = member.facts
        smoothing = Smoothing.of(self.profile) if self.may_refine else None
        if "smoothing" in facts:
            smoothing = (
                None if facts["smoothing"] is None else Smoothing.from_facts(facts["smoothing"], len(names))
            )
        if "score" not in facts:
            return self.validated(smoothing, None)
        confusion = member.array("confusion", np.int64, (len(names), len(names)))
        if confusion.min() < 0 or not 0 < confusion.max() < 2**46:
            raise ValueError("its score is malformed")
        report = Report(names, confusion, checks.whole_number("frames", facts["score"]["frames"], 0, 2**31))
        return self.validated(smoothing, Score(checks.choice("by", facts["score"]["by"], SCORED_BY), report))

    @abstractmethod
    def predictor(self, backend: Backend, trees: int | None, levels: int | None) -> Predictor:
        """The model on a device, with only its first `trees` and their top `levels` if those are given."""

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """Facts that JSON can hold."""

    def weighted_trees(self) -> list[WeightedTrees]:
        """The trees that give its answers, for `Importances`."""
        return []

    def summary(self) -> list[str]:
        """Lines for a person to read."""
        return []

    @abstractmethod
    def to_member(self) -> Member:
        """What the file holds of it. The estimator adds the member's type and the settings."""

    @classmethod
    @abstractmethod
    def from_member(cls, profile: Profile, settings: Settings, member: Member) -> Self:
        """Raises one of MALFORMED for a member that must not reach a kernel."""


@dataclass(frozen=True, eq=False)
class TreeEnsemble:
    """Trees, the scales that their offsets are fractions of, and what training recorded."""

    trees: Trees
    scales: ProbeScales
    record: Mapping[str, Any] = field(default_factory=dict)  # anything that JSON can hold

    def describe(self, resolution_m: float) -> dict[str, Any]:
        return {
            "trees": len(self.trees),
            "nodes": len(self.trees.nodes),
            "depth": int(self.trees.depths.max()),
            "min_offset_m": round(self.scales.shortest * resolution_m, 6),
            "max_offset_m": round(self.scales.reach * resolution_m, 6),
            **self.record,
        }

    def to_member(self) -> Member:
        facts = {"shortest": self.scales.shortest, "reach": self.scales.reach, "record": self.record}
        return Member("trees", facts, pack_trees(self.trees))

    @classmethod
    def from_member(cls, member: Member, n_outputs: int, profile: Profile) -> Self:
        trees = unpack_trees(member, n_outputs)
        check_sources(trees.nodes, profile.planes)
        shortest, reach = (
            checks.whole_number(name, member.facts[name], 1, FAR) for name in ("shortest", "reach")
        )
        return cls(
            trees,
            profile.probe_scales(shortest, reach),
            dict(member.facts["record"]),
        )


@dataclass(frozen=True, eq=False)
class FittedTrees(Fitted):
    """Trees whose leaves add up to scores, which a softmax turns into probabilities."""

    has_scores: ClassVar[bool] = True  # false where leaves hold the probabilities themselves

    ensemble: TreeEnsemble

    def predictor(self, backend: Backend, trees: int | None, levels: int | None) -> Predictor:
        kept = self.ensemble.trees
        if trees is not None:
            kept = kept[: checks.whole_number("trees", trees, 1, MAX_TREES)]
        if levels is not None:
            kept = kept.cut(checks.whole_number("levels", levels, 1, MAX_TREE_DEPTH))
        codes = self.profile.classes.values
        return TreePredictor(backend, codes, kept, self.ensemble.scales, self.has_scores)

    def weighted_trees(self) -> list[WeightedTrees]:
        return [WeightedTrees(self.ensemble.trees, self.ensemble.scales, self.profile.resolution_m)]

    def describe(self) -> dict[str, Any]:
        return self.ensemble.describe(self.profile.resolution_m)

    def summary(self) -> list[str]:
        facts = self.describe()
        scales = self.ensemble.scales
        lengths = f"{facts['min_offset_m']:.3g} to {facts['max_offset_m']:.3g} m"
        if not needs_depth(scales.families):
            lengths = f"{scales.shortest} to {scales.reach} pixels"
        return [
            f"Trees: {facts['trees']:,}, with {facts['nodes']:,} nodes, to depth {facts['depth']}; "
            f"probes from {lengths}"
        ]

    def to_member(self) -> Member:
        return Member("", members=(self.ensemble.to_member(),))

    @classmethod
    def from_member(cls, profile: Profile, settings: Settings, member: Member) -> Self:
        (trees,) = member.members
        return cls(profile, settings, TreeEnsemble.from_member(trees, len(profile.classes), profile))
