"""The frames in depth files: one file, a folder of them, a stack in one array, or a frame store."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from gpuforest.core.errors import InputError
from gpuforest.core.families import DEPTH_ONLY, Families, channels_of, needs_depth
from gpuforest.core.frame import Frame
from gpuforest.data.channels import PICTURE
from gpuforest.data.depth.checks import CHECK_EVERY, UnitWatch
from gpuforest.data.depth.units import depth_component
from gpuforest.data.formats import STACK_EXTENSIONS, UNREAD_EXTENSIONS, open_numbers, refuse_if_unread
from gpuforest.data.formats.images import check_size
from gpuforest.data.formats.readers import wanted_depth
from gpuforest.data.layouts.description import Description, Overrides
from gpuforest.data.layouts.folders import (
    FRAME_EXTENSIONS,
    FrameFiles,
    find_depth,
    find_one,
    frame_name,
    numbered_name,
)
from gpuforest.data.opening import store_at, stored_dataset
from gpuforest.data.sources import read_frame
from gpuforest.streams.sources.base import (
    Describer,
    Frames,
    FrameSource,
    Kind,
    Name,
    Options,
    watch_unit,
)
from gpuforest.streams.sources.beside import paired


def _files(origin: Path, frames: Sequence[FrameFiles], description: Description) -> FrameSource:
    def read_all(every: int, families: Families) -> Frames:
        watch = UnitWatch()
        for i, files in enumerate(frames[::every]):
            yield watch_unit(watch, read_frame(files, description, families, check=i % CHECK_EVERY == 0))

    def read(every: int, families: Families) -> Frames:
        """Two streams that pair by time need not begin or end together. A missing name is a slip."""
        timed = {name for files in frames if files.time_s is not None for name in files.channels}
        names = [name for name in channels_of(families) if name in timed]
        return paired(read_all(every, families), names, str(origin))

    names = [files.name for files in frames]
    families = DEPTH_ONLY if description.is_of_depth else frames[0].families
    return FrameSource(str(origin), partial(read, 1), names=names, skipping_reader=read, families=families)


def _stack(path: Path, shape: tuple[int, ...], description: Description) -> FrameSource:
    if len(shape) < 3 or shape[3:] not in ((), (1,), (3,), (4,)) or shape[0] == 0:
        raise InputError(f"{path} has shape {shape}; give (height, width) or (frames, height, width)")
    check_size(shape[1:3], path)
    names = [numbered_name(frame_name(path), number) for number in range(shape[0])]

    def read_pictures(family: str) -> Frames:
        with open_numbers(path, PICTURE) as numbers:
            # What would be a few frames of depth may be one picture's channels.
            for i, name in enumerate([frame_name(path)] if numbers.is_one_frame else names):
                picture = numbers.take(... if numbers.is_one_frame else i)
                yield Frame(name=name, origin=f"frame {i} of {path}").with_images({family: picture})

    def read(families: Families) -> Frames:
        if not needs_depth(families):
            yield from read_pictures(channels_of(families)[0])
            return
        describe = Describer(description)
        with open_numbers(path, wanted_depth(description.depth_array)) as numbers:
            for i, name in enumerate(names):
                origin = f"frame {i} of {path}"
                stored = numbers.take(i)
                depth = stored if stored.ndim == 2 else depth_component(stored, origin)
                yield describe(Frame(depth, name=name, origin=origin))

    return FrameSource(str(path), read, names=names)


def _open_file(name: Name, overrides: Overrides, _: Options) -> FrameSource:
    path = Path(name)
    refuse_if_unread(path)
    description = overrides.describe(path.parent)
    if path.suffix.lower() in STACK_EXTENSIONS:
        with open_numbers(path, wanted_depth(description.depth_array)) as numbers:
            if not numbers.is_one_frame:
                return _stack(path, numbers.shape, description)
    return _files(path, [find_one(path)], description)


def _open_folder(name: Name, overrides: Overrides, _: Options) -> FrameSource:
    path = Path(name)
    description = overrides.describe(path)
    return _files(path, find_depth(path, description.depth_files), description)


def _open_store(name: Name, overrides: Overrides, _: Options) -> FrameSource:
    path = store_at(Path(name))
    assert path is not None
    data = stored_dataset(path, overrides)

    def read(_: Families) -> Frames:
        return (source.read(DEPTH_ONLY)[0] for source in data.sources)

    return FrameSource(data.origin, read, names=data.names)


def _is_depth_file(name: Name) -> bool:
    path = Path(name)
    return path.suffix.lower() in FRAME_EXTENSIONS + UNREAD_EXTENSIONS and not _begins_as_model(path)


def _begins_as_model(path: Path) -> bool:
    """A model may have been saved under any name, such as model.h5."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(24).endswith(b'{"__metadata__":')


FILE = Kind(_is_depth_file, _open_file)
FOLDER = Kind(lambda name: Path(name).is_dir(), _open_folder, ("depth_files",))
STORE = Kind(lambda name: bool(store_at(Path(name))), _open_store)
