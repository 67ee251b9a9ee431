"""What the CUDA backend promises beyond its answers: where arrays stay, and how memory is used."""

import itertools

import numpy as np
import pytest

import gpuforest as gf
from gpuforest.backends import open_backend
from gpuforest.backends.cuda import splitter
from gpuforest.backends.cuda.backend import CudaBackend
from gpuforest.backends.cuda.sources import kernel_names
from gpuforest.backends.layout import Grid
from gpuforest.data.shapes import FOCAL_PX, draw_shapes
from gpuforest.models.labelling import runner
from tests.backends.cases import PLAIN, cramped, file_bytes, outcome, small_forest
from tests.hostcuda.driver import HostDriver, KernelFaultError

DEPTH = draw_shapes(5, seed=4)[0]


@pytest.fixture
def counted(host_kernels):
    return CudaBackend(HostDriver(host_kernels))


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
    cramped(backend, 1 << 20, 1000)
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
    assert launched == set(kernel_names())


def test_a_denormal_is_a_reading_though_the_card_flushes_them(new_cuda):
    backend = new_cuda()
    stored = np.array([[[1e-45, 1e-39, -1e-39, 0, 1.5]]], np.float32)
    depth, balance = map(backend.get, backend.convert_depth(backend.put(stored), 1000.0))
    expected_depth, expected_balance = open_backend("numpy").convert_depth(stored, 1000.0)
    assert np.array_equal(depth, expected_depth)
    assert balance.item() == expected_balance.item() == -1


def test_a_stack_on_the_device_takes_one_launch_and_no_copy(plain_file, counted):
    label = gf.load(plain_file, counted).labeller(DEPTH.shape[1:])
    depth = counted.put(DEPTH)
    counted.driver.counts.clear()
    label(depth)
    assert counted.driver.counts == {"launches": 1, "label_frames": 1}


def test_a_model_on_the_cpu_refuses_device_arrays(forest, new_cuda):
    with pytest.raises(gf.InputError, match="device='cuda'"):
        forest.predict(new_cuda().put(DEPTH))


def test_a_stack_on_the_device_keeps_to_the_working_memory(plain_forest, plain_file, new_cuda, monkeypatch):
    backend = new_cuda()
    sizes = []
    backend.batch_bytes = 1_500_000
    decide = backend.decide
    monkeypatch.setattr(backend, "decide", lambda *args: sizes.append(args[1].shape[0]) or decide(*args))
    proba = gf.load(plain_file, backend).predict_proba(backend.put(DEPTH))
    assert np.array_equal(backend.get(proba), plain_forest.predict_proba(DEPTH))
    assert sizes == [2, 2, 1]


def test_a_stack_from_the_host_goes_in_pieces(forest, forest_file, new_cuda, monkeypatch):
    monkeypatch.setattr(runner, "_PIECE_PIXELS", 2 * DEPTH[0].size)
    assert np.array_equal(gf.load(forest_file, new_cuda()).predict(DEPTH), forest.predict(DEPTH))


def test_each_piece_is_queued_before_the_last_is_waited_for(forest_file, counted, monkeypatch):
    monkeypatch.setattr(runner, "_PIECE_PIXELS", DEPTH[0].size)
    gf.load(forest_file, counted).predict(DEPTH)
    assert counted.driver.counts["overlapped"] == len(DEPTH) - 1


def traffic(model, data, backend):
    """What training asks of the card, beyond putting the frames there."""
    model.device = backend
    training = model.prepare(data)
    model.train_on(training)
    counts = backend.driver.counts
    counts["bytes_up"] -= training.store.depth.nbytes + training.store.labels.nbytes
    counts["nodes"] = model.describe()["nodes"]
    counts["waits"] = counts["downloads"] + counts["synchronisations"]
    return counts


@pytest.mark.parametrize(("screening", "most_launches"), [(False, 8), (True, 7)])
def test_a_level_takes_one_wait_however_many_nodes_it_has(shapes, host_kernels, screening, most_launches):
    def count(depth):
        model = gf.RandomForest(1, depth, pixels=600, n_candidates=20, screening=screening)
        return traffic(model, shapes, CudaBackend(HostDriver(host_kernels), 32))

    narrow = count(2) - count(1)
    wide = count(7) - count(6)
    assert wide["nodes"] >= 4 * narrow["nodes"]
    for level in (narrow, wide):
        assert 0 < level["launches"] <= most_launches
        assert (level["waits"], level["uploads"]) == (1, 0)
        assert level["bytes_down"] == 32 + (16 + 2 * 3) * level["nodes"]  # four counts, and the nodes


@pytest.mark.parametrize("kind", [gf.RandomForest, gf.GradientBoosting, gf.AdaBoost])
def test_no_traffic_grows_with_the_samples(kind, shapes, host_kernels):
    def count(pixels):
        settings = {} if kind is gf.RandomForest else {"subsample": 0.5}
        model = kind(2, 2, pixels=pixels, n_candidates=2000, n_bins=4, features="depth", **settings)
        counts = traffic(model, shapes, CudaBackend(HostDriver(host_kernels), 32))
        assert counts["nodes"] == 14
        return [counts[name] for name in ("waits", "bytes_up", "bytes_down")]

    assert count(100) == count(2000)


def test_frames_that_do_not_fit_cross_once_a_round(shapes, host_kernels):
    """The three rounds of screening and the partition, however many nodes the level has."""

    def count(depth):
        backend = cramped(CudaBackend(HostDriver(host_kernels), 32), 1 << 26, 50_000)
        return traffic(gf.RandomForest(1, depth, pixels=900, n_candidates=20), shapes, backend)["bytes_up"]

    planes_bytes = gf.RandomForest().prepare(shapes).store.planes.nbytes - 2
    assert count(2) - count(1) == pytest.approx(4 * planes_bytes, abs=1000)
    assert count(5) - count(4) == pytest.approx(4 * planes_bytes, abs=1000)


def test_a_frame_from_the_host_takes_one_launch_and_one_copy_each_way(plain_file, counted):
    label = gf.load(plain_file, counted).labeller(DEPTH.shape[1:])
    size = DEPTH[0].size
    counted.driver.counts.clear()
    label(DEPTH[0])
    copies = {"uploads": 1, "bytes_up": 2 * size, "downloads": 1, "bytes_down": size}
    assert +counted.driver.counts == {"launches": 1, "label_frames": 1, "lane_waits": 1, **copies}


def test_planes_and_refinement_add_no_copy_and_no_wait(forest_file, counted):
    label = gf.load(forest_file, counted).labeller(DEPTH.shape[1:])
    counted.driver.counts.clear()
    label(DEPTH[0])
    counts = counted.driver.counts
    assert [counts[name] for name in ("uploads", "downloads", "lane_waits", "synchronisations")] == [
        1,
        1,
        1,
        0,
    ]
    assert (counts["bytes_down"], counts["launches"]) == (DEPTH[0].size, 16)


def test_a_raw_frame_is_analysed_on_the_card_with_one_wait(plain_file, counted, monkeypatch):
    label = gf.load(plain_file, counted).labeller(DEPTH.shape[1:])
    monkeypatch.delattr(Grid, "places")  # finding them would be another wait
    counted.driver.counts.clear()
    label.analyse(DEPTH[0].astype(np.float32) / 1000)
    kernels = {"launches": 3, "convert_depth": 1, "label_frames": 1, "sum_classes": 1}
    up = {"uploads": 1, "bytes_up": 4 * DEPTH[0].size}
    down = {"downloads": 4, "bytes_down": 5 * DEPTH[0].size + 255 * 32 + 8}
    assert +counted.driver.counts == {**kernels, **up, **down, "array_operations": 2, "lane_waits": 1}


@pytest.mark.parametrize(
    ("options", "kernels"),
    [
        ({"depth_unit": "1mm"}, {"label_frames": 2}),
        ({}, {"label_frames": 2, "convert_depth": 1}),
        ({"depth_unit": "1mm", "warm_up": ["analyse", "measure"]}, {"label_frames": 2, "sum_classes": 4}),
        ({"warm_up": ()}, {}),
    ],
)
def test_only_what_is_asked_for_is_warmed_up(plain_file, counted, options, kernels):
    gf.load(plain_file, counted).labeller(DEPTH.shape[1:], **options)
    assert {name: n for name, n in counted.driver.counts.items() if name in kernel_names()} == kernels


@pytest.mark.parametrize(("memory_bytes", "is_resident"), [(8 << 20, True), (3 << 20, False)])
def test_training_keeps_within_the_free_memory(host_kernels, memory_bytes, is_resident):
    data = gf.Dataset.from_arrays(*draw_shapes(50, 0, 120, 160), 2 * FOCAL_PX)
    backend = CudaBackend(HostDriver(host_kernels, memory_bytes))
    models = [
        gf.RandomForest(1, 5, pixels=60, n_candidates=32, device=d, **PLAIN).fit(data)
        for d in (backend, "cpu")
    ]
    assert file_bytes(models[0]) == file_bytes(models[1])
    assert (backend.driver.counts["bytes_up"] < 2 * 50 * 120 * 160 * 2) == is_resident


def test_too_little_memory_is_a_clear_error(host_kernels, shapes):
    with pytest.raises(gf.DeviceError, match="lower `pixels`"):
        gf.RandomForest(device=CudaBackend(HostDriver(host_kernels, 1 << 20))).fit(shapes)


def test_the_host_stand_in_checks_limits_and_types(counted):
    driver = counted.driver
    some = counted.xp.zeros((4,), np.int64)
    with pytest.raises(KernelFaultError, match="past the limits"):
        driver.launch("draw_below", 1, 2048, 0, [])
    with pytest.raises(KernelFaultError, match="wrong type"):
        driver.launch("draw_below", 1, 32, 0, [np.uint64(0), np.int32(1), np.int32(1), some])
