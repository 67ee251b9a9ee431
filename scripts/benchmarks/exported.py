"""The exported C++ library beside the CPU backend, on the same models and 640×480 frames.

    python scripts/benchmarks/exported.py [--threads N] [--data FOLDER] [--work FOLDER] [--cpu-time]

It needs CMake and a C++ compiler. With --data, a folder of the public data, it adds models of real frames.
"""

import argparse
import ctypes
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from deep_forest import FOCAL_PX, HEIGHT, WIDTH, full_frames
from timing import hardware, seconds_of

import gpuforest as gf
from gpuforest.core.arrays import Array
from gpuforest.core.parallel import usable_cores
from gpuforest.core.tables import format_table
from gpuforest.export.writing import export_model

_N_FRAMES = 4
_REPEATS = 7

Case = tuple[str, Callable[[], gf.Model], Array]


class _Camera(ctypes.Structure):
    _fields_ = (
        ("width", ctypes.c_int),
        ("height", ctypes.c_int),
        ("focal_px", ctypes.c_double),
        ("depth_unit_m", ctypes.c_double),
    )


def _cases(data: Path | None) -> Iterator[Case]:
    def on_rooms(model: Any) -> Any:
        return model.fit(*full_frames(20, seed=0), focal=FOCAL_PX)

    def on_tables(model: Any) -> Any:
        return model.fit(gf.open_dataset(data / "tabletop" / "learn", FOCAL_PX)) if data else None

    rooms = full_frames(_N_FRAMES, seed=1)[0]
    deep = partial(gf.RandomForest, 3, 20, pixels=12000, max_offset=0.6, n_candidates=128, balanced=False)
    yield "rooms, 3 deep trees", partial(on_rooms, deep()), rooms
    yield "rooms, depth alone, not refined", partial(on_rooms, deep(features="depth", refine=False)), rooms
    if data:
        test = gf.open_dataset(data / "tabletop" / "test", FOCAL_PX)
        tables = np.stack([test.frame(i).depth for i in range(_N_FRAMES)])
        for method in (gf.RandomForest, gf.GradientBoosting, gf.Cascade):
            yield f"tabletop, {method.method}", partial(on_tables, method()), tables


def _build(project: Path) -> Path:
    build = project / "build"
    for words in (["-S", project, "-B", build, "-DBUILD_SHARED_LIBS=ON"], ["--build", build]):
        subprocess.run(["cmake", *map(str, words)], check=True, stdout=subprocess.DEVNULL)
    return build


def _exported_labeller(build: Path, model_file: Path, threads: int) -> Callable[[Array], Array]:
    library = ctypes.CDLL(str(build / "libgpuforest.so"))
    library.gpuforest_load_model.restype = library.gpuforest_new_labeller.restype = ctypes.c_void_p
    model = ctypes.c_void_p(library.gpuforest_load_model(bytes(model_file)))
    camera = _Camera(WIDTH, HEIGHT, FOCAL_PX, 0)
    labeller = ctypes.c_void_p(library.gpuforest_new_labeller(model, ctypes.byref(camera), threads))

    def label(depth: Array) -> Array:
        labels = np.empty(depth.shape, np.uint8)
        library.gpuforest_label(labeller, depth.ctypes, labels.ctypes, None)
        return labels

    return label


def _ms_a_frame(labellers: list[Any], frames: Array, clock: Callable[[], float]) -> list[float]:
    """They take turns, so that a busy moment slows both alike."""
    times: list[list[float]] = [[] for _ in labellers]
    for _ in range(_REPEATS):
        for own, label in zip(times, labellers, strict=True):
            started = clock()
            for frame in frames:
                label(frame)
            own.append(1000 * (clock() - started) / len(frames))
    return list(map(statistics.median, times))


def _start_ms(build: Path, model_file: Path, threads: int) -> float:
    """From launching the program until it has loaded the model, made a labeller, and found no frame."""
    words = [str(each) for each in (build / "label", model_file, WIDTH, HEIGHT, FOCAL_PX, threads)]
    run = partial(subprocess.run, words, stdin=subprocess.DEVNULL, check=True)
    return 1000 * statistics.median(seconds_of(run) for _ in range(_REPEATS))


def _row(case: Case, work: Path, threads: int, clock: Callable[[], float]) -> list[str]:
    name, train, frames = case
    saved = work / f"{name}.gpuforest"
    if not saved.exists():
        train().save(saved)
    model = gf.load(saved, "cpu", threads)
    model_file = export_model(model, work / "project")
    build = _build(work / "project")
    labellers = [model.labeller((HEIGHT, WIDTH), FOCAL_PX), _exported_labeller(build, model_file, threads)]
    if not all(np.array_equal(labellers[0](frame), labellers[1](frame)) for frame in frames):
        raise SystemExit(f"{name}: the exported library gives other labels")
    python_ms, exported_ms = _ms_a_frame(labellers, frames, clock)
    figures = python_ms, exported_ms, exported_ms / python_ms, model_file.stat().st_size / 1e6
    return [name, *(f"{each:.2f}" for each in figures), f"{_start_ms(build, model_file, threads):.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=usable_cores())
    parser.add_argument("--data", type=Path)
    parser.add_argument("--work", type=Path, help="keeps the models and the build for another run")
    parser.add_argument("--cpu-time", action="store_true", help="of all threads, for a busy machine")
    options = parser.parse_args()
    clock = time.process_time if options.cpu_time else time.perf_counter
    rows = [["", "Python, ms a frame", "C++", "C++ / Python", "file, MB", "start, ms"]]
    with tempfile.TemporaryDirectory() as folder:
        work = options.work or Path(folder)
        rows += [_row(case, work, options.threads, clock) for case in _cases(options.data)]
    print(f"{hardware()}; {options.threads} threads; the labels are the same\n{format_table(rows)}")


if __name__ == "__main__":
    main()
