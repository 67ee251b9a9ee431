"""A person's joints in a depth frame, from a model that labels body parts."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from gpuforest.backends.base import on_host
from gpuforest.body.parts import BACKGROUND, PART_NAMES
from gpuforest.body.pose.finder import JointFinder
from gpuforest.core import checks
from gpuforest.core.arrays import Array
from gpuforest.core.camera import Camera
from gpuforest.core.errors import InputError, InputWarning
from gpuforest.core.frame import Frame
from gpuforest.core.limits import NO_LABEL
from gpuforest.core.result import PART_BITS, Person
from gpuforest.data.cameras.intrinsics import assumed_camera
from gpuforest.data.depth.units import has_reading, to_units
from gpuforest.models.labelling.frames import as_frames
from gpuforest.models.labelling.options import check_centre
from gpuforest.models.model import Model

#: A frame shows more than one person's body if its readings cover more than either of these.
_LARGEST_BODY_M2 = 2.5
_LARGEST_SHARE = 0.6


def _warn_of_a_room(depth_m: Array, focal_px: float) -> None:
    some_m = depth_m[::4, ::4]
    if np.square(4 * some_m / focal_px).sum() > _LARGEST_BODY_M2 or (some_m > 0).mean() > _LARGEST_SHARE:
        warnings.warn(
            "this model knows only people with the background removed, but the frame seems to show a room, "
            "so its joints will be wrong; use gpuforest track or PeopleTracker, which take raw frames",
            InputWarning,
            stacklevel=4,
        )


class PoseEstimator:
    """Finds the joints of one person. `model` must have been trained on the simulator's body parts."""

    def __init__(self, model: Model) -> None:
        if model.joint_finder is None:
            raise InputError(
                "this model does not label body parts, so it has no joints; train on `gpuforest simulate`"
            )
        self.model = model
        self._finder: JointFinder = model.joint_finder

    @property
    def names(self) -> tuple[str, ...]:
        """The joints, in the order of every result."""
        return self._finder.names

    def predict(
        self,
        depth: Any,
        focal: float | None = None,
        *,
        mirrored: bool = False,
        centre: tuple[float, float] | None = None,
        depth_unit: str | float | None = None,
        planes: Mapping[str, Any] | None = None,
    ) -> tuple[Array, Array]:
        """(J, 3) positions in metres and (J,) confidences, from one (H, W) frame.

        x is right, y down and z forward in the frame as given. A joint that is not found is NaN. The
        arguments are as for `Model.labeller`. `planes` holds any other images that the model needs, by name.
        """
        profile = self.model.profile
        frame = on_host(as_frames(depth, self.model.backend))
        if frame.ndim != 2:
            raise InputError(f"depth has shape {frame.shape}; joints are found in one frame at a time")
        frame = to_units(frame, checks.depth_unit_m(depth_unit), profile.resolution_m, "depth")
        focal_px = assumed_camera(frame.shape, profile.camera).fx if focal is None else checks.focal_px(focal)
        x, y = check_centre(centre, frame.shape)
        camera = Camera(frame.shape[1], frame.shape[0], focal_px, cx=x, cy=y)
        columns = np.s_[:, :: -1 if mirrored else 1]
        images = {name: on_host(image)[columns] for name, image in (planes or {}).items()}
        proba = self.model.predict_proba(
            frame[columns], focal_px, depth_unit=profile.resolution_m, planes=images
        )
        return self._locate(frame * has_reading(frame), proba[columns], camera, mirrored)

    def person(self, frame: Frame, labels: Array, proba: Array, mirrored: bool = False) -> Person:
        """From what a labeller gave for a frame that has a camera, and depth in the model's resolution."""
        assert frame.camera is not None
        joints_m, confidence = self._locate(frame.depth * (labels != NO_LABEL), proba, frame.camera, mirrored)
        marks = (labels + np.uint16(1 + (1 << PART_BITS))) * (labels < BACKGROUND)
        return Person(1, joints_m, 1.0, confidence, self.names, marks, 1)

    def _locate(self, depth: Array, proba: Array, camera: Camera, mirrored: bool) -> tuple[Array, Array]:
        """`depth` is in multiples of the model's resolution, with 0 at every pixel that is not to be used."""
        depth_m = depth * self.model.profile.resolution_m
        if proba.shape[2] == len(PART_NAMES):
            _warn_of_a_room(depth_m, camera.fx)
        if not mirrored:
            return self._finder.find(depth_m, proba, camera.fx, (camera.cx, camera.cy))
        centre_px = camera.mirrored().cx, camera.cy
        positions_m, confidence = self._finder.find(depth_m[:, ::-1], proba[:, ::-1], camera.fx, centre_px)
        return positions_m * (-1, 1, 1), confidence
