"""Sending each node's samples to its children, and summing what each child holds."""

from gpuforest.backends.cpu.compiling import kernel
from gpuforest.backends.cpu.responses import rows_below
from gpuforest.backends.layout import Array


@kernel
def note_nodes(order: Array, runs: Array, node_of: Array, start: int, stop: int) -> None:
    """The node of each sample from `start` to `stop` that is in a run."""
    for run in runs:
        for i in range(rows_below(run, order, start), rows_below(run, order, stop)):
            node_of[order[run.position + i] - start] = run.node


@kernel
def reorder(
    order: Array, runs: Array, sides: Array, spare: Array, n_left: Array, start: int, stop: int
) -> None:
    for r in range(start, stop):
        run = runs[r]
        left = right = 0
        for i in range(run.n_rows):  # writes to both sides, as a branch here cannot be predicted
            order[run.position + left] = spare[run.first_row + right] = sample = order[run.position + i]
            right += sides[sample]
            left = i + 1 - right
        for i in range(right):
            order[run.position + left + i] = spare[run.first_row + i]
        n_left[r] = left


@kernel
def totals(stats: Array, order: Array, runs: Array, out: Array, start: int, stop: int) -> None:
    for r in range(start, stop):
        run = runs[r]
        for channel in range(stats.shape[1]):
            total = 0
            for i in range(run.n_rows):
                total += stats[order[run.position + i * run.stride], channel]
            out[r, channel] = total
