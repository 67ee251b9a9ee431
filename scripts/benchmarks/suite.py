"""Gives the figures of docs/benchmarks.md. Linux only, on an idle machine."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import against_release
import families
import labelling
import scale
import standings
import training
from timing import hardware
from workloads import Workload, people

import gpuforest as gf
from gpuforest.core.parallel import usable_cores
from gpuforest.core.tables import format_table

SCENES = {"bodies": "none", "rooms": "room"}


class Suite:
    """Each of `PARTS` is a method that yields its tables."""

    PARTS = "sets", "training", "labelling", "release", "scale"

    def __init__(self, args: argparse.Namespace) -> None:
        self._args = args
        self._has_gpu = gf.RandomForest().backend.name == "cuda"
        self._entrants = training.contenders(args.peers, self._has_gpu, args.quick)

    def sets(self) -> Iterator[str]:
        for table in families.families, families.skimage:
            yield format_table([*map(list, table(self._args.data))])

    def training(self) -> Iterator[str]:
        args = self._args
        learn, test = (args.data / "tabletop" / split for split in ("learn", "test"))
        tabletop = Workload("tabletop", learn, test, 525, None, 200 if args.quick else None)
        races = {}
        for workload in tabletop, *(people(args.work, SCENES[scene], args.quick) for scene in args.scenes):
            points = races[workload.name] = training.race(
                self._entrants, workload, args.threads, args.repeats
            )
            yield "\n".join([workload.name, standings.table(points), *standings.ratios(points)])
        standings.plot(races, args.work / "training.png")
        yield f"The plot is {args.work / 'training.png'}"

    def labelling(self) -> Iterator[str]:
        args = self._args
        yield labelling.table(self._entrants, self._has_gpu, args.threads, args.repeats, args.quick)

    def release(self) -> Iterator[str]:
        return against_release.tables(self._args.commit, self._args.data, self._args.work)

    def scale(self) -> Iterator[str]:
        args = self._args
        yield format_table(scale.workers(args.work, 4000, args.repeats), 0)
        yield format_table(scale.memory(args.work, args.frames), 0)


def main() -> None:
    parser = argparse.ArgumentParser("scripts/benchmark", description=__doc__)
    add = parser.add_argument
    add("data", type=Path, metavar="DATA", help="the folder of public sets")
    add("--only", nargs="+", choices=Suite.PARTS, default=Suite.PARTS)
    add("--peers", nargs="*", choices=training.LIBRARIES, default=training.LIBRARIES)
    add(
        "--scenes", nargs="*", choices=SCENES, default=(), help="simulated sets to race on too; allow an hour"
    )
    add("--quick", action="store_true", help="small races: a check, not a measurement")
    add("--commit", default="2bf7352", help="to compare with")
    add("--frames", type=int, nargs="+", default=[4000], help="to train on under a memory budget")
    add("--repeats", type=int, default=1)
    add("--threads", type=int, default=usable_cores(), help="for the races")
    add("--work", type=lambda text: Path(text).resolve(), default="benchmark", help="for frames and the plot")
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    suite = Suite(args)
    print(f"gpuforest {gf.__version__}; {hardware()}")
    for part in args.only:
        for table in getattr(suite, part)():
            print(f"\n# {part}\n{table}", flush=True)


if __name__ == "__main__":
    try:
        main()
    except gf.InputError as error:
        raise SystemExit(f"error: {error}") from error
