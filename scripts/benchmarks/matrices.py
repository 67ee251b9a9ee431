"""Lets a peer learn from frames and label them, through gpuforest's own planes and compiled features."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from peers import Predict

from gpuforest.backends.layout import Grid, probe_span
from gpuforest.backends.reference.probing import frame_pixels
from gpuforest.core.arrays import Array
from gpuforest.features.candidates import draw_fixed_pool
from gpuforest.features.matrix import response_matrix
from gpuforest.features.planes import with_planes
from gpuforest.training.training_set import TrainingSet

_PIECE_PIXELS = 16_384  # labelled at a time, so that a frame's features never take much memory


@dataclass(frozen=True)
class Matrix:
    training: TrainingSet
    pool: Array
    features: Array
    labels: Array  # places in `classes`
    classes: Array  # those that have a sample

    @classmethod
    def of(cls, training: TrainingSet, n_features: int) -> "Matrix":
        """The samples that gpuforest's own boosting takes, at the probe scales that it chooses."""
        frames = training.place_frames()
        samples = training.draw_for_all_trees(frames)
        pool = draw_fixed_pool(0, training.scales, n_features)
        features = response_matrix(training.backend, frames, samples.pixels, pool)
        classes, labels = np.unique(training.backend.get(samples.labels), return_inverse=True)
        return cls(training, pool, features, labels, classes)

    def label(
        self,
        predict: Predict,
        depth: Array,
        focal_px: float,
        wanted: Array | None = None,
        channels: Mapping[str, Array] | None = None,
    ) -> Array:
        """The class number of each wanted pixel, or of each with a reading."""
        backend = self.training.backend
        scales = self.training.scales
        y, x = np.nonzero(depth if wanted is None else wanted)
        images = {name: image[None] for name, image in (channels or {}).items()}
        grid = with_planes(backend, Grid(depth[None], focal_px, channels=images), scales.planes)
        frame, pixels = frame_pixels(grid.stack[0], y, x, probe_span(scales.reach, focal_px))
        frames = backend.put_frames(frame)
        labels = np.empty(len(y), int)
        for start in range(0, len(pixels), _PIECE_PIXELS):
            piece = slice(start, start + _PIECE_PIXELS)
            labels[piece] = predict(response_matrix(backend, frames, backend.put(pixels[piece]), self.pool))
        return self.classes[labels]
