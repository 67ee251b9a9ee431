"""What a camera file or a flag says of a camera, and the `Camera` that this gives frames of a known size."""

import math
import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from gpuforest.core import checks
from gpuforest.core.camera import Camera
from gpuforest.core.errors import InputError, InputWarning
from gpuforest.core.limits import MAX_SIDE_PX

KINECT = Camera(640, 480, 525.0)

_WIDEST_VIEW_DEGREES = 120
_SQUARE_ENOUGH = 0.02
_FAR_OFF_CENTRE = 0.2  # as a share of the frame's side


@dataclass(frozen=True)
class PartialCamera:
    """All that is known until a frame's size is. `fitted` then gives the whole camera."""

    focal_px: float
    centre_px: tuple[float, float] | None = None  # the principal point, (x, y)
    size: tuple[int, int] | None = None  # (width, height) of the frames that it was calibrated for
    origin: str = field(default="the camera", compare=False)
    other_modes: tuple["PartialCamera", ...] = ()  # the same camera at frame sizes that are no mere scaling
    is_focal_given: bool = field(default=False, compare=False)  # by the user, in place of the centre's own

    @classmethod
    def checked(
        cls, fx: Any, fy: Any, x: Any, y: Any, size: tuple[Any, Any] | None, origin: object
    ) -> "PartialCamera":
        fx, fy = checks.focal_px(float(fx)), checks.focal_px(float(fy))
        if abs(fy / fx - 1) > _SQUARE_ENOUGH:
            message = f"{origin} has fx {fx:g} and fy {fy:g}; pixels are taken to be square, with fx"
            warnings.warn(message, InputWarning, stacklevel=2)
        x, y = (checks.number("the centre", float(v), -4 * MAX_SIDE_PX, 4 * MAX_SIDE_PX) for v in (x, y))
        if size is not None:
            width, height = (checks.whole_number("a side", int(side), 1, 1 << 16) for side in size)
            size = width, height
        return cls(fx, (x, y), size, str(origin))

    @classmethod
    def of(cls, camera: Camera) -> "PartialCamera":
        return cls(camera.fx, (camera.cx, camera.cy), (camera.width, camera.height))

    def fitted(self, shape: tuple[int, ...], frame: object) -> Camera:
        """This camera scaled to frames of `shape` (height, width). `frame` names one in messages."""
        height, width = shape
        camera = next((mode for mode in self.other_modes if mode.size == (width, height)), self)
        if camera.size is None:
            camera = camera._centred(width, height, frame)
        elif camera.size != (width, height):
            camera = camera._scaled(width, height, frame)
        focal_px = checked_focal(camera.focal_px, width)
        return Camera(width, height, focal_px, focal_px, *camera.centre_px or ())

    def _centred(self, width: int, height: int, frame: object) -> "PartialCamera":
        """For a camera that does not say its frames' size, its principal point is the only sign of that."""
        if self.centre_px is None:
            return self
        x, y = self.centre_px
        is_inside = 0 <= x <= width and 0 <= y <= height
        if is_inside and min(abs(x / width - 0.5), abs(y / height - 0.5)) < _FAR_OFF_CENTRE:
            return self
        if self.is_focal_given:
            return self if is_inside else replace(self, centre_px=None)
        advice = "give this size's `camera`, or its `focal`"
        if x >= 1 and y >= 1:
            advice = (
                f"it seems to be for frames of about {2 * x:.0f}×{2 * y:.0f}, or {2 * x / width:.2g} times "
                f"as wide, so give this size's `camera`, or `focal={self.focal_px * width / (2 * x):.0f}`"
            )
        place = f"the principal point of {self.origin}, ({x:g}, {y:g}),"
        if not is_inside:
            raise InputError(f"{place} lies outside {frame}, which is {width}×{height}; {advice}")
        message = (
            f"{place} is far from the middle of {width}×{height} frames. Unless they are cropped, {advice}"
        )
        warnings.warn(message, InputWarning, stacklevel=3)
        return self

    def _scaled(self, width: int, height: int, frame: object) -> "PartialCamera":
        assert self.size is not None
        calibrated = f"{self.origin} is for {self.size[0]}×{self.size[1]}"
        scale = width / self.size[0]
        if abs(self.size[1] * scale - height) > 1:
            raise InputError(
                f"{frame} is {width}×{height} but {calibrated}; give this size's `camera`, or its `focal`"
            )
        warnings.warn(
            f"{calibrated}, so it is scaled to {width}×{height}; if the frames were cropped, give `focal`",
            InputWarning,
            stacklevel=2,
        )
        centre = self.centre_px and tuple((value + 0.5) * scale - 0.5 for value in self.centre_px)
        return replace(self, focal_px=self.focal_px * scale, centre_px=centre, size=(width, height))  # type: ignore[arg-type]


@dataclass(frozen=True)
class Calibration:
    """What a camera file holds: one camera or, as BOP's scene_camera.json may, one for each frame number."""

    cameras: Mapping[int | None, PartialCamera]
    depth_unit_m: float | None = None

    def of(self, name: str) -> PartialCamera:
        if None in self.cameras:
            return self.cameras[None]
        number = re.search(r"\d+$", name)
        if not number or int(number[0]) not in self.cameras:
            origin = next(iter(self.cameras.values())).origin
            raise InputError(
                f"{origin} has a camera for each frame number, but none for {name}; give `focal`"
            )
        return self.cameras[int(number[0])]


def focal_for(camera: Camera, width: int) -> float:
    """The focal length that gives a frame of this width the camera's field of view."""
    return camera.fx if width == camera.width else camera.fx * width / camera.width


def assumed_camera(shape: tuple[int, ...], like: Camera = KINECT) -> Camera:
    """For a frame of this (height, width) that came with none. It warns where that is a guess."""
    height, width = shape
    focal_px = focal_for(like, width)
    if width != like.width or like is KINECT:
        warnings.warn(
            f"no focal length given: assuming {focal_px:.1f} px for frames {width} wide, the field of view "
            f"of {'a Kinect' if like is KINECT else 'the training frames'}; set it with `focal`",
            InputWarning,
            stacklevel=2,
        )
    return Camera(width, height, focal_px)


def checked_focal(focal_px: float, width: int) -> float:
    """The focal length, with a warning if it gives frames this wide a wider view than any depth camera."""
    degrees = math.degrees(2 * math.atan2(width / 2, focal_px))
    if degrees > _WIDEST_VIEW_DEGREES:
        ways = "in millimetres, divide it by a pixel's width in millimetres"
        if 20 <= focal_px <= _WIDEST_VIEW_DEGREES:
            as_angle_px = width / 2 / math.tan(math.radians(focal_px / 2))
            ways = f"the horizontal field of view in degrees, give `focal={as_angle_px:.0f}`; if it is {ways}"
        warnings.warn(
            f"a focal length of {focal_px:g} px gives frames {width} wide a field of view of {degrees:.0f}°. "
            f"It must be in pixels: if it is {ways}",
            InputWarning,
            stacklevel=2,
        )
    return focal_px
