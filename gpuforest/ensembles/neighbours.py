"""k-nearest-neighbours over a fixed pool of depth features. The search is SciPy's, on the CPU."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from gpuforest import checks
from gpuforest.backends.base import Backend
from gpuforest.backends.layout import FAR, FEATURE, MAX_STAT, Array, DeviceArray, Grid
from gpuforest.ensembles.learner import Classifier
from gpuforest.ensembles.profile import Profile
from gpuforest.ensembles.training import Training
from gpuforest.errors import InputError
from gpuforest.labelling.predictor import Predictor, as_evidence, as_proba
from gpuforest.modelfile import Member
from gpuforest.parallel import usable_cores
from gpuforest.runs.budget import Load
from gpuforest.trees.features import draw_fixed_pool
from gpuforest.trees.matrix import grid_responses, response_matrix

_SAMPLES = 20_000
_SLACK = 2.0  # a neighbour may be 1 + this times as far as the true one, which is many times quicker
_PRIOR = 0.1  # neighbours' worth of votes, shared among the classes, so that none is impossible


@dataclass(frozen=True, eq=False)
class Memory:
    """The samples that vote."""

    pool: Array  # FEATURE records
    reach: int
    responses: Array  # (samples, features) int16
    labels: Array  # (samples,) uint8
    weights: Array  # (samples,) int32

    def points(self, responses: Array) -> Array:
        """Signed roots, so that a probe that falls off an edge does not drown all the others."""
        near = np.clip(responses.astype(np.float64), -self.reach, self.reach)
        return np.asarray(np.rint(16 * np.sign(near) * np.sqrt(np.abs(near))))


class _NeighbourPredictor(Predictor):
    def __init__(self, model: "NearestNeighbours", memory: Memory) -> None:
        from scipy.spatial import KDTree

        super().__init__(model.backend, model.classes.values)
        self._memory, self._search = memory, KDTree(memory.points(memory.responses), leafsize=32)
        self._ranks = np.arange(min(model.settings["n_neighbours"], len(memory.labels))) + 1
        self._threads = model.threads or usable_cores()

    def bytes_per_pixel(self, with_evidence: bool) -> int:
        return 2 * super().bytes_per_pixel(True) + 32 * (len(self._memory.pool) + len(self._ranks))

    def evidence(self, grid: Grid) -> DeviceArray:
        memory = self._memory
        points = memory.points(grid_responses(self.backend, grid, memory.reach, memory.pool))
        _, nearest = self._search.query(points, self._ranks, eps=_SLACK, workers=self._threads)
        votes, rows = np.zeros((len(points), self.n_classes), np.int64), np.arange(len(points))
        for neighbour in nearest.T:
            votes[rows, memory.labels[neighbour]] += memory.weights[neighbour]
        prior = _PRIOR / len(self._ranks)
        return self.backend.put(as_evidence((as_proba(votes) + prior / self.n_classes) / (1 + prior)))


@dataclass(eq=False, kw_only=True)
class NearestNeighbours(Classifier):
    """A baseline in which the nearest of 20,000 stored samples vote. It takes seconds a frame."""

    method = "knn"

    n_neighbours: int = 9
    pool_size: int = 12

    def _take_settings(self) -> None:
        super()._take_settings()
        checks.whole_number("pool_size", self.pool_size, 1, 1024)

    def _train(self, training: Training) -> None:
        quota = training.quota(_SAMPLES)
        frames = training.place_frames(Load(int(quota.sum()), 60 + 8 * self.pool_size))
        samples = training.draw_for_all_trees(frames, quota)
        pool = draw_fixed_pool(training.seed, training.scales, self.pool_size)
        responses = response_matrix(training.backend, frames, samples.pixels, pool)
        labels = training.backend.get(samples.labels)
        weights = training.backend.get(samples.weights)
        self._memory = Memory(pool, training.scales.reach, responses, labels, weights)

    def _predictor(self, trees: int | None, levels: int | None) -> Predictor:
        if trees is not None or levels is not None:
            raise InputError("a knn model has no trees or levels to leave out")
        return _NeighbourPredictor(self, self._memory)

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"samples": len(self._memory.labels)}

    def _to_member(self) -> Member:
        memory = self._memory
        arrays = {name: getattr(memory, name) for name in ("responses", "labels", "weights")}
        arrays["pool"] = memory.pool.view(np.int16).reshape(-1, 4)
        return Member(self.method, {"settings": self.settings, "reach": memory.reach}, arrays)

    @classmethod
    def _from_member(
        cls, profile: Profile, member: Member, device: str | Backend, threads: int | None
    ) -> Self:
        model = cls(**member.facts["settings"], device=device, threads=threads)
        labels = member.array("labels", np.uint8, (None,))
        model._memory = memory = Memory(
            member.array("pool", np.int16, (model.pool_size, 4)).view(FEATURE).reshape(-1),
            checks.whole_number("reach", member.facts["reach"], 1, FAR),
            member.array("responses", np.int16, (len(labels), model.pool_size)),
            labels,
            member.array("weights", np.int32, (len(labels),)),
        )
        if (
            labels.max() >= len(profile.classes)
            or memory.weights.min() < 1
            or memory.weights.max() > MAX_STAT
        ):
            raise ValueError("a sample's class or weight is out of range")
        model._set_profile(profile)
        return model
