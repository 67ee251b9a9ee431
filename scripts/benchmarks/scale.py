"""Training on many frames. Simulated frames and models are kept in WORK. Linux only."""

import argparse
import re
import subprocess
import sys
import time
from cProfile import Profile
from pathlib import Path
from pstats import Stats

from timing import hardware

import gpuforest as gf
from gpuforest.metrics import format_table


def run(*args: object) -> tuple[float, int, int]:
    """Seconds, and the peak MB of the process's own pages and of all its pages, sampled every 10 ms."""
    started, own, every = time.perf_counter(), 0, 0
    with subprocess.Popen([sys.executable, "-m", "gpuforest", *map(str, args)], stdout=sys.stderr) as process:
        while process.poll() is None:
            status = dict(re.findall(r"(\w+):\s+(\d+) kB", Path(f"/proc/{process.pid}/status").read_text()))
            own = max(own, int(status.get("RssAnon", 0)) + int(status.get("RssShmem", 0)))
            every = max(every, int(status.get("VmHWM", 0)))
            time.sleep(0.01)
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


def memory(work: Path, counts: list[int], budget: str) -> list[list[str]]:
    rows = [["frames", "seconds", "own MB", "with mapped pages", "store MB", "model MB"]]
    for count in counts:
        folder, model = simulated(work, count), work / f"forest-{count}.gpuforest"
        seconds, own, every = run("train", folder, "-o", model, "--memory", budget)
        sizes = (path.stat().st_size // 10**6 for path in (folder / "simulated.store", model))
        rows.append([f"{figure:,.0f}" for figure in (count, seconds, own, every, *sizes)])
    return rows


def workers(work: Path, counts: list[int], budget: str) -> list[list[str]]:
    """The command's whole time, on a scheduler and single-thread workers that are already warm."""
    from distributed import LocalCluster

    rows, folder = [["workers", "seconds"]], simulated(work, counts[0])
    for count in (1, 2):
        settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
        with LocalCluster(n_workers=count, **settings) as cluster:
            there = "--scheduler", cluster.scheduler_address, "--memory", budget
            run("train", simulated(work, 20), "-o", work / "warm-up.gpuforest", *there)
            seconds = run("train", folder, "-o", work / f"workers-{count}.gpuforest", *there)[0]
        rows.append([str(count), f"{seconds:.1f}"])
    if (work / "workers-1.gpuforest").read_bytes() != (work / "workers-2.gpuforest").read_bytes():
        raise SystemExit("the two models differ")
    return rows


def host(work: Path, counts: list[int], budget: str) -> list[list[str]]:
    """What one thread spends on each sample outside the kernels, which a GPU would not make shorter."""
    model, profile = gf.RandomForest(1, 12, pixels=2000, bootstrap="none", device="cpu", threads=1), Profile()
    training = model.prepare(gf.open_dataset(simulated(work, counts[0])))
    model.train_on(training.for_warming_up())
    profile.runcall(model.train_on, training)
    timings = Stats(profile).stats.items()  # type: ignore[attr-defined]
    seconds = sum(own for (file, _, _), (_, _, own, _, _) in timings if "backends/cpu" not in file)
    n_samples = int(training.tree_quota().sum())
    return [["samples", "host µs a sample"], [f"{n_samples:,}", f"{1e6 * seconds / n_samples:.2f}"]]


if __name__ == "__main__":
    tables = {table.__name__: table for table in (memory, workers, host)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("work", type=Path)
    parser.add_argument(
        "--frames", type=int, nargs="+", default=[5000, 50_000], help="workers and host take the first"
    )
    parser.add_argument("--memory", default="2GB")
    args = parser.parse_args()
    compile_kernels(args.work)
    print(f"{hardware()}\n{format_table(tables[args.table](args.work, args.frames, args.memory), 0)}")
