"""One person's joints, from a model that labels body parts.

The model says which pixels are the body's. Each of those casts the tracker's offset votes, and one more for
the joint of its own part, just under the skin. The tracker's mean shift and fits then make the skeleton.
"""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from gpuforest.backends import bodies
from gpuforest.backends.base import on_host
from gpuforest.body.bones import Bones, fit
from gpuforest.body.limbs import NO_SURFACE, Surface, fit_limbs
from gpuforest.body.parts import BACKGROUND, JOINT_NAMES, LEAST_CONFIDENCE
from gpuforest.body.push_back import PushBack, lines_of_sight
from gpuforest.body.tracking.finder import MIN_CONFIDENCE, PeopleFinder
from gpuforest.body.tracking.votes import IS_OWN_PART, Voter, joint_features, packaged_model, votes_of
from gpuforest.core.arrays import Array
from gpuforest.core.camera import Camera
from gpuforest.core.errors import InputError, InputWarning
from gpuforest.core.frame import Frame
from gpuforest.core.limits import NO_LABEL, PART_BITS
from gpuforest.core.result import Person
from gpuforest.data.canonical import canonical, completed
from gpuforest.data.depth.units import has_reading
from gpuforest.data.setups import Setups
from gpuforest.models.labelling.frames import as_frame, as_frames, with_defaults
from gpuforest.models.model import Model

_SAMPLES = 900
_PART_SPREAD_M = 0.03  # of a pixel's vote for the joint of its own part
#: Around the pixels that a model of rooms takes for a body, as it often misses hands and feet.
_MARGIN_M = 0.16
#: A frame shows more than one person's body if its readings cover more than either of these.
_LARGEST_BODY_M2 = 2.5
_LARGEST_SHARE = 0.6

#: The joints as the votes have them, their confidences, and what is seen of the body.
_Found = tuple[Array, Array, Surface]


def _shows_a_room(depth_mm: Array, camera: Camera) -> bool:
    some_m = depth_mm[::4, ::4] / 1000
    return np.square(4 * some_m / camera.fx).sum() > _LARGEST_BODY_M2 or (some_m > 0).mean() > _LARGEST_SHARE


def _no_one() -> _Found:
    return np.full((len(JOINT_NAMES), 3), np.nan), np.zeros(len(JOINT_NAMES)), NO_SURFACE


class PoseEstimator:
    """Finds the joints of one person. `model` must have been trained on the simulator's body parts."""

    def __init__(self, model: Model) -> None:
        if not isinstance(push_back := model.additions.get("joints"), PushBack):
            raise InputError(
                "this model does not label body parts, so it has no joints; train on `gpuforest simulate`"
            )
        self.model = model
        self._push_back_m = np.array(push_back.mm) / 1000
        self._votes = votes_of(model)
        self._voter = Voter(self._votes, model.backend)

    @property
    def names(self) -> tuple[str, ...]:
        """The joints, in the order of every result."""
        return JOINT_NAMES

    def predict(
        self,
        depth: Any,
        focal: float | None = None,
        *,
        mirrored: bool = False,
        centre: tuple[float, float] | None = None,
        depth_unit: str | float | None = None,
        rotate: float | None = None,
        planes: Mapping[str, Any] | None = None,
    ) -> tuple[Array, Array]:
        """(J, 3) positions in metres and (J,) confidences, from a `Frame` or (H, W) depth.

        x is right, y down and z forward in the frame as given. A joint that is not found is NaN. The
        arguments are as for `Model.labeller`. `planes` holds any other images that the model needs, by name.
        """
        frame = as_frame(depth, planes=planes)
        stored = on_host(as_frames(frame.depth, self.model.backend))
        if stored.ndim != 2:
            raise InputError(f"depth has shape {stored.shape}; joints are found in one frame at a time")
        shape = None if frame.camera else stored.shape
        labeller = self.model.labeller(
            shape, focal, centre=centre, depth_unit=depth_unit, rotate=rotate, mirrored=mirrored, warm_up=()
        )
        frame = with_defaults(replace(frame, depth=stored), labeller.options, self.model.backend)
        frame = Setups(self.model.expectations, is_hurried=True)(frame)
        profile = self.model.profile
        frame = completed(frame, profile.families, profile.resolution_m, profile.camera)
        person = self.person(frame, *labeller.labels_and_proba(frame), mirrored)
        return person.joints_m, person.joint_confidence

    def person(self, frame: Frame, labels: Array, proba: Array, mirrored: bool = False) -> Person:
        """From what a labeller gave for a frame that has a camera."""
        upright = canonical(replace(frame, depth=frame.depth * (labels != NO_LABEL)))
        columns = np.s_[:, :: -1 if mirrored else 1]
        depth_mm = (upright.depth * has_reading(upright.depth))[columns]
        camera = upright.camera.mirrored() if mirrored else upright.camera
        if proba.shape[2] == BACKGROUND and _shows_a_room(depth_mm, camera):
            found = self._find_in_room(depth_mm, camera)
        else:
            found = self._find(depth_mm, upright.rectification.apply(proba)[columns], camera)
        joints_m, confidence, surface = found
        bones = Bones()
        bones.observe(joints_m, confidence)
        joints_m = fit_limbs(joints_m, confidence, bones.statures_m, surface)
        offsets_m = bones.offsets_m
        is_lost = confidence < LEAST_CONFIDENCE
        joints_m = np.where(is_lost[:, None], np.nan, fit(joints_m, confidence, offsets_m))
        mirror = -1 if mirrored else 1, 1, 1
        joints_m = upright.rectification.restore_points(joints_m * mirror)
        marks = (labels + np.uint16(1 + (1 << PART_BITS))) * (labels < BACKGROUND)
        return Person(
            1, joints_m, 1.0, confidence * ~is_lost, is_lost, offsets_m * mirror, np.zeros(3), marks, 1
        )

    @cached_property
    def _finder(self) -> PeopleFinder:
        return PeopleFinder(packaged_model(self.model.backend), self._votes)

    def _find_in_room(self, depth_mm: Array, camera: Camera) -> _Found:
        """The joints of the surest person whom the tracker finds, as the model takes walls for bodies."""
        warnings.warn(
            "this model knows only people with the background removed, but the frame seems to show a room; "
            "its labels will be wrong, so the joints are found without them, as gpuforest track finds them",
            InputWarning,
            stacklevel=4,
        )
        detections, _ = self._finder(depth_mm, camera)
        surest = max(detections, key=lambda each: each.confidence, default=None)
        if surest is None or surest.confidence < MIN_CONFIDENCE:
            return _no_one()
        return surest.joints_m, surest.joint_confidence, surest.surface

    def _find(self, depth_mm: Array, proba: Array, camera: Camera) -> _Found:
        backend = self.model.backend
        on_device = backend.put(depth_mm)
        zones = backend.put((depth_mm > 0).astype(np.uint16))
        if proba.shape[2] > BACKGROUND:
            seeds = backend.put((proba[..., BACKGROUND] < bodies.MASK_PROBA).astype(np.uint16))
            zones = backend.bodies.spread_on_surfaces(seeds, on_device, zones, camera.fx, _MARGIN_M)
        votes = self._voter(
            camera, backend.put(Voter.rays_of(camera)), on_device, zones, 1, _SAMPLES, are_people=True
        )
        (count,) = backend.get(votes.samples.counts)
        rows, columns = np.divmod(backend.get(votes.samples.places)[0, :count], camera.width)
        areas_m2 = backend.get(votes.samples.areas_m2)[0, :count]
        parts_m2 = proba[rows, columns, :BACKGROUND] * areas_m2[:, None]
        if parts_m2.sum() < bodies.LEAST_PERSON_M2:
            return _no_one()

        points_m = camera.points(columns, rows, depth_mm[rows, columns] / 1000)
        own = np.empty((len(JOINT_NAMES), bodies.VOTE_FIELDS, count), np.float32)
        own[:, :3] = points_m.T + np.multiply.outer(self._push_back_m, lines_of_sight(points_m).T)
        own[:, bodies.SPREAD] = _PART_SPREAD_M
        own[:, bodies.WEIGHT] = np.einsum("nk,kj->jn", parts_m2, IS_OWN_PART[:BACKGROUND])
        table = np.concatenate([backend.get(votes.table)[0, :, :, :count], own], axis=2)
        joints = backend.get(backend.bodies.find_joints(backend.put(table[None]), 2 * votes.samples.counts))
        (confidence,) = self._votes.joint_confidence(joint_features(joints))
        # By the votes' parts, as a forest's are too ragged for limbs to be fitted to them.
        parts = backend.get(votes.proba)[0, :count].argmax(axis=1).astype(np.uint8)
        return joints[0, :, :3].astype(float), confidence, Surface(points_m, areas_m2.astype(float), parts)
