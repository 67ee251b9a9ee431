"""Opening whatever holds frames: a file, a folder, a stack, a store, a pipe, a bag or a camera."""

from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from gpuforest.core.errors import InputError
from gpuforest.data.layouts.description import Overrides
from gpuforest.streams.sources.base import FrameSource, Kind, Name, Options

#: Where each `Kind` is. The first that recognises a name opens it, and the last has any other.
SOURCES = [
    "stdin:STDIN",
    "realsense:CAMERA",
    "topic:TOPIC",
    "files:STORE",
    "bag:BAG",
    "matroska:MATROSKA",
    "files:FOLDER",
    "files:FILE",
]


def _kinds() -> list[Kind]:
    return [resolve_name(f"{__name__}.{place}") for place in SOURCES]


def open_source(
    source: Name,
    focal: float | None = None,
    *,
    topic: str | None = None,
    size: str | tuple[int, int] | None = None,
    fps: int | None = None,
    live: bool = False,
    timeout: float | None = None,
    **reading: Any,
) -> FrameSource:
    """The frames of a depth file, a folder, a stack, a store, a recording, or a camera.

    Args:
        source: A path; "-" for raw little-endian 16-bit frames on stdin; "realsense" or
            "realsense:SERIAL" for a camera; or "ros2:TOPIC" for a live ROS 2 topic.
        focal: In pixels. By default it comes from the recording, the camera or `dataset.json`.
        topic: Which depth topic of a recording, if it has several.
        size: "640x480" or (width, height): of the frames on stdin, or to ask of a camera.
        fps: The frame rate to ask of a camera.
        live: Stdin comes from a camera, so frames that cannot be labelled in time may be dropped.
        timeout: The seconds for which a ROS 2 topic may be missing or silent. By default, 10.
        reading: `depth_unit`, `camera`, `rotate`, `depth_encoding`, `descriptor`, `depth_files`,
            `no_reading` and `depth_array`, as for `open_dataset`.
    """
    overrides = Overrides(focal, **reading)
    options = Options(topic, size, fps, live, timeout)
    *others, last = _kinds()
    kind = next((kind for kind in others if kind.recognises(source)), last)
    if kind.is_path and not Path(source).exists():
        raise InputError(f"{Path(source)} does not exist")
    given = options._asdict() | {"live": live or None, "depth_files": overrides.depth_files}
    for name, value in given.items():
        if value is not None and name not in kind.options:
            raise InputError(f"`{name}` does not apply to {source}; leave it out")
    return kind.open(source, overrides, options)


def holds_depth(source: str) -> bool:
    """Whether the name is that of something for `open_source`, and not of a model, say."""
    return any(kind.recognises(source) for kind in _kinds())
