"""What a labeller can be asked to do, checked once so that labelling a frame need not."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gpuforest.backends.base import on_host
from gpuforest.core import checks
from gpuforest.core.arrays import Array
from gpuforest.core.camera import Camera
from gpuforest.core.errors import InputError
from gpuforest.core.families import Families, Names
from gpuforest.core.limits import MAX_SIDE_PX
from gpuforest.data.formats.images import check_size
from gpuforest.data.masks.classes import Classes
from gpuforest.data.setups import Expectations
from gpuforest.features.reduction import Reductions
from gpuforest.models.labelling.refining import Smoothing


@dataclass(frozen=True, eq=False)
class LabelOptions:
    """The camera and the choice of pixels. `Model.labeller` explains each."""

    families: Families  # of the model's features
    resolution_m: float
    trained: Expectations
    planes: Names  # of the model
    reductions: Reductions
    camera: Camera | None = None  # for frames with none of their own, which must then be of its size
    focal_px: float | None = None  # for such frames of any size
    unit_m: float | None = None
    gravity: tuple[float, float] | None = None
    stride: int = 1
    range_m: tuple[float, float] | None = None
    region: Array | None = None
    cut_out: bool = False
    min_confidence: float = 0.0
    mirrored: bool = False
    smoothing: Smoothing | None = None  # None for no refinement
    classes: Classes = field(default_factory=lambda: Classes(()))  # of the model


def check_shape(shape: Any) -> tuple[int, int]:
    if np.shape(shape) != (2,):
        raise InputError(f"`shape` is {shape!r}; it must be (height, width)")
    height, width = (checks.whole_number("a side of shape", side, -(2**31), 2**31) for side in shape)
    check_size((height, width), "`shape`")
    return height, width


def check_centre(centre: Any, shape: tuple[int, int]) -> tuple[float, float]:
    if centre is None:
        return shape[1] / 2, shape[0] / 2
    if np.shape(centre) != (2,):
        raise InputError(f"`centre` is {centre!r}; give the principal point in pixels, as (x, y)")
    x, y = (checks.number("centre", value, -4 * MAX_SIDE_PX, 4 * MAX_SIDE_PX) for value in centre)
    return x, y


def _end_m(end: Any) -> float:
    """Zero and infinity are the same in any unit. Other text must say its own."""
    if not isinstance(end, str):
        return checks.number("depth_range", end, 0, np.inf)
    if found := re.fullmatch(r"\s*(0+\.?0*|inf)\s*[ucm]?m?\s*", end.lower()):
        return float(found[1])
    return checks.length_m("depth_range", end)


def check_range(depth_range: Any, farthest_m: float = np.inf) -> tuple[float, float] | None:
    if depth_range is None:
        return None
    if np.shape(depth_range) != (2,):
        raise InputError(f"`depth_range` is {depth_range!r}; give the nearest and farthest depth, in metres")
    near, far = map(_end_m, depth_range)
    if near >= far:
        raise InputError(f"`depth_range` is {depth_range!r}; give the nearer depth first")
    if near >= farthest_m:
        raise InputError(
            f"`depth_range` is {depth_range!r}, but no depth is past {farthest_m:g} m; give it in metres"
        )
    return near, far


def check_region(region: Any, camera: Camera | None) -> Array | None:
    if region is None:
        return None
    region = np.asarray(on_host(region))
    if region.ndim != 2 or region.dtype.kind not in "biuf" or (camera and region.shape != camera.shape):
        wanted = f", {camera.shape}" if camera else ""
        raise InputError(f"`region` has shape {region.shape}; give a mask of the frames' shape{wanted}")
    return np.asarray(region > 0)
