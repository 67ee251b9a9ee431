"""How near reading a folder into a frame store comes to only decoding its images, on one thread and on many.

Run: python scripts/benchmarks/reading.py FOLDER [--focal PX] [--frames N] [--threads N]
"""

import argparse
import statistics
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from io import BytesIO
from pathlib import Path

from PIL import Image
from timing import hardware

import gpuforest as gf
from gpuforest.core.parallel import blocks_of, map_ahead, usable_cores
from gpuforest.data.dataset import files_of
from gpuforest.data.depth.units import MILLIMETRE
from gpuforest.data.reading import read_store

_TASK_FILES = 32


def decode_only(contents: list[bytes], threads: int) -> None:
    """The floor: Pillow decodes files that are already in memory, and nothing is checked or kept."""

    def decode(block: range) -> None:
        for i in block:
            Image.open(BytesIO(contents[i])).load()

    deque(map_ahead(decode, blocks_of(range(len(contents)), _TASK_FILES), threads), maxlen=0)


def wall_and_cpu_seconds(work: Callable[[], object]) -> tuple[float, float]:
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    return time.perf_counter() - wall, time.process_time() - cpu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="depth frames and masks, as images")
    parser.add_argument("--focal", type=float, help="in pixels, if the folder does not give it")
    parser.add_argument("--frames", type=int, help="read only the first so many")
    parser.add_argument("--threads", type=int, default=usable_cores())
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()

    data = gf.open_dataset(args.folder, args.focal)[: args.frames]
    contents = [Path(name).read_bytes() for name in files_of(data)]
    works: dict[tuple[str, int], Callable[[], object]] = {}
    for threads in sorted({1, args.threads}):
        works["bare decoding", threads] = partial(decode_only, contents, threads)
        works["our reading", threads] = partial(read_store, data, MILLIMETRE, threads)
    # The first round warms up. They take turns, so that a busy moment slows all alike.
    rounds = [[wall_and_cpu_seconds(work) for work in works.values()] for _ in range(args.repeats + 1)]

    print(f"{len(data):,} frames of {args.folder}; {hardware()}")
    print("| Work | Threads | Seconds | CPU seconds | Frames a second |\n|---|---|---|---|---|")
    for (name, threads), times in zip(works, zip(*rounds[1:], strict=True), strict=True):
        wall, cpu = map(statistics.median, zip(*times, strict=True))
        print(f"| {name} | {threads} | {wall:.2f} | {cpu:.2f} | {len(data) / wall:,.0f} |")


if __name__ == "__main__":
    main()
