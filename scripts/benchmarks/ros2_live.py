"""Sends 640×480 depth at 30 frames a second to `gpuforest label --publish`, which runs in another process.

    scripts/with-ros python scripts/benchmarks/ros2_live.py DATA

It reports the frames that got no answer, the time from sending a frame to receiving its answer, and the
node's memory. DATA holds tabletop/learn and tabletop/test. Run it on a machine that is doing nothing else.
It exits with 1 if memory grows.
"""

import array
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import typer
from timing import hardware

import gpuforest as gf
from gpuforest.core.tables import format_table
from gpuforest.streams.ros.node import Node, import_ros, message_class
from gpuforest.streams.ros.topics import CAMERA_INFO
from gpuforest.streams.sinks.ros import IMAGE, MARKERS
from gpuforest.streams.sources.topic import LARGE_BUFFERS

_TOPIC = "/camera/depth/image_rect_raw"
_FRAMES_PER_SECOND = 30
_WARM_UP_ANSWERS = 30
_LAST_ANSWERS_S = 1.0
_MOST_GROWTH = 0.02


class Camera:
    """Sends frames in turn, stamped with the time, and notes how long each stamp takes to come back."""

    def __init__(self, node: Node, frames: gf.Dataset, objects: bool) -> None:
        sensor = import_ros("rclpy.qos").qos_profile_sensor_data
        self._node = node
        self._images = node.ros.create_publisher(message_class(IMAGE), _TOPIC, sensor)
        self._infos = node.ros.create_publisher(
            message_class(CAMERA_INFO), "/camera/depth/camera_info", sensor
        )
        k = np.array([525, 0, 320, 0, 525, 240, 0, 0, 1], float)
        self._info = message_class(CAMERA_INFO)(height=480, width=640, k=k)
        self._frames = [array.array("B", frames.frame(i).depth.tobytes()) for i in range(len(frames))]
        self._numbers = count()
        self.latencies_ms: dict[int, float] = {}  # by stamp
        node.ros.create_subscription(message_class(IMAGE), "/gpuforest/labels", self._receive, 5)
        if objects:
            node.ros.create_subscription(message_class(MARKERS), "/gpuforest/objects", self._receive, 5)

    def _receive(self, message: Any) -> None:
        """A frame's latency is that of its last message."""
        stamp = getattr(message, "markers", [message])[0].header.stamp
        stamp_ns = stamp.sec * 10**9 + stamp.nanosec
        self.latencies_ms[stamp_ns] = (time.time_ns() - stamp_ns) / 1e6

    def listen_until(self, clock_s: float) -> None:
        while (left_s := clock_s - time.monotonic()) > 0:
            self._node.spin(left_s)
        self._node.spin(0)

    def send(self) -> int:
        data = self._frames[next(self._numbers) % len(self._frames)]
        image = message_class(IMAGE)(height=480, width=640, encoding="16UC1", step=1280, data=data)
        stamp_ns = time.time_ns()
        image.header.stamp.sec, image.header.stamp.nanosec = divmod(stamp_ns, 10**9)
        self._images.publish(image)
        self._infos.publish(self._info)
        return stamp_ns


def resident_mb(process: int) -> float:
    return int(Path(f"/proc/{process}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def measure(
    camera: Camera, labelling: "subprocess.Popen[bytes]", seconds: int
) -> tuple[list[list[str]], float]:
    """The rows of the report, and the share by which memory grew from the run's second tenth to its last."""
    while len(camera.latencies_ms) < _WARM_UP_ANSWERS:
        if labelling.poll() is not None:
            raise SystemExit("gpuforest stopped")
        camera.send()
        camera.listen_until(time.monotonic() + 1 / _FRAMES_PER_SECOND)
    stamps_ns = []
    memory_mb = []
    began_s = time.monotonic()
    for i in range(seconds * _FRAMES_PER_SECOND):
        stamps_ns.append(camera.send())
        memory_mb.append(resident_mb(labelling.pid))
        camera.listen_until(began_s + (i + 1) / _FRAMES_PER_SECOND)
    taken_s = time.monotonic() - began_s
    camera.listen_until(time.monotonic() + _LAST_ANSWERS_S)

    latencies_ms = [camera.latencies_ms[stamp] for stamp in stamps_ns if stamp in camera.latencies_ms]
    n_dropped = len(stamps_ns) - len(latencies_ms)
    tenths_mb = [float(np.median(part)) for part in np.array_split(memory_mb, 10)]
    rows = [
        ["sent", f"{len(stamps_ns):,} frames in {taken_s:.1f} s"],
        ["dropped", f"{n_dropped:,} ({n_dropped / len(stamps_ns):.1%})"],
        ["latency", "p50 {:.1f} ms, p99 {:.1f} ms".format(*np.percentile(latencies_ms, (50, 99)))],
        [
            "memory",
            f"{tenths_mb[1]:.0f} MB early, {tenths_mb[-1]:.0f} MB late, {max(memory_mb):.0f} MB at most",
        ],
    ]
    return rows, tenths_mb[-1] / tenths_mb[1] - 1


def main(
    data: Path, seconds: int = 60, objects: bool = True, stride: int = 1, large_buffers: bool = True
) -> None:
    if large_buffers:
        os.environ["FASTDDS_BUILTIN_TRANSPORTS"] = LARGE_BUFFERS
    learn, test = (
        gf.open_dataset(data / "tabletop" / split, descriptor="osd") for split in ("learn", "test")
    )
    with tempfile.TemporaryDirectory() as folder, closing(Node("camera")) as node:
        model_file = Path(folder, "table.gpuforest")
        gf.RandomForest().fit(learn).save(model_file)
        camera = Camera(node, test, objects)
        flags = ["--publish", "--stride", str(stride), *["--objects", "object"] * objects]
        command = [sys.executable, "-m", "gpuforest", "label", str(model_file), f"ros2:{_TOPIC}", *flags]
        with subprocess.Popen(command) as labelling:
            try:
                rows, growth = measure(camera, labelling, seconds)
            finally:
                labelling.send_signal(signal.SIGINT)
    print(f"\n{hardware()}; {' '.join(flags)}; {'large' if large_buffers else 'usual'} buffers")
    print(format_table(rows, n_left=2))
    raise typer.Exit(0 if growth <= _MOST_GROWTH else 1)


if __name__ == "__main__":
    typer.run(main)
