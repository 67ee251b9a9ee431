"""What a tree is fitted to. A target turns into integer stats for each sample, and sums into node values."""

from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np

from gpuforest.backends.layout import MAX_STAT, Array, Criterion, Gain

VALUE_MAX = 32767  # a probability of one


def in_steps(values: Array, step: float) -> Array:
    return np.clip(np.rint(values / step), -VALUE_MAX, VALUE_MAX).astype(np.int16)


def _least_weight(min_samples_leaf: int, unit: int) -> int:
    """A limit of one sample must let through one that is lighter than average."""
    return (min_samples_leaf - 1) * unit + 1


class Targets(Protocol):
    @property
    def strata(self) -> Array:
        """(n,) uint8 groups that a node's subsample keeps in view, however small they are."""

    @property
    def stats(self) -> Array:
        """(n, channels) int32 as `Samples` holds them."""

    @property
    def n_outputs(self) -> int: ...

    def of(self, samples: Array) -> Self:
        """The same targets, for some of the samples."""

    def criterion(self, min_samples_leaf: int) -> Criterion: ...

    def is_mixed(self, n_strata: Array) -> Array:
        """Whether nodes with this many strata present could gain from a split."""

    def estimate(self, node: Array, stratum: Array, totals: Array, parents: Array | None) -> Array:
        """(n_nodes, outputs) float64 from each run's node, stratum and sums, and the parents' estimates."""

    def quantise(self, estimates: Array) -> Array:
        """The int16 values that nodes store."""


@dataclass(frozen=True)
class ClassTargets:
    """Class probabilities. A sample of average importance has weight `unit`."""

    strata: Array  # the classes
    weights: Array
    n_outputs: int  # how many classes there are
    gain: Gain = Gain.ENTROPY
    unit: int = 1
    smoothing: float = 1.0  # samples' worth of the parent's probabilities that each node starts with

    @property
    def stats(self) -> Array:
        return np.minimum(self.weights, MAX_STAT).astype(np.int32, copy=False)[:, None]

    def of(self, samples: Array) -> Self:
        return replace(self, strata=self.strata[samples], weights=self.weights[samples])

    def criterion(self, min_samples_leaf: int) -> Criterion:
        return Criterion(self.gain, _least_weight(min_samples_leaf, self.unit))

    def is_mixed(self, n_strata: Array) -> Array:
        return n_strata > 1

    def estimate(self, node: Array, stratum: Array, totals: Array, parents: Array | None) -> Array:
        prior = self.smoothing * self.unit
        weight = np.add.reduceat(totals[:, 0], np.flatnonzero(np.diff(node, prepend=-1)))
        mass = np.full((1, self.n_outputs), prior / self.n_outputs) if parents is None else parents * prior
        mass[node, stratum] += totals[:, 0]
        mass /= (weight + prior)[:, None]
        return mass

    def quantise(self, estimates: Array) -> Array:
        """No class is ever given probability zero, which keeps log loss finite."""
        return np.maximum(np.rint(estimates * VALUE_MAX).astype(np.int16), 1)


@dataclass(frozen=True)
class GradientTargets:
    """Newton steps −G / (H + ridge) for one or more outputs that share a hessian, in multiples of `step`."""

    strata: Array
    stats: Array
    gradient_scale: float
    hessian_scale: float
    ridge: float
    step: float
    unit: int

    @classmethod
    def from_floats(
        cls, gradients: Array, hessians: Array, weights: Array, unit: int, ridge: float, step: float
    ) -> "GradientTargets":
        """From (n, outputs) gradients and (n,) hessians. Whole-number `weights`, over `unit`, scale both."""
        weighted = [values * (weights / unit)[:, None] for values in (gradients, hessians[:, None])]
        scales = [MAX_STAT / (float(np.abs(values).max()) or 1.0) for values in weighted]
        gradient, hessian = (np.rint(values * scale) for values, scale in zip(weighted, scales, strict=True))
        stats = np.hstack([np.minimum(weights, MAX_STAT)[:, None], hessian, gradient]).astype(np.int32)
        return cls(np.zeros(len(weights), np.uint8), stats, scales[0], scales[1], ridge, step, unit)

    @property
    def n_outputs(self) -> int:
        return int(self.stats.shape[1]) - 2

    def of(self, samples: Array) -> Self:
        return replace(self, strata=self.strata[samples], stats=self.stats[samples])

    @property
    def _scaled_ridge(self) -> float:
        return max(self.ridge * self.hessian_scale, 1.0)

    def criterion(self, min_samples_leaf: int) -> Criterion:
        return Criterion(Gain.NEWTON, _least_weight(min_samples_leaf, self.unit), self._scaled_ridge)

    def is_mixed(self, n_strata: Array) -> Array:
        return n_strata > 0

    def estimate(self, node: Array, stratum: Array, totals: Array, parents: Array | None) -> Array:
        sums = np.add.reduceat(totals, np.flatnonzero(np.diff(node, prepend=-1)))
        return -sums[:, 2:] / (sums[:, 1:2] + self._scaled_ridge) * (self.hessian_scale / self.gradient_scale)

    def quantise(self, estimates: Array) -> Array:
        return in_steps(estimates, self.step)
