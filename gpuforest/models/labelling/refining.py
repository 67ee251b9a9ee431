"""A model whose probabilities are smoothed within surfaces. The reference backend explains how."""

from dataclasses import dataclass, replace

import numpy as np
from typing_extensions import Self

from gpuforest.backends.layout import Answer, Decision, Grid
from gpuforest.backends.refinement import Refinement
from gpuforest.core.arrays import DeviceArray
from gpuforest.core.limits import NO_LABEL
from gpuforest.models.labelling.predictor import Predictor
from gpuforest.training.profile import Profile

# The radius is this share of a typical region's thickness for each doubling of the classes, up to eight.
# Answers among many classes are noisier, so more smoothing is worth what it costs at the borders.
_RADIUS_SHARE = 0.1
_MOST_DOUBLINGS = 3
_THICK_PX = 12  # where regions are as thick as this, the trees need to label only one pixel in four
_FULL_EVIDENCE = 1 << 30


@dataclass(frozen=True)
class Smoothing:
    """How a model is refined, whatever the camera. Lengths are in the model's depth units."""

    radius: int
    thickness_angle: float  # of a typical region at a typical depth, in radians

    @classmethod
    def of(cls, profile: Profile) -> Self:
        median = max(profile.median_m / profile.resolution_m, 1)
        doublings = min(max(len(profile.classes) - 1, 1).bit_length(), _MOST_DOUBLINGS)
        return cls(round(_RADIUS_SHARE * doublings * profile.thickness), profile.thickness / median)

    def stride(self, focal_px: float) -> int:
        return 2 if self.thickness_angle * focal_px >= _THICK_PX else 1


class Refined(Predictor):
    """Takes grids of every pixel, and has `inner` label one in each cell of at least `stride` pixels a side.

    A grid's `wanted` chooses only which answers are given, so that it changes none of them.
    """

    def __init__(self, inner: Predictor, smoothing: Smoothing, stride: int = 1) -> None:
        self.backend = inner.backend
        self.n_classes = inner.n_classes
        self.host_codes = inner.host_codes
        self.codes = inner.codes
        self.counts_pixels = inner.counts_pixels
        self._inner = inner
        self._smoothing = smoothing
        self._stride = stride

    def bytes_per_pixel(self, with_evidence: bool) -> int:
        return self._inner.decision_bytes_per_pixel(True) + 12 * self.n_classes * with_evidence

    def decision_bytes_per_pixel(self, with_proba: bool) -> int:
        return self.bytes_per_pixel(with_proba)

    def _refine(self, grid: Grid, min_confidence: float, answer: Answer) -> Decision:
        images = self.backend.images
        stride = max(self._stride, self._smoothing.stride(grid.focal_px))
        cells = replace(grid, stride=stride, wanted=None, picks=images.pick_pixels(grid.depth, stride))
        how = Refinement.of(cells, self._smoothing.radius)
        return images.refine(cells, self._inner.proba(cells), how, self.codes, min_confidence, answer)

    def _wanted_of(self, answers: DeviceArray | None, grid: Grid) -> DeviceArray:
        if answers is None or grid.wanted is None:
            return answers
        blank = answers.dtype.type(NO_LABEL if answers.dtype == np.uint8 else 0)
        return self.backend.xp.where(
            grid.wanted if answers.ndim == 3 else grid.wanted[..., None], answers, blank
        )

    def labels(self, grid: Grid) -> DeviceArray:
        return self._wanted_of(self._refine(grid, 0.0, Answer.LABELS).labels, grid)

    def decide(self, grid: Grid, min_confidence: float, with_proba: bool) -> Decision:
        whole = self._refine(grid, min_confidence, Answer.PROBABILITIES if with_proba else Answer.CONFIDENCE)
        return Decision(
            *(self._wanted_of(each, grid) for each in (whole.labels, whole.confidence, whole.proba))
        )

    def proba(self, grid: Grid) -> DeviceArray:
        return self._wanted_of(self._refine(grid, 0.0, Answer.PROBABILITIES).proba, grid)

    def evidence(self, grid: Grid) -> DeviceArray:
        proba: DeviceArray = self._refine(grid, 0.0, Answer.PROBABILITIES).proba
        chosen = proba.reshape(-1, self.n_classes).take(grid.places, axis=0)
        return (chosen * np.float32(_FULL_EVIDENCE)).astype(np.int32)
