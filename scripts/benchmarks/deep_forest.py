"""The labelling workload: three trees of depth 20 on 640×480 frames in which every pixel is valid.

A model of people in rooms would settle the background in a few nodes. Here the background is cut into
bands of height and side, which the trees must work hard to tell apart, so paths are long everywhere.
"""

import numpy as np
from scipy.ndimage import distance_transform_edt

import gpuforest as gf
from gpuforest.backends.layout import Array, probe_span
from gpuforest.backends.reference import frame_pixels
from gpuforest.body.parts import BACKGROUND
from gpuforest.body.simulator import Simulator, SimulatorSettings

FOCAL_PX = 525.0
HEIGHT, WIDTH = 480, 640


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


def mean_path(model: gf.RandomForest, depth: Array) -> float:
    """The mean number of splits that a pixel of one frame passes in one tree."""
    trees, reach, backend = model.grown.trees, model.grown.scales.reach, model.backend
    y, x = np.nonzero(depth)
    chunk, pixels = frame_pixels(depth, y, x, probe_span(reach, FOCAL_PX))
    chunk = type(chunk)(0, backend.put(chunk.frames), backend.put(chunk.depth))
    forest = backend.put_forest(trees.nodes, trees.roots, trees.values, model.classes.values, reach)
    return float(trees.depths[backend.find_leaves(forest, [chunk], pixels)].mean())


def deep_forest(
    threads: int | None = None, device: str = "cpu"
) -> tuple[gf.RandomForest, Array, float, float]:
    """The model, (N, H, W) frames that it has not seen, their focal length, and the mean path."""
    data = gf.Dataset.from_arrays(*full_frames(60, seed=0), focal=FOCAL_PX)
    model = gf.RandomForest(
        3, 20, pixels=4000, max_offset=0.6, n_candidates=128, balanced=False, device=device, threads=threads
    ).fit(data)
    frames = full_frames(10, seed=1)[0]
    return model, frames, FOCAL_PX, float(np.mean([mean_path(model, frame) for frame in frames]))
