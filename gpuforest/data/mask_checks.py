"""Signs that a dataset's masks do not mean the classes that they are read as."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Protocol

import numpy as np

from gpuforest.core.arrays import Array
from gpuforest.core.errors import InputError
from gpuforest.core.limits import NO_LABEL
from gpuforest.data.dataset import Dataset
from gpuforest.data.depth.units import readings_of
from gpuforest.data.masks.classes import DARKEST_SHADE, Classes, ignored_codes, is_background
from gpuforest.data.masks.regions import FEWEST_OBJECTS, are_strokes, number_objects, some
from gpuforest.data.masks.stored import Code

_BLACKS = (0, "#000000")
_UNPAINTED_SHARE = 0.75  # strokes leave more of their frames than this
_WHITES = (NO_LABEL, "#ffffff")
_STRAY_SHARE = 0.001  # of the commonest class's pixels
_MOST_CLASSES = 16  # more cannot be told apart as shades, and are no mask of black and white


class Counted(Protocol):
    @property
    def codes(self) -> list[Code]: ...

    @property
    def counts(self) -> Array: ...


def _doubt_about_white(
    data: Dataset, classes: Classes, totals: Array, masks: Sequence[Counted]
) -> str | None:
    """That it is lost, as 255 is no label, or that one class is all there is.

    Raises InputError if the masks are black and white but for a few specks of grey.
    """
    present = [(member, int(total)) for member, total in zip(classes, totals, strict=True) if total]
    if not 0 < len(present) <= _MOST_CLASSES:
        return None
    values = sorted(member.code for member, _ in present if isinstance(member.code, int))
    is_meant = not ignored_codes(data.ignore, [*data.description.classes, *classes]).isdisjoint(_WHITES)
    n_white = 0
    with_white: set[Code] = set()
    if len(values) == len(present) and NO_LABEL not in values and not is_meant:
        for mask in masks:
            for white in (white for white in _WHITES if white in mask.codes):
                n_white += int(mask.counts[mask.codes.index(white)])
                with_white.update(mask.codes)
    lost = (
        f"255 stands for no label, which takes {n_white:,} white pixels out of the masks of "
        f'{data.origin}. To make it a class, list the classes in dataset.json, one with "value": 255'
    )
    if len(present) == 1 and (n_white or all(source.is_file for source in data.sources)):
        name = present[0][0].name
        alone = f"all labelled pixels are of the class {name}, so there is nothing to tell apart"
        return f"{alone}. {lost}" if n_white else f"in {data.origin}, {alone}"
    if not n_white or (data.description.classes and not data.description.names_from):
        return None
    most = max(total for _, total in present)
    strays = {member.code: total for member, total in present if total < _STRAY_SHARE * most}
    if len(strays) == len(values) - 1 and 0 in values and 0 not in strays:
        specks = f"besides 0 and 255 the masks hold only {sum(strays.values()):,} pixel(s)"
        if values[-1] < DARKEST_SHADE:
            return f"{specks}. {lost}; if it is no label, say so with `ignore=255`"
        ways = " ".join(f"`ignore={value}`" for value in values[1:9])
        raise InputError(
            f"{specks}, as a soft brush leaves. Correct those or give {ways}, and 0 and 255 are two "
            f"classes. As it is, {lost}; if it is no label, say so with `ignore=255`"
        )
    are_shades = np.diff([*values, NO_LABEL]).min() >= DARKEST_SHADE // 2
    # As when some masks have one bit, and some eight.
    is_two_whites = values == [0, 1] and 1 not in with_white
    if are_shades or is_two_whites:
        return f"{lost}; if it is no label, say so with `ignore=255`"
    return None


def _regions(data: Dataset, classes: Classes, background: int, fullest: int) -> list[Array]:
    """That mask and a few more, with 0 for the class of that number and for no label."""
    numbers = np.zeros(NO_LABEL + 1, np.intp)
    numbers[: len(classes)] = classes.values
    numbers[background] = 0
    masks = []
    for i in sorted({fullest, *some(range(len(data)))}):
        with suppress(InputError):  # which is for training or the survey to raise
            frame = data.stored(i)
            table = numbers[classes.lookup(frame.mask.codes, frame.mask.origin)]
            masks.append(table.take(frame.mask.index, mode="clip") * readings_of(frame))
    return masks


def _doubt_about_regions(
    data: Dataset, classes: Classes, totals: Array, held: Sequence[Counted]
) -> str | None:
    """That the values number objects, or that the background was only left unpainted."""
    description = data.description
    is_meant = description.mask_values or (description.classes and not description.names_from)
    blacks = [i for i, each in enumerate(classes) if each.code in _BLACKS or is_background(each.name)]
    if is_meant or not blacks or not data.sources[0].is_file:
        return None
    n_others = np.count_nonzero(totals) - bool(totals[blacks[0]])
    share = totals[blacks[0]] / max(totals.sum(), 1)
    may_be_objects = n_others >= FEWEST_OBJECTS and not description.classes
    may_be_strokes = n_others >= 2 and share > _UNPAINTED_SHARE
    if not (may_be_objects or may_be_strokes):
        return None
    masks = _regions(data, classes, blacks[0], int(np.argmax([len(mask.codes) for mask in held])))
    if may_be_strokes and are_strokes(masks):
        name = classes.names[blacks[0]]
        return (
            f"the masks of {data.origin} look like strokes, and {name}, with {share:.0%} of the pixels, is "
            f"learnt as a class; if it is only unpainted, give `ignore={name!r}`"
        )
    if may_be_objects and number_objects(masks):
        return (
            f"the masks of {data.origin} seem to number objects, as each value is one region, and so give "
            f"{len(classes)} classes; to make all objects one class, give `mask_values='objects'`"
        )
    return None


def doubt_about_classes(
    data: Dataset, classes: Classes, totals: Array, masks: Sequence[Counted]
) -> str | None:
    """A warning, or None. `totals` are each class's pixels."""
    return _doubt_about_white(data, classes, totals, masks) or _doubt_about_regions(
        data, classes, totals, masks
    )
