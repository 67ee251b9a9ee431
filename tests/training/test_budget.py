import re
import tracemalloc

import numpy as np
import pytest

import gpuforest as gf
from gpuforest.backends import open_backend
from gpuforest.backends.cuda.backend import CudaBackend
from gpuforest.backends.frames import Frames
from gpuforest.backends.layout import FEATURE, FRAME, NODE, Tree
from gpuforest.backends.reference.probing import frame_pixels
from gpuforest.data.shapes import FOCAL_PX, draw_shapes
from gpuforest.features.matrix import frame_responses, response_matrix
from gpuforest.models.registry import CLASSIFIERS, estimator_class
from gpuforest.training import budget
from gpuforest.training.bagging import Resampling
from tests.backends.cases import UNSCORED, cramped, file_bytes

SMALL = {"pixels": 200, "n_candidates": 16, **UNSCORED}


@pytest.mark.parametrize(
    ("text", "count"), [("2GB", 2e9), (" 1.5 GiB", 1.5 * 2**30), ("500m", 5e8), ("64b", 64), (10**9, 1e9)]
)
def test_sizes(text, count):
    assert budget.parse_bytes(text) == count


@pytest.mark.parametrize("text", ["2", "-1GB", "lots", "", 1.5, True])
def test_a_size_needs_its_unit(text):
    with pytest.raises(gf.InputError, match="with its unit"):
        budget.parse_bytes(text)


@pytest.mark.parametrize(
    "make",
    [
        lambda device: gf.RandomForest(1, 12, **SMALL, device=device),
        lambda device: gf.GradientBoosting(2, 6, **SMALL, device=device),
        lambda device: gf.RandomForest(1, max_leaf_nodes=30, **SMALL, device=device),
    ],
    ids=["forest", "boosting", "limited leaves"],
)
def test_a_tree_grown_in_shards_is_the_same_tree(make, shapes, backend, request, tmp_path):
    whole = file_bytes(make("cpu").fit(shapes))
    request.getfixturevalue("small_parts")
    assert file_bytes(make(backend).fit(shapes, checkpoint=tmp_path)) == whole


def least_budget(model, data):
    with pytest.raises(gf.InputError, match="needs at least") as refusal:
        model.fit(data, memory="1MB")
    return re.search(r"at least (\d+)MB", str(refusal.value))[1]


@pytest.mark.parametrize("method", CLASSIFIERS)
def test_the_least_budget_that_is_named_will_do_and_changes_nothing(method, shapes):
    model = estimator_class(method)(pixels=150, validation_fraction=0.2)
    least = int(least_budget(model, shapes))
    with pytest.raises(gf.InputError, match="needs at least"):
        model.fit(shapes, memory=f"{least - 1}MB")
    assert file_bytes(model.fit(shapes, memory=f"{least}MB")) == file_bytes(
        estimator_class(method)(pixels=150, validation_fraction=0.2).fit(shapes)
    )


@pytest.mark.parametrize(
    "model", [gf.RandomForest(2), gf.GradientBoosting(2), gf.AdaBoost(2)], ids=lambda m: m.method
)
def test_arrays_stay_within_the_least_budget(model, shapes, monkeypatch):
    """With 32 noisy classes, so that trees are large. The program's own size is left out of both sides."""
    depth, labels = draw_shapes(150)
    noisy = (labels * 10 + np.random.default_rng(0).integers(0, 12, labels.shape)).astype(np.uint8)
    data, model.pixels, model.device = gf.Dataset.from_arrays(depth, noisy, FOCAL_PX), 4000, "cpu"
    type(model)(1, 2, device="cpu").fit(shapes, memory="1GB")  # compiles
    monkeypatch.setattr(budget, "_PROGRAM", 0)
    least = int(least_budget(model, data)) * budget.MB
    tracemalloc.start()
    try:
        model.fit(data, memory=least)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert 0.35 * least < peak < 1.2 * least


def test_the_command_prints_its_estimate(command, shapes_folder, tmp_path):
    done = command("train", shapes_folder, "-o", tmp_path / "m", "--memory", "1GB", "--trees", 1)
    assert re.search(r"Memory: about \d+ of 1,000 MB", done.err)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m", "shapes"]
    command("train", shapes_folder, "-o", tmp_path / "m", "--memory", "9MB").assert_refused("needs at least")


def test_a_budget_bounds_the_gpu_too(card, limit_card, new_cuda, monkeypatch):
    monkeypatch.setattr(budget, "_PROGRAM", 0)
    monkeypatch.setattr(budget, "_LEAST_ROOM", 1_000_000)
    monkeypatch.setattr(budget, "scoring_bytes", lambda *_: 0)
    data = gf.Dataset.from_arrays(*draw_shapes(60, 0, 120, 160), 8 * FOCAL_PX)
    peaks = []
    for memory in ("3MB", None):
        limit_card(1 << 30)
        held = card.peak_bytes
        model = gf.RandomForest(1, 3, pixels=100, n_candidates=16, device=new_cuda(block_threads=32))
        model.fit(data, memory=memory)
        peaks.append(card.peak_bytes - held)
    assert peaks[0] <= 3e6 < peaks[1]


def test_a_failed_allocation_shrinks_the_batch(limit_card, new_cuda, shapes):
    """The card gives far less than the batches were planned for."""
    limit_card(2 << 20)
    backend = cramped(new_cuda(block_threads=32), 1 << 30, 50_000)
    models = [
        gf.RandomForest(1, 3, pixels=300, n_candidates=256, screening=False, **UNSCORED, device=device).fit(
            shapes
        )
        for device in (backend, "cpu")
    ]
    assert backend.batch_bytes <= 2 << 20
    assert file_bytes(models[0]) == file_bytes(models[1])


def test_each_tree_may_take_its_own_frames(shapes):
    resampling = Resampling(gf.RandomForest(pixels=50, balanced=False).prepare(shapes), "auto", 5)
    chosen = [tuple(np.flatnonzero(resampling.frame_counts(i))) for i in range(3)]
    assert ([len(frames) for frames in chosen], len(set(chosen)), resampling.n_samples) == ([5, 5, 5], 3, 250)
    assert gf.RandomForest(2, 6, frames_per_tree=5).fit(shapes).fitted.score.by == "out-of-bag"


def test_the_kinect_preset(command, shapes_folder, tmp_path):
    flags = "--preset kinect --max-depth 3 --json"
    settings = command("train", shapes_folder, "-o", tmp_path / "m", *flags.split()).json["settings"]
    assert settings == gf.RandomForest.kinect(max_depth=3).settings | {"features": ["depth"]}
    assert settings["refine"] is False
    named = [settings[name] for name in ("n_estimators", "frames_per_tree", "pixels", "n_candidates")]
    assert named == [3, 300_000, 2000, 2000]


def test_offsets_past_32_bits(backend, tmp_path):
    """A frame that starts 2³² + 5 values into a sparse file answers as it does on its own."""
    depth, start = draw_shapes(1)[0][0], 2**32 + 5
    near, pixels = frame_pixels(depth, *np.nonzero(depth), 30_000)
    values = np.memmap(tmp_path / "sparse", np.uint16, "w+", shape=start + len(near.depth)).view(np.ndarray)
    values[start:] = near.depth
    pixels["frame"] = 1
    records = np.array([(0, 0, 0), (start, 80, 60)], FRAME)
    if isinstance(backend, CudaBackend):  # `put_frames` would upload all 8 GB
        if backend.driver.free_bytes() < 1.01 * values.nbytes:
            pytest.skip("the card is too small to hold such an offset")
        on_card = backend.xp.empty(values.shape, values.dtype)
        on_card[start:] = backend.put(near.depth)
        far = backend.put_frames(near)
        far._resident = far.whole._replace(records=backend.put(records), end_frame=2, planes=on_card)
    else:
        far = backend.put_frames(Frames(records, values, near.labels, np.zeros((2, 2)), near.cameras[[0, 0]]))
    pool = np.random.default_rng(0).integers(-30_000, 30_000, (16, 4), np.int16).view(FEATURE)[:, 0]
    expected = frame_responses(open_backend("numpy"), depth, *np.nonzero(depth), 30_000, pool)
    assert np.array_equal(response_matrix(backend, far, backend.put(pixels), pool), expected)

    stump = Tree(backend.put(np.array([(*pool[0].item(), 0, 1), (0,) * 6, (0,) * 6], NODE)), (0, 1, 3))
    leaves = backend.get(backend.find_leaves(far, backend.put(pixels), stump))
    assert np.array_equal(leaves, 1 + (expected[:, 0] > 0))
