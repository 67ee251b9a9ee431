"""A calibrated camera, and the files in which Open3D, BOP, RealSense and ROS describe one."""

import json
import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from gpuforest.base import checks
from gpuforest.base.errors import InputError, InputWarning
from gpuforest.base.limits import MAX_SIDE_PX

_MATRIX_KEYS = ("intrinsic_matrix", "cam_k", "k", "camera_matrix")
_SIZE_KEYS = (("width", "height"), ("image_width", "image_height"), ("xres", "yres"))
_BOP_CAMERA_KEYS = {"cx", "cy", "depth_scale", "fx", "fy", "height", "width"}
_SQUARE_ENOUGH = 0.02
_FORMS = "it must hold fx, fy, ppx and ppy (or cx and cy), or an intrinsic_matrix, cam_K, K or camera_matrix"


@dataclass(frozen=True)
class Intrinsics:
    focal_px: float
    centre_px: tuple[float, float] | None = None  # the principal point, (x, y)
    size: tuple[int, int] | None = None  # (width, height) of the frames that it was calibrated for
    origin: str = field(default="the camera", compare=False)

    @classmethod
    def checked(
        cls, fx: Any, fy: Any, x: Any, y: Any, size: tuple[Any, Any] | None, origin: object
    ) -> "Intrinsics":
        fx, fy = checks.focal_px(float(fx)), checks.focal_px(float(fy))
        if abs(fy / fx - 1) > _SQUARE_ENOUGH:
            message = f"{origin} has fx {fx:g} and fy {fy:g}; pixels are taken to be square, with fx"
            warnings.warn(message, InputWarning, stacklevel=2)
        x, y = (checks.number("the centre", float(v), -4 * MAX_SIDE_PX, 4 * MAX_SIDE_PX) for v in (x, y))
        if size is not None:
            width, height = (checks.whole_number("a side", int(side), 1, 1 << 16) for side in size)
            size = width, height
        return cls(fx, (x, y), size, str(origin))

    def fitted(self, shape: tuple[int, ...], frame: object) -> "Intrinsics":
        """This camera scaled to frames of `shape` (height, width). `frame` names one in messages."""
        height, width = shape
        if self.size in (None, (width, height)):
            return self
        assert self.size is not None
        calibrated = f"{self.origin} is for {self.size[0]}×{self.size[1]}"
        scale = width / self.size[0]
        if abs(self.size[1] * scale - height) > 1:
            raise InputError(
                f"{frame} is {width}×{height} but {calibrated}; give this size's `camera`, or its `focal`"
            )
        warnings.warn(
            f"{calibrated}, so it is scaled to {width}×{height}; if the frames were cropped, give `focal`",
            InputWarning,
            stacklevel=2,
        )
        centre = self.centre_px and tuple((value + 0.5) * scale - 0.5 for value in self.centre_px)
        return replace(self, focal_px=self.focal_px * scale, centre_px=centre, size=(width, height))  # type: ignore[arg-type]


@dataclass(frozen=True)
class Calibration:
    """What a camera file holds: one camera or, as BOP's scene_camera.json may, one for each frame number."""

    cameras: Mapping[int | None, Intrinsics]
    depth_unit_m: float | None = None

    def of(self, name: str) -> Intrinsics:
        if None in self.cameras:
            return self.cameras[None]
        number = re.search(r"\d+$", name)
        if not number or int(number[0]) not in self.cameras:
            origin = next(iter(self.cameras.values())).origin
            raise InputError(
                f"{origin} has a camera for each frame number, but none for {name}; give `focal`"
            )
        return self.cameras[int(number[0])]


def _from_numbers(numbers: Any) -> tuple[float, float, float, float]:
    """fx, fy, x and y, from those four or from a 3×3 matrix, whose zeros show its order."""
    if isinstance(numbers, dict):
        numbers = numbers["data"]
    k = [float(number) for number in re.findall(r"[^\s,;\[\]]+", str(numbers).replace("'", ""))]
    if len(k) == 4:
        return k[0], k[1], k[2], k[3]
    if len(k) == 9 and k[6:] == [0, 0, 1]:
        return k[0], k[4], k[2], k[5]
    if len(k) == 9 and k[2::3] == [0, 0, 1]:
        return k[0], k[4], k[6], k[7]
    raise ValueError(f"{numbers} is neither fx fy ppx ppy nor a 3×3 camera matrix")


def parse_camera(document: Any, origin: object) -> Calibration:
    """Raises ValueError, TypeError or KeyError for a document that is in none of the forms."""
    if isinstance(document, str | list):
        return Calibration({None: Intrinsics.checked(*_from_numbers(document), None, origin)})
    if not isinstance(document, dict) or not document:
        raise ValueError("it is empty" if not document else "it holds no camera")
    keys = {str(key).strip().lower(): value for key, value in document.items()}
    if all(key.isdigit() for key in keys):
        frames = {int(key): parse_camera(value, origin) for key, value in keys.items()}
        units = {frame.depth_unit_m for frame in frames.values()}
        if len(units) > 1:
            raise ValueError("its frames have different depth units")
        cameras: dict[int | None, Intrinsics] = {n: frame.cameras[None] for n, frame in frames.items()}
        distinct = set(cameras.values())
        return Calibration({None: distinct.pop()} if len(distinct) == 1 else cameras, units.pop())
    if "intrinsic" in keys:
        return parse_camera(keys["intrinsic"], origin)
    if matrix_key := next((key for key in _MATRIX_KEYS if key in keys), None):
        numbers = _from_numbers(keys[matrix_key])
    elif "fx" in keys:
        fx, fy = keys["fx"], keys["fy"]
        x = keys["ppx" if "ppx" in keys else "cx"]
        y = keys["ppy" if "ppy" in keys else "cy"]
        numbers = fx, fy, x, y
    else:
        raise ValueError("it holds no camera")
    size = next(((keys[w], keys[h]) for w, h in _SIZE_KEYS if w in keys), None)
    unit_m = None
    # BOP's depth_scale is millimetres a count. Other tools use the word for metres a count, or its inverse.
    if "depth_scale" in keys and (matrix_key == "cam_k" or keys.keys() == _BOP_CAMERA_KEYS):
        unit_m = checks.length_m("BOP's depth_scale", f"{keys['depth_scale']}mm")
    elif "depth_scale" in keys:
        message = f"{origin}: depth_scale is not used, as tools differ on its meaning; give `depth_unit`"
        warnings.warn(message, InputWarning, stacklevel=2)
    return Calibration({None: Intrinsics.checked(*numbers, size, origin)}, unit_m)


def read_camera(path: Path) -> Calibration:
    try:
        content = path.read_bytes()
        if path.suffix.lower() == ".json":
            return parse_camera(json.loads(content), path)
        # `rostopic echo` writes a document for each message. YAML forbids tabs, which people type.
        return parse_camera(next(yaml.safe_load_all(content.expandtabs()), None), path)
    except OSError as error:
        raise InputError(f"{path} cannot be opened: {error.strerror}") from error
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError, yaml.YAMLError) as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else " ".join(str(error).split())
        raise InputError(f"{path} cannot be used as a camera ({reason[:300]}); {_FORMS}") from error
