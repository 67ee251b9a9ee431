"""A node in a running ROS 2 system, through the user's own `rclpy`, and the topics that it finds there."""

import atexit
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import closing
from importlib import import_module
from typing import Any, TypeVar

from gpuforest.core.errors import InputError
from gpuforest.streams.ros.topics import Topics, without_transport

Found = TypeVar("Found")

_KEPT_MESSAGES = 16  # of a topic: enough to pair depth with colour that comes half a second later
_POLL_S = 0.1
_IDLE_SPINS = 3  # rclpy's executor spends some spins on itself, even when messages are waiting
_SAMPLING_S = 2.0  # after which an image topic is taken to be silent, when looking for colour
_OWN_TOPICS = "/parameter_events", "/rosout"


def import_ros(module: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        reason = str(error).partition("\n")[0]
        raise InputError(
            f"ROS 2 needs {module}, which does not load ({reason}); source your ROS, as in "
            "'source /opt/ros/jazzy/setup.bash', and use the Python that it was built for. This is "
            f"Python {sys.version_info.major}.{sys.version_info.minor}"
        ) from error


def message_class(name: str) -> Any:
    """From a type's name, such as sensor_msgs/msg/Image."""
    module, _, kind = name.rpartition("/")
    return getattr(import_ros(module.replace("/", ".")), kind)


class NodeClosedError(Exception):
    """The program is ending."""


class Node:
    """It has a context of its own, and so leaves alone both Ctrl-C and any nodes of the calling program."""

    def __init__(self, name: str) -> None:
        rclpy = import_ros("rclpy")
        self._context = rclpy.Context()
        try:
            self._context.init([])
            self.ros = rclpy.create_node(
                name, context=self._context, enable_rosout=False, start_parameter_services=False
            )
        except Exception as error:  # rclpy's errors share no narrower class
            self._context.try_shutdown()
            raise InputError(f"ROS 2 could not start the node {name!r}: {error}") from error
        self._executor = import_ros("rclpy.executors").SingleThreadedExecutor(context=self._context)
        self._executor.add_node(self.ros)
        self._in_use = threading.Lock()
        self._is_closed = False
        atexit.register(self.close)  # Python aborts if it exits while another thread waits inside rclpy

    def spin(self, wait_s: float) -> None:
        """Hand one message to its callback, waiting for one no longer than this."""
        with self._in_use:
            if self._is_closed:
                raise NodeClosedError
            self._executor.spin_once(wait_s)

    def close(self) -> None:
        was_closed = self._is_closed
        self._is_closed = True
        with self._in_use:
            if not was_closed:
                self._executor.shutdown()
                self.ros.destroy_node()
                self._context.try_shutdown()
        atexit.unregister(self.close)


class Subscription:
    """Subscribes to a topic. `messages` holds the latest, oldest first, each with its number from 0."""

    def __init__(self, node: Node, topic: str, message_type: str) -> None:
        self.messages: deque[tuple[int, Any]] = deque(maxlen=_KEPT_MESSAGES)
        self.number = -1  # of the latest. It counts those that were lost on the way, if ROS says so.
        self.n_received = 0
        self._sequence: int | None = None
        self._node = node

        qos = import_ros("rclpy.qos")
        profile = qos.qos_profile_sensor_data
        latched = qos.DurabilityPolicy.TRANSIENT_LOCAL
        offered = {each.qos_profile.durability for each in node.ros.get_publishers_info_by_topic(topic)}
        if offered == {latched} and topic.endswith("camera_info"):  # it may have been sent only once
            profile = qos.QoSProfile(depth=1, durability=latched)
        # Humble's rclpy gives a callback the message alone.
        gives_info = hasattr(import_ros("rclpy.subscription").Subscription, "CallbackType")
        callback = self._receive if gives_info else lambda message: self._receive(message, {})
        self._subscription = node.ros.create_subscription(
            message_class(message_type), topic, callback, profile
        )

    def _receive(self, message: Any, info: dict[str, Any]) -> None:
        sequence = info.get("publication_sequence_number")
        self.number += max(sequence - self._sequence, 1) if sequence and self._sequence else 1
        self._sequence = sequence
        self.n_received += 1
        self.messages.append((self.number, message))

    def close(self) -> None:
        self._node.ros.destroy_subscription(self._subscription)


class Graph(Topics):
    origin = "ROS 2"
    how_to_choose = "after ros2:"

    def __init__(self, node: Node, timeout_s: float) -> None:
        self.node = node
        self.timeout_s = timeout_s
        self._firsts: dict[str, Any] = {}
        self._first_images: dict[str, Any] = {}

    @property
    def types(self) -> dict[str, str]:
        """Of the topics that have a publisher now."""
        ros = self.node.ros
        names = [name for name, _ in ros.get_topic_names_and_types() if name not in _OWN_TOPICS]
        return {name: each.topic_type for name in names for each in ros.get_publishers_info_by_topic(name)}

    def wait_for(self, find: Callable[[], Found], timeout_s: float | None = None) -> Found:
        """Take messages until `find` gives something true or time runs out, and return what it last gave."""
        deadline_s = time.monotonic() + (self.timeout_s if timeout_s is None else timeout_s)
        while not (found := find()) and time.monotonic() < deadline_s:
            self.node.spin(_POLL_S)
        return found

    def catch_up(self, subscriptions: list[Subscription]) -> None:
        """Take the messages that are already waiting, though not for ever if they keep on coming."""
        n_idle = 0
        for _ in range(_IDLE_SPINS * _KEPT_MESSAGES):
            numbers = [subscription.number for subscription in subscriptions]
            self.node.spin(0)
            n_idle = n_idle + 1 if numbers == [subscription.number for subscription in subscriptions] else 0
            if n_idle == _IDLE_SPINS:
                return

    def subscribe(self, topic: str) -> Subscription:
        if (message_type := self.types.get(topic)) is None:
            raise self.refusal(f"no longer has {topic}")
        return Subscription(self.node, topic, message_type)

    def first(self, topic: str) -> Any:
        if topic not in self._firsts:
            with closing(self.subscribe(topic)) as subscription:
                if not self.wait_for(lambda: subscription.messages):
                    raise self.silence(topic)
                self._firsts[topic] = subscription.messages[0][1]
        return self._firsts[topic]

    def silence(self, topic: str) -> Exception:
        return self.refusal(
            f"has sent nothing on {topic} for {self.timeout_s:g} s; check that the camera is running, or "
            "wait longer with `timeout`"
        )

    @property
    def first_images(self) -> dict[str, Any]:
        """Of the topics that `sample_images` has seen."""
        return self._first_images

    def sample_images(self, depth_topic: str) -> None:
        """Take one message from each image topic. A compressed one is left alone if it has a raw twin."""
        names = self.image_topics
        names = [
            name for name in names if name == without_transport(name) or without_transport(name) not in names
        ]
        self._first_images[depth_topic] = self.first(depth_topic)
        subscriptions = {name: self.subscribe(name) for name in names if name not in self._first_images}
        self.wait_for(
            lambda: all(subscription.messages for subscription in subscriptions.values()),
            min(_SAMPLING_S, self.timeout_s),
        )
        for name, subscription in subscriptions.items():
            subscription.close()
            if subscription.messages:
                self._first_images[name] = subscription.messages[0][1]
