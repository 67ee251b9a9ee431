"""What every backend's planes of colour and infrared are made with. `kernels/appearance.cuh` mirrors it.

`reference/appearance.py` explains each step. All is whole-number arithmetic, with values from 0 to WHITE.
"""

from collections.abc import Callable
from typing import Any

from gpuforest.core.arrays import Array

WHITE = 32767  # so that the difference of any two values fits a response

_BOX_FOCAL_PX = 260  # at this focal length boxes have the radii below; they grow with it, to cover as much
_LARGEST_STEP_PX = 32
DARK = 1024  # keeps the hue of nearly black pixels, which is mostly noise, close to grey
HUE_SCALE = 16383
MIDDLE = 16384  # stands for zero in a plane that has a sign
ACROSS_LINES = (0, 4), (4, 0), (3, 3), (3, -3)


def step_px(focal_px: float) -> int:
    """The unit of the boxes' radii."""
    return min(max(round(focal_px / _BOX_FOCAL_PX), 1), _LARGEST_STEP_PX)


# Each takes a backend's Picture.
Recipes = dict[str, Callable[[Any], Array]]

GREY_PLANES: Recipes = {
    "brightness_fine": lambda picture: picture.brightness(1),
    "brightness_medium": lambda picture: picture.brightness(3),
    "brightness_coarse": lambda picture: picture.brightness(8),
    "brightness_local": lambda picture: picture.local_brightness(2, 20),
    "edges_across": lambda picture: picture.edges(0, 1, 3),
    "edges_down": lambda picture: picture.edges(1, 0, 3),
    "texture": lambda picture: picture.contrast(2, 5, 10),
    "lines": lambda picture: picture.lines(),
}
COLOUR_PLANES: Recipes = GREY_PLANES | {
    "redness": lambda picture: picture.hue(0, 2),
    "blueness": lambda picture: picture.hue(2, 2),
}
