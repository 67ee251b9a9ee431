"""All that was found in one frame: what the pipeline gives, and what every sink takes."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from enum import Flag, auto
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gpuforest.core.arrays import Array
from gpuforest.core.camera import Camera
from gpuforest.core.frame import Frame
from gpuforest.core.limits import NO_LABEL

PART_BITS = 8  # a pixel's mark is its person's place in the result, from 1, above one more than its part


class Contents(Flag):
    """What every result of a run will hold, so that sinks can get ready before the first."""

    DEPTH = auto()  # that was measured, and so points in space
    LABELS = auto()
    OBJECTS = auto()
    JOINTS = auto()
    TRACKS = auto()  # people whose ids last from frame to frame


class Region(NamedTuple):
    """The pixels of one class."""

    name: str
    pixel_count: int
    centre_m: list[float] | None  # the mean of their points; None if there are none, or they have no depth


@dataclass(frozen=True, eq=False)
class Person:
    """One person in one frame. Left is their own left."""

    #: From 1. It lasts for as long as they are tracked.
    id: int
    #: (20, 3) in the order of `joint_names`: x right, y down, z forward. NaN where a joint has no support.
    joints_m: Array
    #: The chance that this is a person.
    confidence: float
    #: (20,) the chance that each joint is within 10 cm; 0 where it is NaN.
    joint_confidence: Array
    joint_names: tuple[str, ...] = field(repr=False)
    _marks: Array = field(repr=False)  # (H, W) uint16, which a frame's people share
    _place: int = field(repr=False)

    @cached_property
    def mask(self) -> Array:
        """(H, W) bool: their pixels."""
        return self._marks >> PART_BITS == self._place

    @cached_property
    def parts(self) -> Array:
        """(H, W) uint8: the body part of each of their pixels, and 255 elsewhere."""
        return np.where(self.mask, self._marks.astype(np.uint8) - np.uint8(1), np.uint8(NO_LABEL))

    @property
    def found_joints(self) -> list[tuple[str, list[float], float]]:
        """The name, [x, y, z] in metres and confidence of each joint that was found."""
        joints = zip(self.joint_names, self.joints_m.tolist(), self.joint_confidence.tolist(), strict=True)
        return [joint for joint in joints if np.isfinite(joint[1]).all()]


@dataclass(frozen=True, eq=False)
class Result:
    """Whatever was not asked for is None. Images lie on the pixels of the frame as it was given.

    Attributes:
        frame: With its depth as uint16, in which 0 is no reading, and with the camera that was used.
        classes: The model's, if there are labels.
        labels: (H, W) uint8 class values, with 255 for none.
        confidence: (H, W) float32 probability of the likeliest class.
        objects: A list, whose `numbers` is each pixel's object.
        people: Those whom a tracker follows, or the one whose body parts the labels are.
        label_ms: How long all this took to find.
        n_dropped: The frames that have been lost or passed over in this run.
    """

    frame: Frame
    _: KW_ONLY
    classes: Any = None
    labels: Array | None = None
    confidence: Array | None = None
    objects: Any = None
    people: list[Person] | None = None
    label_ms: float = 0.0
    n_dropped: int = 0
    measure: Callable[[], list[Region]] = field(default=list, repr=False)  # called only if `regions` is read

    @property
    def name(self) -> str:
        return self.frame.name

    @property
    def camera(self) -> Camera:
        assert self.frame.camera is not None
        return self.frame.camera

    @property
    def unit_m(self) -> float:
        """What one count of the frame's depth measures."""
        assert isinstance(self.frame.depth_unit, float)
        return self.frame.depth_unit

    @property
    def depth_m(self) -> Array:
        """(H, W) float32, with 0 for no reading."""
        return self.frame.depth * np.float32(self.unit_m)

    @cached_property
    def regions(self) -> list[Region]:
        """Each class's name, pixel count and centre."""
        return self.measure()

    @cached_property
    def person_ids(self) -> Array:
        """(H, W) uint16: each pixel's person, or 0."""
        ids = np.zeros(self.frame.depth.shape, np.uint16)
        for person in self.people or ():
            np.copyto(ids, np.uint16(person.id), where=person.mask)
        return ids

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        document: dict[str, Any] = {
            "frame": self.name,
            "time_s": self.frame.time_s,
            "label_ms": round(self.label_ms, 3),
            "dropped": self.n_dropped,
        }
        if self.labels is None:
            return document | {"people": [_person_to_dict(person) for person in self.people or ()]}
        document["classes"] = [
            {"name": name, "pixels": count, "centre_m": centre_m and _rounded(centre_m)}
            for name, count, centre_m in self.regions
        ]
        if self.people:
            document["joints"] = _joints_to_list(self.people[0])
        if self.objects is not None:
            document["objects"] = [found.to_dict() for found in self.objects]
        return document


def _rounded(point_m: list[float]) -> list[float]:
    return [round(value, 4) for value in point_m]


def _joints_to_list(person: Person) -> list[dict[str, Any]]:
    return [
        {"name": name, "position_m": _rounded(position_m), "confidence": round(confidence, 4)}
        for name, position_m, confidence in person.found_joints
    ]


def _person_to_dict(person: Person) -> dict[str, Any]:
    return {
        "id": person.id,
        "confidence": round(person.confidence, 4),
        "pixels": int(np.count_nonzero(person.mask)),
        "joints": _joints_to_list(person),
    }
