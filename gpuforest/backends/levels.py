"""A growing tree as a backend holds it: one level at a time, in arrays. `kernels/levels.cuh` mirrors this."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from gpuforest.backends.frames import DeviceFrames
from gpuforest.backends.samples import Targets
from gpuforest.core.arrays import DeviceArray

# A node that may still be split. Its random key depends on the tree and on the path from the root, and
# `number` is its place among all the nodes of its level, leaves included.
OPEN_NODE = np.dtype(
    [("key", "<u8"), ("number", "<i4"), ("first_run", "<i4"), ("n_runs", "<i4"), ("n_samples", "<i4")]
)
# The samples of one stratum in one open node: `count` neighbours in the level's order.
RUN = np.dtype([("node", "<i4"), ("stratum", "<i4"), ("position", "<i4"), ("count", "<i4")])

EVERY_ROW = 2**31 - 1
SUM_BITS = 30  # a node's stats are halved until their sum fits this many bits, so that histograms are int32


@dataclass(frozen=True, eq=False)
class Level:
    """The nodes at one depth of a tree, on the device.

    Runs are sorted by node and then by stratum, and follow one another in `order` with no gaps. Within a
    run, samples stay in frame order, so a sample's place depends only on who else is in its node.
    """

    depth: int
    n_above: int  # the tree's nodes at smaller depths
    nodes: DeviceArray  # (nodes,) NODE records: leaves, until splitting the level fills them in
    values: DeviceArray  # (nodes, outputs) int16
    open_nodes: DeviceArray  # (open,) OPEN_NODE records
    runs: DeviceArray  # (runs,) RUN records
    totals: DeviceArray  # (runs, channels) int64 sums of the samples' stats
    order: DeviceArray  # (samples in open nodes,) int32 sample numbers

    @property
    def n_tree_nodes(self) -> int:
        """In this level and above it."""
        return self.n_above + len(self.nodes)


@dataclass(frozen=True)
class Round:
    """One round of screening: this many candidates are tried on about this many of a node's samples.

    A node that has no more samples than that, or is in the last round, takes the best candidate. Any
    other takes as many of its best candidates as the next round tries into that round.
    """

    n_candidates: int
    n_rows: int
    n_bins: int


@dataclass(frozen=True, eq=False)
class Search:
    """All that decides how the nodes of one tree are split."""

    frames: DeviceFrames
    targets: Targets
    features: DeviceArray  # FEATURE records, with room to read any node's candidates in whole vectors
    starts: DeviceArray  # (starts,) int32: a node's candidates are the features from one of these on
    rounds: tuple[Round, ...]
    min_weight: int  # on each side, counting only the rows seen, so that a subsample cannot overstate it
    max_depth: int


@dataclass(frozen=True, eq=False)
class Splits:
    """The best split of each open node, on the device."""

    nodes: DeviceArray  # (open,) NODE records with no child
    gains: DeviceArray  # (open,) float32; a node whose gain is zero is not split


class Splitter(ABC):
    """Splits the levels of one tree. It may keep working memory from one level to the next."""

    def __init__(self, search: Search) -> None:
        self.search = search

    @abstractmethod
    def find_splits(self, level: Level) -> Splits:
        """Screen each open node's candidates. Ties go to the earliest candidate and the lowest threshold."""

    @abstractmethod
    def keep_best(self, splits: Splits, count: int) -> None:
        """Set all but the `count` highest gains to zero. The earliest wins a tie."""

    @abstractmethod
    def split(self, level: Level, splits: Splits) -> Level:
        """Write the splits into `level.nodes`, send the samples down, and return the level below."""
