"""The exported library gives Python's answers, and says what is wrong with anything else."""

from pathlib import Path

import numpy as np
import pytest

import gpuforest as gf
from gpuforest.data.shapes import draw_shapes
from gpuforest.models.labelling.refining import Smoothing
from tests.export.cases import MODELS, PICTURE_FEATURES, frames, output_of, run, trained, with_pictures

pytestmark = pytest.mark.filterwarnings("ignore::gpuforest.InputWarning")
STORED = Path(__file__).parents[1] / "formats" / "1"
BUILDS = {"native": MODELS, "sanitized": MODELS, "aarch64": MODELS, "x86-64 without AVX2": ["many classes"]}


def labels_from(program, model_file, depth, focal_px, threads=3):
    height, width = depth.shape[-2:]
    found = output_of(*program, model_file, width, height, repr(focal_px), threads, stdin=depth.tobytes())
    return np.frombuffer(found, np.uint8).reshape(depth.shape)


@pytest.mark.parametrize(
    ("label_program", "name"),
    [(build, name) for build, names in BUILDS.items() for name in names],
    indirect=["label_program"],
)
def test_it_gives_pythons_labels(name, label_program, tmp_path):
    model = trained(name)
    model_file = gf.export_model(model, tmp_path)
    for case, (depth, focal_px) in frames().items():
        expected = model.predict(depth, focal_px)
        assert np.array_equal(labels_from(label_program, model_file, depth, focal_px), expected), case
        assert case != "shapes" or len(np.unique(expected)) > 2


@pytest.mark.parametrize("label_program", ["native", "sanitized", "aarch64"], indirect=True)
@pytest.mark.parametrize("name", PICTURE_FEATURES)
def test_it_gives_pythons_labels_from_colour_and_infrared(name, label_program, tmp_path):
    model = trained(name)
    assert model.feature_importances_[1:].any(axis=1).all()
    model_file = gf.export_model(model, tmp_path)
    for height, width, focal_px in ((31, 43, 40), (50, 67, 700), (7, 19, 1e6)):
        depth, _, images = with_pictures(2, 1, height, width)
        images = {key: each for key, each in ({"depth": depth} | images).items() if key in model.features}
        stdin = b"".join(image[i].tobytes() for i in range(2) for image in images.values())
        found = output_of(*label_program, model_file, width, height, focal_px, 3, stdin=stdin)
        assert found == model.predict(focal=focal_px, **images).tobytes()
        assert focal_px > 40 or len(set(found)) > 2


def test_each_encoding_gives_the_labels_of_the_same_picture(sanitized, tmp_path):
    model = trained("every family")
    program = sanitized / "labelling" / "label", gf.export_model(model, tmp_path), 40, 30, 40
    depth, _, images = with_pictures(1, 2)
    rgb = images["colour"]
    deep = rgb.astype(np.uint16) * 256 + rgb[..., ::-1]
    encoded = {  # as the program is given it, and as Python is
        "bgr8": (rgb[..., ::-1], rgb),
        "rgba8": (rgb[..., [0, 1, 2, 0]], rgb),
        "bgra8": (rgb[..., [2, 1, 0, 0]], rgb),
        "rgb16": (deep, deep),
        "mono8": (rgb[..., 0], rgb[..., 0]),
        "mono16": (deep[..., 0], deep[..., 0]),
    }
    for encoding, (stored, picture) in encoded.items():
        stdin = depth.tobytes() + 2 * stored.tobytes()
        found = output_of(*program, "--colour", encoding, "--infrared", encoding, stdin=stdin)
        assert found == model.predict(depth, 40, colour=picture, infrared=picture).tobytes(), encoding
    assert b"the encoding is 'yuyv'; give one of rgb8" in run(*program, "--colour", "yuyv").stderr


def test_twelve_bits_in_sixteen_are_stretched_as_in_training(sanitized, tmp_path):
    _, labels, images = with_pictures(6)
    pictures = images["colour"].astype(np.uint16) * 16
    model = gf.ExtraTrees(2, 8, features="colour", pixels=200).fit(None, labels[1:], colour=pictures[1:])
    assert model.profile.levels.stretch == (0, 4095)
    words = (
        sanitized / "labelling" / "label",
        gf.export_model(model, tmp_path),
        40,
        30,
        1,
        "--colour",
        "rgb16",
    )
    assert output_of(*words, stdin=pictures[0].tobytes()) == model.predict(colour=pictures[0]).tobytes()


def test_depth_alone_is_refused_by_a_model_that_needs_colour(sanitized, tmp_path):
    words = "confidence", gf.export_model(trained("every family"), tmp_path), 4, 3, 80, 0, "uint16"
    assert b"the model needs colour" in run(sanitized / "driver", *words, stdin=bytes(24)).stderr


def test_it_reads_the_first_format_of_its_own_file(native):
    answers = np.load(STORED.parent / "2" / "answers.npz")
    focal_px = gf.load(STORED.parent / "2" / "forest.model", "numpy").profile.camera.fx
    model_file = STORED.parent / "2" / "exported-forest.bin"
    found = labels_from([native / "labelling" / "label"], model_file, answers["depth"], focal_px)
    assert np.array_equal(found, answers["forest"])


@pytest.mark.parametrize("name", ["forest", "naive-bayes", "adaboost", "gradient-boosting", "cascade"])
def test_it_takes_models_of_the_first_format(name, native, tmp_path):
    model = gf.load(STORED / f"{name}.model", "cpu")
    depth = np.load(STORED / "depth.npy")
    found = labels_from([native / "labelling" / "label"], gf.export_model(model, tmp_path), depth, 80.0)
    assert np.array_equal(found, model.predict(depth, 80.0))


def test_it_makes_the_planes_that_only_older_models_have(native, tmp_path):
    model = gf.load(STORED.parent / "2" / "forest.model", "numpy")
    answers = np.load(STORED.parent / "2" / "answers.npz")
    assert model.feature_importances_[model.profile.planes.index("shape/relief")].any()
    program = [native / "labelling" / "label"]
    found = labels_from(program, gf.export_model(model, tmp_path), answers["depth"], model.profile.camera.fx)
    assert np.array_equal(found, answers["forest"])


@pytest.mark.parametrize("threads", [0, 1, 7])
@pytest.mark.parametrize("name", ["many classes", "plain cascade"])
def test_a_frame_of_many_bands_has_the_same_labels_on_any_threads(name, threads, native, tmp_path):
    model = trained(name)
    depth = draw_shapes(1, 2, 300, 401)[0]
    found = labels_from(
        [native / "labelling" / "label"], gf.export_model(model, tmp_path), depth, 401.0, threads
    )
    assert np.array_equal(found, model.predict(depth, 401.0))


def test_it_follows_pythons_rules_for_refinement_to_the_last_digit(native, tmp_path, monkeypatch):
    monkeypatch.setattr(Smoothing, "stride", lambda self, focal_px: 1 + 2 * (focal_px > 77.7))
    model = gf.RandomForest._holding(trained("forest").fitted.validated(Smoothing(333, 1.0), None))
    model_file = gf.export_model(model, tmp_path)
    depth = draw_shapes(1, 3)[0]
    focals_px = 77.7, float(np.nextafter(77.7, 78))
    expected = [model.predict(depth, focal_px) for focal_px in focals_px]
    assert not np.array_equal(*expected)
    for focal_px, labels in zip(focals_px, expected, strict=True):
        assert np.array_equal(
            labels_from([native / "labelling" / "label"], model_file, depth, focal_px), labels
        )


@pytest.mark.parametrize("name", MODELS)
def test_confidence_and_other_units_are_pythons(name, sanitized, tmp_path):
    model = trained(name)
    model_file = gf.export_model(model, tmp_path)
    depth = draw_shapes(1, 5)[0][0]
    metres = (depth / 1000).astype(np.float32)
    metres[0, :4] = np.nan, np.inf, -1, 1e30
    for stored, unit_m, focal_px in ((depth, 0, 80), (depth * 5 + 2, 0.0002, 300), (metres, 0, 80)):
        words = "confidence", model_file, 80, 60, focal_px, unit_m, stored.dtype
        found = output_of(sanitized / "driver", *words, stdin=stored.tobytes())
        label = model.labeller((60, 80), focal_px, depth_unit=unit_m or None, rotate=0, warm_up=())
        expected = label.analyse(stored)
        assert found == expected.labels.tobytes() + expected.confidence.tobytes()


def test_float_millimetres_taken_for_metres_are_refused(sanitized, tmp_path):
    words = "confidence", gf.export_model(trained("forest"), tmp_path), 80, 60, 80, 0, "float32"
    done = run(sanitized / "driver", *words, stdin=draw_shapes(1)[0].astype(np.float32).tobytes())
    assert done.returncode == 2
    assert b"in units of 1000 mm, most readings lie outside" in done.stderr


def test_wrong_calls_fail_with_a_reason(sanitized, tmp_path):
    lines = output_of(sanitized / "driver", "misuse", gf.export_model(trained("forest"), tmp_path))
    assert lines.decode().splitlines() == [
        "path is NULL",
        "model is NULL",
        "the class's number is -1; it must be from 0 to 2",
        "the class's number is 3; it must be from 0 to 2",
        "camera is NULL",
        "the depth unit, in metres, is -1; it must be from 1e-06 to 10000",
        "labeller is NULL",
        "depth is NULL",
        "labels is NULL",
        "no failure",
    ]


@pytest.mark.parametrize(
    ("words", "n_bytes", "message"),
    [
        ("model.bin 4 3", 0, "usage: label MODEL WIDTH HEIGHT FOCAL"),
        ("model.bin 4x3 3 80", 0, "WIDTH is '4x3'; give a number"),
        ("model.bin 4 2.5 80", 0, "HEIGHT is '2.5'; give a whole number"),
        ("model.bin 4 1e99 80", 0, "HEIGHT is '1e99'; give a whole number"),
        ("model.bin 0 3 80", 0, "the width is 0; it must be from 1 to 8192"),
        ("model.bin 4 3 nan", 0, "the focal length, in pixels, is nan"),
        ("model.bin 4 3 0.0036", 0, "the focal length, in pixels, is 0.0036"),
        ("model.bin 4 3 80 -1", 0, "the number of threads is -1"),
        ("model.bin 4 3 80", 29, "stdin ends 5 bytes into a frame of 24"),
        ("none.bin 4 3 80", 0, "none.bin: No such file"),
        ("src 4 3 80", 0, "src: "),
        ("saved.gpuforest 4 3 80", 0, "saved.gpuforest is not an exported model; make one with"),
    ],
)
def test_the_program_says_what_is_wrong(words, n_bytes, message, sanitized, tmp_path):
    gf.export_model(trained("forest"), tmp_path)
    trained("forest").save(tmp_path / "saved.gpuforest")
    done = run(sanitized / "labelling" / "label", *words.split(), stdin=bytes(n_bytes), cwd=tmp_path)
    assert done.returncode == 2
    assert message in done.stderr.decode()
    assert done.stdout == b"\xff" * (n_bytes // 24 * 12)


def test_the_manuals_example_counts_each_class(native, tmp_path):
    names = {0: "wall", 1: "Kugel, groß", 2: "box"}
    data = gf.Dataset.from_arrays(*draw_shapes(6), focal=80, class_names=names)
    model = MODELS["forest"]().fit(data)
    gf.export_model(model, tmp_path / "labelling")
    depth = draw_shapes(1, 1, 480, 640)[0][0]
    depth.tofile(tmp_path / "depth.raw")
    labels = model.predict(depth, 525)
    lines = output_of(native / "count_classes", cwd=tmp_path).decode().splitlines()
    assert lines == [f"{name}: {np.count_nonzero(labels == value)} pixels" for value, name in names.items()]
