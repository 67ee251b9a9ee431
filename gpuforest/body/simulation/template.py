"""The mesh that every body shares: its rings, their bones, its triangles and their parts."""

import functools
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import PchipInterpolator

from gpuforest.body.parts import JOINT_NAMES, PART_NAMES, SIDES
from gpuforest.body.simulation.anatomy import SHOULDER_RADIUS, TRAITS, TUBES, Tube
from gpuforest.body.simulation.skeleton import OUTWARD, REST_JOINTS, bone_on

#: Vertices around a ring. A multiple of four puts an edge on the middle line, where left meets right.
RING_VERTICES = 20
_RING_SPACING = 0.022


@dataclass(frozen=True)
class Template:
    """R rings and T triangles. Vertex `v` of ring `r` has the index `r * RING_VERTICES + v`."""

    centres: np.ndarray  #: (R, 3) in statures, at rest
    radii: np.ndarray  #: (R, 2) half width and half depth
    outlines: np.ndarray  #: (R, RING_VERTICES, 2) x and z of a ring with unit radii
    bones: np.ndarray  #: (R,) the bone about whose pivot a ring turns
    bone_shares: np.ndarray  #: (R,) how much of that bone's turn, relative to its parent, it takes
    tubes: dict[str, np.ndarray]  #: (R,) masks by name, such as "arm" and "left_arm"
    swellings: np.ndarray  #: (R, 3, traits) change of half width, half depth and z by each trait
    triangles: np.ndarray  #: (T, 3) anticlockwise seen from outside
    triangle_parts: np.ndarray  #: (T,)


def _ring_heights(tube: Tube) -> np.ndarray:
    """Every section and part boundary, with enough rings between them to bend smoothly."""
    sections = [section[0] for section in tube.sections]
    fixed = np.unique([*sections, *(low for low, _ in tube.parts if sections[0] < low < sections[-1])])
    counts = np.ceil(np.diff(fixed) / _RING_SPACING).astype(int)
    return np.interp(np.arange(counts.sum() + 1), np.append(0, counts.cumsum()), fixed)


def _binding(tube: Tube, side: str, height: float) -> tuple[int, float]:
    """The last bone that has a hold on the ring at `height`, and how firm the hold is."""
    holds = [(bone, (height - start) / (end - start)) for bone, start, end in tube.bones]
    bone, share = [hold for hold in holds if hold[1] > 0][-1]
    return bone_on(side, bone), min(share, 1.0)


def _outline(squareness: float) -> np.ndarray:
    """(RING_VERTICES, 2) points on a unit superellipse."""
    angles = np.arange(RING_VERTICES) * 2 * np.pi / RING_VERTICES
    circle = np.stack([np.sin(angles), np.cos(angles)], axis=1)
    return circle / np.linalg.norm(circle, ord=squareness, axis=1, keepdims=True)


def _part_at(tube: Tube, x: float, height: float) -> int:
    """The part of a tube's surface at rest."""
    name = [part for low, part in tube.parts if low <= height][-1]
    side = "left" if x > 0 else "right"
    shoulder = REST_JOINTS[JOINT_NAMES.index(f"{side}_shoulder")]
    if name == "upper_torso" and np.hypot(x - shoulder[0], height - shoulder[1]) < SHOULDER_RADIUS:
        name = "shoulder"
    return PART_NAMES.index(name if name in PART_NAMES else f"{side}_{name}")


def tube_triangles(ring_count: int, ring_vertices: int) -> np.ndarray:
    """(T, 3) triangles between rings that run upwards, each ring running from +z towards +x."""
    ring, step = np.divmod(np.arange((ring_count - 1) * ring_vertices), ring_vertices)
    here = ring * ring_vertices + step
    beside = ring * ring_vertices + (step + 1) % ring_vertices
    corners = [here, beside, beside + ring_vertices, here, beside + ring_vertices, here + ring_vertices]
    return np.stack(corners, axis=1).reshape(-1, 3)


def _swellings(heights: np.ndarray, tubes: dict[str, np.ndarray]) -> np.ndarray:
    swellings = np.zeros((len(heights), 3, len(TRAITS)))
    for trait, entries in enumerate(TRAITS.values()):
        for tube, extent, *change in entries:
            strength = np.interp(heights, extent, (0, 1, 1, 0)) * tubes[tube]
            swellings[:, :, trait] += np.outer(strength, change)
    return swellings


@functools.cache
def body_template() -> Template:
    """Builds the mesh from the tables in `anatomy`, once."""
    centres = []
    radii = []
    outlines = []
    triangles = []
    bindings: list[tuple[int, float]] = []
    owners: list[tuple[str, str]] = []
    parts: list[int] = []
    for name, tube in TUBES.items():
        heights = _ring_heights(tube)
        sections = np.array(tube.sections)
        profile = PchipInterpolator(sections[:, 0], sections[:, 1:])(heights).round(6)
        outline = _outline(tube.squareness)
        for side in SIDES if tube.x else SIDES[:1]:
            x = np.full_like(heights, tube.x * OUTWARD[side])
            faces = tube_triangles(len(heights), RING_VERTICES)
            face_x = (x[:, None] + profile[:, :1] * outline[:, 0]).ravel()[faces].mean(axis=1)
            face_y = heights[faces // RING_VERTICES].mean(axis=1)
            parts += [_part_at(tube, *point) for point in zip(face_x, face_y, strict=True)]
            triangles.append(faces + len(owners) * RING_VERTICES)
            centres.append(np.stack([x, heights, profile[:, 2]], axis=1))
            radii.append(profile[:, :2])
            outlines += [outline] * len(heights)
            bindings += [_binding(tube, side, height) for height in heights]
            owners += [(name, f"{side}_{name}")] * len(heights)
    tubes = {name: np.array([name in owner for owner in owners]) for name in np.unique(owners).tolist()}
    return Template(
        centres=np.concatenate(centres),
        radii=np.concatenate(radii),
        outlines=np.array(outlines),
        bones=np.array([bone for bone, _ in bindings]),
        bone_shares=np.array([share for _, share in bindings]),
        tubes=tubes,
        swellings=_swellings(np.concatenate(centres)[:, 1], tubes),
        triangles=np.concatenate(triangles).astype(np.int32),
        triangle_parts=np.array(parts, dtype=np.uint8),
    )
