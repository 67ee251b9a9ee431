"""The lists of class names that annotation tools write beside their masks."""

import csv
import json
import re
import warnings
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from gpuforest.core.errors import InputError, InputWarning
from gpuforest.data.layouts.class_tables import classes_in
from gpuforest.data.layouts.names import DEPTH_FOLDERS
from gpuforest.data.masks.classes import Declared, check_distinct, parse_colour, whole_number_in

FILE_NAMES = (
    *("label_names.txt", "class_names.txt", "classes.txt", "labels.txt", "obj.names", "label_colors.txt"),
    *("_classes.csv", "classes.csv", "class_dict.csv", "data.yaml", "dataset.yaml", "id2label.json"),
    *("class_dict_seg.csv", "class_names.csv", "classes.tsv", "data.yml", "label2id.json", "classes.json"),
    "objectInfo150.txt",  # ADE20K's
)
LABELMAP_NAME = "labelmap.txt"
_LABELMAP_LINE = re.compile(r"(.+?)\s*:\s*(\d+\s*,\s*\d+\s*,\s*\d+)\s*(:.*)?")


@dataclass(frozen=True)
class ClassList:
    classes: tuple[Declared, ...]
    path: Path = field(compare=False)

    @property
    def numbers(self) -> dict[str, int]:
        return {entry.name: entry.value for entry in self.classes if entry.value is not None}


def places_above(folder: Path) -> list[Path]:
    """Where a dataset's description may lie: `folder`, then its parents up to one that is above the split.

    That is one level up, and one more for each folder with a name such as `depth`.
    """
    places = [folder.resolve()]
    steps = 1
    while places[-1].parent != places[-1]:
        steps -= places[-1].name.lower() not in DEPTH_FOLDERS
        if steps < 0:
            break
        places.append(places[-1].parent)
    return places


def _from_document(names: Any) -> list[Declared]:
    """From a list of names or of records, from names by number, or from numbers by name."""
    if not isinstance(names, dict | list):
        raise ValueError("its names are not a list, and are not numbered")
    entries = list(names.items() if isinstance(names, dict) else enumerate(names))
    if any(whole_number_in(value) is None for value, _ in entries):
        entries = [(value, name) for name, value in entries]
    entries = [
        (each.get("id", i), each["name"]) if isinstance(each, dict) else (i, each) for i, each in entries
    ]
    return [Declared(str(name).strip(), int(value)) for value, name in entries]


def _read(path: Path) -> tuple[Declared, ...]:
    if path.suffix in (".yaml", ".yml"):
        classes = _from_document(yaml.load(path.read_bytes().expandtabs(), yaml.BaseLoader)["names"])
    elif path.suffix == ".json":
        classes = _from_document(json.loads(path.read_bytes()))
    else:
        classes = classes_in(path.read_text(encoding="utf-8-sig"))
    check_distinct(classes)
    if not classes:
        raise ValueError("it names no class")
    return tuple(classes)


def may_be_list(path: Path) -> bool:
    """False for one of our tables of results, which a user may well name classes.csv."""
    with suppress(OSError), path.open("rb") as file:
        return file.read(6) != b"frame,"
    return path.is_file()


class ClassLists:
    """Finds the list that is nearest to a mask: in its folder, or in one above that."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._nearest: dict[Path, ClassList | None] = {}

    def nearest(self, folder: Path) -> ClassList | None:
        if folder not in self._nearest:
            if folder == self._root:
                self._nearest[folder] = next(filter(None, map(self._inside, places_above(folder))), None)
            else:
                self._nearest[folder] = self._inside(folder) or self.nearest(folder.parent)
        return self._nearest[folder]

    @cached_property
    def declare_keypoints(self) -> bool:
        """Whether a YOLO project's file, which may have any name, says that its labels are poses."""
        files = (
            path for place in places_above(self._root) for path in place.glob("*.y*ml") if path.is_file()
        )
        files = (path for path in files if path.parent == self._root.resolve() or path.name in FILE_NAMES)
        return any(re.search(rb"(?m)^kpt_shape\s*:", path.read_bytes()) for path in files)

    @staticmethod
    def _inside(folder: Path) -> ClassList | None:
        """These names are common ones, so a file that holds something else is no error."""
        for path in (folder / name for name in FILE_NAMES):
            try:
                if may_be_list(path):
                    return ClassList(_read(path), path)
            except (
                OSError,
                ValueError,
                TypeError,
                LookupError,
                OverflowError,
                csv.Error,
                yaml.YAMLError,
            ) as error:
                reason = (
                    "it is not UTF-8" if isinstance(error, UnicodeError) else " ".join(str(error).split())
                )
                reason = f"it has no {reason}" if isinstance(error, KeyError) else reason[:200]
                warnings.warn(f"{path} is not used for class names: {reason}", InputWarning, stacklevel=2)
        return None


def read_labelmap(path: Path) -> tuple[Declared, ...]:
    """CVAT names the colours of its masks, with a line `name:R,G,B::` for each class."""
    try:
        lines = [line.strip() for line in path.read_text(encoding="utf-8-sig").splitlines()]
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it again as that") from error
    classes = []
    for number, line in enumerate(lines, 1):
        if not line or line.startswith("#"):
            continue
        try:
            if not (found := _LABELMAP_LINE.fullmatch(line)):
                raise ValueError(line)
            classes.append(Declared(found[1], None, parse_colour(found[2])))
        except ValueError:
            raise InputError(
                f"{path}, line {number}: found {line!r}; write name:R,G,B:: with numbers up to 255"
            ) from None
    if not classes:
        raise InputError(f"{path} names no class; write a line name:R,G,B:: for each, or remove it")
    return tuple(classes)
