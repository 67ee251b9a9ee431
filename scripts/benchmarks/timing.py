"""Clocks for the benchmarks."""

import platform
import re
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any, TypeVar

from gpuforest.core.parallel import usable_cores

Result = TypeVar("Result")


def seconds_of(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def median_seconds(works: Sequence[Callable[[], object]], repeats: int) -> list[float]:
    """Each is run once to warm up, and then they take turns, so that a busy moment slows all alike."""
    rounds = [[seconds_of(work) for work in works] for _ in range(repeats + 1)]
    return [statistics.median(times) for times in zip(*rounds[1:], strict=True)]


def in_own_process(work: Callable[..., Result], *args: Any) -> Result:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *args).result()


def peak_mb() -> float:
    """Linux only. `getrusage` would count the parent's peak too."""
    return int(re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6


def hardware() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    facts = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}
    name = facts.get("model name") or platform.processor()
    return f"{name} (family {facts.get('cpu family', 'unknown')}), {usable_cores()} cores"
