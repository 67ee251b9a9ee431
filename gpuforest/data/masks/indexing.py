"""From a dataset's masks as they are stored to the codes that they mean, and doubts about those."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from gpuforest.backends import reading_backend
from gpuforest.backends.host import Scans
from gpuforest.core.arrays import Array
from gpuforest.core.errors import InputError, InputWarning
from gpuforest.core.limits import NO_LABEL
from gpuforest.core.parallel import Result
from gpuforest.data.masks.classes import DARKEST_SHADE, Classes, Declared, as_values, ignored_codes
from gpuforest.data.masks.colours import (
    PaletteCheck,
    check_hard_edges,
    greys_as_values,
    named_by_colour,
    shown_in_grey,
    snap_colours,
)
from gpuforest.data.masks.stored import UNLABELLED, Code, Mask, index_mask

_WHITES = (NO_LABEL, "#ffffff")
_STRAY_SHARE = 0.001  # of the commonest class's pixels
_MOST_CLASSES = 16  # more cannot be told apart as shades, and are no mask of black and white


class Counted(Protocol):
    @property
    def codes(self) -> list[Code]: ...

    @property
    def counts(self) -> Array: ...


@dataclass(frozen=True)
class MaskIndexer:
    origin: str  # the dataset's
    are_files: bool  # and not arrays, whose values are as the user meant them
    declared: tuple[Declared, ...]
    by_colour: bool  # the classes were given no values
    is_named_by_tool: bool
    ignore: tuple[int | str, ...]
    recoding: tuple[tuple[Code, Code], ...]  # what masks hold, and what that is read as
    n_frames: int

    @property
    def scans(self) -> Scans:
        """It is not kept, since a module would stop the dataset from being pickled."""
        return reading_backend(self.n_frames).scans

    @cached_property
    def _colours(self) -> list[str]:
        """The declared colours and then the ignored ones, or none if none is declared."""
        colours = [entry.colour for entry in self.declared if entry.colour]
        if colours:
            ignored = ignored_codes(self.ignore, self.declared)
            colours += sorted(code for code in ignored if isinstance(code, str))
        return colours

    def index(
        self,
        stored: Array,
        has_depth: Array,
        palette: list[int],
        origin: str,
        is_file: bool,
        is_resized: bool,
    ) -> Mask:
        """Only a file's values are checked for having been smoothed."""
        n_snapped = 0
        if self._colours:
            stored = greys_as_values(stored, self.declared, self._colours)
            stored, n_snapped = snap_colours(stored, self._colours, has_depth, origin)
        mask = index_mask(stored, palette, has_depth, origin, self.scans)
        if self.by_colour:
            mask = named_by_colour(mask, self._colours)
        mask = shown_in_grey(mask, palette, self.declared) if mask.palette else mask
        if is_file and not (self.declared or self.recoding):
            check_hard_edges(mask, has_depth, origin, self.scans)
        codes = mask.codes
        if recoding := dict(self.recoding):
            values = as_values(codes) or {}
            codes = [recoding.get(values.get(code, code), code) for code in codes]
        return Mask(mask.index, codes, mask.counts, mask.palette, origin, n_snapped, is_resized)

    def pixels(self, mask: Mask, has_depth: Array) -> Array:
        """(H, W) class values, with NO_LABEL for none, or UNLABELLED where that may be a class.

        Colours that no class gives a value stay colours: (H, W, 4) RGBA, transparent for no label.
        """
        meanings: dict[Code, Code] = {
            e.colour: e.value for e in self.declared if e.colour and e.value is not None
        }
        meanings |= dict.fromkeys(ignored_codes(self.ignore, self.declared), UNLABELLED)
        greys = as_values(mask.codes) or {}
        codes = [meanings.get(code, greys.get(code, code)) for code in mask.codes]
        codes = [UNLABELLED if meanings.get(code) == UNLABELLED else code for code in codes]
        index = np.where(has_depth, mask.index.astype(np.intp), len(codes))
        if any(isinstance(code, str) for code in codes):
            rgba = [[*bytes.fromhex(code[1:]), 255] if isinstance(code, str) else [0] * 4 for code in codes]
            return np.array([*rgba, [0] * 4], np.uint8)[index]
        values = np.array([*codes, UNLABELLED])
        if values.min() >= UNLABELLED and values.max() < NO_LABEL:
            values = values.astype(np.uint8)  # which turns UNLABELLED into NO_LABEL
        return values[index]

    def watched(self, results: Iterable[tuple[Mask, Result]]) -> Iterator[Result]:
        """The results alone, with warnings of what their masks show when taken together."""
        palettes = PaletteCheck(self.declared)
        snapped = []
        n_resized = 0
        for mask, result in results:
            palettes.add(mask)
            if mask.n_snapped:
                snapped.append(mask.n_snapped)
            n_resized += mask.is_resized
            yield result
        if n_resized:
            message = f"resized {n_resized:,} mask(s) to their frames by nearest neighbour"
            warnings.warn(f"{self.origin}: {message}", InputWarning, stacklevel=2)
        if snapped:
            message = f"snapped {sum(snapped):,} pixels in {len(snapped):,} mask(s) to the declared colours"
            warnings.warn(f"{self.origin}: {message}", InputWarning, stacklevel=2)

    def doubt_about_classes(self, classes: Classes, totals: Array, masks: Sequence[Counted]) -> str | None:
        """A warning if white seems to be lost, as 255 is no label, or if one class is all there is.

        `totals` are each class's pixels.
        Raises InputError if the masks are black and white but for a few specks of grey.
        """
        present = [(member, int(total)) for member, total in zip(classes, totals, strict=True) if total]
        if not 0 < len(present) <= _MOST_CLASSES:
            return None
        values = sorted(member.code for member, _ in present if isinstance(member.code, int))
        is_meant = not ignored_codes(self.ignore, [*self.declared, *classes]).isdisjoint(_WHITES)
        n_white = 0
        with_white: set[Code] = set()
        if len(values) == len(present) and NO_LABEL not in values and not is_meant:
            for mask in masks:
                for white in (white for white in _WHITES if white in mask.codes):
                    n_white += int(mask.counts[mask.codes.index(white)])
                    with_white.update(mask.codes)
        lost = (
            f"255 stands for no label, which takes {n_white:,} white pixels out of the masks of "
            f'{self.origin}. To make it a class, list the classes in dataset.json, one with "value": 255'
        )
        if len(present) == 1 and (n_white or self.are_files):
            name = present[0][0].name
            alone = f"all labelled pixels are of the class {name}, so there is nothing to tell apart"
            return f"{alone}. {lost}" if n_white else f"in {self.origin}, {alone}"
        if not n_white or (self.declared and not self.is_named_by_tool):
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
