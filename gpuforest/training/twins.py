"""Which stored frames are near-copies of one another, so that learning from one gives the other away.

Twins look alike, and have the same classes in about the same places. A fixed camera's frames all look alike,
so what is labelled in them must have stayed put too. All of it is in whole numbers, as it decides a model.
"""

import math
from functools import cached_property

import numpy as np

from gpuforest.backends.frames import uncrop
from gpuforest.core.arrays import Array
from gpuforest.core.families import needs_depth
from gpuforest.core.limits import FAR, NO_LABEL
from gpuforest.data.store.frames import FrameStore

_SIDE = 16  # of a thumbnail
_CELLS = 32  # along each side of the grid in which classes are placed; a row of them is one uint32
_DEPTH_SHIFT = 4  # readings agree if they are within a sixteenth
_GREY_STEPS = 4096
_ALIKE = 0.5  # of a thumbnail's points
_SAME_PLACES = 0.92  # of the average class's cells, which lie in or beside a cell of that class in the other
_PLACED_PIXELS = 30_000
_BLOCK_FRAMES = 4096


def _depth_thumbnail(box: Array) -> Array:
    rows, columns = ((2 * np.arange(_SIDE) + 1) * side // (2 * _SIDE) for side in box.shape)
    return box[rows[:, None], columns].ravel()


def _grey_thumbnail(image: Array) -> Array:
    """The means of blocks, from the darkest at 0 to the brightest."""
    starts = [np.arange(_SIDE) * side // _SIDE for side in image.shape[:2]]
    values = image if image.dtype.kind == "u" else np.rint(image.astype(np.float64) * _GREY_STEPS)
    strips = np.add.reduceat(values, starts[0], axis=0, dtype=np.float64)
    sums = np.add.reduceat(strips, starts[1], axis=1).sum(axis=2)
    heights, widths = (
        np.diff(each, append=side).clip(1) for each, side in zip(starts, image.shape[:2], strict=True)
    )
    means = (sums / np.outer(heights, widths)).ravel()
    return np.asarray(np.rint((means - means.min()) / (np.ptp(means) or 1) * _GREY_STEPS))


def _depths_agree(own: Array, others: Array) -> Array:
    has_reading = (own != FAR) | (others != FAR)
    is_near = has_reading & (np.abs(others - own) <= own >> _DEPTH_SHIFT)
    return np.asarray(is_near.sum(axis=1) >= _ALIKE * has_reading.sum(axis=1))


def _greys_agree(own: Array, others: Array) -> Array:
    """Within a third of the picture's own contrast."""
    contrast = np.abs(own - own.sum() // len(own)).sum() // len(own)
    gaps = others - own
    gaps -= gaps.sum(axis=1, keepdims=True) // len(own)
    return np.asarray((3 * np.abs(gaps) <= contrast).sum(axis=1) >= _ALIKE * len(own))


def _dilated(places: Array) -> Array:
    across = places | places << 1 | places >> 1
    grown = across.copy()
    grown[..., 1:] |= across[..., :-1]
    grown[..., :-1] |= across[..., 1:]
    return np.asarray(grown)


class Twins:
    def __init__(self, store: FrameStore) -> None:
        self._store = store
        self._originals = np.flatnonzero(store.is_original)
        self._has_depth = needs_depth(store.families)
        self._places: dict[int, Array] = {}

    def of(self, frame: int) -> Array:
        """(frames,) bool: an original frame's twins and itself, with the augmented copies of them all."""
        store = self._store
        own = int(store.origin[frame])
        medians = store.median_depth[self._originals]
        maybe = np.flatnonzero(np.abs(medians - medians[own]) <= medians[own] / 10)
        agree = _depths_agree if self._has_depth else _greys_agree
        thumbnail = self._thumbnails[own].astype(np.int32)
        is_twin = np.arange(len(medians)) == own
        for start in range(0, len(maybe), _BLOCK_FRAMES):
            block = maybe[start : start + _BLOCK_FRAMES]
            alike = block[agree(thumbnail, self._thumbnails[block].astype(np.int32)) & (block != own)]
            if len(alike):
                is_twin[alike] = self._have_same_places(own, alike)
        return is_twin[store.origin]

    @cached_property
    def _thumbnails(self) -> Array:
        store = self._store
        thumbnails = np.empty((len(self._originals), _SIDE**2), np.uint16)
        for row, frame in zip(thumbnails, self._originals.tolist(), strict=True):
            if self._has_depth:
                row[:] = _depth_thumbnail(self._view(frame, store.box(frame)[0], FAR))
            else:
                row[:] = _grey_thumbnail(next(iter(store.images.values()))[frame])
        return thumbnails

    def _view(self, frame: int, box: Array, outside: int) -> Array:
        """A cut-out is compared by its box. Anything larger is put in its frame, as its box may vary."""
        camera = self._store.cameras[frame]
        if 2 * box.size < int(camera["width"]) * int(camera["height"]):
            return box
        return uncrop(box, self._store.corners[frame], camera, outside)

    def _have_same_places(self, own: int, others: Array) -> Array:
        """Only cells that are labelled in both count, so different strokes do not tell two frames apart."""
        first = self._places_in(own)[None]
        second = np.array([self._places_in(other) for other in others.tolist()])
        n_cells = n_near = np.zeros(second.shape[:2], np.int64)
        for one, other in (first, second), (second, first):
            shown = one & np.bitwise_or.reduce(other, axis=1, keepdims=True)
            n_cells = n_cells + np.bitwise_count(shown).sum(axis=2, dtype=np.int64)
            n_near = n_near + np.bitwise_count(shown & _dilated(other)).sum(axis=2, dtype=np.int64)
        percents = (100 * n_near // np.maximum(n_cells, 1)).sum(axis=1)
        return np.asarray(percents >= 100 * _SAME_PLACES * np.count_nonzero(n_cells, axis=1))

    def _places_in(self, original: int) -> Array:
        """(classes, rows) uint32, with a bit for each cell that holds the class."""
        if original not in self._places:
            frame = self._originals[original]
            labels = self._view(frame, self._store.box(frame)[1], NO_LABEL)
            height, width = labels.shape
            step = 1 + labels.size // _PLACED_PIXELS
            while math.gcd(step, width) > 1:  # or some columns would never be looked at
                step += 1
            rows, columns = np.divmod(np.arange(0, labels.size, step), width)
            holds = np.zeros((NO_LABEL + 1, _CELLS, _CELLS), bool)
            holds[labels.ravel()[::step], rows * _CELLS // height, columns * _CELLS // width] = True
            bits = np.packbits(holds[: len(self._store.classes)], axis=2, bitorder="little")
            self._places[original] = bits.view("<u4")[..., 0]
        return self._places[original]
