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
from gpuforest.core.families import DEPTH, in_order
from gpuforest.core.files import try_lock, write_atomically
from gpuforest.core.frame import Frame
from gpuforest.core.limits import NO_LABEL
from gpuforest.core.writer import Writer
from gpuforest.data.depth.units import MILLIMETRE, depth_in, unit_of
from gpuforest.data.formats.images import open_image
from gpuforest.data.layouts.description import FILE_NAME, Description, Overrides
from gpuforest.data.layouts.folders import FrameFiles, find_frames
from gpuforest.data.sources import read_frame
from gpuforest.data.writing import DatasetWriter, camera_keys, class_keys, storable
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


def read_whole(files: FrameFiles, description: Description, check: bool = False) -> Frame:
    """A `storable` frame with all its images. `check` is that its numbers look like depth."""
    families = in_order([*[DEPTH] * bool(files.depth), *files.channels])
    return storable(read_frame(files, description, families, check))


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
        self._writer = DatasetWriter(
            folder, lambda path, content: write_atomically(path, content, durable=True)
        )
        if not (folder / FILE_NAME).exists():
            self._writer.describe({})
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

    def check_can_hold(self, frame: Frame) -> None:
        if any((files.depth is None) != (frame.depth is None) for files in self.files.values()):
            raise InputError(f"frames with and without depth cannot share {self.folder}; give a new folder")

    def holds(self, name: str, frame: Frame) -> bool:
        """Whether the named frame is this one. Raises InputError if it was read in another way before."""
        own = self.frame(name)
        if own.shape != frame.shape or (own.depth is None) != (frame.depth is None):
            return False
        if frame.depth is None:
            return np.array_equal(next(iter(own.images.values())), next(iter(frame.images.values())))
        # A change of unit may have moved a reading by a millimetre.
        is_as_far = np.allclose(depth_in(own), depth_in(frame), 0, 1)
        if not (is_as_far or np.array_equal(own.depth, frame.depth)):
            return False
        then, now = (f"{each.camera.fx if each.camera else 'unknown'}" for each in (own, frame))
        if then != now:
            change = f"a focal length of {then}, but now has {now}; give the same `focal`, or set focal_px"
        elif not is_as_far:
            then, now = (f"{unit_of(each) * 1000:g}mm" for each in (own, frame))
            change = f"a unit of {then}, but now has {now}; give the same `depth_unit`, or set that"
        else:
            return True
        raise InputError(f"{name} was painted with {change} in {self.folder / FILE_NAME}")

    def _read_description(self) -> Description:
        """From its own file alone, whatever lists of classes lie in the folders around."""
        return Overrides(descriptor=self.folder / FILE_NAME).describe(None)

    def _read_frame(self, name: str) -> Frame:
        return read_whole(self.files[name], self._description)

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

    def save(self, name: str, frame: Frame, painting: Painting) -> None:
        """Saves a mask, and its frame if that is new to the project. Both are on the disk when it returns."""
        files = self.files.get(name) or self._write_frame(name, frame)
        summary = self._summary(painting, files.mask or f"the mask of {name}", self.revision + 1)
        comment = _ACCEPTED if painting.is_accepted and summary.pixels else None
        path = self._writer.write_mask(files, painting.values, comment=comment)
        self.files = self.files | {name: replace(files, mask=path)}
        self.masks = self.masks | {name: summary}
        self.revision += 1

    def _write_frame(self, name: str, frame: Frame) -> FrameFiles:
        """The first frame sets the unit and the focal length. One from another camera is listed by name."""
        if frame.depth is not None and not self.files:
            self._describe(camera_keys(frame, with_centre=False))  # later frames may be of other sizes
        elif frame.camera:
            described = self._description.camera_of(name, frame.shape, name)
            if not described or described.fx != frame.camera.fx:
                self._describe({"frame_focal_px": self._description.frame_focal_px | {name: frame.camera.fx}})
        return self._writer.write_frame(name, frame, self._description.depth_unit_m or MILLIMETRE)

    def save_classes(self, classes: Sequence[PaintClass], mirror_pairs: Sequence[Sequence[str]] = ()) -> None:
        """With no `mirror_pairs`, it keeps its own as far as their classes remain."""
        new_names = {each.value: each.name for each in classes}
        renamed = {each.name: new_names[each.value] for each in self.classes if each.value in new_names}
        kept = [
            [renamed[name] for name in pair]
            for pair in self._description.mirror_pairs
            if renamed.keys() >= {*pair}
        ]
        self._describe(class_keys(classes, mirror_pairs or kept))
        self.classes = as_painted(self._description.classes, self.folder / FILE_NAME)

    def _describe(self, changes: dict[str, Any]) -> None:
        """Changes some keys of `dataset.json`, and keeps any others that the user has put there."""
        self._writer.describe(json.loads((self.folder / FILE_NAME).read_bytes()) | changes)
        self._description = self._read_description()
