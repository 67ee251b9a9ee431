import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest

import gpuforest as gf
from gpuforest import backends
from gpuforest.backends.cpu import scans as compiled_scans
from gpuforest.backends.reference import scans
from gpuforest.core.limits import FAR, NO_LABEL
from gpuforest.data.reading import read_store
from gpuforest.data.store.frames import FrameStore, lay_out
from gpuforest.data.store.spool import FileSpool, MemorySpool


def random_frame(seed):
    """Depth and a mask of any small size, from empty through a few specks to full."""
    random = np.random.default_rng(seed)
    shape = tuple(random.choice([1, 2, 3, 17, 70], 2))
    depth = random.choice(np.array([1, 256, 900, 2500, FAR - 1, FAR], np.uint16), shape)
    depth[random.random(shape) >= random.choice([0, 0.01, 0.5, 1])] = 0
    mask = random.choice(random.integers(0, 256, random.choice([1, 2, 600])), shape).astype(np.uint8)
    return depth, mask


def assert_twins_agree(name, *arguments):
    plain, compiled = (getattr(module, name)(*arguments) for module in (scans, compiled_scans))
    for expected, found in zip(plain, compiled, strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("step", [1, -1], ids=["contiguous", "mirrored"])
def test_the_twins_agree_on_frames(step):
    for seed in range(200):
        stored, mask = (array[:, ::step] for array in random_frame(seed))
        depth, has_depth = scans.find_readings(stored)
        assert_twins_agree("find_readings", stored)
        assert_twins_agree("index_values", mask, has_depth)
        assert_twins_agree("find_solid", mask, has_depth)
        assert_twins_agree("crop", depth, mask)


def test_the_twins_agree_on_stores_both_sound_and_damaged():
    boxes = [scans.crop(*random_frame(seed))[1:3] for seed in range(100)]
    frames, n_values = lay_out(np.array([depth.shape for depth, _ in boxes]) - 1)
    depth, labels = (np.concatenate([box[i].ravel() for box in boxes]) for i in range(2))
    random = np.random.default_rng(0)
    tables = random.integers(0, 256, (len(frames), 256), np.uint8)
    twin_labels = labels.copy()
    scans.renumber(frames, depth, labels, tables)
    compiled_scans.renumber(frames, depth, twin_labels, tables)
    np.testing.assert_array_equal(twin_labels, labels)
    assert (labels[depth == FAR] == NO_LABEL).all()
    assert scans.count_labels(frames, depth, labels)[2].all()
    assert_twins_agree("count_labels", frames, depth, labels)

    depth[random.integers(0, n_values, 30)] = 0
    depth[random.integers(0, n_values, 300)] = 5
    labels[random.integers(0, n_values, 300)] = 1
    assert not scans.count_labels(frames, depth, labels)[2].all()
    assert_twins_agree("count_labels", frames, depth, labels)


def many_frames():
    frames = [random_frame(seed) for seed in range(210)]
    return gf.Dataset.from_arrays([depth for depth, _ in frames], [mask % 7 for _, mask in frames], 80)


@pytest.mark.parametrize("is_spooled", [False, True])
def test_a_store_is_the_same_however_it_is_read(monkeypatch, tmp_path, is_spooled):
    data = many_frames()
    assert backends.reading_backend(len(data)).scans is compiled_scans
    quick = read_store(data, 0.001, threads=3, scratch=tmp_path if is_spooled else None)
    monkeypatch.setattr(backends, "_FEWEST_FRAMES_TO_COMPILE", 1000)
    assert backends.reading_backend(len(data)).scans is scans
    plain = read_store(data, 0.001, threads=1)
    assert quick.classes == plain.classes
    for field in fields(FrameStore):
        if isinstance(expected := getattr(plain, field.name), np.ndarray):
            np.testing.assert_array_equal(getattr(quick, field.name), expected, strict=True)


def test_medians_and_counts_are_those_of_the_readings():
    frames = [random_frame(seed) for seed in range(210)]
    store = read_store(many_frames(), 0.001)
    for i, (depth, mask) in enumerate(frames):
        has_depth = (depth != 0) & (depth != FAR)
        readings = depth[has_depth]
        assert store.n_valid[i] == len(readings)
        assert store.class_counts[i].tolist() == np.bincount(mask[has_depth] % 7, minlength=7).tolist()
        if len(readings) < 4096:
            assert store.median_depth[i] == (np.median(readings) if len(readings) else 0)


def test_many_frames_are_read_without_numba():
    script = (
        "import sys; sys.modules['numba'] = None\n"
        "from gpuforest.data.dataset import Dataset\n"
        "from gpuforest.data.shapes import draw_shapes\n"
        "from gpuforest.data.reading import read_store\n"
        "print(len(read_store(Dataset.from_arrays(*draw_shapes(210, 0, 6, 8), 8), 0.001)))"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=Path(__file__).parents[2], capture_output=True, text=True
    )
    assert done.stdout == "210\n", done.stderr


@pytest.mark.parametrize("n_foreseen", [1, 40, 10**6])
def test_a_spool_keeps_pieces_that_outgrow_its_guess(tmp_path, n_foreseen):
    pieces = [np.full((size, size), size, np.uint16) for size in range(1, 41)]
    for spool in (MemorySpool(np.uint16, n_foreseen), FileSpool(np.uint16, tmp_path)):
        for piece in pieces:
            spool.append(piece)
        np.testing.assert_array_equal(spool.finish(), np.concatenate(pieces, axis=None), strict=True)
