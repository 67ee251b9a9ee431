"""Sending each node's samples to its children, and summing what each child holds."""

from gpuforest.backends.cpu.compiling import kernel
from gpuforest.backends.cpu.responses import goes_right
from gpuforest.backends.layout import Array


@kernel
def mark_sides(
    first_frame: int,
    frames: Array,
    depth: Array,
    pixels: Array,
    order: Array,
    runs: Array,
    splits: Array,
    sides: Array,
    start: int,
    stop: int,
) -> None:
    """Rows `start` to `stop`, so that threads can share one long run."""
    for run in runs:
        split = splits[run.node]
        for row in range(max(start, run.first_row), min(stop, run.first_row + run.n_rows)):
            pixel = pixels[order[run.position + row - run.first_row]]
            if 0 <= pixel.frame - first_frame < len(frames):
                sides[row] = goes_right(depth, frames[pixel.frame - first_frame], pixel, split)


@kernel
def reorder(
    order: Array, runs: Array, sides: Array, spare: Array, n_left: Array, start: int, stop: int
) -> None:
    for r in range(start, stop):
        run = runs[r]
        left = right = 0
        for i in range(run.n_rows):  # writes to both sides, as a branch here cannot be predicted
            order[run.position + left] = spare[run.first_row + right] = order[run.position + i]
            right += sides[run.first_row + i]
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
