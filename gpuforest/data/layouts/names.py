"""What a file's name and folders say: whether it is depth, a mask or another image, and of which frame."""

import os
import re
import unicodedata
from collections.abc import Iterable, Sequence
from enum import IntEnum
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from gpuforest.core.errors import InputError
from gpuforest.core.families import COLOUR, DEPTH, INFRARED

MASK = "mask"
SECOND_MASK = "second mask"  # named as a frame's mask with more after that; its key is that mask's stem
PIECE = "piece"  # one object's or one class's part of a mask
OBJECTS = "objects"  # a number for each object or person, if there is a frame for it to belong to
PICTURE = "picture"  # for people to look at

LAYOUTS = "name them X_depth.png and X_label.png, or put them in folders named depth and labels"
PICTURE_LAYOUTS = "name them X.jpg and X_mask.png, or put them in folders named images and masks"
_MOST_TRIED = 20  # frames, in a search for patterns that would pair them

_NAMED_DEPTH_FOLDERS = ("depth", "depths")
_IMAGE_FOLDERS = ("images", "image", "imgs", "img", "img_dir", "jpegimages", "leftimg8bit")  # or of pictures
DEPTH_FOLDERS = (*_NAMED_DEPTH_FOLDERS, *_IMAGE_FOLDERS)
MASK_FOLDERS = (
    "labels",
    "label",
    "masks",
    "mask",
    "annotations",
    "annotation",
    "ann_dir",
    "segmentationclass",
    "gtfine",
    "masks_machine",
)
_CHANNEL_WORDS = {COLOUR: ("colour", "color", "colours", "colors", "rgb"), INFRARED: ("infrared", "ir")}
_CHANNEL_OF_WORD = {word: channel for channel, words in _CHANNEL_WORDS.items() for word in words}
CHANNEL_FOLDERS = tuple(_CHANNEL_OF_WORD)
_ROLE_FOLDERS = frozenset((*DEPTH_FOLDERS, *MASK_FOLDERS, *CHANNEL_FOLDERS, "mask_visib"))
_PICTURE_FOLDERS = (
    "previews",
    "segmentationobject",
    "segmentationclassvisualization",
    "masks_human",
    "masks_instances",
)
_OBJECT_FOLDERS = ("objects", "instances")

_DEPTH_WORDS = r"depth(?:s|[_-]?map)?(?:[_.-](?:u16|uint16|16bit|raw|mm))?"
_BY_PRODUCTS = (
    r"depth[_.-]?(?:u8|uint8|8bit|vi[sz]|colou?r[a-z]*)|label_viz|overlay|confidence",
    r"gtFine_(?:color|instanceIds|instanceTrainIds|labelTrainIds)",  # Cityscapes'
    r"flows|cp_outlines|cp_output",  # cellpose's
    r"Probabilities|Uncertainty",  # ilastik's
)
_WORDS = {
    PICTURE: "|".join(_BY_PRODUCTS),
    DEPTH: _DEPTH_WORDS,
    MASK: r"labels?|masks?|ground_truth|cp_masks|gtFine_labelIds",
    **{channel: "|".join(words) for channel, words in _CHANNEL_WORDS.items()},
    OBJECTS: r"objects|instances?|people",
}
_ANY_WORD = "|".join(f"(?P<{role}>{words})" for role, words in _WORDS.items())
_SUFFIX = re.compile(rf"(?:^|[_.-])(?:{_ANY_WORD})$", re.IGNORECASE)
_PREFIX = re.compile(rf"(?:{_ANY_WORD})[_.-]?(?=\d[\d_.-]*$)", re.IGNORECASE)
_DEPTH_SUFFIX = re.compile(rf"(?<=.)[_.-]{_DEPTH_WORDS}$", re.IGNORECASE)
_ROBOFLOW_MARK = re.compile(r"_[a-z]{3,4}\.rf\.[0-9a-z]+", re.IGNORECASE)
_AFTER_MASK = re.compile(r"(.+[_.-](?:labels?|masks?))(?:[ _.(-].*|\d+)", re.IGNORECASE)
BOP_PIECE = re.compile(r"(\d{6})_(\d{6})")
LABEL_STUDIO_PIECE = re.compile(r"task-(\d+)-annotation-(\d+)-by-(.+)-\d+")


class Sureness(IntEnum):
    """How surely a name says what a file is. The lower, the surer."""

    SUFFIX_OR_FOLDER = 0
    PREFIX = 1  # depth_0.png, or just depth.png
    IMAGES_FOLDER = 2
    NOT_AT_ALL = 3


class File(NamedTuple):
    """A file below the dataset's folder. A path is several times as slow to make, sort and compare."""

    parts: tuple[str, ...]  # the folders on the way to it, and then its name
    stem: str

    @classmethod
    def at(cls, *parts: str) -> "File":
        return cls(parts, parts[-1].rpartition(".")[0] or parts[-1])

    @property
    def folders(self) -> tuple[str, ...]:
        return self.parts[:-1]

    @property
    def frame_name(self) -> str:
        return normalised("/".join([*self.folders, _DEPTH_SUFFIX.sub("", self.stem)]))

    def __str__(self) -> str:
        return "/".join(self.parts)

    def below(self, folder: Path) -> Path:
        return folder.joinpath(*self.parts)

    def ends_with(self, extensions: tuple[str, ...]) -> bool:
        return self.parts[-1].lower().endswith(extensions)


class Named(NamedTuple):
    file: File
    role: str  # a file whose name says nothing may be DEPTH
    key: str  # what all of one frame's files have in common
    sureness: Sureness


def normalised(name: str) -> str:
    """The name in Unicode's composed form, since macOS may spell an accent in two ways."""
    return unicodedata.normalize("NFC", name)


def list_files(folder: Path) -> list[File]:
    """All files in the folder and below it that are not hidden, in order."""
    if not folder.is_dir():
        raise InputError(f"{folder} {'is not a folder' if folder.exists() else 'does not exist'}")

    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename} cannot be listed: {error.strerror}")

    found = []
    for place, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        here = Path(place)
        below = PurePosixPath(here.relative_to(folder).as_posix())
        # A link back to a folder on the way here, or above one, would never end.
        walked = [(folder / step).resolve() for step in (below, *below.parents)]
        above = {*walked, *(parent for step in walked for parent in step.parents)}
        folders[:] = [name for name in folders if name[0] != "." and (here / name).resolve() not in above]
        found += [File.at(*below.parts, name) for name in files if name[0] != "."]
    return sorted(found)


def _role(stem: str, folders: list[str], suffix: str | None, prefix: str | None) -> tuple[str, Sureness]:
    """From the lower-case folders, and the roles that the ends of the name give."""
    sure = Sureness.SUFFIX_OR_FOLDER
    is_piece = folders[-1:] == ["mask_visib"] or (folders[-1:] == ["mask"] and BOP_PIECE.fullmatch(stem))
    if is_piece or LABEL_STUDIO_PIECE.fullmatch(stem):
        return PIECE, sure
    if suffix not in (PICTURE, COLOUR, INFRARED) and any(name in MASK_FOLDERS for name in folders):
        return MASK, sure  # a painting tool may have kept a name such as X_depth
    if suffix and suffix != OBJECTS:
        return suffix, sure
    for name in reversed(folders):
        if name in _CHANNEL_OF_WORD or name in _PICTURE_FOLDERS:
            return _CHANNEL_OF_WORD.get(name, PICTURE), sure
    if any(name in _NAMED_DEPTH_FOLDERS for name in folders):
        return DEPTH, sure
    if prefix and prefix != OBJECTS:
        return prefix, Sureness.PREFIX
    if suffix or any(name in _OBJECT_FOLDERS for name in folders):
        return OBJECTS, Sureness.NOT_AT_ALL
    return DEPTH, Sureness.IMAGES_FOLDER if any(
        name in DEPTH_FOLDERS for name in folders
    ) else Sureness.NOT_AT_ALL


def read_name(file: File) -> Named:
    mark = _ROBOFLOW_MARK.search(file.stem) if ".rf." in file.stem else None
    stem = file.stem.replace(mark[0], "") if mark else file.stem
    folders = [name.lower() for name in file.folders]
    suffix = _SUFFIX.search(stem)
    core = stem[: suffix.start()] if suffix and suffix.lastgroup != OBJECTS else stem
    # A mask is often named after the image that it was painted on.
    painted_on = suffix and suffix.lastgroup == MASK and _SUFFIX.search(core)
    if painted_on and painted_on.lastgroup in (DEPTH, COLOUR, INFRARED):
        core = core[: painted_on.start()]
    prefix = _PREFIX.match(core)
    role, sureness = _role(stem, folders, suffix and suffix.lastgroup, prefix and prefix.lastgroup)
    steps = [name for name, lower in zip(file.folders, folders, strict=True) if lower not in _ROLE_FOLDERS]
    if core:
        steps.append(core[prefix.end() :] if prefix and prefix.lastgroup != OBJECTS else core)
    else:  # the frame has a folder of its own, which labelme calls X_json
        steps[-1:] = [name.removesuffix("_json") for name in steps[-1:]]
        sureness = Sureness.PREFIX
    # The mark tells apart the altered copies of one picture.
    return Named(file, role, normalised("/".join(steps)) + (mark[0] if mark else ""), sureness)


def with_second_masks_known(named: Sequence[Named]) -> list[Named]:
    masks = {(each.file.folders, each.file.stem) for each in named if each.role == MASK}

    def known(each: Named) -> Named:
        found = each.role in (DEPTH, MASK) and _AFTER_MASK.fullmatch(each.file.stem)
        is_second = found and (each.file.folders, found[1]) in masks and not _SUFFIX.search(each.file.stem)
        return each._replace(role=SECOND_MASK, key=found[1]) if found and is_second else each

    return list(map(known, named))


def owner_of(objects: Named) -> str:
    """The key of the frame that a file named as OBJECTS would be for."""
    steps = [step for step in objects.key.split("/") if step.lower() not in _OBJECT_FOLDERS]
    found = _SUFFIX.search(steps[-1]) if steps else None
    return "/".join([*steps[:-1], steps[-1][: found.start()]] if found else steps)


class KeyFinder:
    """Finds the frame that an export means, though tools keep their own folders and respell names."""

    def __init__(self, keys: Iterable[str]) -> None:
        self._keys = set(keys)
        self._by_stem: dict[str, list[str]] = {}
        for key in sorted(self._keys):
            self._by_stem.setdefault(self._plain_stem(key), []).append(key)

    @staticmethod
    def _plain_stem(key: str) -> str:
        """Roboflow turns punctuation into hyphens, and Label Studio puts eight hex digits first."""
        stem = _ROBOFLOW_MARK.sub("", key.rpartition("/")[2])
        return re.sub(r"\W", "-", re.sub(r"^[0-9a-f]{8}-(?=.)", "", stem))

    def __call__(self, key: str) -> str | None:
        """The one frame of that stem whose folders hold all of the key's, or are all among them."""
        if key in self._keys:
            return key
        folders = set(key.split("/")[:-1])
        near = {other: set(other.split("/")[:-1]) for other in self._by_stem.get(self._plain_stem(key), ())}
        fitting = [other for other, own in near.items() if own <= folders or folders <= own]
        return fitting[0] if len(fitting) == 1 else None


def _with_star(file: File, shared: str) -> str | None:
    """The file's path with a star for the shared text, if that is in it as whole words or numbers."""
    before = r"(?<!\d)" if shared[0].isdigit() else r"(?<![a-zA-Z])"
    after = r"(?!\d)" if shared[-1].isdigit() else r"(?![a-zA-Z])"
    path, _, extension = str(file).rpartition(".")
    pattern, count = re.subn(f"(.*){before}{re.escape(shared)}{after}", r"\1*", path, count=1)
    return f"{pattern}.{extension}" if count else None


def pattern_advice(depth: Sequence[File], masks: Sequence[File]) -> str | None:
    """The patterns that would pair some of these, if any name has a part in common with another."""
    for frame in depth[:_MOST_TRIED]:
        numbers = sorted(re.findall(r"\d+", frame.stem), key=len, reverse=True)
        for shared in filter(None, (read_name(frame).key.rpartition("/")[2], *numbers[:1])):
            for mask in masks:
                patterns = _with_star(frame, shared), _with_star(mask, shared)
                if all(patterns):
                    options = "`depth_files={!r}` and `mask_files={!r}`".format(*patterns)
                    return f"to pair {frame} with {mask}, give {options}"
    return None
