"""Moving values along the surfaces of a depth image, and never across its edges."""

import numpy as np

from gpuforest.backends.cpu.compiling import cached_njit


@cached_njit(inline="always")
def _noise_mm(depth_mm: float) -> float:
    """How far two readings of one surface may differ through the sensor's noise and steps."""
    return 10 + 4e-6 * depth_mm * depth_mm


@cached_njit(nogil=True)
def nearest_seeds(depth_mm: np.ndarray, focal_px: float, seeds: np.ndarray, reach_m: float) -> np.ndarray:
    """(H, W) int32: for each pixel, which of `seeds` is nearest along the surface; −1 if none is in reach.

    `seeds` are flat places in (H, W) `depth_mm`, which has 0 for no reading.
    """
    height, width = depth_mm.shape
    depth = depth_mm.ravel()
    size = depth.size
    nearest = np.full(size, -1, np.int32)
    left_mm = np.zeros(size, np.float32)
    is_queued = np.zeros(size, np.bool_)
    queue = np.empty(size + 1, np.int32)
    first = 0
    end = 0
    for number, place in enumerate(seeds):
        if depth[place] and not is_queued[place]:
            nearest[place] = number
            left_mm[place] = 1000 * reach_m
            is_queued[place] = True
            queue[end] = place
            end += 1
    while first != end:
        place = queue[first]
        first = first + 1 if first < size else 0
        is_queued[place] = False
        own_mm = float(depth[place])
        after_mm = left_mm[place] - own_mm / focal_px
        noise_mm = _noise_mm(own_mm)
        column = place % width
        for other in (place - (column > 0), place + (column < width - 1), place - width, place + width):
            if other < 0 or other >= size or not depth[other]:
                continue
            remaining_mm = after_mm - max(abs(depth[other] - own_mm) - noise_mm, 0.0)
            # Going over a pixel again for less than half a step would cost much and change little.
            if remaining_mm > left_mm[other] + (own_mm / focal_px / 2 if nearest[other] >= 0 else 0.0):
                left_mm[other] = remaining_mm
                nearest[other] = nearest[place]
                if not is_queued[other]:
                    is_queued[other] = True
                    queue[end] = other
                    end = end + 1 if end < size else 0
    return nearest.reshape(height, width)


@cached_njit(nogil=True)
def average_nearby(values: np.ndarray, depth_mm: np.ndarray, focal_px: float) -> np.ndarray:
    """(H, W) float32: each of `values` averaged with those of its eight neighbours on the same surface."""
    height, width = depth_mm.shape
    averages = np.zeros((height, width), np.float32)
    for row in range(height):
        for column in range(width):
            own_mm = float(depth_mm[row, column])
            if not own_mm:
                continue
            limit_mm = _noise_mm(own_mm) + 2 * own_mm / focal_px
            total = 0.0
            count = 0
            for y in range(max(row - 1, 0), min(row + 2, height)):
                for x in range(max(column - 1, 0), min(column + 2, width)):
                    is_near = abs(depth_mm[y, x] - own_mm) < limit_mm
                    total += values[y, x] * is_near
                    count += is_near
            averages[row, column] = total / count
    return averages


@cached_njit(nogil=True)
def enlarge(labels: np.ndarray, depth_mm: np.ndarray, step: int) -> np.ndarray:
    """Labels for all of `depth_mm`, from those of every `step`-th row and column. 0 is no label.

    A pixel takes the label of whichever of the four around it is nearest in depth, if that is near.
    """
    height, width = depth_mm.shape
    n_rows, n_columns = labels.shape
    enlarged = np.zeros((height, width), labels.dtype)
    for row in range(n_rows):
        below = min(row + 1, n_rows - 1)
        for column in range(n_columns):
            beside = min(column + 1, n_columns - 1)
            if not (
                labels[row, column] | labels[row, beside] | labels[below, column] | labels[below, beside]
            ):
                continue
            for y in range(row * step, min((row + 1) * step, height)):
                for x in range(column * step, min((column + 1) * step, width)):
                    own_mm = float(depth_mm[y, x])
                    least_mm = 100 + _noise_mm(own_mm) if own_mm else 0.0
                    for v, u in ((row, column), (row, beside), (below, column), (below, beside)):
                        gap_mm = abs(depth_mm[v * step, u * step] - own_mm)
                        if gap_mm < least_mm:
                            least_mm = gap_mm
                            enlarged[y, x] = labels[v, u]
    return enlarged
