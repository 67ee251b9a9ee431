"""What the backends that run on the host share, and what they alone provide: the passes that read frames."""

from abc import abstractmethod
from typing import Protocol

import numpy as np

from gpuforest.backends.base import Backend
from gpuforest.backends.frames import Frames, HostFrames
from gpuforest.backends.layout import Grid
from gpuforest.backends.shape import CELL_PLANES, N_SCENE_FIELDS
from gpuforest.core.arrays import Array
from gpuforest.core.limits import FAR


class Scans(Protocol):
    """The passes over pixels that reading and checking a store are made of. `reference/scans.py` has each."""

    def find_readings(self, stored: Array) -> tuple[Array, Array]: ...
    def index_values(self, stored: Array, has_depth: Array) -> tuple[Array, Array]: ...
    def find_solid(self, index: Array, has_depth: Array) -> Array: ...
    def crop(self, depth: Array, index: Array) -> tuple[tuple[int, int], Array, Array, Array]: ...
    def renumber(self, frames: Array, depth: Array, labels: Array, tables: Array) -> None: ...
    def count_labels(self, frames: Array, depth: Array, labels: Array) -> tuple[Array, Array, Array]: ...


class HostBackend(Backend):
    scans: Scans

    @abstractmethod
    def fit_stored_frame(self, frames: Frames, number: int, maps: Array, scene: Array) -> None:
        """Fill one frame's (len(CELL_PLANES), rows, columns) maps, and its scene."""

    def put_frames(self, frames: Frames) -> HostFrames:
        if self.name not in frames.made:
            values = frames.allocate(frames.n_map_values + 2)
            scenes = np.zeros((len(frames.records), N_SCENE_FIELDS), np.float32)
            stored = frames.records, frames.depth, frames.labels
            counts = frames.first_full, frames.n_planes, frames.first_coarse
            made = HostFrames(*stored, frames.maps, values, scenes, *counts)
            if frames.first_coarse > 1:
                self._fill_all_maps(frames, made)
            frames.made[self.name] = made
        coarse = frames.coarse  # which other models of the same frames have reduced in other ways
        return frames.made[self.name]._replace(
            n_planes=frames.n_planes, coarse=coarse.records, coarse_values=coarse.values
        )

    def _fill_all_maps(self, frames: Frames, made: HostFrames) -> None:
        self._fill_maps(frames, made, 0, len(frames.records))

    def _fill_maps(self, frames: Frames, made: HostFrames, start: int, stop: int) -> None:
        n_full = frames.first_coarse - frames.first_full
        for number in range(start, stop):
            _, width, height = frames.records[number].item()
            offset, left, top, _, columns, rows, *_ = frames.maps[number].item()
            cells = made.values[offset:][: len(CELL_PLANES) * rows * columns]
            if frames.has_shape:
                self.fit_stored_frame(frames, number, cells.reshape(-1, rows, columns), made.scenes[number])
            if n_full:
                full = made.values[offset + len(cells) :][: n_full * (height + 1) * (width + 1)]
                full = full.reshape(n_full, height + 1, width + 1)
                full[:, :-1, :-1] = self._whole_planes(frames, number)[:, top:, left:][:, :height, :width]
                full[:, -1] = FAR
                full[:, :, -1] = FAR
            frames.on_made()

    def _whole_planes(self, frames: Frames, number: int) -> Array:
        assert frames.full_planes
        images = {name: image[None] for name, image in frames.images_of(number).items()}
        grid = Grid(
            frames.whole_depth(number)[None], frames.cameras["focal_px"].item(number), channels=images
        )
        return frames.full_planes(self, grid)[0]
