"""How near each body part is to each joint. Near parts have the most say in where a joint lies."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import shortest_path

from gpuforest.body.parts import BONES, JOINT_NAMES, JOINT_PARTS, PART_NAMES

#: The joints at the ends of the parts that have none of their own name.
_ENDS = {
    "upper_head": ("head",),
    "lower_head": ("head", "neck"),
    "upper_torso": ("neck", "spine", "shoulder"),
    "lower_torso": ("spine", "hip_center", "hip"),
    "upper_arm": ("shoulder", "elbow"),
    "forearm": ("elbow", "wrist"),
    "wrist": ("wrist", "hand"),
    "hand": ("wrist", "hand"),
    "thigh": ("hip", "knee"),
    "shin": ("knee", "ankle"),
    "ankle": ("ankle", "foot"),
    "foot": ("ankle", "foot"),
}
OWN, AT_AN_END, ONE_BONE_AWAY, FURTHER, BACKGROUND = range(5)


def _ends(part: str) -> list[int]:
    side, _, kind = part.partition("_")
    return [
        JOINT_NAMES.index(end if end in JOINT_NAMES else f"{side}_{end}") for end in _ENDS.get(kind, (part,))
    ]


def _nearness() -> np.ndarray:
    links = coo_array((np.ones(len(BONES)), tuple(np.array(BONES, np.int32).T)), (len(JOINT_NAMES),) * 2)
    bones_between = shortest_path(links, directed=False)
    table = np.full((len(PART_NAMES) + 1, len(JOINT_NAMES)), BACKGROUND)
    for part, name in enumerate(PART_NAMES):
        table[part] = np.minimum(AT_AN_END + bones_between[_ends(name)].min(axis=0), FURTHER)
    for joint, parts in enumerate(JOINT_PARTS):
        table[list(parts), joint] = OWN
    return table


#: (classes, J) from OWN to BACKGROUND.
NEARNESS = _nearness()
#: The joints by which pixels are grouped into people, so that every part must know of them.
CHEST = [JOINT_NAMES.index("neck"), JOINT_NAMES.index("spine")]
#: (parts, 6) joints whose mean is about the middle of each part.
PART_ENDS = np.array(
    [np.resize(JOINT_NAMES.index(name) if name in JOINT_NAMES else _ends(name), 6) for name in PART_NAMES]
)
