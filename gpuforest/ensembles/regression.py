"""Predicting a number for each pixel, from bagged or L2-boosted trees."""

from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from gpuforest import checks
from gpuforest.backends.base import Backend, on_host
from gpuforest.backends.layout import MAX_TREE_DEPTH, NODE, Array, Grid
from gpuforest.data.dataset import Dataset
from gpuforest.data.depth import to_units
from gpuforest.ensembles.forest import default_trees
from gpuforest.ensembles.learner import SampleWeight, TreeLearner
from gpuforest.ensembles.profile import Profile
from gpuforest.ensembles.training import Training
from gpuforest.ensembles.treemodel import Grown
from gpuforest.errors import InputError
from gpuforest.labelling.labeller import as_frames
from gpuforest.labelling.predictor import TreePredictor
from gpuforest.modelfile import Member
from gpuforest.parallel import one_by_one
from gpuforest.progress import stage
from gpuforest.runs.budget import Load, tree_bytes
from gpuforest.training.bagging import Bags, Resampling
from gpuforest.training.boosting import boost, boosting_load
from gpuforest.training.growing import Growing
from gpuforest.training.lines import LINEAR_STUMP, grow_linear_stump, sum_lines
from gpuforest.training.objectives import SquaredError
from gpuforest.training.regression import TargetMaps
from gpuforest.trees.matrix import grid_responses
from gpuforest.trees.tree import Trees

_ROUNDS = 100
_DEPTH = 8
_NO_TREE = Trees(np.zeros(1, NODE), np.zeros(1, np.int32), np.zeros((1, 1), np.int16))


def _as_task_data(depth: Any, targets: Any, focal: Any, depth_unit: Any) -> tuple[Dataset, list[Array]]:
    """A dataset whose one class is the pixels that have a target."""
    if len(depth) and np.ndim(depth[0]) == 1:
        depth, targets = [depth], [targets]
    maps = [np.ma.asarray(on_host(each)) for each in targets]
    for i, each in enumerate(maps):
        if each.dtype.kind not in "biuf" or each.ndim != 2:
            found = f"has type {each.dtype} and shape {each.shape}"
            raise InputError(f"targets[{i}] {found}; give a (height, width) map of numbers for each frame")
    filled = [
        np.ma.filled(each.astype(np.result_type(each, np.float32), copy=False), np.nan) for each in maps
    ]
    if [np.shape(frame)[:2] for frame in depth] != [each.shape for each in maps]:
        raise InputError("targets must hold one map for each depth frame, of that frame's size")
    labels = [np.where(np.isfinite(each), 0, -1).astype(np.int16) for each in filled]
    return Dataset.from_arrays(depth, labels, focal, depth_unit=depth_unit), filled


@dataclass(eq=False)
class Regressor(TreeLearner):
    """A prediction is a centre, plus a step times the sum of the trees' or the linear stumps' answers."""

    _: KW_ONLY
    min_samples_leaf: int = 4
    leaves: str = "constant"  # or "linear", for stumps: a line in the stump's own response on each side

    def _take_settings(self) -> None:
        super()._take_settings()
        if self.leaves == "linear" and self.max_depth != 1:
            raise InputError("linear leaves are for stumps; set max_depth=1")

    def fit(
        self,
        depth: Any,
        targets: Any,
        focal: Any = None,
        *,
        depth_unit: str | float | None = None,
        sample_weight: SampleWeight = None,
        progress: bool = False,
        **how: Any,
    ) -> Self:
        """Train on frames as `Dataset.from_arrays` takes them, and a float map each; NaN is no target.

        `memory`, `store` and `client` are as for a classifier.
        """
        if unknown := how.keys() - {"memory", "store", "client"}:
            raise TypeError(f"a regressor's fit takes no {min(unknown)!r}")
        data, maps = _as_task_data(depth, targets, focal, depth_unit)
        with self._running(data, sample_weight, None, progress, **how) as training:
            task = TargetMaps.of(training, maps)
            parts, divisor = self._train(training, task)
        stumps = np.concatenate(parts) if self.leaves == "linear" else np.empty(0, LINEAR_STUMP)
        trees = _NO_TREE if self.leaves == "linear" else Trees.join(parts)
        self._grown = Grown(trees, training.scales, {"centre": task.centre, "step": task.step / divisor})
        self._stumps = stumps
        self._set_profile(Profile.of(training.store))
        return self

    @abstractmethod
    def _train(self, training: Training, maps: TargetMaps) -> tuple[list[Any], int]:
        """Trees or linear stumps, and what their sum is divided by."""

    @cached_property
    def predictor(self) -> TreePredictor:
        return TreePredictor(self.backend, np.zeros(1), self._grown.trees, self._grown.scales.reach)

    def predict(
        self, depth: Any, focal: float | None = None, *, depth_unit: str | float | None = None
    ) -> Any:
        """float32 numbers for (H, W) or (N, H, W) depth, with NaN where there is no reading."""
        resolution_m, backend, frames = (
            self.profile.resolution_m,
            self.backend,
            as_frames(depth, self.backend),
        )
        xp, focal_px = (
            np if isinstance(frames, np.ndarray) else backend.xp,
            self._focal_px(focal, frames.shape[-1]),
        )
        stack, record = frames.reshape(-1, *frames.shape[-2:]), self._grown.record
        out = xp.empty(stack.shape, np.float32)
        for i in range(len(stack)):
            frame = to_units(stack[i : i + 1], self._unit_m(depth_unit), resolution_m, "depth", xp)
            grid = Grid(backend.put(frame) if xp is np else frame, focal_px)
            if len(self._stumps):
                matrix = grid_responses(backend, grid, self._grown.scales.reach, self._stumps["feature"])
                sums = backend.put(sum_lines(self._stumps, matrix))
            else:
                sums = self.predictor.votes(grid)[:, 0]
            answers = self.predictor.spread(
                (sums * record["step"] + record["centre"]).astype(np.float32), grid, np.nan
            )
            out[i : i + 1] = backend.get(answers) if xp is np else answers
        return out.reshape(frames.shape)

    def describe(self) -> dict[str, Any]:
        stumps = (
            {"trees": len(self._stumps), "nodes": 3 * len(self._stumps), "depth": 1}
            if len(self._stumps)
            else {}
        )
        return super().describe() | self._grown.describe(self.profile.resolution_m) | stumps

    def _summary(self) -> list[str]:
        count = len(self._stumps)
        parts = f"Linear stumps: {count:,}" if count else self._grown.summary(self.profile.resolution_m)
        return [*super()._summary(), parts]

    def _to_member(self) -> Member:
        stumps = {"stumps": self._stumps.view(np.uint8).reshape(-1, LINEAR_STUMP.itemsize)}
        return Member(self.method, {"settings": self.settings}, stumps, (self._grown.to_member(),))

    @classmethod
    def _from_member(
        cls, profile: Profile, member: Member, device: str | Backend, threads: int | None
    ) -> Self:
        model = cls(**member.facts["settings"], device=device, threads=threads)
        grown = Grown.from_member(member.members[0], 1)
        record = {name: checks.number(name, grown.record[name], -1e300, 1e300) for name in ("centre", "step")}
        model._grown = replace(grown, record=record)
        model._stumps = (
            member.array("stumps", np.uint8, (None, LINEAR_STUMP.itemsize)).view(LINEAR_STUMP).reshape(-1)
        )
        model._set_profile(profile)
        return model


@dataclass(eq=False)
class BaggedRegressor(Regressor):
    """The mean of trees that are each fitted to a bootstrap sample."""

    method = "bagged-regression"

    _: KW_ONLY
    bootstrap: str = "auto"

    def _train(self, training: Training, maps: TargetMaps) -> tuple[list[Any], int]:
        n_trees = self.n_estimators or default_trees(training)
        growth = self._growth(training, self.max_depth or MAX_TREE_DEPTH)
        resampling = Resampling(training, self.bootstrap)
        load = Load(resampling.n_samples, 120, n_trees, tree_bytes(resampling.n_samples, growth.max_depth, 1))
        growing = Growing(
            training, growth, load, partial(Bags, resampling=resampling, n_outputs=1, to_targets=maps.targets)
        )

        def grow_stump(number: int) -> Array:
            samples = growing.source.samples(number)
            return grow_linear_stump(growing.grower, number, samples, maps.at(training, samples), 1)

        parts: list[Any] = []
        grown = (
            one_by_one(grow_stump, range(n_trees))
            if self.leaves == "linear"
            else growing.independent_trees(n_trees, lambda *_: None)
        )
        with stage("Growing trees", n_trees, training.progress) as advance, grown as each:
            for part in each:
                parts.append(part)
                advance(len(parts))
        return parts, n_trees


@dataclass(eq=False)
class BoostedRegressor(Regressor):
    """L2-Boost: it starts from the mean, and fits each tree to the residuals. By default, 100 of depth 8."""

    method = "l2-boosting"

    max_depth: int | None = None
    _: KW_ONLY
    learning_rate: float = 0.2
    subsample: float | None = None  # the share of the samples that each tree is fitted to
    validation_fraction: float | None = None
    patience: int = 10

    def _train(self, training: Training, maps: TargetMaps) -> tuple[list[Any], int]:
        n_rounds = self.n_estimators or _ROUNDS
        learning, checking = training.hold_out(self.validation_fraction)
        growth = self._growth(training, self.max_depth or _DEPTH)
        load = boosting_load(learning, self.subsample, n_rounds, growth.max_depth, 1, 30)
        loss = partial(SquaredError, subsample=self.subsample, learning_rate=self.learning_rate, maps=maps)
        growing = Growing(learning, growth, load, loss)

        def grow_stump(number: int) -> Array:
            return grow_linear_stump(
                growing.grower, number, *growing.source.residuals(number), self.learning_rate
            )

        grow = grow_stump if self.leaves == "linear" else growing.next_tree
        return boost(growing.source, grow, n_rounds, checking, self.patience)[0], 1
