"""The settings and steps shared by everything that learns from frames."""

import copy
import logging
import math
import warnings
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, fields, replace
from pathlib import Path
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
from gpuforest.errors import InputError, InputWarning
from gpuforest.evaluation import nothing_labelled, require_dataset
from gpuforest.files import check_writable
from gpuforest.progress import stage
from gpuforest.runs.budget import parse_bytes
from gpuforest.runs.checkpoint import Checkpoint, has_run, refuse_changes
from gpuforest.runs.cluster import connected
from gpuforest.runs.run import Place, Run
from gpuforest.trees.features import ProbeScales
from gpuforest.trees.grower import GrowthSettings
from gpuforest.trees.sampling import check_weights
from gpuforest.trees.tree import Trees

SampleWeight: TypeAlias = Sequence[Any] | Array | None

_log = logging.getLogger(__name__)


def _warn_of_splits(data: Dataset) -> None:
    folders = {folder.lower() for name in data.names for folder in name.split("/")[:-1]}
    held_out = sorted(folders & {"test", "testing", "val", "valid", "validation"})
    if held_out and folders & {"train", "training", "learn"}:
        message = f"{data.origin}: training on {' and '.join(held_out)} too; give only the training folder"
        warnings.warn(f"{message} to keep them for scoring", InputWarning, stacklevel=2)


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
        run: Run | None = None,
    ) -> Training:
        """Read and store the frames, for `train_on`."""
        self._take_settings()
        require_dataset(data)
        _warn_of_splits(data)
        settings, backend, run = self.settings, self.backend, run or Run()
        resolution_m, seed = settings["resolution"], self.random_state

        def read(scratch: Path | None) -> FrameStore:
            augmenter = Augmenter(augment, data, seed, resolution_m) if augment else None
            with stage("Reading frames", len(data), progress) as advance:
                return FrameStore.read(data, resolution_m, self.threads, advance, augmenter, scratch)

        is_altered = bool(augment) or bool(data.store and data.store.resolution_m != resolution_m)
        store = run.frames(data, is_altered, (resolution_m, augment and (augment, seed)), read)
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
            run,
        )

    def _identity(self) -> dict[str, Any]:
        """What a checkpoint must share with this model. No tree depends on how many follow it."""
        settings = {name: value for name, value in self.settings.items() if name != "n_estimators"}
        return {"method": self.method} | settings

    def _finished_trees(self, earlier: Estimator, facts: dict[str, Any]) -> Trees | None:
        """The trees of a finished model that this one can keep. Only a forest's stand on their own."""
        then = earlier._identity() if isinstance(earlier, Learner) else {"method": earlier.method}
        refuse_changes(then, self._identity(), "the finished model")
        _log.info("Trees can be added only to a forest, so training starts from the beginning")
        return None

    @contextmanager
    def _running(
        self,
        data: Dataset,
        sample_weight: SampleWeight,
        augment: Augmentation | None,
        progress: bool,
        *,
        memory: str | int | None = None,
        store: Place = None,
        checkpoint: Place = None,
        resume: bool | Estimator = False,
        client: Any = None,
    ) -> Iterator[Training]:
        budget, folder = (
            None if memory is None else parse_bytes(memory),
            Path(checkpoint) if checkpoint else None,
        )
        earlier = resume if isinstance(resume, Estimator) else None
        if (
            earlier is None
            and checks.switch("resume", resume)
            and self._profile
            and not (folder and has_run(folder))
        ):
            earlier = copy.copy(self)
        if resume and not (earlier or folder):
            raise InputError("there is nothing to resume from; give a checkpoint folder, or a trained forest")
        if folder:
            check_writable(folder / "run")
        device = self.device if isinstance(self.device, str) else self.device.name
        with connected(client) as opened, self.backend.memory_limit(budget):
            run = Run(budget, Path(store) if store else None, folder, opened, device)
            training = self.prepare(data, sample_weight, augment, progress, run)
            facts = self._identity() | training.digests() if folder or earlier else {}
            finished = self._finished_trees(earlier, facts) if earlier else None
            yield replace(training, checkpoint=Checkpoint(folder, facts, bool(resume), finished))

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

    def _candidates(self, training: Training) -> int:
        return self.n_candidates or (math.isqrt(self.pool_size) if self.pool_size else 128)

    def _growth(self, training: Training, max_depth: int) -> GrowthSettings:
        return GrowthSettings(
            max_depth,
            self.min_samples_leaf,
            self.max_leaf_nodes,
            self._candidates(training),
            self.pool_size,
            self.n_bins,
            self.screening,
        )


@dataclass(eq=False, kw_only=True)
class Classifier(Learner, Model):
    balanced: bool | None = None  # draw as many samples of each class; by default, partly if frames are few

    def fit(
        self,
        data: Dataset,
        *,
        sample_weight: SampleWeight = None,
        augment: bool | Augmentation = False,
        progress: bool = False,
        memory: str | int | None = None,
        store: Place = None,
        checkpoint: Place = None,
        resume: bool | Estimator = False,
        client: Any = None,
    ) -> Self:
        """Train, and return this model. Only the first three arguments bear on what it learns.

        Args:
            sample_weight: A number or an (H, W) map for each frame.
            augment: Learn from altered copies of the frames too.
            memory: A budget such as "2GB", for the host and for a GPU.
            store: A file to keep the frames in between runs. It is built again when they change.
            checkpoint: A folder to keep finished trees in. It is left for the caller to remove.
            resume: Go on from `checkpoint`. Given a trained forest, or called on one, add trees to it.
            client: A `dask.distributed.Client`, or a scheduler's address.
        """
        if not isinstance(augment, Augmentation) and checks.switch("augment", augment):
            augment = Augmentation()
        how: dict[str, Any] = {"memory": memory, "store": store, "checkpoint": checkpoint, "client": client}
        with self._running(data, sample_weight, augment or None, progress, resume=resume, **how) as training:  # type: ignore[arg-type]
            self.train_on(training)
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
