"""From one level of a tree to the next: sending samples down, and giving the new nodes their values."""

import numpy as np

from gpuforest.backends.layout import NODE, VALUE_MAX
from gpuforest.backends.levels import OPEN_NODE, RUN, Level, Search, Splits, Splitter
from gpuforest.backends.reference import screening
from gpuforest.backends.reference.probing import response
from gpuforest.backends.samples import GRADIENT, HESSIAN, WEIGHT, Gain, Targets
from gpuforest.core.arrays import Array
from gpuforest.core.draws import Purpose, derive


def node_values(targets: Targets, runs: Array, totals: Array, parents: Array) -> Array:
    """(nodes, outputs) int16 values, from all the nodes' RUN records and totals, and their parents' values.

    No class is ever given probability zero, which keeps log loss finite.
    """
    if not targets.has_values:
        return np.empty((len(parents), 0), np.int16)
    if targets.gain == Gain.NEWTON:
        steps = -totals[:, GRADIENT, None] / (totals[:, HESSIAN, None] + targets.ridge) * targets.value_scale
        return np.clip(np.rint(steps), -VALUE_MAX, VALUE_MAX).astype(np.int16)
    weights = np.zeros(parents.shape, np.int64)
    weights[runs["node"], runs["stratum"]] = totals[:, WEIGHT]
    mass = parents * targets.prior + weights * float(VALUE_MAX)
    shares = mass * (1 / (weights.sum(axis=1, keepdims=True) + targets.prior))
    return np.maximum(np.rint(shares), 1).astype(np.int16)


def open_nodes(
    search: Search, depth: int, keys: Array, runs: Array, totals: Array
) -> tuple[Array, Array, Array]:
    """Which of a level's nodes may still be split, from each one's key and all their runs and totals.

    Returns their OPEN_NODE records, their RUN records, and a mask of the given runs that are theirs.
    """
    n_runs = np.bincount(runs["node"], minlength=len(keys))
    first_run = np.cumsum(n_runs) - n_runs
    n_samples = np.add.reduceat(runs["count"], first_run)
    is_open = (n_samples > 1) & (np.add.reduceat(totals[:, WEIGHT], first_run) >= 2 * search.min_weight)
    is_open &= ((n_runs > 1) | (search.targets.gain == Gain.NEWTON)) & (depth < search.max_depth)
    nodes = np.empty(is_open.sum(), OPEN_NODE)
    nodes["key"] = keys[is_open]
    nodes["number"] = np.flatnonzero(is_open)
    nodes["n_runs"] = n_runs[is_open]
    nodes["n_samples"] = n_samples[is_open]
    is_kept = is_open[runs["node"]]
    return *lay_out(nodes, runs[is_kept]), is_kept


def lay_out(nodes: Array, runs: Array) -> tuple[Array, Array]:
    """Point OPEN_NODE records and their RUN records at each other, with no gaps, and return them."""
    nodes["first_run"] = np.cumsum(nodes["n_runs"]) - nodes["n_runs"]
    runs["node"] = np.repeat(np.arange(len(nodes)), nodes["n_runs"])
    runs["position"] = np.cumsum(runs["count"]) - runs["count"]
    return nodes, runs


class ReferenceSplitter(Splitter):
    def __init__(self, search: Search, most_values: int) -> None:
        super().__init__(search)
        self._most_values = most_values

    def find_splits(self, level: Level) -> Splits:
        return screening.find_splits(self.search, level, self._most_values)

    def keep_best(self, splits: Splits, count: int) -> None:
        splits.gains[np.argsort(-splits.gains, kind="stable")[count:]] = 0

    def split(self, level: Level, splits: Splits) -> Level:
        targets = self.search.targets
        is_split = splits.gains > 0
        parents = level.open_nodes[is_split]
        inner = splits.nodes[is_split]
        inner["child"] = level.n_tree_nodes + 2 * np.arange(len(inner))
        level.nodes[parents["number"]] = inner

        # Sorting by child and stratum, and keeping the order otherwise, makes the children's runs.
        order = level.order[np.repeat(is_split, level.open_nodes["n_samples"])]
        parent = np.repeat(np.arange(len(parents)), parents["n_samples"])
        responses = response(self.search.frames, targets.pixels[order], inner[parent])
        child = 2 * parent + (responses > inner["threshold"][parent])
        places = child * targets.n_strata + targets.strata[order]
        order = order[np.argsort(places, kind="stable")]
        present, counts = np.unique(places, return_counts=True)
        runs = np.zeros(len(present), RUN)
        runs["node"], runs["stratum"] = np.divmod(present, targets.n_strata)
        runs["count"] = counts
        totals = np.add.reduceat(targets.stats[order], np.cumsum(counts) - counts, dtype=np.int64)

        values = node_values(targets, runs, totals, np.repeat(level.values[parents["number"]], 2, axis=0))
        keys = derive(parents["key"][:, None], np.array([Purpose.LEFT, Purpose.RIGHT])).ravel()
        depth = level.depth + 1
        nodes, runs, is_kept = open_nodes(self.search, depth, keys, runs, totals)
        order = order[np.repeat(is_kept, counts)]
        leaves = np.zeros(len(keys), NODE)
        return Level(depth, level.n_tree_nodes, leaves, values, nodes, runs, totals[is_kept], order)
