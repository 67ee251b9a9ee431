"""Opening whatever holds depth frames: a file, a folder, a stack, a store, a pipe, a bag or a camera."""

import itertools
import os
import re
import sys
from collections.abc import Sequence
from io import FileIO
from pathlib import Path
from typing import Any

import numpy as np

from gpuforest.core.errors import InputError
from gpuforest.core.families import DEPTH_ONLY, Families, channels_of, needs_depth
from gpuforest.data.channels import read_channel
from gpuforest.data.depth.checks import CHECK_EVERY
from gpuforest.data.depth.formats import STACK_EXTENSIONS, open_numbers, wanted_depth
from gpuforest.data.depth.units import depth_component
from gpuforest.data.depth.unsupported import UNREAD_EXTENSIONS, refuse_if_unread
from gpuforest.data.images import check_size
from gpuforest.data.layouts.description import Description, Overrides
from gpuforest.data.layouts.folders import FRAME_EXTENSIONS, FrameFiles, find_depth, find_one, frame_name
from gpuforest.data.opening import store_at, stored_dataset
from gpuforest.streams.frames import DepthFrame, Frames, FrameSource, as_described, numbered_name, watched
from gpuforest.streams.sources import topic as ros2
from gpuforest.streams.sources.bag import is_recording, open_recording
from gpuforest.streams.sources.realsense import find_device, open_device

_REALSENSE = re.compile(r"realsense(?::(.+))?")


def open_source(
    source: str | os.PathLike[str],
    focal: float | None = None,
    *,
    topic: str | None = None,
    size: str | tuple[int, int] | None = None,
    fps: int | None = None,
    live: bool = False,
    timeout: float | None = None,
    **reading: Any,
) -> FrameSource:
    """The frames of a depth file, a folder, a stack, a store, a ROS or RealSense recording, or a camera.

    Args:
        source: A path; "-" for raw little-endian 16-bit frames on stdin; "realsense" or
            "realsense:SERIAL" for a camera; or "ros2:TOPIC" for a live ROS 2 topic.
        focal: In pixels. By default it comes from the recording, the camera or `dataset.json`.
        topic: Which depth topic of a recording, if it has several.
        size: "640x480" or (width, height): of the frames on stdin, or to ask of a camera.
        fps: The frame rate to ask of a camera.
        live: Stdin comes from a camera, so frames that cannot be labelled in time may be dropped.
        timeout: The seconds for which a ROS 2 topic may be missing or silent. By default, 10.
        reading: `depth_unit`, `camera`, `depth_encoding`, `descriptor`, `depth_files`, `no_reading` and
            `depth_array`, as for `open_dataset`.
    """
    overrides = Overrides(focal, **reading)
    path = Path(source)
    given = {"topic": topic, "size": size, "fps": fps, "live": live or None, "timeout": timeout}
    given["depth_files"] = overrides.depth_files

    def allow(*names: str) -> None:
        for name, value in given.items():
            if value is not None and name not in names:
                raise InputError(f"`{name}` does not apply to {source}; leave it out")

    if source == "-":
        allow("size", "live")
        if size is None:
            raise InputError("raw frames on stdin do not say their size; give it, as in `size='640x480'`")
        return _stdin(_parse_size(size), live, overrides.describe(None))
    if isinstance(source, str) and (camera := _REALSENSE.fullmatch(source)):
        allow("size", "fps", "live")
        wanted_size = None if size is None else _parse_size(size)
        description = overrides.describe(None)
        return open_device(find_device(camera[1]), description, wanted_size, fps)
    if isinstance(source, str) and source.startswith(ros2.PREFIX):
        allow("live", "timeout")
        return ros2.open_topic(source, overrides.describe(None), timeout)
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if store := store_at(path):
        allow()
        return _stored(store, overrides)
    if is_recording(path):
        allow("topic")
        return open_recording(path, topic, overrides.describe(None))
    if path.is_dir():
        allow("depth_files")
        description = overrides.describe(path)
        return _files(path, find_depth(path, description.depth_files), description)
    allow()
    refuse_if_unread(path)
    description = overrides.describe(path.parent)
    if path.suffix.lower() in STACK_EXTENSIONS:
        with open_numbers(path, wanted_depth(description.depth_array)) as numbers:
            if not numbers.is_one_frame:
                return _stack(path, numbers.shape, description)
    return _files(path, [find_one(path)], description)


def holds_depth(source: str) -> bool:
    """Whether the name is that of something for `open_source`, and not of a model, say."""
    path = Path(source)
    if source == "-" or source.startswith(ros2.PREFIX) or _REALSENSE.fullmatch(source):
        return True
    if path.is_dir() or is_recording(path) or store_at(path):
        return True
    return path.suffix.lower() in FRAME_EXTENSIONS + UNREAD_EXTENSIONS and not _begins_as_model(path)


def _begins_as_model(path: Path) -> bool:
    """A model may have been saved under any name, such as model.h5."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(24).endswith(b'{"__metadata__":')


def _parse_size(size: str | tuple[int, int]) -> tuple[int, int]:
    text = size if isinstance(size, str) else "x".join(map(str, size))
    if not (found := re.fullmatch(r"\s*(\d{1,9})\s*[xX×]\s*(\d{1,9})\s*", text)):
        raise InputError(f"`size` is {size!r}; give the width and height, as in 640x480")
    width, height = int(found[1]), int(found[2])
    check_size((height, width), "`size`")
    return width, height


def read_frame(
    files: FrameFiles, description: Description, families: Families = DEPTH_ONLY, check: bool = False
) -> DepthFrame:
    """With those of the families' images that the frame has. A lone picture may stand for its one image.

    `check` is that its numbers look like depth.
    """
    names = channels_of(families)
    origin = str(files.origin)
    paths = files.channels
    if not (needs_depth(families) or paths) and len(names) == 1:
        paths = {names[0]: files.origin}
    channels = {name: read_channel(paths[name]) for name in names if name in paths}
    if not needs_depth(families):
        return DepthFrame(files.name, origin, np.empty((0, 0), np.uint16), channels=channels)
    if files.depth is None:
        raise InputError(f"{origin} has no depth frame beside it; only a model without depth can label it")
    stored = description.read_depth(files.depth, check)
    camera = description.camera_for(files, stored.shape)
    return DepthFrame(files.name, origin, stored, description.unit_for(files), camera, channels=channels)


def _files(origin: Path, frames: Sequence[FrameFiles], description: Description) -> FrameSource:
    def read(families: Families = DEPTH_ONLY) -> Frames:
        numbered = enumerate(frames)
        return watched(
            read_frame(files, description, families, i % CHECK_EVERY == 0) for i, files in numbered
        )

    return FrameSource(str(origin), read, False, [files.name for files in frames], read)


def _stack(path: Path, shape: tuple[int, ...], description: Description) -> FrameSource:
    if len(shape) < 3 or shape[3:] not in ((), (1,), (3,), (4,)) or shape[0] == 0:
        raise InputError(f"{path} has shape {shape}; give (height, width) or (frames, height, width)")
    check_size(shape[1:3], path)
    names = [numbered_name(frame_name(path), number) for number in range(shape[0])]

    def read() -> Frames:
        with open_numbers(path, wanted_depth(description.depth_array)) as numbers:
            for i, name in enumerate(names):
                origin = f"frame {i} of {path}"
                stored = numbers.take(i)
                yield DepthFrame(
                    name, origin, stored if stored.ndim == 2 else depth_component(stored, origin)
                )

    return FrameSource(str(path), lambda: as_described(read(), description), False, names)


def _stored(path: Path, overrides: Overrides) -> FrameSource:
    data = stored_dataset(path, overrides)

    def read() -> Frames:
        for source in data.sources:
            frame = source.read(DEPTH_ONLY)[0]
            yield DepthFrame(
                frame.name, frame.origin, frame.depth, data.description.depth_unit_m, frame.camera
            )

    return FrameSource(data.origin, read, False, data.names)


def _stdin(size: tuple[int, int], live: bool, description: Description) -> FrameSource:
    if sys.stdin is None or sys.stdin.isatty():
        raise InputError("nothing is piped to stdin; pipe raw 16-bit frames in, or name a file")
    width, height = size

    def read() -> Frames:
        # Unbuffered, because Python cannot exit cleanly while a thread waits inside a buffered read.
        with FileIO(sys.stdin.fileno(), closefd=False) as pipe:
            for number in itertools.count():
                stored = np.empty((height, width), "<u2")
                room = stored.data.cast("B")
                filled = 0
                while filled < len(room) and (count := pipe.readinto(room[filled:])):
                    filled += count
                if filled == 0:
                    return
                if filled < len(room):
                    raise InputError(
                        f"frame {number} of stdin ends after {filled:,} of {len(room):,} bytes; either it "
                        f"was cut short, or the frames are not {width}×{height} and `size` is wrong"
                    )
                yield DepthFrame(numbered_name("", number), f"frame {number} of stdin", stored)

    return FrameSource("stdin", lambda: as_described(read(), description), live)
