"""Finding the annotations that labelme, COCO, YOLO, BOP and Label Studio files hold, and whose they are."""

import json
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias
from urllib.parse import unquote

from gpuforest.core.errors import InputError, InputWarning
from gpuforest.data.formats.images import reading
from gpuforest.data.layouts.class_lists import ClassList, ClassLists
from gpuforest.data.layouts.names import (
    BOP_PIECE,
    LABEL_STUDIO_PIECE,
    MASK_FOLDERS,
    File,
    KeyFinder,
    read_name,
)
from gpuforest.data.masks.annotations import Annotation, draw_coco, draw_labelme, draw_pieces, draw_yolo
from gpuforest.data.masks.classes import whole_number_in

_BOP_TRUTH = "scene_gt.json"
_BOXES_ONLY = "which do not say what each pixel is; export polygons or masks"

Found: TypeAlias = Iterator[tuple[File, Annotation]]  # each with the image that it was made on


@dataclass(frozen=True)
class Export:
    """A file that an annotation tool may have written, and what lies around it."""

    folder: Path  # the dataset's
    file: File
    files: Sequence[File]  # all in the folder
    lists: ClassLists
    find_key: KeyFinder
    is_chosen: bool  # by the user's pattern

    @cached_property
    def path(self) -> Path:
        return self.file.below(self.folder)

    @property
    def class_list(self) -> ClassList | None:
        return self.lists.nearest(self.path.parent)

    @property
    def names_a_frame(self) -> bool:
        return self.find_key(read_name(self.file).key) is not None

    @cached_property
    def document(self) -> Any:
        """Its JSON, or None."""
        try:
            return json.loads(self.path.read_bytes())
        except (ValueError, RecursionError) as error:
            warnings.warn(f"{self.path} is not used, as it is not JSON: {error}", InputWarning, stacklevel=2)
            return None

    def has_keys(self, *keys: str) -> bool:
        return isinstance(self.document, dict) and self.document.keys() >= set(keys)


def _labelme(export: Export) -> Found:
    path = export.path
    entries = export.document["shapes"]
    listed = export.class_list
    numbers: dict[str, int | None] = dict.fromkeys(str(entry["label"]).strip() for entry in entries)
    numbers |= listed.numbers if listed else {}
    height, width = export.document.get("imageHeight"), export.document.get("imageWidth")
    draw = partial(draw_labelme, path, entries, (int(height), int(width)) if height and width else None)
    yield export.file, Annotation((path,), numbers, draw, "_background_")


def _coco(export: Export) -> Found:
    """An image with no annotation is left out, as tools also list those that no one has looked at yet."""
    path = export.path
    names = {category["id"]: str(category["name"]).strip() for category in export.document["categories"]}
    outlines: dict[Any, list[tuple[str, Any]]] = {}
    numbers = {}
    for entry in export.document["annotations"]:
        if "segments_info" in entry:
            raise InputError(f"{path} is COCO's panoptic form, which is not read; export instances or masks")
        if not entry.get("segmentation"):
            raise InputError(
                f"{path} has boxes with no outline (annotation {entry.get('id')}), {_BOXES_ONLY}"
            )
        # VIA gives no category unless the regions have an attribute to choose from.
        name = names[entry["category_id"]] if names else "object"
        numbers[name] = int(entry["category_id"]) if names else 1
        outlines.setdefault(str(entry["image_id"]), []).append((name, entry["segmentation"]))
    for image in export.document["images"]:
        if str(image["id"]) in outlines:
            shape = int(image["height"]), int(image["width"])
            steps = [step for step in re.split(r"[/\\]", image["file_name"]) if step not in ("", ".", "..")]
            draw = partial(draw_coco, path, outlines[str(image["id"])], shape)
            yield File.at(*export.file.folders, *steps), Annotation((path,), numbers, draw)


def _are_keypoints(numbers: list[float]) -> bool:
    """After a box, each has x, y, and 0, 1 or 2 for whether it is seen. A corner may lie at 0 or 1 too."""
    seen = numbers[6::3]
    return len(numbers) % 3 == 1 and {*seen} <= {0, 1, 2} and (2 in seen or len(numbers) % 2 == 1)


def _yolo(export: Export) -> Found:
    path = export.path
    listed = export.class_list
    numbers = listed.numbers if listed else {}
    names = {number: name for name, number in numbers.items()}
    outlines = []
    for line_number, line in enumerate(path.read_text(encoding="utf-8-sig").splitlines(), 1):
        if not (cells := line.partition("#")[0].split()):
            continue
        place = f"{path}, line {line_number}"
        number = whole_number_in(cells[0])
        if len(cells) in (5, 6):
            raise InputError(f"{place}: these are YOLO's boxes, {_BOXES_ONLY}")
        is_numeric = all(re.fullmatch(r"[-+]?[\d.]+([eE][-+]?\d+)?", cell) for cell in cells)
        xy = [float(cell) for cell in cells[1:]] if is_numeric else []
        if number is None or len(xy) < 6 or max(map(abs, xy)) > 2:
            raise InputError(f"{place}: give a class's number, and then x and y from 0 to 1 for each corner")
        if export.lists.declare_keypoints or _are_keypoints(xy):
            raise InputError(f"{place}: these are YOLO's pose labels, boxes with keypoints, {_BOXES_ONLY}")
        if listed and number not in names:
            raise InputError(f"{place}: {listed.path} does not name the class {number}; correct one of them")
        name = names.get(number, str(number))
        numbers[name] = number
        outlines.append((name, xy[: len(xy) // 2 * 2]))  # a prediction ends with its confidence
    files = (path, listed.path) if listed else (path,)
    yield export.file, Annotation(files, numbers, partial(draw_yolo, path, outlines))


def _bop(export: Export) -> Found:
    path = export.path
    pieces: dict[str, list[tuple[str, Path]]] = {}
    for each in export.files:
        if each.folders == (*export.file.folders, "mask_visib") and (found := BOP_PIECE.fullmatch(each.stem)):
            entry = export.document[str(int(found[1]))][int(found[2])]
            pieces.setdefault(found[1], []).append((str(entry["obj_id"]), each.below(export.folder)))
    for frame, own in pieces.items():
        if len(own) < len(export.document[str(int(frame))]):
            raise InputError(f"{path} lists more objects in frame {frame} than mask_visib has masks for")
        numbers = {name: int(name) for name, _ in own}
        annotation = Annotation((path, *(piece for _, piece in own)), numbers, partial(draw_pieces, own))
        yield File.at(*export.file.folders, frame), annotation


def _label_studio(export: Export) -> Found:
    """The tasks say which image is whose. Each task's newest masks come from the PNG export."""
    path = export.path
    by_task: dict[int, dict[int, list[tuple[str, Path]]]] = {}
    for each in export.files:
        if each.ends_with((".png", ".npy")) and (found := LABEL_STUDIO_PIECE.fullmatch(each.stem)):
            versions = by_task.setdefault(int(found[1]), {})
            versions.setdefault(int(found[2]), []).append((found[3], each.below(export.folder)))
    for task in (task for task in export.document if task["id"] in by_task):
        # A file's name has hyphens between its author, tag and label, and any of those may have more.
        results = (result for each in task.get("annotations", ()) for result in each.get("result", ()))
        labels = sorted({n for result in results for n in result["value"].get("brushlabels", ())}, key=len)
        own = [
            (next((n for n in labels[::-1] if tail.endswith(f"-{n}")), tail.rpartition("-")[2]), piece)
            for tail, piece in max(by_task[task["id"]].items())[1]
        ]
        data = task.get("data", task)
        address = data.get("image") or next(iter(data.values()))
        annotation = Annotation(
            (path, *(piece for _, piece in own)), dict.fromkeys(dict(own)), partial(draw_pieces, own)
        )
        yield File.at(re.split(r"[/\\=]", unquote(address))[-1]), annotation


def _is_yolo(export: Export) -> bool:
    """Any text may lie beside a frame, so it must be chosen, in a folder of labels, or near a class list."""
    in_labels = any(name.lower() in MASK_FOLDERS for name in export.file.folders)
    return export.names_a_frame and bool(export.is_chosen or in_labels or export.class_list)


def _is_label_studio(export: Export) -> bool:
    tasks = export.document
    return isinstance(tasks, list) and all(isinstance(task, dict) and "id" in task for task in tasks)


class _Format(NamedTuple):
    suffix: str
    recognises: Callable[[Export], bool]
    find: Callable[[Export], Found]


# A file is read as the first that recognises it.
_FORMATS = (
    _Format(".json", _is_label_studio, _label_studio),
    _Format(".json", lambda export: export.has_keys() and export.path.name == _BOP_TRUTH, _bop),
    _Format(".json", lambda export: export.has_keys("shapes"), _labelme),
    _Format(".json", lambda export: export.has_keys("images", "annotations", "categories"), _coco),
    _Format(".txt", _is_yolo, _yolo),
)
DOCUMENT_EXTENSIONS = tuple({each.suffix: None for each in _FORMATS})


def find_annotations(
    folder: Path,
    documents: Sequence[File],
    files: Sequence[File],
    frame_keys: Sequence[str],
    are_chosen: bool,
) -> dict[str, Annotation]:
    """Each frame's annotation in these `documents`, by its key. `files` are all there are."""
    lists = ClassLists(folder)
    find_key = KeyFinder(frame_keys)
    with_pieces = {file.folders[:-1] for file in files if file.folders[-1:] == ("mask_visib",)}
    scenes = {file.folders for file in documents if file.parts[-1] == _BOP_TRUTH} & with_pieces
    annotations: dict[str, Annotation] = {}
    frameless = []
    for file in documents:
        if file.folders in scenes and file.parts[-1] != _BOP_TRUTH:
            continue  # BOP keeps the same masks as COCO too
        export = Export(folder, file, files, lists, find_key, are_chosen)
        with reading(export.path, LookupError, AttributeError, StopIteration):
            form = next((f for f in _FORMATS if file.ends_with((f.suffix,)) and f.recognises(export)), None)
            for image, annotation in form.find(export) if form else ():
                if (key := find_key(read_name(image).key)) is None:
                    frameless.append(image)
                elif annotations.setdefault(key, annotation) is not annotation:
                    raise InputError(
                        f"{annotations[key].files[0]} and {export.path} both annotate {key}; remove one, or "
                        "choose with `mask_files`"
                    )
    if frameless:
        message = f"{folder}: {len(frameless):,} annotated image(s) have no frame, such as {frameless[0]}"
        warnings.warn(message, InputWarning, stacklevel=3)
    return annotations
