"""The people in one frame: detect, vote, group, and vote again on each person alone.

All of that is one piece of work on the device, with no wait inside it. The host then judges each person
from a few dozen sums.
"""

from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np
from scipy.special import expit

from gpuforest.backends import bodies
from gpuforest.backends.bodies import Sampling, Votes
from gpuforest.backends.layout import Grid
from gpuforest.body.parts import JOINT_NAMES, PART_NAMES, PERSON_NAME
from gpuforest.body.tracking.votes import OffsetVotes
from gpuforest.core.arrays import Array, DeviceArray
from gpuforest.core.camera import Camera
from gpuforest.core.errors import InputError
from gpuforest.core.families import channels_of
from gpuforest.data.depth.units import MILLIMETRE, to_units
from gpuforest.models.labelling.predictor import Predictor
from gpuforest.models.methods.boosting import GradientBoosting
from gpuforest.models.model import Model

#: Frames are reduced to about this focal length, at which a pixel is a centimetre wide at three metres.
FOCAL_PX = 285.0
_CELL = 2  # the detector's trees label one in each square of this many samples
_LIKELY = 0.55
#: A long boosted model's first trees rule out most of a room, and the others are spared those pixels.
_SCREENING_TREES = 16
_SCREENED_OUT = 0.15
#: Hands and feet are the most often missed, so the detected region takes in this much of what adjoins it.
_REGION_MARGIN_M = 0.13

_SPACING_M = 0.03
#: The most samples of the whole region and of one person, which bound the time that a frame takes.
_REGION_SAMPLES = 900
_PERSON_SAMPLES = 600
_PERSON_MARGIN_M = 0.16  # around a group's samples, which the second look takes in
_MASK_REACH_M = 0.2
_KEPT_CAMERAS = 8


def reducing_step(camera: Camera, focal_px: float = FOCAL_PX) -> int:
    """Every so-manyth row and column of a camera's frames comes nearest to this focal length."""
    return max(round(camera.fx / focal_px), 1)


def _sample_stride(camera: Camera) -> int:
    return reducing_step(camera, FOCAL_PX / 2)


def _reduced(image: Array, step: int) -> Array:
    return np.ascontiguousarray(image[::step, ::step])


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
        n_trees = len(model.grown.trees) if isinstance(model, GradientBoosting) else 0
        self._screen = model.cut_down(_SCREENING_TREES, None) if n_trees >= 3 * _SCREENING_TREES else None
        self._backend.synchronize()
        self._resolution_m = model.profile.resolution_m

    def __call__(self, depth_mm: Array, camera: Camera) -> Array:
        """`detect`, from the host and back to it."""
        piece = self.inputs(depth_mm, camera, np.ones(depth_mm.shape, bool))
        ((detected,),) = self._backend.stream(lambda *arrays: (self.detect(camera, *arrays),), [piece])
        return detected

    def inputs(self, depth_mm: Array, camera: Camera, is_searched: Array) -> tuple[Array, ...]:
        """The arrays that `detect` takes, for a frame whose focal length is near FOCAL_PX."""
        stride = _sample_stride(camera)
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
        stride = _sample_stride(camera)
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
    columns = (
        np.ones(len(sums)),
        means[bodies.DETECTED],
        person_m2 / sums[:, bodies.AREA],
        means[bodies.PERSON_PROBA],
        means[bodies.PART_PROBA],
        np.log(means[bodies.LEAST_SPREAD]),
        (joints[..., bodies.AGREEMENT] * supports_m2).sum(axis=1) / supports_m2.sum(axis=1),
        np.log(np.column_stack(areas_m2) + 1e-3),
    )
    return np.column_stack(columns)


def _joint_features(joints: Array) -> Array:
    """(people, J, N_JOINT_WEIGHTS): four measures of each joint, and then which joint it is."""
    agreements = joints[..., bodies.AGREEMENT]
    features = np.empty((*agreements.shape, 4 + len(JOINT_NAMES)))
    features[..., 0] = np.log(joints[..., bodies.SUPPORT] + 1e-6)
    features[..., 1] = agreements
    features[..., 2] = np.log(joints[..., bodies.SPREAD])
    features[..., 3] = agreements.mean(axis=1, keepdims=True)
    features[..., 4:] = np.eye(len(JOINT_NAMES))
    return features


@dataclass(frozen=True, eq=False)
class Detection:
    """A group of pixels that may be a person. Its confidences are logistic regressions on its features."""

    zone: int  #: in the frame's marks
    joints_m: Array  #: (J, 3)
    confidence: float
    joint_confidence: Array  #: (J,) the chance that each is within 10 cm
    features: Array
    joint_features: Array


class PeopleFinder:
    def __init__(self, model: Model, votes: OffsetVotes) -> None:
        self._detector = Detector(model)
        self._backend = model.backend
        self._votes = votes
        self._trees, self._decoder = votes.put(model.backend)
        self._work_for = lru_cache(_KEPT_CAMERAS)(self._new_work)

    def __call__(
        self, depth_mm: Array, camera: Camera, is_background: Array | None = None
    ) -> tuple[list[Detection], Array]:
        """The detections in a canonical frame that is not mirrored, and its marks as `Person` reads them.

        No one is looked for where `is_background`, which has a value for every `reducing_step`-th pixel.
        """
        reduced, work = self._work_for(camera)
        small_mm = _reduced(depth_mm, reducing_step(camera))
        is_searched = small_mm > 0 if is_background is None else (small_mm > 0) & ~is_background
        piece = np.ascontiguousarray(depth_mm), *self._detector.inputs(small_mm, reduced, is_searched)
        ((joints, sums, marks),) = self._backend.stream(work, [piece])
        (found,) = np.nonzero(sums[:, bodies.PERSON_AREA] >= bodies.LEAST_GROUP_M2)
        joints = joints[found].astype(float)
        features = _person_features(sums[found], joints)
        joint_features = _joint_features(joints)
        confidence = expit(features @ self._votes.person_weights).tolist()
        joint_confidence = expit(joint_features @ self._votes.joint_weights)
        fields = (found + 1).tolist(), joints[..., :3], confidence, joint_confidence, features, joint_features
        return [*map(Detection, *fields)], marks

    def _new_work(self, camera: Camera) -> tuple[Camera, partial[tuple[DeviceArray, ...]]]:
        """The camera at which people are looked for in this one's frames, and the device's work on them."""
        step = reducing_step(camera)
        reduced = camera.subsampled(step)
        rays = np.concatenate(reduced.rays(np.arange(reduced.width), np.arange(reduced.height)))
        on_device = self._backend.put(rays.astype(np.float32))
        self._backend.synchronize()
        return reduced, partial(self._find, step, reduced, on_device)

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
        stride = _sample_stride(camera)

        def vote(zones: DeviceArray, n_zones: int, most: int, with_context: bool) -> Votes:
            sampling = Sampling(stride, (stride / camera.fx / 1000) ** 2, _SPACING_M, most)
            samples = ops.sample_zones(depth_mm, zones, n_zones, sampling)
            codes = ops.sum_codes(self._trees, depth_mm, zones, camera.fx, samples)
            outputs = ops.run_mlp(self._decoder, codes, samples.counts, with_context)
            return ops.cast_votes(self._decoder, outputs, samples, depth_mm, rays)

        detected = self._detector.detect(camera, depth_mm, *inputs)
        region = (detected != 0).astype(np.uint16)
        seeds = ops.group_people(vote(region, 1, _REGION_SAMPLES, with_context=False), camera.shape)
        people = ops.spread_on_surfaces(seeds, depth_mm, region, camera.fx, _PERSON_MARGIN_M)
        votes = vote(people, bodies.MOST_PEOPLE, _PERSON_SAMPLES, with_context=True)
        sums, seeds = ops.sum_zones(votes, detected)
        marks = ops.spread_on_surfaces(seeds, depth_mm, people, camera.fx, _MASK_REACH_M)
        joints = ops.find_joints(votes.table, votes.samples.counts)
        return joints, sums, ops.enlarge_on_surfaces(marks, whole_mm, step)
