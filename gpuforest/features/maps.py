"""The feature maps of the training frames: learning each family's reduction, and keeping what it gives."""

from functools import partial
from itertools import count
from pathlib import Path

import numpy as np

from gpuforest.backends.base import Backend
from gpuforest.backends.coarse import CoarseMaps
from gpuforest.backends.reference.backend import ReferenceBackend
from gpuforest.core.arrays import Array
from gpuforest.core.errors import InputError
from gpuforest.core.families import FAMILIES, image_of, is_pretrained
from gpuforest.core.limits import MAX_PLANES, NO_LABEL
from gpuforest.core.progress import stage
from gpuforest.data.store.frames import FrameStore
from gpuforest.data.store.spool import FileSpool, MemorySpool, allocate
from gpuforest.features.backbones import Backbone, keep_maps_of
from gpuforest.features.directions import Cells, learn_projection
from gpuforest.features.planes import plane_names
from gpuforest.features.reduction import Reduction, Reductions

_MOST_FRAMES = 1024  # that a reduction is learnt from
_MOST_VALUES = 40_000_000  # likewise, counting each channel of each cell
_MOST_CELLS = 100_000
_PIXELS = 16_384  # of a frame, whose labels say what its cells hold
_HOST = ReferenceBackend()


def families_with_maps(store: FrameStore) -> list[str]:
    """The pretrained ones, and those of the user's that are more than one whole number for each pixel."""
    return [
        family
        for family in store.families
        if is_pretrained(family)
        or (family not in FAMILIES and not store.images[family].are_pictures(store.cameras, (1,)))
    ]


def _evenly(values: Array, most: int) -> Array:
    """At most so many. The golden ratio's steps never fall into step with a frame's rows."""
    if len(values) <= most:
        return values
    return values[np.unique((np.arange(most) * 0.6180339887498949 % 1 * len(values)).astype(np.intp))]


def _cells_of(store: FrameStore, number: int, maps: Array, most: int) -> Cells:
    """Some of a frame's cells, and some of those that hold labels."""
    rows, columns, _ = maps.shape
    _, width, height = store.cameras[number].item()
    left, top = store.corners[number].tolist()
    labels = store.box(number)[1]
    y, x = np.divmod(_evenly(np.flatnonzero(labels != NO_LABEL), _PIXELS), labels.shape[1])
    row = (2 * (y + top) + 1) * rows // (2 * height)
    column = (2 * (x + left) + 1) * columns // (2 * width)
    places, place_of_pixel = np.unique(row * columns + column, return_inverse=True)
    counts = np.zeros((len(places), len(store.classes)), np.float32)
    np.add.at(counts, (place_of_pixel, labels[y, x]), 1)
    chosen = _evenly(np.arange(len(places)), most)
    anywhere = _evenly(np.arange(rows * columns), max(most // 4, min(most, 100)))
    return Cells(
        maps[np.divmod(anywhere, columns)],
        maps[np.divmod(places[chosen], columns)],
        counts[chosen],
    )


def _learn(store: FrameStore, family: str, backbone: Backbone | None, maps: dict[int, Array]) -> Reduction:
    channels = sorted({each.shape[2] for each in maps.values()})
    if len(channels) > 1:
        raise InputError(
            f"some {family} maps have {channels[0]} channels and some {channels[-1]}; give every frame's as "
            "(rows, columns, channels), with the same channels"
        )
    most = max(min(_MOST_CELLS, _MOST_VALUES // channels[0]) // len(maps), 1)
    parts = [_cells_of(store, number, each, most) for number, each in maps.items()]
    cells = Cells(*map(np.concatenate, zip(*parts, strict=True)))
    learnt = families_with_maps(store)
    n_fixed = len(plane_names(tuple(each for each in store.families if each not in learnt)))
    return Reduction(family, learn_projection(cells, (MAX_PLANES - n_fixed) // len(learnt)), backbone)


def _reduce(
    store: FrameStore,
    family: str,
    backend: Backend,
    backbone: Backbone | None,
    scratch: Path | None,
    progress: bool,
) -> tuple[Reduction, Array, Array]:
    """The reduction; each frame's planes, rows and columns; and their values, one frame after another."""
    images = store.images[image_of(family)]
    n_done = count(1)
    shapes = []
    values = FileSpool(np.uint16, scratch) if scratch else MemorySpool(np.uint16, len(store))
    with stage("Feature maps", len(store), progress and bool(backbone)) as advance:

        def maps_of(number: int) -> Array:
            maps = backbone.maps_on_host(backend, images[number]) if backbone else images[number]
            advance(next(n_done))
            return maps

        numbers = _evenly(np.flatnonzero(store.class_counts.any(axis=1)), _MOST_FRAMES).tolist()
        held = {number: maps_of(number) for number in numbers}
        reduction = _learn(store, family, backbone, held)
        for number in range(len(store)):
            (maps,) = reduction.quantise(
                _HOST, (held.pop(number) if number in held else maps_of(number))[None]
            )
            shapes.append(maps.shape)
            values.append(maps)
    return reduction, np.array(shapes), values.finish()


def reduce_maps(
    store: FrameStore, backend: Backend, backbone: Backbone | None, scratch: Path | None, progress: bool
) -> tuple[Reductions, CoarseMaps]:
    """Run any network on the frames, learn the reductions, and give the maps that probes are to read.

    With a `scratch` folder, those go to a file there, and the network's own are not kept.
    """
    if backbone and scratch is None:
        keep_maps_of(len(store))
    found = [
        _reduce(store, family, backend, backbone if is_pretrained(family) else None, scratch, progress)
        for family in families_with_maps(store)
    ]
    if not found:
        return (), CoarseMaps()
    reductions, shapes, values = zip(*found, strict=True)
    coarse = CoarseMaps.for_shapes(shapes, store.cameras, store.corners, partial(allocate, scratch))
    coarse.values[-1] = 0
    for family, remaining in enumerate(values):
        for number in range(len(store)):
            target = coarse.of_frame(number, family)
            target[...] = remaining[: target.size].reshape(target.shape)
            remaining = remaining[target.size :]
    return reductions, coarse
