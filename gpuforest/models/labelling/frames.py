"""Taking depth and other images from a caller: any library's array, on the host or a GPU, in any unit."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import numpy as np

from gpuforest.backends.base import Backend, on_host
from gpuforest.backends.exchange import is_borrowed, is_on_gpu, view_on_gpu, view_on_host
from gpuforest.backends.layout import STORED_TYPES
from gpuforest.backends.reference import labelling as reference_labelling
from gpuforest.core.arrays import Array
from gpuforest.core.camera import Camera
from gpuforest.core.errors import InputError
from gpuforest.core.families import channels_of, in_order, needs_depth
from gpuforest.core.frame import Frame
from gpuforest.data.cameras.intrinsics import checked_focal
from gpuforest.data.canonical import CanonicalFrame, canonical
from gpuforest.data.channels import (
    named_channels,
    sole_image_first,
)
from gpuforest.data.depth.units import (
    UnitCheck,
    default_unit_m,
    depth_component,
    depth_has_components,
    to_units,
)
from gpuforest.data.formats.images import check_size
from gpuforest.data.setups import Setups
from gpuforest.features.planes import require_fitting
from gpuforest.models.labelling.options import LabelOptions

_SAMPLE_STEP = 8  # a UnitCheck looks at one pixel in each block of this side


def as_array(array: Any, name: str, backend: Backend) -> Any:
    """A NumPy array, or one of the backend's if `array` is on a GPU. Nothing is copied that need not be."""
    on_gpu = is_on_gpu(array)
    if on_gpu and backend.xp is np:
        raise InputError(f"{name} is on a GPU but the model runs on {backend.name}; use `device='cuda'`")
    try:
        return view_on_gpu(array, backend.xp) if on_gpu else view_on_host(array)
    except (BufferError, NotImplementedError, TypeError, ValueError) as error:
        if hasattr(array, "dtype"):
            raise InputError(f"{name}, of type {array.dtype}, cannot be read ({error})") from error
        raise InputError(f"{name} is not one array; stack its frames, or label them one at a time") from error


def as_frames(depth: Any, backend: Backend) -> Any:
    """An (H, W) or (N, H, W) array, left on the host or the GPU where it is."""
    if isinstance(depth, list | tuple) and any(map(np.ma.isMaskedArray, depth)):
        depth = [np.ma.filled(frame, 0) for frame in depth]
    if np.ma.isMaskedArray(depth):
        depth = depth.filled(0)
    depth = as_array(depth, "depth", backend)
    if depth_has_components(depth.shape):
        depth = depth_component(depth, "depth")
    if depth.ndim not in (2, 3):
        raise InputError(f"depth has shape {depth.shape}; give (height, width) or (frames, height, width)")
    check_size(depth.shape[-2:], "depth")
    return depth


def as_frame(
    depth: Any, colour: Any = None, infrared: Any = None, planes: Mapping[str, Any] | None = None
) -> Frame:
    """The arguments that many methods take: a `Frame`, or its arrays."""
    images = named_channels(colour, infrared, planes)
    frame = depth if isinstance(depth, Frame) else Frame(depth)
    return frame.with_images(frame.images | images) if images else frame


def arrays_of(frame: Frame) -> tuple[Any, ...]:
    """Its depth and then its other images, which for a canonical frame is the order of `channels_of`."""
    images = frame.images
    return frame.depth, *map(images.get, in_order(images) if len(images) > 1 else images)


def with_defaults(frame: Frame, options: LabelOptions, backend: Backend) -> Frame:
    """A caller's frame on one device, with the options' camera, unit and turn where it has none."""
    depth, images = sole_image_first(frame.depth, frame.images, options.families)
    images = {
        name: as_array(images[name], name, backend)
        for name in channels_of(options.families)
        if name in images
    }
    camera = frame.camera
    if depth is not None:
        depth = as_frames(depth, backend)
        camera = camera or _default_camera(depth.shape, options)
    first = next(iter(images.values()), None) if depth is None else depth
    xp = np if isinstance(first, np.ndarray) else backend.xp
    images = {name: on_host(each) if xp is np else xp.asarray(each) for name, each in images.items()}
    unit = options.unit_m if frame.depth_unit is None else frame.depth_unit
    gravity = options.gravity if frame.gravity is None else frame.gravity
    mask = _blank_mask(images, options) if depth is None else None
    frame = frame.with_images(images, depth=depth, camera=camera, depth_unit=unit, gravity=gravity, mask=mask)
    return options.trained.levels.apply(frame, xp)


def _blank_mask(images: Mapping[str, Any], options: LabelOptions) -> Array | None:
    """What marks three axes as one frame's channels, where they would otherwise be a stack of frames."""
    name, image = next(iter(images.items()), ("", np.empty(0)))
    has_channels = any(each.family == name and each.n_channels > 1 for each in options.reductions)
    return np.zeros(image.shape[:2], np.uint8) if has_channels and np.ndim(image) == 3 else None


def take_in(
    frame: Frame, options: LabelOptions, backend: Backend, setups: Setups | None = None
) -> CanonicalFrame:
    """A caller's frame made canonical, on the host or the GPU where it is. The device converts its unit."""
    frame = with_defaults(frame, options, backend)
    frame = setups(frame) if setups and needs_depth(options.families) else frame
    first = next(iter(frame.images.values()), None) if frame.depth is None else frame.depth
    xp = np if isinstance(first, np.ndarray) else backend.xp
    view = canonical(
        frame, options.families, options.resolution_m, options.trained.camera, converts=False, xp=xp
    )
    require_fitting(view.given, options.planes)
    height, width = view.rectification.source.shape
    if options.region is not None and options.region.shape != (height, width):
        raise InputError(
            f"{frame.origin} is {width}×{height} but the region is {options.region.shape[1]}×"
            f"{options.region.shape[0]}; give a region of the frames' size"
        )
    return view


def _default_camera(shape: tuple[int, ...], options: LabelOptions) -> Camera | None:
    """For depth that comes with none."""
    if options.camera and options.camera.shape != shape[-2:]:
        raise InputError(f"depth has shape {shape}, but this labeller takes frames of {options.camera.shape}")
    if options.camera or options.focal_px is None:
        return options.camera
    return Camera(shape[-1], shape[-2], checked_focal(options.focal_px, shape[-1]))


@contextmanager
def borrowing(backend: Backend, *arrays: Any) -> Iterator[None]:
    """Wait on leaving if any array is another library's on a GPU, which may then free or overwrite it."""
    try:
        yield
    finally:
        if any(is_borrowed(array, backend.xp) for array in arrays):
            backend.synchronize()


class Conversion:
    """How depth of one type becomes uint16 multiples of a model's resolution, as `to_units` makes it."""

    def __init__(self, dtype: np.dtype[Any], unit_m: float | None, resolution_m: float) -> None:
        self._unit_m = unit_m or default_unit_m(dtype)
        self._resolution_m = resolution_m
        self.is_needed = dtype != np.uint16 or self._unit_m != resolution_m
        self.scale = float(f"{self._unit_m / resolution_m:.12g}")
        self.needed_scale = self.scale if self.is_needed else None
        if dtype not in STORED_TYPES:
            self.check_range(np.empty(0, dtype), np)  # raises for a type that cannot hold depth

    def readable(self, stored: Any) -> Any:
        """`stored` in one of the types that the backends read, with the values that `to_units` would see."""
        if stored.dtype in STORED_TYPES:
            return stored
        native = stored.dtype.newbyteorder("=")
        return stored.astype(native if native in STORED_TYPES else np.float64)

    def check_range(self, stored: Any, xp: ModuleType) -> None:
        """Raise if most readings do not fit in 16 bits. It is slow, so wait until a backend says so."""
        to_units(stored, self._unit_m, self._resolution_m, "depth", xp)

    def check_median(self, stored: Array, check_unit: UnitCheck, origin: str) -> None:
        """Let `check_unit` see host frames, of which only the pixels that it looks at are converted."""
        if not self.is_needed:
            return check_unit(stored, origin)
        middle = _SAMPLE_STEP // 2
        sample = stored[..., middle::_SAMPLE_STEP, middle::_SAMPLE_STEP]
        units, _ = reference_labelling.convert_depth(sample, self.scale)
        blocks = np.broadcast_to(units[..., None, None], (*units.shape, _SAMPLE_STEP, _SAMPLE_STEP))
        return check_unit(blocks, origin)
