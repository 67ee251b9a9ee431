"""Planes hold what their names say, and the same bytes on every backend."""

import numpy as np
import pytest

from gpuforest.backends import open_backend
from gpuforest.backends.layout import PLANE_ZERO, Grid
from gpuforest.core.limits import FAR
from gpuforest.data.shapes import draw_shapes
from gpuforest.features.planes import plane_names, with_planes
from tests.features.scenes import FOCAL_PX, table_scene

EVERY = *plane_names(("depth", "shape", "colour", "infrared", "heat")), "shape/relief"
SHAPE = *plane_names(("shape",)), "shape/relief"


def planes_on(backend, depth, focal_px, names, **channels):
    grid = Grid(backend.put(depth), focal_px, channels={n: backend.put(each) for n, each in channels.items()})
    return backend.get(with_planes(backend, grid, names).planes)


def shape_of(depth, focal_px=FOCAL_PX):
    planes = planes_on(open_backend("cpu"), depth[None], focal_px, SHAPE)[0].astype(float) - PLANE_ZERO
    return {name.removeprefix("shape/"): plane for name, plane in zip(SHAPE, planes, strict=True)}


def noise(shape, high=FAR, dtype=np.uint16):
    return np.random.default_rng(0).integers(0, high, shape, dtype, endpoint=True)


FRAMES = {
    "a table": lambda: (table_scene(noise_mm=2, shape=(90, 121), focal_px=100)[0][None], 100.0),
    "cells of three pixels": lambda: (table_scene(70, shape=(100, 131), focal_px=400)[0][None], 400.0),
    "shapes": lambda: (draw_shapes(2, 0, 45, 67)[0], 260.0),
    "noise": lambda: (noise((2, 23, 35)), 30.0),
    "extremes": lambda: (np.array([0, 1, FAR - 1, FAR], np.uint16)[noise((1, 19, 22), 3)], 0.5),
    "a long lens": lambda: (draw_shapes(1, 0, 45, 67)[0], 1e6),
    "one pixel": lambda: (np.full((1, 1, 1), 900, np.uint16), 30.0),
    "no reading": lambda: (np.zeros((1, 5, 3), np.uint16), 30.0),
}


@pytest.mark.parametrize("backend", ["cpu", "cuda"], indirect=True)
@pytest.mark.parametrize(
    "names", [EVERY, ("depth", "shape/up_height", "colour/texture")], ids=["all", "some"]
)
@pytest.mark.parametrize("case", FRAMES)
def test_every_backend_makes_the_same_planes(backend, case, names):
    depth, focal_px = FRAMES[case]()
    images = {"colour": noise((*depth.shape, 3), 255, np.uint8), "infrared": noise((*depth.shape, 1))}
    images["heat"] = images["infrared"]
    expected = planes_on(open_backend("numpy"), depth, focal_px, names, **images)
    assert np.array_equal(planes_on(backend, depth, focal_px, names, **images), expected)
    has_reading = (depth != 0) & (depth != FAR)
    assert ((expected[:, 1:] != FAR) == has_reading[:, None]).all()
    assert expected[:, 1:].all()


@pytest.mark.parametrize("tilt_degrees", [30, 45, 58])
def test_heights_are_millimetres_above_the_table_whatever_the_tilt(tilt_degrees):
    depth, heights = table_scene(tilt_degrees, noise_mm=1.5)
    planes = shape_of(depth)
    near = (depth > 0) & (depth < 1500)
    assert np.percentile(abs(planes["plane_height"] - heights)[near], 99) < 5
    assert np.percentile(abs(planes["up_height"] - heights)[near], 99) < 20
    assert np.median(planes["up_angle"][near]) > 990
    assert abs(np.median(planes["normal_y"][near]) + 1000 * np.cos(np.radians(tilt_degrees))) < 30
    assert abs(np.median(planes["relief"][near])) <= 1


def test_planes_are_steady_when_only_the_noise_changes():
    first, second = (shape_of(table_scene(noise_mm=2, seed=seed)[0]) for seed in (0, 1))
    for name in ("plane_height", "up_height"):
        assert abs(np.median(first[name] - second[name])) <= 2


def test_a_lone_body_has_no_largest_plane():
    y, x = np.indices((240, 320))
    inside = 900 - (x - 160) ** 2 - ((y - 120) / 3) ** 2
    depth = np.where(inside > 0, 2000 - 4 * np.sqrt(abs(inside)), 0).astype(np.uint16)
    assert np.ptp(shape_of(depth)["plane_height"][depth > 0]) == 0


def test_a_picture_gives_the_same_planes_in_8_bits_16_bits_or_as_grey():
    depth = np.full((1, 20, 30), 1000, np.uint16)
    grey = noise((1, 20, 30, 1), 255, np.uint8)
    forms = grey, grey.repeat(3, axis=3), grey.astype(np.uint16) * 257
    names = plane_names(("colour",))
    first, *others = (planes_on(open_backend("cpu"), depth, 260.0, names, colour=each) for each in forms)
    assert all(np.array_equal(first, other) for other in others)
