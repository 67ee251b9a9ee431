"""`dataset.json`, `labelmap.txt`, camera files and the descriptors of public sets."""

import json

import numpy as np
import pytest

import gpuforest as gf
from gpuforest.data.cameras.files import read_camera
from gpuforest.data.cameras.intrinsics import PartialCamera
from gpuforest.data.depth.units import depth_in as millimetres_of
from gpuforest.data.layouts.description import DESCRIPTOR_FOLDER, Overrides
from tests.data.writers import LABELMAP, image

ROWS, COLUMNS = [81.5, 0, 41, 0, 81.5, 29, 0, 0, 1], [81.5, 0, 0, 0, 81.5, 0, 41, 29, 1]
OPEN3D = {"width": 80, "height": 60, "intrinsic_matrix": COLUMNS}
CAMERAS = {
    "open3d.json": json.dumps(OPEN3D, indent="\t"),
    "open3d-parameters.json": json.dumps({"class_name": "PinholeCameraParameters", "intrinsic": OPEN3D}),
    "scene_camera.json": json.dumps({"0": {"cam_K": ROWS}, "7": {"cam_K": ROWS}}, indent=1),
    "realsense.json": json.dumps({"fx": 81.5, "fy": 81.5, "ppx": 41, "ppy": 29, "model": "Brown Conrady"}),
    "realsense.txt": "Width:\t80\nHeight:\t60\nPPX:\t41\nPPY:\t29\nFx:\t81.5\nFy:\t81.5\n",
    "numbers.txt": "81.5 81.5 41 29\n",
    "intrinsics.txt": "8.15e+01 0 41\n0 8.15e+01 29\n0 0 1\n",
    "ros.yaml": f"image_width: 80\nimage_height: 60\ncamera_matrix:\n  rows: 3\n  cols: 3\n  data: {ROWS}\n",
    "opencv.yaml": f"%YAML:1.0\n---\ncameraMatrix: !!opencv-matrix\n  rows: 3\n  dt: d\n  data: {ROWS}\n",
    "orb-slam.yaml": "%YAML:1.0\n# A\nCamera.fx: 81.5\nCamera.fy:81.5\nCamera.cx: 41\nCamera.cy: 29\n",
    "vins.yaml": "%YAML:1.0\nprojection_parameters:\n  fx: 81.5\n  fy: 81.5\n  cx: 41\n  cy: 29\n",
    "kalibr.yaml": "cam0:\n  intrinsics: [81.5, 81.5, 41, 29]\n  resolution: [80, 60]\n",
    "opencv.xml": "<opencv_storage><K><data>81.5 0 41\n0 81.5 29 0 0 1</data></K></opencv_storage>",
    "4x4.txt": "81.5 0 41 0\n0 81.5 29 0\n0 0 1 0\n0 0 0 1\n",
    "matrix.csv": "81.5,0,41\n0,81.5,29\n0,0,1\n",
    "viewer.csv": "Frame Info: \nResolution x,80\nResolution y,60\n\nFx,81.5\nFy,81.5\nPPx,41\nPPy,29\n",
    "ros1-echo.yaml": f"header:\n  seq: 1\nheight: 60\nwidth: 80\nK: {ROWS}\n---\n",
    "ros2-echo.yaml": "height: 60\nwidth: 80\nk:\n" + "".join(f"- {k}\n" for k in ROWS) + "---\nheight: 60\n",
}

saved = pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: ("\n" + text.replace(":", " : ").replace(",", " , ").replace("\n", " \t\n\n")).encode(),
    ],
    ids=["clean", "BOM", "CRLF", "spaces"],
)


@saved
@pytest.mark.parametrize("name", CAMERAS)
def test_camera_files(name, save, tmp_path):
    (tmp_path / name).write_bytes(save(CAMERAS[name]))
    camera = read_camera(tmp_path / name).of("a")
    assert (camera.focal_px, camera.centre_px) == (81.5, (41, 29))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "empty"),
        ("fx: 500\n", "'fy' is missing"),
        ("K: [1, 2, 3, 4, 5, 6, 7, 8, 9]", "3×3 camera matrix"),
        ("K: [0, 0, 0, 0, 0, 0, 0, 0, 1]", "focal"),
        ("0.9 0.9 0.5 0.5", "in pixels"),
        ("525,5 525,5 319,5 239,5", "neither"),
        ("name: [", "expected"),
    ],
)
def test_bad_camera_files(text, words, tmp_path):
    (tmp_path / "camera.yaml").write_text(text)
    with pytest.raises(gf.InputError, match=f"camera.yaml.*{words}"):
        read_camera(tmp_path / "camera.yaml")


def test_bop_gives_each_frame_its_camera_and_the_depth_unit(shapes_folder):
    frames = {
        str(i): {"cam_K": [90 + i, 0, 40, 0, 90 + i, 30, 0, 0, 1], "depth_scale": 0.1} for i in range(12)
    }
    (shapes_folder / "scene_camera.json").write_text(json.dumps(frames))
    data = gf.open_dataset(shapes_folder, camera=shapes_folder / "scene_camera.json")
    assert [data.frame(i).camera.fx for i in range(len(data))] == list(range(90, 102))
    assert data.description.depth_unit_m == 0.0001


def test_bops_camera_is_found_beside_the_depth(tmp_path):
    for scene, focal_px in {"a": 90, "b": 100}.items():
        (tmp_path / scene / "depth").mkdir(parents=True)
        image(tmp_path / scene / "depth/000000.png", np.full((60, 80), 12000, np.uint16))
        frames = {"0": {"cam_K": [focal_px, 0, 40, 0, focal_px, 30, 0, 0, 1], "depth_scale": 0.1}}
        (tmp_path / scene / "scene_camera.json").write_text(json.dumps(frames))
    frames = [*gf.open_source(tmp_path), *gf.open_source(tmp_path / "b/depth/000000.png")]
    assert [(f.camera.fx, millimetres_of(f)[0, 0]) for f in frames] == [(90, 1200), (100, 1200), (100, 1200)]


@pytest.mark.parametrize(
    ("shape", "focal_px", "centre_px"),
    [
        ((576, 640), 512, (319.5, 331.5)),
        ((288, 320), 256, (159.5, 165.5)),
        ((720, 1280), 600, (639.5, 359.5)),
    ],
)
def test_an_azure_kinects_mode_follows_from_the_frames_size(shape, focal_px, centre_px, tmp_path):
    lenses = {"Depth": [0.5] * 4, "PhotoVideo": [0.5, 0.5, 600 / 1280, 600 / 960]}
    cameras = [
        {"Purpose": f"CALIBRATION_CameraPurpose{purpose}", "Intrinsics": {"ModelParameters": numbers}}
        for purpose, numbers in lenses.items()
    ]
    (tmp_path / "a.json").write_text(json.dumps({"CalibrationInformation": {"Cameras": cameras}}))
    camera = read_camera(tmp_path / "a.json").of("").fitted(shape, "a frame")
    assert (camera.fx, (camera.cx, camera.cy)) == (focal_px, centre_px)


def test_another_tools_depth_scale_is_not_guessed_at(tmp_path):
    (tmp_path / "camera.json").write_text(json.dumps(OPEN3D | {"depth_scale": 1000}))
    with pytest.warns(gf.InputWarning, match="`depth_unit`"):
        assert read_camera(tmp_path / "camera.json").depth_unit_m is None


def test_a_camera_is_scaled_to_resized_frames_but_not_to_another_shape(shapes_folder):
    (shapes_folder / "camera.yaml").write_text(
        "{fx: 200, fy: 200, cx: 79.5, cy: 59.5, width: 160, height: 120}"
    )
    data = gf.open_dataset(shapes_folder, camera=shapes_folder / "camera.yaml")
    with pytest.warns(gf.InputWarning, match="scaled to 80×60"):
        camera = data.frame(0).camera
    assert camera == gf.Camera(80, 60, 100, cx=39.5, cy=29.5)
    with pytest.raises(gf.InputError, match=r"a\.png is 640×480 but the camera is for 848×480"):
        PartialCamera(420, size=(848, 480)).fitted((480, 640), "a.png")


@saved
def test_dataset_json(save, tmp_path):
    document = {
        "classes": [{"name": "left ", "value": 3, "color": [255, 0, 0]}, {"name": " right", "value": 9.0}],
        "mirror_pairs": [["left", "right "]],
        " depth_unit": "0.25 mm",
        "camera": OPEN3D,
        "frame_focal_px": {"train/b": 90},
    }
    (tmp_path / "dataset.json").write_bytes(save(json.dumps(document, indent=1)))
    (tmp_path / "train").mkdir()
    description = Overrides().describe(tmp_path / "train")
    assert [tuple(vars(entry).values()) for entry in description.classes] == [
        ("left", 3, "#ff0000"),
        ("right", 9, None),
    ]
    assert (description.mirror_pairs, description.depth_unit_m) == ((("left", "right"),), 0.00025)
    assert [description.camera_of(name, (60, 80), name).fx for name in "ab"] == [81.5, 90]
    overridden = Overrides(70, "1mm").describe(tmp_path / "train")
    assert overridden.camera_of("b", (60, 80), "b") == gf.Camera(80, 60, 70, cx=41, cy=29)
    assert overridden.depth_unit_m == 0.001


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"focal": 500}', "'focal'; choose from"),
        ('{"focal_px": 500, "focal_px": 600}', "given twice"),
        ('{"depth_unit": 1000}', "with its unit"),
        (
            '{"classes": [{"name": "a", "value": 1}, {"name": "b", "value": 1}]}',
            "two classes have the value 1",
        ),
        ('{"classes": [{"name": "a", "value": 1}], "mirror_pairs": [["a", "b"]]}', "'b'"),
        ('{"camera": {"fx": 500}}', "no 'fy'"),
        ('{"focal_px": 500,}', "line 1"),
    ],
)
def test_bad_dataset_json(text, words, tmp_path):
    (tmp_path / "dataset.json").write_text(text)
    with pytest.raises(gf.InputError, match=f"dataset.json.*{words}"):
        Overrides().describe(tmp_path)


def test_splits_with_their_own_descriptions_must_agree(tmp_path):
    for split in ("a", "b"):
        (tmp_path / split / "depth").mkdir(parents=True)
        (tmp_path / split / "dataset.json").write_text('{"depth_unit": "0.2mm"}')
        (tmp_path / split / "labelmap.txt").write_text(LABELMAP)
    assert Overrides().describe(tmp_path).depth_unit_m == 0.0002
    assert [entry.name for entry in Overrides().describe(tmp_path).classes] == ["wall", "ball", "box"]
    assert Overrides().describe(tmp_path / "a/depth").depth_unit_m == 0.0002
    (tmp_path / "b/dataset.json").write_text('{"depth_unit": "1mm"}')
    with pytest.raises(gf.InputError, match="differ"):
        Overrides().describe(tmp_path)
    (tmp_path / "b/dataset.json").unlink()
    with pytest.warns(gf.InputWarning, match="is not used"):
        assert Overrides().describe(tmp_path).depth_unit_m is None


@saved
def test_labelmap(save, tmp_path):
    (tmp_path / "labelmap.txt").write_bytes(save(LABELMAP + "café table:1,2,3:leg,top:\n"))
    assert [tuple(vars(entry).values()) for entry in Overrides().describe(tmp_path).classes] == [
        ("wall", 0, "#000000"),
        ("ball", 1, "#ff0000"),
        ("box", 2, "#0000ff"),
        ("café table", 3, "#010203"),
    ]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"a:1,2::", "line 1"),
        (b"\na:1,2,300::", "line 2"),
        (b"\xe9:1,2,3", "UTF-8"),
        (b"a:1,1,1\nb:1,1,1", "two"),
    ],
)
def test_bad_labelmap(content, words, tmp_path):
    (tmp_path / "labelmap.txt").write_bytes(content)
    with pytest.raises(gf.InputError, match=f"labelmap.txt.*{words}"):
        Overrides().describe(tmp_path)


def test_descriptors_are_valid_and_give_credit():
    paths = sorted(DESCRIPTOR_FOLDER.glob("*.json"))
    assert paths
    for path in paths:
        assert Overrides(descriptor=path.stem).describe(None).depth_unit_m
        assert " by " in json.loads(path.read_text())["credit"]
    with pytest.raises(gf.InputError, match="tum-rgbd"):
        Overrides(descriptor="tum").describe(None)


def test_the_cleargrasp_descriptor_fits_its_real_files(real_data):
    folder = real_data / "formats/cleargrasp"
    frame = gf.open_dataset(folder, descriptor="cleargrasp-d435").frame(0)
    assert frame.camera == read_camera(folder / "camera_intrinsics.yaml").of("").fitted(
        frame.depth.shape, "it"
    )
    assert (frame.depth > 0).sum() == 796_325
