"""The obvious ways to walk a forest over a frame, as baselines. They give the labeller's labels."""

from typing import Any

import numba
import numpy as np

from gpuforest.backends.layout import OFFSET_BITS
from gpuforest.core.arrays import Array, DeviceArray
from gpuforest.core.limits import FAR, MAX_RADIUS_PX, NO_LABEL

_HALF = 1 << OFFSET_BITS - 1


@numba.njit(inline="always")
def _probe(depth: Array, x: int, y: int, radius: int, offset_x: int, offset_y: int) -> int:
    x += (offset_x * radius + _HALF) >> OFFSET_BITS
    y += (offset_y * radius + _HALF) >> OFFSET_BITS
    if 0 <= x < depth.shape[1] and 0 <= y < depth.shape[0] and depth[y, x] != 0:
        return int(depth[y, x])
    return FAR


@numba.njit(parallel=True, error_model="numpy")
def by_pixel(depth: Array, nodes: Array, roots: Array, values: Array, codes: Array, span: int) -> Array:
    """Numba, one pixel at a time."""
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
                    at_v = _probe(depth, x, y, radius, node.vx, node.vy) if node.vx or node.vy else here
                    at = node.child + (_probe(depth, x, y, radius, node.ux, node.uy) - at_v > node.threshold)
                for k in range(len(votes)):
                    votes[k] += values[at, k]
            labels[y, x] = codes[votes.argmax()]
    return labels


class ByLevel:
    """Whole arrays, a level at a time. `xp` is CuPy or NumPy; frames and labels are on the host."""

    def __init__(self, xp: Any, nodes: Array, roots: Array, values: Array, codes: Array, span: int) -> None:
        self.xp, self.span = xp, span
        self.nodes = {name: xp.asarray(nodes[name].astype(np.int32)) for name in nodes.dtype.names or ()}
        self.roots, self.values, self.codes = map(xp.asarray, (roots, values, codes.astype(np.uint8)))

    def __call__(self, frame: Array) -> Array:
        xp, nodes, (height, width) = self.xp, self.nodes, frame.shape
        depth = xp.asarray(frame).astype(np.int32)
        depth[depth == 0] = FAR
        y, x = xp.nonzero(depth != FAR)
        radius = xp.minimum((self.span + depth[y, x] // 2) // depth[y, x], MAX_RADIUS_PX)

        def probe(name: str) -> DeviceArray:
            to_x = x + ((nodes[f"{name}x"][at] * radius + _HALF) >> OFFSET_BITS)
            to_y = y + ((nodes[f"{name}y"][at] * radius + _HALF) >> OFFSET_BITS)
            inside = (to_x >= 0) & (to_x < width) & (to_y >= 0) & (to_y < height)
            return xp.where(inside, depth[to_y * inside, to_x * inside], FAR)

        at = xp.repeat(self.roots[:, None], len(x), axis=1)
        while (child := nodes["child"][at]).any():
            at = xp.where(child != 0, child + (probe("u") - probe("v") > nodes["threshold"][at]), at)
        labels = xp.full(frame.shape, NO_LABEL, np.uint8)
        labels[y, x] = self.codes[self.values[at].sum(axis=0).argmax(axis=1)]
        return labels if xp is np else labels.get()
