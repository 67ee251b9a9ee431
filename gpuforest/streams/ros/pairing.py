"""The colour and infrared that go with depth in ROS: which topic, and which message for each frame."""

import re
from collections.abc import Callable, Generator
from typing import Any

import numpy as np

from gpuforest.core.arrays import Array
from gpuforest.core.errors import InputError
from gpuforest.core.families import COLOUR, INFRARED
from gpuforest.streams.ros.alignment import RecordingAligner
from gpuforest.streams.ros.bags import REALSENSE_IMAGE, Bag, reading
from gpuforest.streams.ros.images import depth_of, holds_depth, is_grey, picture_of
from gpuforest.streams.ros.topics import Topics, is_aligned_with_colour

LONGEST_GAP_S = 0.5  # an image that is farther than this from a depth frame shows another moment
_INFRARED_NAME = re.compile(r"(?<![a-z])(ir|infra|infrared)(?![a-z])", re.IGNORECASE)
_SAME_LENS = 0.01  # as a share of the focal length


def is_infrared(topic: str) -> bool:
    """By name, since 16-bit infrared has the same encoding as depth."""
    return bool(_INFRARED_NAME.search(topic)) and "depth_to_infra" not in topic


def topics_of(topics: Topics, channel: str) -> list[str]:
    """The topics that may hold this channel. Grey ones that are not infrared count as colour, but last."""
    firsts = topics.first_images
    if channel == INFRARED:
        return [name for name in firsts if is_infrared(name)]
    pictures = [name for name in firsts if not (is_infrared(name) or holds_depth(firsts[name]))]
    return sorted(pictures, key=lambda name: is_grey(firsts[name])) if channel == COLOUR else []


def stamp_s(recorded_s: float, message: Any) -> float:
    """When a message's image was taken, or else when it was recorded."""
    return float(message.header.stamp.sec + message.header.stamp.nanosec / 1e9 or recorded_s)


def _misalignment(topics: Topics, topic: str, depth_topic: str) -> str | None:
    """Why a topic's pixels do not lie on the depth's, or None if they do."""
    image = topics.first_images[topic]
    depth = topics.first_images[depth_topic]
    height, width = picture_of(image, f"{topic} of {topics.origin}").shape[:2]
    if (height, width) != depth_of(depth, f"{depth_topic} of {topics.origin}").shape:
        return f"{topic} is {width}×{height}"
    own = topics.camera_beside(topic)
    theirs = topics.camera_beside(depth_topic)
    if own and theirs:
        lenses = [[camera.focal_px, *(camera.centre_px or ())] for camera in (own, theirs)]
        is_same = np.allclose(lenses[0], lenses[1], rtol=0, atol=_SAME_LENS * own.focal_px)
        return None if is_same else f"{topic} has another camera_info"
    is_named_so = is_aligned_with_colour(depth_topic) != is_infrared(topic)
    if is_named_so or image.header.frame_id == depth.header.frame_id:
        return None
    return f"{topic} is in the frame {image.header.frame_id!r}"


def choose_image_topic(topics: Topics, channel: str, depth_topic: str | None) -> str:
    """With a `depth_topic`, the image must be aligned with it, or be one that RealSense's SDK can align."""
    names = topics_of(topics, channel)
    if not names:
        raise topics.refusal(f"has no {channel} topic, which the model needs")
    if depth_topic is None or (channel == COLOUR and REALSENSE_IMAGE.match(depth_topic)):
        return names[0]
    frame_id = topics.first_images[depth_topic].header.frame_id
    problems: list[str] = []
    for topic in sorted(names, key=lambda name: topics.first_images[name].header.frame_id != frame_id):
        try:
            problem = _misalignment(topics, topic, depth_topic)
        except InputError as error:  # a camera may publish its Bayer pattern beside its colour
            problem = str(error)
        if problem is None:
            return topic
        problems.append(problem)
    raise topics.refusal(
        f"has no {channel} that is aligned with {depth_topic} ({'; '.join(problems)}); use aligned depth, "
        "as RealSense's align_depth or depth_image_proc's register gives, and choose it "
        + topics.how_to_choose
    )


class PairedImages:
    """Walks through an image topic beside the depth, and gives the image that is nearest in time."""

    def __init__(self, bag: Bag, channel: str, depth_topic: str | None) -> None:
        self.topic = choose_image_topic(bag, channel, depth_topic)
        self._origin = f"{self.topic} in {bag.path}"
        self._align: Callable[[Array, Array], Array] | None = None
        if depth_topic and channel == COLOUR and REALSENSE_IMAGE.match(depth_topic):
            self._align = RecordingAligner(bag.path, bag.unit_m(depth_topic))
        self._messages: Generator[tuple[float, Any], None, None] = bag.messages(self.topic)
        self._earlier = self._next()
        self._later = self._next()

    def _next(self) -> tuple[float, Any]:
        with reading(self._origin):
            entry = next(self._messages, None)
        return (stamp_s(*entry), entry[1]) if entry else (np.inf, None)

    def nearest(self, time_s: float, depth: Array) -> Array | None:
        """None if there is no image near that time. Times must be asked for in order."""
        while self._later[0] <= time_s:
            self._earlier = self._later
            self._later = self._next()
        taken_s, message = min(self._earlier, self._later, key=lambda entry: abs(entry[0] - time_s))
        if abs(taken_s - time_s) > LONGEST_GAP_S:
            return None
        origin = f"the image at {taken_s:.3f} s of {self._origin}"
        with reading(origin):
            image = picture_of(message, origin)
        return self._align(depth, image) if self._align else image

    def close(self) -> None:
        self._messages.close()
        self._align = None
