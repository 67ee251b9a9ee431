"""`dataset.json`: the optional file in which a dataset names its classes, camera and depth unit."""

import json
import os
import warnings
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from gpuforest.core import checks
from gpuforest.core.arrays import Array
from gpuforest.core.camera import Camera
from gpuforest.core.errors import InputError, InputWarning
from gpuforest.data.cameras.files import parse_camera, read_camera, read_shared_camera
from gpuforest.data.cameras.intrinsics import Calibration, PartialCamera
from gpuforest.data.cameras.rectification import gravity_for
from gpuforest.data.depth.units import ENCODINGS, read_depth
from gpuforest.data.formats import EXTENSIONS
from gpuforest.data.layouts.class_lists import LABELMAP_NAME, places_above, read_labelmap
from gpuforest.data.layouts.folders import FrameFiles
from gpuforest.data.layouts.names import MASK_FOLDERS, normalised
from gpuforest.data.masks.classes import Declared, check_distinct, parse_colour, whole_number_in

FILE_NAME = "dataset.json"
PROJECT_MARKER = ".gpuforest-paint"
Content = TypeVar("Content")

_PACKAGE = Path(__file__).resolve().parents[2]
DESCRIPTOR_FOLDER = (
    _PACKAGE / "datasets" if (_PACKAGE / "datasets").is_dir() else _PACKAGE.parent / "datasets"
)

_KEYS = (
    *("classes", "ignore", "mirror_pairs", "depth_unit", "depth_encoding", "no_reading"),
    *("depth_array", "mask_array", "mask_values"),
    *("focal_px", "frame_focal_px", "camera", "rotate", "depth_files", "mask_files", "credit"),
    *("frame_cameras", "frame_rotate"),
)
_TEXT_KEYS = ("depth_files", "mask_files", "depth_array", "mask_array", "mask_values")
OBJECTS = "objects"
COLOURS = "colours"
_MASK_VALUES = "classes", COLOURS, OBJECTS


@dataclass(frozen=True)
class Description:
    classes: tuple[Declared, ...] = ()
    mirror_pairs: tuple[tuple[str, str], ...] = ()
    focal_px: float | None = None
    frame_focal_px: dict[str, float] = field(default_factory=dict)  # by frame name
    depth_unit_m: float | None = None
    depth_encoding: str | None = None
    calibration: Calibration | None = None  # a focal length given above takes the place of its own
    gravity: tuple[float, float] | None = None  # if the frames' turn is given
    # For frames of other cameras, by their names less any folders. None is a camera that is not known.
    frame_cameras: dict[str, Camera | None] = field(default_factory=dict)
    frame_gravity: dict[str, tuple[float, float] | None] = field(default_factory=dict)
    depth_files: str | None = None
    mask_files: str | None = None
    ignore: tuple[int | str, ...] = ()
    by_colour: bool = False  # the classes were given no values, and so are numbered in their order
    is_painted: bool = False  # it is a painting project, whose classes were numbered as they came
    no_reading: float | None = None  # a stored value that stands for none
    depth_array: str | None = None  # which of a file's arrays
    mask_array: str | None = None
    mask_values: str | None = None  # what they stand for; by default the masks' names may say
    names_from: str | None = (
        None  # if a tool's export gave the classes, so that their names say which is which
    )

    @property
    def is_of_depth(self) -> bool:
        """Whether it says anything that only depth has."""
        return bool(self.depth_encoding or self.depth_unit_m or self.depth_array or self.no_reading)

    def camera_of(
        self,
        name: str,
        shape: tuple[int, ...],
        origin: object,
        recorded: Camera | PartialCamera | None = None,
    ) -> Camera | None:
        """The camera of the named frame, of this (height, width). `origin` names the frame in messages.

        `recorded` came with the frame, and is used where none is described.
        """
        if (short := name.rpartition("/")[2]) in self.frame_cameras:
            return self.frame_cameras[short]
        known = PartialCamera.of(recorded) if isinstance(recorded, Camera) else recorded
        known = self.calibration.of(name) if self.calibration else known
        if focal_px := self.frame_focal_px.get(name, self.focal_px):
            known = PartialCamera(focal_px, known.centre_px if known else None, is_focal_given=True)
        return known.fitted(shape, origin) if known else None

    def camera_for(self, files: FrameFiles, shape: tuple[int, ...]) -> Camera | None:
        """`camera_of` a frame, whose own camera file is used where none is described."""
        is_described = self.calibration or self.focal_px or files.name in self.frame_focal_px
        own = (
            None if is_described or files.camera is None else read_shared_camera(files.camera).of(files.name)
        )
        return self.camera_of(files.name, shape, files.origin, own)

    def gravity_of(self, name: str) -> tuple[float, float] | None:
        return self.frame_gravity.get(name.rpartition("/")[2], self.gravity)

    def unit_for(self, files: FrameFiles) -> float | None:
        """The metres in one of a frame's counts, or None if nothing says."""
        if self.depth_unit_m or files.camera is None:
            return self.depth_unit_m
        return read_shared_camera(files.camera).depth_unit_m

    def read_depth(self, path: Path, check: bool = False, page: int | None = None) -> Array:
        return read_depth(path, self.depth_encoding, self.no_reading, self.depth_array, check, page)


@dataclass(frozen=True)
class Overrides:
    """What a caller may say in place of `dataset.json`. `open_dataset` explains each."""

    focal: float | None = None
    depth_unit: str | float | None = None
    camera: str | os.PathLike[str] | None = None
    depth_encoding: str | None = None
    descriptor: str | os.PathLike[str] | None = None
    depth_files: str | None = None
    mask_files: str | None = None
    no_reading: float | None = None
    depth_array: str | None = None
    mask_array: str | None = None
    rotate: float | None = None
    mask_values: str | None = None

    def describe(self, folder: Path | None) -> Description:
        """These settings over the descriptor, or else over the `dataset.json` that goes with `folder`."""
        if self.descriptor is not None:
            described = _read(find_descriptor(self.descriptor))
        else:
            described = Description() if folder is None else _description_near(folder)
        if folder is not None and not described.classes:
            described = _with_labelmap(described, folder)
        changes: dict[str, Any] = {}
        if self.camera is not None:
            calibration = read_camera(Path(self.camera))
            changes |= {"calibration": calibration, "focal_px": None, "frame_focal_px": {}}
            changes["depth_unit_m"] = calibration.depth_unit_m
        if self.focal is not None:
            changes |= {"focal_px": checks.focal_px(self.focal), "frame_focal_px": {}}
        if self.camera is not None or self.focal is not None:
            changes["frame_cameras"] = {}
        if self.rotate is not None:
            changes |= {"gravity": gravity_for(self.rotate), "frame_gravity": {}}
        if self.depth_unit is not None:
            changes["depth_unit_m"] = checks.length_m("depth_unit", self.depth_unit)
        if self.depth_encoding is not None:
            changes["depth_encoding"] = checks.choice("depth_encoding", self.depth_encoding, ENCODINGS)
        changes["depth_unit_m"] = changes.get("depth_unit_m") or described.depth_unit_m
        if self.no_reading is not None:
            changes["no_reading"] = _no_reading(self.no_reading)
        changes |= {key: getattr(self, key) or getattr(described, key) for key in _TEXT_KEYS}
        if changes["mask_values"]:
            checks.choice("mask_values", changes["mask_values"], _MASK_VALUES)
        return replace(described, **changes)


def find_descriptor(name: str | os.PathLike[str]) -> Path:
    """One of the descriptors of public sets, or any file written as `dataset.json` is."""
    known = {path.stem: path for path in sorted(DESCRIPTOR_FOLDER.glob("*.json"))}
    path = known.get(str(name), Path(name))
    if not path.is_file():
        raise InputError(f"there is no descriptor {name}; give a JSON file, or one of {', '.join(known)}")
    return path


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A JSON object's pairs as a dict. A repeated key is refused, as JSON would silently keep the last."""
    keys = [key.strip() for key, _ in pairs]
    if len(set(keys)) < len(keys):
        raise InputError(f"{max(keys, key=keys.count)!r} is given twice; remove one")
    return {key.strip(): value.strip() if isinstance(value, str) else value for key, value in pairs}


def _fields(value: Any, allowed: tuple[str, ...]) -> dict[str, Any]:
    """A JSON object without its nulls. A key that is not `allowed` is refused, as it may be misspelt."""
    if not isinstance(value, dict):
        raise InputError(f"found {value!r} where an object with {', '.join(allowed)} belongs")
    fields = {key.replace("color", "colour"): item for key, item in value.items() if item is not None}
    for key in fields:
        checks.choice("a key", key, allowed)
    return fields


def _no_reading(value: Any) -> float:
    return checks.number("no_reading", value, -1e38, 1e38)


def _as_whole(value: Any) -> Any:
    """1.0 and "1" as 1, since spreadsheets and scripts write whole numbers so. Anything else is unchanged."""
    number = whole_number_in(value) if isinstance(value, float | str) else None
    return value if number is None else number


def _declared(entry: Any) -> Declared:
    fields = _fields(entry, ("name", "value", "colour"))
    if fields.get("name", "") == "" or fields.keys() == {"name"}:
        raise InputError(f"the class {entry} needs a name, and a value or a colour")
    value = fields.get("value")
    colour = fields.get("colour")
    if colour is not None:
        colour = parse_colour(colour if isinstance(colour, str) else ",".join(map(str, colour)))
    if value is not None:
        value = checks.whole_number("a class's value", _as_whole(value), -(2**31), 2**32)
    return Declared(str(fields["name"]), value, colour)


def with_classes(description: Description, classes: tuple[Declared, ...]) -> Description:
    check_distinct(classes)
    names = [entry.name for entry in classes]
    for name in (name for pair in description.mirror_pairs for name in pair):
        checks.choice("a mirrored class", name, names)
    if any(entry.value is not None for entry in classes):
        return replace(description, classes=classes)
    numbered = tuple(replace(entry, value=i) for i, entry in enumerate(classes))
    return replace(description, classes=numbered, by_colour=True)


def _parse(document: Any, path: Path) -> Description:
    fields = _fields(document, _KEYS)
    camera = fields.get("camera")
    ignore = fields.get("ignore", [])
    if camera is not None:
        camera = read_camera(path.parent / camera) if isinstance(camera, str) else parse_camera(camera, path)
    unit_m = checks.length_m("depth_unit", str(fields["depth_unit"])) if "depth_unit" in fields else None
    encoding = fields.get("depth_encoding")
    focals = fields.get("frame_focal_px", {})
    description = Description(
        mirror_pairs=tuple((a.strip(), b.strip()) for a, b in fields.get("mirror_pairs", ())),
        focal_px=checks.focal_px(fields["focal_px"]) if "focal_px" in fields else None,
        frame_focal_px={normalised(name): checks.focal_px(focal) for name, focal in focals.items()},
        depth_unit_m=unit_m or (camera.depth_unit_m if camera else None),
        depth_encoding=encoding and checks.choice("depth_encoding", encoding, ENCODINGS),
        calibration=camera,
        gravity=gravity_for(fields.get("rotate")),
        frame_cameras={name: own and Camera(**own) for name, own in fields.get("frame_cameras", {}).items()},
        frame_gravity={name: gravity_for(turn) for name, turn in fields.get("frame_rotate", {}).items()},
        ignore=tuple(map(_as_whole, ignore if isinstance(ignore, list) else [ignore])),
        no_reading=_no_reading(fields["no_reading"]) if "no_reading" in fields else None,
    )
    texts: dict[str, Any] = {key: str(fields.get(key, "")) or None for key in _TEXT_KEYS}
    description = replace(description, **texts)
    classes = tuple(_declared(entry) for entry in fields.get("classes", ()))
    return with_classes(description, classes) if classes else description


def _read(path: Path) -> Description:
    try:
        return _parse(json.loads(path.read_bytes(), object_pairs_hook=_unique), path)
    except (ValueError, TypeError, AttributeError, LookupError, ArithmeticError, RecursionError) as error:
        reason = f"its camera has no {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path} cannot be used: {reason}") from error


def _description_near(folder: Path) -> Description:
    """The nearest `dataset.json`, above or else below, with its frame names made relative to `folder`."""
    places = places_above(folder)
    for place in places:
        if (place / FILE_NAME).is_file():
            description = _read(place / FILE_NAME)
            prefix = normalised("".join(f"{part}/" for part in places[0].relative_to(place).parts))
            focals = description.frame_focal_px.items()
            below = {name.removeprefix(prefix): focal for name, focal in focals if name.startswith(prefix)}
            return replace(description, frame_focal_px=below, is_painted=(place / PROJECT_MARKER).is_file())
    return _description_below(folder)


def _in_every_subfolder(folder: Path, name: str) -> list[Path]:
    """The file of this name in each subfolder, or none unless all have one and no frames lie beside them."""
    inner = sorted(folder.glob(f"*/{name}"))
    entries = [entry for entry in folder.iterdir() if entry.name[0] != "."] if inner else []
    if any(entry.suffix.lower() in EXTENSIONS for entry in entries):
        return []
    if len(inner) < sum(entry.is_dir() for entry in entries):
        message = f"{inner[0]} is not used, as other folders beside it have none; put one in {folder}"
        warnings.warn(message, InputWarning, stacklevel=2)
        return []
    return inner


def _agreed(contents: dict[Path, Content]) -> Content:
    (first_path, first), *others = contents.items()
    for path, content in others:
        if content != first:
            raise InputError(
                f"{first_path} and {path} differ; use one of those folders, or put a {path.name} above them"
            )
    return first


def _description_below(folder: Path) -> Description:
    inner = {path: _read(path) for path in _in_every_subfolder(folder, FILE_NAME)}
    if not inner:
        return Description()
    shared = _agreed({path: replace(description, frame_focal_px={}) for path, description in inner.items()})
    focals = {
        f"{normalised(path.parent.name)}/{name}": focal
        for path, description in inner.items()
        for name, focal in description.frame_focal_px.items()
    }
    return replace(shared, frame_focal_px=focals)


def _with_labelmap(description: Description, folder: Path) -> Description:
    masks = [inner for inner in sorted(folder.glob("*/")) if inner.name.lower() in MASK_FOLDERS]
    near = [path for place in (*masks, *places_above(folder)) if (path := place / LABELMAP_NAME).is_file()]
    paths = near[:1] or _in_every_subfolder(folder, LABELMAP_NAME)
    if not paths:
        return description
    classes = _agreed({path: read_labelmap(path) for path in paths})
    try:
        return with_classes(description, classes)
    except InputError as error:
        raise InputError(f"{paths[0]} cannot be used: {error}") from error
