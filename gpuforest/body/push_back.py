"""How far each joint lies behind the skin of its body parts, which a model of those parts keeps."""

import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from typing_extensions import Self

from gpuforest.body.joint_files import find_joint_file, read_joints
from gpuforest.body.parts import BACKGROUND_NAME, JOINT_NAMES, JOINT_PARTS, PART_NAMES
from gpuforest.core.container import Member
from gpuforest.core.errors import InputError, InputWarning
from gpuforest.core.families import needs_depth
from gpuforest.core.frame import Frame
from gpuforest.data.dataset import Dataset
from gpuforest.models.model import Model

#: Learnt on simulated frames, for datasets that come without joints.
_BUILT_IN_MM = (102, 67, 168, 125, *(65, 49, 30, 32) * 2, *(122, 64, 56, 83) * 2)
_LEARNING_FRAMES = 80  # ten times as many move a push-back by a few millimetres
#: The middle of a joint's parts counts when it is this near the true joint, across and along its ray.
_HIT_ACROSS_M = 0.08
_HIT_ALONG_MM = 250
_FEWEST_HITS = 5


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Dot products of (..., 3) vectors, summed in a fixed order so that every machine agrees."""
    return a[..., 0] * b[..., 0] + a[..., 1] * b[..., 1] + a[..., 2] * b[..., 2]


def lines_of_sight(points_m: np.ndarray) -> np.ndarray:
    """Unit vectors from the camera towards (..., 3) points."""
    return points_m / np.sqrt(_dot(points_m, points_m))[..., None]


def _middles_m(frame: Frame, part_values: np.ndarray) -> np.ndarray:
    """(J, 3) the centroid of the surface of each joint's parts in a frame's mask; NaN where none is seen."""
    middles_m = np.full((len(JOINT_NAMES), 3), np.nan)
    if frame.camera is None or frame.mask.ndim != 2:
        return middles_m
    rows, columns = np.nonzero(frame.depth)
    points_m = frame.camera.points(columns, rows, frame.depth[rows, columns] / 1000)
    values = frame.mask[rows, columns]
    areas = np.square(points_m[:, 2])
    sums = np.array([np.bincount(values, areas * each, 256) for each in (*points_m.T, 1)])
    for joint, parts in enumerate(JOINT_PARTS):
        *moment, area = sums[:, part_values[list(parts)]].sum(axis=1)
        if area:
            middles_m[joint] = np.divide(moment, area)
    return middles_m


def _push_back_mm(middles_m: np.ndarray, joints_m: np.ndarray) -> tuple[int, ...]:
    """How far true joints (N, J, 3) lie behind their middles (N, J, 3): the median over the near hits."""
    rays = lines_of_sight(middles_m)
    gaps_m = joints_m - middles_m
    along_m = _dot(gaps_m, rays)
    across_m = gaps_m - rays * along_m[..., None]
    hits = (_dot(across_m, across_m) < _HIT_ACROSS_M**2) & (np.abs(along_m) * 1000 < _HIT_ALONG_MM)
    return tuple(
        round(1000 * float(np.median(gaps[hit]))) if hit.sum() >= _FEWEST_HITS else built_in
        for gaps, hit, built_in in zip(along_m.T, hits.T, _BUILT_IN_MM, strict=True)
    )


@dataclass(frozen=True)
class PushBack:
    #: In the order of `JOINT_NAMES`.
    mm: tuple[int, ...] = _BUILT_IN_MM

    @classmethod
    def learn(cls, model: Model, data: Dataset) -> Self | None:
        """For a model just trained on `data`, or None unless its classes are the body parts."""
        if tuple(model.classes.names) not in (PART_NAMES, (*PART_NAMES, BACKGROUND_NAME)):
            return None
        if not needs_depth(model.profile.families):
            return None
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
        middles_m = [_middles_m(data.frame(i), model.classes.values) for i in range(0, len(data), step)]
        return cls(_push_back_mm(np.array(middles_m), joints_m))

    def describe(self) -> list[str]:
        return list(JOINT_NAMES)

    def to_member(self) -> Member:
        return Member("joints", {"names": list(JOINT_NAMES)}, {"push_back_mm": np.array(self.mm, np.int32)})

    @classmethod
    def from_member(cls, member: Member) -> Self:
        """Raises `ValueError` unless the member is one that `to_member` could have given."""
        if member.type != "joints" or member.facts != {"names": list(JOINT_NAMES)}:
            raise ValueError("its joints are not the ones that this version finds")
        if "push_back_mm" not in member.arrays:
            raise ValueError("its joints have no push-back")
        push_back_mm = member.array("push_back_mm", np.int32, (len(JOINT_NAMES),)).tolist()
        if max(map(abs, push_back_mm)) > _HIT_ALONG_MM:
            raise ValueError("a joint's push-back is out of range")
        return cls(tuple(push_back_mm))
