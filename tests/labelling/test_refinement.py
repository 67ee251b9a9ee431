"""Refinement removes specks, keeps to surfaces, and gives the same bytes on every backend."""

import numpy as np
import pytest

import gpuforest as gf
from gpuforest.backends import open_backend
from gpuforest.backends.layout import Answer, Grid
from gpuforest.backends.refinement import Refinement
from gpuforest.core.limits import FAR, NO_LABEL
from gpuforest.data.shapes import FOCAL_PX, draw_shapes


def refine(backend, depth, proba_of, stride, radius, answer=Answer.LABELS, focal_px=100.0, bar=0.0):
    """`proba_of` gives the cells' probabilities from their picks."""
    on_device = backend.put(depth)
    picks = backend.images.pick_pixels(on_device, stride)
    grid = Grid(on_device, focal_px, stride, picks=picks)
    proba = np.asarray(proba_of(backend.get(picks)), np.float32)
    codes = backend.put(np.arange(proba.shape[3], dtype=np.uint8))
    found = backend.images.refine(grid, backend.put(proba), Refinement.of(grid, radius), codes, bar, answer)
    return [backend.get(each) for each in vars(found).values() if each is not None]


@pytest.mark.parametrize("backend", ["cpu", "cuda"], indirect=True)
@pytest.mark.parametrize("answer", [Answer.LABELS, Answer.CONFIDENCE, Answer.PROBABILITIES])
@pytest.mark.parametrize(
    ("shape", "n_classes", "stride", "radius"),
    [
        ((21, 35), 2, 1, 90),
        ((33, 47), 3, 2, 300),
        ((30, 41), 33, 3, 0),
        ((9, 70), 17, 5, FAR),
        ((1, 1), 1, 4, 9),
        ((6, 7), 255, 2, 200),
    ],
)
def test_every_backend_refines_alike(backend, answer, shape, n_classes, stride, radius):
    depth = draw_shapes(2, 0, 40, 70)[0][:, : shape[0], : shape[1]].copy()
    depth[1] = np.array([0, 1, 800, 810, FAR - 1, FAR])[np.random.default_rng(0).integers(0, 6, shape)]

    def proba_of(picks):
        return np.random.default_rng(1).dirichlet([0.3] * n_classes, picks.shape) * (picks >= 0)[..., None]

    bar = 0.0 if answer == Answer.LABELS else 0.5
    found, expected = (
        refine(each, depth, proba_of, stride, radius, answer, bar=bar)
        for each in (backend, open_backend("numpy"))
    )
    assert [each.tobytes() for each in found] == [each.tobytes() for each in expected]


@pytest.mark.parametrize("stride", [1, 2, 4])
def test_specks_go_and_an_edge_in_depth_stays_sharp(stride):
    truth = np.zeros((1, 60, 80), np.uint8)
    truth[:, 13:38, 21:55] = 1
    depth = (1500 - 600 * truth.astype(int) + 2 * np.arange(80)).astype(np.uint16)
    depth[:, 50:52, 5:9] = 0

    def proba_of(picks):
        is_wrong = np.random.default_rng(0).random(picks.shape) < 0.05
        return np.array([[0.8, 0.2], [0.2, 0.8]])[truth.take(picks) ^ is_wrong]

    (labels,) = refine(open_backend("cpu"), depth, proba_of, stride, radius=200)
    assert np.array_equal(labels, np.where(depth > 0, truth, NO_LABEL))


def test_a_stride_keeps_a_lone_shapes_count_and_centre(forest):
    depth, labels = (each[0] for each in draw_shapes(1, 4))
    depth = depth * (labels > 0)
    whole, coarse = (forest.labeller(depth.shape, FOCAL_PX, stride=n).analyse(depth) for n in (1, 4))
    assert coarse.pixel_counts.sum() == whole.pixel_counts.sum() == np.count_nonzero(depth)
    assert np.allclose(*(np.nansum(each.centres_m.T * each.pixel_counts, axis=1) for each in (whole, coarse)))


def test_scores_labels_and_probabilities_agree(forest, new_shapes):
    depth, truth = draw_shapes(8, seed=1)
    labels = forest.predict(depth, FOCAL_PX)
    assert np.array_equal(forest.predict_proba(depth, FOCAL_PX).argmax(axis=3)[depth > 0], labels[depth > 0])
    assert forest.evaluate(new_shapes).pixel_accuracy == pytest.approx((labels == truth)[depth > 0].mean())


def test_refinement_is_recorded_and_can_be_left_out(forest, shapes, tmp_path):
    depth = draw_shapes(2, seed=1)[0]
    gf.RandomForest(3, 12, pixels=1000, refine=False).fit(shapes).save(tmp_path / "m")
    plain = gf.load(tmp_path / "m").predict(depth, FOCAL_PX)
    assert np.array_equal(forest.labeller(depth.shape[1:], FOCAL_PX, refine=False)(depth), plain)
    assert not np.array_equal(forest.predict(depth, FOCAL_PX), plain)


def test_the_kinect_preset_keeps_to_the_paper(shapes):
    facts = gf.RandomForest.kinect(n_candidates=16, max_depth=3, pixels=50).fit(shapes).describe()
    assert (facts["features"], facts["refined"]) == (["depth"], False)
