"""A frame as it is painted on, whatever its source."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from typing_extensions import Self

from gpuforest.core.arrays import Array
from gpuforest.core.errors import InputError
from gpuforest.core.families import COLOUR, INFRARED
from gpuforest.core.frame import Frame
from gpuforest.data.cameras.intrinsics import assumed_camera
from gpuforest.data.channels import FLAT_DEPTH, FLAT_FOCAL_PX, as_channel, read_channel
from gpuforest.data.depth.units import MILLIMETRE, depth_in, has_reading, to_units, unit_of
from gpuforest.data.layouts.description import Description
from gpuforest.data.layouts.folders import FrameFiles
from gpuforest.data.sources import read_frame


@dataclass(frozen=True, eq=False)
class PaintFrame:
    counts: Array | None  # (H, W) uint16 depth; None for a frame that has only other images
    unit_m: float
    known_focal_px: float | None
    channels: dict[str, Array]  # as `as_channel` gives them

    @classmethod
    def of(cls, frame: Frame) -> Self:
        """16-bit counts are kept as they are, since a finer unit than the millimetre may be wanted later."""
        is_16_bit = frame.depth.dtype.kind == "u" and frame.depth.dtype.itemsize == 2
        unit_m = unit_of(frame) if is_16_bit else MILLIMETRE
        focal_px = frame.camera.fx if frame.camera else None
        return cls(depth_in(frame, unit_m).astype(np.uint16), unit_m, focal_px, {}).with_images(frame.images)

    @classmethod
    def read(cls, files: FrameFiles, description: Description, check: bool = False) -> Self:
        """`check` is that its numbers look like depth."""
        frame = cls(None, MILLIMETRE, None, {})
        if files.depth:
            frame = cls.of(read_frame(files, description, check=check))
        known = [name for name in (COLOUR, INFRARED) if name in files.channels]
        return frame.with_images({name: read_channel(files.channels[name]) for name in known})

    def with_images(self, images: Mapping[str, Array]) -> Self:
        """An image of another size than the depth is not aligned with it, and so is left out."""
        channels = {}
        for name, image in images.items():
            shape = next(iter(images.values())).shape[:2] if self.counts is None else self.counts.shape
            if image.shape[:2] == shape:
                channel = as_channel(name, image, shape, f"the {name} image")
                is_deep_colour = channel.shape[2] == 3 and channel.itemsize == 2  # which Pillow cannot write
                channels[name] = (channel >> 8).astype(np.uint8) if is_deep_colour else channel
        return replace(self, channels=channels)

    @cached_property
    def depth(self) -> Array:
        """(H, W) uint16 millimetres, with 0 for no reading. A frame with no depth is flat."""
        if self.counts is None:
            return np.full(next(iter(self.channels.values())).shape[:2], FLAT_DEPTH, np.uint16)
        depth = to_units(self.counts, self.unit_m, MILLIMETRE, "the frame")
        return depth * has_reading(depth)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.depth.shape

    @property
    def focal_px(self) -> float:
        if self.counts is None:
            return FLAT_FOCAL_PX
        return self.known_focal_px or assumed_camera(self.shape).fx

    def images(self, names: tuple[str, ...]) -> dict[str, Array]:
        for name in names:
            if name not in self.channels:
                raise InputError(f"the frame has no {name} image of its own size, and `features` asks for it")
        return {name: self.channels[name] for name in names}

    def is_same(self, other: "PaintFrame") -> bool:
        """Whether both show one moment. A change of unit may have moved a reading by a millimetre."""
        if self.shape != other.shape or (self.counts is None) != (other.counts is None):
            return False
        if self.counts is None or other.counts is None:
            return np.array_equal(next(iter(self.channels.values())), next(iter(other.channels.values())))
        return np.array_equal(self.counts, other.counts) or np.allclose(self.depth, other.depth, 0, 1)
