"""A model takes a `Frame` from any camera, and answers on that frame's own pixels."""

from dataclasses import replace

import numpy as np
import pytest

import gpuforest as gf
from gpuforest.data.canonical import canonical
from gpuforest.data.shapes import FOCAL_PX, draw_shapes

DEPTH, TRUTH = (each[0] for each in draw_shapes(1, seed=1))
DEPTH[5:9, 10:14] = 0
CAMERA = gf.Camera(*DEPTH.shape[::-1], FOCAL_PX)
FRAME = gf.Frame(DEPTH, camera=CAMERA)
DOWN_AFTER_TURNS = {1: (1, 0), 2: (0, -1, 0.3), 3: (-1, 0)}  # of `np.rot90`


def turned(quarters):
    return gf.Frame(
        np.rot90(DEPTH, quarters), camera=CAMERA.turned(quarters), gravity=DOWN_AFTER_TURNS[quarters]
    )


def seen_by(camera, image):
    """What another camera in the same place sees of the frame."""
    rows, columns = np.indices(camera.shape)
    x, y = np.moveaxis(np.rint(CAMERA.project(camera.points(columns, rows, 1.0))).astype(int), -1, 0)
    return image[y.clip(0, CAMERA.height - 1), x.clip(0, CAMERA.width - 1)]


def test_a_canonical_frame_is_not_copied():
    view = canonical(FRAME)
    assert view.depth is DEPTH
    assert view.camera == CAMERA
    assert view.restore(TRUTH) is TRUTH


def test_a_frame_gives_what_its_arrays_give(forest):
    labels = forest.predict(DEPTH, FOCAL_PX)
    in_metres = replace(FRAME, depth=DEPTH * 5, depth_unit="0.2mm")
    for label in forest.predict, forest.labeller(), forest.labeller(CAMERA), forest.labeller((9, 9), 700):
        np.testing.assert_array_equal(label(in_metres), labels)


@pytest.mark.parametrize("quarters", DOWN_AFTER_TURNS)
def test_gravity_undoes_a_quarter_turn_exactly(forest_file, backend, quarters):
    labeller = gf.load(forest_file, device=backend).labeller()
    upright = labeller.analyse(FRAME)
    frame = turned(quarters)
    answer = labeller.analyse(frame)
    np.testing.assert_array_equal(answer.labels, np.rot90(upright.labels, quarters))
    np.testing.assert_array_equal(labeller.proba(frame), np.rot90(labeller.proba(FRAME), quarters))
    np.testing.assert_array_equal(answer.pixel_counts, upright.pixel_counts)
    rows, columns = np.nonzero(answer.labels == 1)
    centre_m = frame.camera.points(columns, rows, frame.depth[rows, columns] / 1000).mean(axis=0)
    np.testing.assert_allclose(answer.centres_m[1], centre_m)
    np.testing.assert_allclose(labeller.measure(frame, answer.labels)[1], answer.centres_m)


@pytest.mark.parametrize(
    "camera",
    [
        gf.Camera(CAMERA.width, CAMERA.height // 2, FOCAL_PX, FOCAL_PX / 2),
        replace(CAMERA, distortion=(0.4, 0.1, 0.01, 0)),
        replace(CAMERA, fx=1.2 * FOCAL_PX, fy=1.2 * FOCAL_PX, distortion=(-0.3, 0.1)),
    ],
)
def test_another_lens_gets_the_same_labels_on_its_own_pixels(forest, camera):
    depth = seen_by(camera, DEPTH)
    labels = forest.predict(gf.Frame(depth, camera=camera))
    np.testing.assert_array_equal(labels == 255, depth == 0)
    assert (labels == seen_by(camera, forest.predict(FRAME))).mean() > 0.96


@pytest.mark.parametrize("degrees", [17, 45, 200])
def test_every_reading_gets_an_answer_at_any_angle(forest, degrees):
    depth = DEPTH * (np.random.default_rng(0).random(DEPTH.shape) < 0.6)
    gravity = np.sin(np.radians(degrees)), np.cos(np.radians(degrees))
    stack = gf.Frame(np.stack([depth, DEPTH]), camera=CAMERA, gravity=gravity)
    np.testing.assert_array_equal(forest.predict(stack) == 255, stack.depth == 0)


def test_a_region_lies_on_the_given_pixels(forest):
    frame = turned(1)
    region = np.zeros(frame.depth.shape, bool)
    region[3:20, 4:11] = True
    labels = forest.labeller(region=region)(frame)
    np.testing.assert_array_equal(labels, np.where(region, forest.predict(frame), 255))


def test_a_picture_is_turned_too():
    pictures = (draw_shapes(4)[1] * 100).astype(np.uint8)
    model = gf.RandomForest(1, 6, features="colour").fit(pictures, pictures // 100)
    frame = gf.Frame(colour=np.rot90(pictures[0]), gravity=(1, 0))
    np.testing.assert_array_equal(model.predict(frame), np.rot90(model.predict(pictures[0])))


@pytest.mark.parametrize(
    ("frame", "words"),
    [
        (replace(FRAME, camera=CAMERA.scaled(2)), "but its camera is for"),
        (replace(FRAME, gravity=(0, 0, 0)), "gravity"),
        (gf.Frame(colour=DEPTH), "`depth` is None"),
    ],
)
def test_a_frame_that_does_not_hold_together_is_refused(forest, frame, words):
    with pytest.raises(gf.InputError, match=words):
        forest.predict(frame)
