"""On a card, a frame from the host is one CUDA graph: one launch and one wait, with the CPU's bytes."""

import gc
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest

import gpuforest as gf
from gpuforest.data.shapes import FOCAL_PX, draw_shapes

DEPTH, MASKS = draw_shapes(5, 4, 45, 67)
SHAPE = DEPTH.shape[1:]
COLOUR = np.random.default_rng(0).integers(0, 80, (*DEPTH.shape, 3), np.uint8) + 60 * MASKS[..., None]
ONE_GRAPH = {"launches": 1, "graph_launches": 1, "waits": 1, "allocations": 0}


def traffic(card):
    return {name: card.counts[name] for name in ONE_GRAPH}


def as_bytes(answer):
    parts = vars(answer).values() if hasattr(answer, "labels") else answer
    return [part.tobytes() for part in parts]


def labellers(path, backend, **options):
    return [
        gf.load(path, device).labeller(SHAPE, FOCAL_PX, rotate=0, **options) for device in (backend, "cpu")
    ]


def test_only_the_frame_and_its_labels_cross(forest_file, card, new_cuda):
    label, _ = labellers(forest_file, new_cuda())
    card.reset_counts()
    label(DEPTH[0])
    assert traffic(card) == ONE_GRAPH
    assert card.counts["uploaded_bytes"] == DEPTH[0].nbytes
    assert card.counts["downloaded_bytes"] == DEPTH[0].size
    assert card.kernels["smooth_cells"] == 4


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("__call__", {}),
        ("analyse", {}),
        ("proba", {"stride": 3}),
        ("labels_and_proba", {"min_confidence": 0.8, "mirrored": True}),
        ("__call__", {"depth_unit": "2mm", "depth_range": (0.5, 4), "cut_out": True}),
        ("analyse", {"refine": False, "stride": 2, "region": MASKS[0] > 0}),
        ("proba", {"region": MASKS[0] > 0, "trees": 2, "levels": 4}),
    ],
)
def test_each_method_and_option_is_one_graph(forest_file, card, new_cuda, method, options):
    warm_up = method.replace("__call__", "labels")
    ours, cpus = (
        getattr(each, method) for each in labellers(forest_file, new_cuda(), **options, warm_up=warm_up)
    )
    answers = []
    for frame in DEPTH[:3]:
        card.reset_counts()
        answers.append(ours(frame))
        assert traffic(card) == ONE_GRAPH
    assert list(map(as_bytes, answers)) == [as_bytes(cpus(frame)) for frame in DEPTH[:3]]


def test_a_boosted_colour_model_on_floats_is_one_graph(card, new_cuda, tmp_path):
    model = gf.GradientBoosting(3, 6, features=("depth", "shape", "colour"), device="cpu")
    model.fit(DEPTH, MASKS, focal=FOCAL_PX, colour=COLOUR).save(tmp_path / "model")
    ours, cpus = labellers(tmp_path / "model", new_cuda(), mirrored=True)
    for depth, colour in zip(DEPTH / np.float32(1000), COLOUR, strict=True):
        card.reset_counts()
        assert as_bytes(ours.analyse(depth, colour=colour)) == as_bytes(cpus.analyse(depth, colour=colour))
    assert traffic(card) == ONE_GRAPH
    assert card.kernels["box_means"] == 4


def test_a_wrong_unit_is_refused_and_the_graph_goes_on(forest_file, new_cuda):
    ours, cpus = labellers(forest_file, new_cuda())
    metres = DEPTH / np.float32(1000)
    ours(metres[0])
    ours(metres[1])
    with pytest.raises(gf.InputError, match="unit"):
        ours(metres[2] * 1000)
    assert np.array_equal(ours(metres[3]), cpus(metres[3]))


def test_cameras_may_take_turns(forest_file, card, new_cuda):
    ours, cpus = (gf.load(forest_file, device).labeller(rotate=0) for device in (new_cuda(), "cpu"))
    for depth in DEPTH[:3]:
        for focal_px, crop in ((FOCAL_PX, depth), (2 * FOCAL_PX, depth), (FOCAL_PX, depth[:30, 5:50])):
            frame = gf.Frame(crop, camera=gf.Camera(*crop.shape[::-1], focal_px))
            card.reset_counts()
            assert np.array_equal(ours(frame), cpus(frame))
    assert traffic(card) == ONE_GRAPH


def test_threads_share_a_labeller(forest_file, new_cuda):
    ours, cpus = labellers(forest_file, new_cuda())
    together = Barrier(len(DEPTH))

    def label(frame):
        together.wait()
        return ours(frame)

    with ThreadPoolExecutor(len(DEPTH)) as pool:
        for _ in range(2):
            assert np.array_equal(list(pool.map(label, DEPTH)), cpus(DEPTH))


def test_a_graphs_memory_lasts_just_as_long_as_its_labeller(forest_file, new_cuda):
    backend = new_cuda()
    model = gf.load(forest_file, backend)
    expected = model.predict(DEPTH[0], FOCAL_PX)
    pool = backend.xp.get_default_memory_pool()
    gc.collect()
    before = pool.used_bytes()
    label = model.labeller(SHAPE, FOCAL_PX)
    pool.free_all_blocks()
    other = model.labeller(SHAPE, 2 * FOCAL_PX)
    other(DEPTH[1])
    assert np.array_equal(label(DEPTH[0]), expected)
    del label, other
    assert pool.used_bytes() == before


def test_a_capture_that_fails_spoils_nothing(new_cuda):
    backend = new_cuda()
    waiting = backend.replayable(lambda array: (array[: int(array[0])],))
    doubled = backend.replayable(lambda array: (2 * array,))
    numbers = np.arange(2, 6)
    assert waiting(numbers)[0].tolist() == [2, 3]
    with pytest.raises(RuntimeError, match="captur"):
        waiting(numbers)
    for offset in range(3):
        assert np.array_equal(doubled(numbers + offset)[0], 2 * (numbers + offset))


def test_a_model_that_counts_its_pixels_takes_no_graph(shapes, card, new_cuda, tmp_path):
    gf.Cascade(gf.RandomForest(1, 4), pixels=100, device="cpu").fit(shapes).save(tmp_path / "model")
    ours, cpus = labellers(tmp_path / "model", new_cuda())
    assert np.array_equal(ours(DEPTH[0]), cpus(DEPTH[0]))
    assert card.counts["graph_launches"] == 0


def test_the_command_takes_a_graph_for_each_frame(command, forest_file, shapes_folder, card, tmp_path):
    def run(n_frames):
        for path in sorted(shapes_folder.glob("*.png"))[2 * n_frames :]:
            path.unlink()
        card.reset_counts()
        with card.visible():
            words = "label", forest_file, shapes_folder, "-o", tmp_path / str(n_frames), "--device", "cuda"
            assert command(*words, "--rotate", 0).code == 0
        return traffic(card)

    five, two = run(5), run(2)
    assert [five[name] - two[name] for name in ("launches", "graph_launches", "waits")] == [3, 3, 3]
