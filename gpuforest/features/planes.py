"""The named planes that probes read, and the table of producers that make them from what a camera gave.

A plane's name is its family and its own name, as in "shape/relief". Depth and a user's own plane have only
the one. A plane is uint16, and holds FAR where the depth has no reading.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpuforest.backends.appearance import COLOUR_PLANES, GREY_PLANES
from gpuforest.backends.base import Backend
from gpuforest.backends.frames import Frames
from gpuforest.backends.layout import IS_VALUE, Grid, sources_of, with_sources
from gpuforest.backends.shape import COMPACT_PLANES, SHAPE_PLANES
from gpuforest.core.arrays import Array, DeviceArray
from gpuforest.core.errors import InputError
from gpuforest.core.families import COLOUR, DEPTH, INFRARED, SHAPE, Families
from gpuforest.core.limits import FAR, MAX_FRAME_VALUES
from gpuforest.data.depth.units import has_reading
from gpuforest.data.store.frames import FrameStore
from gpuforest.data.store.spool import allocate

Names = tuple[str, ...]


class Producer(NamedTuple):
    """`fill(backend, grid, family, slots, planes)` writes each plane that `slots` names into its place."""

    names: Names
    fill: Callable[[Backend, Grid, str, Mapping[str, int], DeviceArray], None]


def _fill_shape(
    backend: Backend, grid: Grid, family: str, slots: Mapping[str, int], planes: DeviceArray
) -> None:
    places = np.array([slots.get(name, -1) for name in SHAPE_PLANES], np.int32)
    backend.images.fill_shape_planes(grid.depth, grid.focal_px, places, planes)


def _fill_appearance(
    backend: Backend, grid: Grid, family: str, slots: Mapping[str, int], planes: DeviceArray
) -> None:
    places = np.array([slots.get(name, -1) for name in COLOUR_PLANES], np.int32)
    backend.images.fill_appearance_planes(grid.depth, grid.channels[family], grid.focal_px, places, planes)


def _fill_own(
    backend: Backend, grid: Grid, family: str, slots: Mapping[str, int], planes: DeviceArray
) -> None:
    """Values go up by one, since a probe takes 0 for no reading."""
    values = backend.xp.minimum(grid.channels[family][..., 0].astype(np.uint16), np.uint16(FAR - 2))
    planes[:, slots[""]] = (values + np.uint16(1)) | _blank(grid)


def _blank(grid: Grid) -> DeviceArray:
    """FAR where there is no reading, and 0 elsewhere."""
    return (~has_reading(grid.depth)).astype(np.uint16) * np.uint16(FAR)


PRODUCERS = {
    SHAPE: Producer(SHAPE_PLANES, _fill_shape),
    COLOUR: Producer(tuple(COLOUR_PLANES), _fill_appearance),
    INFRARED: Producer(tuple(GREY_PLANES), _fill_appearance),
}
_OWN = Producer(("",), _fill_own)


def plane_names(families: Families) -> Names:
    """In the order by which features number them. Depth is always first, as it scales the offsets."""
    made = (family for family in families if family != DEPTH)
    return DEPTH, *(
        f"{family}/{name}".rstrip("/") for family in made for name in PRODUCERS.get(family, _OWN).names
    )


def family_of(plane: str) -> str:
    return plane.partition("/")[0]


def with_planes(backend: Backend, grid: Grid, names: Names) -> Grid:
    """The grid with these planes for its probes. Planes that it has been given before are not made again."""
    if len(names) == 1:
        return grid if grid.planes is None else replace(grid, planes=None)
    if names not in grid.made_planes:
        grid.made_planes[names] = _make_planes(backend, grid, names)
    return replace(grid, planes=grid.made_planes[names])


def _make_planes(backend: Backend, grid: Grid, names: Names) -> DeviceArray:
    n_frames, height, width = grid.depth.shape
    if len(names) * (height + 2) * (width + 1) > MAX_FRAME_VALUES:
        raise InputError(
            f"{len(names)} planes of {width}×{height} are more than one frame can hold; use smaller frames, "
            "or fewer `features`"
        )
    planes = backend.xp.empty((n_frames, len(names), height, width), np.uint16)
    slots: dict[str, dict[str, int]] = {}
    for slot, name in enumerate(names):
        family, _, own_name = (name, "", "") if name in grid.channels else name.partition("/")
        slots.setdefault(family, {})[own_name] = slot
    if slots.pop(DEPTH, None):
        planes[:, 0] = grid.depth
    for family, own_slots in slots.items():
        PRODUCERS.get(family, _OWN).fill(backend, grid, family, own_slots, planes)
    return planes


def only_used(features: Array, families: Families) -> tuple[Array, Names]:
    """The planes that FEATURE or NODE records read, and the records numbered by those alone."""
    names = plane_names(families)
    if len(names) == 1:
        return features, names
    sources = sources_of(features)
    is_used = np.bincount(sources % IS_VALUE, minlength=len(names)) > 0
    is_used[0] = True
    if is_used.all():
        return features, names
    renumbered = (np.cumsum(is_used) - 1)[sources % IS_VALUE] | sources & IS_VALUE
    return with_sources(features, renumbered), tuple(np.array(names)[is_used].tolist())


def check_sources(features: Array, families: Families) -> None:
    """Raises ValueError if a FEATURE or NODE record names a plane that there is not."""
    n_planes = len(plane_names(families))
    sources = sources_of(features) if n_planes > 1 else np.zeros(1, np.int32)
    if (sources % IS_VALUE >= n_planes).any() or (sources == IS_VALUE).any():
        raise ValueError("a feature reads a plane that there is not")


def training_frames(store: FrameStore, names: Names, scratch: Path | None) -> Frames:
    """For a backend to make these planes from. With a `scratch` folder, their maps go to a file there."""
    compact = tuple(f"{SHAPE}/{name}" for name in COMPACT_PLANES)
    has_shape = names[1 : 1 + len(compact)] == compact
    full = names[1 + has_shape * len(compact) :]
    return Frames(
        store.frames,
        store.depth,
        store.labels,
        store.corners,
        store.cameras,
        n_planes=len(names),
        has_shape=has_shape,
        images_of=lambda number: {name: each[number] for name, each in store.images.items()},
        full_planes=partial(_make_planes, names=full),
        allocate=partial(allocate, scratch),
        made=store.made_planes.setdefault(names, {}),
    )
