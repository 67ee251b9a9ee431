"""One model made of several trained ones."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from typing_extensions import Self

from gpuforest.backends.base import Backend
from gpuforest.core import checks
from gpuforest.core.arrays import Array
from gpuforest.core.container import Member
from gpuforest.core.errors import InputError, InputWarning
from gpuforest.core.families import DEPTH, Families, Names, in_order, needs_depth
from gpuforest.core.limits import FAR
from gpuforest.core.progress import stage
from gpuforest.core.tables import format_table
from gpuforest.data.dataset import Dataset, nothing_labelled
from gpuforest.features.planes import family_of, is_of_maps
from gpuforest.features.reduction import Reductions
from gpuforest.models.estimator import Estimator
from gpuforest.models.evaluation.importances import WeightedTrees
from gpuforest.models.evaluation.scoring import known_frames
from gpuforest.models.fitted import Fitted
from gpuforest.models.labelling.merging import Mean, Merged, Rescaled, Stack, Vote
from gpuforest.models.labelling.predictor import Predictor, as_proba
from gpuforest.models.labelling.refining import Smoothing
from gpuforest.models.model import Model
from gpuforest.training.profile import Profile
from gpuforest.training.settings import Settings

RULES: dict[str, type[Mean] | type[Stack]] = {
    "average": Mean,
    "vote": Vote,
    "stacking": Stack,
    "bayesian": Mean,
}
MAX_MEMBERS = 100
MAX_NESTING = 100  # combinations within combinations; each takes some of Python's stack
_FITTED_VALUES = 4_000_000  # held-out pixels × classes × members
_MOST_FITTED_PIXELS = 200_000


@dataclass(frozen=True, eq=False)
class FittedCombination(Fitted):
    by: str
    members: tuple[Model, ...]
    rule: Mean | Stack

    @property
    def may_refine(self) -> bool:
        return all(member.fitted.may_refine for member in self.members)

    def member_predictors(self, backend: Backend, trees: int | None, levels: int | None) -> list[Predictor]:
        predictors = []
        for member in self.members:
            predictor = member.fitted.predictor(backend, trees, levels)
            ratio = self.profile.resolution_m / member.profile.resolution_m
            predictors.append(
                predictor
                if ratio == 1 or not needs_depth(self.profile.families)
                else Rescaled(predictor, ratio)
            )
        return predictors

    def predictor(self, backend: Backend, trees: int | None, levels: int | None) -> Predictor:
        return Merged(self.member_predictors(backend, trees, levels), self.rule)

    def weighted_trees(self) -> list[WeightedTrees]:
        return [
            part._replace(weight=part.weight * abs(weight))
            for member, weight in zip(self.members, self.rule.weights.tolist(), strict=True)
            for part in member.fitted.weighted_trees()
        ]

    def describe(self) -> dict[str, Any]:
        members = [member.describe() for member in self.members]
        return {"by": self.by, "weights": self.rule.weights.tolist(), "members": members}

    def summary(self) -> list[str]:
        numbered = enumerate(zip(self.members, self.rule.weights, strict=True), 1)
        rows = [[str(i), member.method, f"{weight:.4f}"] for i, (member, weight) in numbered]
        return [f"By: {self.by}", format_table([["member", "method", "weight"], *rows], 2)]

    def to_member(self) -> Member:
        members = tuple(Member("model", members=member.to_members()) for member in self.members)
        return Member("", {"by": self.by}, self.rule.arrays(), members)

    @classmethod
    def from_member(cls, profile: Profile, settings: Settings, member: Member) -> Self:
        members = _checked([Estimator.restore(each.members) for each in member.members])
        if list(map(_class_text, profile.classes)) != list(map(_class_text, members[0].classes)):
            raise ValueError("its members have other classes than it has")
        if (profile.families, profile.planes) != (_families_of(members), _planes_of(members)):
            raise ValueError("its members have other features than it has")
        rule = RULES[member.facts["by"]].from_member(member, len(members), len(profile.classes))
        return cls(profile, settings, member.facts["by"], members, rule)


class Combination(Model):
    """What `combine` returns. It holds its own copy of each member."""

    method = "combination"
    fitted_type = FittedCombination

    by: str = field(kw_only=True)
    members: tuple[Model, ...] = field(kw_only=True, repr=False)
    rule: Mean | Stack = field(kw_only=True, repr=False)

    @property
    def weights(self) -> Array:
        """Each member's weight; for stacking, its mean over the classes."""
        return self.rule.weights

    def member_predictors(self, trees: int | None = None, levels: int | None = None) -> list[Predictor]:
        return self.fitted.member_predictors(self.backend, trees, levels)

    def averaged_members(self) -> list[Predictor]:
        return self.member_predictors() if self.by == "average" else []

    @classmethod
    def _holding(cls, fitted: Any, **keywords: Any) -> Self:
        for member in fitted.members:
            member.set_params(**keywords)
        return super()._holding(fitted, by=fitted.by, members=fitted.members, rule=fitted.rule, **keywords)


def _checked(models: Sequence[Any], names: Sequence[str] | None = None) -> tuple[Model, ...]:
    names = names or [f"model {i + 1}" for i in range(len(models))]
    if not 2 <= len(models) <= MAX_MEMBERS:
        raise InputError(f"combining takes from 2 to {MAX_MEMBERS} models, not {len(models)}")
    if len(names) != len(models):
        raise InputError(f"`names` is {names!r}; give one for each of the {len(models)} models")
    for name, model in zip(names, models, strict=True):
        if not isinstance(model, Model):
            raise InputError(f"{name} is a {type(model).__name__}; only trained classifiers can be combined")
        first, this = ([_class_text(c) for c in each.classes] for each in (models[0], model))
        if first != this:
            only = {names[0]: [c for c in first if c not in this], name: [c for c in this if c not in first]}
            found = "; ".join(f"only {who} has {', '.join(which)}" for who, which in only.items() if which)
            raise InputError(
                f"the models' classes differ: {found or 'in order'}. Train them on the same classes"
            )
        if needs_depth(model.profile.families) != needs_depth(models[0].profile.families):
            raise InputError(
                f"only one of {names[0]} and {name} uses depth, so their offsets have different units; "
                "train both with depth or shape among their `features`, or neither"
            )
    return tuple(models)


def _nesting(model: Model) -> int:
    return 1 + max(map(_nesting, model.members)) if isinstance(model, Combination) else 0


def _families_of(models: Sequence[Model]) -> Families:
    return in_order(family for model in models for family in model.profile.families)


def _planes_of(models: Sequence[Model]) -> Names:
    families = DEPTH, *_families_of(models)
    planes = dict.fromkeys(plane for model in models for plane in model.profile.planes)
    return tuple(sorted(planes, key=lambda plane: (families.index(family_of(plane)), is_of_maps(plane))))


def _reductions_of(models: Sequence[Model]) -> Reductions:
    """Each member keeps its own. These, which have the most planes, say what a frame must come with."""
    every = sorted(
        (each for model in models for each in model.profile.reductions), key=lambda r: len(r.names)
    )
    return tuple({each.family: each for each in every}.values())


def _gentlest_smoothing(members: Sequence[Model], resolution_m: float) -> Smoothing | None:
    """Each member's is the most that its classes can bear."""
    found = [member.fitted.smoothing for member in members]
    if not all(found):
        return None
    radius_m = min(own.radius * each.profile.resolution_m for own, each in zip(found, members, strict=True))
    by_class = zip(*(own.class_weights or (1,) * len(members[0].classes) for own in found), strict=True)
    weights = tuple(math.fsum(each) / len(members) for each in by_class)
    angle = min(own.thickness_angle for own in found)
    return Smoothing(min(round(radius_m / resolution_m), FAR), angle, weights if min(weights) < 1 else ())


def _class_text(member: Any) -> str:
    """Its value in labels, with its name and its code in masks where these say more."""
    more = [text for text in dict.fromkeys([member.name, str(member.code)]) if text != str(member.value)]
    return f"{member.value} ({', '.join(more)})" if more else str(member.value)


def _held_out_answers(model: Combination, data: Dataset, progress: bool) -> tuple[list[Array], Array, int]:
    """Each member's probabilities for a sample of pixels, their truth, and how many frames gave some."""
    frames = known_frames(model, data)
    predictors = model.member_predictors()
    n_pixels = min(_FITTED_VALUES // (len(predictors) * len(model.classes)), _MOST_FITTED_PIXELS)
    answers = []
    truth = []
    n_seen = 0
    with stage("Fitting", len(data), progress) as advance:
        for known in frames:
            wanted = known.thinned(-(-n_pixels // len(data)))
            answers.append([as_proba(known.evidence(predictor, wanted)) for predictor in predictors])
            truth.append(known.truth[wanted])
            n_seen += known.was_trained_on
            advance(len(truth))
    if not any(map(len, truth)):
        raise nothing_labelled(data, "fit")
    if n_seen:
        warnings.warn(
            f"{n_seen} of these {len(data)} frames were trained on by a member, so the weights will favour "
            "whichever overfits most; give frames that no member has seen",
            InputWarning,
            stacklevel=3,
        )
    proba = [np.concatenate(each) for each in zip(*answers, strict=True)]
    return proba, np.concatenate(truth), sum(len(each) > 0 for each in truth)


def combine(
    models: Sequence[Model],
    by: str = "average",
    data: Dataset | None = None,
    *,
    prior: Sequence[float] | None = None,
    observations: float | None = None,
    names: Sequence[str] | None = None,
    progress: bool = False,
) -> Combination:
    """One model from trained models with the same classes, on the first one's device.

    Args:
        by: "average" or "vote"; or "stacking" or "bayesian", which are fitted on `data`.
        data: Frames that no member has learnt from.
        prior: For "bayesian", each model's weight before `data`. By default they are equal.
        observations: For "bayesian", how many independent observations one frame is worth. By default 1.
        names: What messages call the models.
    """
    if isinstance(models, Estimator):
        raise InputError("give the models as one list, as in combine([first, second])")
    models = _checked(list(models), names)
    if max(map(_nesting, models)) >= MAX_NESTING:
        raise InputError(
            f"combinations may be nested {MAX_NESTING} deep, and this would be deeper; "
            f"combine up to {MAX_MEMBERS} models in one step instead"
        )
    is_fitted = checks.choice("by", by, RULES) in ("stacking", "bayesian")
    if is_fitted and data is None:
        raise InputError(f"{by} is fitted on frames that no member has learnt from; give them as `data`")
    if not is_fitted and data is not None:
        raise InputError(f"{by} fits nothing, so it takes no data; leave it out, or use stacking or bayesian")
    if by != "bayesian" and (prior is not None or observations is not None):
        raise InputError("`prior` and `observations` apply only to bayesian averaging")
    if prior is not None and np.shape(prior) != (len(models),):
        raise InputError(f"`prior` is {prior!r}; give one weight for each of the {len(models)} models")
    given = [1] * len(models) if prior is None else prior
    priors = np.array([checks.number("a prior", weight, 1e-12, 1e12) for weight in given])
    per_frame = checks.number("observations", 1 if observations is None else observations, 0, 1e9)

    members = _checked([Estimator.restore(model.to_members()) for model in models])
    hashes = np.unique(np.concatenate([member.profile.frame_hashes for member in members]), axis=0)
    resolution_m = min(member.profile.resolution_m for member in members)
    first = members[0].profile
    thickness = min(round(first.thickness * first.resolution_m / resolution_m), FAR)
    profile = replace(
        first,
        frame_hashes=hashes,
        resolution_m=resolution_m,
        families=_families_of(members),
        planes=_planes_of(members),
        reductions=_reductions_of(members),
        thickness=thickness,
    )

    def merged_by(rule: Mean | Stack) -> Combination:
        smoothing = _gentlest_smoothing(members, resolution_m)
        if smoothing and isinstance(rule, Stack):  # which has weighed the classes anew
            smoothing = replace(smoothing, class_weights=())
        fitted = FittedCombination(profile, Settings(), by, members, rule, smoothing=smoothing)
        model = Combination._holding(fitted, device=models[0].device, threads=models[0].threads)
        for member in reversed(members):
            model.additions |= member.additions
        return model

    even = merged_by((Vote if by == "vote" else Mean)(np.full(len(members), 1 / len(members))))
    if data is None:
        return even
    proba, truth, n_frames = _held_out_answers(even, data, progress)
    if by == "stacking":
        return merged_by(Stack.fit(proba, truth))
    own_proba = np.stack([each[np.arange(len(truth)), truth] for each in proba])
    return merged_by(Mean.posterior(priors, own_proba, per_frame * n_frames))
