"""The other nodes of a robot: cameras that send frames, and listeners that keep what gpuforest publishes."""

import array
import threading
import time

import numpy as np
import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo, Image

FRAME_ID = "depth_optical_frame"
FIRST_SECOND = 1_700_000_000
TICK_NS = 33_333_337  # stamps need all their digits
PATIENCE_S = 180  # `track` compiles its kernels first


def image(pixels, encoding="16UC1"):
    height, width = pixels.shape[:2]
    data = array.array("B", pixels.tobytes())
    return Image(height=height, width=width, encoding=encoding, step=pixels[0].nbytes, data=data)


def pixels_of(message):
    dtype = np.uint16 if message.encoding == "mono16" else np.uint8
    return np.frombuffer(message.data, dtype).reshape(message.height, message.width, -1).squeeze()


def camera_info(shape, focal_px, centre_px=None):
    x, y = centre_px or (shape[1] / 2, shape[0] / 2)
    k = np.array([focal_px, 0, x, 0, focal_px, y, 0, 0, 1], float)
    return CameraInfo(height=shape[0], width=shape[1], k=k)


def tick_of(stamp_ns):
    tick, rest = divmod(stamp_ns - FIRST_SECOND * 10**9, TICK_NS)
    assert rest == 0
    return tick


def stamp_ns(message):
    return message.header.stamp.sec * 10**9 + message.header.stamp.nanosec


def wait_until(condition):
    deadline_s = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline_s
        time.sleep(0.02)


class Robot:
    def __init__(self):
        self._context = rclpy.Context()
        self._context.init([])
        self.node = rclpy.create_node("robot", context=self._context)
        self._executor = SingleThreadedExecutor(context=self._context)
        self._executor.add_node(self.node)
        self._senders = []
        self.tick = 0
        self.pause_s = 0.05  # between ticks
        self.last_tick = float("inf")  # after which the cameras fall silent
        self._is_running = True
        self._thread = threading.Thread(target=self._run)
        self._thread.start()

    def _run(self):
        while self._is_running:
            if self.tick < self.last_tick:
                for send in list(self._senders):
                    send(self.tick + 1)
                self.tick += 1
            next_s = time.monotonic() + self.pause_s
            while (left_s := next_s - time.monotonic()) > 0:
                self._executor.spin_once(left_s)

    def send(self, topic, message, late_ticks=0, frame_id=FRAME_ID):
        """At each tick, the message, or what this function of the tick gives, stamped with the tick."""
        make = message if callable(message) else lambda _: message
        publisher = self.node.create_publisher(type(make(0)), topic, qos_profile_sensor_data)

        def send(tick):
            sent = make(tick - late_ticks)
            stamp = sent.header.stamp
            stamp.sec, stamp.nanosec = divmod(FIRST_SECOND * 10**9 + (tick - late_ticks) * TICK_NS, 10**9)
            sent.header.frame_id = frame_id
            publisher.publish(sent)

        self._senders.append(send)

    def camera(self, depth, focal_px, **options):
        self.send("/camera/depth/image_rect_raw", depth if callable(depth) else image(depth))
        shape = (depth(0).height, depth(0).width) if callable(depth) else depth.shape
        self.send("/camera/depth/camera_info", camera_info(shape, focal_px, **options))

    def listen(self, topic, kind):
        """With the reliable QoS that RViz has by default."""
        heard = []
        self.node.create_subscription(kind, topic, lambda message: heard.append(message), 10)
        return heard

    def close(self):
        self._is_running = False
        self._thread.join()
        self._executor.shutdown()
        self.node.destroy_node()
        self._context.shutdown()
