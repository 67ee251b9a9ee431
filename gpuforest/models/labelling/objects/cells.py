"""A class's pixels as a coarse grid of cells, which is quicker to split than pixels and less noisy."""

import math
from dataclasses import dataclass

import numpy as np
import scipy  # which loads its parts at first use

from gpuforest.core import surfaces
from gpuforest.core.arrays import Array, unit_vectors
from gpuforest.core.camera import Camera

BORDER = 3  # empty cells on each side, so that a cell's neighbours are always on the grid
STEP = surfaces.OBJECTS.slope  # in cell widths: a larger change of depth between neighbours is no slope
_CELLS_IN_FRAME = 34_000  # which makes a cell 3 pixels wide at 640×480
_NORMAL_SPAN = 2  # cells on each side of the one whose normal is taken


def cell_side_px(shape: tuple[int, ...]) -> int:
    return max(round(math.sqrt(math.prod(shape) / _CELLS_IN_FRAME)), 1)


@dataclass(frozen=True, eq=False)
class Cells:
    """The box around a class's pixels, in square cells. Its arrays are flat, and go row by row."""

    shape: tuple[int, int]  # with the border
    side_px: int
    box: tuple[slice, slice]  # the frame's pixels that lie inside the border
    camera: Camera  # whose pixels are the cells
    pixels: Array  # (side², cells) float32 depth of each cell's pixels, with 0 outside the class
    depth: Array  # float32; NaN where the class is absent
    distance: Array  # the logarithm of depth, scaled so that differences are in cell widths
    scene: Array  # the depth at each cell's middle, of whatever class; NaN for no reading

    @classmethod
    def of(cls, depth: Array, mask: Array, camera: Camera) -> "Cells":
        """From (H, W) depth with 0 for no reading, and a bool mask of one or more pixels with readings."""
        side = cell_side_px(depth.shape)
        top, bottom = np.flatnonzero(mask.any(axis=1))[[0, -1]].tolist()
        left, right = np.flatnonzero(mask.any(axis=0))[[0, -1]].tolist()
        box = np.s_[top : bottom + 1, left : right + 1]
        inside = depth[box] * mask[box]
        n_rows, n_columns = (-(-size // side) + 2 * BORDER for size in inside.shape)

        layers = np.zeros((side * side + 1, n_rows, n_columns), np.float32)
        parts = [inside[i // side :: side, i % side :: side] for i in range(side * side)]
        parts.append(depth[box][side // 2 :: side, side // 2 :: side])
        for layer, part in zip(layers, parts, strict=True):
            layer[BORDER : BORDER + part.shape[0], BORDER : BORDER + part.shape[1]] = part
        pixels = layers[:-1].reshape(side * side, -1)
        scene = layers[-1].ravel()
        scene[scene == 0] = np.nan

        # A cell that lies across a step takes the side that its middle pixel is on.
        focal = camera.fx / side
        middle = pixels[side // 2 * (side + 1)]
        middle = np.where(middle > 0, middle, pixels.max(axis=0))
        is_near = abs(pixels - middle) < min(STEP / focal, 0.5) * middle
        with np.errstate(invalid="ignore"):
            mean = (pixels * is_near).sum(axis=0) / is_near.sum(axis=0, dtype=np.float32)
        margin = BORDER * side
        of_cells = camera.cropped(left - margin, top - margin, n_columns * side, n_rows * side).scaled(
            1 / side
        )
        distance = np.log(mean) * np.float32(focal)
        return cls((n_rows, n_columns), side, box, of_cells, pixels, mean, distance, scene)

    @property
    def around(self) -> Array:
        """(8, 1) offsets to a cell's neighbours: first the four beside it, and then the corners."""
        width = self.shape[1]
        return np.array([1, -1, width, -width, width + 1, width - 1, 1 - width, -1 - width])[:, None]

    def points(self, index: Array) -> Array:
        """(..., 3) positions of these cells."""
        rows, columns = np.divmod(index, self.shape[1])
        return self.camera.points(columns.astype(np.float32), rows.astype(np.float32), self.depth[index])

    def sample(self, numbers: Array, n_samples: int) -> tuple[Array, Array]:
        """Points spread over each of the parts that `numbers` counts from 1, and their normals.

        Both are (parts, n_samples, 3). A normal faces the camera, and is zero where a part is too thin.
        """
        owned = np.flatnonzero(numbers)
        owners = numbers[owned].astype(np.uint16)
        sizes = np.bincount(owners)[1:, None]
        places = np.cumsum(sizes, axis=0) - sizes + (2 * np.arange(n_samples) + 1) * sizes // (2 * n_samples)
        index = owned[np.argsort(owners, kind="stable")[places]]
        ends = index + _NORMAL_SPAN * self.around[:4, :, None]
        right, left, below, above = self.points(np.where(numbers[ends] == numbers[index], ends, index))
        return self.points(index), unit_vectors(np.cross(below - above, right - left))

    def places(self, numbers: Array) -> list[tuple[slice, ...]]:
        """For each part that `numbers` counts from 1, a box of the frame that holds all its pixels."""

        def in_pixels(span: slice, origin: int) -> slice:
            first, last = span.start - BORDER - 1, span.stop - BORDER + 1  # a pixel may go with a neighbour
            return slice(origin + max(first, 0) * self.side_px, origin + last * self.side_px)

        origins = [side.start for side in self.box]
        found = scipy.ndimage.find_objects(numbers.reshape(self.shape))
        return [tuple(map(in_pixels, spans, origins)) for spans in found]

    def to_pixels(self, numbers: Array) -> Array:
        """From a number for each cell, a uint16 for each pixel of `box`, with 0 outside the class."""
        numbers = numbers.astype(np.uint16)
        in_class = self.pixels > 0
        by_pixel = numbers * in_class
        # A pixel across a step from its own cell goes with the neighbour that is nearest in depth.
        tolerance = self.depth * np.float32(STEP / self.camera.fx)
        layer, cell = np.divmod(
            np.flatnonzero(in_class & (abs(self.pixels - self.depth) > tolerance)), len(numbers)
        )
        neighbours = cell + self.around
        gaps = np.fmin(abs(self.depth[neighbours] - self.pixels[layer, cell]), np.inf)
        nearest = neighbours[gaps.argmin(axis=0), np.arange(len(cell))]
        by_pixel[layer, cell] = numbers[nearest] * (gaps.min(axis=0) <= tolerance[cell])

        side = self.side_px
        image = np.empty([size.stop - size.start for size in self.box], np.uint16)
        for i, layer in enumerate(by_pixel.reshape(-1, *self.shape)):
            part = image[i // side :: side, i % side :: side]
            part[:] = layer[BORDER : BORDER + part.shape[0], BORDER : BORDER + part.shape[1]]
        return image


def keep_only(numbers: Array, kept: Array) -> Array:
    """Renumber the parts in `kept` from 1, in that order, and give the others 0."""
    table = np.zeros(numbers.max() + 1, np.intp)
    table[kept] = np.arange(1, len(kept) + 1)
    return table[numbers]


def largest_first(numbers: Array, fewest_cells: float) -> Array:
    """The numbers, other than 0, of the parts that have at least so many cells."""
    sizes = np.bincount(numbers)
    sizes[0] = 0
    return np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes >= max(fewest_cells, 1))]
