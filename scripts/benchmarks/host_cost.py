"""What training on a card would ask of the host and the bus, counted with the CUDA kernels run on the host.

Time in the stand-in's kernels, allocations and array operations is left out, as a card would do that work.
Time to copy to and from it is counted. It needs g++, and takes many minutes for a million samples.
"""

import argparse
import sys
import tempfile
import time
from collections import Counter
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any
from unittest.mock import patch

from timing import hardware

import gpuforest as gf
from gpuforest.backends.cuda.backend import CudaBackend
from gpuforest.backends.cuda.splitter import CudaSplitter
from gpuforest.core.tables import format_table

N_FRAMES = 500
HEADINGS = "samples,nodes,host ns a sample,launches a level,array operations a level,waits a level"
HEADINGS += ",other waits,tree kB,other kB up,other kB down"


def measure(driver: Any, model: Any, data: gf.Dataset) -> list[str]:
    """One row of the table. The figures for a level are the largest of any, and the others are for a tree."""
    model.device = CudaBackend(driver, block_threads=32)
    training = model.prepare(data)
    model.train_on(training.for_warming_up())
    frames = training.place_frames()
    levels: list[Counter[str]] = []
    find_splits, split = CudaSplitter.find_splits, CudaSplitter.split

    def start_level(*args: Any) -> Any:
        levels.append(driver.counts.copy())
        return find_splits(*args)

    def end_level(*args: Any) -> Any:
        below = split(*args)
        levels[-1] = driver.counts - levels[-1]
        return below

    driver.counts.clear()
    with (
        patch.multiple(CudaSplitter, find_splits=start_level, split=end_level),
        patch.object(model.device, "put_frames", lambda _: frames),  # they go up once for all trees
    ):
        started = time.perf_counter() - driver.device_seconds
        model.train_on(training)
        host_seconds = time.perf_counter() - driver.device_seconds - started

    counts = driver.counts
    trees = model.grown.trees
    n_samples = int(training.tree_quota().sum())
    tree_bytes = trees.nodes.nbytes + trees.values.nbytes
    waits = [level["downloads"] + level["synchronisations"] for level in levels]
    all_waits = counts["downloads"] + counts["synchronisations"]
    in_a_level = (
        max(each["launches"] for each in levels),
        max(each["array_operations"] for each in levels),
        max(waits),
    )
    in_all = (
        all_waits - sum(waits),
        tree_bytes / 1e3,
        counts["bytes_up"] / 1e3,
        (counts["bytes_down"] - tree_bytes) / 1e3,
    )
    return [
        f"{n_samples:,}",
        f"{len(trees.nodes) // len(trees):,}",
        f"{host_seconds * 1e9 / n_samples / len(trees):.1f}",
        *map(str, in_a_level),
        *(f"{figure / len(trees):,.0f}" for figure in in_all),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--method", choices=["forest", "gradient-boosting"], default="forest")
    parser.add_argument("--samples", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--candidates", type=int, default=128)
    parser.add_argument("--max-depth", type=int)
    args = parser.parse_args()
    sys.path.append(str(Path(__file__).resolve().parents[2]))
    hostcuda = import_module("tests.hostcuda.driver")
    simulated = map(gf.Simulator().frame, range(N_FRAMES))
    bodies = gf.Dataset.from_arrays(
        *zip(*((f.depth_mm, f.parts, f.focal_px) for f in simulated), strict=True)
    )
    make: Any = partial(gf.RandomForest, 1, args.max_depth or 20, bootstrap="none")
    if args.method != "forest":
        make = partial(gf.GradientBoosting, 3, args.max_depth, validation_fraction=0)
    with tempfile.TemporaryDirectory() as folder:
        kernels = hostcuda.build(Path(folder))
    table = [HEADINGS.split(",")]
    for count in args.samples:
        model = make(features="depth", pixels=count // N_FRAMES, n_candidates=args.candidates)
        table.append(measure(hostcuda.HostDriver(kernels, 8 << 30), model, bodies))
    print(f"{hardware()}\n{format_table(table, 0)}")
