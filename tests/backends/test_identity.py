"""The same data, settings and seed give the same bytes on every backend. Every method and kernel is here."""

import os
import shutil
import subprocess
import sys
from functools import cache

import numpy as np
import pytest

import gpuforest as gf
from emulator import CardFault
from gpuforest.backends import open_backend
from gpuforest.backends.cuda import sources
from gpuforest.backends.cuda.sources import KERNEL_FOLDER
from gpuforest.data.shapes import draw_shapes
from gpuforest.models.registry import CLASSIFIERS
from tests.backends.cases import CASES, FOCAL_PX, cramped, file_bytes, outcome, small_forest

pytestmark = pytest.mark.filterwarnings("ignore::gpuforest.InputWarning")

FEW = {"n_candidates": 20}
MODELS = {
    "forest": small_forest,
    "gini": lambda device: gf.RandomForest(1, 6, criterion="gini", balanced=True, **FEW, device=device),
    "unscreened": lambda device: gf.RandomForest(
        1, 4, screening=False, n_bins=128, min_samples_leaf=9, max_leaf_nodes=9, **FEW, device=device
    ),
    "pooled": lambda device: gf.RandomForest(1, 5, pool_size=90, bootstrap="pixels", device=device),
    "bagging": lambda device: gf.Bagging(2, 4, pool_size=37, device=device),
    "extra-trees": lambda device: gf.ExtraTrees(2, 5, **FEW, device=device),
    "adaboost": lambda device: gf.AdaBoost(4, 2, subsample=0.5, **FEW, device=device),
    "gradient-boosting": lambda device: gf.GradientBoosting(4, 3, subsample=0.5, **FEW, device=device),
    "cascade": lambda device: gf.Cascade(
        gf.RandomForest(1, 4, **FEW), first_depth=1, pixels=99, device=device
    ),
    "naive-bayes": lambda device: gf.NaiveBayes(pool_size=7, device=device),
    "knn": lambda device: gf.NearestNeighbours(pool_size=5, device=device),
}


@cache
def expected(method, case):
    return outcome(MODELS[method]("numpy"), case)


@pytest.fixture
def other(request, new_cuda):
    return {
        "cpu, 1 thread": lambda: open_backend("cpu", 1),
        "cpu, 2 threads": lambda: open_backend("cpu", 2),
        "cpu, small batches": lambda: cramped(open_backend("cpu", 2), 1 << 13),
        "cpu, larger batches": lambda: cramped(open_backend("cpu", 3), 1 << 16),
        "numpy, small batches": lambda: cramped(open_backend("numpy"), 1 << 13),
        "cuda": new_cuda,
        "cuda, chunks and small blocks": lambda: cramped(new_cuda(block_threads=32), 1 << 16, 4000),
    }[request.param]()


EVERY = [
    "cpu, 1 thread",
    "cpu, 2 threads",
    "cpu, small batches",
    "cpu, larger batches",
    "numpy, small batches",
    "cuda",
    "cuda, chunks and small blocks",
]


@pytest.mark.parametrize("other", EVERY, indirect=True)
@pytest.mark.parametrize("case", CASES)
def test_forests(case, other):
    assert outcome(small_forest(other), case) == expected("forest", case)


@pytest.mark.parametrize("other", ["cpu, 1 thread", "cpu, larger batches", "cuda"], indirect=True)
@pytest.mark.parametrize("case", ["shapes", "two classes"])
@pytest.mark.parametrize("method", list(MODELS)[1:])
def test_methods(method, case, other):
    assert outcome(MODELS[method](other), case) == expected(method, case)


@pytest.mark.parametrize("other", ["cpu, 2 threads", "cuda"], indirect=True)
@pytest.mark.parametrize("case", ["1x1", "no valid pixel", "one class", "200 classes", "depths 1 and 65534"])
@pytest.mark.parametrize("method", ["adaboost", "gradient-boosting", "cascade", "naive-bayes", "knn"])
def test_methods_at_the_edges(method, case, other):
    assert outcome(MODELS[method](other), case) == expected(method, case)


LARGE = {
    "all three rounds": lambda device: gf.RandomForest(1, 4, n_candidates=150, device=device),
    "gradients in all three rounds": lambda device: gf.GradientBoosting(2, 3, n_candidates=70, device=device),
    "unscreened": lambda device: gf.RandomForest(1, 3, screening=False, n_bins=52, **FEW, device=device),
    "unscreened gradients": lambda device: gf.GradientBoosting(2, 2, screening=False, **FEW, device=device),
    "limited leaves": lambda device: gf.RandomForest(1, 9, max_leaf_nodes=100, n_candidates=8, device=device),
}


def large_model(name, device):
    """Nodes of over 8,192 samples take every round of screening, or are shared out among a GPU's blocks."""
    depth, labels = draw_shapes(12, 0, 45, 60)
    data = gf.Dataset.from_arrays(depth, labels // 2 if "gradients" in name else labels, 60)
    return file_bytes(LARGE[name](device).fit(data))


@cache
def expected_large(name):
    return large_model(name, "numpy")


@pytest.mark.parametrize("other", [*EVERY[1:4], *EVERY[5:]], indirect=True)
@pytest.mark.parametrize("name", LARGE)
def test_large_nodes(name, other):
    assert large_model(name, other) == expected_large(name)


def test_no_method_is_left_out():
    assert set(CLASSIFIERS) <= set(MODELS)


@pytest.mark.parametrize("other", ["cpu, 2 threads", "cuda"], indirect=True)
@pytest.mark.parametrize("method", ["forest", "adaboost", "gradient-boosting"])
def test_weights_and_augmentation(method, other):
    fitting = {"sample_weight": [0, 1, 5, 0.01, 300, 2], "augment": gf.Augmentation(copies=1)}
    models = MODELS[method](other), MODELS[method]("numpy")
    assert outcome(models[0], "two classes", **fitting) == outcome(models[1], "two classes", **fitting)


@pytest.mark.parametrize("other", ["cpu, larger batches", "cuda"], indirect=True)
@pytest.mark.parametrize("kind", [gf.BaggedRegressor, gf.BoostedRegressor])
@pytest.mark.parametrize("settings", [{"max_depth": 3}, {"max_depth": 1, "leaves": "linear"}])
def test_regression(kind, settings, other):
    depth, labels = draw_shapes(6, 0, 21, 27)
    models = [
        kind(3, **settings, **FEW, device=d).fit(depth, 1.5 * labels, FOCAL_PX) for d in (other, "numpy")
    ]
    assert file_bytes(models[0]) == file_bytes(models[1])
    assert models[0].predict(depth).tobytes() == models[1].predict(depth).tobytes()


@pytest.mark.parametrize("other", ["cpu, 2 threads", "cuda"], indirect=True)
@pytest.mark.parametrize("by", ["average", "vote", "stacking", "bayesian"])
def test_combinations(by, other):
    taught, held = (gf.Dataset.from_arrays(*draw_shapes(3, seed, 21, 27), FOCAL_PX) for seed in (0, 1))

    def result(device):
        members = [MODELS[name](device).fit(taught) for name in ("gini", "naive-bayes", "knn")]
        members.append(gf.RandomForest(1, 2, resolution="4mm", **FEW, device=device).fit(taught))
        model = gf.combine(members, by, held if by in ("stacking", "bayesian") else None)
        return file_bytes(model), model.predict_proba(draw_shapes(2, 2, 21, 27)[0]).tobytes()

    assert result(other) == result("numpy")


def test_groups_that_fill_many_vectors(forest_file, backend):
    depth = draw_shapes(1, 5, 201, 267)[0]
    reference = gf.load(forest_file, "numpy").predict(depth)
    assert np.array_equal(gf.load(forest_file, backend).predict(depth), reference)


def test_the_other_vector_width():
    """Both widths are portable code, so one processor can run the width that it would not choose."""
    from gpuforest.backends.cpu.compiling import LANES

    script = """
from tests.backends.cases import *
for case in CASES:
    assert outcome(small_forest("cpu"), case) == outcome(small_forest("numpy"), case), case
print(small_forest("cpu").backend.description)
"""
    settings = os.environ | {"GPUFOREST_LANES": str(24 - LANES)}
    done = subprocess.run(
        [sys.executable, "-c", script], env=settings, cwd=KERNEL_FOLDER.parent, capture_output=True, text=True
    )
    assert f"{24 - LANES} lanes" in done.stdout, done.stderr


@pytest.mark.parametrize(
    ("file", "right", "wrong"),
    [
        ("probe.cuh", "offset * radius + half", "offset * radius"),
        ("histograms.cuh", "values[k] > cells[k]", "values[k] >= cells[k]"),
        ("label_frames.cu", "votes(output) > best", "votes(output) < best"),
        ("sum_gradients.cu", "hessian * weight", "hessian * weight * 2"),
    ],
)
def test_a_broken_kernel_gives_another_answer(file, right, wrong, break_kernel):
    broken = break_kernel(file, right, wrong)
    assert outcome(MODELS["gradient-boosting"](broken), "shapes") != expected("gradient-boosting", "shapes")


@pytest.mark.parametrize(
    ("file", "right", "wrong", "fault"),
    [
        ("add_at.cu", "row >= n_rows", "row > n_rows", "add_at: a read out of bounds"),
        ("splitting.cuh", "end_run);\n            __syncthreads();", "end_run);", "a race"),
    ],
)
def test_a_fault_in_a_kernel_is_caught(file, right, wrong, fault, break_kernel):
    with pytest.raises(CardFault, match=fault):
        outcome(small_forest(break_kernel(file, right, wrong)), "shapes")


@pytest.fixture
def break_kernel(card, new_cuda, tmp_path, monkeypatch):
    def broken(file, right, wrong):
        kernels = shutil.copytree(KERNEL_FOLDER, tmp_path / "kernels")
        text = (kernels / file).read_text()
        assert right in text
        (kernels / file).write_text(text.replace(right, wrong))
        monkeypatch.setattr(sources, "KERNEL_FOLDER", kernels)
        return new_cuda()

    return broken
