"""The colour and infrared beside a stream's depth: finding those of its moment, and those of its pixels."""

import logging
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Generic, TypeVar

import numpy as np

from gpuforest.core.arrays import Array
from gpuforest.core.camera import Camera
from gpuforest.core.errors import InputError, InputWarning
from gpuforest.core.limits import LONGEST_GAP_S
from gpuforest.streams.sources.base import Frames

Item = TypeVar("Item")

_LEAST_UNSEEN_SHARE = 0.1  # less than this is the shadow that any two lenses cast

_log = logging.getLogger(__name__)


class Nearest(Generic[Item]):
    """Walks through (seconds, item) beside the depth, holding only two at a time."""

    def __init__(self, items: Iterator[tuple[float, Item]]) -> None:
        self._items = items
        self._earlier = self._next()
        self._later = self._next()

    def _next(self) -> tuple[float, Item | None]:
        return next(self._items, (math.inf, None))

    def __call__(self, time_s: float) -> Item | None:
        """None if there is none near that time. Times must be asked for in order."""
        while self._later[0] <= time_s:
            self._earlier = self._later
            self._later = self._next()
        taken_s, item = min(self._earlier, self._later, key=lambda entry: abs(entry[0] - time_s))
        return item if abs(taken_s - time_s) <= LONGEST_GAP_S else None


def paired(frames: Frames, names: Sequence[str], origin: str) -> Frames:
    """Those of the frames that have these images. The others had none near their time, and are counted."""
    n_read = n_alone = 0
    with closing(frames):
        for frame in frames:
            n_read += 1
            if frame.images.keys() >= {*names}:
                yield frame
            else:
                n_alone += 1
    if n_alone:
        message = (
            f"{n_alone:,} of the {n_read:,} frames of {origin} have no {' or '.join(names)} stamped within "
            f"{LONGEST_GAP_S:g} s"
        )
        if n_alone == n_read:
            raise InputError(f"{message}; record them all together, on one clock")
        warnings.warn(f"{message}, so they were left out", InputWarning, stacklevel=2)


def moved_onto_depth(colour: Array, depth_m: Array, cameras: tuple[Camera, Camera], pose: Array) -> Array:
    """(H, W, 3) colour for each pixel of the depth. It is black with no reading, or outside its own view.

    `cameras` are the depth's and the colour's. `pose` is the (3, 4) rotation and step from one to the other.
    """
    own, other = cameras
    rows, columns = np.nonzero(depth_m)
    points = own.points(columns.astype(np.float32), rows.astype(np.float32), depth_m[rows, columns])
    points = points @ pose[:, :3].T.astype(np.float32) + pose[:, 3].astype(np.float32)
    # A lens's formula holds only within its view, and may fold what is far outside back into the picture.
    corner_x, corner_y = other.rays(*np.meshgrid([0.0, other.width], [0.0, other.height]))
    is_ahead = np.hypot(points[:, 0], points[:, 1]) < points[:, 2] * np.hypot(corner_x, corner_y).max()
    x, y = np.rint(other.project(points[is_ahead])).astype(np.intp).T
    is_inside = (x >= 0) & (x < other.width) & (y >= 0) & (y < other.height)
    seen = np.flatnonzero(is_ahead)[is_inside]
    moved = np.zeros((*depth_m.shape, 3), colour.dtype)
    moved[rows[seen], columns[seen]] = colour[y[is_inside], x[is_inside]]
    return moved


def telling_of_unseen(frames: Frames) -> Frames:
    """For frames whose colour was moved onto the depth. A colour camera often has the narrower view."""
    with closing(frames):
        for number, frame in enumerate(frames):
            if number == 0 and frame.depth is not None and frame.colour is not None and frame.depth.any():
                share = 1 - frame.colour[frame.depth > 0].any(axis=-1).mean()
                if share >= _LEAST_UNSEEN_SHARE:
                    _log.info(
                        f"The colour camera does not see {share:.0%} of the readings, so their colour is "
                        "black. A model labels those well only if it learnt from such frames"
                    )
            yield frame
