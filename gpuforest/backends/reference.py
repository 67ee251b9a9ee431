"""The NumPy backend: the plain statement of every operation, the tests' oracle and the last fallback."""

from collections.abc import Iterable

import numpy as np

from gpuforest.backends import reference_labelling
from gpuforest.backends.arithmetic import softmax_table, xlogx
from gpuforest.backends.base import Backend
from gpuforest.backends.layout import (
    FAR,
    FRAME,
    LARGEST_GAP,
    MAX_RESPONSE,
    NO_LABEL,
    OFFSET_BITS,
    PIXEL,
    PROBABILITY_BITS,
    RECIPROCAL_BITS,
    Array,
    Candidates,
    Chunk,
    Criterion,
    Decision,
    Forest,
    Gain,
    Grid,
    Rows,
    Samples,
    Scores,
    Tally,
    count_within,
    pivot_rows,
    probe_radius,
    probe_span,
)


def probe(chunk: Chunk, pixels: Array, offset_x: Array, offset_y: Array) -> Array:
    """Depth at an offset from each pixel, rounded half up to a whole pixel. Arguments broadcast."""
    frame = chunk.frames[pixels["frame"] - chunk.first]
    radius, half = pixels["radius"].astype(np.int32), 1 << (OFFSET_BITS - 1)
    x = pixels["x"] + ((offset_x * radius + half) >> OFFSET_BITS)
    y = pixels["y"] + ((offset_y * radius + half) >> OFFSET_BITS)
    inside = (x >= 0) & (x < frame["width"]) & (y >= 0) & (y < frame["height"])
    index = frame["offset"] + np.where(inside, y * (frame["width"] + 1) + x, 0)
    return np.where(inside, chunk.depth[index], FAR).astype(np.int32)


def response(chunk: Chunk, pixels: Array, features: Array) -> Array:
    at_u = probe(chunk, pixels, features["ux"], features["uy"])
    at_v = probe(chunk, pixels, features["vx"], features["vy"])
    return np.clip(at_u - at_v, -MAX_RESPONSE - 1, MAX_RESPONSE)


def _within(chunk: Chunk, pixels: Array) -> Array:
    return np.flatnonzero(
        (pixels["frame"] >= chunk.first) & (pixels["frame"] < chunk.first + len(chunk.frames))
    )


def _expand(rows: Rows) -> tuple[Array, Array]:
    """Each row's run, and its position in the samples' order."""
    runs = rows.runs
    run = np.repeat(np.arange(len(runs)), runs["n_rows"])
    return run, runs["position"][run] + count_within(runs["n_rows"]) * runs["stride"][run]


def _sum_by_node(per_run: Array, rows: Rows) -> Array:
    """Sums in run order. NumPy's own reductions pair terms up, which rounds differently."""
    first, n_runs = rows.node_runs[:-1], np.diff(rows.node_runs)
    total = np.zeros((rows.n_nodes, *per_run.shape[1:]), per_run.dtype)
    for i in range(n_runs.max()):
        total[n_runs > i] += per_run[first[n_runs > i] + i]
    return total


def _purity(left: Array, rows: Rows, criterion: Criterion) -> Array:
    """(n_nodes, n_bins, width) how well the two sides fit, from (n_runs, channels, n_bins, width) sums."""
    right = left[:, :, -1:] - left
    node_left, node_right = _sum_by_node(left, rows), _sum_by_node(right, rows)
    if criterion.gain == Gain.ENTROPY:
        by_class = _sum_by_node(xlogx(left[:, 0]) + xlogx(right[:, 0]), rows)
        return by_class - (xlogx(node_left[:, 0]) + xlogx(node_right[:, 0]))
    if criterion.gain == Gain.GINI:
        on_left, on_right = (
            _sum_by_node(np.square(side[:, 0].astype(np.float64)), rows) / np.maximum(node[:, 0], 1)
            for side, node in ((left, node_left), (right, node_right))
        )
        return on_left + on_right
    on_left, on_right = np.zeros((2, *node_left[:, 0].shape))
    for gradient in range(2, left.shape[1]):
        on_left += np.square(node_left[:, gradient].astype(np.float64))
        on_right += np.square(node_right[:, gradient].astype(np.float64))
    return on_left / (node_left[:, 1] + criterion.ridge) + on_right / (node_right[:, 1] + criterion.ridge)


def _softmax(scores: Array) -> Array:
    evidence = softmax_table()[np.minimum(scores.max(axis=1, keepdims=True) - scores, LARGEST_GAP)]
    total = evidence.sum(axis=1, keepdims=True, dtype=np.int64)
    return evidence * ((1 << PROBABILITY_BITS + RECIPROCAL_BITS) // total) >> RECIPROCAL_BITS


def frame_pixels(depth: Array, y: Array, x: Array, span: int) -> tuple[Chunk, Array]:
    """One whole frame as a chunk on the host, and PIXEL records of some of its pixels that have readings."""
    frame = np.pad(np.where(depth == 0, FAR, depth), (0, 1), constant_values=FAR)
    pixels = np.zeros(len(x), PIXEL)
    pixels["x"], pixels["y"], pixels["depth"] = x, y, frame[y, x]
    pixels["radius"] = probe_radius(span, pixels["depth"])
    return Chunk(0, np.array([(0, *depth.shape[::-1])], FRAME), np.pad(frame.ravel(), (0, 1))), pixels


def _walk(forest: Forest, chunk: Chunk, pixels: Array) -> Array:
    leaves = np.repeat(forest.roots[:, None], len(pixels), axis=1)
    for at in leaves:
        moving = np.arange(len(pixels))
        while len(moving := moving[forest.nodes["child"][at[moving]] != 0]):
            nodes = forest.nodes[at[moving]]
            at[moving] = nodes["child"] + (response(chunk, pixels[moving], nodes) > nodes["threshold"])
    return leaves


class ReferenceBackend(Backend):
    name = "numpy"
    description = "NumPy, one thread"
    batch_bytes = 4 << 20  # NumPy's temporaries are many times the arrays that the grower counts

    def respond(self, chunks: Iterable[Chunk], samples: Samples, rows: Rows, candidates: Candidates) -> Array:
        run, position = _expand(rows)
        pixels = samples.pixels[samples.order[position]]
        first = candidates.first[rows.runs["node"][run]]
        responses = np.empty((rows.n_rows, candidates.width), np.int16)
        for chunk in chunks:
            here = _within(chunk, pixels)
            features = candidates.features.take(first[here, None] + np.arange(candidates.width))
            responses[here] = response(chunk, pixels[here, None], features)
        return responses

    def pick_thresholds(self, responses: Array, rows: Rows, n_bins: int) -> Array:
        pivots = np.sort(responses[pivot_rows(rows, n_bins)], axis=1).astype(np.int32)
        thresholds = np.full(pivots.shape, MAX_RESPONSE, np.int16)
        larger = pivots[:, -1]
        for k in range(n_bins - 2, -1, -1):
            larger = np.where(pivots[:, k + 1] > pivots[:, k], pivots[:, k + 1], larger)
            thresholds[:, k] = (pivots[:, k] + larger) >> 1
        return thresholds

    def add_histograms(
        self, histograms: Array, responses: Array, thresholds: Array, samples: Samples, rows: Rows
    ) -> None:
        run, position = _expand(rows)
        node = rows.runs["node"][run]
        stats = samples.stats[samples.order[position]].astype(np.int64)
        bins = np.zeros(responses.shape, np.int64)
        for k in range(thresholds.shape[1]):
            bins += responses > thresholds[node, k]
        for channel in range(stats.shape[1]):
            sums = np.zeros(histograms[:, channel].shape, np.int64)
            np.add.at(sums, (run[:, None], bins, np.arange(responses.shape[1])), stats[:, channel, None])
            histograms[:, channel] += sums.cumsum(axis=1)

    def score_histograms(
        self, histograms: Array, thresholds: Array, rows: Rows, criterion: Criterion
    ) -> Scores:
        purity = _purity(histograms * rows.runs["stride"][:, None, None, None], rows, criterion)
        weight = _sum_by_node(histograms[:, 0], rows)
        allowed = np.minimum(weight, weight[:, -1:] - weight) >= criterion.min_weight
        # The last bin sends everything left, so its purity is the unsplit node's.
        gain = np.where(allowed, purity - purity[:, -1:], -np.inf)
        best = gain.argmax(axis=1)[:, None]
        return Scores(np.take_along_axis(gain, best, 1)[:, 0], np.take_along_axis(thresholds, best, 1)[:, 0])

    def partition(self, chunks: Iterable[Chunk], samples: Samples, rows: Rows, splits: Array) -> Array:
        run, position = _expand(rows)
        sample = samples.order[position]
        pixels, split = samples.pixels[sample], splits[rows.runs["node"][run]]
        goes_right = np.empty(rows.n_rows, bool)
        for chunk in chunks:
            here = _within(chunk, pixels)
            goes_right[here] = response(chunk, pixels[here], split[here]) > split["threshold"][here]
        samples.order[position] = sample[np.lexsort((goes_right, run))]
        return np.bincount(run[~goes_right], minlength=len(rows.runs))

    def totals(self, samples: Samples, rows: Rows) -> Array:
        run, position = _expand(rows)
        totals = np.zeros((len(rows.runs), samples.stats.shape[1]), np.int64)
        np.add.at(totals, run, samples.stats[samples.order[position]])
        return totals

    def sum_gradients(self, tally: Tally, leaves: Array, n_nodes: int) -> Array:
        proba, one = _softmax(tally.scores), 1 << PROBABILITY_BITS
        gradients = proba - one * (tally.labels[:, None] == np.arange(proba.shape[1]))
        hessians = proba * (one - proba) >> PROBABILITY_BITS
        sums = np.zeros((n_nodes, 2, proba.shape[1]), np.int64)
        np.add.at(sums, leaves, np.stack([gradients, hessians], axis=1) * tally.weights[:, None, None])
        return sums

    def add_scores(self, tally: Tally, leaves: Array, values: Array) -> Array:
        tally.scores[...] += values[leaves]
        own = _softmax(tally.scores)[np.arange(len(leaves)), tally.labels]
        return np.stack([own, tally.scores.argmax(axis=1)]).astype(np.int32)

    def find_leaves(self, forest: Forest, chunks: Iterable[Chunk], pixels: Array) -> Array:
        leaves = np.empty((forest.n_trees, len(pixels)), np.int32)
        for chunk in chunks:
            here = _within(chunk, pixels)
            leaves[:, here] = _walk(forest, chunk, pixels[here])
        return leaves

    def label(self, forest: Forest, grid: Grid, with_votes: bool) -> Array:
        labels = np.full(grid.shape, NO_LABEL, np.uint8)
        all_votes = np.zeros((*grid.shape, forest.n_outputs if with_votes else 0), np.int32)
        span = probe_span(forest.reach, grid.focal_px)
        for i, depth in enumerate(grid.depth):
            y, x = np.nonzero(grid.chosen[i])
            votes = np.zeros((len(x), forest.n_outputs), np.int32)
            for leaves in _walk(forest, *frame_pixels(depth, y * grid.stride, x * grid.stride, span)):
                votes += forest.values[leaves, : forest.n_outputs]
            labels[i, y, x] = forest.codes[votes.argmax(axis=1)]
            if with_votes:
                all_votes[i, y, x] = votes
        return all_votes if with_votes else labels

    def convert_depth(self, stored: Array, scale: float) -> tuple[Array, Array]:
        return reference_labelling.convert_depth(stored, scale)

    def decide(
        self, forest: Forest, grid: Grid, table: Array | None, min_confidence: float, with_proba: bool
    ) -> Decision:
        votes = self.label(forest, grid, with_votes=True)
        return reference_labelling.decide(votes, grid.chosen, forest.codes, table, min_confidence, with_proba)

    def sum_classes(self, depth: Array, labels: Array) -> Array:
        return reference_labelling.sum_classes(depth, labels)
