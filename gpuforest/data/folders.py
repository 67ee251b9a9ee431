"""Finding the frames in a folder, and pairing depth with masks by name."""

import os
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from gpuforest.data.images import EXTENSIONS
from gpuforest.errors import InputError

_DEPTH_SUFFIX = re.compile(r"_depth$", re.IGNORECASE)
_MASK_SUFFIX = re.compile(r"_(labels?|mask|ground_truth)$", re.IGNORECASE)
_PICTURE_SUFFIX = re.compile(r"_(colou?rs?|rgb|overlay)$", re.IGNORECASE)
_DEPTH_FOLDERS = ("depth", "images", "img_dir")
_MASK_FOLDERS = ("labels", "masks", "ann_dir", "segmentationclass")
_PICTURE_FOLDERS = ("color", "colour", "rgb")
_LAYOUTS = "name them X_depth.png and X_label.png, or put them in folders named depth and labels"


@dataclass(frozen=True)
class FrameFiles:
    name: str
    depth: Path
    mask: Path | None = None


def _image_files(folder: Path) -> list[PurePosixPath]:
    if not folder.is_dir():
        raise InputError(f"{folder} {'is not a folder' if folder.exists() else 'does not exist'}")

    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename} cannot be listed: {error.strerror}")

    found = []
    for place, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        here = Path(place)
        above = {here.resolve(), *here.resolve().parents}  # a link to one of these would never end
        folders[:] = [name for name in folders if name[0] != "." and (here / name).resolve() not in above]
        below = PurePosixPath(here.relative_to(folder).as_posix())
        found += [below / name for name in files if name[0] != "." and name.lower().endswith(EXTENSIONS)]
    return sorted(found)


def _name(file: PurePosixPath, suffix: re.Pattern[str], role_folders: tuple[str, ...] = ()) -> str:
    """macOS may spell an accent in two ways, so names are normalised."""
    folders = [part for part in file.parent.parts if part.lower() not in role_folders]
    return unicodedata.normalize("NFC", "/".join([*folders, suffix.sub("", file.stem)]))


def _is_in(file: PurePosixPath, folders: tuple[str, ...]) -> bool:
    return any(part.lower() in folders for part in file.parent.parts)


def _by_key(folder: Path, files: list[PurePosixPath], suffix: re.Pattern[str]) -> dict[str, PurePosixPath]:
    keyed: dict[str, PurePosixPath] = {}
    for file in files:
        key = _name(file, suffix, _DEPTH_FOLDERS + _MASK_FOLDERS)
        if keyed.setdefault(key, file) != file:
            raise InputError(f"{folder / keyed[key]} and {folder / file} are for the same frame; remove one")
    return keyed


def _sort_out(folder: Path) -> tuple[list[PurePosixPath], list[PurePosixPath]]:
    """Depth files and masks. Where some files are marked as depth, the unmarked ones are something else."""
    masks, others = [], []
    for file in _image_files(folder):
        if _DEPTH_SUFFIX.search(file.stem):
            others.append(file)
        elif not (_PICTURE_SUFFIX.search(file.stem) or _is_in(file, _PICTURE_FOLDERS)):
            (masks if _MASK_SUFFIX.search(file.stem) or _is_in(file, _MASK_FOLDERS) else others).append(file)
    marked = [file for file in others if _DEPTH_SUFFIX.search(file.stem) or _is_in(file, _DEPTH_FOLDERS[:1])]
    depth = marked or [file for file in others if _is_in(file, _DEPTH_FOLDERS)] or others
    if not depth:
        raise InputError(f"{folder} holds no depth frames (PNG, TIFF or NPY); {_LAYOUTS}")
    return depth, masks


def find_depth(folder: Path) -> list[FrameFiles]:
    """Every depth frame, sorted by name."""
    files = _by_key(folder, _sort_out(folder)[0], _DEPTH_SUFFIX).values()
    return sorted(
        (FrameFiles(_name(file, _DEPTH_SUFFIX), folder / file) for file in files), key=lambda f: f.name
    )


def frame_name(file: Path) -> str:
    return _name(PurePosixPath(file.name), _DEPTH_SUFFIX)


def find_pairs(folder: Path) -> tuple[list[FrameFiles], int]:
    """The frames that have a mask, sorted by name, and how many have none."""
    depth_files, mask_files = _sort_out(folder)
    depth, masks = _by_key(folder, depth_files, _DEPTH_SUFFIX), _by_key(folder, mask_files, _MASK_SUFFIX)
    if not masks:
        raise InputError(f"{folder} holds {len(depth)} depth frames but no masks; {_LAYOUTS}")
    for key, mask in masks.items():
        if key not in depth:
            raise InputError(
                f"{folder / mask} is a mask with no depth frame; add the frame or remove the mask"
            )
    pairs = [
        FrameFiles(_name(depth[key], _DEPTH_SUFFIX), folder / depth[key], folder / masks[key])
        for key in sorted(masks)
    ]
    return pairs, len(depth) - len(masks)
