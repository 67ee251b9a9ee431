"""The numbers that a regressor learns, in the steps that its leaves count; and stumps with linear leaves."""

import math
from dataclasses import dataclass

import numpy as np

from gpuforest.backends.layout import FEATURE, VALUE_MAX
from gpuforest.backends.samples import Samples, Targets
from gpuforest.core.arrays import Array, DeviceArray
from gpuforest.core.draws import Purpose, derive
from gpuforest.core.limits import MAX_RESPONSE
from gpuforest.features.candidates import draw_fixed_pool
from gpuforest.features.matrix import response_matrix
from gpuforest.training.budget import MemoryNeeds
from gpuforest.training.training_set import TrainingSet
from gpuforest.training.trees.grower import Grower
from gpuforest.training.trees.targets import gradient_targets


@dataclass(frozen=True, eq=False)
class TargetMaps:
    """A map of targets for each frame, on the host. A leaf counts `step`s from the `centre`."""

    maps: list[Array]
    centre: float
    step: float

    @classmethod
    def of(cls, training: TrainingSet, maps: list[Array]) -> "TargetMaps":
        """The centre is the samples' mean, and the largest value in a leaf spans their range."""
        needs = MemoryNeeds(n_samples=int(training.tree_quota().sum()), sample_bytes=60)
        frames = training.place_frames(needs, quietly=True)
        samples = training.draw_for_all_trees(frames)
        values = training.values_at(maps, samples)
        weights = training.backend.get(samples.weights)
        centre = math.fsum(values * weights) / int(weights.sum(dtype=np.int64))
        return cls(maps, centre, float(np.ptp(values)) / VALUE_MAX or 1.0)

    def at(self, training: TrainingSet, samples: Samples) -> DeviceArray:
        """The samples' targets in steps, as float64 on the device."""
        return training.backend.put((training.values_at(self.maps, samples) - self.centre) / self.step)

    def targets(self, training: TrainingSet, samples: Samples) -> Targets:
        """For a tree whose nodes hold the means of their samples' targets."""
        return gradient_targets(training.backend.xp, samples, -self.at(training, samples), 1.0, 0, 1.0)


# Each side's line is (intercept, slope).
LINEAR_STUMP = np.dtype([("feature", FEATURE), ("threshold", "<i4"), ("lines", "<f8", (2, 2))])


def _lines(sums: Array) -> tuple[Array, Array, Array]:
    """Intercept, slope and explained squares, from weighted sums of 1, r, r², y and r·y on a first axis."""
    weight, r, rr, y, ry = sums
    weight = np.maximum(weight, 1e-12)
    spread = rr - r * r / weight
    covariance = ry - r * y / weight
    slope = np.where(spread > 1e-9 * rr, covariance / np.maximum(spread, 1e-12), 0)  # flat if r never varies
    return (y - slope * r) / weight, slope, y * y / weight + slope * covariance


def fit_linear_stump(
    pool: Array, matrix: Array, targets: Array, weights: Array, n_bins: int, least_weight: int
) -> Array:
    """The LINEAR_STUMP record with the least squared error, from the pool's (samples, features) responses."""
    stump = np.zeros((), LINEAR_STUMP)
    best = -np.inf
    quantiles = np.arange(1, n_bins) * len(matrix) // n_bins
    for feature, responses in zip(pool, matrix.T, strict=True):
        edges = np.unique(np.append(np.sort(responses)[quantiles], MAX_RESPONSE))
        bins = np.searchsorted(edges, responses)
        r = responses.astype(np.float64)
        terms = weights, weights * r, weights * r * r, weights * targets, weights * r * targets
        binned = np.array([np.bincount(bins, term, len(edges)) for term in terms])
        left = binned.cumsum(axis=1)
        right = np.zeros(binned.shape)
        right[:, :-1] = binned[:, :0:-1].cumsum(axis=1)[:, ::-1]
        sides = _lines(left), _lines(right)
        # The last edge leaves nothing on the right, which is one line for all, and always allowed.
        allowed = (np.minimum(left[0], right[0]) >= least_weight) | (edges == MAX_RESPONSE)
        explained = np.where(allowed, sides[0][2] + sides[1][2], -np.inf)
        if explained[at := explained.argmax()] > best:
            best = explained[at]
            stump["feature"] = feature
            stump["threshold"] = edges[at]
            stump["lines"] = [(side[0][at], side[1][at]) for side in sides]
    return stump


def grow_linear_stump(
    grower: Grower, number: int, samples: Samples, targets: DeviceArray, rate: float
) -> Array:
    """What takes the place of one tree: a (1,) LINEAR_STUMP, fitted to `targets` and multiplied by `rate`."""
    backend = grower.backend
    settings = grower.settings
    key = derive(grower.seed, Purpose.TREE, number)
    if grower.pool is None:
        pool = draw_fixed_pool(key.item(), grower.scales, settings.n_candidates)
    else:
        shuffled = np.argsort(derive(key, np.arange(len(grower.pool))), kind="stable")
        pool = grower.pool[shuffled[: settings.n_candidates]]
    matrix = response_matrix(backend, grower.frames, samples.pixels, pool)
    weights = backend.get(samples.weights).astype(np.float64)
    stump = fit_linear_stump(
        pool, matrix, backend.get(targets), weights, settings.n_bins, settings.min_weight(samples.unit)
    )
    stump["lines"] *= rate
    return stump.reshape(1)


def sum_lines(stumps: Array, matrix: Array) -> Array:
    """(samples,) sum of the stumps' answers, from a column of responses for each."""
    total = np.zeros(len(matrix))
    for stump, responses in zip(stumps, matrix.T, strict=True):
        intercept, slope = stump["lines"][(responses > stump["threshold"]).astype(np.intp)].T
        total += intercept + slope * responses
    return total
