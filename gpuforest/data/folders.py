"""Finding the frames in a folder, and pairing depth with masks and other images by name."""

import glob
import os
import re
import unicodedata
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import NamedTuple, TypeAlias

from gpuforest.base.errors import InputError, InputWarning
from gpuforest.base.families import COLOUR, INFRARED
from gpuforest.data.images import EXTENSIONS, JPEG_EXTENSIONS, is_picture, picture_of_depth

SIMULATED_STORE = "simulated.store"  # in a folder, it takes the place of the files of frames
DEPTH_FOLDERS = ("depth", "images", "img_dir")
MASK_FOLDERS = ("labels", "masks", "ann_dir", "segmentationclass")
_CHANNEL_WORDS = {COLOUR: ("colour", "color", "colours", "colors", "rgb"), INFRARED: ("infrared", "ir")}
_CHANNEL_FOLDERS = (*_CHANNEL_WORDS[COLOUR], *_CHANNEL_WORDS[INFRARED])
_PICTURE_FOLDERS = (*_CHANNEL_FOLDERS, "previews", "jpegimages", "segmentationobject")
_DEPTH_SUFFIX = re.compile(r"_depth$", re.IGNORECASE)
_MASK_SUFFIX = re.compile(r"(_depth)?_(labels?|mask|ground_truth)$|_depth$", re.IGNORECASE)
_CHANNEL_SUFFIX = re.compile(rf"_({'|'.join(_CHANNEL_FOLDERS)})$", re.IGNORECASE)
_PICTURE_SUFFIX = re.compile(rf"_({'|'.join(_CHANNEL_FOLDERS)}|overlay|confidence)$", re.IGNORECASE)
_LAYOUTS = "name them X_depth.png and X_label.png, or put them in folders named depth and labels"


class _File(NamedTuple):
    """An image below the dataset's folder. A path is several times as slow to make, sort and compare."""

    parts: tuple[str, ...]  # the folders on the way to it, and then its name
    stem: str

    @property
    def folders(self) -> tuple[str, ...]:
        return self.parts[:-1]

    def __str__(self) -> str:
        return "/".join(self.parts)

    def below(self, folder: Path) -> Path:
        return folder.joinpath(*self.parts)


Keyed: TypeAlias = dict[str, _File]  # by what a frame's depth file and its mask have in common


@dataclass(frozen=True)
class FrameFiles:
    name: str
    depth: Path | None  # None for a frame that has only other images
    mask: Path | None = None
    channels: Mapping[str, Path] = field(default_factory=dict)

    @property
    def origin(self) -> Path:
        return self.depth or next(iter(self.channels.values()))


def normalised(name: str) -> str:
    """The name in Unicode's composed form, since macOS may spell an accent in two ways."""
    return unicodedata.normalize("NFC", name)


def _image_files(folder: Path) -> list[_File]:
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
        names = (name for name in files if name[0] != ".")
        images = (name for name in names if name.lower().endswith(EXTENSIONS + JPEG_EXTENSIONS))
        found += [_File((*below.parts, name), name.rpartition(".")[0]) for name in images]
    return sorted(found)


def _name(file: _File, suffix: re.Pattern[str], role_folders: tuple[str, ...] = ()) -> str:
    folders = [part for part in file.folders if part.lower() not in role_folders]
    return normalised("/".join([*folders, suffix.sub("", file.stem)]))


def frame_name(file: Path) -> str:
    return _name(_File((file.name,), file.stem), _DEPTH_SUFFIX)


def _is_in(file: _File, folders: tuple[str, ...]) -> bool:
    return any(part.lower() in folders for part in file.folders)


def _is_jpeg(file: _File) -> bool:
    return file.parts[-1].lower().endswith(JPEG_EXTENSIONS)


def _keyed(folder: Path, entries: Iterable[tuple[str, _File]]) -> Keyed:
    keyed: Keyed = {}
    for key, file in entries:
        if keyed.setdefault(key, file) != file:
            raise InputError(
                f"{keyed[key].below(folder)} and {file.below(folder)} are for the same frame; remove one"
            )
    return keyed


def _by_layout(folder: Path, files: list[_File], suffix: re.Pattern[str]) -> Keyed:
    return _keyed(folder, ((_name(file, suffix, DEPTH_FOLDERS + MASK_FOLDERS), file) for file in files))


def _by_pattern(folder: Path, files: list[_File], pattern: str) -> Keyed:
    """The files that match, keyed by what the stars stand for. `*` is within a name; `**/` spans folders."""
    wild = {"**/": "(?:(.*)/)?", "*": "([^/]*)"}
    parts = re.split(r"(\*\*/|\*)", normalised(pattern).replace("\\", "/").removeprefix("./"))
    form = re.compile("".join(wild.get(part, re.escape(part)) for part in parts), re.IGNORECASE)
    matches = ((form.fullmatch(normalised(str(file))), file) for file in files)
    entries = (("/".join(filter(None, found.groups())), file) for found, file in matches if found)
    keyed = _keyed(folder, entries)
    if not keyed:
        example = f", such as {files[0]}" if files else ""
        raise InputError(f"no image in {folder} matches {pattern}; a pattern is a path below it{example}")
    return keyed


def _is_mask(file: _File) -> bool:
    if _is_in(file, MASK_FOLDERS):  # where a painting tool may have kept a name such as X_depth
        return not _PICTURE_SUFFIX.search(file.stem)
    return bool(_MASK_SUFFIX.search(file.stem)) and not _DEPTH_SUFFIX.search(file.stem)


def _channel_of(file: _File) -> str | None:
    """Whether a file is named as colour or infrared, by its suffix or else by its nearest folder."""
    if _is_mask(file) or _DEPTH_SUFFIX.search(file.stem):
        return None
    suffix = _CHANNEL_SUFFIX.search(file.stem)
    if not suffix and _PICTURE_SUFFIX.search(file.stem):
        return None
    words = [suffix[1]] if suffix else reversed(file.folders)
    return next((name for word in words for name, own in _CHANNEL_WORDS.items() if word.lower() in own), None)


def _channel_key(file: _File, suffix: re.Pattern[str]) -> str:
    return _name(file, suffix, DEPTH_FOLDERS + MASK_FOLDERS + _CHANNEL_FOLDERS)


def _channel_files(folder: Path, files: list[_File]) -> dict[str, dict[str, Path]]:
    """Each frame's images by channel. Of two for one frame, a lossless one is taken before a JPEG."""
    found: dict[str, dict[str, Path]] = {}
    for file in sorted(files, key=_is_jpeg):
        if channel := _channel_of(file):
            found.setdefault(_channel_key(file, _CHANNEL_SUFFIX), {}).setdefault(channel, file.below(folder))
    return found


def _depth_among(folder: Path, files: list[_File]) -> list[_File]:
    """The files that are depth frames. If some are named as depth, the rest are taken as something else."""
    files = [
        file
        for file in files
        if _DEPTH_SUFFIX.search(file.stem)
        or not (_PICTURE_SUFFIX.search(file.stem) or _is_in(file, _PICTURE_FOLDERS))
    ]
    lossless = [file for file in files if not _is_jpeg(file)]
    if files and not lossless:
        raise picture_of_depth(files[0].below(folder), "JPEG")
    if not files:
        raise InputError(f"{folder} holds no depth frames (PNG, TIFF, PGM, EXR or NPY); {_LAYOUTS}")
    marked = [f for f in lossless if _DEPTH_SUFFIX.search(f.stem) or _is_in(f, DEPTH_FOLDERS[:1])]
    likely = marked or [file for file in lossless if _is_in(file, DEPTH_FOLDERS)] or lossless
    # Names settle nothing here, so the files' headers tell colour images from depth.
    depth = marked or [file for file in likely if not is_picture(file.below(folder))] or likely
    if n_skipped := len(likely) - len(depth):
        message = f"{folder}: skipping {n_skipped} colour or 8-bit image(s), which are not depth"
        warnings.warn(message, InputWarning, stacklevel=4)
    return depth


def _find(folder: Path, depth_files: str | None) -> tuple[Keyed, list[_File]]:
    """The depth files, of which there are none if all frames are colour or infrared; and all the others."""
    if (folder / SIMULATED_STORE).is_file():
        raise InputError(
            f"{folder} holds a frame store, which is for training; simulate without `store=True`"
        )
    files = _image_files(folder)
    if depth_files:
        depth = _by_pattern(folder, files, depth_files)
    elif any(map(_channel_of, files)) and all(_is_mask(file) or _channel_of(file) for file in files):
        depth = {}
    else:
        depth = _by_layout(folder, _depth_among(folder, [f for f in files if not _is_mask(f)]), _DEPTH_SUFFIX)
    taken = set(depth.values())
    return depth, [file for file in files if file not in taken]


def find_one(path: Path) -> FrameFiles:
    """One frame, with any colour and infrared that lie beside it or in a parallel folder."""
    name = frame_name(path)
    folders = [path.parent]
    if path.parent.name.lower() in DEPTH_FOLDERS:
        folders += [path.parent.with_name(each) for each in _CHANNEL_FOLDERS]
    root = path.absolute().parent.parent
    near = (each for folder in folders for each in sorted(folder.absolute().glob(f"{glob.escape(name)}*")))
    files = [
        _File((each.parent.name, each.name), each.stem)
        for each in near
        if each.suffix.lower() in EXTENSIONS + JPEG_EXTENSIONS and each != path.absolute()
    ]
    images = _channel_files(root, files)
    return FrameFiles(name, path, None, next((images[key] for key in images if Path(key).name == name), {}))


def find_depth(folder: Path, depth_files: str | None = None) -> list[FrameFiles]:
    """Every frame with its colour and infrared, sorted by name."""
    depth, others = _find(folder, depth_files)
    channels = _channel_files(folder, others)
    if not depth:
        return [FrameFiles(name, None, None, channels[name]) for name in sorted(channels)]
    named = _keyed(folder, ((_name(file, _DEPTH_SUFFIX), file) for file in depth.values()))
    return [_frame_files(folder, named[name], None, channels) for name in sorted(named)]


def _frame_files(
    folder: Path, depth: _File, mask: Path | None, channels: dict[str, dict[str, Path]]
) -> FrameFiles:
    own = channels.get(_channel_key(depth, _DEPTH_SUFFIX), {}) if channels else {}
    return FrameFiles(_name(depth, _DEPTH_SUFFIX), depth.below(folder), mask, own)


def find_frames(
    folder: Path, depth_files: str | None = None, mask_files: str | None = None
) -> list[FrameFiles]:
    """Every depth frame with its mask if it has one, in an order that does not depend on the layout."""
    if mask_files and not depth_files:
        raise InputError("a pattern for masks needs one for depth too; give `depth_files` with `mask_files`")
    depth, others = _find(folder, depth_files)
    if mask_files:
        masks = _by_pattern(folder, others, mask_files)
    else:
        masks = _by_layout(folder, [file for file in others if _is_mask(file)], _MASK_SUFFIX)
        depth = _by_layout(folder, list(depth.values()), _DEPTH_SUFFIX)
    channels = _channel_files(folder, others)
    for key in sorted(masks.keys() - (depth or channels).keys()):
        missing = "depth frame" if depth else "image"
        raise InputError(
            f"{masks[key].below(folder)} is a mask with no {missing}; add the frame or remove the mask"
        )
    mask_paths = {key: file.below(folder) for key, file in masks.items()}
    if not depth:
        return [FrameFiles(key, None, mask_paths.get(key), channels[key]) for key in sorted(channels)]
    return [_frame_files(folder, file, mask_paths.get(key), channels) for key, file in sorted(depth.items())]


def no_masks(folder: Path, n_frames: int) -> InputError:
    return InputError(f"{folder} holds {n_frames:,} depth frames but no masks; {_LAYOUTS}")
