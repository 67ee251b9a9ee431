"""What a model has learnt of a family of feature maps: how their channels become a few planes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias
from weakref import WeakKeyDictionary

import numpy as np

from gpuforest.backends.base import Backend
from gpuforest.backends.coarse import Projection
from gpuforest.backends.layout import Grid
from gpuforest.core.arrays import DeviceArray
from gpuforest.core.container import Member
from gpuforest.core.errors import InputError
from gpuforest.core.families import FAMILIES, Families, Names, is_pretrained
from gpuforest.data.store.frames import digest
from gpuforest.features.backbones import Backbone

_PLACED: WeakKeyDictionary["Reduction", dict[Backend, Projection]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Reduction:
    """An `Extractor` that was learnt. Its planes are named by number."""

    family: str
    projection: Projection
    backbone: Backbone | None = None  # None if the maps are the user's own

    @property
    def n_channels(self) -> int:
        return len(self.projection.centres)

    @property
    def has_seen_labels(self) -> bool:
        """Whether it may hold a linear classifier, which then knows its training frames too well."""
        return self.n_channels > 1

    @property
    def names(self) -> Names:
        return tuple(map(str, range(self.projection.weights.shape[1])))

    @property
    def retired(self) -> Names:
        return ()

    def _projection_on(self, backend: Backend) -> Projection:
        placed = _PLACED.setdefault(self, {})
        if backend not in placed:
            projection = Projection(*map(backend.put, self.projection))
            backend.synchronize()  # so that any thread's stream may read it
            placed[backend] = projection
        return placed[backend]

    def quantise(self, backend: Backend, maps: DeviceArray) -> DeviceArray:
        """(N, planes, rows, columns) uint16, from (N, rows, columns, channels)."""
        if maps.shape[3] != self.n_channels:
            raise InputError(
                f"the {self.family} maps have shape {maps.shape[1:]}, but this model's have "
                f"{self.n_channels} channels; give each as (rows, columns, {self.n_channels})"
            )
        return backend.images.project_maps(maps, self._projection_on(backend))

    def fill(
        self, backend: Backend, grid: Grid, image: DeviceArray, slots: Mapping[str, int], planes: DeviceArray
    ) -> None:
        if not len(image):
            return
        if self.backbone and self.backbone not in grid.made_planes:
            grid.made_planes[self.backbone] = self.backbone.maps(backend, image)
        maps = grid.made_planes[self.backbone] if self.backbone else image
        backend.images.enlarge_maps(self.quantise(backend, maps), grid.depth, slots["0"], planes)

    def to_member(self) -> Member:
        backbone = self.backbone and self.backbone.to_facts()
        return Member("reduction", {"family": self.family, "backbone": backbone}, self.projection._asdict())

    @classmethod
    def from_member(cls, member: Member, families: Families) -> "Reduction":
        family = member.facts["family"]
        weights = member.array("weights", np.int16, (None, None))
        centres = member.array("centres", np.float64, weights.shape[:1])
        scales = member.array("scales", np.float64, weights.shape[:1])
        has_maps = family in families and (is_pretrained(family) or family not in FAMILIES)
        if not (has_maps and weights.size and np.isfinite([centres, scales]).all()):
            raise ValueError("its reduction of feature maps is malformed")
        backbone = Backbone.from_facts(family, member.facts["backbone"]) if is_pretrained(family) else None
        return cls(family, Projection(centres, scales, weights), backbone)


Reductions: TypeAlias = tuple[Reduction, ...]  # in the order of their families


def digests_of(reductions: Reductions) -> dict[str, str]:
    """Keyed by the names that messages use."""
    return {f"the {each.family} maps": digest(*each.projection) for each in reductions}
