"""A model made ready on its device. Whatever the method, its answer is whole-number evidence for classes."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from types import ModuleType

import numpy as np

from gpuforest.backends.arithmetic import softmax_table
from gpuforest.backends.base import Backend
from gpuforest.backends.layout import CERTAIN, LARGEST_GAP, Decision, Grid
from gpuforest.core.arrays import Array, DeviceArray
from gpuforest.core.limits import NO_LABEL
from gpuforest.features.candidates import ProbeScales
from gpuforest.features.planes import only_used, with_planes
from gpuforest.training.trees.tree import Trees


def softmax_evidence(scores: DeviceArray, table: DeviceArray, xp: ModuleType = np) -> DeviceArray:
    """(M, K) evidence from (M, K) scores in steps."""
    best = xp.maximum(scores[:, 0], scores[:, 1]) if scores.shape[1] == 2 else scores.max(axis=1)
    return table.take(xp.minimum(best[:, None] - scores, LARGEST_GAP))


def as_evidence(proba: Array) -> Array:
    return np.maximum(np.rint(proba * CERTAIN), 1).astype(np.int32)


def as_proba(evidence: Array) -> Array:
    return evidence / evidence.sum(axis=-1, keepdims=True)


class Predictor(ABC):
    """`codes` is the uint8 value that labels have for each class."""

    make_again: Callable[[], "Predictor"]  # is pickled in place of what is on the device
    counts_pixels = True  # whether the host waits to learn how many are chosen, which rules out a replay

    def __init__(self, backend: Backend, codes: Array) -> None:
        self.backend = backend
        self.n_classes = len(codes)
        self.host_codes = codes
        self.codes = backend.put(codes)

    def __reduce__(self) -> tuple[Callable[[], "Predictor"], tuple[()]]:
        return self.make_again, ()

    def bytes_per_pixel(self, with_evidence: bool) -> int:
        """About how much working memory an answer takes."""
        return 8 + 20 * self.n_classes

    def decision_bytes_per_pixel(self, with_proba: bool) -> int:
        """About how much working memory `decide` takes."""
        return self.bytes_per_pixel(True)

    @abstractmethod
    def evidence(self, grid: Grid) -> DeviceArray:
        """(chosen pixels, classes) positive int32, in proportion to the probabilities."""

    def labels(self, grid: Grid) -> DeviceArray:
        """uint8 value of the first class with the most evidence, in the grid's shape."""
        return self.spread(self.codes.take(self.evidence(grid).argmax(axis=1)), grid, NO_LABEL)

    def decide(self, grid: Grid, min_confidence: float, with_proba: bool) -> Decision:
        """Labels and their confidence, and the probabilities if asked, from one pass of the model."""
        evidence = self.evidence(grid)
        confidence = (evidence.max(axis=1) / evidence.sum(axis=1)).astype(np.float32)
        is_unsure = confidence < np.float32(min_confidence)
        labels = self.backend.xp.where(
            is_unsure, np.uint8(NO_LABEL), self.codes.take(evidence.argmax(axis=1))
        )
        proba = self._normalise(evidence, grid) if with_proba else None
        return Decision(self.spread(labels, grid, NO_LABEL), self.spread(confidence, grid), proba)

    def proba(self, grid: Grid) -> DeviceArray:
        """float32 probabilities in the grid's shape, with a last axis for the classes."""
        return self._normalise(self.evidence(grid), grid)

    def _normalise(self, evidence: DeviceArray, grid: Grid) -> DeviceArray:
        proba = evidence.astype(np.float32) / evidence.sum(axis=1, keepdims=True).astype(np.float32)
        return self.spread(proba, grid)

    def spread(self, answers: DeviceArray, grid: Grid, elsewhere: float = 0) -> DeviceArray:
        """Put the chosen pixels' answers in their places."""
        out = self.backend.xp.zeros((*grid.shape, *answers.shape[1:]), answers.dtype)
        if elsewhere:
            out[...] = elsewhere
        out.reshape(-1, *answers.shape[1:])[grid.places] = answers
        return out


class TreePredictor(Predictor):
    """Leaves hold probabilities or, if `scored`, scores for a softmax."""

    counts_pixels = False  # but for `votes` and `evidence`, which only other predictors call

    def __init__(
        self, backend: Backend, codes: Array, trees: Trees, scales: ProbeScales, scored: bool = False
    ) -> None:
        super().__init__(backend, codes)
        self._table = backend.constant(softmax_table) if scored else None
        nodes, self._planes = only_used(trees.nodes, scales.planes)
        self._reductions = scales.reductions
        # A network is another library's work, which a replay could not hold either.
        self.counts_pixels = any(each.backbone for each in scales.reductions)
        self.forest = backend.put_forest(nodes, trees.roots, trees.values, codes, scales.reach)

    def only(self, roots: Array) -> "TreePredictor":
        """With just the trees that have these roots. It shares their nodes, so it costs nothing."""
        part = object.__new__(TreePredictor)  # as `copy` would go through `__reduce__`
        vars(part).update(vars(self))
        part.forest = replace(self.forest, roots=self.backend.put(roots), n_trees=len(roots))
        return part

    def _with_planes(self, grid: Grid) -> Grid:
        return with_planes(self.backend, grid, self._planes, self._reductions)

    def bytes_per_pixel(self, with_evidence: bool) -> int:
        return super().bytes_per_pixel(True) if with_evidence else 8

    def labels(self, grid: Grid) -> DeviceArray:
        return self.backend.label(self.forest, self._with_planes(grid), with_votes=False)

    def decision_bytes_per_pixel(self, with_proba: bool) -> int:
        return self.bytes_per_pixel(True) if with_proba else 24

    def decide(self, grid: Grid, min_confidence: float, with_proba: bool) -> Decision:
        return self.backend.decide(
            self.forest, self._with_planes(grid), self._table, min_confidence, with_proba
        )

    def proba(self, grid: Grid) -> DeviceArray:
        return self.decide(grid, 0.0, with_proba=True).proba

    def votes(self, grid: Grid) -> DeviceArray:
        """(chosen pixels, outputs) sums of the leaves' values."""
        votes = self.backend.label(self.forest, self._with_planes(grid), with_votes=True).reshape(
            -1, self.forest.n_outputs
        )
        return votes.take(grid.places, axis=0)

    def evidence(self, grid: Grid) -> DeviceArray:
        votes = self.votes(grid)
        return votes if self._table is None else softmax_evidence(votes, self._table, self.backend.xp)
