"""Depth from ROS 1 bags, ROS 2 bags and MCAP files, which RealSense's recordings are too."""

import logging
import re
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

from gpuforest.base import checks
from gpuforest.base.errors import InputError
from gpuforest.base.extras import import_extra
from gpuforest.data.description import Description
from gpuforest.data.folders import frame_name
from gpuforest.data.intrinsics import Intrinsics
from gpuforest.streams.frames import DepthFrame, Frames, FrameSource, as_described, numbered_name, plain_unit
from gpuforest.streams.ros_images import IMAGE_TYPES, depth_of, encoding_of, holds_depth

_EXTENSIONS = (".bag", ".db3", ".mcap")
_CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
_REALSENSE_IMAGE = re.compile(r"(/device_\d+/sensor_\d+)/\w+/image/data")
# RealSense marks, with a frame_id of "1", a ROS 1 image that has four more bytes than its definition.
_REALSENSE_MARK = slice(12, 17), b"\1\0\0\0" + b"1"
_MOST_LISTED = 40

_log = logging.getLogger(__name__)


def is_recording(path: Path) -> bool:
    if path.is_dir():
        return (path / "metadata.yaml").is_file() and any(_storage_files(path))
    return path.suffix.lower() in _EXTENSIONS


def _storage_files(folder: Path) -> Iterator[Path]:
    return (file for file in folder.iterdir() if file.name.removesuffix(".zstd").endswith(_EXTENSIONS[1:]))


@contextmanager
def _reading(what: object) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # damage surfaces as the errors of several parsers and decompressors
        reason = str(error) or type(error).__name__
        raise InputError(
            f"{what} is damaged, or is not a ROS recording ({reason}); if recording was cut off, "
            "`rosbag reindex` or `mcap recover` may mend it"
        ) from error


class _Bag:
    def __init__(self, reader: Any) -> None:
        self._reader = reader
        self.topics = {name: topic for name, topic in reader.topics.items() if topic.msgcount}

    def messages(self, topic: str) -> Generator[tuple[float, Any], None, None]:
        """Each message of a topic, as (seconds at which it was recorded, message)."""
        may_be_longer = not self._reader.is2 and _REALSENSE_IMAGE.fullmatch(topic)
        for connection, time_ns, raw in self._reader.messages(self.topics[topic].connections):
            if may_be_longer and raw[_REALSENSE_MARK[0]] == _REALSENSE_MARK[1]:
                raw = raw[:-4]
            yield time_ns / 1e9, self._reader.deserialize(raw, connection.msgtype)

    def first(self, topic: str) -> Any:
        with closing(self.messages(topic)) as messages:
            return next(messages)[1]


@contextmanager
def _open(path: Path) -> Iterator[_Bag]:
    highlevel = import_extra("rosbags.highlevel", "ros", f"reading {path}")
    typesys = import_extra("rosbags.typesys", "ros", f"reading {path}")
    with _reading(path):
        # Older ROS 2 bags, and RealSense's, leave the standard messages' definitions out.
        reader = highlevel.AnyReader([path], default_typestore=typesys.get_typestore(typesys.Stores.LATEST))
        reader.open()
    try:
        yield _Bag(reader)
    finally:
        reader.close()


def _choose_topic(bag: _Bag, wanted: str | None, path: Path) -> str:
    images = [name for name, topic in bag.topics.items() if topic.msgtype in IMAGE_TYPES]
    named = [name for name in images if wanted and name.lstrip("/") == wanted.lstrip("/")]
    if named and holds_depth(bag.first(named[0])):
        return named[0]
    firsts = {name: bag.first(name) for name in images}
    depth = [name for name in images if holds_depth(firsts[name])]
    if len(depth) == 1 and wanted is None:
        return depth[0]
    if not depth:
        problem = "has no depth topic (an image in 16UC1, mono16, 32FC1 or compressedDepth)"
    else:
        problem = f"has no depth topic {wanted}" if wanted else f"has {len(depth)} depth topics"
        problem += "; choose with `topic` from " + ", ".join(depth)
    lines = [
        f"  {name}: {topic.msgcount:,} × {topic.msgtype}"
        + (f", {encoding_of(firsts[name])}" if name in firsts else "")
        for name, topic in sorted(bag.topics.items(), key=lambda item: item[0] not in firsts)
    ]
    if len(lines) > _MOST_LISTED:
        lines[_MOST_LISTED:] = [f"  and {len(lines) - _MOST_LISTED} more"]
    raise InputError("\n".join([f"{path} {problem}. It holds{':' if lines else ' nothing.'}", *lines]))


def _camera(bag: _Bag, topic: str, path: Path) -> Intrinsics | None:
    """The camera from the camera_info beside the depth topic, or None. Others are the colour camera's."""
    image = PurePosixPath(re.sub(r"/compressed(Depth)?$", "", topic))
    for place in (image, image.parent, image.parent.parent / "info"):
        name = str(place / "camera_info")
        if name in bag.topics and bag.topics[name].msgtype == _CAMERA_INFO:
            info = bag.first(name)
            k, p = (info.k, info.p) if hasattr(info, "k") else (info.K, info.P)
            # P describes the rectified image and K the raw one. An uncalibrated camera leaves both zero.
            lens = p[[0, 5, 2, 6]] if "rect" in image.name and p[0] else k[[0, 4, 2, 5]]
            size = (info.width, info.height) if info.width else None
            fx, fy, x, y = lens
            return Intrinsics.checked(fx, fy, x, y, size, f"{name} of {path}") if fx else None
    return None


def _unit_m(bag: _Bag, topic: str, path: Path) -> float | None:
    """The metres in one count that a RealSense recording gives, or None for ROS's standard unit."""
    if sensor := _REALSENSE_IMAGE.match(topic):
        for name in (f"{sensor[1]}/option/Depth{space}Units/value" for space in " _"):
            if name in bag.topics:
                return checks.length_m(f"{name} of {path}", plain_unit(float(bag.first(name).data)))
    return None


def open_recording(path: Path, topic: str | None, description: Description) -> FrameSource:
    with _open(path) as bag, _reading(path):
        chosen = _choose_topic(bag, topic, path)
        camera = _camera(bag, chosen, path)
        unit_m = _unit_m(bag, chosen, path)
        count = bag.topics[chosen].msgcount
    _log.info(f"Reading {chosen}: {count:,} frames" + (f", focal {camera.focal_px:.2f} px" if camera else ""))
    stem = path.resolve().name if path.is_dir() else frame_name(path)
    names = [numbered_name(stem, number) for number in range(count)]

    def read() -> Frames:
        with _open(path) as bag, closing(bag.messages(chosen)) as messages:
            for number in range(count):
                origin = f"frame {number} of {chosen} in {path}"
                with _reading(origin):
                    time_s, message = next(messages, (0.0, None))
                    if message is None:
                        raise EOFError(f"its index promises {count:,} frames")
                    stored = depth_of(message, origin)
                yield DepthFrame(names[number], origin, stored, unit_m, camera, time_s)

    return FrameSource(str(path), lambda: as_described(read(), description), False, names)
