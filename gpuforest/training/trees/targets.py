"""What a tree is fitted to: classes or gradients, as whole-number stats for each sample."""

from types import ModuleType

import numpy as np

from gpuforest.backends.layout import VALUE_MAX
from gpuforest.backends.samples import Gain, Samples, Targets
from gpuforest.core.arrays import Array, DeviceArray
from gpuforest.core.limits import MAX_STAT


def in_steps(values: Array, step: float) -> Array:
    """Values as a node stores them: int16 multiples of `step`."""
    return np.clip(np.rint(values / step), -VALUE_MAX, VALUE_MAX).astype(np.int16)


def class_targets(samples: Samples, n_classes: int, gain: Gain, smoothing: float | None) -> Targets:
    """Nodes hold class probabilities, and start with `smoothing` samples' worth of their parents'.

    With no `smoothing`, they hold nothing. No weight may be above MAX_STAT.
    """
    stats = samples.weights.reshape(-1, 1)
    prior = (smoothing or 0.0) * samples.unit
    return Targets(
        samples.pixels, samples.labels, stats, n_classes, gain, samples.unit, smoothing is not None, prior
    )


def gradient_targets(
    xp: ModuleType,
    samples: Samples,
    gradients: DeviceArray,
    hessians: DeviceArray | float,
    ridge: float,
    rate: float | None,
) -> Targets:
    """Nodes hold the Newton step −G / (H + ridge) times `rate`, or nothing if there is no `rate`.

    `gradients` and `hessians` are float64 on the device, and are scaled by the samples' weights.
    """
    shares = samples.weights / samples.unit
    gradients = gradients * shares
    hessians = hessians * shares
    gradient_scale = MAX_STAT / (float(abs(gradients).max()) or 1.0)
    hessian_scale = MAX_STAT / (float(hessians.max()) or 1.0)
    gradients = xp.rint(gradients * gradient_scale).astype(np.int32)
    hessians = xp.rint(hessians * hessian_scale).astype(np.int32)
    return Targets(
        samples.pixels,
        xp.zeros((len(samples),), np.uint8),
        xp.stack([samples.weights, hessians, gradients, abs(gradients)], axis=1),
        1,
        Gain.NEWTON,
        samples.unit,
        has_values=rate is not None,
        ridge=min(max(ridge * hessian_scale, 1.0), 1e24),  # float32 must hold it
        value_scale=(rate or 0.0) * hessian_scale / gradient_scale,
    )
