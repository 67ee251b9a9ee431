import sys

import numpy as np
import pytest

import gpuforest as gf
from gpuforest.data.depth.units import MILLIMETRE, has_reading, read_depth, to_units, warn_if_implausible
from gpuforest.data.shapes import draw_shapes
from tests.data.writers import DEPTH_FORMS, exr, image, npy, packed_png, pgm

DEPTH = draw_shapes(1)[0][0]
GREY = (DEPTH // 16).astype(np.uint8)


def test_half_floats_round_to_the_nearest_millimetre(tmp_path):
    exr(tmp_path / "a.exr", Y=np.array([[0.5, 1.2344, 0, np.inf]], np.float16))
    assert to_units(read_depth(tmp_path / "a.exr"), None, MILLIMETRE, "").tolist() == [[500, 1234, 0, 0]]


def test_a_pgm_gives_its_stored_numbers(tmp_path):
    pgm(tmp_path / "a.pgm", np.array([[1000, 2047, 0]]), 2047)
    assert read_depth(tmp_path / "a.pgm").tolist() == [[1000, 2047, 0]]


def test_sun_depth_beyond_8_metres_wraps_into_the_low_bits(tmp_path):
    image(tmp_path / "a.png", np.array([[(9000 << 3 | 9000 >> 13) & 0xFFFF]], np.uint16))
    assert read_depth(tmp_path / "a.png", "sun-rgbd").tolist() == [[9000]]


def test_sun_depth_read_as_plain_is_noticed(tmp_path, recwarn):
    image(tmp_path / "a.png", DEPTH << 3)
    read_depth(tmp_path / "a.png", "plain")
    assert not recwarn
    with pytest.warns(gf.InputWarning, match="`depth_encoding=.sun-rgbd.`"):
        read_depth(tmp_path / "a.png")


@pytest.mark.parametrize(
    ("name", "write", "words"),
    [
        (
            "a.png",
            lambda p: image(p, np.dstack([GREY, 255 - GREY, GREY])),
            r"picture of depth \(colour\).*export",
        ),
        ("a.png", lambda p: image(p, GREY), r"picture of depth \(8-bit\)"),
        ("a.jpg", lambda p: image(p, GREY), r"picture of depth \(JPEG\)"),
        ("a.png", lambda p: image(p, GREY, format="JPEG"), r"picture of depth \(JPEG\)"),
        (
            "a.png",
            lambda p: packed_png(p, np.repeat(DEPTH, 3, 0).astype(">u2").reshape(60, -1), 80, 16, 2),
            "picture of depth",
        ),
        ("a.exr", lambda p: exr(p, R=GREY / np.float32(2), G=GREY / np.float32(3)), "picture of depth"),
        (
            "a.pgm",
            lambda p: pgm(p, np.add.outer(range(600, 660), range(80)).astype("u2").byteswap()),
            "little-endian",
        ),
        ("a.npy", lambda p: npy(p, np.zeros(5)), r"shape \(5,\)"),
        ("a.npy", lambda p: npy(p, np.array([[{}]])), "damaged"),
        ("a.png", lambda p: image(p, np.zeros((1, 8193), np.uint16)), "8193×1 pixels"),
        ("a.png", lambda p: None, "cannot be opened"),
    ],
)
def test_what_is_not_depth_is_refused(name, write, words, tmp_path):
    write(tmp_path / name)
    with pytest.raises(gf.InputError, match=f"{name}.*{words}"):
        read_depth(tmp_path / name)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("form", ["png", "tiff", "big-endian tiff", "pgm", "pgm of 12 bits", "npy", "exr"])
@pytest.mark.parametrize("share", [0, 0.01, 0.6])
def test_a_truncated_file_is_named(form, share, tmp_path):
    extension, write, _ = DEPTH_FORMS[form]
    path = tmp_path / f"cut.{extension}"
    write(path, DEPTH)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(gf.InputError, match=r"cut\..* is damaged"):
        read_depth(path)


def test_a_missing_extra_gives_the_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "OpenEXR", None)
    with pytest.raises(gf.InputError, match=r'pip install "gpuforest\[exr\]"'):
        read_depth(tmp_path / "a.exr")


def test_floats_in_millimetres_are_not_taken_for_metres():
    with pytest.raises(gf.InputError, match="`depth_unit`"):
        to_units(DEPTH.astype(np.float32), None, MILLIMETRE, "a")


@pytest.mark.parametrize(
    ("median_m", "trained_m", "words"),
    [
        (0.002, None, "0.002 m.*1000 times"),
        (40, None, "40 m.*0.1 times"),
        (10, 2.0, "2 m in training.*0.2mm"),
    ],
)
def test_an_implausible_median_comes_with_the_likely_unit(median_m, trained_m, words):
    with pytest.warns(gf.InputWarning, match=words):
        warn_if_implausible(median_m, "a", trained_m)


@pytest.mark.parametrize(
    ("file", "unit_m", "encoding", "valid", "median_mm"),
    [
        ("open3d/00000.png", None, None, 267_129, 1861),
        ("open3d/TUM_depth.png", 0.0002, None, 248_250, 2415),
        ("open3d/SUN_depth.png", None, "sun-rgbd", 251_188, 2723),
        ("cleargrasp/000000080-opaque-depth-img.exr", None, None, 840_522, 599),
        ("cleargrasp/000000080-transparent-depth-img.exr", None, None, 796_325, 619),
    ],
)
def test_real_files(file, unit_m, encoding, valid, median_mm, real_data):
    depth = to_units(read_depth(real_data / "formats" / file, encoding), unit_m, MILLIMETRE, file)
    assert (has_reading(depth).sum(), np.median(depth[has_reading(depth)])) == (valid, median_mm)


def test_real_disparity_is_refused(real_data):
    with pytest.raises(gf.InputError, match="disparity"):
        read_depth(real_data / "formats/open3d/NYU_depth.pgm")
