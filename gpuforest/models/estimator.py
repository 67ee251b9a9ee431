"""What classifiers and regressors share: a device, a training run, what it fitted, and the model file."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from typing_extensions import Self

from gpuforest.backends import select_backend
from gpuforest.backends.base import Backend
from gpuforest.core import checks
from gpuforest.core.arrays import Array
from gpuforest.core.container import Member, write_members
from gpuforest.core.errors import DeviceMemoryError, InputError, NotFittedError
from gpuforest.core.families import DEPTH_ONLY, needs_depth
from gpuforest.core.tables import html_lines
from gpuforest.data.augment import Augmentation
from gpuforest.data.cameras.rectification import gravity_for
from gpuforest.data.dataset import Dataset
from gpuforest.data.depth.units import UnitCheck
from gpuforest.data.setups import Expectations
from gpuforest.data.splits import training_split
from gpuforest.models import registry
from gpuforest.models.evaluation.importances import Importances
from gpuforest.models.fitted import Fitted, FittedTrees, TreeEnsemble
from gpuforest.models.labelling.options import LabelOptions
from gpuforest.models.labelling.predictor import Predictor
from gpuforest.models.parameters import Parameters
from gpuforest.training.checkpoint import Checkpoint, began_with_depth_alone, has_run, refuse_changes
from gpuforest.training.forecast import check_room
from gpuforest.training.profile import Profile
from gpuforest.training.resources import Resources
from gpuforest.training.settings import Settings
from gpuforest.training.training_set import SampleWeight, TrainingSet
from gpuforest.training.trees.tree import Trees

_FOLLOWS_FIT = "predictor", "importances", "_unit_check"
_FOLLOWS_DEVICE = "backend", "predictor", "_has_left_card"
_LEAST_BYTES_A_PIXEL = 30  # that any method with trees holds

Answer = TypeVar("Answer")

_log = logging.getLogger(__name__)


def _predictor_on(fitted: Fitted, device: str, threads: int | None, *cut: int | None) -> Predictor:
    return _picklable_predictor(fitted, select_backend(device, threads), device, threads, *cut)


def _picklable_predictor(
    fitted: Fitted, backend: Backend, device: str, threads: int | None, *cut: int | None
) -> Predictor:
    predictor = fitted.predictor(backend, *cut)
    predictor.make_again = partial(_predictor_on, fitted, device, threads, *cut)
    return predictor


class Estimator(Parameters):
    """Checks a method's settings, calls its training function, and holds the `Fitted` that this returns."""

    method: ClassVar[str]  # its name in the registry
    fitted_type: ClassVar[type[Fitted]] = FittedTrees

    def __post_init__(self) -> None:
        super().__post_init__()
        self._fitted: Fitted | None = None
        self.last_checkpoint: Checkpoint | None = None  # of the latest `fit` that was given a folder

    def __setattr__(self, name: str, value: Any) -> None:
        """What was worked out for another device or another fit is dropped."""
        super().__setattr__(name, value)
        stale = {"device": _FOLLOWS_DEVICE, "threads": _FOLLOWS_DEVICE, "_fitted": _FOLLOWS_FIT}
        for each in stale.get(name, ()):
            vars(self).pop(each, None)

    def __getstate__(self) -> dict[str, Any]:
        """Threads and device memory stay behind when a model goes to another process."""
        state = {name: value for name, value in vars(self).items() if name not in _FOLLOWS_DEVICE}
        return state | {"device": self._device_name, "last_checkpoint": None}

    @property
    def _device_name(self) -> str:
        return self.device if isinstance(self.device, str) else self.device.name

    @cached_property
    def backend(self) -> Backend:
        return select_backend(self.device, self.threads)

    @property
    def fitted(self) -> Any:
        """The `fitted_type` record of what was learnt."""
        if self._fitted is None:
            raise NotFittedError("this model is not trained yet; call fit first")
        return self._fitted

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted is not None

    @property
    def profile(self) -> Profile:
        """The classes, camera and depth step of the training frames."""
        return self.fitted.profile

    @property
    def settings(self) -> dict[str, Any]:
        """What the last fit used, whatever has been set since; or before a fit, what one would use."""
        return (self._fitted.settings if self._fitted else self.checked_settings()).to_dict(self.takes)

    @property
    def grown(self) -> TreeEnsemble:
        """The trees of a model that is one set of them."""
        return self.fitted.ensemble

    @cached_property
    def importances(self) -> Importances | None:
        """What the trees rely on, by plane and scale. It prints as a table. None if there are no trees."""
        parts = self.fitted.weighted_trees()
        return Importances.of(parts, self.profile.families, self.profile.planes) if parts else None

    @property
    def feature_importances_(self) -> Array:
        """(planes, scales) shares that add up to one. `importances` names the rows and columns."""
        if self.importances is None:
            raise AttributeError(f"{self.method} has no trees, and so no feature importances")
        return self.importances.table

    @cached_property
    def predictor(self) -> Predictor:
        """The whole model on its device."""
        return self._new_predictor(None, None)

    def _new_predictor(self, trees: int | None, levels: int | None) -> Predictor:
        return _picklable_predictor(self.fitted, self.backend, self._device_name, self.threads, trees, levels)

    @cached_property
    def _unit_check(self) -> UnitCheck:
        return UnitCheck(self.profile.resolution_m, self.profile.median_m, first_only=False)

    def _frame_options(
        self, focal: float | None, depth_unit: str | float | None, rotate: float | None = None
    ) -> LabelOptions:
        """For frames of any size, with this focal length, unit and turn unless they have their own."""
        profile = self.profile
        return LabelOptions(
            profile.families,
            profile.resolution_m,
            Expectations(profile.camera, profile.median_m, profile.unit_m, profile.quarters, profile.levels),
            profile.planes,
            profile.reductions,
            gravity=gravity_for(rotate),
            focal_px=None if focal is None else checks.focal_px(focal),
            unit_m=checks.depth_unit_m(depth_unit),
        )

    def _data_settings(self) -> Settings:
        """The settings by which frames are read and sampled."""
        return self.checked_settings()

    def prepare(
        self,
        data: Dataset,
        sample_weight: SampleWeight = None,
        augment: Augmentation | None = None,
        progress: bool = False,
        run: Resources | None = None,
    ) -> TrainingSet:
        """Read and store the frames, so that `train_on` can train several models from them."""
        settings = self._data_settings()
        resources = run or Resources()
        data, sample_weight = training_split(data, sample_weight)
        job = data, settings, augment, self._bytes_a_pixel(data), resources.memory
        self._where_it_fits(self, lambda: check_room(self.backend, *job))
        return TrainingSet.read(
            data, settings, self.backend, self.threads, resources, sample_weight, augment, progress
        )

    def _bytes_a_pixel(self, data: Dataset) -> float:
        """About what training holds on its device, for each pixel that the frames may give."""
        return _LEAST_BYTES_A_PIXEL if "max_depth" in self.takes else 0

    def _where_it_fits(self, model: "Estimator", attempt: Callable[[], Answer]) -> Answer:
        """If the card is too small, "auto" moves this and `model` to the CPU until the next fit."""
        try:
            return attempt()
        except DeviceMemoryError as error:
            if self.device != "auto":
                raise
            _log.info(f"Training on the CPU, as {error.args[0]}")
        self.backend = model.backend = select_backend("cpu", self.threads)
        self._has_left_card = True
        return attempt()

    @contextmanager
    def _coordinating(self, client: Any) -> Iterator[None]:
        """With a cluster, `device` is for its workers, and the work that is left here needs no card."""
        if client is None:
            yield
            return
        device = self.device
        self.device = device  # which drops what is on it
        self.backend = select_backend("numpy" if self._device_name == "numpy" else "cpu", self.threads)
        try:
            yield
        finally:
            self.device = device

    def _run(
        self,
        train: Callable[[Self, TrainingSet, Settings], Fitted],
        prepare: Callable[..., TrainingSet],
        resources: Resources,
        resume: "bool | Estimator",
        more_facts: Callable[[], dict[str, Any]] = dict,
    ) -> None:
        """Train, with `fit`'s budget, checkpoint and cluster. If that fails, the model stays as it was.

        `train` and `prepare` take an estimator first. `more_facts` tells apart any data that `train` has
        besides the frames.
        """
        if "_has_left_card" in vars(self):
            self.device = self.device  # which drops the backend, as this job may fit
        earlier = self._model_to_resume(resume, resources.checkpoint)
        model = self._as_it_began(earlier, resources.checkpoint) if resume else self
        settings = model.checked_settings()
        with resources.opened(self._device_name) as opened, self.backend.memory_limit(resources.memory):
            training = self._where_it_fits(model, lambda: prepare(model, run=opened))
            settings = replace(settings, features=training.store.families)
            facts = {}
            if resources.checkpoint or earlier:
                facts = self._identity() | training.digests() | more_facts()
            kept = None
            if earlier:
                kept = self._trees_to_keep(earlier, training, facts)
            if earlier and kept and settings.n_estimators is None:
                settings = replace(settings, n_estimators=earlier.fitted.settings.n_estimators)
            planes = earlier.profile.planes if earlier and kept else training.scales.planes
            are_older = bool(earlier and kept and "out_of_bag_frames" in earlier.grown.record)
            checkpoint = Checkpoint(resources.checkpoint, facts, bool(resume), kept, planes, are_older)
            self.last_checkpoint = checkpoint if checkpoint.is_kept else None
            scales = replace(training.scales, planes=checkpoint.planes)
            ready = partial(replace, training, scales=scales, checkpoint=checkpoint)
            self._fitted = self._where_it_fits(
                model, lambda: train(model, ready(backend=self.backend), settings)
            )

    def _as_it_began(self, earlier: "Estimator | None", folder: Path | None) -> Self:
        """This model, unless its features are the default and it resumes a run on depth alone.

        Such a run may date from when depth was the default, and its command must go on working.
        """
        was_depth_alone = (
            earlier.profile.families == DEPTH_ONLY if earlier else folder and began_with_depth_alone(folder)
        )
        if not was_depth_alone or self._data_settings().features:
            return self
        _log.info("The run began with depth as its only features, so it goes on with those")
        began: dict[str, Any] = {
            "features": DEPTH_ONLY,
            "refine": self._data_settings().refine and bool(earlier and earlier.fitted.may_refine),
        }
        return replace(
            self, device=self.backend, **{name: began[name] for name in began if name in self.takes}
        )

    def _model_to_resume(self, resume: "bool | Estimator", folder: Path | None) -> "Estimator | None":
        """The finished model that `resume` stands for, with the settings that it was trained with."""
        if isinstance(resume, Estimator):
            return resume._holding(resume.fitted)
        if not checks.switch("resume", resume) or (folder and has_run(folder)):
            return None
        if not (self._fitted or folder):
            raise InputError("there is nothing to resume from; give a checkpoint folder, or a trained forest")
        return self._holding(self._fitted) if self._fitted else None

    def _identity(self) -> dict[str, Any]:
        """What a checkpoint must share with this model. The features are among the training set's digests.

        No tree depends on refinement, or on how many trees follow it. A checkpoint's folder is named by
        these, so a setting that its method has gained since the first release counts only if it is given.
        """
        settings = self.checked_settings()
        left_out = ["n_estimators", "features", "refine"]
        if settings.validation_fraction is None and "patience" not in self.takes:
            left_out.append("validation_fraction")
        return {"method": self.method} | settings.to_dict(name for name in self.takes if name not in left_out)

    def _trees_to_keep(
        self, earlier: "Estimator", training: TrainingSet, facts: dict[str, Any]
    ) -> Trees | None:
        """The trees of `earlier` to go on from, or None: only a forest's can be added to.

        Raises InputError unless `earlier` had the same settings and data.
        """
        then = earlier._identity() | earlier.profile.digests()
        refuse_changes(then, self._identity() | training.profile.digests(), "the finished model")
        _log.info("Trees can be added only to a forest, so training starts from the beginning")
        return None

    def describe(self) -> dict[str, Any]:
        """Facts about the trained model that JSON can hold."""
        profile = self.profile
        facts = {
            "method": self.method,
            "training_frames": len(profile.frame_hashes),
            "median_m": round(profile.median_m, 6),
            "resolution_m": profile.resolution_m,
            "camera": profile.camera_facts,
            "features": list(profile.families),
        }
        facts |= {"backbone": profile.backbone.to_facts()} if profile.backbone else {}
        return facts | self._stored_settings() | self.fitted.describe()

    def _stored_settings(self) -> dict[str, Any]:
        return {"settings": self.settings} if self.takes else {}

    def _data_summary(self) -> list[str]:
        profile = self.profile
        camera = profile.camera
        frames = f"Trained on: {len(profile.frame_hashes):,} frames of {camera.width}×{camera.height}"
        if needs_depth(profile.families):
            frames += f", focal {camera.fx:.1f} px, median depth {profile.median_m:.2f} m"
        network = f"; the backbone is {profile.backbone.source}" if profile.backbone else ""
        return [frames, f"Features: {', '.join(profile.families)}{network}"]

    def __str__(self) -> str:
        if self._fitted is None:
            return repr(self)
        return "\n".join([f"Method: {self.method}", *self._data_summary(), *self._fitted.summary()])

    def _repr_html_(self) -> str:
        return html_lines(repr(self), str(self) if self._fitted else "Not trained yet")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file. One that is there already is replaced only once the new one is whole."""
        write_members(Path(path), self.to_members())

    def to_members(self) -> tuple[Member, ...]:
        """What the model file holds."""
        own = self._own_member()
        own = replace(own, type=self.method, facts=self._stored_settings() | own.facts)
        return self.profile.to_member(), own

    def _own_member(self) -> Member:
        return self.fitted.to_member()

    @classmethod
    def _fitted_from(cls, profile: Profile, settings: Settings, member: Member) -> Fitted:
        return cls.fitted_type.from_member(profile, settings, member)

    @staticmethod
    def restore(
        members: tuple[Member, ...], device: str | Backend = "auto", threads: int | None = None
    ) -> "Estimator":
        """The model that gave `to_members`. Raises one of MALFORMED if they must not reach a kernel."""
        profile, member, *additions = members
        if member.type not in registry.KINDS:
            raise NotImplementedError(f"a {member.type!r} model")
        kind: type[Estimator] = registry.estimator_class(member.type)
        settings = kind(**member.facts["settings"]).checked_settings() if kind.takes else Settings()
        fitted = kind._fitted_from(Profile.from_member(profile), settings, member)
        model = kind._holding(fitted, device=device, threads=threads)
        for addition in additions:
            model._restore_addition(addition)
        return model

    @classmethod
    def _holding(cls, fitted: Any, **keywords: Any) -> Self:
        """A trained model whose attributes are the settings that `fitted` was trained with."""
        model = cls(**fitted.settings.to_dict(cls.takes), **keywords)
        model._fitted = fitted
        return model

    def _restore_addition(self, member: Member) -> None:
        raise ValueError(f"it holds an unknown member, {member.type!r}")
