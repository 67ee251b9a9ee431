"""Furniture and clutter, each piece a few stretched boxes, drums and balls."""

import functools
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy.spatial.transform import Rotation

from gpuforest.body.parts import BACKGROUND
from gpuforest.body.simulation.anatomy import tube_triangles
from gpuforest.body.simulation.randomness import FrameRandom, Span
from gpuforest.body.simulation.rendering import NEAR_M, Canvas
from gpuforest.body.simulation.skeleton import turn

Mesh = tuple[np.ndarray, np.ndarray]
#: A shape's name, then its extent along x, y and z in a piece that fills -1..1, 0..1 and -1..1.
Solid = tuple[str, Span, Span, Span]

FULL = (-1.0, 1.0)


def _lathe(sides: int, profile: list[tuple[float, float]]) -> Mesh:
    """Vertices (V, 3) and triangles (T, 3) of a solid turned from (height, radius) pairs, in a unit cube."""
    angles = (np.arange(sides) + 0.5) * 2 * np.pi / sides
    outline = np.stack([np.sin(angles), np.zeros(sides), np.cos(angles)], axis=1)
    outline /= 2 * np.abs(outline).max()
    rings = [outline * radius + (0.5, height, 0.5) for height, radius in profile]
    return np.concatenate(rings), tube_triangles(len(profile), sides)


_PRISM = [(0.0, 0.0), (0.0, 1.0), (1.0, 1.0), (1.0, 0.0)]
SHAPES = {
    "box": _lathe(4, _PRISM),
    "drum": _lathe(12, _PRISM),
    "ball": _lathe(12, [((1 - np.cos(t)) / 2, np.sin(t)) for t in np.linspace(0, np.pi, 8)]),
}


def assemble(*solids: Solid) -> Mesh:
    vertices: list[np.ndarray] = []
    triangles = []
    for shape, *extent in solids:
        low, high = np.array(extent).T
        points, faces = SHAPES[shape]
        triangles.append(faces + sum(map(len, vertices)))
        vertices.append(low + points * (high - low))
    return np.concatenate(vertices), np.concatenate(triangles).astype(np.int32)


def _legs(top: float, thickness: float) -> list[Solid]:
    edges = ((-1.0, thickness - 1), (1 - thickness, 1.0))
    return [("box", x, (0.0, top), z) for x in edges for z in edges]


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
_TABLE = assemble(("box", FULL, (0.94, 1.0), FULL), *_legs(0.94, 0.1))
_DESK = assemble(
    ("box", FULL, (0.58, 0.62), FULL),
    ("box", (0.4, 1.0), (0.0, 0.58), FULL),
    ("box", (-1.0, -0.94), (0.0, 0.58), FULL),
    ("box", (-0.5, 0.2), (0.70, 1.0), (-0.6, -0.45)),
    ("drum", (-0.2, -0.1), (0.62, 0.70), (-0.7, -0.5)),
    ("ball", (0.5, 0.85), (0.60, 0.80), (-0.3, 0.4)),
)
_CHAIR = assemble(
    ("box", FULL, (0.44, 0.5), FULL), ("box", FULL, (0.6, 1.0), (-1.0, -0.8)), *_legs(0.44, 0.16)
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
    "table": Piece(0.12, _TABLE, (0.6, 1.8), (0.4, 0.9), (0.5, 1.0)),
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
    assemble(("box", FULL, (0.88, 1.0), FULL), *_legs(0.88, 0.15)),
    assemble(("box", FULL, (0.88, 1.0), FULL), ("box", FULL, (1.2, 1.95), (-1.2, -1.0)), *_legs(0.88, 0.15)),
    assemble(("box", (-2.5, 2.5), (0.0, 1.0), FULL), ("box", (-2.5, 2.5), (0.0, 2.0), (-1.9, -1.0))),
)


#: The label of a surface too dark or too shiny to give a reading.
UNREADABLE = 254
_UNREADABLE_SHARE = 0.08
_LUMP_RINGS = 10
_LUMP_SIDES = 12
_VARIANTS = 64


def _lump(rng: np.random.Generator, roundness: Span = (0.35, 1.0), bumpiness: float = 0.13) -> Mesh:
    """A soft thing that fills -1..1, 0..1 and -1..1: a cushion, a bag, a coat or a pile of clothes."""
    along = np.linspace(0, np.pi, _LUMP_RINGS)[:, None]
    around = (np.arange(_LUMP_SIDES) + 0.5) * 2 * np.pi / _LUMP_SIDES
    radius = np.sin(along).clip(0)
    points = np.stack(
        np.broadcast_arrays(radius * np.sin(around), -np.cos(along), radius * np.cos(around)), 2
    )
    points = points.reshape(-1, 3)
    points = np.sign(points) * np.abs(points) ** rng.uniform(*roundness)
    waves = np.sin(points @ rng.normal(0, 2.5, (3, 6)) + rng.uniform(0, 2 * np.pi, 6))
    points *= 1 + waves.sum(axis=1, keepdims=True) * rng.uniform(0.01, bumpiness)
    return points * (1, 0.5, 1) + (0, 0.5, 0), tube_triangles(_LUMP_RINGS, _LUMP_SIDES).astype(np.int32)


def _joined(meshes: list[Mesh]) -> Mesh:
    starts = np.cumsum([0, *(len(points) for points, _ in meshes[:-1])])
    triangles = np.concatenate([faces + start for (_, faces), start in zip(meshes, starts, strict=True)])
    return np.concatenate([points for points, _ in meshes]), triangles.astype(np.int32)


def _jumble(rng: np.random.Generator) -> Mesh:
    """Boxes, rods and lumps thrown together, as on a coat stand, in a plant or in a machine."""
    meshes = []
    tilt_rad = rng.choice((0.0, 0.15, 0.8))
    for _ in range(rng.integers(3, 12)):
        shape = rng.choice((*SHAPES, "lump", "lump"))
        points, faces = _lump(rng) if shape == "lump" else assemble((shape, FULL, (0.0, 1.0), FULL))
        size = np.exp(rng.uniform(-2.5, -0.3, 3))
        turned = Rotation.from_rotvec(rng.normal(0, tilt_rad, 3)).apply((points - (0, 0.5, 0)) * size)
        meshes.append((turned + rng.uniform((-0.6, 0.1, -0.6), (0.6, 0.9, 0.6)), faces))
    return _joined(meshes)


def _soft_chair(rng: np.random.Generator) -> Mesh:
    """An upholstered chair, with or without arms and legs. Its seat is about half way up."""
    underside = rng.choice((0.0, 0.2, 0.36))
    back = rng.uniform(0.5, 1.0)
    extents = [
        ((-1, underside, -1), (1, 0.5, 1)),
        ((-back, rng.uniform(0.3, 0.6), -1.1), (back, 1, rng.uniform(-0.9, -0.5))),
    ]
    if rng.random() < 0.6:
        lowest = rng.uniform(0.2, 0.62)
        extents += [((left, lowest, -0.9), (left + 0.35, 0.72, 0.9)) for left in (-1.1, 0.75)]
    meshes = []
    for low, high in np.array(extents):
        points, faces = _lump(rng, (0.25, 0.6), 0.04)
        meshes.append((low + (points / (2, 1, 2) + (0.5, 0, 0.5)) * (high - low), faces))
    edges = (-0.85, -0.7), (0.7, 0.85)
    return _joined([*meshes, assemble(*(("box", x, (0.0, 0.42), z) for x in edges for z in edges))])


def _frame_chair(rng: np.random.Generator) -> Mesh:
    """A chair of rods, whose back leans and has slats, rungs or a pad. It may have arms."""
    seat = rng.uniform(0.38, 0.52)
    rod = rng.uniform(0.12, 0.3)
    back = -1.0, rod - 1
    posts = back, (1 - rod, 1.0)
    solids: list[Solid] = [("box", FULL, (seat - rng.uniform(0.03, 0.12), seat), FULL), *_legs(seat, rod)]
    solids += [("box", x, (seat, rng.uniform(0.9, 1.0)), back) for x in posts]
    solids.append((rng.choice(("box", "ball")), FULL, (rng.uniform(seat, 0.92), 1.0), back))
    for middle in np.linspace(-1, 1, rng.integers(2, 7))[1:-1]:
        solids.append(("box", (middle - rod / 2, middle + rod / 2), (seat, 0.95), back))
    for level in np.linspace(seat, 1, rng.integers(2, 5))[1:-1]:
        solids.append(("box", FULL, (level, level + 0.06), back))
    if rng.random() < 0.35:
        solids += [("box", x, (seat + 0.17, seat + 0.23), FULL) for x in posts]
        solids += [("box", x, (seat, seat + 0.2), posts[1]) for x in posts]
    points, faces = assemble(*solids)
    points[:, 2] -= np.maximum(points[:, 1] - seat, 0) * rng.uniform(0, 1.4)
    return points, faces


def _dining_set(rng: np.random.Generator) -> Mesh:
    """A table, with like chairs drawn up along both sides."""
    points, faces = rng.choice((_frame_chair, _frame_chair, _soft_chair))(rng)
    meshes = [(_TABLE[0] * (1, 0.7, 0.55), _TABLE[1])]
    for side, along in product((-1, 1), (-0.62, 0.0, 0.62)):
        facing = turn(90 + 90 * side + rng.normal(0, 12))
        at = along, 0, side * rng.uniform(0.4, 0.8)
        meshes.append(((points * (0.25, 1, 0.25)) @ facing.T + at, faces))
    return _joined(meshes)


def _foliage(rng: np.random.Generator) -> Mesh:
    """A pot or a vase, and clumps of leaves over it."""
    pot = rng.uniform(0.15, 0.5)
    rim = rng.uniform(0.1, 0.45)
    stem = -0.06, 0.06
    meshes = [assemble(("drum", (-pot, pot), (0.0, rim), (-pot, pot)), ("drum", stem, (rim, 0.7), stem))]
    clumps = rng.uniform((-0.5, rim + 0.1, -0.5), (0.5, 0.9, 0.5), (rng.integers(1, 6), 3))
    leaf = rng.uniform(0.08, 0.25)
    points, faces = SHAPES["box"]
    for clump in rng.choice(clumps, rng.integers(25, 90)):
        turned = Rotation.from_rotvec(rng.normal(0, 2, 3)).apply((points - 0.5) * leaf * (3, 1.5, 0.1))
        meshes.append(((turned + rng.normal(0, 0.22, 3)) * (1, 0.4, 1) + clump, faces))
    return _joined(meshes)


@functools.cache
def _odd_shapes() -> dict[str, list[Mesh]]:
    rng = np.random.default_rng(0)
    return {
        "lump": [_lump(rng) for _ in range(_VARIANTS)],
        "soft_chair": [_soft_chair(rng) for _ in range(_VARIANTS)],
        "jumble": [_jumble(rng) for _ in range(4 * _VARIANTS)],
        "frame_chair": [_frame_chair(rng) for _ in range(_VARIANTS)],
        "dining_set": [_dining_set(rng) for _ in range(_VARIANTS)],
        "foliage": [_foliage(rng) for _ in range(_VARIANTS)],
        **{shape: [assemble((shape, FULL, (0.0, 1.0), FULL))] for shape in SHAPES},
    }


def odd_shape(rng: FrameRandom, kind: str) -> Mesh:
    """One of a kind in `_odd_shapes`, such as a "lump" or a "box". It fills about -1..1, 0..1 and -1..1."""
    return rng.choice(_odd_shapes()[kind])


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
