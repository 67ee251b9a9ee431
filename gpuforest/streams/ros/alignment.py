"""Moving a RealSense recording's colour onto its depth, with the SDK's own alignment."""

from pathlib import Path
from typing import Any

import numpy as np

from gpuforest.core.arrays import Array
from gpuforest.core.errors import InputError
from gpuforest.core.extras import import_extra
from gpuforest.data.depth.units import MILLIMETRE

_PATIENCE_MS = 5000


class RecordingAligner:
    """The SDK aligns only its own frames, so the images go in through a software device.

    The recording gives the two lenses and the step between them. Its frames are not played back by the SDK,
    which pairs them as threads happen to deliver them.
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
        return self._queue.wait_for_frame(_PATIENCE_MS)

    def __call__(self, depth: Array, colour: Array) -> Array:
        """(H, W, 3) uint8 colour for each pixel of the depth, and black where it has no reading."""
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
