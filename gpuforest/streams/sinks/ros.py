"""An output that publishes each frame's results on ROS 2 topics, with the stamp and frame of the input."""

import logging
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from gpuforest.body.parts import JOINT_NAMES
from gpuforest.core.families import needs_depth
from gpuforest.models.model import Model
from gpuforest.streams.answers import LabelledFrame
from gpuforest.streams.frames import Header
from gpuforest.streams.ros.messages import (
    CLOUD,
    IMAGE,
    MARKERS,
    Skeleton,
    cloud_message,
    image_message,
    objects_message,
    skeletons_message,
)
from gpuforest.streams.ros.node import Node, import_ros, message_class
from gpuforest.streams.sinks.files import draw_frame

_OTHER_FRAME = "camera"  # for frames that did not come from ROS
_QUEUED_MESSAGES = 5
_DELIVERY_S = 1.0  # the longest wait, at the end, for each topic's last messages to arrive

_log = logging.getLogger(__name__)


class Topic(NamedTuple):
    message_type: str
    make: Callable[[Any, Any], Any]  # a message, from a std_msgs Header and a frame


class Publisher:
    """Publishes `topics` below the node's name. Call it with each frame, which has a `header`, and close it.

    A message is made only if someone subscribes. The QoS is reliable, which serves RViz's default
    subscriptions as well as best-effort ones.
    """

    def __init__(self, topics: Mapping[str, Topic], name: str = "gpuforest") -> None:
        types = [message_class(topic.message_type) for topic in topics.values()]
        self._node = Node(name)
        self._publishers = {
            topic: self._node.ros.create_publisher(kind, f"~/{key}", _QUEUED_MESSAGES)
            for (key, topic), kind in zip(topics.items(), types, strict=True)
        }
        _log.info(f"Publishing {', '.join(f'/{name}/{key}' for key in topics)}")

    def __call__(self, frame: Any) -> None:
        stamp_ns, frame_id = frame.header or Header(time.time_ns(), _OTHER_FRAME)
        header = message_class("std_msgs/msg/Header")(frame_id=frame_id)
        header.stamp.sec, header.stamp.nanosec = divmod(stamp_ns, 10**9)
        for topic, publisher in self._publishers.items():
            if publisher.get_subscription_count():
                publisher.publish(topic.make(header, frame))

    def close(self) -> None:
        for publisher in self._publishers.values():
            publisher.wait_for_all_acked(import_ros("rclpy.duration").Duration(seconds=_DELIVERY_S))
        self._node.close()


def _skeleton_message(header: Any, frame: LabelledFrame) -> Any:
    assert frame.joints is not None
    skeleton = Skeleton(1, frame.joints.positions_m, frame.joints.confidence)
    return skeletons_message(header, [skeleton], frame.joints.names)


def label_topics(model: Model, objects: bool = False, joints: bool = False) -> dict[str, Topic]:
    """The topics for a model's `LabelledFrame`s, if they have these. The quickest to make come first."""
    depth = needs_depth(model.profile.families)
    topics = {"labels": Topic(IMAGE, lambda header, frame: image_message(header, frame.labels))}
    if joints:
        topics["skeletons"] = Topic(MARKERS, _skeleton_message)
    if objects and depth:
        topics["objects"] = Topic(MARKERS, lambda header, frame: objects_message(header, frame.objects))
    if objects:
        topics["object_mask"] = Topic(
            IMAGE, lambda header, frame: image_message(header, frame.objects.numbers)
        )
    topics["overlay"] = Topic(IMAGE, lambda header, frame: image_message(header, draw_frame(frame)))
    if depth:
        topics["points"] = Topic(CLOUD, lambda header, frame: cloud_message(header, frame.points))
    return topics


def _people_message(header: Any, frame: Any) -> Any:
    skeletons = (Skeleton(person.id, person.joints_m, person.joint_confidence) for person in frame.people)
    return skeletons_message(header, skeletons, JOINT_NAMES)


def people_topics() -> dict[str, Topic]:
    """The topics for `TrackedFrame`s."""
    return {
        "skeletons": Topic(MARKERS, _people_message),
        "people": Topic(IMAGE, lambda header, frame: image_message(header, frame.numbers())),
        "overlay": Topic(IMAGE, lambda header, frame: image_message(header, frame.draw())),
    }
