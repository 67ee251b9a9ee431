"""Which colour and infrared go with each depth file: by a list, by name, or else by nearest time."""

import logging
import re
from bisect import bisect
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from gpuforest.core.families import COLOUR, DEPTH, INFRARED
from gpuforest.core.limits import LONGEST_GAP_S
from gpuforest.data.formats import CONTAINER_EXTENSIONS, JPEG_EXTENSIONS
from gpuforest.data.layouts.names import CHANNEL_FOLDERS, MASK, File, Named, Sureness, normalised, read_name
from gpuforest.data.layouts.order import Stamp, stamps_of

_NEXT_FRAME_S = 0.05  # an image that bears one frame's name also serves another that is this near
_SENSOR = r"depth|colou?r|rgb|infrared|ir"
_MOVED = r"aligned|align|registered|transformed"
_TO = rf"[_-]?(?:to|2)[_-]?(?:{_SENSOR})"
_ALIGNED = re.compile(
    rf"(?<![a-z])(?:(?:{_MOVED})[_-]?({_SENSOR})(?:{_TO})?|({_SENSOR})(?:[_-]?(?:{_MOVED})(?:{_TO})?|{_TO}))"
    r"(?![a-z])",
    re.IGNORECASE,
)
_MAY_BE_ALIGNED = re.compile(f"{_MOVED}|{_TO}", re.IGNORECASE)
# As RealSense's and Orbbec's tools write: take_Depth_1700000000120.5, and Color_640x480_7_123456ms.
_BEFORE_TIME = re.compile(rf"(?<![^_.-])({_SENSOR})[_-](?=[\dx_-]*(?:\d{{10}}|\d[mun]s))", re.IGNORECASE)
# TUM's lists. Each line has a time and a file, or two of each.
_LIST_NAME = re.compile(rf"(assoc\w*|{_SENSOR})\.txt", re.IGNORECASE)

_log = logging.getLogger(__name__)


class Moment(NamedTuple):
    """What goes with one depth file."""

    time_s: float | None
    images: dict[str, Named]  # by family

    @property
    def keys(self) -> list[str]:
        return [image.key for image in self.images.values()]


def _without_time_words(each: Named) -> Named:
    """With the role of a sensor's name that stands before a time, whatever else is in the name."""
    folder, slash, name = each.key.rpartition("/")
    if not (found := _BEFORE_TIME.search(name)):
        return each
    key = folder + slash + name[: found.start()] + name[found.end() :]
    if each.role == DEPTH and each.sureness > Sureness.PREFIX:
        return Named(each.file, read_name(File.at(f"{found[1]}_0")).role, key, Sureness.PREFIX)
    return each._replace(key=key)


def _sensor(aligned: re.Match[str]) -> str:
    return aligned[1] or aligned[2]


def _as_if_raw(each: Named) -> Named | None:
    """What an image that was moved onto another camera's pixels would be without the word that says so."""
    path = str(each.file)
    if each.role == MASK or not _MAY_BE_ALIGNED.search(path):
        return None
    plain, count = _ALIGNED.subn(_sensor, path)
    twin = _without_time_words(read_name(File.at(*plain.split("/"))))
    return twin._replace(file=each.file) if count and twin.role in (DEPTH, COLOUR, INFRARED) else None


def _place(each: Named) -> tuple[str, str]:
    return each.role, each.key.rpartition("/")[0]


def _is_depth(each: Named) -> bool:
    return each.role == DEPTH and each.sureness <= Sureness.PREFIX


def is_of_images(folder_name: str) -> bool:
    """Whether the name is that of a folder of colour or infrared, aligned or not."""
    return _ALIGNED.sub(_sensor, folder_name).lower() in CHANNEL_FOLDERS


def lined_up(named: Iterable[Named], chosen: Collection[File] = ()) -> list[Named]:
    """A folder's files, less those that do not lie on the same pixels as the others.

    Depth that was aligned with the colour takes the raw depth's place. Failing that, colour that was aligned
    with the depth takes the raw colour's. If any depth files are `chosen`, all others are left out first.
    """
    named = list(map(_without_time_words, named))
    aligned = {each.file: twin for each in named if (twin := _as_if_raw(each))}
    if not aligned:
        return named
    if chosen:
        named = [n for n in named if n.file in chosen or not _is_depth(aligned.get(n.file, n))]
        aligned = {each.file: aligned[each.file] for each in named if each.file in aligned}
    raw = [each for each in named if each.file not in aligned]
    raw_places = {_place(each) for each in raw if each.sureness <= Sureness.PREFIX}
    places = set(map(_place, aligned.values()))

    def is_wanted(role: str, folder: str) -> bool:
        if (role, folder) not in raw_places:
            return True
        if role == DEPTH:
            return (COLOUR, folder) in raw_places
        return (role == COLOUR) != ((DEPTH, folder) in places)

    wanted = {place for place in places if is_wanted(*place)}
    taken = [each for each in aligned.values() if _place(each) in wanted]
    # Infrared lies on the raw depth's pixels, and so goes when that does.
    replaced = raw_places & wanted
    replaced |= raw_places & {(INFRARED, folder) for role, folder in replaced if role == DEPTH}
    if replaced:
        example = next(each.file for each in taken if _place(each) in replaced)
        roles = " and ".join(sorted({role for role, _ in replaced}))
        _log.info(f"Reading {example} and its like, and leaving out the {roles} that is not aligned")
    gone = {each.file for each in raw if _place(each) in replaced and each.sureness <= Sureness.PREFIX}
    gone = gone.difference(chosen).union(each.file for each in taken)
    keys = {each.key: aligned[each.file].key for each in named if each.file in aligned and each.file in gone}
    kept = (each for each in named if each.file not in gone)
    return sorted([*taken, *(n._replace(key=keys.get(n.key, n.key)) if n.role == MASK else n for n in kept)])


def images_by_key(named: Iterable[Named]) -> dict[str, dict[str, Named]]:
    """By key and then by family. Of two for one frame, a lossless one is taken before a JPEG."""
    found: dict[str, dict[str, Named]] = {}
    images = (n for n in named if n.role in (COLOUR, INFRARED) and not n.file.ends_with(CONTAINER_EXTENSIONS))
    for each in sorted(images, key=lambda each: each.file.ends_with(JPEG_EXTENSIONS)):
        found.setdefault(each.key, {}).setdefault(each.role, each)
    return found


def _listed(folder: Path, depth: Sequence[Named]) -> list[list[tuple[str, str]]]:
    """The lines of the lists beside the depth's folders, each as pairs of a time and a path in `folder`."""
    lines = []
    for above in sorted({each.file.folders[:-1] for each in depth if each.file.folders}):
        for path in sorted(folder.joinpath(*above).glob("*.txt")):
            if _LIST_NAME.fullmatch(path.name) and path.is_file():
                for line in path.read_text("utf-8-sig", "replace").replace("\\", "/").splitlines():
                    entries = re.findall(r"(\d[\d.]*)[\s,]+(?:\./)?([^\s,]+)", line.partition("#")[0])
                    lines.append([(time, normalised("/".join([*above, name]))) for time, name in entries])
    return lines


def _stamps(files: Sequence[Named], listed_s: Mapping[str, str]) -> dict[str, Stamp]:
    """By key. A list's times count for files whose names have none."""
    stamps = stamps_of(each.key for each in files)
    unstamped = (each for each in files if each.key not in stamps) if listed_s else ()
    for each in unstamped:
        if time := listed_s.get(normalised(str(each.file))):
            stamps[each.key] = Stamp(round(float(time) * 1e9), (_place(each)[1],), (0, 0))
    return stamps


def _nearest(depth: Mapping[str, Stamp], images: Mapping[str, Stamp]) -> dict[str, str]:
    """The key of the image for each depth frame that has one within LONGEST_GAP_S."""
    by_series: dict[tuple[str, ...], list[tuple[int, str]]] = {}
    for key, stamp in sorted(images.items(), key=lambda entry: entry[1].time_ns):
        by_series.setdefault(stamp.series, []).append((stamp.time_ns, key))
    found = {}
    for key, stamp in depth.items():
        series = by_series.get(stamp.series, [])
        after = bisect(series, (stamp.time_ns,))
        around = series[max(after - 1, 0) : after + 1]
        gap_ns, other = min(((abs(ns - stamp.time_ns), other) for ns, other in around), default=(0, ""))
        if other and gap_ns <= 1e9 * (_NEXT_FRAME_S if other in depth else LONGEST_GAP_S):
            found[key] = other
    return found


def mask_owners(frames: Sequence[tuple[str, float | None, Iterable[str]]]) -> dict[str, str]:
    """For a mask that is named after an image of another name than its depth: the key of the depth.

    `frames` has each one's key, time, and images' keys. An image may serve several frames, and its mask is
    then for the one that is nearest in time.
    """
    keys = {key for key, _, _ in frames}
    pairs = [
        (image, key, time_s or 0) for key, time_s, images in frames for image in images if image not in keys
    ]
    taken_s = {image: stamp.time_ns / 1e9 for image, stamp in stamps_of({pair[0] for pair in pairs}).items()}
    pairs.sort(key=lambda pair: -abs(taken_s.get(pair[0], 0) - pair[2]))
    return {image: key for image, key, _ in pairs}


def moments_of(folder: Path, depth: Sequence[Named], others: Iterable[Named]) -> dict[File, Moment]:
    """The time of each depth file, and those of the other files that are its images."""
    by_key = images_by_key(others)
    lines = _listed(folder, depth)
    # Whole numbers in a list count frames, as in ICL-NUIM's.
    listed_s = {name: time for line in lines for time, name in line if re.fullmatch(r"\d+\.\d+", time)}
    stamps = _stamps(depth, listed_s)
    times_s = {key: stamp.time_ns / 1e9 for key, stamp in stamps.items()}
    moments = {each.file: Moment(times_s.get(each.key), {}) for each in depth}
    partners = {one[1]: other[1] for line in lines if len(line) == 2 for one, other in (line, line[::-1])}
    for family in (COLOUR, INFRARED):
        images = {key: found[family] for key, found in by_key.items() if family in found}
        if not images:
            continue
        by_path = {normalised(str(each.file)): each for each in images.values()} if partners else {}
        unpaired = any(each.key not in images for each in depth)
        nearest = _nearest(stamps, _stamps([*images.values()], listed_s)) if stamps and unpaired else {}
        for each in depth:
            listed = by_path and by_path.get(partners.get(normalised(str(each.file)), ""))
            if image := listed or images.get(each.key) or images.get(nearest.get(each.key, "")):
                moments[each.file].images[family] = image
    return moments
