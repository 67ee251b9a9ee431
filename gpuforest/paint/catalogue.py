"""The frames in the strip: those that the project holds, and those that the source offers."""

import re
import tempfile
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from functools import lru_cache, partial
from itertools import count
from pathlib import Path

import numpy as np

from gpuforest.core.errors import InputError
from gpuforest.core.frame import Frame
from gpuforest.core.limits import NO_LABEL
from gpuforest.core.progress import stage
from gpuforest.data.dataset import Dataset
from gpuforest.data.depth.units import MILLIMETRE
from gpuforest.data.layouts.names import File, normalised, read_name
from gpuforest.data.reading import read_store
from gpuforest.data.writing import storable
from gpuforest.paint.palette import new_class
from gpuforest.paint.project import Painting, Project
from gpuforest.paint.sources import Follower, Offer, Spool, Stream

_KEPT_FRAMES = 8
_NOT_IN_A_FILE_NAME = re.compile(r'^\.|[\\/:*?"<>|\x00-\x1f\ud800-\udfff]')


class UnknownFrameError(InputError):
    """The page asked for a frame that is not in the strip."""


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

    def __init__(self, project: Project, on_change: Callable[[], None]) -> None:
        self.newest: Frame | None = None  # of a camera
        self.n_expected = 0  # while a recording is being read, the frames that it will give
        self.problem: str | None = None
        self._project = project
        self._on_change = on_change
        self._offered: dict[str, Callable[[], Frame]] = {}
        self._read_offered = lru_cache(_KEPT_FRAMES)(lambda name: self._offered[name]())

    @property
    def names(self) -> set[str]:
        return self._offered.keys() | self._project.files.keys()

    def frame(self, name: str) -> Frame:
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
            while name in named or name in self._offered:
                name += "+"
            named[name] = offer
        suffix = next(each for each in ("", *map("+{}".format, range(2, 1000))) if self._fits(named, each))
        self._offered = self._offered | {name + suffix: offer.read for name, offer in named.items()}
        return {offer.name: name + suffix for name, offer in named.items()}

    def _fits(self, named: dict[str, Offer], suffix: str) -> bool:
        shared = next((name for name in named if name + suffix in self._project.files), None)
        return shared is None or self._project.holds(shared + suffix, named[shared].read())

    def name_for_capture(self) -> str:
        moment = datetime.now().strftime("%Y%m%d-%H%M%S")
        return next(name for i in count() if (name := f"{moment}-{i}") not in self.names)

    def follow(self, stream: Stream) -> None:
        """Reads on in the background. It keeps a camera's newest frame, and all of any other stream's."""
        self.n_expected = stream.n_frames
        take = self._take_newest if stream.is_live else partial(self._take_recorded, stream.spool)
        stream.follow(Follower(take, self._end))

    def _end(self, problem: str | None) -> None:
        self.problem = problem
        self.n_expected = 0
        self._on_change()

    def _take_newest(self, frame: Frame) -> None:
        self.newest = storable(frame)

    def _take_recorded(self, spool: Spool, frame: Frame) -> None:
        self.offer([Offer(frame.name, spool.keep(storable(frame)))])
        self._on_change()


def import_masks(data: Dataset, names: Mapping[str, str], catalogue: Catalogue, project: Project) -> None:
    """Copies the frames that the project lacks. `names` gives the project's name for each of the dataset's.

    A class joins the project's class of the same name. If the source names none, it joins by value.
    """
    lacking = [i for i, name in enumerate(data.names) if name in names and names[name] not in project.masks]
    if not lacking:
        return
    # This finds the classes as training would, and has the same doubts about them.
    with stage("Reading masks", len(data), shown=True) as advance:
        store = read_store(data, MILLIMETRE, on_frame=advance, scratch=Path(tempfile.gettempdir()))
    theirs = store.classes
    classes = list(project.classes)
    values = np.full(NO_LABEL + 1, NO_LABEL, np.uint8)  # by the value in the store
    for member in theirs:
        is_named = member.name != str(member.code)
        same = [each for each in classes if each.name == member.name]
        same += [each for each in classes if not is_named and each.value == member.code]
        if not same:
            same = [new_class(classes, member.name, member.value, member.colour)]
            classes += same
        values[member.value] = same[0].value
    pairs = [pair for pair in data.description.mirror_pairs if set(pair) <= set(theirs.names)]
    project.save_classes(classes, pairs)
    with stage("Copying masks", len(lacking), shown=True) as advance:
        for done, i in enumerate(lacking, 1):
            name = names[data.names[i]]
            project.save(name, catalogue.frame(name), Painting(values[store.whole_frame(i)[1]]))
            advance(done)
