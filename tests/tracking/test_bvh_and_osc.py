"""What other programs get: BVH files, read back by bvhio, and OSC, heard on the loopback."""

import json
import socket
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import bvhio
import numpy as np
import pytest
from pythonosc.osc_packet import OscPacket

import gpuforest as gf
from gpuforest.body.simulation.bvh import read_clip
from gpuforest.core.writer import Writer
from gpuforest.streams.sinks.bvh import BvhFiles
from gpuforest.streams.sinks.osc import OscSender


@pytest.fixture
def listener():
    with socket.socket(type=socket.SOCK_DGRAM) as own:
        own.bind(("127.0.0.1", 0))
        own.setblocking(False)
        yield own


def heard_by(listener):
    messages = []
    while True:
        try:
            packet = OscPacket(listener.recv(65536))
        except BlockingIOError:
            return messages
        messages += [
            (each.message.address.removeprefix("/gpuforest/"), each.message.params)
            for each in packet.messages
        ]


@pytest.fixture(scope="module")
def someone(alone, packaged):
    (person,) = gf.PeopleTracker(model=packaged)(gf.Frame(alone.depth_mm, camera=alone.camera))
    return person


def result_of(people, followed, time_s=None):
    return gf.Result(gf.Frame(time_s=time_s), people=people, followed_ids=frozenset(followed))


@pytest.mark.parametrize("flag", ["--floor", "--mirrored"])
def test_bvhio_plays_back_the_trackers_joints(flag, command, walk_folder, tmp_path):
    *frames, _ = map(
        json.loads, command("track", walk_folder, "--json", "--bvh", tmp_path, flag).out.splitlines()
    )
    assert sorted(path.name for path in tmp_path.glob("*.bvh")) == ["1.bvh", "2.bvh"]
    assert bvhio.readAsBvh(str(tmp_path / "2.bvh")).FrameTime == pytest.approx(1 / 30, abs=1e-5)
    root = bvhio.readAsHierarchy(str(tmp_path / "2.bvh"))
    for number, frame in enumerate(frames):
        played = {joint.Name: tuple(joint.PositionWorld) for joint, *_ in root.loadPose(number).layout()}
        for joint in frame["people"][1]["joints"]:
            expected = np.multiply(joint["position_m"], 1 if flag == "--floor" else (-1, -1, 1))
            assert played[joint["name"]] == pytest.approx(expected, abs=1e-3)


def test_a_file_keeps_time_while_someone_is_hidden_and_is_written_when_they_leave(someone, tmp_path):
    sink = BvhFiles(tmp_path, Writer())
    for step in (0, 1, 2, 6):
        sink(
            result_of(
                [replace(someone, joints_m=np.add(someone.joints_m, (0, 0, step)))], [1], 50 + step / 10
            )
        )
    sink(result_of([], [1], 50.7))
    assert not (tmp_path / "1.bvh").exists()
    sink(result_of([], [], 54))
    assert "Frames: 7\nFrame Time: 0.100000\n" in (tmp_path / "1.bvh").read_text()
    positions_m = read_clip(tmp_path / "1.bvh").positions
    assert positions_m - positions_m[0] == pytest.approx(
        np.broadcast_to(np.arange(7)[:, None, None] * (0, 0, 1), positions_m.shape), abs=1e-3
    )


def test_someone_who_was_measured_anew_plays_back_at_both_sizes(someone, tmp_path):
    smaller = replace(someone, joints_m=0.8 * someone.joints_m, offsets_m=0.8 * someone.offsets_m)
    with Writer() as writer:
        sink = BvhFiles(tmp_path, writer)
        for person in (someone, smaller):
            sink(result_of([person], [1]))
        sink.close()
    root = bvhio.readAsHierarchy(str(tmp_path / "1.bvh"))
    for number, person in enumerate((someone, smaller)):
        played = {joint.Name: tuple(joint.PositionWorld) for joint, *_ in root.loadPose(number).layout()}
        played_m = np.array([played[name] for name in person.joint_names])
        assert played_m == pytest.approx(person.joints_m * (-1, -1, 1), abs=1e-3)


def test_osc_has_what_json_has(command, walk_folder, listener):
    target = f"localhost:{listener.getsockname()[1]}"
    done = command("track", walk_folder, "--json", "--floor", "--osc", target, "--frames", 2)
    frame = json.loads(done.out.splitlines()[1])
    messages = heard_by(listener)
    events = [each for each in messages if each[0] in ("enter", "leave")]
    assert events == [("enter", [1]), ("enter", [2]), ("leave", [1]), ("leave", [2])]
    latest = dict(messages)
    assert latest["floor"] == pytest.approx(frame["floor"]["plane"], abs=1e-4)
    for person in frame["people"]:
        own = f"person/{person['id']}"
        assert latest[f"{own}/velocity"] == pytest.approx(person["velocity_m_per_s"], abs=1e-4)
        assert latest[f"{own}/angle/left_knee"] == pytest.approx([person["angles_deg"]["left_knee"]], abs=0.1)
        for joint in person["joints"]:
            values = [*joint["position_m"], *joint["orientation"], joint["confidence"], joint["inferred"] + 0]
            assert latest[f"{own}/joint/{joint['name']}"] == pytest.approx(values, abs=1e-4)


def test_someone_who_is_only_hidden_does_not_leave(someone, listener):
    sender = OscSender(f"127.0.0.1:{listener.getsockname()[1]}")
    events = []
    for people, followed in (([someone], [1]), ([], [1]), ([someone], [1]), ([], [])):
        sender(result_of(people, followed))
        events.append([address for address, _ in heard_by(listener) if address in ("enter", "leave")])
    sender.close()
    assert events == [["enter"], [], [], ["leave"]]


def test_a_listener_that_never_reads_and_then_goes_holds_nothing_up(someone, listener):
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    sender = OscSender(f"127.0.0.1:{listener.getsockname()[1]}")
    for _ in range(100):
        sender(result_of([someone], [1]))
    assert 0 < sum(address == "frame" for address, _ in heard_by(listener)) < 100
    listener.close()
    for _ in range(3):
        sender(result_of([someone], [1]))
    sender.close()


@pytest.mark.parametrize("target", ["9000", "localhost", "localhost:osc", "127.0.0.1:70000", ":9000"])
def test_a_target_needs_a_host_and_a_port(target, command, walk_folder):
    command("track", walk_folder, "--osc", target).assert_refused("give a host and a port")


def test_still_frames_have_no_motion(command, walk_folder, tmp_path):
    command("track", walk_folder, "--still", "--bvh", tmp_path).assert_refused("--bvh has no motion")


def test_the_manuals_loop_feeds_an_sdks_frames_and_keeps_their_colour(walk_folder, listener, capsys):
    depth = gf.open_dataset(walk_folder).frame(0).depth.repeat(2, 0).repeat(2, 1)
    sdk = SimpleNamespace(frames=lambda: [(depth, np.full((480, 640, 3), (9, 8, 7), np.uint8))])
    page = (Path(__file__).parents[2] / "docs/avatars.md").read_text("utf-8")
    example = page.split("```python")[1].split("```")[0]
    exec(example.replace("9000", str(listener.getsockname()[1])), {"sdk": sdk})
    assert capsys.readouterr().out.count("[9. 8. 7.]") == 2
    assert ("enter", [2]) in heard_by(listener)
