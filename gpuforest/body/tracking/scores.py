"""How well tracked people match true ones: their pixels, their joints, and their identities over time."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from gpuforest.body.parts import JOINT_NAMES
from gpuforest.body.scores import JointScores, score_joints
from gpuforest.core.camera import Camera
from gpuforest.core.result import Person
from gpuforest.core.tables import html_lines

#: A reported person may be a true one if the median distance between their joints is under this.
MATCH_M = 0.3
#: Someone with fewer joints than this in sight need not be found, and is no mistake if they are.
FEWEST_IN_SIGHT = 5
#: A joint is in sight if the reading in its direction is no further in front of it than this.
_COVER_M = 0.3
_NO_JOINTS = np.full((len(JOINT_NAMES), 3), np.nan)


def in_sight(depth_mm: np.ndarray, camera: Camera, joints_m: np.ndarray) -> np.ndarray:
    """(J,) whether each joint lies in the frame, just behind a reading."""
    height, width = depth_mm.shape
    with np.errstate(divide="ignore", invalid="ignore"):
        x, y = np.rint(camera.project(joints_m)).T
    is_inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    rows, columns = (np.where(is_inside, each, 0).astype(int) for each in (y, x))
    return is_inside & (np.abs(joints_m[:, 2] - depth_mm[rows, columns] / 1000) < _COVER_M)


def _gap_m(found_m: np.ndarray, true_m: np.ndarray) -> float:
    gaps_m = np.linalg.norm(found_m - true_m, axis=1)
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
        gaps_m = np.array([[_gap_m(each.joints_m, true_m) for each in people] for true_m in truth.values()])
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
