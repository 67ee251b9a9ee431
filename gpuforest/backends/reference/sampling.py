"""Drawing samples from the frames."""

import numpy as np

from gpuforest.backends.frames import HostFrames
from gpuforest.backends.layout import PIXEL, probe_radius
from gpuforest.backends.samples import Draw, Samples
from gpuforest.core.arrays import Array
from gpuforest.core.draws import below, derive
from gpuforest.core.limits import NO_LABEL


def _draw_group(places: Array, count: int, key: Array) -> Array:
    """One of the places from each of `count` equal stretches of them."""
    stretch = np.arange(count)
    low = stretch * len(places) // count
    high = (stretch + 1) * len(places) // count
    return places[low + below(derive(key, stretch), high - low)]


def draw_samples(frames: HostFrames, draw: Draw) -> Samples:
    pixels = np.empty(draw.n_samples, PIXEL)
    labels = np.empty(draw.n_samples, np.uint8)
    for number in np.flatnonzero(np.diff(draw.places)).tolist():
        offset, width, height = frames.records[number].item()
        classes = draw.class_of[frames.labels[offset : offset + (width + 1) * height]]
        groups = classes if draw.wanted.shape[1] > 1 else np.where(classes == NO_LABEL, NO_LABEL, 0)
        by_group = [
            _draw_group(np.flatnonzero(groups == group), count, derive(draw.key, number, group))
            for group, count in enumerate(draw.wanted[number].tolist())
            if count
        ]
        places = np.sort(np.concatenate(by_group))
        own = slice(draw.places[number], draw.places[number + 1])
        pixels["frame"][own] = number
        pixels["y"][own], pixels["x"][own] = np.divmod(places, width + 1)
        pixels["depth"][own] = frames.depth[offset + places]
        pixels["radius"][own] = probe_radius(int(draw.spans[number]), pixels["depth"][own])
        labels[own] = classes[places]
    return Samples(pixels, labels, draw.weights[pixels["frame"]])
