"""Enlarging a frame's coarse maps to whole planes."""

import numpy as np

from gpuforest.backends.coarse import FRACTION_BITS, WHOLE_CELL
from gpuforest.backends.cpu.compiling import kernel
from gpuforest.core.arrays import Array
from gpuforest.core.limits import FAR


@kernel
def enlarge_maps(
    maps: Array, depth: Array, down: Array, across: Array, wide: Array, planes: Array, start: int, stop: int
) -> None:
    """Some of (P, rows, columns) `maps`. `down` and `across` are `neighbours_of` of every row and column.

    Each map is first stretched into int32 (rows, W) `wide`, so that the second pass is whole vectors.
    """
    height, width = depth.shape
    for plane in range(start, stop):
        for row in range(len(wide)):
            cells = maps[plane, row]
            for x in range(width):
                left = cells[np.uint32(across[0, x])] * (WHOLE_CELL - across[2, x])
                wide[row, x] = left + cells[np.uint32(across[1, x])] * across[2, x]
        for y in range(height):
            upper = wide[down[0, y]]
            lower = wide[down[1, y]]
            readings = depth[y]
            target = planes[plane, y]
            for x in range(width):
                total = np.int32(upper[x] * np.int32(WHOLE_CELL - down[2, y]) + lower[x] * down[2, y])
                has_reading = (readings[x] != 0) & (readings[x] != FAR)
                target[x] = total >> 2 * FRACTION_BITS if has_reading else FAR
