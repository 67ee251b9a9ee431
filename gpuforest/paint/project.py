"""The folder that painting is saved in: an ordinary dataset, with its own copy of each painted frame.

Every file is replaced whole, and in an order that leaves a dataset which `train` reads at any moment.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from gpuforest.core.arrays import Array
from gpuforest.core.errors import InputError
from gpuforest.core.files import try_lock, write_atomically
from gpuforest.core.limits import NO_LABEL
from gpuforest.core.writer import Writer
from gpuforest.data.depth.units import MILLIMETRE, to_units
from gpuforest.data.images import open_image
from gpuforest.data.layouts.description import FILE_NAME, Description, Overrides
from gpuforest.data.layouts.folders import FrameFiles, find_frames
from gpuforest.models.labelling.pictures import encode_png
from gpuforest.paint.frames import PaintFrame
from gpuforest.paint.palette import PaintClass, as_painted

MARKER = ".gpuforest-paint"
MODEL_NAME = "model.gpuforest"

_MARKER_TEXT = b"This folder is a project of `gpuforest paint`, which changes its masks and classes.\n"
_ACCEPTED = "Some of these labels are a model's prediction."
_KEPT_FRAMES = 32


@dataclass(frozen=True, eq=False)
class Painting:
    """One frame's mask."""

    values: Array  # (H, W) uint8 class values, with NO_LABEL where nothing is painted
    is_accepted: bool = False  # it began as a model's prediction, so it cannot score a model

    @classmethod
    def blank(cls, shape: tuple[int, ...]) -> "Painting":
        return cls(np.full(shape, NO_LABEL, np.uint8))


@dataclass(frozen=True)
class MaskSummary:
    pixels: dict[int, int]  # by class value
    is_accepted: bool
    revision: int  # the project's, when the mask last changed


def is_project(folder: Path) -> bool:
    return (folder / MARKER).is_file()


def check_place(folder: Path, source: Path | None) -> None:
    """Raises InputError unless `folder` is a project or may become one, and `source` would stay as it is."""
    Writer().check_folder(folder)
    if source is not None and not (is_project(folder) and source.samefile(folder)):
        if folder.resolve().is_relative_to(source.resolve()):
            raise InputError(f"{folder} is within {source}, which is never changed; give a folder beside it")
        if source.resolve().is_relative_to(folder.resolve()):
            raise InputError(f"{source} is within {folder}; give the project a folder of its own")
    if not is_project(folder) and any(entry.name[0] != "." for entry in folder.glob("*")):
        raise InputError(
            f"{folder} holds files and is no painting project, so it is left as it is; give a new folder. "
            "To paint a dataset, give it as the source"
        )


@contextmanager
def open_project(folder: Path) -> Iterator["Project"]:
    """The project in a folder that `check_place` allows. No other run can open it meanwhile."""
    if not is_project(folder):
        write_atomically(folder / MARKER, _MARKER_TEXT, durable=True)
    with (folder / MARKER).open("rb") as marker:
        if not try_lock(marker):
            raise InputError(f"{folder} is being painted by another run; use its page, or stop it first")
        yield Project(folder)


class Project:
    """One thread at a time may change it. Its dictionaries are replaced whole, so that any may read them."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        marker = (folder / MARKER).stat()
        self.key = f"{marker.st_ino}-{marker.st_mtime_ns}"  # by which a browser tells projects apart
        self.revision = 0  # goes up whenever a mask changes
        if not (folder / FILE_NAME).exists():
            write_atomically(folder / FILE_NAME, b"{}\n", durable=True)
        self._description = self._read_description()
        self.classes = as_painted(self._description.classes, folder / FILE_NAME)
        has_frames = any(path.name[0] != "." for path in folder.rglob("*.png"))
        found = find_frames(folder) if has_frames else []
        # Colour alone is what remains of a frame whose saving was cut short.
        self.files = {files.name: files for files in found if files.depth or files.mask}
        self.frame = lru_cache(_KEPT_FRAMES)(self._read_frame)
        self.masks = {
            name: self._summary(self._read_mask(files.mask), files.mask, 0)
            for name, files in self.files.items()
            if files.mask
        }

    @property
    def painted(self) -> dict[str, MaskSummary]:
        return {name: summary for name, summary in self.masks.items() if summary.pixels}

    @property
    def class_pixels(self) -> dict[int, int]:
        masks = self.masks.values()
        return {each.value: sum(mask.pixels.get(each.value, 0) for mask in masks) for each in self.classes}

    def check_can_hold(self, frame: PaintFrame) -> None:
        if any((files.depth is None) != (frame.counts is None) for files in self.files.values()):
            raise InputError(f"frames with and without depth cannot share {self.folder}; give a new folder")

    def holds(self, name: str, frame: PaintFrame) -> bool:
        """Whether the named frame is this one. Raises InputError if it was read in another way before."""
        own = self.frame(name)
        if not own.is_same(frame):
            return False
        if own.known_focal_px != frame.known_focal_px:
            then, now = (f"{each.known_focal_px or 'unknown'}" for each in (own, frame))
            change = f"a focal length of {then}, but now has {now}; give the same `focal`, or set focal_px"
        elif not np.allclose(own.depth, frame.depth, 0, 1):
            then, now = (f"{each.unit_m * 1000:g}mm" for each in (own, frame))
            change = f"a unit of {then}, but now has {now}; give the same `depth_unit`, or set that"
        else:
            return True
        raise InputError(f"{name} was painted with {change} in {self.folder / FILE_NAME}")

    def _read_description(self) -> Description:
        """From its own file alone, whatever lists of classes lie in the folders around."""
        return Overrides(descriptor=self.folder / FILE_NAME).describe(None)

    def _read_frame(self, name: str) -> PaintFrame:
        return PaintFrame.read(self.files[name], self._description)

    def painting(self, name: str, shape: tuple[int, ...]) -> Painting:
        """The mask as its file has it now, so that what an image editor saved is not painted over."""
        path = self.files[name].mask if name in self.files else None
        if path is None or not path.exists():
            return Painting.blank(shape)
        painting = self._read_mask(path)
        if painting.values.shape != shape:
            raise InputError(f"{path} is not the size of its frame; correct it or remove it")
        return painting

    def _read_mask(self, path: Path) -> Painting:
        with open_image(path) as image:
            if image.format != "PNG" or image.mode not in ("L", "P"):
                raise InputError(
                    f"{path} is not a grey or palette PNG, as a project's masks are; save it as one, or give "
                    "this folder as the source of a new project"
                )
            return Painting(np.asarray(image), image.info.get("Comment") == _ACCEPTED)

    def _summary(self, painting: Painting, origin: object, revision: int) -> MaskSummary:
        counts = np.bincount(painting.values.ravel(), minlength=NO_LABEL)[:NO_LABEL]
        pixels = {int(value): int(counts[value]) for value in np.flatnonzero(counts)}
        if unknown := pixels.keys() - {each.value for each in self.classes}:
            raise InputError(f"{origin} holds {min(unknown)}, which is no class in {FILE_NAME}; add it there")
        return MaskSummary(pixels, painting.is_accepted, revision)

    def save(self, name: str, frame: PaintFrame, painting: Painting) -> None:
        """Saves a mask, and its frame if that is new to the project. Both are on the disk when it returns."""
        files = self.files.get(name) or self._write_frame(name, frame)
        path = files.mask or self.folder / f"{name}_label.png"
        summary = self._summary(painting, path, self.revision + 1)
        comment = _ACCEPTED if painting.is_accepted and summary.pixels else None
        write_atomically(path, encode_png(painting.values, comment=comment), durable=True)
        self.files = self.files | {name: replace(files, mask=path)}
        self.masks = self.masks | {name: summary}
        self.revision += 1

    def _write_frame(self, name: str, frame: PaintFrame) -> FrameFiles:
        images = {}
        if frame.counts is not None:
            self._describe_camera(name, frame)
            unit_m = self._description.depth_unit_m or MILLIMETRE
            images["depth"] = to_units(frame.counts, frame.unit_m, unit_m, name)
        for channel, image in frame.channels.items():
            images[channel] = image[..., 0] if image.shape[2] == 1 else image
        paths = {role: self.folder / f"{name}_{role}.png" for role in images}
        for role in reversed(
            images
        ):  # the depth is last, since it is what makes the frame one of the dataset
            write_atomically(paths[role], encode_png(images[role]), durable=True)
        return FrameFiles(name, paths.pop("depth", None), None, paths)

    def _describe_camera(self, name: str, frame: PaintFrame) -> None:
        """The first frame sets the unit and the focal length. One from another camera is listed by name."""
        described = self._description.camera_of(name, frame.shape, name)
        if not self.files:
            self._describe(depth_unit=f"{frame.unit_m * 1000:g}mm", focal_px=frame.known_focal_px)
        elif frame.known_focal_px and frame.known_focal_px != (described and described.fx):
            self._describe(frame_focal_px=self._description.frame_focal_px | {name: frame.known_focal_px})

    def save_classes(self, classes: Sequence[PaintClass], **other_keys: Any) -> None:
        entries = [{"name": each.name, "value": each.value, "colour": each.colour} for each in classes]
        names = {each.name for each in classes}
        new_names = {each.value: each.name for each in classes}
        renamed = {each.name: new_names.get(each.value) for each in self.classes}
        pairs = [[renamed.get(name) for name in pair] for pair in self._description.mirror_pairs]
        kept_pairs = [pair for pair in pairs if names.issuperset(pair)]
        self._describe(**{"classes": entries, "mirror_pairs": kept_pairs} | other_keys)
        self.classes = as_painted(self._description.classes, self.folder / FILE_NAME)

    def _describe(self, **changes: Any) -> None:
        """Changes some keys of `dataset.json`, and keeps any others that the user has put there."""
        path = self.folder / FILE_NAME
        document = {key: value for key, value in (json.loads(path.read_bytes()) | changes).items() if value}
        write_atomically(path, (json.dumps(document, indent=1, ensure_ascii=False) + "\n").encode(), True)
        self._description = self._read_description()
