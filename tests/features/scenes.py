"""Depth frames of flat surfaces whose geometry is known exactly, and pictures to go with them."""

import numpy as np

from gpuforest.data.shapes import draw_shapes

FOCAL_PX = 262.5


def table_scene(tilt_degrees=40, height_mm=700, noise_mm=0.0, seed=0, shape=(240, 320), focal_px=FOCAL_PX):
    """A camera that looks down at a table with a plate 60 mm above it. Returns depth and true heights."""
    y, x = np.indices(shape)
    rays = np.stack(
        [(x - (shape[1] - 1) / 2) / focal_px, (y - (shape[0] - 1) / 2) / focal_px, np.ones(shape)]
    )
    tilt = np.radians(tilt_degrees)
    descent = rays[1] * np.cos(tilt) + rays[2] * np.sin(tilt)
    heights = 60.0 * ((abs(x - shape[1] / 2) < shape[1] / 8) & (abs(y - shape[0] / 2) < shape[0] / 8))
    depth = (height_mm - heights) / np.maximum(descent, 1e-3)
    depth += noise_mm * np.random.default_rng(seed).standard_normal(shape)
    return np.where(depth < 4000, np.rint(depth), 0).astype(np.uint16), heights


def painted(n_frames, seed=0, height=30, width=40):
    """Depth, colour, and labels that only the colour can tell: a reddish band, somewhere in each frame."""
    random = np.random.default_rng(seed)
    depth = np.maximum(draw_shapes(n_frames, seed, height, width)[0], 900)
    starts = random.integers(0, width - 16, (n_frames, 1, 1))
    labels = np.broadcast_to((np.arange(width) >= starts) & (np.arange(width) < starts + 16), depth.shape)
    colour = random.integers(60, 100, (*depth.shape, 3), np.uint8)
    colour[labels, 0] += 100
    return depth, colour, labels.astype(np.uint8)
