"""Finding the frames in a folder, and pairing depth with masks by name."""

import os
import re
import unicodedata
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import NamedTuple, TypeAlias

from gpuforest.base.errors import InputError, InputWarning
from gpuforest.data.images import EXTENSIONS, JPEG_EXTENSIONS, is_picture, picture_of_depth

SIMULATED_STORE = "simulated.store"  # in a folder, it takes the place of the files of frames
DEPTH_FOLDERS = ("depth", "images", "img_dir")
MASK_FOLDERS = ("labels", "masks", "ann_dir", "segmentationclass")
_PICTURE_FOLDERS = ("color", "colour", "rgb", "previews", "jpegimages", "segmentationobject")
_DEPTH_SUFFIX = re.compile(r"_depth$", re.IGNORECASE)
_MASK_SUFFIX = re.compile(r"(_depth)?_(labels?|mask|ground_truth)$|_depth$", re.IGNORECASE)
_PICTURE_SUFFIX = re.compile(r"_(colou?rs?|rgb|overlay|confidence)$", re.IGNORECASE)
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
    depth: Path
    mask: Path | None = None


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
    """The depth files, and all the others."""
    if (folder / SIMULATED_STORE).is_file():
        raise InputError(
            f"{folder} holds a frame store, which is for training; simulate without `store=True`"
        )
    files = _image_files(folder)
    if depth_files:
        depth = _by_pattern(folder, files, depth_files)
    else:
        depth = _by_layout(folder, _depth_among(folder, [f for f in files if not _is_mask(f)]), _DEPTH_SUFFIX)
    taken = set(depth.values())
    return depth, [file for file in files if file not in taken]


def find_depth(folder: Path, depth_files: str | None = None) -> list[FrameFiles]:
    """Every depth frame, sorted by name."""
    files = _find(folder, depth_files)[0].values()
    named = _keyed(folder, ((_name(file, _DEPTH_SUFFIX), file) for file in files))
    return [FrameFiles(name, named[name].below(folder)) for name in sorted(named)]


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
    for key in sorted(masks.keys() - depth.keys()):
        raise InputError(
            f"{masks[key].below(folder)} is a mask with no depth frame; add the frame or remove the mask"
        )
    mask_paths = {key: file.below(folder) for key, file in masks.items()}
    return [
        FrameFiles(_name(file, _DEPTH_SUFFIX), file.below(folder), mask_paths.get(key))
        for key, file in sorted(depth.items())
    ]


def no_masks(folder: Path, n_frames: int) -> InputError:
    return InputError(f"{folder} holds {n_frames:,} depth frames but no masks; {_LAYOUTS}")
