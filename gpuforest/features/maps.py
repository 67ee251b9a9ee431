"""The feature maps of the training frames: learning each family's reduction, and keeping what it gives."""

from dataclasses import dataclass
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
_MOST_CELLS = 100_000  # likewise
_MOST_VALUES = 40_000_000  # likewise, counting each channel of each cell
_PIXELS = 16_384  # of a frame, whose labels say what its cells hold
_GOLDEN_RATIO = 0.6180339887498949
_HOST = ReferenceBackend()


def families_with_maps(store: FrameStore) -> list[str]:
    """The pretrained ones, and those of the user's that are more than one whole number for each pixel."""

    def is_plain(family: str) -> bool:
        return family in FAMILIES or store.images[family].are_pictures(store.cameras, (1,))

    return [family for family in store.families if is_pretrained(family) or not is_plain(family)]


def _evenly(values: Array, most: int) -> Array:
    """At most so many. The golden ratio's steps never fall into step with a frame's rows."""
    if len(values) <= most:
        return values
    return values[np.unique((np.arange(most) * _GOLDEN_RATIO % 1 * len(values)).astype(np.intp))]


@dataclass(frozen=True, eq=False)
class Reducer:
    """Runs any network on the frames, learns the reductions, and gives the maps that probes are to read."""

    store: FrameStore
    in_use: Array  # (frames,) bool: those that may be learnt from
    weight_maps: list[Array] | None
    backend: Backend
    backbone: Backbone | None
    scratch: Path | None  # if given, the reduced maps go to a file there, and the network's own are not kept
    progress: bool

    def reduce(self) -> tuple[Reductions, CoarseMaps]:
        store = self.store
        if self.backbone and self.scratch is None:
            keep_maps_of(len(store))
        reductions, shapes, values = zip(*map(self._reduce, families_with_maps(store)), strict=True)
        coarse = CoarseMaps.for_shapes(shapes, store.cameras, store.corners, partial(allocate, self.scratch))
        coarse.values[-1] = 0
        for family, remaining in enumerate(values):
            for number in range(len(store)):
                target = coarse.of_frame(number, family)
                target[...] = remaining[: target.size].reshape(target.shape)
                remaining = remaining[target.size :]
        return reductions, coarse

    def _reduce(self, family: str) -> tuple[Reduction, Array, Array]:
        """The reduction; each frame's planes, rows and columns; and their values, a frame after another."""
        n_frames = len(self.store)
        images = self.store.images[image_of(family)]
        backbone = self.backbone if is_pretrained(family) else None
        n_done = count(1)
        shapes = []
        values = FileSpool(np.uint16, self.scratch) if self.scratch else MemorySpool(np.uint16, n_frames)
        with stage("Feature maps", n_frames, self.progress and bool(backbone)) as advance:

            def maps_of(number: int) -> Array:
                maps = backbone.maps_on_host(self.backend, images[number]) if backbone else images[number]
                advance(next(n_done))
                return maps

            numbers = _evenly(np.flatnonzero(self.in_use), _MOST_FRAMES).tolist()
            held = {number: maps_of(number) for number in numbers}
            reduction = self._learn(family, backbone, held)
            for number in range(n_frames):
                maps = held.pop(number) if number in held else maps_of(number)
                (reduced,) = reduction.quantise(_HOST, maps[None])
                shapes.append(reduced.shape)
                values.append(reduced)
        return reduction, np.array(shapes), values.finish()

    def _learn(self, family: str, backbone: Backbone | None, maps: dict[int, Array]) -> Reduction:
        channels = sorted({each.shape[2] for each in maps.values()})
        if len(channels) > 1:
            raise InputError(
                f"some {family} maps have {channels[0]} channels and some {channels[-1]}; give every frame's "
                "as (rows, columns, channels), with the same channels"
            )
        most = max(min(_MOST_CELLS, _MOST_VALUES // channels[0]) // len(maps), 1)
        parts = [self._cells_of(number, each, most) for number, each in maps.items()]
        cells = Cells(*map(np.concatenate, zip(*parts, strict=True)))
        learnt = families_with_maps(self.store)
        n_fixed = len(plane_names(tuple(each for each in self.store.families if each not in learnt)))
        return Reduction(family, learn_projection(cells, (MAX_PLANES - n_fixed) // len(learnt)), backbone)

    def _cells_of(self, number: int, maps: Array, most: int) -> Cells:
        """Some of a frame's cells, and some of those that hold labels."""
        store = self.store
        rows, columns, _ = maps.shape
        _, width, height = store.cameras[number].item()
        left, top = store.corners[number].tolist()
        labels = store.box(number)[1]
        y, x = np.divmod(_evenly(np.flatnonzero(labels != NO_LABEL), _PIXELS), labels.shape[1])
        row = (2 * (y + top) + 1) * rows // (2 * height)
        column = (2 * (x + left) + 1) * columns // (2 * width)
        places, place_of_pixel = np.unique(row * columns + column, return_inverse=True)
        weights = np.broadcast_to(self.weight_maps[number] if self.weight_maps else 1.0, (height, width))
        counts = np.zeros((len(places), len(store.classes)), np.float32)
        np.add.at(counts, (place_of_pixel, labels[y, x]), weights[y + top, x + left].astype(np.float32))
        chosen = _evenly(np.arange(len(places)), most)
        anywhere = _evenly(np.arange(rows * columns), max(most // 4, min(most, 100)))
        return Cells(
            maps[np.divmod(anywhere, columns)], maps[np.divmod(places[chosen], columns)], counts[chosen]
        )
