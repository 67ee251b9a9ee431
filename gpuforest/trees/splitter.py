"""Finding the best split of every node in a level, in batches that fit the backend's memory."""

import logging
from collections.abc import Iterable, Iterator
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
        first = self.menu.starts[below(derive(level.keys, Purpose.CANDIDATES), len(self.menu.starts))]
        table, device_table, numbers = self.menu.table, self.device_table, np.arange(len(level))
        for i, this in enumerate(self.rounds):
            candidates = Candidates(device_table, first.astype(np.int32), this.n_candidates)
            # A node whose samples all fit this round has nothing to learn from another.
            ends = level.n_samples <= (this.n_rows if i + 1 < len(self.rounds) else _EVERY_ROW)
            if ends.any():
                best = self._rank(level, ends, candidates, i, self.criterion, keep=1)
                winners = table[first[ends] + best.candidate[:, 0]]
                for field in FEATURE.names or ():
                    splits[field][numbers[ends]] = winners[field]
                splits["threshold"][numbers[ends]], gains[numbers[ends]] = (
                    best.threshold[:, 0],
                    best.gain[:, 0],
                )
            if ends.all():
                break
            keep = self.rounds[i + 1].n_candidates
            best = self._rank(level, ~ends, candidates, i, replace(self.criterion, min_weight=1), keep)
            # Survivors keep their order in the pool, which keeps those with one probe together.
            survivors = first[~ends, None] + np.sort(best.candidate, axis=1)
            table = table[np.pad(survivors, ((0, 0), (0, padded_width(keep) - keep)))].ravel()
            level, numbers = level.select(~ends), numbers[~ends]
            device_table, first = self.backend.put(table), np.arange(len(level)) * padded_width(keep)
        return splits, gains

    def _rank(
        self, level: Level, wanted: Array, candidates: Candidates, i: int, criterion: Criterion, keep: int
    ) -> Ranking:
        rows = level.select(wanted).subsample(self.rounds[i].n_rows, i)
        candidates = replace(candidates, first=candidates.first[wanted])
        while True:
            try:
                return self._rank_rows(rows, candidates, self.rounds[i].n_bins, criterion, keep)
            except MemoryError:  # CuPy's is one too; another program may have taken some of the card
                if self.backend.batch_bytes <= SMALLEST_BATCH:
                    raise
                self.backend.batch_bytes //= 2
                _log.info(f"An allocation failed; going on in batches of {self.backend.batch_bytes:,} bytes")

    def _rank_rows(
        self, rows: Rows, candidates: Candidates, n_bins: int, criterion: Criterion, keep: int
    ) -> Ranking:
        first, parts = candidates.first, []
        for start, stop in self._batches(rows, candidates.width, n_bins):
            runs = rows.runs[rows.node_runs[start] : rows.node_runs[stop]]
            batch = Rows.of(runs["node"] - start, runs["position"], runs["n_rows"], runs["stride"])
            scores = self._score(batch, replace(candidates, first=first[start:stop]), n_bins, criterion)
            parts.append(self.backend.rank(scores, candidates.count, keep))
        return Ranking(
            np.concatenate([part.candidate for part in parts]),
            np.concatenate([part.threshold for part in parts]),
            np.concatenate([part.gain for part in parts]),
        )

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

    def _score(self, rows: Rows, candidates: Candidates, n_bins: int, criterion: Criterion) -> Scores:
        backend, samples = self.backend, self.samples
        most_rows = max(backend.batch_bytes // (2 * candidates.width), n_bins)
        if rows.n_rows <= most_rows:
            responses = backend.respond(self.chunks, samples, rows, candidates)
            return backend.score(responses, samples, rows, n_bins, criterion)

        # One node is too large to hold: fix its thresholds, then add up its histograms piece by piece.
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
