"""The 31 body parts and the 20 joints that they locate. Left is the person's own left."""

from gpuforest.core.skeleton import JOINT_NAMES, SIDES

# Each left part's colour, then its right twin's. Neighbours on the body and twins differ in hue.
_PAIRED_PARTS = {
    "upper_head": ((230, 60, 60), (250, 170, 50)),
    "lower_head": ((150, 70, 200), (250, 235, 110)),
    "upper_torso": ((40, 110, 220), (60, 180, 90)),
    "lower_torso": ((130, 205, 245), (185, 225, 120)),
    "shoulder": ((255, 130, 180), (170, 100, 40)),
    "upper_arm": ((0, 150, 150), (215, 190, 255)),
    "elbow": ((255, 210, 0), (200, 30, 110)),
    "forearm": ((110, 60, 150), (60, 225, 215)),
    "wrist": ((140, 255, 60), (255, 110, 20)),
    "hand": ((240, 50, 230), (70, 70, 255)),
    "thigh": ((205, 125, 100), (100, 115, 165)),
    "knee": ((20, 120, 50), (255, 200, 170)),
    "shin": ((200, 180, 60), (160, 35, 45)),
    "ankle": ((30, 60, 140), (160, 255, 200)),
    "foot": ((255, 95, 110), (125, 130, 20)),
}
_NECK_COLOUR = (240, 240, 240)

PART_NAMES: tuple[str, ...] = ("neck", *(f"{side}_{name}" for name in _PAIRED_PARTS for side in SIDES))
PART_COLOURS: tuple[tuple[int, int, int], ...] = (
    _NECK_COLOUR,
    *(colour for twins in _PAIRED_PARTS.values() for colour in twins),
)
#: (left, right) part values, which trade places when a frame is mirrored.
PART_PAIRS: tuple[tuple[int, int], ...] = tuple(
    (PART_NAMES.index(f"left_{name}"), PART_NAMES.index(f"right_{name}")) for name in _PAIRED_PARTS
)

#: The extra class of room scenes: floor, walls and furniture.
BACKGROUND = len(PART_NAMES)
BACKGROUND_NAME = "background"
BACKGROUND_COLOUR = (90, 90, 90)
PERSON_NAME = "person"  # the class of a whole body, in masks that have no parts
#: The mask value of a pixel that has no depth, or that belongs to no class.
UNLABELLED = 255

_LIMB_JOINTS = ("shoulder", "elbow", "wrist", "hand", "knee", "ankle", "foot")

#: The 16 joints that have a part of their own. The other four lie deep inside the torso.
SCORED_JOINTS: tuple[str, ...] = tuple(
    name for name in JOINT_NAMES if name in ("head", "neck") or name.endswith(_LIMB_JOINTS)
)

#: A joint is right if it is found this near to the true one.
HIT_RADIUS_M = 0.10
#: Joints less sure than this are guesses at something hidden.
LEAST_CONFIDENCE = 0.1

_CHAINS = (
    ("head", "neck", "spine", "hip_center"),
    *(("neck", f"{s}_shoulder", f"{s}_elbow", f"{s}_wrist", f"{s}_hand") for s in SIDES),
    *(("hip_center", f"{s}_hip", f"{s}_knee", f"{s}_ankle", f"{s}_foot") for s in SIDES),
)
#: Pairs of joint indices to join with a line when drawing a skeleton.
BONES: tuple[tuple[int, int], ...] = tuple(
    (JOINT_NAMES.index(chain[link]), JOINT_NAMES.index(chain[link + 1]))
    for chain in _CHAINS
    for link in range(len(chain) - 1)
)

_LOCATED_BY = {
    "head": ("left_upper_head", "right_upper_head"),
    "spine": ("left_upper_torso", "right_upper_torso", "left_lower_torso", "right_lower_torso"),
    "hip_center": ("left_lower_torso", "right_lower_torso"),
    "left_hip": ("left_lower_torso",),
    "right_hip": ("right_lower_torso",),
}
#: For each joint, the parts whose probabilities add up to locate it.
JOINT_PARTS: tuple[tuple[int, ...], ...] = tuple(
    tuple(PART_NAMES.index(part) for part in _LOCATED_BY.get(joint, (joint,))) for joint in JOINT_NAMES
)
