"""The named planes that probes read: which a model has, and making them for labelling and for training.

A plane's name is its family and its own name, as in "shape/up_angle". Depth and a user's own plane have only
the one. A feature holds its plane's place in its model's list of names.
"""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gpuforest.backends.base import Backend
from gpuforest.backends.frames import Frames
from gpuforest.backends.layout import IS_VALUE, Grid, sources_of, with_sources
from gpuforest.backends.shape import COMPACT_PLANES
from gpuforest.core.arrays import Array, DeviceArray
from gpuforest.core.errors import InputError
from gpuforest.core.families import DEPTH, SHAPE, Families, Names, image_of
from gpuforest.core.limits import MAX_FRAME_VALUES, MAX_PLANES
from gpuforest.data.store.frames import FrameStore
from gpuforest.data.store.spool import allocate
from gpuforest.features.extractors import extractor_of


def _full_names(family: str, names: Names) -> list[str]:
    return [f"{family}/{name}".rstrip("/") for name in names]


def plane_names(families: Families) -> Names:
    """Those of a new model. Depth is always first, as it scales the offsets."""
    families = tuple(dict.fromkeys([DEPTH, *families]))
    return tuple(name for family in families for name in _full_names(family, extractor_of(family).names))


def check_planes(names: Any, families: Families) -> Names:
    """From a file. Raises ValueError if they are malformed, and NotImplementedError for one that is new."""
    if not isinstance(names, list | tuple) or len(set(names)) != len(names) or len(names) > MAX_PLANES:
        raise ValueError("its planes are malformed")
    if names[0] != DEPTH or {*map(family_of, names)} != {DEPTH, *families}:
        raise ValueError("its planes are not those of its features")
    for name in names:
        extractor = extractor_of(family_of(name))
        if name not in _full_names(family_of(name), extractor.names + extractor.retired):
            raise NotImplementedError(f"a model with the plane {name}")
    return tuple(names)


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
        family, _, own_name = name.partition("/")
        slots.setdefault(family, {})[own_name] = slot
    images = {DEPTH: grid.depth, **grid.channels}
    for family, own_slots in slots.items():
        extractor_of(family).fill(backend, grid, images[image_of(family)], own_slots, planes)
    return planes


def only_used(features: Array, names: Names) -> tuple[Array, Names]:
    """The planes that FEATURE or NODE records read, and the records numbered by those alone."""
    if len(names) == 1:
        return features, names
    sources = sources_of(features)
    is_used = np.bincount(sources % IS_VALUE, minlength=len(names)) > 0
    is_used[0] = True
    if is_used.all():
        return features, names
    renumbered = (np.cumsum(is_used) - 1)[sources % IS_VALUE] | sources & IS_VALUE
    return with_sources(features, renumbered), tuple(np.array(names)[is_used].tolist())


def check_sources(features: Array, names: Names) -> None:
    """Raises ValueError if a FEATURE or NODE record names a plane that there is not."""
    n_planes = len(names)
    sources = sources_of(features) if n_planes > 1 else np.zeros(1, np.int32)
    if (sources % IS_VALUE >= n_planes).any() or (sources == IS_VALUE).any():
        raise ValueError("a feature reads a plane that there is not")


def has_compact_shape(names: Names) -> bool:
    """Whether training can keep the shape planes in little room. Models of format 2 have others."""
    return [*names[1 : 1 + len(COMPACT_PLANES)]] == _full_names(SHAPE, COMPACT_PLANES)


def training_frames(store: FrameStore, names: Names, scratch: Path | None) -> Frames:
    """For a backend to make these planes from. With a `scratch` folder, their maps go to a file there."""
    has_shape = has_compact_shape(names)
    full = names[1 + has_shape * len(COMPACT_PLANES) :]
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
