"""The frames of a ROS or RealSense recording: its depth topic, its camera, and the images beside them."""

import logging
from collections.abc import Callable, Generator
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from gpuforest.core.arrays import Array
from gpuforest.core.errors import InputError
from gpuforest.core.families import COLOUR, DEPTH_ONLY, INFRARED, Families, channels_of, needs_depth
from gpuforest.core.frame import Frame
from gpuforest.data.formats import EXTENSIONS as IMAGE_EXTENSIONS
from gpuforest.data.layouts.description import Overrides
from gpuforest.data.layouts.folders import frame_name, numbered_name
from gpuforest.streams.ros.bags import EXTENSIONS, Bag, open_bag, reading, storage_files, unpacked_name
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
)
from gpuforest.streams.sources.beside import Nearest, paired, telling_of_unseen
from gpuforest.streams.sources.realsense import RecordingAligner

_NO_DEPTH = "has no depth topic (an image in 16UC1, mono16, 32FC1 or compressedDepth)"

_log = logging.getLogger(__name__)


def is_recording(name: Name) -> bool:
    path = Path(name)
    if not path.is_dir():
        return unpacked_name(path).lower().endswith(EXTENSIONS)
    if not storage_files(path):
        return False
    # A bag may also lie among the frames that were taken out of it.
    shown = (each for each in path.iterdir() if not each.name.startswith((".", "__MACOSX")))
    has_frames = any(each.is_dir() or each.suffix.lower() in IMAGE_EXTENSIONS for each in shown)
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


def _no_depth(bag: Bag, topic: str) -> InputError:
    """For a bag whose frames are the images of `topic`."""
    family = _family_of(topic)
    by_name = " by its name" if family == INFRARED else ""
    problem = (
        f"has no depth topic: {topic} is {family}{by_name}. A model that was trained with "
        f"`features={family!r}` can label it, and `gpuforest paint` makes one from this recording"
    )
    or_else = f". If it is depth after all, give `topic={topic!r}`" if holds_depth(bag.first(topic)) else ""
    return bag.refusal(problem + or_else)


def _family_of(image_topic: str) -> str:
    return INFRARED if is_infrared(image_topic) else COLOUR


class _PairedImages:
    """Walks through an image topic beside the depth, and gives the image that is nearest in time."""

    def __init__(self, bag: Bag, channel: str, depth_topic: str | None) -> None:
        self.topic = choose_image_topic(bag, channel, depth_topic)
        self._origin = f"{self.topic} in {bag.path}"
        self._align: Callable[[Array, Array], Array] | None = None
        if depth_topic and channel == COLOUR and REALSENSE_IMAGE.match(depth_topic):
            self._align = RecordingAligner(bag.path, bag.unit_m(depth_topic))
        self._messages = self._stamped(bag)
        self._nearest = Nearest(self._messages)

    def _stamped(self, bag: Bag) -> Generator[tuple[float, Any], None, None]:
        with reading(self._origin), closing(bag.messages(self.topic)) as messages:
            for recorded_s, message in messages:
                yield stamp_s(recorded_s, message), message

    def nearest(self, time_s: float, depth: Any) -> Array | None:
        """None if there is no image near that time. Times must be asked for in order."""
        if (message := self._nearest(time_s)) is None:
            return None
        origin = f"the image near {time_s:.3f} s of {self._origin}"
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
                raise _no_depth(bag, topic)
            own = None if has_depth else _family_of(topic)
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
    stem = path.resolve().name if path.is_dir() else frame_name(Path(unpacked_name(path)))
    names = [numbered_name(stem, number) for number in range(count)]

    def read(every: int, families: Families) -> Frames:
        describe = Describer(description, camera)
        frames = _frames(path, chosen, has_depth, names, every, families)
        frames = paired(frames, channels_of(families), f"{chosen} in {path}")
        with closing(telling_of_unseen(frames) if REALSENSE_IMAGE.match(chosen) else frames) as frames:
            for frame in frames:
                yield describe(replace(frame, depth_unit=unit_m))

    own = DEPTH_ONLY if has_depth else (_family_of(chosen),)
    return FrameSource(str(path), partial(read, 1), names=names, skipping_reader=read, families=own)


BAG = Kind(is_recording, _open, ("topic",))
