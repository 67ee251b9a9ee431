"""A recording's turn, unit and focal length, where nothing gives them."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import gpuforest as gf
from gpuforest.data.setups import Setups
from gpuforest.data.shapes import FOCAL_PX, draw_shapes
from gpuforest.streams.pipeline import Pipeline
from tests.labelling.tabletops import pile, render

pytestmark = pytest.mark.filterwarnings("error::gpuforest.InputWarning")

CAMERA = gf.Camera(120, 90, 150)
UPRIGHT = 0, 1


def scene(seed, distance=1.0):
    depth, labels, _ = render(*pile(seed), seed=seed, shape=CAMERA.shape)
    return gf.Frame((depth * distance).astype(np.uint16), camera=CAMERA, mask=labels)


LEARN = [scene(seed, distance) for seed, distance in enumerate(np.geomspace(0.6, 1.6, 8))]
NEW = scene(50)


def turned(frame, quarters, **changes):
    depth, mask = (np.rot90(each, quarters) for each in (frame.depth, frame.mask))
    return replace(frame, depth=depth, mask=mask, camera=frame.camera.turned(quarters), **changes)


def fit(frames, **options):
    return gf.RandomForest(6, 10, pixels=1000, device="cpu").fit(frames, **options)


def write(folder, frames, scale=1):
    folder.mkdir(parents=True)
    for number, frame in enumerate(frames):
        Image.fromarray(frame.depth * scale).save(folder / f"{number}_depth.png")
        Image.fromarray(frame.mask).save(folder / f"{number}_label.png")
    return folder


@pytest.fixture(scope="module")
def model():
    return fit(LEARN)


@pytest.mark.parametrize("quarters", [1, 2, 3])
def test_a_turned_frame_gets_the_upright_answer_on_its_own_pixels(model, quarters, backend, tmp_path):
    model.save(tmp_path / "model")
    expected = model.labeller().analyse(NEW)
    labeller = gf.load(tmp_path / "model", backend).labeller()
    with pytest.warns(gf.InputWarning, match=f"rotate={360 - 90 * quarters}") as said:
        found, _ = (labeller.analyse(turned(NEW, quarters)) for _ in range(2))
    assert len(said) == 1
    assert np.array_equal(found.labels, np.rot90(expected.labels, quarters))
    x, y, z = expected.centres_m.T
    for _ in range(quarters):
        x, y = y, -x
    assert found.centres_m == pytest.approx(np.column_stack([x, y, z]))


def test_rotate_overrides_what_would_be_found(model):
    upside_down = turned(NEW, 2)
    expected = np.rot90(model.predict(NEW), 2)
    assert np.array_equal(model.predict(upside_down, rotate=180), expected)
    assert (model.predict(upside_down, rotate=0) != expected).mean() > 0.1
    with pytest.warns(gf.InputWarning, match="upside down"):
        assert np.array_equal(model.predict(upside_down), expected)


def test_any_angle(model):
    depth, mask = (
        np.asarray(Image.fromarray(each).rotate(-40, expand=True)) for each in (NEW.depth, NEW.mask)
    )
    is_read = depth > 0
    by_angle = model.predict(depth, 150, rotate=40)
    assert (by_angle == mask)[is_read].mean() > 0.95
    assert np.array_equal(by_angle == 255, ~is_read)
    gravity = -np.sin(np.radians(40)), np.cos(np.radians(40)), 1
    assert np.array_equal(model.predict(gf.Frame(depth, gravity=gravity), 150), by_angle)


def test_each_recording_has_its_own_turn(model, command, tmp_path):
    model.save(tmp_path / "model")
    for quarters in (0, 2, 3):
        write(tmp_path / "in" / str(quarters), [turned(NEW, quarters)] * 2)
    with pytest.warns(gf.InputWarning) as said:
        report = model.evaluate(gf.open_dataset(tmp_path / "in", 150))
    assert [str(each.message)[:15] for each in said] == ["the frames of 2", "the frames of 3"]
    assert report.pixel_accuracy == pytest.approx(model.score([NEW]), abs=0.005)
    outcome = command("label", tmp_path / "model", tmp_path / "in", "--focal", 150, "-o", tmp_path / "out")
    assert "--rotate 180" in outcome.err
    for quarters in (0, 2, 3):
        labels = np.asarray(Image.open(tmp_path / f"out/{quarters}/0_label.png"))
        assert np.array_equal(labels, np.rot90(model.predict(NEW), quarters))


def test_training_turns_frames_and_their_weights():
    weights = [np.indices(CAMERA.shape)[0] % 30 for _ in LEARN]
    expected = fit(LEARN, sample_weight=weights)
    with pytest.warns(gf.InputWarning, match="upside down"):
        found = fit(
            [turned(each, 2) for each in LEARN], sample_weight=[np.rot90(each, 2) for each in weights]
        )
    assert np.array_equal(found.predict_proba(NEW), expected.predict_proba(NEW))


def test_a_model_that_learnt_from_turned_frames_keeps_its_labels():
    sideways = fit([turned(each, 1, gravity=UPRIGHT) for each in LEARN])
    expected = sideways.predict(turned(NEW, 1), rotate=0)
    assert np.array_equal(sideways.predict(turned(NEW, 1)), expected)
    as_released = Setups(replace(sideways.expectations, quarters=0))  # which did not record how they looked
    assert {as_released(turned(each, 1)).gravity for each in LEARN} == {UPRIGHT}
    with pytest.warns(gf.InputWarning, match="beside the training frames"):
        assert np.array_equal(np.rot90(sideways.predict(NEW)), expected)


def test_a_view_with_no_up_is_never_turned(forest):
    for depth in draw_shapes(40, 3)[0]:
        frame = gf.Frame(depth, camera=gf.Camera(80, 60, FOCAL_PX))
        assert Setups(forest.expectations)(frame).gravity == UPRIGHT


def test_frames_before_the_evidence_are_turned_too_and_survive_an_error(model):
    def frames():
        yield replace(NEW, depth=0 * NEW.depth)
        yield turned(NEW, 2)
        yield replace(NEW, depth=0 * NEW.depth, name="next/0")
        raise OSError

    given = []
    with pytest.warns(gf.InputWarning, match="upside down"), pytest.raises(OSError):  # noqa: PT011
        given.extend(Setups(model.expectations).looking_ahead(frames()))
    assert [each.gravity for each in given] == [(0, -1), (0, -1), UPRIGHT]


def test_a_model_takes_its_training_unit_where_that_fits(model, tmp_path):
    fit(gf.open_dataset(write(tmp_path / "learn", LEARN, 4), 150, depth_unit="0.25mm")).save(
        tmp_path / "model"
    )
    fine = gf.load(tmp_path / "model")
    expected = model.predict(NEW)
    results = []
    assert np.array_equal(fine.predict(NEW), expected)
    with pytest.warns(gf.InputWarning, match="0.25mm"):
        assert np.array_equal(fine.predict(4 * NEW.depth), expected)
    with pytest.warns(gf.InputWarning, match="0.25mm"):
        assert fine.score(gf.open_dataset(write(tmp_path / "test", [NEW], 4))) == model.score([NEW])
    with pytest.warns(gf.InputWarning, match="0.25mm"):
        Pipeline(fine, [gf.Frame(4 * NEW.depth)]).run(lambda result: results.append(result.labels))
    assert np.array_equal(results.pop(), expected)


def test_a_focal_length_is_guessed_only_where_the_size_allows(model):
    realsense = np.full((480, 848), 1000, np.uint16)
    with pytest.raises(gf.InputError, match="about 425 for a RealSense"):
        model.predict(realsense)
    with pytest.raises(gf.InputError, match="848×480"):
        fit(realsense, masks=np.zeros(realsense.shape, np.uint8))
    with pytest.warns(gf.InputWarning, match="365.0 px"):
        assert model.labeller((424, 512), warm_up=()).options.camera.fx == 365
    assert model.labeller((120, 90), warm_up=()).options.camera.fx == 150
