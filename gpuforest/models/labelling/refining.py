"""A model whose probabilities are smoothed within surfaces. The reference backend explains how."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from typing_extensions import Self

from gpuforest.backends.base import Backend
from gpuforest.backends.layout import Answer, Decision, Grid
from gpuforest.backends.refinement import Refinement
from gpuforest.core import checks
from gpuforest.core.arrays import DeviceArray
from gpuforest.core.limits import FAR, NO_LABEL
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
    thickness_angle: float  # of a typical region at a typical depth, in radians; 0 to label every pixel
    class_weights: tuple[float, ...] = ()  # that probabilities are multiplied by; none if they are all one

    @classmethod
    def of(cls, profile: Profile) -> Self:
        """The strongest that training tries, and that of a model which was stored with none of its own."""
        median = max(profile.median_m / profile.resolution_m, 1)
        doublings = min(max(len(profile.classes) - 1, 1).bit_length(), _MOST_DOUBLINGS)
        return cls(round(_RADIUS_SHARE * doublings * profile.thickness), profile.thickness / median)

    @classmethod
    def candidates(cls, profile: Profile) -> list[Self]:
        """From the strongest to the weakest, which has the trees label every pixel."""
        usual = cls.of(profile)
        radius = usual.radius
        coarse = [replace(usual, radius=radius // divisor) for divisor in (1, 2, 5)]
        return [*coarse, cls(radius // (5 if usual.stride(profile.camera.fx) > 1 else 12), 0.0)]

    @classmethod
    def from_facts(cls, facts: Mapping[str, Any], n_classes: int) -> Self:
        """From `asdict`. Raises one of MALFORMED."""
        weights = tuple(checks.number("a class's weight", each, 1e-3, 1) for each in facts["class_weights"])
        if len(weights) not in (0, n_classes):
            raise ValueError("its refinement is for other classes")
        radius = checks.whole_number("refinement's radius", facts["radius"], 0, FAR)
        return cls(radius, checks.number("the thickness", facts["thickness_angle"], 0, FAR), weights)

    def stride(self, focal_px: float) -> int:
        return 2 if self.thickness_angle * focal_px >= _THICK_PX else 1


def cells_of(backend: Backend, grid: Grid, stride: int) -> Grid:
    """The pixels of a whole grid that the trees label, for refinement to start from."""
    return replace(grid, stride=stride, wanted=None, picks=backend.images.pick_pixels(grid.depth, stride))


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
        weights = np.array(smoothing.class_weights, np.float32)
        self._weights = self.backend.put(weights) if len(weights) else None

    def bytes_per_pixel(self, with_evidence: bool) -> int:
        return self._inner.decision_bytes_per_pixel(True) + 12 * self.n_classes * with_evidence

    def decision_bytes_per_pixel(self, with_proba: bool) -> int:
        return self.bytes_per_pixel(with_proba)

    def _refine(self, grid: Grid, min_confidence: float, answer: Answer) -> Decision:
        stride = max(self._stride, self._smoothing.stride(grid.focal_px))
        cells = cells_of(self.backend, grid, stride)
        how = Refinement.of(cells, self._smoothing.radius)
        proba = self._inner.proba(cells)
        if self._weights is not None:
            proba *= self._weights
        return self.backend.images.refine(cells, proba, how, self.codes, min_confidence, answer)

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
