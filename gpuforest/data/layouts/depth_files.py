"""Which of a folder's files are its depth frames."""

import re
import warnings
from collections.abc import Iterable
from pathlib import Path

from gpuforest.core.errors import InputWarning
from gpuforest.core.families import COLOUR, DEPTH, INFRARED
from gpuforest.core.provenance import is_result
from gpuforest.core.tables import some_of
from gpuforest.data.formats import CONTAINER_EXTENSIONS, EXTENSIONS, PICTURE_EXTENSIONS
from gpuforest.data.formats.images import is_picture, picture_of_depth
from gpuforest.data.layouts.names import DEPTH_FOLDERS, OBJECTS, File, Named, Sureness, owner_of


class _Territory:
    """Where some files are surely depth, so that others there, with vaguer names, are something else."""

    def __init__(self, depth: Iterable[Named]) -> None:
        self._trees = set()  # a folder named depth speaks for all that lies beside it
        self._stems: dict[tuple[str, ...], set[str]] = {}  # a file's name speaks for its own folder
        for each in depth:
            folders = each.file.folders
            self._trees |= {folders[:i] for i, name in enumerate(folders) if name.lower() in DEPTH_FOLDERS}
            self._stems.setdefault(folders, set()).add(each.key.rpartition("/")[2])

    def holds(self, each: Named) -> bool:
        """In a folder below a named file, only what bears that frame's name is held."""
        folders = each.file.folders
        stem = each.key.rpartition("/")[2]
        stems = {stem, re.sub(r"[_.-][a-zA-Z]+$", "", stem)}
        above = (folders[:i] for i in range(len(folders) + 1))
        return folders in self._stems or any(
            place in self._trees or stems & self._stems.get(place, set()) for place in above
        )


def _without_rivals(folder: Path, named: list[Named]) -> list[Named]:
    """Of files for one frame, pictures give way, and then X_depth_raw and its like to X_depth."""
    by_key: dict[str, list[Named]] = {}
    for each in named:
        by_key.setdefault(each.key, []).append(each)
    for key, rivals in by_key.items():
        if len(rivals) > 1:
            rivals = [each for each in rivals if not is_picture(each.file.below(folder))] or rivals
            by_key[key] = [each for each in rivals if each.file.stem.lower().endswith(DEPTH)] or rivals
    return [each for rivals in by_key.values() for each in rivals]


def _surest(folder: Path, named: list[Named], trusts_names: bool) -> list[Named]:
    """In each part of the folder, the files whose names most surely say depth, less any pictures."""
    depth: list[Named] = []
    for sureness in Sureness:
        likely = [each for each in named if each.sureness == sureness]
        if likely and depth:
            territory = _Territory(depth)
            likely = [each for each in likely if not territory.holds(each)]
        if sureness != Sureness.SUFFIX_OR_FOLDER or not trusts_names:
            kept = [each for each in likely if not is_picture(each.file.below(folder))]
            if kept and not depth and (n_skipped := len(likely) - len(kept)):
                message = f"{folder}: skipping {n_skipped} colour or 8-bit image(s), which are not depth"
                warnings.warn(message, InputWarning, stacklevel=5)
            likely = kept
        depth += _without_rivals(folder, likely)
    return depth


def without_results(folder: Path, named: list[Named]) -> list[Named]:
    """Less any previews, labels and pictures of objects that gpuforest wrote among the frames.

    Opening every file would be slow, so files are looked at only if the first of their sort is one of those.
    """
    has_results: dict[tuple[tuple[str, ...], bool], bool] = {}

    def is_ours(file: File) -> bool:
        sort = file.folders, file.stem.endswith(("_objects", "_people"))
        found = has_results.get(sort, True) and is_result(file.below(folder))
        has_results.setdefault(sort, found)
        return found

    return [each for each in named if not is_ours(each.file)]


def may_be_frames(folder: Path, named: list[Named]) -> list[Named]:
    """The files that are not known to be anything else."""
    keys = {each.key for each in named if each.role != OBJECTS}
    maybe = [n for n in named if n.role == DEPTH or (n.role == OBJECTS and owner_of(n) not in keys)]
    return without_results(folder, maybe)


def depth_among(folder: Path, named: list[Named], maybe: list[Named]) -> list[Named]:
    """Those of the files that `may_be_frames` that are depth."""
    images = [each for each in maybe if each.file.ends_with(EXTENSIONS)]
    containers = [each for each in maybe if each.file.ends_with(CONTAINER_EXTENSIONS)]
    with_channels = {each.key for each in named if each.role in (COLOUR, INFRARED)}
    beside = [n for n in containers if n.sureness <= Sureness.PREFIX or n.key in with_channels]
    depth = _surest(folder, images, trusts_names=not containers)
    depth = depth or _surest(folder, beside if with_channels else containers, trusts_names=True)
    if not depth:  # all are pictures, which an encoding may explain, or else their reader refuses
        photos = [each.file.below(folder) for each in maybe if each.file.ends_with(PICTURE_EXTENSIONS)]
        if photos and not (images or with_channels):
            raise picture_of_depth(photos[0], photos[0].suffix[1:].upper())
        surest = min((each.sureness for each in images), default=None)
        return [each for each in images if each.sureness == surest]
    if len(depth) < len(images) + len(containers):
        taken = {each.file for each in depth}
        others = (each.file for each in (*images, *containers) if each.file not in taken)
        if left_out := [str(file) for file in others if not is_picture(file.below(folder))]:
            warnings.warn(
                f"{folder}: leaving out {len(left_out):,} file(s), as others are named more like frames: "
                f"{some_of(left_out)}. To choose for yourself, give `depth_files`",
                InputWarning,
                stacklevel=4,
            )
    return depth
