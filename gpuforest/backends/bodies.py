"""The operations that find people and their joints. `kernels/bodies.cuh` mirrors the constants.

Surfaces, samples and codes are the same to the last bit on every backend. From the MLP on, sums are
floats in any order, so backends agree only closely.

A zone is some of a frame's pixels, such as one person's. An image of zones is (H, W) uint16: each pixel's
zone from 1, or 0 for none. Depth is (H, W) uint16 millimetres, with 0 for no reading.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

from gpuforest.backends.unet import Crops
from gpuforest.core.arrays import DeviceArray
from gpuforest.core.surfaces import PEOPLE

# Distances along a surface are in sixteenths of a millimetre. While a seed spreads, a pixel holds a key:
# the distance that the seed may still go, above the seed's 16 bits.
STEPS_PER_MM = 16
SPREADING_ROUNDS = 3
# The tolerance for a surface, in whole numbers.
NOISE_FLOOR_MM = round(PEOPLE.floor_mm)
NOISE_GROWTH = round(PEOPLE.growth * 2**24)
STEEPEST_SLOPE = round(PEOPLE.slope)
ENLARGING_MM = 100  # a pixel takes a label from no further in depth than this and the noise
#: The R2 sequence's steps for a column and a row, in 32 bits. Pixels below any level are evenly spread.
DITHER = 3242174889, 2447445414

# The MLP gives the classes' scores, then each joint's offset, then the logarithms of the offsets' spreads.
OFFSET_UNIT_M = 0.15
SPREAD_UNIT_M = 0.15
LEAST_SPREAD_M = 0.008
LARGEST_LOG_SPREAD = 4.0
LEAST_EXPONENT = -30.0  # a lower one would only lead to slow, denormal floats
CONTEXT_SAMPLES = 150  # at most, from which a body's context is made
LAYER_BLOCK = 32  # a layer's outputs are padded to a multiple of this

#: The rows of a table of votes. A weight is an area in m², and the others are in metres.
X, Y, Z, SPREAD, WEIGHT = range(5)
VOTE_FIELDS = 5
#: After a joint's X, Y and Z come the mean SPREAD of the votes that support it; the area of those; and
#: that as a share of the area whose votes are exact.
SUPPORT, AGREEMENT = 4, 5
JOINT_FIELDS = 6

# Mean shift takes two steps from each start, and then goes on from the densest.
N_STARTS = 6
N_ITERATIONS = 5
NEGLIGIBLE = 0.003  # of the heaviest vote
#: Votes from neighbouring pixels err together, so each is taken to be this much less exact than it says.
JOINT_BLUR_M = 0.07
#: A vote supports a place in full if it is much nearer to it, and much more exact, than this.
SUPPORT_M = 0.08
LEAST_WEIGHT_M2 = 1e-12

MOST_PEOPLE = 16
NO_PERSON = MOST_PEOPLE + 1  # the zone of a group that is too small or too doubtful for a second look
CHEST = [1, 2]  # the neck and the spine, for which all of one person's pixels vote alike
GROUPED_PROBA = 0.4  # the least probability of a person that a sample needs to join a group
CHEST_BLUR_M = 0.08
#: A chest takes the votes within this distance and `CHEST_SPREADS` of their spreads.
CHEST_RADIUS_M = 0.2
CHEST_SPREADS = 1.2
LEAST_GROUP_M2 = 0.02
LEAST_FIT = 0.05  # a sample that fits no skeleton this well is no one's
#: A group is part of an earlier one if it fits that one's skeleton this nearly as well as its own.
SAME_PERSON = 0.55
#: A group gets a zone of its own if it has this area, and its samples have this mean probability.
LEAST_PERSON_M2 = 0.03
LEAST_PERSON_PROBA = 0.6

MASK_PROBA = 0.5
#: A sample whose most exact vote is further than this from all of its zone's joints is part of someone else.
STRAY_M = 0.35
NO_PART = 0xFF00  # the mark of a sample that is no one's. It is the highest, so that it wins ties
#: A zone's sums: its area; the area of a person in it; and that area times a sample's probability of a
#: person, its likeliest part's probability, its least spread and the detector's probability. The area of
#: each part follows.
AREA, PERSON_AREA, PERSON_PROBA, PART_PROBA, LEAST_SPREAD, DETECTED = range(6)
N_SUMS = 6
DETECTOR_STEPS = 65535  # in the detector's probability, as a seed holds it


def noise_mm(depth_mm: DeviceArray) -> DeviceArray:
    """How far two int32 readings of one surface may differ through the sensor's noise and steps."""
    return NOISE_FLOOR_MM + ((depth_mm >> 4) * (depth_mm >> 4) * NOISE_GROWTH >> 16)


def pixel_scale(focal_px: float) -> int:
    """A depth times this, shifted down by 12 bits, is a pixel's width in steps."""
    return min(round(STEPS_PER_MM * 4096 / focal_px), 32767)


def first_key(reach_m: float) -> int:
    """A seed's key, less the seed. It reaches up to two metres."""
    return round(reach_m * 1000 * STEPS_PER_MM) << 16


@dataclass(frozen=True)
class Sampling:
    """How to take evenly spaced pixels from each zone."""

    stride: int  # they lie on every so-manyth row and column
    cell_m2: float  # the area of a cell of that grid, at a depth of 1 mm
    spacing_m: float
    most: int  # they are further apart where there would be more than about this many

    @property
    def room(self) -> int:
        return self.most + self.most // 8


@dataclass(frozen=True)
class ZoneSamples:
    """Z zones' samples, in rows of length N. Only the first `counts` of a row mean anything."""

    places: DeviceArray  # (Z, N) int32, flat in the frame
    areas_m2: DeviceArray  # (Z, N) float32 that each stands for
    counts: DeviceArray  # (Z,) int32


@dataclass(frozen=True)
class CodeTrees:
    """Trees on depth whose leaves hold codes. A pixel's code is the sum of its leaves' levels × steps."""

    nodes: DeviceArray  # NODE records; a leaf's `threshold` is its row of `levels`
    roots: DeviceArray  # (trees,) int32
    levels: DeviceArray  # (leaves, K) int8
    steps: DeviceArray  # (trees,) int32
    reach_mm: int


@dataclass(frozen=True)
class Decoder:
    """The MLP from a code to votes. A layer is a float32 matrix whose last row is its bias."""

    layers: tuple[DeviceArray, ...]  # three, of which the first two are rectified
    context_layer: DeviceArray  # from a body's mean second layer, to what is added to the first's sums
    part_weights: DeviceArray  # (classes, J) float32: how much a class's vote for each joint counts


@dataclass(frozen=True)
class Votes:
    samples: ZoneSamples
    proba: DeviceArray  # (Z, N, classes) float32 of the body parts, and then the background
    table: DeviceArray  # (Z, J, VOTE_FIELDS, N) float32


class Bodies(ABC):
    """Arrays are contiguous and on the device. No operation makes the host wait."""

    @abstractmethod
    def average_on_surfaces(self, values: DeviceArray, depth: DeviceArray, focal_px: float) -> DeviceArray:
        """Each of (H, W) float32 `values` averaged with those of its eight neighbours on the same surface."""

    @abstractmethod
    def spread_on_surfaces(
        self, seeds: DeviceArray, depth: DeviceArray, zones: DeviceArray, focal_px: float, reach_m: float
    ) -> DeviceArray:
        """Each pixel's nearest seed along the surface inside its zone, or 0 if none is in reach.

        `seeds` is (H, W) uint16, with 0 for none. Each round sweeps right, left, down and up. A tie goes
        to the higher seed.
        """

    @abstractmethod
    def enlarge_on_surfaces(self, labels: DeviceArray, depth: DeviceArray, step: int) -> DeviceArray:
        """uint16 labels for all of `depth`, from those of every `step`-th row and column. 0 is no label.

        A pixel takes the label of whichever of the four around it is nearest in depth, if that is near.
        """

    @abstractmethod
    def sample_zones(
        self, depth: DeviceArray, zones: DeviceArray, n_zones: int, how: Sampling
    ) -> ZoneSamples:
        """Samples of zones 1 to `n_zones`, in the frame's order. Empty zones at the end may be left out."""

    @abstractmethod
    def sum_codes(
        self, trees: CodeTrees, depth: DeviceArray, zones: DeviceArray, focal_px: float, samples: ZoneSamples
    ) -> DeviceArray:
        """(Z, N, K) float32 codes. A sample's probes find no reading outside its zone."""

    @abstractmethod
    def crop_zones(
        self, depth: DeviceArray, zones: DeviceArray, rays: DeviceArray, focal_px: float, samples: ZoneSamples
    ) -> Crops:
        """What the U-Net sees of each zone. Its middle is its samples' mean row, column and depth."""

    @abstractmethod
    def unet(self, layers: tuple[DeviceArray, ...]) -> Callable[[Crops, DeviceArray], DeviceArray]:
        """What takes crops and the counts of their samples to (Z, N, K) float32 codes.

        A layer is a float32 matrix whose last row is its bias. The others go by row, column and channel.
        """

    @abstractmethod
    def run_mlp(
        self, decoder: Decoder, codes: DeviceArray, counts: DeviceArray, with_context: bool
    ) -> DeviceArray:
        """(Z, N, padded outputs) float32. A context tells each sample what its whole zone looks like."""

    @abstractmethod
    def cast_votes(
        self,
        decoder: Decoder,
        outputs: DeviceArray,
        samples: ZoneSamples,
        depth: DeviceArray,
        rays: DeviceArray,
    ) -> Votes:
        """What the MLP's outputs mean. `rays` is float32: the x of each column, then the y of each row."""

    @abstractmethod
    def find_joints(self, table: DeviceArray, counts: DeviceArray) -> DeviceArray:
        """(Z, J, JOINT_FIELDS) float32, by mean shift in which each vote has its own spread.

        A joint whose votes have no weight is all zeros.
        """

    @abstractmethod
    def group_people(self, votes: Votes, shape: tuple[int, int]) -> DeviceArray:
        """Seeds that give each sample of the one zone to a person, from 1; or to NO_PERSON; or to no one."""

    @abstractmethod
    def sum_zones(
        self, votes: Votes, joints: DeviceArray, detected: DeviceArray
    ) -> tuple[DeviceArray, DeviceArray]:
        """(Z, N_SUMS + parts) float32 sums; and seeds of each sample's mark, as `Person` reads it.

        `joints` is what `find_joints` gave. `detected` is (H, W) uint16, in DETECTOR_STEPS.
        """
