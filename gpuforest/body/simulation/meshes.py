"""The meshes of furniture and clutter: stretched boxes, drums and balls, and odd shapes that vary."""

import functools
from itertools import product

import numpy as np
from scipy.spatial.transform import Rotation

from gpuforest.body.simulation.anatomy import tube_triangles
from gpuforest.body.simulation.randomness import FrameRandom, Span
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


def legs(top: float, thickness: float) -> list[Solid]:
    edges = ((-1.0, thickness - 1), (1 - thickness, 1.0))
    return [("box", x, (0.0, top), z) for x in edges for z in edges]


TABLE = assemble(("box", FULL, (0.94, 1.0), FULL), *legs(0.94, 0.1))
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
    solids: list[Solid] = [("box", FULL, (seat - rng.uniform(0.03, 0.12), seat), FULL), *legs(seat, rod)]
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
    points, faces = _frame_chair(rng) if rng.integers(3) < 2 else _soft_chair(rng)
    meshes = [(TABLE[0] * (1, 0.7, 0.55), TABLE[1])]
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
