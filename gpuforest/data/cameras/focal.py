"""The focal length to use for a frame that does not come with one, and a check on one that is given."""

import math
import warnings
from dataclasses import dataclass

from gpuforest.core.errors import InputWarning

_WIDEST_VIEW_DEGREES = 120


@dataclass(frozen=True)
class Camera:
    focal_px: float
    width: int
    height: int

    def focal_for(self, width: int) -> float:
        """The focal length that gives a frame of this width the same field of view."""
        return self.focal_px if width == self.width else self.focal_px * width / self.width

    def assume_focal(self, width: int) -> float:
        """`focal_for`, with a warning where that is a guess."""
        focal_px = self.focal_for(width)
        if width != self.width or self is COMMON_CAMERA:
            like = "a Kinect" if self is COMMON_CAMERA else "the training frames"
            warnings.warn(
                f"no focal length given: assuming {focal_px:.1f} px for frames {width} wide, "
                f"the field of view of {like}; set it with `focal`",
                InputWarning,
                stacklevel=2,
            )
        return focal_px


COMMON_CAMERA = Camera(525.0, 640, 480)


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
