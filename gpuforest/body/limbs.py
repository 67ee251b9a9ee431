"""Fits arms and legs to the surface that the camera sees of them, by iterative closest points (ICP).

Each bone is a tapered capsule. A Gauss-Newton step moves a limb's four joints, so that its points come to lie
on the capsules and its bones to have their lengths. The surer a joint is, the more it resists.
"""

import math
from dataclasses import dataclass

import numpy as np

from gpuforest.backends.cpu.compiling import inlined, kernel
from gpuforest.backends.cpu.points import Vector, between, dot, length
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
_LENGTHS = REST_LENGTHS[_JOINTS]  # of the bone that ends in each joint
_BONES = _JOINTS.shape[1] - 1
_UNKNOWNS = 3 * _JOINTS.shape[1]
_NO_LIMB = -1
#: (limbs, 5)
_PARTS = np.array([[PART_NAMES.index(f"{side}_{name}") for name in parts] for side, _, parts in _LIMBS])
_LIMB_OF_PART = np.full(1 << PART_BITS, _NO_LIMB, np.int8)
_LIMB_OF_PART[_PARTS.T] = range(len(_LIMBS))

_AXES = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)
_APART = -1.0, 1.0  # the shares of a bone's two ends in its length

_ITERATIONS = 3
#: A joint is found this far out when it is sure, and this much further at even odds.
_LEAST_ERROR_M = 0.03
_EVEN_ODDS_ERROR_M = 0.07
_LEAST_CONFIDENCE = 1 / 3  # below which a joint gives way no more readily
_LENGTH_ERROR_M = 0.018  # of a bone
#: Of one end of a bone as found, given the other. Without it, an elbow that is hidden would buckle.
_AIM_ERROR_M = 0.1
#: The readings of a patch of this area err together, by this much.
_PATCH_M2 = 0.001
_SURFACE_ERROR_M = 0.05
_OUTLIER_M = 0.06  # from its capsule, at which a point has half its weight


@dataclass(frozen=True, eq=False)
class Surface:
    """N evenly spaced pixels of one person."""

    points_m: np.ndarray  #: (N, 3)
    areas_m2: np.ndarray  #: (N,) that each stands for
    parts: np.ndarray  #: (N,) uint8


NO_SURFACE = Surface(np.zeros((0, 3)), np.zeros(0), np.zeros(0, np.uint8))


def surfaces_of(
    zones: list[int], marks: np.ndarray, depth_mm: np.ndarray, camera: Camera, step: int
) -> list[Surface]:
    """From every `step`-th row and column of marks, as `Person` reads them."""
    some = marks[::step, ::step]
    rows, columns = np.multiply(np.divmod(np.flatnonzero(some != 0), some.shape[1]), step)
    z_m = depth_mm[rows, columns] / 1000
    some = marks[rows, columns]
    fields = camera.points(columns, rows, z_m), np.square(z_m * step / camera.fx), some.astype(np.uint8) - 1
    owners = some >> PART_BITS
    return [Surface(*(each.compress(owners == zone, axis=0) for each in fields)) for zone in zones]


@inlined
def _add_residual(
    equations: np.ndarray, bone: int, shares: tuple[float, float], line: Vector, gap_m: float, weight: float
) -> None:
    """For a gap that closes as each end of the bone moves along the line, by that end's share of its move."""
    inner = shares[0] / length(line)
    outer = shares[1] / length(line)
    x, y, z = line
    gradient = inner * x, inner * y, inner * z, outer * x, outer * y, outer * z
    for row in range(6):
        equations[3 * bone + row, _UNKNOWNS] += weight * gradient[row] * gap_m
        for column in range(row, 6):
            equations[3 * bone + row, 3 * bone + column] += weight * gradient[row] * gradient[column]


@inlined
def _add_point(
    equations: np.ndarray, joints_m: np.ndarray, radii_m: np.ndarray, point_m: np.ndarray, area_m2: float
) -> None:
    """It belongs to the nearest of its limb's capsules."""
    nearest = math.inf, 0, 0.0, (0.0, 0.0, 0.0)
    for bone in range(_BONES):
        axis = between(joints_m[bone], joints_m[bone + 1])
        reach = between(joints_m[bone], point_m)
        along = min(max(dot(reach, axis) / (dot(axis, axis) + 1e-12), 0.0), 1.0)
        normal = reach[0] - along * axis[0], reach[1] - along * axis[1], reach[2] - along * axis[2]
        gap_m = length(normal) - (1 - along) * radii_m[bone] - along * radii_m[bone + 1]
        if gap_m < nearest[0]:
            nearest = gap_m, bone, along, normal
    gap_m, bone, along, normal = nearest
    weight = area_m2 / (_PATCH_M2 * _SURFACE_ERROR_M**2) / (1 + gap_m * gap_m / _OUTLIER_M**2)
    _add_residual(equations, bone, (1 - along, along), normal, gap_m, weight)


@inlined
def _begin_step(
    equations: np.ndarray,
    joints_m: np.ndarray,
    found_m: np.ndarray,
    weights: np.ndarray,
    lengths_m: np.ndarray,
) -> None:
    """With what holds a limb's joints and bones as they were found, and the bones at their lengths."""
    for row in range(_UNKNOWNS):
        for column in range(_UNKNOWNS):
            equations[row, column] = 0
        joint, axis = divmod(row, 3)
        equations[row, row] = weights[joint]
        equations[row, _UNKNOWNS] = weights[joint] * (found_m[joint, axis] - joints_m[joint, axis])
    for bone in range(_BONES):
        line = between(joints_m[bone], joints_m[bone + 1])
        found = between(found_m[bone], found_m[bone + 1])
        for axis in range(3):
            _add_residual(equations, bone, _APART, _AXES[axis], found[axis] - line[axis], _AIM_ERROR_M**-2)
        _add_residual(equations, bone, _APART, line, lengths_m[bone + 1] - length(line), _LENGTH_ERROR_M**-2)


@inlined
def _take_step(equations: np.ndarray, joints_m: np.ndarray) -> None:
    """By Gaussian elimination, as calling LAPACK for so few unknowns would take longer than the whole fit."""
    for pivot in range(_UNKNOWNS):
        for row in range(pivot + 1, _UNKNOWNS):
            factor = equations[pivot, row] / equations[pivot, pivot]
            for column in range(row, _UNKNOWNS + 1):
                equations[row, column] -= factor * equations[pivot, column]
    for pivot in range(_UNKNOWNS - 1, -1, -1):
        step_m = equations[pivot, _UNKNOWNS] / equations[pivot, pivot]
        joints_m[pivot // 3, pivot % 3] += step_m
        for row in range(pivot):
            equations[row, _UNKNOWNS] -= equations[row, pivot] * step_m


@kernel
def _iterate(
    joints_m: np.ndarray,
    found_m: np.ndarray,
    weights: np.ndarray,
    lengths_m: np.ndarray,
    radii_m: np.ndarray,
    points_m: np.ndarray,
    areas_m2: np.ndarray,
    limbs: np.ndarray,
    n_iterations: int,
    equations: np.ndarray,
) -> None:
    """The first five arrays go by limb and joint, and the next three by point.

    A limb's normal equations are an upper triangle, and a last column that is their right-hand side.
    """
    for _ in range(n_iterations):
        for limb in range(len(joints_m)):
            _begin_step(equations[limb], joints_m[limb], found_m[limb], weights[limb], lengths_m[limb])
        for point in range(len(limbs)):
            limb = limbs[point]
            if limb != _NO_LIMB:
                _add_point(equations[limb], joints_m[limb], radii_m[limb], points_m[point], areas_m2[point])
        for limb in range(len(joints_m)):
            _take_step(equations[limb], joints_m[limb])


def fit_limbs(
    joints_m: np.ndarray, confidence: np.ndarray, statures_m: np.ndarray, surface: Surface
) -> np.ndarray:
    """The (J, 3) joints, with the limbs' moved. `statures_m` is as `Bones` has it."""
    found_m = joints_m[_JOINTS]
    odds_against = 1 / np.maximum(confidence[_JOINTS], _LEAST_CONFIDENCE) - 1
    weights = 1 / np.square(_LEAST_ERROR_M + _EVEN_ODDS_ERROR_M * odds_against)
    sizes_m = _LENGTHS * statures_m[_JOINTS], _RADII * statures_m[_JOINTS]
    points = surface.points_m, surface.areas_m2, _LIMB_OF_PART.take(surface.parts)
    moved_m = found_m.copy()
    equations = np.empty((len(_LIMBS), _UNKNOWNS, _UNKNOWNS + 1))
    _iterate(moved_m, found_m, weights, *sizes_m, *points, _ITERATIONS, equations)
    fitted_m = joints_m.copy()
    fitted_m[_JOINTS] = moved_m
    return fitted_m
