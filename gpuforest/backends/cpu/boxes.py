"""Means over boxes, by running sums. Each kernel takes one frame's rows from `top` to `bottom`."""

import numpy as np

from gpuforest.backends.cpu.compiling import inlined, kernel
from gpuforest.core.arrays import Array


@inlined
def _write_means(sums: Array, radius: int, out: Array) -> None:
    """Whole numbers this small divide exactly in float64, which has a vector instruction."""
    for x in range(len(out)):
        out[x] = np.int32((sums[x] + radius) / (2 * radius + 1))


@kernel
def mean_across(image: Array, radius: int, out: Array, sums: Array, top: int, bottom: int) -> None:
    last = image.shape[1] - 1
    for y in range(top, bottom):
        row = image[y]
        total = np.int64(0)
        for x in range(-radius - 1, radius):
            total += row[min(max(x, 0), last)]
        for x in range(last + 1):
            total += np.int64(row[np.uint64(min(x + radius, last))]) - row[np.uint64(max(x - radius - 1, 0))]
            sums[x] = total
        _write_means(sums, radius, out[y])


@kernel
def mean_down(image: Array, radius: int, out: Array, sums: Array, top: int, bottom: int) -> None:
    last = image.shape[0] - 1
    for x in range(len(sums)):
        sums[x] = 0
    for y in range(top - radius - 1, top + radius):
        row = image[min(max(y, 0), last)]
        for x in range(len(sums)):
            sums[x] += row[x]
    for y in range(top, bottom):
        entering = image[min(y + radius, last)]
        leaving = image[max(y - radius - 1, 0)]
        for x in range(len(sums)):
            sums[x] += np.int32(entering[x]) - np.int32(leaving[x])
        _write_means(sums, radius, out[y])
