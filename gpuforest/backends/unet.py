"""The U-Net that looks at one person: its input and its layers. `kernels/unet.cuh` mirrors the constants.

A crop is a square of cells around the middle of a zone. It has the same size in metres at any distance, and
shows the floor, furniture and neighbours too. Which pixels its cells read is the same on every backend.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gpuforest.core.arrays import DeviceArray

CROP_CELLS = 64  # along a side
CELL_MM = 35
CELL_BITS = 12  # of the fraction, in a cell's width in pixels
NEAREST_MM = 256  # a nearer zone is cropped as if it were this far
FARTHEST_M = 1.5  # from the middle, along each axis; points beyond it are drawn in
RELIEF_M = 0.25

#: A cell's channels. The first three are its point in metres from the middle, and RELIEF is its Z in units
#: of RELIEF_M, from −1 to 1. The others are 0 or 1.
RELIEF, HAS_READING, IS_OUTSIDE, IS_OWN, IS_OTHERS = range(3, 8)
N_CHANNELS = 8

#: A sample's own features are its point, as above; then a patch of the depths around it, half a cell apart,
#: in PATCH_MM from its own and from −1 to 1; then zeros.
PATCH_SIDE = 5
PATCH_MM = 100
N_OWN_FEATURES = 32


class Convolution(NamedTuple):
    """3×3, padded with zeros and rectified. Map 0 is the crop, and each convolution makes the next map."""

    source: int
    stride: int = 1
    added: int = 0  # a map that is added before rectifying, and enlarged if it is half the size; 0 for none


CONVOLUTIONS = (
    Convolution(0, stride=2),
    Convolution(1, stride=2),
    Convolution(2, added=2),
    Convolution(3, stride=2),
    Convolution(4),
    Convolution(5, added=4),
    Convolution(6, stride=2),
    Convolution(7),
    Convolution(8, added=7),
    Convolution(9),
    Convolution(10, added=9),
    Convolution(11),
    Convolution(6, added=12),
    Convolution(13),
    Convolution(14),
    Convolution(3, added=15),
    Convolution(16, added=16),
)
#: A sample's code is its own features, and then its cell of each of these maps.
CODED_MAPS = 1, len(CONVOLUTIONS)


def _map_sides() -> tuple[int, ...]:
    sides = [CROP_CELLS]
    for each in CONVOLUTIONS:
        sides.append(sides[each.source] // each.stride)
    return tuple(sides)


MAP_SIDES = _map_sides()


def code_length(layers: Sequence[DeviceArray]) -> int:
    return N_OWN_FEATURES + sum(layers[number - 1].shape[1] for number in CODED_MAPS)


def crop_scale(focal_px: float) -> int:
    """This over a depth in millimetres is a cell's width in pixels, with CELL_BITS of fraction."""
    return min(round(CELL_MM * focal_px * 2**CELL_BITS), 2**31 - 1)


@dataclass(frozen=True)
class Crops:
    """Of Z zones with N samples each. Only zones and samples that are counted mean anything."""

    images: DeviceArray  # (Z, CROP_CELLS, CROP_CELLS, N_CHANNELS) float32
    cells: DeviceArray  # (Z, N, 2) int32: the row and column of each sample, or the nearest to it
    own_features: DeviceArray  # (Z, N, N_OWN_FEATURES) float32
