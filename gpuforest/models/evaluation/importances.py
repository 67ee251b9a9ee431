"""What a model's trees rely on: how much each plane, at each scale, moves their answers.

This is the mean decrease in impurity, worked out from the trees alone. A node's values are the weighted mean
of its children's, which tells how its samples divided. That is exact for a forest, but for rounding, and
approximate for boosting.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from typing_extensions import Self

from gpuforest.backends.layout import IS_VALUE, OFFSET_BITS, SOURCE_MASK, sources_of
from gpuforest.core.arrays import Array
from gpuforest.core.families import Families, Names, needs_depth
from gpuforest.core.tables import format_table, html_table
from gpuforest.features.candidates import ProbeScales
from gpuforest.training.trees.tree import Trees

_SCALE_SHARES = np.array([0, 1 / 64, 1 / 16, 1 / 4, 1])  # of the longest probe
_SMALLEST_SIDE = 0.001  # of a node's samples
_SMALLEST_NODE = 1e-5  # of a tree's samples; those below it add up to little


class WeightedTrees(NamedTuple):
    trees: Trees
    scales: ProbeScales
    resolution_m: float
    weight: float = 1.0


def split_gains(trees: Trees) -> tuple[Array, Array]:
    """The numbers of the nodes that split, and the variance of the tree's answer that each explains."""
    numbers = []
    gains = []
    level = trees.roots
    shares = np.ones(len(level))
    while len(level):
        is_open = (trees.nodes["child"][level] != 0) & (shares >= _SMALLEST_NODE)
        level = level[is_open]
        shares = shares[is_open]
        left = trees.nodes["child"][level]
        right_values = trees.values[left + 1].astype(np.float64)
        gap = trees.values[left] - right_values
        squared_gap = (gap * gap).sum(axis=1)
        along = ((trees.values[level] - right_values) * gap).sum(axis=1)
        goes_left = np.clip((along + 0.5) / (squared_gap + 1), _SMALLEST_SIDE, 1 - _SMALLEST_SIDE)
        numbers.append(level)
        gains.append(shares * goes_left * (1 - goes_left) * squared_gap)
        level = np.concatenate([left, left + 1])
        shares = np.concatenate([shares * goes_left, shares * (1 - goes_left)])
    return np.concatenate(numbers), np.concatenate(gains)


@dataclass(frozen=True, eq=False)
class Importances:
    """Lengths are in `unit`: metres, or pixels for a model that has no depth."""

    planes: tuple[str, ...]
    unit: str
    reach: float  # the longest probe along either axis
    # For each split:
    plane_numbers: Array
    offsets: Array  # (splits, 2 probes, x and y)
    shares: Array  # they add up to one, unless no tree splits

    @classmethod
    def of(cls, parts: Iterable[WeightedTrees], families: Families, planes: Names) -> Self:
        has_depth = needs_depth(families)
        reach = 0.0
        found = []
        for trees, scales, resolution_m, weight in parts:
            numbers, gains = split_gains(trees)
            nodes = trees.nodes[numbers]
            own_planes = scales.planes
            offsets = np.stack([nodes[name] for name in ("ux", "uy", "vx", "vy")], axis=1).reshape(-1, 2, 2)
            own_numbers = np.zeros(len(nodes), np.intp)
            if len(own_planes) > 1:
                own_numbers = sources_of(nodes) % IS_VALUE
                offsets[:, 0] &= ~SOURCE_MASK
            own_reach = scales.reach * (resolution_m if has_depth else 1)
            reach = max(reach, own_reach)
            plane_numbers = np.array([*map(planes.index, own_planes)])[own_numbers]
            shares = weight * gains / (gains.sum() or 1)
            found.append((plane_numbers, offsets * (own_reach / 2**OFFSET_BITS), shares))
        plane_numbers, offsets, shares = map(np.concatenate, zip(*found, strict=True))
        unit = "m" if has_depth else "px"
        return cls(planes, unit, reach, plane_numbers, offsets, shares / (shares.sum() or 1))

    @property
    def scales(self) -> Array:
        """The longest offset of each column of `table`. The first is 0, for the pixel's own value."""
        return self.reach * _SCALE_SHARES

    @property
    def table(self) -> Array:
        """(planes, scales) shares."""
        table = np.zeros((len(self.planes), len(self.scales)))
        columns = np.searchsorted(self.scales, np.abs(self.offsets).max(axis=(1, 2), initial=0))
        np.add.at(table, (self.plane_numbers, columns), self.shares)
        return table

    def to_dict(self) -> dict[str, Any]:
        shares = dict(zip(self.planes, self.table.round(4).tolist(), strict=True))
        return {f"scales_{self.unit}": self.scales.round(4).tolist(), "planes": shares}

    def rows(self) -> list[list[str]]:
        """Headings, and then a row for each plane, the most important first."""
        table = self.table
        scales = (f"≤ {float(f'{scale:.2g}'):g} {self.unit}" for scale in self.scales[1:])
        rows = [["plane", "all", "own pixel", *scales]]
        for i in np.argsort(-table.sum(axis=1), kind="stable"):
            rows.append([self.planes[i], *(f"{share:.1%}" for share in (table[i].sum(), *table[i]))])
        return rows

    def __str__(self) -> str:
        return f"Importance, by plane and by how far the probes reach:\n{format_table(self.rows())}"

    def _repr_html_(self) -> str:
        return html_table(self.rows())
