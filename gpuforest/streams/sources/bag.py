"""The frames of a ROS or RealSense recording: its depth topic, its camera, and the images beside them."""

import logging
from collections.abc import Callable, Generator
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from gpuforest.core.arrays import Array
from gpuforest.core.families import COLOUR, INFRARED, Families, channels_of, needs_depth
from gpuforest.core.frame import Frame
from gpuforest.core.limits import LONGEST_GAP_S
from gpuforest.data.formats import EXTENSIONS as IMAGE_EXTENSIONS
from gpuforest.data.layouts.description import Overrides
from gpuforest.data.layouts.folders import frame_name
from gpuforest.streams.ros.bags import EXTENSIONS, Bag, open_bag, reading, storage_files
from gpuforest.streams.ros.images import depth_of, header_of, holds_depth, picture_of, stamp_s
from gpuforest.streams.ros.topics import (
    REALSENSE_IMAGE,
    choose_image_topic,
    is_infrared,
    topics_of,
)
from gpuforest.streams.sources.base import (
    Describer,
    Frames,
    FrameSource,
    Kind,
    Name,
    Options,
    numbered_name,
    paired,
)
from gpuforest.streams.sources.realsense import RecordingAligner

_NO_DEPTH = "has no depth topic (an image in 16UC1, mono16, 32FC1 or compressedDepth)"

_log = logging.getLogger(__name__)


def is_recording(name: Name) -> bool:
    path = Path(name)
    if not path.is_dir():
        return path.suffix.lower() in EXTENSIONS
    if not storage_files(path):
        return False
    # A bag may also lie among the frames that were taken out of it.
    has_frames = any(each.is_dir() or each.suffix.lower() in IMAGE_EXTENSIONS for each in path.iterdir())
    return (path / "metadata.yaml").is_file() or not has_frames


def _choose_topic(bag: Bag, wanted: str | None) -> tuple[str, bool]:
    """The topic whose messages are the frames, and whether it is depth. With none, it is another image."""
    named = [name for name in bag.image_topics if wanted and name.lstrip("/") == wanted.lstrip("/")]
    if named and holds_depth(bag.first(named[0])):
        return named[0], True
    depth = [name for name, first in bag.first_images.items() if holds_depth(first)]
    depth = [name for name in depth if not is_infrared(name) or "depth" in name.lower()]
    depth = [name for name in depth if not is_infrared(name)] or depth
    if len(depth) == 1 and wanted is None:
        return depth[0], True
    if not depth:
        if pictures := named if wanted else topics_of(bag, COLOUR) + topics_of(bag, INFRARED):
            return pictures[0], False
        raise bag.refusal(_NO_DEPTH)
    problem = f"has no depth topic {wanted}" if wanted else f"has {len(depth)} depth topics"
    raise bag.refusal(f"{problem}; choose with `topic` from " + ", ".join(depth))


class _PairedImages:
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

    def nearest(self, time_s: float, depth: Any) -> Array | None:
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


def _numbered(bag: Bag, topic: str, names: list[str]) -> Generator[tuple[Frame, Any], None, None]:
    """Each message of a topic, with a frame that has its name and time but no pixels yet."""
    with closing(bag.messages(topic)) as messages:
        for number, name in enumerate(names):
            origin = f"frame {number} of {topic} in {bag.path}"
            with reading(origin):
                time_s, message = next(messages, (0.0, None))
                if message is None:
                    raise EOFError(f"its index promises {len(names):,} frames")
            yield Frame(name=name, time_s=time_s, origin=origin, header=header_of(message)), message


def _frames(
    path: Path, topic: str, has_depth: bool, names: list[str], every: int, families: Families
) -> Frames:
    with open_bag(path) as bag, ExitStack() as stack:
        with reading(path):
            if needs_depth(families) and not has_depth:
                raise bag.refusal(_NO_DEPTH)
            own = None if has_depth else INFRARED if is_infrared(topic) else COLOUR
            aligned_with = topic if needs_depth(families) else None
            beside = {
                name: stack.enter_context(closing(_PairedImages(bag, name, aligned_with)))
                for name in channels_of(families)
                if name != own
            }
        for name, images in beside.items():
            _log.info(f"Reading {name} from {images.topic}")
        messages = stack.enter_context(closing(_numbered(bag, topic, names)))
        for frame, message in islice(messages, 0, None, every):
            with reading(frame.origin):
                depth = depth_of(message, frame.origin) if aligned_with else None
                channels = {own: picture_of(message, frame.origin)} if own else {}
            taken_s = stamp_s(frame.time_s or 0, message)
            for name, images in beside.items():
                if (image := images.nearest(taken_s, depth)) is not None:
                    channels[name] = image
            yield replace(frame, depth=depth).with_images(channels)


def _open(name: Name, overrides: Overrides, options: Options) -> FrameSource:
    path = Path(name)
    description = overrides.describe(None)
    with open_bag(path) as bag, reading(path):
        chosen, has_depth = _choose_topic(bag, options.topic)
        camera = bag.depth_camera(chosen) if has_depth else None
        unit_m = bag.unit_m(chosen)
        count = bag.topics[chosen].msgcount
    _log.info(f"Reading {chosen}: {count:,} frames" + (f", focal {camera.focal_px:.2f} px" if camera else ""))
    stem = path.resolve().name if path.is_dir() else frame_name(path)
    names = [numbered_name(stem, number) for number in range(count)]

    def read(every: int, families: Families) -> Frames:
        describe = Describer(description, camera)
        frames = _frames(path, chosen, has_depth, names, every, families)
        with closing(paired(frames, channels_of(families), f"{chosen} in {path}")) as frames:
            for frame in frames:
                yield describe(replace(frame, depth_unit=unit_m))

    return FrameSource(str(path), partial(read, 1), names=names, skipping_reader=read)


BAG = Kind(is_recording, _open, ("topic",))
