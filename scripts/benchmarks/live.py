"""Measures live labelling: speed against the bare kernel, and memory through the whole pipeline. Linux only.

    python scripts/benchmarks/live.py --threads 2

Run it on a machine that is doing nothing else. It exits with 1 if a target is missed.
"""

import json
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from deep_forest import deep_forest
from timing import hardware

import gpuforest as gf
from gpuforest.backends.layout import Grid
from gpuforest.core.arrays import Array
from gpuforest.core.tables import format_table
from gpuforest.core.writer import Writer
from gpuforest.streams.pipeline import Pipeline
from gpuforest.streams.sinks.folder import ResultFolder

_FILES_KEPT = 100  # names repeat, so that a long run does not fill the disk
_MEMORY_SAMPLES = 100


def time_labelling(model: gf.RandomForest, frames: Array, focal_px: float, repeats: int) -> dict[str, float]:
    """The labeller and the kernel take turns on the same frames, so that drift in the machine hits both."""
    backend, labeller = model.backend, model.labeller(frames.shape[1:], focal_px)
    grids = [Grid(backend.put(frame[None]), focal_px, 1, None) for frame in frames]

    def kernel(i: int) -> None:
        model.predictor.labels(grids[i])
        backend.synchronize()

    if not np.array_equal(labeller(frames[0]), backend.get(model.predictor.labels(grids[0]))[0]):
        raise RuntimeError("the labeller and the kernel disagree")
    contenders: list[Callable[[int], object]] = [lambda i: labeller(frames[i]), kernel]
    milliseconds = np.empty((2, repeats))
    for repeat in range(repeats):
        for which in (0, 1) if repeat // len(frames) % 2 else (1, 0):
            began = time.perf_counter()
            contenders[which](repeat % len(frames))
            milliseconds[which, repeat] = 1000 * (time.perf_counter() - began)
    p50, p99 = np.percentile(milliseconds[0], (50, 99))
    return {
        "frames_per_second": 1000 / milliseconds[0].mean(),
        "p50_ms": p50,
        "p99_ms": p99,
        "kernel_p50_ms": np.median(milliseconds[1]),
    }


def resident_mb() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def run_pipeline(model: gf.RandomForest, frames: Array, focal_px: float, n_frames: int) -> dict[str, Any]:
    """Fresh frames go in and PNG files come out. Memory is the median over the second and the last tenth."""

    camera = gf.Camera(frames.shape[2], frames.shape[1], focal_px)
    source = (
        gf.Frame(frames[i % len(frames)].copy(), camera=camera, name=str(i % _FILES_KEPT))
        for i in range(n_frames)
    )
    pipeline = Pipeline(model, source)
    samples_mb = []

    def sample(_: object) -> None:
        if pipeline.summary.n_frames % (n_frames // _MEMORY_SAMPLES) == 0:
            samples_mb.append(resident_mb())

    with (
        tempfile.TemporaryDirectory() as folder,
        Writer() as writer,
        ResultFolder(Path(folder), writer, pipeline.contents) as results,
    ):
        summary = pipeline.run(results, sample)
    tenths = [float(np.median(part)) for part in np.array_split(samples_mb, 10)]
    return summary.to_dict() | {"early_mb": tenths[1], "late_mb": tenths[-1], "peak_mb": max(samples_mb)}


def main(
    threads: int = 2,
    device: str = "cpu",
    repeats: Annotated[int, typer.Option(min=1, help="Frames to time.")] = 1000,
    frames: Annotated[int, typer.Option(min=_MEMORY_SAMPLES, help="Frames through the pipeline.")] = 10_000,
    as_json: Annotated[bool, typer.Option("--json")] = False,
) -> None:
    model, depth, focal_px, mean_path = deep_forest(threads, device)
    valid_share = float((depth > 0).mean())
    speed, pipeline = (
        time_labelling(model, depth, focal_px, repeats),
        run_pipeline(model, depth, focal_px, frames),
    )
    spread, overhead = speed["p99_ms"] / speed["p50_ms"], speed["p50_ms"] / speed["kernel_p50_ms"] - 1
    growth = pipeline["late_mb"] / pipeline["early_mb"] - 1
    targets = [
        ("valid pixels", f"{valid_share:.0%}", "all", valid_share == 1),
        ("mean path", f"{mean_path:.1f}", "16 or more", mean_path >= 16),
        (
            "frames a second",
            f"{speed['frames_per_second']:.1f}",
            "30 or more",
            speed["frames_per_second"] >= 30,
        ),
        (
            "p99 / median",
            f"{speed['p99_ms']:.1f} / {speed['p50_ms']:.1f} ms = {spread:.2f}",
            "1.5 at most",
            spread <= 1.5,
        ),
        (
            "labeller over kernel",
            f"{overhead:+.1%} on {speed['kernel_p50_ms']:.1f} ms",
            "10% at most",
            overhead <= 0.1,
        ),
        (
            f"memory over {frames:,} frames",
            f"{pipeline['early_mb']:.0f} to {pipeline['late_mb']:.0f} MB",
            "2% more at most",
            growth <= 0.02,
        ),
    ]
    machine = f"{hardware()}; {model.backend.description}"
    if as_json:
        print(
            json.dumps({"hardware": machine, "mean_path": mean_path, "labeller": speed, "pipeline": pipeline})
        )
    else:
        rows = [
            [name, found, wanted, "met" if is_met else "MISSED"] for name, found, wanted, is_met in targets
        ]
        latency = pipeline["latency_ms"]
        print(machine, format_table([["", "measured", "target", ""], *rows], n_left=4), sep="\n\n")
        print(
            f"\nThrough the pipeline, writing PNG: {pipeline['frames_per_second']:.1f} frames a second; "
            f"latency p50 {latency['p50']:g} ms, p99 {latency['p99']:g} ms, with full queues"
        )
    raise typer.Exit(0 if all(is_met for *_, is_met in targets) else 1)


if __name__ == "__main__":
    typer.run(main)
