"""Times this checkout in turns with another: first commands, a whole `train`, threads and the demo.

For Linux, on an idle machine. It takes about five minutes on two cores.
"""

import argparse
import compileall
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from workloads import simulated

from gpuforest.core.tables import format_table

PARTS = "first", "train", "threads", "demo"
HERE = Path(__file__).resolve().parents[2]

Row = list[str]


def python(checkout: Path, cache: Path, *args: object) -> tuple[float, str]:
    """The seconds that Python takes with a checkout's package and a compile cache, and what it prints."""
    settings = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    settings |= {"PYTHONPATH": str(checkout), "NUMBA_CACHE_DIR": str(cache)}
    started = time.perf_counter()
    command = sys.executable, *map(str, args)
    done = subprocess.run(command, cwd=cache.parent, env=settings, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return time.perf_counter() - started, done.stdout


class Race:
    """The other checkout's results come first. Copies of both, and all that they write, go in `scratch`."""

    def __init__(self, other: Path, tabletop: Path, work: Path, scratch: Path) -> None:
        self.checkouts = {"other": scratch / "other", "this": scratch / "this"}
        for source, copy in zip((other, HERE), self.checkouts.values(), strict=True):
            shutil.copytree(source / "gpuforest", copy / "gpuforest", ignore=shutil.ignore_patterns("*.pyc"))
            compileall.compile_dir(copy, quiet=1)  # an installed package has its bytecode
        self.tabletop = tabletop
        self.work = work
        self.scratch = scratch

    def command(self, side: str, *words: object, is_first: bool = False) -> tuple[float, str]:
        cache = Path(tempfile.mkdtemp(dir=self.scratch)) if is_first else self.scratch / f"{side}-cache"
        words = tuple(str(word).replace("SIDE", side) for word in words)
        result = python(self.checkouts[side], cache, "-m", "gpuforest", *words, "--device", "cpu")
        if is_first:  # later parts start warm
            shutil.copytree(cache, self.scratch / f"{side}-cache", dirs_exist_ok=True)
        return result

    def first(self) -> Iterator[Row]:
        frame = min(self.tabletop.glob("*_depth.png"))
        commands = {
            "train": (self.tabletop, "-o", "SIDE.gpuforest"),
            "label": ("SIDE.gpuforest", frame, "-o", "SIDE-labels"),
            "track": (frame, "-o", "SIDE-people"),
        }
        for name, words in commands.items():
            for state in ("empty", "warm"):
                runs = [
                    self.command(side, name, *words, is_first=state == "empty") for side in self.checkouts
                ]
                yield _seconds(f"{name}, {state} cache", *(seconds for seconds, _ in runs))

    def train(self) -> Iterator[Row]:
        times: dict[str, list[float]] = {side: [] for side in self.checkouts}
        scores = {}
        for n_frames in (200, 4000, 4000):  # the first only compiles
            folder = simulated(self.work, "none", n_frames, 0)
            for side in self.checkouts:
                seconds, printed = self.command(side, "train", folder, "-o", "SIDE-body.gpuforest", "--json")
                times[side].append(seconds)
                scores[side] = json.loads(printed)["out_of_bag"]["pixel_accuracy"]
        yield _seconds("train on 4,000 frames", *(min(each[1:]) for each in times.values()))
        yield ["  its out-of-bag pixel accuracy", *(f"{score:.4f}" for score in scores.values()), ""]

    def threads(self) -> Iterator[Row]:
        script = Path(__file__).resolve().with_name("two_threads.py")
        for name, folder in (("bodies", simulated(self.work, "none", 500, 0)), ("tabletop", self.tabletop)):
            other, this = (
                json.loads(python(checkout, self.scratch / f"{side}-cache", script, folder)[1])
                for side, checkout in self.checkouts.items()
            )
            for figure in this:
                yield [f"{name}, {figure}", f"{other[figure]:.3f}", f"{this[figure]:.3f}", ""]

    def demo(self) -> Iterator[Row]:
        yield ["demo, empty cache", "", f"{self.command('this', 'demo', is_first=True)[0]:.1f} s", ""]


def _seconds(name: str, other: float, this: float) -> Row:
    return [name, f"{other:.1f} s", f"{this:.1f} s", f"{other / this:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="a checkout of the version to compare with")
    parser.add_argument("tabletop", type=Path, help="the folder tabletop/learn")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--work", type=Path, default=Path("benchmark"), help="for simulated frames")
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        race = Race(args.other.resolve(), args.tabletop.resolve(), args.work.resolve(), Path(scratch))
        for part in args.only:
            rows = [[part, "other", "this", "times as fast"], *getattr(race, part)()]
            print(format_table(rows), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
