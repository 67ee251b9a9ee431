"""Furniture and clutter, each piece a few stretched boxes, drums and balls."""

from dataclasses import dataclass

import numpy as np

from gpuforest.body.simulation.randomness import Span
from gpuforest.body.simulation.template import tube_triangles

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
