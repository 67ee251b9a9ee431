"""Training on many frames. Simulated frames and models are kept in WORK. Linux only."""

import re
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]


def run(*args: object) -> tuple[float, int, int]:
    """Seconds, and the peak MB of the process's own pages and of all its pages, sampled every 50 ms."""
    started, own, every = time.perf_counter(), 0, 0
    command = [sys.executable, "-m", "gpuforest", *map(str, args)]
    with subprocess.Popen(command, cwd=CHECKOUT, stdout=sys.stderr) as process:
        while process.poll() is None:
            status = dict(re.findall(r"(\w+):\s+(\d+) kB", Path(f"/proc/{process.pid}/status").read_text()))
            own = max(own, int(status.get("RssAnon", 0)) + int(status.get("RssShmem", 0)))
            every = max(every, int(status.get("VmHWM", 0)))
            time.sleep(0.05)
    if process.returncode:
        raise SystemExit(process.returncode)
    return time.perf_counter() - started, own * 1024 // 10**6, every * 1024 // 10**6


def simulated(work: Path, n_frames: int) -> Path:
    folder = work / f"frames-{n_frames}"
    if not (folder / "simulated.store").exists():
        run("simulate", "-o", folder, "--frames", n_frames, "--store")
    return folder


def compile_kernels(work: Path) -> None:
    run("train", simulated(work, 20), "-o", work / "warm-up.gpuforest", "--pixels", 50)


def memory(work: Path, counts: Sequence[int]) -> list[list[str]]:
    compile_kernels(work)
    rows = [["frames", "seconds", "own MB", "with mapped pages", "store MB", "model MB"]]
    for count in counts:
        folder, model = simulated(work, count), work / f"forest-{count}.gpuforest"
        seconds, own, every = run("train", folder, "-o", model, "--memory", "2GB")
        sizes = (path.stat().st_size // 10**6 for path in (folder / "simulated.store", model))
        rows.append([f"{figure:,.0f}" for figure in (count, seconds, own, every, *sizes)])
    return rows


def workers(work: Path, n_frames: int, repeats: int) -> list[list[str]]:
    """The whole command on one and on two single-thread workers, in turns. Each run has workers of its own.

    The ceiling is what the machine gives two single-thread commands that share nothing.
    """
    from distributed import LocalCluster

    frames = simulated(work, n_frames)
    train = "train", frames, "--features", "depth", "--no-refine", "--validation", 0, "--trees", 4, "-o"
    settings = {"threads_per_worker": 1, "memory_limit": 0, "host": "127.0.0.1", "dashboard_address": None}
    run("train", simulated(work, 20), *train[2:], work / "warm-up.gpuforest")

    def on_fresh_workers(count: int) -> float:
        with LocalCluster(n_workers=count, **settings) as fresh:
            return run(*train, work / f"workers-{count}.gpuforest", "--scheduler", fresh.scheduler_address)[0]

    def apart(count: int) -> float:
        commands = [(*train, work / f"apart-{i}.gpuforest", "--threads", 1) for i in range(count)]
        with ThreadPoolExecutor(count) as pool:
            return max(pool.map(lambda command: run(*command)[0], commands))

    rounds = [
        [timed(count) for timed in (on_fresh_workers, apart) for count in (1, 2)] for _ in range(repeats)
    ]
    on_one, on_two, alone, together = map(statistics.median, zip(*rounds, strict=True))
    if (work / "workers-1.gpuforest").read_bytes() != (work / "workers-2.gpuforest").read_bytes():
        raise SystemExit("the two models differ")
    figures = on_one, on_two, on_one / on_two, 2 * alone / together
    return [["s on 1 worker", "s on 2", "gain", "ceiling"], [f"{figure:.2f}" for figure in figures]]
