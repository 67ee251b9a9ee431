"""Probes of stored frames give what probes of whole planes do, however little of the planes is kept."""

from dataclasses import replace

import numpy as np
import pytest

import gpuforest as gf
from gpuforest.backends import open_backend
from gpuforest.backends.layout import FEATURE, IS_VALUE, Grid, with_sources
from gpuforest.backends.reference.backend import ReferenceBackend
from gpuforest.backends.reference.probing import frame_pixels
from gpuforest.data.reading import read_store
from gpuforest.features.planes import plane_names, training_frames, with_planes

COMPACT = plane_names(("depth", "shape"))
LAYOUTS = {
    "compact": COMPACT,
    "with colour": (*COMPACT, "colour/redness", "colour/lines"),
    "all whole": ("depth", "shape/normal_x", "shape/relief", "colour/texture"),
}
# Of each frame: its size, its focal length, and the box that holds its readings.
VIEWS = [
    ((60, 80), 130, np.s_[:, :]),
    ((61, 83), 260, np.s_[5:58, 3:80]),
    ((70, 90), 400, np.s_[4:, 8:]),
    ((64, 96), 525, np.s_[7:60, :90]),
    ((50, 50), 930, np.s_[20:21, 30:31]),
    ((40, 40), 260, np.s_[:0, :0]),
]


@pytest.fixture(scope="module")
def dataset():
    rng = np.random.default_rng(0)
    depths = []
    for size, _, box in VIEWS:
        y, x = np.indices(size)
        surface = 1500 - 2 * y + x // 2 + rng.integers(3, size=size) - 200 * (abs(x - 40) + abs(y - 30) < 14)
        depths.append(np.zeros(size, np.uint16))
        depths[-1][box] = np.where((x + 3 * y) % 11 == 3, 0, surface)[box]
    colour = [rng.integers(256, size=(*each.shape, 3), dtype=np.uint8) for each in depths]
    masks = [(each > 1400).astype(np.uint8) for each in depths]
    return gf.Dataset.from_arrays(depths, masks, [view[1] for view in VIEWS], colour=colour)


@pytest.mark.parametrize("is_sorted", [False, True])
@pytest.mark.parametrize("names", LAYOUTS.values(), ids=LAYOUTS)
def test_probes_read_the_whole_planes(backend, dataset, names, is_sorted, tmp_path):
    families = "depth", "shape", "colour"
    store = read_store(dataset.using(families), 0.001, families=families)
    stored = training_frames(store, names, tmp_path if is_sorted else None)  # with room, the CPU's are whole
    assert stored.has_shape == (names != LAYOUTS["all whole"])
    frames = backend.put_frames(stored)
    rng = np.random.default_rng(1)
    plane = rng.integers(len(names), size=256)
    plane = np.sort(plane) if is_sorted else plane
    offsets = rng.integers(-32767, 32767, (256, 4), np.int16).view(FEATURE)[:, 0]
    features = with_sources(offsets, plane + IS_VALUE * (plane > 0) * rng.integers(2, size=256))
    oracle = ReferenceBackend()
    for number in range(len(store)):
        depth = store.whole_frame(number)[0]
        grid = Grid(
            depth[None], store.focal_px[number], channels={"colour": store.images["colour"][number][None]}
        )
        y, x = (each[::7] for each in np.nonzero(depth))
        whole, pixels = frame_pixels(with_planes(oracle, grid, names).stack[0], y, x, 30 * 1500)
        expected = oracle.respond(oracle.put_frames(whole), pixels, features)
        pixels["frame"] = number
        pixels["x"] -= store.corners[number, 0]
        pixels["y"] -= store.corners[number, 1]
        if len(pixels):
            found = backend.get(backend.respond(frames, backend.put(pixels), backend.put(features)))
            assert np.array_equal(found, expected)


def test_shape_takes_little_room_beside_the_depth():
    depth = np.full((1, 480, 640), 1500, np.uint16)
    store = read_store(gf.Dataset.from_arrays(depth, np.zeros(depth.shape, np.uint8), 525), 0.001)
    assert (
        training_frames(store, COMPACT, None).nbytes < 1.15 * training_frames(store, ("depth",), None).nbytes
    )


def test_planes_are_the_same_in_a_file_and_with_no_room_for_threads(dataset, tmp_path):
    families = "depth", "shape", "colour"
    found = []
    for scratch, room in (None, 2**62), (tmp_path, 1):
        store = read_store(dataset.using(families), 0.001, families=families)
        backend = open_backend("cpu", 2)
        backend.plan_memory(0, 0, None, room)
        frames = training_frames(store, plane_names(families), scratch)
        assert frames.whole().is_whole == (scratch is None)
        found.append(backend.put_frames(replace(frames, every_plane=None)).values)
    in_memory, in_file = found
    assert (in_memory.flags.owndata, in_file.flags.owndata) == (True, False)
    assert np.array_equal(in_memory[:-2], in_file[:-2])


def test_making_many_planes_shows_progress_once(dataset, monkeypatch, capsys):
    monkeypatch.setattr("gpuforest.training.training_set._MANY_MAP_VALUES", 0)
    monkeypatch.setattr("gpuforest.core.progress._SECONDS_BETWEEN_LINES", 0)
    training = replace(gf.RandomForest(device="numpy").prepare(dataset), progress=True)
    training.place_frames()
    training.place_frames()
    lines = capsys.readouterr().err.splitlines()
    assert lines[0] == f"Making planes: {1 / len(dataset):.0%}"
    assert len(lines) == len(dataset)
