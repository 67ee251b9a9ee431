"""Colour and infrared from ROS recordings and from RealSense."""

import io
import threading
import time
from contextlib import closing

import numpy as np
import pytest
from PIL import Image

import gpuforest as gf
from gpuforest.data.depth.units import depth_in
from gpuforest.data.shapes import draw_shapes
from gpuforest.streams.sources import realsense
from tests.streams.bags import recording

DEPTH = draw_shapes(3, seed=5)[0]
COLOUR = np.random.default_rng(0).integers(0, 256, (6, 60, 80, 3), np.uint8)
WITH_COLOUR = ("depth", "colour")


def channels(source, families=WITH_COLOUR, name="colour", **options):
    return [frame.images[name] for frame in gf.open_source(source, **options).using(families)]


def png(bag, topic, image, **options):
    content = io.BytesIO()
    Image.fromarray(image).save(content, "PNG")
    data = np.frombuffer(content.getvalue(), np.uint8)
    bag.write(topic, "sensor_msgs/msg/CompressedImage", format="bgr8; png compressed", data=data, **options)


FORMS = {
    "rgb8": lambda bag, image, **at: bag.image("/color/image", image, "rgb8", padding=3, **at),
    "bgra8": lambda bag, image, **at: bag.image(
        "/color/image", image[..., [2, 1, 0, 0]].copy(), "bgra8", **at
    ),
    "png": lambda bag, image, **at: png(bag, "/color/image/compressed", image, **at),
}


@pytest.mark.parametrize(("form", "kind"), list(zip(FORMS, ["ros1", "ros2", "mcap"], strict=True)))
def test_each_depth_frame_gets_the_colour_with_the_nearest_stamp(form, kind, tmp_path):
    with recording(tmp_path, kind) as bag:
        for frame, stamp_s in zip(DEPTH, (10.0, 10.14, 10.44), strict=True):
            bag.image("/depth/image", frame, stamp_s=stamp_s)
        for i, image in enumerate(COLOUR):
            FORMS[form](bag, image, stamp_s=10.02 + 0.1 * i)
    assert np.array_equal(channels(bag.path), COLOUR[[0, 1, 4]])


def test_frames_with_no_image_near_them_are_left_out_aloud(tmp_path):
    with recording(tmp_path) as bag:
        for i, frame in enumerate(DEPTH):
            bag.image("/depth/image", frame, stamp_s=1 + i)
        bag.image("/color/image", COLOUR[0], "rgb8", stamp_s=3)
        bag.image("/ir/image", DEPTH[0], "mono16", stamp_s=99)
    with pytest.warns(gf.InputWarning, match="2 of the 3 frames.*no colour"):
        (frame,) = gf.open_source(bag.path).using(WITH_COLOUR)
    assert np.array_equal(frame.depth, DEPTH[2])
    with pytest.raises(gf.InputError, match=r"3 of the 3 frames.*no infrared.*one clock"):
        channels(bag.path, ("depth", "infrared"), "infrared")


def test_the_aligned_topic_is_found_and_a_missing_or_unaligned_one_is_named(tmp_path):
    with recording(tmp_path) as bag:
        for name, focal_px in {"depth": 60.0, "aligned_depth_to_color": 90.0, "color": 90.0}.items():
            bag.camera(f"/{name}/camera_info", focal_px)
        bag.image("/depth/image", DEPTH[0], stamp_s=1)
        bag.image("/aligned_depth_to_color/image", DEPTH[1], stamp_s=1)
        bag.image("/a_wide/image", COLOUR[1, :30], "rgb8", stamp_s=1)
        bag.image("/color/image", COLOUR[0], "rgb8", stamp_s=1)
    assert np.array_equal(channels(bag.path, topic="aligned_depth_to_color/image"), COLOUR[:1])
    with pytest.raises(
        gf.InputError, match=r"aligned with /depth/image.*80×30.*another camera_info.*`topic`"
    ):
        channels(bag.path, topic="depth/image")
    with pytest.raises(gf.InputError, match=r"no infrared topic(.|\n)*/color/image"):
        channels(bag.path, ("depth", "infrared"), topic="depth/image")


def test_with_no_camera_info_another_frame_id_is_another_viewpoint(tmp_path):
    with recording(tmp_path) as bag:
        bag.image("/depth/image", DEPTH[0], stamp_s=1)
        bag.image("/color/image", COLOUR[0], "rgb8", frame_id="rgb", stamp_s=1)
        bag.image("/infra1/image", COLOUR[1, :, :, 0].copy(), "mono8", frame_id="infra1", stamp_s=1)
    with pytest.raises(gf.InputError, match="is in the frame 'rgb'"):
        channels(bag.path)
    assert np.array_equal(channels(bag.path, ("colour",)), COLOUR[:1])
    assert np.array_equal(channels(bag.path, ("depth", "infrared"), "infrared"), COLOUR[1:2, :, :, :1])


def test_a_recording_with_no_depth_serves_a_model_with_none(tmp_path):
    with recording(tmp_path) as bag:
        for image in COLOUR:
            bag.image("/image", image, "rgb8")
    assert np.array_equal(channels(bag.path, ("colour",)), COLOUR)


class Camera:
    """Its colour camera is rolled a little and sits to one side, and a wall stands a metre away."""

    WALL = np.full((60, 80), 4000, np.uint16)
    ROLL = 0.1

    def __init__(self):
        rs = self.rs = pytest.importorskip("pyrealsense2", exc_type=ImportError)
        self.device = rs.software_device()
        stereo = self.device.add_sensor("Stereo")
        stereo.add_read_only_option(rs.option.depth_units, 0.00025)
        rows, columns = np.indices((120, 160), np.uint8)
        self.streams = [
            self._add(stereo, rs.stream.depth, 0, rs.format.z16, self.WALL),
            self._add(stereo, rs.stream.infrared, 1, rs.format.y8, COLOUR[0, :, :, 0].copy()),
            self._add(
                self.device.add_sensor("RGB"),
                rs.stream.color,
                0,
                rs.format.rgb8,
                np.dstack([columns, rows, rows]),
            ),
        ]
        step = rs.extrinsics()
        cos, sin = np.cos(self.ROLL), np.sin(self.ROLL)
        step.rotation, step.translation = [cos, sin, 0, -sin, cos, 0, 0, 0, 1], [0.1, 0, 0]
        self.streams[0][1].register_extrinsics_to(self.streams[2][1], step)
        self.device.create_matcher(rs.matchers.default)

    def _add(self, sensor, kind, index, pixel_format, image):
        lens, stream = self.rs.intrinsics(), self.rs.video_stream()
        stream.height, stream.width = lens.height, lens.width = image.shape[:2]
        lens.fx, lens.fy, lens.ppx, lens.ppy = 100, 100, lens.width / 2, lens.height / 2
        stream.type, stream.index, stream.uid, stream.fmt = kind, index, int(kind), pixel_format
        stream.bpp, stream.fps, stream.intrinsics = image[0, 0].nbytes, 30, lens
        return sensor, sensor.add_video_stream(stream, True), image

    def send(self, number):
        for sensor, profile, image in self.streams:
            if any(each.stream_type() == profile.stream_type() for each in sensor.get_active_streams()):
                frame = self.rs.software_video_frame()
                frame.bpp, frame.stride, frame.depth_units = image[0, 0].nbytes, image[0].nbytes, 0.00025
                frame.pixels, frame.profile = image, profile.as_video_stream_profile()
                frame.frame_number, frame.timestamp = number, 1000 + number * 100 / 3
                sensor.on_video_frame(frame)

    def check(self, frame):
        """Each colour pixel holds its own column and row, which geometry predicts."""
        y, x = np.indices((60, 80)) - np.array([30, 40])[:, None, None]
        cos, sin = np.cos(self.ROLL), np.sin(self.ROLL)
        expected = np.dstack([cos * x - sin * y + 10 + 80, sin * x + cos * y + 60])
        assert np.abs(frame.images["colour"][..., :2] - expected).max() < 1.5
        assert np.array_equal(frame.images["infrared"], COLOUR[0, :, :, :1])
        assert np.array_equal(depth_in(frame), self.WALL // 4)


def test_a_cameras_colour_is_moved_onto_its_depth(monkeypatch):
    camera, stop = Camera(), threading.Event()
    monkeypatch.setattr(realsense, "connected_devices", lambda: [camera.device])

    def send():
        number = 0
        while not stop.wait(0.005):
            camera.send(number := number + 1)

    thread = threading.Thread(target=send)
    thread.start()
    with closing(iter(gf.open_source("realsense").using(("depth", "colour", "infrared")))) as frames:
        try:
            taken = [next(frames) for _ in range(3)]
        finally:
            stop.set()
            thread.join()
    for frame in taken:
        camera.check(frame)
    assert not any(sensor.get_active_streams() for sensor, _, _ in camera.streams)
    with pytest.raises(gf.InputError, match="no heat stream"):
        channels("realsense", ("depth", "heat"))


def test_a_recordings_colour_is_moved_onto_its_depth(tmp_path):
    pytest.importorskip("rosbags")
    camera = Camera()
    try:
        recorder = camera.rs.recorder(str(path := tmp_path / "take.bag"), camera.device)
    except RuntimeError:  # newer SDKs record only ROS 2
        recorder = camera.rs.recorder(str(path := tmp_path / "take.db3"), camera.device)
    sensors, queue = list(recorder.query_sensors()), camera.rs.frame_queue(1)
    for sensor in sensors:
        sensor.open(sensor.get_stream_profiles())
        sensor.start(queue)
    for number in range(40):  # more than the SDK has buffers for
        camera.send(number)
        time.sleep(0.02)
    for sensor in sensors:
        sensor.stop()
        sensor.close()
    del sensor, sensors, recorder
    frames = list(gf.open_source(path).using(("depth", "colour", "infrared")))
    assert len(frames) == 40
    for frame in frames:
        camera.check(frame)


def test_the_real_recording_has_colour_only_where_it_has_depth(real_data):
    pytest.importorskip("pyrealsense2", exc_type=ImportError)
    source = gf.open_source(real_data / "formats/realsense-bag/single_depth_color_640x480.bag")
    first, _ = source.using(WITH_COLOUR)
    is_lit = first.images["colour"].any(axis=2)
    assert not is_lit[first.depth == 0].any()
    # The colour camera sees about (390 / 613)² of what the depth camera does.
    assert 0.33 < is_lit.mean() < 0.42


def test_aligned_colour_of_another_size_is_scaled(tmp_path):
    with recording(tmp_path) as bag:
        bag.image("/aligned_depth_to_color/image", DEPTH[0], stamp_s=1)
        bag.image("/color/image", COLOUR[0].repeat(2, 0).repeat(2, 1), "rgb8", stamp_s=1)
    assert np.array_equal(channels(bag.path), COLOUR[:1])
