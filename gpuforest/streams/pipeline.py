"""Reading, labelling and writing at the same time, each on a thread of its own."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Generic, Protocol, TypeAlias, TypeVar

from gpuforest.core import checks
from gpuforest.core.arrays import Array
from gpuforest.core.errors import InputError
from gpuforest.models.model import Model
from gpuforest.streams.answers import FrameLabeller, LabelledFrame
from gpuforest.streams.channel import Channel
from gpuforest.streams.frames import DepthFrame, FrameSource
from gpuforest.streams.timing import Summary

Output: TypeAlias = Callable[[LabelledFrame], object]
Answer = TypeVar("Answer", covariant=True)

_QUEUED_FRAMES = 2  # evens out frames that take longer, at the cost of their memory
_READER_GRACE_S = 1.0  # a camera is released within a frame, but a silent pipe would be waited on for ever


@dataclass(frozen=True)
class _Arrival:
    frame: DepthFrame
    depth: Array
    n_before: int  # frames that the source gave or lost
    clock_s: float


class Stage(Protocol[Answer]):
    """Works out an answer for each frame. It gets a run's frames in order, so it may keep state.

    An answer is a dataclass with the fields `label_ms` and `n_dropped`, which the pipeline fills in.
    """

    resolution_m: float  # the unit of the depth that it is given

    def begin(self, first: DepthFrame) -> None:
        """Forget any earlier run, and warm up for frames like this one. The run's clock starts afterwards."""

    def __call__(self, frame: DepthFrame, depth: Array) -> Answer:
        """`frame.n_missed` counts every frame since the last call that was lost or dropped."""


class StagePipeline(Generic[Answer]):
    """Gives a source's frames to a stage, and hands each answer to the outputs, in order.

    A live source is always taken from its newest frame, and the others are counted as dropped. Any other
    source loses none.
    """

    def __init__(self, stage: Stage[Answer], source: FrameSource) -> None:
        self.source = source
        self._stage = stage
        self.summary = Summary()  # also after a run that failed or was interrupted

    def run(self, *outputs: Callable[[Answer], object], frames: int | None = None) -> Summary:
        """Label frames until the source ends or `frames` are done, and return the run's counts and times.

        If the source fails or Ctrl-C is pressed, the frames already labelled still reach every output.
        """
        limit = None if frames is None else checks.whole_number("frames", frames, 1, 2**62)
        capacity = 1 if self.source.is_live else _QUEUED_FRAMES
        inbox: Channel[_Arrival] = Channel(capacity, drops=self.source.is_live)
        outbox: Channel[tuple[Any, float]] = Channel(capacity)
        self.summary = Summary()
        reader = _Worker(lambda: self._read(inbox), [inbox])
        writer = _Worker(lambda: self._write(outbox, outputs), [inbox, outbox])
        try:
            self._label(inbox, outbox, limit)
        finally:
            inbox.close()
            outbox.close()
            writer.join()
            reader.join(_READER_GRACE_S)
        if writer.error:
            raise writer.error
        if reader.error and self.summary.n_frames != limit:
            raise reader.error
        if not self.summary.n_frames:
            raise InputError(f"{self.source.origin} gave no frames")
        return self.summary

    def _read(self, inbox: Channel[_Arrival]) -> None:
        n_before = 0
        with closing(self.source.read()) as frames:
            for frame in frames:
                clock_s = time.perf_counter()
                n_before = n_before + frame.n_missed
                depth = frame.depth(self._stage.resolution_m)
                if not inbox.put(_Arrival(frame, depth, n_before, clock_s)):
                    return
                n_before += 1

    def _label(self, inbox: Channel[_Arrival], outbox: Channel[tuple[Any, float]], limit: int | None) -> None:
        if first := inbox.peek():
            self._stage.begin(first.frame)
        self._started_s = time.perf_counter()
        n_dropped = 0
        for n_labelled, arrival in enumerate(islice(inbox, limit)):
            began_s = time.perf_counter()
            n_missed = arrival.n_before - n_labelled - n_dropped
            n_dropped += n_missed
            answer: Any = self._stage(replace(arrival.frame, n_missed=n_missed), arrival.depth)
            label_ms = 1000 * (time.perf_counter() - began_s)
            answer = replace(answer, label_ms=label_ms, n_dropped=n_dropped)
            if not outbox.put((answer, max(arrival.clock_s, self._started_s))):
                return
            if self.source.is_live:  # a frame that is taken now would grow old behind a slow output
                outbox.wait_for_room()

    def _write(self, outbox: Channel[tuple[Any, float]], outputs: Sequence[Callable[[Any], object]]) -> None:
        summary = self.summary
        for answer, read_s in outbox:
            for output in outputs:
                output(answer)
            now_s = time.perf_counter()
            summary.labelling.add(answer.label_ms)
            summary.latency.add(1000 * (now_s - read_s))
            summary.n_frames = summary.n_frames + 1
            summary.n_dropped = answer.n_dropped
            summary.seconds = now_s - self._started_s


class Pipeline(StagePipeline[LabelledFrame]):
    """Labels a source's frames with a model, and hands each to the outputs, in order.

    `confidence` and `joints` add those to each frame, and `options` are those of `Model.labeller`.
    """

    def __init__(
        self,
        model: Model,
        source: FrameSource,
        *,
        confidence: bool = False,
        joints: bool = False,
        **options: Any,
    ) -> None:
        source = source.using(model.profile.families)
        super().__init__(FrameLabeller(model, confidence, joints, **options), source)


class _Worker(threading.Thread):
    """Runs `work` at once, keeps what it raises, and then closes the channels so that no one waits on it."""

    def __init__(self, work: Callable[[], None], channels: Sequence[Channel[Any]]) -> None:
        super().__init__(daemon=True)
        self._work = work
        self._channels = channels
        self.error: BaseException | None = None
        self.start()

    def run(self) -> None:
        try:
            self._work()
        except BaseException as error:
            self.error = error
        finally:
            for channel in self._channels:
                channel.close()
