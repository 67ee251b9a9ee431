"""Growing a large tree in parts: its top here, and then groups of subtrees one by one or on a cluster.

Parts bound the memory that a deep level takes, give checkpoints inside a tree, and are a cluster's tasks.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from gpuforest.backends.layout import Array
from gpuforest.data.store import digest
from gpuforest.runs.checkpoint import Checkpoint
from gpuforest.trees.grower import Grower, OnProgress, Part, Top
from gpuforest.trees.targets import Targets
from gpuforest.trees.tree import Trees

_SUBTREES_IN_A_PART = 4  # or more, which keeps parts about even
_FEWEST_SAMPLES = 500  # in a part


@dataclass(frozen=True)
class PartGrower(Grower):
    """Gives the very trees that `Grower` gives."""

    part_samples: int
    checkpoint: Checkpoint
    n_parts: Callable[[], int] = lambda: 1  # the fewest that keep a cluster busy
    share_out: Callable[[Iterable[Part]], Iterator[tuple[int, Trees]]] | None = None  # as they finish
    number: int | None = None  # of the tree, in the run

    def for_next_tree(self) -> "PartGrower":
        return replace(self, number=self.checkpoint.next_number())

    def grow(
        self, key: Array, pixels: Array, targets: Targets, on_progress: OnProgress | None = None
    ) -> Trees:
        number = self.checkpoint.next_number() if self.number is None else self.number
        name, tree = self.checkpoint.tree(number, targets.n_outputs)
        if tree is not None:
            return tree
        most = max(min(self.part_samples, -(-len(pixels) // self.n_parts())), _FEWEST_SAMPLES)
        if (
            len(pixels) <= most or self.settings.max_leaf_nodes
        ):  # a limit on leaves is shared by a whole level
            tree = super().grow(key, pixels, targets, on_progress)
        else:
            top = self.descend(Part.whole(key, pixels, targets), leave=most // _SUBTREES_IN_A_PART)
            tree = top.trees if top.rest is None else self._finish(name, top, top.rest, most, on_progress)
        self.checkpoint.save(name, tree)
        return tree

    def _finish(
        self, tree_name: str, top: Top, rest: Part, most: int, on_progress: OnProgress | None
    ) -> Trees:
        sizes = rest.level.n_samples
        count = -(-int(sizes.sum()) // most)
        group = (np.cumsum(sizes) - (sizes + 1) // 2) * count // sizes.sum()
        groups = [group == each for each in np.unique(group)]
        names = [f"{tree_name}.{digest(rest.level.keys[nodes])}" for nodes in groups]
        grown = [
            self.checkpoint.load(name, int(nodes.sum()), rest.targets.n_outputs)
            for name, nodes in zip(names, groups, strict=True)
        ]
        missing = [i for i, trees in enumerate(grown) if trees is None]
        for place, trees in (self.share_out or self._one_by_one)(rest.select(groups[i]) for i in missing):
            grown[missing[place]] = trees
            self.checkpoint.save(names[missing[place]], trees)
            if on_progress:
                on_progress(1 - grown.count(None) / len(grown))
        joined = Trees.join([top.trees, *filter(None, grown)])
        grown.clear()
        joined.nodes[top.places] = joined.nodes[joined.roots[1:]]
        return replace(joined, roots=joined.roots[:1]).in_order()

    def _one_by_one(self, parts: Iterable[Part]) -> Iterator[tuple[int, Trees]]:
        return enumerate(map(lambda part: self.descend(part).trees.in_order(), parts))  # noqa: C417
