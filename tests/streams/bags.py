"""Writes small ROS recordings."""

import io
import struct
from contextlib import contextmanager

import numpy as np
import pytest
from PIL import Image

KINDS = {"ros1": "take.bag", "ros2": "take", "mcap": "take"}


class Recorder:
    def __init__(self, writer, store, is_ros1):
        self.writer, self.store, self.is_ros1, self.connections, self.time_ns = writer, store, is_ros1, {}, 0

    def make(self, kind, **fields):
        return self.store.types[kind](**fields)

    def write(self, topic, kind, tail=b"", frame_id="depth", stamp_s=0, **fields):
        if kind.startswith("sensor_msgs"):
            stamp = self.make(
                "builtin_interfaces/msg/Time", sec=int(stamp_s), nanosec=round(stamp_s % 1 * 1e9)
            )
            sequence = {"seq": 0} if self.is_ros1 else {}
            fields["header"] = self.make("std_msgs/msg/Header", stamp=stamp, frame_id=frame_id, **sequence)
        if topic not in self.connections:
            self.connections[topic] = self.writer.add_connection(topic, kind, typestore=self.store)
        serialize = self.store.serialize_ros1 if self.is_ros1 else self.store.serialize_cdr
        self.time_ns += 500_000_000
        self.writer.write(
            self.connections[topic], self.time_ns, bytes(serialize(self.make(kind, **fields), kind)) + tail
        )

    def image(self, topic, array, encoding="16UC1", padding=0, cut=0, **options):
        rows = np.pad(array.view(np.uint8).reshape(len(array), -1), ((0, 0), (0, padding)), constant_values=7)
        self.write(
            topic,
            "sensor_msgs/msg/Image",
            height=array.shape[0],
            width=array.shape[1],
            encoding=encoding,
            is_bigendian=int(array.dtype.byteorder == ">"),
            step=rows.shape[1],
            data=rows.ravel()[cut:],
            **options,
        )

    def compressed(self, topic, array, form="16UC1; compressedDepth png", quantisation=(0, 0), cut=None):
        png = io.BytesIO()
        Image.fromarray(array).save(png, "PNG")
        header = struct.pack("<iff", 0, *quantisation) if "compressedDepth" in form else b""
        content = np.frombuffer(header + png.getvalue()[:cut], np.uint8)
        self.write(topic, "sensor_msgs/msg/CompressedImage", format=form, data=content)

    def packed(self, topic, form, content):
        self.write(topic, "sensor_msgs/msg/CompressedImage", format=form, data=np.frombuffer(content, "u1"))

    def rvl(self, topic, array, size=None, cut=None):
        runs = pytest.importorskip("rvl").compress(array.tobytes())[4:cut]
        header = bytes(12) + struct.pack("<II", *(size or array.shape[::-1]))
        self.packed(topic, "16UC1; compressedDepth rvl", header + runs)

    def zstd(self, topic, array, compress):
        header = struct.pack("<II?II", *array.shape, False, array[0].nbytes, 5) + b"16UC1"
        self.packed(topic, "zstd", header + compress(array.tobytes()))

    def tiff(self, topic, array):
        content = io.BytesIO()
        Image.fromarray(array).save(content, "TIFF", compression="tiff_lzw")
        self.packed(topic, "16UC1; tiff compressed", content.getvalue())

    def camera(self, topic, focal_px, centre=(40, 30), rectified_px=0.0):
        matrices = {
            "d": [],
            "k": [focal_px, 0, centre[0], 0, focal_px, centre[1], 0, 0, 1],
            "r": np.eye(3).ravel(),
            "p": [rectified_px, 0, centre[0], 0, 0, rectified_px, centre[1], 0, 0, 0, 1, 0],
        }
        roi = {"x_offset": 0, "y_offset": 0, "height": 0, "width": 0, "do_rectify": False}
        self.write(
            topic,
            "sensor_msgs/msg/CameraInfo",
            height=60,
            width=80,
            distortion_model="plumb_bob",
            binning_x=0,
            binning_y=0,
            roi=self.make("sensor_msgs/msg/RegionOfInterest", **roi),
            **{
                key.upper() if self.is_ros1 else key: np.array(value, float)
                for key, value in matrices.items()
            },
        )


@contextmanager
def recording(folder, kind="ros2", compression=None):
    """Gives a Recorder whose `path` is what a user would name."""
    pytest.importorskip("rosbags")
    from rosbags import rosbag1, rosbag2
    from rosbags.typesys import Stores, get_typestore

    path = folder / KINDS[kind]
    if kind == "ros1":
        writer = rosbag1.Writer(path)
    else:
        storage = rosbag2.StoragePlugin.MCAP if kind == "mcap" else rosbag2.StoragePlugin.SQLITE3
        writer = rosbag2.Writer(path, version=9, storage_plugin=storage)
        if compression:
            writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    with writer:
        store = get_typestore(Stores.ROS1_NOETIC if kind == "ros1" else Stores.ROS2_HUMBLE)
        recorder = Recorder(writer, store, kind == "ros1")
        recorder.path = path / "take.mcap" if kind == "mcap" else path
        yield recorder
