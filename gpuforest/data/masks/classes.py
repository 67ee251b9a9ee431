"""The classes of a dataset: what masks hold for each, and the value and colour that labels get."""

import colorsys
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from PIL import ImageColor

from gpuforest.core.arrays import Array
from gpuforest.core.errors import InputError, InputWarning
from gpuforest.core.limits import MAX_CLASSES, NO_LABEL
from gpuforest.data.masks.stored import UNLABELLED, Code

_FIRST_COLOURS = "#4e79a7 #f28e2b #59a14f #e15759 #b07aa1 #76b7b2 #edc948 #ff9da7 #9c755f #bab0ac".split()  # noqa: SIM905
DARKEST_SHADE = 32  # a mask value from here up may have been chosen for how it looks, and not as a number


@dataclass(frozen=True)
class PixelClass:
    name: str
    value: int  # in the labels that a model gives: 0 to 254
    colour: str
    code: Code  # in the masks that it learnt from


@dataclass(frozen=True)
class Declared:
    """A class as a dataset's description gives it."""

    name: str
    value: int | None = None
    colour: str | None = None


def parse_colour(text: str) -> str:
    """The form "#rrggbb", from that, "R,G,B" or a colour's name."""
    is_triple = re.fullmatch(r"\s*\d+\s*,\s*\d+\s*,\s*\d+\s*", text)
    rgb = ImageColor.getrgb(f"rgb({text.strip()})" if is_triple else text.strip())[:3]
    if max(rgb) > 255:
        raise ValueError(f"the colour {text} has a number above 255")
    return "#" + bytes(rgb).hex()


def whole_number_in(text: object) -> int | None:
    """The number that "3", "3.0" or "3.0e+00" spells, or None."""
    if not re.fullmatch(r"\s*-?\d{1,15}(\.\d*([eE][-+]?\d{1,2})?)?\s*", str(text)):
        return None
    number = float(str(text))
    return int(number) if number.is_integer() else None


def is_background(name: str) -> bool:
    return name.strip("_").lower() == "background"


def _default_colour(i: int) -> str:
    if i < len(_FIRST_COLOURS):
        return _FIRST_COLOURS[i]
    rgb = colorsys.hsv_to_rgb(i * 0.618034 % 1, 0.45 + 0.25 * (i % 3), 0.95 - 0.25 * (i % 2))
    return "#" + bytes(round(255 * channel) for channel in rgb).hex()


def _codes_of(entry: Declared | PixelClass) -> set[Code]:
    own = entry.code if isinstance(entry, PixelClass) else None
    return {code for code in (entry.value, entry.colour, own) if code is not None}


def _tell_apart(colours: Sequence[str | None]) -> bool:
    """Whether the colours all look different. Some tools fill a palette with black, or a dark grey ramp."""
    coarse = [tuple(channel // 8 for channel in ImageColor.getrgb(colour)) for colour in colours if colour]
    return len(set(coarse)) == len(coarse)


def _are_even_shades(codes: set[Code]) -> bool:
    """Such as 0 and 255, or 0, 128 and 255: classes that were stretched from black to white to be seen."""
    values = sorted(code for code in codes if isinstance(code, int))
    if len(values) < len(codes) or values[:1] != [0] or values[-1] != NO_LABEL:
        return False
    shades = np.linspace(0, NO_LABEL, len(values))
    return bool(shades[1] >= DARKEST_SHADE // 2 and np.abs(shades - values).max() < 2)


def as_values(codes: Iterable[Code]) -> dict[Code, Code] | None:
    """The value that each code stands for if every colour among them is a grey, and otherwise None."""
    values: dict[Code, Code] = {}
    for code in codes:
        if isinstance(code, str) and not re.fullmatch(r"#(..)\1\1", code):
            return None
        values[code] = int(code[1:3], 16) if isinstance(code, str) else code
    return values


def _in_one_form(
    found: Mapping[Code, str], palette: Mapping[Code, str], ignored: set[Code]
) -> dict[Code, str]:
    """The codes of masks whose PNG colour types differ. Grey saved as RGB is values, and 0 can be black."""
    values = as_values(found)
    if values is None:
        is_black = palette.get(0, "#000000") == "#000000"
        return {"#000000" if code == 0 and is_black else code: found[code] for code in found}
    if palette and any(isinstance(code, str) and value for code, value in values.items()):
        return dict(found)
    ignored.update(value for code, value in values.items() if code in ignored)
    return {value: found[code] for code, value in values.items()}


def _covers(declared: Sequence[Declared], found: Mapping[Code, str], ignored: set[Code], source: str) -> bool:
    """Whether a tool's list names all that the masks hold. If not, it may be numbered from 1, say."""
    known = {UNLABELLED, NO_LABEL, *ignored, *(code for entry in declared for code in _codes_of(entry))}
    values = as_values(found) or {}
    unnamed = [code for code in found if code not in known and values.get(code) not in known]
    if (
        not unnamed
        and {*found} - {UNLABELLED} == {0, NO_LABEL}
        and all(e.value != NO_LABEL for e in declared)
    ):
        unnamed = [NO_LABEL] * (NO_LABEL not in ignored)
    if unnamed:
        warnings.warn(
            f"{source} does not name {unnamed[0]}, which {found[unnamed[0]]} holds, so its names are not "
            "used; a plain list is numbered from 0, and must have a line for any background",
            InputWarning,
            stacklevel=2,
        )
    return not unnamed


def _warn_of_two_numberings(found: Mapping[Code, str], palette: Mapping[Code, str]) -> None:
    """Warn if the masks seem to mix a model's renumbered labels with the original values.

    A label file has a PNG comment that maps its values back to the masks', and an editor may drop it.
    """
    values = {code for code in found if isinstance(code, int)} - {UNLABELLED}
    moved = [value for value in values if not 0 <= value <= NO_LABEL]
    if values == {0, 1, NO_LABEL} and found[1] != found[NO_LABEL]:
        moved = [NO_LABEL]
    labelled = [value for value, colour in palette.items() if value and colour in _FIRST_COLOURS]
    if moved and labelled:
        warnings.warn(
            f"{found[labelled[0]]} looks like a label file, and holds {labelled[0]} where {found[moved[0]]} "
            f"holds {moved[0]}; if those are one class, save all masks with the same values",
            InputWarning,
            stacklevel=2,
        )


def ignored_codes(ignore: Iterable[int | str], named: Iterable[Declared | PixelClass]) -> set[Code]:
    """What masks may hold for each value, class name or colour in `ignore`."""
    codes: set[Code] = set()
    named = list(named)
    for item in ignore:
        text = str(item).strip()
        matches = [entry for entry in named if entry.name == text]
        if (value := whole_number_in(text)) is not None:
            codes.add(value)
            codes.update(e.colour for e in named if isinstance(e, Declared) and e.value == value and e.colour)
        elif matches:
            codes |= _codes_of(matches[0])
        else:
            try:
                colour = parse_colour(text)
            except ValueError:
                raise InputError(
                    f"cannot ignore {item!r}: give a mask value, a class name, or a colour such as 255,0,0"
                ) from None
            codes.add(colour)
            codes.update(*(_codes_of(e) for e in named if isinstance(e, Declared) and e.colour == colour))
    return codes


@dataclass(frozen=True)
class Classes:
    members: tuple[PixelClass, ...]
    ignored: tuple[Code, ...] = ()
    mirror_pairs: tuple[tuple[str, str], ...] = ()  # names that swap when a frame is mirrored

    @classmethod
    def discover(
        cls,
        found: Mapping[Code, str],
        declared: Sequence[Declared],
        ignore: Iterable[int | str],
        palette: Mapping[Code, str],
        mirror_pairs: tuple[tuple[str, str], ...] = (),
        names_from: str | None = None,
    ) -> "Classes":
        """The classes that are declared, or else one for each code in the masks, less the ignored ones.

        `found` maps each code to a file that holds it, for messages. `palette` maps codes to "#rrggbb".
        Classes that come from a tool's file, `names_from`, give way if they do not fit the masks.
        """
        ignored = ignored_codes(ignore, declared) | {UNLABELLED}
        if names_from and not _covers(declared, found, ignored, names_from):
            declared = ()
        if not declared:
            found = _in_one_form(found, palette, ignored)
            ignored |= {value for value, colour in palette.items() if colour in ignored}
        specks = {code for code in ignored if isinstance(code, int) and DARKEST_SHADE <= code < NO_LABEL}
        is_white_a_class = not declared and _are_even_shades(set(found) - specks - {UNLABELLED})
        if not is_white_a_class and all(entry.value != NO_LABEL for entry in declared):
            ignored.add(NO_LABEL)
        if not declared:
            values = sorted(code for code in found if isinstance(code, int) and code not in ignored)
            colours = sorted(code for code in found if isinstance(code, str) and code not in ignored)
            if values and colours:
                raise InputError(
                    f"{found[colours[0]]} is a colour mask but {found[values[0]]} holds values; save all "
                    "masks the same way, or give each class's value and colour in dataset.json"
                )
            _warn_of_two_numberings(found, palette)
            if not _tell_apart([palette.get(value) for value in values]):
                palette = {}
            declared = [Declared(str(value), value, palette.get(value)) for value in values]
            declared += [Declared(colour, None, colour) for colour in colours]
        kept = [entry for entry in declared if not _codes_of(entry) & ignored]
        ignored.update(*(_codes_of(entry) for entry in declared if entry not in kept))
        if len(kept) > MAX_CLASSES:
            raise InputError(
                f"the masks hold {len(kept):,} classes, and the limit is {MAX_CLASSES}; merge some"
            )
        # Renumbering takes an ignored value only as a last resort.
        spare = iter(
            sorted(set(range(NO_LABEL)) - {entry.value for entry in kept}, key=lambda v: (v in ignored, v))
        )
        members = tuple(
            PixelClass(
                entry.name,
                entry.value if entry.value is not None and 0 <= entry.value < NO_LABEL else next(spare),
                entry.colour or _default_colour(i),
                entry.value if entry.value is not None else str(entry.colour),
            )
            for i, entry in enumerate(kept)
        )
        return cls(members, tuple(sorted(ignored, key=str)), mirror_pairs)

    def __len__(self) -> int:
        return len(self.members)

    def __iter__(self) -> Iterator[PixelClass]:
        return iter(self.members)

    def __getitem__(self, i: int) -> PixelClass:
        return self.members[i]

    @property
    def names(self) -> list[str]:
        return [member.name for member in self]

    @property
    def values(self) -> Array:
        return np.array([member.value for member in self], np.uint8)

    @property
    def palette(self) -> Array:
        """(256, 3) uint8 colour of each label value; unused values are black."""
        palette = np.zeros((256, 3), np.uint8)
        palette[self.values] = [ImageColor.getrgb(member.colour) for member in self]
        return palette

    @cached_property
    def _number_of_code(self) -> dict[Code, int]:
        table: dict[Code, int] = {member.colour: i for i, member in enumerate(self)}
        table |= {member.value: i for i, member in enumerate(self)}
        table |= dict.fromkeys((NO_LABEL, *self.ignored), NO_LABEL)
        return table | {member.code: i for i, member in enumerate(self)}

    def lookup(
        self,
        codes: Sequence[Code],
        source: object,
        also_ignored: Iterable[Code] = (),
        other: int | None = None,
    ) -> Array:
        """Each code's class number, or NO_LABEL. A model's own labels and colours are accepted too.

        A code of no class is refused, unless there is an `other` number for it.
        """
        table = self._number_of_code | dict.fromkeys(also_ignored, NO_LABEL)
        if any(code not in table for code in codes) and all(isinstance(each.code, int) for each in self):
            values = as_values(codes) or {}
            codes = [code if table.get(code) == NO_LABEL else values.get(code, code) for code in codes]
        for code in codes:
            if code not in table and other is None:
                known = ", ".join(str(member.code) for member in self.members[:12]) + ", …" * (len(self) > 12)
                raise InputError(
                    f"{source} holds {code}, which is not one of the classes ({known}); "
                    f"correct the mask, or leave those pixels out with `ignore={code!r}`"
                )
        return np.array([table.get(code, other) for code in codes] or [NO_LABEL], np.uint8)

    def check_agrees(self, declared: Sequence[Declared], by_colour: bool, source: object) -> None:
        """Masks are matched by value or colour, so a dataset that swaps two would score wrongly."""
        for entry in (entry for entry in declared if entry.name in self.names):
            code = entry.colour if by_colour or entry.value is None else entry.value
            meant = [member.name for member in self if code in (member.code, member.colour)]
            if meant and entry.name not in meant:
                raise InputError(
                    f"{source} says that {code} is {entry.name!r}, but to the model it is {meant[0]!r}; "
                    "give the classes the values and colours that they had in training"
                )

    def describe_renumbering(self) -> str | None:
        moved = [f"{member.code} → {member.value}" for member in self if member.code != member.value]
        return f"Labels use these values for what the masks hold: {', '.join(moved)}" if moved else None


def check_distinct(classes: Sequence[Declared]) -> None:
    for attribute in ("name", "value", "colour"):
        given = [getattr(entry, attribute) for entry in classes if getattr(entry, attribute) is not None]
        if len(set(given)) < len(given):
            raise InputError(f"two classes have the {attribute} {max(given, key=given.count)!r}")
