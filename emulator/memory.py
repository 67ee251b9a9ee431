"""The card's memory, which is the host's, with a shadow that says which bytes have been written."""

import mmap
from bisect import bisect_right, insort
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
POISON = 0xA5  # what a fresh byte is when it is downloaded
_NO_RESERVE = 0x4000  # Linux then lends more than it has, and pages cost nothing until they are touched


class CardFault(AssertionError):
    """What a real card would refuse, or would answer with wrong bytes."""


class Access(NamedTuple):
    start: int
    end: int
    is_write: bool


class Block:
    """What cudaMalloc or cudaHostAlloc gave. Queued work holds on to it, so its pages outlive cudaFree."""

    def __init__(self, n_bytes: int, is_pinned: bool) -> None:
        self.shadow_offset = (n_bytes // mmap.PAGESIZE + 1) * mmap.PAGESIZE
        self._pages = mmap.mmap(-1, 2 * self.shadow_offset, mmap.MAP_PRIVATE | _NO_RESERVE)
        self._bytes = np.frombuffer(self._pages, np.uint8)
        self.start: int = self._bytes.ctypes.data
        self.end = self.start + n_bytes
        self.is_pinned = is_pinned
        self.is_freed = False
        self.whole = Allocation(self.start, self.end, self, is_new=is_pinned)
        self.allocations = Ranges[Allocation]()

    def data(self, start: int, end: int) -> Bytes:
        return self._bytes[start - self.start : end - self.start]

    def shadow(self, start: int, end: int) -> Bytes:
        return self.data(start + self.shadow_offset, end + self.shadow_offset)

    def forget(self, start: int, end: int) -> None:
        """Make bytes fresh. Whole pages go back to the system, so a huge array costs nothing."""
        first = -(-start // mmap.PAGESIZE) * mmap.PAGESIZE
        last = end // mmap.PAGESIZE * mmap.PAGESIZE
        if last - first < 1 << 20:
            self.shadow(start, end)[:] = 0
            return
        self.shadow(start, first)[:] = self.shadow(last, end)[:] = 0
        self._pages.madvise(mmap.MADV_DONTNEED, first - self.start + self.shadow_offset, last - first)


@dataclass(eq=False)
class Allocation:
    """What one of CuPy's pools gave for an array, or a whole block."""

    start: int
    end: int
    block: Block = field(repr=False)
    is_new: bool = True
    is_freed: bool = False

    def begin_use(self) -> None:
        """It is made fresh only now, as work that was queued for the last owner may have run since."""
        if self.is_new and self.block.is_pinned:  # the host's writes cannot be seen
            self.block.shadow(self.start, self.end)[:] = 1
        elif self.is_new:
            self.block.forget(self.start, self.end)
        self.is_new = False


Range = TypeVar("Range", Block, Allocation)
_START = attrgetter("start")


class Ranges(Generic[Range]):
    """Ranges of addresses that do not overlap."""

    def __init__(self) -> None:
        self.all: list[Range] = []

    def add(self, item: Range) -> None:
        for stale in self.overlapping(item.start, item.end):  # freed by a thread that had no hook
            self.remove(stale)
        insort(self.all, item, key=_START)

    def remove(self, item: Range) -> None:
        item.is_freed = True
        del self.all[bisect_right(self.all, item.start, key=_START) - 1]

    def overlapping(self, start: int, end: int) -> list[Range]:
        first = max(bisect_right(self.all, start, key=_START) - 1, 0)
        return [
            item for item in self.all[first : bisect_right(self.all, end - 1, key=_START)] if item.end > start
        ]

    def around(self, address: int) -> Range | None:
        index = bisect_right(self.all, address, key=_START) - 1
        return self.all[index] if index >= 0 and address < self.all[index].end else None


class Memory:
    def __init__(self) -> None:
        self.blocks = Ranges[Block]()
        self.used_bytes = 0

    def allocate(self, n_bytes: int, is_pinned: bool) -> int:
        block = Block(n_bytes, is_pinned)
        self.blocks.add(block)
        self.used_bytes += 0 if is_pinned else n_bytes
        return block.start

    def free(self, address: int) -> None:
        if block := self.blocks.around(address):
            self.blocks.remove(block)
            self.used_bytes -= 0 if block.is_pinned else block.end - block.start
            del block.whole  # a cycle, which would keep the pages until the next collection

    def allocation_at(self, address: int) -> Allocation | None:
        """None is the host's pageable memory, or no memory at all."""
        block = self.blocks.around(address)
        return (block.allocations.around(address) or block.whole) if block else None

    def span(self, address: int, n_bytes: int) -> Allocation | None:
        allocation = self.allocation_at(address)
        if allocation and address + n_bytes > allocation.end:
            raise CardFault(f"a copy or fill goes {address + n_bytes - allocation.end} bytes out of bounds")
        return allocation
