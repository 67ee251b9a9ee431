"""All that was found in one frame: what the pipeline gives, and what every sink takes."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field, replace
from enum import Flag, auto
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from gpuforest.core import skeleton
from gpuforest.core.arrays import Array
from gpuforest.core.camera import Camera
from gpuforest.core.floor import Floor
from gpuforest.core.frame import Frame
from gpuforest.core.limits import NO_LABEL, PART_BITS


class Contents(Flag):
    """What every result of a run will hold, so that sinks can get ready before the first."""

    DEPTH = auto()  # that was measured, and so points in space
    LABELS = auto()
    OBJECTS = auto()
    JOINTS = auto()
    TRACKS = auto()  # people whose ids last from frame to frame
    FLOOR = auto()


class Region(NamedTuple):
    """The pixels of one class."""

    name: str
    pixel_count: int
    centre_m: list[float] | None  # the mean of their points; None if there are none, or they have no depth


@dataclass(frozen=True, eq=False)
class Person:
    """One person in one frame. Left is their own left.

    The skeleton is whole, and `joints_m[j]` is `joints_m[parents[j]]` plus `offsets_m[j]` turned by
    `orientations[j]`. Only a labeller, which has no tracks, gives NaN for the joints that it cannot see.
    """

    joint_names: ClassVar[tuple[str, ...]] = skeleton.JOINT_NAMES
    #: Each joint's parent. The root, `hip_center`, is its own.
    parents: ClassVar[tuple[int, ...]] = tuple(skeleton.PARENTS.tolist())

    #: From 1. It lasts for as long as they are tracked.
    id: int
    #: (20, 3) in the order of `joint_names`: x right, y down, z forward.
    joints_m: Array
    #: The chance that this is a person.
    confidence: float
    #: (20,) the chance that each joint is within 10 cm.
    joint_confidence: Array
    #: (20,) bool: the joints that are hidden or out of the frame, and are placed by the rest of the body.
    is_inferred: Array
    #: (20, 3) from each joint's parent in a T-pose, with y up, z forward and x to the left; or to the right,
    #: in a mirror image. They are fixed for an id, unless the first sight of them proves to be over 12% out.
    offsets_m: Array = field(repr=False)
    #: (3,) of their trunk.
    velocity_m_per_s: Array
    _marks: Array = field(repr=False)  # (H, W) uint16, which a frame's people share
    _place: int = field(repr=False)

    @property
    def position_m(self) -> Array:
        """(3,) the middle of their hips."""
        return self.joints_m[skeleton.ROOT]

    @property
    def is_mirrored(self) -> bool:
        return bool(self.offsets_m[skeleton.JOINT["left_hip"], 0] < 0)

    @property
    def facing(self) -> Array:
        """(3,) the unit vector out of their chest."""
        return skeleton.facing(self.joints_m, self.is_mirrored)

    @cached_property
    def orientations(self) -> Array:
        """(20, 4) quaternions (x, y, z, w) that turn the bone which ends in each joint from the T-pose."""
        from scipy.spatial.transform import Rotation  # slow to import

        rotations = skeleton.rotations_of(self.joints_m, self.offsets_m, self.is_mirrored)
        is_known = np.isfinite(rotations).all(axis=(1, 2))
        quaternions = np.full((len(rotations), 4), np.nan)
        if is_known.any():
            quaternions[is_known] = Rotation.from_matrix(rotations[is_known]).as_quat(canonical=True)
        return quaternions

    @property
    def angles_deg(self) -> dict[str, float]:
        """How far each elbow and knee is bent, and each upper arm and thigh is raised from the trunk."""
        return dict(zip(skeleton.ANGLE_NAMES, skeleton.angles_deg(self.joints_m).tolist(), strict=True))

    def on(self, floor: Floor) -> "Person":
        """In the floor's coordinates, in place of the camera's."""
        velocity_m_per_s = floor.axes @ self.velocity_m_per_s
        return replace(self, joints_m=floor.points(self.joints_m), velocity_m_per_s=velocity_m_per_s)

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
        people: Those whom a tracker sees, or the one whose body parts the labels are.
        followed_ids: Of all whom a tracker follows, even if they are hidden. Anyone else has left.
        is_on_floor: The floor was asked for, so people are reported in its coordinates.
        floor: None also where none is seen.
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
    followed_ids: frozenset[int] = frozenset()
    is_on_floor: bool = False
    floor: Floor | None = None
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
    def placed_people(self) -> list[Person]:
        """In the coordinates that were asked for. While there is no floor, no one has a place on it."""
        if not self.is_on_floor:
            return self.people or []
        return [person.on(self.floor) for person in self.people or () if self.floor]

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
            "time_s": self.frame.time_s and round(self.frame.time_s, 9),
            "label_ms": round(self.label_ms, 3),
            "dropped": self.n_dropped,
        }
        if self.is_on_floor:
            document["floor"] = self.floor and {"plane": [round(each, 5) for each in self.floor.plane]}
        if self.labels is None:
            places = {person.id: _place_to_dict(person) for person in self.placed_people}
            people = [_person_to_dict(person) | places.get(person.id, {}) for person in self.people or ()]
            return document | {"people": people}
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
    }


def _place_to_dict(person: Person) -> dict[str, Any]:
    poses = zip(person.orientations.round(5).tolist(), person.is_inferred.tolist(), strict=True)
    return {
        "position_m": _rounded(person.position_m.tolist()),
        "velocity_m_per_s": _rounded(person.velocity_m_per_s.tolist()),
        "facing": _rounded(person.facing.tolist()),
        "angles_deg": {name: round(angle, 1) for name, angle in person.angles_deg.items()},
        "joints": [
            joint | {"orientation": orientation, "inferred": is_inferred}
            for joint, (orientation, is_inferred) in zip(_joints_to_list(person), poses, strict=True)
        ],
    }
