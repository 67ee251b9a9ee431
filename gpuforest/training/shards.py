"""Growing a large tree in shards: each is the tree's top, and a share of the subtrees below it.

Shards give checkpoints inside a tree, and let several workers grow one. The top is quick to grow, since
screening looks at few of its samples, so a worker grows it again and is sent no samples.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gpuforest.core.arrays import Array
from gpuforest.core.container import Member
from gpuforest.training.trees.grower import GrowingTree
from gpuforest.training.trees.tree import Trees

_SUBTREES_IN_A_SHARD = 8  # or more, which keeps shards about even


@dataclass(frozen=True, eq=False)
class Shard:
    trees: Trees  # the top, and then the subtrees
    places: Array  # (subtrees,) int32 leaf of the top that each subtree takes the place of

    def to_arrays(self) -> dict[str, Array]:
        return self.trees.to_arrays() | {"places": self.places}

    @classmethod
    def from_member(cls, member: Member) -> "Shard":
        """Raises ValueError for arrays that must not reach a kernel."""
        trees = Trees.from_member(member, None)
        places = member.array("places", np.int32, (len(trees) - 1,))
        if not np.isin(places, np.flatnonzero(trees[:1].nodes["child"] == 0)).all():
            raise ValueError("a subtree has no place")
        return cls(trees, places)


def grow_shard(tree: GrowingTree, number: int, n_shards: int) -> Shard:
    """One of a tree's shards. The tree is grown no further than its top, so it can give the others too."""
    nodes = tree.grow(most_open=_SUBTREES_IN_A_SHARD * n_shards if n_shards > 1 else None).open_nodes()
    own = nodes["number"][:0]
    if n_shards > 1:
        own = np.flatnonzero(_share_out(nodes["n_samples"], n_shards) == number)
    places = (tree.level.n_above + nodes["number"][own]).astype(np.int32)
    if not len(own):
        return Shard(tree.to_host(), places)
    return Shard(Trees.join([tree.to_host(), tree.below(own).grow().to_host().in_order()]), places)


def _share_out(sizes: Array, n_shards: int) -> Array:
    """The shard of each subtree: from the largest down, each goes to the shard with the fewest samples."""
    shards = np.empty(len(sizes), np.intp)
    loads = np.zeros(n_shards, np.int64)
    for subtree in np.argsort(-sizes, kind="stable"):
        shards[subtree] = loads.argmin()
        loads[shards[subtree]] += sizes[subtree]
    return shards


def join_shards(shards: Sequence[Shard]) -> Trees:
    """The tree, just as if it had been grown in one go."""
    if not any(len(shard.places) for shard in shards):
        return shards[0].trees
    joined = Trees.join([shards[0].trees[:1], *(shard.trees[1:] for shard in shards if len(shard.places))])
    joined.nodes[np.concatenate([shard.places for shard in shards])] = joined.nodes[joined.roots[1:]]
    return replace(joined, roots=joined.roots[:1]).in_order()
