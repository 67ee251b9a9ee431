"""Making a chunk of training frames' planes on the card, from what the camera gave."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np

from gpuforest.backends.base import Backend
from gpuforest.backends.cuda.launching import Launcher
from gpuforest.backends.cuda.room import CELL_FLOATS
from gpuforest.backends.frames import Frames
from gpuforest.backends.layout import Grid
from gpuforest.backends.shape import N_SCENE_FIELDS
from gpuforest.core.arrays import Array, DeviceArray

_SHAPE_SHARED_BYTES = 2560
_ALIGNMENT = 16


class Chunk(NamedTuple):
    """Some neighbouring frames, as a kernel's CHUNK_PARAMETERS."""

    records: DeviceArray  # FRAME records of all the frames
    first_frame: int
    end_frame: int
    planes: DeviceArray  # from the start of the first frame on; each frame's lie one after another
    n_planes: int  # that features may read
    first_coarse: int  # and so how many `planes` has
    coarse: DeviceArray  # COARSE records of all the frames
    n_coarse: int  # for each frame
    coarse_values: DeviceArray  # from the start of the first frame on


class _Stack(NamedTuple):
    """Neighbouring frames that have one camera, and images of one kind."""

    first: int
    images: list[dict[str, Array]]


class PlaneMaker:
    """A chunk is sent as one array of bytes: its depth, any coarse maps, and each stack's images by name."""

    def __init__(self, frames: Frames, backend: Backend, launcher: Launcher) -> None:
        self.frames = frames
        self.records = launcher.put(frames.records)
        self._backend = backend
        self._launcher = launcher
        self._starts = np.append(frames.records["offset"], len(frames.depth) - 1)
        self.coarse_starts = frames.coarse.starts(len(frames.records))
        coarse = launcher.put(frames.coarse.records.ravel()), frames.coarse.records.shape[1]
        none = launcher.xp.empty((0,), np.uint16)
        self.no_chunk = Chunk(self.records, 0, 0, none, frames.n_planes, frames.first_coarse, *coarse, none)
        if frames.first_coarse == 1:
            return
        boxes = frames.maps.copy()
        self._cell_starts = np.append(0, np.cumsum(boxes["rows"].astype(np.int64) * boxes["columns"]))
        boxes["offset"] = self._cell_starts[:-1]
        self._boxes = launcher.put(boxes)
        self._cameras = launcher.put(frames.cameras)
        self._scenes = launcher.xp.empty((len(boxes), N_SCENE_FIELDS), np.float32)
        self._n_scenes = 0  # that are known, as the first pass goes through the frames in order

    def values(self, numbers: range) -> slice:
        """Where some frames lie in the depth and in the labels."""
        return slice(int(self._starts[numbers.start]), int(self._starts[numbers.stop]))

    def n_cell_floats(self, numbers: range) -> int:
        return CELL_FLOATS * int(self._cell_starts[numbers.stop] - self._cell_starts[numbers.start])

    def _stacks(self, numbers: range) -> Iterator[_Stack]:
        frames = self.frames
        if frames.first_coarse == frames.first_full:
            return
        images = {number: frames.images_of(number) for number in numbers}

        def kind(number: int) -> object:
            return frames.cameras[number].item(), [(i.shape, i.dtype) for i in images[number].values()]

        for _, alike in groupby(numbers, kind):
            stacked = list(alike)
            yield _Stack(stacked[0], [images[number] for number in stacked])

    def raw(self, numbers: range) -> Array:
        """The bytes to send."""
        parts = [self.frames.depth[self.values(numbers)].view(np.uint8)]
        if self.frames.coarse.n_planes:
            start, stop = self.coarse_starts[[numbers.start, numbers.stop]]
            parts.append(self.frames.coarse.values[start:stop].view(np.uint8))
        for stack in self._stacks(numbers):
            for name in stack.images[0]:
                parts.append(np.zeros(-sum(map(len, parts)) % _ALIGNMENT, np.uint8))
                parts += [np.ravel(each[name]).view(np.uint8) for each in stack.images]
        return np.concatenate(parts) if len(parts) > 1 else parts[0]

    def depth(self, numbers: range, raw: DeviceArray) -> Chunk:
        """The depth and any coarse maps of frames that have been sent."""
        values = self.values(numbers)
        n_depths = values.stop - values.start
        n_coarse = int(self.coarse_starts[numbers.stop] - self.coarse_starts[numbers.start])
        words = raw[: 2 * (n_depths + n_coarse)].view(np.uint16)
        return self.no_chunk._replace(
            first_frame=numbers.start,
            end_frame=numbers.stop,
            planes=words[:n_depths],
            first_coarse=1,
            coarse_values=words[n_depths:],
        )

    def make(self, numbers: range, raw: DeviceArray, fields: DeviceArray, planes: DeviceArray) -> Chunk:
        """Into the start of uint16 `planes`. float32 `fields` has room for `n_cell_floats`."""
        frames = self.frames
        launcher = self._launcher
        depth = self.depth(numbers, raw)
        stored = *depth, self._boxes, frames.first_coarse
        if frames.has_shape:
            args = self._cameras, int(numbers.stop <= self._n_scenes), self._scenes, fields, planes
            geometry = len(numbers), launcher.block_threads, _SHAPE_SHARED_BYTES
            launcher.launch("make_shape_planes", *geometry, *stored, *args)
            self._n_scenes = max(self._n_scenes, numbers.stop)
        place = depth.planes.nbytes + depth.coarse_values.nbytes
        for stack in self._stacks(numbers):
            count = len(stack.images)
            images = {}
            for name, image in stack.images[0].items():
                start = place + -place % _ALIGNMENT
                place = start + count * image.nbytes
                images[name] = raw[start:place].view(image.dtype).reshape(count, *image.shape)
            self._make_full(stack, images, stored, planes)
        return depth._replace(planes=planes, first_coarse=frames.first_coarse)

    def _make_full(
        self, stack: _Stack, images: dict[str, DeviceArray], stored: tuple[object, ...], planes: DeviceArray
    ) -> None:
        """Planes such as colour's look beyond a frame's box, so they are made on whole frames."""
        frames = self.frames
        assert frames.full_planes
        spread = self._launcher.spread
        count = len(stack.images)
        focal_px, width, height = frames.cameras[stack.first].item()
        args = *stored, stack.first, count, width, height
        depth = self._launcher.xp.empty((count, height, width), np.uint16)
        spread("uncrop_depth", depth.size, *args, depth)
        whole = frames.full_planes(self._backend, Grid(depth, focal_px, channels=images))
        whole = self._launcher.xp.ascontiguousarray(whole)
        spread("crop_planes", count * (height + 1) * (width + 1), *args, frames.first_full, whole, planes)
