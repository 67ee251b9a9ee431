"""What every method trains from: the stored frames, probe scales, a seed and a backend."""

import itertools
import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from typing_extensions import Self

from gpuforest.backends.base import Backend
from gpuforest.backends.coarse import CoarseMaps
from gpuforest.backends.frames import DeviceFrames, Frames
from gpuforest.backends.host import HostBackend
from gpuforest.backends.layout import PIXEL
from gpuforest.backends.samples import Samples
from gpuforest.core.arrays import Array
from gpuforest.core.draws import Purpose, derive
from gpuforest.core.errors import InputError
from gpuforest.core.families import channels_of, needs_depth
from gpuforest.core.limits import MAX_STAT
from gpuforest.core.memory import fits_in_memory, process_caps, room_under_limits
from gpuforest.core.parallel import usable_cores
from gpuforest.core.progress import stage
from gpuforest.data.augment import Augmentation, Augmenter
from gpuforest.data.dataset import Dataset, nothing_labelled
from gpuforest.data.depth.units import MILLIMETRE
from gpuforest.data.levels import UNKNOWN_LEVELS, Levels
from gpuforest.data.reading import read_store
from gpuforest.data.store.frames import FrameStore, digest
from gpuforest.features.backbones import Backbone
from gpuforest.features.candidates import ProbeScales, draw_fixed_pool
from gpuforest.features.maps import Reducer, families_with_maps
from gpuforest.features.matrix import response_matrix
from gpuforest.features.planes import plane_names, training_frames
from gpuforest.features.reduction import digests_of
from gpuforest.training.budget import (
    MB,
    TO_NEED_LESS,
    BudgetError,
    MemoryNeeds,
    MemoryPlan,
    budget_for,
    plan,
    reading_threads,
)
from gpuforest.training.checkpoint import Checkpoint
from gpuforest.training.holding_out import Splits
from gpuforest.training.profile import Profile, typical_thickness
from gpuforest.training.resources import Resources
from gpuforest.training.sampling import (
    WEIGHT_UNIT,
    check_weights,
    plan_draw,
    quotas,
    values_at,
    whole_weights,
)
from gpuforest.training.settings import Settings
from gpuforest.training.trees.tree import Trees

SampleWeight: TypeAlias = Sequence[Any] | Array | None

TREE_SAMPLES = 200_000  # shared among the frames
FEWEST_PIXELS = 500  # a frame
_MOST_BOOST = 6  # evening out a very rare class fully would bring many false alarms
_FLAT_SHARE = 0.5  # with no depth, borders are vague, and a class that is evened out grows across them
_FLAT_REACH = 5  # times the thickness of a typical region
_TRIAL_SAMPLES = 40_000, 400_000  # the fewest and the most, for a model that is trained only to be scored
_MANY_MAP_VALUES = 10**8  # making fewer takes a second or so, and needs no progress bar

_log = logging.getLogger(__name__)


class NoWeightError(InputError):
    """The user's weights leave nothing to learn from."""


def _probe_scales(store: FrameStore, settings: Settings) -> ProbeScales:
    """With no depth to find the outlines of things, probes far beyond a typical region mostly read noise."""
    scales = ProbeScales.choose(store, settings.min_offset, settings.max_offset)
    if needs_depth(store.families) or settings.max_offset is not None:
        return scales
    reach = max(_FLAT_REACH * typical_thickness(store), _FLAT_REACH * scales.shortest)
    return replace(scales, reach=min(scales.reach, reach))


@dataclass(frozen=True, eq=False, kw_only=True)
class TrainingSet:
    store: FrameStore
    scales: ProbeScales
    backend: Backend
    seed: int
    pixels: int | None  # a frame, if the user chose
    balanced: bool | None
    weight_maps: list[Array] | None
    progress: bool
    in_use: Array  # (frames,) bool: those that may be learnt from
    checked: Array | None = None  # likewise: held-out frames, on which boosting may stop early
    is_trial: bool = False  # whether the model is only to be scored, in place of one that has every frame
    resources: Resources = field(default_factory=Resources)
    unit_m: float | None = None  # as `Profile` has it
    levels: Levels = UNKNOWN_LEVELS
    backbone: Backbone | None = None
    coarse: CoarseMaps = field(default_factory=CoarseMaps)  # the frames' feature maps, reduced
    reduced_on: Array = field(default_factory=lambda: np.empty(0, bool))  # `in_use` when that was done
    reserved_bytes: int = 0  # of the budget
    checkpoint: Checkpoint = field(default_factory=lambda: Checkpoint(None, {}, False, None))

    @classmethod
    def read(
        cls,
        data: Dataset,
        settings: Settings,
        backend: Backend,
        threads: int | None,
        resources: Resources,
        sample_weight: SampleWeight,
        augment: Augmentation | None,
        progress: bool,
    ) -> Self:
        """Store the frames, and measure the probes' scales on them. `Classifier.fit` has the arguments."""
        resolution_m = settings.resolution
        seed = settings.random_state
        data = data.using(settings.features).set_up()
        families = data.families
        if not (settings.features or needs_depth(families)):
            _log.info(f"{data.origin} holds pictures and no depth, so the features are {','.join(families)}")
        backbone = Backbone.find(families, settings.backbone)

        def read(scratch: Path | None) -> FrameStore:
            readers = threads or usable_cores()
            room = room_under_limits()
            if (resources.memory, room) != (None, None) and len(data):
                frame = data.frame(0, resolution_m).shape, len(plane_names(families))
                readers = min(reading_threads(resources.memory, room, *frame), readers)
            augmenter = Augmenter(augment, data, seed, resolution_m) if augment else None
            with stage("Reading frames", len(data), progress) as advance:
                return read_store(data, resolution_m, readers, advance, augmenter, scratch, families)

        ready = None if augment else data.store
        is_ready = ready and ready.resolution_m == resolution_m and ready.serves(families)
        stamp = (
            resolution_m,
            augment and (augment, seed),
            channels_of(families),
            needs_depth(families),
            *data.levels.stretch,
        )
        store = resources.frames(data, not is_ready, stamp, read)
        store = replace(store, families=families, made_planes={})
        if not store.class_counts.any():
            raise nothing_labelled(data, "learn")
        if renumbering := store.classes.describe_renumbering():
            _log.info(renumbering)
        weight_maps = (
            None if sample_weight is None else check_weights(store, data.as_canonical(sample_weight))
        )
        training = cls(
            store=store,
            scales=_probe_scales(store, settings),
            backbone=backbone,
            backend=backend,
            seed=seed,
            pixels=settings.pixels,
            balanced=settings.balanced,
            weight_maps=weight_maps,
            unit_m=None if data.description.depth_unit_m == MILLIMETRE else data.description.depth_unit_m,
            levels=data.levels,
            progress=progress,
            in_use=store.class_counts.sum(axis=1) > 0,
            resources=resources,
        )
        if families_with_maps(store):
            learning, _ = training.hold_out(settings.validation_fraction)
            training = replace(learning.with_maps_reduced(), in_use=training.in_use)
        return replace(training, resources=replace(resources, room=training._room_beside_planes()))

    def _room_beside_planes(self) -> int | None:
        """None if there is no limit, or if the samples will be on a card or on a cluster."""
        room = room_under_limits()
        if room is None or self.backend.name == "cuda" or self.resources.client:
            return None
        plane_bytes = 2 * self._frames().n_map_values
        is_held = self.resources.memory is None and fits_in_memory(plane_bytes)
        return room - plane_bytes * (is_held or "VmSize" in process_caps())  # mapped files take addresses

    def with_maps_reduced(self) -> Self:
        """With reductions that have seen only the frames in use, so that the others can score a model."""
        store = self.store
        if not families_with_maps(store) or np.array_equal(self.reduced_on, self.in_use):
            return self
        given = self.in_use, self.weight_maps, self.backend, self.backbone, self._scratch, self.progress
        reductions, coarse = Reducer(store, *given).reduce()
        scales = replace(self.scales, planes=plane_names(store.families, reductions), reductions=reductions)
        return replace(self, scales=scales, coarse=coarse, reduced_on=self.in_use)

    @property
    def _scratch(self) -> Path | None:
        """The folder for what a memory budget has no room for."""
        return None if self.resources.memory is None else self.resources.scratch

    @cached_property
    def profile(self) -> Profile:
        return replace(Profile.of(self.store, self.scales), unit_m=self.unit_m, levels=self.levels)

    @property
    def n_classes(self) -> int:
        return len(self.store.classes)

    @property
    def n_frames(self) -> int:
        return int(self.in_use.sum())

    @property
    def n_originals(self) -> int:
        """Of all the stored frames, whether they are in use or not."""
        return int(self.store.is_original.sum())

    @cached_property
    def has_class(self) -> Array:
        """(classes,) bool: those that the frames in use show."""
        return np.asarray(self.store.class_counts[self.in_use].any(axis=0))

    def quota(self, total: int, fewest: int = 1) -> Array:
        """Pixels to draw from each frame: as the user chose, or `total` shared out but `fewest` at least."""
        per_frame = self.pixels or max(fewest, total // self.n_frames)
        if self.is_trial:
            low, high = (count // self.n_frames + 1 for count in _TRIAL_SAMPLES)
            per_frame = min(per_frame, max(per_frame // 3, low), high)
        counts = self.store.class_counts * self.in_use[:, None]
        if self.balanced is None:
            return quotas(
                counts, per_frame, _MOST_BOOST, 1 if needs_depth(self.store.families) else _FLAT_SHARE
            )
        return quotas(counts, per_frame, 1e18 if self.balanced else 1)

    def draw(
        self, frames: DeviceFrames, quota: Array, *purpose: int, frame_weights: Array | None = None
    ) -> Samples:
        """Each frame's `quota` of pixels, on the device. They weigh what their frame does, or else one."""
        weights = np.ones(len(self.store)) if frame_weights is None else frame_weights
        draw = plan_draw(self.store, derive(self.seed, *purpose), quota, self.scales.reach, weights)
        return self.backend.draw_samples(frames, draw)

    def values_at(self, maps: Sequence[Array], samples: Samples) -> Array:
        """Each sample's entry in its frame's map. Maps stay on the host, so the pixels come there."""
        return values_at(self.store, maps, self.backend.get_records(samples.pixels, PIXEL))

    @property
    def weight_bytes(self) -> int:
        """What looking up the user's weights takes for each sample."""
        return 0 if self.weight_maps is None else 40

    def weighted(self, samples: Samples) -> Samples | None:
        """The samples that the user's weights leave, with those multiplied in; or None if none is left."""
        if self.weight_maps is None:
            return samples
        given = whole_weights(self.values_at(self.weight_maps, samples))
        if not given.any():
            return None
        weights = np.minimum(given * self.backend.get(samples.weights), MAX_STAT).astype(np.int32)
        samples = replace(samples, weights=self.backend.put(weights), unit=WEIGHT_UNIT)
        return samples.take(samples.weights.nonzero()[0])

    def tree_quota(self) -> Array:
        return self.quota(TREE_SAMPLES, FEWEST_PIXELS)

    def draw_for_all_trees(self, frames: DeviceFrames, quota: Array | None = None) -> Samples:
        """`weighted` samples: by default, as many as one tree of a forest takes."""
        quota = self.tree_quota() if quota is None else quota
        samples = self.weighted(self.draw(frames, quota, Purpose.PIXELS))
        if samples is None:
            raise NoWeightError("every pixel that was drawn has weight zero; give more pixels a weight")
        return samples

    def draw_to_check(self, frames: DeviceFrames, total: int) -> Samples | None:
        """About `total` `weighted` samples of held-out frames."""
        return self.weighted(self.draw(frames, self.quota(total), Purpose.HOLD_OUT))

    def digests(self) -> dict[str, Any]:
        """What tells this data from any other."""
        digests = self.store.digests | digests_of(self.scales.reductions)
        if not self.weight_maps:
            return digests
        by_frame = [digest(np.asarray(weight, np.float64)) for weight in self.weight_maps]
        return digests | {"the sample weights": digest(np.array(by_frame))}

    def plan_memory(self, needs: MemoryNeeds, quietly: bool = False) -> MemoryPlan:
        """Share the budget out. One that is too small for `needs` is refused."""
        store = self.store
        sizes = len(store), math.prod(store.typical_camera.shape), self.n_classes
        planned = plan(self.resources.memory, needs, *sizes, self.reserved_bytes)
        if self.resources.room is not None:
            try:
                limited = plan(budget_for(self.resources.room), needs, *sizes, self.reserved_bytes)
            except BudgetError as error:
                raise InputError(
                    f"this run needs about {-(-error.lacking_bytes // MB):,} MB more memory than the limit "
                    f"of its container or process leaves; raise that, or {TO_NEED_LESS}"
                ) from None
            planned = replace(planned, batch_bytes=min(planned.batch_bytes, limited.batch_bytes))
        if planned.summary and not (quietly or self.is_trial):
            _log.info(planned.summary)
        return planned

    def place_frames(self, needs: MemoryNeeds | None = None, quietly: bool = False) -> DeviceFrames:
        """Put the frames where the backend reads them. A budget too small for `needs` is refused here."""
        needs = needs or MemoryNeeds()
        planned = self.plan_memory(needs, quietly)
        frames = self._frames()
        held_bytes = needs.n_samples * needs.sample_bytes + 2 * needs.tree_bytes
        self.backend.plan_memory(held_bytes, frames.nbytes, self.resources.memory, planned.batch_bytes)
        is_made_now = isinstance(self.backend, HostBackend) and self.backend.name not in frames.made
        is_shown = self.progress and not quietly and is_made_now and frames.n_map_values > _MANY_MAP_VALUES
        n_made = itertools.count(1)
        with stage("Making planes", len(self.store), is_shown) as advance:
            return self.backend.put_frames(replace(frames, on_made=lambda: advance(next(n_made))))

    def _frames(self) -> Frames:
        return training_frames(self.store, self.scales.planes, self._scratch, self.coarse)

    def find_leaves(self, frames: DeviceFrames, samples: Samples, tree: Trees) -> Array:
        """The leaf of one tree that each sample reaches, on the host."""
        return self.backend.get(
            self.backend.find_leaves(frames, samples.pixels, tree.on_device(self.backend))
        )

    def for_warming_up(self) -> "TrainingSet":
        """So few samples that training on them does little but compile."""
        return replace(self, pixels=20, in_use=self.in_use & (np.cumsum(self.in_use) <= 2))

    @cached_property
    def splits(self) -> Splits:
        return Splits(self.store, self.in_use, self.seed)

    def hold_out(self, fraction: float | None) -> tuple[Self, "TrainingSet | None"]:
        """Frames to learn from; and frames with no twin among those to check on, or None if there are none.

        With no `fraction`, only what many frames can spare is held out.
        """
        fold = self.splits.spare() if fraction is None else self.splits.share(fraction)
        if fold is None:
            return self, None
        learning = replace(self, in_use=self.in_use & ~fold.left_out)
        return learning, self.to_check(np.isin(np.arange(len(self.store)), fold.scored))

    def to_check(self, frames: Array | None) -> "TrainingSet | None":
        """These (frames,) bool as a set to draw held-out samples from, or None if there are none."""
        return replace(self, in_use=frames, pixels=None) if frames is not None and frames.any() else None

    def trial_without(self, left_out: Array) -> "TrainingSet":
        """For a model that stands in for the real one on the frames that are left out. It takes less time."""
        unkept = Checkpoint(None, {}, False, None)
        return replace(self, in_use=self.in_use & ~left_out, is_trial=True, progress=False, checkpoint=unkept)


@dataclass(frozen=True, eq=False)
class FeatureTable:
    pool: Array  # (features,) FEATURE records
    responses: Array  # (samples, features) int16
    labels: Array  # (samples,) uint8
    weights: Array  # (samples,) int32
    unit: int = 1  # the weight of an average sample

    @classmethod
    def draw(cls, training: TrainingSet, settings: Settings, n_samples: int, feature_bytes: int) -> Self:
        """About `n_samples` rows, for a method that holds `feature_bytes` for each response."""
        assert settings.pool_size is not None
        backend = training.backend
        quota = training.quota(n_samples)
        needs = MemoryNeeds(n_samples=int(quota.sum()), sample_bytes=60 + feature_bytes * settings.pool_size)
        frames = training.place_frames(needs)
        samples = training.draw_for_all_trees(frames, quota)
        pool = draw_fixed_pool(training.seed, training.scales, settings.pool_size)
        responses = response_matrix(backend, frames, samples.pixels, pool)
        return cls(pool, responses, backend.get(samples.labels), backend.get(samples.weights), samples.unit)
