"""The bits of floor that background removal leaves around a person's feet."""

import numpy as np

from gpuforest.backends.cpu.compiling import cached_njit
from gpuforest.body.parts import JOINT_NAMES, UNLABELLED
from gpuforest.body.simulation.randomness import TILE, FrameRandom, noise_tile
from gpuforest.body.simulation.raster import Canvas

SCRAPS_SHARE = 0.75
#: How far from a foot the floor survives.
REACH_M = (0.05, 0.125)
#: Elsewhere, whatever lies this close to the floor is removed with it, toes and soles included.
SHAVED_M = (0.0, 0.06)
#: Trackers segment a coarser image than they report, so scraps come in square blocks.
BLOCKS_ACROSS = {80: 0.7, 160: 0.3}
#: Feet are longer than they are wide, and so is the patch around each.
_ELONGATION = 1.5
_UNEVENNESS = 0.16
_FEET = [JOINT_NAMES.index("left_foot"), JOINT_NAMES.index("right_foot")]
_UP = np.array((0.0, 1.0, 0.0))


@cached_njit(nogil=True, error_model="numpy")
def _lay_blocks(
    ideal: tuple[np.ndarray, np.ndarray],
    floor: np.ndarray,
    feet: np.ndarray,
    focal_px: float,
    reach_m: float,
    shaved_ratio: float,
    block: int,
    noise: np.ndarray,
) -> None:
    """Draw the floor in blocks within `reach_m` of `feet` (2, 3), and erase what is near it elsewhere.

    `ideal` is (H, W) inverse depth and labels, changed in place. A point is erased if its inverse depth times
    `shaved_ratio` is under the floor's on the same ray.
    """
    inv_depth, parts = ideal
    height, width = inv_depth.shape
    for top in range(0, height, block):
        for left in range(0, width, block):
            column, row = left + (block - 1) / 2, top + (block - 1) / 2
            middle = floor[0] * column + floor[1] * row + floor[2]
            if middle <= 0:
                continue
            x = (column - width / 2) / focal_px / middle
            y = (row - height / 2) / focal_px / middle
            limit = reach_m * (1 + _UNEVENNESS * noise[(top // block * 37 + left // block) % len(noise)])
            kept = False
            for foot in range(len(feet)):
                dx, dy, dz = x - feet[foot, 0], y - feet[foot, 1], (1 / middle - feet[foot, 2]) / _ELONGATION
                kept |= dx * dx + dy * dy + dz * dz < limit * limit
            for v in range(top, min(top + block, height)):
                for u in range(left, min(left + block, width)):
                    value = floor[0] * u + floor[1] * v + floor[2]
                    if kept and value > inv_depth[v, u]:
                        inv_depth[v, u] = value
                        parts[v, u] = UNLABELLED
                    elif not kept and value > inv_depth[v, u] * shaved_ratio:
                        inv_depth[v, u] = 0
                        parts[v, u] = UNLABELLED


def draw_floor_scraps(rng: FrameRandom, canvas: Canvas, joints_m: np.ndarray) -> None:
    """Adds floor near the feet of most frames. It has depth but no label: it is context, not a foot."""
    if not rng.happens(SCRAPS_SHARE):
        return
    camera = canvas.camera
    _lay_blocks(
        (canvas.inv_depth, canvas.parts),
        camera.plane(_UP, 0.0),
        camera.to_camera(joints_m[_FEET]),
        camera.focal_px,
        rng.within(REACH_M),
        1 - rng.within(SHAVED_M) / camera.position_m[1],
        max(camera.width // rng.pick(BLOCKS_ACROSS), 1),
        noise_tile(0.0)[rng.randrange(TILE)],
    )
