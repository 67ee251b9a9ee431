"""What every method trains from: the stored frames, probe scales, a seed and a backend."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gpuforest.backends.base import Backend
from gpuforest.backends.layout import MAX_STAT, PIXEL, Array
from gpuforest.backends.samples import DeviceFrames, Frames, Samples
from gpuforest.data.store import FrameStore, digest
from gpuforest.draws import Purpose, below, derive
from gpuforest.errors import InputError
from gpuforest.runs.budget import Load, Plan, plan
from gpuforest.runs.checkpoint import Checkpoint
from gpuforest.runs.run import Run
from gpuforest.trees.features import ProbeScales
from gpuforest.trees.sampling import WEIGHT_UNIT, plan_draw, quotas, values_at, whole_weights
from gpuforest.trees.tree import Trees

TREE_SAMPLES = 200_000  # shared among the frames
FEWEST_PIXELS = 500  # a frame
_MANY_FRAMES = 200
_MOST_BOOST = 6  # evening out a very rare class fully would bring many false alarms
_HELD_OUT_STRETCHES = 5
_FEWEST_TO_HOLD_OUT = 5  # frames or recordings

_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Training:
    store: FrameStore
    scales: ProbeScales
    backend: Backend
    seed: int
    pixels: int | None  # a frame, if the user chose
    balanced: bool | None
    weight_maps: list[Array] | None
    progress: bool
    in_use: Array  # (frames,) bool: those that may be learnt from
    run: Run = field(default_factory=Run)
    reserved_bytes: int = 0  # of the budget
    checkpoint: Checkpoint = field(default_factory=lambda: Checkpoint(None, {}, False, None))

    @property
    def n_frames(self) -> int:
        return int(self.in_use.sum())

    @property
    def has_few_frames(self) -> bool:
        """Few frames say little of how common a class is, or where it lies, so defaults trust them less."""
        return bool(self.store.is_original.sum() < _MANY_FRAMES)

    def quota(self, total: int, fewest: int = 1) -> Array:
        """Pixels to draw from each frame: as the user chose, or `total` shared out but `fewest` at least."""
        per_frame = self.pixels or max(fewest, total // self.n_frames)
        boost = {True: 1e18, False: 1, None: _MOST_BOOST if self.has_few_frames else 1}[self.balanced]
        return quotas(self.store.class_counts * self.in_use[:, None], per_frame, boost)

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
        samples = self.weighted(
            self.draw(frames, self.tree_quota() if quota is None else quota, Purpose.PIXELS)
        )
        if samples is None:
            raise InputError("every pixel that was drawn has weight zero; give more pixels a weight")
        return samples

    def draw_to_check(self, frames: DeviceFrames, total: int) -> Samples | None:
        """About `total` `weighted` samples of held-out frames."""
        return self.weighted(self.draw(frames, self.quota(total), Purpose.HOLD_OUT))

    def digests(self) -> dict[str, Any]:
        """What tells this data from any other."""
        maps = (np.asarray(weight, np.float64) for weight in self.weight_maps or ())
        weights = (
            {"the sample weights": digest(np.array([digest(each) for each in maps]))}
            if self.weight_maps
            else {}
        )
        return self.store.digests | weights

    def plan(self, load: Load) -> Plan:
        return plan(self.run.memory, load, len(self.store), len(self.store.classes), self.reserved_bytes)

    def place_frames(self, load: Load | None = None, quietly: bool = False) -> DeviceFrames:
        """Put the frames where the backend reads them. A budget too small for `load` is refused here."""
        load = load or Load(0)
        planned = self.plan(load)
        if planned.summary and not quietly:
            _log.info(planned.summary)
        store = self.store
        held_bytes = load.n_samples * load.sample_bytes + 2 * load.tree_bytes
        frame_bytes = store.depth.nbytes + store.labels.nbytes
        self.backend.plan_memory(held_bytes, frame_bytes, self.run.memory, planned.batch_room)
        return self.backend.put_frames(Frames(store.frames, store.depth, store.labels))

    def find_leaves(self, frames: DeviceFrames, samples: Samples, tree: Trees) -> Array:
        """The leaf of one tree that each sample reaches, on the host."""
        return self.backend.get(
            self.backend.find_leaves(frames, samples.pixels, tree.on_device(self.backend))
        )

    def for_warming_up(self) -> "Training":
        """So few samples that training on them does little but compile."""
        return replace(self, pixels=20, in_use=self.in_use & (np.cumsum(self.in_use) <= 2))

    def hold_out(self, fraction: float | None) -> tuple["Training", "Training | None"]:
        """Frames to learn from, and frames to check on, or None if there are too few to spare any.

        Neighbouring video frames are near-copies, so whole recordings are held out if folders show them,
        and otherwise a few stretches of frames. No class may be lost to the frames that are held out.
        With no `fraction` it is a tenth, or none of few frames: a handful would be missed, and tell little.
        """
        fraction = (0 if self.has_few_frames else 0.1) if fraction is None else fraction
        store = self.store
        units = store.units(self.in_use, _FEWEST_TO_HOLD_OUT)
        present = np.unique(units[self.in_use])
        if len(present) < _FEWEST_TO_HOLD_OUT or fraction == 0:
            return self, None
        count = max(1, round(fraction * len(present)))
        n_stretches = min(_HELD_OUT_STRETCHES, count)
        held = np.zeros(len(store), bool)
        for i, part in enumerate(np.array_split(present, n_stretches)):
            length = count // n_stretches + (i < count % n_stretches)
            start = int(below(derive(self.seed, Purpose.HOLD_OUT, i), max(len(part) - length + 1, 1))[0])
            more = held | np.isin(units, part[start : start + length])
            kept_classes = store.class_counts[self.in_use & ~more].any(axis=0)
            if np.array_equal(kept_classes, store.class_counts[self.in_use].any(axis=0)):
                held = more
        if not held.any():
            return self, None
        checked = replace(self, in_use=held & self.in_use & store.is_original, pixels=None)
        return replace(self, in_use=self.in_use & ~held), checked
