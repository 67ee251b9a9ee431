"""The responses of a fixed pool of features as a matrix, for the methods that are not grown trees."""

import numpy as np

from gpuforest.backends.base import Backend
from gpuforest.backends.layout import Grid, padded_width, probe_span
from gpuforest.backends.reference.probing import frame_pixels
from gpuforest.backends.samples import DeviceFrames
from gpuforest.base.arrays import Array, DeviceArray


def response_matrix(backend: Backend, frames: DeviceFrames, pixels: DeviceArray, pool: Array) -> Array:
    """(pixels, features) int16 on the host. The PIXEL records are on the device, and the pool is not."""
    matrix = np.empty((len(pixels), len(pool)), np.int16)
    features = backend.put(np.resize(pool, padded_width(len(pool))))
    step = max(backend.batch_bytes // (2 * len(features)), 1)
    for start in range(0, len(pixels), step):
        responses = backend.respond(frames, pixels[start : start + step], features)
        matrix[start : start + step] = backend.get(responses)[:, : len(pool)]
    return matrix


def frame_responses(backend: Backend, depth: Array, y: Array, x: Array, span: int, pool: Array) -> Array:
    """For pixels with readings in one frame on the host."""
    frames, pixels = frame_pixels(depth, y, x, span)
    return response_matrix(backend, backend.put_frames(frames), backend.put(pixels), pool)


def grid_responses(backend: Backend, grid: Grid, reach: int, pool: Array) -> Array:
    """For a grid's chosen pixels, in order."""
    parts = [np.empty((0, len(pool)), np.int16)]
    span = probe_span(reach, grid.focal_px)
    for depth, chosen in zip(backend.get(grid.depth), backend.get(grid.chosen), strict=True):
        y, x = np.nonzero(chosen)
        parts.append(frame_responses(backend, depth, y * grid.stride, x * grid.stride, span, pool))
    return np.concatenate(parts)
