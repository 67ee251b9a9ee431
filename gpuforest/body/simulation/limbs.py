"""Limb geometry for one pose: reaching a target, lifting the shoulders, keeping arms out of the trunk."""

import math

import numpy as np

from gpuforest.body.parts import SIDES
from gpuforest.body.simulation.figure import Figure
from gpuforest.body.simulation.skeleton import BONE, OUTWARD, bone_on, place_pivots, turn

#: How far the shoulder girdle follows an arm that points straight up, and straight ahead.
_SHRUG_DEG = 24.0
_PROTRACTION_DEG = 14.0
#: The gap from an arm's axis to the trunk, in statures. It is less than the arm's radius: both give way.
_ARM_CLEARANCE = 0.011
_HAND_LENGTH = 0.06
_CLEARING_ROUNDS = 3
#: Points tested along an arm, as weights on its elbow, wrist and fingers.
_ARM_PROBES = np.array([(1, 0, 0), (0.66, 0.34, 0), (0.33, 0.67, 0), (0, 1, 0), (0, 0, 1)])


def _cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """`np.cross` for one pair, without its overhead."""
    (ax, ay, az), (bx, by, bz) = a.tolist(), b.tolist()
    return np.array((ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx))


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / (math.hypot(*vector.tolist()) + 1e-12)


def reach(target: np.ndarray, pole: np.ndarray, knee: bool) -> tuple[np.ndarray, np.ndarray]:
    """Rotations of a limb's upper and lower bones that bring its end to `target`.

    `target` (3,) is measured from the limb's root, in limb lengths; the limb points straight at a target
    that is too far. The middle joint bends towards `pole` (3,). The two bones count as equally long.
    """
    distance = math.hypot(*target.tolist())
    up = target / -distance
    bulge = _unit(pole - up * (pole @ up))
    forward = bulge if knee else -bulge
    straight = np.array((_cross(up, forward), up, forward)).T
    half_bend_deg = math.degrees(math.acos(min(max(distance, 0.28), 1.0)))
    bend = turn(pitch_deg=-half_bend_deg if knee else half_bend_deg)
    return straight @ bend, straight @ bend.T


def lift_shoulders(pose: np.ndarray) -> None:
    """Turns each collar bone of `pose` to follow its arm, in place."""
    chest = pose[BONE["chest"]]
    for side in SIDES:
        _, up, forward = (-pose[bone_on(side, "upper_arm"), :, 1] @ chest).tolist()
        shrug_deg = _SHRUG_DEG * ((up + 1) / 2) ** 1.5 if up > -1 else 0.0
        girdle = turn(-OUTWARD[side] * _PROTRACTION_DEG * forward, 0.0, OUTWARD[side] * shrug_deg)
        pose[bone_on(side, "collar")] = chest @ girdle


def _way_out(point: list[float], trunk: list[list[float]], clearance_m: float) -> tuple[float, float]:
    """The step in x and z that takes a point, given at rest, out of the trunk; zero if it is outside."""
    x, y, z = point
    if not trunk[0][0] - 6 * clearance_m < y < trunk[-1][0] + 2 * clearance_m:
        return 0.0, 0.0
    gaps = [abs(level[0] - y) for level in trunk]
    _, half_width, half_depth, forward = trunk[gaps.index(min(gaps))]
    z -= forward
    inside = (abs(x / (half_width + clearance_m)) ** 2.5 + abs(z / (half_depth + clearance_m)) ** 2.5) ** 0.4
    stretch = max(1 / max(inside, 0.3) - 1, 0.0)
    return x * stretch, z * stretch


def clear_arms(pose: np.ndarray, figure: Figure) -> None:
    """Swings each arm of `pose` about its shoulder until it rests on the trunk, not in it, in place.

    A pose that fits a thin person would otherwise bury a heavy person's forearms.
    """
    pivots = place_pivots(pose, figure.pivots_m)
    waist = BONE["waist"]
    trunk = figure.trunk_m.T.tolist()
    for side in SIDES:
        upper = bone_on(side, "upper_arm")
        hand = bone_on(side, "hand")
        fingers = pivots[hand] - pose[hand, :, 1] * _HAND_LENGTH * figure.stature_m
        probes = _ARM_PROBES @ np.array((pivots[upper + 1], pivots[hand], fingers)) - pivots[upper]
        shoulder = (pivots[upper] - pivots[waist]) @ pose[waist] + figure.pivots_m[waist]
        for _ in range(_CLEARING_ROUNDS):
            points = (probes @ pose[waist] + shoulder).tolist()
            steps = [_way_out(point, trunk, _ARM_CLEARANCE * figure.stature_m) for point in points]
            depth_m, worst = max((math.hypot(*step), probe) for probe, step in enumerate(steps))
            if depth_m < 0.004:
                break
            step = pose[waist] @ (steps[worst][0], 0.0, steps[worst][1])
            swing = _swing(_unit(probes[worst]), _unit(probes[worst] + step))
            probes = probes @ swing.T
            pose[upper : hand + 1] = swing @ pose[upper : hand + 1]


def _swing(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """The smallest rotation that takes one unit vector to another."""
    skew = end[:, None] * start - start[:, None] * end
    return np.eye(3) + skew + skew @ skew / (1 + start @ end)
