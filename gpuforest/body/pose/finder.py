"""Joints in 3D from a model's body-part probabilities."""

import warnings
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from gpuforest.body.joint_files import find_joint_file, read_joints
from gpuforest.body.parts import BACKGROUND_NAME, JOINT_NAMES, PART_NAMES
from gpuforest.body.pose.assembly import assemble
from gpuforest.body.pose.modes import find_modes
from gpuforest.core import checks
from gpuforest.core.container import Member
from gpuforest.core.errors import InputError, InputWarning
from gpuforest.core.families import DEPTH_ONLY, needs_depth
from gpuforest.core.parallel import map_ahead
from gpuforest.data.dataset import Dataset
from gpuforest.data.scans import find_box
from gpuforest.models.model import Model

#: Learnt on simulated frames, for datasets that come without joints.
_BUILT_IN_MM = (102, 67, 168, 125, *(65, 49, 30, 32) * 2, *(122, 64, 56, 83) * 2)
_LEARNING_FRAMES = 80  # ten times as many move a push-back by a few millimetres
_BOX_WIDTHS = 4
_MOST_THREADS = 4  # each holds a frame's probabilities, and more would only wait for the GIL
#: A mode counts towards the push-back when it is this near the true joint, across and along its ray.
_HIT_ACROSS_M = 0.08
_HIT_ALONG_MM = 250
_FEWEST_HITS = 5


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Dot products of (..., 3) vectors, summed in a fixed order so that every machine agrees."""
    return a[..., 0] * b[..., 0] + a[..., 1] * b[..., 1] + a[..., 2] * b[..., 2]


def _rays(points_m: np.ndarray) -> np.ndarray:
    return points_m / np.sqrt(_dot(points_m, points_m))[..., None]


def _push_back_mm(modes_m: np.ndarray, joints_m: np.ndarray) -> tuple[int, ...]:
    """How far true joints (N, J, 3) lie behind their modes (N, J, 3): the median over the near hits."""
    rays = _rays(modes_m)
    gaps_m = joints_m - modes_m
    along_m = _dot(gaps_m, rays)
    across_m = gaps_m - rays * along_m[..., None]
    hits = (_dot(across_m, across_m) < _HIT_ACROSS_M**2) & (np.abs(along_m) * 1000 < _HIT_ALONG_MM)
    return tuple(
        round(1000 * float(np.median(gaps[hit]))) if hit.sum() >= _FEWEST_HITS else built_in
        for gaps, hit, built_in in zip(along_m.T, hits.T, _BUILT_IN_MM, strict=True)
    )


def _strongest_modes(model: Model, data: Dataset, i: int) -> np.ndarray:
    """Each joint's strongest mode (J, 3) in frame `i`, in metres; NaN with no mode or no focal length."""
    families = model.profile.families
    frame = data.indexed(i)
    focal_px = frame.camera.fx if frame.camera else None
    left, top, box_width, box_height = find_box(frame.depth)
    if focal_px is None or not box_width:
        return np.full((len(JOINT_NAMES), 3), np.nan)
    height, width = frame.depth.shape
    # Depth probes find no reading outside a frame, so cutting off its empty margins changes no probability.
    # A backend keeps scratch space for the last few widths that it saw, so there must not be many.
    step = -(-width // _BOX_WIDTHS)
    box_width = min(-(-box_width // step) * step, width)
    left = min(left, width - box_width)
    box = np.s_[top : top + box_height, left : left + box_width]
    depth_mm = frame.depth[box]
    centre_px = width / 2 - left, height / 2 - top
    if families == DEPTH_ONLY and not model.fitted.refines:
        proba = model.predict_proba(depth_mm, focal_px)
    else:
        proba = model.predict_proba(frame.depth, focal_px, planes=frame.images)[box]
    modes_m, areas_m2 = find_modes(depth_mm / 1000, proba, focal_px, centre_px)
    return modes_m[np.arange(len(modes_m)), areas_m2.argmax(axis=1)]


@dataclass(frozen=True)
class JointFinder:
    """Finds each joint's parts on the surface, steps inside along the line of sight, and joins them."""

    #: How far behind the surface each joint lies, in the order of `names`.
    push_back_mm: tuple[int, ...] = _BUILT_IN_MM

    @property
    def names(self) -> tuple[str, ...]:
        return JOINT_NAMES

    @classmethod
    def learn(cls, model: Model, data: Dataset) -> "JointFinder | None":
        """The finder for a model just trained on `data`, or None unless its classes are the body parts."""
        if tuple(model.classes.names) not in (PART_NAMES, (*PART_NAMES, BACKGROUND_NAME)):
            return None
        if not needs_depth(model.profile.families):
            return None
        data = data.using(model.profile.families)
        if (found := find_joint_file(Path(data.origin))) is None:
            return cls()
        path, prefix = found
        step = -(-len(data) // _LEARNING_FRAMES)
        try:
            joints_m = read_joints(path, [prefix + name for name in data.names[::step]])
        except InputError as error:
            # The trees are grown by now, and are worth more than a few millimetres of push-back.
            warnings.warn(f"{error}. Using the built-in depths of joints", InputWarning, stacklevel=2)
            return cls()
        modes_m = np.full_like(joints_m, np.nan)
        known = np.flatnonzero(np.isfinite(joints_m).any(axis=(1, 2))).tolist()
        # Asking for the predictor here builds it once, and not on every thread.
        threads = min(model.predictor.backend.host_threads, _MOST_THREADS)
        found_m = map_ahead(partial(_strongest_modes, model, data), (i * step for i in known), threads)
        for i, frame_modes_m in zip(known, found_m, strict=True):
            modes_m[i] = frame_modes_m
        return cls(_push_back_mm(modes_m, joints_m))

    def find(
        self,
        depth_m: np.ndarray,
        proba: np.ndarray,
        focal_px: float,
        centre_px: tuple[float, float] | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Positions (J, 3) in metres, with x right, y down and z forward, and confidences (J,) up to 1.

        `depth_m` is an unmirrored (H, W) frame with 0 for no reading, and `proba` its (H, W, classes)
        probabilities. `centre_px` is the principal point, by default (W / 2, H / 2). A joint that is not
        found has a NaN position and a confidence of 0.
        """
        depth_m = np.asarray(depth_m)
        proba = np.asarray(proba)
        if depth_m.ndim != 2 or proba.ndim != 3 or proba.shape[:2] != depth_m.shape:
            raise InputError(
                f"depth is {depth_m.shape} and probabilities are {proba.shape}; give (H, W) and (H, W, K)"
            )
        if proba.shape[2] - len(PART_NAMES) not in (0, 1):
            raise InputError(
                f"there are {proba.shape[2]} classes; joints need a model of the {len(PART_NAMES)} body parts"
            )
        if centre_px is None:
            centre_px = (depth_m.shape[1] / 2, depth_m.shape[0] / 2)
        modes_m, areas_m2 = find_modes(depth_m, proba, checks.focal_px(focal_px), centre_px)
        inside_m = modes_m + _rays(modes_m) * np.array(self.push_back_mm)[:, None, None] / 1000
        return assemble(inside_m, areas_m2)

    def describe(self) -> list[str]:
        return list(self.names)

    def to_member(self) -> Member:
        return Member(
            "joints", {"names": list(self.names)}, {"push_back_mm": np.array(self.push_back_mm, np.int32)}
        )

    @classmethod
    def from_member(cls, member: Member) -> "JointFinder":
        """Raises `ValueError` unless the member is one that `to_member` could have given."""
        if member.type != "joints" or member.facts != {"names": list(JOINT_NAMES)}:
            raise ValueError("its joints are not the ones that this version finds")
        if "push_back_mm" not in member.arrays:
            raise ValueError("its joints have no push-back")
        push_back_mm = member.array("push_back_mm", np.int32, (len(JOINT_NAMES),)).tolist()
        if max(map(abs, push_back_mm)) > _HIT_ALONG_MM:
            raise ValueError("a joint's push-back is out of range")
        return cls(tuple(push_back_mm))
