"""Photos and micrographs with no depth, in the layouts and the forms in which people have them."""

import numpy as np
import pytest

import gpuforest as gf

pytestmark = pytest.mark.filterwarnings("error::gpuforest.InputWarning")


def scene(shift=0):
    """A mask of three classes, and a photo in which each has a colour of its own."""
    mask = np.zeros((48, 64), np.uint8)
    mask[6:22, 4 + shift : 28 + shift] = 1
    mask[28:42, 34 - shift : 54 - shift] = 2
    colours = np.array([(60, 60, 60), (200, 110, 90), (200, 220, 240)])
    noise = np.random.default_rng(shift).integers(-8, 9, (*mask.shape, 3))
    return mask, (colours[mask] + noise).astype(np.uint8)


MASKS, PHOTOS = map(np.array, zip(*map(scene, (0, 3, 6)), strict=True))


def forest(**settings):
    return gf.RandomForest(2, 6, pixels=600, device="numpy", **settings)


@pytest.mark.parametrize(
    "fit",
    [
        lambda model: model.fit(PHOTOS, MASKS),
        lambda model: model.fit(list(PHOTOS), MASKS),
        lambda model: model.fit(masks=MASKS, colour=PHOTOS),
        lambda model: model.fit([gf.Frame(colour=p, mask=m) for p, m in zip(PHOTOS, MASKS, strict=True)]),
    ],
)
def test_with_only_pictures_the_features_are_colour(fit):
    model = fit(forest())
    assert (model.features, model.settings["features"]) == (None, ("colour",))
    assert (model.predict(PHOTOS[0]) == MASKS[0]).mean() > 0.97


def test_features_of_depth_that_were_asked_for_are_not_replaced():
    with pytest.raises(gf.InputError, match="has no depth frames"):
        forest(features="depth,shape").fit(gf.Dataset.from_arrays(None, MASKS, colour=PHOTOS))
