"""Small models of each kind that can be exported, and frames that are hard in different ways."""

import subprocess
from functools import cache

import numpy as np

import gpuforest as gf
from gpuforest.core.limits import FAR
from gpuforest.data.shapes import FOCAL_PX, draw_shapes
from tests.backends.cases import at_full_strength
from tests.features.scenes import painted, table_scene

_SMALL = {"validation_fraction": 0, "pixels": 400, "n_candidates": 32, "device": "cpu"}


def _cascade(last, **settings):
    return gf.Cascade(last=last, first_depth=4, tolerance=0.05, device="cpu", **settings)


MODELS = {
    "forest": lambda: gf.RandomForest(3, 12, **_SMALL),
    "plain forest": lambda: gf.ExtraTrees(2, 10, features="depth", refine=False, **_SMALL),
    "many classes": lambda: gf.RandomForest(2, 10, **_SMALL),
    "few planes": lambda: gf.AdaBoost(2, 2, refine=False, **_SMALL),
    "boosting in quarter millimetres": lambda: gf.GradientBoosting(4, 5, resolution=0.00025, **_SMALL),
    "cascade": lambda: _cascade(gf.GradientBoosting(3, 5, **_SMALL)),
    "plain cascade": lambda: _cascade(gf.RandomForest(2, 8, **_SMALL), refine=False),
}


PICTURE_FEATURES = {
    "every family": "depth,shape,colour,infrared",
    "colour alone": "colour",
    "infrared beside depth": "depth,infrared",
}


def with_pictures(n_frames, seed=0, height=30, width=40):
    """Depth, labels and the other images. The labels are partly noise, so that trees read every plane."""
    depth, colour, labels = painted(n_frames, seed, height, width)
    random = np.random.default_rng(seed)
    infrared = random.integers(0, 65536, depth.shape, np.uint16)
    depth[:, 3:6, 5:9] = 0
    labels = labels + 2 * (random.random(depth.shape) < 0.4).astype(np.uint8)
    return depth, labels, {"colour": colour, "infrared": infrared}


@cache
def trained(name):
    if features := PICTURE_FEATURES.get(name):
        depth, labels, images = with_pictures(6)
        images = {image: each for image, each in images.items() if image in features}
        model = gf.ExtraTrees(3, 12, features=features, refine=name == "colour alone", **_SMALL)
        return at_full_strength(model.fit(depth if "depth" in features else None, labels, focal=40, **images))
    depth, labels = draw_shapes(12)
    if name == "many classes":
        labels = labels * 70 + np.arange(80) // 12
    if name == "cascade":  # two common classes, and two that share the rest
        labels = np.where(labels == 0, 3 * (np.arange(80) > 40), labels)
    return at_full_strength(MODELS[name]().fit(depth, labels, focal=FOCAL_PX), weighted=name != "forest")


def frames():
    """Stacks of depth with their focal lengths. A stack's frames differ, so that stale memory shows."""
    random = np.random.default_rng(0)
    shapes = draw_shapes(3, 1, 61, 83)[0]
    shapes[1, 10:40, 5:60] = 0
    shapes[2] = 0
    table = table_scene(70, noise_mm=2, shape=(100, 131), focal_px=400)[0]
    extremes = np.array([0, 1, 800, 810, 9000, FAR - 1, FAR], np.uint16)[random.integers(0, 7, (2, 19, 22))]
    return {
        "shapes": (shapes, 83.0),
        "a table, in cells of three pixels": (np.stack([table, table[::-1]]), 400.5),
        "a wide lens": (extremes, 1.0),
        "a long lens": (shapes[:1, :45], 1e6),
        "one pixel": (np.full((1, 1), 900, np.uint16), 30.0),
    }


def run(*words, stdin=b"", **options):
    return subprocess.run(list(map(str, words)), input=stdin, capture_output=True, timeout=300, **options)


def output_of(*words, **options):
    done = run(*words, **options)
    assert (done.returncode, done.stderr) == (0, b""), done.stderr.decode()
    return done.stdout
