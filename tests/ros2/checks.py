"""gpuforest among other ROS 2 nodes. `test_live.py` makes the files, and runs this under scripts/with-ros."""

import array
import io
import json
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
from contextlib import closing, contextmanager
from importlib import import_module
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from geometry_msgs.msg import PoseStamped
from PIL import Image as Picture
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, PointCloud2
from shape_msgs.msg import Plane
from visualization_msgs.msg import Marker, MarkerArray

import gpuforest as gf
from gpuforest.body.parts import JOINT_NAMES
from gpuforest.data.depth.units import depth_in
from tests.labelling.tabletops import FOCAL_PX, SHAPE
from tests.ros2.robot import FRAME_ID, Robot, camera_info, image, pixels_of, stamp_ns, tick_of, wait_until

FILES = Path(os.environ["GPUFOREST_ROS_FILES"])
DEPTH = "/camera/depth/image_rect_raw"
SOURCE = f"ros2:{DEPTH}"
SMALL = np.full((24, 32), 1000, np.uint16)
NUMPY = "--device", "numpy"  # so that this environment compiles nothing


@pytest.fixture
def robot():
    assert [name for _, name in socket.if_nameindex() if is_up(name)] == ["lo"], "run with scripts/with-ros"
    with closing(Robot()) as robot:
        yield robot


def is_up(interface):
    return bool(subprocess.check_output(["ip", "link", "show", "dev", interface, "up"]))


@pytest.fixture
def label(command):
    return lambda model, *flags: command("label", FILES / f"{model}.gpuforest", *flags, *NUMPY)


@contextmanager
def running(*arguments):
    with subprocess.Popen(
        [sys.executable, *arguments],
        cwd=FILES,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def interrupt(process):
    process.send_signal(signal.SIGINT)
    out, err = process.communicate(timeout=60)
    assert (process.returncode, "Traceback" in err) == (130, False), err
    return out


def first_frames(source, n_frames, families=("depth",), **options):
    with closing(gf.open_source(source, **options).using(families).read()) as frames:
        return list(islice(frames, n_frames))


def manual_block(start):
    manual = (Path(__file__).parents[2] / "docs/robots.md").read_text()
    return next(block for block in re.split(r"```\w*\n|\n    (?=gpuforest)", manual) if start in block)


def xyz(point):
    return [point.x, point.y, point.z]


def test_the_manuals_command_and_listener(robot):
    table = np.load(FILES / "table.npz")
    depth = table["depth"]
    robot.camera(depth, FOCAL_PX, centre_px=(150, 125))
    kinds = dict.fromkeys(("labels", "object_mask", "overlay"), Image)
    kinds |= {"objects": MarkerArray, "points": PointCloud2}
    heard = {name: robot.listen(f"/gpuforest/{name}", kind) for name, kind in kinds.items()}
    line = manual_block(f"label table.gpuforest {SOURCE}").splitlines()[0]
    with (
        running("-m", *shlex.split(line), *NUMPY) as node,
        running("-uc", manual_block("rclpy.spin")) as listener,
    ):
        wait_until(lambda: all(heard.values()) or node.poll() is not None)
        assert node.poll() is None, node.stderr.read()
        printed = listener.stdout.readline()
        assert "dropped" in interrupt(node)

    first = {name: messages[0] for name, messages in heard.items()}
    clearing, *markers = first["objects"].markers
    for message in (*markers, *(first[name] for name in kinds if name != "objects")):
        assert message.header.frame_id == FRAME_ID
        assert 0 < tick_of(stamp_ns(message)) <= robot.tick
    assert np.array_equal(pixels_of(first["labels"]), table["labels"])
    assert pixels_of(first["overlay"]).shape[1:] == (SHAPE[1], 3)

    model = gf.load(FILES / "table.gpuforest", "numpy")
    objects = model.labeller(SHAPE, FOCAL_PX, centre=(150, 125), warm_up=()).objects(depth, "object")
    assert np.array_equal(pixels_of(first["object_mask"]), objects.numbers)
    assert (clearing.action, len(objects)) == (Marker.DELETEALL, 3)
    for found, cube, name in zip(objects, markers[::2], markers[1::2], strict=True):
        assert (cube.id, cube.type, name.text) == (found.number, Marker.CUBE, "object")
        pose = [
            *xyz(cube.pose.position),
            *xyz(cube.scale),
            *xyz(cube.pose.orientation),
            cube.pose.orientation.w,
        ]
        assert pose == pytest.approx([*found.box.centre_m, *found.box.size_m, *found.box.quaternion])
    assert printed.startswith("object 1 is at {:.3f}, {:.3f}, {:.3f}".format(*objects[0].box.centre_m))

    cloud = first["points"]
    words = np.frombuffer(cloud.data, "<u4").reshape(cloud.width, cloud.point_step // 4)
    fields = {field.name: words[:, field.offset // 4] for field in cloud.fields}
    assert np.allclose(
        fields["x"].view("<f4"), ((np.arange(SHAPE[1]) - 150) * depth / FOCAL_PX / 1000).ravel()
    )
    assert np.array_equal(fields["label"], table["labels"].ravel())
    assert np.array_equal(fields["object"], objects.numbers.ravel())
    assert {f"#{rgb:06x}" for rgb in np.unique(fields["rgb"])} == {member.colour for member in model.classes}


def test_the_skeleton_of_a_model_of_body_parts_is_published(robot):
    frame = gf.open_dataset(FILES / "body").frame(0)
    robot.camera(frame.depth, frame.camera.fx)
    heard = robot.listen("/left/skeletons", MarkerArray)
    with running(
        "-m", "gpuforest", "label", "body.gpuforest", SOURCE, "--publish-as", "left", *NUMPY
    ) as node:
        wait_until(lambda: heard or node.poll() is not None)
        interrupt(node)
    pose = gf.PoseEstimator(gf.load(FILES / "body.gpuforest", "numpy"))
    positions_m = dict(zip(pose.names, pose.predict(frame.depth, frame.camera.fx)[0], strict=True))
    _, bones, *balls = heard[0].markers
    assert (bones.type, len(bones.points) > 10, len(balls) > 5) == (Marker.LINE_LIST, True, True)
    for ball in balls:
        assert xyz(ball.pose.position) == pytest.approx(positions_m[ball.ns], abs=1e-4)


def test_track_publishes_the_people_that_the_tracker_finds(robot):
    frame = gf.open_dataset(FILES / "body").frame(0)
    focal_px = frame.camera.fx
    robot.camera(frame.depth, focal_px)
    skeletons = robot.listen("/gpuforest/skeletons", MarkerArray)
    masks = robot.listen("/gpuforest/people", Image)
    with running("-m", "gpuforest", "track", SOURCE, "--publish", "--still", *NUMPY) as node:
        wait_until(lambda: (skeletons and masks) or node.poll() is not None)
        interrupt(node)
    (person,) = gf.PeopleTracker(frame.depth.shape, focal_px, still=True, device="numpy")(frame.depth)
    assert np.array_equal(pixels_of(masks[0]) > 0, person.mask)
    _, bones, *balls = skeletons[0].markers
    assert (bones.header.frame_id, len(balls) > 5) == (FRAME_ID, True)
    assert 0 < tick_of(stamp_ns(bones)) <= robot.tick
    for ball in balls:
        assert xyz(ball.pose.position) == pytest.approx(person.joints_m[JOINT_NAMES.index(ball.ns)], abs=1e-4)


def test_track_publishes_the_floor_and_says_when_there_is_none(robot):
    rows = np.indices((120, 160))[0] - 60
    floor_mm = np.where(rows > 20, 1200 * 140 / np.maximum(rows, 1), 0).astype(np.uint16)
    views = [floor_mm]
    robot.camera(lambda tick: image(views[-1]), 140)
    planes = robot.listen("/gpuforest/floor", Plane)
    poses = robot.listen("/gpuforest/floor_pose", PoseStamped)
    with running("-m", "gpuforest", "track", SOURCE, "--publish", "--floor", *NUMPY) as node:
        wait_until(lambda: (planes and poses) or node.poll() is not None)
        views.append(np.full_like(floor_mm, 3000))
        wait_until(lambda: not any(planes[-1].coef) or node.poll() is not None)
        interrupt(node)
    assert list(planes[0].coef) == pytest.approx([0, -1, 0, 1.2], abs=0.02)
    assert list(planes[-1].coef) == [0, 0, 0, 0]
    assert xyz(poses[0].pose.position) == pytest.approx([0, 1.2, 0], abs=0.02)
    assert (poses[0].header.frame_id, abs(poses[0].pose.orientation.z)) == (
        FRAME_ID,
        pytest.approx(1, abs=1e-3),
    )


def test_a_slow_reader_gets_the_newest_frame_and_counts_the_rest(robot):
    robot.camera(lambda tick: image(SMALL + np.uint16(tick)), 30)
    with closing(gf.open_source(SOURCE).read()) as frames:
        first = next(frames)
        robot.last_tick = robot.tick + 12
        wait_until(lambda: robot.tick == robot.last_tick)
        second = next(frames)
    ticks = [tick_of(frame.header.stamp_ns) for frame in (first, second)]
    assert ticks[1] >= robot.last_tick - 1  # the last may be on its way
    assert (second.depth[0, 0], second.n_missed) == (1000 + ticks[1], ticks[1] - ticks[0] - 1)


def test_frames_that_never_arrive_bring_a_warning(robot):
    robot.camera(SMALL, 30)
    with closing(gf.open_source(SOURCE).read()) as frames:
        next(frames)
        robot.pause_s = 0.002  # so that the queue of the sensor QoS overflows
        robot.last_tick = robot.tick + 120
        wait_until(lambda: robot.tick == robot.last_tick)
        with pytest.warns(gf.InputWarning, match="FASTDDS_BUILTIN_TRANSPORTS"):
            next(frames)


def test_metres_and_compressed_depth_read_as_millimetres_do(robot):
    depth = SMALL + np.arange(32, dtype=np.uint16)
    png = io.BytesIO()
    Picture.fromarray(depth).save(png, "PNG")
    packed = array.array("B", bytes(12) + png.getvalue())
    robot.send("/a/depth", image(depth / np.float32(1000), "32FC1"))
    robot.send("/a/depth/compressedDepth", CompressedImage(format="16UC1; compressedDepth png", data=packed))
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    robot.node.create_publisher(CameraInfo, "/a/camera_info", latched).publish(camera_info(depth.shape, 31))
    for source in "ros2:a/depth", "ros2:/a/depth/compressedDepth":
        (frame,) = first_frames(source, 1)
        assert (np.array_equal(depth_in(frame), depth), frame.camera.fx) == (True, 31)


def red_or_blue(tick):
    """In BGR. Odd ticks are blue, which is class 1."""
    return image(np.full((24, 32, 3), (200, 0, 0) if tick % 2 else (0, 0, 200), np.uint8), "bgr8")


def test_each_frame_gets_the_colour_of_its_own_moment_though_that_comes_late(robot, label):
    robot.camera(SMALL, 30)
    robot.send("/camera/color/image_raw", red_or_blue, late_ticks=3)
    robot.send("/camera/a_wrist/image_raw", red_or_blue(0), frame_id="wrist")
    for model, source in ("both", SOURCE), ("colour", "ros2:/camera/color/image_raw"):
        outcome = label(model, source, "--json", "--frames", 6)
        assert outcome.code == 0, outcome.err
        for line in map(json.loads, outcome.out.splitlines()[:-1]):
            is_blue = round((line["time_s"] - 1.7e9) * 30) % 2
            assert line["classes"][is_blue]["pixels"] == SMALL.size


def test_colour_that_is_not_aligned_is_refused(robot, label):
    robot.camera(SMALL, 30)
    robot.send("/camera/color/image_raw", image(np.zeros((20, 40, 3), np.uint8), "rgb8"))
    outcome = label("both", SOURCE, "--json", "--timeout", 5, "--frames", 1)
    outcome.assert_refused("aligned", "image_raw is 40×20")


def test_a_topic_that_will_not_do_gets_a_message_that_says_why(robot, label):
    robot.node.create_publisher(Image, "/silent/depth", 1)
    robot.send("/points", PointCloud2())
    robot.send("/colour/image", red_or_blue)
    robot.send("/bare/depth", image(SMALL))
    problems = {
        "/silent/depth": ["sent nothing on /silent/depth for 5 s", "--timeout"],
        "/missing": ["no publisher of /missing", "/bare/depth: sensor_msgs/msg/Image"],
        "/points": ["sensor_msgs/msg/PointCloud2 on /points"],
        "/colour/image": ["bgr8", "16UC1"],
        "/bare/depth": ["/bare/camera_info is missing", "--focal"],
        "": ["needs a topic"],
    }
    for topic, words in problems.items():
        label("table", f"ros2:{topic}", "--json", "--timeout", 5).assert_refused(*words)
    assert first_frames("ros2:/bare/depth", 1, focal=28)[0].camera.fx == 28


def test_a_camera_that_stops_is_reported(robot):
    robot.camera(SMALL, 30)
    with closing(gf.open_source(SOURCE, timeout=5).read()) as frames:
        next(frames)
        robot.last_tick = 0
        with pytest.raises(gf.InputError, match="sent nothing"):
            list(frames)


def test_ctrl_c_ends_a_wait_for_a_silent_topic(robot):
    silent = robot.node.create_publisher(Image, DEPTH, 1)
    with running(
        "-m", "gpuforest", "label", "table.gpuforest", SOURCE, "--json", "--timeout", "inf", *NUMPY
    ) as node:
        wait_until(silent.get_subscription_count)
        interrupt(node)


def test_every_module_loads_on_this_python():
    """Which is 3.10, the oldest that is supported, if the machine has it. Painting needs 3.11."""
    root = Path(gf.__file__).parent
    for path in sorted({*root.rglob("[!_]*.py")} - {*root.glob("paint/*")}):
        name = ".".join(path.relative_to(root.parent).with_suffix("").parts)
        assert import_module(name).__file__ == str(path)


def test_a_bad_node_name_is_refused(robot, label):
    label("body", FILES / "body", "--publish-as", "two words").assert_refused("'two words'")
