"""The planes that are made from colour and infrared images: box means of several sizes, and texture.

All of it is whole-number arithmetic on the device, and every value lies from 0 to WHITE.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from gpuforest.backends.base import Backend
from gpuforest.base.arrays import DeviceArray

WHITE = 32767  # so that the difference of any two values fits a response

_BOX_FOCAL_PX = 260  # at this focal length boxes have the radii below; they grow with it, to cover as much
_LARGEST_STEP_PX = 32
_DARK = 1024  # keeps the hue of nearly black pixels, which is mostly noise, close to grey
_HUE_SCALE = 16383


class Picture:
    """(N, H, W, 1 or 3) uint8 or uint16 images. What several planes need is worked out once."""

    def __init__(self, backend: Backend, image: DeviceArray, focal_px: float) -> None:
        self._backend = backend
        self._image = image
        self._step_px = min(max(round(focal_px / _BOX_FOCAL_PX), 1), _LARGEST_STEP_PX)
        self._means: dict[int, DeviceArray] = {}

    @cached_property
    def _components(self) -> list[DeviceArray]:
        """Red, green and blue as int32. A grey image has the same for all."""
        image = self._image
        each = (image[..., k].astype(np.int32) for k in range(image.shape[-1]))
        scaled = [(one * 257 if image.dtype == np.uint8 else one) >> 1 for one in each]
        return scaled * (3 // len(scaled))

    @cached_property
    def _brightness(self) -> DeviceArray:
        red, green, blue = self._components
        return (red + green + green + blue) >> 2

    def _box(self, values: DeviceArray, radius: int) -> DeviceArray:
        return self._backend.images.box_mean(values.astype(np.uint16), radius * self._step_px)

    def brightness(self, radius: int) -> DeviceArray:
        if radius not in self._means:
            mean = self._box(self._brightness, radius).astype(np.int32) if radius else self._brightness
            self._means[radius] = mean
        return self._means[radius]

    def hue(self, component: int, radius: int) -> DeviceArray:
        """How far red (0) or blue (2) exceeds green, as a share of the two, which shade hardly changes."""
        own = self._components[component]
        green = self._components[1]
        return self._box((own - green) * _HUE_SCALE // (own + green + _DARK) + _HUE_SCALE + 1, radius)

    def contrast(self, fine: int, coarse: int, radius: int) -> DeviceArray:
        """How much the means over two sizes of box differ, on average, within `radius`."""
        return self._box(abs(self.brightness(fine) - self.brightness(coarse)), radius)

    def edges(self, is_down: bool, radius: int) -> DeviceArray:
        """The mean change in brightness from a pixel to the next, along the rows or down the columns."""
        brightness = self._brightness
        axis = 1 if is_down else 2
        size = brightness.shape[axis]
        following = self._backend.xp.minimum(self._backend.xp.arange(size) + self._step_px, size - 1)
        return self._box(abs(brightness.take(following, axis=axis) - brightness), radius)


Recipes = dict[str, Callable[[Picture], DeviceArray]]

GREY_PLANES: Recipes = {
    "brightness_fine": lambda picture: picture.brightness(1),
    "brightness_medium": lambda picture: picture.brightness(3),
    "brightness_coarse": lambda picture: picture.brightness(8),
    "edges_across": lambda picture: picture.edges(False, 3),
    "edges_down": lambda picture: picture.edges(True, 3),
    "texture": lambda picture: picture.contrast(1, 3, 10),
}
COLOUR_PLANES: Recipes = GREY_PLANES | {
    "redness": lambda picture: picture.hue(0, 2),
    "blueness": lambda picture: picture.hue(2, 2),
}
