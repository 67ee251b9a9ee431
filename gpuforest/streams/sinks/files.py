"""Sinks that write a picture or a point cloud for each frame, or print it."""

import json
import sys
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpuforest.body.drawing import draw_people, draw_skeleton
from gpuforest.core.arrays import Array
from gpuforest.core.errors import InputError
from gpuforest.core.provenance import PICTURE, Kind
from gpuforest.core.result import Contents, Result
from gpuforest.core.writer import Writer
from gpuforest.data.formats.images import encode_png
from gpuforest.data.masks.stored import renumbering_note
from gpuforest.models.labelling.clouds import encode_ply, labelled_points
from gpuforest.models.labelling.objects.drawing import draw_objects, encode_numbers
from gpuforest.models.labelling.pictures import add_legend, shade_frame, tint


def draw_overlay(result: Result) -> Array:
    """(rows, W, 3) uint8: all that was found, over the frame. Labels have a legend below it."""
    frame = result.frame
    people = result.people or []
    grey = shade_frame(frame.depth, frame.images)
    if result.labels is None:
        return draw_people(grey, people, result.camera)
    picture = tint(grey, result.labels, result.classes.palette)
    if result.objects:
        picture = draw_objects(picture, result.objects, result.camera)
    for person in people:
        picture = draw_skeleton(picture, person.joints_m, person.joint_confidence, result.camera)
    return add_legend(picture, result.classes)


@lru_cache(1)  # a file and a ROS topic may both want it
def point_cloud(result: Result) -> Array:
    """A record for each pixel with a reading: x, y, z, red, green, blue, label and object."""
    assert result.labels is not None
    numbers = None if result.objects is None else result.objects.numbers
    return labelled_points(result.depth_m, result.labels, result.classes.palette, result.camera, numbers)


def _label_png(result: Result) -> bytes:
    assert result.labels is not None
    note = renumbering_note({member.value: member.code for member in result.classes})
    return encode_png(result.labels, result.classes.palette, note)


def _confidence_png(result: Result) -> bytes:
    assert result.confidence is not None
    return encode_png(np.rint(255 * result.confidence).astype(np.uint8))


class _File(NamedTuple):
    ending: str
    encode: Callable[[Result], bytes]
    kind: Kind = PICTURE


# These are written whenever the results hold what they show,
_ALWAYS = {
    Contents.LABELS: _File("_label.png", _label_png),
    Contents.OBJECTS: _File("_objects.png", lambda result: encode_numbers(result.objects)),
    Contents.TRACKS: _File("_people.png", lambda result: encode_png(result.person_ids)),
}
# and these if they are asked for.
_EXTRAS = {
    "overlay": _File("_overlay.png", lambda result: encode_png(draw_overlay(result))),
    "confidence": _File("_confidence.png", _confidence_png),
    "cloud": _File("_cloud.ply", lambda result: encode_ply(point_cloud(result)), Kind("point cloud")),
}


class FrameFiles:
    """Writes each frame's labels, objects or people in a folder, in files that are named after it.

    Args:
        extras: Any of overlay, confidence and cloud.
        names: Of the frames to come, so that a file that may not be replaced stops the run before it starts.
    """

    def __init__(
        self,
        folder: Path,
        writer: Writer,
        contents: Contents,
        extras: Sequence[str] = (),
        names: Sequence[str] = (),
    ) -> None:
        if "cloud" in extras and Contents.DEPTH not in contents:
            raise InputError("`cloud` needs depth, and this model sees none; leave it out")
        self._folder = folder
        self._writer = writer
        self._files = [file for shown, file in _ALWAYS.items() if shown in contents]
        self._files += [_EXTRAS[name] for name in extras]
        writer.check_folder(folder)
        for name in names if folder.exists() else ():
            for file in self._files:
                writer.check(folder / f"{name}{file.ending}", file.kind)

    def __call__(self, result: Result) -> None:
        for file in self._files:
            self._writer.write(self._folder / f"{result.name}{file.ending}", file.encode(result), file.kind)


def print_raw_labels(result: Result) -> None:
    """To stdout, a byte for each pixel, row by row."""
    assert result.labels is not None
    sys.stdout.buffer.write(result.labels.tobytes())
    sys.stdout.buffer.flush()


def print_json(result: Result) -> None:
    print(json.dumps(result.to_dict()), flush=True)
