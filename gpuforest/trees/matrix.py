"""The responses of a fixed pool of features as a matrix, for the methods that are not grown trees."""

from collections.abc import Iterable

import numpy as np

from gpuforest.backends.base import Backend
from gpuforest.backends.layout import (
    Array,
    Candidates,
    Chunk,
    Grid,
    Rows,
    Samples,
    padded_width,
    probe_span,
)
from gpuforest.backends.reference import frame_pixels


def response_matrix(backend: Backend, chunks: Iterable[Chunk], pixels: Array, pool: Array) -> Array:
    """(pixels, features) int16, on the host."""
    matrix, width = np.empty((len(pixels), len(pool)), np.int16), padded_width(len(pool))
    candidates = Candidates(backend.put(np.resize(pool, width)), np.zeros(1, np.int32), len(pool))
    step = max(backend.batch_bytes // (2 * width), 1)
    for start in range(0, len(pixels), step):
        part = pixels[start : start + step]
        samples = Samples(backend.put(part), None, backend.put(np.arange(len(part), dtype=np.int32)))
        rows = Rows.of(np.zeros(1), np.zeros(1), np.array([len(part)]))
        responses = backend.respond(chunks, samples, rows, candidates)
        matrix[start : start + step] = backend.get(responses)[:, : len(pool)]
    return matrix


def frame_responses(backend: Backend, depth: Array, y: Array, x: Array, span: int, pool: Array) -> Array:
    """For pixels with readings in one frame on the host."""
    chunk, pixels = frame_pixels(depth, y, x, span)
    return response_matrix(
        backend, [Chunk(0, backend.put(chunk.frames), backend.put(chunk.depth))], pixels, pool
    )


def grid_responses(backend: Backend, grid: Grid, reach: int, pool: Array) -> Array:
    """For a grid's chosen pixels, in order."""
    parts, span = [np.empty((0, len(pool)), np.int16)], probe_span(reach, grid.focal_px)
    for depth, chosen in zip(backend.get(grid.depth), backend.get(grid.chosen), strict=True):
        y, x = np.nonzero(chosen)
        parts.append(frame_responses(backend, depth, y * grid.stride, x * grid.stride, span, pool))
    return np.concatenate(parts)
