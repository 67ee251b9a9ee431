"""A sink that publishes results as the standard ROS 2 messages, all of which RViz shows."""

import array
import logging
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy  # which loads its parts at first use

from gpuforest.body.parts import BONES
from gpuforest.core.arrays import Array
from gpuforest.core.floor import Floor
from gpuforest.core.frame import Header
from gpuforest.core.result import Contents, Person, Result
from gpuforest.models.labelling.objects.drawing import colour_of
from gpuforest.models.labelling.objects.finder import Objects
from gpuforest.streams.ros.node import Node, import_ros, message_class
from gpuforest.streams.sinks.files import draw_overlay, point_cloud

IMAGE = "sensor_msgs/msg/Image"
_CLOUD = "sensor_msgs/msg/PointCloud2"
MARKERS = "visualization_msgs/msg/MarkerArray"
_MARKER = "visualization_msgs/msg/Marker"
_PLANE = "shape_msgs/msg/Plane"
_POSE = "geometry_msgs/msg/PoseStamped"

_ENCODINGS = {(2, 1): "mono8", (2, 2): "mono16", (3, 1): "rgb8"}  # by axes, and bytes in a number
# ROS's colour is the bytes of blue, green and red, in a field that is declared to be a float.
_CLOUD_FIELDS = {
    "x": "FLOAT32",
    "y": "FLOAT32",
    "z": "FLOAT32",
    "rgb": "FLOAT32",
    "label": "UINT32",
    "object": "UINT32",
}
_BOX_OPACITY = 0.4
_THINNEST_M = 0.001  # RViz complains of a box with no thickness
_TEXT_SHARE = 0.03  # of an object's distance
_BONE_M = 0.02
_JOINT_M = 0.05
_OTHER_FRAME = "camera_optical_frame"  # for frames that did not come from ROS, where "camera" has x forward
_QUEUED_MESSAGES = 5
_DELIVERY_S = 1.0  # the longest wait, at the end, for each topic's last messages to arrive

_log = logging.getLogger(__name__)


def _as_bytes(values: Array) -> "array.array[int]":
    """rclpy would check any other kind of sequence a number at a time."""
    return array.array("B", values.astype(values.dtype.newbyteorder("<"), copy=False).tobytes())


def _image(header: Any, image: Array) -> Any:
    """From (H, W) uint8 or uint16, or (H, W, 3) uint8 RGB."""
    return message_class(IMAGE)(
        header=header,
        height=image.shape[0],
        width=image.shape[1],
        encoding=_ENCODINGS[image.ndim, image.itemsize],
        step=image[0].nbytes,
        data=_as_bytes(image),
    )


def _cloud(header: Any, points: Array) -> Any:
    """From what `point_cloud` gives."""
    field = message_class("sensor_msgs/msg/PointField")
    words = np.empty((len(points), len(_CLOUD_FIELDS)), np.uint32)
    for i, name in enumerate(_CLOUD_FIELDS):
        if name == "rgb":
            red, green, blue = (points[each].astype(np.uint32) for each in ("red", "green", "blue"))
            words[:, i] = red << 16 | green << 8 | blue
        else:
            words[:, i] = points[name].view(np.uint32) if _CLOUD_FIELDS[name] == "FLOAT32" else points[name]
    return message_class(_CLOUD)(
        header=header,
        height=1,
        width=len(points),
        fields=[
            field(name=name, offset=words.itemsize * i, datatype=getattr(field, kind), count=1)
            for i, (name, kind) in enumerate(_CLOUD_FIELDS.items())
        ],
        point_step=words.itemsize * len(_CLOUD_FIELDS),
        row_step=words.nbytes,
        data=_as_bytes(words),
        is_dense=True,
    )


def _point(position_m: Array) -> Any:
    x, y, z = position_m.tolist()
    return message_class("geometry_msgs/msg/Point")(x=x, y=y, z=z)


def _marker(
    header: Any, group: str, number: int, shape: str, size_m: Sequence[float], opacity: float = 1.0
) -> Any:
    kind = message_class(_MARKER)
    marker = kind(header=header, ns=group, id=number, type=getattr(kind, shape))
    marker.scale.x, marker.scale.y, marker.scale.z = map(float, size_m)
    marker.color.r, marker.color.g, marker.color.b = (value / 255 for value in colour_of(number))
    marker.color.a = opacity
    return marker


def _in_place_of_the_last(header: Any, markers: list[Any]) -> Any:
    kind = message_class(_MARKER)
    return message_class(MARKERS)(markers=[kind(header=header, action=kind.DELETEALL), *markers])


def _objects(header: Any, objects: Objects) -> Any:
    """For each object, a cube in the namespace "boxes" and a text in "names". Both have its number as id."""
    markers = []
    for found in objects:
        if (box := found.box) is None:
            continue
        size_m = np.maximum(box.size_m, _THINNEST_M).tolist()
        cube = _marker(header, "boxes", found.number, "CUBE", size_m, _BOX_OPACITY)
        turn = cube.pose.orientation
        turn.x, turn.y, turn.z, turn.w = box.quaternion.tolist()
        text_m = _TEXT_SHARE * box.centre_m[2]
        name = _marker(header, "names", found.number, "TEXT_VIEW_FACING", (0, 0, text_m))
        name.text = found.class_name
        cube.pose.position = name.pose.position = _point(box.centre_m)
        markers += [cube, name]
    return _in_place_of_the_last(header, markers)


def _skeletons(header: Any, people: Sequence[Person]) -> Any:
    """Lines in the namespace "bones", and a ball in each joint's own. All have the person's id."""
    markers = []
    for person in people:
        joints_m = person.joints_m
        is_shown = np.isfinite(joints_m[:, 0])
        bones = _marker(header, "bones", person.id, "LINE_LIST", (_BONE_M, 0, 0))
        bones.points = [_point(joints_m[end]) for bone in BONES if is_shown[list(bone)].all() for end in bone]
        if bones.points:
            markers.append(bones)
        for joint in np.flatnonzero(is_shown).tolist():
            ball = _marker(header, person.joint_names[joint], person.id, "SPHERE", [_JOINT_M] * 3)
            ball.pose.position = _point(joints_m[joint])
            markers.append(ball)
    return _in_place_of_the_last(header, markers)


def _plane(_: Any, floor: Floor | None) -> Any:
    return message_class(_PLANE)(coef=floor.plane if floor else [0.0] * 4)


def _pose(header: Any, floor: Floor | None) -> Any:
    if floor is None:
        return None
    message = message_class(_POSE)(header=header)
    message.pose.position = _point(floor.origin_m)
    turn = message.pose.orientation
    rotation = scipy.spatial.transform.Rotation.from_matrix(floor.axes.T)
    turn.x, turn.y, turn.z, turn.w = rotation.as_quat().tolist()
    return message


class _Topic(NamedTuple):
    needs: Contents
    message_type: str
    make: Callable[[Any, Any], Any]  # a message or None, from a std_msgs Header and the part
    part: Callable[[Result], Any]


# The quickest to make come first.
_TOPICS = {
    "floor": _Topic(Contents.FLOOR, _PLANE, _plane, lambda result: result.floor),
    "floor_pose": _Topic(Contents.FLOOR, _POSE, _pose, lambda result: result.floor),
    "labels": _Topic(Contents.LABELS, IMAGE, _image, lambda result: result.labels),
    "skeletons": _Topic(Contents.JOINTS, MARKERS, _skeletons, lambda result: result.people),
    "people": _Topic(Contents.TRACKS, IMAGE, _image, lambda result: result.person_ids),
    "objects": _Topic(Contents.OBJECTS | Contents.DEPTH, MARKERS, _objects, lambda result: result.objects),
    "object_mask": _Topic(Contents.OBJECTS, IMAGE, _image, lambda result: result.objects.numbers),
    "overlay": _Topic(Contents(0), IMAGE, _image, draw_overlay),
    "points": _Topic(Contents.LABELS | Contents.DEPTH, _CLOUD, _cloud, point_cloud),
}


class Publisher:
    """Publishes below the node's name, with the stamp and coordinate frame of the input. Close it after use.

    A message is made only if someone subscribes. The QoS is reliable, which serves RViz's default
    subscriptions as well as best-effort ones.
    """

    def __init__(self, contents: Contents, name: str = "gpuforest") -> None:
        topics = {key: topic for key, topic in _TOPICS.items() if topic.needs in contents}
        types = [message_class(topic.message_type) for topic in topics.values()]
        self._node = Node(name)
        self._publishers = {
            topic: self._node.ros.create_publisher(kind, f"~/{key}", _QUEUED_MESSAGES)
            for (key, topic), kind in zip(topics.items(), types, strict=True)
        }
        _log.info(f"Publishing {', '.join(f'/{name}/{key}' for key in topics)}")

    def __call__(self, result: Result) -> None:
        stamp_ns, frame_id = result.frame.header or Header(time.time_ns(), _OTHER_FRAME)
        header = message_class("std_msgs/msg/Header")(frame_id=frame_id)
        header.stamp.sec, header.stamp.nanosec = divmod(stamp_ns, 10**9)
        for topic, publisher in self._publishers.items():
            if publisher.get_subscription_count() and (message := topic.make(header, topic.part(result))):
                publisher.publish(message)

    def close(self) -> None:
        for publisher in self._publishers.values():
            publisher.wait_for_all_acked(import_ros("rclpy.duration").Duration(seconds=_DELIVERY_S))
        self._node.close()
