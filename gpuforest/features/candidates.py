"""Where the probes go: their scales, measured from the data, and each tree's pool of features."""

from dataclasses import dataclass

import numpy as np

from gpuforest.backends.arithmetic import exp, log
from gpuforest.backends.layout import (
    CANDIDATE_BLOCK,
    FEATURE,
    IS_VALUE,
    OFFSET_BITS,
    padded_width,
    sources_of,
    with_sources,
)
from gpuforest.core.arrays import Array
from gpuforest.core.draws import Purpose, derive, uniform
from gpuforest.core.errors import InputError
from gpuforest.core.families import DEPTH, DEPTH_ONLY, Families, Names, needs_depth
from gpuforest.core.limits import FAR
from gpuforest.data.store.frames import FrameStore
from gpuforest.features.planes import family_of, has_compact_shape, plane_names
from gpuforest.features.reduction import Reductions

POOL_SIZE = 1 << 14  # small enough to stay in a core's cache

_SHORTEST_PROBE_PX = 4  # closer than this, a probe mostly measures sensor noise
_AT_THE_PIXEL = 0.25  # the share of value features that read the pixel itself
_MAPS_AT_THE_PIXEL = 0.75  # a network has looked around already
_MAPS_WEIGHT = 2  # a family that had to be reduced is tried as often as this many others


@dataclass(frozen=True)
class ProbeScales:
    """The shortest and longest probe scale in the frames' depth units, and what is probed.

    The longest scale is the reach.
    """

    shortest: int
    reach: int
    families: Families = DEPTH_ONLY
    planes: Names = (DEPTH,)  # as features number them
    reductions: Reductions = ()

    @property
    def reduced_families(self) -> list[str]:
        """Those whose maps have more channels than planes, as a network's do."""
        return [each.family for each in self.reductions if each.n_channels > len(each.names)]

    @classmethod
    def choose(cls, store: FrameStore, shortest_m: float | None, reach_m: float | None) -> "ProbeScales":
        """By default from a few pixels' width up to the side of a square as large as the visible surface."""
        pixel_size = store.median_depth / store.focal_px
        shortest_px = _SHORTEST_PROBE_PX if needs_depth(store.families) else 2
        shortest = shortest_px * float(np.median(pixel_size[store.n_valid > 0]))
        reach = float(np.median((np.sqrt(store.n_valid) * pixel_size)[store.n_valid > 0]))
        if shortest_m is not None:
            shortest = shortest_m / store.resolution_m
        if reach_m is not None:
            reach = reach_m / store.resolution_m
            if not 1 <= reach <= FAR:
                low, high = store.resolution_m, FAR * store.resolution_m
                raise InputError(f"`max_offset` is {reach_m:g} m; it must lie between {low:g} and {high:g} m")
            shortest = min(shortest, reach)
        return cls(
            int(np.clip(np.rint(shortest), 1, FAR)),
            int(np.clip(np.rint(max(reach, shortest)), 1, FAR)),
            store.families,
            plane_names(store.families),
        )


def draw_pool(tree_key: Array, scales: ProbeScales, size: int) -> Array:
    """`size` independent FEATURE records.

    A feature's scale is log-uniform, and its offsets are uniform within that scale. Alternate blocks
    compare with the pixel itself (`v` is zero), which lets a whole vector skip its second probe. On a
    plane other than depth, those blocks take the one probe's value instead.
    """
    index = np.arange(size)
    draws = uniform(derive(tree_key, Purpose.FEATURES, index[:, None], np.arange(5)))
    scale = exp(draws[:, 0] * log(np.array([scales.shortest / scales.reach])))
    offsets = np.rint((2 * draws[:, 1:] - 1) * scale[:, None] * (2**OFFSET_BITS - 1)).astype(np.int16)
    has_one_probe = index // CANDIDATE_BLOCK % 2 == 0
    offsets[has_one_probe, 2:] = 0
    if scales.families == DEPTH_ONLY:
        return offsets.view(FEATURE)[:, 0]

    for_plane, for_kind = uniform(derive(tree_key, Purpose.FEATURES, index, np.arange(5, 7)[:, None]))
    plane = _draw_planes(for_plane, scales)
    is_value = has_one_probe & (plane > 0)
    is_reduced = [family_of(name) in scales.reduced_families for name in scales.planes]
    shares = np.where(is_reduced, _MAPS_AT_THE_PIXEL, _AT_THE_PIXEL)
    offsets[is_value & (for_kind < shares[plane])] = 0
    offsets[~has_one_probe & (plane > 0) & (for_kind < 0.5), 2:] = 0
    return with_sources(offsets.view(FEATURE)[:, 0], plane + IS_VALUE * is_value)


def _draw_planes(draws: Array, scales: ProbeScales) -> Array:
    """The plane for each uniform draw. A family's planes are equally likely, and so are most families."""
    families = [*scales.families, *scales.reduced_families * (_MAPS_WEIGHT - 1)]
    owners = np.array([*map(family_of, scales.planes)])
    firsts, counts = np.array([[(owners == each).argmax(), (owners == each).sum()] for each in families]).T
    family, fraction = np.divmod(draws * len(families), 1)
    chosen = family.astype(np.intp)
    return np.asarray(firsts[chosen] + (fraction * counts[chosen]).astype(np.intp))


def _sorted_by_plane(pool: Array, width: int) -> Array:
    """Sorted within each run of `width` features, and apart for the blocks of one probe and of two.

    The kinds of plane are read in different ways, so a vector is quickest if it has only one. Any `width`
    features in a row still have as even a mix.
    """
    index = np.arange(len(pool))
    group = 2 * (index // width) + index // CANDIDATE_BLOCK % 2
    result = np.empty_like(pool)
    result[np.argsort(group, kind="stable")] = pool[np.lexsort((sources_of(pool) % IS_VALUE, group))]
    return result


def draw_fixed_pool(seed: int, scales: ProbeScales, size: int) -> Array:
    """`size` features that a whole model shares. Half have one probe, however few there are."""
    features = draw_pool(derive(seed, Purpose.POOL), scales, 2 * padded_width(size))
    has_one_probe = np.arange(len(features)) // CANDIDATE_BLOCK % 2 == 0
    return np.concatenate(
        [features[has_one_probe][: size // 2], features[~has_one_probe][: size - size // 2]]
    )


@dataclass(frozen=True)
class CandidateTable:
    """A tree's features. A node's candidates are those from one of `starts` on, chosen at random."""

    features: Array  # FEATURE records, with room to read any node's in whole vectors
    starts: Array

    @classmethod
    def fresh(cls, tree_key: Array, scales: ProbeScales, n_candidates: int) -> "CandidateTable":
        table = draw_pool(tree_key, scales, POOL_SIZE + padded_width(n_candidates))
        if has_compact_shape(scales.planes):
            table = _sorted_by_plane(table, padded_width(n_candidates))
        return cls(table, np.arange(0, POOL_SIZE + 1, CANDIDATE_BLOCK))

    @classmethod
    def from_pool(cls, tree_key: Array, pool: Array, n_candidates: int) -> "CandidateTable":
        """The pool shuffled several times over. No node's candidates span two shuffles, so they differ."""
        size = len(pool)
        if n_candidates == size:
            return cls(np.resize(pool, padded_width(size)), np.zeros(1, np.int64))
        shuffles = np.arange(max(POOL_SIZE // size, 4))[:, None]
        order = np.argsort(derive(tree_key, Purpose.FEATURES, shuffles, np.arange(size)), kind="stable")
        table = np.resize(pool[order.ravel()], order.size + CANDIDATE_BLOCK)
        return cls(table, (shuffles * size + np.arange(size - n_candidates + 1)).ravel())
