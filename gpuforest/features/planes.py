"""The named planes that probes read: which a model has, and making them for labelling and for training.

A plane's name is its family and its own name, as in "shape/up_angle". Depth and a user's own plane have only
the one, and those of feature maps are numbered. A feature holds its plane's place in its model's list of
names.
"""

from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from gpuforest.backends.base import Backend
from gpuforest.backends.coarse import CoarseMaps
from gpuforest.backends.frames import Frames
from gpuforest.backends.layout import IS_VALUE, Grid, sources_of, with_sources
from gpuforest.backends.shape import COMPACT_PLANES
from gpuforest.core.arrays import Array, DeviceArray
from gpuforest.core.errors import InputError
from gpuforest.core.families import DEPTH, SHAPE, Families, Names, channels_of, image_of
from gpuforest.core.frame import Frame
from gpuforest.core.limits import MAX_FRAME_VALUES, MAX_PLANES
from gpuforest.data.own_planes import require_plain
from gpuforest.data.store.frames import FrameStore
from gpuforest.data.store.spool import allocate, fits_in_memory
from gpuforest.features.extractors import extractor_of
from gpuforest.features.reduction import Reductions


def _full_names(family: str, names: Names) -> list[str]:
    return [f"{family}/{name}".rstrip("/") for name in names]


def plane_names(families: Families, reductions: Reductions = ()) -> Names:
    """Those of a new model. Depth is always first, as it scales the offsets, and feature maps are last."""
    learnt = [each.family for each in reductions]
    fixed = [family for family in dict.fromkeys([DEPTH, *families]) if family not in learnt]
    names = [_full_names(family, extractor_of(family, reductions).names) for family in (*fixed, *learnt)]
    return tuple(chain.from_iterable(names))


def is_of_maps(plane: str) -> bool:
    return plane.partition("/")[2].isdecimal()


def check_planes(names: Any, families: Families, reductions: Reductions = ()) -> Names:
    """From a file. Raises ValueError if they are malformed, and NotImplementedError for one that is new."""
    if not isinstance(names, list | tuple) or len(set(names)) != len(names) or len(names) > MAX_PLANES:
        raise ValueError("its planes are malformed")
    if names[0] != DEPTH or {*map(family_of, names)} != {DEPTH, *families}:
        raise ValueError("its planes are not those of its features")
    for each in reductions:
        own = _full_names(each.family, each.names)
        if [*names[names.index(own[0]) :][: len(own)]] != own:
            raise ValueError("its planes are not those of its feature maps")
    for name in names:
        extractor = extractor_of(family_of(name), reductions if is_of_maps(name) else ())
        if name not in _full_names(family_of(name), extractor.names + extractor.retired):
            raise NotImplementedError(f"a model with the plane {name}")
    return tuple(names)


def family_of(plane: str) -> str:
    return plane.partition("/")[0]


def require_fitting(frame: Frame, names: Names) -> None:
    """Raises InputError if one of a frame's own planes is not of the kind that a model reads as it is."""
    for name, image in frame.planes.items():
        if name in names:
            require_plain(image, frame.depth.shape, name)


def with_planes(backend: Backend, grid: Grid, names: Names, reductions: Reductions = ()) -> Grid:
    """The grid with these planes for its probes. Planes that it has been given before are not made again."""
    if len(names) == 1:
        return grid if grid.planes is None else replace(grid, planes=None)
    key = names, reductions
    if key not in grid.made_planes:
        grid.made_planes[key] = _make_planes(backend, grid, *key)
    return replace(grid, planes=grid.made_planes[key])


def _make_planes(backend: Backend, grid: Grid, names: Names, reductions: Reductions = ()) -> DeviceArray:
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
        extractor_of(family, reductions).fill(backend, grid, images[image_of(family)], own_slots, planes)
    return planes


def only_used(features: Array, names: Names) -> tuple[Array, Names]:
    """The planes that FEATURE or NODE records read, and the records numbered by those alone.

    A family of feature maps is kept whole, or not at all.
    """
    if len(names) == 1:
        return features, names
    sources = sources_of(features)
    is_used = np.bincount(sources % IS_VALUE, minlength=len(names)) > 0
    is_used[0] = True
    groups = np.array([family_of(name) if is_of_maps(name) else name for name in names])
    is_used = np.isin(groups, groups[is_used])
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


def training_frames(
    store: FrameStore, names: Names, scratch: Path | None, coarse: CoarseMaps | None = None
) -> Frames:
    """For a backend to make these planes from. With a `scratch` folder, their maps go to a file there."""
    has_shape = has_compact_shape(names)
    coarse = coarse or CoarseMaps()
    fixed = names[: len(names) - coarse.n_planes]
    full = fixed[1 + has_shape * len(COMPACT_PLANES) :]
    images = {name: store.images[name] for name in channels_of(tuple(map(family_of, full)))}
    has_room = scratch is None and fits_in_memory(len(fixed) * store.depth.nbytes)
    return Frames(
        store.frames,
        store.depth,
        store.labels,
        store.corners,
        store.cameras,
        n_planes=len(names),
        has_shape=has_shape,
        images_of=lambda number: {name: each[number] for name, each in images.items()},
        full_planes=partial(_make_planes, names=full),
        every_plane=partial(_make_planes, names=fixed) if has_room and 2 * len(full) > len(fixed) else None,
        coarse=coarse,
        allocate=partial(allocate, scratch),
        made=store.made_planes.setdefault(fixed, {}),
    )
