"""The built-in poses: a stance for the legs and trunk, then something for each arm to do or reach for."""

import math
from dataclasses import dataclass

import numpy as np

from gpuforest.body.parts import SIDES
from gpuforest.body.simulation.figure import Figure
from gpuforest.body.simulation.randomness import FrameRandom, Span
from gpuforest.body.simulation.skeleton import (
    BONE,
    BONE_COUNT,
    OUTWARD,
    bone_on,
    mirror_pose,
    place_pivots,
    turn,
)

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


_ZERO = (0.0, 0.0)


@dataclass(frozen=True)
class Stance:
    """Where the ankles are from the hips, in leg lengths, and how the trunk is held."""

    share: float
    drop: Span = (0.992, 1.02)  #: from the hips down to an ankle on the floor
    apart: Span = (-0.055, 0.08)  #: of each ankle, outwards from under its hip
    forward: Span = (-0.10, 0.02)  #: of both ankles
    stride: Span = (0.0, 0.03)  #: the leading ankle goes this far forward, and the other as far back
    lead_lift: Span = _ZERO
    trail_lift: Span = _ZERO
    knees_out: Span = (-0.1, 0.3)  #: the tangent of the angle at which the knees point outwards
    bow_deg: Span = (-7.0, 8.0)
    twist_deg: float = 7.0  #: standard deviation
    lean_deg: float = 2.5  #: standard deviation
    #: What the arms do when they are not gesturing, and how often that is.
    idle_arms: tuple[str, ...] = ("rest",)
    idle_share: float = 0.10


STANCES = {
    "stand": Stance(0.44),
    "stand_wide": Stance(
        0.11, drop=(0.92, 1.0), apart=(0.03, 0.30), stride=(0.0, 0.22), bow_deg=(-12, 20), twist_deg=28,
        lean_deg=9, idle_share=0.03,
    ),
    "walk": Stance(
        0.08, drop=(0.93, 1.0), apart=(-0.06, 0.04), stride=(0.0, 0.36), trail_lift=(0.0, 0.16),
        idle_arms=("swing",), idle_share=0.75,
    ),
    "jog": Stance(
        0.06, drop=(0.95, 1.0), apart=(-0.05, 0.05), stride=(0.0, 0.22), trail_lift=(0.08, 0.45),
        bow_deg=(0, 14), idle_arms=("pump",), idle_share=0.8,
    ),
    "step_up": Stance(
        0.04, apart=(-0.04, 0.14), forward=(0.0, 0.2), stride=(0.0, 0.25), lead_lift=(0.05, 0.5), lean_deg=5,
        idle_arms=("swing", "pump"), idle_share=0.5,
    ),
    "sit": Stance(
        0.07, drop=(0.42, 0.60), apart=(-0.04, 0.18), forward=(0.30, 0.68), stride=(0.0, 0.07),
        knees_out=(-0.08, 0.4), bow_deg=(-15, 30), idle_arms=("lap", "lap", "rest"), idle_share=0.6,
    ),
    "squat": Stance(
        0.07, drop=(0.42, 0.93), apart=(-0.02, 0.2), forward=(0.08, 0.30), knees_out=(-0.05, 0.5),
        bow_deg=(8, 48), idle_arms=("push", "push", "lap", "rest"), idle_share=0.7,
    ),
    "lunge": Stance(
        0.06, drop=(0.52, 0.90), apart=(-0.06, 0.12), forward=(-0.15, 0.0), stride=(0.28, 0.60),
        trail_lift=(0.04, 0.12), bow_deg=(-3, 45), twist_deg=12, lean_deg=6,
        idle_arms=("rest", "swing", "lap", "on_hip"), idle_share=0.65,
    ),
    "stoop": Stance(
        0.07, drop=(0.62, 1.0), apart=(-0.02, 0.16), forward=(0.05, 0.22), stride=(0.0, 0.25),
        bow_deg=(30, 105), twist_deg=24, lean_deg=14, idle_arms=("rest", "swing", "lap"), idle_share=0.75,
    ),
}  # fmt: skip


@dataclass(frozen=True)
class Gesture:
    """Where the wrist is from the shoulder, in arm lengths."""

    share: float
    out: Span
    up: Span
    forward: Span
    #: The way the elbow points: out, up and forward.
    elbow: tuple[float, float, float] = (0.5, -1.0, -0.3)
    #: The standard deviation of the noise added to `elbow`.
    swivel: float = 0.35
    #: True when the directions are the room's, so that the arm hangs whichever way the chest is tilted.
    hangs: bool = False


GESTURES = {
    "in_front": Gesture(0.21, (-0.55, 0.50), (-0.45, 0.50), (0.35, 0.95)),
    "guard": Gesture(0.12, (-0.40, 0.15), (-0.30, 0.30), (0.30, 0.60), elbow=(0.4, -1.0, 0.1)),
    "wave": Gesture(0.13, (0.05, 0.70), (0.0, 0.65), (0.10, 0.65)),
    "overhead": Gesture(0.11, (-0.40, 0.55), (0.55, 1.05), (-0.10, 0.55), elbow=(0.8, -0.2, 0.6)),
    "aside": Gesture(0.10, (0.55, 1.05), (-0.75, 0.50), (-0.25, 0.55), elbow=(0.0, -1.0, -0.6)),
    "low": Gesture(0.10, (-0.35, 0.40), (-0.85, -0.35), (0.25, 0.75), elbow=(0.5, -0.4, -1.0)),
    "push": Gesture(0.07, (-0.25, 0.25), (-0.30, 0.25), (0.80, 1.15)),
    "fold": Gesture(0.08, (-0.65, -0.35), (-0.42, 0.10), (0.28, 0.45), elbow=(0.5, -0.9, 0.6), swivel=0.15),
    "to_head": Gesture(0.03, (-0.20, 0.20), (0.30, 0.55), (-0.15, 0.35), elbow=(1.0, -0.2, 0.6)),
    "on_hip": Gesture(0.025, (-0.05, 0.10), (-0.78, -0.60), (0.0, 0.18), elbow=(1.0, 0.0, -0.5), swivel=0.2),
    "behind": Gesture(0.025, (-0.20, 0.45), (-0.90, -0.50), (-0.70, -0.25), elbow=(0.4, 0.2, -1.0)),
    "rest": Gesture(0, (-0.12, 0.09), (-1.01, -0.95), (0.0, 0.27), (0.5, 0.0, -1.0), 0.2, hangs=True),
    "swing": Gesture(0, (0.0, 0.22), (-0.99, -0.86), (-0.25, 0.45), (0.3, 0.0, -1.0), 0.2, hangs=True),
    "pump": Gesture(0, (-0.25, 0.15), (-0.80, -0.30), (0.15, 0.55), (0.3, -0.4, -1.0), 0.15),
    "lap": Gesture(0, (-0.22, 0.12), (-0.88, -0.68), (0.20, 0.60), (0.6, 0.0, -1.0), 0.2, hangs=True),
}

#: How the two arms relate when they are not both idle.
ARM_PAIRINGS = {"one": 0.40, "alike": 0.28, "unlike": 0.20, "together": 0.12}
#: Where two hands that hold one thing can be, from between the shoulders, in arm lengths.
_GRIP = Gesture(0, (-0.70, 0.70), (-0.65, 0.85), (0.22, 0.80))
_HALF_SHOULDER_SPAN = 0.30
#: How much of a bow, a twist and a lean each trunk bone has taken up.
_SPINE_SHARES = {"pelvis": (0.62, 0.35, 0.1), "waist": (0.88, 0.7, 0.7), "chest": (1.12, 1.0, 1.2)}

_STANCE_SHARES = {name: stance.share for name, stance in STANCES.items()}
_GESTURE_SHARES = {name: gesture.share for name, gesture in GESTURES.items()}


def _pose_trunk(rng: FrameRandom, stance: Stance, pose: np.ndarray) -> float:
    """Sets the spine and head, and returns the chest's heading in degrees."""
    bow = rng.within(stance.bow_deg)
    twist = rng.spread(stance.twist_deg)
    lean = rng.spread(stance.lean_deg)
    for bone, (bow_share, twist_share, lean_share) in _SPINE_SHARES.items():
        bent = turn(0.0, bow * bow_share + rng.spread(2.0), lean * lean_share)
        pose[BONE[bone]] = bent @ turn(twist * twist_share)
    # People tend to keep looking ahead while the chest bows and twists.
    yaw = rng.spread(14.0) - twist * rng.random()
    pitch = rng.spread(9.0) + 3.0 - min(bow, 55.0) * rng.random()
    roll = rng.spread(4.0) - lean / 2
    chest = pose[BONE["chest"]]
    pose[BONE["neck"]] = chest @ turn(yaw / 2, pitch / 2 + rng.within((-4.0, 14.0)), roll / 2)
    pose[BONE["head"]] = chest @ turn(yaw, pitch, roll)
    return twist


def _pose_legs(rng: FrameRandom, stance: Stance, figure: Figure, pose: np.ndarray) -> None:
    """Sets both legs, with the left one leading."""
    drop = rng.within(stance.drop)
    apart = rng.within(stance.apart)
    forward = rng.within(stance.forward)
    stride = rng.within(stance.stride)
    # Hips further apart than usual do not take the feet with them.
    apart -= max(figure.pivots_m[BONE["left_thigh"], 0] / figure.stature_m - 0.05, 0.0)
    sway = rng.spread(0.025)
    knees_out = rng.within(stance.knees_out)
    for side, lift_span in zip(SIDES, (stance.lead_lift, stance.trail_lift), strict=True):
        outward = OUTWARD[side]
        lift = rng.within(lift_span)
        target = np.array((outward * apart + sway, lift - drop, forward + outward * stride))
        pole = np.array((outward * knees_out, max(target[2], 0.0), 1.0))
        thigh = bone_on(side, "thigh")
        pose[thigh], pose[thigh + 1] = reach(target, pole, knee=True)
        toes_out_deg = outward * rng.within((-3.0, 22.0))
        if lift > 0.03:
            pose[thigh + 2] = pose[thigh + 1] @ turn(toes_out_deg / 2, rng.within((-15.0, 20.0)))
        else:
            pose[thigh + 2] = turn(toes_out_deg)


def _wrist_target(rng: FrameRandom, gesture: Gesture) -> np.ndarray:
    return np.array([rng.within(span) for span in (gesture.out, gesture.up, gesture.forward)])


def _draw_arms(rng: FrameRandom, stance: Stance) -> list[tuple[Gesture, np.ndarray]]:
    """For each arm, its gesture and its wrist's place (out, up, forward)."""
    idle = GESTURES[rng.choice(stance.idle_arms)]
    if rng.happens(stance.idle_share):
        return [(idle, _wrist_target(rng, idle)) for _ in SIDES]
    pairing = rng.pick(ARM_PAIRINGS)
    first = _GRIP if pairing == "together" else GESTURES[rng.pick(_GESTURE_SHARES)]
    target = _wrist_target(rng, first)
    near = target + [rng.spread(0.05) for _ in range(3)]
    if pairing == "together":
        inward = np.array((_HALF_SHOULDER_SPAN - 0.06, 0.0, 0.0))
        return [(first, target - inward), (first, near * (-1, 1, 1) - inward)]
    if pairing == "alike":
        return [(first, target), (first, near)]
    second = idle if pairing == "one" else GESTURES[rng.pick(_GESTURE_SHARES)]
    arms = [(first, target), (second, _wrist_target(rng, second))]
    rng.shuffle(arms)
    return arms


def _pose_arms(rng: FrameRandom, stance: Stance, heading_deg: float, pose: np.ndarray) -> None:
    for side, (gesture, target) in zip(SIDES, _draw_arms(rng, stance), strict=True):
        level = gesture.hangs or gesture is GESTURES["push"]
        frame = (turn(heading_deg) if level else pose[BONE["chest"]]) * (OUTWARD[side], 1.0, 1.0)
        pole = [axis + rng.spread(gesture.swivel) for axis in gesture.elbow]
        upper = bone_on(side, "upper_arm")
        pose[upper], pose[upper + 1] = reach(frame @ target, frame @ pole, knee=False)
        freedom = 0.4 if gesture.hangs else 1.0
        palm_deg = -OUTWARD[side] * rng.within((-40.0, 100.0)) * freedom
        wrist = turn(palm_deg, rng.spread(10.0 * freedom), rng.spread(20.0 * freedom))
        pose[upper + 2] = pose[upper + 1] @ wrist


def draw_pose(rng: FrameRandom, figure: Figure) -> tuple[str, np.ndarray]:
    """A stance's name and a pose (bones, 3, 3) in it. The collar bones are left to `lift_shoulders`."""
    name = rng.pick(_STANCE_SHARES)
    return name, draw_pose_in(rng, figure, STANCES[name])


def draw_pose_in(rng: FrameRandom, figure: Figure, stance: Stance) -> np.ndarray:
    """A pose (bones, 3, 3) in the given stance, with either leg leading."""
    pose = np.zeros((BONE_COUNT, 3, 3))
    heading_deg = _pose_trunk(rng, stance, pose)
    for side in SIDES:
        pose[bone_on(side, "collar")] = pose[BONE["chest"]]
    _pose_legs(rng, stance, figure, pose)
    _pose_arms(rng, stance, heading_deg, pose)
    return mirror_pose(pose) if rng.happens(0.5) else pose
