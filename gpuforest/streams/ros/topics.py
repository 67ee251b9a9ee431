"""What a ROS recording and a running ROS system have in common: topics, among them images and cameras."""

import re
from abc import ABC, abstractmethod
from pathlib import PurePosixPath
from typing import Any

from gpuforest.core.errors import InputError
from gpuforest.data.cameras.intrinsics import PartialCamera
from gpuforest.streams.ros.images import IMAGE_TYPES

CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
_ALIGNED_NAME = re.compile(r"aligned|registered|depth_to_(rgb|colou?r)", re.IGNORECASE)
_MOST_LISTED = 40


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
                return self._camera(name, is_rectified="rect" in image.name)
        return None

    def depth_camera(self, topic: str) -> PartialCamera | None:
        """The depth's own camera. Only depth that was aligned with the colour has the colour camera's."""
        if (camera := self.camera_beside(topic)) or not is_aligned_with_colour(topic):
            return camera
        colour = [name for name in self.camera_topics if re.search("colou?r|rgb", name)]
        nearest = max(colour, key=lambda name: len({*name.split("/")} & {*topic.split("/")}), default=None)
        return self._camera(nearest, is_rectified="rect" in topic) if nearest else None

    def _camera(self, name: str, is_rectified: bool) -> PartialCamera | None:
        info = self.first(name)
        k, p = (info.k, info.p) if hasattr(info, "k") else (info.K, info.P)
        # P describes the rectified image and K the raw one. An uncalibrated camera leaves both zero.
        fx, fy, x, y = p[[0, 5, 2, 6]] if is_rectified and p[0] else k[[0, 4, 2, 5]]
        size = (info.width, info.height) if info.width else None
        return PartialCamera.checked(fx, fy, x, y, size, f"{name} of {self.origin}") if fx else None

    def refusal(self, problem: str) -> InputError:
        """An error that goes on to list the topics."""
        images_first = sorted(self.types.items(), key=lambda item: item[1] not in IMAGE_TYPES)
        lines = [f"  {name}: {self.describe(name, kind)}" for name, kind in images_first]
        if len(lines) > _MOST_LISTED:
            lines[_MOST_LISTED:] = [f"  and {len(lines) - _MOST_LISTED} more"]
        return InputError(
            "\n".join([f"{self.origin} {problem}. It holds{':' if lines else ' nothing.'}", *lines])
        )
