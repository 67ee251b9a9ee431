"""Offset votes: trees whose leaves tell each pixel of a body which part it is, and where every joint lies.

A leaf that held every part's score and every joint's offset would take several hundred bytes. It holds a
short code instead, and a small MLP, the decoder, turns the sum of a pixel's codes into its votes.
"""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from typing_extensions import Self

from gpuforest.backends import bodies, unet
from gpuforest.backends.base import Backend
from gpuforest.backends.bodies import LAYER_BLOCK, CodeTrees, Decoder, Sampling, Votes
from gpuforest.body.parts import BACKGROUND, BONES, JOINT_NAMES, JOINT_PARTS, PART_NAMES
from gpuforest.core import checks
from gpuforest.core.arrays import DeviceArray
from gpuforest.core.camera import Camera
from gpuforest.core.container import Member
from gpuforest.core.limits import FAR, MAX_CLASSES
from gpuforest.data.dataset import Dataset
from gpuforest.models.loading import load
from gpuforest.models.model import Model
from gpuforest.training.trees.packing import pack_trees, unpack_trees
from gpuforest.training.trees.tree import Trees

#: `scripts/build_people_model.py` makes it.
PACKAGED_FILE = Path(__file__).with_name("people.gpuforest")
#: Frames are reduced to about this focal length, at which a pixel is a centimetre wide at three metres.
FOCAL_PX = 285.0
_SPACING_M = 0.03  # between samples, unless there would be too many
#: A code's entries are stored in four bits, as steps from the middle of this many levels.
LEVELS = 16
N_LAYERS = 3
N_CLASSES = BACKGROUND + 1
N_JOINTS = len(JOINT_NAMES)
N_OUTPUTS = N_CLASSES + 4 * N_JOINTS
#: How many weights the confidence of a person has, and that of a joint.
N_PERSON_WEIGHTS = 39
N_JOINT_WEIGHTS = 4 + N_JOINTS
_MODEL_2_PERSON_WEIGHTS = 36  # it gave the last features no weight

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
    bones_between = np.where(np.eye(N_JOINTS), 0, N_JOINTS)
    for a, b in BONES:
        bones_between[a, b] = bones_between[b, a] = 1
    for via in range(N_JOINTS):  # Floyd and Warshall's shortest paths
        bones_between = np.minimum(bones_between, bones_between[:, [via]] + bones_between[via])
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
#: (classes, J) whether each is one of the parts that locate a joint.
IS_OWN_PART = PART_DISTANCES == _OWN
#: (classes, J) how much a vote counts. Near parts have the most say in where a joint lies.
_PART_WEIGHTS = np.array([1.0, 0.2, 0.02, 0.001, 0.0], np.float32)[PART_DISTANCES]


def logistic(log_odds: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(log_odds / 2)) / 2


def joint_features(joints: np.ndarray) -> np.ndarray:
    """(people, J, N_JOINT_WEIGHTS): four measures of each joint, and then which joint it is."""
    agreements = joints[..., bodies.AGREEMENT]
    features = np.empty((*agreements.shape, N_JOINT_WEIGHTS))
    features[..., 0] = np.log(joints[..., bodies.SUPPORT] + 1e-6)
    features[..., 1] = agreements
    features[..., 2] = np.log(joints[..., bodies.SPREAD])
    features[..., 3] = agreements.mean(axis=1, keepdims=True)
    features[..., 4:] = np.eye(N_JOINTS)
    return features


def reducing_step(camera: Camera, focal_px: float = FOCAL_PX) -> int:
    """Every so-manyth row and column of a camera's frames comes nearest to this focal length."""
    return max(round(camera.fx / focal_px), 1)


def sample_stride(camera: Camera) -> int:
    """Samples lie on every so-manyth row and column."""
    return reducing_step(camera, FOCAL_PX / 2)


def sampling(camera: Camera, most: int) -> Sampling:
    stride = sample_stride(camera)
    return Sampling(stride, (stride / camera.fx / 1000) ** 2, _SPACING_M, most)


def _padded(array: np.ndarray) -> np.ndarray:
    """With columns of zeros, up to a whole number of the kernels' blocks."""
    return np.pad(array, ((0, 0), (0, -array.shape[1] % LAYER_BLOCK)))


def _padded_layer(layer: np.ndarray) -> np.ndarray:
    return _padded(np.vstack([_padded(layer[:-1].T).T, layer[-1]], dtype=np.float32))


def _read_layers(member: Member, dtype: type, code_length: int) -> tuple[np.ndarray, ...]:
    """A decoder's."""
    layers: list[np.ndarray] = []
    for i in range(N_LAYERS):
        n_inputs = layers[-1].shape[1] if layers else code_length
        n_outputs = N_OUTPUTS if i == N_LAYERS - 1 else None
        layers.append(member.array(f"layer_{i}", dtype, (n_inputs + 1, n_outputs)))
    return tuple(layers)


def _check_finite(member: Member) -> None:
    if not all(np.isfinite(each).all() for each in member.arrays.values()):
        raise ValueError("its votes hold a number that is not finite")


@dataclass(frozen=True, eq=False)
class UNet:
    """It gives the pixels of one person their codes, in place of the trees. Its layers are float16."""

    convolutions: tuple[np.ndarray, ...]
    layers: tuple[np.ndarray, ...]  #: of its own decoder

    def to_member(self) -> Member:
        arrays = {f"convolution_{i}": layer for i, layer in enumerate(self.convolutions)}
        return Member("unet", {}, arrays | {f"layer_{i}": layer for i, layer in enumerate(self.layers)})

    @classmethod
    def from_member(cls, member: Member) -> Self:
        widths = [unet.N_CHANNELS]
        convolutions = []
        for i, how in enumerate(unet.CONVOLUTIONS):
            shape = 9 * widths[how.source] + 1, widths[how.added] if how.added else None
            convolutions.append(member.array(f"convolution_{i}", np.float16, shape))
            widths.append(convolutions[-1].shape[1])
        if not all(width and width % LAYER_BLOCK == 0 for width in widths[1:]):
            raise ValueError(f"its U-Net has a width that is not a multiple of {LAYER_BLOCK}")
        _check_finite(member)
        return cls(tuple(convolutions), _read_layers(member, np.float16, unet.code_length(convolutions)))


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
    unet: UNet | None = None

    @classmethod
    def learn(cls, model: Model, data: Dataset) -> None:
        """Votes take as long again as the model did, so they are fitted only when asked for."""

    def joint_confidence(self, features: np.ndarray) -> np.ndarray:
        """The chance that each joint is within 10 cm, from its `joint_features`."""
        return logistic(features @ self.joint_weights)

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
        facts = {"names": list(JOINT_NAMES), "reach_mm": self.reach_mm}
        return Member("votes", facts, arrays, (self.unet.to_member(),) if self.unet else ())

    @classmethod
    def from_member(cls, member: Member) -> Self:
        """Raises one of MALFORMED unless the member is one that `to_member` could have given."""
        if member.facts["names"] != list(JOINT_NAMES):
            raise ValueError("its votes are not for the joints that this version finds")
        steps = member.array("steps", np.uint8, (None,))
        pairs = member.array("levels", np.uint8, (None, None))
        no_values = np.zeros((max(2 * len(pairs) - len(steps), 0), 0), np.int16)
        trees = unpack_trees(replace(member, arrays=member.arrays | {"values": no_values}), 0)
        code_length = 2 * pairs.shape[1]
        first, second, _ = layers = _read_layers(member, np.float32, code_length)
        context_layer = member.array("context_layer", np.float32, (second.shape[1] + 1, first.shape[1]))
        person_weights = member.array("person_weights", np.float32, (None,))
        if len(person_weights) not in (_MODEL_2_PERSON_WEIGHTS, N_PERSON_WEIGHTS):
            raise ValueError("its votes judge people by features that this version does not have")
        person_weights = np.pad(person_weights, (0, N_PERSON_WEIGHTS - len(person_weights)))
        joint_weights = member.array("joint_weights", np.float32, (N_JOINT_WEIGHTS,))
        if len(trees) != len(steps) or not 0 < code_length <= MAX_CLASSES:
            raise ValueError("its votes do not match their trees")
        _check_finite(member)
        levels = np.stack(np.divmod(pairs, np.uint8(LEVELS)), axis=2).reshape(len(pairs), -1)
        reach_mm = checks.whole_number("reach_mm", member.facts["reach_mm"], 1, FAR)
        network = UNet.from_member(*member.members) if member.members else None
        weights = person_weights, joint_weights
        return cls(trees, reach_mm, levels, steps, layers, context_layer, *weights, network)


def packaged_model(device: str | Backend = "auto", threads: int | None = None) -> Model:
    """Its classes are "background" and "person", and it has offset votes."""
    return load(PACKAGED_FILE, device, threads, kind=Model)


@cache
def _packaged_votes() -> Any:
    return packaged_model("numpy").additions["votes"]


def votes_of(model: Model) -> OffsetVotes:
    """The model's own votes, or else the packaged model's."""
    votes = model.additions.get("votes") or _packaged_votes()
    assert isinstance(votes, OffsetVotes)
    return votes


class Voter:
    """Offset votes on a device."""

    def __init__(self, votes: OffsetVotes, backend: Backend) -> None:
        nodes = votes.trees.nodes.copy()
        nodes["threshold"][nodes["child"] == 0] = np.arange(len(votes.levels))
        levels = _padded(2 * votes.levels.view(np.int8) - (LEVELS - 1))
        trees = map(backend.put, (nodes, votes.trees.roots, levels, votes.steps.astype(np.int32)))
        *layers, context_layer = (
            backend.put(_padded_layer(each)) for each in (*votes.layers, votes.context_layer)
        )
        self._decoder = Decoder(tuple(layers), context_layer, backend.put(_PART_WEIGHTS))
        self._trees = CodeTrees(*trees, votes.reach_mm)  # type: ignore[call-arg]
        self._backend = backend
        self._unet = None
        if votes.unet:
            convolutions = (backend.put(each.astype(np.float32)) for each in votes.unet.convolutions)
            self._unet = backend.bodies.unet(tuple(convolutions))
            own_layers = tuple(backend.put(_padded_layer(each)) for each in votes.unet.layers)
            self._unet_decoder = replace(self._decoder, layers=own_layers)
        backend.synchronize()

    @staticmethod
    def rays_of(camera: Camera) -> np.ndarray:
        """As `cast_votes` takes them, for a camera with no distortion."""
        return np.concatenate(
            camera.rays(np.arange(camera.width), np.arange(camera.height)), dtype=np.float32
        )

    def __call__(
        self,
        camera: Camera,
        rays: DeviceArray,
        depth_mm: DeviceArray,
        zones: DeviceArray,
        n_zones: int,
        most: int,
        *,
        are_people: bool,
    ) -> Votes:
        """The votes of up to about `most` samples of each zone.

        Zones that are each one person are also seen as wholes: by the U-Net, or else through a context.
        """
        ops = self._backend.bodies
        samples = ops.sample_zones(depth_mm, zones, n_zones, sampling(camera, most))
        if are_people and self._unet:
            codes = self._unet(ops.crop_zones(depth_mm, zones, rays, camera.fx, samples), samples.counts)
            outputs = ops.run_mlp(self._unet_decoder, codes, samples.counts, with_context=False)
        else:
            codes = ops.sum_codes(self._trees, depth_mm, zones, camera.fx, samples)
            outputs = ops.run_mlp(self._decoder, codes, samples.counts, are_people)
        return ops.cast_votes(self._decoder, outputs, samples, depth_mm, rays)
