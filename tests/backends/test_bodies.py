"""The operations that find people, on each backend against the NumPy oracle."""

import numpy as np
import pytest

from gpuforest.backends import bodies, open_backend, unet
from gpuforest.backends.bodies import Sampling
from gpuforest.body.tracking.votes import Voter
from gpuforest.core.camera import Camera

ORACLE = open_backend("numpy").bodies
FOCAL_PX = 40.0


def run(backend, operation, *args):
    on_device = [backend.put(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
    return getattr(backend.bodies, operation)(*on_device)


@pytest.fixture
def scene():
    """A rough slope with a step and holes in it, in two zones and a strip of none."""
    rng = np.random.default_rng(0)
    rows, columns = np.indices((37, 45))
    depth = 1500 + 9 * rows + 400 * (columns > 30) + rng.integers(0, 40, rows.shape)
    depth *= rng.random(rows.shape) > 0.1
    return depth.astype(np.uint16), (np.digitize(rows + columns // 4, (3, 25))).astype(np.uint16)


def test_values_spread_along_a_surface_but_not_over_an_edge(backend):
    depth = np.array([[1000] * 6 + [2000] * 2 + [0, 2000]], np.uint16)
    seeds = np.array([[1, 0, 0, 0, 0, 0, 0, 2, 9, 0]], np.uint16)
    spread = run(backend, "spread_on_surfaces", seeds, depth, np.ones_like(seeds), 100.0, 0.035)
    assert backend.get(spread).tolist() == [[1, 1, 1, 1, 0, 0, 2, 2, 0, 0]]
    depth = np.array([[1000, 1000, 1000, 2000, 2000, 0]], np.uint16)
    enlarged = run(backend, "enlarge_on_surfaces", np.array([[1, 1, 2]], np.uint16), depth, 2)
    assert backend.get(enlarged).tolist() == [[1, 1, 1, 2, 2, 0]]


def test_surfaces_give_the_oracles_bytes(backend, scene):
    depth, zones = scene
    rng = np.random.default_rng(1)
    seeds = (rng.integers(1, 65536, depth.shape) * (rng.random(depth.shape) < 0.02)).astype(np.uint16)
    for operation, *args in (
        ("average_on_surfaces", rng.random(depth.shape, np.float32), depth, FOCAL_PX),
        ("spread_on_surfaces", seeds, depth, zones, FOCAL_PX, 0.25),
        ("enlarge_on_surfaces", zones[::3, ::3].copy(), depth, 3),
    ):
        expected = getattr(ORACLE, operation)(*args)
        assert 0.2 < (expected > 0).mean() < 0.95
        assert np.array_equal(backend.get(run(backend, operation, *args)), expected), operation


@pytest.mark.parametrize("most", [40, 900])
def test_samples_stand_for_their_zones_area(backend, scene, most):
    depth, zones = scene
    how = Sampling(2, (2 / FOCAL_PX / 1000) ** 2, 0.11, most)
    expected = ORACLE.sample_zones(depth, zones, 2, how)
    samples = run(backend, "sample_zones", depth, zones, 2, how)
    assert np.array_equal(backend.get(samples.counts), expected.counts)
    for zone, count in enumerate(expected.counts):
        places, areas_m2 = (backend.get(each)[zone, :count] for each in (samples.places, samples.areas_m2))
        assert np.array_equal(places, expected.places[zone, :count])
        assert np.array_equal(areas_m2, expected.areas_m2[zone, :count])
        assert (zones.take(places) == zone + 1).all()
        assert areas_m2.sum() == pytest.approx(
            np.square(depth[zones == zone + 1] / FOCAL_PX / 1000).sum(), 0.2
        )


def test_mean_shift_finds_the_densest_votes_and_not_their_mean(backend):
    rng = np.random.default_rng(2)
    table = np.zeros((2, 2, bodies.VOTE_FIELDS, 150), np.float32)
    table[:, :, :3] = rng.normal(0, 0.02, (2, 2, 3, 150)) + np.where(np.arange(150) % 3, 1, 2)
    table[:, :, bodies.SPREAD] = 0.03
    table[:, 0, bodies.WEIGHT] = 1e-3
    table[1, 0, bodies.WEIGHT, ::3] = 5e-3
    counts = np.array([150, 99], np.int32)
    joints = backend.get(run(backend, "find_joints", table, counts))
    assert joints[:, 0, :3] == pytest.approx(np.array([[1] * 3, [2] * 3]), abs=0.01)
    assert not joints[:, 1].any()
    assert joints == pytest.approx(ORACLE.find_joints(table, counts), rel=1e-4)


@pytest.fixture
def layers():
    rng = np.random.default_rng(3)
    widths = [unet.N_CHANNELS, *(64 if side == 4 else 32 for side in unet.MAP_SIDES[1:])]
    widths[12] = widths[13]
    return tuple(
        rng.normal(0, (5 * widths[how.source]) ** -0.5, (9 * widths[how.source] + 1, width)).astype(
            np.float32
        )
        for how, width in zip(unet.CONVOLUTIONS, widths[1:], strict=True)
    )


@pytest.mark.parametrize("box", [(0, 0, 0, 0), (63, 63, 63, 63), (30, 17, 33, 18), (0, 60, 63, 63)])
def test_the_cpus_unet_needs_only_its_box_and_remembers_no_earlier_crop(layers, box):
    rng = np.random.default_rng(4)
    images = rng.random((2, 1, unet.CROP_CELLS, unet.CROP_CELLS, unet.N_CHANNELS), np.float32)
    own_features = np.zeros((1, 2, unet.N_OWN_FEATURES), np.float32)
    crops = unet.Crops(images[0], np.array(box, np.int32).reshape(1, 2, 2), own_features)
    counts = np.array([2], np.int32)
    network = open_backend("cpu").bodies.unet(layers)
    codes = network(crops, counts)
    network(unet.Crops(1000 * images[1], np.array([[(0, 0), (63, 63)]], np.int32), own_features), counts)
    assert np.array_equal(network(crops, counts), codes)
    expected = open_backend("numpy").bodies.unet(layers)(crops, counts)
    np.testing.assert_allclose(codes, expected, atol=1e-4 * expected.max())


def test_crops_and_the_unets_codes_are_the_oracles(backend, scene, layers):
    depth, zones = scene
    zones = np.where(depth > 2150, bodies.NO_PERSON, zones * (depth > 0)).astype(np.uint16)
    rays = Voter.rays_of(Camera(45, 37, FOCAL_PX))

    def look(backend):
        samples = run(
            backend, "sample_zones", depth, zones, 3, Sampling(2, (2 / FOCAL_PX / 1000) ** 2, 0.11, 60)
        )
        crops = run(backend, "crop_zones", depth, zones, rays, FOCAL_PX, samples)
        codes = backend.bodies.unet(tuple(map(backend.put, layers)))(crops, samples.counts)
        counts = backend.get(samples.counts)[:2]
        return [
            (
                backend.get(crops.images[zone]),
                *(backend.get(each[zone, :count]) for each in (crops.cells, codes)),
            )
            for zone, count in enumerate(counts)
        ]

    for found, (image, cells, codes) in zip(look(backend), look(open_backend("numpy")), strict=True):
        assert (image[..., unet.HAS_READING :].std(axis=(0, 1)) > 0.1).all()
        assert image[(*cells.T, unet.IS_OWN)].mean() > 0.8
        assert 0.2 < (codes[:, unet.N_OWN_FEATURES :] > 0).mean() < 0.8
        np.testing.assert_allclose(found[0], image, atol=1e-5)
        assert np.array_equal(found[1], cells)
        np.testing.assert_allclose(found[2], codes, atol=1e-4 * codes.max())
