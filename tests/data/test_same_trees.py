"""However a dataset is saved, it trains the trees that its arrays train."""

import unicodedata

import numpy as np
import pytest

import gpuforest as gf
from gpuforest.data.shapes import FOCAL_PX, draw_shapes
from tests.data.writers import COLOURS, DEPTH_FORMS, LABELMAP, MASK_FORMS, image

DEPTH, LABELS = draw_shapes(4, seed=3)


def trees_of(data):
    trees = gf.RandomForest(1, 6, pixels=300, n_candidates=16, device="cpu").fit(data).grown.trees
    assert len(trees.nodes) > 30
    return trees.nodes.tobytes(), trees.values.tobytes()


@pytest.fixture(scope="module")
def expected():
    return trees_of(gf.Dataset.from_arrays(DEPTH, LABELS, FOCAL_PX))


def save(folder, pattern, arrays, write=image):
    for i, array in enumerate(arrays):
        path = folder / pattern.format(i, take=i // 2)
        path.parent.mkdir(parents=True, exist_ok=True)
        write(path, array)


def test_other_data_trains_other_trees(expected):
    assert trees_of(gf.Dataset.from_arrays(DEPTH + (DEPTH > 2000), LABELS, FOCAL_PX)) != expected


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", DEPTH_FORMS)
def test_depth_encodings(form, expected, tmp_path):
    extension, write, options = DEPTH_FORMS[form]
    save(tmp_path, "{}_depth." + extension, DEPTH, write)
    save(tmp_path, "{}_label.png", LABELS)
    assert trees_of(gf.open_dataset(tmp_path, FOCAL_PX, **options)) == expected


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", MASK_FORMS)
def test_mask_encodings(form, expected, tmp_path):
    extension, write, needs_labelmap = MASK_FORMS[form]
    save(tmp_path, "{}_depth.png", DEPTH)
    save(tmp_path, "{}_label." + extension, LABELS, write)
    if needs_labelmap:
        (tmp_path / "labelmap.txt").write_text(LABELMAP)
    assert trees_of(gf.open_dataset(tmp_path, FOCAL_PX)) == expected


@pytest.mark.parametrize(
    ("depth", "masks"),
    [
        ("{}_depth.png", "{}_labels.png"),
        ("{}_Depth.PNG", "{}_MASK.Png"),
        ("{}_depth.png", "{}_ground_truth.png"),
        ("{}_depth.png", "{}_depth_mask.png"),
        ("{}.png", "{}_label.png"),
        ("{}-depth.png", "{}-label.png"),
        ("frame-{}.depth.png", "frame-{}.mask.png"),
        ("{}_depth_u16.png", "{}_color_masks.png"),
        ("depth_{}.png", "label_{}.png"),
        ("depths/{}.png", "mask/{}.png"),
        ("frames/{}/depth.png", "frames/{}/label.png"),
        ("depth/a {}.png", "train/a-{}_png.rf.0a1b2c_mask.png"),
        ("depth/{}.png", "labels/{}.png"),
        ("images/{}.png", "masks/{}.png"),
        ("img_dir/train/{}.png", "ann_dir/train/{}.png"),
        ("train/take{take}/depth/{}.png", "train/take{take}/labels/{}.png"),
        ("depth/take{take}/{}.png", "SegmentationClass/take{take}/{}.png"),
        ("depth/{}_depth.png", "SegmentationClass/{}_depth.png"),
        ("my café/a {}_depth.png", unicodedata.normalize("NFD", "my café/a {}_label.png")),
    ],
)
def test_layouts_among_other_files(depth, masks, expected, tmp_path):
    save(tmp_path, depth, DEPTH)
    save(tmp_path, masks, LABELS)
    for pictures in (
        "rgb/{}.png",
        "SegmentationObject/{}.png",
        "{}_color.png",
        "{}.jpg",
        "{}_overlay.png",
        "{}_depth_u8.png",
    ):
        save(tmp_path, pictures, COLOURS[LABELS])
    for litter in (".DS_Store", "._0_depth.png", "Thumbs.db"):
        (tmp_path / litter).write_bytes(b"\0\5\26\7")
    assert trees_of(gf.open_dataset(tmp_path, FOCAL_PX)) == expected


def test_patterns(expected, tmp_path):
    save(tmp_path, "scans/take{take}/d-{}.png", DEPTH)
    save(tmp_path, "truth/take{take}/{} (final).png", LABELS)
    patterns = {"depth_files": "scans/**/d-*.png", "mask_files": "truth/**/* (final).png"}
    data = gf.open_dataset(tmp_path, FOCAL_PX, **patterns)
    assert data.names[0] == "scans/take0/d-0"
    assert trees_of(data) == expected


def test_colour_images_with_the_depth_frames_names(expected, tmp_path):
    save(tmp_path, "{}.tif", DEPTH)
    save(tmp_path, "{}.png", COLOURS[LABELS])
    save(tmp_path, "{}_mask.png", LABELS)
    with pytest.warns(gf.InputWarning, match="skipping 4 colour"):
        assert trees_of(gf.open_dataset(tmp_path, FOCAL_PX)) == expected


@pytest.mark.parametrize(
    "alter",
    [
        lambda depth: np.repeat(depth, 2, axis=2)[:, :, ::2],
        lambda depth: np.broadcast_to(depth, depth.shape),
        lambda depth: depth.astype(">u2"),
        lambda depth: depth.astype(np.int32),
        lambda depth: depth / 1000,
    ],
    ids=["strided", "read-only", "big-endian", "int32", "float64"],
)
def test_arrays(alter, expected):
    assert trees_of(gf.Dataset.from_arrays(alter(DEPTH), LABELS, FOCAL_PX)) == expected
