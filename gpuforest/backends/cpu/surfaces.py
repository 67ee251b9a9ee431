"""The kernels that follow the surfaces of people. `Bodies` says what each operation gives."""

import numpy as np

from gpuforest.backends import bodies
from gpuforest.backends.cpu.compiling import inlined, kernel
from gpuforest.core.arrays import Array

_BLOCKED = np.int32(32767)  # steps, which is more than any key has
_noise_mm = inlined(bodies.noise_mm)


@kernel
def average(values: Array, depth: Array, scale: int, averages: Array) -> None:
    height, width = depth.shape
    for y in range(height):
        for x in range(width):
            own_mm = np.int64(depth[y, x])
            limit_mm = _noise_mm(own_mm) + bodies.STEEPEST_SLOPE * (own_mm * scale >> 16)
            total = count = np.float32(0)
            for v in range(max(y - 1, 0), min(y + 2, height)):
                for u in range(max(x - 1, 0), min(x + 2, width)):
                    near_mm = np.int64(depth[np.uint32(v), np.uint32(u)])
                    is_near = np.float32((near_mm > 0) & (abs(near_mm - own_mm) < limit_mm))
                    total += values[np.uint32(v), np.uint32(u)] * is_near
                    count += is_near
            averages[y, x] = total / count if own_mm else 0


@inlined
def _find_costs(
    from_mm: Array, to_mm: Array, zones: Array, to_zones: Array, scale: int, costs: Array
) -> None:
    """What a key loses by each step. The casts keep a vector's lanes 32 bits wide."""
    for i in range(len(costs)):
        own_mm = np.int32(from_mm[i])
        gap_mm = abs(np.int32(np.int32(to_mm[i]) - own_mm))
        rise_mm = max(np.int32(gap_mm - _noise_mm(own_mm)), np.int32(0))
        steps = np.int32((np.int32(own_mm * scale) >> 12) + bodies.STEPS_PER_MM * rise_mm)
        costs[i] = np.int32(min(steps, _BLOCKED) if zones[i] == to_zones[i] else _BLOCKED) << 16


@inlined
def _sweep_rows(keys: Array, costs: Array, top: int, first: int, last: int, step: int) -> None:
    """Four rows side by side, as each step must wait for the one before. Past the end, the last repeats."""
    height = len(keys)
    rows = top, min(top + 1, height - 1), min(top + 2, height - 1), min(top + 3, height - 1)
    a, b, c, d = keys[rows[0]], keys[rows[1]], keys[rows[2]], keys[rows[3]]
    carried = np.int64(a[first]), np.int64(b[first]), np.int64(c[first]), np.int64(d[first])
    for x in range(first + step, last + step, step):
        at = np.uint64(x)
        carried = (
            max(carried[0] - costs[np.uint64(rows[0]), at], a[at]),
            max(carried[1] - costs[np.uint64(rows[1]), at], b[at]),
            max(carried[2] - costs[np.uint64(rows[2]), at], c[at]),
            max(carried[3] - costs[np.uint64(rows[3]), at], d[at]),
        )
        a[at], b[at], c[at], d[at] = carried


@kernel
def spread(
    seeds: Array, depth: Array, zones: Array, scale: int, first_key: int, costs: Array, keys: Array
) -> None:
    """Leaves each pixel's seed in int32 `keys`. (4, H, W) `costs` is scratch, for arriving from each side.

    A key that has gone too far is left in place, as it can never beat one that has not.
    """
    height, width = keys.shape
    for y in range(height):
        own_mm = depth[y]
        own = zones[y]
        for x in range(width):
            keys[y, x] = first_key | seeds[y, x] if (seeds[y, x] > 0) & (own[x] > 0) else 0
        _find_costs(own_mm, own_mm[1:], own, own[1:], scale, costs[0, y, 1:])
        _find_costs(own_mm[1:], own_mm, own[1:], own, scale, costs[1, y, :-1])
        if y:
            _find_costs(depth[y - 1], own_mm, zones[y - 1], own, scale, costs[2, y])
            _find_costs(own_mm, depth[y - 1], own, zones[y - 1], scale, costs[3, y - 1])
    for _ in range(bodies.SPREADING_ROUNDS):
        for top in range(0, height, 4):
            _sweep_rows(keys, costs[0], top, 0, width - 1, 1)
            _sweep_rows(keys, costs[1], top, width - 1, 0, -1)
        for turn in range(2 * height - 2):
            source = keys[height - 1 - abs(height - 1 - turn)]
            y = height - 1 - abs(height - 2 - turn)
            target = keys[y]
            cost = costs[2 + (turn >= height - 1), y]
            for x in range(width):
                target[x] = max(target[x], np.int32(source[x] - cost[x]))
    for y in range(height):
        for x in range(width):
            keys[y, x] = keys[y, x] & 0xFFFF if keys[y, x] >> 16 else 0


@kernel
def enlarge(labels: Array, depth: Array, step: int, enlarged: Array, top: int, bottom: int) -> None:
    """Rows `top` to `bottom` of `enlarged`, which comes filled with zeros."""
    width = depth.shape[1]
    n_rows, n_columns = labels.shape
    for y in range(top, bottom):
        row = y // step
        below = min(row + 1, n_rows - 1)
        for column in range(n_columns):
            beside = min(column + 1, n_columns - 1)
            if not labels[row, column] | labels[row, beside] | labels[below, column] | labels[below, beside]:
                continue
            for x in range(column * step, min((column + 1) * step, width)):
                own_mm = np.int32(depth[y, x])
                least_mm = (bodies.ENLARGING_MM + _noise_mm(own_mm)) * (own_mm > 0)
                label = np.uint16(0)
                for corner in range(4):
                    v = np.uint32(below if corner & 2 else row)
                    u = np.uint32(beside if corner & 1 else column)
                    gap_mm = abs(np.int32(depth[np.uint32(v * step), np.uint32(u * step)]) - own_mm)
                    label = labels[v, u] if gap_mm < least_mm else label
                    least_mm = min(gap_mm, least_mm)
                enlarged[y, x] = label


@kernel
def sample(
    depth: Array,
    zones: Array,
    stride: int,
    cell_m2: np.float32,
    least_sample_m2: np.float32,
    most: np.float32,
    squares: Array,
    places: Array,
    areas_m2: Array,
    counts: Array,
) -> None:
    """Fills the zeroed arrays of `ZoneSamples`. `squares` is zeroed scratch, with an entry for each zone."""
    height, width = depth.shape
    for is_measured in (False, True):
        for row in range(-(-height // stride)):
            for column in range(-(-width // stride)):
                at = np.uint32(row * stride), np.uint32(column * stride)
                if not 0 < zones[at] <= len(counts):
                    continue
                zone = np.int64(zones[at]) - 1
                square = np.int64(depth[at]) * np.int64(depth[at])
                if not is_measured:
                    squares[zone] += square
                    continue
                own_m2 = np.float32(square) * cell_m2
                sample_m2 = max(np.float32(squares[zone]) * cell_m2 / most, least_sample_m2)
                dither = (column * bodies.DITHER[0] + row * bodies.DITHER[1]) >> 8 & 0xFFFFFF
                is_drawn = own_m2 > np.float32(dither) * np.float32(2**-24) * sample_m2
                if is_drawn and counts[zone] < places.shape[1]:
                    places[zone, counts[zone]] = (row * width + column) * stride
                    areas_m2[zone, counts[zone]] = max(own_m2, sample_m2)
                    counts[zone] += 1
