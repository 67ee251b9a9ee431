"""The labelling workload: three trees of depth 20 on 640×480 frames in which every pixel is valid.

A model of people in rooms would settle the background in a few nodes. Here the background is cut into
bands of height and side, which the trees must work hard to tell apart, so paths are long everywhere. It sees
depth alone and is not refined, so that the walk is all that is timed.
"""

from functools import cache

import numpy as np
from scipy.ndimage import distance_transform_edt

import gpuforest as gf
from gpuforest.backends.layout import probe_span
from gpuforest.backends.reference.backend import ReferenceBackend
from gpuforest.backends.reference.probing import find_leaves, frame_pixels
from gpuforest.body.parts import BACKGROUND
from gpuforest.body.simulator import Simulator, SimulatorSettings
from gpuforest.core.arrays import Array
from gpuforest.training.training_set import TrainingSet

FOCAL_PX = 525.0
HEIGHT, WIDTH = 480, 640
LEAF_STEP = 7


@cache
def full_frames(n_frames: int, seed: int) -> tuple[Array, Array]:
    """Simulated rooms with each hole filled from its nearest reading, and labels of 31 classes."""
    simulator = Simulator(SimulatorSettings(seed, WIDTH, HEIGHT, "room"))
    band = (np.arange(HEIGHT)[:, None] * 6 // HEIGHT) * 5 + np.arange(WIDTH) * 5 // WIDTH
    depth, labels = [], []
    for frame in map(simulator.frame, range(n_frames)):
        nearest = tuple(distance_transform_edt(frame.depth_mm == 0, return_indices=True)[1])
        depth.append(frame.depth_mm[nearest])
        labels.append(np.where(frame.parts[nearest] < BACKGROUND, frame.parts[nearest], band))
    return np.stack(depth), np.stack(labels)


def leaves_of(model: gf.RandomForest, depth: Array) -> Array:
    """(trees, pixels), for every LEAF_STEP-th pixel of one frame."""
    trees = model.grown.trees
    y, x = np.nonzero(depth)
    frame, pixels = frame_pixels(depth, y, x, probe_span(model.grown.scales.reach, FOCAL_PX))
    frames = ReferenceBackend().put_frames(frame)
    return np.stack([find_leaves(frames, pixels[::LEAF_STEP], trees.nodes, root) for root in trees.roots])


def deep_training(threads: int | None, device: str = "cpu") -> tuple[gf.RandomForest, TrainingSet]:
    model = gf.RandomForest(3, 20, pixels=4000, max_offset=0.6, n_candidates=128, balanced=False)
    model.set_params(features="depth", refine=False, validation_fraction=0, device=device, threads=threads)
    return model, model.prepare(gf.Dataset.from_arrays(*full_frames(60, seed=0), focal=FOCAL_PX))


@cache
def deep_forest(threads: int | None, device: str, /) -> tuple[gf.RandomForest, Array, float, float]:
    """The model, (N, H, W) frames that it has not seen, their focal length, and the mean path."""
    (model, training), frames = deep_training(threads, device), full_frames(10, seed=1)[0]
    model.train_on(training)
    depths = model.grown.trees.depths
    return model, frames, FOCAL_PX, float(np.mean([depths[leaves_of(model, frame)] for frame in frames]))
