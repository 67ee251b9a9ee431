"""Planes with a resolution of their own, such as a network's feature maps. `kernels/coarse.cuh` mirrors it.

Such a map covers its whole frame from edge to edge. A pixel's value is interpolated bilinearly between the
middles of the four nearest cells, in whole numbers, so a map of the frame's own size is read unchanged.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gpuforest.core.arrays import Array, DeviceArray

STEP_BITS = 17  # of half a pixel, measured in cells
FRACTION_BITS = 7  # of a place between two cells
WHOLE_CELL = 128
LARGEST_LEVEL = 16383  # either way from zero, so that the difference of any two values fits a response
PROJECTION_BITS = 14  # of a projection's weights

# Where one family's (planes, rows, columns) maps of a stored frame are.
COARSE = np.dtype(
    [
        ("offset", "<i8"),
        ("first_plane", "<i4"),  # counted from the first that is coarse
        ("end_plane", "<i4"),
        ("columns", "<i4"),
        ("rows", "<i4"),
        ("step_x", "<i4"),
        ("step_y", "<i4"),
        ("left", "<i4"),  # of the frame's box in the whole frame
        ("top", "<i4"),
    ]
)


class Projection(NamedTuple):
    """From a map's channels to its planes. Each channel is rounded to levels, and the rest is exact."""

    centres: DeviceArray  # (channels,) float64 value of level zero
    scales: DeviceArray  # (channels,) float64 levels for each unit
    weights: DeviceArray  # (channels, planes) int16, with PROJECTION_BITS of fraction


def step_of(n_cells: Array | int, n_pixels: Array | int) -> Array:
    cells = np.asarray(n_cells, np.int64)
    return np.asarray(((cells << STEP_BITS) + n_pixels) // (2 * n_pixels))


def neighbours_of(pixel: Array, step: Array, n_cells: Array | int) -> tuple[Array, Array, Array]:
    """Along one axis: the cells before and after a pixel, and the second one's share of WHOLE_CELL."""
    place = ((2 * pixel + 1) * step >> STEP_BITS - FRACTION_BITS) - WHOLE_CELL // 2
    before, share = np.divmod(np.clip(place, 0, (n_cells - 1) * WHOLE_CELL), WHOLE_CELL)
    return before, np.minimum(before + 1, n_cells - 1), share


@dataclass(frozen=True, eq=False)
class CoarseMaps:
    """Those of all the training frames, one frame after another."""

    records: Array = field(default_factory=lambda: np.zeros((0, 0), COARSE))  # (frames, families) COARSE
    values: Array = field(default_factory=lambda: np.zeros(1, np.uint16))  # the last is spare, for gathers

    @classmethod
    def for_shapes(
        cls, shapes: Sequence[Array], cameras: Array, corners: Array, allocate: Callable[[int], Array]
    ) -> "CoarseMaps":
        """Room for maps. `shapes` has each family's (frames, 3) planes, rows and columns."""
        planes, rows, columns = np.array(shapes, np.int64).T
        sizes = planes * rows * columns
        records = np.zeros(sizes.shape, COARSE)
        records["offset"] = np.cumsum(sizes).reshape(sizes.shape) - sizes
        records["end_plane"] = np.cumsum(planes, axis=1)
        records["first_plane"] = records["end_plane"] - planes
        records["columns"] = columns
        records["rows"] = rows
        records["step_x"] = step_of(columns, cameras["width"][:, None])
        records["step_y"] = step_of(rows, cameras["height"][:, None])
        records["left"] = corners[:, :1]
        records["top"] = corners[:, 1:]
        return cls(records, allocate(int(sizes.sum()) + 1))

    @property
    def n_planes(self) -> int:
        return int(self.records["end_plane"][:1].max(initial=0))

    def of_frame(self, number: int, family: int) -> Array:
        """A (planes, rows, columns) view."""
        offset, first_plane, end_plane, columns, rows, *_ = self.records[number, family].item()
        size = (end_plane - first_plane) * rows * columns
        return self.values[offset : offset + size].reshape(-1, rows, columns)

    def starts(self, n_frames: int) -> Array:
        """Where each frame's values begin, and then where the last one's end."""
        if not self.n_planes:
            return np.zeros(n_frames + 1, np.int64)
        return np.append(self.records["offset"][:, 0], len(self.values) - 1)
