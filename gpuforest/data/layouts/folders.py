"""Finding the frames in a folder, and pairing depth with masks and other images by name."""

import glob
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TypeAlias

from gpuforest.core.errors import InputError, InputWarning
from gpuforest.core.families import COLOUR, DEPTH, INFRARED
from gpuforest.core.provenance import is_result
from gpuforest.core.tables import some_of
from gpuforest.data.cameras.files import BOP_FILE_NAME, viewer_metadata_of
from gpuforest.data.formats import CONTAINER_EXTENSIONS, EXTENSIONS, JPEG_EXTENSIONS, refuse_if_unread
from gpuforest.data.formats.images import is_picture, picture_of_depth
from gpuforest.data.layouts.names import (
    DEPTH_FOLDERS,
    LAYOUTS,
    MASK,
    OBJECTS,
    File,
    KeyFinder,
    Named,
    Sureness,
    list_files,
    normalised,
    owner_of,
    pattern_advice,
    read_name,
)
from gpuforest.data.layouts.order import in_frame_order, stamps_of
from gpuforest.data.layouts.pairing import (
    Moment,
    images_by_key,
    is_of_images,
    lined_up,
    mask_owners,
    moments_of,
)
from gpuforest.data.masks.annotations import Annotation

SIMULATED_STORE = "simulated.store"  # in a folder, it takes the place of the files of frames
FRAME_EXTENSIONS = EXTENSIONS + CONTAINER_EXTENSIONS + JPEG_EXTENSIONS

Keyed: TypeAlias = dict[str, File]  # by what a frame's depth file and its mask have in common


@dataclass(frozen=True)
class FrameFiles:
    name: str
    depth: Path | None  # None for a frame that has only other images
    mask: Path | None = None
    channels: Mapping[str, Path] = field(default_factory=dict)
    camera: Path | None = None  # a camera file that its recorder wrote beside it
    annotation: Annotation | None = None  # how to draw the mask, if `mask` is not a plain one
    time_s: float | None = None  # that its name gives

    @property
    def origin(self) -> Path:
        return self.depth or next(iter(self.channels.values()))

    @property
    def others(self) -> tuple[Path, ...]:
        """What else is read for it, besides its depth, mask and channels."""
        return *filter(None, [self.camera]), *(self.annotation.files if self.annotation else ())


def frame_name(file: Path) -> str:
    return File((file.name,), file.stem).frame_name


def _keyed(folder: Path, entries: Iterable[tuple[str, File]]) -> Keyed:
    keyed: Keyed = {}
    for key, file in entries:
        if keyed.setdefault(key, file) != file:
            raise InputError(
                f"{keyed[key].below(folder)} and {file.below(folder)} are for the same frame; remove one"
            )
    return keyed


def by_pattern(folder: Path, files: Sequence[File], pattern: str) -> Keyed:
    """The files that match, keyed by what the stars stand for. `*` is within a name; `**/` spans folders."""
    wild = {"**/": "(?:(.*)/)?", "*": "([^/]*)"}
    parts = re.split(r"(\*\*/|\*)", normalised(pattern).replace("\\", "/").removeprefix("./"))
    form = re.compile("".join(wild.get(part, re.escape(part)) for part in parts), re.IGNORECASE)
    matches = ((form.fullmatch(normalised(str(file))), file) for file in files)
    entries = (("/".join(filter(None, found.groups())), file) for found, file in matches if found)
    keyed = _keyed(folder, entries)
    if not keyed:
        example = f", such as {files[0]}" if files else ""
        raise InputError(f"no file in {folder} matches {pattern}; a pattern is a path below it{example}")
    return keyed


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


def _without_results(folder: Path, named: list[Named]) -> list[Named]:
    """Less any previews and pictures of objects that gpuforest wrote among the frames.

    Opening every file would be slow, so files are looked at only if the first of their sort is one of those.
    """
    has_results: dict[tuple[tuple[str, ...], bool], bool] = {}

    def is_ours(file: File) -> bool:
        sort = file.folders, file.stem.endswith(("_objects", "_people"))
        found = has_results.get(sort, True) and is_result(file.below(folder))
        has_results.setdefault(sort, found)
        return found

    return [each for each in named if not is_ours(each.file)]


def _depth_among(folder: Path, named: list[Named]) -> list[Named]:
    """The files that are depth frames. There are none if all frames are colour or infrared."""
    keys = {each.key for each in named if each.role != OBJECTS}
    maybe = [n for n in named if n.role == DEPTH or (n.role == OBJECTS and owner_of(n) not in keys)]
    maybe = _without_results(folder, maybe)
    images = [each for each in maybe if each.file.ends_with(EXTENSIONS)]
    containers = [each for each in maybe if each.file.ends_with(CONTAINER_EXTENSIONS)]
    with_channels = {each.key for each in named if each.role in (COLOUR, INFRARED)}
    beside = [n for n in containers if n.sureness <= Sureness.PREFIX or n.key in with_channels]
    depth = _surest(folder, images, trusts_names=not containers)
    depth = depth or _surest(folder, beside if with_channels else containers, trusts_names=True)
    if images and not depth:  # all are pictures, which an encoding may explain, or else their reader refuses
        surest = min(each.sureness for each in images)
        return [each for each in images if each.sureness == surest]
    if jpegs := [] if depth or with_channels else [n for n in maybe if n.file.ends_with(JPEG_EXTENSIONS)]:
        raise picture_of_depth(jpegs[0].file.below(folder), "JPEG")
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


def _find(folder: Path, depth_files: str | None) -> tuple[list[tuple[str, Named]], list[Named]]:
    """The depth files, each with its key by the pattern or else its own; and all the other images."""
    if (folder / SIMULATED_STORE).is_file():
        raise InputError(f"{folder} holds a frame store, and this needs files; simulate without `store=True`")
    files = list_files(folder)
    named = [read_name(file) for file in files if file.ends_with(FRAME_EXTENSIONS)]
    if depth_files:
        matched = by_pattern(folder, [each.file for each in named], depth_files)
        results = {each.file for each in named if each.role != DEPTH} & {*matched.values()}
        results = {file for file in results if is_result(file.below(folder))}
        matched = {key: file for key, file in matched.items() if file not in results}
        named = lined_up(named, chosen=set(matched.values()))
        by_file = {each.file: each for each in named}
        depth = [(key, by_file[file]) for key, file in matched.items()]
    else:
        named = lined_up(named)
        depth = [(each.key, each) for each in _depth_among(folder, named)]
    if not (depth or any(each.role in (COLOUR, INFRARED) for each in named)):
        for file in files:
            refuse_if_unread(file.below(folder))
        raise InputError(f"{folder} holds no depth frames, such as PNG, TIFF, EXR or NPY files; {LAYOUTS}")
    taken = {each.file for _, each in depth}
    return depth, [each for each in named if each.file not in taken]


def _bop_camera(folder: Path) -> Path | None:
    """BOP's camera file for the depth in this folder."""
    scene = folder.absolute().parent if folder.absolute().name.lower() == DEPTH else folder
    return scene / BOP_FILE_NAME if (scene / BOP_FILE_NAME).is_file() else None


def _viewer_camera(path: Path) -> Path | None:
    is_snapshot = path.suffix.lower() == ".raw" and viewer_metadata_of(path).is_file()
    return viewer_metadata_of(path) if is_snapshot else None


def find_one(path: Path) -> FrameFiles:
    """One frame, with any colour and infrared that lie beside it or in a parallel folder."""
    whole = path.absolute()
    root = whole.parent.parent
    own = lined_up([read_name(File.at(whole.parent.name, whole.name))])[0]
    folders = [whole.parent]
    if "/" not in own.key:  # its folder says only what it is
        folders += [each for each in root.glob("*/") if each != whole.parent and is_of_images(each.name)]
    pairs_by_name = own.sureness != Sureness.PREFIX and not (stamps_of([own.key]) or any(root.glob("assoc*")))
    stem = glob.escape(own.key.rpartition("/")[2]) if pairs_by_name else ""
    files = sorted(File.at(folder.name, each.name) for folder in folders for each in folder.glob(f"{stem}*"))
    named = lined_up((read_name(file) for file in files if file.ends_with(FRAME_EXTENSIONS)), {own.file})
    depth = [own, *(each for each in named if each.role == own.role == DEPTH and each.key != own.key)]
    moment = moments_of(root, depth, (each for each in named if each.file != own.file))[own.file]
    channels = {family: image.file.below(root) for family, image in moment.images.items()}
    camera = _viewer_camera(path) or _bop_camera(path.parent)
    return FrameFiles(frame_name(path), path, None, channels, camera, time_s=moment.time_s)


def _frames(folder: Path, depth: Keyed, moments: Mapping[File, Moment], masks: Keyed) -> list[FrameFiles]:
    """In the order of their keys."""
    bop_camera = cache(lambda folders: _bop_camera(folder.joinpath(*folders)))
    frames = []
    for key in in_frame_order(depth):
        file = depth[key]
        path = file.below(folder)
        camera = _viewer_camera(path) if file.ends_with((".raw",)) else bop_camera(file.folders)
        time_s, images = moments[file]
        channels = {family: image.file.below(folder) for family, image in images.items()}
        mask = masks[key].below(folder) if key in masks else None
        frames.append(FrameFiles(file.frame_name, path, mask, channels, camera, time_s=time_s))
    return frames


def _frames_without_depth(folder: Path, others: Iterable[Named], masks: Keyed) -> list[FrameFiles]:
    images = images_by_key(others)
    times_s = {key: stamp.time_ns / 1e9 for key, stamp in stamps_of(images).items()}
    frames = []
    for key in in_frame_order(images):
        channels = {family: image.file.below(folder) for family, image in images[key].items()}
        mask = masks[key].below(folder) if key in masks else None
        frames.append(FrameFiles(key, None, mask, channels, time_s=times_s.get(key)))
    return frames


def find_depth(folder: Path, depth_files: str | None = None) -> list[FrameFiles]:
    """Every frame with its colour and infrared, in order."""
    found, others = _find(folder, depth_files)
    if not found:
        return _frames_without_depth(folder, others, {})
    _keyed(folder, ((key, each.file) for key, each in found))
    by_name = _keyed(folder, ((each.file.frame_name, each.file) for _, each in found))
    by_key = {each.key: each.file for _, each in found}
    depth = by_key if len(by_key) == len(by_name) else by_name  # a pattern may tell apart what names do not
    return _frames(folder, depth, moments_of(folder, [each for _, each in found], others), {})


def _masks_among(folder: Path, others: list[Named], frame_keys: Iterable[str]) -> Keyed:
    masks = [each for each in others if each.role == MASK]
    masks = [each for each in masks if not each.file.ends_with(CONTAINER_EXTENSIONS)] or masks
    keys = set(frame_keys)
    find_key = cache(lambda: KeyFinder(keys))
    entries = []
    for each in masks:
        key = (find_key()(each.key) if ".rf." in each.file.stem else None) or each.key
        if key in keys or each.sureness != Sureness.PREFIX:  # a lone mask.png may be a region to label
            entries.append((key, each.file))
    # A frame's own mask comes before a label that was predicted for it.
    counts = Counter(key for key, _ in entries)
    predicted = {file for key, file in entries if counts[key] > 1 and is_result(file.below(folder))}
    masks_by_key = _keyed(folder, ((key, file) for key, file in entries if file not in predicted))
    return dict(entries) | masks_by_key


def find_frames(
    folder: Path, depth_files: str | None = None, mask_files: str | None = None
) -> list[FrameFiles]:
    """Every frame with its mask image if it has one, in an order that does not depend on the layout."""
    if mask_files and not depth_files:
        raise InputError("a pattern for masks needs one for depth too; give `depth_files` with `mask_files`")
    found, others = _find(folder, depth_files)
    entries = [(key if mask_files else each.key, each) for key, each in found]
    depth = _keyed(folder, ((key, each.file) for key, each in entries))
    channels = images_by_key(others)
    moments = moments_of(folder, [each for _, each in found], others)
    if mask_files:
        masks = by_pattern(folder, [each.file for each in others], mask_files)
    else:
        owners = mask_owners((key, moments[file]) for key, file in depth.items())
        others = [n._replace(key=owners.get(n.key, n.key)) if n.role == MASK else n for n in others]
        masks = _masks_among(folder, others, depth or channels)
    for key in sorted(masks.keys() - (depth or channels).keys()):
        if is_result(masks[key].below(folder)):
            continue
        advice = pattern_advice([depth[own] for own in sorted(depth.keys() - masks.keys())], [masks[key]])
        raise InputError(
            f"{masks[key].below(folder)} is a mask with no {'depth frame' if depth else 'image'}; "
            + (advice or "add the frame or remove the mask")
        )
    return _frames(folder, depth, moments, masks) if depth else _frames_without_depth(folder, others, masks)
