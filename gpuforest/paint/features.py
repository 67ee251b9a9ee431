"""What the model may see, given the images that the frames have."""

from collections.abc import Collection

from gpuforest.core.families import FAMILIES, Families, default_families, image_of, in_order


def absence_of(family: str) -> str:
    return f"the frames have no {image_of(family)} image of their own size"


def obstacles(images: Collection[Families]) -> dict[str, str | None]:
    """For each family that some frame allows, any reason why it cannot be used.

    `images` has each set of images that some frame has.
    """
    found: dict[str, str | None] = {}
    for family in FAMILIES:
        has_it = [image_of(family) in each for each in images]
        if any(has_it):
            found[family] = None if all(has_it) else f"some frames have no {image_of(family)}"
    return found


def families_for(images: Collection[Families], wanted: Families) -> Families:
    """Those that are wanted, as far as they can be used; or else all that the frames have."""
    usable = [family for family, obstacle in obstacles(images).items() if not obstacle]
    own = [family for family in usable if family == image_of(family)]
    return in_order({*wanted} & {*usable} or {*own, *default_families(own)})
