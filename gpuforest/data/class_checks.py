"""Signs that white in a set of masks was meant as a class, though 255 stands for no label."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from gpuforest.core.arrays import Array
from gpuforest.core.errors import InputError
from gpuforest.core.limits import NO_LABEL
from gpuforest.data.dataset import Dataset
from gpuforest.data.masks.classes import DARKEST_SHADE, Classes, ignored_codes
from gpuforest.data.masks.stored import Code

_WHITES = (NO_LABEL, "#ffffff")
_STRAY_SHARE = 0.001  # of the commonest class's pixels
_MOST_CLASSES = 16  # more cannot be told apart as shades, and are no mask of black and white


class Counted(Protocol):
    @property
    def codes(self) -> list[Code]: ...

    @property
    def counts(self) -> Array: ...


def doubt_about_classes(
    data: Dataset, classes: Classes, totals: Array, masks: Sequence[Counted]
) -> str | None:
    """A warning if white seems to be lost, or one class is all there is. `totals` are each class's pixels.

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
        f"255 stands for no label, which takes {n_white:,} white pixels out of the masks of {data.origin}. "
        'To make it a class, list the classes in dataset.json, one with "value": 255'
    )
    if len(present) == 1 and (n_white or all(source.is_file for source in data.sources)):
        alone = (
            f"all labelled pixels are of the class {present[0][0].name}, so there is nothing to tell apart"
        )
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
            f"{specks}, as a soft brush leaves. Correct those or give {ways}, and 0 and 255 are two classes. "
            f"As it is, {lost}; if it is no label, say so with `ignore=255`"
        )
    are_shades = np.diff([*values, NO_LABEL]).min() >= DARKEST_SHADE // 2
    is_two_whites = (
        values == [0, 1] and 1 not in with_white
    )  # as when some masks have one bit, and some eight
    if are_shades or is_two_whites:
        return f"{lost}; if it is no label, say so with `ignore=255`"
    return None
