"""Trees in few bytes, for the model file: no children, no features in leaves, and only the likely classes.

Packing loses nothing. Trees that it cannot shorten keep their plain arrays, which a reader takes too.
"""

from dataclasses import replace

import numpy as np

from gpuforest.backends.layout import NODE
from gpuforest.core.arrays import Array, DeviceArray
from gpuforest.core.container import Member
from gpuforest.core.limits import MAX_CLASSES
from gpuforest.training.trees.tree import Trees

_STEP_BITS = 7  # a rounded probability is the middle of one of 256 steps
_MIDDLE = 1 << _STEP_BITS - 1
_UNLIKELY_BITS = 5  # a class is unlikely if the likeliest has 2 ** this times its probability
_UNLIKELY = 32  # the value that it then gets, a thousandth
_SPLIT_FIELDS = 5  # the four offsets, and the threshold's low half


def round_probabilities(values: DeviceArray) -> DeviceArray:
    """(nodes, classes) int16 probabilities, rounded so that a node is stored in a few bytes."""
    is_likely = values > values.max(axis=1, keepdims=True) >> _UNLIKELY_BITS
    above_unlikely = (values & np.int16(-1 << _STEP_BITS)) + np.int16(_MIDDLE - _UNLIKELY)
    return above_unlikely * is_likely + np.int16(_UNLIKELY)  # `where` would mispredict a branch for each


def _children(is_split: Array, roots: Array) -> Array:
    """The left child of each node that splits, in trees that are stored breadth first."""
    splits = np.flatnonzero(is_split)
    return np.asarray(2 * np.arange(len(splits)) + np.searchsorted(roots, splits, "right"))


def pack_trees(trees: Trees) -> dict[str, Array]:
    arrays = trees.to_arrays()
    is_split = trees.nodes["child"] != 0
    if np.array_equal(trees.nodes["child"][is_split], _children(is_split, trees.roots)):
        fields = arrays.pop("nodes").view(np.int16)
        arrays |= {"is_split": np.packbits(is_split), "splits": fields[is_split, :_SPLIT_FIELDS]}
    values = trees.values
    is_likely = values != _UNLIKELY
    places = np.flatnonzero(is_likely)
    likely = values.take(places)
    if values.shape[1] > 2 and (likely & (1 << 15) - (1 << _STEP_BITS) | _MIDDLE == likely).all():
        del arrays["values"]
        node, column = np.divmod(places, values.shape[1])
        counts = np.bincount(node, minlength=len(values))
        sparse = {"n_likely": counts, "likely_classes": column, "likely_steps": likely >> _STEP_BITS}
        arrays |= {name: array.astype(np.uint8) for name, array in sparse.items()}
    return arrays


def unpack_trees(member: Member, n_outputs: int) -> Trees:
    """Raises one of MALFORMED for arrays that must not reach a kernel."""
    arrays = dict(member.arrays)
    if "values" not in arrays:
        arrays["values"] = _unpack_values(member, min(n_outputs, MAX_CLASSES))
    if "nodes" not in arrays:
        arrays["nodes"] = _unpack_nodes(member, len(arrays["values"])).view(np.int32).reshape(-1, 4)
    return Trees.from_member(replace(member, arrays=arrays), n_outputs)


def _unpack_values(member: Member, n_outputs: int) -> Array:
    counts = member.array("n_likely", np.uint8, (None,))
    size = (int(counts.sum()),)
    values = np.full((len(counts), n_outputs), _UNLIKELY, np.int16)
    steps = member.array("likely_steps", np.uint8, size).astype(np.int16)
    node = np.repeat(np.arange(len(counts)), counts)
    values[node, member.array("likely_classes", np.uint8, size)] = steps << _STEP_BITS | _MIDDLE
    return values


def _unpack_nodes(member: Member, n_nodes: int) -> Array:
    bits = member.array("is_split", np.uint8, (-(-n_nodes // 8),))
    is_split = np.unpackbits(bits, count=n_nodes).view(bool)
    splits = member.array("splits", np.int16, (int(is_split.sum()), _SPLIT_FIELDS))
    words = np.zeros((n_nodes, 4), np.int32)
    words[is_split, :2] = splits[:, :4].copy().view(np.int32)
    words[is_split, 2] = splits[:, 4]
    words[is_split, 3] = _children(is_split, member.array("roots", np.int32, (None,)))
    return words.view(NODE).reshape(-1)
