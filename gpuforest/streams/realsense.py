"""Depth from a RealSense camera, through its SDK."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from gpuforest.base.errors import InputError
from gpuforest.base.extras import import_extra
from gpuforest.data.description import Description
from gpuforest.data.intrinsics import Intrinsics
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


def _choose_mode(device: Any, size: tuple[int, int] | None, fps: int | None, origin: str) -> tuple[Any, Any]:
    """The sensor and its profile. What is not asked for is as near as can be to the camera's default."""
    rs = _sdk()
    modes = [
        (sensor, profile, (video.width(), video.height()))
        for sensor in device.query_sensors()
        for profile in sensor.get_stream_profiles()
        if profile.stream_type() == rs.stream.depth and profile.format() == rs.format.z16
        for video in [profile.as_video_stream_profile()]
    ]
    fitting = [mode for mode in modes if size in (None, mode[2]) and fps in (None, mode[1].fps())]
    if not fitting:
        offered = ", ".join(f"{w}x{h} at {profile.fps()}" for _, profile, (w, h) in modes) or "none"
        raise InputError(f"{origin} has no such depth mode; its `size` and `fps` can be: {offered}")
    _, usual, usual_size = max(modes, key=lambda mode: mode[1].is_default())
    return min(fitting, key=lambda mode: (mode[2] != usual_size, abs(mode[1].fps() - usual.fps())))[:2]


def _frames(device: Any, size: tuple[int, int] | None, fps: int | None, origin: str) -> Frames:
    queue = _sdk().frame_queue(1)  # which keeps only the newest
    with _using(origin):
        sensor, profile = _choose_mode(device, size, fps, origin)
        lens = profile.as_video_stream_profile().get_intrinsics()
        camera = Intrinsics.checked(lens.fx, lens.fy, lens.ppx, lens.ppy, (lens.width, lens.height), origin)
        sensor.open(profile)
        try:
            sensor.start(queue)
            _log.info(f"Reading {origin}: {lens.width}×{lens.height} at {profile.fps()} frames a second")
            number = -1
            last_count = None
            while True:
                arrived, frame = queue.try_wait_for_frame(PATIENCE_MS)
                if not arrived:
                    raise InputError(f"{origin} sent no frame for {PATIENCE_MS / 1000:g} s; {_ADVICE}")
                # The SDK has a small pool of buffers, and capture stalls while they are all held.
                stored = np.array(frame.get_data())
                count = frame.frame_number
                unit_m = plain_unit(frame.as_depth_frame().get_units())
                time_s = frame.timestamp / 1000
                del frame
                n_missed = 0 if last_count is None else max(count - last_count - 1, 0)
                number = number + 1 + n_missed
                last_count = count
                name = numbered_name("", number)
                yield DepthFrame(
                    name, f"frame {number} of {origin}", stored, unit_m, camera, time_s, n_missed
                )
        finally:
            for release in (sensor.stop, sensor.close):
                with suppress(RuntimeError):  # the camera may have been unplugged
                    release()


def open_device(
    device: Any, description: Description, size: tuple[int, int] | None = None, fps: int | None = None
) -> FrameSource:
    """The frames of a `pyrealsense2.device`, which streams only while they are being iterated over."""
    origin = f"RealSense {_serial(device)}"
    with _using(origin):
        _choose_mode(device, size, fps, origin)

    return FrameSource(origin, lambda: as_described(_frames(device, size, fps, origin), description), True)
