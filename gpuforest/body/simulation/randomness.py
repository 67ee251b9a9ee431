"""Random draws for the simulator: single values, and a field of smooth noise."""

import functools
import random
from collections.abc import Mapping
from typing import TypeVar

import numpy as np
from scipy.ndimage import gaussian_filter

Span = tuple[float, float]
Option = TypeVar("Option")

#: The side of a noise tile. It is a power of two so that kernels wrap around with a mask.
TILE = 512


class FrameRandom(random.Random):
    """One frame's generator. Python's is several times faster than NumPy's at one value a call."""

    def within(self, span: Span) -> float:
        """A uniform value in the span."""
        return span[0] + (span[1] - span[0]) * self.random()

    def central(self, span: Span) -> float:
        """A value in the span, most often near its middle."""
        return self.triangular(*span)

    def spread(self, deviation: float) -> float:
        """A normal value around zero."""
        return self.gauss(0.0, deviation)

    def happens(self, probability: float) -> bool:
        """True with the given probability."""
        return self.random() < probability

    def pick(self, shares: Mapping[Option, float]) -> Option:
        """One key, in proportion to its value."""
        return self.choices(list(shares), list(shares.values()))[0]

    def for_arrays(self) -> np.random.Generator:
        """A generator for many values at once, which follows from this one."""
        return np.random.default_rng(self.getrandbits(64))

    def tile_corner(self) -> tuple[int, int]:
        """Where to start reading a noise tile."""
        return self.randrange(TILE), self.randrange(TILE)


@functools.cache
def noise_tile(grain: float | tuple[float, float]) -> np.ndarray:
    """(TILE, TILE) float32 noise of unit variance that wraps around, smooth over `grain` cells.

    Frames read it from random corners, which costs far less than filtering fresh noise for each.
    """
    field = gaussian_filter(np.random.default_rng(0).standard_normal((TILE, TILE)), grain, mode="wrap")
    return ((field - field.mean()) / field.std()).astype(np.float32)
