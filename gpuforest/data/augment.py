"""Altered copies of training frames: moved, turned, resized, warped, mirrored and noisy.

Every pixel of a copy is one pixel of the original, so depth is never blended across an edge and masks
are never interpolated. Only + − × ÷ are used, so copies are the same on every machine.
"""

import logging
import re
from dataclasses import dataclass, replace

import numpy as np

from gpuforest.core import checks, surfaces
from gpuforest.core.arrays import Array
from gpuforest.core.draws import Purpose, derive, uniform
from gpuforest.core.families import FAMILIES
from gpuforest.core.limits import FAR
from gpuforest.core.parallel import blocks_of
from gpuforest.data.canonical import CanonicalFrame
from gpuforest.data.dataset import Dataset
from gpuforest.data.layouts.description import Description
from gpuforest.data.masks.stored import Code
from gpuforest.data.own_planes import moved_map

_ENOUGH_FRAMES = 200
_MOST_COPIES = 15
_BAND_PIXELS = 1 << 17  # are altered at a time, since each takes about 100 bytes meanwhile
_SHIFT = 0.08  # of the frame's size
_TAN_HALF_TURN = 0.09  # about 10° either way
_ZOOM = 0.15
_WARP = 0.05
_LIGHT = 0.2  # the share by which colour and infrared may grow brighter or darker
_NOISE_M = 0.002  # the most, at one metre; it grows with the square of the distance
_EDGE = surfaces.SENSOR_EDGES.share
_SIDES = re.compile(r"(?<![a-z])(left|right|l|r)(?![a-z])")
_OTHER_SIDE = {"left": "right", "right": "left", "l": "r", "r": "l"}

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Augmentation:
    """`copies` of each frame, by default more where frames are few.

    By default half are mirrored if the classes have names; without names, left and right classes
    could not be told from others, and mirroring would teach the wrong side.
    """

    copies: int | None = None
    mirror: bool | None = None

    def __post_init__(self) -> None:
        if self.copies is not None:
            checks.whole_number("copies", self.copies, 1, 1000)
        if self.mirror is not None:
            checks.switch("mirror", self.mirror)

    def n_copies(self, n_frames: int) -> int:
        return self.copies or min(max(_ENOUGH_FRAMES // max(n_frames, 1), 1), _MOST_COPIES)


def mirrored_codes(description: Description) -> dict[Code, Code]:
    """What each mask code becomes in a mirror: the declared pairs, or else names that differ by side."""
    by_name = {entry.name.lower(): entry for entry in description.classes}
    pairs = [(a.lower(), b.lower()) for a, b in description.mirror_pairs]
    pairs = pairs or [(name, _SIDES.sub(lambda side: _OTHER_SIDE[side[0]], name)) for name in by_name]
    swaps: dict[Code, Code] = {}
    for a, b in ((by_name[a], by_name[b]) for a, b in pairs if b in by_name):
        for one, other in ((a, b), (b, a)):
            target = other.value if other.value is not None else str(other.colour)
            swaps |= {code: target for code in (one.value, one.colour) if code is not None}
    return swaps


class Augmenter:
    def __init__(self, settings: Augmentation, data: Dataset, seed: int, resolution_m: float) -> None:
        self.copies = settings.n_copies(len(data))
        self.mirrors = bool(data.description.classes) if settings.mirror is None else settings.mirror
        self._swaps = mirrored_codes(data.description)
        self._seed = seed
        self._resolution_m = resolution_m
        unnamed = "; none is mirrored, as the classes have no names (`mirror=True` says that none has a side)"
        silent = self.mirrors or settings.mirror is not None
        _log.info(f"Adding {self.copies} altered copies of each frame{'' if silent else unnamed}")

    def copy(self, frame: CanonicalFrame, number: int) -> CanonicalFrame:
        """Altered copy `number` of a frame. It depends on the seed and the frame's content, not its index."""
        key = derive(self._seed, Purpose.AUGMENT, int.from_bytes(frame.content_hash()[:7], "big"), number)
        draws = 2 * uniform(derive(key, np.arange(13))) - 1
        mirrored = self.mirrors and number % 2 == 0
        zoom = 1 + _ZOOM * draws[0]
        gain = 1 + _LIGHT * draws[12]
        height, width = frame.depth.shape
        depth = np.empty((height, width), np.uint16)
        index = np.empty((height, width), frame.mask.index.dtype)
        aligned = {name: each for name, each in frame.images.items() if each.shape[:2] == depth.shape}
        channels = {name: np.empty(image.shape, image.dtype) for name, image in aligned.items()}
        counts = np.zeros(len(frame.mask.codes), np.int64)
        for band in blocks_of(range(height), _BAND_PIXELS // width):
            # Edges are found from the rows on either side, so those are worked out too.
            rows = range(max(band.start - 1, 0), min(band.stop + 1, height))
            own = slice(band.start - rows.start, band.stop - rows.start)
            place = slice(band.start, band.stop)
            source, inside = _sources((height, width), rows, zoom, draws[1:10], mirrored)
            moved = frame.depth.take(source) * inside
            if frame.has_depth:
                # A larger picture is the same object seen from nearer.
                moved = self._sense(moved / zoom, rows, key, abs(draws[10]), abs(draws[11]))
            depth[place] = moved[own]
            index[place] = frame.mask.index.take(source[own])
            counts += np.bincount(index[place][depth[place] != 0], minlength=len(counts))
            for name, image in aligned.items():
                channels[name][place] = _moved(image, source[own], gain if name in FAMILIES else 1)
        for name in frame.images.keys() - aligned.keys():
            source, _ = _sources((height, width), range(height), zoom, draws[1:10], mirrored)
            channels[name] = moved_map(frame.images[name], source, depth.shape)
        codes = [self._swaps.get(code, code) if mirrored else code for code in frame.mask.codes]
        mask = replace(frame.mask, index=index, codes=codes, counts=counts)
        return frame.with_images(channels, depth=depth, mask=mask)

    def _sense(self, depth: Array, rows: range, key: Array, noisiness: float, raggedness: float) -> Array:
        """Some rows of depth, as uint16 with sensor noise and holes at edges. Strengths are from 0 to 1."""
        pixels = np.arange(depth.size) + rows.start * depth.shape[1]
        bits = derive(derive(key, Purpose.AUGMENT), pixels).reshape(depth.shape)
        a, b, c = (((bits >> shift) & 0xFFFF) / 0xFFFF for shift in (0, 16, 32))
        noise = (a - b) * (2.45 * noisiness * _NOISE_M * self._resolution_m) * depth * depth  # 2.45 = √6
        padded = np.pad(depth, 1, mode="edge")
        step = np.maximum(
            np.abs(padded[1:-1, 2:] - padded[1:-1, :-2]), np.abs(padded[2:, 1:-1] - padded[:-2, 1:-1])
        )
        lost = (step > _EDGE * depth) & (c < 0.3 * raggedness)
        noisy = np.rint(depth + np.clip(noise, -_EDGE * depth / 2, _EDGE * depth / 2))
        return np.where(lost | (noisy >= FAR), 0, noisy).astype(np.uint16)


def _moved(image: Array, source: Array, gain: float) -> Array:
    """An (H, W, components) image, with each pixel taken from its `source` and multiplied by `gain`."""
    moved = image.reshape(-1, image.shape[2]).take(source, axis=0)
    if gain == 1:
        return moved
    return np.minimum(np.rint(moved * gain), np.iinfo(image.dtype).max).astype(image.dtype)


def _sources(
    shape: tuple[int, int], rows: range, zoom: float, draws: Array, mirrored: bool
) -> tuple[Array, Array]:
    """The flat index of the original that each pixel in `rows` of the copy shows, and whether it has one."""
    height, width = shape
    half = max(height, width) / 2
    t = _TAN_HALF_TURN * draws[0]
    cos, sin = (1 - t * t) / (1 + t * t), 2 * t / (1 + t * t)
    x = (np.arange(width) - (width - 1) / 2) / (half * zoom) * (-1 if mirrored else 1)
    y = (np.array(rows)[:, None] - (height - 1) / 2) / (half * zoom)
    bend = _WARP * draws[3:]
    u = cos * x - sin * y + (bend[0] * x * x + bend[1] * x * y + bend[2] * y * y)
    v = sin * x + cos * y + (bend[3] * x * x + bend[4] * x * y + bend[5] * y * y)
    column = np.rint(u * half + (width - 1) / 2 + _SHIFT * width * draws[1]).astype(np.int64)
    row = np.rint(v * half + (height - 1) / 2 + _SHIFT * height * draws[2]).astype(np.int64)
    inside = (column >= 0) & (column < width) & (row >= 0) & (row < height)
    return np.where(inside, row * width + column, 0), inside
