"""The operations that every backend provides, each with one right answer down to the last bit."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from types import ModuleType
from typing import Any

import numpy as np

from gpuforest.backends.exchange import copy_from_gpu, is_on_gpu, view_on_host
from gpuforest.backends.layout import (
    Array,
    Candidates,
    Chunk,
    Criterion,
    Decision,
    DeviceArray,
    Forest,
    Grid,
    Ranking,
    Rows,
    Samples,
    Scores,
    Tally,
    padded_width,
)
from gpuforest.parallel import Item, Result, one_by_one

SMALLEST_BATCH = 1 << 16


class Backend(ABC):
    """Memory methods default to the host's. Work on frames takes them a chunk at a time."""

    name: str
    description: str
    xp: ModuleType = np  # computes with the arrays that `put` returns
    batch_bytes = 32 << 20  # working memory for one batch of nodes or frames
    chunk_bytes = 1 << 62  # frames held at once
    keeps_histograms = True  # whether `score` holds a whole batch's histograms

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

    def constant(self, make: Callable[[], Array]) -> DeviceArray:
        """A table that is uploaded once, and can then be read from any thread."""
        tables = vars(self).setdefault("_constants", {})
        if make not in tables:
            table = self.put(make())
            self.synchronize()
            tables[make] = table
        return tables[make]

    def zeros(self, shape: tuple[int, ...], dtype: type[np.generic]) -> DeviceArray:
        return np.zeros(shape, dtype)

    def synchronize(self) -> None:  # noqa: B027
        """Wait until what was put can be read from any thread."""

    def stream(
        self, work: Callable[..., tuple[DeviceArray, ...]], pieces: Iterable[tuple[Array, ...]]
    ) -> Iterator[tuple[Array, ...]]:
        """`work` of each piece, in order, from the host and back to it. A piece holds `work`'s arguments."""
        return (work(*piece) for piece in pieces)

    def plan_memory(self, sample_bytes: int, frame_bytes: int, budget: int | None, batch_room: int) -> None:
        """Set `batch_bytes` and `chunk_bytes` for a run whose samples and frames need this much.

        `budget` bounds a device's own memory, and `batch_room` is what the host has left for a batch.
        """
        self.batch_bytes = min(type(self).batch_bytes, batch_room // 16)

    def put_forest(self, nodes: Array, roots: Array, values: Array, codes: Array, reach: int) -> Forest:
        n_outputs = values.shape[1]
        padded = np.zeros((len(values), padded_width(n_outputs)), np.int16)
        padded[:, :n_outputs] = values
        arrays = nodes, roots, padded, values.argmax(axis=1).astype(np.uint8), codes.astype(np.uint8)
        return Forest(*map(self.put, arrays), len(roots), n_outputs, reach)  # type: ignore[call-arg]

    @abstractmethod
    def respond(
        self, chunks: Iterable[Chunk], samples: Samples, rows: Rows, candidates: Candidates
    ) -> DeviceArray:
        """(n_rows, width) int16 response of each row to each of its node's candidates."""

    @abstractmethod
    def pick_thresholds(self, responses: DeviceArray, rows: Rows, n_bins: int) -> DeviceArray:
        """(n_nodes, n_bins, width) int16 rising thresholds; the last is MAX_RESPONSE.

        Each lies midway between a pivot row's response and the next larger one.
        """

    @abstractmethod
    def add_histograms(
        self,
        histograms: DeviceArray,
        responses: DeviceArray,
        thresholds: DeviceArray,
        samples: Samples,
        rows: Rows,
    ) -> None:
        """Add each row's stats to every bin whose threshold its response does not exceed.

        `histograms` is (n_runs, channels, n_bins, width) int64, so the last bin holds the totals.
        """

    @abstractmethod
    def score_histograms(
        self, histograms: DeviceArray, thresholds: DeviceArray, rows: Rows, criterion: Criterion
    ) -> Scores:
        """Each candidate's best threshold; the lowest wins a tie."""

    def score(
        self, responses: DeviceArray, samples: Samples, rows: Rows, n_bins: int, criterion: Criterion
    ) -> Scores:
        """The three steps above, for nodes whose rows are all at hand."""
        thresholds = self.pick_thresholds(responses, rows, n_bins)
        shape = len(rows.runs), samples.stats.shape[1], n_bins, responses.shape[1]
        histograms = self.zeros(shape, np.int64)
        self.add_histograms(histograms, responses, thresholds, samples, rows)
        return self.score_histograms(histograms, thresholds, rows, criterion)

    def rank(self, scores: Scores, n_candidates: int, keep: int) -> Ranking:
        """The `keep` highest gains among each node's first `n_candidates`; the earliest wins a tie."""
        gain = scores.gain[:, :n_candidates]
        best = gain.argmax(axis=1)[:, None] if keep == 1 else np.argsort(-gain, kind="stable")[:, :keep]
        return Ranking(best, np.take_along_axis(scores.threshold, best, 1), np.take_along_axis(gain, best, 1))

    @abstractmethod
    def partition(self, chunks: Iterable[Chunk], samples: Samples, rows: Rows, splits: Array) -> Array:
        """Move each run's left-going samples to its front, keeping order, and return their counts.

        `splits` holds a NODE record for each node. Positions outside the runs stay as they are.
        """

    @abstractmethod
    def totals(self, samples: Samples, rows: Rows) -> Array:
        """(n_runs, channels) int64 sums of stats, from which nodes and leaves get their values."""

    @abstractmethod
    def sum_gradients(self, tally: Tally, leaves: Array, n_nodes: int) -> Array:
        """(n_nodes, 2, classes) int64 weighted sums of the gradients and hessians of each leaf's samples.

        For a softmax probability p, these are p − [the class is right] and p(1 − p).
        """

    @abstractmethod
    def add_scores(self, tally: Tally, leaves: Array, values: Array) -> Array:
        """Add each sample's leaf's int16 values to its scores.

        Returns (2, n) int32: the new probability of its own class, and its first likeliest class.
        """

    @abstractmethod
    def find_leaves(self, forest: Forest, chunks: Iterable[Chunk], pixels: Array) -> Array:
        """(n_trees, n_pixels) int32 leaf that each PIXEL record reaches. Pixels come in frame order."""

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
