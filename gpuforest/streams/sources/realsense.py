"""Depth, colour and infrared from a RealSense camera, through its SDK."""

import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from math import prod
from typing import Any

import numpy as np

from gpuforest.core.errors import InputError
from gpuforest.core.extras import import_extra
from gpuforest.core.families import COLOUR, DEPTH, DEPTH_ONLY, INFRARED, Families, channels_of, needs_depth
from gpuforest.data.cameras.intrinsics import PartialCamera
from gpuforest.data.layouts.description import Description
from gpuforest.streams.frames import DepthFrame, Frames, FrameSource, as_described, numbered_name, plain_unit

PATIENCE_MS = 5000  # a camera that is silent for longer has stopped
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


def find_device(serial: str | None) -> Any:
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
    deadline_s = time.monotonic() + PATIENCE_MS / 1000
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
    raise InputError(f"{origin} sent no {missing} for {PATIENCE_MS / 1000:g} s; {_ADVICE}")


def _frames(
    device: Any, size: tuple[int, int] | None, fps: int | None, families: Families, origin: str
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
        image_modes = [_choose_image_mode(device, name, profile, origin) for name in channels]
        with _streaming([(sensor, profile), *image_modes], receiver):
            _log.info(f"Reading {origin}: {lens.width}×{lens.height} at {profile.fps()} frames a second")
            number = -1
            last_count = None
            while True:
                frames = _next_frames(receiver, channels, align, origin)
                # The SDK has a small pool of buffers, and capture stalls while they are all held.
                stored = np.array(frames[DEPTH].get_data())
                images = {name: np.array(frames[name].get_data()) for name in channels}
                count = frames[DEPTH].frame_number
                unit_m = plain_unit(frames[DEPTH].as_depth_frame().get_units())
                time_s = frames[DEPTH].timestamp / 1000
                del frames
                n_missed = 0 if last_count is None else max(count - last_count - 1, 0)
                number = number + 1 + n_missed
                last_count = count
                name = numbered_name("", number)
                yield DepthFrame(
                    name, f"frame {number} of {origin}", stored, unit_m, camera, time_s, n_missed, images
                )


def open_device(
    device: Any, description: Description, size: tuple[int, int] | None = None, fps: int | None = None
) -> FrameSource:
    """The frames of a `pyrealsense2.device`, which streams only while they are being iterated over."""
    origin = f"RealSense {_serial(device)}"
    with _using(origin):
        _choose_mode(device, size, fps, origin)

    def read(families: Families = DEPTH_ONLY) -> Frames:
        return as_described(_frames(device, size, fps, families, origin), description)

    return FrameSource(origin, read, True, read_with=read)
