"""Small made-up scenes of balls and boxes before a wall, for checks that need learnable frames at once."""

import numpy as np

from gpuforest.core.arrays import Array

FOCAL_PX = 80.0  # at the default width


def draw_shapes(n_frames: int, seed: int = 0, height: int = 60, width: int = 80) -> tuple[Array, Array]:
    """(N, H, W) uint16 depth in millimetres, with a few holes, and uint8 labels: wall 0, ball 1, box 2.

    The field of view is the same at any width, so the focal length is `width` pixels.
    """
    x = (np.arange(width) + 0.5 - width / 2) / width
    y = (np.arange(height)[:, None] + 0.5 - height / 2) / width
    depth = np.empty((n_frames, height, width))
    labels = np.zeros((n_frames, height, width), np.uint8)
    for i, (frame, mask) in enumerate(zip(depth, labels, strict=True)):
        random = np.random.default_rng([seed, i])
        frame[:] = random.uniform(2000, 2600) / (1 + random.uniform(-0.3, 0.3) * x + 0.2 * y)
        for kind in (1, 2, 1, 2):
            z = random.uniform(1000, 1700)
            size = random.uniform(130, 200)
            across = (x - random.uniform(-0.4, 0.4)) * z
            down = (y - random.uniform(-0.3, 0.3)) * z
            if kind == 1:
                bulge = size * size - across * across - down * down
                surface = z - np.sqrt(np.maximum(bulge, 0))
                covered = bulge > 0
            else:
                surface = z + 0 * frame
                covered = np.maximum(abs(across), abs(down)) < size
            covered &= surface < frame
            frame[covered] = surface[covered]
            mask[covered] = kind
        frame += random.uniform(-3, 3, frame.shape)
        frame[random.random(frame.shape) < 0.02] = 0
    return np.rint(depth).astype(np.uint16), labels
