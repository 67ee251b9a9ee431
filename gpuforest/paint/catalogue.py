"""The frames in the strip: those that the project holds, and those that the source offers."""

import re
import tempfile
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from datetime import datetime
from functools import lru_cache, partial
from itertools import count

import numpy as np

from gpuforest.base.errors import InputError
from gpuforest.data.folders import DEPTH_FOLDERS, normalised
from gpuforest.paint.frames import PaintFrame
from gpuforest.paint.project import Project
from gpuforest.paint.sources import Offer, Stream
from gpuforest.streams.frames import DepthFrame

MOST_RECORDED = 200  # frames of a recording that are offered by default; neighbours are near-copies anyway

_KEPT_FRAMES = 8
_NOT_IN_A_FILE_NAME = re.compile(r'^\.|[\\/:*?"<>|\x00-\x1f\ud800-\udfff]')


class UnknownFrameError(InputError):
    """The page asked for a frame that is not in the strip."""


def _file_name(name: str) -> str:
    *folders, stem = name.split("/")
    kept = [folder for folder in folders if folder.lower() not in DEPTH_FOLDERS]
    return normalised(_NOT_IN_A_FILE_NAME.sub("-", "/".join([*kept, stem])))


def _in_counting_order(name: str) -> list[str | int]:
    """Puts frame 9 before frame 10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", name))]


def in_strip_order(names: Iterable[str]) -> list[str]:
    return sorted(names, key=_in_counting_order)


class _Spool:
    """Keeps a stream's frames in a temporary file, since a stream cannot go back to them."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._lock = threading.Lock()

    def keep(self, frame: PaintFrame) -> Callable[[], PaintFrame]:
        assert frame.counts is not None
        with self._lock:
            start = self._file.seek(0, 2)
            for image in (frame.counts, *frame.channels.values()):
                np.save(self._file, image)
        return partial(self._read, start, replace(frame, counts=None, channels={}), tuple(frame.channels))

    def _read(self, start: int, empty: PaintFrame, channels: tuple[str, ...]) -> PaintFrame:
        with self._lock:
            self._file.seek(start)
            counts = np.load(self._file)
            return replace(empty, counts=counts, channels={name: np.load(self._file) for name in channels})

    def close(self) -> None:
        with self._lock:
            self._file.close()


class Catalogue:
    """A frame that the project holds is always read from there, so a mask never meets another frame."""

    def __init__(self, project: Project, on_change: Callable[[], None]) -> None:
        self.newest: PaintFrame | None = None  # of a camera
        self.n_expected = 0  # while a recording is being read, the frames that it will give
        self.problem: str | None = None
        self._project = project
        self._on_change = on_change
        self._offered: dict[str, Callable[[], PaintFrame]] = {}
        self._read_offered = lru_cache(_KEPT_FRAMES)(lambda name: self._offered[name]())
        self._spool: _Spool | None = None
        self._reader: threading.Thread | None = None
        self._is_closed = False

    @property
    def names(self) -> set[str]:
        return self._offered.keys() | self._project.files.keys()

    def frame(self, name: str) -> PaintFrame:
        if name in self._project.files:
            return self._project.frame(name)
        if name not in self._offered:
            raise UnknownFrameError(f"there is no frame named {name}")
        return self._read_offered(name)

    def offer(self, offers: Sequence[Offer]) -> dict[str, str]:
        """Adds frames, and gives the name that each has here.

        If the project has other frames under these names, from another source, they all get a number.
        """
        named: dict[str, Offer] = {}
        for offer in offers:
            name = _file_name(offer.name)
            while name in named:
                name += "+"
            named[name] = offer
        suffix = next(each for each in ("", *map("-{}".format, range(2, 1000))) if self._fits(named, each))
        self._offered = self._offered | {name + suffix: offer.read for name, offer in named.items()}
        return {offer.name: name + suffix for name, offer in named.items()}

    def _fits(self, named: dict[str, Offer], suffix: str) -> bool:
        shared = next((name for name in named if name + suffix in self._project.files), None)
        return shared is None or named[shared].read().is_same(self._project.frame(shared + suffix))

    def name_for_capture(self) -> str:
        moment = datetime.now().strftime("%Y%m%d-%H%M%S")
        return next(name for i in count() if (name := f"{moment}-{i}") not in self.names)

    def follow(self, stream: Stream, every: int | None) -> None:
        """Reads on in the background. It keeps a camera's newest frame, and every n-th of any other."""
        if stream.is_live:
            self.newest = stream.first
            take = self._take_newest
        else:
            step = every or -(-stream.n_frames // MOST_RECORDED) or 1
            self.n_expected = -(-stream.n_frames // step)
            self._spool = _Spool()
            take = partial(self._take_recorded, self._spool, step)
        frames = enumerate(stream.frames)
        take(*next(frames))

        def read_on() -> None:
            try:
                with closing(stream):
                    for number, frame in frames:
                        if self._is_closed:
                            return
                        take(number, frame)
                if stream.is_live:
                    self.problem = "the camera has stopped sending frames"
            except (InputError, OSError) as error:
                self.problem = str(error)
            finally:
                self.n_expected = 0
                self._on_change()

        self._reader = threading.Thread(target=read_on, name="gpuforest source", daemon=True)
        self._reader.start()

    def _take_newest(self, number: int, frame: DepthFrame) -> None:
        self.newest = PaintFrame.of(frame)

    def _take_recorded(self, spool: _Spool, step: int, number: int, frame: DepthFrame) -> None:
        if number % step == 0:
            self.offer([Offer(frame.name, spool.keep(PaintFrame.of(frame)))])
            self._on_change()

    def close(self) -> None:
        self._is_closed = True
        if self._reader:
            self._reader.join(1)  # it may be waiting on a pipe
        if self._spool and not (self._reader and self._reader.is_alive()):
            self._spool.close()
