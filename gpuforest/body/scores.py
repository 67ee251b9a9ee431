"""How well found joints and tracked people match true ones."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from gpuforest.body.joint_files import COLUMNS, FILE_NAME, find_joint_file, no_joints, read_joints
from gpuforest.body.parts import HIT_RADIUS_M, JOINT_NAMES, LEAST_CONFIDENCE, SCORED_JOINTS
from gpuforest.body.pose import PoseEstimator
from gpuforest.core.camera import Camera
from gpuforest.core.errors import InputError
from gpuforest.core.progress import stage
from gpuforest.core.result import Person
from gpuforest.core.tables import format_table, html_lines, html_table
from gpuforest.data.layouts.description import Description, Overrides
from gpuforest.data.layouts.folders import FrameFiles, find_depth
from gpuforest.data.setups import Setups
from gpuforest.data.sources import read_frame
from gpuforest.models.model import Model

#: A reported person may be a true one if the median distance between their joints, less mere guesses, is
#: under this.
MATCH_M = 0.3
#: Someone with fewer joints than this in sight need not be found, and is no mistake if they are.
FEWEST_IN_SIGHT = 5
#: A joint is in sight if the reading in its direction is no further in front of it than this.
_COVER_M = 0.3
_NO_JOINTS = np.full((len(JOINT_NAMES), 3), np.nan)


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


def score_frames(
    model: Model,
    frames: Sequence[FrameFiles],
    true_m: np.ndarray,
    description: Description,
    mirrored: bool,
    names: Sequence[str] = SCORED_JOINTS,
    progress: bool = False,
) -> JointScores:
    """Finds and scores the joints of each frame that has any in `true_m` (frames, J, 3)."""
    pose = PoseEstimator(model)
    listed = np.flatnonzero(np.isfinite(true_m).any(axis=(1, 2)))
    found_m = np.empty_like(true_m[listed])
    confidence = np.empty(found_m.shape[:2])
    with stage("Finding joints", len(listed), progress) as advance:
        families = model.profile.families
        read = (read_frame(frames[i], description, families, check=i == listed[0]) for i in listed.tolist())
        for row, frame in enumerate(Setups(model.expectations).looking_ahead(read)):
            found_m[row], confidence[row] = pose.predict(frame, mirrored=mirrored)
            advance(row + 1)
    return score_joints(found_m, confidence, true_m[listed], names)


def in_sight(depth_mm: np.ndarray, camera: Camera, joints_m: np.ndarray) -> np.ndarray:
    """(J,) whether each joint lies in the frame, just behind a reading."""
    height, width = depth_mm.shape
    with np.errstate(divide="ignore", invalid="ignore"):
        x, y = np.rint(camera.project(joints_m)).T
    is_inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    rows, columns = (np.where(is_inside, each, 0).astype(int) for each in (y, x))
    return is_inside & (np.abs(joints_m[:, 2] - depth_mm[rows, columns] / 1000) < _COVER_M)


def _gap_m(person: Person, true_m: np.ndarray) -> float:
    gaps_m = np.linalg.norm(person.joints_m - true_m, axis=1)[person.joint_confidence >= LEAST_CONFIDENCE]
    gaps_m = gaps_m[np.isfinite(gaps_m)]
    return float(np.median(gaps_m)) if len(gaps_m) else np.inf


@dataclass(frozen=True)
class PeopleScores:
    """A score that the truth does not allow is None."""

    n_frames: int
    n_frames_with_people: int  #: in which anyone was reported
    #: Of all the reported people's pixels with all the true people's, over the pixels with a label.
    person_iou: float | None
    #: The share of the true people who were reported, and of the reported who were true.
    recall: float | None
    precision: float | None
    #: The F1 score of people, when each true identity may pair with one reported number throughout.
    idf1: float | None
    joints: JointScores | None

    def to_dict(self) -> dict[str, Any]:
        return {
            "frames": self.n_frames,
            "frames_with_people": self.n_frames_with_people,
            **{name: getattr(self, name) for name in ("person_iou", "recall", "precision", "idf1")},
            "joints": self.joints and self.joints.to_dict(),
        }

    def summary(self) -> str:
        named = {
            "person IoU": self.person_iou,
            "recall": self.recall,
            "precision": self.precision,
            "IDF1": self.idf1,
        }
        scores = "".join(f", {name} {score:.3f}" for name, score in named.items() if score is not None)
        return f"someone in {self.n_frames_with_people:,} of {self.n_frames:,} frames{scores}"

    def __str__(self) -> str:
        return f"People: {self.summary()}" + (f"\n\n{self.joints}" if self.joints else "")

    def _repr_html_(self) -> str:
        return html_lines("People", self.summary()) + (self.joints._repr_html_() if self.joints else "")


class PeopleScorer:
    """Takes a tracker's answers frame by frame. `is_sequence` says that numbers are meant to last."""

    def __init__(self, is_sequence: bool) -> None:
        self._is_sequence = is_sequence
        self._counts: Counter[str] = Counter()
        self._pairings: Counter[tuple[str, int]] = Counter()
        self._joints: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []

    def add_frame(self, people: Sequence[Person]) -> None:
        self._counts.update(frames=1, with_people=bool(people))

    def add_mask(self, people: Sequence[Person], is_person: np.ndarray, is_known: np.ndarray) -> None:
        is_found = np.zeros_like(is_person)
        for person in people:
            is_found |= person.mask
        both, either = is_found & is_person, (is_found | is_person) & is_known
        self._counts.update(both=int(both.sum()), either=int(either.sum()))

    def add_joints(
        self, people: Sequence[Person], depth_mm: np.ndarray, camera: Camera, truth: Mapping[str, np.ndarray]
    ) -> None:
        """`truth` has each true person's (J, 3) joints, by a name that no one else has in any frame."""
        gaps_m = np.array([[_gap_m(each, true_m) for each in people] for true_m in truth.values()])
        gaps_m = gaps_m.reshape(len(truth), len(people))
        pairs = dict(zip(*linear_sum_assignment(np.minimum(gaps_m, MATCH_M)), strict=True))
        strangers = dict(enumerate(people))
        for row, (name, true_m) in enumerate(truth.items()):
            person = strangers.pop(pairs[row]) if row in pairs and gaps_m[row, pairs[row]] < MATCH_M else None
            if in_sight(depth_mm, camera, true_m).sum() < min(
                FEWEST_IN_SIGHT, np.isfinite(true_m[:, 0]).sum()
            ):
                continue
            self._counts.update(true=1, matched=person is not None)
            if person:
                self._pairings[name, person.id] += 1
                self._joints.append((person.joints_m, person.joint_confidence, true_m))
            else:
                self._joints.append((_NO_JOINTS, np.zeros(len(JOINT_NAMES)), true_m))
        self._counts.update(false=len(strangers))
        self._joints += [(each.joints_m, each.joint_confidence, _NO_JOINTS) for each in strangers.values()]

    def _identity_matches(self) -> int:
        if not self._pairings:
            return 0
        rows, columns = (
            np.unique(each, return_inverse=True)[1] for each in zip(*self._pairings, strict=True)
        )
        table = np.zeros((rows.max() + 1, columns.max() + 1))
        table[rows, columns] = [*self._pairings.values()]
        return int(table[linear_sum_assignment(table, maximize=True)].sum())

    def scores(self) -> PeopleScores:
        counts = self._counts
        n_reported = counts["matched"] + counts["false"]
        joints = None
        if counts["true"]:
            found_m, confidence, true_m = map(np.array, zip(*self._joints, strict=True))
            joints = score_joints(found_m, confidence, true_m, is_false=np.isnan(true_m).all(axis=(1, 2)))
        has_identities = self._is_sequence and counts["true"]
        return PeopleScores(
            counts["frames"],
            counts["with_people"],
            counts["both"] / counts["either"] if counts["either"] else None,
            counts["matched"] / counts["true"] if counts["true"] else None,
            counts["matched"] / n_reported if n_reported else None,
            2 * self._identity_matches() / (counts["true"] + n_reported) if has_identities else None,
            joints and replace(joints, n_frames=counts["frames"]),
        )
