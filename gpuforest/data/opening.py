"""Opening a folder or a frame store as a dataset, and listing the files that this reads."""

import os
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from gpuforest.core.errors import InputError, InputWarning
from gpuforest.data.dataset import Dataset, Ignore, as_ignored
from gpuforest.data.layouts import class_lists
from gpuforest.data.layouts.description import FILE_NAME, Description, Overrides
from gpuforest.data.layouts.folders import SIMULATED_STORE, FrameFiles, find_depth, find_one
from gpuforest.data.layouts.labelled import find_labelled_frames
from gpuforest.data.layouts.unpaired import no_masks
from gpuforest.data.masks.classes import Declared
from gpuforest.data.sources import file_sources, stored_sources
from gpuforest.data.store.file import is_store, open_store

_DESCRIPTIONS = FILE_NAME, class_lists.LABELMAP_NAME, *class_lists.FILE_NAMES


def store_at(path: Path) -> Path | None:
    """The frame store that a path is, or that a simulated folder holds."""
    file = path / SIMULATED_STORE
    return file if file.is_file() else path if path.is_file() and is_store(path) else None


def dataset_of(
    folder: Path, frames: Sequence[FrameFiles], description: Description, ignore: Ignore, check: bool = True
) -> Dataset:
    """A dataset of those of a folder's frames that have a mask. `check` is that they look like depth."""
    sources = file_sources([files for files in frames if files.mask], description, check)
    return Dataset(str(folder), sources, description, description.ignore + as_ignored(ignore))


def stored_dataset(path: Path, overrides: Overrides, ignore: Ignore = None) -> Dataset:
    """The frames of a store, without any altered copies that training added."""
    store = open_store(path)
    given = overrides.describe(None)
    assert store is not None
    declared = tuple(Declared(member.name, member.value, member.colour) for member in store.classes)
    description = replace(given, classes=declared, mirror_pairs=store.classes.mirror_pairs)
    description = replace(description, depth_unit_m=given.depth_unit_m or store.resolution_m)
    sources = stored_sources(store, path, description)
    is_simulated = path.name == SIMULATED_STORE
    is_as_stored = is_simulated and given == Description() and not as_ignored(ignore)
    description = replace(description, names_from=None if is_simulated else str(path))
    origin = str(path.parent if is_simulated else path)
    return Dataset(origin, sources, description, as_ignored(ignore), store if is_as_stored else None)


def open_dataset(
    path: str | os.PathLike[str],
    focal: float | None = None,
    *,
    depth_unit: str | float | None = None,
    ignore: Ignore = None,
    camera: str | os.PathLike[str] | None = None,
    depth_encoding: str | None = None,
    descriptor: str | os.PathLike[str] | None = None,
    depth_files: str | None = None,
    mask_files: str | None = None,
    no_reading: float | None = None,
    depth_array: str | None = None,
    mask_array: str | None = None,
    mask_values: str | None = None,
    rotate: float | None = None,
) -> Dataset:
    """The frames with masks in a folder and below it. What is given here overrides `dataset.json`.

    Args:
        path: The folder, or a frame store.
        focal: The focal length in pixels.
        depth_unit: What one stored count measures, such as "0.25mm".
        ignore: Mask values, class names or colours to leave out.
        camera: A camera file, such as those of OpenCV, Open3D, BOP, RealSense and ROS.
        depth_encoding: "sun-rgbd", "kinect-player", "nyu-hand" or "swapped"; or "plain" to be trusted.
        descriptor: The name of a public set, or a file, to read in place of `dataset.json`.
        depth_files: A pattern below the folder, such as "scans/*_d.png", for a layout that is not found.
        mask_files: The masks' pattern. Files pair where the stars stand for the same text.
        no_reading: A stored value that stands for no reading, such as ICVL's 32001.
        depth_array: The name of the depth in files that hold several arrays, channels or fields.
        mask_array: The name of the mask in such files. With no mask files, it is read from the depth's.
        mask_values: "objects" if masks number objects, which become one class; "colours" if
            their palettes differ; or "classes" to be trusted.
        rotate: The degrees anticlockwise that make the frames upright. By default a quarter turn is worked
            out for each recording.
    """
    folder = Path(path)
    patterns = depth_files, mask_files
    overrides = Overrides(
        focal, depth_unit, camera, depth_encoding, descriptor, *patterns, no_reading, depth_array, mask_array
    )
    overrides = replace(overrides, rotate=rotate)
    overrides = replace(overrides, mask_values=mask_values)
    if store := store_at(folder):
        return stored_dataset(store, overrides, ignore)
    frames, description = find_labelled_frames(folder, overrides.describe(folder), as_ignored(ignore))
    dataset = dataset_of(folder, frames, description, ignore)
    if not dataset.sources:
        raise no_masks(folder, frames)
    if n_unpaired := len(frames) - len(dataset):
        kind = "depth frame" if frames[0].depth else "picture"
        message = f"{folder}: skipping {n_unpaired:,} {kind}(s) with no mask"
        warnings.warn(message, InputWarning, stacklevel=2)
    return dataset


def files_read(source: str | os.PathLike[str], masks: bool = False, **reading: Any) -> Iterator[Path]:
    """A source's frames, their `masks` if wanted, and the files that describe them, for no output to replace.

    `reading` holds the options of `open_dataset`. No folder is listed until the result is iterated over.
    """
    path = Path("/dev/stdin" if source == "-" else source)
    yield path
    yield from (Path(reading[name]) for name in ("camera", "descriptor") if reading.get(name))
    if source == "-" or not (path.is_file() or path.is_dir()):  # looking into a pipe would take its bytes
        return
    folder = path.resolve() if path.is_dir() else path.resolve().parent
    for name in _DESCRIPTIONS:
        above = (place / name for place in (folder, *folder.parents[:2]))
        yield from filter(class_lists.may_be_list, (*above, *folder.glob(f"*/{name}")))
    ignore = as_ignored(reading.pop("ignore", None))
    try:
        described = Overrides(**reading).describe(folder)
        cameras = described.calibration.cameras.values() if described.calibration else ()
        yield from {Path(camera.origin) for camera in cameras}
        if not path.is_dir():
            frames = [find_one(path)]
        elif masks:
            frames = find_labelled_frames(path, described, ignore)[0]
        else:
            frames = find_depth(path, described.depth_files)
    except InputError:  # a recording or a frame store, which is all that its folder holds
        yield from path.iterdir() if path.is_dir() else ()
        return
    for frame in frames:
        yield from filter(None, (frame.depth, frame.mask, *frame.channels.values(), *frame.others))
