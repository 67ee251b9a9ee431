"""Vectors in 3D for kernels, which allocate nothing and so hold them in tuples."""

import math

from gpuforest.backends.cpu.compiling import inlined
from gpuforest.core.arrays import Array

Vector = tuple[float, float, float]


@inlined
def between(start: Array, end: Array) -> Vector:
    return end[0] - start[0], end[1] - start[1], end[2] - start[2]


@inlined
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def length(vector: Vector) -> float:
    """Never quite 0, so that it may be divided by."""
    return math.sqrt(dot(vector, vector) + 1e-30)
