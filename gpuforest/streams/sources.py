"""Opening whatever holds depth frames: a file, a folder, an NPY stack, a pipe, a recording or a camera."""

import itertools
import os
import re
import sys
from collections.abc import Sequence
from io import FileIO
from pathlib import Path
from typing import Any

import numpy as np

from gpuforest.base.errors import InputError
from gpuforest.base.families import DEPTH_ONLY, Families, channels_of, needs_depth
from gpuforest.data.channels import read_channel
from gpuforest.data.depth import read_depth
from gpuforest.data.description import Description, Overrides
from gpuforest.data.folders import FrameFiles, find_depth, find_one, frame_name
from gpuforest.data.images import EXTENSIONS, JPEG_EXTENSIONS, check_size, is_one_frame, map_npy
from gpuforest.streams.frames import DepthFrame, Frames, FrameSource, as_described, numbered_name
from gpuforest.streams.realsense import find_device, open_device
from gpuforest.streams.ros import is_recording, open_recording

_REALSENSE = re.compile(r"realsense(?::(.+))?")


def open_source(
    source: str | os.PathLike[str],
    focal: float | None = None,
    *,
    topic: str | None = None,
    size: str | tuple[int, int] | None = None,
    fps: int | None = None,
    live: bool = False,
    **reading: Any,
) -> FrameSource:
    """The frames of a depth file, a folder, an NPY stack, a ROS or RealSense recording, or a camera.

    Args:
        source: A path; "-" for raw little-endian 16-bit frames on stdin; or "realsense" or
            "realsense:SERIAL" for a camera.
        focal: In pixels. By default it comes from the recording, the camera or `dataset.json`.
        topic: Which depth topic of a recording, if it has several.
        size: "640x480" or (width, height): of the frames on stdin, or to ask of a camera.
        fps: The frame rate to ask of a camera.
        live: Stdin comes from a camera, so frames that cannot be labelled in time may be dropped.
        reading: `depth_unit`, `camera`, `depth_encoding`, `descriptor` and `depth_files`, as for
            `open_dataset`.
    """
    overrides = Overrides(focal, **reading)
    path = Path(source)
    given = {"topic": topic, "size": size, "fps": fps, "live": live or None}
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
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if is_recording(path):
        allow("topic")
        return open_recording(path, topic, overrides.describe(None))
    if path.is_dir():
        allow("depth_files")
        description = overrides.describe(path)
        return _files(path, find_depth(path, description.depth_files), description)
    allow()
    if path.suffix.lower() == ".npy" and not is_one_frame(map_npy(path).shape):
        return _stack(path, overrides.describe(path.parent))
    return _files(path, [find_one(path)], overrides.describe(path.parent))


def holds_depth(source: str) -> bool:
    """Whether the name is that of something for `open_source`, and not of a model, say."""
    path = Path(source)
    is_image = path.suffix.lower() in EXTENSIONS + JPEG_EXTENSIONS
    is_stream = source == "-" or bool(_REALSENSE.fullmatch(source))
    return is_stream or is_image or path.is_dir() or is_recording(path)


def _parse_size(size: str | tuple[int, int]) -> tuple[int, int]:
    text = size if isinstance(size, str) else "x".join(map(str, size))
    if not (found := re.fullmatch(r"\s*(\d{1,9})\s*[xX×]\s*(\d{1,9})\s*", text)):
        raise InputError(f"`size` is {size!r}; give the width and height, as in 640x480")
    width, height = int(found[1]), int(found[2])
    check_size((height, width), "`size`")
    return width, height


def read_frame(files: FrameFiles, description: Description, families: Families = DEPTH_ONLY) -> DepthFrame:
    """With those of the families' images that the frame has. A lone picture may stand for its one image."""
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
    stored = read_depth(files.depth, description.depth_encoding)
    camera = description.camera_of(files.name)
    camera = camera and camera.fitted(stored.shape, files.depth)
    return DepthFrame(files.name, origin, stored, description.depth_unit_m, camera, channels=channels)


def _files(origin: Path, frames: Sequence[FrameFiles], description: Description) -> FrameSource:
    def read(families: Families = DEPTH_ONLY) -> Frames:
        return (read_frame(files, description, families) for files in frames)

    return FrameSource(str(origin), read, False, [files.name for files in frames], read)


def _stack(path: Path, description: Description) -> FrameSource:
    shape = map_npy(path).shape
    if len(shape) < 3 or shape[3:] not in ((), (1,)) or shape[0] == 0:
        raise InputError(f"{path} has shape {shape}; give (height, width) or (frames, height, width)")
    check_size(shape[1:3], path)
    names = [numbered_name(frame_name(path), number) for number in range(shape[0])]

    def read() -> Frames:
        for i, name in enumerate(names):
            # Mapping the file afresh lets go of the pages of earlier frames.
            yield DepthFrame(name, f"frame {i} of {path}", np.array(map_npy(path)[i]).reshape(shape[1:3]))

    return FrameSource(str(path), lambda: as_described(read(), description), False, names)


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
