"""The planes of colour and infrared that `backends/appearance.py` defines, with one pass for each step.

Images are (H, W) uint16, and each kernel takes rows from `top` to `bottom`. Loops run from 0 over slices,
because an index that might be negative keeps a loop from being vectorised.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gpuforest.backends.appearance import ACROSS_LINES, COLOUR_PLANES, DARK, HUE_SCALE, MIDDLE, step_px
from gpuforest.backends.cpu.compiling import inlined, kernel, read_only
from gpuforest.core.arrays import Array
from gpuforest.core.limits import FAR


@inlined
def _hue(own: int, green: int) -> Any:
    """Whole numbers this small divide exactly in float64, which has a vector instruction."""
    return np.int32(np.floor(np.int32((own - green) * HUE_SCALE) / np.int32(own + green + DARK))) + MIDDLE


@kernel
def _separate(image: Array, scale: int, out: Array, top: int, bottom: int) -> None:
    """From (H, W × components) values that `scale` brings to 16 bits: brightness, redness and blueness."""
    width = out.shape[2]
    for y in range(top, bottom):
        row = image[y]
        brightness = out[0, y]
        redness = out[1, y]
        blueness = out[2, y]
        if len(row) == width:
            for x in range(width):
                brightness[x] = np.int32(row[x] * scale) >> 1
                redness[x] = blueness[x] = MIDDLE
        else:
            for x in range(width):
                red = np.int32(row[3 * x] * scale) >> 1
                green = np.int32(row[3 * x + 1] * scale) >> 1
                blue = np.int32(row[3 * x + 2] * scale) >> 1
                brightness[x] = red + green + green + blue >> 2
                redness[x] = _hue(red, green)
                blueness[x] = _hue(blue, green)


@inlined
def _mean(total: int, radius: int) -> Any:
    """Rounded. The half keeps the product clear of a whole number, so its own rounding does no harm."""
    return np.int32((np.int32(total) + (radius + 0.5)) * (1 / (2 * radius + 1)))


@kernel
def _mean_across(image: Array, radius: int, out: Array, sums: Array, top: int, bottom: int) -> None:
    width = image.shape[1]
    inside = sums[radius + 1 :]
    after = inside[width:]
    ends = sums[2 * radius + 1 :]
    for y in range(top, bottom):
        row = image[y]
        for x in range(radius + 1):
            sums[x] = x * row[0]
        total = np.int64(sums[radius])
        for x in range(width):
            total += row[x]
            inside[x] = total
        for x in range(radius):
            after[x] = total + (x + 1) * row[width - 1]
        means = out[y]
        for x in range(width):
            means[x] = _mean(ends[x] - sums[x], radius)


@kernel
def _mean_down(image: Array, radius: int, out: Array, sums: Array, top: int, bottom: int) -> None:
    height, width = image.shape
    for x in range(width):
        sums[x] = 0
    for y in range(top - radius - 1, top + radius):
        row = image[min(max(y, 0), height - 1)]
        for x in range(width):
            sums[x] += row[x]
    for y in range(top, bottom):
        entering = image[min(y + radius, height - 1)]
        leaving = image[max(y - radius - 1, 0)]
        means = out[y]
        for x in range(width):
            sums[x] += np.int32(entering[x]) - np.int32(leaving[x])
            means[x] = _mean(sums[x], radius)


@inlined
def _move(image: Array, y: int, across: int, out: Array) -> None:
    """Row `y`, as seen from `across` columns to the left of each pixel. The frame's edges repeat."""
    height, width = image.shape
    row = image[min(max(y, 0), height - 1)]
    start = min(max(-across, 0), width)
    stop = max(min(width - across, width), start)
    for x in range(start):
        out[x] = row[0]
    source = row[max(across, 0) :]
    target = out[start:]
    for x in range(stop - start):
        target[x] = source[x]
    for x in range(stop, width):
        out[x] = row[width - 1]


@kernel
def _differ(
    first: Array, second: Array, down: int, across: int, out: Array, ahead: Array, top: int, bottom: int
) -> None:
    """How much `first` at an offset from each pixel differs from `second` at the opposite one."""
    for y in range(top, bottom):
        behind = out[y]
        _move(first, y + down, across, ahead)
        _move(second, y - down, -across, behind)
        for x in range(len(behind)):
            behind[x] = abs(ahead[x] - np.int32(behind[x]))


@kernel
def _find_lines(smooth: Array, step: int, out: Array, ahead: Array, top: int, bottom: int) -> None:
    width = smooth.shape[1]
    behind = ahead[width:]
    for y in range(top, bottom):
        sides = out[y]
        for x in range(width):
            sides[x] = 0
        for down, across in ACROSS_LINES:
            _move(smooth, y + down * step, across * step, ahead)
            _move(smooth, y - down * step, -across * step, behind)
            for x in range(width):
                sides[x] = max(np.int32(sides[x]), np.int32(ahead[x] + behind[x]))
        own = smooth[y]
        for x in range(width):
            sides[x] = (np.int32(sides[x]) - 2 * np.int32(own[x]) >> 2) + MIDDLE


@kernel
def _write_plane(values: Array, depth: Array, plane: Array, top: int, bottom: int) -> None:
    for y in range(top, bottom):
        row = values[y]
        readings = depth[y]
        out = plane[y]
        for x in range(len(out)):
            out[x] = row[x] + 1 if (readings[x] != 0) & (readings[x] != FAR) else FAR


class CpuPicture:
    """A `Picture` of one (H, W, 1 or 3) image. `by_rows(work)` shares `work(top, bottom)` among threads."""

    def __init__(self, image: Array, focal_px: float, by_rows: Callable[[Callable[..., None]], None]) -> None:
        height, width, _ = image.shape
        self._by_rows = by_rows
        self._step_px = step_px(focal_px)
        self._separated = np.empty((3, height, width), np.uint16)
        self._means: dict[int, Array] = {}
        scale = 257 if image.dtype == np.uint8 else 1
        by_rows(partial(_separate, read_only(image).reshape(height, -1), scale, self._separated))

    def _run(self, work: Callable[..., None], *arguments: object, room: int) -> Array:
        """The image that a kernel writes. Each thread has `room` int32 of scratch space."""
        out = np.empty_like(self._separated[0])
        self._by_rows(lambda top, bottom: work(*arguments, out, np.empty(room, np.int32), top, bottom))
        return out

    def _box(self, values: Array, radius: int) -> Array:
        radius *= self._step_px
        width = values.shape[1]
        across = self._run(_mean_across, values, radius, room=width + 2 * radius + 1)
        return self._run(_mean_down, across, radius, room=width)

    def brightness(self, radius: int) -> Array:
        if radius not in self._means:
            self._means[radius] = self._box(self._separated[0], radius)
        return self._means[radius]

    def hue(self, component: int, radius: int) -> Array:
        return self._box(self._separated[1 + component // 2], radius)

    def _change(self, first: Array, second: Array, down: int, across: int, radius: int) -> Array:
        offset = down * self._step_px, across * self._step_px
        return self._box(self._run(_differ, first, second, *offset, room=first.shape[1]), radius)

    def contrast(self, fine: int, coarse: int, radius: int) -> Array:
        return self._change(self.brightness(fine), self.brightness(coarse), 0, 0, radius)

    def edges(self, down: int, across: int, radius: int) -> Array:
        return self._change(self.brightness(1), self.brightness(1), down, across, radius)

    def lines(self) -> Array:
        smooth = self._box(self.brightness(1), 1)
        return self._run(_find_lines, smooth, self._step_px, room=2 * smooth.shape[1])

    def local_brightness(self, fine: int, coarse: int) -> Array:
        return self.brightness(fine) + np.uint16(2 * MIDDLE) - self.brightness(coarse) >> 1

    def fill_planes(self, depth: Array, slots: Array, planes: Array) -> None:
        for recipe, slot in zip(COLOUR_PLANES.values(), slots, strict=True):
            if slot >= 0:
                self._by_rows(partial(_write_plane, recipe(self), read_only(depth), planes[slot]))
