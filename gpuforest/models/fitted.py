"""What a training function returns: a record of what was learnt, which is on no device and never changes."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from typing_extensions import Self

from gpuforest.backends.base import Backend
from gpuforest.core import checks
from gpuforest.core.container import Member
from gpuforest.core.families import needs_depth
from gpuforest.core.limits import FAR, MAX_TREE_DEPTH, MAX_TREES
from gpuforest.features.candidates import ProbeScales
from gpuforest.features.planes import check_sources
from gpuforest.models.evaluation.importances import WeightedTrees
from gpuforest.models.labelling.predictor import Predictor, TreePredictor
from gpuforest.training.profile import Profile
from gpuforest.training.settings import Settings
from gpuforest.training.trees.packing import pack_trees, unpack_trees
from gpuforest.training.trees.tree import Trees


@dataclass(frozen=True, eq=False)
class Fitted(ABC):
    profile: Profile
    settings: Settings

    @property
    def refines(self) -> bool:
        """Whether its probabilities are smoothed, unless the caller says not."""
        return self.settings.refine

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
