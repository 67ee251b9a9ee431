"""The operations on whole images that every backend provides: they make planes, and refine labels."""

from abc import ABC, abstractmethod

from gpuforest.backends.coarse import Projection
from gpuforest.backends.layout import Answer, Decision, Grid
from gpuforest.backends.refinement import Refinement
from gpuforest.core.arrays import Array, DeviceArray


class Images(ABC):
    """Arrays are contiguous and on the device. Depth and images are (N, H, W) uint16."""

    @abstractmethod
    def fill_shape_planes(
        self, depth: DeviceArray, focal_px: float, slots: Array, planes: DeviceArray
    ) -> None:
        """Write each of SHAPE_PLANES into (N, P, H, W) uint16 `planes`, with FAR where there is no reading.

        `slots`, on the host, gives each one's place among the P, or −1 if it is not wanted.
        """

    @abstractmethod
    def fill_appearance_planes(
        self, depth: DeviceArray, image: DeviceArray, focal_px: float, slots: Array, planes: DeviceArray
    ) -> None:
        """Likewise for COLOUR_PLANES, from (N, H, W, 1 or 3) uint8 or uint16 images of any layout."""

    @abstractmethod
    def project_maps(self, maps: DeviceArray, projection: Projection) -> DeviceArray:
        """(N, planes, rows, columns) uint16, from (N, rows, columns, channels) of any type and layout."""

    @abstractmethod
    def enlarge_maps(
        self, maps: DeviceArray, depth: DeviceArray, first_slot: int, planes: DeviceArray
    ) -> None:
        """Write what `project_maps` gave into `planes`, from `first_slot` on, as probes would read it."""

    @abstractmethod
    def pick_pixels(self, depth: DeviceArray, stride: int) -> DeviceArray:
        """A Grid's `picks`: each cell's middle pixel if that has a reading, or else its first with one."""

    @abstractmethod
    def refine(
        self,
        grid: Grid,
        proba: DeviceArray,
        how: Refinement,
        codes: DeviceArray,
        min_confidence: float,
        answer: Answer,
    ) -> Decision:
        """An answer for every pixel with a reading, from the float32 probabilities of a grid with `picks`."""
