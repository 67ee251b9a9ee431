"""An average adult at rest, as tubes of horizontal rings, and the mesh that every body shares.

All lengths are in statures. Limbs are described for the left side and mirrored.
"""

import functools
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import PchipInterpolator

from gpuforest.body.parts import JOINT_NAMES, PART_NAMES, SIDES
from gpuforest.body.simulation.skeleton import ARM_X, LEG_X, OUTWARD, REST_JOINTS, bone_on

#: A cross-section: height, half width, half depth, and how far forward its centre lies.
Section = tuple[float, float, float, float]


@dataclass(frozen=True)
class Tube:
    """A closed surface through `sections`, which run upwards."""

    sections: tuple[Section, ...]
    #: (lowest height, part), upwards. A part that has twins takes the side that the surface lies on.
    parts: tuple[tuple[float, str], ...]
    #: (bone, height at which it starts to turn the tube, height at which it has all of it), parents first.
    bones: tuple[tuple[str, float, float], ...]
    #: The centre line's distance from the middle of the body. A tube off the middle has a mirror twin.
    x: float = 0.0
    #: 2 gives ellipses; higher values give rounded rectangles.
    squareness: float = 2.0


def _egg(height: float, half_height: float, width: float, depth: float, z: float) -> tuple[Section, ...]:
    """The sections of an ellipsoid with the given half axes."""
    levels = (-1.0, -0.9, -0.55, 0.0, 0.55, 0.9, 1.0)
    return tuple(
        (height + half_height * t, width * (1 - t * t) ** 0.5, depth * (1 - t * t) ** 0.5, z) for t in levels
    )


def _rigid(bone: str) -> tuple[tuple[str, float, float], ...]:
    """Binds a whole tube to one bone."""
    return ((bone, -2.0, -1.0),)


_HEAD_PARTS = ((0.0, "lower_head"), (0.915, "upper_head"))

TUBES = {
    "torso": Tube(
        sections=(
            (0.468, 0.000, 0.000, -0.003),
            (0.475, 0.050, 0.036, -0.003),
            (0.500, 0.092, 0.059, -0.006),
            (0.530, 0.098, 0.066, -0.006),
            (0.580, 0.089, 0.061, 0.001),
            (0.620, 0.083, 0.059, 0.005),
            (0.680, 0.087, 0.064, 0.006),
            (0.730, 0.092, 0.067, 0.005),
            (0.770, 0.095, 0.061, 0.000),
            (0.800, 0.090, 0.050, -0.005),
            (0.820, 0.072, 0.043, -0.009),
            (0.835, 0.052, 0.038, -0.010),
            (0.850, 0.036, 0.035, -0.008),
            (0.870, 0.032, 0.033, -0.004),
            (0.900, 0.030, 0.030, -0.002),
            (0.905, 0.000, 0.000, -0.002),
        ),
        parts=((0.0, "lower_torso"), (0.66, "upper_torso"), (0.82, "neck"), (0.885, "lower_head")),
        bones=(*_rigid("pelvis"), ("waist", 0.55, 0.65), ("chest", 0.65, 0.75), ("neck", 0.825, 0.865)),
        squareness=2.5,
    ),
    "head": Tube(
        sections=(
            (0.866, 0.000, 0.000, 0.034),
            (0.872, 0.020, 0.022, 0.028),
            (0.890, 0.036, 0.043, 0.014),
            (0.915, 0.043, 0.054, 0.006),
            (0.945, 0.045, 0.057, 0.002),
            (0.970, 0.041, 0.052, 0.000),
            (0.988, 0.028, 0.036, 0.000),
            (0.997, 0.013, 0.017, 0.000),
            (1.000, 0.000, 0.000, 0.000),
        ),
        parts=_HEAD_PARTS,
        bones=_rigid("head"),
        squareness=2.2,
    ),
    "nose": Tube(_egg(0.917, 0.016, 0.009, 0.014, 0.057), _HEAD_PARTS, _rigid("head")),
    "bun": Tube(_egg(0.965, 0.028, 0.028, 0.028, -0.062), _HEAD_PARTS, _rigid("head")),
    "long_hair": Tube(
        sections=(
            (0.800, 0.000, 0.000, -0.045),
            (0.815, 0.048, 0.020, -0.042),
            (0.860, 0.058, 0.038, -0.024),
            (0.915, 0.056, 0.050, -0.015),
            (0.965, 0.048, 0.050, -0.010),
            (0.990, 0.000, 0.000, -0.008),
        ),
        parts=((0.0, "neck"), (0.865, "lower_head"), (0.915, "upper_head")),
        bones=(*_rigid("neck"), ("head", 0.82, 0.90)),
    ),
    "hood": Tube(_egg(0.835, 0.035, 0.060, 0.045, -0.034), ((0.0, "neck"),), _rigid("chest")),
    # The muscle from neck to shoulder, which rises with a shrug.
    "yoke": Tube(
        _egg(0.786, 0.034, 0.052, 0.040, -0.006), ((0.0, "upper_torso"),), _rigid("collar"), x=0.062
    ),
    # It swings out with the collar bone, and fills the angle under a raised arm as skin and cloth do.
    "armpit": Tube(
        _egg(0.745, 0.060, 0.026, 0.038, -0.002), ((0.0, "upper_torso"),), _rigid("collar"), x=0.066
    ),
    "arm": Tube(
        sections=(
            (0.394, 0.000, 0.000, -0.004),
            (0.399, 0.005, 0.012, -0.004),
            (0.412, 0.009, 0.022, -0.004),
            (0.435, 0.012, 0.028, -0.002),
            (0.452, 0.013, 0.027, -0.001),
            (0.482, 0.013, 0.018, -0.004),
            (0.505, 0.015, 0.018, -0.004),
            (0.575, 0.023, 0.024, -0.004),
            (0.620, 0.023, 0.024, -0.004),
            (0.700, 0.026, 0.029, -0.004),
            (0.760, 0.029, 0.032, -0.004),
            (0.778, 0.028, 0.032, -0.004),
            (0.794, 0.021, 0.025, -0.004),
            (0.803, 0.012, 0.014, -0.004),
            (0.807, 0.000, 0.000, -0.004),
        ),
        parts=(
            (0.0, "hand"),
            (0.444, "wrist"),
            (0.488, "forearm"),
            (0.566, "elbow"),
            (0.642, "upper_arm"),
            (0.715, "shoulder"),
        ),
        bones=(*_rigid("upper_arm"), ("forearm", 0.655, 0.595), ("hand", 0.505, 0.46)),
        x=ARM_X,
    ),
    "leg": Tube(
        sections=(
            (0.000, 0.000, 0.000, 0.038),
            (0.001, 0.027, 0.074, 0.038),
            (0.012, 0.029, 0.076, 0.038),
            (0.026, 0.027, 0.066, 0.031),
            (0.040, 0.024, 0.043, 0.011),
            (0.055, 0.021, 0.027, -0.002),
            (0.080, 0.019, 0.021, -0.004),
            (0.140, 0.024, 0.026, -0.005),
            (0.210, 0.031, 0.034, -0.007),
            (0.250, 0.030, 0.032, -0.002),
            (0.280, 0.031, 0.033, 0.002),
            (0.330, 0.035, 0.037, 0.003),
            (0.400, 0.043, 0.046, 0.004),
            (0.470, 0.049, 0.053, 0.002),
            (0.520, 0.047, 0.053, -0.002),
            (0.555, 0.030, 0.034, -0.002),
            (0.570, 0.000, 0.000, -0.002),
        ),
        parts=(
            (0.0, "foot"),
            (0.033, "ankle"),
            (0.090, "shin"),
            (0.230, "knee"),
            (0.320, "thigh"),
            (0.505, "lower_torso"),
        ),
        bones=(("thigh", 0.60, 0.48), ("shin", 0.32, 0.24), ("foot", 0.08, 0.04)),
        x=LEG_X,
    ),
}

#: Tubes that only some people have.
OPTIONAL_TUBES = ("bun", "long_hair", "hood")
#: The torso's surface this close to a shoulder joint, seen from the front, belongs to the shoulder.
SHOULDER_RADIUS = 0.044

#: A swelling: tube; heights where it begins, is full, starts to fade and ends; then what it adds to the
#: half width, the half depth and the forward position at a strength of 1.
Swelling = tuple[str, tuple[float, float, float, float], float, float, float]

TRAITS: dict[str, tuple[Swelling, ...]] = {
    "fat": (
        ("torso", (0.46, 0.52, 0.68, 0.88), 0.026, 0.026, 0.008),
        ("torso", (0.80, 0.85, 0.90, 0.91), 0.005, 0.005, 0.002),
        ("head", (0.86, 0.88, 0.90, 0.96), 0.006, 0.004, 0.0),
        ("arm", (0.44, 0.68, 0.76, 0.82), 0.010, 0.011, 0.0),
        ("leg", (0.02, 0.42, 0.52, 0.58), 0.016, 0.017, 0.0),
    ),
    "belly": (("torso", (0.50, 0.58, 0.63, 0.74), 0.005, 0.016, 0.016),),
    "bust": (("torso", (0.66, 0.715, 0.735, 0.79), 0.0, 0.011, 0.011),),
    "hips": (
        ("torso", (0.46, 0.50, 0.55, 0.62), 0.010, 0.005, -0.004),
        ("torso", (0.57, 0.63, 0.68, 0.78), -0.005, -0.003, 0.0),
        ("leg", (0.28, 0.45, 0.52, 0.57), 0.006, 0.005, 0.0),
    ),
    "muscle": (
        ("torso", (0.62, 0.72, 0.80, 0.86), 0.007, 0.006, 0.002),
        ("arm", (0.50, 0.70, 0.78, 0.82), 0.005, 0.005, 0.0),
    ),
    # A loose top hangs straight from the chest and hides the waist.
    "drape": (("torso", (0.47, 0.57, 0.64, 0.76), 0.012, 0.008, 0.004),),
    "collar": (("torso", (0.82, 0.845, 0.865, 0.88), 0.012, 0.010, -0.003),),
    # Trousers hang straight from the calf, and hide the ankle.
    "straight_legs": (("leg", (0.030, 0.055, 0.11, 0.22), 0.010, 0.011, 0.002),),
    # Two cones that overlap read as a skirt, and still follow the legs.
    "skirt": (("leg", (0.24, 0.26, 0.30, 0.54), 0.032, 0.030, 0.0),),
    "hair": (("head", (0.90, 0.95, 1.00, 1.01), 0.010, 0.010, -0.004),),
    "shoes": (("leg", (-0.01, 0.00, 0.03, 0.06), 0.004, 0.007, 0.002),),
    "left_fist": (("left_arm", (0.39, 0.405, 0.44, 0.48), 0.011, 0.0, 0.0),),
    "right_fist": (("right_arm", (0.39, 0.405, 0.44, 0.48), 0.011, 0.0, 0.0),),
}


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
