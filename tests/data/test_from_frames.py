"""Datasets take Frames and give them."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import gpuforest as gf
from gpuforest.data.shapes import FOCAL_PX, draw_shapes

DEPTH, LABELS = draw_shapes(4)
CAMERA = gf.Camera(80, 60, FOCAL_PX)
FRAMES = [gf.Frame(depth, camera=CAMERA, mask=mask) for depth, mask in zip(DEPTH, LABELS, strict=True)]
COLOURS = np.array([[9, 0, 0], [0, 200, 0], [0, 0, 200]], np.uint8)


@pytest.fixture
def trained(tmp_path):
    def model_bytes(*data, **settings):
        gf.RandomForest(2, pixels=200, **settings).fit(*data).save(tmp_path / "model")
        return (tmp_path / "model").read_bytes()

    return model_bytes


def test_frames_give_the_model_that_their_arrays_do(trained):
    assert trained(FRAMES) == trained(gf.Dataset.from_arrays(DEPTH, LABELS, FOCAL_PX))


def test_each_frame_has_its_own_unit(trained):
    in_metres = replace(FRAMES[0], depth=DEPTH[0] / 1000)
    in_quarters = replace(FRAMES[1], depth=DEPTH[1] * 4, depth_unit="0.25mm")
    assert trained([in_metres, in_quarters, *FRAMES[2:]]) == trained(FRAMES)


def test_frames_on_their_side_are_learnt_from_and_scored_upright(trained):
    turned = [
        gf.Frame(np.rot90(f.depth), camera=CAMERA.turned(), mask=np.rot90(f.mask), gravity=(1, 0, 0))
        for f in FRAMES
    ]
    assert trained(turned) == trained(FRAMES)
    model = gf.RandomForest(2, pixels=200).fit(FRAMES[:2])
    assert model.score(turned[2:]) == model.score(FRAMES[2:])


def test_pictures_need_no_depth(trained):
    pictures = [gf.Frame(colour=COLOURS[mask], mask=mask) for mask in LABELS]
    assert trained(pictures, features="colour") == trained(COLOURS[LABELS], LABELS, features="colour")
    assert gf.Dataset.from_frames(pictures).frame(0).depth is None


def test_a_datasets_frames_make_the_same_dataset(trained):
    data = gf.Dataset.from_frames(FRAMES)
    frames = [data.frame(i) for i in range(len(data))]
    assert frames[1].camera == CAMERA
    assert np.array_equal(frames[1].mask, np.where(DEPTH[1] > 0, LABELS[1], 255))
    assert trained(frames) == trained(data)


def test_a_mask_of_colours_gives_values_once_they_are_declared(tmp_path):
    Image.fromarray(DEPTH[0]).save(tmp_path / "a_depth.png")
    Image.fromarray(COLOURS[LABELS[0]]).save(tmp_path / "a_label.png")
    seen = DEPTH[0] > 0
    mask = gf.open_dataset(tmp_path).frame(0).mask
    assert np.array_equal(mask[seen, :3], COLOURS[LABELS[0]][seen])
    assert np.array_equal(mask[..., 3] > 0, seen)
    classes = [{"name": f"c{k}", "value": 5 + k, "colour": rgb} for k, rgb in enumerate(COLOURS.tolist())]
    (tmp_path / "dataset.json").write_text(json.dumps({"classes": classes}))
    mask = gf.open_dataset(tmp_path, ignore="c1").frame(0).mask
    assert np.array_equal(mask, np.where(seen & (LABELS[0] != 1), 5 + LABELS[0], 255))


@pytest.mark.parametrize(
    ("frames", "words"),
    [
        ([FRAMES[0], gf.Frame(DEPTH[1])], r"frames\[1\] has no mask"),
        ([gf.Frame(mask=LABELS[0])], "only a mask"),
        ([FRAMES[0], DEPTH[1]], r"frames\[1\] is a ndarray"),
        ([replace(FRAMES[0], camera=CAMERA.scaled(2))], "80×60 but its camera is for 160×120"),
    ],
)
def test_frames_that_cannot_be_learnt_from(frames, words):
    with pytest.raises(gf.InputError, match=words):
        gf.RandomForest(1).fit(frames)


def test_a_dataset_that_has_been_read_can_be_sent_to_another_process():
    data = gf.Dataset.from_frames(FRAMES)
    mask = data.frame(0).mask
    assert np.array_equal(pickle.loads(pickle.dumps(data)).frame(0).mask, mask)
