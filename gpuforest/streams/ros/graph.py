"""The topics of a running ROS 2 system: finding them, and keeping their latest messages."""

import time
from collections import deque
from collections.abc import Callable
from contextlib import closing
from typing import Any, TypeVar

from gpuforest.streams.ros.node import Node, import_ros, message_class
from gpuforest.streams.ros.topics import Topics, without_transport

Found = TypeVar("Found")

_KEPT_MESSAGES = 16  # of a topic: enough to pair depth with colour that comes half a second later
_POLL_S = 0.1
_IDLE_SPINS = 3  # rclpy's executor spends some spins on itself, even when messages are waiting
_SAMPLING_S = 2.0  # after which an image topic is taken to be silent, when looking for colour
_OWN_TOPICS = "/parameter_events", "/rosout"


class Inbox:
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

    def catch_up(self, inboxes: list[Inbox]) -> None:
        """Take the messages that are already waiting, though not for ever if they keep on coming."""
        n_idle = 0
        for _ in range(_IDLE_SPINS * _KEPT_MESSAGES):
            numbers = [inbox.number for inbox in inboxes]
            self.node.spin(0)
            n_idle = n_idle + 1 if numbers == [inbox.number for inbox in inboxes] else 0
            if n_idle == _IDLE_SPINS:
                return

    def subscribe(self, topic: str) -> Inbox:
        if (message_type := self.types.get(topic)) is None:
            raise self.refusal(f"no longer has {topic}")
        return Inbox(self.node, topic, message_type)

    def first(self, topic: str) -> Any:
        if topic not in self._firsts:
            with closing(self.subscribe(topic)) as inbox:
                if not self.wait_for(lambda: inbox.messages):
                    raise self.silence(topic)
                self._firsts[topic] = inbox.messages[0][1]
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
        inboxes = {name: self.subscribe(name) for name in names if name not in self._first_images}
        self.wait_for(
            lambda: all(inbox.messages for inbox in inboxes.values()), min(_SAMPLING_S, self.timeout_s)
        )
        for name, inbox in inboxes.items():
            inbox.close()
            if inbox.messages:
                self._first_images[name] = inbox.messages[0][1]
