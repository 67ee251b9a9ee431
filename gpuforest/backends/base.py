"""The operations that every backend provides, each with one right answer down to the last bit."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from types import ModuleType
from typing import Any

import numpy as np

from gpuforest.backends.bodies import Bodies
from gpuforest.backends.exchange import copy_from_gpu, is_on_gpu, view_on_host
from gpuforest.backends.frames import DeviceFrames, Frames
from gpuforest.backends.images import Images
from gpuforest.backends.layout import NODE, Decision, Forest, Grid, Tree, padded_width
from gpuforest.backends.levels import Search, Splitter
from gpuforest.backends.samples import Draw, Samples
from gpuforest.core.arrays import Array, DeviceArray
from gpuforest.core.parallel import Item, Result, one_by_one

SMALLEST_BATCH = 1 << 16


class Backend(ABC):
    """Arrays that operations take and return are on the device. Memory methods default to the host's."""

    name: str
    description: str
    images: Images
    bodies: Bodies
    threads: int | None = None  # that the user allows; None for one on each core
    xp: ModuleType = np  # computes with the arrays that `put` returns
    batch_bytes = 32 << 20  # working memory for one batch of nodes or frames
    shard_samples = (
        2_000_000  # a larger tree is grown in shards, so that a kill loses seconds and not minutes
    )

    @property
    def host_threads(self) -> int:
        """For the work that is done outside the backend."""
        return 1

    def side_by_side(
        self, work: Callable[[Item], Result], items: Iterable[Item]
    ) -> AbstractContextManager[Iterator[Result]]:
        """`work` of each item, in order. They must be independent, as a backend may run several at once."""
        return one_by_one(work, items)

    def put(self, array: Array) -> DeviceArray:
        return np.ascontiguousarray(array)

    def get(self, array: DeviceArray) -> Array:
        return array

    def get_records(self, records: DeviceArray, dtype: np.dtype[Any]) -> Array:
        """As `get`. A device may hold records as rows of bytes."""
        return self.get(records).view(dtype).reshape(-1)

    def get_nodes(self, nodes: DeviceArray) -> Array:
        """A grown tree's NODE records, which must not be changed afterwards."""
        return self.get_records(nodes, NODE)

    def put_nodes(self, nodes: Array) -> DeviceArray:
        """As `put`. A device may still hold what `get_nodes` last gave."""
        return self.put(nodes)

    @abstractmethod
    def put_frames(self, frames: Frames) -> DeviceFrames:
        """The frames with their planes. If they do not fit a device, they pass through it in chunks."""

    def constant(self, make: Callable[[], Array]) -> DeviceArray:
        """A table that is uploaded once, and can then be read from any thread."""
        tables = vars(self).setdefault("_constants", {})
        if make not in tables:
            table = self.put(make())
            self.synchronize()
            tables[make] = table
        return tables[make]

    def synchronize(self) -> None:  # noqa: B027
        """Wait until what was put can be read from any thread."""

    def stream(
        self, work: Callable[..., tuple[DeviceArray, ...]], pieces: Iterable[tuple[Array, ...]]
    ) -> Iterator[tuple[Array, ...]]:
        """`work` of each piece, in order, from the host and back to it. A piece holds `work`'s arguments."""
        return (work(*piece) for piece in pieces)

    def replayable(self, work: Callable[..., tuple[DeviceArray, ...]]) -> Callable[..., tuple[Array, ...]]:
        """`work` from the host and back to it, for any thread to call often with arrays of a few shapes.

        A GPU replays the launches of one call as a graph, whose memory lasts as long as what is returned.
        So `work` must do the same whatever the arrays hold: it may neither wait for the device nor upload.
        """
        return work

    def check_room(self, sample_bytes: int, frame_bytes: int, budget: int | None) -> int:
        """What is left beside the samples. Raises DeviceMemoryError if that cannot hold one frame's work."""
        return 2**62

    def plan_memory(self, sample_bytes: int, frame_bytes: int, budget: int | None, batch_room: int) -> None:
        """Size the batches of a run whose samples and frames need this much.

        `budget` bounds a device's own memory, and `batch_room` is what the host has left for a batch.
        """
        self.batch_bytes = min(type(self).batch_bytes, batch_room // 16)

    def memory_limit(self, budget: int | None) -> AbstractContextManager[None]:
        """Inside it, a device with memory of its own holds at most `budget` more bytes."""
        return nullcontext()

    def put_forest(self, nodes: Array, roots: Array, values: Array, codes: Array, reach: int) -> Forest:
        n_outputs = values.shape[1]
        padded = np.zeros((len(values), padded_width(n_outputs)), np.int16)
        padded[:, :n_outputs] = values
        arrays = nodes, roots, padded, values.argmax(axis=1).astype(np.uint8), codes.astype(np.uint8)
        return Forest(*map(self.put, arrays), len(roots), n_outputs, reach)  # type: ignore[call-arg]

    @abstractmethod
    def draw_samples(self, frames: DeviceFrames, draw: Draw) -> Samples:
        """Distinct labelled pixels, spread over each frame."""

    @abstractmethod
    def draw_below(self, key: int, count: int, limit: int) -> DeviceArray:
        """(count,) int32 random numbers from 0 up to `limit`: `below(derive(key, i), limit)` for each i."""

    @abstractmethod
    def add_at(self, indices: DeviceArray, amounts: DeviceArray, size: int) -> DeviceArray:
        """(size, channels) int64 sums of the rows of int32 `amounts` that have each int32 index."""

    @abstractmethod
    def sort_by_stratum(self, strata: DeviceArray, n_strata: int) -> tuple[DeviceArray, DeviceArray]:
        """The int32 order that sorts uint8 `strata` and keeps equal ones in order; and the int64 counts."""

    @abstractmethod
    def splitter(self, search: Search) -> Splitter:
        """What splits the levels of one tree."""

    @abstractmethod
    def respond(self, frames: DeviceFrames, pixels: DeviceArray, features: DeviceArray) -> DeviceArray:
        """(pixels, features) int16 responses of PIXEL records to whole vectors of FEATURE records."""

    @abstractmethod
    def find_leaves(self, frames: DeviceFrames, pixels: DeviceArray, tree: Tree) -> DeviceArray:
        """(pixels,) int32 leaf that each PIXEL record reaches. Pixels come in frame order."""

    @abstractmethod
    def sum_gradients(
        self, samples: Samples, scores: DeviceArray, leaves: DeviceArray, n_nodes: int
    ) -> DeviceArray:
        """(n_nodes, 2 × classes) int64 weighted sums over each leaf's samples: gradients, then hessians.

        `scores` is (samples, classes) int32. For a softmax probability p, the gradient is
        p − [the class is right], and the hessian is p(1 − p).
        """

    @abstractmethod
    def add_scores(
        self, samples: Samples, scores: DeviceArray, leaves: DeviceArray, values: DeviceArray
    ) -> DeviceArray:
        """Add the int16 `values` of each sample's leaf to its scores.

        Returns (3, samples) int32: the new probability of its own class; its first likeliest class; and its
        importance, which is what that probability lacks of one, times its weight over the average weight.
        """

    @abstractmethod
    def sum_upwards(self, tree: Tree, sums: DeviceArray) -> None:
        """Give each inner node's row of int64 `sums` the sum of the rows of the leaves below it."""

    @abstractmethod
    def newton_steps(self, tree: Tree, sums: DeviceArray, ridge: float, learning_rate: float) -> DeviceArray:
        """(nodes, classes) int16 multiples of SCORE_STEP, from every node's sums as `sum_gradients` has them.

        The ridge draws a node towards its parent and not towards zero, so a leaf with few samples falls
        back on what its neighbours know. That is worth about a point of accuracy on bodies.
        """

    @abstractmethod
    def label(self, forest: Forest, grid: Grid, with_votes: bool) -> DeviceArray:
        """Walk every tree on the grid's chosen pixels.

        Returns uint8 codes of the first largest sum of leaf values, NO_LABEL elsewhere; or, with
        `with_votes`, the int32 sums themselves on a last axis, zero elsewhere.
        """

    @abstractmethod
    def convert_depth(self, stored: DeviceArray, scale: float) -> tuple[DeviceArray, DeviceArray]:
        """Contiguous depth of one of STORED_TYPES, times `scale` in float64, rounded half to even.

        Returns uint16 depth, with 0 for no reading and for a reading that does not fit; and, as a (1,)
        int64 array, the readings that fit less those that do not.
        """

    @abstractmethod
    def decide(
        self, forest: Forest, grid: Grid, table: DeviceArray | None, min_confidence: float, with_proba: bool
    ) -> Decision:
        """As `label`, with each pixel's confidence and, if asked, its probabilities.

        The sums of leaf values are in proportion to the probabilities or, given the softmax `table`, are
        scores. Confidence is a float64 quotient rounded to float32; a probability is a float32 quotient.
        """

    @abstractmethod
    def sum_classes(self, depth: DeviceArray, labels: DeviceArray) -> DeviceArray:
        """(255, 4) int64: each label's pixel count, and its sums of depth × column, depth × row and depth.

        `depth` is uint16 and `labels` uint8, both contiguous and (N, H, W).
        """


def on_host(array: Any) -> Any:
    """Another library's array as a NumPy array, copied if it is on a GPU. All else is left as it is."""
    if is_on_gpu(array):
        return copy_from_gpu(array)
    is_foreign = hasattr(array, "__dlpack__") and not isinstance(array, np.ndarray)
    return view_on_host(array) if is_foreign else array
