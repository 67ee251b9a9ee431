from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpuforest as gf
from gpuforest.core.draws import derive
from gpuforest.training.bagging import Bags, Resampling
from gpuforest.training.objectives import ExponentialLoss
from gpuforest.training.sampling import bootstrap_counts, quotas, whole_weights


@pytest.fixture(scope="module")
def training(shapes):
    return gf.RandomForest(balanced=False, device="numpy").prepare(shapes)


def test_a_bootstrap_holds_63_percent_of_the_originals():
    counts = bootstrap_counts(derive(0, 1), 100_000)
    assert counts.sum() == 100_000
    assert (counts > 0).mean() == pytest.approx(1 - 1 / np.e, abs=0.005)


@pytest.mark.parametrize("by", ["frames", "pixels"])
def test_so_does_each_trees_bag(training, by):
    training = replace(training, pixels=100)
    total = training.tree_quota().sum()
    bags = Bags(training, training.place_frames(), Resampling(training, by), 3, None)
    drawn = [bags.samples(i) for i in range(40)]
    assert np.mean([len(samples) for samples in drawn]) / total == pytest.approx(0.635, abs=0.025)
    assert all(samples.weights.sum() == total for samples in drawn)


@pytest.mark.parametrize(("n_frames", "by"), [(9, "pixels"), (10, "frames")])
def test_few_frames_are_resampled_by_pixel(shapes, n_frames, by):
    assert gf.RandomForest(1, 2, pixels=50).fit(shapes[:n_frames]).describe()["bootstrapped"] == by


def test_drawn_pixels_are_distinct_and_carry_their_own_depth_and_label(training, shapes):
    drawn = training.draw(training.place_frames(), training.quota(24 * 700))
    assert len(np.unique(drawn.pixels)) == 24 * 700
    here, frame = drawn.take(np.flatnonzero(drawn.pixels["frame"] == 3)), shapes.indexed(3)
    place = here.pixels["y"], here.pixels["x"]
    assert np.array_equal(here.pixels["depth"], frame.depth[place])
    assert np.array_equal(here.labels, np.array(frame.mask.codes)[frame.mask.index[place]])


def test_balanced_sampling_evens_the_classes_out(shapes, training):
    balanced = gf.RandomForest(balanced=True, device="numpy").prepare(shapes)
    shares = [
        np.bincount(each.draw(each.place_frames(), each.quota(7200)).labels) / 7200
        for each in (training, balanced)
    ]
    assert shares[0][0] > 0.6
    assert shares[1] == pytest.approx(1 / 3, abs=0.01)


def test_partial_balance_worked_by_hand():
    """The second class is evened out, and the third is drawn six times as densely as the first."""
    assert quotas(np.array([[12_000, 3000, 1000, 0]]), 250, 6).tolist() == [[100, 100, 50, 0]]


def test_drawing_by_importance_keeps_sums_unbiased(training):
    objective = ExponentialLoss(replace(training, pixels=2000), training.place_frames(), 0.1, 1.0)
    importance = (np.random.default_rng(0).geometric(0.01, 48_000) ** 2).astype(np.int32)
    draws = [objective.draw_by_importance(i, importance) for i in range(30)]
    assert all(4000 < len(chosen) < 5000 for chosen, _ in draws)
    assert np.mean([masses.sum() for _, masses in draws]) == pytest.approx(importance.sum(), rel=0.007)


@given(st.lists(st.floats(0, 1e12) | st.just(0.0), min_size=1, max_size=30))
def test_whole_weights_keep_order_and_zeros(weights):
    weights = np.sort([0 if w < 1e-200 else w for w in weights])
    whole = whole_weights(weights)
    assert np.array_equal(whole > 0, weights > 0)
    assert (np.diff(whole) >= 0).all()


def test_held_out_frames_are_apart_and_as_many_as_asked(training):
    learning, checking = training.hold_out(0.25)
    assert (learning.n_frames, checking.n_frames) == (18, 6)
    assert not (learning.in_use & checking.in_use).any()


def test_whole_recordings_are_held_out(shapes_folder):
    for file in sorted(shapes_folder.glob("*.png")):
        take = shapes_folder / f"take{int(file.name[:2]) // 2}"
        take.mkdir(exist_ok=True)
        file.rename(take / file.name)
    _, checking = gf.RandomForest().prepare(gf.open_dataset(shapes_folder)).hold_out(0.1)
    assert sorted(checking.in_use.reshape(6, 2).sum(axis=1)) == [0, 0, 0, 0, 0, 2]
