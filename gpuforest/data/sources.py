"""How each of a dataset's frames is read: from its files, from a store, or mirrored."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from gpuforest.core.arrays import Array
from gpuforest.data.channels import ChannelSource, read_channel
from gpuforest.data.depth.checks import CHECK_EVERY
from gpuforest.data.frames import Source, Stored
from gpuforest.data.layouts.description import Description
from gpuforest.data.layouts.folders import SIMULATED_STORE, FrameFiles
from gpuforest.data.masks.stored import read_mask
from gpuforest.data.store.file import is_store
from gpuforest.data.store.frames import FrameStore


def _read_files(files: FrameFiles, description: Description, check: bool) -> Stored:
    assert files.mask is not None
    depth = description.read_depth(files.depth, check) if files.depth else None
    if files.annotation:
        shape = (read_channel(files.origin) if depth is None else depth).shape[:2]
        return depth, files.annotation.mask(shape), []
    can_snap = any(entry.colour for entry in description.classes)
    return depth, *read_mask(files.mask, can_snap, description.mask_array)


def file_sources(frames: Sequence[FrameFiles], description: Description, check: bool) -> tuple[Source, ...]:
    """For frames that have masks. With `check`, some of them are checked for looking like depth."""
    sources = []
    for number, files in enumerate(frames):
        camera = description.camera_for(files)
        channels = {
            name: ChannelSource(str(path), partial(read_channel, path))
            for name, path in files.channels.items()
        }
        source = Source(
            files.name,
            str(files.origin),
            str(files.mask),
            camera.focal_px if camera else None,
            partial(_read_files, files, description, check and number % CHECK_EVERY == 0),
            camera,
            is_file=True,
            channels=channels,
            has_depth=bool(files.depth),
            unit_m=description.unit_for(files),
            other_files=tuple(map(str, files.others)),
        )
        sources.append(source)
    return tuple(sources)


def store_at(path: Path) -> Path | None:
    """The frame store that a path is, or that a simulated folder holds."""
    file = path / SIMULATED_STORE
    return file if file.is_file() else path if path.is_file() and is_store(path) else None


def stored_sources(store: FrameStore, path: Path, given: Description) -> tuple[Source, ...]:
    """A store keeps no names, so its frames are numbered."""
    sources = []
    for number, i in enumerate(np.flatnonzero(store.is_original).tolist()):
        name = f"{number:06d}"
        origin = f"{path}[{number}]"
        camera = given.camera_of(name)
        focal_px = camera.focal_px if camera else float(store.focal_px[i])
        sources.append(Source(name, origin, origin, focal_px, partial(store.whole_frame, i)))
    return tuple(sources)


def _read_mirrored(read: Callable[[], Stored]) -> Stored:
    depth, mask, palette = read()
    return None if depth is None else depth[:, ::-1], mask[:, ::-1], palette


def _read_mirrored_image(read: Callable[[], Array]) -> Array:
    return read()[:, ::-1]


def mirrored_source(source: Source) -> Source:
    channels = {
        name: replace(each, read=partial(_read_mirrored_image, each.read))
        for name, each in source.channels.items()
    }
    return replace(source, read=partial(_read_mirrored, source.read), channels=channels)
