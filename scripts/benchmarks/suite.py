"""Times gpuforest beside other libraries, on the same data and threads. Linux only, on an idle machine."""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path

import labelling
import limits
import standings
import startup
import threading_gains
import training
from timing import hardware
from workloads import Workload, people

import gpuforest as gf
from gpuforest.core.parallel import usable_cores

PARTS = "training", "labelling", "limits", "threads", "startup"
SCENES = {"bodies": "none", "rooms": "room"}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("scripts/benchmark", description=__doc__)
    add = parser.add_argument
    add("--quick", action="store_true", help="few frames and one run of each: a check, not a measurement")
    add("--only", nargs="+", choices=PARTS, default=PARTS)
    add("--scenes", nargs="*", choices=SCENES, default=SCENES, help="the simulated workloads")
    add("--peers", nargs="*", choices=training.LIBRARIES, default=training.LIBRARIES)
    add("--data", nargs=2, type=Path, metavar=("LEARN", "TEST"), help="a workload of your own")
    add("--focal", type=float, help="its focal length in pixels")
    add("--threads", type=int, default=usable_cores())
    add("--work", type=Path, default=Path("benchmark"), help="for simulated frames and the plot")
    return parser.parse_args()


def workloads_of(args: argparse.Namespace) -> list[Workload]:
    own = []
    if args.data:
        learn, test = args.data
        own = [Workload(learn.resolve().parent.name, learn, test, args.focal, None, 200 * args.quick or None)]
        for folder in args.data:
            own[0].open(folder)  # so that a wrong path is refused at once
    return [people(args.work, SCENES[scene], args.quick) for scene in args.scenes] + own


def reports(args: argparse.Namespace) -> Iterator[str]:
    args.work.mkdir(parents=True, exist_ok=True)
    workloads, threads, repeats = workloads_of(args), args.threads, 1 if args.quick else 3
    has_gpu = gf.RandomForest().backend.name == "cuda"
    entrants, races = training.contenders(args.peers, has_gpu, args.quick), {}
    yield f"{hardware()}; {threads} threads; {'a' if has_gpu else 'no'} GPU"
    for workload in workloads if "training" in args.only else ():
        points = races[workload.name] = training.race(entrants, workload, threads, repeats)
        standings.plot(races, args.work / "training.png")
        yield "\n".join([f"# training, {workload.name}", standings.table(points), *standings.ratios(points)])
    tables: dict[str, Callable[[], str]] = {
        "labelling": lambda: labelling.table(entrants, has_gpu, threads, repeats, args.quick),
        "limits": lambda: "\n\n".join(limits.table(workloads, each) for each in ["cpu", *["cuda"] * has_gpu]),
        "threads": lambda: threading_gains.table(workloads, threads, repeats),
        "startup": lambda: startup.table(args.work, threads, repeats),
    }
    yield from (f"# {name}\n{table()}" for name, table in tables.items() if name in args.only)
    if races:
        yield f"The plot is {args.work / 'training.png'}"


if __name__ == "__main__":
    try:
        for report in reports(parse()):
            print(report, end="\n\n", flush=True)
    except gf.InputError as error:
        raise SystemExit(f"error: {error}") from error
