import numpy as np
import pytest

import gpuforest as gf
from gpuforest.data.shapes import FOCAL_PX, draw_shapes


def standing_out(seed):
    """How far each pixel is in front of its frame's median depth, in metres, about a large offset."""
    depth = draw_shapes(12, seed)[0]
    return depth, np.where(
        depth > 0, 100 + (np.median(depth, axis=(1, 2), keepdims=True) - depth) / 1000, np.nan
    )


@pytest.mark.parametrize(
    "model",
    [gf.BaggedRegressor(), gf.BoostedRegressor(40), gf.BoostedRegressor(60, 1, leaves="linear", pixels=500)],
    ids=["bagged", "boosted", "linear"],
)
def test_a_regressor_learns_and_survives_its_file(model, tmp_path, command):
    depth, targets = standing_out(1)
    predicted = model.fit(*standing_out(0), FOCAL_PX).predict(depth)
    assert (predicted.dtype, np.array_equal(np.isnan(predicted), depth == 0)) == (np.float32, True)
    assert np.nanmean((predicted - targets) ** 2) < 0.3 * np.nanvar(targets)
    model.save(tmp_path / "model")
    assert np.array_equal(gf.load(tmp_path / "model").predict(depth[0]), predicted[0], equal_nan=True)
    assert command("inspect", tmp_path / "model", "--json").json["method"] == model.method
    command("label", tmp_path / "model", tmp_path, "-o", tmp_path / "out").assert_refused("predicts numbers")


@pytest.mark.parametrize("kind", [gf.BaggedRegressor, gf.BoostedRegressor])
def test_one_linear_stump_fits_two_lines_exactly(kind):
    depth = np.random.default_rng(0).integers(900, 1100, (10, 12)).astype(np.uint16)
    pool = {"pool_size": 4, "min_offset": 0.1, "max_offset": 0.3}
    response = gf.depth_features(depth, 10, **pool)[:, 1].reshape(depth.shape).astype(float)
    targets = np.where(
        abs(response) > 1000, np.nan, np.where(response > 7, 3 - 0.02 * response, 0.05 * response)
    )
    own = {"bootstrap": "none"} if kind is gf.BaggedRegressor else {"learning_rate": 1}
    errors = [
        np.nanmax(abs(model.fit(depth, targets, 10).predict(depth) - targets))
        for model in (
            kind(1, 1, leaves=leaves, n_candidates=4, n_bins=128, **pool, **own)
            for leaves in ("linear", "constant")
        )
    ]
    assert errors[0] < 1e-4 < 1 < errors[1]


def test_a_constant_target():
    depth = draw_shapes(1)[0]
    predicted = gf.BoostedRegressor(3).fit(depth, np.full(depth.shape, -2.5), FOCAL_PX).predict(depth)
    assert set(predicted[depth > 0]) == {-2.5}


@pytest.mark.parametrize(
    ("targets", "words"),
    [
        (np.zeros((1, 5, 5)), "frame's size"),
        (np.full((1, 60, 80), np.nan), "nothing to learn"),
        (np.full((1, 60, 80), "a"), "map of numbers"),
    ],
)
def test_bad_targets(targets, words):
    with pytest.raises(gf.InputError, match=words):
        gf.BaggedRegressor().fit(draw_shapes(1)[0], targets, FOCAL_PX)
