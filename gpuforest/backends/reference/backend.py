"""The NumPy backend's operations."""

import numpy as np

from gpuforest.backends.frames import Frames, HostFrames
from gpuforest.backends.host import HostBackend
from gpuforest.backends.layout import Decision, Forest, Grid, Tree, probe_span
from gpuforest.backends.levels import Search, Splitter
from gpuforest.backends.reference import boosting, labelling, probing, sampling, scans, shape
from gpuforest.backends.reference.bodies import ReferenceBodies
from gpuforest.backends.reference.images import ReferenceImages
from gpuforest.backends.reference.splitter import ReferenceSplitter
from gpuforest.backends.samples import Draw, Samples
from gpuforest.core.arrays import Array
from gpuforest.core.draws import below, derive
from gpuforest.core.limits import NO_LABEL


class ReferenceBackend(HostBackend):
    name = "numpy"
    description = "NumPy, one thread"
    scans = scans
    images = ReferenceImages()
    bodies = ReferenceBodies()
    batch_bytes = 4 << 20  # NumPy's temporaries take many times this

    def fit_stored_frame(self, frames: Frames, number: int, maps: Array, scene: Array) -> None:
        shape.fit_stored_frame(frames, number, maps, scene)

    def draw_samples(self, frames: HostFrames, draw: Draw) -> Samples:
        return sampling.draw_samples(frames, draw)

    def draw_below(self, key: int, count: int, limit: int) -> Array:
        return below(derive(key, np.arange(count)), limit).astype(np.int32)

    def add_at(self, indices: Array, amounts: Array, size: int) -> Array:
        sums = np.zeros((size, amounts.shape[1]), np.int64)
        np.add.at(sums, indices, amounts)
        return sums

    def sort_by_stratum(self, strata: Array, n_strata: int) -> tuple[Array, Array]:
        return np.argsort(strata, kind="stable").astype(np.int32), np.bincount(strata, minlength=n_strata)

    def splitter(self, search: Search) -> Splitter:
        return ReferenceSplitter(search, self.batch_bytes // 2)

    def respond(self, frames: HostFrames, pixels: Array, features: Array) -> Array:
        return probing.response(frames, pixels[:, None], features)

    def find_leaves(self, frames: HostFrames, pixels: Array, tree: Tree) -> Array:
        return probing.find_leaves(frames, pixels, tree.nodes)

    def sum_gradients(self, samples: Samples, scores: Array, leaves: Array, n_nodes: int) -> Array:
        return boosting.sum_gradients(samples, scores, leaves, n_nodes)

    def add_scores(self, samples: Samples, scores: Array, leaves: Array, values: Array) -> Array:
        return boosting.add_scores(samples, scores, leaves, values)

    def sum_upwards(self, tree: Tree, sums: Array) -> None:
        boosting.sum_upwards(tree, sums)

    def newton_steps(self, tree: Tree, sums: Array, ridge: float, learning_rate: float) -> Array:
        return boosting.newton_steps(tree, sums, ridge, learning_rate)

    def label(self, forest: Forest, grid: Grid, with_votes: bool) -> Array:
        labels = np.full(grid.shape, NO_LABEL, np.uint8)
        all_votes = np.zeros((*grid.shape, forest.n_outputs if with_votes else 0), np.int32)
        span = probe_span(forest.reach, grid.focal_px)
        for i, planes in enumerate(grid.stack):
            y, x = np.nonzero(grid.chosen[i])
            votes = np.zeros((len(x), forest.n_outputs), np.int32)
            frame, pixels = probing.frame_pixels(planes, *probing.chosen_pixels(grid, i), span)
            frames = self.put_frames(frame)
            for root in forest.roots:
                leaves = probing.find_leaves(frames, pixels, forest.nodes, root)
                votes += forest.values[leaves, : forest.n_outputs]
            labels[i, y, x] = forest.codes[votes.argmax(axis=1)]
            if with_votes:
                all_votes[i, y, x] = votes
        return all_votes if with_votes else labels

    def convert_depth(self, stored: Array, scale: float) -> tuple[Array, Array]:
        return labelling.convert_depth(stored, scale)

    def decide(
        self, forest: Forest, grid: Grid, table: Array | None, min_confidence: float, with_proba: bool
    ) -> Decision:
        votes = self.label(forest, grid, with_votes=True)
        return labelling.decide(votes, grid.chosen, forest.codes, table, min_confidence, with_proba)

    def sum_classes(self, depth: Array, labels: Array) -> Array:
        return labelling.sum_classes(depth, labels)
