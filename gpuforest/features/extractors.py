"""What makes a family's planes from the image that it reads, and the extractors of the built-in families.

A plane is uint16, from 1 up, and holds FAR where the depth has no reading. Models know planes by name, so a
name must keep its meaning: a plane that is made differently takes a new one.
"""

from collections.abc import Callable, Mapping
from pkgutil import resolve_name
from typing import NamedTuple, TypeAlias

import numpy as np

from gpuforest.backends.appearance import COLOUR_PLANES, GREY_PLANES
from gpuforest.backends.base import Backend
from gpuforest.backends.layout import Grid
from gpuforest.backends.shape import COMPACT_PLANES, SHAPE_PLANES
from gpuforest.core.arrays import DeviceArray
from gpuforest.core.families import FAMILIES, Names
from gpuforest.core.limits import FAR
from gpuforest.data.depth.units import has_reading

Slots: TypeAlias = Mapping[str, int]  # the planes that are wanted, and the place of each


class Extractor(NamedTuple):
    """`fill(backend, grid, image, slots, planes)` writes into (N, P, H, W) `planes`, on the backend.

    `image` is what the family reads of the grid's frames: (N, H, W, components), or the (N, H, W) depth.
    """

    names: Names  # of the planes that a new model is given
    fill: Callable[[Backend, Grid, DeviceArray, Slots, DeviceArray], None]
    retired: Names = ()  # that it still makes for stored models


def extractor_of(family: str) -> Extractor:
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
    planes[:, slots[""]] = as_plane(image[..., 0], grid)


DEPTH = Extractor(("",), _fill_depth)
SHAPE = Extractor(COMPACT_PLANES, _fill_shape, retired=("relief",))
COLOUR = Extractor(tuple(COLOUR_PLANES), _fill_looks)
INFRARED = Extractor(tuple(GREY_PLANES), _fill_looks)
OWN = Extractor(("",), _fill_own)
