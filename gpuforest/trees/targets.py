"""What a tree is fitted to. A target turns into integer stats for each sample, and sums into node values."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from gpuforest.backends.layout import MAX_STAT, Array, Criterion, Gain

VALUE_MAX = 32767  # a probability of one


class Targets(Protocol):
    @property
    def strata(self) -> Array:
        """(n,) uint8 groups that a node's subsample keeps in view, however small they are."""

    @property
    def stats(self) -> Array:
        """(n, channels) int32 as `Samples` holds them."""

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
    n_classes: int
    gain: Gain = Gain.ENTROPY
    unit: int = 1
    smoothing: float = 1.0  # samples' worth of the parent's probabilities that each node starts with

    @property
    def stats(self) -> Array:
        return np.minimum(self.weights, MAX_STAT).astype(np.int32)[:, None]

    def criterion(self, min_samples_leaf: int) -> Criterion:
        # A limit of one sample must let through one that is lighter than average.
        return Criterion(self.gain, (min_samples_leaf - 1) * self.unit + 1)

    def is_mixed(self, n_strata: Array) -> Array:
        return n_strata > 1

    def estimate(self, node: Array, stratum: Array, totals: Array, parents: Array | None) -> Array:
        prior = self.smoothing * self.unit
        weight = np.add.reduceat(totals[:, 0], np.flatnonzero(np.diff(node, prepend=-1)))
        mass = np.full((1, self.n_classes), prior / self.n_classes) if parents is None else parents * prior
        mass[node, stratum] += totals[:, 0]
        mass /= (weight + prior)[:, None]
        return mass

    def quantise(self, estimates: Array) -> Array:
        """No class is ever given probability zero, which keeps log loss finite."""
        return np.maximum(np.rint(estimates * VALUE_MAX).astype(np.int16), 1)


@dataclass(frozen=True)
class GradientTargets:
    """Newton steps −G / (H + ridge) for each output, stored as multiples of `step`."""

    strata: Array
    stats: Array
    gradient_scale: float
    hessian_scale: float
    ridge: float
    step: float

    @classmethod
    def from_floats(
        cls, gradients: Array, hessians: Array, weights: Array, ridge: float = 1.0, step: float = 2.0**-12
    ) -> "GradientTargets":
        """From (n, outputs) gradients and hessians, and (n,) whole-number weights that multiply both."""
        weighted = [np.asarray(values, np.float64) * weights[:, None] for values in (gradients, hessians)]
        scales = [MAX_STAT / (float(np.abs(values).max()) or 1.0) for values in weighted]
        columns = [np.rint(values * scale) for values, scale in zip(weighted, scales, strict=True)]
        stats = np.hstack([weights[:, None], *columns]).astype(np.int32)
        return cls(np.zeros(len(weights), np.uint8), stats, scales[0], scales[1], ridge, step)

    @property
    def _scaled_ridge(self) -> float:
        return max(self.ridge * self.hessian_scale, 1.0)

    def criterion(self, min_samples_leaf: int) -> Criterion:
        return Criterion(Gain.NEWTON, min_samples_leaf, self._scaled_ridge)

    def is_mixed(self, n_strata: Array) -> Array:
        return n_strata > 0

    def estimate(self, node: Array, stratum: Array, totals: Array, parents: Array | None) -> Array:
        sums = np.add.reduceat(totals[:, 1:], np.flatnonzero(np.diff(node, prepend=-1)))
        gradient, hessian = np.hsplit(sums, 2)
        return -gradient / (hessian + self._scaled_ridge) * (self.hessian_scale / self.gradient_scale)

    def quantise(self, estimates: Array) -> Array:
        return np.clip(np.rint(estimates / self.step), -VALUE_MAX, VALUE_MAX).astype(np.int16)
