"""The frames in the strip: those that the project holds, and those that the source offers."""

import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import lru_cache, partial
from itertools import chain, count
from typing import NamedTuple

from gpuforest.core.errors import InputError
from gpuforest.core.families import Families
from gpuforest.core.frame import Frame
from gpuforest.data.layouts.names import File, normalised, read_name
from gpuforest.data.writing import storable
from gpuforest.paint.project import Project, images_of
from gpuforest.paint.sources import Follower, Offer, Spool, Stream, images_in

_KEPT_FRAMES = 8
_NOT_IN_A_FILE_NAME = re.compile(r'^\.|[\\/:*?"<>|\x00-\x1f\ud800-\udfff]')


class UnknownFrameError(InputError):
    """The page asked for a frame that is not in the strip."""


class NotYetError(InputError):
    """What the page asked for may be possible soon, and is worth asking for again."""


class Setup(NamedTuple):
    """What a project knows of its source's camera."""

    gravity: tuple[float, float] | None  # for frames that have none of their own
    may_correct_camera: bool  # the project's copies of its frames have a camera that was only a guess


def digest_of(frame: Frame) -> int:
    return zlib.crc32((next(iter(frame.images.values())) if frame.depth is None else frame.depth).tobytes())


def _unnumbered(name: str) -> str:
    return re.sub(r"\+\d+$", "", name)


def _key_of(name: str, role: str) -> str:
    return read_name(File.at(*f"{name}_{role}.png".split("/"))).key


def _file_name(name: str) -> str:
    """A name for one folder, under which a frame's files pair again whatever words such as "rgb" it holds."""
    short, whole = (_NOT_IN_A_FILE_NAME.sub("-", each) for each in (_key_of(name, "label"), normalised(name)))
    hyphenated = re.sub("[_.]", "-", whole)
    for form in (short, whole, hyphenated):
        keeps_numbers = re.findall(r"\d", form) == re.findall(r"\d", whole)
        if form and keeps_numbers and _key_of(form, "label") == form:
            return form
    return f"{hyphenated}+"


class Catalogue:
    """A frame that the project holds is always read from there, so a mask never meets another frame."""

    def __init__(self, project: Project, setup: Setup, on_change: Callable[[], None]) -> None:
        self.newest: Frame | None = None  # of a camera
        self.is_reading = False  # a recording, which may yet give more frames
        self.n_expected = 0  # the frames that it will have given, if that is known
        self.problem: str | None = None
        self._setup = setup
        self._project = project
        self._on_change = on_change
        self._offered: dict[str, Offer] = {}
        self._asked_names: set[str] = set()  # those that the offers would have had in an empty project
        self._read_offered = lru_cache(_KEPT_FRAMES)(lambda name: self._completed(self._offered[name].read()))

    @property
    def names(self) -> set[str]:
        return self._offered.keys() | self._project.files.keys()

    @property
    def images(self) -> set[Families]:
        """Each set of images that some frame has."""
        held = self._project.files
        found = {offer.images for name, offer in self._offered.items() if name not in held}
        kinds = {(files.depth is None, *files.channels): files for files in held.values()}
        return {*found, *map(images_of, kinds.values()), *map(images_in, filter(None, [self.newest]))}

    def frame(self, name: str) -> Frame:
        if name in self._project.files:
            return self._project.frame(name)
        if name not in self._offered:
            raise UnknownFrameError(f"there is no frame named {name}")
        return self._read_offered(name)

    def find(self, name: str, digest: int | None) -> str:
        """The name that a frame has now, which a page showed under this name, perhaps in an earlier run."""
        is_reading = self.is_reading  # first, since it may end during the search
        names = self.names
        if digest is None and name in names:
            return name
        for each in chain({name} & names, (each for each in names if _unnumbered(each) == _unnumbered(name))):
            with suppress(InputError):
                if digest_of(self.frame(each)) == digest:
                    return each
                # The project's copy may be in another unit.
                if each in self._offered and digest_of(self._read_offered(each)) == digest:
                    return each
        if is_reading:
            raise NotYetError(f"waiting for the recording to be read as far as {name}")
        raise UnknownFrameError(f"this source has no frame {name} like the one that was painted")

    def offer(self, offers: Sequence[Offer]) -> dict[str, str]:
        """Adds frames, and gives the name that each has here.

        One gets a number, as in 003+2, if the project has another frame of its name from another source.
        """
        held = self._project.files
        namesakes = defaultdict(list)
        for name in sorted(held):
            namesakes[_unnumbered(name)].append(name)
        offered = dict(self._offered)
        names = {}
        for offer in offers:
            asked = _file_name(offer.name)
            while asked in self._asked_names:
                asked += "+"
            self._asked_names.add(asked)
            stem = _unnumbered(asked)
            copies = (each for each in namesakes[stem] if each not in offered and self._is_copy(each, offer))
            numbered = chain([asked], (f"{stem}+{number}" for number in count(2)))
            free = (each for each in numbered if each not in held and each not in offered)
            names[offer.name] = name = next(chain(copies, free))
            offered[name] = offer
        self._offered = offered
        return names

    def _completed(self, frame: Frame) -> Frame:
        gravity = self._setup.gravity if frame.gravity is None else frame.gravity
        return self._project.adopted(replace(frame, gravity=gravity))

    def _is_copy(self, name: str, offer: Offer) -> bool:
        if self._project.record.stamps.get(name) == offer.stamp:
            return True
        try:
            frame = self._completed(offer.read())
        except (InputError, OSError):  # so the project's is the only frame of that name that can be shown
            return True
        is_copy = self._project.holds(name, frame, self._setup.may_correct_camera)
        if is_copy:  # the source may now say more, such as which way is up
            self._project.describe_frame(name, frame)
        return is_copy

    def remember_copies(self) -> None:
        """Spares the next run from comparing these frames with their copies again."""
        stamps = self._project.record.stamps | {name: each.stamp for name, each in self._offered.items()}
        self._project.remember(
            stamps={name: stamps[name] for name in self._project.files if stamps.get(name)}
        )

    def name_for_capture(self) -> str:
        moment = datetime.now().strftime("%Y%m%d-%H%M%S")
        return next(name for i in count() if (name := f"{moment}-{i}") not in self.names)

    def follow(self, stream: Stream) -> None:
        """Reads on in the background. It keeps a camera's newest frame, and all of any other stream's."""
        self.n_expected = stream.n_frames
        self.is_reading = not stream.is_live
        take = self._take_newest if stream.is_live else partial(self._take_recorded, stream.spool)
        stream.follow(Follower(take, self._end))

    def _end(self, problem: str | None) -> None:
        self.problem = problem
        self.n_expected = 0
        self.is_reading = False
        self._on_change()

    def _take_newest(self, frame: Frame) -> None:
        self.newest = self._completed(storable(frame))

    def _take_recorded(self, spool: Spool, frame: Frame) -> None:
        kept = storable(frame)
        self.offer([Offer(frame.name, spool.keep(kept), images_in(kept))])
        self._on_change()
