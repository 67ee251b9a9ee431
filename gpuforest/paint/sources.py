"""Opening what is to be painted: a folder, whose frames are read when wanted, or a stream of them."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from gpuforest.base.errors import InputError
from gpuforest.base.families import COLOUR, DEPTH, Families, channels_of, in_order
from gpuforest.data.dataset import Dataset, dataset_of
from gpuforest.data.description import Overrides
from gpuforest.data.folders import find_frames
from gpuforest.paint.frames import PaintFrame
from gpuforest.streams.frames import DepthFrame, FrameSource
from gpuforest.streams.ros import is_recording
from gpuforest.streams.sources import open_source

_OF_STREAMS = "topic", "size", "fps", "live"
_OF_MASKS = "ignore", "mask_files"


class Offer(NamedTuple):
    """A frame that can be painted."""

    name: str
    read: Callable[[], PaintFrame]


@dataclass(frozen=True)
class Folder:
    offers: list[Offer]
    masked: Dataset  # those of the frames that have masks

    @property
    def first(self) -> PaintFrame:
        return self.offers[0].read()


@dataclass(frozen=True)
class Stream:
    frames: Iterator[DepthFrame]  # already begun, so that a source which gives nothing has been refused
    close: Callable[[], None]
    first: PaintFrame
    n_frames: int  # 0 if that is not known
    is_live: bool


def open_for_painting(source: str, families: Families, **options: Any) -> Folder | Stream:
    """`options` are those of `open_source` and `open_dataset`. Streams give what `families` need."""
    path = Path(source)
    opened = open_source(source, **{name: options[name] for name in options if name not in _OF_MASKS})
    if source != "-" and path.is_dir() and not is_recording(path):
        return _folder(path, **{name: options[name] for name in options if name not in _OF_STREAMS})
    for name in _OF_MASKS:
        if options.get(name):
            raise InputError(f"`{name}` does not apply to {source}; leave it out")
    needed = in_order([DEPTH, *channels_of(families)])
    # Colour is welcome to paint on. A pipe cannot be opened twice, though, and never has any.
    if source != "-" and COLOUR not in needed:
        with suppress(InputError):
            return _stream(opened.using(in_order([*needed, COLOUR])))
    return _stream(opened.using(needed))


def _folder(path: Path, ignore: list[str] | None = None, **reading: Any) -> Folder:
    description = Overrides(**reading).describe(path)
    frames = find_frames(path, description.depth_files, description.mask_files)
    offers = [Offer(files.name, partial(PaintFrame.read, files, description)) for files in frames]
    return Folder(offers, dataset_of(path, frames, description, ignore))


def _stream(source: FrameSource) -> Stream:
    frames = source.read()
    first = next(frames, None)
    if first is None:
        raise InputError(f"{source.origin} gave no frames")
    return Stream(chain([first], frames), frames.close, PaintFrame.of(first), len(source.names), source.is_live)
