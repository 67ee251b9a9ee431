"""What every backend refines with. `reference/refinement.py` explains the method, all in whole numbers."""

import math
from dataclasses import dataclass

from gpuforest.backends.layout import Grid, probe_span
from gpuforest.core import surfaces

CELL_CERTAIN = 65535  # a cell's evidence for a class of probability one
N_PASSES = 4  # along each axis; each reaches twice as far as the last
MOST_CELLS = 1023  # that the last pass reaches
NOISE_SHIFT = round(-math.log2(surfaces.REFINEMENT.share))
SHARE_BITS = 10
FRACTION_STEPS = 8  # of a cell, in which a pixel's place between two cells is counted


@dataclass(frozen=True)
class Refinement:
    """One grid's refinement."""

    radius: int  # how far the last pass reaches, in depth units
    span: int  # that times the focal length
    share: int  # of its depth, by which a pixel may differ from a cell on its surface, in 2 ** −SHARE_BITS

    @classmethod
    def of(cls, grid: Grid, radius: int) -> "Refinement":
        slope = surfaces.REFINEMENT.slope * (1 << SHARE_BITS)
        share = (1 << SHARE_BITS - NOISE_SHIFT) + round(slope * grid.stride / grid.focal_px)
        return cls(radius, probe_span(radius, grid.focal_px), min(share, 1 << SHARE_BITS))
