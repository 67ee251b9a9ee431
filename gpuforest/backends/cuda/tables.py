"""Planning a level whose planes are not all on the card, so that the frames pass as few times as can be.

A pass over the frames fills a table of responses, with a row for a sample and a column for a candidate.
The more a table holds, the more of a level's steps it serves:

1. Every sample and every candidate serve all the rounds and the split, so the level takes one pass.
2. The samples that any round looks at serve all the rounds, and the split takes a second pass.
3. One round's samples and candidates serve that round, so each round and the split take a pass.

A table that is too large for the room is filled for a batch of nodes at a time, at a pass for each.
"""

from dataclasses import dataclass

import numpy as np

from gpuforest.backends.levels import EVERY_ROW, Round, Search
from gpuforest.core.arrays import Array

RESPONSE_BYTES = 2
HISTOGRAMS_SHARE = 4  # without screening, large nodes' histograms take one part in this many of the room


def bytes_for_one_pass(search: Search) -> int:
    """The room with which every level of a tree takes one pass."""
    first = search.rounds[0]
    table = RESPONSE_BYTES * first.n_candidates * len(search.targets)
    return table + (table // (HISTOGRAMS_SHARE - 1) + 1) * (first.n_rows == EVERY_ROW)


@dataclass(frozen=True, eq=False)
class Table:
    rounds: range  # that it serves
    width: int
    row_starts: Array  # (nodes + 1,) int32
    edges: list[int]  # the first node of each batch, and then the number of nodes

    @classmethod
    def of(cls, rounds: range, width: int, n_rows: Array, room_bytes: int) -> "Table":
        """A node that is too large for the room is a batch by itself."""
        starts = np.concatenate([[0], np.cumsum(n_rows)])
        most_rows = room_bytes // (RESPONSE_BYTES * width)
        edges = [0]
        while (first := edges[-1]) < len(n_rows):
            edges.append(max(int(starts.searchsorted(starts[first] + most_rows, "right")) - 1, first + 1))
        return cls(rounds, width, starts.astype(np.int32), edges)

    @property
    def batch_rows(self) -> Array:
        return np.diff(self.row_starts[self.edges])

    @property
    def n_bytes(self) -> int:
        return RESPONSE_BYTES * self.width * int(self.batch_rows.max())


@dataclass(frozen=True, eq=False)
class LevelPlan:
    tables: list[Table]
    has_every_sample: bool = False

    @property
    def n_passes(self) -> int:
        fills = sum(np.count_nonzero(table.batch_rows) for table in self.tables)
        return int(fills) + (not self.has_every_sample)

    @property
    def n_bytes(self) -> int:
        return max(table.n_bytes for table in self.tables)


def plan_level(nodes: Array, rounds: tuple[Round, ...], most_samples: int, room_bytes: int) -> LevelPlan:
    """For OPEN_NODE records. Unless a table has every sample, nodes with over `most_samples` get no rows."""
    n_samples = nodes["n_samples"].astype(np.int64)
    # A run's stride is rounded, so it may give half as many rows again as its share.
    looked_at = [3 * (each.n_rows + nodes["n_runs"].astype(np.int64)) // 2 for each in rounds]

    def table(numbers: range, n_rows: Array) -> Table:
        width = rounds[numbers.start].n_candidates
        return Table.of(numbers, width, np.minimum(n_rows, n_samples), room_bytes)

    every_round = range(len(rounds))
    plans = [
        LevelPlan([table(every_round, n_samples)], has_every_sample=True),
        LevelPlan([table(every_round, np.sum(looked_at, axis=0) * (n_samples <= most_samples))]),
    ]
    if len(rounds) > 1:
        reached = [n_samples > 0] + [n_samples > each.n_rows for each in rounds]
        plans.append(LevelPlan([table(range(i, i + 1), looked_at[i] * reached[i]) for i in every_round]))
    return min(plans, key=lambda plan: (max(plan.n_bytes, room_bytes), plan.n_passes))
