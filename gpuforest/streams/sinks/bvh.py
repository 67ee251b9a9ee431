"""A sink that writes each person's motion as a BVH file, in metres, with y up.

A node lies at the joint that it is named after, and turns the bone that leaves it. Where several bones leave
one joint, each has a node of its own there, as in the CMU skeleton.
"""

import io
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from gpuforest.core.arrays import Array
from gpuforest.core.provenance import Kind
from gpuforest.core.result import Result
from gpuforest.core.skeleton import JOINT_NAMES, OUTWARDS, PARENTS, ROOT
from gpuforest.core.writer import Writer

BVH = Kind("BVH file")

_ORDER = "ZXY"  # the middle axis is the one that can lock, and a body turns least about x
_USUAL_FRAME_S = 1 / 30
_LONGEST_GAP_FRAMES = 1000  # that is filled in; a longer one is a jump of the source's clock
_UPRIGHT = Rotation.from_euler("z", 180, degrees=True)  # from the camera's axes, whose y is down
# The node for the bone that ends in each of these joints.
_BRANCH_NAMES = {
    "spine": "lower_back",
    "head": "upper_neck",
    "left_shoulder": "left_collar",
    "right_shoulder": "right_collar",
    "left_hip": "left_pelvis",
    "right_hip": "right_pelvis",
}


class _Node(NamedTuple):
    name: str
    place: int  # the joint whose offset it has; the root's is zero
    bone: int  # the joint whose orientation it has
    children: list["_Node"]


def _node_at(joint: int) -> _Node:
    ends = [int(each) for each in OUTWARDS if PARENTS[each] == joint]
    if len(ends) == 1:
        return _Node(JOINT_NAMES[joint], joint, ends[0], [_node_at(ends[0])])
    branches = [_Node(_BRANCH_NAMES[JOINT_NAMES[end]], ROOT, end, [_node_at(end)]) for end in ends]
    return _Node(JOINT_NAMES[joint], joint, joint, branches)


def _hierarchy(node: _Node, offsets_m: Array, all_move: bool, level: int = 0) -> Iterator[str]:
    indent = "\t" * level
    offset = "OFFSET " + " ".join(f"{value:.5f}" for value in offsets_m[node.place])
    channels = [f"{axis}position" for axis in "XYZ" if all_move or not level] + [
        f"{axis}rotation" for axis in _ORDER
    ]
    yield f"{indent}{'JOINT' if level else 'ROOT'} {node.name}"
    yield f"{indent}{{"
    yield f"{indent}\t{offset}"
    yield f"{indent}\tCHANNELS {len(channels)} {' '.join(channels)}"
    for child in node.children:
        yield from _hierarchy(child, offsets_m, all_move, level + 1)
    if not node.children:  # a head, hand or foot goes on for as far again
        yield from (f"{indent}\t{line}" for line in ("End Site", "{", f"\t{offset}", "}"))
    yield f"{indent}}}"


def _angles_deg(node: _Node, bones: list[Rotation], parent: Rotation) -> Iterator[Array]:
    """(F, 3) for each node in the file's order. They never jump by a turn, so they can be interpolated."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Gimbal lock")  # the angles still give the right rotation
        angles_deg = (parent.inv() * bones[node.bone]).as_euler(_ORDER, degrees=True)
    yield np.unwrap(angles_deg, period=360, axis=0)
    for child in node.children:
        yield from _angles_deg(child, bones, bones[node.bone])


def _places(node: _Node) -> list[int]:
    return [node.place, *(place for child in node.children for place in _places(child))]


@dataclass
class _Motion:
    """The frames in which one person was seen."""

    to_file: Rotation
    offsets_m: list[Array] = field(default_factory=list)
    times_s: list[float] = field(default_factory=list)
    positions_m: list[Array] = field(default_factory=list)
    orientations: list[Array] = field(default_factory=list)

    def _rows(self) -> tuple[Array, float]:
        """The row of each frame, and the time between rows, which BVH takes to be constant."""
        gaps_s = np.diff(self.times_s)
        if not (gaps_s > 0).any():
            return np.arange(len(self.times_s)), _USUAL_FRAME_S
        steps = np.rint(gaps_s / np.quantile(gaps_s[gaps_s > 0], 0.5, method="lower"))
        is_regular = (gaps_s > 0) & (steps <= _LONGEST_GAP_FRAMES)
        steps = np.where(is_regular, np.maximum(steps, 1), 1).astype(int)
        return np.append(0, steps.cumsum()), gaps_s[is_regular].sum() / steps[is_regular].sum()

    def encode(self) -> bytes:
        seen, frame_s = self._rows()
        rows = np.arange(seen[-1] + 1)
        bones = [self.to_file * Rotation.from_quat(each) for each in np.swapaxes(self.orientations, 0, 1)]
        if len(rows) > len(seen):
            bones = [Slerp(seen, bone)(rows) for bone in bones]
        positions_m = [np.interp(rows, seen, axis) for axis in self.to_file.apply(self.positions_m).T]
        root = _node_at(ROOT)
        # Where the tracker measured someone anew, every node's position has channels too.
        all_move = bool(np.ptp(self.offsets_m, axis=0).any())
        offsets_m = np.array(self.offsets_m)[seen.searchsorted(rows)]
        columns = [*positions_m]
        for number, angles_deg in enumerate(_angles_deg(root, bones, Rotation.identity())):
            columns += [offsets_m[:, _places(root)[number]]] if number and all_move else []
            columns.append(angles_deg)
        header = "HIERARCHY", *_hierarchy(root, offsets_m[-1], all_move), "MOTION", f"Frames: {len(rows)}"
        text = io.BytesIO()
        values = np.column_stack(columns)
        np.savetxt(
            text, values, "%.4f", header="\n".join([*header, f"Frame Time: {frame_s:.6f}"]), comments=""
        )
        return text.getvalue()


class BvhFiles:
    """Writes `<id>.bvh` in a folder when a person leaves. Close it for those who are still there.

    A file runs from their first frame to their last, and those in which they were hidden are interpolated.
    An earlier run's files are all replaced or removed together, when this run has succeeded.
    """

    def __init__(self, folder: Path, writer: Writer) -> None:
        writer.reserve_folder(folder, ["*.bvh"])
        earlier = [path for path in folder.glob("*.bvh") if path.stem.isdecimal()]
        for path in earlier:
            writer.check(path, BVH)  # so that one that may not be replaced stops the run before it starts
            if writer.may_remove(path, BVH):
                writer.remove_at_the_end(path, BVH)
        self._put = writer.write_unfinished if earlier else writer.write
        self._folder = folder
        self._motions: dict[int, _Motion] = {}
        self._n_frames = 0

    def __call__(self, result: Result) -> None:
        self._n_frames += 1 + result.frame.n_missed
        time_s = self._n_frames * _USUAL_FRAME_S if result.frame.time_s is None else result.frame.time_s
        for person in result.placed_people:
            to_file = Rotation.identity() if result.floor else _UPRIGHT
            motion = self._motions.setdefault(person.id, _Motion(to_file))
            motion.offsets_m.append(person.offsets_m)
            motion.times_s.append(time_s)
            motion.positions_m.append(person.position_m.copy())
            motion.orientations.append(person.orientations.astype(np.float32))
        self._write(self._motions.keys() - result.followed_ids)

    def close(self) -> None:
        self._write(set(self._motions))

    def _write(self, ids: set[int]) -> None:
        for each in sorted(ids):
            self._put(self._folder / f"{each}.bvh", self._motions.pop(each).encode(), BVH)
