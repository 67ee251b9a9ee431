"""Training frames for the card: all kept there if they fit, and otherwise passed through in chunks."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gpuforest.backends.cuda.launching import Launcher
from gpuforest.backends.frames import Frames
from gpuforest.core.arrays import DeviceArray


class Chunk(NamedTuple):
    """Some neighbouring frames, as a kernel's CHUNK_PARAMETERS."""

    records: DeviceArray  # FRAME records of all the frames
    first_frame: int
    end_frame: int
    planes: DeviceArray  # from the start of the first frame on
    n_planes: int


class CudaFrames:
    """Iterating gives each chunk, which is valid until the next is asked for."""

    def __init__(self, frames: Frames, launcher: Launcher, chunk_bytes: int | None) -> None:
        self._frames = frames
        self._launcher = launcher
        self._records = launcher.put(frames.records)
        self.no_chunk = Chunk(self._records, 0, 0, launcher.xp.empty((0,), np.uint16), frames.n_planes)
        self.room_bytes = 2**62
        self.whole: Chunk | None = None
        if chunk_bytes is None or frames.planes.nbytes <= chunk_bytes:
            self.whole = Chunk(
                self._records, 0, len(frames.records), launcher.put(frames.planes), frames.n_planes
            )
            self._labels = launcher.put(frames.labels)
            return
        starts = np.append(frames.records["offset"], (len(frames.planes) - 1) // frames.n_planes)
        self._edges = [0]
        while (first := self._edges[-1]) < len(frames.records):
            end = int(starts.searchsorted(starts[first] + chunk_bytes // (2 * frames.n_planes), "right")) - 1
            self._edges.append(max(end, first + 1))
        self._places = [slice(start, stop) for start, stop in pairwise(starts[self._edges])]

    def __iter__(self) -> Iterator[Chunk]:
        if self.whole:
            yield self.whole
            return
        n_planes = self._frames.n_planes
        pieces = (
            self._frames.planes[n_planes * place.start : n_planes * place.stop] for place in self._places
        )
        uploads = self._launcher.driver.upload_in_turns(pieces)
        for planes, (first, end) in zip(uploads, pairwise(self._edges), strict=True):
            yield Chunk(self._records, first, end, planes, n_planes)

    def make_room(self, n_bytes: int) -> None:
        """Nothing is kept on the card that could make way."""

    def visit_samples(self, name: str, n_samples: int, *args: object) -> None:
        """Launch a kernel of kernels/chunk_samples.cuh on each chunk, with a thread for its share of samples."""
        for chunk in self:
            n_threads = -(-n_samples * (chunk.end_frame - chunk.first_frame) // len(self._records))
            self._launcher.spread(name, n_threads, *chunk, *args)

    def with_labels(self) -> Iterator[tuple[Chunk, DeviceArray]]:
        """Each chunk, and its labels laid out like one of its planes."""
        if self.whole:
            yield self.whole, self._labels
            return
        for chunk, place in zip(self, self._places, strict=True):
            yield chunk, self._launcher.put(self._frames.labels[place])
