import gzip
import struct
import sys
import zlib

import numpy as np
import pytest
from PIL import Image

import gpuforest as gf
from gpuforest.data.depth.units import depth_in
from gpuforest.data.shapes import draw_shapes
from gpuforest.streams.sources import open_source
from tests.streams.bags import KINDS, recording
from tests.streams.results import labels_in

DEPTH = draw_shapes(3, seed=5)[0]
FOCAL_PX = 110.0  # not the one that would be assumed
TOPIC = "/camera/depth/image_raw"
FORMS = {
    "16UC1": lambda bag, d: bag.image(TOPIC, d),
    "mono16, big-endian, padded": lambda bag, d: bag.image(TOPIC, d.astype(">u2"), "mono16", padding=5),
    "32FC1, padded": lambda bag, d: bag.image(TOPIC, np.where(d, d / 1000, np.nan).astype("f4"), "32FC1", 8),
    "compressedDepth": lambda bag, d: bag.compressed(f"{TOPIC}/compressedDepth", d),
    "compressed": lambda bag, d: bag.compressed(f"{TOPIC}/compressed", d, "16UC1; png compressed"),
}
TRANSPORTS = {
    "rvl": lambda bag, d: bag.rvl(f"{TOPIC}/compressedDepth", d),
    "tiff": lambda bag, d: bag.tiff(f"{TOPIC}/compressed", d),
    "zstd that is zlib": lambda bag, d: bag.zstd(f"{TOPIC}/zstd", d, zlib.compress),
    "zstd that is gzip": lambda bag, d: bag.zstd(f"{TOPIC}/zstd", d, gzip.compress),
    "zstd": lambda bag, d: bag.zstd(f"{TOPIC}/zstd", d, pytest.importorskip(ZSTD).compress),
}
ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"


@pytest.fixture
def label(command, forest_file, tmp_path):
    return lambda source, *options, to="out": command(
        "label", forest_file, source, "-o", tmp_path / to, *options
    )


@pytest.fixture
def as_png(label, tmp_path):
    """The labels of frames that are saved as PNG."""

    def as_png(frames, *options):
        (tmp_path / "png").mkdir()
        for i, frame in enumerate(frames):
            Image.fromarray(frame).save(tmp_path / f"png/{i}.png")
        assert label(tmp_path / "png", *options, to="png-out").code == 0
        labels = labels_in(tmp_path / "png-out")
        assert len(labels) == len(frames)
        return labels

    return as_png


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", KINDS)
def test_a_recording_gives_the_labels_of_its_frames_as_png(kind, form, label, as_png, forest, tmp_path):
    with recording(tmp_path, kind) as bag:
        bag.camera("/camera/color/camera_info", 50.0)
        for frame in DEPTH:
            bag.image("/camera/color/image_raw", np.zeros((6, 8, 3), np.uint8), "rgb8")
            FORMS[form](bag, frame)
            bag.camera("/camera/depth/camera_info", FOCAL_PX)
    assert label(bag.path).code == 0
    assert (tmp_path / "out/take_000002_label.png").exists()
    assert np.array_equal(labels_in(tmp_path / "out"), as_png(DEPTH, "--focal", FOCAL_PX))
    assert not np.array_equal(labels_in(tmp_path / "out"), forest.predict(DEPTH))


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_other_transports_beside_infrared(transport, tmp_path):
    with recording(tmp_path) as bag:
        bag.camera("/camera/depth/camera_info", FOCAL_PX)
        for frame in DEPTH:
            TRANSPORTS[transport](bag, frame)
            bag.image("/camera/ir/image_raw", frame // 3, "mono16")
    frames = list(open_source(bag.path))
    assert np.array_equal([depth_in(frame) for frame in frames], DEPTH)
    assert frames[0].camera.fx == FOCAL_PX


@pytest.mark.parametrize("kind", ["ros2", "mcap"])
def test_a_folder_whose_metadata_was_never_written(kind, tmp_path):
    for part, frames in {"a": DEPTH[:2], "b": DEPTH[2:]}.items():
        with recording(tmp_path / part, kind) as bag:
            bag.time_ns = (part == "b") * 10**10
            for frame in frames:
                bag.image(TOPIC, frame)
        (file,) = (tmp_path / part / "take").glob("take.*")
        (tmp_path / "cut").mkdir(exist_ok=True)
        file.rename(tmp_path / "cut" / f"{part}{file.suffix}")
    assert np.array_equal([depth_in(frame) for frame in open_source(tmp_path / "cut")], DEPTH)


def test_compressed_floats_hold_inverse_depth(tmp_path):
    with recording(tmp_path) as bag:
        inverse = np.array([[9091, 4041, 0]], np.uint16)
        bag.compressed(TOPIC, inverse, "32FC1; compressedDepth", quantisation=(10100, -1009))
    (frame,) = open_source(bag.path)
    assert (depth_in(frame).tolist(), frame.time_s) == ([[1000, 2000, 0]], 0.5)


@pytest.mark.parametrize(
    ("topic", "info", "options", "focal_px"),
    [
        ("/depth/image_rect_raw", "/depth/camera_info", {}, 95),
        ("/depth/image_raw", "/depth/camera_info", {}, 90),
        ("/depth/image_raw", "/depth/camera_info", {"focal": 70}, 70),
        ("/cam/depth/image_raw", "/cam/color/camera_info", {}, None),
        ("/cam/aligned_depth_to_color/image_raw", "/cam/color/camera_info", {}, 90),
        ("/cam/depth_registered/image_raw", "/cam/rgb/camera_info", {}, 90),
    ],
)
def test_the_camera_is_the_depth_topics_own(topic, info, options, focal_px, tmp_path):
    with recording(tmp_path) as bag:
        bag.image(topic, DEPTH[0])
        bag.camera(info, 90.0, (41, 28), rectified_px=95.0)
    (frame,) = open_source(bag.path, **options)
    assert (frame.camera and (frame.camera.fx, (frame.camera.cx, frame.camera.cy))) == (
        focal_px and (focal_px, (41, 28))
    )


@pytest.mark.parametrize(("frame_id", "tail"), [("0", b""), ("1", struct.pack("<f", 0.0001))])
def test_realsenses_ros1_layout_with_its_own_unit(frame_id, tail, tmp_path):
    sensor = "/device_0/sensor_0"
    with recording(tmp_path, "ros1") as bag:
        bag.write(f"{sensor}/option/Depth Units/value", "std_msgs/msg/Float32", data=0.0001)
        bag.camera(f"{sensor}/Depth_0/info/camera_info", FOCAL_PX)
        bag.image(f"{sensor}/Depth_0/image/data", DEPTH[0] * 10, "mono16", frame_id=frame_id, tail=tail)
    (frame,) = open_source(bag.path)
    assert (frame.depth_unit, frame.camera.fx) == (0.0001, FOCAL_PX)
    assert np.array_equal(depth_in(frame), DEPTH[0])


def test_a_bag_with_no_depth_lists_what_it_holds(label, tmp_path):
    with recording(tmp_path) as bag:
        bag.image("/color", np.zeros((6, 8, 3), np.uint8), "rgb8")
        bag.write("/chatter", "std_msgs/msg/String", data="hello")
    label(bag.path).assert_refused("no depth topic", "/color", "rgb8", "/chatter", "std_msgs/msg/String")


def test_a_bag_with_several_lists_them_and_takes_a_choice(label, forest, tmp_path):
    with recording(tmp_path, "ros1") as bag:
        bag.image("/left/depth", DEPTH[0])
        bag.image("/right/depth", DEPTH[1])
    label(bag.path).assert_refused("2 depth topics", "--topic", "/left/depth", "/right/depth")
    label(bag.path, "--topic", "/middle").assert_refused("/middle", "/left/depth")
    assert label(bag.path, "--topic", "right/depth").code == 0
    assert np.array_equal(labels_in(tmp_path / "out"), forest.predict(DEPTH[1:2]))


@pytest.mark.parametrize(
    ("write", "spoil", "words"),
    [
        (
            "image",
            lambda bag: bag.image(TOPIC, DEPTH[2, :30].copy()),
            "is 80×30, but the frames before it are 80×60",
        ),
        ("image", lambda bag: bag.image(TOPIC, DEPTH[2], cut=10), "is damaged"),
        ("image", lambda bag: bag.image(TOPIC, DEPTH[2], tail=bytes(50)), "is damaged"),
        ("compressed", lambda bag: bag.compressed(TOPIC, DEPTH[2], cut=300), "is damaged"),
        ("compressed", lambda bag: bag.compressed(TOPIC, DEPTH[2], "16UC1; jpeg compressed"), "raw topic"),
        ("rvl", lambda bag: bag.rvl(TOPIC, DEPTH[2], cut=300), "RVL runs"),
        ("rvl", lambda bag: bag.rvl(TOPIC, DEPTH[2], size=(7, 3)), "RVL runs"),
    ],
)
def test_a_bad_frame_is_named_and_the_labels_before_it_stay(write, spoil, words, label, forest, tmp_path):
    with recording(tmp_path) as bag:
        for frame in DEPTH[:2]:
            getattr(bag, write)(TOPIC, frame)
        spoil(bag)
        getattr(bag, write)(TOPIC, DEPTH[2])
    label(bag.path).assert_refused(f"frame 2 of {TOPIC}", words)
    assert np.array_equal(labels_in(tmp_path / "out"), forest.predict(DEPTH[:2]))
    assert label(bag.path, "--frames", 2).code == 0


@pytest.mark.parametrize("kind", KINDS)
def test_a_truncated_recording(kind, label, tmp_path):
    with recording(tmp_path, kind) as bag:
        for frame in DEPTH:
            bag.image(TOPIC, frame)
    file = bag.path / "take.db3" if kind == "ros2" else bag.path
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    label(bag.path).assert_refused("take", "is damaged")


def test_a_missing_extra_gives_the_install_command(label, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "rosbags.highlevel", None)
    (tmp_path / "a.bag").touch()
    label(tmp_path / "a.bag").assert_refused('pip install "gpuforest[ros]"')


def test_the_real_realsense_bag(real_data, label, as_png, tmp_path):
    path = real_data / "formats/realsense-bag/single_depth_color_640x480.bag"
    frames = list(open_source(path))
    depth = [depth_in(frame) for frame in frames]
    assert [((d > 0).sum(), np.median(d[d > 0])) for d in depth] == [(286_520, 1471), (286_603, 1478)]
    assert round(frames[0].camera.fx, 2) == 390.43
    assert label(path).code == 0
    assert np.array_equal(labels_in(tmp_path / "out"), as_png(depth, "--focal", frames[0].camera.fx))


@pytest.mark.parametrize("kind", ["mcap", "ros2"])
@pytest.mark.parametrize("mode", ["FILE", "MESSAGE"])
def test_a_compressed_bag_with_no_metadata_and_macos_files(kind, mode, tmp_path):
    depth = np.full((60, 80), 1500, np.uint16)
    with recording(tmp_path, kind, mode) as bag:
        bag.image("/depth/image", depth)
    folder = tmp_path / "take"
    (folder / "metadata.yaml").unlink()
    (file,) = folder.iterdir()
    assert (file.suffix == ".zstd") == (mode == "FILE")
    (folder / f"._{file.name}").write_bytes(b"\0\5\x16\7")
    (folder / "__MACOSX").mkdir()
    for source in (folder, file):
        (frame,) = gf.open_source(source)
        assert (frame.name, np.array_equal(frame.depth, depth)) == ("take_000000", True)


def test_a_bag_of_infrared_says_how_to_use_it(command, tmp_path):
    image = np.arange(4800, dtype=np.uint16).reshape(60, 80)
    with recording(tmp_path) as bag:
        bag.image("/ir/image_raw", image, "mono16")
    command("inspect", bag.path).assert_refused("/ir/image_raw is infrared", "--features infrared", "--topic")
    assert np.array_equal(next(iter(gf.open_source(bag.path))).infrared[..., 0], image)
    assert np.array_equal(next(iter(gf.open_source(bag.path, topic="/ir/image_raw"))).depth, image)
