"""Training and labelling with colour, infrared and planes of one's own, with depth and without."""

import numpy as np
import pytest
from PIL import Image

import gpuforest as gf
from gpuforest.backends import open_backend
from tests.backends.cases import cramped, file_bytes
from tests.features.scenes import painted, table_scene

DEPTH, COLOUR, LABELS = painted(12)
NEW_DEPTH, NEW_COLOUR, NEW_LABELS = painted(4, seed=1)
FOCAL_PX = 40


def forest(features, device="cpu", **settings):
    return gf.RandomForest(2, 6, features=features, n_candidates=24, pixels=300, device=device, **settings)


@pytest.fixture(scope="module")
def coloured():
    return forest("depth,shape,colour").fit(DEPTH, LABELS, focal=FOCAL_PX, colour=COLOUR)


def write_folder(folder, depth, colour, labels, colour_name="{}_colour.png"):
    for i, mask in enumerate(labels):
        images = {"{}_label.png": mask, colour_name: colour[i]} | (
            {} if depth is None else {"{}_depth.png": depth[i]}
        )
        for name, image in images.items():
            path = folder / name.format(f"{i:02}")
            path.parent.mkdir(exist_ok=True, parents=True)
            Image.fromarray(image).save(path)
    return folder


def test_colour_tells_what_depth_cannot(coloured):
    blind = forest("depth,shape").fit(DEPTH, LABELS, focal=FOCAL_PX)
    assert blind.score(NEW_DEPTH, NEW_LABELS, focal=FOCAL_PX) < 0.8
    assert coloured.score(NEW_DEPTH, NEW_LABELS, focal=FOCAL_PX, colour=NEW_COLOUR) > 0.95


def test_shape_finds_a_plate_from_a_tilt_that_it_has_not_seen():
    def scenes(tilts):
        depth, heights = zip(*(table_scene(tilt, 500 + 8 * tilt, 1.5, tilt) for tilt in tilts), strict=True)
        return gf.Dataset.from_arrays(depth, [each > 0 for each in heights], 262.5)

    assert gf.RandomForest(3, device="cpu").fit(scenes([35, 38, 41])).evaluate(scenes([58])).mean_iou > 0.97


@pytest.mark.parametrize("features", ["colour", "infrared", "heat", "depth,infrared", "shape,heat"])
def test_each_image_is_learnt_from_with_depth_or_without(features, tmp_path):
    def inputs(depth, colour):
        name = features.split(",")[-1]
        return depth if "," in features else None, {name: colour if name == "colour" else colour[..., 0]}

    depth, images = inputs(DEPTH, COLOUR)
    forest(features).fit(depth, LABELS, focal=FOCAL_PX, planes=images).save(tmp_path / "m")
    depth, images = inputs(NEW_DEPTH, NEW_COLOUR)
    assert (gf.load(tmp_path / "m").predict(depth, FOCAL_PX, planes=images) == NEW_LABELS).mean() > 0.93


def test_a_model_of_one_image_takes_it_first_as_scikit_learn_would_give_it():
    model = forest("colour").fit(COLOUR, LABELS)
    assert np.array_equal(model.predict(NEW_COLOUR), model.predict(colour=NEW_COLOUR))
    assert np.array_equal(model.predict(NEW_COLOUR[0]), model.predict(NEW_COLOUR)[0])
    assert model.score(NEW_COLOUR, NEW_LABELS) > 0.95
    assert "pixels" in str(model)


def test_a_regressor_sees_colour():
    model = gf.BoostedRegressor(20, 3, features="colour", pixels=300).fit(None, LABELS * 2.0, colour=COLOUR)
    assert model.score(None, NEW_LABELS * 2.0, colour=NEW_COLOUR) > 0.8


@pytest.mark.parametrize("name", ["{}_colour.png", "{}_color.png", "{}_rgb.png", "rgb/{}.png"])
def test_a_folder_gives_the_model_that_its_arrays_give(coloured, tmp_path, name):
    data = gf.open_dataset(write_folder(tmp_path, DEPTH, COLOUR, LABELS, name), FOCAL_PX)
    assert (
        forest("depth,shape,colour").fit(data).grown.trees.nodes.tobytes()
        == coloured.grown.trees.nodes.tobytes()
    )


def test_the_command_trains_and_scores_a_folder_with_no_depth(command, tmp_path):
    folder = write_folder(tmp_path / "data", None, COLOUR, LABELS)
    refused = command("train", folder, "-o", tmp_path / "m", "--features", "depth")
    refused.assert_refused("no depth", "--features colour")
    assert command("train", folder, "-o", tmp_path / "m", "--features", "colour", "--json").json[
        "features"
    ] == ["colour"]
    held_out = write_folder(tmp_path / "new", None, NEW_COLOUR, NEW_LABELS)
    assert command("evaluate", tmp_path / "m", held_out, "--json").json["pixel_accuracy"] > 0.95


def test_a_store_is_built_again_for_other_features_and_gives_the_same_model(coloured, tmp_path):
    data = gf.open_dataset(write_folder(tmp_path / "data", DEPTH, COLOUR, LABELS), FOCAL_PX)
    forest("depth").fit(data, store=tmp_path / "store")
    models = [forest("depth,shape,colour").fit(data, store=tmp_path / "store") for _ in range(2)]
    assert (
        file_bytes(models[0]) == file_bytes(models[1]) == file_bytes(forest("depth,shape,colour").fit(data))
    )


def test_augmentation_moves_colour_with_the_mask():
    model = forest("depth,colour").fit(
        DEPTH, LABELS, focal=FOCAL_PX, colour=COLOUR, augment=gf.Augmentation(4, True)
    )
    assert model.score(NEW_DEPTH, NEW_LABELS, focal=FOCAL_PX, colour=NEW_COLOUR) > 0.95


def test_a_mirrored_labeller_turns_the_colour_too(coloured):
    labeller = coloured.labeller(DEPTH.shape[1:], FOCAL_PX, mirrored=True)
    expected = coloured.predict(NEW_DEPTH, FOCAL_PX, colour=NEW_COLOUR)
    assert np.array_equal(
        labeller(NEW_DEPTH[:, :, ::-1], colour=NEW_COLOUR[:, :, ::-1])[:, :, ::-1], expected
    )


@pytest.mark.parametrize(
    ("depth", "colour", "words"),
    [
        (DEPTH[0], None, "needs colour"),
        (None, COLOUR[0], "`depth` is None"),
        (DEPTH[0], COLOUR[0, ::2, ::2], "aligned"),
        (DEPTH[0], COLOUR[:2], "aligned"),
        (DEPTH[0], COLOUR[0] * -1.0, "from 0 to 1"),
        (DEPTH[0], COLOUR[0, :, :, :2], "2 numbers"),
    ],
)
def test_a_missing_or_misaligned_image_is_named(coloured, depth, colour, words):
    with pytest.raises(gf.InputError, match=words):
        coloured.predict(depth, FOCAL_PX, colour=colour)


def test_a_folder_with_no_colour_says_where_to_put_it(shapes_folder):
    with pytest.raises(gf.InputError, match=r"00_depth.png has no colour.*X_rgb"):
        forest("depth,colour").fit(gf.open_dataset(shapes_folder))


def test_an_image_that_the_features_leave_out_is_warned_of():
    with pytest.warns(gf.InputWarning, match="depth,shape,colour"):
        forest("depth,shape").fit(DEPTH, LABELS, focal=FOCAL_PX, colour=COLOUR)


def test_a_combination_needs_what_any_member_needs(coloured):
    plain = forest("depth").fit(DEPTH, LABELS, focal=FOCAL_PX)
    both = gf.combine([plain, coloured])
    assert both.profile.families == ("depth", "shape", "colour")
    assert both.score(NEW_DEPTH, NEW_LABELS, focal=FOCAL_PX, colour=NEW_COLOUR) > 0.85
    with pytest.raises(gf.InputError, match="uses depth"):
        gf.combine([plain, forest("colour").fit(COLOUR, LABELS)])


@pytest.mark.parametrize("backend", ["cpu", "cuda"], indirect=True)
@pytest.mark.parametrize("features", ["depth", "colour", "depth,shape,colour,infrared,heat"])
@pytest.mark.parametrize("kind", [gf.RandomForest, gf.GradientBoosting])
def test_every_backend_gives_the_same_model_and_answers(backend, kind, features):
    every = {"colour": COLOUR[:4], "infrared": COLOUR[:4, :, :, 1], "heat": DEPTH[:4] // 3}
    images = {name: image for name, image in every.items() if name in features}

    def outcome(device):
        model = kind(2, 5, features=features, n_candidates=40, pixels=200, device=device)
        model.fit(DEPTH[:4], LABELS[:4] + 2 * (DEPTH[:4] < 1500), focal=FOCAL_PX, planes=images)
        return file_bytes(model), model.predict_proba(DEPTH[:4], FOCAL_PX, planes=images).tobytes()

    assert outcome(cramped(backend, 1 << 16, 60_000)) == outcome(open_backend("numpy"))
