"""A folder's masks in whatever form, with the classes that its tool names, or saying why none pair."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from posixpath import basename

from gpuforest.core.errors import InputError
from gpuforest.core.families import DEPTH_ONLY
from gpuforest.core.provenance import is_result
from gpuforest.data.layouts.class_lists import ClassList, ClassLists
from gpuforest.data.layouts.class_tables import IGNORED_NAME
from gpuforest.data.layouts.conventions import with_conventions
from gpuforest.data.layouts.description import FILE_NAME, Description, with_classes
from gpuforest.data.layouts.exports import DOCUMENT_EXTENSIONS, find_annotations
from gpuforest.data.layouts.folders import FrameFiles, by_pattern, find_frames
from gpuforest.data.layouts.names import (
    OBJECTS,
    File,
    list_files,
    owner_of,
    read_name,
)
from gpuforest.data.layouts.pairing import mask_owners
from gpuforest.data.masks.annotations import UNPAINTED, Annotation, draw_renumbered
from gpuforest.data.masks.classes import Declared, is_background
from gpuforest.data.masks.stored import UNLABELLED

_OBJECT_EXTENSIONS = (".png", ".tif", ".tiff", ".npy")
_OBJECT_LAYOUTS = "name them X_objects.png, put them in a folder named objects, or give `object_masks`"


def find_labelled_frames(
    folder: Path, description: Description, ignore: Collection[int | str] = ()
) -> tuple[list[FrameFiles], Description]:
    """Every frame, and the description with any classes that were found.

    The user's mask images come first, then outlines, and last the labels that gpuforest predicted.
    """
    pattern = description.mask_files
    is_for_documents = bool(pattern and pattern.lower().endswith(DOCUMENT_EXTENSIONS))
    frames = find_frames(folder, description.depth_files, None if is_for_documents else pattern)
    if description.is_of_depth:
        frames = [files.using(DEPTH_ONLY) for files in frames]
    if is_for_documents or not any(files.mask and not is_result(files.mask) for files in frames):
        if description.mask_array:
            return [replace(files, mask=files.depth) for files in frames], with_conventions([], description)
        frames = _with_annotations(folder, frames, pattern if is_for_documents else None)
    if not any(files.annotation for files in frames):
        frames, description = _with_class_lists(folder, frames, description)
    annotations = [files.annotation for files in frames if files.annotation]
    if not annotations:
        return frames, with_conventions(frames, description)
    description, values = _numbered(annotations, description, {*description.ignore, *ignore})
    return [
        replace(files, annotation=replace(files.annotation, values=values)) if files.annotation else files
        for files in frames
    ], description


def _with_annotations(folder: Path, frames: list[FrameFiles], pattern: str | None) -> list[FrameFiles]:
    files = list_files(folder)
    documents = [
        file for file in files if file.ends_with(DOCUMENT_EXTENSIONS) and file.parts[-1] != FILE_NAME
    ]
    if pattern:
        documents = list(by_pattern(folder, documents, pattern).values())
    if not documents:
        return frames

    def key_of(path: Path) -> str:
        return read_name(File.at(*path.relative_to(folder).parts)).key

    keys = [key_of(each.origin) for each in frames]
    images = [map(key_of, each.channels.values()) for each in frames]
    owners = mask_owners([*zip(keys, (each.time_s for each in frames), images, strict=True)])
    # An image that has its frame's name in another folder is found without this, and would only confuse.
    owners = {image: key for image, key in owners.items() if basename(image) != basename(key)}
    found = find_annotations(folder, documents, files, [*keys, *owners], are_chosen=bool(pattern))
    found = {owners.get(key, key): annotation for key, annotation in found.items()}
    if not found:
        return frames
    return [
        replace(each, mask=found[key].files[0] if key in found else None, annotation=found.get(key))
        for each, key in zip(frames, keys, strict=True)
    ]


def _with_class_lists(
    folder: Path, frames: list[FrameFiles], description: Description
) -> tuple[list[FrameFiles], Description]:
    """One list names the masks' values. Where lists differ, each mask is renumbered by its own."""
    lists = ClassLists(folder)
    # Frames mostly share a few folders, and a path's parent is slow to make and to hash.
    places = {files.mask.parts[:-1]: files.mask for files in frames if files.mask}
    own = {place: lists.nearest(mask.parent) for place, mask in places.items()}
    distinct = list(dict.fromkeys(filter(None, own.values())))
    if len(distinct) < 2:
        return frames, _as_listed(
            description, distinct[0]
        ) if distinct and not description.classes else description
    for place, listed in own.items():
        if listed is None or not listed.numbers:
            raise InputError(
                f"{distinct[0].path} and {distinct[1].path} differ, and no list gives the names of the "
                f"values in {places[place]}; put one beside it"
            )

    def renumbered(files: FrameFiles) -> FrameFiles:
        if files.mask is None or (listed := own[files.mask.parts[:-1]]) is None:
            return files
        names = {number: name for name, number in listed.numbers.items()}
        draw = partial(draw_renumbered, files.mask, names, listed.path)
        return replace(files, annotation=Annotation((files.mask, listed.path), listed.numbers, draw, None))

    return list(map(renumbered, frames)), description


def _as_listed(description: Description, listed: ClassList) -> Description:
    classes = tuple(entry for entry in listed.classes if entry.name != IGNORED_NAME)
    ignored = [listed.numbers[IGNORED_NAME]] if IGNORED_NAME in listed.numbers else []
    described = with_classes(description, classes)
    names_from = None if described.by_colour else str(listed.path)
    return replace(described, ignore=(*description.ignore, *ignored), names_from=names_from)


def _numbered(
    annotations: Sequence[Annotation], description: Description, ignore: Collection[int | str]
) -> tuple[Description, dict[str, int]]:
    """The description with the annotations' classes, and the value that each name is drawn with.

    Declared values come first, then the tool's numbers if all frames agree on them, and then the alphabet.
    """
    given = {entry for each in annotations for entry in each.numbers.items() if entry[0] != IGNORED_NAME}
    names = sorted({name for name, _ in given}, key=lambda name: (not is_background(name), name))
    numbers = {name: number for name, number in given if number is not None}
    classes = list(description.classes)
    if not classes and len(given) == len(names) == len(set(numbers.values())):
        classes = [Declared(name, numbers[name]) for name in sorted(names, key=numbers.__getitem__)]
    elif not classes:
        classes = [Declared(name, i) for i, name in enumerate(names, not any(map(is_background, names)))]
    values = {entry.name: entry.value for entry in classes if entry.value is not None}
    for name in (name for name in names if name not in values and not is_background(name)):
        if name not in ignore:
            source = next(each.files[0] for each in annotations if name in each.numbers)
            raise InputError(
                f"{source} has the class {name!r}, which is none of the declared ones; declare it, correct "
                f"the file, or leave its pixels out with `ignore={name!r}`"
            )
        classes.append(Declared(name, next(v for v in count(len(values)) if v not in values.values())))
        values[name] = classes[-1].value or 0
    if wanted := annotations[0].background or next(filter(is_background, names), None):
        undrawn = (name for name, value in values.items() if value == 0 and name not in names)
        background = next(filter(is_background, values), None) or next(undrawn, wanted)
        if background not in values:
            values[background] = next(value for value in count() if value not in values.values())
            classes.insert(
                len(classes) if values[background] else 0, Declared(background, values[background])
            )
        values |= dict.fromkeys((UNPAINTED, *filter(is_background, names)), values[background])
    described = replace(description, classes=tuple(classes), names_from=str(annotations[0].files[0]))
    return described, values | {IGNORED_NAME: UNLABELLED}


def find_object_masks(folder: Path, names: Sequence[str], elsewhere: Path | None = None) -> dict[str, Path]:
    """The object mask of each of these frames that has one: in their own folder, or else all `elsewhere`.

    Objects that gpuforest itself wrote among the frames are no truth, and are passed over.
    """
    root = elsewhere or folder
    named = [read_name(file) for file in list_files(root) if file.ends_with(_OBJECT_EXTENSIONS)]
    found = {each.key: each.file.below(root) for each in named if elsewhere and each.role != OBJECTS}
    for each in named:
        if each.role == OBJECTS and (elsewhere or not is_result(each.file.below(root))):
            found[owner_of(each)] = each.file.below(root)
    keys = {name: read_name(File.at(*f"{name}.png".split("/"))).key for name in names}
    return {name: found[key] for name, key in keys.items() if key in found}


def no_object_masks(folder: Path, example: str) -> InputError:
    return InputError(f"{folder} holds no object mask for any frame, such as {example}; {_OBJECT_LAYOUTS}")
