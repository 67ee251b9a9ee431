"""Models that are one set of trees whose leaves add up, whichever way the trees were grown."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, ClassVar, Self

from gpuforest import checks
from gpuforest.backends.base import Backend
from gpuforest.backends.layout import FAR, MAX_TREE_DEPTH, MAX_TREES, Array
from gpuforest.ensembles.learner import Classifier
from gpuforest.ensembles.profile import Profile
from gpuforest.labelling.predictor import TreePredictor
from gpuforest.modelfile import Member
from gpuforest.trees.features import ProbeScales
from gpuforest.trees.tree import Trees


@dataclass(frozen=True, eq=False)
class Grown:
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

    def summary(self, resolution_m: float) -> str:
        facts = self.describe(resolution_m)
        return (
            f"Trees: {facts['trees']:,}, with {facts['nodes']:,} nodes, to depth {facts['depth']}; "
            f"probes from {facts['min_offset_m']:.3g} to {facts['max_offset_m']:.3g} m"
        )

    def to_member(self) -> Member:
        return Member("trees", {**asdict(self.scales), "record": self.record}, self.trees.to_arrays())

    @classmethod
    def from_member(cls, member: Member, n_outputs: int) -> "Grown":
        trees = Trees.from_member(member, n_outputs)
        scales = (checks.whole_number(name, member.facts[name], 1, FAR) for name in ("shortest", "reach"))
        return cls(trees, ProbeScales(*scales), dict(member.facts["record"]))


@dataclass(eq=False)
class TreeModel(Classifier):
    scored: ClassVar[bool] = False  # whether leaves hold scores for a softmax, and not probabilities

    @property
    def grown(self) -> Grown:
        self.profile  # noqa: B018  (raises if the model is not trained)
        return self._grown

    def _set_grown(self, grown: Grown) -> None:
        self._grown = grown

    def _predictor(self, trees: int | None, levels: int | None) -> TreePredictor:
        kept = self.grown.trees
        if trees is not None:
            kept = kept[: checks.whole_number("trees", trees, 1, MAX_TREES)]
        if levels is not None:
            kept = kept.cut(checks.whole_number("levels", levels, 1, MAX_TREE_DEPTH))
        return TreePredictor(self.backend, self.classes.values, kept, self.grown.scales.reach, self.scored)

    def describe(self) -> dict[str, Any]:
        return super().describe() | self.grown.describe(self.profile.resolution_m)

    def _summary(self) -> list[str]:
        return [*super()._summary(), self.grown.summary(self.profile.resolution_m)]

    def _arrays(self) -> dict[str, Array]:
        """What a method stores beside its trees."""
        return {}

    def _to_member(self) -> Member:
        return Member(self.method, {"settings": self.settings}, self._arrays(), (self.grown.to_member(),))

    @classmethod
    def _from_member(
        cls, profile: Profile, member: Member, device: str | Backend, threads: int | None
    ) -> Self:
        model = cls(**member.facts["settings"], device=device, threads=threads)
        (trees,) = member.members
        model._set_grown(Grown.from_member(trees, len(profile.classes)))
        model._set_profile(profile)
        if not cls.scored and model.grown.trees.values.min() < 1:
            raise ValueError("a probability is not positive")
        return model
