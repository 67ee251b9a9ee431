"""Frames in which it is known who is where, from the simulator or from a dataset."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree
from typing_extensions import Self

from gpuforest.body.joint_files import COLUMNS, FILE_NAME, find_joint_file, no_joints, read_people
from gpuforest.body.parts import BACKGROUND, JOINT_NAMES, PART_NAMES, PART_PAIRS, PERSON_NAME, UNLABELLED
from gpuforest.body.simulation.rendering import SimulatedFrame
from gpuforest.body.tracking.votes import PART_ENDS
from gpuforest.core.camera import Camera
from gpuforest.core.errors import InputError
from gpuforest.core.frame import Frame
from gpuforest.core.skeleton import TWINS
from gpuforest.data.dataset import Dataset
from gpuforest.data.masks.classes import ignored_codes
from gpuforest.data.masks.stored import UNLABELLED as NO_CODE
from gpuforest.data.masks.stored import Code

#: In a mask of parts: someone's, but of which part is not known.
SOME_PART = UNLABELLED - 1
_BLACK = (0, "#000000")

TWIN_PARTS = np.arange(UNLABELLED + 1, dtype=np.uint8)
TWIN_PARTS[np.array(PART_PAIRS)] = np.fliplr(PART_PAIRS)


@dataclass(frozen=True)
class AnnotatedFrame:
    depth_mm: np.ndarray  #: (H, W) uint16, with 0 for no reading
    camera: Camera
    parts: np.ndarray  #: (H, W) uint8 body parts, BACKGROUND or UNLABELLED
    people: np.ndarray  #: (H, W) uint8: 0, or one more than a row of `joints_m`
    joints_m: np.ndarray  #: (people, J, 3); NaN where unknown

    @classmethod
    def simulated(cls, frame: SimulatedFrame) -> Self:
        seen = frame.depth_mm, frame.camera, frame.parts
        if frame.people is None:
            return cls(*seen, (frame.parts < BACKGROUND).astype(np.uint8), frame.joints_m[None])
        return cls(*seen, frame.people, frame.joints_m)

    @classmethod
    def by_joints(cls, depth_mm: np.ndarray, camera: Camera, parts: np.ndarray, joints_m: np.ndarray) -> Self:
        """Each pixel of a body goes to whoever has the nearest part, and SOME_PART becomes that part."""
        people = np.zeros(parts.shape, np.uint8)
        parts = parts.copy()
        places = np.flatnonzero((parts < BACKGROUND) | (parts == SOME_PART))
        middles_m = joints_m[:, PART_ENDS].mean(axis=2).reshape(-1, 3)
        (known,) = np.isfinite(middles_m).all(axis=1).nonzero()
        if len(known):
            rows, columns = np.divmod(places, camera.width)
            points_m = camera.points(columns, rows, depth_mm.take(places) / 1000)
            nearest = known[KDTree(middles_m[known]).query(points_m)[1]]
            owners, guesses = np.divmod(nearest, len(PART_NAMES))
            people.flat[places] = owners + 1
            parts.flat[places] = np.where(parts.take(places) == SOME_PART, guesses, parts.take(places))
        parts[parts == SOME_PART] = UNLABELLED
        return cls(depth_mm, camera, parts, people, joints_m)

    def reduced(self, step: int) -> Self:
        grid = np.s_[::step, ::step]
        depth_mm = np.ascontiguousarray(self.depth_mm[grid])
        return type(self)(
            depth_mm, self.camera.subsampled(step), self.parts[grid], self.people[grid], self.joints_m
        )

    def mirrored(self) -> Self:
        """Its depth and people share their memory with this one's."""
        parts = TWIN_PARTS.take(self.parts[:, ::-1])
        joints_m = self.joints_m[:, TWINS] * (-1, 1, 1)
        return type(self)(
            self.depth_mm[:, ::-1], self.camera.mirrored(), parts, self.people[:, ::-1], joints_m
        )

    def cut_out(self, kept: np.ndarray, step: int) -> Self:
        """A copy of every `step`-th row and column of the box around `kept`, with no other readings."""
        rows, columns = (np.flatnonzero(kept.any(axis=axis)).tolist() for axis in (1, 0))
        box = np.s_[rows[0] : rows[-1] + 1 : step, columns[0] : columns[-1] + 1 : step]
        camera = self.camera.cropped(
            columns[0], rows[0], columns[-1] + 1 - columns[0], rows[-1] + 1 - rows[0]
        )
        masks = self.parts[box].copy(), self.people[box].copy()
        return type(self)(self.depth_mm[box] * kept[box], camera.subsampled(step), *masks, self.joints_m)


def parts_of(frame: Frame, data: Dataset) -> np.ndarray:
    """(H, W) uint8 from a frame's mask: body parts, SOME_PART, BACKGROUND or UNLABELLED.

    Classes go by their names. In masks that name none, 0 or black is no one and all else is someone.
    """
    declared = data.description.classes
    named: dict[Code | None, int] = {}
    for each in declared:
        otherwise = SOME_PART if each.name.lower() == PERSON_NAME else BACKGROUND
        part = PART_NAMES.index(each.name) if each.name in PART_NAMES else otherwise
        named |= {each.value: part, each.colour: part}
    if declared and set(named.values()) == {BACKGROUND}:
        raise InputError(f"{data.origin} has no body parts and no class named {PERSON_NAME!r}; name one that")
    ignored = {NO_CODE, *ignored_codes(data.ignore, declared)} | ({UNLABELLED} - named.keys())

    def part_of(code: Code) -> int:
        if code in ignored:
            return UNLABELLED
        return named.get(code, BACKGROUND if declared or code in _BLACK else SOME_PART)

    table = np.array([*map(part_of, frame.mask.codes), UNLABELLED], np.uint8)
    return np.where(frame.depth > 0, table.take(frame.mask.index, mode="clip"), np.uint8(UNLABELLED))


def true_joints(folder: Path, names: Sequence[str]) -> list[dict[str, np.ndarray]] | None:
    """For each frame, the (J, 3) joints of each person by name; or None if the folder has no joints."""
    if (found := find_joint_file(folder)) is None:
        return None
    path, prefix = found
    people = read_people(path, [prefix + name for name in names])
    if any(people):
        return people
    if prefix:  # a file that lies above may be for another split
        return None
    raise no_joints(path, folder, names[0])


def stacked(people: Mapping[str, np.ndarray]) -> np.ndarray:
    return np.reshape([*people.values()], (-1, len(JOINT_NAMES), 3))


def require_joints(data: Dataset) -> list[dict[str, np.ndarray]]:
    if (people := true_joints(Path(data.origin), data.names)) is None:
        raise InputError(
            f"votes are fitted to joints, and {data.origin} has no {FILE_NAME} for its frames; "
            f"add one with the columns {','.join(COLUMNS)}"
        )
    return people


def annotated_frames(
    data: Dataset, people: Sequence[Mapping[str, np.ndarray]], numbers: Sequence[int]
) -> Iterator[AnnotatedFrame]:
    data = data.set_up()
    for i in numbers:
        frame = data.indexed(i)
        joints_m = stacked(people[i]) @ frame.rectification.rotation.T
        yield AnnotatedFrame.by_joints(frame.depth, frame.camera, parts_of(frame, data), joints_m)
