"""Training on many frames. Simulated frames and models are kept in WORK. Linux only."""

import argparse
import re
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import workloads
from timing import hardware, median_seconds

import gpuforest as gf
from gpuforest.core.tables import format_table

CHECKOUT = Path(__file__).resolve().parents[2]


def run(*args: object, code: Path = CHECKOUT) -> tuple[float, int, int]:
    """Seconds, and the peak MB of the process's own pages and of all its pages, sampled every 50 ms.

    `code` is the folder that holds the package.
    """
    started, own, every = time.perf_counter(), 0, 0
    command = [sys.executable, "-m", "gpuforest", *map(str, args)]
    with subprocess.Popen(command, cwd=code, stdout=sys.stderr) as process:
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


def memory(work: Path, args: argparse.Namespace) -> list[list[str]]:
    rows = [["frames", "seconds", "own MB", "with mapped pages", "store MB", "model MB"]]
    for count in args.frames or [5000, 50_000]:
        folder, model = simulated(work, count), work / f"forest-{count}.gpuforest"
        seconds, own, every = run("train", folder, "-o", model, "--memory", args.memory)
        sizes = (path.stat().st_size // 10**6 for path in (folder / "simulated.store", model))
        rows.append([f"{figure:,.0f}" for figure in (count, seconds, own, every, *sizes)])
    return rows


def workers(work: Path, args: argparse.Namespace) -> list[list[str]]:
    """The whole command on one and on two single-thread workers, in turns. Each run has workers of its own.

    The ceiling is what the machine gives two single-thread commands that share nothing.
    """
    from distributed import LocalCluster

    frames = simulated(work, (args.frames or [4000])[0])
    unscored = "--no-refine", "--validation", 0
    train = "train", frames, "--features", args.features, *unscored, "--trees", args.trees, "-o"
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
        [timed(count) for timed in (on_fresh_workers, apart) for count in (1, 2)] for _ in range(args.repeats)
    ]
    on_one, on_two, alone, together = map(statistics.median, zip(*rounds, strict=True))
    if (work / "workers-1.gpuforest").read_bytes() != (work / "workers-2.gpuforest").read_bytes():
        raise SystemExit("the two models differ")
    figures = on_one, on_two, on_one / on_two, 2 * alone / together
    return [["s on 1 worker", "s on 2", "gain", "ceiling"], [f"{figure:.2f}" for figure in figures]]


def code_of(commit: str, work: Path) -> Path:
    """A folder that holds the package as it was at that commit."""
    archive = subprocess.check_output(["git", "archive", f"--prefix={commit}/", commit], cwd=CHECKOUT)
    subprocess.run(["tar", "-x", "-C", work], input=archive, check=True)
    return work / commit


def against(work: Path, args: argparse.Namespace) -> list[list[str]]:
    """The whole command on PNG files, in turns with an earlier commit's, and each model's size and scores."""
    learn = workloads.simulated(work, "none", (args.frames or [4000])[0], 0)
    test = gf.open_dataset(workloads.simulated(work, "none", 200, 1))
    entrants = {
        args.commit: (code_of(args.commit, work), ()),
        "depth alone, not refined": (CHECKOUT, ("--features", "depth", "--no-refine")),
        "defaults": (CHECKOUT, ()),
    }
    models = [work / f"against-{i}.gpuforest" for i in range(len(entrants))]
    commands = [
        partial(run, "train", learn, "-o", model, *flags, code=code)
        for model, (code, flags) in zip(models, entrants.values(), strict=True)
    ]
    seconds = median_seconds(commands, args.repeats)
    rows = [["", "seconds", "times as fast", "model MB", "mean class accuracy", "mean IoU"]]
    for name, model, own in zip(entrants, models, seconds, strict=True):
        report = gf.load(model).evaluate(test)
        scores = f"{report.mean_class_accuracy:.4f}", f"{report.mean_iou:.4f}"
        rows.append(
            [name, f"{own:.1f}", f"{seconds[0] / own:.2f}", f"{model.stat().st_size / 1e6:.1f}", *scores]
        )
    return rows


if __name__ == "__main__":
    tables = {table.__name__: table for table in (memory, workers, against)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("work", type=lambda text: Path(text).resolve())
    parser.add_argument("--frames", type=int, nargs="+", help="workers and against take the first")
    parser.add_argument("--memory", default="2GB")
    parser.add_argument("--trees", type=int, default=4, help="for workers")
    parser.add_argument("--features", default="depth", help="for workers")
    parser.add_argument("--commit", default="364df06", help="for against")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    compile_kernels(args.work)
    print(f"{hardware()}\n{format_table(tables[args.table](args.work, args), 0)}")
