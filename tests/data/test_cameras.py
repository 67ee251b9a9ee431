"""Camera files and CameraInfo give the whole camera. OpenCV is the oracle for lenses."""

import json
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import yaml
from PIL import Image

import gpuforest as gf
from gpuforest.core.errors import InputError, InputWarning
from gpuforest.data.cameras.files import parse_camera, read_camera
from gpuforest.data.cameras.rectification import Rectification
from gpuforest.data.writing import camera_keys
from gpuforest.streams.ros.topics import CAMERA_INFO, Topics
from gpuforest.streams.sources import open_source

K = [64.0, 0, 40.5, 0, 66.0, 29.0, 0, 0, 1]
D = [-0.3, 0.11, 0.001, -0.002, 0.01]
P = [55.0, 0, 38.0, 0, 0, 55.0, 30.0, 0, 0, 0, 1, 0]
LEVEL = [1.0, 0, 0, 0, 1, 0, 0, 0, 1]
TILTED = [0.99955, 0, 0.03, 0, 1, 0, -0.03, 0, 0.99955]
NAMED = dict(
    zip(("fx", "cx", "fy", "cy", "k1", "k2", "p1", "p2", "k3"), (*K[0:3:2], *K[4:6], *D), strict=True)
)
RAW = gf.Camera(80, 60, 64, 66, 40.5, 29, D)
RECTIFIED = gf.Camera(80, 60, 55, 55, 38, 30)


def camera_in(folder, name, text, shape=(60, 80), frame="d.png"):
    (folder / name).write_text(text if isinstance(text, str) else json.dumps(text), encoding="utf-8")
    return read_camera(folder / name).of("").fitted(shape, frame)


def section(name, numbers):
    return f"[{name}]\r\n" + "".join(f" {key} = {value}\r\n" for key, value in numbers.items())


def ros_yaml(rotation):
    matrices = {"camera_matrix": K, "distortion_coefficients": D}
    matrices |= {"rectification_matrix": rotation, "projection_matrix": P}
    return yaml.dump({"image_width": 80, "image_height": 60} | {k: {"data": v} for k, v in matrices.items()})


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("ros.yaml", ros_yaml(LEVEL)),
        ("opencv.json", {"camera_matrix": np.reshape(K, (3, 3)).tolist(), "dist_coeffs": [D]}),
        ("realsense.json", {"fx": 64, "fy": 66, "ppx": 40.5, "ppy": 29, "coeffs": D}),
        ("orb.yaml", "".join(f"Camera.{key}: {value}\n" for key, value in NAMED.items())),
        ("kalibr.yaml", yaml.dump({"cam0": {"intrinsics": [64, 66, 40.5, 29], "distortion_coeffs": D}})),
        ("orbbec.ini", "\ufeff" + section("DepthIntrinsic", NAMED | {"width": 80, "height": 60})),
        ("dataset.json", camera_keys(gf.Frame(np.ones((60, 80)), camera=RAW))["camera"]),
    ],
)
def test_files_give_the_whole_camera(tmp_path, name, text):
    assert camera_in(tmp_path, name, text) == RAW


def test_rectified_frames_get_the_projection(tmp_path):
    assert camera_in(tmp_path, "a.yaml", ros_yaml(TILTED)) == RECTIFIED
    assert camera_in(tmp_path, "a.yaml", ros_yaml(LEVEL), frame="image_rect/0.png") == RECTIFIED
    assert camera_in(tmp_path, "a.yaml", ros_yaml(LEVEL), frame="directory/correct.png") == RAW


def assert_projects_as(camera, project, tolerance_px):
    rows, columns = np.indices(camera.shape).reshape(2, -1)
    pixels = project(camera.points(columns, rows, 1.0)[None], np.zeros(3), np.zeros(3))[0].reshape(-1, 2)
    assert abs(pixels - np.column_stack([columns, rows])).max() < tolerance_px


def test_azure_kinect_s_lens_is_in_its_own_order():
    lens = [0.62, 0.05, 0.002, 0.96, 0.18, 0.02, 0, 0, 0.003, -0.001]
    sensor = {"Purpose": "CALIBRATION_CameraPurposeDepth"}
    sensor["Intrinsics"] = {"ModelParameters": [0.5, 0.5, 0.5, 0.5, *lens]}
    calibration = parse_camera({"CalibrationInformation": {"Cameras": [sensor]}}, "file")
    matrix = np.array([[256, 0, 159.5], [0, 256, 165.5], [0, 0, 1]])
    opencv = np.array([0.62, 0.05, -0.001, 0.003, 0.002, 0.96, 0.18, 0.02])
    camera = calibration.of("").fitted((288, 320), "d.png")
    assert_projects_as(camera, lambda *pose: cv2.projectPoints(*pose, matrix, opencv), 0.001)


def test_a_fisheye_is_read(tmp_path):
    lens = [-0.02, 0.03, -0.02, 0.004]
    camera = camera_in(tmp_path, "a.json", {"K": K, "D": lens, "distortion_model": "equidistant"})
    matrix = np.reshape(K, (3, 3))
    assert_projects_as(camera, lambda *pose: cv2.fisheye.projectPoints(*pose, matrix, np.array(lens)), 0.05)


def test_makers_files_pick_the_sensor_by_the_frames_size(tmp_path):
    def oak(width, height, focal):
        matrix = [[focal, 0, width / 2], [0, focal, height / 2], [0, 0, 1]]
        return {"width": width, "height": height, "intrinsicMatrix": matrix, "distortionCoeff": [3.0] * 14}

    sockets = {"cameraData": [[0, oak(1920, 1080, 1490)], [1, oak(1280, 800, 796)], [2, oak(1280, 800, 802)]]}
    assert camera_in(tmp_path, "oak.json", sockets, (400, 640)) == gf.Camera(640, 400, 401)
    with pytest.warns(InputWarning, match="colour camera"):
        assert camera_in(tmp_path, "oak.json", sockets, (1080, 1920)).fx == 1490
    zed = section("LEFT_CAM_HD", NAMED | {"fx": 700}) + section("LEFT_CAM_VGA", NAMED | {"fx": 350})
    with pytest.warns(InputWarning, match="unrectified"):
        assert camera_in(tmp_path, "SN1.conf", zed, (376, 672)) == gf.Camera(672, 376, 350, 66, 40.5, 29)
    astra = (
        "[IR Camera Intrinsic]\n64 0 40\n0 64 30\n0 0 1\n[RGB Camera Intrinsic]\n51 0 40\n0 51 30\n0 0 1\n"
    )
    assert camera_in(tmp_path, "astra.ini", astra) == gf.Camera(80, 60, 64)
    with pytest.raises(InputError, match="cannot be used as a camera"):
        camera_in(tmp_path, "other.ini", "[window]\nwidth = 3\n")


class OneCamera(Topics):
    origin = "the bag"
    types = property(lambda _: {"/depth/camera_info": CAMERA_INFO})
    first_images = property(lambda _: {})

    def __init__(self, rotation=LEVEL, roi=(0, 0, 0, 0), binning=0):
        window = SimpleNamespace(**dict(zip(("x_offset", "y_offset", "width", "height"), roi, strict=True)))
        self.info = SimpleNamespace(width=80, height=60, roi=window, binning_x=binning, binning_y=binning)
        vars(self.info).update(k=np.array(K), d=D, r=rotation, p=np.array(P), distortion_model="plumb_bob")

    def first(self, topic):
        return self.info


@pytest.mark.parametrize(
    ("info", "image", "camera"),
    [
        ({}, "image_raw", RAW),
        ({}, "image_rect/compressedDepth", RECTIFIED),
        ({"rotation": TILTED}, "image", RECTIFIED),
        ({"roi": (30, 10, 40, 30)}, "image_raw", RAW.cropped(30, 10, 40, 30)),
        ({"roi": (8, 4, 64, 40), "binning": 2}, "image_raw", RAW.cropped(8, 4, 64, 40).subsampled(2)),
        ({"binning": 2}, "image_raw", RAW),  # from a driver whose numbers allow for it
    ],
)
def test_camera_info(info, image, camera):
    assert OneCamera(**info).depth_camera(f"/depth/{image}").fitted(camera.shape, "frame") == camera


def test_a_nearly_ideal_lens_moves_no_pixel():
    assert Rectification(gf.Camera(640, 480, 615.3, 615.9, distortion=(-0.01, 0.002))).is_identity
    assert not Rectification(RAW).is_identity


def first_frame(folder, name, depth, **reading):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(depth).save(folder / name)
    return next(iter(open_source(folder / name, **reading)))


def test_kitti_and_cityscapes(tmp_path):
    sparse = np.zeros((48, 160), np.uint16)
    sparse[36:] = 9 * 256
    assert first_frame(tmp_path, "proj_depth/groundtruth/image_02/5.png", sparse).depth_unit == 1 / 256
    assert first_frame(tmp_path, "a.png", sparse, depth_unit="1/256m").depth_unit == 1 / 256
    assert first_frame(tmp_path, "a.png", sparse, descriptor="kitti").depth_unit == 1 / 256
    with pytest.warns(InputWarning, match="KITTI"):
        first_frame(tmp_path, "a.png", sparse)
    with pytest.raises(InputError, match="Cityscapes"):
        first_frame(tmp_path, "town_000019_disparity.png", sparse)
    first_frame(tmp_path, "display.png", sparse[36:, :30])
