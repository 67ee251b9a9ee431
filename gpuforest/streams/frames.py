"""What every source of depth gives, whether it is a folder, a recording or a camera."""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gpuforest.core.arrays import Array
from gpuforest.core.errors import InputError
from gpuforest.core.families import DEPTH_ONLY, Families, channels_of, needs_depth
from gpuforest.data.channels import FLAT_DEPTH, as_channel, require_channels
from gpuforest.data.depth.checks import UnitWatch, typical_reading
from gpuforest.data.depth.units import MILLIMETRE, decode, default_unit_m, has_reading, to_units
from gpuforest.data.images import check_size
from gpuforest.data.layouts.description import Description


class Header(NamedTuple):
    """The stamp and the coordinate frame of a ROS message, which results carry on."""

    stamp_ns: int
    frame_id: str

    @classmethod
    def of(cls, message: Any) -> "Header":
        stamp = message.header.stamp
        return cls(int(stamp.sec) * 10**9 + int(stamp.nanosec), message.header.frame_id)


@dataclass(frozen=True, eq=False)
class DepthFrame:
    name: str
    origin: str  # where it came from, for messages
    stored: Array  # (H, W), as the source holds it
    unit_m: float | None = None  # by default integers are millimetres and floats metres
    camera: Any = None
    time_s: float | None = None  # on the source's own clock
    n_missed: int = 0  # frames that the camera lost just before this one
    channels: Mapping[str, Array] = field(default_factory=dict)  # colour and other images, if asked for
    header: Header | None = None  # if it came from ROS

    @property
    def stored_unit_m(self) -> float:
        return self.unit_m or default_unit_m(self.stored.dtype)

    def depth(self, resolution_m: float = MILLIMETRE) -> Array:
        """(H, W) uint16 multiples of `resolution_m`, with 0 for no reading."""
        depth = to_units(self.stored, self.unit_m, resolution_m, self.origin)
        return depth * has_reading(depth)


Frames: TypeAlias = Generator[DepthFrame, None, None]


@dataclass(frozen=True)
class FrameSource:
    """Get one from `open_source`, and iterate over it for its `DepthFrame`s."""

    origin: str
    read: Callable[[], Frames]
    is_live: bool = False  # frames come whether or not they are taken
    names: Sequence[str] = ()  # if they are known beforehand
    read_with: Callable[[Families], Frames] | None = None  # as `read`, with the images of these families
    read_every: Callable[[int, Families], Frames] | None = None  # as that, decoding only every n-th frame

    def thinned(self, every: int) -> "FrameSource":
        """Its first frame and every n-th after that. Call this before `using`."""

        def read(families: Families = DEPTH_ONLY) -> Frames:
            if self.read_every:
                return self.read_every(every, families)
            return _every(self.read_with(families) if self.read_with else self.read(), every)

        return FrameSource(self.origin, read, self.is_live, self.names[::every], read)

    def using(self, families: Families) -> "FrameSource":
        """Its frames have the `channels` that these families of features need, or else raise InputError.

        For families that need no depth, a frame's depth is FLAT_DEPTH millimetres everywhere.
        """
        if not channels_of(families):
            return self
        read = partial(self.read_with, families) if self.read_with else self.read
        return replace(self, read=lambda: _with_channels(read(), families))

    def __iter__(self) -> Iterator[DepthFrame]:
        return self.read()


def _every(frames: Frames, every: int) -> Frames:
    with closing(frames):
        yield from islice(frames, 0, None, every)


def _with_channels(frames: Frames, families: Families) -> Frames:
    names = channels_of(families)
    with closing(frames):
        for frame in frames:
            require_channels(names, frame.channels, frame.origin)
            if not needs_depth(families):
                flat = np.full(frame.channels[names[0]].shape[:2], FLAT_DEPTH, np.uint16)
                frame = replace(frame, stored=flat, unit_m=None, camera=None)
            channels = {
                name: as_channel(
                    name, frame.channels[name], frame.stored.shape, f"the {name} of {frame.origin}"
                )
                for name in names
            }
            yield replace(frame, channels=channels)


def numbered_name(stem: str, number: int) -> str:
    return f"{stem}_{number:06d}" if stem else f"{number:06d}"


def as_described(frames: Frames, description: Description) -> Frames:
    """One camera's frames, with the description's camera, unit and encoding in place of their own.

    Raises InputError if the frames change size.
    """
    return watched(_as_described(frames, description))


def _as_described(frames: Frames, description: Description) -> Frames:
    shape = None
    with closing(frames):  # on the thread that opened the file or the camera
        for number, frame in enumerate(frames):
            if shape is None:
                shape = frame.stored.shape
                check_size(shape, frame.origin)
            if frame.stored.shape != shape:
                height, width = frame.stored.shape
                raise InputError(
                    f"{frame.origin} is {width}×{height}, but the frames before it are "
                    f"{shape[1]}×{shape[0]}; record with one size throughout"
                )
            camera = description.camera_of(frame.name, shape, frame.origin, frame.camera)
            form = description.depth_encoding, frame.origin, description.no_reading
            yield replace(
                frame,
                stored=decode(frame.stored, *form, check=number == 0),
                unit_m=description.depth_unit_m or frame.unit_m,
                camera=camera,
            )


def watched(frames: Frames) -> Frames:
    """The same frames, with a warning if their unit seems to change on the way."""
    watch = UnitWatch()
    with closing(frames):
        for frame in frames:
            watch.see(typical_reading(frame.stored) * frame.stored_unit_m, frame.origin)
            yield frame


def plain_unit(unit_m: float) -> float:
    """A camera's float32 unit rounded to six figures, as its stray digits would tip the rounding of depth."""
    return float(f"{unit_m:.6g}")
