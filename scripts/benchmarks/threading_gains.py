"""What more threads give. The ceiling is what the machine gives to runs that share nothing."""

import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from multiprocessing import get_context

import numpy as np
from deep_forest import FOCAL_PX, deep_forest
from timing import seconds_of
from workloads import Workload

import gpuforest as gf
from gpuforest.core.tables import format_table

_MODELS = {
    "one tree": (gf.RandomForest, 1),
    "4 trees": (gf.RandomForest, 4),
    "boosting": (gf.GradientBoosting, 10),
}
_NOTICE_S = 0.05


@cache
def _job(name: str, workload: Workload | None, threads: int) -> Callable[[], object]:
    if workload is None:
        model, frames, *_ = deep_forest(threads, "cpu")
        label = model.labeller(frames.shape[1:], FOCAL_PX)
        return lambda: list(map(label, frames))
    kind, size = _MODELS[name]
    learner = kind(size, features="depth", refine=False, validation_fraction=0, **workload.settings)
    learner.set_params(device="cpu", threads=threads)
    return partial(learner.train_on, learner.prepare(workload.open(workload.learn)))


def _seconds(name: str, workload: Workload | None, threads: int, start_at: float = 0) -> float:
    job = _job(name, workload, threads)
    time.sleep(max(start_at - time.time(), 0))
    return seconds_of(job)


def _row(name: str, workload: Workload | None, threads: int, repeats: int) -> list[str]:
    pools, rounds = [ProcessPoolExecutor(1, get_context("spawn")) for _ in range(threads)], []
    for _ in range(repeats + 1):
        one, many = (pools[0].submit(_seconds, name, workload, count).result() for count in (1, threads))
        apart = [pool.submit(_seconds, name, workload, 1, time.time() + _NOTICE_S) for pool in pools]
        rounds.append((one, many, one / many, threads * one / np.mean([each.result() for each in apart])))
    for pool in pools:
        pool.shutdown()
    title = f"{name}, {workload.name}" if workload else name
    return [title, *(f"{figure:.2f}" for figure in np.median(rounds[1:], axis=0))]


def table(workloads: list[Workload], threads: int, repeats: int) -> str:
    jobs = [*((name, each) for each in workloads for name in _MODELS), ("labelling 10 frames", None)]
    rows = [_row(name, workload, threads, 2 * repeats + 1) for name, workload in jobs]
    return format_table([["", "s on 1 thread", f"s on {threads}", "gain", "ceiling"], *rows])
