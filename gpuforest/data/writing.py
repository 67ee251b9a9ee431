"""Writing frames, masks and `dataset.json` as a folder that `open_dataset` reads."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpuforest.core.arrays import Array
from gpuforest.core.camera import Camera
from gpuforest.core.families import COLOUR, DEPTH
from gpuforest.core.frame import Frame
from gpuforest.data.cameras.rectification import roll_degrees
from gpuforest.data.channels import as_channel
from gpuforest.data.depth.units import MILLIMETRE, depth_in, to_units, unit_of
from gpuforest.data.formats.images import encode_png
from gpuforest.data.layouts.description import FILE_NAME
from gpuforest.data.layouts.folders import FrameFiles
from gpuforest.data.levels import for_png

_MASK = "label"


def storable(frame: Frame) -> Frame:
    """The frame as PNG files can hold it: uint16 depth with a unit in metres, and images of that size.

    16-bit counts are kept as they are, since a finer unit than the millimetre may be wanted later. An image
    of another size is not aligned with the depth, and so is left out.
    """
    shape = frame.shape
    images = {}
    for name, image in frame.images.items():
        if image.shape[:2] == shape:
            picture = for_png(image) if name == COLOUR else image
            images[name] = as_channel(name, picture, shape, f"the {name} image")
    if frame.depth is None:
        return frame.with_images(images)
    is_16_bit = frame.depth.dtype.kind == "u" and frame.depth.dtype.itemsize == 2
    unit_m = unit_of(frame) if is_16_bit else MILLIMETRE
    return frame.with_images(images, depth=depth_in(frame, unit_m), depth_unit=unit_m)


def class_keys(classes: Iterable[Any], mirror_pairs: Iterable[Iterable[str]]) -> dict[str, Any]:
    """The keys of `dataset.json` for classes that each have a name, a value and a colour."""
    entries = [{"name": each.name, "value": each.value, "colour": each.colour} for each in classes]
    return {"classes": entries, "mirror_pairs": [*map(list, mirror_pairs)]}


def camera_keys(frame: Frame) -> dict[str, Any]:
    """The keys of `dataset.json` for a frame's unit, camera and turn."""
    camera = frame.camera
    keys: dict[str, Any] = {"depth_unit": f"{unit_of(frame) * 1000:.10g}mm", "focal_px": camera and camera.fx}
    if camera and camera != Camera(camera.width, camera.height, camera.fx):
        keys |= {"focal_px": None, "camera": {name: n for name, n in vars(camera).items() if n != ()}}
    return keys | {"rotate": None if frame.gravity is None else roll_degrees(frame.gravity)}


@dataclass(frozen=True)
class DatasetWriter:
    """It knows the files' names and contents. Whether one may be replaced is for `write` to say."""

    folder: Path
    write: Callable[[Path, bytes], None]
    in_folders: bool = False  # depth/X.png, and not X_depth.png
    compression: int = 1  # zlib's level

    def path(self, name: str, role: str) -> Path:
        return self.folder / role / f"{name}.png" if self.in_folders else self.folder / f"{name}_{role}.png"

    def encode(self, name: str, frame: Frame, unit_m: float) -> dict[Path, bytes]:
        """A `storable` frame's files. The depth is last, since it is what adds the frame to the dataset."""
        images = {
            role: image[..., 0] if image.shape[2] == 1 else image for role, image in frame.images.items()
        }
        if frame.depth is not None:
            images[DEPTH] = to_units(frame.depth, unit_of(frame), unit_m, name)
        return {
            self.path(name, role): encode_png(image, compression=self.compression)
            for role, image in images.items()
        }

    def write_frame(self, name: str, frame: Frame, unit_m: float = MILLIMETRE) -> FrameFiles:
        for path, content in self.encode(name, frame, unit_m).items():
            self.write(path, content)
        depth = None if frame.depth is None else self.path(name, DEPTH)
        return FrameFiles(name, depth, None, {role: self.path(name, role) for role in frame.images})

    def write_mask(
        self, files: FrameFiles, values: Array, palette: Array | None = None, comment: str | None = None
    ) -> Path:
        """(H, W) uint8 class values, in the place of any mask that the frame has."""
        path = files.mask or self.path(files.name, _MASK)
        self.write(path, encode_png(values, palette, comment, self.compression))
        return path

    def describe(self, keys: dict[str, Any]) -> None:
        """Writes `dataset.json`, with those of the keys that have a value."""
        document = {key: value for key, value in keys.items() if value or value == 0}
        self.write(
            self.folder / FILE_NAME, (json.dumps(document, indent=1, ensure_ascii=False) + "\n").encode()
        )
