"""The pieces of furniture and clutter, how common and how large each is, and what is left on them."""

from dataclasses import dataclass, replace

import numpy as np

from gpuforest.body.parts import BACKGROUND
from gpuforest.body.simulation.meshes import FULL, TABLE, Mesh, assemble, legs, odd_shape
from gpuforest.body.simulation.randomness import FrameRandom, Span
from gpuforest.body.simulation.rendering import NEAR_M, Canvas
from gpuforest.body.simulation.skeleton import turn


@dataclass(frozen=True)
class Piece:
    """A kind of object. Its back is towards -z."""

    share: float
    mesh: Mesh
    width_m: Span
    height_m: Span
    depth_m: Span
    #: The height of its underside, for things that hang or stand on something else.
    raised_m: Span = (0.0, 0.0)


_BLOCK = assemble(("box", FULL, (0.0, 1.0), FULL))
_DRUM = assemble(("drum", FULL, (0.0, 1.0), FULL))
_DESK = assemble(
    ("box", FULL, (0.58, 0.62), FULL),
    ("box", (0.4, 1.0), (0.0, 0.58), FULL),
    ("box", (-1.0, -0.94), (0.0, 0.58), FULL),
    ("box", (-0.5, 0.2), (0.70, 1.0), (-0.6, -0.45)),
    ("drum", (-0.2, -0.1), (0.62, 0.70), (-0.7, -0.5)),
    ("ball", (0.5, 0.85), (0.60, 0.80), (-0.3, 0.4)),
)
_CHAIR = assemble(
    ("box", FULL, (0.44, 0.5), FULL), ("box", FULL, (0.6, 1.0), (-1.0, -0.8)), *legs(0.44, 0.16)
)
_OFFICE_CHAIR = assemble(
    ("drum", FULL, (0.03, 0.07), FULL),
    ("drum", (-0.1, 0.1), (0.07, 0.4), (-0.1, 0.1)),
    ("ball", FULL, (0.36, 0.5), FULL),
    ("ball", (-0.9, 0.9), (0.48, 1.0), (-1.0, -0.6)),
)
_SOFA = assemble(
    ("box", FULL, (0.0, 0.48), FULL),
    ("box", FULL, (0.48, 1.0), (-1.0, -0.5)),
    ("drum", (-1.0, -0.75), (0.3, 0.72), FULL),
    ("drum", (0.75, 1.0), (0.3, 0.72), FULL),
    ("ball", (-0.7, -0.1), (0.45, 0.95), (-0.6, 0.0)),
)
_SHELVES = assemble(
    ("box", FULL, (0.0, 1.0), (-1.0, -0.9)),
    ("box", (-1.0, -0.94), (0.0, 1.0), FULL),
    ("box", (0.94, 1.0), (0.0, 1.0), FULL),
    *(("box", FULL, (level, level + 0.02), FULL) for level in (0.0, 0.25, 0.5, 0.75, 0.98)),
    ("box", (-0.9, 0.1), (0.27, 0.42), (-0.9, 0.6)),
    ("box", (-0.2, 0.8), (0.52, 0.70), (-0.9, 0.4)),
)
_LAMP = assemble(
    ("drum", (-0.7, 0.7), (0.0, 0.03), (-0.7, 0.7)),
    ("drum", (-0.1, 0.1), (0.0, 0.85), (-0.1, 0.1)),
    ("drum", FULL, (0.82, 1.0), FULL),
)
_PLANT = assemble(
    ("drum", (-0.5, 0.5), (0.0, 0.25), (-0.5, 0.5)),
    ("drum", (-0.07, 0.07), (0.25, 0.7), (-0.07, 0.07)),
    ("ball", (-1.0, 0.2), (0.4, 0.7), (-0.6, 0.7)),
    ("ball", (-0.1, 1.0), (0.5, 0.85), (-0.9, 0.3)),
    ("ball", (-0.6, 0.4), (0.72, 1.0), (-0.3, 0.8)),
)
_HEAP = assemble(("ball", FULL, (-0.2, 0.7), FULL), ("ball", (-0.8, 0.4), (0.3, 1.0), (-0.7, 0.5)))

PIECES = {
    "table": Piece(0.12, TABLE, (0.6, 1.8), (0.4, 0.9), (0.5, 1.0)),
    "desk": Piece(0.10, _DESK, (1.1, 1.9), (1.1, 1.3), (0.6, 0.9)),
    "chair": Piece(0.10, _CHAIR, (0.4, 0.55), (0.8, 1.0), (0.4, 0.55)),
    "office_chair": Piece(0.08, _OFFICE_CHAIR, (0.5, 0.65), (0.9, 1.25), (0.5, 0.65)),
    "sofa": Piece(0.07, _SOFA, (0.9, 2.2), (0.75, 1.0), (0.8, 1.0)),
    "shelves": Piece(0.09, _SHELVES, (0.6, 1.6), (0.9, 2.2), (0.25, 0.45)),
    "cabinet": Piece(0.10, _BLOCK, (0.4, 1.6), (0.6, 2.1), (0.35, 0.7)),
    "panel": Piece(0.05, _BLOCK, (0.6, 1.3), (1.5, 2.3), (0.03, 0.08)),
    "carton": Piece(0.07, _BLOCK, (0.2, 0.7), (0.15, 0.6), (0.2, 0.6)),
    "hung": Piece(0.05, _BLOCK, (0.3, 1.4), (0.2, 0.8), (0.05, 0.4), raised_m=(0.8, 1.7)),
    "pillar": Piece(0.04, _DRUM, (0.08, 0.5), (0.4, 3.0), (0.1, 0.5)),
    "lamp": Piece(0.04, _LAMP, (0.25, 0.5), (1.1, 1.9), (0.25, 0.5)),
    "plant": Piece(0.05, _PLANT, (0.4, 1.0), (0.6, 1.9), (0.4, 1.0)),
    "heap": Piece(0.04, _HEAP, (0.3, 0.9), (0.25, 0.9), (0.3, 0.8)),
}

#: Things to sit on, with the seat's top at a height of 1.
SEATS = (
    assemble(("box", FULL, (0.88, 1.0), FULL), *legs(0.88, 0.15)),
    assemble(("box", FULL, (0.88, 1.0), FULL), ("box", FULL, (1.2, 1.95), (-1.2, -1.0)), *legs(0.88, 0.15)),
    assemble(("box", (-2.5, 2.5), (0.0, 1.0), FULL), ("box", (-2.5, 2.5), (0.0, 2.0), (-1.9, -1.0))),
)


#: The label of a surface too dark or too shiny to give a reading.
UNREADABLE = 254
_UNREADABLE_SHARE = 0.08
_CABINET = PIECES["cabinet"].mesh
_BED = assemble(("box", FULL, (0.1, 1.0), FULL), ("box", FULL, (0.0, 1.8), (-1.05, -1.0)))
_CURTAIN = assemble(*(("drum", (x, x + 0.27), (0.0, 1.0), FULL) for x in np.arange(-1, 0.9, 0.22)))
_RAILS = assemble(
    *(("box", (x, x + 0.07), (0.0, 1.0), FULL) for x in np.arange(-1, 1, 0.24)),
    ("box", FULL, (0.93, 1.0), FULL),
)
#: Every piece of a crowded room. Those named in `ODD_PIECES` take a new shape each time.
FURNITURE = PIECES | {
    "table": replace(PIECES["table"], share=0.16),
    "armchair": Piece(0.14, _CABINET, (0.45, 0.95), (0.75, 1.25), (0.45, 0.9)),
    "couch": Piece(0.05, _CABINET, (1.2, 2.2), (0.7, 1.0), (0.8, 1.0)),
    "bed": Piece(0.05, _BED, (0.9, 1.9), (0.4, 0.7), (1.9, 2.1)),
    "counter": Piece(0.08, _CABINET, (1.0, 3.0), (0.7, 1.0), (0.45, 0.8)),
    "curtain": Piece(0.04, _CURTAIN, (0.4, 2.0), (1.4, 2.6), (0.06, 0.2)),
    "rails": Piece(0.03, _RAILS, (0.4, 1.5), (0.7, 1.3), (0.03, 0.06)),
    "partition": Piece(0.05, _CABINET, (0.2, 2.0), (2.0, 3.0), (0.05, 0.5)),
    "bag": Piece(0.08, _CABINET, (0.25, 0.9), (0.25, 1.2), (0.25, 0.7)),
    "coat": Piece(0.07, _CABINET, (0.25, 0.65), (0.5, 1.3), (0.12, 0.4), raised_m=(0.3, 1.0)),
    "stand": Piece(0.16, _CABINET, (0.4, 1.2), (0.6, 2.0), (0.3, 0.9)),
    "fitting": Piece(0.05, _CABINET, (0.3, 1.0), (0.3, 0.9), (0.3, 0.6), raised_m=(0.9, 2.0)),
    "frame_chair": Piece(0.0, _CABINET, (0.4, 0.65), (0.8, 1.3), (0.4, 0.6)),
    "dining_set": Piece(0.0, _CABINET, (1.5, 2.1), (0.9, 1.2), (1.6, 2.0)),
    "house_plant": Piece(0.0, _CABINET, (0.4, 1.1), (0.7, 2.1), (0.4, 1.0)),
    "pot_plant": Piece(0.0, _CABINET, (0.25, 0.7), (0.3, 0.9), (0.25, 0.7), raised_m=(0.5, 1.1)),
}
#: How common each piece is in a plain room, and in one full of the things that most often pass for people.
PLAIN_SHARES = {name: piece.share for name, piece in FURNITURE.items() if piece.share}
CLUTTERED_SHARES = PLAIN_SHARES | {
    "frame_chair": 0.4,
    "dining_set": 0.3,
    "house_plant": 0.3,
    "pot_plant": 0.2,
}
ODD_PIECES = {
    "armchair": "soft_chair",
    "couch": "soft_chair",
    "bag": "lump",
    "coat": "lump",
    "stand": "jumble",
    "fitting": "jumble",
    "frame_chair": "frame_chair",
    "dining_set": "dining_set",
    "house_plant": "foliage",
    "pot_plant": "foliage",
}
#: The pieces that things are left on: the top's share of the height, the most things, and their sizes.
SURFACES = {
    "table": (1.0, 8, (0.06, 0.5)),
    "desk": (0.62, 6, (0.06, 0.45)),
    "counter": (1.0, 12, (0.06, 0.55)),
    "cabinet": (1.0, 3, (0.1, 0.5)),
    "shelves": (0.52, 6, (0.1, 0.35)),
    "bed": (0.9, 7, (0.2, 0.9)),
    "couch": (0.45, 4, (0.25, 0.6)),
    "sofa": (0.45, 4, (0.25, 0.6)),
    "chair": (0.5, 1, (0.25, 0.6)),
    "office_chair": (0.5, 1, (0.25, 0.6)),
}
_SOFT_PIECES = ("bed", "sofa", "couch", "chair", "office_chair")
_THINGS = {"box": 0.3, "drum": 0.2, "ball": 0.08, "lump": 0.22, "jumble": 0.2}


def draw_solid(
    canvas: Canvas, mesh: Mesh, scale_m: tuple[float, ...], facing: np.ndarray, at_m: np.ndarray, label: int
) -> None:
    """Draws a mesh that is stretched, turned by (3, 3) `facing` and moved to `at_m`."""
    vertices_m = mesh[0] @ (facing * scale_m).T + at_m
    # A face that reaches behind the camera would be dropped, so corners slide forward over the floor.
    forward = canvas.viewpoint.axes[2]
    lacking_m = np.maximum(2 * NEAR_M - (vertices_m - canvas.viewpoint.position_m) @ forward, 0)
    vertices_m[:, 2] += lacking_m / forward[2]
    canvas.draw_mesh(vertices_m, mesh[1], np.full(len(mesh[1]), label, np.uint8))


def surface_label(rng: FrameRandom) -> int:
    return UNREADABLE if rng.happens(_UNREADABLE_SHARE) else BACKGROUND


def draw_thing(
    rng: FrameRandom, canvas: Canvas, size_m: Span, facing: np.ndarray, at_m: np.ndarray, soft: bool = False
) -> None:
    """Draws one of the odds and ends, standing on `at_m`."""
    mesh = odd_shape(rng, "lump" if soft else rng.pick(_THINGS))
    side_m = size_m[0] * (size_m[1] / size_m[0]) ** rng.random()
    scale_m = (
        side_m * rng.within((0.25, 0.6)),
        side_m * rng.within((0.4, 1.3)),
        side_m * rng.within((0.15, 0.6)),
    )
    draw_solid(canvas, mesh, scale_m, facing, at_m, surface_label(rng))


def draw_piece(
    rng: FrameRandom,
    canvas: Canvas,
    name: str,
    size_m: tuple[float, ...],
    facing: np.ndarray,
    at_m: np.ndarray,
) -> None:
    """Draws a piece of `FURNITURE` with what is left on it. `size_m` is as `piece_size_m` gives it."""
    draw_solid(canvas, piece_mesh(rng, name), size_m, facing, at_m, surface_label(rng))
    if name in SURFACES:
        top, most, thing_m = SURFACES[name]
        for _ in range(rng.randint(0, most)):
            place = np.array((rng.within((-0.85, 0.85)), top, rng.within((-0.8, 0.7))))
            place_m = at_m + facing @ (place * size_m)
            draw_thing(rng, canvas, thing_m, facing @ turn(rng.spread(30.0)), place_m, name in _SOFT_PIECES)


def draw_chairs_around(
    rng: FrameRandom, canvas: Canvas, size_m: tuple[float, ...], facing: np.ndarray, at_m: np.ndarray
) -> None:
    """Draws a set of like chairs along the long sides of a table."""
    mesh = piece_mesh(rng, rng.choice(("chair", "office_chair", "armchair")))
    chair_m = piece_size_m(rng, "chair")
    for side in (-1, 1):
        for along_m in np.arange(0.3 - size_m[0], size_m[0], 0.6):
            place_m = at_m + facing @ (along_m, 0.0, side * (size_m[2] + rng.within((-0.1, 0.25))))
            draw_solid(
                canvas, mesh, chair_m, facing @ turn(90 + 90 * side + rng.spread(15.0)), place_m, BACKGROUND
            )


def piece_mesh(rng: FrameRandom, name: str) -> Mesh:
    return odd_shape(rng, ODD_PIECES[name]) if name in ODD_PIECES else FURNITURE[name].mesh


def piece_size_m(rng: FrameRandom, name: str) -> tuple[float, float, float]:
    """A half width, a height and a half depth."""
    piece = FURNITURE[name]
    return rng.within(piece.width_m) / 2, rng.within(piece.height_m), rng.within(piece.depth_m) / 2
