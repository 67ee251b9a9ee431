"""Finding the frames in a folder, and pairing depth with masks and other images by name."""

import glob
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import TypeAlias

from gpuforest.core.errors import InputError, InputWarning
from gpuforest.core.families import (
    COLOUR,
    DEPTH,
    DEPTH_ONLY,
    INFRARED,
    Families,
    channels_of,
    in_order,
    needs_depth,
)
from gpuforest.core.provenance import is_result
from gpuforest.core.tables import some_of
from gpuforest.data.cameras.files import BOP_FILE_NAME, viewer_metadata_of
from gpuforest.data.channels import PICTURE
from gpuforest.data.formats import (
    CONTAINER_EXTENSIONS,
    EXTENSIONS,
    PICTURE_EXTENSIONS,
    RECORDING_EXTENSIONS,
    UNREAD_PHOTO_EXTENSIONS,
    count_pages,
    refuse_if_unread,
)
from gpuforest.data.formats.readers import wanted_depth
from gpuforest.data.layouts.contents import looks_like_picture
from gpuforest.data.layouts.depth_files import depth_among, may_be_frames
from gpuforest.data.layouts.names import (
    LAYOUTS,
    MASK,
    SECOND_MASK,
    File,
    KeyFinder,
    Named,
    Sureness,
    list_files,
    normalised,
    pattern_advice,
    read_name,
    with_second_masks_known,
)
from gpuforest.data.layouts.order import in_frame_order, stamps_of
from gpuforest.data.layouts.own_planes import is_own_plane
from gpuforest.data.layouts.pairing import (
    Moment,
    images_by_key,
    is_of_images,
    lined_up,
    mask_owners,
    moments_of,
)
from gpuforest.data.layouts.pictures import as_pictures, with_unnamed_colour
from gpuforest.data.masks.annotations import Annotation

SIMULATED_STORE = "simulated.store"  # in a folder, it takes the place of the files of frames
FRAME_EXTENSIONS = EXTENSIONS + CONTAINER_EXTENSIONS + PICTURE_EXTENSIONS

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
    is_unnamed: bool = False  # it has one image, whose name does not say whether it is depth or a picture
    more_masks: tuple[Path, ...] = ()  # each with further objects of `mask`
    page: int | None = None  # of its files, if they are stacks

    @property
    def origin(self) -> Path:
        return self.depth or next(iter(self.channels.values()))

    @property
    def others(self) -> tuple[Path, ...]:
        """What else is read for it, besides its depth, mask and channels."""
        drawn_from = self.annotation.files if self.annotation else ()
        return *filter(None, [self.camera]), *drawn_from, *self.more_masks

    @property
    def families(self) -> Families:
        """What it is read for until a model says."""
        return DEPTH_ONLY if self.depth else in_order(self.channels)

    def using(self, families: Families) -> "FrameFiles":
        """With an unnamed image as the one that these features need."""
        if not self.is_unnamed:
            return self
        if needs_depth(families):
            return self if self.depth else replace(self, depth=self.origin, channels={})
        return replace(self, depth=None, channels={channels_of(families)[0]: self.origin})


def numbered_name(stem: str, number: int) -> str:
    return f"{stem}_{number:06d}" if stem else f"{number:06d}"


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


def _warn_of_unread_photos(folder: Path, files: Sequence[File]) -> None:
    """A phone's HEIC files may lie among its JPEGs. A raw file beside its own JPEG is no loss."""
    read = {(file.folders, file.stem) for file in files if file.ends_with(FRAME_EXTENSIONS)}
    photos = (file for file in files if file.ends_with(UNREAD_PHOTO_EXTENSIONS))
    if unread := [str(file) for file in photos if (file.folders, file.stem) not in read]:
        message = f"leaving out {len(unread):,} photo(s) until they are exported as JPEG: {some_of(unread)}"
        warnings.warn(f"{folder}: {message}", InputWarning, stacklevel=4)


def _find(folder: Path, depth_files: str | None) -> tuple[list[tuple[str, Named]], list[Named]]:
    """The depth files, each with its key by the pattern or else its own; and all the other images."""
    if (folder / SIMULATED_STORE).is_file():
        raise InputError(f"{folder} holds a frame store, and this needs files; simulate without `store=True`")
    files = [file for file in list_files(folder) if not is_own_plane(file)]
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
        named = with_second_masks_known(lined_up(named))
        maybe = may_be_frames(folder, named)
        if pictures := as_pictures(folder, named, maybe):
            _warn_of_unread_photos(folder, files)
            return [], pictures
        found = depth_among(folder, named, maybe)
        named = with_unnamed_colour(folder, named, found)
        depth = [(each.key, each) for each in found]
    if not (depth or any(each.role in (COLOUR, INFRARED) for each in named)):
        if recording := next((file for file in files if file.ends_with(RECORDING_EXTENSIONS)), None):
            raise InputError(
                f"{folder} holds no frames, but recordings such as {recording}; give one of those to "
                "`label`, `track` or `paint`, or make a dataset of it with `gpuforest inspect --export`"
            )
        for file in files:
            refuse_if_unread(file.below(folder))
        raise InputError(f"{folder} holds no depth frames or pictures, such as PNG or TIFF files; {LAYOUTS}")
    taken = {each.file for _, each in depth}
    return depth, [each for each in named if each.file not in taken]


def _bop_camera(folder: Path) -> Path | None:
    """BOP's camera file for the depth in this folder."""
    scene = folder.absolute().parent if folder.absolute().name.lower() == DEPTH else folder
    return scene / BOP_FILE_NAME if (scene / BOP_FILE_NAME).is_file() else None


def _viewer_camera(path: Path) -> Path | None:
    is_snapshot = path.suffix.lower() == ".raw" and viewer_metadata_of(path).is_file()
    return viewer_metadata_of(path) if is_snapshot else None


def _is_picture(frame: FrameFiles) -> bool:
    """Of what was taken for its depth, because it was asked for by name or by a pattern."""
    return COLOUR not in frame.channels and looks_like_picture(frame.origin)


def _as_picture(frame: FrameFiles, family: str = COLOUR) -> FrameFiles:
    return replace(frame, depth=None, channels={family: frame.origin, **frame.channels})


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
    frame = FrameFiles(frame_name(path), path, None, channels, camera, time_s=moment.time_s)
    if own.role == DEPTH and own.sureness <= Sureness.PREFIX:
        return frame
    frame = replace(frame, is_unnamed=not channels)
    return _as_picture(frame, INFRARED if own.role == INFRARED else COLOUR) if _is_picture(frame) else frame


def _frames(
    folder: Path, depth: Keyed, moments: Mapping[File, Moment], masks: Keyed, found: Sequence[Named]
) -> list[FrameFiles]:
    """In the order of their keys."""
    unnamed = {each.file for each in found if each.sureness > Sureness.PREFIX}
    bop_camera = cache(lambda folders: _bop_camera(folder.joinpath(*folders)))
    frames = []
    for key in in_frame_order(depth):
        file = depth[key]
        path = file.below(folder)
        camera = _viewer_camera(path) if file.ends_with((".raw",)) else bop_camera(file.folders)
        time_s, images = moments[file]
        channels = {family: image.file.below(folder) for family, image in images.items()}
        mask = masks[key].below(folder) if key in masks else None
        is_unnamed = file in unnamed and not channels
        frames.append(FrameFiles(file.frame_name, path, mask, channels, camera, None, time_s, is_unnamed))
    return frames


def _frames_without_depth(folder: Path, others: Sequence[Named], masks: Keyed) -> list[FrameFiles]:
    unnamed = _keyed(
        folder, ((n.key, n.file) for n in others if n.role == COLOUR and n.sureness > Sureness.PREFIX)
    )
    images = images_by_key(others)
    times_s = {key: stamp.time_ns / 1e9 for key, stamp in stamps_of(images).items()}
    frames = []
    for key in in_frame_order(images):
        channels = {family: image.file.below(folder) for family, image in images[key].items()}
        mask = masks[key].below(folder) if key in masks else None
        name = unnamed[key].frame_name if key in unnamed else key
        is_unnamed = key in unnamed and len(channels) == 1
        frames.append(FrameFiles(name, None, mask, channels, time_s=times_s.get(key), is_unnamed=is_unnamed))
    return frames


def _with_pages(frames: list[FrameFiles]) -> list[FrameFiles]:
    """A frame for each page of a TIFF stack."""
    if not any(frame.origin.suffix.lower() in (".tif", ".tiff") for frame in frames):
        return frames
    pages: list[FrameFiles] = []
    for frame in frames:
        counts = {path: count_pages(path, PICTURE) for path in frame.channels.values()}
        counts |= {path: count_pages(path, wanted_depth(None)) for path in (frame.depth, frame.mask) if path}
        count = counts[frame.origin]
        if odd := next((path for path in counts if counts[path] != count), None):
            message = f"{frame.origin} holds {count} frame(s) and {odd} {counts[odd]}"
            raise InputError(f"{message}; a frame's files must hold as many as each other")
        numbered = (replace(frame, name=numbered_name(frame.name, i), page=i) for i in range(count))
        pages += numbered if count > 1 else [frame]
    return pages


def _as_chosen(frames: list[FrameFiles], pattern: str | None) -> list[FrameFiles]:
    """A pattern may choose pictures."""
    if pattern and frames[0].is_unnamed and _is_picture(frames[0]):
        return list(map(_as_picture, frames))
    return frames


def find_depth(folder: Path, depth_files: str | None = None) -> list[FrameFiles]:
    """Every frame with its colour and infrared, in order."""
    found, others = _find(folder, depth_files)
    if not found:
        return _with_pages(_frames_without_depth(folder, others, {}))
    _keyed(folder, ((key, each.file) for key, each in found))
    by_name = _keyed(folder, ((each.file.frame_name, each.file) for _, each in found))
    by_key = {each.key: each.file for _, each in found}
    depth = by_key if len(by_key) == len(by_name) else by_name  # a pattern may tell apart what names do not
    named = [each for _, each in found]
    frames = _frames(folder, depth, moments_of(folder, named, others), {}, named)
    return _with_pages(_as_chosen(frames, depth_files))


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


def _with_second_masks(folder: Path, frames: list[FrameFiles], others: Iterable[Named]) -> list[FrameFiles]:
    """X_mask_1 holds another object of X_mask. What X_mask_old and its like hold is not known."""
    parts: dict[tuple[Path, str], list[Path]] = {}
    unused = []
    for each in (each for each in others if each.role == SECOND_MASK):
        path = each.file.below(folder)
        if re.fullmatch(r"[_-]?\d+", each.file.stem.removeprefix(each.key)):
            parts.setdefault((path.parent, each.key), []).append(path)
        else:
            unused.append(str(each.file))
    if unused:
        message = f"not using {len(unused):,} second mask(s) of a frame: {some_of(unused)}"
        warnings.warn(f"{folder}: {message}; rename any that is the right one", InputWarning, stacklevel=3)
    if not parts:
        return frames
    merged = [path.name for paths in parts.values() for path in paths]
    message = f"adding {len(merged):,} numbered mask(s) to their frames' first: {some_of(merged)}"
    warnings.warn(f"{folder}: {message}", InputWarning, stacklevel=3)
    return [
        replace(each, more_masks=(*parts.get((each.mask.parent, each.mask.stem), ()),)) if each.mask else each
        for each in frames
    ]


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
    named = [each for _, each in found]
    moments = moments_of(folder, named, others)
    if mask_files:
        masks = by_pattern(folder, [each.file for each in others], mask_files)
    else:
        owners = mask_owners([(key, moments[file].time_s, moments[file].keys) for key, file in depth.items()])
        others = [n._replace(key=owners.get(n.key, n.key)) if n.role == MASK else n for n in others]
        masks = _masks_among(folder, others, depth or channels)
    for key in sorted(masks.keys() - (depth or channels).keys()):
        if is_result(masks[key].below(folder)):
            continue
        leading = depth or {own: next(iter(images.values())).file for own, images in channels.items()}
        advice = pattern_advice([leading[own] for own in sorted(leading.keys() - masks.keys())], [masks[key]])
        raise InputError(
            f"{masks[key].below(folder)} is a mask with no {'depth frame' if depth else 'image'}; "
            + (advice or "add the frame or remove the mask")
        )
    if depth:
        frames = _as_chosen(_frames(folder, depth, moments, masks, named), depth_files)
    else:
        frames = _frames_without_depth(folder, others, masks)
    return _with_pages(frames if mask_files else _with_second_masks(folder, frames, others))
