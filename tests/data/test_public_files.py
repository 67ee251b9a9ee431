"""Files as other tools really write them give their right values, and clean public sets give no warning."""

import shlex
import warnings

import numpy as np
import pytest

import gpuforest as gf
from gpuforest.data.depth.checks import find_doubt, refuse_swapped_bytes
from gpuforest.data.reading import read_store

PLAIN = {"valid_pixels": 19200, "median_m": 1.45}
RECORDED = PLAIN | {"focal_px": 131}
SMALL = {"valid_pixels": 4800, "median_m": 1.45}
SNAPSHOT = {"valid_pixels": 56495, "median_m": 3.245, "focal_px": 600.86}
LABELME = {"_background_": 281281, "bottle": 873, "bus": 118222, "car": 7256}
LABELME |= {"chair": 44306, "person": 67692, "sofa": 14001}
ROBOFLOW = {"background": 11859, "chair": 25205, "door": 36815, "railing": 18625, "road": 226710}
ROBOFLOW |= {"stair": 32154, "tree": 4446, "wall": 53786}

# Each is the folder, what follows `inspect`, and the facts that it must give or words that it must say.
CASES = [
    ("blender-background", "depth.exr", {"valid_pixels": 4048, "median_m": 1.295}),
    ("blender-multilayer", "render.exr", PLAIN),
    ("blenderproc-hdf5", "0.hdf5", SMALL),
    ("bop-coco-masks", "in", {"classes": {"background": 231, "1": 2238, "3": 2202}, "median_m": 1.2}),
    ("bop-coco-masks", "in --mask-files *coco.json", {"classes": {"background": 231, "1": 2238, "3": 2202}}),
    ("bop-scale-unread", "in", {"median_m": 1.2, "focal_px": [572.41, 572.41]}),
    ("camera-azure-kinect", "d.png --camera calibration.json", {"focal_px": 504.61}),
    (
        "camera-opencv-yaml",
        "d.png --camera calib_ir.yaml",
        {"focal_px": 367.53, "centre_px": [244.49, 207.83]},
    ),
    (
        "camera-realsense-csv",
        "d.png --camera 1_Depth_metadata.csv",
        SNAPSHOT | {"centre_px": [319.61, 244.78]},
    ),
    ("camera-scannet-4x4", "d.png --camera intrinsic_depth.txt", {"focal_px": 577.87}),
    ("camera-stray-scanner", "in/depth/000000.png --camera in/camera_matrix.csv", "7.5 times as wide"),
    ("icvl-32001", "d.png", "--no-reading 32001"),
    ("icvl-32001", "d.png --no-reading 32001", {"valid_pixels": 4048, "median_m": 0.431}),
    ("kinect1-player-bits", "d.png", "--depth-encoding kinect-player"),
    ("kinect1-player-bits", "d.png --depth-encoding kinect-player", PLAIN),
    ("kinect1-raw-2047", "d.png", "raw disparity"),
    ("label-studio-png", "in", "export the project as JSON"),
    ("labelme-json", "in", {"classes": LABELME}),
    ("labelme-per-frame-numbers", "in", {"classes": LABELME}),
    (
        "labelme-per-frame-numbers",
        "in --depth-files depth/*.png --mask-files */label.png",
        {"classes": LABELME},
    ),
    ("layout-gmrpd", "in", {"classes": {"0": 21022, "1": 18350, "2": 69}, "median_m": 1.947}),
    ("layout-ir-read-as-depth", "in", {"frames": 2, "images": {"infrared": 2}}),
    ("layout-label-folder", "in", {"classes": {"0": 15152, "1": 1941, "2": 2107}}),
    ("mask-0-128-255", "in", {"classes": {"0": 15152, "128": 1941, "255": 2107}}),
    ("mask-binary-one-stray", "in", "--ignore 254"),
    ("mask-binary-one-stray", "in --ignore 254", {"classes": {"0": 30300, "255": 8096}}),
    ("mask-grey-as-rgb", "in", {"classes": {"0": 11952, "1": 1941, "2": 2107}}),
    ("mat", "nyu.mat", PLAIN),
    ("npz", "data.npz", {"valid_pixels": 9415, "median_m": 0.573}),
    ("nyu-hand-packed", "test.png", "--depth-encoding nyu-hand"),
    ("nyu-hand-packed", "test.png --depth-encoding nyu-hand", {"valid_pixels": 19200, "median_m": 2.001}),
    ("pcd-organised", "learn0.pcd", {"valid_pixels": 2858, "median_m": 0.781}),
    ("pfm", "d.pfm", PLAIN),
    ("png-16bit-rgb", "d.png", PLAIN),
    ("png-byte-swapped", "d.png", "bytes swapped"),
    ("png-byte-swapped", "d.png --depth-encoding swapped", {"valid_pixels": 19200, "median_m": 1.452}),
    ("realsense-viewer-folder", "in", {"frames": 1, "median_m": 3.245}),
    ("realsense-viewer-raw", "in/1_Depth.raw", SNAPSHOT),
    ("replica-unit", "d.png", "1.45 m with --depth-unit 0.15259mm"),
    ("roboflow-names", "in", {"classes": ROBOFLOW}),
    ("ros-aligned-colour-info", "take", RECORDED),
    ("ros-depth-and-ir", "take", RECORDED),
    ("ros-folder-no-metadata", "take", RECORDED),
    ("ros-kinect2-tiff", "take.bag", RECORDED),
    ("ros-rvl", "take", RECORDED),
    ("ros-zstd-transport", "take", RECORDED),
    ("scannet-mask-size", "in --depth-files depth/*.png --mask-files label-filt/*.png", "nearest neighbour"),
    ("scannet-mask-size", "in", "--depth-files 'depth/*.png' and --mask-files 'label-filt/*.png'"),
    ("tiff-float64", "d.tif", PLAIN),
    ("xyz-npy", "xyz.npy", SMALL),
    ("yolo-seg", "in", {"classes": {"box": 4800, "background": 14400}}),
]


def test_every_case_is_listed(real_data):
    assert {case[0] for case in CASES} == {path.name for path in (real_data / "cases").glob("*/")}


@pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")
@pytest.mark.parametrize(("folder", "words", "right"), CASES, ids=[case[0] for case in CASES])
def test_case(folder, words, right, real_data, command, monkeypatch):
    monkeypatch.chdir(real_data / "cases" / folder)
    if isinstance(right, str):
        outcome = command("inspect", *shlex.split(words))
        assert right in outcome.out + outcome.err
        return
    outcome = command("inspect", *shlex.split(words), "--json")
    facts = outcome.json
    facts["classes"] = {each["name"]: each["pixels"] for each in facts.get("classes", ()) if each["pixels"]}
    for key, value in right.items():
        assert facts[key] == pytest.approx(value, abs=0.0006 if key == "median_m" else 0.006), key
    assert "warning" not in outcome.err or "coco.json" in words


@pytest.mark.parametrize("name", ["tabletop", "people", "curfil", "nyu13", "classroom", "clips"])
def test_clean_depth_gives_no_warning(name, real_data):
    with warnings.catch_warnings(action="error"):
        for frame in gf.open_source(real_data / name):
            refuse_swapped_bytes(frame.depth, frame.origin)
            assert find_doubt(frame.depth) is None, frame.origin


@pytest.mark.parametrize("name", ["tabletop", "curfil", "classroom", "membranes", "nyu13/test"])
def test_clean_masks_give_no_warning(name, real_data):
    with warnings.catch_warnings(action="error"):
        store = read_store(gf.open_dataset(real_data / name, 525), 0.001)
    assert np.count_nonzero(store.class_counts.sum(axis=0)) > 1
