"""What training asks of a card: bytes over the bus, room, passes, launches and instructions."""

import logging
from dataclasses import fields, replace

import numpy as np
import pytest

import gpuforest as gf
from gpuforest.backends.cuda import splitter, workspace
from gpuforest.backends.cuda.room import FrameRoom, Sizes
from gpuforest.backends.cuda.sources import kernel_names
from gpuforest.backends.cuda.tables import plan_level
from gpuforest.backends.levels import EVERY_ROW, OPEN_NODE, Round
from gpuforest.backends.reference import screening
from gpuforest.data.shapes import FOCAL_PX, draw_shapes
from gpuforest.features.planes import training_frames
from gpuforest.models import estimator
from gpuforest.training import training_set
from tests.backends.cases import UNSCORED, cramped, file_bytes

ROUNDS = Round(128, 128, 8), Round(32, 512, 16), Round(16, 4096, 32)


@pytest.fixture(scope="module")
def people():
    frames = map(gf.Simulator().frame, range(12))
    return gf.Dataset.from_arrays(*zip(*((f.depth_mm, f.parts, f.focal_px) for f in frames), strict=True))


@pytest.fixture(scope="module")
def wide_frames():
    """1.2 MB of depth, and 7 MB of planes."""
    return gf.Dataset.from_arrays(*draw_shapes(30, 0, 120, 160), 8 * FOCAL_PX)


def stored(model, data):
    training = replace(model, device="cpu").prepare(data)
    return training_frames(training.store, training.scales.planes, None)


def raw_bytes(model, data):
    sizes = Sizes.of(stored(model, data))
    return int(sizes.raw.sum() + sizes.labels.sum())


def assert_as_on_the_cpu(model, data):
    assert file_bytes(model) == file_bytes(replace(model, device="cpu").fit(data))


@pytest.mark.parametrize("free_bytes", [1 << 30, 5 << 20], ids=["planes fit", "only raw frames fit"])
def test_frames_that_fit_cross_once(card, limit_card, new_cuda, wide_frames, free_bytes):
    limit_card(free_bytes)
    model = gf.RandomForest(2, 2, pixels=40, n_candidates=16, **UNSCORED, device=new_cuda(block_threads=32))
    model.fit(wide_frames)
    assert 1 <= card.counts["uploaded_bytes"] / raw_bytes(model, wide_frames) <= 1.25
    assert_as_on_the_cpu(model, wide_frames)


@pytest.mark.parametrize("chunk_bytes", [None, 600_000])
def test_colour_crosses_as_the_camera_gave_it(card, new_cuda, chunk_bytes):
    """The frames differ in size, camera and the type of their colour, so a chunk holds several stacks."""
    rng = np.random.default_rng(0)
    sizes = [(45, 61)] * 3 + [(37, 53)] * 3
    depth, masks = (
        [frame[:h, :w] for frame, (h, w) in zip(stack, sizes, strict=True)] for stack in draw_shapes(6)
    )
    types = [np.uint8] * 4 + [np.uint16] * 2
    colour = [rng.integers(256, size=(*size, 3)).astype(t) for size, t in zip(sizes, types, strict=True)]
    data = gf.Dataset.from_arrays(depth, masks, [260, 260, 300, 300, 300, 300], colour=colour)
    backend = cramped(new_cuda(block_threads=32), 1 << 20, chunk_bytes)
    model = gf.RandomForest(1, 2, features="depth,shape,colour", pixels=50, n_candidates=40, device=backend)
    list(backend.put_frames(stored(model, data)).with_labels())
    card.synchronize()
    assert card.counts["uploaded_bytes"] == pytest.approx(raw_bytes(model, data), abs=1000)
    assert_as_on_the_cpu(model.fit(data), data)


def test_only_the_frames_with_no_room_cross_again(card, limit_card, new_cuda, wide_frames):
    def uploaded(depth):
        limit_card(2_100_000)
        model = gf.RandomForest(
            1,
            depth,
            pixels=40,
            n_candidates=16,
            features="depth",
            bootstrap="none",
            **UNSCORED,
            device=new_cuda(),
        )
        model.fit(wide_frames)
        assert_as_on_the_cpu(model, wide_frames)
        return card.counts["uploaded_bytes"]

    a_level = (uploaded(4) - uploaded(2)) / 2
    assert 0.05 < a_level / stored(gf.RandomForest(), wide_frames).depth.nbytes < 0.5


def test_frames_make_way_when_an_allocation_fails(card, limit_card, new_cuda, wide_frames):
    limit_card(5 << 20)
    backend = new_cuda()
    backend.plan_memory(0, 0, None, 0)
    frames = backend.put_frames(stored(gf.RandomForest(), wide_frames))
    room_bytes = frames.make_room(1000, 0)
    list(frames.with_labels())
    held_bytes = backend.xp.get_default_memory_pool().used_bytes()
    assert frames.make_room(1000, room_bytes // 2) == room_bytes // 2
    assert held_bytes - backend.xp.get_default_memory_pool().used_bytes() > 1_000_000


def test_a_million_people_stay_on_80_gb(people):
    some = Sizes.of(stored(gf.RandomForest(), people))
    sizes = Sizes(*(np.resize(getattr(some, each.name), 10**6) for each in fields(some)))
    n_samples = 320 * 10**6
    room = FrameRoom.of(sizes, 78 * 10**9 - 50 * n_samples).for_table(sizes, 256 * n_samples)
    assert (room.keeps_labels, room.raw_bytes) == (True, sizes.raw.sum())
    assert room.batch_bytes > 4 * 10**9


@pytest.mark.parametrize(
    ("n_nodes", "n_samples", "room_bytes", "n_tables", "n_passes"),
    [
        (100, 100_000, 256 * 10**7, 1, 1),
        (100, 100_000, 256 * 10**6, 1, 2),
        (100, 100_000, 2 * 10**7, 3, 4),
        (100_000, 100, 256 * 10**7 // 3 + 25_600, 1, 3),
    ],
)
def test_a_level_takes_the_fewest_passes_that_its_room_allows(
    n_nodes, n_samples, room_bytes, n_tables, n_passes
):
    nodes = np.zeros(n_nodes, OPEN_NODE)
    nodes["n_samples"], nodes["n_runs"] = n_samples, 5
    plan = plan_level(nodes, ROUNDS, EVERY_ROW, room_bytes)
    assert (len(plan.tables), plan.n_passes) == (n_tables, n_passes)
    assert plan.n_bytes <= room_bytes


@pytest.mark.parametrize(("batch_bytes", "n_tables"), [(700_000, 1), (300_000, 2)])
def test_tables_of_only_some_samples_give_the_same_tree(new_cuda, shapes, monkeypatch, batch_bytes, n_tables):
    plans = []
    monkeypatch.setattr(splitter, "plan_level", lambda *args: plans.append(plan_level(*args)) or plans[-1])
    backend = cramped(new_cuda(), batch_bytes, 100_000)
    model = gf.RandomForest(1, 2, pixels=2000, n_candidates=40, features="depth", device=backend).fit(shapes)
    assert (len(plans[0].tables), plans[0].has_every_sample) == (n_tables, False)
    assert_as_on_the_cpu(model, shapes)


def test_a_tree_takes_one_workspace_and_no_fills(card, new_cuda, shapes, monkeypatch):
    def count(depth):
        backend = new_cuda()
        made = []
        empty = backend.xp.empty
        with monkeypatch.context() as patched:
            patched.setattr(backend.xp, "empty", lambda *a, **k: made.append(a) or empty(*a, **k))
            card.reset_counts()
            gf.RandomForest(1, depth, pixels=300, n_candidates=16, features="depth", device=backend).fit(
                shapes
            )
        card.synchronize()
        launches = sum(card.kernels[name] for name in kernel_names())
        return np.array([len(made), card.counts["fills"], launches, card.counts["waits"]])

    assert (count(9) - count(5)).tolist() == [0, 0, 4 * 5, 4]


def test_a_tree_may_outgrow_its_workspace(new_cuda, monkeypatch):
    """Labels that are noise give a leaf for nearly every sample."""
    monkeypatch.setattr(workspace, "_SMALL_ARRAYS", 0)
    rng = np.random.default_rng(0)
    depth = rng.integers(500, 900, (2, 20, 25), np.uint16)
    data = gf.Dataset.from_arrays(depth, rng.integers(40, size=depth.shape), 30)
    model = gf.RandomForest(1, n_candidates=8, features="depth", device=new_cuda(block_threads=32))
    assert_as_on_the_cpu(model.fit(data), data)


def test_a_response_takes_at_most_150_instructions(card, new_cuda, people, monkeypatch):
    """The oracle counts the responses."""
    model = gf.RandomForest(1, 10, pixels=1000, n_candidates=128, features="depth", device=new_cuda())
    model.fit(people)
    card.synchronize()
    n_responses = []
    score = screening._score

    def counting(search, rows, features, *args):
        n_responses.append(len(rows.samples) * features.shape[1])
        return score(search, rows, features, *args)

    monkeypatch.setattr(screening, "_score", counting)
    assert file_bytes(replace(model, device="numpy").fit(people)) == file_bytes(model)
    assert 40 < card.instructions["split_nodes"] / sum(n_responses) <= 150


@pytest.fixture
def reads(monkeypatch):
    """How often the frames have been read."""
    calls = []
    read_store = training_set.read_store
    monkeypatch.setattr(training_set, "read_store", lambda *args: calls.append(1) or read_store(*args))
    return calls


@pytest.mark.parametrize("kind", [gf.RandomForest, gf.GradientBoosting, gf.AdaBoost, gf.Cascade])
def test_a_card_that_is_too_small_is_refused_before_reading(card, limit_card, shapes, reads, kind):
    with card.visible():
        limit_card(1 << 20)
        with pytest.raises(gf.DeviceError, match=r"has [01] MB to use.*lower `pixels`"):
            kind(device="cuda").fit(shapes)
    assert not reads


@pytest.mark.parametrize("is_foreseen", [True, False])
def test_auto_takes_the_cpu_if_the_card_is_too_small(
    card, limit_card, shapes, reads, caplog, monkeypatch, is_foreseen
):
    if not is_foreseen:
        monkeypatch.setattr(estimator, "check_room", lambda *_: None)
    model = gf.RandomForest(1, 2, n_candidates=16, features="depth")
    with card.visible(), caplog.at_level(logging.INFO, "gpuforest"):
        limit_card(1 << 20)
        model.fit(shapes)
        assert (model.backend.name, len(reads), card.counts["uploaded_bytes"]) == ("cpu", 1, 0)
        assert "Training on the CPU, as the GPU has" in caplog.text
        on_the_cpu = file_bytes(model)
        limit_card(1 << 30)
        assert (model.fit(shapes).backend.name, file_bytes(model)) == ("cuda", on_the_cpu)


def test_sparse_labels_fit_a_card_that_full_masks_would_not(card, limit_card, new_cuda):
    depth, masks = draw_shapes(6)
    masks[:, 2:] = 255
    masks[:, 1] = 1
    limit_card(2 << 20)
    data = gf.Dataset.from_arrays(depth, masks, FOCAL_PX)
    assert_as_on_the_cpu(gf.RandomForest(1, 2, features="depth", device=new_cuda()).fit(data), data)
