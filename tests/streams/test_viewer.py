import os
import sys
from collections import defaultdict

import numpy as np
import pytest

import gpuforest as gf
from tests.disk import full_disk
from tests.streams.bodies import body_files

chunk = pytest.importorskip("rerun.chunk")


def logged(path):
    """What each entity holds in each column, frame by frame."""
    columns = defaultdict(list)
    for part in chunk.RrdReader(path).stream():
        batch = part.to_record_batch()
        for name in (name for name in batch.column_names if ":" in name):
            columns[str(part.entity_path), name] += batch[name].to_pylist()
    return columns


def test_a_saved_recording_holds_depth_labels_points_and_the_skeleton(command, tmp_path, tmp_path_factory):
    model_file, folder = body_files(tmp_path_factory.getbasetemp())
    file = tmp_path / "new/take.rrd"
    assert command("label", model_file, folder, "--view-file", file, "--joints", tmp_path / "j.csv").code == 0
    columns, frame = logged(file), gf.open_dataset(folder).frame(0)
    labels = gf.load(model_file).predict(frame.depth, frame.camera.fx)
    assert bytes(columns["/world/camera/image/depth", "DepthImage:buffer"][0][0]) == frame.depth.tobytes()
    assert bytes(columns["/world/camera/image/labels", "SegmentationImage:buffer"][0][0]) == labels.tobytes()
    y, x = np.nonzero(frame.depth)
    z = frame.depth[y, x] / 1000
    points_m = np.stack([(x - 80) * z / frame.camera.fx, (y - 60) * z / frame.camera.fx, z], axis=1)
    assert np.allclose(columns["/world/points", "Points3D:positions"][0], points_m, atol=1e-5)
    assert [len(bones) > 5 for bones in columns["/world/people/1/bones", "LineStrips3D:strips"]] == [True] * 3


def test_a_recording_cannot_replace_another_kind_of_file(command, forest_file, shapes_folder):
    command("label", forest_file, shapes_folder, "--view-file", forest_file).assert_refused(".rrd")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a screen")
def test_with_no_screen_saving_is_suggested(command, forest_file, shapes_folder, monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    command("label", forest_file, shapes_folder, "--view").assert_refused("--view-file")


def test_the_viewer_is_started_with_no_usage_statistics(command, forest_file, shapes_folder, monkeypatch):
    def spawn(*_, **__):
        raise RuntimeError(f"CI={os.environ['CI']}")

    monkeypatch.setattr("rerun.RecordingStream.spawn", spawn)
    monkeypatch.setenv("DISPLAY", "none")
    monkeypatch.delenv("CI", raising=False)
    command("label", forest_file, shapes_folder, "--view").assert_refused("CI=1")
    assert "CI" not in os.environ


def test_a_recording_that_fills_the_disk_is_an_error(command, forest_file, shapes_folder, tmp_path):
    for room in (100, 50_000):
        file = tmp_path / f"{room}.rrd"
        with full_disk(room):
            done = command("label", forest_file, shapes_folder, "--view-file", file)
        done.assert_refused(f"error: {file}: ")
