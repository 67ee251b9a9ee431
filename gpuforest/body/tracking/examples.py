"""The cut-outs that votes are learnt from. They are made as the finder makes them, faults and all."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from gpuforest.body.parts import BACKGROUND, JOINT_NAMES, PART_PAIRS, UNLABELLED
from gpuforest.body.tracking.detector import Detector
from gpuforest.body.tracking.surfaces import nearest_seeds
from gpuforest.body.tracking.truth import TrueFrame
from gpuforest.body.tracking.view import FOCAL_PX, View

_LEAST_AREA_M2 = 0.04
#: How much of what adjoins a person is cut out too, and how large a piece of furniture is cut out alone.
_MARGIN_M = (0.03, 0.3)
_DECOY_M = (0.3, 1.1)
_NEAR_MM = 1900  # a nearer person is kept at half the resolution, to save memory

_TWIN_PARTS = np.arange(UNLABELLED + 1, dtype=np.uint8)
_TWIN_PARTS[np.array(PART_PAIRS)] = np.fliplr(PART_PAIRS)
_TWIN_JOINTS = [
    JOINT_NAMES.index(name.replace("left", "right") if "left" in name else name.replace("right", "left"))
    for name in JOINT_NAMES
]


@dataclass(frozen=True)
class Example:
    view: View
    parts: np.ndarray  #: (H, W) uint8
    people: np.ndarray  #: (H, W) uint8: 0, or one more than a row of `joints_m`
    joints_m: np.ndarray  #: (people, J, 3)

    def mirrored(self) -> "Example":
        """Its depth and people share their memory with this one's."""
        x, y = self.view.centre_px
        view = View(self.view.depth_mm[:, ::-1], self.view.focal_px, (self.parts.shape[1] - 1 - x, y))
        joints_m = self.joints_m[:, _TWIN_JOINTS] * (-1, 1, 1)
        return Example(view, _TWIN_PARTS.take(self.parts[:, ::-1]), self.people[:, ::-1], joints_m)


def _cut_out(frame: TrueFrame, kept: np.ndarray, is_small: bool = False) -> Iterator[Example]:
    """The box around the kept pixels, unless there are too few."""
    view = frame.view
    readings_mm = view.depth_mm[kept].astype(np.float32)
    if np.square(readings_mm / view.focal_px / 1000).sum() < _LEAST_AREA_M2:
        return
    step = 2 if is_small or readings_mm.mean() < _NEAR_MM else 1
    rows, columns = (np.flatnonzero(kept.any(axis=axis)) for axis in (1, 0))
    box = np.s_[rows[0] : rows[-1] + 1 : step, columns[0] : columns[-1] + 1 : step]
    x, y = view.centre_px
    cut = View(
        view.depth_mm[box] * kept[box], view.focal_px / step, ((x - columns[0]) / step, (y - rows[0]) / step)
    )
    yield Example(cut, frame.parts[box].copy(), frame.people[box].copy(), frame.joints_m)


def make_examples(frame: TrueFrame, detector: Detector, rng: np.random.Generator) -> Iterator[Example]:
    """The detector's whole region, each person alone, and one thing that the detector took for a person."""
    frame = frame.reduced(frame.view.step_to(FOCAL_PX))
    view = frame.view
    if len(frame.joints_m) == 1 and not (frame.parts == BACKGROUND).any():
        # What background removal has left beside the body is not part of it.
        yield from _cut_out(replace(frame, parts=np.minimum(frame.parts, BACKGROUND)), view.depth_mm > 0)
        return
    region, chance = detector.region(view)
    yield from _cut_out(frame, region, is_small=True)
    depth_mm = view.depth_mm * region
    seeds = np.flatnonzero(frame.people * region)
    nearest = nearest_seeds(depth_mm, view.focal_px, seeds, rng.uniform(*np.sqrt(_MARGIN_M)) ** 2)
    owners = np.append(frame.people.take(seeds), np.uint8(0))[nearest]
    for number in range(1, len(frame.joints_m) + 1):
        yield from _cut_out(frame, owners == number)
    is_decoy = region & (owners == 0)
    if is_decoy.any():
        appeal = np.cumsum(chance[is_decoy] ** 8, dtype=float)
        seed = np.flatnonzero(is_decoy)[np.searchsorted(appeal, rng.random(1) * appeal[-1])]
        nearest = nearest_seeds(depth_mm * is_decoy, view.focal_px, seed, rng.uniform(*_DECOY_M))
        yield from _cut_out(frame, nearest >= 0)
