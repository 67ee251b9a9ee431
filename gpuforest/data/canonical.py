"""The one step between a frame as it was given and all that learns from it or labels it.

A canonical frame is upright, with square pixels and no distortion, and has a camera and a depth. So nothing
below this step asks which case it is in. A frame that is canonical already is not copied.
"""

from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from gpuforest.core import checks
from gpuforest.core.camera import Camera
from gpuforest.core.errors import InputError
from gpuforest.core.families import DEPTH_ONLY, Families, channels_of, in_order, needs_depth
from gpuforest.core.frame import Frame
from gpuforest.core.limits import NO_LABEL
from gpuforest.data.cameras.intrinsics import KINECT, assumed_camera
from gpuforest.data.cameras.rectification import UPRIGHT, Rectification, roll_degrees
from gpuforest.data.channels import (
    FLAT_DEPTH,
    FLAT_FOCAL_PX,
    as_channel,
    content_hash,
    has_components,
    require_channels,
)
from gpuforest.data.depth.units import MILLIMETRE, to_units
from gpuforest.data.formats.images import check_size


@dataclass(frozen=True, eq=False, kw_only=True)
class CanonicalFrame(Frame):
    camera: Camera
    depth_unit: float | None
    given: Frame  # as `completed` gives it
    rectification: Rectification
    has_depth: bool  # False if `depth` is FLAT_DEPTH, in the place of a real one

    @property
    def ordered_images(self) -> list[Any]:
        """In the order of a model's families."""
        images = self.images
        return [images[name] for name in in_order(images)]

    def content_hash(self) -> bytes:
        """By which a model knows a frame that it learnt from."""
        return content_hash(self.depth) if self.has_depth else content_hash(*self.ordered_images)

    def restore(self, image: Any, xp: ModuleType = np, blank: float | None = None) -> Any:
        """A result for each of this frame's pixels, on the pixels of the frame as it was given."""
        return self.rectification.restore(image, self.given.depth, self.depth.ndim - 2, xp, blank)


def completed(
    frame: Frame,
    families: Families = DEPTH_ONLY,
    resolution_m: float = MILLIMETRE,
    like: Camera = KINECT,
    *,
    converts: bool = True,
    xp: ModuleType = np,
) -> Frame:
    """The first half of the step, which moves no pixel: the frame has a camera, a depth and a unit.

    Its `images` are those that the features need, as `as_channel` gives them. Its arrays may have a first
    axis for several frames.

    Args:
        resolution_m: The depth becomes uint16 multiples of this, where 0 and FAR are no reading.
        like: A frame with no camera is taken to have this one's field of view.
        converts: False leaves the depth in its own type and unit, for a device to convert.
        xp: The module of the frame's arrays.
    """
    names = channels_of(families)
    images = frame.images
    require_channels(names, images, frame.origin if frame.name else None)
    if needs_depth(families):
        depth, unit_m, camera = _measured(frame, families, like)
    else:
        depth, camera = _flat(names[0], images[names[0]], frame.mask is not None, xp)
        unit_m = resolution_m
    if converts:
        depth = to_units(depth, unit_m, resolution_m, frame.origin if frame.name else "depth", xp)
        unit_m = resolution_m
    whose = f" of {frame.origin}" if frame.name else ""
    images = {name: as_channel(name, images[name], depth.shape, f"the {name}{whose}", xp) for name in names}
    return frame.with_images(images, depth=depth, camera=camera, depth_unit=unit_m)


def canonical(
    frame: Frame,
    families: Families = DEPTH_ONLY,
    resolution_m: float = MILLIMETRE,
    like: Camera = KINECT,
    *,
    converts: bool = True,
    xp: ModuleType = np,
) -> CanonicalFrame:
    """The frame as a model with these features sees it. The arguments are as for `completed`."""
    given = completed(frame, families, resolution_m, like, converts=converts, xp=xp)
    rectification = Rectification.of(given.camera, roll_degrees(given.gravity))
    rectified = given
    if not rectification.is_identity:
        axis = given.depth.ndim - 2
        rectified = given.with_images(
            {name: rectification.apply_to_image(image, xp) for name, image in given.images.items()},
            depth=rectification.apply_to_depth(given.depth, xp),
            mask=None if given.mask is None else rectification.apply(given.mask, NO_LABEL, axis),
            camera=rectification.camera,
        )
    own: dict[str, Any] = {"given": given, "rectification": rectification, "has_depth": needs_depth(families)}
    own["gravity"] = UPRIGHT
    return CanonicalFrame(**vars(rectified) | own)


def _measured(frame: Frame, families: Families, like: Camera) -> tuple[Any, float | None, Camera]:
    """A frame's own depth, its unit, and its camera."""
    if frame.depth is None:
        raise InputError(f"`depth` is None, and this model's features are {','.join(families)}; give it")
    height, width = frame.depth.shape[-2:]
    camera = frame.camera or assumed_camera((height, width), like)
    if camera.shape != (height, width):
        raise InputError(
            f"{frame.origin} is {width}×{height} but its camera is for {camera.width}×{camera.height}; "
            "give this size's camera, as `Camera.scaled` or `Camera.cropped` makes it"
        )
    return frame.depth, checks.depth_unit_m(frame.depth_unit), camera


def _flat(name: str, image: Any, is_one_frame: bool, xp: ModuleType) -> tuple[Any, Camera]:
    """A depth and a camera for a picture, with which a unit of depth is as long as a pixel is wide."""
    shape = image.shape[:-1] if has_components(name, image) else image.shape
    shape = image.shape[:2] if is_one_frame else shape
    if len(shape) not in (2, 3):
        raise InputError(f"{name} has shape {image.shape}; give one image, or a stack of them")
    check_size(shape[-2:], name)
    return xp.full(shape, FLAT_DEPTH, np.uint16), Camera(shape[-1], shape[-2], FLAT_FOCAL_PX)
