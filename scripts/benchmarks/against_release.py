"""Times this checkout in turns with another: first commands, whole commands, threads and the demo.

For Linux, on an idle machine. It takes about ten minutes on two cores.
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

PARTS = "first", "train", "real", "threads", "demo"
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

    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.checkouts = {"other": scratch / "other", "this": scratch / "this"}
        for source, copy in zip((options.other, HERE), self.checkouts.values(), strict=True):
            shutil.copytree(source / "gpuforest", copy / "gpuforest", ignore=shutil.ignore_patterns("*.pyc"))
            compileall.compile_dir(copy, quiet=1)  # an installed package has its bytecode
        self.tabletop = options.tabletop
        self.rooms = options.rooms
        self.n_frames = options.frames
        self.work = options.work
        self.scratch = scratch

    def command(self, side: str, *words: object, is_first: bool = False) -> tuple[float, str]:
        cache = Path(tempfile.mkdtemp(dir=self.scratch)) if is_first else self.scratch / f"{side}-cache"
        words = tuple(str(word).replace("SIDE", side) for word in words)
        result = python(self.checkouts[side], cache, "-m", "gpuforest", *words, "--device", "cpu")
        if is_first:  # later parts start warm
            shutil.copytree(cache, self.scratch / f"{side}-cache", dirs_exist_ok=True)
        return result

    def in_turns(self, name: str, *words: object) -> Row:
        """The quicker of two runs. If the first has to compile, that is the second."""
        rounds = [[self.command(side, *words)[0] for side in self.checkouts] for _ in range(2)]
        return _seconds(name, *map(min, *rounds))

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
        """Each version scores its own model, on the same new frames."""
        learn = simulated(self.work, "none", self.n_frames, 0)
        test = simulated(self.work, "none", self.n_frames // 20, 1)
        yield self.in_turns(f"train on {self.n_frames:,} frames", "train", learn, "-o", "SIDE-body.gpuforest")
        words = "evaluate", "SIDE-body.gpuforest", test, "--json"
        scores = [json.loads(self.command(side, *words)[1]) for side in self.checkouts]
        for name in ("pixel_accuracy", "mean_iou"):
            yield [f"  {name}", *(f"{score[name]:.4f}" for score in scores), ""]

    def real(self) -> Iterator[Row]:
        jobs = [("tabletop", self.tabletop, each) for each in ("depth,shape", "depth")]
        jobs += [("rooms", self.rooms, each) for each in ("depth,shape,colour", "depth,colour") if self.rooms]
        for name, folder, features in jobs:
            model = f"SIDE-{name}-{features}.gpuforest"
            yield self.in_turns(
                f"{name}, {features}: train", "train", folder, "-o", model, "--features", features
            )
            yield self.in_turns("  label", "label", model, folder, "-o", f"{model}-labels")

    def threads(self) -> Iterator[Row]:
        script = Path(__file__).resolve().with_name("two_threads.py")
        bodies = simulated(self.work, "none", self.n_frames // 8, 0)
        for name, folder in (("bodies", bodies), ("tabletop", self.tabletop)):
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


def _absolute(text: str) -> Path:
    return Path(text).resolve()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=_absolute, help="a checkout of the version to compare with")
    parser.add_argument("tabletop", type=_absolute, help="the folder tabletop/learn")
    parser.add_argument("--rooms", type=_absolute, help="a folder with colour, such as nyu13/train")
    parser.add_argument("--frames", type=int, default=4000, help="how many simulated frames to train on")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--work", type=_absolute, default="benchmark", help="for simulated frames")
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        race = Race(args, Path(scratch))
        for part in args.only:
            rows = [[part, "other", "this", "times as fast"], *getattr(race, part)()]
            print(format_table(rows), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
