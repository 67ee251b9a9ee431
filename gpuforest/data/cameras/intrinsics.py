"""What a camera file or a flag says of a camera, and the `Camera` that this gives frames of a known size."""

import math
import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gpuforest.core import checks
from gpuforest.core.camera import Camera
from gpuforest.core.errors import InputError, InputWarning
from gpuforest.core.limits import MAX_SIDE_PX

KINECT = Camera(640, 480, 525.0)

_D435 = "a RealSense D435's or D455's own depth"
_ALIGNED = "a D415, or a D435's depth aligned with its colour"
# The cameras that give frames of each size.
_USUAL_FOCALS_PX: dict[tuple[int, int], dict[str, float]] = {
    (512, 424): {"a Kinect 2": 365.0},
    (640, 576): {"an Azure Kinect": 504.0},
    (320, 288): {"an Azure Kinect": 252.0},
    **{
        (width, height): {_D435: round(425 * width / 848), _ALIGNED: round(615 * width / 848)}
        for width, height in ((424, 240), (480, 270), (640, 360), (848, 480), (1280, 720), (1920, 1080))
    },
    (640, 400): {"an OAK-D": 400, "an Orbbec Gemini 2": 305},
    (1280, 800): {"an OAK-D": 800, "an Orbbec Gemini 2": 610},
    (672, 376): {"a ZED": 350, "a ZED 2": 265},
}
_WIDEST_VIEW_DEGREES = 120
_RECTIFIED_NAME = re.compile(r"(?<![a-z])(rect|rectified|undistorted)(?![a-z])", re.IGNORECASE)
_FAR_OFF_CENTRE = 0.2  # as a share of the frame's side


@dataclass(frozen=True)
class PartialCamera:
    """All that is known until a frame's size is. `fitted` then gives the whole camera."""

    focal_px: float
    centre_px: tuple[float, float] | None = None  # the principal point, (x, y)
    size: tuple[int, int] | None = None  # (width, height) of the frames that it was calibrated for
    origin: str = field(default="the camera", compare=False)
    aspect: float = 1.0  # fy over fx
    distortion: tuple[float, ...] = ()  # as `Camera` takes it
    rectified: "PartialCamera | None" = None  # for frames whose name says that the distortion is gone
    other_modes: tuple["PartialCamera", ...] = ()  # the same camera at frame sizes that are no mere scaling
    doubt: str = field(default="", compare=False)  # a warning for whoever uses it
    is_focal_given: bool = field(default=False, compare=False)  # by the user, in place of the centre's own

    @classmethod
    def checked(
        cls,
        fx: Any,
        fy: Any,
        x: Any,
        y: Any,
        size: tuple[Any, Any] | None,
        origin: object,
        distortion: Any = (),
        lens_model: str = "",
    ) -> "PartialCamera":
        """`distortion` is in OpenCV's order, unless `lens_model` names a fisheye."""
        fx = checks.focal_px(float(fx))
        fy = checks.focal_px(float(fy))
        x, y = (checks.number("the centre", float(v), -4 * MAX_SIDE_PX, 4 * MAX_SIDE_PX) for v in (x, y))
        if size is not None:
            width, height = (checks.whole_number("a side", int(side), 1, 1 << 16) for side in size)
            size = width, height
        lens = tuple(checks.number("the distortion", float(value), -1e9, 1e9) for value in distortion)
        if re.search("equi|fisheye|kannala", lens_model.lower()):
            lens = _from_fisheye(lens[:4])
        camera = cls(fx, (x, y), size, str(origin), fy / fx)
        return replace(camera, distortion=lens, rectified=camera) if any(lens) else camera

    @classmethod
    def of(cls, camera: Camera) -> "PartialCamera":
        size = camera.width, camera.height
        aspect = camera.fy / camera.fx
        return cls(camera.fx, (camera.cx, camera.cy), size, aspect=aspect, distortion=camera.distortion)

    def windowed(self, roi: tuple[int, int, int, int], binning: tuple[int, int]) -> "PartialCamera":
        """With ROS's region of interest (left, top, width, height) and then its binning. Zeros mean none.

        Some drivers give these beside numbers that allow for them already, so frames of its own size keep it.
        """
        if self.size is None or self.centre_px is None:
            return self
        left, top, width, height = map(int, roi if roi[2] and roi[3] else (0, 0, *self.size))
        across, down = (max(int(pixels), 1) for pixels in binning)
        size = width // across, height // down
        if size == self.size:
            return self
        return replace(
            self,
            focal_px=self.focal_px / across,
            aspect=self.aspect * across / down,
            centre_px=((self.centre_px[0] - left) / across, (self.centre_px[1] - top) / down),
            size=size,
            rectified=self.rectified and self.rectified.windowed(roi, binning),
            other_modes=(self,),
        )

    def fitted(self, shape: tuple[int, ...], frame: object) -> Camera:
        """This camera scaled to frames of `shape` (height, width). `frame` is the path or name of one."""
        height, width = shape
        modes = self, *self.other_modes
        camera = min(modes, key=lambda mode: (mode.size != (width, height), not mode._scales_to(shape)))
        if camera.rectified and _RECTIFIED_NAME.search(str(frame)):
            camera = camera.rectified
        if camera.size is None:
            camera = camera._centred(width, height, frame)
        elif camera.size != (width, height):
            camera = camera._scaled(width, height, frame)
        if camera.doubt:
            warnings.warn(f"{camera.origin} {camera.doubt}", InputWarning, stacklevel=2)
        fx = checked_focal(camera.focal_px, width)
        fy = round(fx * camera.aspect, 9) if camera.aspect != 1 else fx
        x, y = camera.centre_px or (None, None)
        return Camera(width, height, fx, fy, x, y, camera.distortion)

    def _scales_to(self, shape: tuple[int, ...]) -> bool:
        return self.size is None or abs(self.size[1] * shape[1] / self.size[0] - shape[0]) <= 1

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
        if not self._scales_to((height, width)):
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


def _from_fisheye(coefficients: tuple[float, ...]) -> tuple[float, ...]:
    """OpenCV's rational lens that is nearest to an equidistant one, over a field of view of 140°."""
    angles = np.radians(np.linspace(1, 70, 70))
    radii = np.tan(angles)
    stretch = angles * np.polyval([*coefficients[::-1], 1], angles**2) / radii
    powers = radii[:, None] ** (2, 4, 6)
    terms = np.hstack([powers, -stretch[:, None] * powers])
    k1, k2, k3, k4, k5, k6 = np.linalg.lstsq(terms, stretch - 1, rcond=None)[0].round(9).tolist()
    return k1, k2, 0.0, 0.0, k3, k4, k5, k6


def with_projection(raw: PartialCamera, projection: Any, rotation: Any) -> PartialCamera:
    """A ROS calibration, from the camera of its K and D, and its P and R as rows of numbers.

    P is for rectified frames. Those of a stereo pair, which has a rotation or a baseline, always give depth.
    """
    if len(projection) != 12 or not projection[0]:
        return raw
    fx, _, x, baseline, _, fy, y = projection[:7]
    rectified = PartialCamera.checked(fx, fy, x, y, raw.size, raw.origin)
    is_stereo = baseline or (any(rotation) and not np.allclose(rotation, np.eye(3).ravel(), atol=1e-6))
    return rectified if is_stereo else replace(raw, rectified=rectified)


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


def _scale_from(camera: Camera, shape: tuple[int, ...]) -> float | None:
    """The size of these frames over the camera's, if they have its proportions either way up."""
    scale = max(shape) / max(camera.shape)
    return scale if abs(min(camera.shape) * scale - min(shape)) <= max(scale, 1) else None


def focal_for(camera: Camera, shape: tuple[int, ...]) -> float:
    """The focal length that gives frames of this (height, width) the camera's field of view."""
    return camera.fx * (_scale_from(camera, shape) or shape[1] / camera.width)


def assumed_camera(shape: tuple[int, ...], like: Camera = KINECT, must_know: bool = False) -> Camera:
    """For a frame of this (height, width) that came with none. It warns of a guess, and refuses a wild one.

    Frames with the proportions of `like` get its field of view, and those of a size that only one camera has
    get that one's. Any focal length serves to train on a size that no camera has, unless `must_know`.
    """
    height, width = shape
    scale = _scale_from(like, shape)
    cameras = _USUAL_FOCALS_PX.get((max(shape), min(shape)), {})
    if width == like.width and not (cameras or must_know):  # rows were cropped, which keeps the focal length
        scale = 1
    focal_px = focal_for(like, shape)
    whose = "a Kinect" if like is KINECT else "the training frames"
    if len(cameras) == 1 and (like is KINECT or not scale):
        ((whose, focal_px),) = cameras.items()
    elif not scale and (cameras or must_know or like is not KINECT):
        usual = ", or ".join(f"about {focal:g} for {camera}" for camera, focal in cameras.items())
        unlike = "" if like is KINECT else f", unlike the {like.width}×{like.height} of the training frames"
        hint = f"It is {usual}" if usual else "Cropping does not change it"
        raise InputError(
            f"no focal length is given, and none can be guessed for frames of {width}×{height}{unlike}; "
            f"give `focal` in pixels, or a `camera`. {hint}"
        )
    if scale != 1 or like is KINECT:
        warnings.warn(
            f"no focal length given: assuming {focal_px:.1f} px for frames {width} wide, the field of view "
            f"of {whose}; set it with `focal`",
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
