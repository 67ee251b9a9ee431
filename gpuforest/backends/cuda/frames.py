"""Training frames on the card. Only what the camera gave crosses the bus, and planes are made on the card.

If all the planes fit, they are made once. Otherwise the frames pass in chunks, and a chunk's planes are
made when it is visited. The chunks that there is room for stay on the card, and the rest are sent each time.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gpuforest.backends.cuda.launching import Launcher
from gpuforest.backends.cuda.planes import Chunk, PlaneMaker
from gpuforest.backends.cuda.room import FrameRoom, Sizes
from gpuforest.core.arrays import Array, DeviceArray


def _in_chunks(frame_bytes: Array, chunk_bytes: int) -> list[range]:
    starts = np.append(0, np.cumsum(frame_bytes))
    chunks = [range(0)]
    while (first := chunks[-1].stop) < len(frame_bytes):
        end = int(starts.searchsorted(starts[first] + chunk_bytes, "right")) - 1
        chunks.append(range(first, max(end, first + 1)))
    return chunks[1:]


class CudaFrames:
    """Iterating gives each chunk with its planes, which is valid until the next is asked for."""

    def __init__(self, maker: PlaneMaker, launcher: Launcher, sizes: Sizes, room: FrameRoom) -> None:
        frames = maker.frames
        self._maker = maker
        self._launcher = launcher
        self._sizes = sizes
        self._room = room
        self._table_bytes = 0  # that the room was last shared out for
        self._chunks = _in_chunks(sizes.in_a_chunk, room.chunk_bytes)
        self._raw_ends = np.cumsum(sizes.raw)
        self._kept: dict[range, DeviceArray] = {}
        self._kept_labels: dict[range, DeviceArray] = {}
        self.no_chunk = maker.no_chunk
        self._resident: Chunk | None = None
        if room.keeps_planes:
            self._resident = self.no_chunk._replace(end_frame=len(frames.records), planes=self._all_planes())
            if frames.coarse.n_planes:
                self._resident = self._resident._replace(coarse_values=launcher.put(frames.coarse.values))
            self._labels = launcher.put(frames.labels)
        elif frames.first_coarse > 1:
            self._fields = self._new_fields()
            most = max(int(sizes.planes[each.start : each.stop].sum()) for each in self._chunks)
            self._planes = launcher.xp.empty((most // 2,), np.uint16)

    @property
    def whole(self) -> Chunk | None:
        """All the frames, if `split_nodes` can probe them. Coarse maps reach it only through a table."""
        return None if self._maker.frames.coarse.n_planes else self._resident

    def _new_fields(self) -> DeviceArray:
        return self._launcher.xp.empty((max(map(self._maker.n_cell_floats, self._chunks)),), np.float32)

    def _all_planes(self) -> DeviceArray:
        frames = self._maker.frames
        if frames.first_coarse == 1:
            return self._launcher.put(frames.depth)
        planes = self._launcher.xp.empty((frames.first_coarse * (len(frames.depth) - 1),), np.uint16)
        fields = self._new_fields()
        for numbers, raw in self._raw_chunks():
            start = frames.first_coarse * self._maker.values(numbers).start
            self._maker.make(numbers, raw, fields, planes[start:])
        return planes

    def _stays(self, numbers: range) -> bool:
        return bool(self._raw_ends[numbers.stop - 1] <= self._room.raw_bytes)

    def _raw_chunks(self) -> Iterator[tuple[range, DeviceArray]]:
        for numbers in filter(self._stays, self._chunks):
            if numbers not in self._kept:
                self._kept[numbers] = self._launcher.put(self._maker.raw(numbers))
            yield numbers, self._kept[numbers]
        sent = [numbers for numbers in self._chunks if not self._stays(numbers)]
        uploads = self._launcher.driver.upload_in_turns(map(self._maker.raw, sent))
        for raw, numbers in zip(uploads, sent, strict=True):
            yield numbers, raw

    def __iter__(self) -> Iterator[Chunk]:
        if self._resident:
            yield self._resident
            return
        for numbers, raw in self._raw_chunks():
            if self._maker.frames.first_coarse == 1:
                yield self._maker.depth(numbers, raw)
            else:
                yield self._maker.make(numbers, raw, self._fields, self._planes)

    def with_labels(self) -> Iterator[tuple[Chunk, DeviceArray]]:
        """Each chunk with its depth at least, and its labels laid out like one of its planes."""
        if self._resident:
            yield self._resident, self._labels
            return
        for numbers, raw in self._raw_chunks():
            labels = self._kept_labels.get(numbers)
            if labels is None:
                labels = self._launcher.put(self._maker.frames.labels[self._maker.values(numbers)])
            if self._room.keeps_labels:
                self._kept_labels[numbers] = labels
            yield self._maker.depth(numbers, raw), labels

    def visit_samples(self, name: str, n_samples: int, *args: object) -> None:
        """Launch a kernel of kernels/chunk_samples.cuh on each chunk, with about a thread for a sample."""
        for chunk in self:
            n_threads = -(-n_samples * (chunk.end_frame - chunk.first_frame) // len(chunk.records))
            self._launcher.spread(name, n_threads, *chunk, *args)

    def make_room(self, table_bytes: int, batch_bytes: int) -> int:
        """Let frames make way for a table of responses, and return the room that it has.

        `batch_bytes` is its room so far. If a failed allocation has cut that, fewer frames stay too.
        """
        room = self._room
        if not room.shared_bytes:
            return batch_bytes
        if table_bytes > self._table_bytes:
            self._table_bytes = table_bytes
            room = room.for_table(self._sizes, table_bytes)
        elif batch_bytes < room.batch_bytes:
            room = replace(room, keeps_labels=False, raw_bytes=room.raw_bytes // 2, batch_bytes=batch_bytes)
        self._room = room
        self._kept = {numbers: raw for numbers, raw in self._kept.items() if self._stays(numbers)}
        if not room.keeps_labels:
            self._kept_labels.clear()
        return room.batch_bytes
