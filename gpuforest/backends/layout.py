"""The arrays that pass between the grower and a backend. `kernels/layout.cuh` mirrors the records."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property

import numpy as np

from gpuforest.core.arrays import Array, DeviceArray
from gpuforest.core.limits import FAR, MAX_RADIUS_PX

VALUE_MAX = 32767  # the largest value in a node, and a probability of one
OFFSET_BITS = 15  # an offset is a signed fraction of the model's reach
# Where frames have several planes, the low bits of a feature's `ux` and `uy` are not part of its offset.
# They hold its source: the plane that it reads, plus IS_VALUE if it takes just one probe's value.
SOURCE_BITS = 4
SOURCE_MASK = (1 << SOURCE_BITS) - 1
IS_VALUE = 128
PLANE_ZERO = 32768  # what a plane holds for a value of zero
CANDIDATE_BLOCK = 16  # rows of responses are padded to whole vectors
CERTAIN = 1 << 22  # the evidence for the likeliest class under a softmax; 255 of them sum in 32 bits
SCORE_STEP = 2.0**-11  # what one count of a boosted tree's leaf adds to a log-odds score
LARGEST_GAP = 1 << 15  # in steps; a class this far behind keeps the least evidence there is
LARGEST_STEP = 4.0  # in log odds; a confident mistake has almost no hessian to hold its step back
PROBABILITY_BITS = 20  # of boosting's probabilities, gradients and hessians
RECIPROCAL_BITS = 30  # the extra bits of the one division that a softmax costs

# A stored frame's rows are `width + 1` apart; the extra column and one extra row hold FAR.
# `offset` is where its depth and its labels start.
FRAME = np.dtype([("offset", "<i8"), ("width", "<i4"), ("height", "<i4")])
CAMERA = np.dtype([("focal_px", "<f8"), ("width", "<i4"), ("height", "<i4")])  # of the whole frame
# Where a stored frame's maps are. Those of cells come first, and then those that are laid out like its depth.
MAPS = np.dtype(
    [
        ("offset", "<i8"),
        ("left", "<i4"),  # of its box in the whole frame
        ("top", "<i4"),
        ("cell", "<i4"),  # the side of a cell in pixels
        ("columns", "<i4"),  # of the whole frame's cells that the box and its extra column and row touch
        ("rows", "<i4"),
        ("pixel_angle", "<f4"),  # as in Optics
        ("centre_x", "<f4"),
        ("centre_y", "<f4"),
    ]
)
PIXEL = np.dtype([("frame", "<i4"), ("x", "<i2"), ("y", "<i2"), ("radius", "<i2"), ("depth", "<u2")])
FEATURE = np.dtype([("ux", "<i2"), ("uy", "<i2"), ("vx", "<i2"), ("vy", "<i2")])
# A pixel goes to `child` if its response is at most `threshold`, else to `child + 1`. Leaves have child 0.
NODE = np.dtype([*FEATURE.descr, ("threshold", "<i4"), ("child", "<i4")])


def probe_span(reach_units: int, focal_px: float) -> int:
    """Reach × focal length, held where any larger value would give the largest radius anyway."""
    return min(round(reach_units * focal_px), MAX_RADIUS_PX * FAR)


def probe_radius(span: Array | int, depth: Array) -> Array:
    """The model's reach in whole pixels at each depth: the one division that a pixel costs."""
    depth = depth.astype(np.int64)
    return np.minimum((span + depth // 2) // depth, MAX_RADIUS_PX)


def sources_of(features: Array) -> Array:
    """The sources of FEATURE or NODE records that were made for frames with several planes."""
    return (features["ux"] & SOURCE_MASK | (features["uy"] & SOURCE_MASK) << SOURCE_BITS).astype(np.int32)


def with_sources(features: Array, sources: Array) -> Array:
    changed = features.copy()
    changed["ux"] = features["ux"] & ~SOURCE_MASK | sources & SOURCE_MASK
    changed["uy"] = features["uy"] & ~SOURCE_MASK | sources >> SOURCE_BITS
    return changed


def padded_width(n_candidates: int) -> int:
    return -(-n_candidates // CANDIDATE_BLOCK) * CANDIDATE_BLOCK


@dataclass(frozen=True)
class Tree:
    """One tree on the device, breadth first."""

    nodes: DeviceArray  # NODE records
    level_starts: tuple[int, ...]  # the first node at each depth, and then the number of nodes


@dataclass(frozen=True)
class Forest:
    """Trees ready to walk, on the device."""

    nodes: DeviceArray  # NODE records of all trees
    roots: DeviceArray  # (trees,) int32
    values: DeviceArray  # (nodes, padded outputs) int16
    favourite: DeviceArray  # (nodes,) uint8 first largest output of each node
    codes: DeviceArray  # (outputs,) uint8 label to write for each output
    n_trees: int
    n_outputs: int
    reach: int  # what a whole offset measures, in depth units


@dataclass(frozen=True)
class Grid:
    """The pixels to label in whole frames, on the device: one in each cell of `stride` rows and columns.

    It is the cell's first pixel, unless `picks` gives another.
    """

    depth: DeviceArray  # (N, H, W) uint16, where 0 and FAR are no reading
    focal_px: float
    stride: int = 1
    wanted: DeviceArray | None = None  # bool, of `shape`; probes still read the other pixels
    channels: Mapping[str, DeviceArray] = field(default_factory=dict)  # images beside the depth, by name
    picks: DeviceArray | None = None  # int32, of `shape`: a pixel's place in its flat frame, or −1 for none
    planes: DeviceArray | None = None  # (N, P, H, W) uint16 for probes to read, of which the first is depth
    made_planes: dict[Hashable, DeviceArray] = field(default_factory=dict)  # and maps, to use again

    @property
    def shape(self) -> tuple[int, int, int]:
        n_frames, height, width = self.depth.shape
        return n_frames, -(-height // self.stride), -(-width // self.stride)

    @property
    def stack(self) -> DeviceArray:
        """The planes, or else the depth as the only plane."""
        return self.depth[:, None] if self.planes is None else self.planes

    @cached_property
    def chosen(self) -> DeviceArray:
        """Which pixels get an answer."""
        if self.picks is None:
            readings = self.depth[:, :: self.stride, :: self.stride]
            has_reading = (readings != 0) & (readings != FAR)
        else:
            has_reading = self.picks >= 0
        return has_reading if self.wanted is None else has_reading & self.wanted

    @cached_property
    def places(self) -> DeviceArray:
        """Flat indices of the chosen pixels. On a GPU, finding them makes the host wait, once."""
        return self.chosen.reshape(-1).nonzero()[0]


# The types of depth that `convert_depth` reads as they are, in the order of the kernel's StoredType.
STORED_TYPES = tuple(map(np.dtype, (np.uint16, np.int16, np.int32, np.float32, np.float64)))


class Answer(IntEnum):
    """What is written for each pixel."""

    LABELS = 0
    VOTES = 1
    CONFIDENCE = 2  # with the labels
    PROBABILITIES = 3  # with the labels and their confidence


@dataclass(frozen=True)
class Decision:
    """What a model makes of each pixel of a grid, on the device. A pixel not chosen has NO_LABEL and 0."""

    labels: DeviceArray  # uint8; NO_LABEL also where the confidence is too low
    confidence: DeviceArray | None  # float32 probability of the likeliest class, if it was asked for
    proba: DeviceArray | None  # float32, with a last axis for the classes, if it was asked for
