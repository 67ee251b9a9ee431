"""Saying why no frame of a folder has a mask, and what to do about it."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gpuforest.core.errors import InputError
from gpuforest.core.families import DEPTH
from gpuforest.core.tables import some_of
from gpuforest.data.formats import CONTAINER_EXTENSIONS, EXTENSIONS, PICTURE_EXTENSIONS
from gpuforest.data.layouts.contents import looks_like_mask
from gpuforest.data.layouts.folders import FrameFiles
from gpuforest.data.layouts.names import (
    LABEL_STUDIO_PIECE,
    LAYOUTS,
    MASK,
    PICTURE_LAYOUTS,
    PIECE,
    File,
    Sureness,
    list_files,
    pattern_advice,
    read_name,
)

_KNOWN_FILES = ("dataset.json", "simulation.json", "scene_camera.json", "joints.csv")
_START_BYTES = 1 << 16
_MOST_LOOKED_AT = 12  # sorts of file


class _Unread(NamedTuple):
    """What an annotation tool writes that is not read."""

    name: str
    ending: str  # of the file's name
    mark: bytes  # a pattern that its start holds
    way: str


_UNREAD = (
    _Unread(
        "CVAT's own XML",
        ".xml",
        rb"<annotations>\s*<version>",
        "export the task as Segmentation mask 1.1 or as COCO 1.0",
    ),
    _Unread("Pascal VOC's XML of boxes", ".xml", rb"<bndbox>", "export polygons as COCO, or masks as PNG"),
    _Unread(
        "Supervisely's own JSON",
        ".json",
        rb'"classTitle"',
        "export the project with Supervisely's app Export to COCO, or Export as masks",
    ),
    *(
        _Unread(
            "from the VGG Image Annotator (VIA)",
            ending,
            rb"shape_attributes|_via_",
            "choose Annotation, Export Annotations (COCO format) in VIA",
        )
        for ending in (".json", ".csv")
    ),
    _Unread("cellpose's own file", "_seg.npy", b"", "save the masks as PNG or TIFF in cellpose"),
    _Unread("an ilastik project", ".ilp", b"", "export its Labels as PNG or TIFF in ilastik"),
    _Unread("GeoJSON, as QuPath writes", ".geojson", b"", "export labelled images as PNG or TIFF"),
    *(
        _Unread("ImageJ's selections", ending, b"", "fill them into an image, and save that as X_mask.tif")
        for ending in (".roi", "roiset.zip")
    ),
)


def _unread_export(folder: Path, files: Sequence[File]) -> str | None:
    for form in _UNREAD:
        for file in [file for file in files if file.ends_with((form.ending,))][:_MOST_LOOKED_AT]:
            with suppress(OSError), file.below(folder).open("rb") as stream:
                if re.search(form.mark, stream.read(_START_BYTES)):
                    return f"{file} is {form.name}, which is not read; {form.way}, and put that here"
    return None


def _form(file: File) -> str:
    return re.sub(r"\d+", "*", str(file))


def _mask_among_pictures(folder: Path, frames: Sequence[File]) -> str | None:
    """Masks with no word in their names that says so are taken for more pictures."""
    sorts = {(file.folders, _form(file)[-8:]): file for file in reversed(frames)}
    firsts = sorted(sorts.values())[:_MOST_LOOKED_AT]
    masks = [file for file in firsts if looks_like_mask(file.below(folder))]
    if not masks or len(masks) == len(firsts):
        return None
    return f"{masks[0]} looks like a mask; give masks their pictures' names, in a folder named masks"


def _advice(folder: Path, frames: Sequence[FrameFiles]) -> tuple[str, str | None]:
    """The folder's files that are not known to be anything else, and how to use any that may be masks."""
    own = [File.at(*files.origin.relative_to(folder).parts) for files in frames]
    colour = {
        File.at(*path.relative_to(folder).parts) for files in frames for path in files.channels.values()
    }
    others = []
    for each in map(read_name, sorted(set(list_files(folder)) - {*own, *colour})):
        may_be_mask = each.role in (MASK, PIECE) or (each.role == DEPTH and each.sureness > Sureness.PREFIX)
        if may_be_mask and each.file.parts[-1] not in _KNOWN_FILES:
            others.append(each.file)
    listed = some_of([f"{form} ({count:,})" for form, count in Counter(map(_form, others)).most_common()], 4)
    images = [file for file in others if file.ends_with(EXTENSIONS + PICTURE_EXTENSIONS)]
    if advice := _unread_export(folder, others):
        return listed, advice
    if any(LABEL_STUDIO_PIECE.fullmatch(file.stem) for file in images):
        return listed, (
            "Label Studio names its masks by task number, so also export the project as JSON, which says "
            "each task's image, and put that file in this folder"
        )
    if any(read_name(file).role == PIECE for file in images):
        return listed, "BOP's masks are read from mask_visib, with the scene_gt.json that gives their classes"
    advice = pattern_advice(own, images) if frames[0].depth else _mask_among_pictures(folder, own + images)
    if not advice and any(file.ends_with((".json", ".xml")) for file in others):
        advice = "outlines are read from COCO, labelme and YOLO files that use the frames' names"
    return listed, advice


def note_on_unpaired(folder: Path, frames: Sequence[FrameFiles]) -> str | None:
    """For a folder whose frames all lack a mask."""
    listed, advice = _advice(folder, frames)
    return advice and f"No frame has a mask{f', but there is {listed}' * bool(listed)}; {advice}"


def no_masks(folder: Path, frames: Sequence[FrameFiles]) -> InputError:
    listed, advice = _advice(folder, frames)
    kind, layouts = ("depth frames", LAYOUTS) if frames[0].depth else ("pictures", PICTURE_LAYOUTS)
    advice = advice or layouts
    if any(files.origin.suffix.lower() in CONTAINER_EXTENSIONS for files in frames):
        advice += ". If each file holds its own mask, name that with `mask_array`"
    found = f". It also holds {listed}" if listed else ""
    return InputError(f"{folder} holds {len(frames):,} {kind} but no masks{found}; {advice}")
