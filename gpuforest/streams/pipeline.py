"""Reading, each stage of labelling, and writing at the same time, each on a thread of its own."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

from gpuforest.core import checks
from gpuforest.core.errors import InputError
from gpuforest.core.frame import Frame
from gpuforest.core.result import Contents, Result
from gpuforest.streams.sources.base import FrameSource
from gpuforest.streams.stages import Finder, Stage, plan_for
from gpuforest.streams.timing import Summary

Sink: TypeAlias = Callable[[Result], object]
Item = TypeVar("Item")

_QUEUED_FRAMES = 2  # evens out frames that take longer, at the cost of their memory
_READER_GRACE_S = 1.0  # a camera is released within a frame, but a silent pipe would be waited on for ever
_WAKE_S = 0.2  # on Windows, Ctrl-C does not end a wait


class _Queue(Generic[Item]):
    """A short queue between two threads, which either can close. Python's own cannot be before 3.13.

    When it is full, `put` waits; or, if it `drops`, the new item pushes the oldest out.
    """

    def __init__(self, capacity: int, drops: bool = False) -> None:
        self._items: deque[Item] = deque(maxlen=capacity)
        self._drops = drops
        self._is_closed = False
        self._changed = threading.Condition()

    def wait_for_room(self) -> None:
        with self._changed:
            while len(self._items) == self._items.maxlen and not (self._drops or self._is_closed):
                self._changed.wait(_WAKE_S)

    def put(self, item: Item) -> bool:
        """Add an item, waiting for room if need be. Returns False, and adds nothing, if it is closed."""
        with self._changed:
            self.wait_for_room()
            if not self._is_closed:
                self._items.append(item)
                self._changed.notify_all()
            return not self._is_closed

    def close(self) -> None:
        """Refuse further items, and wake all who wait. Items that are already in it can still be taken."""
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()

    def peek(self) -> Item | None:
        """Waits for an item and leaves it there. None means that there will be no more."""
        with self._changed:
            while not (self._items or self._is_closed):
                self._changed.wait(_WAKE_S)
            return self._items[0] if self._items else None

    def __iter__(self) -> Iterator[Item]:
        while self.peek() is not None:
            with self._changed:
                item = self._items.popleft()
                self._changed.notify_all()
            yield item


class _Worker(threading.Thread):
    """Runs `work` at once, keeps what it raises, and then closes the queues so that no one waits on it."""

    def __init__(self, work: Callable[[], None], queues: Sequence[_Queue[Any]]) -> None:
        super().__init__(daemon=True)
        self._work = work
        self._queues = queues
        self.error: BaseException | None = None
        self.start()

    def run(self) -> None:
        try:
            self._work()
        except BaseException as error:
            self.error = error
        finally:
            for queue in self._queues:
                queue.close()


_Results: TypeAlias = _Queue[tuple[Result, float]]  # each with the time at which its frame was read


class _Arrival(NamedTuple):
    frame: Frame
    n_before: int  # frames that the source gave or lost
    clock_s: float


class Pipeline:
    """Gives a source's frames to a model or a tracker, and hands each `Result` to the sinks, in order.

    A live source is always taken from its newest frame, and the others are counted as dropped. Any other
    source loses none.

    Args:
        model: A model of classes, or a `PeopleTracker`.
        source: What `open_source` gives, or any iterable of `Frame`s. It is read on another thread.
        confidence: Add each pixel's confidence to a model's labels.
        joints: Add the person whose body parts they are.
        floor: Add the floor to a tracker's people.
        live: The frames come from a camera, so those that cannot be labelled in time may be dropped.
        options: `objects`, which names the classes to split, with `creases` and `min_pixels` as for
            `Labeller.objects`; and those of `Model.labeller`.
    """

    def __init__(
        self,
        model: Finder,
        source: Iterable[Frame],
        *,
        confidence: bool = False,
        joints: bool = False,
        floor: bool = False,
        live: bool = False,
        **options: Any,
    ) -> None:
        self._plan = plan_for(model, confidence, joints, checks.switch("floor", floor), **options)
        source = source if isinstance(source, FrameSource) else FrameSource.of(source)
        is_live = checks.switch("live", live) or source.is_live
        self.source = replace(source, is_live=is_live).using(self._plan.families)
        self.contents = self._plan.contents
        self.summary = Summary()  # also after a run that failed or was interrupted

    def run(self, *sinks: Sink, frames: int | None = None) -> Summary:
        """Label frames until the source ends or `frames` are done, and return the run's counts and times.

        If the source fails or Ctrl-C is pressed, the frames already labelled still reach every sink.
        """
        limit = None if frames is None else checks.whole_number("frames", frames, 1, 2**62)
        capacity = 1 if self.source.is_live else _QUEUED_FRAMES
        arrivals: _Queue[_Arrival] = _Queue(capacity, drops=self.source.is_live)
        stages = self._plan.stages
        queues: list[_Results] = [_Queue(capacity) for _ in stages]  # of what each stage has done
        self.summary = Summary()
        reader = _Worker(lambda: self._read(arrivals), [arrivals])
        jobs = [partial(self._pass_on, stages[i], queues[i - 1], queues[i]) for i in range(1, len(stages))]
        jobs.append(partial(self._write, queues[-1], sinks))
        workers = [_Worker(job, [arrivals, *queues[i : i + 2]]) for i, job in enumerate(jobs)]
        try:
            self._label(arrivals, queues[0], limit)
        except KeyboardInterrupt:  # which is how a live run ends
            self._plan.end()
            raise
        finally:
            arrivals.close()
            queues[0].close()
            for worker in workers:
                worker.join()
            reader.join(_READER_GRACE_S)
        for worker in workers:
            if worker.error:
                raise worker.error
        if reader.error and self.summary.n_frames != limit:
            raise reader.error
        if not self.summary.n_frames:
            raise InputError(f"{self.source.origin} gave no frames")
        self._plan.end()
        return self.summary

    def _read(self, arrivals: _Queue[_Arrival]) -> None:
        n_before = 0
        with closing(self.source.read()) as frames:
            # A pipe's writer may wait for each answer, so only files and recordings are read ahead.
            for frame in self._plan.prepared(frames, looks_ahead=bool(self.source.names)):
                clock_s = time.perf_counter()
                n_before += frame.n_missed
                if not arrivals.put(_Arrival(frame, n_before, clock_s)):
                    return
                n_before += 1

    def _label(self, arrivals: _Queue[_Arrival], results: _Results, limit: int | None) -> None:
        if first := arrivals.peek():
            for stage in self._plan.stages:
                stage.begin(first.frame)
        self._started_s = time.perf_counter()
        self._pass_on(self._plan.stages[0], self._blank_results(islice(arrivals, limit)), results)

    def _blank_results(self, arrivals: Iterable[_Arrival]) -> Iterator[tuple[Result, float]]:
        n_dropped = 0
        for n_labelled, arrival in enumerate(arrivals):
            n_missed = arrival.n_before - n_labelled - n_dropped
            n_dropped += n_missed
            result = Result(replace(arrival.frame, n_missed=n_missed), n_dropped=n_dropped)
            yield result, max(arrival.clock_s, self._started_s)

    def _pass_on(self, stage: Stage, given: Iterable[tuple[Result, float]], results: _Results) -> None:
        for result, read_s in given:
            began_s = time.perf_counter()
            result = stage(result)
            label_ms = result.label_ms + 1000 * (time.perf_counter() - began_s)
            if not results.put((replace(result, label_ms=label_ms), read_s)):
                return
            if self.source.is_live:  # a frame that is taken now would grow old behind a slow sink
                results.wait_for_room()

    def _write(self, results: _Results, sinks: Sequence[Sink]) -> None:
        summary = self.summary
        for result, read_s in results:
            for sink in sinks:
                sink(result)
            now_s = time.perf_counter()
            summary.labelling.add(result.label_ms)
            summary.latency.add(1000 * (now_s - read_s))
            summary.n_frames += 1
            if Contents.TRACKS in self.contents:
                summary.count_people([person.id for person in result.people or ()])
            summary.n_dropped = result.n_dropped
            summary.seconds = now_s - self._started_s
