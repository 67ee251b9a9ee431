"""`dataset.json`: the optional file in which a dataset names its classes, camera and depth unit."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gpuforest import checks
from gpuforest.data.classes import Declared, parse_colour
from gpuforest.errors import InputError

FILE_NAME = "dataset.json"


@dataclass(frozen=True)
class Description:
    classes: tuple[Declared, ...] = ()
    mirror_pairs: tuple[tuple[str, str], ...] = ()
    focal_px: float | None = None
    frame_focal_px: dict[str, float] = field(default_factory=dict)  # by frame name
    depth_unit_m: float | None = None

    def to_json(self) -> str:
        document = {
            "classes": [{k: v for k, v in vars(entry).items() if v is not None} for entry in self.classes],
            "mirror_pairs": self.mirror_pairs,
            "depth_unit": self.depth_unit_m and f"{self.depth_unit_m * 1000:g}mm",
            "focal_px": self.focal_px,
            "frame_focal_px": self.frame_focal_px,
        }
        return json.dumps({key: value for key, value in document.items() if value}, indent=1) + "\n"


def _fields(value: Any, allowed: tuple[str, ...]) -> dict[str, Any]:
    """A misspelt key would otherwise be a silent misread."""
    if not isinstance(value, dict):
        raise InputError(f"found {value!r} where an object with {', '.join(allowed)} belongs")
    fields = {key.strip().replace("color", "colour"): item for key, item in value.items() if item is not None}
    for key in fields:
        checks.choice("a key", key, allowed)
    return fields


def _declared(entry: Any) -> Declared:
    fields = _fields(entry, ("name", "value", "colour"))
    if "name" not in fields or fields.keys() == {"name"}:
        raise InputError(f"the class {entry} needs a name, and a value or a colour")
    value, colour = fields.get("value"), fields.get("colour")
    return Declared(
        str(fields["name"]).strip(),
        None if value is None else checks.whole_number("a class's value", value, -(2**31), 2**32),
        None
        if colour is None
        else parse_colour(colour if isinstance(colour, str) else ",".join(map(str, colour))),
    )


def check_distinct(classes: tuple[Declared, ...]) -> None:
    for attribute in ("name", "value", "colour"):
        given = [getattr(entry, attribute) for entry in classes if getattr(entry, attribute) is not None]
        if len(set(given)) < len(given):
            raise InputError(f"two classes have the {attribute} {max(given, key=given.count)!r}")


def _parse(document: Any) -> Description:
    fields = _fields(
        document, ("classes", "mirror_pairs", "depth_unit", "focal_px", "frame_focal_px", "credit")
    )
    classes = tuple(_declared(entry) for entry in fields.get("classes", ()))
    check_distinct(classes)
    names = [entry.name for entry in classes]
    return Description(
        classes,
        tuple(
            (
                checks.choice("a mirrored class", a.strip(), names),
                checks.choice("a mirrored class", b.strip(), names),
            )
            for a, b in fields.get("mirror_pairs", ())
        ),
        checks.focal_px(fields["focal_px"]) if "focal_px" in fields else None,
        {name.strip(): checks.focal_px(focal) for name, focal in fields.get("frame_focal_px", {}).items()},
        checks.length_m("depth_unit", str(fields["depth_unit"])) if "depth_unit" in fields else None,
    )


def read_description(folder: Path) -> tuple[Description, Path]:
    """The description in `folder` or, for a split such as `train`, just above it; and where it lies."""
    folder = folder.resolve()
    for place in (folder, folder.parent):
        if (path := place / FILE_NAME).is_file():
            try:
                return _parse(json.loads(path.read_bytes())), place
            except (ValueError, TypeError, AttributeError, RecursionError) as error:
                raise InputError(f"{path} cannot be used: {error}") from error
    return Description(), folder
