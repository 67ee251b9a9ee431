"""What the CUDA backend promises beyond its answers: where arrays stay, and how memory is used."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

import gpuforest as gf
from gpuforest.backends import open_backend
from gpuforest.backends.cuda import splitter
from gpuforest.backends.cuda.sources import kernel_names
from gpuforest.body.tracking.votes import packaged_model
from gpuforest.data.shapes import FOCAL_PX, draw_shapes
from gpuforest.models.labelling import runner
from tests.backends.cases import PLAIN, UNSCORED, cramped, file_bytes, outcome, small_forest

DEPTH = draw_shapes(5, seed=4)[0]


@pytest.fixture
def counted(card, new_cuda):
    return new_cuda()


def moved(card):
    """The counts, less allocations and zeros."""
    return {name: count for name, count in card.counts.items() if count and name != "allocations"}


def own_kernels(card):
    return {name: count for name, count in card.kernels.items() if name in kernel_names()}


@pytest.mark.parametrize("convert", [lambda d: d, lambda d: d.astype(np.float32) / 1000, lambda d: d[0]])
def test_device_arrays_in_give_device_arrays_out(forest, forest_file, new_cuda, convert):
    backend = new_cuda()
    depth = convert(DEPTH)
    model = gf.load(forest_file, backend)
    for method in ("predict", "predict_proba"):
        answer = getattr(model, method)(backend.put(depth))
        assert hasattr(answer, "__cuda_array_interface__")
        assert np.array_equal(backend.get(answer), getattr(forest, method)(depth))


def test_a_small_run_of_every_kernel(new_cuda, monkeypatch):
    """Short enough for compute-sanitizer."""
    backend = new_cuda()
    launched = set()
    launch = backend.driver.launch
    monkeypatch.setattr(
        backend.driver, "launch", lambda name, *args: launched.add(name) or launch(name, *args)
    )
    for kind, case in itertools.product((gf.RandomForest, gf.GradientBoosting), ("odd sizes", "two classes")):
        assert outcome(kind(2, 3, device=backend), case) == outcome(kind(2, 3, device="numpy"), case)
    monkeypatch.setattr(splitter, "_LARGE_NODE", 200)
    cramped(backend, 1 << 16, 40_000)
    for settings in ({"max_leaf_nodes": 3, "features": "depth"}, {"screening": False}):
        models = [gf.RandomForest(1, 3, n_candidates=20, **settings, device=d) for d in (backend, "numpy")]
        assert outcome(models[0], "shapes") == outcome(models[1], "shapes")
    models = [gf.NaiveBayes(pool_size=3, device=d) for d in (backend, "numpy")]
    assert outcome(models[0], "odd sizes") == outcome(models[1], "odd sizes")
    small_forest(backend).fit(gf.Dataset.from_arrays(*draw_shapes(1, 0, 9, 11), 30)).labeller(
        (9, 11), warm_up="analyse"
    )
    grey = DEPTH[:2, :9, :11] % 251
    for device in (backend, "numpy"):
        models.append(
            gf.RandomForest(1, 3, features="colour", device=device).fit(colour=grey, masks=grey % 2)
        )
    assert np.array_equal(models[-2].predict(colour=grey), models[-1].predict(colour=grey))
    maps = {"mine": np.random.default_rng(0).normal(size=(2, 3, 4, 2))}
    for device in (backend, "numpy"):
        model = gf.RandomForest(1, 3, features="depth,mine", device=device, **UNSCORED)
        models.append(model.fit(DEPTH[:2, :9, :11], grey % 2, focal=30, planes=maps))
    assert np.array_equal(*(model.predict(DEPTH[:2, :9, :11], 30, planes=maps) for model in models[-2:]))
    person = gf.Simulator(gf.SimulatorSettings(5, 80, 60, turned_share=0)).frame(1)
    model = packaged_model(backend)
    for votes in (model.additions["votes"], replace(model.additions["votes"], unet=None)):
        model.additions["votes"] = votes
        assert len(gf.PeopleTracker(model=model)(gf.Frame(person.depth_mm, camera=person.camera))) == 1
    assert launched == set(kernel_names())


def test_a_denormal_is_a_reading_though_the_card_flushes_them(new_cuda):
    backend = new_cuda()
    stored = np.array([[[1e-45, 1e-39, -1e-39, 0, 1.5]]], np.float32)
    depth, balance = map(backend.get, backend.convert_depth(backend.put(stored), 1000.0))
    expected_depth, expected_balance = open_backend("numpy").convert_depth(stored, 1000.0)
    assert np.array_equal(depth, expected_depth)
    assert balance.item() == expected_balance.item() == -1


def test_a_stack_on_the_device_takes_one_launch_and_no_copy(plain_file, card, counted):
    label = gf.load(plain_file, counted).labeller(DEPTH.shape[1:], rotate=0)
    depth = counted.put(DEPTH)
    card.reset_counts()
    label(depth)
    assert (moved(card), card.kernels) == ({"launches": 1}, {"label_frames": 1})


def test_a_model_on_the_cpu_refuses_device_arrays(forest, new_cuda):
    with pytest.raises(gf.InputError, match="device='cuda'"):
        forest.predict(new_cuda().put(DEPTH))


def test_a_stack_on_the_device_keeps_to_the_working_memory(plain_forest, plain_file, new_cuda, monkeypatch):
    backend = new_cuda()
    sizes = []
    backend.batch_bytes = 1_500_000
    decide = backend.decide
    monkeypatch.setattr(backend, "decide", lambda *args: sizes.append(args[1].shape[0]) or decide(*args))
    proba = gf.load(plain_file, backend).labeller(rotate=0).proba(backend.put(DEPTH))
    assert np.array_equal(backend.get(proba), plain_forest.predict_proba(DEPTH))
    assert sizes == [2, 2, 1]


def test_a_stack_from_the_host_goes_in_pieces(forest, forest_file, new_cuda, monkeypatch):
    monkeypatch.setattr(runner, "_PIECE_PIXELS", 2 * DEPTH[0].size)
    assert np.array_equal(gf.load(forest_file, new_cuda()).predict(DEPTH), forest.predict(DEPTH))


def test_each_piece_is_queued_before_the_last_is_waited_for(forest_file, card, counted, monkeypatch):
    monkeypatch.setattr(runner, "_PIECE_PIXELS", DEPTH[0].size)
    labeller = gf.load(forest_file, counted).labeller(DEPTH.shape[1:], rotate=0)
    card.reset_counts()
    n_queued = []
    monkeypatch.setattr(card, "after_wait", lambda: n_queued.append(card.counts["downloads"]))
    labeller(DEPTH)
    assert n_queued == [2, 3, 4, 5, 5]


@pytest.fixture
def traffic(card, new_cuda, shapes):
    """What training asks of the card, beyond putting the frames there."""

    def count(model, chunk_bytes=None):
        model.set_params(device=new_cuda(block_threads=32), **UNSCORED)
        if chunk_bytes:
            cramped(model.device, 1 << 26, chunk_bytes)
        training = model.prepare(shapes)
        card.reset_counts()
        model.train_on(training)
        counts = card.counts.copy()
        counts["uploaded_bytes"] -= training.store.depth.nbytes + training.store.labels.nbytes
        counts["own_launches"] = sum(own_kernels(card).values())
        counts["nodes"] = model.describe()["nodes"]
        return counts

    return count


@pytest.mark.parametrize(("screening", "most_launches"), [(False, 8), (True, 5)])
def test_a_level_takes_one_wait_however_many_nodes_it_has(traffic, screening, most_launches):
    def count(depth):
        return traffic(gf.RandomForest(1, depth, pixels=600, n_candidates=20, screening=screening))

    narrow = count(2) - count(1)
    wide = count(7) - count(6)
    assert wide["nodes"] >= 4 * narrow["nodes"]
    for level in (narrow, wide):
        assert 0 < level["own_launches"] <= most_launches
        assert (level["waits"], level["uploads"]) == (1, 0)
        assert level["downloaded_bytes"] == 16 + (16 + 2 * 3) * level["nodes"]  # four counts, and the nodes


@pytest.mark.parametrize("kind", [gf.RandomForest, gf.GradientBoosting, gf.AdaBoost])
def test_no_traffic_grows_with_the_samples(kind, traffic):
    def count(pixels):
        settings = {} if kind is gf.RandomForest else {"subsample": 0.5}
        counts = traffic(kind(2, 2, pixels=pixels, n_candidates=2000, n_bins=4, features="depth", **settings))
        assert counts["nodes"] == 14
        return [counts[name] for name in ("waits", "uploaded_bytes", "downloaded_bytes")]

    assert count(100) == count(2000)


def test_frames_that_do_not_fit_cross_once_a_level(shapes, traffic):
    """One pass serves every round of screening and the split, however many nodes the level has."""

    def count(depth):
        return traffic(gf.RandomForest(1, depth, pixels=900, n_candidates=20), 50_000)["uploaded_bytes"]

    depth_bytes = gf.RandomForest().prepare(shapes).store.depth.nbytes - 2
    assert count(2) - count(1) == pytest.approx(depth_bytes, abs=1000)
    assert count(5) - count(4) == pytest.approx(depth_bytes, abs=1000)


@pytest.mark.parametrize(
    ("options", "kernels"),
    [
        ({"depth_unit": "1mm"}, {"label_frames": 2}),
        ({}, {"label_frames": 2, "convert_depth": 1}),
        ({"depth_unit": "1mm", "warm_up": ["analyse", "measure"]}, {"label_frames": 2, "sum_classes": 4}),
        ({"warm_up": ()}, {}),
    ],
)
def test_only_what_is_asked_for_is_warmed_up(plain_file, card, counted, options, kernels):
    gf.load(plain_file, counted).labeller(DEPTH.shape[1:], rotate=0, **options)
    assert own_kernels(card) == kernels


@pytest.mark.parametrize(("memory_bytes", "is_resident"), [(8 << 20, True), (3 << 20, False)])
def test_training_keeps_within_the_free_memory(card, limit_card, counted, memory_bytes, is_resident):
    data = gf.Dataset.from_arrays(*draw_shapes(50, 0, 120, 160), 2 * FOCAL_PX)
    limit_card(memory_bytes)
    models = [
        gf.RandomForest(1, 5, pixels=60, n_candidates=32, device=d, **PLAIN).fit(data)
        for d in (counted, "cpu")
    ]
    assert file_bytes(models[0]) == file_bytes(models[1])
    assert (card.counts["uploaded_bytes"] < 2 * 50 * 120 * 160 * 2) == is_resident


def test_too_little_memory_is_a_clear_error(limit_card, counted, shapes):
    limit_card(1 << 20)
    with pytest.raises(gf.DeviceError, match="lower `pixels`"):
        gf.RandomForest(device=counted).fit(shapes)
