"""What training on a card would ask of the host and the bus, counted on the emulated card.

The host's time is CPU time outside the emulator. It includes CuPy's own, and leaves out CUDA's. It needs CuPy
and gcc, and takes many minutes for a million samples.
"""

import argparse
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

from timing import hardware

import gpuforest as gf
from gpuforest.core.tables import format_table

N_FRAMES = 500
HEADINGS = (
    "samples,nodes,host ns a sample,instructions a sample,launches,fills,waits,tree kB,kB up,other kB down"
)


def measure(card: Any, model: Any, data: gf.Dataset) -> list[str]:
    """One row of the table. Its figures are for one tree."""
    training = model.prepare(data)
    model.train_on(training.for_warming_up())
    frames = training.place_frames()
    card.reset_counts()
    with patch.object(model.backend, "put_frames", lambda _: frames):  # they go up once for all trees
        started_s = time.process_time() - card.emulating_s
        model.train_on(training)
        host_s = time.process_time() - card.emulating_s - started_s

    trees = model.grown.trees
    n_samples = int(training.tree_quota().sum())
    tree_bytes = trees.nodes.nbytes + trees.values.nbytes
    figures = (
        len(trees.nodes),
        host_s * 1e9 / n_samples,
        card.instructions.total() / n_samples,
        *(card.counts[name] for name in ("launches", "fills", "waits")),
        tree_bytes / 1e3,
        card.counts["uploaded_bytes"] / 1e3,
        (card.counts["downloaded_bytes"] - tree_bytes) / 1e3,
    )
    return [f"{n_samples:,}", *(f"{figure / len(trees):,.0f}" for figure in figures)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--method", choices=["forest", "gradient-boosting"], default="forest")
    parser.add_argument("--samples", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--candidates", type=int, default=128)
    parser.add_argument("--max-depth", type=int)
    args = parser.parse_args()
    sys.path.append(str(Path(__file__).resolve().parents[2]))
    import emulator

    card = emulator.install()
    simulated = map(gf.Simulator().frame, range(N_FRAMES))
    bodies = gf.Dataset.from_arrays(
        *zip(*((f.depth_mm, f.parts, f.focal_px) for f in simulated), strict=True)
    )
    make: Any = partial(gf.RandomForest, 1, args.max_depth or 20, bootstrap="none")
    if args.method != "forest":
        make = partial(gf.GradientBoosting, 3, args.max_depth, validation_fraction=0)
    table = [HEADINGS.split(",")]
    for count in args.samples:
        model = make(features="depth", pixels=count // N_FRAMES, n_candidates=args.candidates, device="cuda")
        table.append(measure(card, model, bodies))
    print(f"{hardware()}\n{format_table(table, 0)}")
