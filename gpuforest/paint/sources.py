"""Opening what is to be painted: a folder, whose frames are read when wanted, or a stream of them."""

import hashlib
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, tee
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpuforest.core.errors import InputError
from gpuforest.core.families import COLOUR, DEPTH, Families, channels_of, in_order, needs_depth
from gpuforest.core.frame import Frame
from gpuforest.data.dataset import Dataset, as_ignored
from gpuforest.data.layouts.description import Overrides
from gpuforest.data.layouts.folders import FrameFiles
from gpuforest.data.layouts.labelled import find_labelled_frames
from gpuforest.data.opening import dataset_of
from gpuforest.data.setups import Setups
from gpuforest.data.writing import storable
from gpuforest.paint.project import images_of, read_whole
from gpuforest.streams.sources import open_source
from gpuforest.streams.sources.bag import is_recording
from gpuforest.streams.sources.base import FrameSource

MOST_RECORDED = 200  # frames of a recording that are offered by default; neighbours are near-copies anyway

_MOST_AHEAD = 12  # frames that are read, if need be, to see which way up a recording is

_OF_STREAMS = "topic", "size", "fps", "live", "timeout"
_OF_MASKS = "ignore", "mask_files", "mask_array", "mask_values"


class Offer(NamedTuple):
    """A frame that can be painted."""

    name: str
    read: Callable[[], Frame]
    images: Families  # that it has, depth among them
    stamp: str = ""  # while this stays the same, so does the frame


class Follower(NamedTuple):
    take: Callable[[Frame], None]
    end: Callable[[str | None], None]  # with the problem, if one ended the stream


@dataclass(frozen=True)
class Folder:
    offers: list[Offer]
    masked: Dataset  # those of the frames that have masks
    first: Frame

    def gravity(self) -> Any:
        """Which way the scenes say is down."""
        setups = Setups()
        with suppress(InputError, OSError):  # the page tells of a bad frame when that is opened
            setups.survey(range(len(self.offers)), lambda i: replace(self.offers[i].read(), name=""))
        return setups.apply(replace(self.first, name="")).gravity


def images_in(frame: Frame) -> Families:
    return in_order([*[DEPTH] * (frame.depth is not None), *frame.images])


class Spool:
    """Keeps a stream's frames in a temporary file, since a stream cannot go back to them."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._lock = threading.Lock()

    def keep(self, frame: Frame) -> Callable[[], Frame]:
        with self._lock:
            start = self._file.seek(0, 2)
            for name in images_in(frame):
                np.save(self._file, frame.depth if name == DEPTH else frame.images[name])
        return partial(self._read, start, frame.with_images({}, depth=None), images_in(frame))

    def _read(self, start: int, empty: Frame, names: tuple[str, ...]) -> Frame:
        with self._lock:
            self._file.seek(start)
            images = {name: np.load(self._file) for name in names}
        depth = images.pop(DEPTH, None)
        return empty.with_images(images, depth=depth)

    def close(self) -> None:
        with self._lock:
            self._file.close()


def _ending_in(error: Exception, frames: Iterator[Frame]) -> Iterator[Frame]:
    yield from frames
    raise error


class Stream:
    """A recording or a camera, read from first to last on one thread, as some of their libraries need."""

    def __init__(self, source: FrameSource) -> None:
        """Waits for the first frame, and raises InputError if none comes."""
        self.n_frames = len(source.names)  # 0 if that is not known
        self.is_live = source.is_live
        self._setups = Setups()
        self._begun: Future[Frame] = Future()
        self._follower: Follower | None = None
        self._may_go_on = threading.Event()
        self._is_closed = False
        self._thread = threading.Thread(
            target=self._read, args=[source], name="gpuforest source", daemon=True
        )
        self._thread.start()
        self.first = storable(self._begun.result())
        self.spool = Spool()

    def gravity(self) -> Any:
        """Which way its first frames say is down."""
        return self._setups.apply(self._begun.result()).gravity

    def follow(self, follower: Follower) -> None:
        """The follower has the first frame when this returns, and gets the others after `read_on`."""
        follower.take(self._begun.result())
        self._follower = follower

    def read_on(self) -> None:
        self._may_go_on.set()

    def close(self) -> None:
        self._is_closed = True
        self._may_go_on.set()
        self._thread.join(1)  # it may be waiting on a pipe
        self.spool.close()

    def _look_ahead(self, first: Frame, frames: Iterator[Frame]) -> Iterator[Frame]:
        """Reads until the turn is clear. The frames that this took are given again, and so is any error."""
        surveyed, again = tee(frames)
        surveyed = chain([first], surveyed)
        try:
            self._setups.survey(range(_MOST_AHEAD), lambda _: next(surveyed, first))
        except (InputError, OSError) as error:
            return _ending_in(error, again)
        return again

    def _read(self, source: FrameSource) -> None:
        try:
            frames = source.read()
            first = next(frames, None)
            if first is None:
                raise InputError(f"{source.origin} gave no frames")
            ahead = frames if source.is_live or source.origin == "stdin" else self._look_ahead(first, frames)
        except Exception as error:
            self._begun.set_exception(error)
            return
        self._begun.set_result(first)
        with closing(frames):
            self._may_go_on.wait()
            follower = self._follower
            if follower is None or self._is_closed:
                return
            try:
                for frame in ahead:
                    if self._is_closed:
                        return
                    follower.take(frame)
            except (InputError, OSError) as error:
                follower.end(str(error))
            else:
                follower.end("the camera has stopped" if self.is_live else None)


def open_for_painting(
    source: str, families: Families | None, every: int | None, **options: Any
) -> Folder | Stream:
    """`options` are those of `open_source` and `open_dataset`.

    A stream gives depth and what `families` need. With no families, it also gives any colour that it has.
    """
    path = Path(source)
    is_folder = source != "-" and path.is_dir() and not is_recording(path)
    for name in _OF_STREAMS if is_folder else _OF_MASKS:
        if options.pop(name, None):
            raise InputError(f"`{name}` does not apply to {source}; leave it out")
    if is_folder:
        return _folder(path, families, every, **options)
    opened = open_source(source, **options)
    if not opened.is_live:
        opened = opened.thinned(every or -(-len(opened.names) // MOST_RECORDED) or 1)
    elif every:
        raise InputError("`every` does not apply to a camera, whose frames you capture; leave it out")
    if not needs_depth(opened.families):  # a photo
        return Stream(opened)
    if families is None and source != "-":  # a pipe has no colour, and cannot be read again
        with suppress(InputError):
            return Stream(opened.using((DEPTH, COLOUR)))
    try:
        return Stream(opened.using(in_order([DEPTH, *channels_of(families or ())])))
    except InputError:
        if not families or needs_depth(families) or opened.is_live:
            raise
    return Stream(opened.using(channels_of(families)))  # a stack of pictures


def _stamp(files: FrameFiles, how_read: str) -> str:
    with suppress(OSError):  # the page tells of a bad frame when that is opened
        status = files.origin.stat()
        facts = str(files.origin.absolute()), status.st_size, status.st_mtime_ns, how_read
        return hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]
    return ""


def _folder(
    path: Path, families: Families | None, every: int | None, ignore: list[str] | None = None, **reading: Any
) -> Folder:
    description = Overrides(**reading).describe(path)
    frames, description = find_labelled_frames(path, description, as_ignored(ignore))
    frames = [files.using(families) for files in frames] if families else frames
    how = repr(description)
    offers = [
        Offer(files.name, partial(read_whole, files, description), images_of(files), _stamp(files, how))
        for files in frames[::every]
    ]
    first = read_whole(frames[0], description, check=True)
    return Folder(offers, dataset_of(path, frames, description, ignore), first)
