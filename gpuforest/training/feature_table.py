"""Samples' responses to a fixed pool of features, on the host, for the methods that grow no trees."""

from dataclasses import dataclass

from typing_extensions import Self

from gpuforest.core.arrays import Array
from gpuforest.features.candidates import draw_fixed_pool
from gpuforest.features.matrix import response_matrix
from gpuforest.training.budget import MemoryNeeds
from gpuforest.training.settings import Settings
from gpuforest.training.training_set import TrainingSet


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
