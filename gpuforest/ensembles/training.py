"""What every method trains from: the stored frames, probe scales, a seed and a backend."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gpuforest.backends.base import Backend
from gpuforest.backends.layout import MAX_STAT, Array, Chunk
from gpuforest.data.store import FrameStore, digest
from gpuforest.draws import Purpose, below, derive
from gpuforest.errors import InputError
from gpuforest.runs.budget import Load, Plan, plan
from gpuforest.runs.checkpoint import Checkpoint
from gpuforest.runs.run import Run
from gpuforest.trees.features import ProbeScales
from gpuforest.trees.resident import place_frames
from gpuforest.trees.sampling import WEIGHT_UNIT, Drawn, draw_pixels, quotas, values_at, whole_weights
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

    def draw(self, quota: Array, *purpose: int) -> Drawn:
        return draw_pixels(
            self.store, derive(self.seed, *purpose), quota, self.scales.reach, self.backend.host_threads
        )

    def weights_of(self, drawn: Drawn) -> Array | None:
        """The user's weights as integers that average WEIGHT_UNIT, or None if there are none."""
        if self.weight_maps is None:
            return None
        return whole_weights(values_at(self.store, self.weight_maps, drawn.pixels))

    def weighted(self, drawn: Drawn) -> tuple[Drawn, Array, int]:
        """The pixels that have any weight, their weights, and the weight of an average one."""
        weights = self.weights_of(drawn)
        if weights is None:
            return drawn, np.ones(len(drawn.labels), np.int64), 1
        if not weights.any():
            raise InputError("every pixel that was drawn has weight zero; give more pixels a weight")
        return drawn[weights > 0], np.minimum(weights[weights > 0], MAX_STAT), WEIGHT_UNIT

    def tree_quota(self) -> Array:
        return self.quota(TREE_SAMPLES, FEWEST_PIXELS)

    def draw_for_all_trees(self) -> tuple[Drawn, Array, int]:
        """As many samples as one tree of a forest takes, `weighted`."""
        return self.weighted(self.draw(self.tree_quota(), Purpose.PIXELS))

    def draw_to_check(self, total: int) -> tuple[Drawn, Array] | None:
        """Samples of held-out frames and their weights, unless none has any."""
        drawn = self.draw(self.quota(total), Purpose.HOLD_OUT)
        weights = self.weights_of(drawn)
        return self.weighted(drawn)[:2] if weights is None or weights.any() else None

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

    def place_frames(self, load: Load | None = None, quietly: bool = False) -> Iterable[Chunk]:
        """Call it before drawing samples, so that a budget that is too small is refused at once."""
        load = load or Load(0)
        planned, sample_bytes = self.plan(load), load.n_samples * load.device_bytes
        if planned.summary and not quietly:
            _log.info(planned.summary)
        self.backend.plan_memory(sample_bytes, self.store.depth.nbytes, self.run.memory, planned.batch_room)
        return place_frames(self.store, self.backend)

    def find_leaves(self, tree: Trees, chunks: Iterable[Chunk], pixels: Array) -> Array:
        """The leaf of one tree that each PIXEL record reaches."""
        one_output = tree.values[:, :1], np.zeros(1)
        forest = self.backend.put_forest(tree.nodes, tree.roots, *one_output, self.scales.reach)
        return np.asarray(self.backend.find_leaves(forest, chunks, pixels)[0])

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
