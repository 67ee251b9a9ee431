"""What every backend's shape planes are made with. `kernels/shape.cuh` mirrors it.

`reference/shape.py` explains the method. All of it is float32 in a written order, with whole-number sums
wherever threads share one.
"""

from typing import NamedTuple

import numpy as np

from gpuforest.core import surfaces

SHAPE_PLANES = "normal_x", "normal_y", "relief", "plane_height", "up_height", "up_angle"
# In training frames these follow the depth, in this order. `frames.py` says how they are kept.
HEIGHT_PLANES = "plane_height", "up_height"
CELL_PLANES = "normal_x", "normal_y", "up_angle"
COMPACT_PLANES = *HEIGHT_PLANES, *CELL_PLANES
FIRST_CELL_PLANE = 1 + len(HEIGHT_PLANES)

# What is known of each cell: its mean depth, or 0; the x and y of its normal over a small window; and its
# tangent plane over a wide one, which is the points p with normal · p + offset = 0.
DEPTH, FINE_X, FINE_Y, NORMAL_X, NORMAL_Y, NORMAL_Z, OFFSET = range(7)
N_FIELDS = 7
# What is known of each frame: its largest plane and its floor, each as a normal and an offset. The largest
# plane's offset is 0 if there is none.
N_SCENE_FIELDS = 8

TAPS = 2  # on each side of a cell
WIDE_SPACING = 3  # cells between the taps of the wide window
NOISE = np.float32(surfaces.SHAPE.share)  # the share by which a tap's depth may differ however near it is
STEEPEST = int(surfaces.SHAPE.slope)  # the slope beyond which a tap is taken to lie on another surface
RIDGE = 0.25  # keeps the fit of a window with too few taps facing the camera

LATTICE_COLUMNS = 40
LATTICE_ROWS = 32
PROPOSAL_STEP = 11  # every so-manyth cell of the lattice proposes its tangent plane
FEWEST_INLIERS = 100  # of the lattice: more than any flat part of a lone body covers
SAME_NORMAL = np.float32(0.85)  # a cosine
PROPOSAL_SHARE = np.float32(0.016)  # of its depth, by which a cell may lie off a proposed plane
REFIT_SHARE = np.float32(0.004)  # the same for the last refit; each earlier one allows this much more
N_REFITS = 3
INVERSE_SCALE = np.float32(2**16)

LEVEL_ENOUGH = np.float32(0.5)  # the cosine to the camera's up at which the largest plane may be the ground
UP_STEPS = 8
PARALLEL = np.float32(0.94)  # cosines
PERPENDICULAR = np.float32(0.3)
UP_SCALE = np.float32(1024)
FLOOR_SHARE = 100  # one cell in this many lies below the floor
HEIGHT_BITS = 18

NORMAL_SCALE = np.float32(1000)
NO_PLANE = np.float32(2**15)  # the height that pixels have when there is no largest plane


class Optics(NamedTuple):
    """A pixel's ray is ((x − centre_x) × pixel_angle, (y − centre_y) × pixel_angle, 1)."""

    cell: int  # the side of a cell in pixels, which is about half a degree
    pixel_angle: np.float32
    centre_x: np.float32
    centre_y: np.float32

    @classmethod
    def of(cls, height: int, width: int, focal_px: float) -> "Optics":
        """The principal point is taken to be the middle. An error in it leaves planes flat."""
        cell = min(max(round(focal_px / 132), 1), 32)
        return cls(cell, np.float32(1 / focal_px), np.float32((width - 1) / 2), np.float32((height - 1) / 2))
