"""The numbers that a regressor learns, in the steps that its leaves count."""

import math
from dataclasses import dataclass

import numpy as np

from gpuforest.backends.layout import VALUE_MAX
from gpuforest.backends.samples import Samples, Targets
from gpuforest.core.arrays import Array, DeviceArray
from gpuforest.training.budget import MemoryNeeds
from gpuforest.training.training_set import TrainingSet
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
