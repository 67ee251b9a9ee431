"""Training frames as the camera gave them, and where a backend puts the planes that it makes from them.

Planes are kept at the resolution that they really have, so they take little room beside the depth:

- The two heights of the shape family are not kept. A probe works them out from the depth that it lands on
  and the frame's scene, which is eight floats.
- Its other three planes are constant over a cell, so each is a map with one value for each cell.
- Feature maps come last, and stay at their own resolution. `coarse.py` says how they are read.
- Any other plane is a map with one value for each pixel.

A probe that lands on no reading gives FAR whatever the map holds there. So it gives just what it would from
the whole planes that labelling makes.

On a CPU, probes that mix all these kinds take twice as long. So if whole maps, such as those of colour, would
take most of the room anyway, it keeps every plane whole: see `Frames.whole`.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gpuforest.backends.coarse import CoarseMaps
from gpuforest.backends.layout import MAPS, Grid
from gpuforest.backends.shape import CELL_PLANES, COMPACT_PLANES, Optics
from gpuforest.core.arrays import Array, DeviceArray
from gpuforest.core.limits import FAR

DeviceFrames: TypeAlias = Any  # whatever the backend's `put_frames` returns


def uncrop(box: Array, corner: Array, camera: np.void, outside: int) -> Array:
    """A stored box, less its extra row and column, in its place in the whole frame of a CAMERA record."""
    left, top = corner
    whole = np.full((camera["height"], camera["width"]), outside, box.dtype)
    whole[top : top + len(box) - 1, left : left + box.shape[1] - 1] = box[:-1, :-1]
    return whole


@dataclass(frozen=True, eq=False)
class Frames:
    """Frames one after another in flat arrays, on the host. Each is cropped to a box."""

    records: Array  # (frames,) FRAME
    depth: Array  # (values + 1,) uint16; the spare value is for 32-bit gathers
    labels: Array  # (values,) uint8, or empty if nothing is to be drawn
    corners: Array  # (frames, 2) left and top of each box in its whole frame
    cameras: Array  # (frames,) CAMERA
    n_planes: int = 1  # that features may read, of which the first is depth
    has_shape: bool = False  # whether COMPACT_PLANES come next
    images_of: Callable[[int], dict[str, Array]] = lambda _: {}  # a whole frame's, each (H, W, components)
    # From a backend and a Grid on it of whole frames and their images, the (N, planes, H, W) uint16 planes
    # from `first_full` up to `first_coarse`.
    full_planes: Callable[[Any, Grid], DeviceArray] | None = None
    every_plane: Callable[[Any, Grid], DeviceArray] | None = None  # likewise from depth on, if there is room
    is_whole: bool = False  # whether even depth has a map, so that all planes are read alike
    coarse: CoarseMaps = field(default_factory=CoarseMaps)
    allocate: Callable[[int], Array] = lambda size: np.empty(size, np.uint16)  # for maps on the host
    made: dict[str, Any] = field(default_factory=dict)  # by a backend's name, to use again
    on_made: Callable[[], object] = lambda: None  # the host calls it once it has made each frame's maps

    def whole(self) -> "Frames":
        """The same frames, with a value for each pixel in all planes but the coarse, if there is room."""
        if self.every_plane is None:
            return self
        return replace(self, has_shape=False, is_whole=True, full_planes=self.every_plane)

    @property
    def first_full(self) -> int:
        """The first plane whose map has a value for each pixel."""
        return 1 + len(COMPACT_PLANES) if self.has_shape else int(not self.is_whole)

    @cached_property
    def first_coarse(self) -> int:
        return self.n_planes - self.coarse.n_planes

    @property
    def maps(self) -> Array:
        """(frames,) MAPS records."""
        return self._layout[0]

    @property
    def n_map_values(self) -> int:
        return self._layout[1]

    @property
    def nbytes(self) -> int:
        """With their maps."""
        return self.depth.nbytes + self.labels.nbytes + 2 * (self.n_map_values + len(self.coarse.values) - 1)

    @cached_property
    def _layout(self) -> tuple[Array, int]:
        width = self.records["width"].astype(np.int64)
        height = self.records["height"].astype(np.int64)
        maps = np.zeros(len(self.records), MAPS)
        maps["left"], maps["top"] = self.corners.T
        maps["cell"] = 1
        if self.has_shape:
            optics = np.array([Optics.of(h, w, focal_px) for focal_px, w, h in self.cameras.tolist()])
            for name, column in zip(Optics._fields, optics.T, strict=True):
                maps[name] = column
            maps["columns"] = (maps["left"] % maps["cell"] + width) // maps["cell"] + 1
            maps["rows"] = (maps["top"] % maps["cell"] + height) // maps["cell"] + 1
        sizes = (self.first_coarse - self.first_full) * (width + 1) * (height + 1)
        sizes += len(CELL_PLANES) * maps["rows"] * maps["columns"]
        maps["offset"] = np.cumsum(sizes) - sizes
        return maps, int(sizes.sum())

    def box(self, number: int) -> Array:
        """One frame's depth, with its extra row and column."""
        offset, width, height = self.records[number].item()
        return self.depth[offset : offset + (width + 1) * (height + 1)].reshape(height + 1, -1)

    def whole_depth(self, number: int) -> Array:
        """(H, W) uint16, with FAR for no reading."""
        return uncrop(self.box(number), self.corners[number], self.cameras[number], FAR)


class HostFrames(NamedTuple):
    """What the probes of a backend on the host read."""

    records: Array
    depth: Array
    labels: Array
    maps: Array  # (frames,) MAPS
    values: Array  # (n_map_values + 2,) uint16 of all the maps; the spare ones are for 32-bit gathers
    scenes: Array  # (frames, N_SCENE_FIELDS) float32
    first_full: int
    n_planes: int
    first_coarse: int = 1
    coarse: Array = CoarseMaps().records
    coarse_values: Array = CoarseMaps().values
