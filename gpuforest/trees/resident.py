"""Keeping the training frames where a backend can read them."""

from collections.abc import Iterable, Iterator

import numpy as np

from gpuforest.backends.base import Backend
from gpuforest.backends.layout import Chunk
from gpuforest.data.store import FrameStore


class _Chunks:
    """Uploads the frames a chunk at a time, on every pass over them."""

    def __init__(self, store: FrameStore, backend: Backend) -> None:
        self._store, self._backend = store, backend
        self._starts = np.append(store.frames["offset"], len(store.depth) - 1)
        self.edges = [0]
        while self.edges[-1] < len(store):
            end = min(int(self._starts[self.edges[-1]]) + backend.chunk_bytes // 2, int(self._starts[-1]))
            self.edges.append(max(self.edges[-1] + 1, int(np.searchsorted(self._starts, end, "right")) - 1))

    def __iter__(self) -> Iterator[Chunk]:
        for first, last in zip(self.edges, self.edges[1:], strict=False):
            frames = self._store.frames[first:last].copy()
            frames["offset"] -= self._starts[first]
            depth = self._store.depth[self._starts[first] : self._starts[last] + 1]
            yield Chunk(first, self._backend.put(frames), self._backend.put(depth))


def place_frames(store: FrameStore, backend: Backend) -> Iterable[Chunk]:
    """Frames that fit are one chunk, uploaded once."""
    chunks = _Chunks(store, backend)
    return list(chunks) if len(chunks.edges) == 2 else chunks
