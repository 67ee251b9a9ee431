"""Offset votes: trees whose leaves tell each pixel of a body which part it is, and where every joint lies.

A leaf that held every part's score and every joint's offset would take several hundred bytes. It holds a
short code instead, and a small MLP, the decoder, turns the sum of a pixel's codes into its votes.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import shortest_path
from typing_extensions import Self

from gpuforest.backends.base import Backend
from gpuforest.backends.bodies import LAYER_BLOCK, CodeTrees, Decoder
from gpuforest.body.parts import BACKGROUND, BONES, JOINT_NAMES, JOINT_PARTS, PART_NAMES
from gpuforest.core import checks
from gpuforest.core.container import Member
from gpuforest.core.limits import FAR, MAX_CLASSES
from gpuforest.data.dataset import Dataset
from gpuforest.models.model import Model
from gpuforest.training.trees.packing import pack_trees, unpack_trees
from gpuforest.training.trees.tree import Trees

#: A code's entries are stored in four bits, as steps from the middle of this many levels.
LEVELS = 16
N_LAYERS = 3
N_CLASSES = BACKGROUND + 1
N_JOINTS = len(JOINT_NAMES)
N_OUTPUTS = N_CLASSES + 4 * N_JOINTS
#: How many weights the confidence of a person has, and that of a joint. `finder.py` lists them.
N_PERSON_WEIGHTS = 36
N_JOINT_WEIGHTS = 4 + N_JOINTS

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
_OWN, _AT_AN_END, _ONE_BONE_AWAY, _FURTHER, _NO_PART = range(5)


def _ends(part: str) -> list[int]:
    side, _, kind = part.partition("_")
    return [
        JOINT_NAMES.index(end if end in JOINT_NAMES else f"{side}_{end}") for end in _ENDS.get(kind, (part,))
    ]


def _part_distances() -> np.ndarray:
    links = coo_array((np.ones(len(BONES)), tuple(np.array(BONES, np.int32).T)), (len(JOINT_NAMES),) * 2)
    bones_between = shortest_path(links, directed=False)
    table = np.full((len(PART_NAMES) + 1, len(JOINT_NAMES)), _NO_PART)
    for part, name in enumerate(PART_NAMES):
        table[part] = np.minimum(_AT_AN_END + bones_between[_ends(name)].min(axis=0), _FURTHER)
    for joint, parts in enumerate(JOINT_PARTS):
        table[list(parts), joint] = _OWN
    return table


#: (classes, J) how far each part is from each joint, from _OWN to _NO_PART.
PART_DISTANCES = _part_distances()
#: (parts, 6) joints whose mean is about the middle of each part.
PART_ENDS = np.array(
    [np.resize(JOINT_NAMES.index(name) if name in JOINT_NAMES else _ends(name), 6) for name in PART_NAMES]
)
#: (classes, J) how much a vote counts. Near parts have the most say in where a joint lies.
_PART_WEIGHTS = np.array([1.0, 0.3, 0.05, 0.003, 0.0], np.float32)[PART_DISTANCES]


def _padded(array: np.ndarray) -> np.ndarray:
    """With columns of zeros, up to a whole number of the kernels' blocks."""
    return np.pad(array, ((0, 0), (0, -array.shape[1] % LAYER_BLOCK)))


def _padded_layer(layer: np.ndarray) -> np.ndarray:
    return _padded(np.vstack([_padded(layer[:-1].T).T, layer[-1]]))


@dataclass(frozen=True, eq=False)
class OffsetVotes:
    """What `fit_votes` learns, and a model's file keeps."""

    trees: Trees  #: on depth alone, in millimetres; their own values are not used
    reach_mm: int
    levels: np.ndarray  #: (leaves, K) uint8 below LEVELS, in the order of the nodes
    steps: np.ndarray  #: (trees,) uint8: what half a level of each tree adds to a code
    layers: tuple[np.ndarray, ...]  #: the decoder's
    context_layer: np.ndarray  #: from the mean of a body's second layer to its context
    person_weights: np.ndarray
    joint_weights: np.ndarray

    @classmethod
    def learn(cls, model: Model, data: Dataset) -> None:
        """Votes take as long again as the model did, so they are fitted only when asked for."""

    def put(self, backend: Backend) -> tuple[CodeTrees, Decoder]:
        nodes = self.trees.nodes.copy()
        nodes["threshold"][nodes["child"] == 0] = np.arange(len(self.levels))
        levels = _padded(2 * self.levels.view(np.int8) - (LEVELS - 1))
        trees = map(backend.put, (nodes, self.trees.roots, levels, self.steps.astype(np.int32)))
        *layers, context_layer = (
            backend.put(_padded_layer(each)) for each in (*self.layers, self.context_layer)
        )
        decoder = Decoder(tuple(layers), context_layer, backend.put(_PART_WEIGHTS))
        return CodeTrees(*trees, self.reach_mm), decoder  # type: ignore[call-arg]

    def describe(self) -> dict[str, Any]:
        return {"trees": len(self.trees), "leaves": len(self.levels), "code_length": self.levels.shape[1]}

    def to_member(self) -> Member:
        arrays = pack_trees(replace(self.trees, values=self.trees.values[:, :0]))
        del arrays["values"]
        arrays |= {f"layer_{i}": layer for i, layer in enumerate(self.layers)}
        arrays |= {
            "levels": self.levels[:, ::2] * np.uint8(LEVELS) + self.levels[:, 1::2],
            "steps": self.steps,
            "context_layer": self.context_layer,
            "person_weights": self.person_weights,
            "joint_weights": self.joint_weights,
        }
        return Member("votes", {"names": list(JOINT_NAMES), "reach_mm": self.reach_mm}, arrays)

    @classmethod
    def from_member(cls, member: Member) -> Self:
        """Raises one of MALFORMED unless the member is one that `to_member` could have given."""
        if member.facts["names"] != list(JOINT_NAMES):
            raise ValueError("its votes are not for the joints that this version finds")
        steps = member.array("steps", np.uint8, (None,))
        pairs = member.array("levels", np.uint8, (None, None))
        no_values = np.zeros((max(2 * len(pairs) - len(steps), 0), 0), np.int16)
        trees = unpack_trees(replace(member, arrays=member.arrays | {"values": no_values}), 0)
        widths = [2 * pairs.shape[1]]
        layers = []
        for i in range(N_LAYERS):
            layers.append(member.array(f"layer_{i}", np.float32, (widths[-1] + 1, None)))
            widths.append(layers[-1].shape[1])
        context_layer = member.array("context_layer", np.float32, (widths[2] + 1, widths[1]))
        person_weights = member.array("person_weights", np.float32, (N_PERSON_WEIGHTS,))
        joint_weights = member.array("joint_weights", np.float32, (N_JOINT_WEIGHTS,))
        if len(trees) != len(steps) or widths[-1] != N_OUTPUTS or not 0 < widths[0] <= MAX_CLASSES:
            raise ValueError("its votes do not match their trees")
        if not all(
            np.isfinite(each).all() for each in (*layers, context_layer, person_weights, joint_weights)
        ):
            raise ValueError("its votes hold a number that is not finite")
        levels = np.stack(np.divmod(pairs, np.uint8(LEVELS)), axis=2).reshape(len(pairs), -1)
        reach_mm = checks.whole_number("reach_mm", member.facts["reach_mm"], 1, FAR)
        return cls(
            trees, reach_mm, levels, steps, tuple(layers), context_layer, person_weights, joint_weights
        )
