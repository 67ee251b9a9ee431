"""The table of the families of features that a model may use, and what each needs a frame to have.

Any other name is that of a plane of the user's own.
"""

import re
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple, TypeAlias

from gpuforest.core.errors import InputError

DEPTH = "depth"
SHAPE = "shape"
COLOUR = "colour"
INFRARED = "infrared"
DINOV2 = "dinov2"
DEPTH_ONLY = (DEPTH,)
DEFAULT_FAMILIES = DEPTH, SHAPE
MAX_OWN_PLANES = 64

Families: TypeAlias = tuple[str, ...]
Names: TypeAlias = tuple[str, ...]  # of planes


class Family(NamedTuple):
    image: str  # that its planes are made from
    extractor: str  # where its `features.extractors.Extractor` is, which is imported when it is first needed
    backbone: str = ""  # the usual network of a pretrained family, whose `extractor` opens a `Network`


FAMILIES = {
    DEPTH: Family(DEPTH, "gpuforest.features.extractors:DEPTH"),
    SHAPE: Family(DEPTH, "gpuforest.features.extractors:SHAPE"),
    COLOUR: Family(COLOUR, "gpuforest.features.extractors:COLOUR"),
    INFRARED: Family(INFRARED, "gpuforest.features.extractors:INFRARED"),
    DINOV2: Family(COLOUR, "gpuforest.features.hub:open_network", "facebook/dinov2-small"),
}

_SPELLINGS = {"color": COLOUR, "rgb": COLOUR, "ir": INFRARED}


def check_families(name: str, value: Any) -> Families:
    """From "depth,shape" or a list of names. The order in which they are given changes nothing."""
    given = value.split(",") if isinstance(value, str) else value
    names = list(given) if isinstance(given, list | tuple | set | frozenset) else []
    if not names or not all(isinstance(each, str) and re.fullmatch(r"\s*[\w-]+\s*", each) for each in names):
        raise InputError(
            f"`{name}` is {value!r}; list some of {', '.join(FAMILIES)}, or your own planes' names"
        )
    families = in_order(_SPELLINGS.get(each.strip(), each.strip()) for each in names)
    if len(set(families) - set(FAMILIES)) > MAX_OWN_PLANES:
        raise InputError(f"`{name}` has more than {MAX_OWN_PLANES} planes of your own")
    return value if isinstance(value, tuple) and value == families else families


def in_order(families: Iterable[str]) -> Families:
    present = set(families)
    return *(each for each in FAMILIES if each in present), *sorted(present - set(FAMILIES))


def default_families(images: Collection[str]) -> Families:
    """For frames that have these images."""
    if DEPTH in images or not images:
        return DEFAULT_FAMILIES
    return (COLOUR,) if COLOUR in images else in_order(images)


def image_of(family: str) -> str:
    return FAMILIES[family].image if family in FAMILIES else family


def is_pretrained(family: str) -> bool:
    return family in FAMILIES and bool(FAMILIES[family].backbone)


def needs_depth(families: Families) -> bool:
    return DEPTH in map(image_of, families)


def channels_of(families: Families) -> tuple[str, ...]:
    """The images that a frame must have besides its depth."""
    return in_order(image for image in map(image_of, families) if image != DEPTH)


def numbered_planes(families: Families) -> Names:
    """The planes of a model, store or checkpoint whose format does not name them. This must never change."""
    grey = (
        "brightness_fine",
        "brightness_medium",
        "brightness_coarse",
        "brightness_local",
        "edges_across",
        "edges_down",
        "texture",
        "lines",
    )
    known = {
        SHAPE: ("normal_x", "normal_y", "relief", "plane_height", "up_height", "up_angle"),
        COLOUR: (*grey, "redness", "blueness"),
        INFRARED: grey,
    }
    planes = [DEPTH]
    for family in families:
        if family != DEPTH:
            planes += [f"{family}/{name}" for name in known[family]] if family in known else [family]
    return tuple(planes)
