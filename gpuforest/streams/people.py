"""Tracking the people in a source's frames, as a stage of a pipeline, and where the answers go."""

import posixpath
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gpuforest.body.parts import JOINT_NAMES
from gpuforest.body.tracking.drawing import draw_people
from gpuforest.body.tracking.tracker import Person, Tracking
from gpuforest.body.tracking.view import View
from gpuforest.core.arrays import Array
from gpuforest.core.writer import Writer
from gpuforest.data.cameras.intrinsics import assumed_camera
from gpuforest.data.depth.units import MILLIMETRE, UnitCheck
from gpuforest.models.labelling.pictures import encode_png, shade_depth
from gpuforest.streams.answers import Joints
from gpuforest.streams.frames import DepthFrame, FrameSource, Header
from gpuforest.streams.sinks.files import Encoder, FilePerFrame, Table, as_text


def joints_of(person: Person) -> Joints:
    return Joints(JOINT_NAMES, person.joints_m, person.joint_confidence)


@dataclass(frozen=True, eq=False)
class TrackedFrame:
    name: str
    time_s: float | None
    view: View
    people: list[Person]
    label_ms: float = 0.0
    n_dropped: int = 0  # so far
    header: Header | None = None  # if it came from ROS

    def numbers(self) -> Array:
        """(H, W) uint16: each pixel's person, or 0."""
        numbers = np.zeros(self.view.depth_mm.shape, np.uint16)
        for person in self.people:
            np.copyto(numbers, np.uint16(person.id), where=person.mask)
        return numbers

    def draw(self) -> Array:
        view = self.view
        return draw_people(shade_depth(view.depth_mm), self.people, view.focal_px, view.centre_px)

    def to_dict(self) -> dict[str, Any]:
        people = [
            {
                "id": person.id,
                "confidence": round(person.confidence, 4),
                "pixels": int(np.count_nonzero(person.mask)),
                "joints": [
                    {"name": name, "position_m": [round(x, 4) for x in at_m], "confidence": round(sure, 4)}
                    for name, at_m, sure in joints_of(person).found()
                ],
            }
            for person in self.people
        ]
        timing = {"time_s": self.time_s, "label_ms": round(self.label_ms, 3), "dropped": self.n_dropped}
        return {"frame": self.name, **timing, "people": people}


class PeopleStage:
    """Gives a `TrackedFrame` for each frame. The frames of each subfolder are a recording of their own."""

    resolution_m = MILLIMETRE

    def __init__(self, tracking: Tracking) -> None:
        self._tracking = tracking
        self._check_unit = UnitCheck(MILLIMETRE, 0, first_only=True)
        self._folder = ""

    def begin(self, first: DepthFrame) -> None:
        self._tracking.warm_up()
        self._tracking.reset()

    def __call__(self, frame: DepthFrame, depth: Array) -> TrackedFrame:
        if self._folder != posixpath.dirname(frame.name):
            self._folder = posixpath.dirname(frame.name)
            self._tracking.cut()
        self._check_unit(depth, frame.origin)
        camera = frame.camera
        camera = camera or assumed_camera(depth.shape)
        view = View(depth, camera.fx, (camera.cx, camera.cy))
        people = self._tracking(view, frame.time_s, frame.n_missed)
        return TrackedFrame(frame.name, frame.time_s, view, people, header=frame.header)


class PeoplePictures(FilePerFrame):
    """Writes `<name>_people.png` in a folder, and `<name>_overlay.png` if it is wanted."""

    def __init__(self, folder: Path, source: FrameSource, overlay: bool, writer: Writer) -> None:
        encoders: dict[str, Encoder] = {"_people.png": lambda frame: encode_png(frame.numbers())}
        if overlay:
            encoders["_overlay.png"] = lambda frame: encode_png(frame.draw())
        super().__init__(writer, folder, source, encoders)


class PeopleTable(Table):
    """A row for each joint that was found, of each person."""

    columns = "frame", "person", "joint", "x_m", "y_m", "z_m", "confidence"

    def __call__(self, frame: TrackedFrame) -> None:
        self._add(
            [as_text(frame.name), person.id, name, *(f"{value:.4f}" for value in (*position_m, confidence))]
            for person in frame.people
            for name, position_m, confidence in joints_of(person).found()
        )
