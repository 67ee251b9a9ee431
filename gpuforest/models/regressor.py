"""The base of every method that predicts a number for each pixel."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from typing_extensions import Self

from gpuforest.backends.base import on_host
from gpuforest.backends.layout import NODE, Grid
from gpuforest.core import checks
from gpuforest.core.arrays import Array, DeviceArray
from gpuforest.core.container import Member
from gpuforest.core.errors import InputError
from gpuforest.core.families import DEPTH, FAMILIES, Families, channels_of
from gpuforest.data.channels import families_for, named_channels, sole_image_first, warn_of_unused
from gpuforest.data.dataset import Dataset
from gpuforest.data.store.frames import digest
from gpuforest.features.matrix import grid_responses
from gpuforest.features.planes import check_sources
from gpuforest.models.estimator import Estimator
from gpuforest.models.fitted import FittedTrees, TreeEnsemble
from gpuforest.models.labelling.frames import arrays_of, as_frame, borrowing, take_in
from gpuforest.models.labelling.predictor import Predictor
from gpuforest.models.labelling.runner import FrameRunner, shareable
from gpuforest.training.profile import Profile
from gpuforest.training.regression import LINEAR_STUMP, TargetMaps, sum_lines
from gpuforest.training.resources import Place, Resources
from gpuforest.training.settings import Settings
from gpuforest.training.training_set import SampleWeight, TrainingSet
from gpuforest.training.trees.tree import Trees

_NO_TREE = Trees(np.zeros(1, NODE), np.zeros(1, np.int32), np.zeros((1, 1), np.int16))


@dataclass(frozen=True, eq=False)
class FittedRegression(FittedTrees):
    """A prediction is a centre, plus a step times the sum of the trees' or the linear stumps' answers."""

    has_scores = False

    stumps: Array  # LINEAR_STUMP records, which take the place of the trees if there are any

    @classmethod
    def of(
        cls, training: TrainingSet, settings: Settings, maps: TargetMaps, learners: list[Any], divisor: int
    ) -> Self:
        """From trees or linear stumps, and what their sum is to be divided by."""
        is_linear = settings.leaves == "linear"
        trees = _NO_TREE if is_linear else Trees.join(learners)
        stumps = np.concatenate(learners) if is_linear else np.empty(0, LINEAR_STUMP)
        record = {"centre": maps.centre, "step": maps.step / divisor}
        return cls(training.profile, settings, TreeEnsemble(trees, training.scales, record), stumps)

    def values(self, predictor: Predictor, grid: Grid) -> DeviceArray:
        """float32 predictions in the grid's shape, with NaN for the pixels that it does not choose."""
        backend = predictor.backend
        if len(self.stumps):
            matrix = grid_responses(backend, grid, self.ensemble.scales, self.stumps["feature"])
            sums = backend.put(sum_lines(self.stumps, matrix))
        else:
            sums = predictor.evidence(grid)[:, 0]
        record = self.ensemble.record
        return predictor.spread((sums * record["step"] + record["centre"]).astype(np.float32), grid, np.nan)

    def describe(self) -> dict[str, Any]:
        count = len(self.stumps)
        return super().describe() | ({"trees": count, "nodes": 3 * count, "depth": 1} if count else {})

    def summary(self) -> list[str]:
        return [f"Linear stumps: {len(self.stumps):,}"] if len(self.stumps) else super().summary()

    def to_member(self) -> Member:
        stumps = self.stumps.view(np.uint8).reshape(-1, LINEAR_STUMP.itemsize)
        return replace(super().to_member(), arrays={"stumps": stumps})

    @classmethod
    def from_member(cls, profile: Profile, settings: Settings, member: Member) -> Self:
        checks.whole_number("the number of classes", len(profile.classes), 1, 1)
        ensemble = FittedTrees.from_member(profile, settings, member).ensemble
        record = {key: checks.number(key, ensemble.record[key], -1e300, 1e300) for key in ("centre", "step")}
        stumps = member.array("stumps", np.uint8, (None, LINEAR_STUMP.itemsize))
        stumps = stumps.view(LINEAR_STUMP).reshape(-1)
        check_sources(stumps["feature"], profile.planes)
        return cls(profile, settings, replace(ensemble, record=record), stumps)


def _target_maps(targets: Any) -> list[Array]:
    """A float map for each frame, with NaN where there is no target."""
    targets = [targets] if _is_one_map(targets) else targets
    maps = [np.ma.asarray(on_host(each)) for each in targets]
    for i, each in enumerate(maps):
        if each.dtype.kind not in "biuf" or each.ndim != 2:
            found = f"has type {each.dtype} and shape {each.shape}"
            raise InputError(f"targets[{i}] {found}; give a (height, width) map of numbers for each frame")
    floats = (each.astype(np.result_type(each, np.float32), copy=False) for each in maps)
    return [np.ma.filled(each, np.nan) for each in floats]


def _is_one_map(targets: Any) -> bool:
    return bool(len(targets)) and np.ndim(targets[0]) == 1


def _frames_for(
    maps: list[Array], is_one: bool, depth: Any, images: Mapping[str, Any], families: Families
) -> tuple[Any, dict[str, Any]]:
    """A sequence of depth frames, or None if the families need none; and a sequence of each other image."""
    depth, images = sole_image_first(depth, images, families)
    given = {
        name: [each] if is_one else each
        for name, each in {DEPTH: depth, **images}.items()
        if each is not None
    }
    for name, frames in given.items():
        may_be_coarse = name not in FAMILIES and not given.keys().isdisjoint(FAMILIES)
        if not may_be_coarse and [np.shape(frame)[:2] for frame in frames] != [each.shape for each in maps]:
            raise InputError(f"targets must hold one map for each {name} frame, of that frame's size")
    return given.pop(DEPTH, None), given


class Regressor(Estimator):
    """A model that gives each pixel a number."""

    train: ClassVar[Callable[..., FittedRegression]]  # from a TrainingSet, Settings and TargetMaps
    fitted_type = FittedRegression

    def checked_settings(self) -> Settings:
        settings = replace(super().checked_settings(), balanced=False, refine=False)
        if settings.leaves == "linear" and settings.max_depth != 1:
            raise InputError("linear leaves are for stumps; set `max_depth=1`")
        return settings

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import RegressorTags, Tags, TargetTags

        return Tags("regressor", TargetTags(required=True), regressor_tags=RegressorTags())

    def fit(
        self,
        depth: Any,
        targets: Any,
        focal: Any = None,
        *,
        depth_unit: str | float | None = None,
        colour: Any = None,
        infrared: Any = None,
        planes: Mapping[str, Any] | None = None,
        sample_weight: SampleWeight = None,
        progress: bool = False,
        memory: str | int | None = None,
        store: Place = None,
        checkpoint: Place = None,
        resume: bool | Estimator = False,
        client: Any = None,
    ) -> Self:
        """Train, and return this model. `targets` is a float map for each frame, where NaN is no target.

        The other arguments are as for a classifier's `fit`.
        """
        images = named_channels(colour, infrared, planes)
        families = self.checked_settings().features or families_for(depth, images)
        warn_of_unused(images, families)
        maps = _target_maps(targets)
        depth, images = _frames_for(maps, _is_one_map(targets), depth, images, families)
        masks = [np.where(np.isfinite(each), 0, -1).astype(np.int16) for each in maps]
        # A regressor has no sureness by which to tell the turn of later frames, so none is turned.
        data = Dataset.from_arrays(depth, masks, focal, depth_unit=depth_unit, planes=images, rotate=0)
        with self._coordinating(client):
            self._run(
                lambda model, training, settings: type(model).train(
                    training, settings, TargetMaps.of(training, maps)
                ),
                partial(type(self).prepare, data=data, sample_weight=sample_weight, progress=progress),
                Resources.given(memory, store, checkpoint, client),
                resume,
                lambda: {"the targets": digest(*maps)},
            )
        return self

    def predict(
        self,
        depth: Any = None,
        focal: float | None = None,
        *,
        depth_unit: str | float | None = None,
        colour: Any = None,
        infrared: Any = None,
        planes: Mapping[str, Any] | None = None,
    ) -> Any:
        """float32 numbers for (H, W) or (N, H, W) depth, with NaN where there is no reading."""
        families = self.profile.families
        frame = as_frame(depth, colour, infrared, planes)
        predictor = self.predictor
        self.backend.synchronize()  # frames are worked on other streams than the model went up on
        with borrowing(self.backend, *arrays_of(frame)):
            view = take_in(frame, self._frame_options(focal, depth_unit), self.backend)
            runner = FrameRunner(self.backend, view.depth_unit, self.profile.resolution_m, self._unit_check)

            def work(stack: DeviceArray, *others: DeviceArray) -> tuple[DeviceArray]:
                channels = dict(zip(channels_of(families), others, strict=True))
                return (self.fitted.values(predictor, Grid(stack, view.camera.fx, channels=channels)),)

            pixel_bytes = 48 + 4 * (len(self.fitted.stumps) + len(self.profile.planes))
            (values,) = runner.per_pixel(work, arrays_of(view), pixel_bytes)
            xp = np if isinstance(values, np.ndarray) else self.backend.xp
            return shareable(view.restore(values, xp, np.nan))

    def score(
        self,
        depth: Any,
        targets: Any,
        focal: float | None = None,
        *,
        depth_unit: str | float | None = None,
        colour: Any = None,
        infrared: Any = None,
        planes: Mapping[str, Any] | None = None,
    ) -> float:
        """R² over the pixels that have both depth and a target: 1 is perfect, and their mean scores 0."""
        maps = _target_maps(targets)
        images = named_channels(colour, infrared, planes)
        depth, images = _frames_for(maps, _is_one_map(targets), depth, images, self.profile.families)

        def predict(i: int) -> Array:
            own = {name: each[i] for name, each in images.items()}
            return on_host(
                self.predict(None if depth is None else depth[i], focal, depth_unit=depth_unit, planes=own)
            )

        truth = np.concatenate([each.ravel() for each in maps], dtype=np.float64)
        predicted = [predict(i).ravel() for i in range(len(maps))]
        errors = np.concatenate(predicted) - truth
        scored = np.isfinite(errors)
        if not scored.any() or not truth[scored].var():
            raise InputError("R² needs pixels that have both depth and a target, and targets that differ")
        return float(1 - np.square(errors[scored]).mean() / truth[scored].var())
