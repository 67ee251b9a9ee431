"""The topics and messages of ROS 1 bags, ROS 2 bags and MCAP files, which RealSense's recordings are too."""

import errno
import shutil
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import Any

from gpuforest.core import checks
from gpuforest.core.errors import InputError
from gpuforest.core.extras import import_extra
from gpuforest.data.depth.units import plain_unit
from gpuforest.streams.ros.images import ZSTD_MAGIC, encoding_of, zstd_module
from gpuforest.streams.ros.topics import REALSENSE_IMAGE, Topics

EXTENSIONS = (".bag", ".db3", ".mcap")
# RealSense marks, with a frame_id of "1", a ROS 1 image that has four more bytes than its definition.
_REALSENSE_MARK = slice(12, 17), b"\1\0\0\0" + b"1"


def unpacked_name(path: Path) -> str:
    return path.name.removesuffix(".zstd").removesuffix(".zst")


def storage_files(folder: Path) -> list[Path]:
    """The files of a ROS 2 bag's folder, less macOS's ._ files and any that was still being compressed."""
    files = sorted((file for file in folder.iterdir() if file.name[0] != "."), reverse=True)
    return sorted(
        {name: file for file in files if (name := unpacked_name(file)).endswith(EXTENSIONS[1:])}.values()
    )


def _unpacked(path: Path, stack: ExitStack) -> Path:
    """A compressed file cannot be read where it lies, since its index is at its end."""
    if path.is_dir() or unpacked_name(path) == path.name:
        return path
    copy = Path(stack.enter_context(TemporaryDirectory()), unpacked_name(path))
    with zstd_module(path).open(path) as packed, copy.open("wb") as file:
        shutil.copyfileobj(packed, file)
    return copy


@contextmanager
def reading(what: object) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # damage surfaces as the errors of several parsers and decompressors
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise InputError(
                f"{what} is compressed, and {gettempdir()} has no room to unpack it; set TMPDIR to a folder "
                "that has"
            ) from error
        reason = str(error) or type(error).__name__
        raise InputError(
            f"{what} is damaged, or is not a ROS recording ({reason}); if recording was cut off, "
            "`rosbag reindex` or `mcap recover` may mend it"
        ) from error


class Bag(Topics):
    how_to_choose = "with `topic`"

    def __init__(self, reader: Any, path: Path) -> None:
        self._reader = reader
        self.path = path
        self.origin = str(path)
        self.topics = {name: topic for name, topic in reader.topics.items() if topic.msgcount}

    def messages(self, topic: str) -> Generator[tuple[float, Any], None, None]:
        """Each message of a topic, as (seconds at which it was recorded, message)."""
        may_be_longer = not self._reader.is2 and REALSENSE_IMAGE.fullmatch(topic)
        for connection, time_ns, raw in self._reader.messages(self.topics[topic].connections):
            if may_be_longer and raw[_REALSENSE_MARK[0]] == _REALSENSE_MARK[1]:
                raw = raw[:-4]
            elif self._reader.is2 and raw[: len(ZSTD_MAGIC)] == ZSTD_MAGIC:  # only metadata.yaml says so
                raw = zstd_module(self.path).decompress(raw)
            yield time_ns / 1e9, self._reader.deserialize(raw, connection.msgtype)

    def first(self, topic: str) -> Any:
        with closing(self.messages(topic)) as messages:
            return next(messages)[1]

    @cached_property
    def types(self) -> dict[str, str]:
        return {name: topic.msgtype for name, topic in self.topics.items()}

    @cached_property
    def first_images(self) -> dict[str, Any]:
        return {name: self.first(name) for name in self.image_topics}

    def unit_m(self, topic: str) -> float | None:
        """The metres in one count that a RealSense recording gives, or None for ROS's standard unit."""
        if sensor := REALSENSE_IMAGE.match(topic):
            for name in (f"{sensor[1]}/option/Depth{space}Units/value" for space in " _"):
                if name in self.topics:
                    return checks.length_m(f"{name} of {self.path}", plain_unit(float(self.first(name).data)))
        return None

    def describe(self, topic: str, message_type: str) -> str:
        encoding = f", {encoding_of(self.first_images[topic])}" if topic in self.first_images else ""
        return f"{self.topics[topic].msgcount:,} × {message_type}{encoding}"


@contextmanager
def open_bag(path: Path) -> Iterator[Bag]:
    highlevel = import_extra("rosbags.highlevel", "ros", f"reading {path}")
    typesys = import_extra("rosbags.typesys", "ros", f"reading {path}")
    with ExitStack() as stack:
        with reading(path):
            # A recorder that was killed leaves its files with no metadata.yaml.
            is_loose = path.is_dir() and not (path / "metadata.yaml").is_file()
            files = [_unpacked(file, stack) for file in (storage_files(path) if is_loose else [path])]
            # Older ROS 2 bags, and RealSense's, leave the standard messages' definitions out.
            standard = typesys.get_typestore(typesys.Stores.LATEST)
            reader = highlevel.AnyReader(files, default_typestore=standard)
            reader.open()
        stack.callback(reader.close)
        yield Bag(reader, path)
