"""The frames of a live ROS 2 depth topic, with its camera_info and the images that go with it."""

import logging
import os
import struct
import warnings
import zlib
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from gpuforest.core import checks
from gpuforest.core.errors import InputError, InputWarning
from gpuforest.core.families import COLOUR, INFRARED, Families, channels_of, needs_depth
from gpuforest.core.frame import Frame
from gpuforest.core.limits import LONGEST_GAP_S
from gpuforest.data.cameras.intrinsics import PartialCamera
from gpuforest.data.layouts.description import Description, Overrides
from gpuforest.data.layouts.folders import numbered_name
from gpuforest.streams.ros.images import IMAGE_TYPES, depth_of, header_of, holds_depth, picture_of, stamp_s
from gpuforest.streams.ros.node import Graph, Node, NodeClosedError, Subscription, import_ros
from gpuforest.streams.ros.topics import choose_image_topic, is_infrared, without_transport
from gpuforest.streams.sources.base import Describer, Frames, FrameSource, Kind, Name, Options

_PREFIX = "ros2:"
LARGE_BUFFERS = "DEFAULT?sockets_size=8MB"  # Fast DDS's usual shared memory is smaller than one frame
_TIMEOUT_S = 10.0
_SAME_MOMENT_S = 0.002
_DISCOVERY_S = 2.0
_FEWEST_TO_JUDGE = 100  # frames that were sent, before a warning that too few arrive
_FEWEST_ARRIVING = 0.75

_log = logging.getLogger(__name__)


def _check_topic(graph: Graph, topic: str) -> None:
    if topic == "/":
        graph.wait_for(lambda: False, min(_DISCOVERY_S, graph.timeout_s))
        raise graph.refusal(f"needs a topic, as in {_PREFIX}/camera/depth/image_rect_raw")
    message_type = graph.wait_for(lambda: graph.types.get(topic))
    if message_type is None:
        raise graph.refusal(
            f"has had no publisher of {topic} for {graph.timeout_s:g} s; check the name, that the camera is "
            "running, and ROS_DOMAIN_ID"
        )
    if message_type not in IMAGE_TYPES:
        raise graph.refusal(f"has {message_type} on {topic}; give a topic of {' or '.join(IMAGE_TYPES)}")


def _find_camera(graph: Graph, topic: str, description: Description) -> PartialCamera | None:
    """A described focal length needs no camera_info, though it takes its principal point from any."""
    if description.calibration:
        return None
    if description.focal_px:
        with suppress(InputError):
            return graph.depth_camera(topic)
        return None
    try:
        if camera := graph.wait_for(lambda: graph.depth_camera(topic)):
            return camera
    except InputError as error:
        raise InputError(f"{topic} has no camera, so give `focal` or `camera`: {error}") from error
    expected = PurePosixPath(without_transport(topic)).with_name("camera_info")
    raise graph.refusal(
        f"has no camera for {topic}: {expected} is missing or not calibrated; give `focal` or `camera`"
    )


def _find_images(graph: Graph, channel: str, topic: str, is_depth: bool) -> str:
    """The topic of a channel. Its node may be discovered later than the depth's, so keep looking."""

    def choose() -> str:
        graph.sample_images(topic)
        return choose_image_topic(graph, channel, topic if is_depth else None)

    def attempt() -> str | None:
        with suppress(InputError):
            return choose()
        return None

    return graph.wait_for(attempt) or choose()


def _stamp_s(message: Any) -> float:
    return stamp_s(0, message)


def _newest(
    subscription: Subscription, beside: Mapping[str, Subscription]
) -> tuple[int, Any, dict[str, Any]] | None:
    """The newest message whose images have come, with its number and the images that are nearest in time."""
    if not all(images.messages for images in beside.values()):
        return None
    for number, message in reversed(subscription.messages):
        time_s = _stamp_s(message)
        nearest = {}
        for name, images in beside.items():
            latest_first = [image for _, image in reversed(images.messages)]
            gaps_s = [_stamp_s(image) - time_s for image in latest_first]
            best = int(np.argmin(np.abs(gaps_s)))
            if gaps_s[0] > -_SAME_MOMENT_S and abs(gaps_s[best]) <= LONGEST_GAP_S:
                nearest[name] = latest_first[best]
        if len(nearest) == len(beside):
            return number, message, nearest
    return None


def _take_newest(
    graph: Graph, topic: str, subscription: Subscription, beside: Mapping[str, Subscription]
) -> tuple[int, Any, dict[str, Any]]:
    graph.catch_up([subscription, *beside.values()])
    found = graph.wait_for(lambda: _newest(subscription, beside))
    if found is None and not subscription.messages:
        raise graph.silence(topic)
    if found is None:
        raise InputError(
            f"for {graph.timeout_s:g} s, no frame of {topic} has had {' and '.join(beside)} stamped within "
            f"{LONGEST_GAP_S:g} s of it; check that all are still sent, and on one clock"
        )
    while subscription.messages and subscription.messages[0][0] <= found[0]:
        subscription.messages.popleft()
    return found


def _frames(graph: Graph, topic: str, description: Description, families: Families) -> Frames:
    _check_topic(graph, topic)
    first = graph.first(topic)
    is_depth = needs_depth(families)
    camera = None
    own = None  # the channel that the topic itself holds
    if is_depth:
        depth_of(first, topic)  # which says what is wrong with it, before any wait for its camera
        camera = _find_camera(graph, topic, description)
    elif is_infrared(topic) or not holds_depth(first):
        own = INFRARED if is_infrared(topic) else COLOUR
    _log.info(f"Reading {topic}" + (f", focal {camera.focal_px:.2f} px" if camera else ""))
    topics = {
        name: _find_images(graph, name, topic, is_depth) for name in channels_of(families) if name != own
    }
    for name, image_topic in topics.items():
        _log.info(f"Reading {name} from {image_topic}")
    beside = {name: graph.subscribe(image_topic) for name, image_topic in topics.items()}
    subscription = graph.subscribe(topic)

    describe = Describer(description, camera)
    n_sent = 0
    has_warned = False
    while True:
        number, message, images = _take_newest(graph, topic, subscription, beside)
        if (
            not has_warned
            and number >= _FEWEST_TO_JUDGE
            and subscription.n_received < _FEWEST_ARRIVING * number
        ):
            has_warned = True
            warnings.warn(
                f"only {subscription.n_received} of {subscription.number + 1} frames of {topic} arrived; "
                f"with Fast DDS, start the camera with FASTDDS_BUILTIN_TRANSPORTS='{LARGE_BUFFERS}'",
                InputWarning,
                stacklevel=2,
            )
        origin = f"frame {number} of {topic}"
        depth = depth_of(message, origin) if is_depth else None
        channels = {name: picture_of(image, f"the {name} of {origin}") for name, image in images.items()}
        if own:
            channels[own] = picture_of(message, origin)
        frame = Frame(
            depth,
            name=numbered_name("", number),
            origin=origin,
            time_s=_stamp_s(message),
            n_missed=number - n_sent,
            header=header_of(message),
        )
        yield describe(frame.with_images(channels))
        n_sent = number + 1


def _open(name: Name, overrides: Overrides, options: Options) -> FrameSource:
    """The node runs only while the frames are being iterated over."""
    description = overrides.describe(None)
    timeout_s = checks.number(
        "timeout", _TIMEOUT_S if options.timeout is None else options.timeout, 0.1, np.inf
    )
    import_ros("rclpy")
    topic = "/" + str(name).removeprefix(_PREFIX).strip("/")

    def read(families: Families) -> Frames:
        with closing(Node(f"gpuforest_reader_{os.getpid()}")) as node, suppress(NodeClosedError):
            try:
                yield from _frames(Graph(node, timeout_s), topic, description, families)
            except (struct.error, zlib.error) as error:
                raise InputError(f"a compressed image for {topic} is damaged ({error})") from error

    return FrameSource(str(name), read, is_live=True)


def _is_topic(name: Name) -> bool:
    return isinstance(name, str) and name.startswith(_PREFIX)


TOPIC = Kind(_is_topic, _open, ("live", "timeout"), is_path=False)
