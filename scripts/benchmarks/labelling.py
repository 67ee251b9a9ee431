"""The labeller beside plain walks of the same forest, and beside other libraries' forests of its size."""

import importlib
import os
from collections.abc import Callable
from functools import partial
from typing import Any
from unittest.mock import patch

import numba
import numpy as np
from deep_forest import FOCAL_PX, deep_forest, deep_training
from matrices import Matrix
from plain_walks import ByLevel, by_pixel
from timing import in_own_process, median_seconds
from training import N_FEATURES, Contender

import gpuforest as gf
from gpuforest.backends.cpu.compiling import HAS_AVX512
from gpuforest.backends.layout import probe_span
from gpuforest.core.arrays import Array
from gpuforest.core.tables import format_table

_AVX2_ALONE = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+bmi,+bmi2,+fma,+popcnt"}
_QUICK_FEATURES = 100

Label = Callable[[Array], Array]


def _arrays(model: gf.RandomForest) -> tuple[Any, ...]:
    trees, span = model.grown.trees, probe_span(model.grown.scales.reach, FOCAL_PX)
    return trees.nodes, trees.roots, trees.values, model.classes.values, span


def _each(label: Label, frames: Array) -> list[Array]:
    return list(map(label, frames))


def _row(name: str, ours: Label, other: Label, frames: Array, repeats: int) -> list[str]:
    seconds = median_seconds([partial(_each, label, frames) for label in (ours, other)], repeats)
    ours_ms, other_ms = (1000 * each / len(frames) for each in seconds)
    return [name, f"{other_ms:,.2f}", f"{ours_ms:,.2f}", f"{other_ms / ours_ms:.1f}"]


def _plain_row(device: str, threads: int, repeats: int) -> list[str]:
    model, frames, *_ = deep_forest(threads, device)
    ours, arrays = model.labeller(frames.shape[1:], FOCAL_PX), _arrays(model)
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
    plain = ByLevel(model.backend.xp, *arrays) if device == "cuda" else lambda f: by_pixel(f, *arrays)
    if not np.array_equal(_each(ours, frames), _each(plain, frames)):
        raise SystemExit("the plain walk gives other labels")
    return _row(f"plain walk; {model.backend.description}", ours, plain, frames, repeats)


def _peer_rows(entrants: list[Contender], threads: int, repeats: int, quick: bool) -> list[list[str]]:
    model, frames, *_ = deep_forest(threads, "cpu")
    ours, frames = model.labeller(frames.shape[1:], FOCAL_PX), frames[:2]
    matrix = Matrix.of(deep_training(threads)[1], _QUICK_FEATURES if quick else N_FEATURES)
    predicts = {f"their {len(matrix.pool):,} features alone": lambda rows: np.zeros(len(rows), int)}
    for each in entrants:
        if each.peer and not each.boosts and each.device == "cpu":
            importlib.import_module(each.module)
            predicts[each.name] = each.peer(matrix.features, matrix.labels, threads, "cpu")(3)
    return [
        _row(name, ours, partial(matrix.label, predict, focal_px=FOCAL_PX), frames, repeats)
        for name, predict in predicts.items()
    ]


def table(entrants: list[Contender], has_gpu: bool, threads: int, repeats: int, quick: bool) -> str:
    rows = [["", "ms a frame", "gpuforest's", "times as fast"]]
    rows += [_plain_row(device, threads, 2 * repeats + 1) for device in ["cpu", *["cuda"] * has_gpu]]
    if HAS_AVX512:
        with patch.dict(os.environ, _AVX2_ALONE):
            rows.append(in_own_process(_plain_row, "cpu", threads, 2 * repeats + 1))
    rows += _peer_rows(entrants, threads, repeats, quick)
    model, _, _, mean_path = deep_forest(threads, "cpu")
    size = f"{len(model.grown.trees.nodes):,} nodes, mean path {mean_path:.1f}"
    return f"640×480, every pixel, 3 trees of depth 20 ({size})\n{format_table(rows)}"
