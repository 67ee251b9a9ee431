"""The planes that are made from colour and infrared images: box means of several sizes, and texture."""

from functools import cached_property, reduce

import numpy as np

from gpuforest.backends.appearance import ACROSS_LINES, COLOUR_PLANES, DARK, HUE_SCALE, MIDDLE, step_px
from gpuforest.core.arrays import Array
from gpuforest.core.limits import FAR


def box_mean(image: Array, radius: int) -> Array:
    """Of (N, H, W) images: rounded means along the rows, and then down the columns. Edges repeat."""
    for axis in (2, 1):
        size = image.shape[axis]
        places = np.arange(size)
        shifted = (image.take(np.clip(places + i, 0, size - 1), axis) for i in range(-radius, radius + 1))
        total = sum(each.astype(np.int64) for each in shifted)
        image = np.asarray((total + radius) // (2 * radius + 1), np.uint16)
    return image


class Picture:
    """(N, H, W, 1 or 3) uint8 or uint16 images. What several planes need is worked out once."""

    def __init__(self, image: Array, focal_px: float) -> None:
        self._image = image
        self._step_px = step_px(focal_px)
        self._means: dict[int, Array] = {}

    @cached_property
    def _components(self) -> list[Array]:
        """Red, green and blue as int32. A grey image has the same for all."""
        image = self._image
        each = (image[..., k].astype(np.int32) for k in range(image.shape[-1]))
        scaled = [(one * 257 if image.dtype == np.uint8 else one) >> 1 for one in each]
        return scaled * (3 // len(scaled))

    @cached_property
    def _brightness(self) -> Array:
        red, green, blue = self._components
        return (red + green + green + blue) >> 2

    def _box(self, values: Array, radius: int) -> Array:
        return box_mean(values, radius * self._step_px)

    def brightness(self, radius: int) -> Array:
        if radius not in self._means:
            mean = self._box(self._brightness, radius).astype(np.int32) if radius else self._brightness
            self._means[radius] = mean
        return self._means[radius]

    def hue(self, component: int, radius: int) -> Array:
        """How far red (0) or blue (2) exceeds green, as a share of the two, which shade hardly changes."""
        own = self._components[component]
        green = self._components[1]
        return self._box((own - green) * HUE_SCALE // (own + green + DARK) + MIDDLE, radius)

    def contrast(self, fine: int, coarse: int, radius: int) -> Array:
        """How much the means over two sizes of box differ, on average, within `radius`."""
        return self._box(abs(self.brightness(fine) - self.brightness(coarse)), radius)

    def _moved(self, values: Array, down: int, across: int) -> Array:
        """Each pixel takes the value that lies so many steps from it. The frame's edges repeat."""
        for axis, steps in ((1, down), (2, across)):
            if steps:
                size = values.shape[axis]
                values = values.take(np.clip(np.arange(size) + steps * self._step_px, 0, size - 1), axis=axis)
        return values

    def edges(self, down: int, across: int, radius: int) -> Array:
        """The mean change in brightness in one direction.

        It is smoothed first. Otherwise this would measure a sensor's noise, which changes with the light.
        """
        fine = self.brightness(1)
        return self._box(abs(self._moved(fine, down, across) - self._moved(fine, -down, -across)), radius)

    def lines(self) -> Array:
        """How much darker a pixel is than both its sides, in whichever of four directions that is most."""
        smooth = self._box(self.brightness(1), 1).astype(np.int32)
        sides = (self._moved(smooth, y, x) + self._moved(smooth, -y, -x) for y, x in ACROSS_LINES)
        return (reduce(np.maximum, sides) - smooth - smooth >> 2) + MIDDLE

    def local_brightness(self, fine: int, coarse: int) -> Array:
        """How much brighter a small box is than its surroundings, which exposure hardly changes."""
        return (self.brightness(fine) - self.brightness(coarse) >> 1) + MIDDLE


def fill_planes(picture: Picture, depth: Array, slots: Array, planes: Array) -> None:
    """Values go up by one, as 0 is no reading."""
    blank = ((depth == 0) | (depth == FAR)) * np.uint16(FAR)
    for recipe, slot in zip(COLOUR_PLANES.values(), slots, strict=True):
        if slot >= 0:
            planes[:, slot] = (recipe(picture).astype(np.uint16) + np.uint16(1)) | blank
