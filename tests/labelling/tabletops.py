"""Made-up scenes of boxes, cans and cups on a table, seen from above and in front, with each thing's mask."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.spatial.transform import Rotation

import gpuforest as gf

SHAPE = 240, 320
FOCAL_PX = 400.0
TABLE, THING = 1, 2
# From the table's frame, in which z is up and the camera looks along y, to the camera's.
TO_CAMERA = Rotation.from_euler("x", 125, degrees=True).as_matrix()
EYE_M = -0.8 * TO_CAMERA[2] + (0, 0, 0.04)


@dataclass
class Block:
    foot_m: tuple  # the middle of its underside
    size_m: tuple
    turn: float = 0.0  # in degrees

    @property
    def axes(self):
        return Rotation.from_euler("z", self.turn, degrees=True).as_matrix()

    @property
    def middle_m(self):
        return np.add(self.foot_m, (0, 0, self.size_m[2] / 2))

    def hit(self, rays):
        start = (EYE_M - self.middle_m) @ self.axes
        ends = [(side * np.array(self.size_m) / 2 - start) / (rays @ self.axes) for side in (-1, 1)]
        near = np.minimum(*ends).max(axis=2)
        return np.where(near < np.maximum(*ends).min(axis=2), near, np.inf)


@dataclass
class Can:
    foot_m: tuple
    radius_m: float
    height_m: float
    is_open: bool = False

    def hit(self, rays):
        start = EYE_M - self.foot_m
        a = (rays[..., :2] ** 2).sum(axis=2)
        b = rays[..., :2] @ start[:2]
        root = np.sqrt(b * b - a * (start[:2] @ start[:2] - self.radius_m**2))
        walls = [(-b - root) / a, (-b + root) / a]
        hits = [
            np.where(abs((start[2] + t * rays[..., 2]) / self.height_m - 0.5) < 0.5, t, np.inf) for t in walls
        ]
        lid = ((0.012 if self.is_open else self.height_m) - start[2]) / rays[..., 2]
        hits.append(np.where((walls[0] < lid) & (lid < walls[1]), lid, np.inf))
        return np.min(hits, axis=0)


def render(*things, noise_mm=0.7, seed=0, shape=SHAPE):
    """uint16 depth in millimetres, class labels, and each thing's number from 1."""
    rows, columns = np.indices(shape)
    focal_px = FOCAL_PX * shape[1] / SHAPE[1]
    across = (columns - shape[1] / 2) / focal_px
    rays = np.dstack([across, (rows - shape[0] / 2) / focal_px, np.ones(shape)]) @ TO_CAMERA
    with np.errstate(divide="ignore", invalid="ignore"):
        hits = np.array([-EYE_M[2] / rays[..., 2], *(thing.hit(rays) for thing in things)])
    depth_mm = 1000 * hits.min(axis=0) + np.random.default_rng(seed).normal(0, noise_mm, shape)
    numbers = hits.argmin(axis=0).astype(np.uint8)
    return np.rint(depth_mm).astype(np.uint16), np.where(numbers, THING, TABLE).astype(np.uint8), numbers


def in_camera(point_m):
    return TO_CAMERA @ (point_m - EYE_M)


def pile(seed):
    """A can that stands on a box, and a box beside them."""
    random = np.random.default_rng(seed)
    x, y = random.uniform(-0.04, 0.04, 2)
    return (
        Block((x - 0.1, y, 0), (0.2, 0.16, 0.05), random.uniform(-30, 30)),
        Can((x - 0.1, y, 0.05), 0.045, 0.1),
        Block((x + 0.16, y, 0), (0.11, 0.08, 0.13), random.uniform(15, 75)),
    )


@cache
def table_model():
    depth, labels, _ = zip(*(render(*pile(seed), seed=seed) for seed in range(100, 108)), strict=True)
    data = gf.Dataset.from_arrays(
        depth, labels, focal=FOCAL_PX, class_names={TABLE: "table", THING: "object"}
    )
    return gf.RandomForest(2, 10, pixels=1500, device="cpu").fit(data)
