"""Cameras, recordings, pictures and class lists as users have them, each against its right value."""

import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

import gpuforest as gf
from gpuforest.models.labelling.clouds import POINT
from tests.streams.results import labels_in, lines_of

ONE = [4012, 480, 308]  # each class's pixels in one frame
TWO = [8024, 960, 616]
NAMED = dict(zip(("table", "box", "ball"), ONE, strict=True))
FIRST = {"width": 80, "height": 60, "valid_pixels": 4800, "median_m": 1.557}
TOLERANCES = {"median_m": 0.0006, "centre_px": 0.5001, "focal_px": 0.06}


def numbered(counts, first=0):
    return {str(value): count for value, count in enumerate(counts, first)}


def facts(words="in", **right):
    def check(command):
        outcome = command("inspect", *shlex.split(words), "--json")
        found = outcome.json
        found["classes"] = {each["name"]: each["pixels"] for each in found.get("classes", ())}
        for key, value in right.items():
            assert found[key] == pytest.approx(value, abs=TOLERANCES.get(key, 0)), key

    return check


def says(words, *phrases):
    def check(command):
        outcome = command(*shlex.split(words))
        assert outcome.code in (0, 2)
        for phrase in phrases:
            assert phrase in outcome.out + outcome.err

    return check


def train(command, words):
    return command("train", *shlex.split(words), "-o", "m.gpuforest", "--threads", 1, "--json").json


def learns(features, words="in"):
    def check(command):
        assert train(command, f"{words} --trees 1 --pixels 500")["features"] == features.split(",")

    return check


def pictures(classes, **right):
    return facts(classes=classes, depth_units_m=[], **right), learns("colour")


def scores(least_iou):
    def check(command):
        train(command, "train")
        assert command("evaluate", "m.gpuforest", "test", "--json").json["mean_iou"] >= least_iou

    return check


def labels(source, count, training=""):
    def check(command):
        train(command, f"train {training}")
        assert command("label", "m.gpuforest", source, "-o", "out").code == 0
        counts = [np.bincount(each.ravel()).tolist() for each in labels_in(Path("out"))]
        assert np.allclose(counts, [ONE] * count, atol=100)

    return check


def top_left(point_m, source="train", camera=None):
    def check(command):
        options = f"--camera {camera}" if camera else ""
        train(command, f"train --trees 1 --pixels 500 {options or '--focal 60'}")
        assert command("label", "m.gpuforest", source, "-o", "out", "--cloud", *options.split()).code == 0
        cloud = min(Path("out").rglob("*.ply")).read_bytes().partition(b"end_header\n")[2]
        assert np.frombuffer(cloud, POINT)[0].tolist()[:3] == pytest.approx(point_m, abs=0.002)

    return check


def tracks(key, right):
    def check(command):
        *frames, _summary = lines_of(command("track", "in", "--json"))
        assert [frame[key] for frame in frames] == right

    return check


def pairs_by_time(_):
    colours = [Path(source.images["colour"]).stem for source in gf.open_dataset("in").sources]
    assert colours == [f"1700000000.{fraction}" for fraction in (101000, 134400, 168100)]


BOTH = learns("depth,colour", "in --features depth,colour")
BAG = FIRST | {"frames": 2, "focal_px": 70}
CASES = {
    "distortion-ros-bag": top_left((-1.205, -0.900, 1.5), "take"),
    "distortion-opencv-yaml": top_left((-1.152, -0.829, 1.5), camera="camera.yml"),
    "distortion-azure-kinect": top_left((-1.461, -1.516, 1.5), camera="calibration.json"),
    "camera-fx-fy": top_left((-0.988, -0.553, 1.5), camera="camera.json"),
    "ros-roi": facts("take", **FIRST, focal_px=140, centre_px=[19.5, 39.5]),
    "ros-binning-and-roi": facts("take", valid_pixels=3200, median_m=1.559, focal_px=140, centre_px=[40, 20]),
    "ros-stereo-k-not-p": facts("take", focal_px=66, centre_px=[38, 30]),
    "camera-yaml-k-not-p": facts("image_rect/000000.png --camera left.yaml", focal_px=66, centre_px=[38, 30]),
    "aligned-beside-raw": (facts(pairs=2, median_m=1.558, classes=numbered(TWO)), BOTH),
    "camera-oak-d": facts("d.png --camera calib.json", focal_px=401, centre_px=[319, 202]),
    "camera-zed-conf": (
        facts("d.png --camera SN0000.conf", focal_px=350.5, centre_px=[334, 188.5]),
        says("inspect d.png --camera SN0000.conf", "rectified"),
    ),
    "camera-orbbec-ini": facts(
        "d.png --camera camera_params.ini", focal_px=578.5, centre_px=[318.25, 242.75]
    ),
    "kitti-unit": (facts(median_m=9), facts("in --depth-unit 1/256m", median_m=9)),
    "cityscapes-disparity": says("inspect in", "Cityscapes", "disparity"),
    "order-unpadded": tracks("frame", [str(number) for number in range(1, 13)]),
    "time-in-file-names": tracks(
        "time_s", pytest.approx([1700000000 + s for s in (0, 0.1, 0.2, 0.3, 1.3, 1.4)], abs=1e-4)
    ),
    "tum-associations": (facts(pairs=3, classes=numbered([12036, 1440, 924])), pairs_by_time, BOTH),
    "orbbec-times-in-names": labels("in", 3, "--features depth,colour"),
    "record3d-colour-size": (facts(pairs=2, sizes={"48×64": 2}, classes=numbered([4814, 616, 714])), BOTH),
    "exif-sideways": pictures(numbered(TWO), sizes={"80×60": 2}),
    "exif-upside-down": scores(0.9),
    "tiff-miniswhite": scores(0.89),
    "tiff-miniswhite-mask": facts(classes=numbered(ONE)),
    "train-8-label-16": scores(0.89),
    "tiff-stack": facts("take.tif", **FIRST, frames=5),
    "tiff-float-picture": pictures(numbered(TWO)),
    "tiff-signed-picture": pictures(numbered(TWO)),
    "tiff-ome-channels": pictures(numbered(TWO), pairs=2),
    "jpeg-mpo": pictures(numbered(TWO), sizes={"80×60": 2}),
    "mask-gif": facts(classes=numbered(TWO)),
    "mask-bmp": facts(classes=numbered(ONE)),
    "layout-images-masks": pictures(numbered(TWO)),
    "layout-pascal-voc": pictures(numbered([7676, 960, 616]), frames=3, pairs=2),
    "layout-ade20k": pictures({"1": 11076, "16": 1440, "20": 924}, splits={"training": 2, "validation": 1}),
    "layout-labelme-photos": pictures({"_background_": 4000, "box": 480, "cup": 320}),
    "layout-cellpose": pictures({"background": 7792, "object": 1808}),
    "layout-ilastik": pictures(numbered([404, 96, 76], 1)),
    "ilastik-zero-unpainted": (facts("train", classes=numbered([404, 96, 76], 1)), scores(0.93)),
    "label-plain-photos": labels("photos", 2),
    "mask-instances": (
        says("inspect in", "number objects", "--mask-values objects"),
        facts("in --mask-values objects", classes={"background": 11349, "object": 3051}),
    ),
    "mask-second-dropped": (facts(classes={"0": 4012, "255": 788}), says("inspect in", "a_mask_1.png")),
    "classes-csv-bgr": facts(classes=NAMED),
    "classes-csv-name-column": facts(classes=NAMED),
    "classes-csv-id-last": facts(classes=NAMED),
    "classes-name-colon-value": facts(classes=NAMED),
    "yolo-pose": says("inspect in", "error: ", "YOLO's pose labels"),
    "export-supervisely": says("inspect in", "Supervisely", "COCO"),
    "export-cvat-xml": says("inspect in", "CVAT's own XML", "Segmentation mask"),
    "export-via": says("inspect in", "(VIA)", "COCO"),
    "macos-bag-folder": facts("take", **BAG),
    "mcap-zstd": facts("take_0.mcap.zstd", **BAG),
    "mcap-zstd-folder": facts("take", **BAG),
    "depth-csv": says("inspect take_Depth_1.csv", "CSV", "numpy.loadtxt"),
    "thin-cable": scores(0.99),
    "thin-cable-photo": scores(0.99),
    "camera-upside-down": scores(0.9),
    "camera-sideways": scores(0.9),
}


def test_every_case_is_listed(real_data):
    assert CASES.keys() == {path.name for path in (real_data / "more-cases").glob("*/")}


@pytest.mark.parametrize("name", CASES)
def test_case(name, real_data, command, tmp_path, monkeypatch):
    shutil.copytree(real_data / "more-cases" / name, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    for check in CASES[name] if isinstance(CASES[name], tuple) else [CASES[name]]:
        check(command)
