"""One level of a growing tree, as arrays: no Python object per node."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from gpuforest.backends.layout import Array, Rows, count_within
from gpuforest.draws import Purpose, below, derive


@dataclass(frozen=True, eq=False)
class Level:
    """Nodes, and one run for each stratum present in a node, sorted by node and then stratum.

    A run is `count` neighbours in the samples' order, from `position` on. Partition is stable, so
    they stay sorted by frame and pixel: a sample's rank depends only on who else is in its node.
    """

    keys: Array  # (nodes,) random bits that depend on the tree and the path from its root
    depth: Array  # (nodes,)
    node: Array
    stratum: Array
    position: Array
    count: Array

    @classmethod
    def root(cls, tree_key: Array, strata: Array) -> "Level":
        counts = np.bincount(strata)
        present = np.flatnonzero(counts)
        position = (np.cumsum(counts) - counts)[present]
        keys, depth = derive(tree_key, Purpose.ROOT), np.zeros(1, np.int8)
        return cls(keys, depth, np.zeros_like(present), present, position, counts[present])

    @classmethod
    def join(cls, levels: Sequence["Level"]) -> "Level":
        """The nodes of several levels of one tree, which can then grow side by side."""
        joined = cls(*(np.concatenate([getattr(each, f.name) for each in levels]) for f in fields(cls)))
        joined.node[:] = np.repeat(np.arange(len(joined)), np.concatenate([each.n_runs for each in levels]))
        return joined

    def __len__(self) -> int:
        return len(self.keys)

    @cached_property
    def n_runs(self) -> Array:
        return np.bincount(self.node)

    @cached_property
    def n_samples(self) -> Array:
        return self.sum_by_node(self.count)

    def sum_by_node(self, per_run: Array) -> Array:
        return np.add.reduceat(per_run, np.cumsum(self.n_runs) - self.n_runs)

    def select(self, wanted: Array) -> "Level":
        """The nodes where the mask `wanted` is true, renumbered."""
        runs = np.flatnonzero(wanted[self.node])
        node = (np.cumsum(wanted) - 1)[self.node[runs]]
        keys, depth = self.keys[wanted], self.depth[wanted]
        return Level(keys, depth, node, self.stratum[runs], self.position[runs], self.count[runs])

    def take(self, numbers: Array) -> "Level":
        """Some of the nodes, in the order given."""
        n_runs = self.n_runs[numbers]
        runs = np.repeat((np.cumsum(self.n_runs) - self.n_runs)[numbers], n_runs) + count_within(n_runs)
        node, keys, depth = (
            np.repeat(np.arange(len(numbers)), n_runs),
            self.keys[numbers],
            self.depth[numbers],
        )
        return Level(keys, depth, node, self.stratum[runs], self.position[runs], self.count[runs])

    def all_rows(self) -> Rows:
        return Rows.of(self.node, self.position, self.count)

    def subsample(self, n_rows: int, round_number: int) -> Rows:
        """About `n_rows` evenly spaced samples of each node that has more.

        Strata share the rows by the square root of their size, so that a rare class, which is often
        all there is left to separate, is still seen.
        """
        share = np.sqrt(self.count).astype(np.int64)
        quota = -(-n_rows * share // self.sum_by_node(share)[self.node])
        stride = np.where(self.n_samples[self.node] > n_rows, (self.count + quota // 2) // quota, 1)
        stride = np.maximum(stride, 1)
        phase = below(
            derive(derive(self.keys, Purpose.SUBSAMPLE, round_number)[self.node], self.stratum), stride
        )
        return Rows.of(self.node, self.position + phase, -(-(self.count - phase) // stride), stride)

    def children(self, n_left: Array) -> "Level":
        """Node i's children are 2i and 2i + 1, given how many of each run went left."""
        node = np.concatenate([2 * self.node, 2 * self.node + 1])
        count = np.concatenate([n_left, self.count - n_left])
        runs = np.argsort(node, kind="stable")
        runs = runs[count[runs] > 0]
        position = np.concatenate([self.position, self.position + n_left])
        keys = derive(self.keys[:, None], np.array([Purpose.LEFT, Purpose.RIGHT])).ravel()
        depth = np.repeat(self.depth + 1, 2)
        return Level(keys, depth, node[runs], np.tile(self.stratum, 2)[runs], position[runs], count[runs])
