"""Compiling on a second core, the first time that a command is run.

Numba compiles one function at a time in a process. While the command makes planes, a child process trains,
labels or tracks on a few made-up pixels, which leaves the other kernels in the cache for the command.
"""

import atexit
import os
import subprocess
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from gpuforest.core.memory import fits_in_memory
from gpuforest.core.parallel import usable_cores

if TYPE_CHECKING:
    from gpuforest.backends.base import Backend

# With our own path, the child finds this copy of the package, and nothing in the working folder.
_CHILD = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import run; run(sys.argv[1].split())"
_CHILD_BYTES = 350_000_000
_begun: set[str] = set()  # a process may run several commands before a child is done


def _fit(device: str) -> tuple[Any, Any]:
    """A small forest, and the (frames, height, width) depth that it has learnt."""
    import numpy as np

    from gpuforest.models.methods.forest import RandomForest

    depth = np.arange(1000, 1000 + 10 * 16 * 16, dtype=np.uint16).reshape(10, 16, 16)
    masks = (depth % 16 < 8).astype(np.uint8)
    model = RandomForest(1, 2, features="depth", refine=False, validation_fraction=0, device=device)
    return model.fit(depth, masks), depth


def _train() -> None:
    """It skips two kernels, which the command compiles while the child does the next."""
    from gpuforest.backends.cpu import children, responses

    responses.respond = lambda *arguments: arguments[-1].fill(0)
    children.send_down = lambda *arguments: (0, 0, 0, 0)  # no node is split
    _fit("cpu")


def _label() -> None:
    from gpuforest.backends.layout import Grid
    from gpuforest.models.labelling.refining import Refined, Smoothing

    model, depth = _fit("numpy")
    model.set_params(device="cpu").predict(depth[0])
    Refined(model.predictor, Smoothing(1000, 1.0)).labels(Grid(depth[:1], 16.0))


def _track() -> None:
    """It skips the kernels of planes, which the command is compiling."""
    from gpuforest.backends.cpu import scene, shape
    from gpuforest.body.tracking.tracker import PeopleTracker

    shape.average_cells = shape.fit_cells = shape.write_planes = shape.write_cell_planes = lambda *_: None
    scene.find_scene = lambda *arguments: arguments[-1].fill(0)
    PeopleTracker((48, 64), device="cpu")


def run(jobs: list[str]) -> None:
    """The child's work."""
    for job in jobs:
        {"training": _train, "labelling": _label, "tracking": _track}[job]()


def precompile(backend: "Backend", *jobs: str) -> None:
    """Start to compile those of `run`'s jobs that the cache lacks. The child ends when this process does."""
    if (
        backend.name != "cpu"
        or min(backend.host_threads, usable_cores()) == 1
        or not fits_in_memory(_CHILD_BYTES)
    ):
        return
    from gpuforest.backends.cpu import body_kernels, screening, walk
    from gpuforest.backends.cpu.compiling import is_missing

    largest_kernels = {
        "training": screening.score_nodes,
        "labelling": walk.label_band,
        "tracking": body_kernels.find_joints,
    }
    if not (missing := [job for job in jobs if job not in _begun and is_missing(largest_kernels[job])]):
        return
    _begun.update(missing)
    command = sys.executable, "-c", _CHILD, " ".join(missing), *map(os.path.abspath, sys.path)
    nowhere = subprocess.DEVNULL
    with suppress(OSError):  # the command then compiles everything itself
        child = subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere)
        atexit.register(child.wait)
        atexit.register(child.kill)
