"""How well found joints match true ones: the share within 10 cm, and mean average precision."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gpuforest.body.joint_files import COLUMNS, FILE_NAME, find_joint_file, read_joints
from gpuforest.body.parts import JOINT_NAMES, SCORED_JOINTS
from gpuforest.body.pose.estimator import PoseEstimator
from gpuforest.core.errors import InputError
from gpuforest.core.families import channels_of
from gpuforest.core.progress import stage
from gpuforest.core.tables import format_table, html_lines, html_table
from gpuforest.data.channels import read_channel, require_channels
from gpuforest.data.depth.units import MILLIMETRE, median_reading, to_units, warn_if_implausible
from gpuforest.data.layouts.description import Description, Overrides
from gpuforest.data.layouts.folders import FrameFiles, find_depth
from gpuforest.models.model import Model

HIT_RADIUS_M = 0.10


@dataclass(frozen=True)
class JointScores:
    """Scores by joint name. A joint with no true position in any frame is left out."""

    n_frames: int
    #: The share of the joint's true positions that were found within the radius.
    within: dict[str, float]
    average_precision: dict[str, float]
    #: The share over all true positions of all the joints.
    share_within: float

    @property
    def mean_average_precision(self) -> float:
        return float(np.mean(list(self.average_precision.values())))

    def to_dict(self) -> dict[str, Any]:
        return {
            "frames": self.n_frames,
            "radius_m": HIT_RADIUS_M,
            "share_within": self.share_within,
            "mean_average_precision": self.mean_average_precision,
            "joints": [
                {"name": name, "share_within": share, "average_precision": self.average_precision[name]}
                for name, share in self.within.items()
            ],
        }

    def summary(self) -> str:
        return (
            f"{self.share_within:.1%} of joints within {HIT_RADIUS_M * 100:g} cm, "
            f"mAP {self.mean_average_precision:.4f}"
        )

    def _rows(self) -> list[list[str]]:
        rows = [
            [name, f"{share:.1%}", f"{self.average_precision[name]:.4f}"]
            for name, share in self.within.items()
        ]
        return [["joint", f"within {HIT_RADIUS_M * 100:g} cm", "AP"], *rows]

    def __str__(self) -> str:
        return f"{self.n_frames:,} frames with joints\n{self.summary()}\n\n{format_table(self._rows())}"

    def _repr_html_(self) -> str:
        return html_lines(f"{self.n_frames:,} frames with joints", self.summary()) + html_table(self._rows())


def average_precision(hits: np.ndarray, confidence: np.ndarray, true_count: int) -> float:
    """The area under precision against recall, for proposals (N,) that hit or miss `true_count` targets.

    Proposals of equal confidence are taken together, so their order does not matter.
    """
    levels, level_of = np.unique(-confidence, return_inverse=True)
    new_hits = np.bincount(level_of, weights=hits, minlength=len(levels))
    precision = new_hits.cumsum() / np.bincount(level_of, minlength=len(levels)).cumsum()
    return float(precision @ new_hits / true_count)


def score_joints(
    found_m: np.ndarray,
    confidence: np.ndarray,
    true_m: np.ndarray,
    names: Sequence[str] = SCORED_JOINTS,
    is_false: np.ndarray | None = None,
) -> JointScores:
    """Scores the joints in `names`, given positions (N, J, 3) and confidences (N, J) in `JOINT_NAMES` order.

    A NaN in `found_m` is a joint not reported, which is a miss. A NaN in `true_m` is a joint whose place is
    unknown, which is not scored. (N,) `is_false` marks skeletons of no one, which count against precision.
    """
    found_m = np.asarray(found_m)
    confidence = np.asarray(confidence)
    true_m = np.asarray(true_m)
    if (
        found_m.shape != true_m.shape
        or true_m.shape[1:] != (len(JOINT_NAMES), 3)
        or confidence.shape != true_m.shape[:2]
    ):
        raise InputError(
            f"found joints are {found_m.shape}, confidences {confidence.shape}, true joints {true_m.shape}; "
            f"give (N, {len(JOINT_NAMES)}, 3) positions and (N, {len(JOINT_NAMES)}) confidences"
        )
    if strangers := [name for name in names if name not in JOINT_NAMES]:
        raise InputError(f"there is no joint named {', '.join(strangers)}; use {', '.join(JOINT_NAMES)}")
    known = np.isfinite(true_m).all(axis=2)
    judged = known if is_false is None else known | is_false[:, None]
    proposed = judged & np.isfinite(found_m).all(axis=2)
    hits = np.linalg.norm(found_m - true_m, axis=2) <= HIT_RADIUS_M
    scored = {name: JOINT_NAMES.index(name) for name in names if known[:, JOINT_NAMES.index(name)].any()}
    if not scored:
        raise InputError("there are no true joint positions to score against")

    precisions = {
        name: average_precision(hits[proposed[:, j], j], confidence[proposed[:, j], j], known[:, j].sum())
        for name, j in scored.items()
    }
    columns = list(scored.values())
    return JointScores(
        n_frames=len(true_m),
        within={name: float(hits[:, j].sum() / known[:, j].sum()) for name, j in scored.items()},
        average_precision=precisions,
        share_within=float(hits[:, columns].sum() / known[:, columns].sum()),
    )


def evaluate_joints(
    model: Model,
    folder: str | os.PathLike[str],
    focal: float | None = None,
    *,
    depth_unit: str | float | None = None,
    mirrored: bool = False,
    names: Sequence[str] | None = None,
    description: Description | None = None,
) -> JointScores:
    """Scores the depth frames in `folder` against the `joints.csv` in it or just above it.

    Masks are not needed, and frames that the file does not list are skipped. `names` are the joints to
    score, by default the 16 that have a part of their own. A `description` takes the place of the
    folder's own, and of `focal` and `depth_unit`.
    """
    folder = Path(folder)
    description = description or Overrides(focal, depth_unit).describe(folder)
    frames = find_depth(folder, description.depth_files)
    if (found := find_joint_file(folder)) is None:
        raise InputError(f"{folder} has no {FILE_NAME}; add one with the columns {','.join(COLUMNS)}")
    path, prefix = found
    true_m = read_joints(path, [prefix + frame.name for frame in frames])
    if not np.isfinite(true_m).any():
        raise no_joints(path, folder, prefix + frames[0].name)
    return score_frames(
        model, frames, true_m, description, mirrored, SCORED_JOINTS if names is None else names
    )


def no_joints(joint_file: Path, folder: Path, frame_name: str) -> InputError:
    return InputError(
        f"{joint_file} gives no joint for any frame in {folder}; "
        f"its frame column must hold names such as {frame_name}"
    )


def score_frames(
    model: Model,
    frames: Sequence[FrameFiles],
    true_m: np.ndarray,
    description: Description,
    mirrored: bool,
    names: Sequence[str] = SCORED_JOINTS,
    unit_m: float = MILLIMETRE,
    check_unit: bool = False,
    progress: bool = False,
) -> JointScores:
    """Finds and scores the joints of each frame that has any in `true_m` (frames, J, 3).

    Depth is rounded to `unit_m`. With `check_unit`, a first frame at an implausible depth gives a warning.
    """
    listed = np.flatnonzero(np.isfinite(true_m).any(axis=(1, 2)))
    found_m = np.empty_like(true_m[listed])
    confidence = np.empty(found_m.shape[:2])
    with stage("Finding joints", len(listed), progress) as advance:
        for row, files in enumerate(frames[i] for i in listed.tolist()):
            stored = description.read_depth(files.origin, check=row == 0)
            camera = description.camera_for(files, stored.shape)
            depth = to_units(stored, description.unit_for(files), unit_m, files.depth)
            if check_unit and row == 0:
                warn_if_implausible(median_reading(depth) * unit_m, files.depth, model.profile.median_m)
            focal_px, centre_px = (camera.fx, (camera.cx, camera.cy)) if camera else (None, None)
            wanted = channels_of(model.profile.families)
            require_channels(wanted, files.channels, str(files.origin))
            images = {name: read_channel(files.channels[name]) for name in wanted}
            found_m[row], confidence[row] = PoseEstimator(model).predict(
                depth, focal_px, mirrored=mirrored, centre=centre_px, depth_unit=unit_m, planes=images
            )
            advance(row + 1)
    return score_joints(found_m, confidence, true_m[listed], names)
