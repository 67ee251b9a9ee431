"""The people in one frame: detect, vote, group, and vote again on each person alone.

All of that is one piece of work on the device, with no wait inside it. The host then judges each person
from a few dozen sums.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np
from scipy.special import logit

from gpuforest.backends import bodies
from gpuforest.backends.base import Backend
from gpuforest.backends.layout import Grid
from gpuforest.body.limbs import Surface, surfaces_of
from gpuforest.body.parts import JOINT_NAMES, PART_NAMES, PERSON_NAME
from gpuforest.body.tracking.votes import (
    OffsetVotes,
    Voter,
    joint_features,
    logistic,
    reducing_step,
    sample_stride,
)
from gpuforest.core.arrays import Array, DeviceArray
from gpuforest.core.camera import Camera
from gpuforest.core.errors import InputError
from gpuforest.core.families import channels_of
from gpuforest.core.limits import PART_BITS
from gpuforest.core.skeleton import joints_named
from gpuforest.data.depth.units import MILLIMETRE, to_units
from gpuforest.models.labelling.predictor import Predictor
from gpuforest.models.methods.boosting import GradientBoosting
from gpuforest.models.model import Model

MIN_CONFIDENCE = 0.8  # by default, for a detection to be reported as someone new

_CELL = 2  # the detector's trees label one in each square of this many samples
_LIKELY = 0.55
#: A long boosted model's first trees rule out most of a room, and the others are spared those pixels.
_SCREENED_FROM_TREES = 48
_SCREENING_SHARE = 1 / 6
_SCREENED_OUT = 0.15
#: Hands and feet are the most often missed, so the detected region takes in this much of what adjoins it.
_REGION_MARGIN_M = 0.09

#: The most samples of the whole region and of one person, which bound the time that a frame takes.
_REGION_SAMPLES = 520
PERSON_SAMPLES = 360
_PERSON_MARGIN_M = 0.16  # around a group's samples, which the second look takes in
_MASK_REACH_M = 0.2
#: Two groups are pieces of one person if their trunks' joints are this near on average.
_SAME_TRUNK_M = 0.25
_TRUNK = joints_named("head", "neck", "spine", "hip_center")
_KEPT_CAMERAS = 8


def _reduced(image: Array, step: int) -> Array:
    return np.ascontiguousarray(image[::step, ::step])


def _run(backend: Backend, work: Callable[..., tuple[DeviceArray, ...]], *piece: Array) -> tuple[Array, ...]:
    """From the host and back to it."""
    (results,) = backend.stream(work, [piece])
    return results


class Detector:
    """The coarse first look at a frame: which pixels might be someone's."""

    def __init__(self, model: Model) -> None:
        is_person = [name in PART_NAMES or name.lower() == PERSON_NAME for name in model.classes.names]
        if not any(is_person):
            raise InputError(
                f"this model has no body parts and no class named {PERSON_NAME!r}, so it cannot find people; "
                "leave `model` out to use the packaged one"
            )
        if channels := channels_of(model.profile.families):
            raise InputError(
                f"this model needs {' and '.join(channels)}, but people are tracked in depth alone; "
                "train it with `features='depth,shape'`"
            )
        self._backend = model.backend
        self._is_person = self._backend.put(np.array(is_person, np.float32))
        self._predictor = model.predictor
        self.waits = self._predictor.counts_pixels  # for the device, which rules out a CUDA graph
        n_trees = len(model.grown.trees) if isinstance(model, GradientBoosting) else 0
        n_screening = round(_SCREENING_SHARE * n_trees)
        self._screen = model.cut_down(n_screening, None) if n_trees >= _SCREENED_FROM_TREES else None
        self._backend.synchronize()
        self._resolution_m = model.profile.resolution_m

    def __call__(self, depth_mm: Array, camera: Camera) -> Array:
        """`detect`, from the host and back to it."""
        piece = self.inputs(depth_mm, camera, np.ones(depth_mm.shape, bool))
        return _run(self._backend, lambda *arrays: (self.detect(camera, *arrays),), *piece)[0]

    def inputs(self, depth_mm: Array, camera: Camera, is_searched: Array) -> tuple[Array, ...]:
        """The arrays that `detect` takes, for a frame whose focal length is near FOCAL_PX."""
        stride = sample_stride(camera)
        sampled = to_units(_reduced(depth_mm, stride), MILLIMETRE, self._resolution_m, "depth")
        return depth_mm, is_searched.astype(np.uint16), sampled[None], _reduced(depth_mm, stride * _CELL)

    def detect(
        self,
        camera: Camera,
        depth_mm: DeviceArray,
        zones: DeviceArray,
        sampled: DeviceArray,
        cells_mm: DeviceArray,
    ) -> DeviceArray:
        """(H, W) uint16: each pixel's probability in DETECTOR_STEPS, or 0 outside the likely region."""
        xp = self._backend.xp
        stride = sample_stride(camera)
        grid = Grid(sampled, camera.fx / stride, _CELL)
        proba = self._person_proba(self._screen or self._predictor, grid)
        if self._screen:
            is_open = proba > np.float32(_SCREENED_OUT)
            proba = xp.where(
                is_open, self._person_proba(self._predictor, replace(grid, wanted=is_open)), proba
            )
        proba = proba[0]
        for _ in range(2):
            proba = self._backend.bodies.average_on_surfaces(proba, cells_mm, grid.focal_px / _CELL)
        seeds = xp.zeros(depth_mm.shape, np.uint16)
        steps = proba * np.float32(bodies.DETECTOR_STEPS) * (proba > np.float32(_LIKELY))
        seeds[:: stride * _CELL, :: stride * _CELL] = steps.astype(np.uint16)
        return self._backend.bodies.spread_on_surfaces(seeds, depth_mm, zones, camera.fx, _REGION_MARGIN_M)

    def _person_proba(self, predictor: Predictor, grid: Grid) -> DeviceArray:
        return (predictor.proba(grid) * self._is_person).sum(axis=3)


def _pairing(names: tuple[str, ...]) -> Array:
    """(names, kinds) ones that add each left thing to its right twin."""
    kinds = np.array([name.removeprefix("left_").removeprefix("right_") for name in names])
    return (kinds[:, None] == np.unique(kinds)).astype(np.float32)


_PART_KINDS = _pairing(PART_NAMES)
_JOINT_KINDS = _pairing(JOINT_NAMES)


def _person_features(sums: Array, joints: Array) -> Array:
    """(people, N_PERSON_WEIGHTS) from their zones' sums and their joints."""
    person_m2 = sums[:, bodies.PERSON_AREA]
    means = sums.T / person_m2
    supports_m2 = joints[..., bodies.SUPPORT]
    areas_m2 = person_m2, sums[:, bodies.N_SUMS :] @ _PART_KINDS, supports_m2 @ _JOINT_KINDS
    shares = np.column_stack(
        [means[bodies.DETECTED], person_m2 / sums[:, bodies.AREA], means[bodies.PERSON_PROBA]]
    )
    columns = (
        np.ones(len(sums)),
        shares,
        means[bodies.PART_PROBA],
        np.log(means[bodies.LEAST_SPREAD]),
        (joints[..., bodies.AGREEMENT] * supports_m2).sum(axis=1) / supports_m2.sum(axis=1),
        np.log(np.column_stack(areas_m2) + 1e-3),
        logit(shares.clip(1e-3, 1 - 1e-3)),  # as people and furniture differ most in the last few per cent
    )
    return np.column_stack(columns)


def _without_duplicates(rows: Array, joints: Array, marks: Array) -> tuple[Array, Array]:
    """Non-maximum suppression among these rows of `joints`, the best first. Marks go to those that stay."""
    trunks_m = joints[rows][:, _TRUNK, :3]
    is_same = np.linalg.norm(trunks_m[:, None] - trunks_m, axis=3).mean(axis=2) < _SAME_TRUNK_M
    is_kept = np.ones(len(rows), bool)
    for better, worse in np.argwhere(np.triu(is_same, 1)):
        if is_kept[better] and is_kept[worse]:
            is_kept[worse] = False
            kept_zone, lost_zone = (rows[[better, worse]] + 1).tolist()
            is_lost = marks >> PART_BITS == lost_zone
            marks = marks ^ is_lost * np.uint16((lost_zone ^ kept_zone) << PART_BITS)
    return np.sort(rows[is_kept]), marks


@dataclass(frozen=True, eq=False)
class Detection:
    """A group of pixels that may be a person. Its confidences are logistic regressions on its features."""

    zone: int  #: in the frame's marks
    joints_m: Array  #: (J, 3)
    confidence: float
    joint_confidence: Array  #: (J,) the chance that each is within 10 cm
    features: Array
    joint_features: Array
    surface: Surface


class PeopleFinder:
    def __init__(self, model: Model, votes: OffsetVotes) -> None:
        self._detector = Detector(model)
        self._backend = model.backend
        self._votes = votes
        self._voter = Voter(votes, model.backend)
        self._work_for = lru_cache(_KEPT_CAMERAS)(self._new_work)

    def __call__(
        self, depth_mm: Array, camera: Camera, is_background: Array | None = None
    ) -> tuple[list[Detection], Array]:
        """The detections in a canonical frame that is not mirrored, and its marks as `Person` reads them.

        No one is looked for where `is_background`, which has a value for every `reducing_step`-th pixel.
        """
        reduced, rays, work = self._work_for(camera)
        step = reducing_step(camera)
        small_mm = _reduced(depth_mm, step)
        is_searched = small_mm > 0 if is_background is None else (small_mm > 0) & ~is_background
        inputs = self._detector.inputs(small_mm, reduced, is_searched)
        joints, sums, marks = work(rays, np.ascontiguousarray(depth_mm), *inputs)
        (found,) = np.nonzero(sums[:, bodies.PERSON_AREA] >= bodies.LEAST_GROUP_M2)
        found, marks = _without_duplicates(found[np.argsort(-sums[found, bodies.PERSON_AREA])], joints, marks)
        joints = joints[found].astype(float)
        features = _person_features(sums[found], joints)
        of_joints = joint_features(joints)
        confidence = logistic(features @ self._votes.person_weights).tolist()
        joint_confidence = self._votes.joint_confidence(of_joints)
        zones = (found + 1).tolist()
        surfaces = surfaces_of(zones, marks, depth_mm, camera, step * sample_stride(reduced))
        fields = zones, joints[..., :3], confidence, joint_confidence, features, of_joints, surfaces
        return [*map(Detection, *fields)], marks

    def _new_work(self, camera: Camera) -> tuple[Camera, Array, Callable[..., tuple[Array, ...]]]:
        """The camera at which people are looked for in this one's frames, its rays, and the device's work."""
        step = reducing_step(camera)
        reduced = camera.subsampled(step)
        find = partial(self._find, step, reduced)
        work = partial(_run, self._backend, find) if self._detector.waits else self._backend.replayable(find)
        return reduced, Voter.rays_of(reduced), work

    def zones(self, depth_mm: Array, camera: Camera) -> Array:
        """Those that get a second look, in a frame whose focal length is near FOCAL_PX."""
        piece = Voter.rays_of(camera), *self._detector.inputs(depth_mm, camera, depth_mm > 0)
        return _run(self._backend, partial(self._group, camera), *piece)[1]

    def _group(
        self, camera: Camera, rays: DeviceArray, depth_mm: DeviceArray, *inputs: DeviceArray
    ) -> tuple[DeviceArray, DeviceArray]:
        """What the detector gives, and a zone for each group of pixels that may be a person."""
        ops = self._backend.bodies
        detected = self._detector.detect(camera, depth_mm, *inputs)
        region = (detected != 0).astype(np.uint16)
        votes = self._voter(camera, rays, depth_mm, region, 1, _REGION_SAMPLES, are_people=False)
        seeds = ops.group_people(votes, camera.shape)
        return detected, ops.spread_on_surfaces(seeds, depth_mm, region, camera.fx, _PERSON_MARGIN_M)

    def _find(
        self,
        step: int,
        camera: Camera,
        rays: DeviceArray,
        whole_mm: DeviceArray,
        depth_mm: DeviceArray,
        *inputs: DeviceArray,
    ) -> tuple[DeviceArray, ...]:
        ops = self._backend.bodies
        detected, people = self._group(camera, rays, depth_mm, *inputs)
        votes = self._voter(
            camera, rays, depth_mm, people, bodies.MOST_PEOPLE, PERSON_SAMPLES, are_people=True
        )
        joints = ops.find_joints(votes.table, votes.samples.counts)
        sums, seeds = ops.sum_zones(votes, joints, detected)
        marks = ops.spread_on_surfaces(seeds, depth_mm, people, camera.fx, _MASK_REACH_M)
        return joints, sums, ops.enlarge_on_surfaces(marks, whole_mm, step)
