"""Times this checkout in turns with an earlier commit: first commands, whole commands and threads."""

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
    """The other version's results come first. Copies of both, and all that they write, go in `scratch`."""

    def __init__(self, commit: str, data: Path, work: Path, scratch: Path) -> None:
        self.checkouts = {"other": scratch / "other", "this": scratch / "this"}
        archive = subprocess.check_output(
            ["git", "archive", "--prefix=other/", commit, "gpuforest"], cwd=HERE
        )
        subprocess.run(["tar", "-x", "-C", scratch], input=archive, check=True)
        shutil.copytree(
            HERE / "gpuforest", scratch / "this/gpuforest", ignore=shutil.ignore_patterns("*.pyc")
        )
        compileall.compile_dir(scratch, quiet=1)  # an installed package has its bytecode
        self.tabletop = data / "tabletop" / "learn"
        self.rooms = data / "nyu13" / "train"
        self.work = work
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
            runs = [self.command(side, name, *words, is_first=True)[0] for side in self.checkouts]
            yield _seconds(f"{name}, empty cache", *runs)
            yield self.in_turns(f"{name}, warm cache", name, *words)

    def train(self) -> Iterator[Row]:
        """Each version scores its own model, on the same new frames."""
        learn = simulated(self.work, "none", 4000, 0)
        test = simulated(self.work, "none", 200, 1)
        yield self.in_turns("train on 4,000 frames", "train", learn, "-o", "SIDE-body.gpuforest")
        words = "evaluate", "SIDE-body.gpuforest", test, "--json"
        scores = [json.loads(self.command(side, *words)[1]) for side in self.checkouts]
        for name in ("pixel_accuracy", "mean_iou"):
            yield [f"  {name}", *(f"{score[name]:.4f}" for score in scores), ""]

    def real(self) -> Iterator[Row]:
        yield self.in_turns("label tabletop", "label", "SIDE.gpuforest", self.tabletop, "-o", "SIDE-tables")
        words = "train", self.rooms, "-o", "SIDE-rooms.gpuforest", "--features", "depth,shape,colour"
        yield self.in_turns("train on nyu13 with colour", *words)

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
    return [name, f"{other:.2f} s", f"{this:.2f} s", f"{other / this:.2f}"]


def tables(commit: str, data: Path, work: Path) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as scratch:
        race = Race(commit, data.resolve(), work.resolve(), Path(scratch))
        for part in race.first, race.train, race.real, race.threads, race.demo:
            yield format_table([[part.__name__, commit, "this", "times as fast"], *part()])
