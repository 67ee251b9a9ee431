"""A random person's stature, build, clothes and hair, and the skinning that bends them into a pose."""

import math
from dataclasses import dataclass

import numpy as np

from gpuforest.backends.cpu.compiling import cached_njit
from gpuforest.body.parts import SIDES
from gpuforest.body.simulation.anatomy import OPTIONAL_TUBES, TRAITS, Template
from gpuforest.body.simulation.randomness import FrameRandom, noise_tile
from gpuforest.body.simulation.skeleton import (
    ARM_X,
    BONE,
    BONE_NAMES,
    JOINT_BONES,
    LEG_X,
    PARENTS,
    REST_JOINTS,
    REST_PIVOTS,
    place_pivots,
)

CHILD_SHARE = 0.10
CHILD_STATURE_M = (1.05, 1.50)
ADULT_STATURE_M = (1.44, 2.00)
#: Strengths of the "fat" trait, and how common each range is.
BUILDS = {(-0.45, 0.0): 0.28, (0.0, 0.5): 0.50, (0.5, 1.4): 0.22}
#: Heights at which garments end, in statures, and how common each range is.
HEMS = {(0.47, 0.54): 0.75, (0.55, 0.60): 0.25}
CUFFS = {(0.48, 0.51): 0.55, (0.55, 0.62): 0.10, (0.66, 0.72): 0.30, (0.80, 0.82): 0.05}
TROUSER_ENDS = {(0.035, 0.06): 0.85, (0.26, 0.38): 0.15}
#: How far cloth stands off the skin, in statures, from skin-tight to baggy.
TOP_EASE = (0.0, 0.013)
TROUSER_EASE = (0.0, 0.012)
WORN = {"bun": 0.10, "long_hair": 0.20, "hood": 0.10, "collar": 0.30, "skirt": 0.05}

_SKIN_ROUGHNESS = 0.0006
_FOLDS_PER_EASE = 0.45
_HAIR_ROUGHNESS = (0.001, 0.005)
_FIST_SHORTENING = 0.28
_NECKLINE = 0.84
_HAIRLINE = 0.945

_HIP, _SHOULDER, _WRIST = (REST_PIVOTS[BONE[f"left_{bone}"], 1] for bone in ("thigh", "upper_arm", "hand"))
_CHIN = 0.866
_LANDMARKS = (0.0, _HIP, _CHIN, 1.0)
_ON_ARM = np.array([name.endswith(("upper_arm", "forearm", "hand")) for name in BONE_NAMES])
_ON_LEG = np.array([name.endswith(("thigh", "shin", "foot")) for name in BONE_NAMES])
#: Heights at which the trunk's outline is recorded for keeping the arms outside it.
_TRUNK_LEVELS = (0.50, 0.53, 0.58, 0.62, 0.68, 0.73, 0.77)


@dataclass(frozen=True)
class Figure:
    """One person at rest, in metres, on the template's R rings."""

    stature_m: float
    pivots_m: np.ndarray  #: (bones, 3)
    joints_m: np.ndarray  #: (joints, 3)
    centres_m: np.ndarray  #: (R, 3)
    radii_m: np.ndarray  #: (R, 2); zero at the end of a tube, and on tubes that this person lacks
    roughness_m: np.ndarray  #: (R,) the size of folds and tufts
    trunk_m: np.ndarray  #: (4, levels) height, half width, half depth and forward position, upwards


@dataclass(frozen=True)
class _Proportions:
    """Sizes relative to the average adult's of the same stature."""

    legs: float
    arms: float
    head: float
    breadth: float
    arm_shift: float
    leg_shift: float

    def reshape(self, points: np.ndarray, bones: np.ndarray) -> np.ndarray:
        """Moves (N, 3) points of the average adult, carried by `bones` (N,), onto this person."""
        heights = (0.0, _HIP * self.legs, 1 - (1 - _CHIN) * self.head, 1.0)
        on_arm = _ON_ARM[bones]
        shoulder = np.interp(_SHOULDER, _LANDMARKS, heights)
        moved = points.copy()
        moved[:, 0] *= self.breadth + self.arm_shift / ARM_X * ~_ON_LEG[bones]
        moved[:, 0] += np.sign(points[:, 0]) * _ON_LEG[bones] * self.leg_shift
        moved[:, 1] = np.where(
            on_arm,
            shoulder + (points[:, 1] - _SHOULDER) * self.arms,
            np.interp(points[:, 1], _LANDMARKS, heights),
        )
        return moved


def _draw_traits(rng: FrameRandom, youth: float) -> dict[str, float]:
    """A strength for each of the anatomy's traits. `youth` is 0 for an adult and 1 for a small child."""
    fat = rng.within(rng.pick(BUILDS)) * (1 - 0.5 * youth)
    curves = rng.within((0.3, 1.3)) if youth == 0 and rng.happens(0.5) else 0.0
    return {
        "fat": fat,
        "belly": rng.random() * max(fat + 0.2, 0.0),
        "bust": curves * rng.within((0.4, 1.2)),
        "hips": curves,
        "muscle": rng.within((-0.5, 0.3) if curves or youth else (-0.3, 1.2)),
        "drape": rng.within((0.0, 1.2)),
        "collar": rng.happens(WORN["collar"]) * rng.random(),
        "straight_legs": rng.within((0.0, 1.2)),
        "skirt": rng.happens(WORN["skirt"]) * rng.within((0.5, 1.2)),
        "hair": rng.within((-0.1, 1.1)),
        "shoes": rng.within((-0.6, 1.2)),
        **{f"{side}_fist": min(max(rng.within((-0.3, 1.3)), 0.0), 1.0) for side in SIDES},
    }


def _draw_proportions(rng: FrameRandom, youth: float, traits: dict[str, float]) -> _Proportions:
    return _Proportions(
        legs=1 - 0.07 * youth + rng.spread(0.025) - 0.01,
        arms=1 - 0.04 * youth + rng.spread(0.03) - 0.01,
        head=1 + 0.35 * youth + rng.spread(0.04) + 0.02,
        breadth=1 + 0.04 * youth + rng.spread(0.035),
        arm_shift=0.014 * traits["fat"] + 0.004 * traits["muscle"] - 0.005 * traits["hips"] - 0.002,
        leg_shift=LEG_X * (0.2 * traits["fat"] + 0.07 * traits["hips"]),
    )


def _dress(rng: FrameRandom, template: Template, trouser_end: float) -> tuple[np.ndarray, np.ndarray]:
    """How far clothes stand off each ring (R,), and how rough its surface is (R,), in statures."""
    height = template.centres[:, 1]
    tubes = template.tubes
    hem = rng.within(rng.pick(HEMS))
    cuff = rng.within(rng.pick(CUFFS))
    top = rng.within(TOP_EASE)
    trousers = rng.within(TROUSER_EASE)
    # Cloth lies on the shoulders and hangs free below them.
    hanging = np.interp(height, (0.73, 0.80, _NECKLINE), (1.0, 0.35, 0.0))
    ease = top * hanging * (tubes["torso"] * (height > hem) + 0.8 * tubes["arm"] * (height > cuff))
    ease += trousers * tubes["leg"] * (height > trouser_end) * np.interp(height, (0.33, 0.50), (1.0, 0.3))
    hair = (tubes["head"] & (height > _HAIRLINE)) | tubes["long_hair"] | tubes["bun"]
    return ease, _SKIN_ROUGHNESS + _FOLDS_PER_EASE * ease + hair * rng.within(_HAIR_ROUGHNESS)


def draw_figure(rng: FrameRandom, template: Template) -> Figure:
    """A random person, from a small child to a tall adult."""
    child = rng.happens(CHILD_SHARE)
    stature_m = rng.within(CHILD_STATURE_M) if child else rng.central(ADULT_STATURE_M)
    youth = float(np.interp(stature_m, CHILD_STATURE_M, (1.0, 0.2))) if child else 0.0
    traits = _draw_traits(rng, youth)
    trouser_end = rng.within(rng.pick(TROUSER_ENDS))
    if trouser_end > 0.1 or traits["skirt"]:
        traits["straight_legs"] = 0.0
    proportions = _draw_proportions(rng, youth, traits)
    tubes = template.tubes

    swelling = template.swellings @ np.array([traits[name] for name in TRAITS])
    ease, roughness = _dress(rng, template, trouser_end)
    present = template.radii[:, 0] > 0
    for name in OPTIONAL_TUBES:
        if not rng.happens(WORN[name]):
            present &= ~tubes[name]
    on_head = tubes["head"] | tubes["long_hair"]
    scale = np.where(on_head, proportions.head, proportions.breadth) * present
    radii = (template.radii + swelling[:, :2] + ease[:, None]) * scale[:, None]

    centres = template.centres.copy()
    centres[:, 2] += swelling[:, 2]
    for side in SIDES:
        beyond_wrist = np.maximum(_WRIST - centres[:, 1], 0.0) * tubes[f"{side}_arm"]
        centres[:, 1] += beyond_wrist * _FIST_SHORTENING * traits[f"{side}_fist"]
    centres = proportions.reshape(centres, template.bones)

    levels = np.searchsorted(template.centres[tubes["torso"], 1], _TRUNK_LEVELS)
    trunk = np.column_stack([centres[:, 1], radii, centres[:, 2]])[tubes["torso"]][levels]
    return Figure(
        stature_m=stature_m,
        pivots_m=proportions.reshape(REST_PIVOTS, np.arange(len(REST_PIVOTS))) * stature_m,
        joints_m=proportions.reshape(REST_JOINTS, JOINT_BONES) * stature_m,
        centres_m=centres * stature_m,
        radii_m=radii * stature_m,
        roughness_m=roughness * stature_m,
        trunk_m=np.ascontiguousarray(trunk.T) * stature_m,
    )


#: Folds run further along a limb than around it.
_FOLD_GRAIN = (1.8, 0.8)


@dataclass(frozen=True)
class PosedBody:
    """A body in body coordinates, with the floor at y = 0 and the pelvis over the origin."""

    vertices_m: np.ndarray  #: (V, 3)
    joints_m: np.ndarray  #: (joints, 3)
    stature_m: float


@cached_njit(nogil=True)
def rotation_vectors(turns: np.ndarray) -> np.ndarray:
    """(N, 3) axes times angles of (N, 3, 3) rotations. SciPy's checks would take a seventh of a frame."""
    vectors = np.empty((len(turns), 3))
    for index, m in enumerate(turns):
        # Each row is the quaternion (x, y, z, w) times one of its own entries. The longest is the most exact.
        xy, xz, yz = m[0, 1] + m[1, 0], m[0, 2] + m[2, 0], m[1, 2] + m[2, 1]
        xw, yw, zw = m[2, 1] - m[1, 2], m[0, 2] - m[2, 0], m[1, 0] - m[0, 1]
        trace = m[0, 0] + m[1, 1] + m[2, 2]
        x, y, z, w = xw, yw, zw, 1 + trace
        if max(m[0, 0], m[1, 1], m[2, 2]) > trace:
            if m[0, 0] >= max(m[1, 1], m[2, 2]):
                x, y, z, w = 1 + 2 * m[0, 0] - trace, xy, xz, xw
            elif m[1, 1] >= m[2, 2]:
                x, y, z, w = xy, 1 + 2 * m[1, 1] - trace, yz, yw
            else:
                x, y, z, w = xz, yz, 1 + 2 * m[2, 2] - trace, zw
        length = math.sqrt(x * x + y * y + z * z) + 1e-300
        scale = math.copysign(2 * math.atan2(length, abs(w)) / length, w)
        vectors[index, 0], vectors[index, 1], vectors[index, 2] = x * scale, y * scale, z * scale
    return vectors


@cached_njit(nogil=True)
def _sweep_rings(
    rings: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    rig: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    folds: np.ndarray,
    corner: tuple[int, int],
    bloom_m: float,
    vertices: np.ndarray,
) -> None:
    """Fills `vertices` (R, ring vertices, 3).

    A ring turns rigidly through its share of the bone's angle. Blending the two end positions instead,
    as linear skinning does, would pinch bent elbows and twisted wrists.
    """
    centres, radii, roughness, outlines, bones, shares = rings
    rest_pivots, pivots, parent_turns, relative = rig
    wrap = len(folds) - 1
    for ring in range(len(centres)):
        bone = bones[ring]
        ax, ay, az = relative[bone, 0], relative[bone, 1], relative[bone, 2]
        angle = math.sqrt(ax * ax + ay * ay + az * az) + 1e-12
        ax, ay, az = ax / angle, ay / angle, az / angle
        cos, sin = math.cos(angle * shares[ring]), math.sin(angle * shares[ring])
        parent = parent_turns[bone]
        for step in range(outlines.shape[1]):
            swell = 0.0
            if radii[ring, 0] > 0:
                fold = folds[(corner[0] + ring) & wrap, (corner[1] + step) & wrap]
                swell = bloom_m + roughness[ring] * fold
            x = centres[ring, 0] - rest_pivots[bone, 0] + outlines[ring, step, 0] * (radii[ring, 0] + swell)
            y = centres[ring, 1] - rest_pivots[bone, 1]
            z = centres[ring, 2] - rest_pivots[bone, 2] + outlines[ring, step, 1] * (radii[ring, 1] + swell)
            along = (ax * x + ay * y + az * z) * (1 - cos)
            x, y, z = (
                x * cos + (ay * z - az * y) * sin + ax * along,
                y * cos + (az * x - ax * z) * sin + ay * along,
                z * cos + (ax * y - ay * x) * sin + az * along,
            )
            for axis in range(3):
                turned = parent[axis, 0] * x + parent[axis, 1] * y + parent[axis, 2] * z
                vertices[ring, step, axis] = pivots[bone, axis] + turned


def pose_body(
    rng: FrameRandom, template: Template, figure: Figure, pose: np.ndarray, bloom_m: float = 0.0
) -> PosedBody:
    """The figure's surface and joints in `pose`, with every limb thickened by `bloom_m`."""
    pivots = place_pivots(pose, figure.pivots_m)
    parent_turns = pose[PARENTS]
    relative = rotation_vectors(parent_turns.transpose(0, 2, 1) @ pose)
    rings = (
        figure.centres_m,
        figure.radii_m,
        figure.roughness_m,
        template.outlines,
        template.bones,
        template.bone_shares,
    )
    vertices = np.empty((*template.outlines.shape[:2], 3))
    rig = (figure.pivots_m, pivots, parent_turns, relative)
    _sweep_rings(rings, rig, noise_tile(_FOLD_GRAIN), rng.tile_corner(), bloom_m, vertices)
    vertices = vertices.reshape(-1, 3)

    offsets = figure.joints_m - figure.pivots_m[JOINT_BONES]
    joints = pivots[JOINT_BONES] + (pose[JOINT_BONES] @ offsets[:, :, None])[..., 0]
    lowest = vertices[:, 1].min()
    vertices[:, 1] -= lowest
    joints[:, 1] -= lowest
    return PosedBody(vertices, joints, figure.stature_m)
