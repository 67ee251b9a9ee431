"""What training asks of a card, counted on the emulated one, and an estimate on paper for a million frames.

It trains the default forest on simulated people. That takes a few minutes, or one with `--trees 1`.
"""

import argparse
import sys
from collections import Counter
from dataclasses import dataclass, fields, replace
from importlib import import_module
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

import gpuforest as gf
from gpuforest.backends.cuda.backend import CudaBackend
from gpuforest.backends.cuda.frames import CudaFrames
from gpuforest.backends.cuda.room import FrameRoom, Sizes
from gpuforest.backends.cuda.splitter import CudaSplitter
from gpuforest.backends.cuda.tables import RESPONSE_BYTES, plan_level
from gpuforest.backends.levels import EVERY_ROW, OPEN_NODE, RUN, Level, Round
from gpuforest.backends.reference.screening import _choose_rows
from gpuforest.core.tables import format_table
from gpuforest.features.planes import training_frames
from gpuforest.models.methods.forest import SAMPLE_BYTES
from gpuforest.training.bagging import FRAMES_SHARE
from gpuforest.training.budget import tree_bytes
from gpuforest.training.training_set import FEWEST_PIXELS

MILLION = 1_000_000
N_TREES = 3
MAX_DEPTH = 20
CARD_BYTES = 80 * 10**9
# Assumed for an H100: a quarter of the instructions that it can issue, half of its memory's speed when
# every probe misses the caches, and the speed at which one core stages a copy.
INSTRUCTIONS_A_SECOND = 7.5e12
RESPONSES_A_SECOND = 3.35e12 / 2 / (2 * 32)
BUS_BYTES_A_SECOND = 8e9


@dataclass
class Run:
    """What one `fit` asked of the card."""

    counts: Counter[str]
    instructions: Counter[str]
    n_responses: int
    n_levels: int
    n_sample_levels: int  # each level's samples, summed
    rounds: tuple[Round, ...]

    @property
    def instructions_a_response(self) -> float:
        return self.instructions["split_nodes"] / self.n_responses


def count_responses(backend: CudaBackend, level: Level, rounds: tuple[Round, ...]) -> int:
    """Of the rows that screening looks at. Those that set the thresholds are not counted again."""
    nodes = backend.get_records(level.open_nodes, OPEN_NODE)
    runs = backend.get_records(level.runs, RUN)
    on_host = replace(level, runs=runs, totals=backend.get(level.totals), order=backend.get(level.order))
    total = 0
    for number, this in enumerate(rounds):
        if len(nodes):
            total += this.n_candidates * len(_choose_rows(on_host, nodes, this.n_rows, number).samples)
        nodes = nodes[nodes["n_samples"] > this.n_rows]
    return total


def run(card: Any, data: gf.Dataset, n_trees: int) -> Run:
    model = gf.RandomForest(n_trees, pixels=FEWEST_PIXELS, n_candidates=128, balanced=False, device="cuda")
    model.set_params(refine=False, validation_fraction=0)  # so that only the growing is counted
    backend: Any = model.backend
    split = CudaSplitter.split
    seen = Run(Counter(), Counter(), 0, 0, 0, ())

    def counting_split(splitter: CudaSplitter, level: Level, splits: Any) -> Level:
        below = split(splitter, level, splits)
        before = card.counts.copy()
        seen.rounds = splitter.search.rounds
        seen.n_responses += count_responses(backend, level, seen.rounds)
        seen.n_levels += 1
        seen.n_sample_levels += len(level.order)
        seen.counts.subtract(card.counts - before)
        return below

    card.reset_counts()
    with patch.object(CudaSplitter, "split", counting_split):
        model.fit(data)
    card.synchronize()
    seen.counts.update(card.counts)
    seen.instructions.update(card.instructions)
    return seen


def later_visit(card: Any, frames: Any) -> int:
    """The instructions with which all the frames' planes are made again."""
    backend: Any = gf.RandomForest(device="cuda").backend
    backend.chunk_bytes = 1 << 26
    chunks: CudaFrames = backend.put_frames(frames)
    for _ in range(2):
        card.reset_counts()
        list(chunks)
        card.synchronize()
    return sum(card.instructions.values())


def estimate(
    seen: Run, sizes: Sizes, visit_instructions: float, n_classes: int, n_frames: int, card_bytes: int
) -> list[str]:
    """One row of the table, for trees whose levels are full and whose nodes share the samples evenly."""
    sizes = Sizes(*(np.resize(getattr(sizes, each.name), n_frames) for each in fields(sizes)))
    n_samples = int(FRAMES_SHARE * FEWEST_PIXELS * n_frames)
    held = n_samples * SAMPLE_BYTES + 2 * tree_bytes(n_samples, MAX_DEPTH, n_classes)
    room = FrameRoom.of(sizes, card_bytes - held)
    raw = int(sizes.raw.sum())
    labels = int(sizes.labels.sum())
    if not room.keeps_planes:
        room = room.for_table(sizes, RESPONSE_BYTES * seen.rounds[0].n_candidates * n_samples)
    passes = []
    n_responses = 0
    for depth in range(MAX_DEPTH):
        nodes = np.zeros(2**depth, OPEN_NODE)
        nodes["n_samples"] = each = n_samples >> depth
        nodes["n_runs"] = n_classes
        if room.keeps_planes:
            passes.append(0)
        else:
            plan = plan_level(nodes, seen.rounds, EVERY_ROW, room.batch_bytes)
            passes.append(plan.n_passes)
            n_responses += sum(table.width * int(table.row_starts[-1]) for table in plan.tables)
        for earlier, this in zip([0, *(r.n_rows for r in seen.rounds)], seen.rounds, strict=False):
            n_responses += len(nodes) * this.n_candidates * min(each, this.n_rows) * (each > earlier)

    n_passes = N_TREES * (sum(passes) + (not room.keeps_planes))  # and one to spare
    sent = 0 if room.keeps_planes else max(raw - room.raw_bytes, 0)
    n_draws = N_TREES + 1
    bus_bytes = raw + labels + n_passes * sent
    bus_bytes += n_draws * (sent + labels * (not room.keeps_planes and not room.keeps_labels))
    splitting = sum(seen.instructions[name] for name in ("mark_sides", "reorder")) / seen.n_sample_levels
    search_s = n_responses * max(seen.instructions_a_response / INSTRUCTIONS_A_SECOND, 1 / RESPONSES_A_SECOND)
    trees_s = N_TREES * (search_s + splitting * n_samples * MAX_DEPTH / INSTRUCTIONS_A_SECOND)
    planes_s = (n_passes + 2) * n_frames * visit_instructions / INSTRUCTIONS_A_SECOND
    times = bus_bytes / BUS_BYTES_A_SECOND, planes_s, trees_s
    stays = "planes" if room.keeps_planes else f"{1 - sent / raw:.0%} of the depth"
    return [
        f"{n_frames:,}",
        f"{card_bytes / 1e9:.0f}",
        f"{(raw + labels) / 1e9:.1f}",
        f"{held / 1e9:.1f}",
        stays + " and the masks" * room.keeps_labels,
        f"{np.mean(passes):.1f} (at most {max(passes)})",
        f"{np.mean(passes) * sent / (raw + labels):.2f}",
        *(f"{seconds:,.0f}" for seconds in (*times, sum(times))),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=400)
    parser.add_argument("--trees", type=int, default=N_TREES)
    args = parser.parse_args()
    sys.path.append(str(Path(__file__).resolve().parents[2]))
    card = import_module("emulator").install(CARD_BYTES)
    simulated = map(gf.Simulator().frame, range(args.frames))
    data = gf.Dataset.from_arrays(*zip(*((f.depth_mm, f.parts, f.focal_px) for f in simulated), strict=True))
    training = gf.RandomForest(device="numpy").prepare(data)
    frames = training_frames(training.store, training.scales.planes, None)
    sizes = Sizes.of(frames)
    raw_bytes = int(sizes.raw.sum() + sizes.labels.sum())
    seen = run(card, data, args.trees)
    visit_instructions = later_visit(card, frames) / args.frames

    first_visit = seen.instructions["make_shape_planes"] / args.frames
    counted = {
        "Uploaded, over the raw depth and masks": f"{seen.counts['uploaded_bytes'] / raw_bytes:.3f}",
        "Raw depth and masks, kB a frame": f"{raw_bytes / args.frames / 1e3:.1f}",
        "Planes, where they are kept, kB a frame": f"{sizes.planes.mean() / 1e3:.1f}",
        "Levels a tree": f"{seen.n_levels / args.trees:.0f}",
        **{
            f"{name.capitalize()} a tree": f"{seen.counts[name] / args.trees:.0f}"
            for name in ("launches", "fills", "waits", "allocations")
        },
        "Instructions a response in split_nodes": f"{seen.instructions_a_response:.0f}",
        "Million instructions for a frame's planes": f"{first_visit / 1e6:.1f}",
        "The same on a later visit": f"{visit_instructions / 1e6:.1f}",
    }
    print(f"Counted in a whole fit to {args.frames:,} frames")
    print(format_table([list(row) for row in counted.items()], 1))
    print(f"\nAn ESTIMATE ON PAPER for {N_TREES} trees at an H100's speed, without reading the frames")
    headings = "frames,card GB,raw GB,samples GB,what stays,passes a level,raw sent a level"
    headings += ",bus s,planes s,trees s,all s"
    jobs = (100_000, CARD_BYTES), (MILLION, CARD_BYTES), (150_000, 8 * 10**9), (250_000, 8 * 10**9)
    rows = [estimate(seen, sizes, visit_instructions, training.n_classes, *job) for job in jobs]
    print(format_table([headings.split(","), *rows], 0))


if __name__ == "__main__":
    main()
