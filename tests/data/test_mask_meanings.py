"""Masks whose values are not simply classes, masks in several files, and exports that are not read."""

import numpy as np
import pytest

import gpuforest as gf
from gpuforest.data.reading import read_store
from gpuforest.reports.survey import survey_dataset
from tests.data.test_pictures import MASKS, PHOTOS, put, write_layout

pytestmark = pytest.mark.filterwarnings("error::gpuforest.InputWarning")


def cells(count, size=6, step=9):
    mask = np.zeros(MASKS[0].shape, np.uint16)
    for number in range(count):
        row, column = (step * each for each in divmod(number, 64 // step))
        mask[row : row + size, column : column + size] = number + 1
    return mask


CELLS = np.array([cells(9), cells(7), cells(12)])
STROKES = MASKS * 0
STROKES[:, 2:4, 5:60], STROKES[:, 12:14, 8:26], STROKES[:, 33:35, 36:48] = 1, 2, 3


def pixels(folder, **options):
    survey = survey_dataset(folder, **options)
    return {each.name: each.pixels for each in survey.classes}, " ".join(survey.notes)


@pytest.mark.parametrize("picture", ["w{}_img.tif", "w{}.tif"])
def test_cellposes_cells_are_one_class(picture, tmp_path):
    micrographs = 300 + 2000 * np.minimum(CELLS, 1) + ("img" not in picture) * PHOTOS[..., 0]
    write_layout(tmp_path, picture, "w{}_masks.tif", photos=micrographs.astype(np.uint16), masks=CELLS)
    put(tmp_path / "w0_flows.tif", CELLS[0].astype(np.float32))
    np.save(tmp_path / "w0_seg.npy", {"masks": CELLS[0]})
    assert pixels(tmp_path)[0] == {"background": (CELLS == 0).sum(), "object": (CELLS > 0).sum()}
    assert gf.open_dataset(tmp_path).frame(0).depth is None
    assert len(pixels(tmp_path, mask_values="classes")[0]) == 13


def test_classes_under_cellposes_names_stay_classes(tmp_path):
    write_layout(tmp_path, "{}.png", "{}_masks.png")
    assert list(pixels(tmp_path)[0]) == ["0", "1", "2"]


@pytest.mark.parametrize("masks", [CELLS, CELLS * 7, np.array([cells(n, 9) for n in (6, 9, 12)])])
def test_numbered_objects_are_named_and_then_one_class(masks, tmp_path):
    write_layout(tmp_path, "images/{}.png", "masks/{}.png", masks=masks)
    assert "`mask_values='objects'`" in pixels(tmp_path)[1]
    with pytest.warns(gf.InputWarning, match="seem to number objects"):
        read_store(gf.open_dataset(tmp_path).using(None), 0.001, families=("colour",))
    assert np.array_equal(gf.open_dataset(tmp_path, mask_values="objects").frame(2).mask, masks[2] > 0)


def test_more_objects_than_there_may_be_classes(tmp_path):
    write_layout(tmp_path, "{}.png", "{}_label.png", photos=PHOTOS[:1], masks=[cells(300, 2, 3)])
    with pytest.raises(gf.InputError, match="`mask_values='objects'`"):
        gf.open_dataset(tmp_path).frame(0)
    assert pixels(tmp_path, mask_values="objects")[0]["object"] == 1200


@pytest.mark.parametrize("masks", [[cells(12, 9)] * 3, np.where(CELLS, CELLS % 5 + 1, 0), MASKS])
def test_parts_and_kinds_of_object_raise_no_doubt(masks, tmp_path):
    write_layout(tmp_path, "images/{}.png", "masks/{}.png", masks=masks)
    assert pixels(tmp_path)[1] == ""


def test_0_is_unpainted_in_ilastiks_labels(tmp_path):
    write_layout(tmp_path, "s{}.png", "s{}_Labels.png", "s{}_Probabilities.tif", masks=STROKES)
    put(tmp_path / "s0_Simple Segmentation.png", MASKS[0] + 1)
    assert pixels(tmp_path) == ({"1": 330, "2": 108, "3": 72}, "")
    assert "0" in pixels(tmp_path, mask_values="classes")[0]
    write_layout(tmp_path, "s{}.png", "s{}_Labels.png", masks=MASKS & 1)
    assert list(pixels(tmp_path)[0]) == ["0", "1"]


def test_strokes_under_other_names_are_named(tmp_path):
    write_layout(tmp_path, "s{}.png", "s{}_mask.png", masks=STROKES)
    assert "if it is only unpainted, give `ignore='0'`" in pixels(tmp_path)[1]
    assert pixels(tmp_path, ignore=0)[1] == ""


def test_0_is_no_label_in_ade20k(tmp_path):
    write_layout(tmp_path, "images/training/ADE_train_0{}.jpg", "annotations/training/ADE_train_0{}.png")
    (tmp_path / "objectInfo150.txt").write_text("Idx\tRatio\tName\n1\t0.2\twall\n2\t0.1\tbuilding, edifice\n")
    assert list(pixels(tmp_path)[0]) == ["wall", "building, edifice"]


def test_a_numbered_second_mask_is_added_and_any_other_is_named(tmp_path):
    write_layout(tmp_path, "{}.png", "{}_mask.png", masks=MASKS & 1)
    put(tmp_path / "0_mask_1.png", MASKS[0] & 2)
    with pytest.warns(gf.InputWarning, match=r"adding 1 numbered mask.*0_mask_1\.png"):
        data = gf.open_dataset(tmp_path)
    assert np.array_equal(data.frame(0).mask, MASKS[0])
    put(tmp_path / "0_mask_1.png", MASKS[0] * 2)
    with pytest.raises(gf.InputError, match=r"0_mask_1\.png are for the same frame, and disagree"):
        data.frame(0)
    (tmp_path / "0_mask_1.png").rename(tmp_path / "0_mask (copy).png")
    with pytest.warns(gf.InputWarning, match=r"not using 1 second mask.*0_mask \(copy\)\.png"):
        assert len(gf.open_dataset(tmp_path)) == 3


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"labels/a.txt": "0 .5 .5 .2 .2 .4 .4 2 .6 .6 1"}, "YOLO's pose labels"),
        ({"labels/a.txt": "0 .5 .5 .2 .2 .4 .4 .6 .6", "hands.yaml": "kpt_shape: [2, 2]"}, "YOLO's pose"),
        ({"annotations.xml": "<annotations>\n <version>1.1</version>"}, "CVAT's own XML.*Segmentation mask"),
        ({"Annotations/a.xml": "<annotation><object><bndbox>"}, "Pascal VOC's XML of boxes"),
        ({"ann/a.jpg.json": '{"objects": [{"classTitle": "cup"}]}'}, "Supervisely.*Export to COCO"),
        ({"via.json": '{"a.jpg9": {"regions": [{"shape_attributes": {}}]}}'}, r"\(VIA\).*COCO format"),
        ({"via.csv": "filename,region_shape_attributes"}, r"\(VIA\).*COCO format"),
        ({"a_seg.npy": ""}, "cellpose's own file"),
    ],
)
def test_an_export_that_is_not_read_is_named(files, words, tmp_path):
    put(tmp_path / "images/a.jpg", PHOTOS[0])
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    with pytest.raises(gf.InputError, match=words):
        gf.open_dataset(tmp_path)


def test_depth_as_csv_is_told_how_to_convert(command, tmp_path):
    (tmp_path / "take_Depth_1.csv").write_text("1.5,1.6\n1.5,1.7\n")
    for source in (tmp_path, tmp_path / "take_Depth_1.csv"):
        command("inspect", source).assert_refused("is a CSV table", "numpy.loadtxt")
