"""Recordings laid out as the Azure Kinect's recorder lays them out, and those that other programs write."""

import io
import json
import struct

import numpy as np
import pytest
from PIL import Image

import gpuforest as gf
from gpuforest.streams.sources import open_source

av = pytest.importorskip("av")
pytestmark = pytest.mark.filterwarnings("error::gpuforest.InputWarning")

SHAPE = 288, 320
DEPTH = [np.full(SHAPE, 1000 + 300 * i, np.uint16) + np.arange(320, dtype=np.uint16) for i in range(3)]
INFRARED = [np.full(SHAPE, 300 + i, np.uint16) for i in range(3)]
LENSES = {
    "Depth": [0.51, 0.52, 0.49, 0.49, 0.55, -0.02, -0.003, 0.89, 0.086, -0.014, 0, 0, -7e-5, 2e-5],
    "PhotoVideo": [0.5, 0.51, 0.48, 0.64, 0.4, -2.6, 1.5, 0.28, -2.42, 1.43, 0, 0, -4e-5, 9e-4],
}
TILT = np.array([[1, 0, 0], [0, np.cos(0.1), np.sin(0.1)], [0, -np.sin(0.1), np.cos(0.1)]])
POSES = {"Depth": (np.eye(3), [0, 0, 0]), "PhotoVideo": (TILT, [-0.032, -0.002, 0.004])}
CALIBRATION = {
    "CalibrationInformation": {
        "Cameras": [
            {
                "Purpose": f"CALIBRATION_CameraPurpose{name}",
                "Intrinsics": {"ModelParameters": LENSES[name]},
                "Rt": {"Rotation": rotation.ravel().tolist(), "Translation": step},
            }
            for name, (rotation, step) in POSES.items()
        ]
    }
}


def element(code, *parts):
    """EBML, whose values are whole numbers, text, or other elements."""
    as_bytes = {int: lambda part: part.to_bytes(8, "big"), str: str.encode, bytes: bytes}
    content = b"".join(as_bytes[type(part)](part) for part in parts)
    return bytes.fromhex(code) + b"\1" + len(content).to_bytes(7, "big") + content


def jpeg(blue):
    """Its red gives the column, and its green the row."""
    rows, columns = np.indices((720, 1280))
    pixels = np.dstack([20 + columns / 6, 20 + rows / 4, np.full(rows.shape, blue)]).astype(np.uint8)
    Image.fromarray(pixels).save(content := io.BytesIO(), "JPEG", quality=98)
    return content.getvalue()


def record(path, titles, calibration=CALIBRATION):
    """The colour begins a frame before the others, as it does in the recorder's files."""
    grey = {"DEPTH": DEPTH, "IR": INFRARED}
    entries, blocks = [], []
    for number, title in enumerate(titles.split(), 1):
        height, width = SHAPE if title in grey else (720, 1280)
        tag, n_bits = (b"b16g", 16) if title in grey else (b"MJPG", 24)
        bitmap = struct.pack("<IiiHH4sI16x", 40, width, height, 1, n_bits, tag, width * height * n_bits // 8)
        parts = element("D7", number), element("73C5", number), element("83", 1), element("536E", title)
        parts += element("86", "V_MS/VFW/FOURCC"), element("63A2", bitmap), element("23E383", 33_333_333)
        entries.append(element("AE", *parts, element("E0", element("B0", width), element("BA", height))))
        if title in grey:
            blocks += [
                (33_500 * (i + 1), number, each.astype(">u2").tobytes()) for i, each in enumerate(grey[title])
            ]
        else:
            blocks += [(33_400 * i, number, jpeg(60 * i)) for i in range(4)]
    body = element("1549A966", element("2AD7B1", 1000)), element("1654AE6B", *entries)
    if calibration:
        named = element("466E", "calibration.json"), element("4660", "application/octet-stream")
        attached = element(
            "61A7", *named, element("465C", json.dumps(calibration) + "\0"), element("46AE", 1)
        )
        body += (element("1941A469", attached),)
    for time_us, number, content in sorted(blocks):
        block = element("A3", bytes([0x80 | number, 0, 0, 0x80]), content)
        body += (element("1F43B675", element("E7", time_us), block),)
    path.write_bytes(element("1A45DFA3", element("4282", "matroska")) + element("18538067", *body))
    return path


@pytest.mark.parametrize("titles", ["COLOR DEPTH IR", "DEPTH IR", "IR DEPTH"])
def test_depth_infrared_and_camera(titles, tmp_path):
    source = open_source(record(tmp_path / "take.mkv", titles))
    frames = list(source.using(("depth", "infrared")))
    assert [frame.name for frame in frames] == source.names == [f"take_00000{i}" for i in range(3)]
    assert np.array_equal([frame.depth for frame in frames], DEPTH)
    assert np.array_equal([frame.infrared[..., 0] for frame in frames], INFRARED)
    assert np.diff([frame.time_s for frame in frames]) == pytest.approx(0.0335)
    camera = frames[0].camera
    assert (camera.fx, camera.cx, camera.distortion[0]) == pytest.approx(
        (0.49 * 512, 0.51 * 512 - 96.5, 0.55)
    )
    assert np.array_equal([frame.depth for frame in source.thinned(2)], DEPTH[::2])


def test_colour_is_moved_onto_the_depth(tmp_path, caplog):
    cv2 = pytest.importorskip("cv2")

    def lens(name, width, height, left, top):
        x, y, fx, fy, k1, k2, k3, k4, k5, k6, _, _, p2, p1 = LENSES[name]
        matrix = [
            [fx * width, 0, x * width - left - 0.5],
            [0, fy * height, y * height - top - 0.5],
            [0, 0, 1],
        ]
        return np.array(matrix), np.array([k1, k2, p1, p2, k3, k4, k5, k6])

    caplog.set_level("INFO", "gpuforest")
    frame = list(open_source(record(tmp_path / "take.mkv", "COLOR DEPTH IR")).using(("depth", "colour")))[1]
    rows, columns = np.mgrid[0:288:7, 0:320:7].reshape(2, -1)
    pixels = np.stack([columns, rows], axis=1)[:, None].astype(float)
    until = cv2.TERM_CRITERIA_COUNT, 100, 0
    undistort = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)
    rays = undistort(pixels, *lens("Depth", 512, 512, 96, 90), R=None, P=None, criteria=until)[:, 0]
    points = np.column_stack([rays, np.ones(len(rays))]) * DEPTH[1][rows, columns, None] / 1000
    turn, step = cv2.Rodrigues(TILT)[0], np.array(POSES["PhotoVideo"][1])
    x, y = cv2.projectPoints(points, turn, step, *lens("PhotoVideo", 1280, 960, 0, 120))[0][:, 0].T
    margin_px = np.minimum(np.minimum(x, 1279 - x), np.minimum(y, 719 - y))
    colour = frame.colour[rows, columns].astype(int)
    expected = np.column_stack([20 + x / 6, 20 + y / 4, np.full(len(x), 120)])
    assert np.abs(colour - expected)[margin_px > 2].max() <= 4
    assert (colour[margin_px < -2].max(), (margin_px < -2).mean() > 0.1) == (0, True)
    assert "The colour camera does not see" in caplog.text


def test_with_no_calibration_colour_is_refused_and_depth_is_read(tmp_path):
    source = open_source(record(tmp_path / "take.mkv", "COLOR DEPTH", None))
    assert next(iter(source)).camera is None
    with pytest.raises(gf.InputError, match="cannot be aligned"):
        list(source.using(("depth", "colour")))


def test_infrared_alone_is_never_taken_for_depth(command, tmp_path):
    path = record(tmp_path / "take.mkv", "IR")
    command("inspect", path).assert_refused("no depth track", "--features infrared")
    assert command("inspect", path, "--export", tmp_path / "data", "--previews", tmp_path / "p").code == 0
    assert np.array_equal(Image.open(tmp_path / "data/infrared/take_000002.png"), INFRARED[2])


def test_lossless_depth_from_another_program(tmp_path):
    with av.open(str(tmp_path / "take.mkv"), "w") as container:
        stream = container.add_stream("ffv1", 10, width=320, height=288, pix_fmt="gray16le")
        for depth in (*(av.VideoFrame.from_ndarray(each, "gray16le") for each in DEPTH), None):
            container.mux(stream.encode(depth))
    frames = list(open_source(tmp_path / "take.mkv"))
    assert np.array_equal([frame.depth for frame in frames], DEPTH)
    assert [frame.time_s for frame in frames] == pytest.approx([0, 0.1, 0.2])


def test_a_recording_that_was_cut_off_or_is_none(command, tmp_path):
    path = record(tmp_path / "take.mkv", "DEPTH")
    path.write_bytes(path.read_bytes()[:-1000])
    assert np.array_equal([frame.depth for frame in open_source(path)], DEPTH[:2])
    command("inspect", tmp_path).assert_refused("recordings such as take.mkv")
    path.write_text("not a video")
    command("inspect", path).assert_refused("take.mkv is damaged")
