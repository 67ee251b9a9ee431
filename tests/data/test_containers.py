"""Depth in containers, renders and point clouds, and numbers that are not depth."""

import warnings

import numpy as np
import pytest
from scipy.io import savemat

import gpuforest as gf
from gpuforest.data.depth.units import depth_in as millimetres_of
from gpuforest.data.shapes import FOCAL_PX, draw_shapes
from tests.data.writers import exr, image, metres, npy, packed_png

STACK, LABELS = draw_shapes(5, seed=4)
DEPTH = STACK[0]
VIEWER_CSV = "Frame Info: \nType,Depth\nFormat,Z16\nResolution x,80\nResolution y,60\n\nIntrinsic:,\n"
VIEWER_CSV += "Fx,81.5\nFy,81.5\nPPx,41\nPPy,29\n"


def points(depth=DEPTH):
    rows, columns = np.indices(depth.shape)
    rays = np.dstack([(columns - 40) / FOCAL_PX, (rows - 30) / FOCAL_PX, np.ones(depth.shape)])
    return (rays * metres(depth, np.nan)[..., None]).astype(np.float32)


def tiff(path, array, **options):
    pytest.importorskip("tifffile").imwrite(path, array, **options)


def hdf5(path, header=None, **arrays):
    with pytest.importorskip("h5py").File(path, "w", userblock_size=header and 512) as file:
        file.update(arrays)
    if header:
        path.write_bytes(header + path.read_bytes()[len(header) :])


def pcd(path, cloud, height=60):
    header = "VERSION 0.7\nFIELDS x y z label\nSIZE 4 4 4 4\nTYPE F F F F\nCOUNT 1 1 1 1\n"
    header += f"WIDTH {4800 // height}\nHEIGHT {height}\nVIEWPOINT 0 0 0 1 0 0 0\nPOINTS 4800\nDATA binary\n"
    pytest.importorskip("pypcd4")
    path.write_bytes(header.encode() + np.dstack([cloud, LABELS[0]]).astype("<f4").tobytes())


def snapshot(path):
    path.write_bytes(DEPTH.tobytes())
    path.with_name(f"{path.stem}_metadata.csv").write_text(VIEWER_CSV)


def wide_png(path, *channels):
    pytest.importorskip("imagecodecs")
    kind = {2: 4, 3: 2, 4: 6}[len(channels)]
    packed_png(path, np.dstack(channels).astype(">u2").reshape(60, -1), 80, 16, kind)


def layers(**passes):
    return {f"ViewLayer.{name.replace('_', '.')}": pixels for name, pixels in passes.items()}


M, ONES = metres(DEPTH), np.ones(DEPTH.shape, np.float32)
FORMS = {
    "a.pfm": lambda p: p.write_bytes(b"Pf\n80 60\n-1\n" + M[::-1].astype("<f4").tobytes()),
    "named.npz": lambda p: np.savez(p, rgb=np.zeros((60, 80, 3), "u1"), depth=DEPTH, K=np.eye(3)),
    "unnamed.npz": lambda p: np.savez_compressed(p, M),
    "a.h5": lambda p: hdf5(p, **{"frame/depth": M, "frame/depth_noise": ONES, "version": 2}),
    "a.mat": lambda p: savemat(p, {"depths": M, "rawDepths": ONES, "labels": LABELS[0]}),
    "v73.mat": lambda p: hdf5(p, b"MATLAB 7.3 MAT-file", depths=M.T),
    "a.pcd": lambda p: pcd(p, points()),
    "xyz.npy": lambda p: npy(p, points()),
    "xyzw.npy": lambda p: npy(p, np.dstack([points(), ONES * 7])),
    "opengl.npy": lambda p: npy(p, points() * [1, -1, -1]),
    "xyz in mm.npy": lambda p: npy(p, np.rint(np.nan_to_num(points()) * 1000).astype(np.int16)),
    "xyz.tif": lambda p: tiff(p, points(), photometric="rgb"),
    "planar.tif": lambda p: tiff(p, np.stack([DEPTH] * 3), photometric="rgb", planarconfig="separate"),
    "rgb.tif": lambda p: tiff(p, np.dstack([DEPTH] * 3), photometric="rgb"),
    "rgb.png": lambda p: wide_png(p, DEPTH, DEPTH, DEPTH),
    "alpha.png": lambda p: wide_png(p, DEPTH, np.full_like(DEPTH, 65535)),
    "1_Depth.raw": snapshot,
    "background.exr": lambda p: exr(p, **dict.fromkeys("RGB", metres(DEPTH, 1e10))),
    "passes.exr": lambda p: exr(
        p, **layers(Depth_Z=M, Normal_X=ONES, Normal_Y=ONES, Normal_Z=ONES, Mist_Z=ONES)
    ),
    "node.exr": lambda p: exr(p, **{"Depth.V": M, "Image.R": ONES, "Image.G": ONES, "Image.B": M}),
    "xyz.exr": lambda p: exr(p, **dict(zip("XYZ", np.moveaxis(points(), 2, 0), strict=True))),
}


def depth_in(path, **options):
    return np.array([millimetres_of(frame) for frame in gf.open_source(path, **options)])


@pytest.mark.filterwarnings("error::gpuforest.InputWarning")
@pytest.mark.parametrize("name", FORMS)
def test_a_container_alone_or_in_a_folder_and_cut_short(name, tmp_path):
    path = tmp_path / name.replace("rgb", "equal")
    FORMS[name](path)
    assert np.array_equal(depth_in(path), [DEPTH])
    assert np.array_equal(depth_in(tmp_path), [DEPTH])
    whole = path.read_bytes()
    for share in (0, 0.02, 0.5):
        path.write_bytes(whole[: int(share * len(whole))])
        with pytest.raises(gf.InputError, match=path.name):
            depth_in(path)


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("order", "<>")
def test_a_tiff_of_any_number_type(order, compression, tmp_path):
    for kind in ("u2", "i2", "u4", "i4", "u8", "f4", "f8"):
        array = (metres(DEPTH) if "f" in kind else DEPTH).astype(kind)
        tiff(tmp_path / "a.tif", array, byteorder=order, compression=compression)
        assert np.array_equal(depth_in(tmp_path / "a.tif"), [DEPTH]), kind


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.npz", lambda p: np.savez(p, depth=STACK)),
        ("a.npy", lambda p: npy(p, np.array([points(frame) for frame in STACK]))),
        ("a.hdf5", lambda p: hdf5(p, depth=STACK)),
        ("a.mat", lambda p: savemat(p, {"depths": np.moveaxis(STACK, 0, 2)})),
        ("b.mat", lambda p: hdf5(p, b"MATLAB 7.3 MAT-file", depths=STACK.transpose(0, 2, 1))),
    ],
)
def test_stacks(name, write, tmp_path):
    write(tmp_path / name)
    assert np.array_equal(depth_in(tmp_path / name), STACK)


def test_an_array_is_chosen_by_name_and_never_guessed(command, tmp_path):
    np.savez(tmp_path / "a.npz", left=DEPTH, right=STACK[1])
    command("inspect", tmp_path / "a.npz").assert_refused("left, right", "--depth-array")
    assert np.array_equal(depth_in(tmp_path / "a.npz", depth_array="right"), STACK[1:2])
    hdf5(tmp_path / "b.hdf5", distance=M)
    command("inspect", tmp_path / "b.hdf5").assert_refused("distance", "--depth-array")
    exr(tmp_path / "c.exr", **{"near.Depth.Z": M, "far.Depth.Z": M * 2})
    command("inspect", tmp_path / "c.exr").assert_refused("far.Depth, near.Depth")
    assert np.array_equal(depth_in(tmp_path / "c.exr", depth_array="near.Depth"), [DEPTH])


@pytest.mark.parametrize(("name", "array"), [("a.mat", "labels"), ("a.pcd", "label")])
def test_a_file_may_hold_its_own_mask(name, array, tmp_path):
    FORMS[name](tmp_path / name)
    with pytest.raises(gf.InputError, match="`mask_array`"):
        gf.open_dataset(tmp_path)
    mask = gf.open_dataset(tmp_path, mask_array=array).indexed(0).mask
    assert mask.counts.tolist() == np.bincount(LABELS[0][DEPTH > 0]).tolist()


@pytest.mark.parametrize("far", [1e10, 1000])
def test_a_rendered_background_is_no_reading_however_large(far, forest, tmp_path):
    small = DEPTH * (LABELS[0] == 1)
    npy(tmp_path / "a.npy", metres(small, far))
    assert np.array_equal(depth_in(tmp_path / "a.npy"), [small])
    assert np.array_equal(forest.predict(metres(small, far)), forest.predict(small))


GRAIN = np.random.default_rng(0).normal(1, 0.04, DEPTH.shape)
PACKED = np.dstack([DEPTH * 0, DEPTH >> 8, DEPTH & 255]).astype(np.uint8)


@pytest.mark.parametrize(
    ("stored", "words", "options"),
    [
        (DEPTH << 3 | (LABELS[0] > 0), "kinect-player", {"depth_encoding": "kinect-player"}),
        (DEPTH.byteswap(), "bytes swapped", {"depth_encoding": "swapped"}),
        (PACKED, "nyu-hand", {"depth_encoding": "nyu-hand"}),
        (
            np.where(DEPTH, 1084 - 325_000 // np.maximum(DEPTH, 1).astype(int), 2047).astype("u2"),
            "disparity",
            None,
        ),
        ((DEPTH * GRAIN).astype("u2"), "infrared", None),
    ],
)
def test_other_encodings_are_named_and_then_read(stored, words, options, command, tmp_path):
    image(tmp_path / "a.png", stored)
    for path in (tmp_path / "a.png", tmp_path):
        outcome = command("inspect", path)
        assert words in outcome.out + outcome.err
    if options:
        assert np.array_equal(depth_in(tmp_path / "a.png", **options), [DEPTH])


def test_a_stated_value_is_no_reading(tmp_path):
    small = DEPTH * (LABELS[0] > 0)
    image(tmp_path / "a_depth.png", np.where(small, small, np.uint16(32001)))
    image(tmp_path / "a_label.png", LABELS[0])
    with pytest.warns(gf.InputWarning, match="`no_reading=32001`"):
        gf.open_dataset(tmp_path).frame(0)
    (tmp_path / "dataset.json").write_text('{"no_reading": 32001}')
    assert np.array_equal(gf.open_dataset(tmp_path).frame(0).depth, small)


@pytest.mark.parametrize("way", ["stack", "folder", "train", "evaluate", "predict"])
def test_a_unit_that_changes_part_way_is_named(way, forest, tmp_path):
    mixed = STACK * np.array([1, 1, 1, 5, 5], np.uint16)[:, None, None]
    for i, frame in enumerate(mixed):
        image(tmp_path / f"{i}.png", frame)
    data = gf.Dataset.from_arrays(mixed, LABELS, FOCAL_PX)
    ways = {
        "stack": lambda: (npy(tmp_path / "a.npy", mixed), depth_in(tmp_path / "a.npy")),
        "folder": lambda: depth_in(tmp_path),
        "train": lambda: gf.RandomForest(1, 2, pixels=50, device="cpu").fit(data),
        "evaluate": lambda: forest.evaluate(data),
        "predict": lambda: forest.predict(mixed),
    }
    with pytest.warns(gf.InputWarning, match=r"(frame 3 of \S+|3\.png|depth\[3\]) reads [45]\.?\d* times"):
        ways[way]()


@pytest.mark.parametrize(("name", "words"), [("a.svo2", "ZED"), ("a.ply", "organised")])
def test_a_format_that_is_not_read_is_named(name, words, command, forest_file, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / name).write_bytes(b"\x1aE\xdf\xa3" * 20)
    command("inspect", tmp_path / "in" / name).assert_refused(name, words)
    command("label", forest_file, tmp_path / "in", "--json").assert_refused(name, words)


def test_a_cloud_with_no_rows_and_a_snapshot_with_no_size(command, tmp_path):
    pcd(tmp_path / "a.pcd", points(), height=1)
    command("inspect", tmp_path / "a.pcd").assert_refused("organised")
    (tmp_path / "1_Depth.raw").write_bytes(DEPTH.tobytes())
    command("inspect", tmp_path / "1_Depth.raw").assert_refused("1_Depth_metadata.csv")


def test_a_model_is_known_whatever_it_is_called(command, forest, tmp_path):
    forest.save(tmp_path / "model.h5")
    assert str(forest) in command("inspect", tmp_path / "model.h5").out


def test_arrays_of_points_are_one_frame_and_rgbd_is_refused(forest):
    rgbd = np.dstack([np.random.default_rng(0).random((60, 80, 3)), M])
    for frame in (points(), DEPTH[..., None]):
        assert np.array_equal(forest.predict(frame), forest.predict(DEPTH))
        for mask in (LABELS[0], LABELS[0][..., None]):
            (read,) = gf.Dataset.from_arrays(frame, mask).map(lambda each: each.depth, 0.001, 1)
            assert np.array_equal(read, DEPTH)
    for refused in (lambda: forest.predict(rgbd), lambda: gf.Dataset.from_arrays(rgbd, LABELS[0]).frame(0)):
        with pytest.raises(gf.InputError, match=r"\(60, 80, 4\).*array\[\.\.\., 3\]"):
            refused()


def test_what_a_masked_array_hides_is_not_used(forest):
    hidden = np.ma.masked_array(STACK, LABELS == 2)
    assert np.array_equal(forest.predict(list(hidden)), forest.predict(STACK * (LABELS != 2)))
    frame = gf.Dataset.from_arrays(hidden, np.ma.masked_equal(LABELS, 1)).indexed(0)
    assert np.array_equal(frame.depth, DEPTH * (LABELS[0] != 2))
    assert frame.mask.codes == [-1, 0]


@pytest.mark.parametrize(("focal", "words"), [(3.04, "171°.*millimetres"), (20, "127°.*`focal=227`")])
def test_a_focal_length_that_is_not_in_pixels(focal, words, forest, shapes_folder):
    for use in (
        lambda: forest.predict(DEPTH, focal),
        lambda: gf.Dataset.from_arrays(DEPTH, LABELS[0], focal).frame(0),
        lambda: depth_in(shapes_folder, focal=focal),
    ):
        with pytest.warns(gf.InputWarning, match=words):
            use()


def test_a_principal_point_that_is_for_another_size(shapes_folder):
    camera = shapes_folder / "camera.txt"
    camera.write_text("600 600 300 225")
    with pytest.raises(gf.InputError, match=r"outside.*7\.5 times as wide.*`focal=80`"):
        gf.open_dataset(shapes_folder, camera=camera).frame(0)
    with warnings.catch_warnings(action="error"):
        assert next(iter(gf.open_source(shapes_folder, 80, camera=camera))).camera == gf.Camera(80, 60, 80)
    camera.write_text("40 40 20 15")
    with pytest.warns(gf.InputWarning, match="far from the middle.*`focal=80`"):
        depth_in(shapes_folder, camera=camera)
