"""The focal length to use for a frame that does not come with one."""

import warnings
from dataclasses import dataclass

from gpuforest.base.errors import InputWarning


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
