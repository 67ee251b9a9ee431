"""Which pixels a tree learns from, and with what weight."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from gpuforest.backends.layout import NO_LABEL, PIXEL, Array, count_within, probe_radius, probe_span
from gpuforest.data.store import FrameStore
from gpuforest.draws import Purpose, below, derive, uniform
from gpuforest.errors import InputError
from gpuforest.parallel import map_ahead

MAX_SAMPLES = 2**31 - 1
WEIGHT_UNIT = 64  # the integer weight of a sample of average importance
_BLOCK_VALUES = 1 << 20  # frames are scanned in blocks of about this many pixels


def bootstrap_counts(key: Array, n: int) -> Array:
    """How often each of `n` things comes up in `n` draws with replacement."""
    return np.bincount(below(derive(key, Purpose.BOOTSTRAP, np.arange(n)), n), minlength=n)


def quotas(class_counts: Array, per_frame: int, most_boost: float = 1) -> Array:
    """How many pixels to draw: (frames, 1), or (frames, classes) when rare classes are drawn more densely.

    That is up to `most_boost` times as densely as the commonest, and no further than to even them out.
    Balance is over the whole dataset, so a class that few frames show is drawn more densely there.
    """
    if most_boost == 1:
        return np.minimum(class_counts.sum(axis=1, keepdims=True), per_frame)
    totals = class_counts.sum(axis=0)
    parts = np.minimum(totals * most_boost / totals.max(), 1)
    shares = per_frame * int(class_counts.any(axis=1).sum()) / math.fsum(parts) * parts
    return np.minimum(class_counts, np.ceil(class_counts * (shares / np.maximum(totals, 1))).astype(np.int64))


@dataclass(frozen=True)
class Drawn:
    """Pixels in (frame, y, x) order."""

    pixels: Array  # PIXEL records
    labels: Array

    def __getitem__(self, which: Array | slice) -> "Drawn":
        return Drawn(np.ascontiguousarray(self.pixels[which]), self.labels[which])


def _find_ranked(labels: Array, ranks: Array, by_class: bool) -> Array:
    """Where the labelled pixels of these ranks lie, counting in order, or class by class and then in order.

    Masks are long runs of one value, and sorting the runs is far quicker than sorting the pixels.
    """
    keys = labels if by_class else labels == NO_LABEL
    edges = np.concatenate([[0], np.flatnonzero(keys[1:] != keys[:-1]) + 1, [len(keys)]])
    runs = np.argsort(keys[edges[:-1]], kind="stable")  # those with no label come last
    ends = np.cumsum(np.diff(edges)[runs])
    found = np.searchsorted(ends, ranks, "right")
    return edges[runs[found] + 1] - (ends[found] - ranks)


def draw_pixels(store: FrameStore, key: Array, quota: Array, reach: int, threads: int = 1) -> Drawn:
    """Distinct pixels, spread over each frame: one at random from each of `quota` equal stretches."""
    if quota.sum() > MAX_SAMPLES:
        raise InputError(
            f"a tree would have {quota.sum():,} samples, and the limit is {MAX_SAMPLES:,}; lower --pixels"
        )
    counts = store.class_counts if quota.shape[1] > 1 else store.class_counts.sum(axis=1, keepdims=True)
    offsets, places = (
        np.append(store.frames["offset"], len(store.labels)),
        np.append(0, quota.sum(axis=1).cumsum()),
    )
    spans = np.array([probe_span(reach, focal_px) for focal_px in store.focal_px.tolist()])
    firsts = np.flatnonzero(np.diff(offsets[:-1] // _BLOCK_VALUES, prepend=-1)).tolist()
    pixels, labels = np.empty(places[-1], PIXEL), np.empty(places[-1], np.uint8)

    def draw_block(frames: tuple[int, int]) -> None:
        first, last = frames
        block = store.labels_between(offsets[first], offsets[last])
        # A group is one class in one frame, in the order in which ranks count them.
        have, want = counts[first:last].T.ravel(), quota[first:last].T.ravel()
        keys = derive(key, Purpose.PIXELS, np.arange(first, last), np.arange(quota.shape[1])[:, None]).ravel()
        group, j = np.repeat(np.arange(len(want)), want), count_within(want)
        low, high = (i * have[group] // want[group] for i in (j, j + 1))
        rank = (np.cumsum(have) - have)[group] + low + below(derive(keys[group], j), high - low)
        at = np.sort(_find_ranked(block, rank, quota.shape[1] > 1)) + offsets[first]

        frame = np.repeat(np.arange(first, last), np.diff(places[first : last + 1]))
        new = pixels[places[first] : places[last]]
        new["frame"], new["depth"] = frame, store.depth[at]
        new["y"], new["x"] = np.divmod(at - offsets[frame], store.frames["width"][frame] + 1)
        new["radius"] = probe_radius(spans[frame], new["depth"])
        labels[places[first] : places[last]] = block[at - offsets[first]]

    blocks = [(a, b) for a, b in pairwise([*firsts, len(store)]) if places[b] > places[a]]
    list(map_ahead(draw_block, blocks, threads))
    return Drawn(pixels, labels)


def draw_by_importance(key: Array, importance: Array, count: int) -> tuple[Array, Array]:
    """About `count` samples, each drawn with a chance in proportion to its whole-number importance.

    Returns their numbers, and one over their chances: weights that make sums over them unbiased.
    """
    if count >= len(importance):
        return np.arange(len(importance)), np.ones(len(importance))
    sure = int(importance.sum()) / count
    chosen = np.flatnonzero(
        uniform(derive(key, Purpose.SUBSAMPLE, np.arange(len(importance)))) * sure < importance
    )
    if not len(chosen):
        return draw_by_importance(key, importance, len(importance))
    return chosen, np.maximum(sure / importance[chosen], 1)


def whole_weights(weights: Array, unit: int = WEIGHT_UNIT) -> Array:
    """Weights as integers, scaled so that those above zero average `unit`, and stay above zero."""
    if not weights.any():
        return np.zeros(len(weights), np.int64)
    fine = np.ceil(weights / weights.max() * 2**30).astype(np.int64)  # integers sum alike everywhere
    scaled = np.rint(fine * (unit * np.count_nonzero(fine) / int(fine.sum()))).astype(np.int64)
    return np.maximum(scaled, fine > 0)


def check_weights(store: FrameStore, sample_weight: Sequence[Any] | Array) -> list[Array]:
    """For each frame, one number or an (H, W) map."""
    weights, originals = [np.asarray(weight) for weight in sample_weight], np.flatnonzero(store.is_original)
    if len(weights) != len(originals):
        raise InputError(
            f"sample_weight has {len(weights)} entries for {len(originals)} frames; give one each"
        )
    if len(originals) < len(store) and any(weight.ndim for weight in weights):
        raise InputError("with augmentation, sample_weight must be one number for each frame, not a map")
    for i, (weight, camera) in enumerate(zip(weights, store.cameras[originals], strict=True)):
        if weight.shape not in ((), (camera["height"], camera["width"])):
            raise InputError(
                f"sample_weight[{i}] has shape {weight.shape}; give a number, or a map of the frame's size"
            )
        if weight.dtype.kind not in "biuf" or not (np.isfinite(weight) & (weight >= 0)).all():
            raise InputError(f"sample_weight[{i}] must hold finite numbers, none of them negative")
    return [weights[i] for i in store.origin]


def values_at(store: FrameStore, maps: Sequence[Array], pixels: Array) -> Array:
    """Each pixel's entry in its frame's (H, W) map, or its frame's one number."""
    picked = np.empty(len(pixels))
    edges = np.searchsorted(pixels["frame"], np.arange(len(store) + 1))
    for values, (left, top), start, stop in zip(maps, store.corners, edges, edges[1:], strict=False):
        here = pixels[start:stop]
        picked[start:stop] = values[here["y"] + top, here["x"] + left] if values.ndim else values
    return picked
