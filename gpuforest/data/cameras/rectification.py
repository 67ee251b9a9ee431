"""From a real camera's pixels to those of an upright one with square pixels and no distortion, and back."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from types import ModuleType
from typing import Any

import numpy as np

from gpuforest.core import checks
from gpuforest.core.arrays import Array
from gpuforest.core.camera import Camera
from gpuforest.core.errors import InputError
from gpuforest.core.limits import FAR, NO_LABEL
from gpuforest.data.own_planes import moved_map

UPRIGHT = 0.0, 1.0  # gravity, across the frame

_LARGEST_GROWTH = 1.5  # of the frame's diagonal: a very wide lens loses its corners, and not the memory
_STRAIGHT_DOWN = 0.05  # the sine of the angle to gravity within which a camera has no up
# A lens that moves no pixel by more than this share of the frame's radius changes no label that matters.
_NEARLY_IDEAL = 0.02
_ROUND_TRIP_PX = 8  # past the edge of its calibration, a lens's formula folds back on itself


def gravity_for(rotate: Any) -> tuple[float, float] | None:
    """The way down across frames that are upright once they are turned this many degrees anticlockwise."""
    if rotate is None:
        return None
    radians = math.radians(checks.number("rotate", rotate, -360, 360))
    return (round(-math.sin(radians), 15), round(math.cos(radians), 15)) if radians else UPRIGHT


def roll_degrees(gravity: Any) -> int:
    """How far a frame must be turned anticlockwise for `gravity`, in the camera's axes, to point down it."""
    if gravity is None or gravity is UPRIGHT:
        return 0
    down = np.asarray(gravity, float)
    if down.shape not in ((2,), (3,)) or not np.isfinite(down).all() or not down.any():
        raise InputError(f"`gravity` is {gravity!r}; give a direction, with x right, y down and z forward")
    if math.hypot(*down[:2]) < _STRAIGHT_DOWN * math.hypot(*down):
        return 0
    return round(math.degrees(math.atan2(-down[0], down[1]))) % 360


@dataclass(frozen=True, eq=False)
class Rectification:
    """Each pixel takes the nearest one's value, as a blend of two depths or labels would be neither.

    Images are (H, W), or have one more axis before and any number after. `xp` is their own module.
    """

    source: Camera
    degrees: int = 0  # anticlockwise

    @staticmethod
    @lru_cache(16)
    def of(source: Camera, degrees: int = 0) -> "Rectification":
        """One whose maps are worked out once for a whole recording."""
        return Rectification(source, degrees)

    @cached_property
    def is_identity(self) -> bool:
        return self._quarters == 0

    @cached_property
    def _quarters(self) -> int | None:
        """Those of `np.rot90`, if that is all there is to do."""
        return self.degrees // 90 if self._is_ideal and self.degrees % 90 == 0 else None

    @cached_property
    def _is_ideal(self) -> bool:
        """Whether its pixels can be labelled where they lie. Points still come from the whole camera."""
        source = self.source
        if source.fx == source.fy and not source.distortion:
            return True
        sides = np.linspace(0, source.width - 1, 5), np.linspace(0, source.height - 1, 5)
        columns, rows = np.meshgrid(*sides)
        offsets = np.array([columns - source.cx, rows - source.cy])
        shifts = np.array(source.rays(columns, rows)) * source.fx - offsets
        return bool(np.hypot(*shifts).max() <= _NEARLY_IDEAL * max(np.hypot(*offsets).max(), 1))

    @cached_property
    def rotation(self) -> Array:
        """(3, 3). It takes a point in the source's axes to the same point in the rectified camera's."""
        cosine, sine = (round(each(math.radians(self.degrees)), 15) for each in (math.cos, math.sin))
        return np.array([[cosine, sine, 0], [-sine, cosine, 0], [0, 0, 1]])

    @cached_property
    def _rays(self) -> Array:
        """(H, W, 3): what each of the source's pixels sees, in the rectified camera's axes."""
        rows, columns = np.indices(self.source.shape)
        return self.source.points(columns, rows, 1.0) @ self.rotation.T

    @cached_property
    def camera(self) -> Camera:
        """The rectified camera, which sees all that the source does."""
        source = self.source
        if self._quarters is not None:
            return source.turned(self._quarters)
        focal = max(source.fx, source.fy)
        limit = _LARGEST_GROWTH * math.hypot(*source.shape) / 2
        offsets = np.clip(self._rays[..., :2].reshape(-1, 2) * focal, -limit, limit)
        left, top = np.nanmin(offsets, axis=0)
        right, bottom = np.nanmax(offsets, axis=0)
        return Camera(round(right - left) + 1, round(bottom - top) + 1, focal, cx=-left, cy=-top)

    @cached_property
    def _targets(self) -> Array:
        """(H, W) flat place in the rectified frame of each of the source's pixels, or −1."""
        return _flat_places(self.camera.project(self._rays), self.camera)

    @cached_property
    def _sources(self) -> Array:
        """The same in the other direction."""
        rows, columns = np.indices(self.camera.shape)
        rays = self.camera.points(columns, rows, 1.0) @ self.rotation
        pixels = self.source.project(rays)
        places = _flat_places(pixels, self.source)
        back = self._rays.reshape(-1, 3).take(places, axis=0) @ self.rotation
        return np.where(abs(back - rays).max(axis=-1) * self.camera.fx < _ROUND_TRIP_PX, places, -1)

    def apply(self, image: Any, blank: Any = 0, axis: int = 0, xp: ModuleType = np) -> Any:
        """The source's image as the rectified camera would see it. Its rows are along `axis`."""
        if self._quarters is not None:
            return _turned(image, self._quarters, axis, xp)
        return _gather(image, self._sources, blank, axis, xp)

    def apply_to_image(self, image: Any, xp: ModuleType = np) -> Any:
        """As `apply`, with a last axis for components. It may be a feature map, of another size."""
        if image.shape[-3:-1] == self.source.shape:
            return self.apply(image, 0, image.ndim - 3, xp)
        return moved_map(image, self._sources, self.source.shape, xp)

    def apply_to_depth(self, depth: Any, xp: ModuleType = np) -> Any:
        """As `apply`, and a reading fills the hole that it lands on, so that it will get an answer."""
        axis = depth.ndim - 2
        nearest = self.apply(depth, 0, axis, xp)
        for places in self._others if self._quarters is None else ():
            nearest = xp.where(_is_reading(nearest), nearest, _gather(depth, places, 0, axis, xp))
        return nearest

    @cached_property
    def _others(self) -> list[Array]:
        """Maps like `_sources`, which between them hold every source pixel that it leaves out."""
        targets = self._targets.ravel()
        left = np.flatnonzero((targets >= 0) & (self._sources.take(targets) != np.arange(len(targets))))
        maps = []
        while len(left):
            places = np.full(self.camera.shape, -1)
            places.put(targets[left], left)
            left = left[places.take(targets[left]) != left]
            maps.append(places)
        return maps

    def restore(self, image: Any, depth: Any, axis: int = 0, xp: ModuleType = np, blank: Any = None) -> Any:
        """A result on the source's own pixels. It is `blank` wherever the source's `depth` has no reading.

        By default that is NO_LABEL for uint8, and 0 for any other type.
        """
        if self._quarters is not None:
            return _turned(image, -self._quarters, axis, xp)
        blank = image.dtype.type(NO_LABEL * (image.dtype == np.uint8) if blank is None else blank)
        restored = _gather(image, self._targets, blank, axis, xp)
        has_reading = _is_reading(depth).reshape(depth.shape + (1,) * (image.ndim - depth.ndim))
        return xp.where(has_reading, restored, blank)

    def restore_points(self, points: Any, xp: ModuleType = np) -> Any:
        """(..., 3) points or directions in the source's axes."""
        if not self.degrees:
            return points
        return (points[..., None] * xp.asarray(self.rotation, points.dtype)).sum(axis=-2)


def _is_reading(stored: Any) -> Any:
    return (stored > 0) & (stored != np.float32(FAR))


def _turned(image: Any, quarters: int, axis: int, xp: ModuleType) -> Any:
    return xp.ascontiguousarray(xp.rot90(image, quarters, (axis, axis + 1))) if quarters else image


def _flat_places(pixels: Array, camera: Camera) -> Array:
    columns, rows = np.moveaxis(np.rint(pixels), -1, 0)
    is_inside = (columns >= 0) & (columns < camera.width) & (rows >= 0) & (rows < camera.height)
    return np.where(is_inside, rows * camera.width + columns, -1).astype(np.intp)


def _gather(image: Any, places: Array, blank: Any, axis: int, xp: ModuleType) -> Any:
    before = image.shape[:axis]
    after = image.shape[axis + 2 :]
    places = xp.asarray(places)
    taken = image.reshape(*before, image.shape[axis] * image.shape[axis + 1], *after).take(places, axis=axis)
    return xp.where((places >= 0).reshape(places.shape + (1,) * len(after)), taken, image.dtype.type(blank))
