"""What a bag and a running ROS system have in common: topics, and which of them go with the depth."""

import re
from abc import ABC, abstractmethod
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from gpuforest.core.errors import InputError
from gpuforest.core.families import COLOUR, INFRARED
from gpuforest.data.cameras.intrinsics import PartialCamera, with_projection
from gpuforest.data.formats.images import same_proportions
from gpuforest.streams.ros.images import IMAGE_TYPES, depth_of, holds_depth, is_grey, picture_of

CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
REALSENSE_IMAGE = re.compile(r"(/device_\d+/sensor_\d+)/\w+/image/data")
_INFRARED_NAME = re.compile(r"(?<![a-z])(ir|infra|infrared)(?![a-z])", re.IGNORECASE)
_RECTIFIED_NAME = re.compile(r"rect[^/]*(/compressed\w*|/zstd)?$|/stereo/")  # stereo depth always is
_SAME_LENS = 0.01  # as a share of the focal length
_ALIGNED_NAME = re.compile(r"aligned|registered|depth_to_(rgb|colou?r)", re.IGNORECASE)
_MOST_LISTED = 40


def is_infrared(topic: str) -> bool:
    """By name, since 16-bit infrared has the same encoding as depth."""
    return bool(_INFRARED_NAME.search(topic)) and "depth_to_infra" not in topic


def is_aligned_with_colour(depth_topic: str) -> bool:
    return bool(_ALIGNED_NAME.search(depth_topic)) and "depth_to_infra" not in depth_topic


def without_transport(topic: str) -> str:
    """The raw image's topic, from that or one that carries it compressed."""
    return re.sub(r"/(compressed(Depth)?|zstd)$", "", topic)


class Topics(ABC):
    origin: str  # for messages
    how_to_choose: str  # another depth topic, for messages

    @property
    @abstractmethod
    def types(self) -> dict[str, str]:
        """Each topic's type of message."""

    @abstractmethod
    def first(self, topic: str) -> Any:
        """One of a topic's messages."""

    @property
    @abstractmethod
    def first_images(self) -> dict[str, Any]:
        """One message of each image topic that has any."""

    def describe(self, topic: str, message_type: str) -> str:
        return message_type

    @property
    def image_topics(self) -> list[str]:
        return sorted(name for name, kind in self.types.items() if kind in IMAGE_TYPES)

    @property
    def camera_topics(self) -> list[str]:
        return sorted(name for name, kind in self.types.items() if kind == CAMERA_INFO)

    def camera_beside(self, topic: str) -> PartialCamera | None:
        """The camera from the camera_info beside an image topic, or None."""
        image = PurePosixPath(without_transport(topic))
        for place in (image, image.parent, image.parent.parent / "info"):
            if (name := str(place / "camera_info")) in self.camera_topics:
                return self._camera(name, topic)
        return None

    def depth_camera(self, topic: str) -> PartialCamera | None:
        """The depth's own camera. Only depth that was aligned with the colour has the colour camera's."""
        if (camera := self.camera_beside(topic)) or not is_aligned_with_colour(topic):
            return camera
        colour = [name for name in self.camera_topics if re.search("colou?r|rgb", name)]
        nearest = max(colour, key=lambda name: len({*name.split("/")} & {*topic.split("/")}), default=None)
        return self._camera(nearest, topic) if nearest else None

    def _camera(self, name: str, image_topic: str) -> PartialCamera | None:
        """From a camera_info. An uncalibrated camera leaves its matrices zero."""
        info = self.first(name)
        k, d, r, p = (getattr(info, each if hasattr(info, each) else each.upper()) for each in "kdrp")
        fx, fy, x, y = k[[0, 4, 2, 5]] if k[0] else p[[0, 5, 2, 6]]
        if not fx:
            return None
        size = (info.width, info.height) if info.width else None
        raw = PartialCamera.checked(fx, fy, x, y, size, f"{name} of {self.origin}", d, info.distortion_model)
        camera = with_projection(raw, p, r)
        if _RECTIFIED_NAME.search(image_topic):
            camera = camera.rectified or camera
        roi = info.roi.x_offset, info.roi.y_offset, info.roi.width, info.roi.height
        return replace(camera, rectified=None).windowed(roi, (info.binning_x, info.binning_y))

    def refusal(self, problem: str) -> InputError:
        """An error that goes on to list the topics."""
        images_first = sorted(self.types.items(), key=lambda item: item[1] not in IMAGE_TYPES)
        lines = [f"  {name}: {self.describe(name, kind)}" for name, kind in images_first]
        if len(lines) > _MOST_LISTED:
            lines[_MOST_LISTED:] = [f"  and {len(lines) - _MOST_LISTED} more"]
        return InputError(
            "\n".join([f"{self.origin} {problem}. It holds{':' if lines else ' nothing.'}", *lines])
        )


def topics_of(topics: Topics, channel: str) -> list[str]:
    """The topics that may hold this channel. Grey ones that are not infrared count as colour, but last."""
    firsts = topics.first_images
    if channel == INFRARED:
        return [name for name in firsts if is_infrared(name)]
    pictures = [name for name in firsts if not (is_infrared(name) or holds_depth(firsts[name]))]
    return sorted(pictures, key=lambda name: is_grey(firsts[name])) if channel == COLOUR else []


def _misalignment(topics: Topics, topic: str, depth_topic: str) -> str | None:
    """Why a topic's pixels do not lie on the depth's, or None if they do."""
    image = topics.first_images[topic]
    depth = topics.first_images[depth_topic]
    height, width = picture_of(image, f"{topic} of {topics.origin}").shape[:2]
    shape = depth_of(depth, f"{depth_topic} of {topics.origin}").shape
    if not same_proportions((height, width), shape):
        return f"{topic} is {width}×{height}"
    own = topics.camera_beside(topic)
    theirs = topics.camera_beside(depth_topic)
    if own and theirs:
        # As shares of the width, so that one view at two sizes is the same.
        lenses = [
            np.array([camera.focal_px, *(camera.centre_px or ())]) / (camera.size or size)[0]
            for camera, size in ((own, (width, height)), (theirs, shape[::-1]))
        ]
        is_same = np.allclose(lenses[0], lenses[1], rtol=0, atol=_SAME_LENS * lenses[0][0])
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
