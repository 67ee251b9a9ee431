"""The settings and steps shared by everything that learns from frames."""

import logging
import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, Self, TypeAlias

from gpuforest import checks
from gpuforest.backends.layout import Array
from gpuforest.data.augment import Augmentation, Augmenter
from gpuforest.data.dataset import Dataset
from gpuforest.data.store import FrameStore
from gpuforest.ensembles.estimator import Estimator
from gpuforest.ensembles.model import Model
from gpuforest.ensembles.profile import Profile
from gpuforest.ensembles.settings import check_settings
from gpuforest.ensembles.training import Training
from gpuforest.errors import InputError
from gpuforest.evaluation import nothing_labelled, require_dataset
from gpuforest.progress import stage
from gpuforest.trees.features import ProbeScales, draw_fixed_pool
from gpuforest.trees.grower import Grower, GrowthSettings
from gpuforest.trees.sampling import check_weights

SampleWeight: TypeAlias = Sequence[Any] | Array | None

_log = logging.getLogger(__name__)


@dataclass(eq=False, kw_only=True)
class Learner(Estimator):
    """docs/training.md lists the settings. None stands for a value that is chosen from the data."""

    pixels: int | None = None  # samples from each frame
    min_offset: float | str | None = None  # the shortest probe scale, in metres or as "5mm"
    max_offset: float | str | None = None
    resolution: float | str = "1mm"  # the step to which depth is rounded; the range is 65,534 steps
    random_state: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._take_settings()

    def _take_settings(self) -> None:
        """`settings` is what the last fit used, whatever is assigned to the attributes afterwards."""
        names = [field.name for field in fields(self) if field.name not in ("device", "threads", "last")]
        self.settings = check_settings({name: getattr(self, name) for name in names})
        vars(self).update(self.settings)

    def prepare(
        self,
        data: Dataset,
        sample_weight: SampleWeight = None,
        augment: Augmentation | None = None,
        progress: bool = False,
    ) -> Training:
        """Read and store the frames, for `train_on`."""
        self._take_settings()
        require_dataset(data)
        settings, backend = self.settings, self.backend
        augmenter = Augmenter(augment, data, self.random_state, settings["resolution"]) if augment else None
        with stage("Reading frames", len(data), progress) as advance:
            store = FrameStore.read(data, settings["resolution"], self.threads, advance, augmenter)
        if not store.class_counts.any():
            raise nothing_labelled(data, "learn")
        if renumbering := store.classes.describe_renumbering():
            _log.info(renumbering)
        return Training(
            store,
            ProbeScales.choose(store, settings["min_offset"], settings["max_offset"]),
            backend,
            self.random_state,
            self.pixels,
            settings.get("balanced", False),
            None if sample_weight is None else check_weights(store, sample_weight),
            progress,
            store.class_counts.sum(axis=1) > 0,
        )

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"settings": self.settings}


@dataclass(eq=False)
class TreeLearner(Learner):
    n_estimators: int | None = None
    max_depth: int | None = 20
    _: KW_ONLY
    n_candidates: int | None = None  # features tried at each node: 128, or √pool_size
    pool_size: int | None = None  # draw this many features once, and not afresh at each node
    n_bins: int = 32  # one more than the thresholds tried for a feature
    screening: bool = True  # weed candidates out on subsamples, and not try all on every sample
    min_samples_leaf: int = 1  # a sample drawn twice counts twice
    max_leaf_nodes: int | None = None

    def _candidates(self) -> int:
        return self.n_candidates or (math.isqrt(self.pool_size) if self.pool_size else 128)

    def _grower(self, training: Training, max_depth: int, n_samples: int, n_channels: int = 1) -> Grower:
        growth = GrowthSettings(
            max_depth,
            self.min_samples_leaf,
            self.max_leaf_nodes,
            self._candidates(),
            self.n_bins,
            self.screening,
        )
        pool = draw_fixed_pool(training.seed, training.scales, self.pool_size) if self.pool_size else None
        chunks = training.place_frames(n_samples, n_channels)
        return Grower(training.backend, chunks, training.scales, growth, pool)


@dataclass(eq=False, kw_only=True)
class Classifier(Learner, Model):
    balanced: bool = False  # draw about as many samples of each class

    def fit(
        self,
        data: Dataset,
        *,
        sample_weight: SampleWeight = None,
        augment: bool | Augmentation = False,
        progress: bool = False,
    ) -> Self:
        """Train, and return this model. `sample_weight` gives each frame a number or an (H, W) map."""
        if not isinstance(augment, Augmentation) and checks.switch("augment", augment):
            augment = Augmentation()
        self.train_on(self.prepare(data, sample_weight, augment or None, progress))  # type: ignore[arg-type]
        self._learn_joints(data)
        return self

    def train_on(self, training: Training) -> None:
        """`fit` from frames that are already stored. If it is interrupted, the model stays as it was."""
        if training.weight_maps is not None and not any(weight.any() for weight in training.weight_maps):
            raise InputError("sample_weight is zero everywhere; give some pixels a weight")
        self._train(training)
        self._set_profile(Profile.of(training.store))

    @abstractmethod
    def _train(self, training: Training) -> None: ...
