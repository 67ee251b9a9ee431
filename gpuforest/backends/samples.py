"""The samples that are drawn from the training frames, as a backend holds them."""

from dataclasses import dataclass
from enum import IntEnum

from gpuforest.core.arrays import Array, DeviceArray

# The columns of `Targets.stats`. Classes have only the first.
WEIGHT = 0
HESSIAN = 1
GRADIENT = 2
GRADIENT_SIZE = 3


@dataclass(frozen=True, eq=False)
class Draw:
    """How many pixels to draw from each frame, on the host.

    A group is one class, or all labelled pixels if there is only one column. A group's pixels are cut
    into as many equal stretches as are wanted, and one is drawn at random from each stretch.
    """

    key: int
    available: Array  # (frames, groups) int32
    wanted: Array  # (frames, groups) int32
    places: Array  # (frames + 1,) int32 where each frame's samples start
    spans: Array  # (frames,) int32, from `probe_span`
    weights: Array  # (frames,) int32 that each frame's samples get
    class_of: Array  # (256,) uint8 class that each stored label stands for, or NO_LABEL

    @property
    def n_samples(self) -> int:
        return int(self.places[-1])


@dataclass(frozen=True, eq=False)
class Samples:
    """Pixels with their classes and weights, on the device, in (frame, y, x) order."""

    pixels: DeviceArray  # (n,) PIXEL
    labels: DeviceArray  # (n,) uint8
    weights: DeviceArray  # (n,) int32
    unit: int = 1  # the weight of an average sample

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, numbers: DeviceArray) -> "Samples":
        """The samples with these rising numbers."""
        pixels = self.pixels.take(numbers, axis=0)
        return Samples(pixels, self.labels.take(numbers), self.weights.take(numbers), self.unit)


class Gain(IntEnum):
    """What a split is chosen to improve."""

    ENTROPY = 0
    GINI = 1
    NEWTON = 2  # the second-order fall in a loss, from its gradients and hessians


@dataclass(frozen=True, eq=False)
class Targets:
    """What one tree is fitted to, on the device.

    For classes, a node's values are its classes' shares of its weight. For NEWTON, its one value is
    `value_scale × −gradient / (hessian + ridge)`, from its sums.
    """

    pixels: DeviceArray  # (n,) PIXEL, in frame order
    strata: DeviceArray  # (n,) uint8: each sample's class, or 0 for NEWTON
    stats: DeviceArray  # (n, 1) int32 for classes, and (n, 4) for NEWTON
    n_strata: int
    gain: Gain
    unit: int  # the weight of an average sample
    has_values: bool = True  # false if the caller will give the nodes values of its own
    prior: float = 0.0  # the weight of its parent's shares that a node starts with
    is_rounded: bool = False  # whether the finished tree's shares are rounded, to make the model small
    ridge: float = 1.0  # at least 1
    value_scale: float = 1.0

    def __len__(self) -> int:
        return len(self.strata)

    @property
    def n_outputs(self) -> int:
        return self.n_strata if self.has_values else 0
