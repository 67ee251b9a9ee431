"""The people of a crowded room: what they wear and do, and what they sit on, lean on or carry."""

from dataclasses import dataclass, replace

import numpy as np

from gpuforest.body.parts import BACKGROUND, JOINT_NAMES, PART_NAMES, SIDES
from gpuforest.body.simulation.anatomy import body_template
from gpuforest.body.simulation.figure import Figure, PosedBody, draw_figure, pose_body
from gpuforest.body.simulation.furniture import (
    FURNITURE,
    SEATS,
    draw_piece,
    draw_solid,
    draw_thing,
    piece_mesh,
    surface_label,
)
from gpuforest.body.simulation.meshes import odd_shape
from gpuforest.body.simulation.poses import (
    STANCES,
    Stance,
    clear_arms,
    draw_pose,
    draw_pose_in,
    lift_shoulders,
)
from gpuforest.body.simulation.randomness import FrameRandom
from gpuforest.body.simulation.rendering import Canvas
from gpuforest.body.simulation.skeleton import BONE, turn

#: A canvas label is a part, plus this for each person who was drawn before its owner.
PERSON_STEP = BACKGROUND + 1
COAT_SHARE = 0.3
COAT_M = (0.005, 0.03)
BACKPACK_SHARE = 0.14

#: What people do, and how common each is. To "gesture" is to take any pose that a person alone takes.
ACTIVITIES = {
    "gesture": 0.30, "idle": 0.12, "walk": 0.19, "carry": 0.05, "sit": 0.20, "lean": 0.04, "bend": 0.04,
    "sit_low": 0.03, "lie": 0.03,
}  # fmt: skip
_STANCES = {
    "idle": replace(STANCES["stand"], idle_arms=("rest", "rest", "low", "fold", "behind"), idle_share=0.9),
    "walk": replace(STANCES["walk"], bow_deg=(-3, 14), idle_arms=("swing", "rest", "pump"), idle_share=0.9),
    "carry": replace(STANCES["walk"], idle_arms=("low", "pump", "rest"), idle_share=1.0),
    "sit": replace(
        STANCES["sit"],
        drop=(0.3, 0.62),
        forward=(0.3, 0.85),
        bow_deg=(-28, 38),
        twist_deg=12,
        lean_deg=6,
        idle_arms=("lap", "lap", "low", "pump", "rest"),
    ),
    "lean": replace(
        STANCES["stand"], bow_deg=(20, 60), forward=(-0.1, 0.1), idle_arms=("lap",), idle_share=0.9
    ),
    "bend": STANCES["stoop"],
    "sit_low": Stance(
        0,
        drop=(-0.02, 0.15),
        apart=(-0.15, 0.25),
        forward=(0.35, 0.98),
        knees_out=(0.0, 1.2),
        bow_deg=(-20, 35),
        idle_arms=("lap", "low"),
        idle_share=0.6,
    ),
    "lie": replace(
        STANCES["stand"], drop=(0.7, 1.0), stride=(0.0, 0.1), idle_arms=("rest", "fold"), idle_share=0.7
    ),
}
_SEAT_SHARES = {"chair": 0.3, "office_chair": 0.2, "armchair": 0.2, "sofa": 0.1, "couch": 0.1, "stool": 0.1}
_BED_HEIGHT_M = (0.35, 0.65)
_AT_A_TABLE_SHARE = 0.35
_BUTTOCKS_BELOW_HIPS_M = 0.13
_HIPS = JOINT_NAMES.index("left_hip")
_SPINE = JOINT_NAMES.index("spine")
_HANDS = [JOINT_NAMES.index(f"{side}_hand") for side in SIDES]


@dataclass(frozen=True)
class Actor:
    """One person in a room, whose floor is at y = 0."""

    activity: str
    body: PosedBody  # before it is turned and moved
    chest: np.ndarray  # (3, 3) likewise
    facing: np.ndarray  # (3, 3)
    at_m: np.ndarray  # (3,)

    @property
    def joints_m(self) -> np.ndarray:
        return self.body.joints_m @ self.facing.T + self.at_m


def dress(rng: FrameRandom) -> Figure:
    """A random person, who may have a thick coat on."""
    template = body_template()
    figure = draw_figure(rng, template)
    if not rng.happens(COAT_SHARE):
        return figure
    covered = (template.tubes["torso"] | template.tubes["arm"]) & (figure.radii_m[:, 0] > 0)
    coat_m = (
        rng.within(COAT_M) * covered * np.interp(template.centres[:, 1], (0.46, 0.5, 0.8, 0.87), (0, 1, 1, 0))
    )
    return replace(
        figure, radii_m=figure.radii_m + coat_m[:, None], roughness_m=figure.roughness_m + coat_m / 4
    )


def draw_activity_pose(rng: FrameRandom, figure: Figure, activity: str) -> tuple[str, np.ndarray]:
    """The activity, which is "sit" if a gesture turns out to be seated, and a pose for it."""
    if activity == "gesture":
        stance, pose = draw_pose(rng, figure)
        return "sit" if stance == "sit" else activity, pose
    return activity, draw_pose_in(rng, figure, _STANCES[activity])


def make_actor(
    rng: FrameRandom,
    figure: Figure,
    activity: str,
    pose: np.ndarray,
    bloom_m: float,
    heading_deg: float,
    at_m: np.ndarray,
) -> Actor:
    lift_shoulders(pose)
    clear_arms(pose, figure)
    if activity == "lie":
        pose = turn(0.0, -90.0) @ turn(rng.choice((0.0, 0.0, 90.0, -90.0, 180.0)) + rng.spread(12.0)) @ pose
        at_m = np.array((at_m[0], rng.choice((0.0, rng.within(_BED_HEIGHT_M))), at_m[2]))
    body = pose_body(rng, body_template(), figure, pose, bloom_m)
    return Actor(activity, body, pose[BONE["chest"]], turn(heading_deg), at_m)


def draw_actor(rng: FrameRandom, canvas: Canvas, actor: Actor, number: int) -> None:
    """Draws person `number`, counted from 0, and any backpack, which counts as part of the torso."""
    template = body_template()
    vertices_m = actor.body.vertices_m @ actor.facing.T + actor.at_m
    canvas.draw_mesh(vertices_m, template.triangles, template.triangle_parts + np.uint8(PERSON_STEP * number))
    if actor.activity in ("idle", "walk", "carry") and rng.happens(BACKPACK_SHARE):
        chest = actor.facing @ actor.chest
        size_m = (rng.within((0.12, 0.18)), rng.within((0.35, 0.5)), rng.within((0.07, 0.13)))
        at_m = actor.joints_m[_SPINE] + chest @ (0.0, -0.1, -0.1 - size_m[2])
        label = PERSON_STEP * number + PART_NAMES.index(f"{rng.choice(SIDES)}_upper_torso")
        draw_solid(canvas, odd_shape(rng, "lump"), size_m, chest, at_m, label)


def _draw_seat(rng: FrameRandom, canvas: Canvas, actor: Actor) -> None:
    height_m = max(actor.body.joints_m[_HIPS, 1] - _BUTTOCKS_BELOW_HIPS_M, 0.1)
    name = rng.pick(_SEAT_SHARES)
    half_width_m = rng.within((0.5, 1.1) if name in ("sofa", "couch") else (0.2, 0.3))
    half_depth_m = rng.within((0.38, 0.5) if name in ("sofa", "couch") else (0.22, 0.3))
    mesh, scale = (SEATS[0], 1.0) if name == "stool" else (piece_mesh(rng, name), 2.0)
    aside_m = rng.within((-1.0, 1.0)) * max(half_width_m - 0.45, 0.02)
    at_m = actor.at_m + actor.facing @ (aside_m, 0.0, rng.within((-0.04, 0.06)))
    draw_solid(
        canvas, mesh, (half_width_m, scale * height_m, half_depth_m), actor.facing, at_m, surface_label(rng)
    )


def _draw_table(rng: FrameRandom, canvas: Canvas, actor: Actor, height_m: float, gap_m: float) -> None:
    size_m = (rng.within((0.3, 0.9)), height_m, rng.within((0.25, 0.5)))
    at_m = actor.at_m + actor.facing @ (rng.spread(0.25), 0.0, gap_m + size_m[2])
    draw_piece(rng, canvas, "table", size_m, actor.facing, at_m)


def draw_props(rng: FrameRandom, canvas: Canvas, actor: Actor) -> None:
    """Draws, as background, what the person's activity needs."""
    hands_m = actor.joints_m[_HANDS]
    if actor.activity == "sit":
        _draw_seat(rng, canvas, actor)
        if rng.happens(_AT_A_TABLE_SHARE):
            _draw_table(rng, canvas, actor, rng.within((0.65, 0.78)), rng.within((0.2, 0.6)))
    elif actor.activity == "lean":
        _draw_table(rng, canvas, actor, float(np.clip(hands_m[:, 1].min() - 0.04, 0.4, 1.1)), 0.18)
    elif actor.activity == "lie" and actor.at_m[1] > 0:
        size_m = (rng.within((0.4, 0.9)), actor.at_m[1] + 0.03, 1.05)
        draw_solid(canvas, FURNITURE["bed"].mesh, size_m, actor.facing, actor.at_m * (1, 0, 1), BACKGROUND)
    elif actor.activity == "carry":
        hangs = hands_m[0, 1] < actor.joints_m[_HIPS, 1] - 0.05
        at_m = (
            hands_m[0] - (0.0, 0.35, 0.0)
            if hangs
            else hands_m.mean(axis=0) + actor.facing @ (0.0, -0.05, 0.08)
        )
        draw_thing(rng, canvas, (0.2, 0.45), actor.facing, at_m)


def draw_thing_beside(rng: FrameRandom, canvas: Canvas, actor: Actor) -> None:
    """Half the time, draws something in a person's hand, at their side or in front of them."""
    if rng.happens(0.5):
        return
    facing = turn(rng.within((0.0, 360.0)))
    if rng.happens(0.25):
        draw_thing(rng, canvas, (0.08, 0.3), facing, actor.joints_m[rng.choice(_HANDS)] - (0.0, 0.05, 0.0))
        return
    at_m = actor.at_m * (1, 0, 1) + turn(rng.within((0.0, 360.0)))[:, 2] * rng.within((0.4, 0.8))
    top_m = rng.within((0.35, 0.85))
    size_m = (rng.within((0.12, 0.3)), top_m, rng.within((0.12, 0.3)))
    draw_piece(rng, canvas, rng.choice(("table", "carton")), size_m, facing, at_m)
    draw_thing(rng, canvas, (0.15, 0.6), facing, at_m + np.array((0.0, top_m, 0.0)))
