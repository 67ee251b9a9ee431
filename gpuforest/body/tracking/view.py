"""A depth frame at the resolution at which people are looked for, and evenly spaced samples of it."""

import functools
from dataclasses import dataclass, replace

import numpy as np
from typing_extensions import Self

#: Frames are reduced to about this focal length, at which a pixel is a centimetre wide at three metres.
FOCAL_PX = 285.0


@functools.lru_cache(4)
def _dither(shape: tuple[int, ...]) -> np.ndarray:
    """Thresholds from 0 to 1, of which those below any level are evenly spread (the R2 sequence)."""
    rows, columns = np.indices(shape)
    return ((0.7548776662 * columns + 0.5698402910 * rows) % 1).astype(np.float32)


@dataclass(frozen=True)
class View:
    depth_mm: np.ndarray  #: (H, W) uint16, with 0 for no reading
    focal_px: float
    centre_px: tuple[float, float]

    def reduced(self, step: int) -> Self:
        """Every `step`-th row and column."""
        x, y = self.centre_px
        depth_mm = np.ascontiguousarray(self.depth_mm[::step, ::step])
        return type(self)(depth_mm, self.focal_px / step, (x / step, y / step))

    def step_to(self, focal_px: float) -> int:
        """The step that `reduced` needs to come nearest to this focal length."""
        return max(round(self.focal_px / focal_px), 1)

    def mirrored(self) -> Self:
        x, y = self.centre_px
        centre_px = self.depth_mm.shape[1] - 1 - x, y
        return replace(self, depth_mm=np.ascontiguousarray(self.depth_mm[:, ::-1]), centre_px=centre_px)

    def only(self, kept: np.ndarray) -> Self:
        """With no reading wherever (H, W) `kept` is false."""
        return replace(self, depth_mm=self.depth_mm * kept)

    def points_m(self, places: np.ndarray) -> np.ndarray:
        """(N, 3) float32 points at flat places: x right, y down, z forward."""
        rows, columns = np.divmod(places, self.depth_mm.shape[1])
        x, y = self.centre_px
        rays = np.stack([(columns - x) / self.focal_px, (rows - y) / self.focal_px, np.ones(len(rows))], 1)
        return (rays * (self.depth_mm.take(places) / 1000)[:, None]).astype(np.float32)

    @property
    def stride(self) -> int:
        """Samples lie on every so-manyth row and column."""
        return self.step_to(FOCAL_PX / 2)

    def sample(self, spacing_m: float, most: int) -> tuple[np.ndarray, np.ndarray]:
        """Pixels about `spacing_m` apart on the surface, or further if there would be over `most`.

        Returns which cells of the stride's grid are taken, and the area in m² that each of those stands for.
        """
        stride = self.stride
        cells_m2 = np.square(self.depth_mm[::stride, ::stride] * np.float32(stride / self.focal_px / 1000))
        sample_m2 = max(spacing_m**2, float(cells_m2.sum()) / most)
        taken = cells_m2 > _dither(cells_m2.shape) * sample_m2
        return taken, np.maximum(cells_m2[taken], sample_m2)

    def places_of(self, taken: np.ndarray, stride: int) -> np.ndarray:
        """The flat places of the cells that are taken from a grid with this stride."""
        rows, columns = np.divmod(np.flatnonzero(taken), taken.shape[1])
        return (rows * self.depth_mm.shape[1] + columns) * stride
