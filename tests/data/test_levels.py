"""Pictures whose type does not say what white is."""

import numpy as np
import pytest

import gpuforest as gf
from gpuforest.data.writing import storable
from gpuforest.streams.pipeline import Pipeline
from tests.data.test_pictures import MASKS, PHOTOS, forest, put

GREY = PHOTOS[..., 1]
FORMS = {
    "8 bits": lambda grey: grey,
    "10 in 16": lambda grey: grey.astype(np.uint16) * 4,
    "12 in 16": lambda grey: grey.astype(np.uint16) * 16,
    "16 bits": lambda grey: grey.astype(np.uint16) * 257,
    "floats to 1": lambda grey: grey / np.float32(255),
    "floats to 255": lambda grey: grey.astype(np.float32),
}
OWN_RANGES = {
    "floats": lambda grey: grey * np.float32(12.5),
    "small floats": lambda grey: grey * np.float32(0.02) - 2,
    "signed": lambda grey: grey.astype(np.int16) * 8 - 1000,
}


def accuracy(model, picture, mask=MASKS[0]):
    return (model.predict(picture) == mask).mean()


@pytest.mark.parametrize("trained", FORMS)
def test_a_model_labels_its_pictures_at_any_bit_depth(trained):
    model = forest().fit(masks=MASKS, colour=FORMS[trained](GREY))
    assert min(accuracy(model, form(GREY[0])) for form in FORMS.values()) > 0.95


@pytest.mark.parametrize("name", FORMS | OWN_RANGES)
def test_an_empty_picture_is_not_stretched_to_look_full(name, tmp_path):
    form = (FORMS | OWN_RANGES)[name]
    forest().fit(masks=MASKS, colour=form(GREY)).save(tmp_path / "model")
    model = gf.load(tmp_path / "model", device="numpy")
    empty = np.resize(GREY[0, -5:], GREY[0].shape)
    assert accuracy(model, form(GREY[0])) > 0.95
    assert accuracy(model, form(empty), 0) > 0.99
    put(tmp_path / "in/a.npy", form(GREY[0]))
    results = []
    Pipeline(model, gf.open_source(tmp_path / "in")).run(results.append)
    assert np.array_equal(results[0].labels, model.predict(form(GREY[0])))


def test_a_frame_may_say_what_white_is():
    model = forest().fit(masks=MASKS, colour=GREY)
    assert accuracy(model, gf.Frame(colour=GREY[0] * 7.0, white=255 * 7)) > 0.95
    assert accuracy(model, gf.Frame(colour=GREY[0] * 7.0, white=1e6)) < 0.8


@pytest.mark.parametrize("name", [*FORMS, "floats", "signed"])
@pytest.mark.parametrize("pictures", [GREY, PHOTOS], ids=["grey", "colour"])
def test_a_model_of_painted_copies_labels_the_originals(name, pictures):
    form = (FORMS | OWN_RANGES)[name]
    if name == "signed" and pictures is PHOTOS:
        pictures = GREY[..., None]
    copies = [storable(gf.Frame(colour=form(p), mask=m)) for p, m in zip(pictures, MASKS, strict=True)]
    assert accuracy(forest().fit(copies), form(pictures[0])) > 0.95
