import gc
import sys
import threading
from dataclasses import dataclass

import numpy as np
import pytest

from gpuforest.core.camera import Camera
from gpuforest.core.errors import InputError
from gpuforest.data.shapes import draw_shapes
from gpuforest.streams.frames import DepthFrame, FrameSource
from gpuforest.streams.pipeline import Pipeline, StagePipeline
from gpuforest.streams.timing import Durations

DEPTH = draw_shapes(4, seed=5)[0]
LONG_S = 30  # only a test that is failing waits this long


def frame(i, **more):
    return DepthFrame(str(i), f"frame {i}", DEPTH[i % 4].copy(), **more)


def source_of(n_frames):
    return FrameSource("test", lambda: (frame(i) for i in range(n_frames)))


def test_a_recording_loses_nothing_to_a_slow_output(forest):
    seen = []
    summary = Pipeline(forest, source_of(20)).run(lambda _: threading.Event().wait(0.003), seen.append)
    assert [answer.name for answer in seen] == [str(i) for i in range(20)]
    assert np.array_equal([answer.labels for answer in seen], forest.predict(DEPTH[np.arange(20) % 4]))
    assert (summary.n_frames, summary.n_dropped) == (20, 0)
    assert summary.latency.percentile(50) >= summary.labelling.percentile(50) > 0


def test_a_live_source_gives_its_newest_frame_and_counts_the_rest(forest):
    writing, all_sent, seen = threading.Event(), threading.Event(), []

    def read():
        yield frame(0)
        assert writing.wait(LONG_S)
        yield from map(frame, range(1, 49))
        yield frame(49, n_missed=10)
        all_sent.set()

    def stall(answer):
        seen.append(answer.name)
        writing.set()
        assert all_sent.wait(LONG_S)

    summary = Pipeline(forest, FrameSource("test", read, is_live=True)).run(stall)
    assert (seen[0], seen[-1]) == ("0", "49")
    assert len(seen) <= 3
    assert summary.n_frames + summary.n_dropped == 60


def test_reading_and_labelling_go_on_while_a_frame_is_written(forest):
    """Five frames cannot have been read unless some have left the reader's queue for the labeller."""
    far_ahead, overlapped = threading.Event(), []

    def read():
        yield from map(frame, range(5))
        far_ahead.set()

    Pipeline(forest, FrameSource("test", read)).run(lambda _: overlapped.append(far_ahead.wait(LONG_S)))
    assert overlapped == [True] * 5


def test_an_output_that_fails_stops_and_releases_an_endless_source(forest):
    released = threading.Event()

    def read():
        try:
            while True:
                yield frame(0)
        finally:
            released.set()

    def fail(_):
        raise OSError("the disk is full")

    with pytest.raises(OSError, match="disk is full"):
        Pipeline(forest, FrameSource("test", read)).run(fail)
    assert released.wait(LONG_S)


def test_a_source_with_no_frames_is_an_error(forest):
    with pytest.raises(InputError, match="gave no frames"):
        Pipeline(forest, source_of(0)).run()


def test_memory_is_flat_over_10_000_frames(forest):
    blocks = {}

    def note(answer):
        if answer.name in ("1000", "9999"):
            gc.collect()
            blocks[answer.name] = sys.getallocatedblocks()

    frames = (
        DepthFrame(str(i), "a frame", DEPTH[i % 4, :8, :8].copy(), camera=Camera(8, 8, 80))
        for i in range(10_000)
    )
    Pipeline(forest, FrameSource("test", lambda: frames), trees=1, levels=2).run(note)
    # The tables of durations fill up a little. Any object kept for each frame would add 9,000.
    assert blocks["9999"] - blocks["1000"] < 4500


def test_percentiles():
    durations = Durations()
    for milliseconds in range(200, 0, -1):
        durations.add(milliseconds + 0.0001)
    assert durations.to_dict() == {"p50": 100, "p99": 198}


@dataclass
class Count:
    value: int
    label_ms: float = 0.0
    n_dropped: int = 0


class FrameCounter:
    resolution_m = 0.001

    def begin(self, first):
        self.count = 0

    def __call__(self, frame, depth):
        self.count += 1 + frame.n_missed
        return Count(self.count)


def test_a_stage_keeps_state_through_a_run_and_is_told_of_lost_frames():
    source = FrameSource("test", lambda: (frame(i, n_missed=i) for i in range(4)))
    pipeline = StagePipeline(FrameCounter(), source)
    for _ in range(2):
        seen = []
        pipeline.run(seen.append)
        assert [(count.value, count.n_dropped) for count in seen] == [(1, 0), (3, 1), (6, 3), (10, 6)]
