"""The kernels that find people. `Bodies` says what each operation gives."""

import math
from typing import Any

import numpy as np

from gpuforest.backends import bodies
from gpuforest.backends.bodies import SPREAD, WEIGHT, X, Y, Z
from gpuforest.backends.cpu.compiling import LANES, inlined, kernel
from gpuforest.backends.cpu.probing import response
from gpuforest.backends.cpu.shuffles import gather_nodes
from gpuforest.backends.cpu.vectors import add_product, lanes_of, load, mask_bits, store, sum_lanes, where
from gpuforest.core.arrays import Array
from gpuforest.core.limits import PART_BITS

#: A tile of a layer's outputs is this many rows by two vectors, which with its inputs fills 16 registers.
TILE_ROWS = 6
_ONE = np.float32(1)


@kernel
def find_leaves(
    frames: Array,
    pixels: Array,
    counts: Array,
    nodes: Array,
    roots: Array,
    leaves: Array,
    start: int,
    stop: int,
) -> None:
    """Walks trees `start` to `stop`, each for every zone while its nodes are in the cache.

    `frames` is (Z, H + 2, W + 1), with FAR for no reading and in the extra rows and column. `pixels` is
    (Z, 3, N): the place, the radius and the depth, as `response` takes them. `leaves` is (trees, Z, N).
    Nearly all leaves are on the last levels, so the pixels go down together, and those who arrive wait.
    """
    n_zones, n_rows, pitch = frames.shape
    room = pixels.shape[2]
    for tree in range(start, stop):
        for zone in range(n_zones):
            view = pitch - 1, n_rows - 2, np.int64(0)
            numbers = leaves[tree, zone]
            own = pixels[zone]
            for at in range(0, counts[zone], LANES):
                store(numbers, at, lanes_of(roots[tree], np.int32))
            moving = 1
            while moving:
                moving = 0
                for at in range(0, counts[zone], LANES):
                    u, v, threshold, child = gather_nodes(nodes, numbers, at)
                    inner = mask_bits(child != 0)
                    if inner:
                        xy = load(own, at)
                        value = response(
                            frames[zone], view, xy, load(own, room + at), load(own, 2 * room + at), u, v, True
                        )
                        onward = where(value > threshold, child + 1, child)
                        store(numbers, at, where(child != 0, onward, load(numbers, at)))
                        moving |= inner
            for at in range(0, counts[zone], LANES):
                store(numbers, at, gather_nodes(nodes, numbers, at)[2])


@kernel
def sum_levels(
    leaves: Array, levels: Array, steps: Array, codes: Array, zone: int, start: int, stop: int
) -> None:
    """Fills rows `start` to `stop` of (N, K) `codes`, which are whole vectors."""
    width = levels.shape[1]
    for i in range(start, stop):
        for k in range(0, width, LANES):
            total = lanes_of(0, np.int32)
            for tree in range(len(steps)):
                total += lanes_of(load(levels, leaves[tree, zone, i] * width + k), np.int32) * steps[tree]
            store(codes, i * width + k, lanes_of(total, np.float32))


@kernel
def apply_layer(inputs: Array, layer: Array, bias: Array, floor: float, outputs: Array) -> None:
    """(N, M) `outputs` from (N, K) `inputs`, and no lower than `floor`."""
    n_rows, width = outputs.shape
    last = n_rows - 1
    lowest = lanes_of(floor, np.float32)
    for top in range(0, n_rows, TILE_ROWS):
        # Rows past the end repeat the last.
        rows = (
            top,
            min(top + 1, last),
            min(top + 2, last),
            min(top + 3, last),
            min(top + 4, last),
            min(top + 5, last),
        )
        for left in range(0, width, 2 * LANES):
            a = b = c = d = e = f = load(bias, left), load(bias, left + LANES)
            for k in range(inputs.shape[1]):
                weights = load(layer, k * width + left), load(layer, k * width + left + LANES)
                a = add_product(a, weights, inputs[np.uint32(rows[0]), k])
                b = add_product(b, weights, inputs[np.uint32(rows[1]), k])
                c = add_product(c, weights, inputs[np.uint32(rows[2]), k])
                d = add_product(d, weights, inputs[np.uint32(rows[3]), k])
                e = add_product(e, weights, inputs[np.uint32(rows[4]), k])
                f = add_product(f, weights, inputs[np.uint32(rows[5]), k])
            tile = a, b, c, d, e, f
            for row in range(TILE_ROWS):
                first, second = tile[row]
                store(outputs, rows[row] * width + left, where(first > lowest, first, lowest))
                store(outputs, rows[row] * width + left + LANES, where(second > lowest, second, lowest))


@inlined
def _exponential(x: Any) -> Any:
    """To about five digits, from the series for a sixty-fourth of x. Unlike `math.exp`, it is vectorised."""
    t = max(x, np.float32(bodies.LEAST_EXPONENT)) * np.float32(1 / 64)
    power = _ONE + t * (_ONE + t * (np.float32(1 / 2) + t * (np.float32(1 / 6) + t * np.float32(1 / 24))))
    for _ in range(6):
        power *= power
    return power


@kernel
def cast_votes(
    outputs: Array, points_m: Array, areas_m2: Array, part_weights: Array, proba: Array, table: Array
) -> None:
    """One zone's votes, from the (outputs, N) of its samples, which it spoils. `points_m` is (3, N)."""
    n_classes, n_joints = part_weights.shape
    count = outputs.shape[1]
    for joint in range(n_joints):
        for axis in range(3):
            offsets = outputs[n_classes + 3 * joint + axis]
            for i in range(count):
                table[joint, axis, i] = points_m[axis, i] + offsets[i] * np.float32(bodies.OFFSET_UNIT_M)
        log_spreads = outputs[n_classes + 3 * n_joints + joint]
        for i in range(count):
            spread = _exponential(min(log_spreads[i], np.float32(bodies.LARGEST_LOG_SPREAD)))
            table[joint, SPREAD, i] = (
                np.float32(bodies.LEAST_SPREAD_M) + np.float32(bodies.SPREAD_UNIT_M) * spread
            )
            table[joint, WEIGHT, i] = bodies.LEAST_WEIGHT_M2

    best = outputs[n_classes]
    total = outputs[n_classes + 1]
    for i in range(count):
        best[i] = outputs[0, i]
        total[i] = 0
    for k in range(n_classes):
        for i in range(count):
            best[i] = max(best[i], outputs[k, i])
    for k in range(n_classes):
        for i in range(count):
            outputs[k, i] = _exponential(outputs[k, i] - best[i])
            total[i] += outputs[k, i]
    for k in range(n_classes):
        for i in range(count):
            proba[i, k] = outputs[k, i] / total[i]
        for i in range(count):
            outputs[k, i] *= areas_m2[i] / total[i]
        for joint in range(n_joints):
            weight = part_weights[k, joint]
            for i in range(count):
                table[joint, WEIGHT, i] += outputs[k, i] * weight


@inlined
def _shift(heavy: Array, count: int, x: float, y: float, z: float) -> tuple[float, float, float, float]:
    """One step of mean shift, and the density before it. `heavy` has inverse variances for spreads."""
    room = heavy.shape[1]
    one = lanes_of(1, np.float32)
    density = total = sum_x = sum_y = sum_z = lanes_of(0, np.float32)
    for at in range(0, count, LANES):
        dx = load(heavy, X * room + at) - x
        dy = load(heavy, Y * room + at) - y
        dz = load(heavy, Z * room + at) - z
        inverse = load(heavy, SPREAD * room + at)
        closeness = one / ((dx * dx + dy * dy + dz * dz) * inverse + one)
        height = load(heavy, WEIGHT * room + at) * closeness * closeness * closeness
        pull = height * closeness * inverse
        density += height
        total += pull
        sum_x += pull * dx
        sum_y += pull * dy
        sum_z += pull * dz
    share = _ONE / sum_lanes(total)
    return (
        x + sum_lanes(sum_x) * share,
        y + sum_lanes(sum_y) * share,
        z + sum_lanes(sum_z) * share,
        sum_lanes(density),
    )


@kernel
def find_joints(table: Array, count: int, blur_m: float, heavy: Array, joints: Array) -> None:
    """Fills one zone's zeroed `joints`. `heavy` is zeroed room for a joint's votes and a vector more."""
    for joint in range(len(table)):
        votes = table[joint]
        for i in range(count):
            inverse = np.float32(1 / 3) / (votes[SPREAD, i] * votes[SPREAD, i] + np.float32(blur_m * blur_m))
            heavy[SPREAD, i] = inverse
            heavy[WEIGHT, i] = votes[WEIGHT, i] * inverse * math.sqrt(inverse)
        heaviest = np.float32(0)
        for i in range(count):
            heaviest = max(heaviest, heavy[WEIGHT, i])
        if heaviest == 0:
            continue
        n_heavy = 0
        total = 0.0
        for i in range(count):
            if heavy[WEIGHT, i] >= np.float32(bodies.NEGLIGIBLE) * heaviest:
                total += heavy[WEIGHT, i]
                for field in range(bodies.VOTE_FIELDS):
                    heavy[field, n_heavy] = votes[field, i] if field < SPREAD else heavy[field, i]
                n_heavy += 1
        store(heavy[WEIGHT], n_heavy, lanes_of(0, np.float32))

        best = np.float32(0), np.float32(0), np.float32(0), np.float32(-1)
        first = 0
        running = heavy[WEIGHT, 0]
        for start in range(bodies.N_STARTS + 1):
            is_final = start == bodies.N_STARTS
            while not is_final and running < total * (start + 0.5) / bodies.N_STARTS:
                first += 1
                running += heavy[WEIGHT, first]
            at = best if is_final else (heavy[X, first], heavy[Y, first], heavy[Z, first], _ONE)
            for _ in range(bodies.N_ITERATIONS if is_final else 2):
                at = _shift(heavy, n_heavy, at[X], at[Y], at[Z])
            if is_final or at[3] > best[3]:
                best = at

        inverse = np.float32(bodies.SUPPORT_M**-2)
        exact_m2 = support_m2 = spreads = np.float32(0)
        for i in range(count):
            dx = votes[X, i] - best[X]
            dy = votes[Y, i] - best[Y]
            dz = votes[Z, i] - best[Z]
            vagueness = _ONE + votes[SPREAD, i] * votes[SPREAD, i] * inverse
            miss = _ONE + (dx * dx + dy * dy + dz * dz) * inverse
            exact = votes[WEIGHT, i] / (vagueness * vagueness)
            support = exact / (miss * miss)
            exact_m2 += exact
            support_m2 += support
            spreads += support * votes[SPREAD, i]
        for axis in range(3):
            joints[joint, axis] = best[axis]
        joints[joint, SPREAD] = spreads / support_m2
        joints[joint, bodies.SUPPORT] = support_m2
        joints[joint, bodies.AGREEMENT] = support_m2 / exact_m2


@kernel
def fit_skeletons(table: Array, inverses: Array, skeletons_m: Array, fits: Array) -> None:
    """Adds up zeroed (groups, N) `fits` over the joints. `inverses` is (J, N), of the votes' variances."""
    for group in range(len(skeletons_m)):
        for joint in range(len(table)):
            x = skeletons_m[group, joint, X]
            y = skeletons_m[group, joint, Y]
            z = skeletons_m[group, joint, Z]
            for i in range(table.shape[2]):
                dx = table[joint, X, i] - x
                dy = table[joint, Y, i] - y
                dz = table[joint, Z, i] - z
                inverse = inverses[joint, i]
                fits[group, i] += inverse / (
                    _ONE + (dx * dx + dy * dy + dz * dz) * inverse * np.float32(0.25)
                )


@kernel
def sum_zone(
    table: Array,
    proba: Array,
    areas_m2: Array,
    detected: Array,
    joints: Array,
    zone: int,
    sums: Array,
    marks: Array,
) -> None:
    """Adds to one zone's `sums`, and fills its samples' `marks`. `detected` is each sample's."""
    n_parts = proba.shape[1] - 1
    for i in range(len(marks)):
        likeliest = surest = 0
        for part in range(n_parts):
            sums[bodies.N_SUMS + part] += areas_m2[i] * proba[i, part]
            likeliest = part if proba[i, part] > proba[i, likeliest] else likeliest
        least_spread_m = table[0, SPREAD, i]
        for joint in range(len(joints)):
            surest = joint if table[joint, SPREAD, i] < least_spread_m else surest
            least_spread_m = min(table[joint, SPREAD, i], least_spread_m)
        is_near = False
        for joint in range(len(joints)):
            dx = table[surest, X, i] - joints[joint, X]
            dy = table[surest, Y, i] - joints[joint, Y]
            dz = table[surest, Z, i] - joints[joint, Z]
            is_near |= dx * dx + dy * dy + dz * dz < np.float32(bodies.STRAY_M**2)
        person_proba = _ONE - proba[i, n_parts]
        person_m2 = areas_m2[i] * person_proba
        sums[bodies.AREA] += areas_m2[i]
        sums[bodies.PERSON_AREA] += person_m2
        sums[bodies.PERSON_PROBA] += person_m2 * person_proba
        sums[bodies.PART_PROBA] += person_m2 * proba[i, likeliest]
        sums[bodies.LEAST_SPREAD] += person_m2 * least_spread_m
        sums[bodies.DETECTED] += person_m2 * detected[i] / bodies.DETECTOR_STEPS
        is_own = is_near and person_proba > bodies.MASK_PROBA
        marks[i] = zone + 1 << PART_BITS | likeliest + 1 if is_own else bodies.NO_PART
