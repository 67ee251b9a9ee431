"""Small datasets at the edges of what is allowed, and a model's whole outcome on one as bytes."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

import gpuforest as gf
from gpuforest.data.shapes import draw_shapes
from gpuforest.models.labelling.refining import Smoothing


def _noise(seed, shape, low, high):
    return np.random.default_rng(seed).integers(low, high, shape, endpoint=True)


def _odd_sizes():
    sizes = [(17, 33), (31, 7), (1, 45), (23, 1), (9, 19)]
    return [
        [frame[:h, :w] for frame, (h, w) in zip(stack, sizes, strict=True)]
        for stack in draw_shapes(5, 0, 31, 45)
    ]


def _with_empty_frames():
    depth, labels = draw_shapes(5, 0, 15, 21)
    depth[0], depth[2], depth[4] = 0, 65535, 0
    return depth, labels


def _extreme_depths():
    depth = np.array([0, 1, 2, 32767, 32768, 65533, 65534, 65535], np.uint16)[_noise(0, (3, 13, 18), 0, 7)]
    return depth, (np.roll(depth, 1, axis=2) > 32767) + 2 * (depth == 1)


def _many_classes(count):
    return _noise(0, (2, 20, 25), 500, 900).astype(np.uint16), np.arange(1000).reshape(2, 20, 25) % count


CASES = {
    "shapes": lambda: draw_shapes(11, 0, 21, 27),
    "odd sizes": _odd_sizes,
    "1x1": lambda: (np.array([[[900]], [[1200]]], np.uint16), np.array([[[0]], [[1]]])),
    "no valid pixel": _with_empty_frames,
    "one class": lambda: (draw_shapes(2, 0, 9, 11)[0], np.full((2, 9, 11), 7)),
    "two classes": lambda: (draw_shapes(6, 0, 21, 27)[0], draw_shapes(6, 0, 21, 27)[1] // 2),
    "200 classes": lambda: _many_classes(200),
    "depths 1 and 65534": _extreme_depths,
}
FOCAL_PX = 30.0
PLAIN = {"features": "depth", "refine": False}
UNSCORED = {"refine": False, "validation_fraction": 0}  # so that training labels no frame


def file_bytes(model):
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder, "model"))
        return Path(folder, "model").read_bytes()


def outcome(model, case, **fitting):
    """The model file, and labels and probabilities for the training frames and for others.

    Only "shapes" is scored, as that may train several more models.
    """
    depth, labels = CASES[case]()
    model.validation_fraction = None if case == "shapes" else 0
    model.fit(gf.Dataset.from_arrays(depth, labels, FOCAL_PX), **fitting)
    frames = [
        *depth[:3],
        draw_shapes(1, 9, 13, 37)[0][0],
        np.zeros((3, 5), np.uint16),
        np.ones((1, 1), np.uint16),
    ]
    stored = file_bytes(model)
    at_full_strength(model)
    return {
        "file": stored,
        "labels": [model.predict(frame, FOCAL_PX).tobytes() for frame in frames],
        "probabilities": [model.predict_proba(frame, FOCAL_PX).tobytes() for frame in frames],
    }


def at_full_strength(model, weighted=False):
    """The model with the strongest refinement, whatever training chose, if it may have any."""
    if model.fitted.may_refine:
        weights = np.linspace(0.3, 1, len(model.classes)).tolist() if weighted else ()
        smoothing = replace(Smoothing.of(model.profile), class_weights=tuple(weights))
        model._fitted = model.fitted.validated(smoothing, model.fitted.score)
    return model


def small_forest(device):
    return gf.RandomForest(2, 7, n_candidates=24, device=device)


def cramped(backend, batch_bytes, chunk_bytes=None):
    """The backend, held to small batches whatever it would plan, and a GPU to frames that pass in chunks."""
    backend.batch_bytes = batch_bytes
    backend.chunk_bytes = chunk_bytes
    backend.plan_memory = lambda *_: None
    return backend
