"""When two readings lie on the same surface: one formula, and the values that each use gives it.

The values differ because the uses compare different things. Those for shape and refinement are part of every
stored model's arithmetic, and the kernels repeat them, so changing one needs a new format of model.
"""

from typing import NamedTuple


class Tolerance(NamedTuple):
    """Readings at a depth z, an angle apart, are on one surface if they differ by no more than

        z × (share + slope × angle) + floor_mm + growth × z²

    with lengths in millimetres. The angle is the distance in pixels over the focal length.
    """

    share: float = 0.0  # the sensor's noise, however near the pixels are
    slope: float = 0.0  # the steepest surface, as depth gained over distance across
    floor_mm: float = 0.0
    growth: float = 0.0  # as a stereo camera's noise grows


# Between cells' mean depths. A wall that is seen at 72° must still get a normal.
SHAPE = Tolerance(share=0.02, slope=3)
# The share is a power of two, so that a shift gives it. Labels must not leak, so the slope is a gentle one.
REFINEMENT = Tolerance(share=1 / 64, slope=2)
# The slope is steep, so that an object keeps the sides that turn away, and it covers the noise too.
OBJECTS = Tolerance(slope=5.0)
# People stand up to several metres off, where a share of the depth would join them to the furniture.
PEOPLE = Tolerance(slope=2, floor_mm=10, growth=4e-6)
# From a fitted tangent plane, which has already taken up the slope and most of the noise.
FILL = Tolerance(share=0.005)
# Between a pixel's two neighbours. Beyond it lies an edge, at which a sensor loses readings.
SENSOR_EDGES = Tolerance(share=0.03)
# Between the same pixel of two frames.
REPEATS = Tolerance(share=0.01)
