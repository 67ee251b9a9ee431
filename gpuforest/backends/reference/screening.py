"""Finding the best split of each open node, in rounds of fewer candidates on more samples."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gpuforest.backends.layout import FEATURE, NODE
from gpuforest.backends.levels import SUM_BITS, Level, Round, Search, Splits
from gpuforest.backends.reference.gains import Histograms, pick_thresholds, split_gains
from gpuforest.backends.reference.probing import response
from gpuforest.backends.samples import GRADIENT_SIZE, HESSIAN, WEIGHT, Gain
from gpuforest.core.arrays import Array, count_within
from gpuforest.core.draws import Purpose, below, derive


@dataclass(frozen=True, eq=False)
class _Rows:
    """The samples that a batch of nodes looks at in one round, by node and then by stratum."""

    samples: Array  # (rows,)
    run: Array  # (rows,) counted within the batch
    run_node: Array  # (runs,) likewise
    strides: Array  # (runs,) how many samples each of a run's rows stands for
    totals: Array  # (nodes, channels) of all the node's samples


def _choose_rows(level: Level, nodes: Array, n_rows: int, round_number: int) -> _Rows:
    """About `n_rows` evenly spaced samples of each OPEN_NODE that has more, and all of any other's.

    Strata share the rows by the square root of their size, so that a rare class, which is often all
    there is left to separate, is still seen.
    """
    run_node = np.repeat(np.arange(len(nodes)), nodes["n_runs"])
    first_run = np.cumsum(nodes["n_runs"]) - nodes["n_runs"]
    numbers = nodes["first_run"][run_node] + count_within(nodes["n_runs"])
    runs = level.runs[numbers]
    counts = runs["count"].astype(np.int64)
    shares = np.sqrt(counts).astype(np.int64)
    quotas = -(-n_rows * shares // np.add.reduceat(shares, first_run)[run_node])
    strides = np.where(nodes["n_samples"][run_node] > n_rows, (counts + quotas // 2) // quotas, 1)
    strides = np.maximum(strides, 1)
    phases = below(derive(nodes["key"][run_node], Purpose.SUBSAMPLE, round_number, runs["stratum"]), strides)
    taken = -(-(counts - phases) // strides)
    run = np.repeat(np.arange(len(runs)), taken)
    positions = (runs["position"] + phases)[run] + count_within(taken) * strides[run]
    totals = np.add.reduceat(level.totals[numbers], first_run)
    return _Rows(level.order[positions], run, run_node, strides, totals)


def _shifts(totals: Array) -> Array:
    """(nodes, 1 or 3) how many times each channel of stats is halved."""
    sizes = totals if totals.shape[1] == 1 else totals[:, [WEIGHT, HESSIAN, GRADIENT_SIZE]]
    return (sizes[:, :, None] >> np.arange(SUM_BITS, 63) > 0).sum(axis=2)


def _score(
    search: Search, rows: _Rows, features: Array, n_bins: int, min_weights: Array
) -> tuple[Array, Array]:
    """(nodes, candidates) best gains and their thresholds, for (nodes, candidates) FEATURE records."""
    targets = search.targets
    node = rows.run_node[rows.run]
    responses = response(search.frames, targets.pixels[rows.samples, None], features[node])

    n_rows = np.bincount(node)[:, None]
    pivots = np.cumsum(n_rows)[:, None] - n_rows + (2 * np.arange(n_bins) + 1) * n_rows // (2 * n_bins)
    thresholds = pick_thresholds(responses[pivots])
    bins = np.zeros(responses.shape, np.intp)
    for k in range(n_bins):
        bins += responses > thresholds[node, k]

    shifts = _shifts(rows.totals)
    n_channels = shifts.shape[1]
    stats = (targets.stats[rows.samples, :n_channels] + (1 << shifts >> 1)[node]) >> shifts[node]
    sums = np.zeros((len(rows.strides), n_channels, n_bins, features.shape[1]), np.int64)
    for channel in range(n_channels):
        cells = rows.run[:, None], bins, np.arange(features.shape[1])
        np.add.at(sums[:, channel], cells, stats[:, channel, None])

    units = (1 << shifts).astype(np.float32)
    if targets.gain != Gain.NEWTON:
        units /= rows.totals.astype(np.float32)
    factors = rows.strides.astype(np.float32)[:, None] * units[rows.run_node]
    n_runs = np.bincount(rows.run_node)
    histograms = Histograms(sums.cumsum(axis=2), factors, np.cumsum(n_runs) - n_runs, n_runs)
    least_weights = np.maximum(min_weights >> shifts[:, WEIGHT], 1)
    gains = split_gains(histograms, targets.gain, targets.ridge, least_weights)
    return gains.max(axis=1), np.take_along_axis(thresholds, gains.argmax(axis=1)[:, None], 1)[:, 0]


def _batches(nodes: Array, this: Round, most_values: int) -> Iterator[tuple[slice, int]]:
    """Ranges of nodes, and how many of their candidates fit in memory at a time."""
    sizes = np.minimum(nodes["n_samples"], this.n_rows) + this.n_bins * nodes["n_runs"].astype(np.int64)
    ends = np.cumsum(sizes)
    start = 0
    while start < len(nodes):
        before = ends[start] - sizes[start]
        stop = max(start + 1, int(np.searchsorted(ends, before + most_values // this.n_candidates)))
        yield slice(start, stop), max(most_values // int(ends[stop - 1] - before), 1)
        start = stop


def find_splits(search: Search, level: Level, most_values: int) -> Splits:
    """`most_values` bounds the size of each temporary array."""
    splits = Splits(np.zeros(len(level.open_nodes), NODE), np.zeros(len(level.open_nodes), np.float32))

    def screen(numbers: Array, candidates: Array, round_number: int) -> None:
        """Open nodes' numbers, and a row of `candidates` for each: numbers of features, less the first."""
        this = search.rounds[round_number]
        is_last = round_number == len(search.rounds) - 1
        for batch, width in _batches(level.open_nodes[numbers], this, most_values):
            nodes = level.open_nodes[numbers[batch]]
            rows = _choose_rows(level, nodes, this.n_rows, round_number)
            first = search.starts[below(derive(nodes["key"], Purpose.CANDIDATES), len(search.starts))]
            features = search.features[first[:, None] + candidates[batch]]
            ends = is_last | (nodes["n_samples"] <= this.n_rows)
            min_weights = np.where(ends, search.min_weight, 1)
            scored = [
                _score(search, rows, features[:, start : start + width], this.n_bins, min_weights)
                for start in range(0, this.n_candidates, width)
            ]
            gains, thresholds = (np.hstack(parts) for parts in zip(*scored, strict=True))

            ended = numbers[batch][ends]
            best = np.flatnonzero(ends), gains[ends].argmax(axis=1)
            for field in FEATURE.names or ():
                splits.nodes[field][ended] = features[best][field]
            splits.nodes["threshold"][ended] = thresholds[best]
            weights = 1 if search.targets.gain == Gain.NEWTON else rows.totals[ends, WEIGHT]
            splits.gains[ended] = gains[best] * np.asarray(weights, np.float32)
            if not ends.all():
                keep = search.rounds[round_number + 1].n_candidates
                # Survivors keep their order in the table, which keeps those with one probe together.
                kept = np.sort(np.argsort(-gains[~ends], kind="stable")[:, :keep])
                survivors = np.take_along_axis(candidates[batch][~ends], kept, 1)
                screen(numbers[batch][~ends], survivors, round_number + 1)

    shape = len(level.open_nodes), search.rounds[0].n_candidates
    screen(np.arange(shape[0]), np.broadcast_to(np.arange(shape[1]), shape), 0)
    return splits
