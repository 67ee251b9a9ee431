"""Finding the best split of every node in a level, in batches that fit the backend's memory."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gpuforest.backends.base import SMALLEST_BATCH, Backend
from gpuforest.backends.layout import (
    CANDIDATE_BLOCK,
    FEATURE,
    NODE,
    Array,
    Candidates,
    Chunk,
    Criterion,
    DeviceArray,
    Ranking,
    Rows,
    Samples,
    Scores,
    padded_width,
    pivot_rows,
)
from gpuforest.draws import Purpose, below, derive
from gpuforest.trees.features import Menu
from gpuforest.trees.level import Level

_EVERY_ROW = 2**31

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Round:
    n_candidates: int
    n_rows: int
    n_bins: int


@dataclass(frozen=True)
class _Group:
    """Nodes that are judged alike. The groups of a round share one pass over the frames."""

    start: int
    stop: int
    criterion: Criterion
    keep: int


def plan_rounds(n_candidates: int, n_bins: int, screening: bool, min_samples_leaf: int) -> list[Round]:
    """Screening tries every candidate on a few samples, then the most promising on more and more."""
    if not screening:
        return [Round(n_candidates, _EVERY_ROW, n_bins)]
    return [
        Round(n_candidates, 128, min(n_bins, 8)),
        Round(min(n_candidates, max(padded_width(n_candidates // 4), CANDIDATE_BLOCK)), 512, min(n_bins, 16)),
        Round(min(n_candidates, CANDIDATE_BLOCK), max(4096, 64 * min_samples_leaf), n_bins),
    ]


@dataclass(frozen=True)
class Splitter:
    backend: Backend
    chunks: Iterable[Chunk]
    samples: Samples
    criterion: Criterion
    rounds: list[Round]
    menu: Menu
    device_table: DeviceArray

    def best_splits(self, level: Level) -> tuple[Array, Array]:
        """A NODE record and a gain for each node; the gain is −inf where no split is allowed."""
        splits, gains = np.zeros(len(level), NODE), np.empty(len(level))
        # A node whose samples all fit a round needs no later one. Those that end soonest go first.
        last_round = np.searchsorted([this.n_rows for this in self.rounds[:-1]], level.n_samples)
        numbers = np.argsort(last_round.astype(np.uint8), kind="stable")
        level, table, device_table = level.take(numbers), self.menu.table, self.device_table
        first = self.menu.starts[below(derive(level.keys, Purpose.CANDIDATES), len(self.menu.starts))]
        for i, (this, n_ending) in enumerate(
            zip(self.rounds, np.bincount(last_round).tolist(), strict=False)
        ):
            candidates = Candidates(device_table, first.astype(np.int32), this.n_candidates)
            keep = self.rounds[min(i + 1, len(self.rounds) - 1)].n_candidates
            groups = (
                _Group(0, n_ending, self.criterion, 1),
                _Group(n_ending, len(level), replace(self.criterion, min_weight=1), keep),
            )
            ending, going_on = self._rank(level.subsample(this.n_rows, i), candidates, this.n_bins, groups)
            if ending:
                ended, numbers = numbers[:n_ending], numbers[n_ending:]
                winners = table[first[:n_ending] + ending.candidate[:, 0]]
                for field in FEATURE.names or ():
                    splits[field][ended] = winners[field]
                splits["threshold"][ended], gains[ended] = ending.threshold[:, 0], ending.gain[:, 0]
            if going_on:
                # Survivors keep their order in the pool, which keeps those with one probe together.
                survivors = np.zeros((len(numbers), padded_width(keep)), np.int64)
                survivors[:, :keep] = first[n_ending:, None] + np.sort(going_on.candidate, axis=1)
                table, level = table.take(survivors.ravel()), level.select(np.arange(len(level)) >= n_ending)
                device_table, first = self.backend.put(table), np.arange(len(level)) * padded_width(keep)
        return splits, gains

    def _rank(
        self, rows: Rows, candidates: Candidates, n_bins: int, groups: Sequence[_Group]
    ) -> list[Ranking | None]:
        """A ranking for each group that has any nodes."""
        while True:
            try:
                return self._rank_rows(rows, candidates, n_bins, groups)
            except MemoryError:  # CuPy's is one too; another program may have taken some of the card
                if self.backend.batch_bytes <= SMALLEST_BATCH:
                    raise
                self.backend.batch_bytes //= 2
                _log.info(f"An allocation failed; going on in batches of {self.backend.batch_bytes:,} bytes")

    def _rank_rows(
        self, rows: Rows, candidates: Candidates, n_bins: int, groups: Sequence[_Group]
    ) -> list[Ranking | None]:
        backend, samples = self.backend, self.samples
        most_rows = max(backend.batch_bytes // (2 * candidates.width), n_bins)
        parts: list[list[Ranking]] = [[] for _ in groups]
        for start, stop in self._batches(rows, candidates.width, n_bins):
            batch, tried = rows.of_nodes(start, stop), replace(candidates, first=candidates.first[start:stop])
            fits = batch.n_rows <= most_rows
            responses = backend.respond(self.chunks, samples, batch, tried) if fits else None
            for group, found in zip(groups, parts, strict=True):
                low, high = max(group.start, start) - start, min(group.stop, stop) - start
                if low >= high:
                    continue
                if responses is None:
                    scores = self._score_in_pieces(batch, tried, n_bins, group.criterion, most_rows)
                else:
                    own = slice(*batch.node_rows[[low, high]].tolist())
                    scores = backend.score(
                        responses[own], samples, batch.of_nodes(low, high), n_bins, group.criterion
                    )
                found.append(backend.rank(scores, candidates.count, group.keep))
            del responses  # before the next batch's are made
        return [Ranking.join(found) if found else None for found in parts]

    def _batches(self, rows: Rows, width: int, n_bins: int) -> Iterator[tuple[int, int]]:
        """Ranges of nodes whose responses, histograms and scores fit together, or else single nodes."""
        bytes_per_run = 8 * n_bins * self.samples.stats.shape[1] * self.backend.keeps_histograms
        per_column = 2 * rows.node_rows.astype(np.int64) + bytes_per_run * rows.node_runs.astype(np.int64)
        used = width * (
            per_column + (2 * n_bins * self.backend.keeps_histograms + 10) * np.arange(len(per_column))
        )
        start = 0
        while start < rows.n_nodes:
            stop = max(
                start + 1, int(np.searchsorted(used, used[start] + self.backend.batch_bytes, "right")) - 1
            )
            yield start, stop
            start = stop

    def _score_in_pieces(
        self, rows: Rows, candidates: Candidates, n_bins: int, criterion: Criterion, most_rows: int
    ) -> Scores:
        """For one node that is too large to hold: fix its thresholds, then add up its histograms."""
        backend, samples = self.backend, self.samples
        pivot = pivot_rows(rows, n_bins)[0]
        runs = rows.runs[np.searchsorted(rows.runs["first_row"], pivot, "right") - 1]
        position = runs["position"] + (pivot - runs["first_row"]) * runs["stride"]
        pivots = Rows.of(runs["node"], position, np.ones_like(position))
        thresholds = backend.pick_thresholds(
            backend.respond(self.chunks, samples, pivots, candidates), pivots, n_bins
        )
        histograms = backend.zeros(
            (len(rows.runs), samples.stats.shape[1], n_bins, candidates.width), np.int64
        )
        for start in range(0, rows.n_rows, most_rows):
            piece = rows.between(start, start + most_rows)
            responses = backend.respond(self.chunks, samples, piece, candidates)
            backend.add_histograms(histograms, responses, thresholds, samples, piece)
        return backend.score_histograms(histograms, thresholds, rows, criterion)
