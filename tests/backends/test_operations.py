"""Known answers from each backend's operations."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.tree import DecisionTreeClassifier

from gpuforest.backends import arithmetic
from gpuforest.backends.layout import FEATURE, NODE, Tree, padded_width
from gpuforest.backends.levels import EVERY_ROW, Round, Search
from gpuforest.backends.reference.gains import pick_thresholds
from gpuforest.backends.reference.probing import frame_pixels
from gpuforest.backends.samples import Gain, Samples
from gpuforest.core.draws import derive
from gpuforest.features.matrix import frame_responses
from gpuforest.training.trees.grower import root_level
from gpuforest.training.trees.targets import class_targets, gradient_targets

HALF = 1 << 14  # of the reach


def test_a_feature_worked_by_hand(backend):
    """Reach 400 mm and focal 10 px make a radius of 4 px at 1000 mm, and of 2 px at 2000 mm."""
    depth = np.array(
        [
            [1100, 1200, 1300, 1400, 1500],
            [1000, 1010, 1020, 0, 1040],
            [2000, 2100, 2250, 2300, 2400],
        ],
        np.uint16,
    )
    pool = np.array(
        [
            (HALF, 0, 0, 0),  # 2 px to the right, or 1 px when twice as far
            (
                HALF,
                -HALF // 2,
                HALF // 2,
                0,
            ),  # (2, −1) less (1, 0); or (1, 0) less (1, 0), as halves round up
            (3 * HALF // 2, 0, 0, 0),  # onto the hole; or 2 px
            (0, 0, -2 * HALF, 0),  # the second probe leaves the frame
        ],
        FEATURE,
    )
    responses = frame_responses(backend, depth, np.array([1, 2]), np.array([0, 0]), 400 * 10, pool)
    assert responses.tolist() == [[20, 290, 32767, -32768], [100, 0, 250, -32768]]


def best_split(backend, responses, labels, make_targets, n_bins, weight=1):
    """The gain, candidate and threshold that a root chooses, when its samples have these responses.

    Each sample is the first pixel of a row, and candidate i probes i + 1 pixels to its right.
    """
    n_samples, n_candidates = responses.shape
    depth = 30_000 + np.pad(responses, ((0, 0), (1, 0))).astype(np.int32)
    rows = np.arange(n_samples)
    frames, pixels = frame_pixels(depth.astype(np.uint16), rows, 0 * rows, 256 * 30_000)
    features = np.zeros(padded_width(n_candidates), FEATURE)
    features["ux"][:n_candidates] = 128 * np.arange(1, n_candidates + 1)
    arrays = pixels, labels.astype(np.uint8), np.full(n_samples, weight, np.int32)
    targets = make_targets(Samples(*map(backend.put, arrays)))
    table = backend.put(features), backend.put(np.zeros(1, np.int32))
    search = Search(
        backend.put_frames(frames), targets, *table, (Round(n_candidates, EVERY_ROW, n_bins),), 1, 1
    )
    splits = backend.splitter(search).find_splits(root_level(backend, search, derive(0, 0)))
    (node,) = backend.get_records(splits.nodes, NODE)
    return backend.get(splits.gains)[0], node["ux"] // 128 - 1, node["threshold"]


def classes(gain):
    return lambda samples: class_targets(samples, 5, gain, 1.0)


@pytest.mark.parametrize("weight", [1, 2**23 - 1])
@pytest.mark.parametrize(
    ("gain", "expected"),
    [
        # Left A A A, right B A B B B B: 9 × H(4/9) less 6 × H(1/6), in bits.
        (Gain.ENTROPY, math.log2((9 / 4) ** 4 * (9 / 5) ** 5 / 6 / (6 / 5) ** 5)),
        (Gain.GINI, 9 / 3 + (1 + 25) / 6 - (16 + 25) / 9),
    ],
)
def test_a_split_worked_by_hand(backend, gain, expected, weight):
    """The heaviest samples weigh more in all than 32 bits hold. Of two equal features, the first wins."""
    responses = np.tile([10, 20, 30, 40, 40, 40, 70, 80, 90], 40)
    labels = np.tile([0, 0, 0, 1, 0, 1, 1, 1, 1], 40)
    candidates = np.stack([0 * responses, responses, responses], axis=1)
    found = best_split(backend, candidates, labels, classes(gain), 128, weight)
    assert found == (pytest.approx(40 * weight * expected, rel=1e-4), 1, 35)


def test_a_constant_response_cannot_split(backend):
    assert best_split(backend, np.full((6, 1), 7), np.arange(6) % 2, classes(Gain.ENTROPY), 8)[0] == 0


@pytest.mark.parametrize(("gain", "criterion"), [(Gain.ENTROPY, "entropy"), (Gain.GINI, "gini")])
@pytest.mark.parametrize("seed", range(3))
def test_scikit_learn_finds_the_same_best_gain(backend, gain, criterion, seed):
    random = np.random.default_rng(seed)
    labels = np.sort(random.integers(0, 5, 704))
    responses = (random.normal(0, 300, (704, 16)) + random.normal(0, 90, (5, 16))[labels]).astype(np.int16)
    binned = (responses[:, None, :] > pick_thresholds(responses[None, 11::22])).sum(axis=1)
    tree = DecisionTreeClassifier(criterion=criterion, max_depth=1).fit(binned, labels).tree_
    theirs = tree.impurity * tree.n_node_samples @ [1, -1, -1]
    found = best_split(backend, responses, labels, classes(gain), 32)
    assert found[:2] == (pytest.approx(theirs, rel=5e-4), tree.feature[0])


@pytest.mark.parametrize("gain", [Gain.ENTROPY, Gain.GINI])
def test_float32_still_sees_one_sample_in_thousands(backend, gain):
    """The second feature puts the rare sample among a quarter of the others, and the first among half."""
    sample = np.arange(8000)
    responses = np.stack([sample // 4000, sample // 6000], axis=1)
    assert best_split(backend, responses, sample == 7999, classes(gain), 8)[1] == 1


def test_float32_still_sees_a_small_step_on_a_large_mean(backend):
    sample = np.arange(1000)
    responses = np.stack([sample // 400, sample // 500], axis=1)
    gradients = backend.put(30_000.0 + (sample >= 500))

    def targets(samples):
        return gradient_targets(backend.xp, samples, gradients, 1.0, 0, 1.0)

    gain, candidate, _ = best_split(backend, responses, 0 * sample, targets, 8)
    assert (gain > 0, candidate) == (True, 1)


def test_softmax_gradients_worked_by_hand(backend):
    """Odds of 3 to 1 give p = 0.75 and 0.25, and both hessians 0.1875."""
    samples = Samples(
        None, backend.put(np.array([0, 1, 1], np.uint8)), backend.put(np.array([1, 1, 2], np.int32))
    )
    scores = backend.xp.zeros((3, 2), np.int32)
    leaves = backend.put(np.array([1, 1, 0], np.int32))
    values = backend.put(np.array([[0, 0], [round(math.log(3) * 2048), 0]], np.int16))
    own, winner, importance = backend.get(backend.add_scores(samples, scores, leaves, values))
    assert own / 2**20 == pytest.approx([0.75, 0.25, 0.5], abs=1e-4)
    assert winner.tolist() == [0, 0, 0]
    assert importance / 2**20 == pytest.approx([0.25, 0.75, 1], abs=1e-4)
    sums = backend.get(backend.sum_gradients(samples, scores, leaves, 2))
    assert sums / 2**20 == pytest.approx(np.array([[1, -1, 0.5, 0.5], [0.5, -0.5, 0.375, 0.375]]), abs=1e-4)


def stump(backend):
    """It asks whether the next pixel is farther."""
    return Tree(backend.put(np.array([(HALF, 0, 0, 0, 0, 1), (0,) * 6, (0,) * 6], NODE)), (0, 1, 3))


def test_newton_steps_worked_by_hand(backend):
    sums = backend.put(np.array([[0, 0], [-6, 2], [2, 5]]))
    backend.sum_upwards(stump(backend), sums)
    steps = backend.get(backend.newton_steps(stump(backend), sums, 1.0, 0.5))[:, 0] / 1024
    root = 4 / (7 + 1)
    assert steps == pytest.approx([root, (root + 6) / 3, (root - 2) / 6], abs=1e-3)


def test_leaves_of_listed_pixels(backend):
    depth = np.array([[1000, 1500, 1000, 1000]], np.uint16)
    frames, pixels = frame_pixels(depth, np.zeros(4, int), np.arange(4), 2000)
    leaves = backend.find_leaves(backend.put_frames(frames), backend.put(pixels), stump(backend))
    assert backend.get(leaves).tolist() == [2, 1, 1, 2]


@given(st.floats(2.0**-40, 4, width=32))
def test_xlog2x(x):
    assert arithmetic.xlog2x(np.array([x], np.float32))[0] / x == pytest.approx(math.log2(x), abs=2.5e-5)


@given(st.floats(1e-300, 1e300))
def test_log(x):
    assert arithmetic.log(np.array([x]))[0] == pytest.approx(math.log(x), rel=1e-14, abs=1e-15)


@given(st.floats(-600, 600))
def test_exp(x):
    assert arithmetic.exp(np.array([x]))[0] == pytest.approx(math.exp(x), rel=1e-12, abs=0)


def test_only_the_best_score_gets_the_most_evidence():
    table = arithmetic.softmax_table()
    assert table[0] > table[1]
    assert (np.diff(table) <= 0).all()
    assert table[-1] == 1
