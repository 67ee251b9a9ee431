"""What the model sees, and what it may see, given the images that the frames have."""

from collections.abc import Collection
from functools import cache
from importlib.util import find_spec
from typing import NamedTuple

from gpuforest.core.families import FAMILIES, Families, default_families, image_of, in_order, is_pretrained


class Features(NamedTuple):
    """An estimator's settings of these names."""

    features: Families
    backbone: str | None = None

    @property
    def flags(self) -> list[str]:
        return [
            "--features",
            ",".join(self.features),
            *(["--backbone", self.backbone] if self.backbone else []),
        ]


def absence_of(family: str) -> str:
    return f"the frames have no {image_of(family)} image of their own size"


@cache
def _can_run_networks() -> bool:
    return all(map(find_spec, ("torch", "transformers")))


def obstacles(images: Collection[Families]) -> dict[str, str | None]:
    """For each family that some frame allows, any reason why it cannot be used.

    `images` has each set of images that some frame has.
    """
    found: dict[str, str | None] = {}
    for family in FAMILIES:
        has_it = [image_of(family) in each for each in images]
        if not any(has_it):
            continue
        found[family] = None if all(has_it) else f"some frames have no {image_of(family)}"
        if is_pretrained(family) and not _can_run_networks():
            found[family] = 'it needs an extra; run pip install "gpuforest[pretrained]", and start again'
    return found


def features_for(images: Collection[Families], wanted: Families, backbone: str | None) -> Features:
    """Those that are wanted, as far as they can be used; or else all that the frames have of their own."""
    usable = [family for family, obstacle in obstacles(images).items() if not obstacle]
    own = [family for family in usable if family == image_of(family)]
    families = in_order({*wanted} & {*usable} or {*own, *default_families(own)})
    return Features(families, backbone if any(map(is_pretrained, families)) else None)
