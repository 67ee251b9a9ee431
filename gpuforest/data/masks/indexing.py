"""From a dataset's masks as they are stored to the codes that they mean."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gpuforest.backends import reading_backend
from gpuforest.backends.host import Scans
from gpuforest.core.arrays import Array
from gpuforest.core.errors import InputWarning
from gpuforest.core.limits import NO_LABEL
from gpuforest.core.parallel import Result
from gpuforest.data.masks.classes import Declared, as_values, ignored_codes
from gpuforest.data.masks.colours import (
    PaletteCheck,
    greys_as_values,
    named_by_colour,
    shown_in_grey,
    snap_colours,
    with_hard_edges,
)
from gpuforest.data.masks.stored import UNLABELLED, Code, Mask, index_mask


@dataclass(frozen=True)
class MaskIndexer:
    origin: str  # the dataset's
    declared: tuple[Declared, ...]
    by_colour: bool  # the classes were given no values
    by_palette: bool  # a palette's colours count, and not its indices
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
        if self.by_palette and mask.palette:
            mask = replace(mask, codes=[mask.palette.get(code, code) for code in mask.codes], palette={})
        if self.by_colour:
            mask = named_by_colour(mask, self._colours)
        mask = shown_in_grey(mask, palette, self.declared) if mask.palette else mask
        if is_file and not (self.declared or self.recoding):
            mask = with_hard_edges(mask, has_depth, origin, self.scans)
            n_snapped = mask.n_snapped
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
            message = f"snapped {sum(snapped):,} pixels in {len(snapped):,} mask(s) to their classes' colours"
            warnings.warn(f"{self.origin}: {message}", InputWarning, stacklevel=2)
