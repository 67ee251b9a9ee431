"""The live path, on the SDK's own software device."""

import threading
import time

import numpy as np
import pytest

from gpuforest.core.errors import InputError
from gpuforest.data.depth.units import depth_in
from gpuforest.data.shapes import draw_shapes
from gpuforest.streams.sources import open_source, realsense
from tests.streams.results import labels_in, lines_of

rs = pytest.importorskip("pyrealsense2", exc_type=ImportError)  # it needs the system's libusb

DEPTH = draw_shapes(4, seed=5)[0]
FOCAL_PX, UNIT_M = 110.0, 0.00025


class Camera:
    def __init__(self, serial="123"):
        self.device = rs.software_device()
        self.device.register_info(rs.camera_info.serial_number, serial)
        self.sensor = self.device.add_sensor("Depth")
        self.sensor.add_read_only_option(rs.option.depth_units, UNIT_M)
        self.slow, self.profile = self._add_mode(15), self._add_mode(30)

    def _add_mode(self, fps):
        lens, stream = rs.intrinsics(), rs.video_stream()
        lens.width, lens.height, lens.fx, lens.fy, lens.ppx, lens.ppy = 80, 60, FOCAL_PX, FOCAL_PX, 41, 29
        stream.type, stream.fmt, stream.bpp, stream.intrinsics = rs.stream.depth, rs.format.z16, 2, lens
        stream.width, stream.height, stream.fps = 80, 60, fps
        return self.sensor.add_video_stream(stream, fps == 30)

    def send(self, number):
        frame = rs.software_video_frame()
        frame.pixels, frame.bpp, frame.stride, frame.depth_units = DEPTH[number % 4] * 4, 2, 160, UNIT_M
        frame.frame_number, frame.timestamp = number, 40.0 * number
        frame.profile = self.profile.as_video_stream_profile()
        self.sensor.on_video_frame(frame)


@pytest.fixture
def camera(monkeypatch):
    """The SDK does not list software devices among those that are connected, so the list is replaced."""
    camera = Camera()
    monkeypatch.setattr(realsense, "connected_devices", lambda: [camera.device])
    return camera


@pytest.fixture
def running(camera):
    """Sends frames whenever the sensor is open."""
    stop = threading.Event()

    def send():
        number = 0
        while not stop.wait(0.002):
            if camera.sensor.get_active_streams():
                camera.send(number)
                number += 1

    thread = threading.Thread(target=send)
    thread.start()

    def halt():
        stop.set()
        thread.join()

    yield halt
    halt()


def test_frames_are_labelled_with_the_cameras_own_unit_and_lens(
    camera, running, command, forest, forest_file, tmp_path
):
    outcome = command("label", forest_file, "realsense", "-o", tmp_path / "out", "--frames", 6, "--json")
    *frames, summary = lines_of(outcome)
    sent = [round(frame["time_s"] / 0.04) % 4 for frame in frames]
    assert np.array_equal(labels_in(tmp_path / "out"), forest.predict(DEPTH[sent], FOCAL_PX))
    assert (summary["frames"], summary["dropped"]) == (6, int(frames[-1]["frame"]) - 5)
    assert not camera.sensor.get_active_streams()


def test_kept_frames_do_not_stall_capture_and_gaps_are_counted(camera, running, monkeypatch):
    frames = iter(open_source("realsense:123"))
    next(frames)
    running()
    kept = []
    for number in range(10_000, 10_300, 3):
        for unread in range(3):
            camera.send(number + unread)
        kept.append(next(frames))
    assert [frame.n_missed for frame in kept[1:]] == [2] * 99
    assert np.array_equal([depth_in(frame) for frame in kept], DEPTH[np.arange(10_002, 10_300, 3) % 4])
    assert not any(frame.depth.base for frame in kept)
    monkeypatch.setattr(realsense, "TIMEOUT_MS", 20)
    with pytest.raises(InputError, match="RealSense 123 sent no frame"):
        next(frames)
    assert not camera.sensor.get_active_streams()


def test_a_mode_or_camera_that_is_not_there_lists_those_that_are(camera, command, forest_file, monkeypatch):
    def label(*words):
        return command("label", forest_file, "--json", *words)

    label("realsense", "--size", "640x480").assert_refused("80x60 at 15", "80x60 at 30")
    label("realsense:9").assert_refused("realsense:123")
    monkeypatch.setattr(realsense, "connected_devices", lambda: [camera.device, Camera("456").device])
    label("realsense").assert_refused("several", "realsense:123", "realsense:456")
    monkeypatch.setattr(realsense, "connected_devices", list)
    label("realsense").assert_refused("no RealSense camera")


def test_what_the_sdk_records_gives_the_same_labels(command, forest, forest_file, tmp_path):
    pytest.importorskip("rosbags")
    camera = Camera()
    try:
        path = tmp_path / "take.bag"
        recorder = rs.recorder(str(path), camera.device)
    except RuntimeError:  # newer SDKs record only ROS 2
        path = tmp_path / "take.db3"
        recorder = rs.recorder(str(path), camera.device)
    sensor, queue = recorder.query_sensors()[0], rs.frame_queue(1)
    sensor.open(camera.profile)
    sensor.start(queue)
    for number in range(4):
        camera.send(number)
        time.sleep(0.02)
    sensor.stop()
    sensor.close()
    del sensor, recorder
    assert command("label", forest_file, path, "-o", tmp_path / "out").code == 0
    assert np.array_equal(labels_in(tmp_path / "out"), forest.predict(DEPTH, FOCAL_PX))
