"""Growing a large tree in parts: each is the tree's top, and a share of the subtrees below it.

Parts give checkpoints inside a tree, and let several workers grow one. The top is quick to grow, since
screening looks at few of its samples, so a worker grows it again and is sent no samples.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gpuforest.backends.layout import Array
from gpuforest.modelfile import Member
from gpuforest.trees.grower import GrowingTree
from gpuforest.trees.tree import Trees

_SUBTREES_IN_A_PART = 8  # or more, which keeps parts about even


@dataclass(frozen=True, eq=False)
class Part:
    trees: Trees  # the top, and then the subtrees
    places: Array  # (subtrees,) int32 leaf of the top that each subtree takes the place of

    def to_arrays(self) -> dict[str, Array]:
        return self.trees.to_arrays() | {"places": self.places}

    @classmethod
    def from_member(cls, member: Member) -> "Part":
        """Raises ValueError for arrays that must not reach a kernel."""
        trees = Trees.from_member(member, None)
        places = member.array("places", np.int32, (len(trees) - 1,))
        if not np.isin(places, np.flatnonzero(trees[:1].nodes["child"] == 0)).all():
            raise ValueError("a subtree has no place")
        return cls(trees, places)


def grow_part(tree: GrowingTree, number: int, n_parts: int) -> Part:
    """One of a tree's parts. The tree is grown no further than its top, so it can give the others too."""
    nodes = tree.grow(most_open=_SUBTREES_IN_A_PART * n_parts if n_parts > 1 else None).open_nodes()
    own = (
        np.flatnonzero(_share_out(nodes["n_samples"], n_parts) == number)
        if n_parts > 1
        else nodes["number"][:0]
    )
    places = (tree.level.n_above + nodes["number"][own]).astype(np.int32)
    if not len(own):
        return Part(tree.to_host(), places)
    return Part(Trees.join([tree.to_host(), tree.below(own).grow().to_host().in_order()]), places)


def _share_out(sizes: Array, n_parts: int) -> Array:
    """The part of each subtree: from the largest down, each goes to the part with the fewest samples."""
    parts = np.empty(len(sizes), np.intp)
    loads = np.zeros(n_parts, np.int64)
    for subtree in np.argsort(-sizes, kind="stable"):
        parts[subtree] = loads.argmin()
        loads[parts[subtree]] += sizes[subtree]
    return parts


def join_parts(parts: Sequence[Part]) -> Trees:
    """The tree, just as if it had been grown in one go."""
    if not any(len(part.places) for part in parts):
        return parts[0].trees
    joined = Trees.join([parts[0].trees[:1], *(part.trees[1:] for part in parts if len(part.places))])
    joined.nodes[np.concatenate([part.places for part in parts])] = joined.nodes[joined.roots[1:]]
    return replace(joined, roots=joined.roots[:1]).in_order()
