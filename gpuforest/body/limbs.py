"""Fits arms and legs to the surface that the camera sees of them, by iterative closest points (ICP).

Each bone is a tapered capsule. A Gauss-Newton step moves a limb's four joints, so that its points come to lie
on the capsules and its bones to have their lengths. The surer a joint is, the more it resists.
"""

import math
from dataclasses import dataclass

import numpy as np
from typing_extensions import Self

from gpuforest.backends.cpu.compiling import inlined, kernel
from gpuforest.body.bones import REST_LENGTHS
from gpuforest.body.parts import PART_NAMES
from gpuforest.core.camera import Camera
from gpuforest.core.limits import PART_BITS
from gpuforest.core.skeleton import JOINT, SIDES

# A kind of limb: its joints and their radii in statures, clothes and shoes included; and its parts.
_ARM = (
    {"shoulder": 0.033, "elbow": 0.027, "wrist": 0.019, "hand": 0.019},
    ("upper_arm", "elbow", "forearm", "wrist", "hand"),
)
_LEG = (
    {"hip": 0.063, "knee": 0.044, "ankle": 0.034, "foot": 0.044},
    ("thigh", "knee", "shin", "ankle", "foot"),
)
_LIMBS = [(side, *kind) for kind in (_ARM, _LEG) for side in SIDES]
#: (limbs, 4) from the trunk outwards.
_JOINTS = np.array([[JOINT[f"{side}_{name}"] for name in radii] for side, radii, _ in _LIMBS])
_RADII = np.array([[*radii.values()] for _, radii, _ in _LIMBS])
_NO_LIMB = -1
#: (limbs, 5)
_PARTS = np.array([[PART_NAMES.index(f"{side}_{name}") for name in parts] for side, _, parts in _LIMBS])
_LIMB_OF_PART = np.full(1 << PART_BITS, _NO_LIMB, np.int8)
_LIMB_OF_PART[_PARTS.T] = range(len(_LIMBS))

_ITERATIONS = 3
#: A joint is found this far out when it is sure, and this much further at even odds.
_LEAST_ERROR_M = 0.03
_EVEN_ODDS_ERROR_M = 0.07
_LONGEST_ODDS = 2.0
_BONE_ERROR_M = 0.018
#: The readings of a patch of this area err together, by this much.
_PATCH_M2 = 0.001
_SURFACE_ERROR_M = 0.05
_OUTLIER_M = 0.06  # from its capsule, at which a point has half its weight


@dataclass(frozen=True, eq=False)
class LimbSurface:
    """N evenly spaced pixels of one person's arms and legs."""

    points_m: np.ndarray  #: (N, 3)
    areas_m2: np.ndarray  #: (N,) that each stands for
    limbs: np.ndarray  #: (N,) int8: the left and right arm, and the left and right leg

    @classmethod
    def among(cls, points_m: np.ndarray, areas_m2: np.ndarray, parts: np.ndarray) -> Self:
        """Those of a person's points whose body parts are a limb's."""
        limbs = _LIMB_OF_PART.take(parts)
        (kept,) = np.nonzero(limbs != _NO_LIMB)
        return cls(points_m.take(kept, axis=0), areas_m2.take(kept).astype(float), limbs.take(kept))


NO_SURFACE = LimbSurface.among(np.zeros((0, 3)), np.zeros(0), np.zeros(0, int))


def limb_surfaces(
    depth_mm: np.ndarray, marks: np.ndarray, camera: Camera, step: int, zones: list[int]
) -> list[LimbSurface]:
    """Of each of these zones, on every `step`-th row and column of marks as `Person` reads them."""
    some = marks[::step, ::step]
    rows, columns = np.multiply(np.divmod(np.flatnonzero(some != 0), some.shape[1]), step)
    z_m = depth_mm[rows, columns] / 1000
    owners, parts = np.divmod(marks[rows, columns] - 1, 1 << PART_BITS)
    fields = camera.points(columns, rows, z_m), np.square(z_m * step / camera.fx), parts
    return [LimbSurface.among(*(each.compress(owners == zone, axis=0) for each in fields)) for zone in zones]


@inlined
def _between(start: np.ndarray, end: np.ndarray) -> tuple[float, float, float]:
    return end[0] - start[0], end[1] - start[1], end[2] - start[2]


@inlined
def _dot(a: tuple[float, float, float], b: tuple[float, float, float]) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def _add_residual(
    equations: np.ndarray,
    bone: int,
    shares: tuple[float, float],
    line: tuple[float, float, float],
    gap_m: float,
    weight: float,
) -> None:
    """For a gap that closes as each end of the bone moves along the line, by that end's share of its move."""
    scale = 1 / math.sqrt(_dot(line, line) + 1e-12)
    x, y, z = line[0] * scale, line[1] * scale, line[2] * scale
    inner, outer = shares
    gradient = inner * x, inner * y, inner * z, outer * x, outer * y, outer * z
    for row in range(6):
        equations[3 * bone + row, -1] += weight * gradient[row] * gap_m
        for column in range(6):
            equations[3 * bone + row, 3 * bone + column] += weight * gradient[row] * gradient[column]


@inlined
def _add_point(
    equations: np.ndarray, joints_m: np.ndarray, radii_m: np.ndarray, point_m: np.ndarray, area_m2: float
) -> None:
    """It belongs to the nearest of its limb's capsules."""
    nearest = math.inf, 0, 0.0, (0.0, 0.0, 0.0)
    for bone in range(len(joints_m) - 1):
        axis = _between(joints_m[bone], joints_m[bone + 1])
        reach = _between(joints_m[bone], point_m)
        along = min(max(_dot(reach, axis) / (_dot(axis, axis) + 1e-12), 0.0), 1.0)
        normal = reach[0] - along * axis[0], reach[1] - along * axis[1], reach[2] - along * axis[2]
        gap_m = math.sqrt(_dot(normal, normal)) - (1 - along) * radii_m[bone] - along * radii_m[bone + 1]
        if gap_m < nearest[0]:
            nearest = gap_m, bone, along, normal
    gap_m, bone, along, normal = nearest
    weight = area_m2 / (_PATCH_M2 * _SURFACE_ERROR_M**2) / (1 + gap_m * gap_m / _OUTLIER_M**2)
    _add_residual(equations, bone, (1 - along, along), normal, gap_m, weight)


@kernel
def _add_bones_and_points(
    equations: np.ndarray,
    joints_m: np.ndarray,
    lengths_m: np.ndarray,
    radii_m: np.ndarray,
    points_m: np.ndarray,
    areas_m2: np.ndarray,
    limbs: np.ndarray,
) -> None:
    """To each limb's (12, 13) normal equations, whose last column is their right-hand side."""
    for limb in range(len(joints_m)):
        for bone in range(lengths_m.shape[1]):
            axis = _between(joints_m[limb, bone], joints_m[limb, bone + 1])
            gap_m = lengths_m[limb, bone] - math.sqrt(_dot(axis, axis))
            _add_residual(equations[limb], bone, (-1.0, 1.0), axis, gap_m, 1 / _BONE_ERROR_M**2)
    for point in range(len(limbs)):
        limb = limbs[point]
        _add_point(equations[limb], joints_m[limb], radii_m[limb], points_m[point], areas_m2[point])


def fit_limbs(
    joints_m: np.ndarray, confidence: np.ndarray, statures_m: np.ndarray, surface: LimbSurface
) -> np.ndarray:
    """The (J, 3) joints, with the limbs' moved. `statures_m` is as `Bones` has it."""
    found_m = joints_m[_JOINTS]
    odds_against = np.minimum(1 / np.maximum(confidence[_JOINTS], 1e-3) - 1, _LONGEST_ODDS)
    weights = np.repeat((_LEAST_ERROR_M + _EVEN_ODDS_ERROR_M * odds_against) ** -2, 3, axis=1)
    resistance = weights[..., None] * np.eye(12, 13)
    sizes_m = (REST_LENGTHS * statures_m)[_JOINTS[:, 1:]], _RADII * statures_m[_JOINTS]
    moves_m = np.zeros_like(found_m)
    for _ in range(_ITERATIONS):
        equations = resistance.copy()
        equations[..., -1] = -weights * moves_m.reshape(weights.shape)
        _add_bones_and_points(
            equations, found_m + moves_m, *sizes_m, surface.points_m, surface.areas_m2, surface.limbs
        )
        moves_m += np.linalg.solve(equations[..., :-1], equations[..., -1:]).reshape(found_m.shape)
    fitted_m = joints_m.copy()
    fitted_m[_JOINTS] += moves_m
    return fitted_m
