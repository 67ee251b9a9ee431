"""From one level of a tree to the next: sending samples down, and giving the new nodes their values.

`level` is a tuple of a Level's open nodes, runs, totals and order.
"""

from typing import Any

import numpy as np

from gpuforest.backends.cpu.compiling import inlined, kernel
from gpuforest.backends.cpu.draws import derive
from gpuforest.backends.cpu.fork_join import share, task
from gpuforest.backends.cpu.responses import rows_below
from gpuforest.backends.cpu.scattered import mark_sides
from gpuforest.backends.layout import VALUE_MAX
from gpuforest.backends.samples import GRADIENT, HESSIAN, WEIGHT
from gpuforest.core.arrays import Array
from gpuforest.core.draws import Purpose

# What a node adds to the level below: splits, and the open nodes, runs and samples of its children.
COUNTS = np.dtype([(name, "<i4") for name in ("splits", "nodes", "runs", "samples")])

_LEFT = int(Purpose.LEFT)


@kernel
def add_at(indices: Array, amounts: Array, sums: Array, start: int, stop: int) -> None:
    for i in range(start, stop):
        for channel in range(amounts.shape[1]):
            sums[np.uint32(indices[i]), channel] += amounts[i, channel]


@kernel
def count_strata(strata: Array, counts: Array, start: int, stop: int) -> None:
    for i in range(start, stop):
        counts[strata[i]] += 1


@kernel
def sort_strata(strata: Array, places: Array, order: Array, start: int, stop: int) -> None:
    for i in range(start, stop):
        order[places[strata[i]]] = i
        places[strata[i]] += 1


@inlined
def _note_nodes(level: Any, gains: Array, node_of: Array, start: int, stop: int) -> None:
    """Give each sample from `start` to `stop` its node if that is to be split, and else −1."""
    runs = level[1]
    order = level[3]
    for sample in range(start, stop):
        node_of[np.uint64(sample)] = -1
    for run in runs:
        if gains[run.node] > 0:
            node = run.node
            first = run.position + rows_below(order, run.position, 1, run.count, start)
            for at in range(first, run.position + rows_below(order, run.position, 1, run.count, stop)):
                node_of[np.uint32(order[np.uint64(at)])] = node


@inlined
def _side(right: int, whole: int, side: int) -> int:
    return right if side else whole - right


@inlined
def _child(level: Any, node: Any, side: int, rights: Any, rule: Any) -> tuple[int, int, int, bool]:
    """A child's runs, samples and weight, and whether it may be split in its turn."""
    runs = level[1]
    totals = level[2]
    right_counts, right_totals = rights
    fewest_runs, least_weight = rule
    n_runs = n_samples = weight = 0
    for run in range(node.first_run, node.first_run + node.n_runs):
        count = _side(right_counts[run], runs[run].count, side)
        n_runs += count > 0
        n_samples += count
        weight += _side(right_totals[run, WEIGHT], totals[run, WEIGHT], side)
    return n_runs, n_samples, weight, n_runs >= fewest_runs and n_samples > 1 and weight >= least_weight


@inlined
def _count_children(
    level: Any,
    gains: Array,
    stats: Array,
    sides: Array,
    rule: Any,
    rights: Any,
    counts: Array,
    start: int,
    stop: int,
) -> None:
    """For open nodes `start` to `stop`: the count and totals of each run's right side, and COUNTS records."""
    open_nodes, runs, _, order = level
    right_counts, right_totals = rights
    for i in range(start, stop):
        node = open_nodes[i]
        own = counts[i + 1]
        own.splits = gains[i] > 0
        own.nodes = own.runs = own.samples = 0
        if not own.splits:
            continue
        for run in range(node.first_run, node.first_run + node.n_runs):
            for channel in range(stats.shape[1]):
                count = total = np.int64(0)
                for at in range(runs[run].position, runs[run].position + runs[run].count):
                    sample = np.uint32(order[np.uint64(at)])
                    is_right = np.int64(sides[sample])
                    count += is_right
                    total += is_right * stats[sample, np.uint32(channel)]
                right_counts[run] = count
                right_totals[run, channel] = total
        for side in range(2):
            n_runs, n_samples, _, is_open = _child(level, node, side, rights, rule)
            own.nodes += is_open
            own.runs += is_open * n_runs
            own.samples += is_open * n_samples


@kernel
def send_down(
    team: Array, level: Any, samples: Any, splits: Any, rule: Any, scratch: Any, rights: Any, counts: Array
) -> tuple[int, int, int, int]:
    """Mark each sample's side, fill in `rights`, and leave running sums in `counts`, after its first record.

    Returns the last of those, which is the size of the level below.
    """
    frames, words, stats = samples
    split_words, gains = splits
    node_of, walking, sides = scratch
    n_rows = len(level[3])
    share(team, task(_note_nodes, (level, gains, node_of)), len(sides), (len(sides) + 8 * n_rows) // 64, 1)
    marking = task(mark_sides, (frames, words, node_of, split_words, walking, sides))
    share(team, marking, len(sides), len(sides) // 16 + n_rows, 16)
    counting = task(_count_children, (level, gains, stats, sides, rule, rights, counts))
    share(team, counting, len(gains), n_rows // 4, 16)
    for i in range(len(gains)):
        before = counts[i]
        own = counts[i + 1]
        own.splits += before.splits
        own.nodes += before.nodes
        own.runs += before.runs
        own.samples += before.samples
    last = counts[len(gains)]
    return last.splits, last.nodes, last.runs, last.samples


@inlined
def _set_values(
    level: Any, node: Any, side: int, weight: int, rights: Any, valuing: Any, parent: Array, out: Array
) -> None:
    runs = level[1]
    totals = level[2]
    right_totals = rights[1]
    prior, ridge, value_scale = valuing
    if totals.shape[1] > 1:
        gradient = _side(right_totals[node.first_run, GRADIENT], totals[node.first_run, GRADIENT], side)
        hessian = _side(right_totals[node.first_run, HESSIAN], totals[node.first_run, HESSIAN], side)
        out[0] = min(max(np.rint(-gradient / (hessian + ridge) * value_scale), -VALUE_MAX), VALUE_MAX)
        return
    scale = 1 / (weight + prior)
    for k in range(len(out)):
        out[k] = np.int32(max(np.rint(parent[k] * prior * scale), 1.0))
    for run in range(node.first_run, node.first_run + node.n_runs):
        k = runs[run].stratum
        mass = parent[k] * prior + _side(right_totals[run, WEIGHT], totals[run, WEIGHT], side) * float(
            VALUE_MAX
        )
        out[k] = np.int32(max(np.rint(mass * scale), 1.0))


@inlined
def _copy_side(samples: Array, sides: Array, side: int, out: Array) -> None:
    """Every sample is written, as a branch on its side cannot be predicted."""
    read = written = np.uint64(0)
    while written < len(out):
        out[written] = samples[read]
        written += np.uint64(sides[np.uint32(samples[read])] == side)
        read += np.uint64(1)


@inlined
def _write_children(
    level: Any,
    tree: Any,
    splits: Array,
    sides: Array,
    rule: Any,
    valuing: Any,
    rights: Any,
    before: Array,
    below: Any,
    start: int,
    stop: int,
) -> None:
    """Fill in the level `below`, for open nodes `start` to `stop`.

    `before` holds the running sums of the COUNTS records, from zero. `tree` holds this level's nodes and
    values, the values of the level below, and the number that the first node of that level has.
    """
    open_nodes, runs, totals, order = level
    nodes, values, new_values, first_child = tree
    right_counts, right_totals = rights
    new_nodes, new_runs, new_totals, new_order = below
    for i in range(start, stop):
        if before[i + 1].splits == before[i].splits:
            continue
        node = open_nodes[i]
        nodes[node.number] = splits[i]
        nodes[node.number].child = first_child + 2 * before[i].splits
        next_node = np.int64(before[i].nodes)
        next_run = np.int64(before[i].runs)
        position = np.int64(before[i].samples)
        for side in range(2):
            number = 2 * before[i].splits + side
            n_runs, n_samples, weight, is_open = _child(level, node, side, rights, rule)
            if values.shape[1]:
                _set_values(
                    level, node, side, weight, rights, valuing, values[node.number], new_values[number]
                )
            if not is_open:
                continue
            child = new_nodes[next_node]
            child.key = derive(node.key, _LEFT + side)
            child.number = number
            child.first_run = next_run
            child.n_runs = n_runs
            child.n_samples = n_samples
            for run in range(node.first_run, node.first_run + node.n_runs):
                count = _side(right_counts[run], runs[run].count, side)
                if count > 0:
                    new_run = new_runs[next_run]
                    new_run.node = next_node
                    new_run.stratum = runs[run].stratum
                    new_run.position = position
                    new_run.count = count
                    for channel in range(totals.shape[1]):
                        new_totals[next_run, channel] = _side(
                            right_totals[run, channel], totals[run, channel], side
                        )
                    _copy_side(
                        order[runs[run].position :], sides, side, new_order[position : position + count]
                    )
                    next_run += 1
                    position += count
            next_node += 1


@kernel
def write_children(team: Array, arguments: Any) -> None:
    """`arguments` are those of `_write_children`, but for the range."""
    open_nodes, _, _, order = arguments[0]
    share(team, task(_write_children, arguments), len(open_nodes), len(order) // 4, 16)
