"""The kernels of a round of screening: which rows each node looks at, and what becomes of its candidates.

`level` is a tuple of a Level's open nodes, runs, totals and order. `entries` are the round's ENTRY records.
"""

from typing import Any

import numpy as np

from gpuforest.backends.cpu.compiling import LANES, inlined, kernel
from gpuforest.backends.cpu.draws import below, derive
from gpuforest.backends.cpu.fork_join import share, task
from gpuforest.backends.cpu.gains import count_rows, pick_thresholds, score_candidates
from gpuforest.backends.cpu.shuffles import prefetch
from gpuforest.backends.cpu.vectors import bits_as, count_bits, load, mask_bits
from gpuforest.backends.exchange import new_aligned
from gpuforest.backends.layout import padded_width
from gpuforest.backends.levels import SUM_BITS
from gpuforest.backends.samples import GRADIENT, GRADIENT_SIZE, WEIGHT, Gain
from gpuforest.core.arrays import Array
from gpuforest.core.draws import Purpose

# An open node in one round. `next_entry` is its place in the next round, or −1 if it ends in this one.
ENTRY = np.dtype([(name, "<i4") for name in ("node", "first_feature", "first_slice", "next_entry")])
# The rows that are taken from one run: row `first_row + i` is sample `order[position + i × stride]`.
SLICE = np.dtype([(name, "<i4") for name in ("first_feature", "position", "stride", "first_row", "n_rows")])

_MOST_PREFETCHED = 512  # samples in a node
_NEWTON = int(Gain.NEWTON)
_CANDIDATES = int(Purpose.CANDIDATES)
_SUBSAMPLE = int(Purpose.SUBSAMPLE)


@kernel
def choose_rows(
    level: Any,
    starts: Array,
    earlier: Array,
    this_round: tuple[int, int, int, bool],
    entries: Array,
    slices: Array,
    row_starts: Array,
) -> tuple[int, int]:
    """Fill in the round's entries, from those of the `earlier` round, with their slices and first rows.

    Returns how many slices there are, and how many entries go on.
    """
    open_nodes = level[0]
    runs = level[1]
    round_number, n_rows, width, is_last = this_round
    if round_number == 0:
        for i in range(len(entries)):
            entries[i].node = i
            entries[i].first_feature = starts[below(derive(open_nodes[i].key, _CANDIDATES), len(starts))]
    for i in range(len(earlier)):
        place = earlier[i].next_entry
        if place >= 0:
            entries[place].node = earlier[i].node
            entries[place].first_feature = place * width
    n_slices = n_going_on = n_chosen = 0
    for i in range(len(entries)):
        entry = entries[i]
        node = open_nodes[entry.node]
        own_runs = runs[node.first_run : node.first_run + node.n_runs]
        is_thinned = node.n_samples > n_rows
        entry.first_slice = n_slices
        entry.next_entry = n_going_on if is_thinned and not is_last else -1
        n_going_on += entry.next_entry >= 0
        row_starts[i] = n_chosen
        all_shares = 0
        for run in own_runs[: len(own_runs) * is_thinned]:
            all_shares += int(np.sqrt(np.float64(run.count)))
        for run in own_runs:
            stride = 1
            phase = 0
            taken = int(run.count)
            if is_thinned:
                quota = (n_rows * int(np.sqrt(np.float64(run.count))) + all_shares - 1) // all_shares
                stride = max((run.count + quota // 2) // quota, 1)
                phase = below(derive(derive(derive(node.key, _SUBSAMPLE), round_number), run.stratum), stride)
                taken = (run.count - phase + stride - 1) // stride
            rows = slices[n_slices]
            rows.first_feature = entry.first_feature
            rows.position = run.position + phase
            rows.stride = stride
            rows.first_row = n_chosen
            rows.n_rows = taken
            n_slices += 1
            n_chosen += taken
    row_starts[len(entries)] = n_chosen
    return n_slices, n_going_on


@inlined
def _node_total(level: Any, node: Any, channel: int) -> int:
    total = 0
    for run in range(node.first_run, node.first_run + node.n_runs):
        total += level[2][run, channel]
    return total


@inlined
def _shift(level: Any, node: Any, channel: int) -> int:
    """How many times a node's stats in one channel are halved."""
    excess = _node_total(level, node, GRADIENT_SIZE if channel == GRADIENT else channel) >> SUM_BITS
    shift = 0
    while excess >> shift:
        shift += 1
    return shift


@inlined
def _count_node(level: Any, node: Any, slices: Array, counted: Any, scratch: Any) -> None:
    """Fill the scratch's histograms and totals from the slices' rows.

    `counted` holds the samples' stats, some rows' responses, room for an int32 each, and the first's number.
    """
    stats, responses, row_stats, first_row = counted
    thresholds = scratch[0]
    histograms = scratch[1]
    totals = scratch[2]
    order = level[3]
    for channel in range(min(stats.shape[1], GRADIENT + 1)):
        shift = _shift(level, node, channel)
        for i, rows in enumerate(slices):
            start = rows.first_row - first_row
            total = 0
            at = np.uint64(rows.position)
            stride = np.uint64(rows.stride)
            for row in range(start, start + rows.n_rows):
                stat = (stats[np.uint32(order[at]), np.uint32(channel)] + (1 << shift >> 1)) >> shift
                row_stats[np.uint64(row)] = stat
                total += stat
                at += stride
            totals[i + channel] = total  # only a node with one stratum has more than one channel
            count_rows(responses, row_stats, start, start + rows.n_rows, thresholds, histograms[i + channel])


@inlined
def _keep_best(gains: Array, count: int, keep: int, features: Array, survivors: Array) -> None:
    """Copy the features with the `keep` highest gains, in their own order, by a radix select on the bits.

    No gain is negative, so their bits are ordered as they are.
    """
    for i in range(count, len(gains)):
        gains[i] = 0
    lowest = n_above = 0
    for bit in range(30, -1, -1):
        n_reaching = 0
        for at in range(0, len(gains), LANES):
            n_reaching += count_bits(mask_bits(bits_as(load(gains, at), np.int32) >= (lowest | 1 << bit)))
        if n_reaching >= keep:
            lowest |= 1 << bit
        else:
            n_above = n_reaching
    n_kept = 0
    n_tied = keep - n_above
    for i in range(count):
        key = np.float32(gains[i]).view(np.int32)
        if key > lowest or (key == lowest and n_tied > 0):
            survivors[n_kept] = features[i]
            n_kept += 1
            n_tied -= key == lowest


@inlined
def _judge_node(level: Any, entry: Any, slices: Array, rule: Any, out: Any, scratch: Any) -> None:
    """From the scratch's histograms, write the node's split or its survivors."""
    features, n_candidates, keep, gain, ridge, min_weight = rule
    splits, best_gains, survivors = out
    thresholds, histograms, totals, factors, tables, gains, chosen, _ = scratch
    node = level[0][entry.node]
    shift = _shift(level, node, WEIGHT)
    weight = np.float32(1 if gain == _NEWTON else _node_total(level, node, WEIGHT))
    count = GRADIENT + 1 if gain == _NEWTON else len(slices)
    for i in range(count):
        if gain == _NEWTON:
            factors[i] = np.float32(slices[0].stride) * np.float32(1 << _shift(level, node, i))
        else:
            factors[i] = np.float32(slices[i].stride) * (np.float32(1 << shift) / weight)
    criterion = gain, ridge, max(min_weight >> shift, 1) if entry.next_entry < 0 else 1
    score_candidates(histograms, (totals[:count], factors, tables), thresholds, criterion, gains, chosen)
    if entry.next_entry >= 0:
        _keep_best(gains, n_candidates, keep, features[entry.first_feature :], survivors[entry.next_entry])
        return
    best = 0
    for i in range(1, n_candidates):
        if gains[i] > gains[best]:
            best = i
    feature = features[entry.first_feature + best]
    split = splits[entry.node]
    split.ux, split.uy = feature.ux, feature.uy
    split.vx, split.vy = feature.vx, feature.vy
    split.threshold = chosen[best]
    best_gains[entry.node] = gains[best] * weight


@inlined
def _prefetch_stats(level: Any, entry: Any, stats: Array) -> None:
    """A small node's samples lie far apart, and its runs are too short for their loads to overlap."""
    node = level[0][entry.node]
    position = level[1][node.first_run].position
    for at in range(position, position + node.n_samples * (node.n_samples <= _MOST_PREFETCHED)):
        prefetch(stats, level[3][np.uint64(at)] * stats.shape[1])


def scratch_for(n_threads: int, n_strata: int, n_bins: int, width: int) -> tuple[Array, ...]:
    """A row of each array for each thread. Rows are whole cache lines, so that threads share none."""
    n_histograms = max(n_strata, GRADIENT + 1)
    room = padded_width(n_histograms)
    layouts = (
        ((n_bins, width), np.int32),  # thresholds
        ((n_histograms, n_bins, width), np.int32),
        ((room,), np.int32),  # each histogram's total
        ((room,), np.float32),  # its factor
        ((room, 2 * LANES), np.float32),  # and its table of entropy terms
        ((width,), np.float32),  # each candidate's gain
        ((width,), np.int32),  # and its threshold
        ((padded_width(n_bins),), np.int64),  # pivot rows
    )
    return tuple(new_aligned((n_threads, *shape), dtype, np.empty) for shape, dtype in layouts)


@inlined
def _own(scratch: Any, thread: int) -> Any:
    a, b, c, d, e, f, g, h = scratch
    return a[thread], b[thread], c[thread], d[thread], e[thread], f[thread], g[thread], h[thread]


@inlined
def _score_nodes(
    level: Any,
    entries: Array,
    slices: Array,
    rows: Any,
    rule: Any,
    out: Any,
    all_scratch: Any,
    start: int,
    stop: int,
    thread: int,
) -> None:
    scratch = _own(all_scratch, thread)
    stats, responses, _, first_row = rows
    thresholds = scratch[0]
    pivot_rows = scratch[7]
    for i in range(start, stop):
        _prefetch_stats(level, entries[min(i + 1, stop - 1)], stats)
        entry = entries[i]
        node = level[0][entry.node]
        own = slices[entry.first_slice : entry.first_slice + node.n_runs]
        n_rows = own[-1].first_row + own[-1].n_rows - own[0].first_row
        for k in range(len(thresholds)):
            pivot_rows[k] = own[0].first_row - first_row + (2 * k + 1) * n_rows // (2 * len(thresholds))
        pick_thresholds(responses, pivot_rows, thresholds)
        _count_node(level, node, own, rows, scratch)
        _judge_node(level, entry, own, rule, out, scratch)


@kernel
def score_nodes(
    team: Array, level: Any, entries: Array, slices: Array, rows: Any, rule: Any, out: Any, scratch: Any
) -> None:
    """For entries whose rows all have responses. `rows` is as `_count_node` takes it."""
    scoring = task(_score_nodes, (level, entries, slices, rows, rule, out, scratch))
    share(team, scoring, len(entries), rows[1].size // 8, 32)


# The three steps of `score_nodes` on their own, for a node whose responses do not fit in memory at once.


@kernel
def set_thresholds(pivot_responses: Array, pivot_rows: Array, thresholds: Array) -> None:
    pick_thresholds(pivot_responses, pivot_rows, thresholds)


@kernel
def count_piece(level: Any, node: int, slices: Array, rows: Any, scratch: Any) -> None:
    _count_node(level, level[0][node], slices, rows, scratch)


@kernel
def judge_node(level: Any, entries: Array, slices: Array, rule: Any, out: Any, scratch: Any) -> None:
    _judge_node(level, entries[0], slices, rule, out, scratch)
