"""Keeping a run within a memory budget: what it must hold, and how much is left to work in.

The constants are measured peaks of the process's own memory. Pages mapped from the frame store are not
counted: they are the system's file cache, which it drops whenever it needs the room.
"""

import re
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from gpuforest.core.errors import InputError

MB = 10**6
TO_NEED_LESS = "lower `pixels`, `frames_per_tree` or `max_depth`"
_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
_UNITS |= {"ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}
_PROGRAM = 250 * MB  # Python, NumPy and Numba, with the kernels compiled
_FRAME = 1500  # its name, camera and counts; and 24 more for each class
_SAVING = 4  # copies of the model that there are while it is joined, scored and written
_BATCH_OVERHEAD = 1.3  # what a batch takes, over what the splitter counts
_BATCH_SAMPLE = 256
_LEAST_ROOM = 24 * MB
_READING_PROGRAM = 150 * MB  # before the kernels that grow trees are loaded
_READ_PIXEL = 7  # while a frame is read or altered; and 9 more for each plane
_LARGE_FRAME = 100 * MB  # a budget that is too small for less is refused later, when all needs are known
_LEAST_READ_TASK = 1 << 20  # pixels that a thread reads at a time
_MOST_WORKING = 700 * MB  # no backend on the host takes a larger batch


class BudgetError(InputError):
    def __init__(self, message: str, lacking_bytes: int = 0) -> None:
        super().__init__(message)
        self.lacking_bytes = lacking_bytes


def budget_for(room: int) -> int:
    """The budget of a process that has read its frames, and can take `room` more bytes."""
    return _READING_PROGRAM + room


def parse_bytes(value: Any) -> int:
    """Such as "2GB", "1.5 GiB" or "500m", or a whole number of bytes."""
    found = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*(?:([kmgt]i?)b?|b)\s*", str(value).lower())
    if isinstance(value, str) and found:
        return round(float(found[1]) * _UNITS[found[2] or ""])
    if isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= 0:
        return int(value)
    raise InputError(f"`memory` is {value!r}; give a size with its unit, such as 500MB or 2GB")


def tree_bytes(n_samples: int, max_depth: int, n_outputs: int) -> int:
    """About how large a tree grows: 0.4 nodes a sample, until its depth holds it back."""
    return (3 + round(1 / (2.5 / max(n_samples, 1) + 2.0**-max_depth))) * (16 + 2 * n_outputs)


def reading_threads(budget: int | None, room: int | None, shape: tuple[int, ...], n_planes: int) -> int:
    """How many threads may read frames of this (H, W) shape. Raises InputError if `budget` allows none."""
    height, width = shape
    pixel_bytes = _READ_PIXEL + 9 * n_planes
    frame_bytes = height * width * pixel_bytes
    if (
        budget is not None
        and frame_bytes > _LARGE_FRAME
        and budget < (least := _READING_PROGRAM + frame_bytes)
    ):
        raise InputError(
            f"`memory` is {budget / MB:,.0f} MB, and reading frames of {width}×{height} needs at least "
            f"{-(-least // MB)}MB; give that, or fewer `features`, or smaller frames"
        )
    # Each thread also has finished frames that wait their turn.
    thread_bytes = 2 * max(frame_bytes, _LEAST_READ_TASK * 2 * n_planes)
    free = min(each for each in (budget and budget - _PROGRAM, room and room // 2) if each is not None)
    return max(free // thread_bytes, 1)


@dataclass(frozen=True, kw_only=True)
class MemoryNeeds:
    """What a method holds while it trains."""

    n_samples: int = 0
    sample_bytes: int = 40  # for each, on the host or on a GPU
    n_trees: int = 0
    tree_bytes: int = 0

    @property
    def bytes_to_grow(self) -> int:
        """For one tree, with a batch that is as large as it likes."""
        working = min(int(_BATCH_OVERHEAD * _BATCH_SAMPLE * self.n_samples), _MOST_WORKING)
        return self.n_samples * self.sample_bytes + 2 * self.tree_bytes + working


@dataclass(frozen=True, kw_only=True)
class MemoryPlan:
    batch_bytes: int = 2**62  # that are left for a batch of nodes
    summary: str = ""


def scoring_bytes(frame_pixels: int, n_classes: int) -> int:
    """For one frame's probabilities, and the sample of them that is kept from all the frames."""
    return frame_pixels * (40 + 6 * n_classes) + 3 * MB * min(n_classes, 15)


def plan(
    budget: int | None, needs: MemoryNeeds, n_frames: int, frame_pixels: int, n_classes: int, reserved: int
) -> MemoryPlan:
    """Share a budget in bytes out. Raises InputError, with the least that would do, if it is too small."""
    if budget is None:
        return MemoryPlan()
    program = _PROGRAM + reserved + n_frames * (_FRAME + 24 * n_classes)
    samples = needs.n_samples * needs.sample_bytes
    model = needs.n_trees * needs.tree_bytes
    growing = model + 2 * needs.tree_bytes
    held = program + samples + growing
    saving = program + _SAVING * model + scoring_bytes(frame_pixels, n_classes)
    if budget < (least := max(held + _LEAST_ROOM, saving)):
        raise BudgetError(
            f"`memory` is {budget / MB:,.0f} MB, and this run needs at least {-(-least // MB)}MB; give that, "
            f"or {TO_NEED_LESS}",
            least - budget,
        )
    working = min(budget - held, int(_BATCH_OVERHEAD * _BATCH_SAMPLE * needs.n_samples), _MOST_WORKING)
    sizes = {"the program": program, "samples": samples, "the model": growing, "working": working}
    listed = ", ".join(f"{size / MB:,.0f} for {name}" for name, size in sizes.items())
    total = max(held + working, saving)
    summary = f"Memory: about {total / MB:,.0f} of {budget / MB:,.0f} MB ({listed})"
    return MemoryPlan(batch_bytes=int((budget - held) / _BATCH_OVERHEAD), summary=summary)
