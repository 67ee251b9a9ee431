"""The classes that are painted: their names, values and colours."""

import colorsys
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count
from typing import NamedTuple

from gpuforest.core.errors import InputError
from gpuforest.core.limits import NO_LABEL
from gpuforest.data.masks.classes import Declared

_COLOURS = "#3d8bfd #ff9f1c #2ecc71 #ff4d6d #b57bff #22d3ee #f7e733 #ff8fcf #a3734d #a3e635".split()  # noqa: SIM905
_GOLDEN_TURN = 0.618034


class PaintClass(NamedTuple):
    name: str
    value: int  # in the masks
    colour: str


FIRST_CLASSES = PaintClass("background", 1, _COLOURS[0]), PaintClass("object", 2, _COLOURS[1])


def free_colours(taken: Iterable[str | None]) -> Iterator[str]:
    used = set(taken)
    hues = (colorsys.hsv_to_rgb(i * _GOLDEN_TURN % 1, 0.7, 240) for i in count())
    more = ("#" + bytes(map(round, rgb)).hex() for rgb in hues)
    return (colour for colour in chain(_COLOURS, more) if colour not in used)


def as_painted(declared: Sequence[Declared], origin: object) -> tuple[PaintClass, ...]:
    """The classes of a project's `dataset.json`. One that was added there by hand may lack a colour."""
    classes: list[PaintClass] = []
    for entry in declared:
        if entry.value is None or not 0 <= entry.value < NO_LABEL:
            raise InputError(f"{origin} must give the class {entry.name!r} a value from 0 to {NO_LABEL - 1}")
        taken = [each.colour for each in declared] + [each.colour for each in classes]
        colour = entry.colour or next(free_colours(taken))
        classes.append(PaintClass(entry.name, entry.value, colour))
    return tuple(classes)


def new_class(
    others: Sequence[PaintClass],
    name: str | None = None,
    value: int | None = None,
    colour: str | None = None,
    retired: Iterable[int] = (),
) -> PaintClass:
    """A class with what is asked for, as far as no other has that. `retired` values are the last resort."""
    avoided = set(retired)
    free = [each for each in (*range(1, NO_LABEL), 0) if each not in {other.value for other in others}]
    if not free:
        raise InputError(f"there can be at most {NO_LABEL} classes")
    names = {other.name for other in others}
    colours = {other.colour for other in others}
    numbered = (f"class {number}" for number in count(len(others) + 1))
    return PaintClass(
        name if name and name not in names else next(each for each in numbered if each not in names),
        value if value is not None and value in free else min(free, key=lambda each: each in avoided),
        colour if colour and colour not in colours else next(free_colours(colours)),
    )


def changed_class(
    old: PaintClass, others: Sequence[PaintClass], name: str | None, colour: str | None
) -> PaintClass:
    """Raises InputError for a name or colour that a dataset cannot have."""
    name = old.name if name is None else unicodedata.normalize("NFC", name).strip()
    colour = old.colour if colour is None else colour.lower()
    if not name or any(unicodedata.category(letter) in ("Cc", "Cs") for letter in name):
        raise InputError("a class needs a name, on one line")
    for other in others:
        if other.name == name:
            raise InputError(f"there is already a class named “{name}”")
        if other.colour == colour:
            raise InputError(f"“{other.name}” already has that colour")
    return PaintClass(name, old.value, colour)
