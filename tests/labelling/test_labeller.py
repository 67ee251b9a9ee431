import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

import gpuforest as gf
from gpuforest.body.simulator import SimulatorSettings
from gpuforest.body.writing import write_dataset
from gpuforest.data.shapes import FOCAL_PX, draw_shapes

STACK = draw_shapes(6, 3, 57, 80)[0]
DEPTH, SHAPE = STACK[0], STACK[0].shape


@pytest.fixture
def model(forest_file, backend):
    return gf.load(forest_file, backend)


@pytest.fixture(scope="module")
def whole(forest):
    return forest.predict(DEPTH)


@pytest.mark.parametrize("stride", [1, 2, 7, 100])
def test_with_no_refinement_a_stride_fills_each_block_with_its_corners_label(model, stride):
    whole = model.labeller(SHAPE, refine=False)(DEPTH)
    blocks = whole[::stride, ::stride].repeat(stride, 0).repeat(stride, 1)[:57, :80]
    assert np.array_equal(
        model.labeller(SHAPE, stride=stride, refine=False)(DEPTH), np.where(DEPTH > 0, blocks, 255)
    )


def test_a_range_and_a_region_choose_pixels_but_hide_nothing(model, whole):
    region = np.arange(80) % 3 * np.ones(SHAPE)
    inside = (DEPTH >= 1100) & (DEPTH <= 2200) & (region > 0)
    options = {"depth_range": (1.1, "220cm"), "region": region}
    assert np.array_equal(model.labeller(SHAPE, **options)(DEPTH), np.where(inside, whole, 255))
    assert np.array_equal(
        model.labeller(SHAPE, cut_out=True, **options)(DEPTH), model.predict(DEPTH * inside)
    )


def test_fewer_trees_and_levels_are_a_smaller_forest(model, shapes):
    smaller = gf.RandomForest(2, 4, pixels=1000, refine=False).fit(shapes)  # each chooses its own refinement
    cut_down = model.labeller(SHAPE, trees=2, levels=4, refine=False)
    assert np.array_equal(cut_down.proba(DEPTH), smaller.predict_proba(DEPTH))


def test_low_confidence_is_unknown(model, forest, whole):
    confidence = forest.predict_proba(DEPTH).max(axis=-1)
    found = model.labeller(SHAPE, min_confidence=0.9).analyse(DEPTH)
    assert found.confidence == pytest.approx(confidence, abs=1e-6)
    assert np.array_equal(found.labels, np.where(confidence < 0.9, 255, whole))
    assert not np.array_equal(found.labels, whole)


def test_mirrored_frames_get_the_mirrored_answer(model, whole):
    assert np.array_equal(model.labeller(SHAPE, mirrored=True)(DEPTH[:, ::-1]), whole[:, ::-1])


def test_counts_and_centres_worked_by_hand(model):
    depth, labels = (
        np.array([[1000, 3000, 0], [0, 0, 2000]], np.uint16),
        np.array([[0, 0, 255], [255, 255, 2]], np.uint8),
    )
    counts, centres = model.labeller((2, 3), 10, centre=(1, 0.5)).measure(depth, labels)
    assert counts.tolist() == [2, 0, 1]
    assert centres == pytest.approx(np.array([[-0.05, -0.1, 2], [np.nan] * 3, [0.2, 0.1, 2]]), nan_ok=True)


def test_threads_share_one_labeller_and_results_stay_valid(model, forest):
    label = model.labeller(SHAPE, FOCAL_PX)
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(label, [*STACK] * 4))
    assert np.array_equal(answers, [*forest.predict(STACK)] * 4)


def read_only(depth):
    depth = depth.copy()
    depth.flags.writeable = False
    return depth


@pytest.mark.parametrize(
    "convert",
    [
        read_only,
        np.asfortranarray,
        lambda d: d.repeat(2, 1)[:, ::2],
        lambda d: d.astype(">u2"),
        lambda d: d.astype(np.int32),
        lambda d: d[..., None],
        lambda d: np.where(d == 0, 65535, d),
        lambda d: np.where(d == 0, np.nan, d / 1000),
        lambda d: np.where(d == 0, -np.inf, d / 1000).astype(np.float32),
        lambda d: np.ma.masked_array(np.maximum(d, 7), d == 0),
    ],
)
def test_any_array_gives_the_clean_arrays_labels(model, whole, convert):
    assert np.array_equal(model.predict(convert(DEPTH)), whole)


def test_other_units(forest, whole):
    assert np.array_equal(forest.labeller(SHAPE, depth_unit="0.25mm")(DEPTH * 4), whole)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"stride": 0}, "`stride` is 0"),
        ({"depth_range": (2, 1)}, "nearer depth first"),
        ({"depth_range": (500, 3000)}, "give it in metres"),
        ({"region": np.ones((2, 2))}, "frames' shape"),
        ({"min_confidence": 80}, "from 0 to 1"),
        ({"focal": 0.004}, "in pixels"),
        ({"trees": 0}, "`trees` is 0"),
        ({"warm_up": "joints"}, "warm_up"),
    ],
)
def test_bad_options_are_named(forest, options, words):
    with pytest.raises(gf.InputError, match=words):
        forest.labeller(SHAPE, **options)


def test_a_frame_of_another_size_is_refused(forest):
    with pytest.raises(gf.InputError, match=r"\(57, 79\).*\(57, 80\)"):
        forest.labeller(SHAPE)(DEPTH[:, 1:])


@pytest.mark.parametrize("near", ["0", "0.0m", "0cm"])
def test_a_range_may_begin_at_zero_and_end_at_infinity(forest, whole, near):
    assert np.array_equal(forest.labeller(SHAPE, depth_range=(near, "inf"))(DEPTH), whole)


def test_depth_repeated_in_three_channels_is_one_frame(forest, whole):
    rendered = np.dstack([np.where(DEPTH > 0, DEPTH / 1000, np.nan)] * 3)
    assert np.array_equal(forest.predict(rendered), whole)
    assert forest.predict(np.tile(DEPTH[:20, :3], (20, 1, 1)), FOCAL_PX).shape == (20, 20, 3)


def test_one_walk_gives_the_labels_and_the_probabilities(model):
    labeller = model.labeller(SHAPE, stride=2, mirrored=True, min_confidence=0.9, depth_range=(0, 2.3))
    labels, proba = labeller.labels_and_proba(DEPTH)
    assert np.array_equal(labels, labeller(DEPTH))
    assert np.array_equal(proba, labeller.proba(DEPTH))


def test_quarter_millimetres_read_as_millimetres_are_noticed_once(model, recwarn):
    warnings.simplefilter("always")
    for label in (model.predict, model.labeller(SHAPE)):
        recwarn.clear()
        for frame in STACK:
            label(frame * 4)
        assert ["0.25mm" in str(warning.message) for warning in recwarn] == [True]
    recwarn.clear()
    model.labeller(SHAPE, depth_unit="0.25mm")(DEPTH * 4)
    assert not recwarn


@pytest.mark.parametrize("method", ["__call__", "proba", "analyse"])
def test_frames_that_are_converted_have_their_unit_checked(model, whole, method):
    label = model.labeller(SHAPE)
    with pytest.raises(gf.InputError, match="most readings lie outside the range"):
        getattr(label, method)(DEPTH.astype(np.float32))
    with pytest.raises(gf.InputError, match="most readings lie outside the range"):
        getattr(label, method)(model.backend.put(DEPTH.astype(np.float32)))
    with pytest.raises(gf.InputError, match="has type uint8"):
        getattr(label, method)(DEPTH.astype(np.uint8))
    with pytest.warns(gf.InputWarning, match="likely 0.25 times"):
        getattr(label, method)(DEPTH / 250)
    assert np.array_equal(label(DEPTH / 1000), whole)


def test_an_empty_stack_has_empty_answers(model):
    assert model.predict(np.empty((0, *SHAPE), np.float32)).shape == (0, *SHAPE)
    assert model.predict_proba(STACK[:0]).shape == (0, *SHAPE, 3)


def test_measuring_needs_the_frames_own_labels(forest, whole):
    for depth, labels in ((DEPTH, whole.T), (DEPTH[:9], whole[:9]), (DEPTH, whole.astype(int) - 1)):
        with pytest.raises(gf.InputError, match=r"labels that this labeller gave|takes frames of"):
            forest.labeller(SHAPE).measure(depth, labels)


def test_a_close_up_among_the_training_frames_is_not_taken_for_another_unit(tmp_path, recwarn):
    write_dataset(SimulatorSettings(0, 80, 60), tmp_path, 5, threads=1)
    close_up = np.asarray(Image.open(tmp_path / "000000_depth.png")) // 10
    Image.fromarray(close_up).save(tmp_path / "000000_depth.png")
    model = gf.RandomForest(1, 4, pixels=100, device="cpu").fit(gf.open_dataset(tmp_path))
    assert not [warning for warning in recwarn if "median depth" in str(warning.message)]
    with pytest.warns(gf.InputWarning, match="median depth"):
        model.predict(close_up)
