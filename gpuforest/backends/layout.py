"""The arrays that pass between the grower and a backend. `kernels/layout.cuh` mirrors the records."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from enum import IntEnum
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
DeviceArray: TypeAlias = Any  # whatever the backend's `put` returns

FAR = 65535  # what a probe reads outside the frame or on a missing reading
NO_LABEL = 255
MAX_CLASSES = 255
MAX_SIDE_PX = 8192  # with MAX_RADIUS_PX, keeps a probe's coordinates inside 16 bits
MAX_RADIUS_PX = 8191
MAX_TREE_DEPTH = 64
MAX_TREES = 65535  # 16-bit votes sum in 32 bits
MAX_RESPONSE = 32767  # responses saturate to int16
MAX_STAT = 2**23 - 1  # a tile of rows sums in 32 bits
TILE_ROWS = 256
OFFSET_BITS = 15  # an offset is a signed fraction of the model's reach
CANDIDATE_BLOCK = 16  # rows of responses are padded to whole vectors
CERTAIN = 1 << 22  # the evidence for the likeliest class under a softmax; 255 of them sum in 32 bits
SCORE_STEP = 2.0**-11  # what one count of a boosted tree's leaf adds to a log-odds score
LARGEST_GAP = 1 << 15  # in steps; a class this far behind keeps the least evidence there is
PROBABILITY_BITS = 20  # of boosting's probabilities, gradients and hessians
RECIPROCAL_BITS = 30  # the extra bits of the one division that a softmax costs

# A stored frame's rows are `width + 1` apart; the extra column and one extra row hold FAR.
FRAME = np.dtype([("offset", "<i8"), ("width", "<i4"), ("height", "<i4")])
PIXEL = np.dtype([("frame", "<i4"), ("x", "<i2"), ("y", "<i2"), ("radius", "<i2"), ("depth", "<u2")])
FEATURE = np.dtype([("ux", "<i2"), ("uy", "<i2"), ("vx", "<i2"), ("vy", "<i2")])
# A pixel goes to `child` if its response is at most `threshold`, else to `child + 1`. Leaves have child 0.
NODE = np.dtype([*FEATURE.descr, ("threshold", "<i4"), ("child", "<i4")])
RUN = np.dtype([(name, "<i4") for name in ("node", "position", "stride", "first_row", "n_rows")])


def probe_span(reach_units: int, focal_px: float) -> int:
    """Reach × focal length, held where any larger value would give the largest radius anyway."""
    return min(round(reach_units * focal_px), MAX_RADIUS_PX * FAR)


def probe_radius(span: Array | int, depth: Array) -> Array:
    """The model's reach in whole pixels at each depth: the one division that a pixel costs."""
    depth = depth.astype(np.int64)
    return np.minimum((span + depth // 2) // depth, MAX_RADIUS_PX)


def padded_width(n_candidates: int) -> int:
    return -(-n_candidates // CANDIDATE_BLOCK) * CANDIDATE_BLOCK


def count_within(counts: Array) -> Array:
    """0, 1, …, n − 1 for each n in `counts`, joined."""
    return np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)


@dataclass(frozen=True)
class Chunk:
    """Frames `first` to `first + len(frames)`. `depth` ends with a spare value, for 32-bit gathers."""

    first: int
    frames: DeviceArray  # FRAME records, whose offsets count from the start of `depth`
    depth: DeviceArray  # (values,) uint16


@dataclass
class Samples:
    """The pixels that one tree learns from, on the device, in (frame, y, x) order."""

    pixels: DeviceArray  # (n,) PIXEL
    stats: DeviceArray  # (n, channels) int32: the weight, then any hessian and gradients
    order: DeviceArray  # (n,) int32 sample numbers, grouped by node and then by stratum


@dataclass(frozen=True)
class Tally:
    """What softmax boosting has made of its samples so far, on the device."""

    scores: DeviceArray  # (n, classes) int32 multiples of SCORE_STEP
    labels: DeviceArray  # (n,) uint8
    weights: DeviceArray  # (n,) int32


@dataclass(frozen=True, eq=False)
class Rows:
    """The samples that a batch of nodes looks at, as one run for each stratum present in a node.

    Row `first_row + i` of a run is sample `order[position + i * stride]`, and it stands for
    `stride` samples. Runs are sorted by node, and every node has at least one.
    """

    runs: Array  # RUN records, on the host

    @classmethod
    def of(cls, node: Array, position: Array, n_rows: Array, stride: Array | int = 1) -> "Rows":
        runs = np.empty(len(node), RUN)
        runs["node"], runs["position"], runs["stride"], runs["n_rows"] = node, position, stride, n_rows
        runs["first_row"] = np.cumsum(n_rows) - n_rows
        return cls(runs)

    @property
    def n_rows(self) -> int:
        return int(self.runs["first_row"][-1] + self.runs["n_rows"][-1])

    @property
    def n_nodes(self) -> int:
        return int(self.runs["node"][-1]) + 1

    @cached_property
    def node_runs(self) -> Array:
        """(n_nodes + 1,) where each node's runs start."""
        return np.append(0, np.cumsum(np.bincount(self.runs["node"]))).astype(np.int32)

    @cached_property
    def node_rows(self) -> Array:
        """(n_nodes + 1,) where each node's rows start."""
        return np.append(self.runs["first_row"], self.n_rows)[self.node_runs].astype(np.int32)

    def of_nodes(self, start: int, stop: int) -> "Rows":
        """Some of the nodes, with their rows, both numbered from zero."""
        if stop - start == self.n_nodes:
            return self
        runs = self.runs[self.node_runs[start] : self.node_runs[stop]]
        return Rows.of(runs["node"] - start, runs["position"], runs["n_rows"], runs["stride"])

    def between(self, start: int, stop: int) -> "Rows":
        """The same runs, cut down to rows `start` to `stop`. Some may be left empty."""
        runs = self.runs
        skipped = np.clip(start - runs["first_row"], 0, runs["n_rows"])
        end = np.clip(stop - runs["first_row"], 0, runs["n_rows"])
        return Rows.of(
            runs["node"], runs["position"] + skipped * runs["stride"], end - skipped, runs["stride"]
        )


def pivot_rows(rows: Rows, n_bins: int) -> Array:
    """(n_nodes, n_bins) evenly spaced rows of each node, whose responses set its thresholds."""
    n_rows = np.diff(rows.node_rows).astype(np.int64)[:, None]
    return rows.node_rows[:-1, None] + (2 * np.arange(n_bins) + 1) * n_rows // (2 * n_bins)


@dataclass(frozen=True)
class Candidates:
    """Node `n` tries `count` features from `features[first[n]]` on. The table covers the padding too."""

    features: DeviceArray  # FEATURE records
    first: Array  # (n_nodes,) int32, on the host
    count: int

    @property
    def width(self) -> int:
        return padded_width(self.count)


class Gain(IntEnum):
    ENTROPY = 0
    GINI = 1
    NEWTON = 2


@dataclass(frozen=True)
class Criterion:
    gain: Gain
    min_weight: int = 1  # on each side, counting only the rows seen, so a subsample cannot overstate it
    ridge: float = 1.0  # added to hessian sums; positive


@dataclass(frozen=True)
class Scores:
    """Each candidate's best split, both (n_nodes, width). The gain is −inf where none is allowed."""

    gain: DeviceArray  # float64
    threshold: DeviceArray  # int16


@dataclass(frozen=True)
class Ranking:
    """Each node's best candidates, best first, all (n_nodes, keep) and on the host."""

    candidate: Array
    threshold: Array
    gain: Array

    @classmethod
    def join(cls, parts: Sequence["Ranking"]) -> "Ranking":
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))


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
    """The pixels to label: every `stride`-th row and column of whole frames, on the device."""

    depth: DeviceArray  # (N, H, W) uint16, where 0 and FAR are no reading
    focal_px: float
    stride: int = 1
    wanted: DeviceArray | None = None  # bool, of `shape`; probes still read the other pixels

    @property
    def shape(self) -> tuple[int, int, int]:
        n_frames, height, width = self.depth.shape
        return n_frames, -(-height // self.stride), -(-width // self.stride)

    @property
    def readings(self) -> DeviceArray:
        return self.depth[:, :: self.stride, :: self.stride]

    @cached_property
    def chosen(self) -> DeviceArray:
        """Which pixels get an answer."""
        has_reading = (self.readings != 0) & (self.readings != FAR)
        return has_reading if self.wanted is None else has_reading & self.wanted

    @cached_property
    def places(self) -> DeviceArray:
        """Flat indices of the chosen pixels. On a GPU, finding them makes the host wait, once."""
        return self.chosen.reshape(-1).nonzero()[0]


# The types of depth that `convert_depth` reads as they are, in the order of the kernel's StoredType.
STORED_TYPES = tuple(map(np.dtype, (np.uint16, np.int16, np.int32, np.float32, np.float64)))


@dataclass(frozen=True)
class Decision:
    """What a model makes of each pixel of a grid, on the device. A pixel not chosen has NO_LABEL and 0."""

    labels: DeviceArray  # uint8; NO_LABEL also where the confidence is too low
    confidence: DeviceArray  # float32 probability of the likeliest class
    proba: DeviceArray | None  # float32, with a last axis for the classes, if it was asked for
