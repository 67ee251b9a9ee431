"""A result as a picture or a point cloud, and the sinks that print it."""

import json
import sys
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gpuforest.body.drawing import draw_people, draw_skeleton
from gpuforest.core.arrays import Array
from gpuforest.core.provenance import PICTURE, Kind
from gpuforest.core.result import Contents, Result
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
        picture = draw_skeleton(picture, person.joints_m, result.camera)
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
ALWAYS = {
    Contents.LABELS: _File("_label.png", _label_png),
    Contents.OBJECTS: _File("_objects.png", lambda result: encode_numbers(result.objects)),
    Contents.TRACKS: _File("_people.png", lambda result: encode_png(result.person_ids)),
}
# and these if they are asked for.
EXTRAS = {
    "overlay": _File("_overlay.png", lambda result: encode_png(draw_overlay(result))),
    "confidence": _File("_confidence.png", _confidence_png),
    "cloud": _File("_cloud.ply", lambda result: encode_ply(point_cloud(result)), Kind("point cloud")),
}


def print_raw_labels(result: Result) -> None:
    """To stdout, a byte for each pixel, row by row."""
    assert result.labels is not None
    sys.stdout.buffer.write(result.labels.tobytes())
    sys.stdout.buffer.flush()


def print_json(result: Result) -> None:
    print(json.dumps(result.to_dict()), flush=True)
