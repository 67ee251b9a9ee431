"""Sending each node's samples to its children, and summing what each child holds."""

from gpuforest.backends.cpu.compiling import kernel
from gpuforest.backends.cpu.responses import goes_right
from gpuforest.backends.layout import Array


@kernel
def note_nodes(order: Array, runs: Array, node_of: Array, start: int, stop: int) -> None:
    """Rows `start` to `stop`, so that threads can share one long run."""
    for run in runs:
        for row in range(max(start, run.first_row), min(stop, run.first_row + run.n_rows)):
            node_of[order[run.position + row - run.first_row]] = run.node


@kernel
def mark_sides(
    first_frame: int,
    frames: Array,
    depth: Array,
    pixels: Array,
    node_of: Array,
    splits: Array,
    sides: Array,
    start: int,
    stop: int,
) -> None:
    """Sample by sample, which is frame order: going node by node would miss the cache at every probe."""
    for sample in range(start, stop):
        pixel = pixels[sample]
        if node_of[sample] >= 0 and 0 <= pixel.frame - first_frame < len(frames):
            sides[sample] = goes_right(
                depth, frames[pixel.frame - first_frame], pixel, splits[node_of[sample]]
            )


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
