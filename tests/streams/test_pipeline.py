import gc
import sys
import threading

import numpy as np
import pytest

import gpuforest as gf
from gpuforest.core.camera import Camera
from gpuforest.core.errors import InputError
from gpuforest.data.shapes import draw_shapes
from gpuforest.streams.pipeline import Pipeline
from gpuforest.streams.sources.base import FrameSource
from gpuforest.streams.timing import Durations

DEPTH = draw_shapes(4, seed=5)[0]
LONG_S = 30  # only a test that is failing waits this long


def frame(i, **more):
    return gf.Frame(DEPTH[i % 4].copy(), name=str(i), **more)


def source_of(n_frames):
    return map(frame, range(n_frames))


def test_a_recording_loses_nothing_to_a_slow_sink(forest):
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

    summary = Pipeline(forest, read(), live=True).run(stall)
    assert (seen[0], seen[-1]) == ("0", "49")
    assert len(seen) <= 3
    assert summary.n_frames + summary.n_dropped == 60


def test_reading_and_labelling_go_on_while_a_frame_is_written(forest):
    """Five frames cannot have been read unless some have left the reader's queue for the labeller."""
    far_ahead, overlapped = threading.Event(), []

    def read():
        yield from map(frame, range(5))
        far_ahead.set()

    Pipeline(forest, read()).run(lambda _: overlapped.append(far_ahead.wait(LONG_S)))
    assert overlapped == [True] * 5


def test_a_sink_that_fails_stops_and_releases_an_endless_source(forest):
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
        Pipeline(forest, FrameSource("test", lambda _: read())).run(fail)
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
        gf.Frame(DEPTH[i % 4, :8, :8].copy(), name=str(i), camera=Camera(8, 8, 80)) for i in range(10_000)
    )
    Pipeline(forest, frames, trees=1, levels=2).run(note)
    # The tables of durations fill up a little. Any object kept for each frame would add 9,000.
    assert blocks["9999"] - blocks["1000"] < 4500


def test_percentiles():
    durations = Durations()
    for milliseconds in range(200, 0, -1):
        durations.add(milliseconds + 0.0001)
    assert durations.to_dict() == {"p50": 100, "p99": 198}


def test_a_callers_frames_are_numbered_and_may_each_have_their_own_size_unit_and_camera(forest):
    frames = [
        gf.Frame(DEPTH[0] / 1000),
        gf.Frame(DEPTH[1] * 4, depth_unit="0.25mm", camera=Camera(80, 60, 150)),
        gf.Frame(DEPTH[2, :40], camera=Camera(80, 40, 60, 70, distortion=[0.1])),
    ]
    seen = []
    Pipeline(forest, frames).run(seen.append)
    assert [result.name for result in seen] == ["000000", "000001", "000002"]
    for result, given, depth in zip(seen, frames, [*DEPTH[:2], DEPTH[2, :40]], strict=True):
        assert np.array_equal(result.labels, forest.predict(given))
        assert np.array_equal(result.frame.depth, depth)
        assert (result.confidence, result.objects, result.people) == (None, None, None)
        rows, columns = np.nonzero(result.labels == 1)
        points_m = result.camera.points(columns, rows, depth[rows, columns] / 1000)
        # Undistorting takes the nearest pixel, and one is 2 cm wide here.
        centre_m = pytest.approx(points_m.mean(axis=0), abs=0.02 if result.camera.distortion else 1e-9)
        assert result.regions[1] == ("1", len(rows), centre_m)


def test_a_labellers_camera_and_unit_serve_frames_that_have_none(forest):
    hidden = np.ma.masked_array(DEPTH[0] * 4, np.indices((60, 80))[1] < 20)
    seen = []
    Pipeline(forest, [gf.Frame(hidden)], focal=150, depth_unit="0.25mm").run(seen.append)
    assert np.array_equal(seen[0].labels, forest.predict(hidden.filled(0) // 4, 150))
    assert seen[0].camera == Camera(80, 60, 150)


def test_what_is_not_a_frame_or_a_model_is_named(forest):
    with pytest.raises(InputError, match=r"gave a ndarray; give each as gf\.Frame"):
        Pipeline(forest, DEPTH).run()
    with pytest.raises(InputError, match="one frame at a time"):
        Pipeline(forest, [gf.Frame(DEPTH)]).run()
    with pytest.raises(InputError, match=r"take\.bag.*open_source"):
        Pipeline(forest, "take.bag")
    with pytest.raises(InputError, match="`model` is a str"):
        Pipeline("my.gpuforest", [])


def test_each_frame_says_how_many_were_lost_before_it_in_every_run(forest):
    pipeline = Pipeline(forest, [frame(i, n_missed=i) for i in range(4)])
    for _ in range(2):
        seen = []
        pipeline.run(seen.append)
        assert [(each.frame.n_missed, each.n_dropped) for each in seen] == [(0, 0), (1, 1), (2, 3), (3, 6)]


def test_a_tracker_gives_the_people_that_it_gives_when_called():
    simulator = gf.Simulator(gf.SimulatorSettings(1, scene="walk"))
    simulated = [simulator.frame(index) for index in range(3)]
    frames = [gf.Frame(each.depth_mm / 1000, time_s=index / 30) for index, each in enumerate(simulated)]
    tracker = gf.PeopleTracker(focal=simulated[0].focal_px)
    expected = [tracker(each) for each in frames]
    seen = []
    Pipeline(tracker, frames).run(seen.append)
    for result, people in zip(seen, expected, strict=True):
        assert (result.labels, result.regions, result.camera.fx) == (None, [], simulated[0].focal_px)
        assert [person.id for person in result.people] == [1, 2]
        for found, person in zip(result.people, people, strict=True):
            assert np.array_equal(found.joints_m, person.joints_m, equal_nan=True)
            assert np.array_equal(result.person_ids == person.id, person.mask)
    with pytest.raises(InputError, match="`stride` does not apply"):
        Pipeline(tracker, frames, stride=2)
