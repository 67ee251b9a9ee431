"""What makes a family's planes from the image that it reads, and the extractors of the built-in families.

A plane is uint16, from 1 up, and holds FAR where the depth has no reading. Models know planes by name, so a
name must keep its meaning: a plane that is made differently takes a new one.
"""

from collections.abc import Callable, Mapping
from pkgutil import resolve_name
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from gpuforest.backends.appearance import COLOUR_PLANES, GREY_PLANES
from gpuforest.backends.base import Backend
from gpuforest.backends.layout import Grid
from gpuforest.backends.shape import COMPACT_PLANES, SHAPE_PLANES
from gpuforest.core.arrays import DeviceArray
from gpuforest.core.families import FAMILIES, Names, is_pretrained
from gpuforest.core.limits import FAR
from gpuforest.data.channels import in_16_bits
from gpuforest.data.depth.units import has_reading
from gpuforest.features.reduction import Reductions

Slots: TypeAlias = Mapping[str, int]  # the planes that are wanted, and the place of each


class Extractor(Protocol):
    """A family's planes are either `Fixed`, or a `Reduction` of feature maps that the model has learnt."""

    @property
    def names(self) -> Names:
        """Of the planes that a new model is given."""

    @property
    def retired(self) -> Names:
        """Of those that it still makes for stored models."""

    def fill(
        self, backend: Backend, grid: Grid, image: DeviceArray, slots: Slots, planes: DeviceArray, /
    ) -> None:
        """Write into (N, P, H, W) `planes`, on the backend.

        `image` is what the family reads of the grid's frames: (N, H, W, components), or the (N, H, W) depth.
        """


class Fixed(NamedTuple):
    names: Names
    fill: Callable[[Backend, Grid, DeviceArray, Slots, DeviceArray], None]
    retired: Names = ()


def extractor_of(family: str, reductions: Reductions = ()) -> Extractor:
    """A pretrained family has no planes until its reduction is learnt."""
    for reduction in reductions:
        if reduction.family == family:
            return reduction
    if is_pretrained(family):
        return OWN._replace(names=())
    extractor: Extractor = resolve_name(FAMILIES[family].extractor) if family in FAMILIES else OWN
    return extractor


def as_plane(values: DeviceArray, grid: Grid) -> DeviceArray:
    """From (N, H, W) whole numbers from 0 to 65,535. They go up by one, as 0 is no reading."""
    blank = (~has_reading(grid.depth)).astype(np.uint16) * np.uint16(FAR)
    return (values.astype(np.uint16).clip(0, FAR - 2) + np.uint16(1)) | blank


def _fill_depth(backend: Backend, grid: Grid, depth: DeviceArray, slots: Slots, planes: DeviceArray) -> None:
    planes[:, slots[""]] = depth


def _fill_shape(backend: Backend, grid: Grid, depth: DeviceArray, slots: Slots, planes: DeviceArray) -> None:
    places = np.array([slots.get(name, -1) for name in SHAPE_PLANES], np.int32)
    backend.images.fill_shape_planes(depth, grid.focal_px, places, planes)


def _fill_looks(backend: Backend, grid: Grid, image: DeviceArray, slots: Slots, planes: DeviceArray) -> None:
    places = np.array([slots.get(name, -1) for name in COLOUR_PLANES], np.int32)
    backend.images.fill_appearance_planes(grid.depth, image, grid.focal_px, places, planes)


def _fill_own(backend: Backend, grid: Grid, image: DeviceArray, slots: Slots, planes: DeviceArray) -> None:
    planes[:, slots[""]] = as_plane(in_16_bits(image[..., 0], backend.xp), grid)


DEPTH = Fixed(("",), _fill_depth)
SHAPE = Fixed(COMPACT_PLANES, _fill_shape, retired=("relief",))
COLOUR = Fixed(tuple(COLOUR_PLANES), _fill_looks)
INFRARED = Fixed(tuple(GREY_PLANES), _fill_looks)
OWN = Fixed(("",), _fill_own)
