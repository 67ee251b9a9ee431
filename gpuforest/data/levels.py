"""Which of a picture's numbers are black and white, where its type does not say.

A camera may fill 12 bits of 16, and floats may span anything. Stretching each picture by itself would make an
empty one look full, so the levels are measured on the training pictures, and the model keeps them.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any

import numpy as np

from gpuforest.backends.base import on_host
from gpuforest.core import checks
from gpuforest.core.arrays import Array
from gpuforest.core.frame import Frame

_FULL = 65535
MEASURED_FRAMES = 64
MEASURED_8_BIT_FRAMES = 4  # whose white is known
_WHITES = 1, 255, 1023, 4095, 16383, _FULL
_MOST_UNUSED = 8  # floats that reach less than this share of a usual white have a range of their own
_MARGIN = 0.1  # of such a range, for pictures that go a little beyond it
_SAMPLED = 4096  # numbers, for a median
_DARKEST = 1 / 256  # of white: medians below it are all alike
_LIKE_TRAINING = math.log(3)  # the next usual white is 4 times as far


def _is_plain(picture: Any) -> bool:
    """Whether its type says what white is, or it is left for `as_channel` to refuse."""
    return bool(picture.dtype == np.uint8 or picture.dtype.kind not in "iuf" or not picture.size)


def _extent(picture: Any, xp: ModuleType = np) -> tuple[float, float]:
    finite = xp.where(xp.isfinite(picture), picture, 0) if picture.dtype.kind == "f" else picture
    return float(finite.min()), float(finite.max())


def _median(picture: Any) -> float:
    sample = np.asarray(on_host(picture.ravel()[:: picture.size // _SAMPLED | 1]), np.float64)
    return float(np.median(np.nan_to_num(sample, posinf=0, neginf=0)))


def _share(number: float, black: float, white: float) -> float:
    return max((number - black) / (white - black), _DARKEST)


def _stretched(picture: Any, black: float, white: float, xp: ModuleType = np) -> Any:
    if (picture.dtype, black, white) == (np.uint16, 0, _FULL):
        return picture
    counts = (picture.astype(np.float64) - black) * (_FULL / (white - black))
    return xp.rint(xp.clip(xp.where(counts == counts, counts, 0), 0, _FULL)).astype(np.uint16)


@dataclass(frozen=True)
class Levels:
    """With the defaults nothing is known, and pictures stay as they are."""

    black: float = 0
    white: float = 0  # 0 if all the training pictures had 8 bits
    dimmest: float = 0  # of those pictures' medians, as shares of white
    brightest: float = 0

    @classmethod
    def of(cls, pictures: Iterable[Array]) -> "Levels":
        shares = []
        measured = []
        has_floats = False
        for picture in pictures:
            if picture.dtype == np.uint8 and picture.size:
                shares.append(_share(_median(picture), 0, 255))
            elif not _is_plain(picture):
                measured.append((*_extent(picture), _median(picture)))
                has_floats |= picture.dtype.kind == "f"
        black = white = 0.0
        if measured:
            lows, highs, medians = zip(*measured, strict=True)
            low, high = min(lows), max(highs)
            white = next((each for each in _WHITES[not has_floats :] if each >= high), 0)
            if low < 0 or not white or (has_floats and 1 < high < white / _MOST_UNUSED):
                margin = _MARGIN * (high - low) or 1
                black, white = low - margin, high + margin
            shares += [_share(median, black, white) for median in medians]
        return cls(black, white, min(shares, default=0), max(shares, default=0))

    @classmethod
    def checked(cls, black: Any, white: Any, dimmest: Any, brightest: Any) -> "Levels":
        ends = (checks.number("a level", each, -1e300, 1e300) for each in (black, white))
        return cls(*ends, *(checks.number("a median", each, _DARKEST, 1) for each in (dimmest, brightest)))

    @property
    def stretch(self) -> tuple[float, ...]:
        """The black and white by which the training pictures were changed, if they were."""
        return () if (self.black, self.white) in ((0, 0), (0, 1), (0, _FULL)) else (self.black, self.white)

    def table(self) -> Array:
        """What each 16-bit number becomes in a picture like the training ones. Empty if none changes."""
        return _stretched(np.arange(_FULL + 1), self.black, self.white) if self.stretch else np.empty(0)

    def apply(self, frame: Frame, xp: ModuleType = np) -> Frame:
        """The frame with its colour in 8 or 16 full bits."""
        if frame.colour is None or _is_plain(frame.colour):
            return frame
        if frame.white is not None:
            levels: tuple[float, float] | None = 0, checks.number("white", frame.white, 1e-30, 1e30)
        else:
            levels = self._of_picture(frame.colour, xp) if self.dimmest else None
        return replace(frame, colour=_stretched(frame.colour, *levels, xp), white=_FULL) if levels else frame

    def _of_picture(self, picture: Any, xp: ModuleType) -> tuple[float, float] | None:
        """The training pictures' levels, unless it would then be far darker or brighter than any of them."""
        median = _median(picture)

        def unlikeness(levels: tuple[float, float]) -> float:
            share = _share(median, *levels)
            return math.log(max(self.dimmest / share, share / self.brightest, 1))

        trained = [(self.black, self.white)] * (self.black != self.white)
        if trained and unlikeness(trained[0]) < _LIKE_TRAINING:
            return trained[0]
        low, high = _extent(picture, xp)
        usual: list[tuple[float, float]] = [(0, white) for white in _WHITES if low >= 0 and high <= white]
        usual += [(-32768, 32767)] * (picture.dtype == np.int16)
        fitting = [each for each in usual if unlikeness(each) < _LIKE_TRAINING]
        return min(fitting or trained or usual, key=unlikeness, default=None)


UNKNOWN_LEVELS = Levels()


def for_png(picture: Array) -> Array:
    """Grey in 8 or 16 bits, or colour in 8, as Pillow writes them. Its numbers are kept where they fit."""
    if _is_plain(picture):
        return picture
    own = Levels.of([picture])
    if picture.shape[2:] in ((3,), (4,)):
        white = 4095 if own.white == 1023 else _FULL if own.white == 16383 else own.white  # a dim frame's too
        return np.asarray(_stretched(picture, own.black, white) >> 8, np.uint8)
    if picture.dtype == np.int16:
        return np.asarray(_stretched(picture, -32768, 32767))
    is_counts = own.black == 0 and (own.white > 1 or picture.dtype.kind != "f")
    return np.asarray(_stretched(picture, own.black, _FULL if is_counts else own.white))
