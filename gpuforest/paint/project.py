"""The folder that painting is saved in: an ordinary dataset, with its own copy of each painted frame.

Every file is replaced whole, and in an order that leaves a dataset which `train` reads at any moment.
"""

import errno
import json
import os
import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from gpuforest.core.errors import InputError
from gpuforest.core.families import DEPTH, Families, in_order
from gpuforest.core.files import try_lock, write_atomically
from gpuforest.core.frame import Frame
from gpuforest.core.writer import Writer
from gpuforest.data.cameras.rectification import roll_degrees
from gpuforest.data.depth.units import MILLIMETRE, depth_in, unit_of
from gpuforest.data.layouts.description import FILE_NAME, PROJECT_MARKER, Description, Overrides
from gpuforest.data.layouts.folders import FrameFiles, find_frames
from gpuforest.data.sources import read_frame
from gpuforest.data.writing import DatasetWriter, camera_keys, class_keys, storable
from gpuforest.paint.masks import MaskSummary, Painting, pixels_by_class, read_painting
from gpuforest.paint.palette import PaintClass, as_painted
from gpuforest.paint.record import RECORD_NAME, read_record

MODEL_NAME = "model.gpuforest"

_MARKER_TEXT = b"This folder is a project of `gpuforest paint`, which changes its masks and classes.\n"
_KEPT_FRAMES = 32


def read_whole(files: FrameFiles, description: Description, check: bool = False) -> Frame:
    """A `storable` frame with all its images. `check` is that its numbers look like depth."""
    return storable(read_frame(files, description, images_of(files), check))


def images_of(files: FrameFiles) -> Families:
    return in_order([*[DEPTH] * bool(files.depth), *files.channels])


def is_project(folder: Path) -> bool:
    return (folder / PROJECT_MARKER).is_file()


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
        write_atomically(folder / PROJECT_MARKER, _MARKER_TEXT, durable=True)
    with (folder / PROJECT_MARKER).open("rb") as marker:
        if not try_lock(marker):
            raise InputError(f"{folder} is being painted by another run; use its page, or stop it first")
        yield Project(folder, os.fstat(marker.fileno()))


def _moved(files: FrameFiles, old: Path, new: Path) -> FrameFiles:
    depth, mask = (path and new / path.relative_to(old) for path in (files.depth, files.mask))
    channels = {name: new / path.relative_to(old) for name, path in files.channels.items()}
    return replace(files, depth=depth, mask=mask, channels=channels)


class Project:
    """Hold `editing` to change it. Its dictionaries are replaced whole, so that any thread may read them."""

    def __init__(self, folder: Path, marker: os.stat_result) -> None:
        self.folder = folder  # where it was last found
        self.key = f"{marker.st_ino}-{marker.st_mtime_ns}"  # by which a browser tells projects apart
        self.revision = 0  # goes up whenever what a model learns from changes
        self.record = read_record(folder)
        self.editing = threading.RLock()
        self._marker = marker
        self._locating = threading.Lock()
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
            name: self._summary(read_painting(files.mask), files.mask, 0)
            for name, files in self.files.items()
            if files.mask
        }

    def locate(self) -> Path:
        """Its folder, under any new name. Raises OSError if that has gone elsewhere, such as to the bin."""
        with self._locating:
            old = self.folder
            if not self._is_in(old):
                new = next(filter(self._is_in, old.resolve().parent.glob("*")), None)
                if new is None:
                    advice = "it has been moved or removed; put it back, or run the command on its new place"
                    raise OSError(errno.ENOENT, advice, str(old))
                self.files = {name: _moved(files, old, new) for name, files in self.files.items()}
                self.folder = new
            return self.folder

    def require_writable(self) -> None:
        if not os.access(self.locate(), os.W_OK):
            raise OSError(errno.EACCES, "it cannot be written to", str(self.folder))

    def _is_in(self, folder: Path) -> bool:
        with suppress(OSError):
            return os.path.samestat((folder / PROJECT_MARKER).stat(), self._marker)
        return False

    @property
    def _writer(self) -> DatasetWriter:
        return DatasetWriter(self.locate(), partial(write_atomically, durable=True))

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

    def adopted(self, frame: Frame) -> Frame:
        """A frame whose source says nothing of its camera is taken to be from the project's, if that fits."""
        usual = None if frame.camera else self._usual_frame()
        return replace(frame, camera=usual.camera) if usual and usual.shape == frame.shape else frame

    def _usual_frame(self) -> Frame | None:
        """One with the camera that `dataset.json` gives for all frames that it does not list by name."""
        listed = self._description.frame_cameras.keys() | self._description.frame_focal_px.keys()
        for name in sorted(self.files.keys() - listed):
            with suppress(InputError, OSError):
                return self.frame(name)
        return None

    def holds(self, name: str, frame: Frame, may_correct_camera: bool) -> bool:
        """Whether the named frame is this one. Raises InputError if it had another unit or focal length."""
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
        if then != now and own.camera and not may_correct_camera:
            change = f"a focal length of {then}, but now has {now}; give the same `focal`, or set that"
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
        self.locate()
        return read_whole(self.files[name], self._description)

    def painting(self, name: str, shape: tuple[int, ...]) -> Painting:
        """The mask as its file has it now, so that what an image editor saved is not painted over."""
        self.locate()
        path = self.files[name].mask if name in self.files else None
        if path is None or not path.exists():
            return Painting.blank(shape)
        painting = read_painting(path)
        if painting.values.shape != shape:
            raise InputError(f"{path} is not the size of its frame; correct it or remove it")
        return painting

    def _summary(self, painting: Painting, origin: object, revision: int) -> MaskSummary:
        pixels = pixels_by_class(painting.values)
        if unknown := pixels.keys() - {each.value for each in self.classes}:
            raise InputError(f"{origin} holds {min(unknown)}, which is no class in {FILE_NAME}; add it there")
        return MaskSummary(pixels, pixels_by_class(painting.own), revision)

    def save(self, name: str, frame: Frame, painting: Painting) -> None:
        """Saves a mask, and its frame if that is new to the project. Both are on the disk when it returns."""
        self.locate()
        files = self.files.get(name) or self._write_frame(name, frame)
        summary = self._summary(painting, files.mask or f"the mask of {name}", self.revision + 1)
        path = self._writer.write_mask(files, painting.values, comment=painting.comment)
        self.files = self.files | {name: replace(files, mask=path)}
        self.masks = self.masks | {name: summary}
        self.revision += 1

    def _write_frame(self, name: str, frame: Frame) -> FrameFiles:
        """The first frame sets the unit, the camera and the turn. One that differs is listed by name."""
        if self.files or frame.depth is None:
            self.describe_frame(name, frame)
        else:
            self._describe(camera_keys(frame))
        return self._writer.write_frame(name, frame, self._description.depth_unit_m or MILLIMETRE)

    def describe_frame(self, name: str, frame: Frame) -> None:
        """Sees that the named frame will be read with this one's camera and turn."""
        like = self.frame(name) if name in self.files else self._usual_frame()
        described = self._description
        changes: dict[str, Any] = {}
        if frame.depth is not None and not (like and like.camera == frame.camera):
            cameras = described.frame_cameras | {name: frame.camera}
            changes["frame_cameras"] = {key: each and vars(each) for key, each in cameras.items()}
        is_turn_news = frame.gravity is not None or name not in self.files
        if is_turn_news and roll_degrees(frame.gravity) != roll_degrees(described.gravity_of(name)):
            turned = described.frame_gravity | {name: frame.gravity}
            changes["frame_rotate"] = {key: roll_degrees(each) for key, each in turned.items()}
        if changes:
            with self.editing:
                self._describe(changes)
                self.frame.cache_clear()
                self.revision += name in self.files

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

    def save_features(self, families: Families) -> None:
        self.remember(features=families)
        self.revision += 1

    def remember(self, **changes: Any) -> None:
        """Changes some fields of its record."""
        record = self.record.model_copy(update=changes)
        if record != self.record:
            write_atomically(self.locate() / RECORD_NAME, json.dumps(vars(record)).encode(), durable=True)
            self.record = record

    def remember_classes(self, field: str, values: Mapping[str, int], fresh: Collection[int]) -> None:
        """Adds to the record's `added` or `imported`. Nothing else may now stand for the `fresh` values."""
        kept = {
            each: {
                key: None if value in fresh else value for key, value in getattr(self.record, each).items()
            }
            for each in ("added", "imported")
        }
        self.remember(**kept | {field: kept[field] | dict(values)})

    def _describe(self, changes: dict[str, Any]) -> None:
        """Changes some keys of `dataset.json`, and keeps any others that the user has put there."""
        self._writer.describe(json.loads((self.locate() / FILE_NAME).read_bytes()) | changes)
        self._description = self._read_description()
