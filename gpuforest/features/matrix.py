"""The responses of a fixed pool of features as a matrix, for the methods that are not grown trees."""

from dataclasses import replace

import numpy as np

from gpuforest.backends.base import Backend
from gpuforest.backends.frames import DeviceFrames
from gpuforest.backends.layout import Grid, padded_width, probe_span
from gpuforest.backends.reference.probing import chosen_pixels, frame_pixels
from gpuforest.core.arrays import Array, DeviceArray
from gpuforest.features.candidates import ProbeScales
from gpuforest.features.planes import only_used, with_planes


def response_matrix(backend: Backend, frames: DeviceFrames, pixels: DeviceArray, pool: Array) -> Array:
    """(pixels, features) int16 on the host. The PIXEL records are on the device, and the pool is not."""
    matrix = np.empty((len(pixels), len(pool)), np.int16)
    features = backend.put(np.resize(pool, padded_width(len(pool))))
    step = max(backend.batch_bytes // (2 * len(features)), 1)
    for start in range(0, len(pixels), step):
        responses = backend.respond(frames, pixels[start : start + step], features)
        matrix[start : start + step] = backend.get(responses)[:, : len(pool)]
    return matrix


def frame_responses(backend: Backend, planes: Array, y: Array, x: Array, span: int, pool: Array) -> Array:
    """For pixels with readings in one frame on the host: its (P, H, W) planes, or its depth alone."""
    frames, pixels = frame_pixels(planes, y, x, span)
    return response_matrix(backend, backend.put_frames(frames), backend.put(pixels), pool)


def grid_responses(backend: Backend, grid: Grid, scales: ProbeScales, pool: Array) -> Array:
    """For a grid's chosen pixels, in order."""
    pool, names = only_used(pool, scales.planes)
    stack = backend.get(with_planes(backend, grid, names, scales.reductions).stack)
    picks = None if grid.picks is None else backend.get(grid.picks)
    on_host = replace(grid, depth=stack[:, 0], wanted=backend.get(grid.chosen), picks=picks)
    span = probe_span(scales.reach, grid.focal_px)
    parts = [
        frame_responses(backend, planes, *chosen_pixels(on_host, i), span, pool)
        for i, planes in enumerate(stack)
    ]
    return np.concatenate([np.empty((0, len(pool)), np.int16), *parts])
