"""The labeller against a plain Numba walk of the same forest, one pixel at a time, on the same threads."""

import argparse

import numba
import numpy as np
from deep_forest import deep_forest
from timing import hardware, median_seconds

from gpuforest.backends.layout import FAR, MAX_RADIUS_PX, NO_LABEL, OFFSET_BITS, Array, probe_span
from gpuforest.parallel import usable_cores


@numba.njit(inline="always")
def probe(depth: Array, x: int, y: int, radius: int, offset_x: int, offset_y: int) -> int:
    x += (offset_x * radius + (1 << OFFSET_BITS - 1)) >> OFFSET_BITS
    y += (offset_y * radius + (1 << OFFSET_BITS - 1)) >> OFFSET_BITS
    if 0 <= x < depth.shape[1] and 0 <= y < depth.shape[0] and depth[y, x] != 0:
        return int(depth[y, x])
    return FAR


@numba.njit(parallel=True, error_model="numpy")
def plain_walk(depth: Array, nodes: Array, roots: Array, values: Array, codes: Array, span: int) -> Array:
    labels = np.full(depth.shape, NO_LABEL, np.uint8)
    for row in numba.prange(depth.shape[0]):
        y, votes = np.int64(row), np.empty(values.shape[1], np.int32)
        for x in range(depth.shape[1]):
            here = np.int64(depth[y, x])
            if here in (0, FAR):
                continue
            radius = min((span + here // 2) // here, MAX_RADIUS_PX)
            votes[:] = 0
            for at in roots:
                while nodes[at].child != 0:
                    node = nodes[at]
                    at_v = probe(depth, x, y, radius, node.vx, node.vy) if node.vx or node.vy else here
                    at = node.child + (probe(depth, x, y, radius, node.ux, node.uy) - at_v > node.threshold)
                for k in range(len(votes)):
                    votes[k] += values[at, k]
            labels[y, x] = codes[votes.argmax()]
    return labels


def main(threads: int) -> None:
    numba.set_num_threads(threads)
    model, frames, focal_px, mean_path = deep_forest(threads)
    trees, span = model.grown.trees, probe_span(model.grown.scales.reach, focal_px)
    arrays = trees.nodes, trees.roots, trees.values, model.classes.values, span
    label = model.labeller(frames.shape[1:], focal_px)
    if not all(np.array_equal(label(frame), plain_walk(frame, *arrays)) for frame in frames):
        raise SystemExit("the two walks give different labels")
    works = [
        lambda: [label(frame) for frame in frames],
        lambda: [plain_walk(frame, *arrays) for frame in frames],
    ]
    ours, plain = (1000 * seconds / len(frames) for seconds in median_seconds(works, 7))
    print(f"{hardware()}; {model.backend.description}")
    print(f"640×480, 3 trees of depth 20, {len(trees.nodes):,} nodes, mean path {mean_path:.1f}; same labels")
    print(f"labeller {ours:.1f} ms, plain walk {plain:.1f} ms: {plain / ours:.1f} times as fast")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=usable_cores())
    main(parser.parse_args().threads)
