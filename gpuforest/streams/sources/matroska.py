"""The frames of an Azure Kinect's or an Orbbec's MKV: its depth, infrared and colour, and its calibration.

The recorder names its tracks DEPTH, IR and COLOR, leaves out any that is off, and attaches its calibration.
"""

import json
import logging
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from gpuforest.core.arrays import Array
from gpuforest.core.camera import Camera
from gpuforest.core.errors import InputError
from gpuforest.core.extras import import_extra
from gpuforest.core.families import COLOUR, DEPTH, INFRARED, Families, channels_of, needs_depth
from gpuforest.core.frame import Frame
from gpuforest.data.cameras.intrinsics import PartialCamera
from gpuforest.data.cameras.makers import AZURE_COLOUR, AZURE_DEPTH, azure_sensor
from gpuforest.data.depth.units import MILLIMETRE
from gpuforest.data.formats.images import check_size
from gpuforest.data.layouts.description import Overrides
from gpuforest.data.layouts.folders import frame_name, numbered_name
from gpuforest.streams.sources.base import Describer, Frames, FrameSource, Kind, Name, Options
from gpuforest.streams.sources.beside import Nearest, moved_onto_depth, paired, telling_of_unseen

_FAMILY_OF_TITLE = {"DEPTH": DEPTH, "IR": INFRARED, "INFRARED": INFRARED, "COLOR": COLOUR, "COLOUR": COLOUR}
# Big-endian 16-bit grey with no compression. Some versions of FFmpeg take it for 15-bit colour.
_RAW_GREY = "b16g"

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Track:
    index: int
    shape: tuple[int, int]


@contextmanager
def _reading(what: object) -> Iterator[Any]:
    av = import_extra("av", "formats", f"reading {what}")
    try:
        yield av
    except av.FFmpegError as error:
        raise InputError(f"{what} is damaged, or is not a Matroska video ({error.strerror})") from error


def _is_raw_grey(stream: Any) -> bool:
    return bool(stream.codec_context.codec_tag == _RAW_GREY)


def _is_deep_grey(stream: Any) -> bool:
    return _is_raw_grey(stream) or str(stream.codec_context.pix_fmt).startswith("gray16")


def _tracks_of(container: Any, path: Path) -> dict[str, _Track]:
    """By family. A track with none of the recorder's titles is colour, or depth if it is 16-bit grey."""
    tracks: dict[str, _Track] = {}
    for stream in (each for each in container.streams.video if each.codec_context):
        title = {key.lower(): value for key, value in stream.metadata.items()}.get("title", "").upper()
        family = _FAMILY_OF_TITLE.get(title, DEPTH if _is_deep_grey(stream) else COLOUR)
        if family == DEPTH and not _is_deep_grey(stream):
            raise InputError(
                f"the depth in {path} is not 16-bit grey, so it was converted and has lost its readings; "
                "give the file as it was recorded"
            )
        if family == DEPTH and DEPTH in tracks:
            raise InputError(f"{path} has two tracks that may be depth; title one DEPTH and the other IR")
        check_size((stream.height, stream.width), path)
        tracks.setdefault(family, _Track(stream.index, (stream.height, stream.width)))
    if not tracks:
        raise InputError(f"{path} holds no video")
    return tracks


def _sensors_of(container: Any, tracks: dict[str, _Track], path: Path) -> dict[str, tuple[Camera, Array]]:
    """The depth's and the colour's camera and pose, as far as an attached calibration gives them."""
    attached = (each for each in container.streams if each.type == "attachment")
    sensors = {}
    for attachment in (each for each in attached if str(each.name).lower().endswith(".json")):
        origin = f"{attachment.name} in {path}"
        try:
            document = json.loads(bytes(attachment.data).rstrip(b"\0"))
            for family, purpose in ((DEPTH, AZURE_DEPTH), (COLOUR, AZURE_COLOUR)):
                if family in tracks and (
                    sensor := azure_sensor(document, purpose, tracks[family].shape, origin)
                ):
                    sensors[family] = sensor
        except InputError:
            raise
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{origin} is damaged ({error}); give the file as it was recorded") from error
    return sensors


def _packets(container: Any, track: _Track) -> Iterator[Any]:
    return (packet for packet in container.demux(container.streams[track.index]) if packet.size)


def _pixels(picture: Any, shape: tuple[int, int]) -> Array:
    form = "gray16le" if picture.format.name.startswith("gray16") else "rgb24"
    return np.array(picture.to_ndarray(format=form, height=shape[0], width=shape[1], interpolation="AREA"))


def _unpacked(packet: Any, shape: tuple[int, int]) -> Array | None:
    """None for a picture that is damaged, as a few of a camera's JPEGs may be."""
    if _is_raw_grey(packet.stream):
        is_whole = packet.size == 2 * shape[0] * shape[1]
        return np.frombuffer(packet, ">u2").reshape(shape).astype(np.uint16) if is_whole else None
    with _reading("a picture") as av:
        try:
            return next((_pixels(picture, shape) for picture in packet.decode()), None)
        except av.InvalidDataError:
            return None


def _pictures(
    path: Path, track: _Track, shape: tuple[int, int]
) -> Generator[tuple[float, Callable[[], Array | None]], None, None]:
    """Each one's time, and what gives it at `shape`. Pictures that stand alone are decoded only if wanted."""
    with _reading(path) as av, av.open(str(path), format="matroska") as container:
        stream = container.streams[track.index]
        if _is_raw_grey(stream) or stream.codec_context.codec.intra_only:
            for packet in _packets(container, track):
                yield float(packet.pts * packet.time_base), partial(_unpacked, packet, shape)
        else:
            for picture in container.decode(stream):
                yield picture.time, partial(_pixels, picture, shape)


def _open(name: Name, overrides: Overrides, _: Options) -> FrameSource:
    path = Path(name)
    description = overrides.describe(None)
    with _reading(path) as av, av.open(str(path), format="matroska") as container:
        tracks = _tracks_of(container, path)
        sensors = _sensors_of(container, tracks, path)
        leading = next(family for family in (DEPTH, INFRARED, COLOUR) if family in tracks)
        count = sum(1 for _ in _packets(container, tracks[leading]))  # which no header gives
    camera = sensors[DEPTH][0] if DEPTH in sensors else None
    _log.info(f"Reading {leading}: {count:,} frames" + (f", focal {camera.fx:.2f} px" if camera else ""))
    names = [numbered_name(frame_name(path), number) for number in range(count)]

    def frames(every: int, families: Families) -> Frames:
        wanted = [*[DEPTH] * needs_depth(families), *channels_of(families)]
        _require(wanted, tracks, path)
        shapes = {family: tracks[family].shape for family in wanted}
        move = None
        if DEPTH in wanted and COLOUR in wanted and sensors.keys() >= {DEPTH, COLOUR}:
            (own, own_pose), (other, other_pose) = sensors[DEPTH], sensors[COLOUR]
            other = other.scaled(min(2 * own.fx / other.fx, 1))  # finer colour would only be aliased
            shapes[COLOUR] = other.shape
            pose = (other_pose @ np.linalg.inv(own_pose))[:3]
            move = partial(moved_onto_depth, cameras=(own, other), pose=pose)
        elif DEPTH in wanted and COLOUR in wanted and shapes[COLOUR] != shapes[DEPTH]:
            raise InputError(
                f"{path} has no calibration of both cameras, so its colour cannot be aligned with its depth; "
                "give the file as it was recorded"
            )
        describe = Describer(description, PartialCamera.of(camera) if camera else None)
        with ExitStack() as stack:
            opened = {
                family: stack.enter_context(closing(_pictures(path, tracks[family], shape)))
                for family, shape in ({leading: tracks[leading].shape} | shapes).items()
            }
            beside = {family: Nearest(opened[family]) for family in wanted if family != leading}
            for number, (time_s, read) in islice(enumerate(opened[leading]), 0, None, every):
                origin = f"frame {number} of {path}"
                found = {family: nearest(time_s) for family, nearest in beside.items()}
                found |= {leading: read} if leading in wanted else {}
                pixels = ((family, each()) for family, each in found.items() if each)
                images = {family: image for family, image in pixels if image is not None}
                if leading in wanted and leading not in images:
                    raise InputError(f"{origin} is damaged")
                depth = images.pop(DEPTH, None)
                if move and depth is not None and COLOUR in images:
                    images[COLOUR] = move(images[COLOUR], depth * np.float32(MILLIMETRE))
                frame = Frame(depth, name=names[number], time_s=time_s, origin=origin)
                yield describe(frame.with_images(images))

    def read(every: int, families: Families) -> Frames:
        return telling_of_unseen(paired(frames(every, families), channels_of(families), str(path)))

    return FrameSource(str(path), partial(read, 1), names=names, skipping_reader=read, families=(leading,))


def _require(wanted: list[str], tracks: dict[str, _Track], path: Path) -> None:
    for family in wanted:
        if family not in tracks:
            held = ",".join(tracks)
            raise InputError(
                f"{path} has no {family} track, and holds only {' and '.join(tracks)}. A model that was "
                f"trained with `features={held!r}` can label it"
            )


MATROSKA = Kind(lambda name: Path(name).suffix.lower() == ".mkv" and not Path(name).is_dir(), _open)
