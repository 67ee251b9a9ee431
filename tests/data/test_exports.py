"""What annotation tools export gives the masks that were drawn, and classes go by their names."""

import base64
import io
import json
import pickle

import numpy as np
import pytest
from PIL import Image

import gpuforest as gf
from gpuforest.data.reading import read_store, source_stamp
from gpuforest.data.shapes import FOCAL_PX, draw_shapes
from tests.data.writers import COLOURS, image

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")

DEPTH = np.full((60, 80), 1000, np.uint16)
BOXES = {"table": (10, 6, 70, 54), "tea cup": (20, 12, 40, 30)}  # left, top, right and bottom edges
TRUTH = np.full(DEPTH.shape, "background", object)
for _name, (_left, _top, _right, _bottom) in BOXES.items():
    TRUTH[_top:_bottom, _left:_right] = _name


def corners(name, inset=0):
    left, top, right, bottom = BOXES[name]
    return [[left, top], [right - inset, top], [right - inset, bottom - inset], [left, bottom - inset]]


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        image(path, content)
    else:
        path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8-sig")


def white(name):
    return (name == TRUTH) * np.uint8(255)


def labelme(folder, *shapes, name="a"):
    shapes = shapes or [{"label": each, "points": corners(each, 1)} for each in BOXES]
    put(folder / f"{name}.json", {"shapes": shapes, "imageHeight": 60, "imageWidth": 80})


def labelme_of_other_shapes(folder):
    patch = io.BytesIO()
    Image.new("L", (20, 18), 1).save(patch, "PNG")
    table = {"label": "table", "shape_type": "rectangle", "points": corners("table", 1)[2::-2]}
    cup = {"label": "tea cup", "shape_type": "mask", "points": corners("tea cup")[::2]}
    labelme(folder, table, cup | {"mask": base64.b64encode(patch.getvalue()).decode()})


def coco(folder, outline, file_name="rgb/a.jpg", place="annotations/instances.json"):
    document = {
        "images": [{"id": 7, "file_name": file_name, "width": 80, "height": 60}],
        "categories": [{"id": i, "name": name} for i, name in enumerate(["all", *BOXES])],
        "annotations": [
            {"image_id": 7, "category_id": i, "segmentation": outline(name)}
            for i, name in reversed(list(enumerate(BOXES, 1)))
        ],
    }
    put(folder / place, document)


def polygon(name):
    return [np.ravel(corners(name)).tolist()]


def run_lengths(name):
    edges = np.flatnonzero(np.diff(white(name).ravel("F"), prepend=0, append=1))
    return {"size": [60, 80], "counts": np.diff(edges, prepend=0).tolist()}


def run_text(name):
    runs = pytest.importorskip("pycocotools.mask").encode(np.asfortranarray(white(name) // 255))
    return runs | {"counts": runs["counts"].decode()}


def yolo(folder):
    lines = [[i, *(np.array(corners(name)) / [80, 60]).ravel()] for i, name in enumerate(BOXES)]
    put(folder / "labels/a.txt", "".join(" ".join(map(str, line)) + "\r\n" for line in lines))
    put(folder / "data.yaml", "nc: 2\nnames: [table, tea cup]\n")


def label_studio(folder):
    result = [{"value": {"brushlabels": [name]}} for name in BOXES]
    task = {"id": 3, "data": {"image": "/data/upload/1/0a1b2c3d-a.png"}, "annotations": [{"result": result}]}
    put(folder / "project.json", [task])
    put(folder / "masks/task-3-annotation-8-by-1-tag-table-0.png", white("background"))
    for name in BOXES:
        put(folder / f"masks/task-3-annotation-11-by-me-x.org-my-tag-{name}-0.png", white(name))


VALUES = (TRUTH == "table") * np.uint8(1) + (TRUTH == "tea cup") * np.uint8(2)


def listed(name, text, mask=VALUES):
    return lambda folder: (put(folder / "masks/a.png", mask), put(folder / name, text))


EXPORTS = {
    "labelme": labelme,
    "labelme's other shapes": labelme_of_other_shapes,
    "coco polygons": lambda folder: coco(folder, polygon),
    "coco run lengths": lambda folder: coco(folder, run_lengths, "images\\a.png"),
    "roboflow's coco": lambda folder: coco(folder, run_text, "a_png.rf.0f1e.jpg", "train/_annotations.json"),
    "yolo": yolo,
    "label studio": label_studio,
    "roboflow's list": listed(
        "_classes.csv", "Pixel Value, Class\n0, background\n1.0, table\n2.0e+00, tea cup\n"
    ),
    "a plain list": listed("classes.txt", "background\r\ntable\r\n\r\ntea cup\r\n"),
    "labelme's list": listed("labels.txt", "__ignore__\n_background_\ntable\ntea cup\n"),
    "a numbered list": listed("masks/class_names.txt", "# id name\n2 tea cup\n1: table\n0 background\n"),
    "id2label": listed("id2label.json", {"0": "background", "1": "table", "2": "tea cup"}),
    "camvid": listed(
        "class_dict.csv", "name;r;g;b\nbackground;0;0;0\ntable;255;0;0\ntea cup;0;0;255", COLOURS[VALUES]
    ),
    "cvat's camvid": listed(
        "label_colors.txt", "0 0 0 background\n0 0 255 tea cup\n255 0 0 table", COLOURS[VALUES]
    ),
}


@pytest.fixture
def folder(tmp_path):
    pytest.importorskip("pycocotools")
    put(tmp_path / "in/depth/a.png", DEPTH)
    return tmp_path / "in"


def names_in(data):
    """The class name of each of the first frame's pixels."""
    store = read_store(data, 0.001)
    names = [name.strip("_") for name in store.classes.names]
    return np.array([*names, None], object).take(store.box(0)[1][:-1, :-1], mode="clip")


@pytest.mark.filterwarnings("error::gpuforest.InputWarning")
@pytest.mark.parametrize("tool", EXPORTS)
def test_an_export_gives_what_was_drawn(tool, folder):
    EXPORTS[tool](folder)
    data = pickle.loads(pickle.dumps(gf.open_dataset(folder, FOCAL_PX)))
    assert np.array_equal(names_in(data), TRUTH)


def test_bops_visible_masks_take_their_objects_numbers(folder):
    (folder / "depth/a.png").rename(folder / "depth/000004.png")
    put(folder / "scene_gt.json", {"4": [{"obj_id": 5}, {"obj_id": 2}]})
    for i, name in enumerate(BOXES):
        put(folder / f"mask_visib/000004_00000{i}.png", white(name))
        put(folder / f"mask/000004_00000{i}.png", white("background"))
    data = gf.open_dataset(folder, FOCAL_PX)
    assert np.array_equal(data.sources[0].read(("depth",))[0].mask, np.array([0, 5, 2])[VALUES])
    before = source_stamp(data)
    put(folder / "mask_visib/000004_000001.png", white("background"))
    assert source_stamp(data) != before


def test_declared_classes_give_the_values_and_catch_a_misspelling(folder):
    labelme(folder)
    put(folder / "dataset.json", {"classes": [{"name": "room", "value": 0}, {"name": "table", "value": 9}]})
    with pytest.raises(gf.InputError, match=r"a\.json has the class 'tea cup'"):
        gf.open_dataset(folder)
    expected = np.array(["room", "table", None])[VALUES]
    assert np.array_equal(names_in(gf.open_dataset(folder, FOCAL_PX, ignore="tea cup")), expected)


def test_a_list_that_does_not_fit_the_masks_names_nothing(folder):
    listed("classes.txt", "table\ntea cup\n")(folder)
    with pytest.warns(gf.InputWarning, match=r"classes\.txt does not name 2"):
        assert np.array_equal(names_in(gf.open_dataset(folder, FOCAL_PX)), VALUES.astype(str))


@pytest.mark.parametrize(
    ("write", "words"),
    [
        (lambda folder: coco(folder, lambda name: []), "boxes with no outline"),
        (lambda folder: coco(folder, lambda name: [[0, 0, 1e12, 0, 5, 5]]), "far outside"),
        (
            lambda folder: coco(folder, lambda name: {"size": [60, 80], "counts": [5, 10**6]}),
            "instances.json",
        ),
        (lambda folder: (coco(folder, polygon), labelme(folder)), "both annotate"),
        (lambda folder: coco(folder, polygon, "other.jpg"), "annotations/instances.json"),
        (lambda folder: put(folder / "labels/a.txt", "0 0.5 0.5 0.2 0.2"), "line 1: these are YOLO's boxes"),
        (lambda folder: put(folder / "labels/a.txt", "\n0 9 9 30 9 30 30"), "line 2"),
        (lambda folder: labelme(folder, {"label": "a", "points": [], "shape_type": "cuboid"}), "'cuboid'"),
        (lambda folder: labelme(folder, {"label": "a"}), "a.json is damaged"),
        (lambda folder: put(folder / "a.json", '{"shapes": ['), "a.json is not used"),
        (lambda folder: (label_studio(folder), (folder / "project.json").unlink()), "project as JSON"),
    ],
)
def test_an_export_that_cannot_be_used_says_why(write, words, folder, command, tmp_path):
    write(folder)
    command("train", folder, "-o", tmp_path / "m").assert_refused(words)


def test_where_numbers_differ_names_decide_in_training_and_in_scoring(tmp_path):
    depth, labels = draw_shapes(6)
    names = np.array(["wall", "ball", "box"])

    def saved(name, orders):
        for i, order in enumerate(orders):
            put(tmp_path / name / f"depth/{i}.png", depth[i])
            put(tmp_path / name / f"{i}_json/label.png", np.argsort(order).astype(np.uint8)[labels[i]])
            put(tmp_path / name / f"{i}_json/label_names.txt", "\n".join(names[list(order)]))
        return tmp_path / name

    mixed = gf.open_dataset(saved("mixed", [(0, 1, 2), (2, 0, 1), (1, 2, 0)] * 2), FOCAL_PX)
    model = gf.RandomForest(1, 8, pixels=500, device="cpu").fit(mixed)
    assert model.classes.names == ["ball", "box", "wall"]
    expected = [np.count_nonzero((labels == k) & (depth > 0)) for k in (1, 2, 0)]
    other = saved("other", [(2, 1, 0)] * 6)
    with pytest.warns(gf.InputWarning, match="trained on"):
        reports = [model.evaluate(gf.open_dataset(other, FOCAL_PX, ignore=each)) for each in (None, "wall")]
    assert [report.confusion.sum(axis=1).tolist() for report in reports] == [expected, [*expected[:2], 0]]
    assert reports[0].mean_iou > 0.5
