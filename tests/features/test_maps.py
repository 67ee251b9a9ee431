"""The user's own feature maps: any channels, any floats, at any resolution."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import gpuforest as gf
from gpuforest.backends import open_backend
from gpuforest.core.container import write_members
from tests.backends.cases import cramped, file_bytes

FOCAL_PX = 50


def scenes(seed, n_frames=4, n_channels=40):
    """Depth that says nothing, and maps at a sixth of its size, in which one direction gives the class."""
    rng = np.random.default_rng(seed)
    classes = rng.integers(3, size=(n_frames, 3, 4)).repeat(2, 1).repeat(2, 2)
    signatures = np.random.default_rng(0).normal(size=(3, n_channels))
    maps = signatures[classes] + 0.2 * rng.normal(size=(*classes.shape, n_channels))
    depth = rng.integers(1000, 1010, (n_frames, 36, 48)).astype(np.uint16)
    depth[0, :3] = depth[1, :, :5] = depth[:, 20, 20] = 0
    return depth, classes.repeat(6, 1).repeat(6, 2).astype(np.uint8), maps.astype(np.float32)


DEPTH, LABELS, MAPS = scenes(1)
NEW_DEPTH, NEW_LABELS, NEW_MAPS = scenes(2)


def fit(maps, features="depth,mine", **keywords):
    forest = gf.RandomForest(
        3, 6, features=features, pixels=300, refine=False, validation_fraction=0, device="cpu"
    )
    return forest.fit(DEPTH, LABELS, focal=FOCAL_PX, planes={"mine": maps}, **keywords)


def accuracy(model, maps):
    return model.score(NEW_DEPTH, NEW_LABELS, focal=FOCAL_PX, planes={"mine": maps})


@pytest.fixture(scope="module")
def model():
    return fit(MAPS)


def with_gaps(maps):
    spoilt = maps.astype(np.float64)
    spoilt[0, 0, 0] = np.nan
    spoilt[1, 1, 1, :3] = np.inf, -np.inf, np.nan
    return spoilt


FORMS = {
    "as they are": lambda maps: maps,
    "half precision": lambda maps: maps.astype(np.float16),
    "tiny": lambda maps: (maps + 9) * np.float32(1e-12),
    "far from zero": lambda maps: maps.astype(np.float64) + 1e9,
    "each channel in its own unit": lambda maps: maps * 10.0 ** (np.arange(40) - 20),
    "signed whole numbers": lambda maps: (maps * 20).astype(np.int8),
    "with gaps": with_gaps,
    "few channels": lambda maps: maps[..., :3],
    "at the frames' size": lambda maps: maps.repeat(6, 1).repeat(6, 2),
    "finer than the frames": lambda maps: maps[..., :3].repeat(9, 1).repeat(9, 2),
    "square": lambda maps: maps.repeat(4, 1).repeat(3, 2),
    "of several sizes": lambda maps: [each.repeat(i + 1, 0).repeat(i + 1, 1) for i, each in enumerate(maps)],
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_maps_in_any_form_are_learnt_from(form, tmp_path):
    fit(form(MAPS)).save(tmp_path / "m")
    assert accuracy(gf.load(tmp_path / "m"), form(NEW_MAPS)) > 0.88


def test_one_plane_of_small_floats_keeps_its_detail():
    assert accuracy(fit(LABELS * 1e-7), NEW_LABELS * 1e-7) == 1


def test_a_plane_of_whole_numbers_is_read_as_it_is():
    model = fit(LABELS.astype(np.uint16) * 30_000)
    assert model.profile.planes == ("depth", "mine")
    assert accuracy(model, NEW_LABELS * (30_000 / 65_535)) == 1
    for wrong, words in (NEW_LABELS * 7.0, "out of range"), (NEW_MAPS, "one number for each pixel"):
        with pytest.raises(gf.InputError, match=words):
            model.predict(NEW_DEPTH, planes={"mine": wrong})
        with pytest.raises(gf.InputError, match=words):
            accuracy(model, wrong)


def test_one_frame_a_stack_and_a_labeller_agree(model):
    labels = model.predict(NEW_DEPTH, planes={"mine": NEW_MAPS})
    assert np.array_equal(model.predict(gf.Frame(NEW_DEPTH[1], planes={"mine": NEW_MAPS[1]})), labels[1])
    labeller = model.labeller((36, 48), mirrored=True)
    assert np.array_equal(
        labeller(NEW_DEPTH[1, :, ::-1], planes={"mine": NEW_MAPS[1, :, ::-1]}), labels[1, :, ::-1]
    )


def test_maps_turn_with_their_frame(model):
    upright = model.predict(NEW_DEPTH[2], FOCAL_PX, planes={"mine": NEW_MAPS[2]})
    camera = gf.Camera(36, 48, FOCAL_PX)
    frame = gf.Frame(
        np.rot90(NEW_DEPTH[2]), camera=camera, planes={"mine": np.rot90(NEW_MAPS[2])}, gravity=(1, 0)
    )
    assert (model.predict(frame) == np.rot90(upright)).mean() > 0.97


def test_maps_move_with_altered_copies():
    assert accuracy(fit(MAPS, augment=gf.Augmentation(8, mirror=True)), NEW_MAPS) > 0.88


def test_a_picture_of_several_bands_needs_no_depth():
    bands, new_bands = (each[..., :5].repeat(6, 1).repeat(6, 2) for each in (MAPS, NEW_MAPS))
    model = gf.RandomForest(2, 6, features="bands", device="cpu").fit(bands, LABELS)
    assert (model.predict(new_bands) == NEW_LABELS).mean() > 0.93
    assert np.array_equal(model.labeller((36, 48))(new_bands[0]), model.predict(new_bands)[0])


def test_maps_stay_at_their_own_resolution():
    data = gf.Dataset.from_arrays(DEPTH, LABELS, FOCAL_PX, planes={"mine": MAPS[..., :5]})
    frames = gf.RandomForest(features="depth,mine", device="cpu").prepare(data).place_frames()
    n_planes = 5 + 3  # the channels, and a score for each class
    assert (frames.coarse_values.size, frames.values.size) == (MAPS[..., :n_planes].size + 1, 2)


def test_a_store_and_a_budget_change_nothing(model, tmp_path):
    assert file_bytes(fit(MAPS, store=tmp_path / "frames.store", memory="1GB")) == file_bytes(model)


def test_members_of_a_combination_keep_their_own_reductions(model, tmp_path):
    other = fit(MAPS * 3, "depth,shape,mine")
    gf.combine([model, other]).save(tmp_path / "m")
    one, two, both = (
        each.predict_proba(NEW_DEPTH, planes={"mine": NEW_MAPS})
        for each in (model, other, gf.load(tmp_path / "m"))
    )
    assert np.allclose(both, (one + two) / 2, atol=1e-4)


@pytest.mark.parametrize(
    ("maps", "words"),
    [
        (np.moveaxis(MAPS, 3, 1), "channels last"),
        (MAPS.astype(complex), "real numbers"),
        ([*MAPS[:3], MAPS[3, ..., :7]], "7 channels and some 40"),
    ],
)
def test_maps_that_cannot_be_right_are_refused(maps, words):
    with pytest.raises(gf.InputError, match=words):
        fit(maps)


def test_maps_with_other_channels_are_refused(model):
    with pytest.raises(gf.InputError, match="40 channels"):
        model.predict(NEW_DEPTH, planes={"mine": NEW_MAPS[..., :39]})


@pytest.mark.parametrize("backend", ["cpu", "cuda"], indirect=True)
@pytest.mark.parametrize(
    ("features", "screening", "chunk_bytes"),
    [("depth,few,mine", True, None), ("shape,colour,few,mine", False, 60_000)],
)
def test_every_backend_gives_the_same_model_and_answers(backend, features, screening, chunk_bytes):
    images = {"mine": with_gaps(MAPS), "few": MAPS[:, 1:, 1:, :2].astype(np.float16), "colour": LABELS * 9}
    images = {name: image for name, image in images.items() if name in features}

    def outcome(device):
        model = gf.GradientBoosting(
            2, 4, features=features, n_candidates=32, pixels=150, screening=screening, device=device
        )
        model.fit(DEPTH, LABELS, focal=FOCAL_PX, planes=images)
        return file_bytes(model), model.predict_proba(DEPTH, FOCAL_PX, planes=images).tobytes()

    assert outcome(cramped(backend, 1 << 14, chunk_bytes)) == outcome(open_backend("numpy"))


@pytest.mark.parametrize("fraction", [None, 0.4])
def test_a_model_does_not_score_itself_on_labels_that_its_reduction_has_seen(fraction):
    """With more channels than cells, a linear classifier fits any labels."""
    depth, labels, _ = scenes(3, n_frames=10)
    noise = np.random.default_rng(0).normal(size=(10, 3, 4, 200)).repeat(2, 1).repeat(2, 2)
    forest = gf.RandomForest(
        8, 6, features="depth,mine", pixels=300, validation_fraction=fraction, device="cpu"
    )
    forest.fit(depth, labels, focal=FOCAL_PX, planes={"mine": noise})
    assert forest.fitted.score.report.pixel_accuracy < 0.55


METHODS = {
    "adaboost": partial(gf.AdaBoost, 3, 4),
    "naive-bayes": partial(gf.NaiveBayes, pool_size=32),
    "knn": partial(gf.NearestNeighbours, pool_size=32),
    "cascade": lambda features, **settings: gf.Cascade(gf.RandomForest(2, 5, features=features), **settings),
}


@pytest.mark.parametrize("kind", METHODS.values(), ids=METHODS)
def test_other_methods_learn_from_maps_and_are_stored(kind, tmp_path):
    depth, labels, maps = scenes(3, n_frames=8)
    model = kind(features="depth,mine", pixels=200, device="cpu")
    model.fit(depth, labels, focal=FOCAL_PX, planes={"mine": maps}).save(tmp_path / "m")
    assert accuracy(gf.load(tmp_path / "m"), NEW_MAPS) == accuracy(model, NEW_MAPS) > 0.7


def test_a_regressor_learns_from_maps():
    regressor = gf.BoostedRegressor(10, 4, features="depth,mine", pixels=300, device="cpu")
    regressor.fit(DEPTH, LABELS * 1.0, FOCAL_PX, planes={"mine": MAPS})
    assert regressor.score(NEW_DEPTH, NEW_LABELS * 1.0, FOCAL_PX, planes={"mine": NEW_MAPS}) > 0.6


def test_a_run_resumes_with_the_same_maps_and_no_others(model, tmp_path):
    fit(MAPS, checkpoint=tmp_path)
    assert file_bytes(fit(MAPS, checkpoint=tmp_path, resume=True)) == file_bytes(model)
    assert file_bytes(fit(MAPS, resume=model)) == file_bytes(model)
    with pytest.raises(gf.InputError, match="the mine maps"):
        fit(NEW_MAPS, resume=model)


@pytest.mark.parametrize("n_planes", [0, 5, 20])
def test_a_reduction_that_does_not_give_the_models_planes_is_refused(model, n_planes, tmp_path):
    profile, trees = model.to_members()
    (reduction,) = profile.members
    reduction = replace(reduction, arrays=reduction.arrays | {"weights": np.ones((40, n_planes), np.int16)})
    write_members(tmp_path / "m", (replace(profile, members=(reduction,)), trees))
    with pytest.raises(gf.InputError, match=r"damaged|upgrade"):
        gf.load(tmp_path / "m")
