"""Images, clouds, boxes and skeletons as the standard ROS 2 messages, all of which RViz shows."""

import array
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuforest.body.parts import BONES
from gpuforest.body.pose.drawing import LEAST_CONFIDENCE
from gpuforest.core.arrays import Array
from gpuforest.models.labelling.objects.drawing import colour_of
from gpuforest.models.labelling.objects.finder import Objects
from gpuforest.streams.ros.node import message_class

IMAGE = "sensor_msgs/msg/Image"
CLOUD = "sensor_msgs/msg/PointCloud2"
MARKERS = "visualization_msgs/msg/MarkerArray"
_MARKER = "visualization_msgs/msg/Marker"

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


class Skeleton(NamedTuple):
    number: int  # of the person
    positions_m: Array  # (joints, 3), with NaN for one that was not found
    confidence: Array  # (joints,)


def _as_bytes(values: Array) -> "array.array[int]":
    """rclpy would check any other kind of sequence a number at a time."""
    return array.array("B", values.astype(values.dtype.newbyteorder("<"), copy=False).tobytes())


def image_message(header: Any, image: Array) -> Any:
    """From (H, W) uint8 or uint16, or (H, W, 3) uint8 RGB."""
    return message_class(IMAGE)(
        header=header,
        height=image.shape[0],
        width=image.shape[1],
        encoding=_ENCODINGS[image.ndim, image.itemsize],
        step=image[0].nbytes,
        data=_as_bytes(image),
    )


def cloud_message(header: Any, points: Array) -> Any:
    """From what `labelled_points` gives."""
    field = message_class("sensor_msgs/msg/PointField")
    words = np.empty((len(points), len(_CLOUD_FIELDS)), np.uint32)
    for i, name in enumerate(_CLOUD_FIELDS):
        if name == "rgb":
            red, green, blue = (points[each].astype(np.uint32) for each in ("red", "green", "blue"))
            words[:, i] = red << 16 | green << 8 | blue
        else:
            words[:, i] = points[name].view(np.uint32) if _CLOUD_FIELDS[name] == "FLOAT32" else points[name]
    return message_class(CLOUD)(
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


def objects_message(header: Any, objects: Objects) -> Any:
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


def skeletons_message(header: Any, skeletons: Iterable[Skeleton], joint_names: Sequence[str]) -> Any:
    """Lines in the namespace "bones", and a ball in each joint's own. All have the person's number as id."""
    markers = []
    for number, positions_m, confidence in skeletons:
        is_shown = np.isfinite(positions_m).all(axis=1) & (confidence >= LEAST_CONFIDENCE)
        bones = _marker(header, "bones", number, "LINE_LIST", (_BONE_M, 0, 0))
        bones.points = [
            _point(positions_m[end]) for bone in BONES if is_shown[list(bone)].all() for end in bone
        ]
        if bones.points:
            markers.append(bones)
        for joint in np.flatnonzero(is_shown).tolist():
            ball = _marker(header, joint_names[joint], number, "SPHERE", [_JOINT_M] * 3)
            ball.pose.position = _point(positions_m[joint])
            markers.append(ball)
    return _in_place_of_the_last(header, markers)
