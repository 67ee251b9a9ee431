"""k-nearest-neighbours over a fixed pool of features. The search is SciPy's, on the CPU."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from typing_extensions import Self

from gpuforest.backends.base import Backend
from gpuforest.backends.layout import FEATURE, Grid
from gpuforest.core import checks
from gpuforest.core.arrays import Array, DeviceArray
from gpuforest.core.container import Member
from gpuforest.core.errors import InputError
from gpuforest.core.limits import FAR, MAX_STAT
from gpuforest.core.parallel import usable_cores
from gpuforest.features.matrix import grid_responses
from gpuforest.features.planes import check_sources
from gpuforest.models.classifier import Classifier
from gpuforest.models.fitted import Fitted
from gpuforest.models.labelling.predictor import Predictor, as_evidence, as_proba
from gpuforest.training.profile import Profile
from gpuforest.training.settings import Settings, in_groups
from gpuforest.training.training_set import FeatureTable, TrainingSet

_SAMPLES = 20_000
_SLACK = 2.0  # a neighbour may be 1 + this times as far as the true one, which is many times quicker
_PRIOR = 0.1  # neighbours' worth of votes, shared among the classes, so that none is impossible


@dataclass(frozen=True, eq=False)
class FittedNeighbours(Fitted):
    table: FeatureTable  # the samples that vote
    reach: int

    def points(self, responses: Array) -> Array:
        """Signed roots, so that a probe that falls off an edge does not drown all the others."""
        near = np.clip(responses.astype(np.float64), -self.reach, self.reach)
        return np.asarray(np.rint(16 * np.sign(near) * np.sqrt(np.abs(near))))

    def predictor(self, backend: Backend, trees: int | None, levels: int | None) -> Predictor:
        if trees is not None or levels is not None:
            raise InputError("a knn model has no trees or levels to leave out")
        return _NeighbourPredictor(backend, self)

    def describe(self) -> dict[str, Any]:
        return {"samples": len(self.table.labels)}

    def to_member(self) -> Member:
        arrays = {name: getattr(self.table, name) for name in ("responses", "labels", "weights")}
        arrays["pool"] = self.table.pool.view(np.int16).reshape(-1, 4)
        return Member("", {"reach": self.reach}, arrays)

    @classmethod
    def from_member(cls, profile: Profile, settings: Settings, member: Member) -> Self:
        labels = member.array("labels", np.uint8, (None,))
        weights = member.array("weights", np.int32, (len(labels),))
        if labels.max() >= len(profile.classes) or weights.min() < 1 or weights.max() > MAX_STAT:
            raise ValueError("a sample's class or weight is out of range")
        pool = member.array("pool", np.int16, (settings.pool_size, 4)).view(FEATURE).reshape(-1)
        check_sources(pool, profile.planes)
        responses = member.array("responses", np.int16, (len(labels), settings.pool_size))
        reach = checks.whole_number("reach", member.facts["reach"], 1, FAR)
        return cls(profile, settings, FeatureTable(pool, responses, labels, weights), reach)


class _NeighbourPredictor(Predictor):
    def __init__(self, backend: Backend, fitted: FittedNeighbours) -> None:
        from scipy.spatial import KDTree

        super().__init__(backend, fitted.profile.classes.values)
        self._fitted = fitted
        self._search = KDTree(fitted.points(fitted.table.responses), leafsize=32)
        self._ranks = np.arange(min(fitted.settings.n_neighbours, len(fitted.table.labels))) + 1

    def bytes_per_pixel(self, with_evidence: bool) -> int:
        return 2 * super().bytes_per_pixel(True) + 32 * (len(self._fitted.table.pool) + len(self._ranks))

    def evidence(self, grid: Grid) -> DeviceArray:
        table = self._fitted.table
        scales = self._fitted.profile.probe_scales(1, self._fitted.reach)
        points = self._fitted.points(grid_responses(self.backend, grid, scales, table.pool))
        workers = self.backend.threads or usable_cores()
        _, nearest = self._search.query(points, self._ranks, eps=_SLACK, workers=workers)
        votes = np.zeros((len(points), self.n_classes), np.int64)
        for neighbour in nearest.T:
            votes[np.arange(len(points)), table.labels[neighbour]] += table.weights[neighbour]
        prior = _PRIOR / len(self._ranks)
        return self.backend.put(as_evidence((as_proba(votes) + prior / self.n_classes) / (1 + prior)))


def train_neighbours(training: TrainingSet, settings: Settings) -> FittedNeighbours:
    table = FeatureTable.draw(training, settings, _SAMPLES, feature_bytes=8)
    return FittedNeighbours(training.profile, settings, table, training.scales.reach)


class NearestNeighbours(Classifier):
    """A baseline in which the nearest of 20,000 stored samples vote. It takes seconds a frame."""

    method = "knn"
    takes = (*in_groups("all", "classes", "knn"), "pool_size")
    defaults: ClassVar = {"pool_size": 12}
    train = train_neighbours
    fitted_type = FittedNeighbours

    def checked_settings(self) -> Settings:
        settings = super().checked_settings()
        checks.whole_number("pool_size", settings.pool_size, 1, 1024)
        return settings
