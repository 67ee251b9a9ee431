"""The files in which cameras' own tools, calibration tools and public datasets describe a camera."""

import configparser
import csv
import json
import re
import warnings
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias
from xml.etree import ElementTree

import yaml

from gpuforest.core import checks
from gpuforest.core.errors import InputError, InputWarning
from gpuforest.data.cameras import makers
from gpuforest.data.cameras.intrinsics import Calibration, PartialCamera, with_projection

Keys: TypeAlias = dict[str, Any]  # a document's, in lower case

BOP_FILE_NAME = "scene_camera.json"
_MATRIX_KEYS = ("intrinsic_matrix", "cam_k", "k", "camera_matrix", "cameramatrix", "intrinsics")
_NESTING_KEYS = (
    "intrinsic",
    "intrinsics",
    "projection_parameters",
    "distortion_parameters",
    "cam0",
    "camera",
)
_SIZE_KEYS = (("width", "height"), ("image_width", "image_height"), ("xres", "yres"), ("w", "h"))
_BOP_CAMERA_KEYS = {"cx", "cy", "depth_scale", "fx", "fy", "height", "width"}
_VIEWER_KEYS = {"resolution x": "width", "resolution y": "height"}
_DISTORTION_KEYS = (
    *("distortion", "distortion_coefficients", "distortioncoefficients", "distortion_coeffs"),
    *("dist_coeffs", "distcoeffs", "dist_coeff", "dist", "coeffs", "d"),
)
_COEFFICIENTS = "k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6"
_LENS_MODEL_KEYS = "distortion_model", "model", "model_type", "type"
_ADVICE = "it must hold fx, fy, ppx and ppy (or cx and cy), or an intrinsic_matrix, cam_K, K or camera_matrix"


def _numbers(matrix: Any) -> list[float]:
    """From text, nested lists, or OpenCV's and ROS's mapping with `data`."""
    text = str(matrix["data"] if isinstance(matrix, dict) else matrix).replace("'", "")
    return [float(number) for number in re.findall(r"[^\s,;\[\]]+", text)]


def _first_numbers(keys: Keys, *names: str) -> list[float]:
    return next((_numbers(keys[name]) for name in names if keys.get(name) is not None), [])


def _from_numbers(numbers: Any) -> tuple[float, float, float, float]:
    """fx, fy, x and y, from those four or from a 3×3, 3×4 or 4×4 matrix, whose zeros show its order."""
    k = _numbers(numbers)
    if len(k) == 4:
        return k[0], k[1], k[2], k[3]
    if len(k) in (12, 16):
        k = k[0:3] + k[4:7] + k[8:11]
    if len(k) == 9 and k[6:] == [0, 0, 1]:
        return k[0], k[4], k[2], k[5]
    if len(k) == 9 and k[2::3] == [0, 0, 1]:
        return k[0], k[4], k[6], k[7]
    raise ValueError(f"{numbers} is neither fx fy ppx ppy nor a 3×3 camera matrix, or a 4×4 one")


def _by_frame_number(keys: Keys, origin: object) -> Calibration:
    frames = {int(key): parse_camera(value, origin) for key, value in keys.items()}
    units = {frame.depth_unit_m for frame in frames.values()}
    if len(units) > 1:
        raise ValueError("its frames have different depth units")
    cameras: dict[int | None, PartialCamera] = {n: frame.cameras[None] for n, frame in frames.items()}
    distinct = set(cameras.values())
    return Calibration({None: distinct.pop()} if len(distinct) == 1 else cameras, units.pop())


def _depth_unit_m(keys: Keys, origin: object) -> float | None:
    if "depthmapfactor" in keys:  # ORB-SLAM's counts in a metre
        return checks.length_m("the unit that DepthMapFactor gives", 1 / float(keys["depthmapfactor"]))
    if "depth_scale" not in keys:
        return None
    # BOP's depth_scale is millimetres a count. Other tools use the word for metres a count, or its inverse.
    if "cam_k" in keys or keys.keys() == _BOP_CAMERA_KEYS:
        return checks.length_m("BOP's depth_scale", f"{keys['depth_scale']}mm")
    message = f"{origin}: depth_scale is not used, as tools differ on its meaning; give `depth_unit`"
    warnings.warn(message, InputWarning, stacklevel=2)
    return None


def _flattened(document: dict[Any, Any]) -> dict[str, Any]:
    """With plain lower-case keys, and with those of a nested camera brought up beside the rest."""
    keys = {re.sub(r"^(camera1?|rgbd)\.", "", str(k).strip().lower()): v for k, v in document.items()}
    for key in _NESTING_KEYS:
        if isinstance(keys.get(key), dict) and "data" not in keys[key]:
            inner = _flattened(keys.pop(key))
            keys |= inner
    return keys


def _distortion(keys: Keys) -> list[float]:
    """In OpenCV's order. A fisheye has only k1 to k4."""
    if listed := _first_numbers(keys, *_DISTORTION_KEYS):
        return listed
    is_fisheye = "k4" in keys and "p1" not in keys
    return [keys.get(name, 0) for name in (("k1", "k2", "k3", "k4") if is_fisheye else _COEFFICIENTS)]


def _single(numbers: tuple[Any, Any, Any, Any], keys: Keys, origin: object) -> Calibration:
    """From fx, fy, x and y, with any size, lens and unit that the keys beside them give."""
    size = next(((keys[w], keys[h]) for w, h in _SIZE_KEYS if w in keys), None)
    if size is None and isinstance(keys.get("resolution"), list):
        size = tuple(keys["resolution"])
    lens_model = " ".join(str(keys.get(key)) for key in _LENS_MODEL_KEYS)
    camera = PartialCamera.checked(*numbers, size, origin, _distortion(keys), lens_model)
    projection = _first_numbers(keys, "projection_matrix", "p")
    camera = with_projection(camera, projection, _first_numbers(keys, "rectification_matrix", "r"))
    if isinstance(roi := keys.get("roi"), dict) and "x_offset" in roi:
        window = roi["x_offset"], roi["y_offset"], roi["width"], roi["height"]
        camera = camera.windowed(window, (keys.get("binning_x", 0), keys.get("binning_y", 0)))
    return Calibration({None: camera}, _depth_unit_m(keys, origin))


def _from_matrix(keys: Keys, origin: object) -> Calibration:
    return _single(_from_numbers(next(keys[key] for key in _MATRIX_KEYS if key in keys)), keys, origin)


def _from_named_numbers(keys: Keys, origin: object) -> Calibration:
    fy = keys["fy"]
    x, y = next((names for names in (("ppx", "ppy"), ("u0", "v0")) if names[0] in keys), ("cx", "cy"))
    return _single((keys["fx"], fy, keys[x], keys[y]), keys, origin)


def _orbbec(keys: Keys, origin: object) -> Calibration:
    """OrbbecViewer's sections of named numbers. Depth of the colour's size was aligned with it."""
    sensors = [sensor for sensor in ("depth", "color") if f"{sensor}intrinsic" in keys]
    sections = (keys[f"{sensor}intrinsic"] | keys.get(f"{sensor}distortion", {}) for sensor in sensors)
    return makers.with_modes([parse_camera(section, origin).of("") for section in sections])


def _orbbec_astra(keys: Keys, origin: object) -> Calibration:
    """Its sections hold bare rows of numbers, which INI reads as keys."""
    return parse_camera(" ".join(keys["ir camera intrinsic"]), origin)


class _Form(NamedTuple):
    recognises: Callable[[Keys], bool]
    parse: Callable[[Keys, object], Calibration]


# A document is parsed as the first that recognises its keys.
_FORMS = (
    _Form(lambda keys: bool(keys) and all(key.isdigit() for key in keys), _by_frame_number),
    _Form(lambda keys: "calibrationinformation" in keys, makers.azure_kinect),
    _Form(lambda keys: "cameradata" in keys, makers.oak_d),
    _Form(lambda keys: any(key.startswith("left_cam_") for key in keys), makers.zed),
    _Form(lambda keys: "depthintrinsic" in keys, _orbbec),
    _Form(lambda keys: "ir camera intrinsic" in keys, _orbbec_astra),
    _Form(lambda keys: not keys.keys().isdisjoint(_MATRIX_KEYS), _from_matrix),
    _Form(lambda keys: "fx" in keys, _from_named_numbers),
)


def parse_camera(document: Any, origin: object) -> Calibration:
    """Raises ValueError, TypeError or LookupError for a document that is in none of the forms."""
    if isinstance(document, str | list):
        return _single(_from_numbers(document), {}, origin)
    keys = _flattened(document) if isinstance(document, dict) else {}
    for form in _FORMS:
        if form.recognises(keys):
            return form.parse(keys, origin)
    raise ValueError("it holds no camera" if document else "it is empty")


def viewer_metadata_of(raw: Path) -> Path:
    """Where RealSense Viewer writes what a snapshot's .raw file does not say."""
    return raw.with_name(f"{raw.stem}_metadata.csv")


def read_viewer_metadata(path: Path) -> dict[str, str]:
    """Its rows of a name and a value, with lower-case names. Other rows are left out."""
    text = path.read_text(encoding="utf-8-sig")
    lines = [line.strip() for line in text.splitlines()]
    rows = csv.reader(lines, delimiter=max(";\t,", key="".join(lines).count))
    pairs = ((row[0].strip().lower(), row[1].strip()) for row in rows if len(row) > 1)
    return {_VIEWER_KEYS.get(name, name): value for name, value in pairs}


class _OpenCvLoader(yaml.SafeLoader):
    """Takes `!!opencv-matrix` for the plain mapping that it is."""

    def matrix(self, node: Any) -> Any:
        return self.construct_mapping(node, deep=True)


_OpenCvLoader.add_constructor("tag:yaml.org,2002:opencv-matrix", _OpenCvLoader.matrix)


def _load_yaml(path: Path) -> Any:
    # YAML forbids tabs, which people type, and OpenCV's first line and its "key:value".
    content = re.sub(rb"%YAML[: ]+[\d.]+", b"", path.read_bytes().expandtabs(), count=1)
    content = re.sub(rb"(?m)^( *[A-Za-z][\w.]*:)(?=[-\d.])", rb"\1 ", content)
    # `rostopic echo` writes a document for each message.
    return next(yaml.load_all(content, _OpenCvLoader), None)


def _load_xml(path: Path) -> Any:
    return {node.tag: node.findtext("data", node.text) for node in ElementTree.parse(path).getroot()}


def _load_csv(path: Path) -> Any:
    facts = read_viewer_metadata(path)
    return facts if "fx" in facts else _load_yaml(path)


def _load_ini(path: Path) -> Any:
    parser = configparser.ConfigParser(
        allow_no_value=True, strict=False, interpolation=None, inline_comment_prefixes=("#", ";")
    )
    # An indented line would continue the one above it, and Orbbec puts a line before its first section.
    parser.read_file(["[top]", *map(str.strip, path.read_text(encoding="utf-8-sig").splitlines())], str(path))
    return dict(parser["top"]) | {name: dict(parser[name]) for name in parser.sections()[1:]}


# Any other file is loaded as YAML, of which plain numbers are a case.
_LOADERS: dict[str, Callable[[Path], Any]] = {
    ".json": lambda path: json.loads(path.read_bytes()),
    ".xml": _load_xml,
    ".csv": _load_csv,
    ".ini": _load_ini,
    ".conf": _load_ini,
}


def read_camera(path: Path) -> Calibration:
    try:
        return parse_camera(_LOADERS.get(path.suffix.lower(), _load_yaml)(path), path)
    except OSError as error:
        raise InputError(f"{path} cannot be opened: {error.strerror}") from error
    except (
        *(ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError),
        *(yaml.YAMLError, csv.Error, configparser.Error, ElementTree.ParseError),
    ) as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else " ".join(str(error).split())
        raise InputError(f"{path} cannot be used as a camera ({reason[:300]}); {_ADVICE}") from error


def read_shared_camera(path: Path) -> Calibration:
    """`read_camera` for a file that many frames lie beside. It is read again only if it changes."""
    status = path.stat()
    return _read_once(path.absolute(), path, status.st_size, status.st_mtime_ns)


@lru_cache(maxsize=16)
def _read_once(_: Path, path: Path, *__: int) -> Calibration:
    return read_camera(path)
