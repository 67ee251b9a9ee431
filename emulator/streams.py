"""Streams, events and graphs. Work runs only once the host waits for it, or for work that waits for it."""

import threading
from collections import Counter, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from emulator.memory import Access, Allocation, CardFault

Clock = dict["Stream", int]  # how much of each stream's work comes before something


@dataclass
class Work:
    """A kernel, a copy, a fill or a graph. `run` does it, and says what it touched."""

    name: str
    run: Callable[[], list[Access]]
    allocations: list[Allocation]
    counts: Counter[str]
    kernels: list[str] = field(default_factory=list)

    def perform(self, rivals: Iterable[tuple[str, list[Access]]]) -> list[Access]:
        """`rivals` have run, but on a card they could be running still."""
        for allocation in self.allocations:
            allocation.begin_use()
        accesses = self.run()
        for name, theirs in rivals:
            if any(_conflict(first, second) for first in accesses for second in theirs):
                raise CardFault(f"a missing wait: {name} and {self.name} use the same memory on two streams")
        return accesses


def _conflict(first: Access, second: Access) -> bool:
    return (first.is_write or second.is_write) and first.start < second.end and second.start < first.end


@dataclass
class Queued:
    work: Work
    stream: "Stream"
    clock: Clock  # includes the work itself
    rivals: list[tuple[str, list[Access]]] = field(default_factory=list)

    def follows(self, other: "Queued") -> bool:
        return self.clock.get(other.stream, 0) >= other.clock[other.stream]


@dataclass(eq=False)
class Capture:
    origin: "Stream"
    mode: int
    thread: int = field(default_factory=threading.get_ident)
    nodes: list[Queued] = field(default_factory=list)
    clocks: dict["Stream", Clock] = field(default_factory=dict)  # of the streams that have joined it
    is_invalid: bool = False

    def add(self, stream: "Stream", work: Work) -> None:
        clock = self.clocks[stream]
        clock[stream] = clock.get(stream, 0) + 1
        self.nodes.append(Queued(work, stream, dict(clock)))

    def is_joined(self) -> bool:
        return all(
            self.clocks[self.origin].get(node.stream, 0) >= node.clock[node.stream] for node in self.nodes
        )

    def as_work(self) -> Work:
        def run() -> list[Access]:
            done: list[tuple[Queued, list[Access]]] = []
            for node in self.nodes:
                rivals = [(other.work.name, theirs) for other, theirs in done if not node.follows(other)]
                done.append((node, node.work.perform(rivals)))
            return [access for _, accesses in done for access in accesses]

        counts = sum((node.work.counts for node in self.nodes), Counter[str]())
        counts["launches"] = counts["graph_launches"] = 1
        return Work("a graph", run, [], counts, [name for node in self.nodes for name in node.work.kernels])

    def check_memory(self) -> None:
        """A graph keeps addresses and not arrays. Its own temporaries may lie idle in a pool."""
        used = {allocation for node in self.nodes for allocation in node.work.allocations}
        for each in used:
            owners = each.block.allocations.overlapping(each.start, each.end) if each.is_freed else []
            if each.block.is_freed or not used.issuperset(owners):
                raise CardFault("a graph uses memory that was freed after its capture")


@dataclass(eq=False)
class Stream:
    is_blocking: bool  # it waits for the default stream, which waits for it
    clock: Clock = field(default_factory=dict, repr=False)
    n_run: int = 0
    capture: Capture | None = field(default=None, repr=False)


@dataclass
class Event:
    clock: Clock = field(default_factory=dict)
    capture: Capture | None = None
    recorded_s: float = 0.0
    n_queries: int = 0


def merge(clock: Clock, other: Clock) -> None:
    for stream, count in other.items():
        clock[stream] = max(count, clock.get(stream, 0))


class Queue:
    """All the work that has not run, in the order in which it came."""

    def __init__(self) -> None:
        self.default = Stream(is_blocking=True)
        self._waiting: deque[Queued] = deque()
        self._is_running = False
        self._fault: CardFault | None = None

    def place(self, stream: Stream) -> Clock:
        """What the stream's next work would wait for."""
        if stream is self.default:
            for other in {queued.stream for queued in self._waiting if queued.stream.is_blocking}:
                merge(stream.clock, other.clock)
        elif stream.is_blocking:
            merge(stream.clock, self.default.clock)
        stream.clock = {other: count for other, count in stream.clock.items() if count > other.n_run}
        return stream.clock

    def add(self, stream: Stream, work: Work) -> None:
        clock = self.place(stream)
        clock[stream] = clock.get(stream, stream.n_run) + 1
        self._waiting.append(Queued(work, stream, dict(clock)))

    def everything(self) -> Clock:
        return {queued.stream: queued.clock[queued.stream] for queued in self._waiting}

    def run_until(self, clock: Clock) -> bool:
        """Says whether there was anything to run. A fault is kept for `raise_fault`."""
        if self._is_running or has_passed(clock):  # the collector may free an array in the midst of a run
            return False
        self._is_running = True
        due: deque[Queued] = deque()
        left: deque[Queued] = deque()
        for queued in self._waiting:
            (due if queued.clock[queued.stream] <= clock.get(queued.stream, 0) else left).append(queued)
        n_waiting = Counter(queued.stream for queued in self._waiting)
        self._waiting = left
        try:
            while due:
                queued = due.popleft()
                self._run(queued, (*due, *left) if len(n_waiting) > 1 else ())
        finally:
            self._waiting = due + left
            self._is_running = False
        return True

    def raise_fault(self) -> None:
        fault = self._fault
        self._fault = None
        if fault:
            raise fault

    def _run(self, queued: Queued, later: Iterable[Queued]) -> None:
        queued.stream.n_run += 1
        try:
            accesses = queued.work.perform(queued.rivals)
        except CardFault as fault:
            self._fault = self._fault or fault  # the rest may only follow from it
            return
        for other in later:
            if not other.follows(queued):
                other.rivals.append((queued.work.name, accesses))


def has_passed(clock: Clock) -> bool:
    return all(stream.n_run >= count for stream, count in clock.items())
