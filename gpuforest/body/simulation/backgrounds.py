"""Simulated people in real frames of an empty room."""

import os
import zlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from typing_extensions import Self

from gpuforest.backends.reference.shape import find_scene, fit_cells
from gpuforest.backends.shape import Optics
from gpuforest.body.parts import BACKGROUND, UNLABELLED
from gpuforest.body.simulation.actors import draw_actor, draw_props
from gpuforest.body.simulation.crowd import Captured, as_frame, cast
from gpuforest.body.simulation.furniture import UNREADABLE
from gpuforest.body.simulation.randomness import FrameRandom
from gpuforest.body.simulation.rendering import Canvas, SimulatedFrame, Viewpoint
from gpuforest.body.simulation.sensor import draw_sensor, sense
from gpuforest.core.camera import Camera
from gpuforest.core.errors import InputError
from gpuforest.data.cameras.intrinsics import assumed_camera
from gpuforest.data.depth.units import MILLIMETRE, has_reading, to_units
from gpuforest.data.layouts.description import Overrides
from gpuforest.data.layouts.folders import find_depth

MOST_BACKGROUNDS = 200  # a longer recording is thinned
_FLOOR_M = 0.08  # a point this near the floor's plane is floor
_CAMERA_HEIGHTS_M = (0.2, 6.0)
_STANDING_M = (0.8, 7.0)
_FEWEST_SPOTS = 50
_EMPTY = 253  # the canvas label of a pixel that shows the real room


@dataclass(frozen=True, eq=False)
class Background:
    depth_mm: np.ndarray  #: (H, W) uint16
    viewpoint: Viewpoint

    @classmethod
    def of(cls, depth_mm: np.ndarray, focal_px: float) -> Self:
        """With the camera over the floor that the frame shows."""
        height, width = depth_mm.shape
        optics = Optics.of(height, width, focal_px)
        *up, height_mm = find_scene(fit_cells(depth_mm, optics), optics)[4:].tolist()
        left = np.cross(up, (0.0, 0.0, 1.0))
        left /= np.linalg.norm(left) or 1.0
        axes = np.column_stack([left, up, np.cross(left, up)])
        return cls(
            depth_mm, Viewpoint(Camera(width, height, focal_px), np.array((0.0, height_mm / 1000, 0.0)), axes)
        )

    @cached_property
    def spots_m(self) -> np.ndarray:
        """(N, 3) points of the floor in view, where someone could stand."""
        viewpoint = self.viewpoint
        rows, columns = (4 * index for index in np.nonzero(self.depth_mm[::4, ::4]))
        seen_m = viewpoint.camera.points(columns, rows, self.depth_mm[rows, columns] / 1000)
        points_m = seen_m @ viewpoint.axes + viewpoint.position_m
        is_spot = (
            (np.abs(points_m[:, 1]) < _FLOOR_M)
            & (points_m[:, 2] > _STANDING_M[0])
            & (points_m[:, 2] < _STANDING_M[1])
        )
        return points_m[is_spot] * (1, 0, 1)

    @property
    def shows_floor(self) -> bool:
        low_m, high_m = _CAMERA_HEIGHTS_M
        return low_m < self.viewpoint.position_m[1] < high_m and len(self.spots_m) >= _FEWEST_SPOTS

    def frame(self, rng: FrameRandom, captured: Captured, turned_share: float) -> SimulatedFrame:
        sensor = draw_sensor(rng, "room")

        def place(rng: FrameRandom) -> np.ndarray:
            """The farther of two, since a far pixel covers more floor."""
            return max(
                (self.spots_m[rng.randrange(len(self.spots_m))] for _ in range(2)), key=lambda spot: spot[2]
            )

        actors = cast(rng, self.viewpoint, place, sensor.bloom_m, captured, turned_share)
        canvas = Canvas(self.viewpoint)
        np.divide(1000, self.depth_mm, out=canvas.inv_depth, where=self.depth_mm > 0)
        canvas.parts[:] = _EMPTY
        for number, actor in enumerate(actors):
            draw_actor(rng, canvas, actor, number)
            draw_props(rng, canvas, actor)
        is_drawn = canvas.parts != _EMPTY
        depth_mm, labels = sense(rng, sensor, canvas)
        # The room has its own sensor's faults already. It takes only the shadows of what was drawn.
        is_room = ~is_drawn & np.isin(labels, (_EMPTY, UNLABELLED))
        depth_mm = np.where(
            is_room, self.depth_mm * (canvas.inv_depth > 0), depth_mm * (labels != UNREADABLE)
        )
        return as_frame(canvas, actors, depth_mm, np.where(is_room, np.uint8(BACKGROUND), labels))


def load_backgrounds(
    folder: str | os.PathLike[str], width: int, focal: float | None, depth_unit: str | float | None
) -> list[Background]:
    """The folder's depth frames that show a floor, each reduced by a whole number to about `width`."""
    folder = Path(folder)
    description = Overrides(focal, depth_unit).describe(folder)
    frames = find_depth(folder, description.depth_files)
    backgrounds = []
    for files in frames[:: -(-len(frames) // MOST_BACKGROUNDS)]:
        stored = description.read_depth(files.origin, page=files.page)
        depth_mm = to_units(stored, description.unit_for(files), MILLIMETRE, files.origin)
        focal_px = (description.camera_for(files, stored.shape) or assumed_camera(stored.shape)).fx
        step = max(round(stored.shape[1] / width), 1)
        backgrounds.append(
            Background.of((depth_mm * has_reading(depth_mm))[::step, ::step].copy(), focal_px / step)
        )
    if not any(each.shows_floor for each in backgrounds):
        raise InputError(
            f"no frame in {folder} shows a floor for people to stand on; give frames that do, "
            "and check `focal` and `depth_unit`"
        )
    return [each for each in backgrounds if each.shows_floor]


def checksum(backgrounds: list[Background]) -> int:
    return zlib.crc32(
        b"".join(each.depth_mm.tobytes() + repr(each.viewpoint.camera.fx).encode() for each in backgrounds)
    )
