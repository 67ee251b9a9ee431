"""What every source of frames is, and the steps that they share."""

import os
import re
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import NamedTuple, TypeAlias

import numpy as np

from gpuforest.backends.base import on_host
from gpuforest.core.errors import InputError
from gpuforest.core.families import COLOUR, DEPTH_ONLY, INFRARED, Families, channels_of, needs_depth
from gpuforest.core.frame import Frame
from gpuforest.data.cameras.intrinsics import PartialCamera
from gpuforest.data.channels import as_given, require_channels, scaled_to
from gpuforest.data.depth.checks import UnitWatch, typical_reading
from gpuforest.data.depth.units import decode, unit_of
from gpuforest.data.formats.images import check_size
from gpuforest.data.layouts.description import Description, Overrides
from gpuforest.data.layouts.folders import numbered_name

Frames: TypeAlias = Generator[Frame, None, None]
Name: TypeAlias = str | os.PathLike[str]


@dataclass(frozen=True)
class FrameSource:
    """Get one from `open_source`, and iterate over it for its `Frame`s."""

    origin: str
    reader: Callable[[Families], Frames]  # with whatever it has of the images that these families need
    is_live: bool = False  # frames come whether or not they are taken
    names: Sequence[str] = ()  # if they are known beforehand
    skipping_reader: Callable[[int, Families], Frames] | None = None  # decodes only every n-th frame
    families: Families = DEPTH_ONLY

    @classmethod
    def of(cls, frames: Iterable[Frame]) -> "FrameSource":
        """The caller's own frames. Those with no name are numbered, and all are brought to the host."""
        if isinstance(frames, str | os.PathLike):
            raise InputError(f"`source` is the name {frames}; give what open_source makes of it")
        return cls("`source`", lambda _: _named(frames))

    def thinned(self, every: int) -> "FrameSource":
        """Its first frame and every n-th after that."""
        reader = partial(self.skipping_reader or self._read_every, every)
        return replace(self, reader=reader, names=self.names[::every], skipping_reader=None)

    def using(self, families: Families) -> "FrameSource":
        """Its frames have the images that these families of features need, or else raise InputError."""
        return replace(self, families=families)

    def read(self) -> Frames:
        """Closing this releases the file or the camera. Do so on the thread that reads."""
        with closing(self.reader(self.families)) as frames:
            for frame in frames:
                yield _with_images(frame, self.families)

    def __iter__(self) -> Iterator[Frame]:
        return self.read()

    def _read_every(self, every: int, families: Families) -> Frames:
        with closing(self.reader(families)) as frames:
            yield from islice(frames, 0, None, every)


class Options(NamedTuple):
    """Those of `open_source` that only some kinds of source take."""

    topic: str | None
    size: str | tuple[int, int] | None
    fps: int | None
    live: bool
    timeout: float | None


class Kind(NamedTuple):
    """A row of the table of sources."""

    recognises: Callable[[Name], bool]
    open: Callable[[Name, Overrides, Options], FrameSource]
    options: tuple[str, ...] = ()  # that apply to it
    is_path: bool = True


def parse_size(size: str | tuple[int, int]) -> tuple[int, int]:
    """(width, height)."""
    text = size if isinstance(size, str) else "x".join(map(str, size))
    if not (found := re.fullmatch(r"\s*(\d{1,9})\s*[xX×]\s*(\d{1,9})\s*", text)):
        raise InputError(f"`size` is {size!r}; give the width and height, as in 640x480")
    width, height = int(found[1]), int(found[2])
    check_size((height, width), "`size`")
    return width, height


def _named(frames: Iterable[Frame]) -> Frames:
    for number, frame in enumerate(frames):
        if not isinstance(frame, Frame):
            raise InputError(f"`source` gave a {type(frame).__name__}; give each as gf.Frame(depth, ...)")
        images = {name: np.asarray(on_host(image)) for name, image in frame.images.items()}
        frame = frame.with_images(images, depth=on_host(frame.depth))
        yield (
            frame if frame.name else replace(frame, name=numbered_name("", number), origin=f"frame {number}")
        )


def _with_images(frame: Frame, families: Families) -> Frame:
    names = channels_of(families)
    if not names:
        return frame
    given = frame.images
    require_channels(names, given, frame.origin)
    if not needs_depth(families):  # the images need not be aligned with it
        frame = replace(frame, depth=None, depth_unit=None, camera=None)
    shape = given[names[0]].shape[:2] if frame.depth is None else frame.depth.shape
    given |= {name: scaled_to(given[name], shape) for name in (COLOUR, INFRARED) if name in names}
    return frame.with_images(
        {name: as_given(name, given[name], shape, f"the {name} of {frame.origin}") for name in names}
    )


def watch_unit(watch: UnitWatch, frame: Frame) -> Frame:
    """The same frame, with a warning if its unit seems to differ from that of those before it."""
    if frame.depth is not None:
        watch.see(typical_reading(frame.depth) * unit_of(frame), frame.origin)
    return frame


class Describer:
    """Gives one camera's frames the description's camera, unit and encoding in place of their own.

    Call it with each in turn. It raises InputError if they change size.
    """

    def __init__(self, description: Description, recorded: PartialCamera | None = None) -> None:
        self._description = description
        self._recorded = recorded
        self._shape: tuple[int, ...] | None = None
        self._watch = UnitWatch()

    def __call__(self, frame: Frame) -> Frame:
        description = self._description
        if description.gravity:
            frame = replace(frame, gravity=description.gravity)
        if frame.depth is None:
            return frame
        shape = frame.depth.shape
        is_first = self._shape is None
        if self._shape is None:
            check_size(shape, frame.origin)
            self._shape = shape
        elif shape != self._shape:
            raise InputError(
                f"{frame.origin} is {shape[1]}×{shape[0]}, but the frames before it are "
                f"{self._shape[1]}×{self._shape[0]}; record with one size throughout"
            )
        described = replace(
            frame,
            camera=description.camera_of(frame.name, shape, frame.origin, self._recorded),
            depth=decode(
                frame.depth, description.depth_encoding, frame.origin, description.no_reading, is_first
            ),
            depth_unit=description.depth_unit_m or frame.depth_unit,
        )
        return watch_unit(self._watch, described)
