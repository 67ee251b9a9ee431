"""Offset votes: trees whose leaves tell each pixel of a body which part it is, and where every joint lies."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from typing_extensions import Self

from gpuforest.backends.base import Backend
from gpuforest.backends.layout import Grid
from gpuforest.body.parts import BACKGROUND, JOINT_NAMES
from gpuforest.body.tracking.decoder import N_LAYERS, N_OUTPUTS, activations, decode, traits
from gpuforest.body.tracking.view import View
from gpuforest.core import checks
from gpuforest.core.arrays import DeviceArray
from gpuforest.core.container import Member
from gpuforest.core.limits import FAR, MAX_CLASSES
from gpuforest.data.dataset import Dataset
from gpuforest.models.model import Model
from gpuforest.training.trees.packing import pack_trees, unpack_trees
from gpuforest.training.trees.tree import Trees

#: A code's entries are stored in four bits, as steps from the middle of this many levels.
LEVELS = 16
_CONTEXT_SAMPLES = 150
#: How many weights the confidence of a person has, and that of a joint. `confidence.py` lists them.
N_PERSON_WEIGHTS = 36
N_JOINT_WEIGHTS = 4 + len(JOINT_NAMES)


@dataclass(frozen=True, eq=False)
class OffsetVotes:
    """What `fit_votes` learns, and a model's file keeps."""

    trees: Trees  #: on depth alone, in millimetres; their own values are not used
    reach_mm: int
    levels: np.ndarray  #: (leaves, K) uint8 below LEVELS, in the order of the nodes
    steps: np.ndarray  #: (trees,) uint8: what half a level of each tree adds to a code
    layers: tuple[np.ndarray, ...]  #: the decoder's
    context_layer: np.ndarray  #: from a body's mean traits to its context
    person_weights: np.ndarray
    joint_weights: np.ndarray

    @classmethod
    def learn(cls, model: Model, data: Dataset) -> None:
        """Votes take as long again as the model did, so they are fitted only when asked for."""

    def codes(self) -> np.ndarray:
        """(nodes, K) int16, which are zero but in the leaves."""
        leaves = np.flatnonzero(self.trees.nodes["child"] == 0)
        steps = self.steps[np.searchsorted(self.trees.roots, leaves, "right") - 1]
        codes = np.zeros((len(self.trees.nodes), self.levels.shape[1]), np.int16)
        codes[leaves] = (2 * self.levels.astype(np.int16) - (LEVELS - 1)) * steps[:, None]
        return codes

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


@dataclass(frozen=True)
class Ballots:
    """What N samples of a view say."""

    places: np.ndarray  #: (N,) flat, in the view
    areas_m2: np.ndarray  #: (N,) that each stands for
    proba: np.ndarray  #: (N, classes) of the body parts, and then the background
    joints_m: np.ndarray  #: (N, J, 3) where each puts the joints of its person
    spreads_m: np.ndarray  #: (N, J) how far out it expects to be, along each axis

    @property
    def person_proba(self) -> np.ndarray:
        return 1 - self.proba[:, BACKGROUND]

    @property
    def weights_m2(self) -> np.ndarray:
        """(N,) the area of a person that each stands for."""
        return self.areas_m2 * self.person_proba

    def __getitem__(self, which: np.ndarray) -> "Ballots":
        return Ballots(*(getattr(self, each.name)[which] for each in fields(self)))


class Voter:
    """Offset votes on a device. The trees are walked and their codes summed there, in whole numbers."""

    def __init__(self, votes: OffsetVotes, backend: Backend) -> None:
        trees = votes.trees
        unused_labels = np.zeros(votes.levels.shape[1], np.uint8)
        self._forest = backend.put_forest(
            trees.nodes, trees.roots, votes.codes(), unused_labels, votes.reach_mm
        )
        self._layers = votes.layers
        self._context_layer = votes.context_layer
        self._backend = backend
        backend.synchronize()

    def sum_codes(self, view: View, taken: np.ndarray) -> np.ndarray:
        """(N, K) int32 for the cells that are `taken` from the view's grid, each of which has a reading."""
        if not taken.any():
            return np.zeros((0, self._forest.n_outputs), np.int32)
        # Probes find no reading outside a frame, so cutting off empty rows changes nothing.
        filled = np.flatnonzero(view.depth_mm.any(axis=1))
        top, bottom = filled[0] // view.stride, filled[-1] // view.stride + 1
        taken = taken[top:bottom]

        def work(frames: DeviceArray, wanted: DeviceArray, cells: DeviceArray) -> tuple[DeviceArray]:
            sums = self._backend.label(self._forest, Grid(frames, view.focal_px, view.stride, wanted), True)
            return (sums.reshape(-1, self._forest.n_outputs).take(cells, axis=0),)

        depth_mm = view.depth_mm[top * view.stride : bottom * view.stride]
        ((sums,),) = self._backend.stream(work, [(depth_mm[None], taken[None], np.flatnonzero(taken))])
        return sums

    def __call__(self, view: View, spacing_m: float, most: int, is_one_body: bool) -> Ballots:
        """The ballots of what `View.sample` takes from a view in which the background has no readings."""
        taken, areas_m2 = view.sample(spacing_m, most)
        places = view.places_of(taken, view.stride)
        codes = self.sum_codes(view, taken).astype(np.float32)
        context = 0.0
        if is_one_body and len(codes):
            mean_traits = traits(self._layers, codes[:: len(codes) // _CONTEXT_SAMPLES + 1]).mean(axis=0)
            context = mean_traits @ self._context_layer[:-1] + self._context_layer[-1]
        proba, offsets_m, spreads_m = decode(activations(self._layers, codes, context)[-1])
        return Ballots(places, areas_m2, proba, offsets_m + view.points_m(places)[:, None], spreads_m)
