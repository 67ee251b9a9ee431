"""Reads a BVH file into each joint's position and rotation over time."""

import math
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from gpuforest.core.errors import InputError
from gpuforest.core.extras import import_extra

#: Faster clips are thinned to about this rate: the frames between would be dropped as duplicates.
_KEPT_RATE_HZ = 30
_MOTION_HEADER = re.compile(r"^\s*MOTION\s+Frames\s*:\s*(\S+)\s+Frame\s+Time\s*:\s*(\S+)", re.MULTILINE)
_JOINT_LINE = re.compile(r"^[ \t]*(ROOT|JOINT)[ \t]+(.+?)[ \t]*$", re.MULTILINE)
_CHANNEL = re.compile(r"[xyz](position|rotation)")


@dataclass(frozen=True)
class Clip:
    """F frames of J joints, in the file's own unit and axes. Parents come before their children."""

    path: Path
    names: tuple[str, ...]
    parents: tuple[int, ...]  #: -1 for the root
    rest_positions: np.ndarray  #: (J, 3) with every rotation at zero
    positions: np.ndarray  #: (F, J, 3)
    rotations: np.ndarray  #: (F, J, 3, 3)


def _damaged(path: Path, problem: str) -> InputError:
    return InputError(f"{path} is not a usable BVH file: {problem}. Export it again or remove it.")


def _read_text(path: Path) -> str:
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from error
    encoding = "utf-16" if raw.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig"
    return "\n".join(raw.decode(encoding, errors="replace").splitlines())


def _parse_hierarchy(path: Path, hierarchy: str) -> list[tuple[Any, int]]:
    """bvhio's joints in channel order, each with its parent's index."""
    bvhio = import_extra("bvhio", "mocap", "motion capture")
    # bvhio cuts names at a space, wants each brace on its own line, and never returns from a file that
    # ends early. So it is given a tidied copy of the hierarchy with a complete, empty motion section.
    hierarchy = re.sub(r"([{}])", r"\n\1\n", hierarchy)
    hierarchy = _JOINT_LINE.sub(lambda line: f"{line[1]} {'_'.join(line[2].split())}", hierarchy)
    with tempfile.TemporaryDirectory() as folder:
        tidied = Path(folder, "hierarchy.bvh")
        tidied.write_text(f"{hierarchy}\nMOTION\nFrames: 0\nFrame Time: 1\n", errors="replace")
        try:
            root = bvhio.readAsBvh(str(tidied), loadKeyFrames=False).Root
        except (SyntaxError, IndexError, TypeError, ValueError, RecursionError) as error:
            reason = f" ({error.msg})" if isinstance(error, SyntaxError) else ""
            raise _damaged(path, f"its hierarchy is malformed{reason}") from error

    joints: list[tuple[Any, int]] = []
    pending = [(root, -1)]
    while pending:
        joints.append(pending.pop())
        pending += [(child, len(joints) - 1) for child in reversed(joints[-1][0].Children)]
    return joints


def _parse_motion(path: Path, header: re.Match[str], channel_count: int) -> np.ndarray:
    """(F, channels) values. NumPy reads them, since bvhio builds an object for each joint of each frame."""
    try:
        frame_count = int(header[1])
        frame_time_s = float(header[2])
        values = np.array(header.string[header.end() :].split(), dtype=float)
    except ValueError as error:
        raise _damaged(path, f"its motion holds something that is not a number ({error})") from error
    if frame_count < 1 or channel_count == 0:
        raise _damaged(path, "it has no frames")
    if values.size != frame_count * channel_count:
        raise _damaged(
            path, f"it declares {frame_count} frames of {channel_count} values but holds {values.size} values"
        )
    if not np.isfinite(values).all() or not math.isfinite(frame_time_s):
        raise _damaged(path, "its motion holds values that are not finite")
    stride = round(1 / (max(frame_time_s, 1e-3) * _KEPT_RATE_HZ)) if frame_time_s > 0 else 1
    return values.reshape(frame_count, channel_count)[:: max(stride, 1)]


def read_clip(path: Path) -> Clip:
    """Reads one file, with any channels in any order. Raises `InputError` if it is damaged."""
    text = _read_text(path)
    header = _MOTION_HEADER.search(text)
    if not text.lstrip().startswith("HIERARCHY"):
        raise _damaged(path, "it does not start with HIERARCHY")
    if header is None:
        raise _damaged(path, "it has no MOTION section with Frames and Frame Time")
    joints = _parse_hierarchy(path, text[: header.start()])
    motion = _parse_motion(path, header, sum(len(joint.Channels) for joint, _ in joints))

    rest = np.array([tuple(joint.Offset) for joint, _ in joints])
    if not np.isfinite(rest).all():
        raise _damaged(path, "it has offsets that are not finite")
    positions = np.tile(rest, (len(motion), 1, 1))
    rotations = np.tile(np.eye(3), (len(motion), len(joints), 1, 1))
    columns = iter(motion.T)
    for index, (joint, parent) in enumerate(joints):
        for channel in map(str.lower, joint.Channels):
            if not _CHANNEL.fullmatch(channel):
                raise _damaged(path, f"joint {joint.Name} has the unknown channel {channel!r}")
            if channel.endswith("position"):
                positions[:, index, "xyz".index(channel[0])] = next(columns)
            else:
                turned = Rotation.from_euler(channel[0], next(columns)[:, None], degrees=True)
                rotations[:, index] = rotations[:, index] @ turned.as_matrix()
        if parent >= 0:
            rest[index] += rest[parent]
            offsets = np.einsum("fij,fj->fi", rotations[:, parent], positions[:, index])
            positions[:, index] = positions[:, parent] + offsets
            rotations[:, index] = rotations[:, parent] @ rotations[:, index]
    names = tuple(joint.Name for joint, _ in joints)
    return Clip(path, names, tuple(parent for _, parent in joints), rest, positions, rotations)
