"""How fast the device can gather depth at all, and the share of that which the hot kernels reach."""

from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any
from unittest.mock import patch

import numba
import numpy as np
from deep_forest import FOCAL_PX, HEIGHT, LEAF_STEP, WIDTH, deep_forest, leaves_of
from timing import median_seconds, seconds_of
from workloads import Workload

import gpuforest as gf
from gpuforest.backends.base import Backend
from gpuforest.backends.cpu import responses, scattered, screening
from gpuforest.backends.cpu.compiling import LANES
from gpuforest.backends.cpu.shuffles import gather_depth
from gpuforest.backends.cpu.vectors import lanes_of, largest, load
from gpuforest.core.arrays import Array
from gpuforest.core.tables import format_table
from gpuforest.training.training_set import TrainingSet

_KERNELS = (responses, "respond"), (screening, "score_nodes"), (scattered, "mark_sides")
_PROBES_A_RESPONSE = 1.5  # half of the candidates have one probe
_LANE_OFFSETS, _GATHERS = 2048, 1 << 24
_CARD_THREADS, _CARD_STEPS = 1 << 20, 256
_CARD_GATHER = f"""
    unsigned at = i * 2654435761u;
    total = 0;
    for (int step = 0; step < {_CARD_STEPS}; step++) {{
        at = at * 1664525u + 1013904223u;
        total += depth[__umulhi(at, size)];
    }}
"""


@numba.njit(_nrt=False)
def _gather(depth: Array, offsets: Array, starts: Array) -> int:
    total = lanes_of(0, np.int32)
    for start in starts:
        for at in range(0, len(offsets), LANES):
            total += gather_depth(depth, start, load(offsets, at))
    return largest(total)


_GROWING_ALONE = {"features": "depth", "refine": False, "validation_fraction": 0}


def gather_rate(backend: Backend, size: int) -> float:
    """Values a second from random places among `size`, on one thread or the whole card."""
    if backend.name == "cuda":
        gather = backend.xp.ElementwiseKernel("raw uint16 depth, uint32 size", "uint32 total", _CARD_GATHER)
        arrays = backend.xp.ones(size, np.uint16), np.uint32(size), backend.xp.empty(_CARD_THREADS, np.uint32)

        def work() -> None:
            gather(*arrays)
            backend.synchronize()

        return _CARD_THREADS * _CARD_STEPS / median_seconds([work], 7)[0]
    rng, depth = np.random.default_rng(0), np.ones(size + 1, np.uint16)
    offsets = rng.integers(size // 2, size=_LANE_OFFSETS, dtype=np.int32)
    starts = rng.integers(size // 2, size=_GATHERS // _LANE_OFFSETS)
    return _GATHERS / median_seconds([lambda: _gather(depth, offsets, starts)], 7)[0]


def clock_training(model: gf.RandomForest, training: TrainingSet) -> Counter[str]:
    """Seconds of one CPU thread in the hot kernels and in `all`, and the `responses` that were computed."""
    spent = Counter[str]()

    def clocked(name: str, kernel: Callable[..., Any], *args: Any) -> None:
        spent.update({name: seconds_of(partial(kernel, *args))})
        spent.update(responses=len(args[4]) * args[6].shape[1] if name == "respond" else 0)

    model.train_on(training.for_warming_up())
    with ExitStack() as patches:
        for module, name in _KERNELS:
            patches.enter_context(patch.object(module, name, partial(clocked, name, getattr(module, name))))
        spent.update({"all": seconds_of(partial(model.train_on, training))})
    return spent


def _walk_rate(device: str) -> float:
    """Probes a second."""
    model, frames, *_ = deep_forest(1, device)
    trees, label = model.grown.trees, model.labeller(frames.shape[1:], FOCAL_PX)
    probes = np.zeros(len(trees.nodes))
    for level in trees.inner_levels():
        nodes = trees.nodes[level]
        probes[nodes["child"]] = probes[level] + 1 + ((nodes["vx"] != 0) | (nodes["vy"] != 0))
        probes[nodes["child"] + 1] = probes[nodes["child"]]
    total = LEAF_STEP * sum(probes[leaves_of(model, frame)].sum() for frame in frames)
    return float(total / median_seconds([lambda: list(map(label, frames))], 7)[0])


def table(workloads: list[Workload], device: str) -> str:
    model = gf.RandomForest(3, device=device, threads=1)
    sizes = {"16 kB": 8000, "one frame": WIDTH * HEIGHT, "200 MB": 10**8}
    limits = {name: gather_rate(model.backend, size) for name, size in sizes.items()}
    rates = {f"bare gathers within {name}": rate for name, rate in limits.items()}
    rates["labelling"] = _walk_rate(device)
    shares = [["share of a forest's training", *(name for _, name in _KERNELS), "all else"]]
    for workload in workloads if device == "cpu" else ():
        model = gf.RandomForest(3, **_GROWING_ALONE, device=device, threads=1, **workload.settings)
        spent = clock_training(model, model.prepare(workload.open(workload.learn)))
        rates[f"respond, {workload.name}"] = _PROBES_A_RESPONSE * spent["responses"] / spent["respond"]
        parts = [spent[name] / spent["all"] for _, name in _KERNELS]
        parts.append(1 - sum(parts))
        shares.append([workload.name, *(f"{part:.0%}" for part in parts)])
    rows = [[name, f"{rate / 1e9:.2f}", f"{rate / limits['one frame']:.0%}"] for name, rate in rates.items()]
    head = [model.backend.description, "billion probes a second", "of the rate within one frame"]
    return f"{format_table([head, *rows])}\n\n{format_table(shares)}"
