"""Known answers from each backend's operations."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.tree import DecisionTreeClassifier

from gpuforest.backends import arithmetic
from gpuforest.backends.layout import (
    FEATURE,
    NODE,
    Chunk,
    Criterion,
    Gain,
    Rows,
    Samples,
    Tally,
    padded_width,
)
from gpuforest.backends.reference import frame_pixels
from gpuforest.trees.matrix import frame_responses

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


def best_split(backend, responses, labels, gain, n_bins):
    """Each candidate's gain and threshold at one node, and all the thresholds that were tried."""
    order = np.argsort(labels, kind="stable")
    counts = np.unique(labels, return_counts=True)[1]
    rows = Rows.of(np.zeros(len(counts)), np.cumsum(counts) - counts, counts)
    padded = np.zeros((len(labels), padded_width(responses.shape[1])), np.int16)
    padded[:, : responses.shape[1]] = responses[order]
    samples = Samples(
        None, backend.put(np.ones((len(labels), 1), np.int32)), backend.put(order.astype(np.int32))
    )
    scores = backend.score(backend.put(padded), samples, rows, n_bins, Criterion(gain))
    tried = backend.pick_thresholds(backend.put(padded), rows, n_bins)
    return backend.get(scores.gain)[0], backend.get(scores.threshold)[0], backend.get(tried)[0]


@pytest.mark.parametrize(
    ("gain", "expected"),
    [
        # Left A A A, right B A B B B: 8 ln 2 less the right side's 5 × H(1/5), in nats.
        (Gain.ENTROPY, 8 * math.log(2) + math.log(1 / 5) + 4 * math.log(4 / 5)),
        (Gain.GINI, 9 / 3 + (1 + 16) / 5 - 32 / 8),
    ],
)
def test_a_split_worked_by_hand(backend, gain, expected):
    """Splitting after the fifth sample gains as much as after the third, and the lower threshold wins."""
    responses, labels = np.arange(10, 90, 10)[:, None], np.array([0, 0, 0, 1, 0, 1, 1, 1])
    gains, thresholds, _ = best_split(backend, responses, labels, gain, 8)
    assert (gains[0], thresholds[0]) == (pytest.approx(expected), 35)
    assert gains[1] == -np.inf  # a constant response cannot split


@pytest.mark.parametrize(("gain", "criterion"), [(Gain.ENTROPY, "entropy"), (Gain.GINI, "gini")])
@pytest.mark.parametrize("seed", range(3))
def test_scikit_learn_finds_the_same_best_gain(backend, gain, criterion, seed):
    random = np.random.default_rng(seed)
    labels = random.integers(0, 5, 700)
    responses = (random.normal(0, 300, (700, 16)) + random.normal(0, 90, (5, 16))[labels]).astype(np.int16)
    gains, _, tried = best_split(backend, responses, labels, gain, 32)
    binned = (responses[:, None, :] > tried).sum(axis=1)
    tree = DecisionTreeClassifier(criterion=criterion, max_depth=1).fit(binned, labels).tree_
    theirs = tree.impurity * tree.n_node_samples @ [1, -1, -1] * (math.log(2) if gain == Gain.ENTROPY else 1)
    assert (gains.max(), gains.argmax()) == (pytest.approx(theirs, rel=1e-9), tree.feature[0])


def test_softmax_gradients_worked_by_hand(backend):
    """Odds of 3 to 1 give p = 0.75 and 0.25, and both hessians 0.1875."""
    labels, weights = backend.put(np.array([0, 1, 1], np.uint8)), backend.put(np.array([1, 1, 2], np.int32))
    tally, leaves = Tally(backend.zeros((3, 2), np.int32), labels, weights), np.array([1, 1, 0], np.int32)
    values = np.array([[0, 0], [round(math.log(3) * 2048), 0]], np.int16)
    own, winner = backend.add_scores(tally, leaves, values)
    assert own / 2**20 == pytest.approx([0.75, 0.25, 0.5], abs=1e-4)
    assert winner.tolist() == [0, 0, 0]
    expected = [[[1, -1], [0.5, 0.5]], [[0.5, -0.5], [0.375, 0.375]]]
    assert backend.sum_gradients(tally, leaves, 2) / 2**20 == pytest.approx(np.array(expected), abs=1e-4)


def test_leaves_of_listed_pixels(backend):
    depth = np.array([[1000, 1500, 1000, 1000]], np.uint16)
    chunk, pixels = frame_pixels(depth, np.zeros(4, int), np.arange(4), 2000)
    nodes = np.array([(HALF, 0, 0, 0, 0, 1), (0,) * 6, (0,) * 6], NODE)  # is the next pixel farther?
    forest = backend.put_forest(nodes, np.zeros(1, np.int32), np.ones((3, 1), np.int16), np.zeros(1), 1)
    chunks = [Chunk(0, backend.put(chunk.frames), backend.put(chunk.depth))]
    assert backend.find_leaves(forest, chunks, pixels).tolist() == [[2, 1, 1, 2]]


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
