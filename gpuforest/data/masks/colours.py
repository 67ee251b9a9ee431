"""Masks whose colours are not quite classes: smoothed edges, JPEG noise, and palettes in another order."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gpuforest.backends.host import Scans
from gpuforest.core.arrays import Array
from gpuforest.core.errors import InputError, InputWarning
from gpuforest.core.limits import NO_LABEL
from gpuforest.data.masks.classes import Declared, as_values
from gpuforest.data.masks.stored import HARD_EDGES, UNLABELLED, Code, Mask, pack_colours

_NOISE = 48  # how far, in RGB, compression moves a colour away from an edge
_EDGE_PX = 7  # a blend is of colours that lie within a square this wide
_FEW_COLOURS = 32  # a mask with no more than this was not compressed, so even a near colour was meant
_FEWEST_BLENDS = 8
_MOST_OF_A_BLEND = 0.03  # of the white pixels


def _unpack(packed: Array) -> Array:
    return np.stack([packed >> 16 & 255, packed >> 8 & 255, packed & 255], axis=-1)


def snap_colours(mask: Array, colours: Sequence[str], has_depth: Array, source: object) -> tuple[Array, int]:
    """A colour mask with only the given colours, and how many pixels with depth were changed to get it.

    A blend goes to the nearest colour that lies beside it, not to a third class that the blend resembles.
    An area of another colour is no blend but a class that was not declared, and is refused.
    """
    if mask.ndim != 3 or mask.dtype != np.uint8 or mask.shape[2] not in (3, 4):
        return mask, 0
    packed = pack_colours(mask)
    targets = np.array([int(colour[1:], 16) for colour in colours])
    painted = packed != UNLABELLED
    stray = painted & has_depth & ~np.isin(packed, targets)
    if not stray.any():
        return mask, 0
    from scipy import ndimage

    held, which = np.unique(packed, return_inverse=True)
    rgb = _unpack(held).astype(np.float32)
    distances = np.stack([np.linalg.norm(rgb - target, axis=1) for target in _unpack(targets)], axis=1)
    nearest = distances.argmin(axis=1)[which]
    is_far = (distances.min(axis=1) > _NOISE)[which]
    is_flat = ndimage.minimum_filter(packed, 3) == ndimage.maximum_filter(packed, 3)
    undeclared = stray & is_flat & (is_far | (len(held) <= _FEW_COLOURS))
    undeclared |= ndimage.minimum_filter(stray & is_far, _EDGE_PX, mode="constant")
    if undeclared.any():
        colour = f"#{packed[undeclared][0]:06x}"
        raise InputError(
            f"{source} has an area of {colour}, which is none of the declared colours; "
            f"declare it, correct the mask, or leave those pixels out with `ignore={colour!r}`"
        )

    # A line of blends may itself look like a third class, so only solid colour counts as lying beside.
    sure = np.where(painted & ~is_far, nearest, -1)
    sure[ndimage.minimum_filter(sure, 2) != ndimage.maximum_filter(sure, 2)] = -1
    chosen = nearest[stray]
    best = np.full(int(stray.sum()), np.inf)
    for k in np.unique(sure[sure >= 0]):
        is_beside = ndimage.maximum_filter(sure == k, _EDGE_PX)[stray]
        distance = np.where(is_beside, distances[which[stray], k], np.inf)
        chosen = np.where(distance < best, k, chosen)
        best = np.minimum(distance, best)
    snapped = mask.copy()
    snapped[stray, :3] = _unpack(targets)[chosen]
    return snapped, len(chosen)


def _black_or_white(mask: Mask, is_thin: Array) -> Mask | None:
    """A smoothed mask with each grey as the nearer of the two, unless some grey is an area of its own."""
    values = as_values(mask.codes)
    greys = np.array([*values.values()]) if values else np.zeros(1)
    n_white = mask.counts[greys == NO_LABEL].sum() if values else 0
    if not n_white or not 0 <= greys.min() < greys.max() == NO_LABEL:
        return None
    is_blend = greys % NO_LABEL != 0
    if (mask.counts[is_blend & ~is_thin] > _MOST_OF_A_BLEND * n_white).any():
        return None
    is_white = np.uint8(greys > NO_LABEL / 2)
    counts = np.bincount(is_white, mask.counts).astype(mask.counts.dtype)
    index = np.take(is_white, mask.index, mode="clip")
    return Mask(index, [0, NO_LABEL], counts, n_snapped=int(mask.counts[is_blend].sum()))


def with_hard_edges(mask: Mask, has_depth: Array, source: object, scans: Scans) -> Mask:
    """If most values appear only in thin lines between the others, it must be black and white."""
    if len(mask.codes) < _FEWEST_BLENDS + 2:
        return mask
    is_thin = ~scans.find_solid(mask.index, has_depth)[: len(mask.codes)]
    n_thin = int(is_thin.sum())
    n_solid = int((~is_thin).sum())
    if n_thin >= max(_FEWEST_BLENDS, 3 * n_solid) and 4 * mask.counts[is_thin].sum() < mask.counts.sum():
        if sharp := _black_or_white(mask, is_thin):
            return sharp
        raise InputError(
            f"{source} has {n_thin} values that appear only along edges, so it was smoothed or resized; "
            + HARD_EDGES
        )
    return mask


def named_by_colour(mask: Mask, colours: Sequence[str]) -> Mask:
    """For classes that are declared by colour alone: a palette mask that shows those colours means them."""
    shown = mask.palette
    if not shown and {*colours} == {"#000000", "#ffffff"}:
        shown = {0: "#000000", NO_LABEL: "#ffffff"}
    elif NO_LABEL in mask.codes:
        shown = {code: colour for code, colour in shown.items() if code != NO_LABEL}
    if not {*shown.values()} <= {*colours} or len({*shown.values()}) < len(shown):
        return mask
    return replace(mask, codes=[shown.get(code, code) for code in mask.codes], palette={})


def greys_as_values(mask: Array, declared: Sequence[Declared], colours: Sequence[str]) -> Array:
    """For classes that have colours too: RGB that holds their values as greys, and is not their colours."""
    if mask.ndim != 3 or mask.dtype != np.uint8 or mask.shape[2] not in (3, 4):
        return mask
    if any((part[:, :, :3] != part[:, :, :1]).any() for part in (mask[::8, ::8], mask)):
        return mask
    values = np.where(pack_colours(mask) == UNLABELLED, UNLABELLED, mask[:, :, 0].astype(np.int16))
    greys = set(np.unique(values).tolist()) - {UNLABELLED}
    are_colours = {"#" + f"{grey:02x}" * 3 for grey in greys} <= {*colours}
    return values if not are_colours and greys <= {NO_LABEL, *(e.value for e in declared)} else mask


def shown_in_grey(mask: Mask, palette: list[int], declared: Sequence[Declared]) -> Mask:
    """A palette of distinct greys is how PNG optimisers save a grey mask, so the greys are its codes.

    Declared values are taken to mean the indices, unless the greys are such values.
    """
    greys = palette[::3]
    if not greys or greys != palette[1::3] or greys != palette[2::3]:
        return mask
    while len(greys) > 1 and greys[-1] == 0 and 0 in greys[:-1]:  # the padding
        greys.pop()
    indices = [code for code in mask.codes if isinstance(code, int) and code != UNLABELLED]
    if len(set(greys)) < len(greys) or max(indices, default=0) >= len(greys) or greys == [*range(len(greys))]:
        return mask
    shown = {greys[index] for index in indices} - {NO_LABEL}
    if declared and not (any(shown) and shown <= {entry.value for entry in declared}):
        return mask
    return replace(mask, codes=[mask.palette.get(code, code) for code in mask.codes], palette={})


class PaletteCheck:
    """Warns if a colour moves between indices, as it does when an editor gives each file its own palette."""

    def __init__(self, declared: Sequence[Declared]) -> None:
        self._first: dict[str, tuple[Code, str]] = {
            entry.colour: (entry.value, "the declared classes")
            for entry in declared
            if entry.colour and entry.value is not None
        }
        self._checked: set[tuple[Code, str]] = set()
        self._has_warned = False

    def add(self, mask: Mask) -> None:
        source = mask.origin
        colours = list(mask.palette.values())
        for index, colour in mask.palette.items():
            if (index, colour) in self._checked or index == NO_LABEL or colours.count(colour) > 1:
                continue
            self._checked.add((index, colour))
            first_index, first_source = self._first.setdefault(colour, (index, source))
            if first_index != index and not self._has_warned:
                self._has_warned = True
                warnings.warn(
                    f"{colour} is index {index} in {source} but {first_index} in {first_source}; indices are "
                    "the classes, so if the colours are what you meant, give `mask_values='colours'`",
                    InputWarning,
                    stacklevel=2,
                )
