"""The base of every method that learns classes from frames."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import Any, ClassVar

import numpy as np
from typing_extensions import Self

from gpuforest.core import checks
from gpuforest.core.progress import stage
from gpuforest.data.augment import Augmentation
from gpuforest.data.channels import families_for, named_channels, warn_of_unused
from gpuforest.data.dataset import as_dataset
from gpuforest.data.splits import training_split
from gpuforest.models.estimator import Estimator
from gpuforest.models.evaluation.metrics import Report
from gpuforest.models.evaluation.validation import Unseen, frames_to_score, validate
from gpuforest.models.fitted import Fitted, Score
from gpuforest.models.model import Model
from gpuforest.training.holding_out import spread
from gpuforest.training.resources import Place, Resources
from gpuforest.training.settings import Settings
from gpuforest.training.training_set import NoWeightError, SampleWeight, TrainingSet


class Classifier(Model):
    """A method names itself in `method`, lists its settings in `takes`, and gives its function as `train`."""

    train: ClassVar[Callable[..., Fitted]]  # from a TrainingSet and Settings

    def fit(
        self,
        data: Any = None,
        masks: Any = None,
        *,
        focal: Any = None,
        depth_unit: str | float | None = None,
        colour: Any = None,
        infrared: Any = None,
        planes: Mapping[str, Any] | None = None,
        sample_weight: SampleWeight = None,
        augment: bool | Augmentation = False,
        progress: bool = False,
        memory: str | int | None = None,
        store: Place = None,
        checkpoint: Place = None,
        resume: bool | Estimator = False,
        client: Any = None,
        overwrite: bool = False,
    ) -> Self:
        """Train, and return this model. The arguments from `progress` on do not change what it learns.

        Args:
            data: A `Dataset`; or depth as an (H, W) frame, an (N, H, W) stack or a list of frames.
            masks: With depth, each pixel's class, in the same shape. 255 and −1 are not learnt from.
            focal: With depth, the focal length in pixels, for all frames or for each.
            depth_unit: With depth, what one count measures. By default integers are mm, and floats metres.
            colour: With depth, an RGB or grey image for each frame, if `features` has "colour".
            infrared: Likewise, a grey image.
            planes: Images of your own, by the names that `features` has for them.
            sample_weight: A number or an (H, W) map for each frame.
            augment: Learn from altered copies of the frames too.
            progress: Show progress on stderr.
            memory: A budget such as "2GB", for the host and for a GPU.
            store: A file to keep the frames in between runs. It is built again when they change.
            checkpoint: A folder to keep finished trees in. It is left for the caller to remove.
            resume: Go on from `checkpoint`. Given a trained forest, or called on one, add trees to it.
            client: A `dask.distributed.Client`, or a scheduler's address.
            overwrite: Let `store` replace a file that is not such a store.
        """
        images = named_channels(colour, infrared, planes)
        families = self._data_settings().features or families_for(data, images)
        warn_of_unused(images, families)
        data = as_dataset(data, masks, focal, depth_unit, images, families)
        data, sample_weight = training_split(data, sample_weight)
        augmentation = augment if isinstance(augment, Augmentation) else None
        if augmentation is None and checks.switch("augment", augment):
            augmentation = Augmentation()
        prepare = partial(
            type(self).prepare,
            data=data,
            sample_weight=sample_weight,
            augment=augmentation,
            progress=progress,
        )
        resources = Resources.given(memory, store, checkpoint, client, overwrite)
        with self._coordinating(client):
            self._run(type(self)._train_and_validate, prepare, resources, resume)
            self._learn_additions(data)
        return self

    def train_on(self, training: TrainingSet) -> None:
        """`fit` from frames that `prepare` has stored. If it is interrupted, the model stays as it was."""
        settings = replace(self.checked_settings(), features=training.store.families)
        self._fitted = self._train_and_validate(training, settings)

    def _train_and_validate(self, training: TrainingSet, settings: Settings) -> Fitted:
        """Train, and then choose the refinement and score the result on the best frames that there are."""
        fraction = self._data_settings().validation_fraction
        n_frames = frames_to_score(training)
        learning, checking = training.hold_out(
            0 if training.checkpoint.has_older_trees and not fraction else fraction
        )
        learning = learning.with_maps_reduced()
        fitted = self._train(replace(learning, checked=checking.in_use if checking else None), settings)
        whole = cache(partial(fitted.predictor, training.backend, None, None))
        by = "hold-out"
        cases: list[Unseen] = []
        if checking:
            frames = spread(np.flatnonzero(checking.in_use), n_frames).tolist()
            cases = [Unseen(frame, whole(), learning.has_class) for frame in frames]
        elif fraction != 0:
            by = "out-of-bag"
            if not any(each.has_seen_labels for each in learning.scales.reductions):
                cases = self._out_of_bag(learning, fitted, n_frames)
            if not cases:
                by = "cross-validation"
                cases = self._cross_validation(learning, settings, n_frames)
        smoothing, confusion = validate(learning, cases, whole, fitted.may_refine)
        report = Report(fitted.profile.classes.names, confusion, len(cases))
        return fitted.validated(smoothing, Score(by, report) if confusion.any() else None)

    def _out_of_bag(self, training: TrainingSet, fitted: Any, n_frames: int) -> list[Unseen]:
        """Frames that a part of the trained model has not learnt from, if the method leaves enough."""
        return []

    def _cross_validation(self, training: TrainingSet, settings: Settings, n_frames: int) -> list[Unseen]:
        """The model itself keeps every frame, and smaller ones are trained to be scored in its place."""
        cases = []
        folds = training.splits.folds(n_frames)
        with stage("Cross-validating", len(folds), training.progress and bool(folds)) as advance:
            for done, fold in enumerate(folds, 1):
                trial = training.trial_without(fold.left_out).with_maps_reduced()
                with suppress(NoWeightError):
                    predictor = self._train(trial, settings).predictor(training.backend, None, None)
                    cases += [Unseen(frame, predictor, trial.has_class) for frame in fold.scored]
                advance(done)
        return cases

    def _train(self, training: TrainingSet, settings: Settings) -> Fitted:
        return type(self).train(training, settings)
