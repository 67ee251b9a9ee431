"""Finished trees as flat arrays: what a model stores and the walkers read."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpuforest.backends.base import Backend
from gpuforest.backends.layout import NODE, Tree
from gpuforest.core.arrays import Array
from gpuforest.core.container import Member
from gpuforest.core.limits import MAX_RESPONSE, MAX_TREE_DEPTH, MAX_TREES


@dataclass(frozen=True, eq=False)
class Trees:
    """Trees one after another, each breadth first. Inner nodes have values too, so a tree can be cut."""

    nodes: Array  # NODE records; `child` counts from the start of this array
    roots: Array  # (trees,) int32
    values: Array  # (nodes, outputs) int16

    @classmethod
    def join(cls, parts: Sequence["Trees"]) -> "Trees":
        if len(parts) == 1:
            return parts[0]
        sizes = [len(part.nodes) for part in parts]
        starts = np.cumsum(sizes) - sizes
        # NumPy would copy records a field at a time.
        nodes = np.concatenate([part.nodes.view(np.uint8) for part in parts]).view(NODE)
        for start, size in zip(starts.tolist(), sizes, strict=True):
            child = nodes["child"][start : start + size]
            child += (child != 0) * np.int32(start)
        roots = np.concatenate([part.roots + start for part, start in zip(parts, starts, strict=True)])
        return cls(nodes, roots.astype(np.int32), np.concatenate([part.values for part in parts]))

    def __len__(self) -> int:
        return len(self.roots)

    def __getitem__(self, which: slice) -> "Trees":
        """Neighbouring trees, on their own."""
        first, last, _ = which.indices(len(self))
        start, stop = np.append(self.roots, len(self.nodes))[[first, last]]
        nodes = self.nodes[start:stop].copy()
        nodes["child"] -= start * (nodes["child"] != 0)
        return Trees(nodes, (self.roots[first:last] - start).astype(np.int32), self.values[start:stop])

    @cached_property
    def depths(self) -> Array:
        """(nodes,) levels below the root; −1 past MAX_TREE_DEPTH."""
        depths = np.full(len(self.nodes), -1, np.int8)
        level = self.roots
        for depth in range(MAX_TREE_DEPTH + 1):
            depths[level] = depth
            left = self.nodes["child"][level]
            level = np.concatenate([left[left != 0], left[left != 0] + 1])
        return depths

    def on_device(self, backend: Backend) -> Tree:
        """Of one tree only."""
        starts = [0, 1]
        while n_inner := np.count_nonzero(self.nodes["child"][starts[-2] : starts[-1]]):
            starts.append(starts[-1] + 2 * int(n_inner))
        return Tree(backend.put_nodes(self.nodes), tuple(starts))

    def in_order(self) -> "Trees":
        """From nodes in any order, the trees one after another and breadth first. Stray nodes are dropped."""
        levels = [self.roots]
        owners = [np.arange(len(self.roots))]
        while len(levels[-1]):
            left = self.nodes["child"][levels[-1]]
            levels.append((left[left != 0, None] + np.arange(2, dtype=np.int32)).ravel())
            owners.append(np.repeat(owners[-1][left != 0], 2))
        order = np.concatenate(levels)[np.argsort(np.concatenate(owners), kind="stable")]
        number = np.zeros(len(self.nodes), np.int32)
        nodes = self.nodes.take(order)
        number[order] = np.arange(len(order))
        nodes["child"] = np.where(nodes["child"] != 0, number[nodes["child"]], 0)
        return Trees(nodes, number[self.roots], self.values.take(order, axis=0))

    def to_arrays(self) -> dict[str, Array]:
        return {"nodes": self.nodes.view(np.int32).reshape(-1, 4), "roots": self.roots, "values": self.values}

    @classmethod
    def from_member(cls, member: Member, n_outputs: int | None) -> "Trees":
        """Raises ValueError for arrays that must not reach a kernel. None allows any number of outputs."""
        trees = cls(
            member.array("nodes", np.int32, (None, 4)).view(NODE).reshape(-1),
            member.array("roots", np.int32, (None,)),
            member.array("values", np.int16, (None, n_outputs)),
        )
        if fault := trees.find_fault():
            raise ValueError(fault)
        return trees

    def inner_levels(self) -> list[Array]:
        """The numbers of the nodes that split, for each depth from the roots down."""
        inner = np.flatnonzero(self.nodes["child"])
        return [inner[self.depths[inner] == depth] for depth in range(self.depths.max())]

    def sum_upwards(self, per_leaf: Array) -> Array:
        """Give each inner node the sum of the leaves below it, in place."""
        for inner in reversed(self.inner_levels()):
            left = self.nodes["child"][inner]
            per_leaf[inner] = per_leaf[left] + per_leaf[left + 1]
        return per_leaf

    def cut(self, max_depth: int) -> "Trees":
        """The same trees, with the nodes at `max_depth` as leaves."""
        kept = self.depths <= max_depth
        number = (np.cumsum(kept) - 1).astype(np.int32)
        nodes = self.nodes[kept]
        nodes[self.depths[kept] == max_depth] = 0
        nodes["child"] = number[nodes["child"]]
        return Trees(nodes, number[self.roots], self.values[kept])

    def find_fault(self) -> str | None:
        """Why a kernel must not be given these arrays, if there is a reason."""
        count = len(self.nodes)
        child = self.nodes["child"].astype(np.int64)
        roots = self.roots
        if not 1 <= len(roots) <= MAX_TREES or len(self.values) != count:
            return "its arrays do not match in size"
        inner = np.flatnonzero(child)
        reached = np.concatenate([roots, child[inner], child[inner] + 1])
        if (
            roots[0] != 0
            or not np.array_equal(np.sort(reached), np.arange(count))
            or (child[inner] <= inner).any()
        ):
            return "its nodes do not form trees"
        tree_of = np.searchsorted(roots, np.arange(count), "right")
        if (np.diff(roots) < 0).any() or (tree_of[child[inner] + 1] != tree_of[inner]).any():
            return "its trees are not stored one after another"
        if (self.depths < 0).any():
            return f"a tree is deeper than {MAX_TREE_DEPTH} levels"
        if ((self.nodes["threshold"] < -MAX_RESPONSE - 1) | (self.nodes["threshold"] >= MAX_RESPONSE)).any():
            return "a threshold is out of range"
        return None
