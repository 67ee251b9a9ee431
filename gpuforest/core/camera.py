"""A camera's intrinsics. Nothing else turns pixels into rays or points, and back.

Pixel (0, 0) is the middle of the top left pixel. Points have x right, y down and z forward.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from typing_extensions import Self

from gpuforest.core import checks
from gpuforest.core.arrays import Array
from gpuforest.core.errors import InputError

_LARGEST_SIDE_PX = 1 << 16
_N_COEFFICIENTS = 8
_NO_DISTORTION = ()
_UNDISTORT_STEPS = 40
_FEWEST_LOOKED_UP = 1000  # pixels, from which a table of rays is quicker than undistorting each


@dataclass(frozen=True, init=False)
class Camera:
    """A pinhole camera, with an optional lens distortion.

    Args:
        width: Of its frames, in pixels.
        height: Likewise.
        fx: The focal length in pixels.
        fy: The vertical focal length, by default `fx`.
        cx: The principal point's column, by default half the width.
        cy: Its row, by default half the height.
        distortion: OpenCV's coefficients (k1, k2, p1, p2, k3, k4, k5, k6), or the first few of them.
    """

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...]

    def __init__(
        self,
        width: int,
        height: int,
        fx: float,
        fy: float | None = None,
        cx: float | None = None,
        cy: float | None = None,
        distortion: Any = _NO_DISTORTION,
    ) -> None:
        width = checks.whole_number("width", width, 1, _LARGEST_SIDE_PX)
        height = checks.whole_number("height", height, 1, _LARGEST_SIDE_PX)
        vars(self).update(
            width=width,
            height=height,
            fx=_positive("fx", fx),
            fy=_positive("fy", fx if fy is None else fy),
            cx=width / 2 if cx is None else _finite("cx", cx),
            cy=height / 2 if cy is None else _finite("cy", cy),
            distortion=() if distortion is _NO_DISTORTION else _coefficients(distortion),
        )

    @property
    def shape(self) -> tuple[int, int]:
        """(height, width), as its frames' arrays have."""
        return self.height, self.width

    def rays(self, columns: Any, rows: Any) -> tuple[Any, Any]:
        """The x and y of what these pixels see at a depth of 1. float32 pixels give float32."""
        if self.distortion and _are_many_whole(columns, self.width) and _are_many_whole(rows, self.height):
            places = rows.astype(np.intp) * self.width + columns.astype(np.intp)
            x, y = _ray_table(self).take(places, axis=1).astype(np.result_type(columns, 1.0))
            return x, y
        x = (columns - self.cx) / self.fx
        y = (rows - self.cy) / self.fy
        return self._undistorted(x, y) if self.distortion else (x, y)

    def points(self, columns: Any, rows: Any, depth: Any, axis: int = -1) -> Array:
        """The points that these pixels see, in the unit of `depth`, with x, y and z along a new `axis`."""
        x, y = self.rays(columns, rows)
        return np.stack(np.broadcast_arrays(x * depth, y * depth, depth), axis=axis)

    def project(self, points: Array) -> Array:
        """(..., 2) columns and rows of (..., 3) points."""
        x = points[..., 0] / points[..., 2]
        y = points[..., 1] / points[..., 2]
        if self.distortion:
            radial, shift_x, shift_y = self._lens(x, y)
            x = x * radial + shift_x
            y = y * radial + shift_y
        return np.stack([x * self.fx + self.cx, y * self.fy + self.cy], axis=-1)

    def scaled(self, factor: float) -> Self:
        """For its frames resized by this factor."""
        return replace(
            self,
            width=max(round(self.width * factor), 1),
            height=max(round(self.height * factor), 1),
            fx=self.fx * factor,
            fy=self.fy * factor,
            cx=(self.cx + 0.5) * factor - 0.5,
            cy=(self.cy + 0.5) * factor - 0.5,
        )

    def subsampled(self, step: int) -> Self:
        """For `frame[::step, ::step]`."""
        return replace(
            self,
            width=-(-self.width // step),
            height=-(-self.height // step),
            fx=self.fx / step,
            fy=self.fy / step,
            cx=self.cx / step,
            cy=self.cy / step,
        )

    def cropped(self, left: int, top: int, width: int, height: int) -> Self:
        """For `frame[top : top + height, left : left + width]`."""
        return replace(self, width=width, height=height, cx=self.cx - left, cy=self.cy - top)

    def mirrored(self) -> Self:
        """For `frame[:, ::-1]`."""
        return replace(
            self, cx=self.width - 1 - self.cx, distortion=self._with_tangential(lambda p, q: (p, -q))
        )

    def turned(self, quarters: int = 1) -> Self:
        """For `np.rot90(frame, quarters)`, which turns anticlockwise."""
        if quarters % 4 == 0:
            return self
        once = type(self)(
            self.height,
            self.width,
            self.fy,
            self.fx,
            self.cy,
            self.width - 1 - self.cx,
            self._with_tangential(lambda p, q: (-q, p)),
        )
        return once.turned(quarters - 1)

    def _with_tangential(self, change: Any) -> tuple[float, ...]:
        if not self.distortion:
            return ()
        k1, k2, p1, p2, *others = self.distortion
        return k1, k2, *change(p1, p2), *others

    def _lens(self, x: Any, y: Any) -> tuple[Any, Any, Any]:
        """The factor by which the lens stretches a ray, and then how far it shifts its x and y."""
        k1, k2, p1, p2, k3, k4, k5, k6 = self.distortion
        r2 = x * x + y * y
        radial = (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1 + r2 * (k4 + r2 * (k5 + r2 * k6)))
        shift_x = 2 * p1 * x * y + p2 * (r2 + 2 * x * x)
        shift_y = 2 * p2 * x * y + p1 * (r2 + 2 * y * y)
        return radial, shift_x, shift_y

    def _undistorted(self, seen_x: Any, seen_y: Any) -> tuple[Any, Any]:
        """By fixed-point iteration, as the lens's formula has no inverse in closed form."""
        x = seen_x
        y = seen_y
        for _ in range(_UNDISTORT_STEPS):
            radial, shift_x, shift_y = self._lens(x, y)
            x = (seen_x - shift_x) / radial
            y = (seen_y - shift_y) / radial
        return x, y


def _are_many_whole(pixels: Any, side: int) -> bool:
    """Whether these are many columns or rows, each of which is in the frame."""
    if not isinstance(pixels, np.ndarray) or pixels.size < _FEWEST_LOOKED_UP:
        return False
    return bool(pixels.min() >= 0 and pixels.max() < side and (pixels == np.rint(pixels)).all())


@lru_cache(4)
def _ray_table(camera: Camera) -> Array:
    """(2, pixels)."""
    rows, columns = np.indices(camera.shape).reshape(2, -1)
    return np.array(camera._undistorted((columns - camera.cx) / camera.fx, (rows - camera.cy) / camera.fy))


def _finite(name: str, value: Any) -> float:
    return checks.number(name, value, -1e9, 1e9)


def _positive(name: str, value: Any) -> float:
    return checks.number(name, value, 1e-6, 1e9)


def _coefficients(distortion: Any) -> tuple[float, ...]:
    """All eight, or none for a lens that does not distort."""
    if isinstance(distortion, tuple) and not distortion:
        return ()
    given = [_finite("distortion", value) for value in np.ravel(distortion).tolist()]
    if any(given[_N_COEFFICIENTS:]):
        raise InputError(
            f"`distortion` has {len(given)} coefficients; give at most k1, k2, p1, p2, k3, k4, k5, k6"
        )
    return (*given, *[0.0] * _N_COEFFICIENTS)[:_N_COEFFICIENTS] if any(given) else ()
