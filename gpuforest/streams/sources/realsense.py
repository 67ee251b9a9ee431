"""The RealSense SDK: a camera's depth, colour and infrared, and aligning a recording's colour."""

import logging
import re
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from gpuforest.core.arrays import Array
from gpuforest.core.errors import InputError
from gpuforest.core.extras import import_extra
from gpuforest.core.families import COLOUR, DEPTH, INFRARED, Families, channels_of, needs_depth
from gpuforest.core.frame import Frame
from gpuforest.data.cameras.intrinsics import PartialCamera
from gpuforest.data.depth.units import MILLIMETRE, plain_unit
from gpuforest.data.layouts.description import Description, Overrides
from gpuforest.data.layouts.folders import numbered_name
from gpuforest.streams.sources.base import (
    Describer,
    Frames,
    FrameSource,
    Kind,
    Name,
    Options,
    parse_size,
)
from gpuforest.streams.sources.beside import telling_of_unseen

TIMEOUT_MS = 5000  # a camera that is silent for longer has stopped
_NAME = re.compile(r"realsense(:.+)?")
_ADVICE = "check its cable, and close any other program that uses it"

_log = logging.getLogger(__name__)


def _sdk() -> Any:
    return import_extra("pyrealsense2", "realsense", "a RealSense camera")


@contextmanager
def _using(origin: str) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise InputError(f"{origin} cannot be used ({error}); {_ADVICE}") from error


def _serial(device: Any) -> str:
    key = _sdk().camera_info.serial_number
    return str(device.get_info(key)) if device.supports(key) else "with no serial number"


def connected_devices() -> list[Any]:
    return list(_sdk().context().query_devices())


def _find_device(serial: str | None) -> Any:
    with _using("RealSense"):
        devices = {_serial(device): device for device in connected_devices()}
    if not devices:
        raise InputError("no RealSense camera is connected; plug one in, or give a recording's path")
    if serial is None and len(devices) == 1:
        return next(iter(devices.values()))
    if serial is None or serial not in devices:
        found = "several RealSense cameras are connected" if serial is None else f"no camera is {serial}"
        raise InputError(f"{found}; choose from {', '.join(f'realsense:{number}' for number in devices)}")
    return devices[serial]


def _size(profile: Any) -> tuple[int, int]:
    video = profile.as_video_stream_profile()
    return video.width(), video.height()


def _modes(device: Any, stream: Any, pixel_format: Any) -> list[tuple[Any, Any, tuple[int, int]]]:
    """Each sensor, profile and (width, height) that gives this stream in this format."""
    return [
        (sensor, profile, _size(profile))
        for sensor in device.query_sensors()
        for profile in sensor.get_stream_profiles()
        if profile.stream_type() == stream and profile.format() == pixel_format
    ]


def _choose_mode(device: Any, size: tuple[int, int] | None, fps: int | None, origin: str) -> tuple[Any, Any]:
    """The sensor and its profile. What is not asked for is as near as can be to the camera's default."""
    rs = _sdk()
    modes = _modes(device, rs.stream.depth, rs.format.z16)
    fitting = [mode for mode in modes if size in (None, mode[2]) and fps in (None, mode[1].fps())]
    if not fitting:
        offered = ", ".join(f"{w}x{h} at {profile.fps()}" for _, profile, (w, h) in modes) or "none"
        raise InputError(f"{origin} has no such depth mode; its `size` and `fps` can be: {offered}")
    _, usual, usual_size = max(modes, key=lambda mode: mode[1].is_default())
    return min(fitting, key=lambda mode: (mode[2] != usual_size, abs(mode[1].fps() - usual.fps())))[:2]


def _choose_image_mode(device: Any, channel: str, depth: Any, origin: str) -> tuple[Any, Any]:
    """The sensor and profile of colour or infrared, as near as can be to the depth's rate and size.

    Depth is measured from the first infrared imager, so that one is aligned with it if their sizes agree.
    """
    rs = _sdk()
    kinds = {COLOUR: (rs.stream.color, rs.format.rgb8), INFRARED: (rs.stream.infrared, rs.format.y8)}
    modes = [
        (sensor, profile, size)
        for sensor, profile, size in (_modes(device, *kinds[channel]) if channel in kinds else ())
        if channel == COLOUR or (profile.stream_index() <= 1 and size == _size(depth))
    ]
    if not modes:
        raise InputError(f"{origin} has no {channel} stream to go with its depth, which the model needs")

    def distance(mode: tuple[Any, Any, tuple[int, int]]) -> tuple[int, int, int]:
        _, profile, size = mode
        return abs(profile.fps() - depth.fps()), abs(prod(size) - prod(_size(depth))), -profile.stream_index()

    return min(modes, key=distance)[:2]


@contextmanager
def _streaming(modes: list[tuple[Any, Any]], receiver: Any) -> Iterator[None]:
    """Start each sensor once, with all of its profiles."""
    names = [sensor.get_info(_sdk().camera_info.name) for sensor, _ in modes]
    with ExitStack() as stack:
        for name, (sensor, _) in dict(zip(names, modes, strict=True)).items():
            sensor.open([profile for own, (_, profile) in zip(names, modes, strict=True) if own == name])
            stack.callback(_release, sensor)
            sensor.start(receiver)
        yield


def _release(sensor: Any) -> None:
    for release in (sensor.stop, sensor.close):
        with suppress(RuntimeError):  # the camera may have been unplugged
            release()


def _next_frames(receiver: Any, channels: tuple[str, ...], align: Any, origin: str) -> dict[str, Any]:
    """The SDK's next depth frame and its images, by name. Sets that lack any are passed over."""
    deadline_s = time.monotonic() + TIMEOUT_MS / 1000
    missing = "frame"
    while (left_ms := int((deadline_s - time.monotonic()) * 1000)) > 0:
        arrived, frames = receiver.try_wait_for_frame(left_ms)
        if not arrived:
            break
        if not channels:
            return {DEPTH: frames}
        frames = frames.as_frameset()
        found = {DEPTH: frames.get_depth_frame(), COLOUR: frames.get_color_frame()}
        found[INFRARED] = frames.get_infrared_frame()
        if all(found[name] for name in (DEPTH, *channels)):
            return found | ({COLOUR: align.process(frames).get_color_frame()} if align else {})
        missing = f"frame with both depth and {' and '.join(channels)}"
    raise InputError(f"{origin} sent no {missing} for {TIMEOUT_MS / 1000:g} s; {_ADVICE}")


def _frames(
    device: Any,
    size: tuple[int, int] | None,
    fps: int | None,
    description: Description,
    origin: str,
    families: Families,
) -> Frames:
    rs = _sdk()
    channels = channels_of(families)
    receiver = rs.syncer(1) if channels else rs.frame_queue(1)  # either keeps only the newest
    align = rs.align(rs.stream.depth) if COLOUR in channels and needs_depth(families) else None
    with _using(origin):
        sensor, profile = _choose_mode(device, size, fps, origin)
        lens = profile.as_video_stream_profile().get_intrinsics()
        camera = PartialCamera.checked(
            lens.fx, lens.fy, lens.ppx, lens.ppy, (lens.width, lens.height), origin
        )
        describe = Describer(description, camera)
        image_modes = [_choose_image_mode(device, name, profile, origin) for name in channels]
        with _streaming([(sensor, profile), *image_modes], receiver):
            _log.info(f"Reading {origin}: {lens.width}×{lens.height} at {profile.fps()} frames a second")
            number = -1
            last_count = None
            while True:
                frames = _next_frames(receiver, channels, align, origin)
                # The SDK has a small pool of buffers, and capture stalls while they are all held.
                depth = np.array(frames[DEPTH].get_data())
                images = {name: np.array(frames[name].get_data()) for name in channels}
                count = frames[DEPTH].frame_number
                unit_m = plain_unit(frames[DEPTH].as_depth_frame().get_units())
                time_s = frames[DEPTH].timestamp / 1000
                del frames
                n_missed = 0 if last_count is None else max(count - last_count - 1, 0)
                number = number + 1 + n_missed
                last_count = count
                frame = Frame(
                    depth,
                    depth_unit=unit_m,
                    name=numbered_name("", number),
                    time_s=time_s,
                    origin=f"frame {number} of {origin}",
                    n_missed=n_missed,
                )
                yield describe(frame.with_images(images))


def _open(name: Name, overrides: Overrides, options: Options) -> FrameSource:
    """The camera streams only while its frames are being iterated over."""
    size = None if options.size is None else parse_size(options.size)
    description = overrides.describe(None)
    device = _find_device(str(name).partition(":")[2] or None)
    origin = f"RealSense {_serial(device)}"
    with _using(origin):
        _choose_mode(device, size, options.fps, origin)

    frames = partial(_frames, device, size, options.fps, description, origin)
    return FrameSource(origin, lambda families: telling_of_unseen(frames(families)), is_live=True)


def _is_camera(name: Name) -> bool:
    return isinstance(name, str) and bool(_NAME.fullmatch(name))


CAMERA = Kind(_is_camera, _open, ("size", "fps", "live"), is_path=False)


class RecordingAligner:
    """Moves a recording's colour onto its depth.

    The SDK aligns only its own frames, so the images go in through a software device. The recording gives
    the two lenses and the step between them. Its frames are not played back by the SDK, which pairs them as
    threads happen to deliver them.
    """

    def __init__(self, path: Path, unit_m: float | None) -> None:
        rs = self._rs = import_extra("pyrealsense2", "realsense", f"aligning the colour of {path}")
        self._path = path
        self._unit_m = unit_m or MILLIMETRE
        self._device = rs.software_device()
        self._queue = rs.frame_queue(2)
        try:
            playback = rs.context().load_device(str(path))
            profiles = [each for sensor in playback.query_sensors() for each in sensor.get_stream_profiles()]
            recorded = {profile.stream_type(): profile for profile in reversed(profiles)}
            depth = recorded[rs.stream.depth]
            colour = recorded[rs.stream.color]
            self._streams = [self._add(depth, rs.format.z16, 2), self._add(colour, rs.format.rgb8, 3)]
            self._streams[0][1].register_extrinsics_to(self._streams[1][1], depth.get_extrinsics_to(colour))
        except (RuntimeError, KeyError) as error:
            raise InputError(
                f"RealSense's SDK finds no calibration in {path} ({error}), so its colour cannot be aligned "
                "with its depth; give the file as the SDK recorded it"
            ) from error
        self._align = rs.align(rs.stream.depth)

    def _add(self, recorded: Any, pixel_format: Any, pixel_bytes: int) -> tuple[Any, Any]:
        """A started sensor with the recorded stream's lens, and its profile."""
        rs = self._rs
        stream = rs.video_stream()
        stream.intrinsics = recorded.as_video_stream_profile().get_intrinsics()
        stream.width, stream.height = stream.intrinsics.width, stream.intrinsics.height
        stream.type = recorded.stream_type()
        stream.uid = int(stream.type)
        stream.fps = recorded.fps()
        stream.fmt = pixel_format
        stream.bpp = pixel_bytes
        sensor = self._device.add_sensor(recorded.stream_name())
        if stream.type == rs.stream.depth:
            sensor.add_read_only_option(rs.option.depth_units, self._unit_m)
        profile = sensor.add_video_stream(stream)
        sensor.open(profile)
        sensor.start(self._queue)
        return sensor, profile.as_video_stream_profile()

    def _as_frame(self, sensor: Any, profile: Any, image: Array) -> Any:
        if image.shape[:2] != (profile.height(), profile.width()):
            raise InputError(f"{self._path} changes the size of its frames; record with one size throughout")
        frame = self._rs.software_video_frame()
        frame.bpp = image[0, 0].nbytes
        frame.stride = image[0].nbytes
        frame.pixels = np.ascontiguousarray(image)
        frame.profile = profile
        frame.depth_units = self._unit_m
        sensor.on_video_frame(frame)
        return self._queue.wait_for_frame(TIMEOUT_MS)

    def __call__(self, depth: Array, colour: Array) -> Array:
        """(H, W, 3) uint8 colour for each depth pixel, and black with no reading or outside its view."""
        colour = (colour >> 8 * (colour.itemsize - 1)).astype(np.uint8)
        images = depth.astype(np.uint16), colour if colour.ndim == 3 else np.dstack([colour] * 3)
        frames = [self._as_frame(*stream, image) for stream, image in zip(self._streams, images, strict=True)]
        join = self._rs.processing_block(
            lambda _, source: source.frame_ready(source.allocate_composite_frame(frames))
        )
        joined: list[Any] = []
        join.start(joined.append)
        join.invoke(frames[0])
        aligned = self._align.process(joined.pop().as_frameset())
        return np.array(aligned.get_color_frame().get_data())
