"""Which pixels a tree learns from, and with what weight."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuforest.backends.layout import probe_span
from gpuforest.backends.samples import Draw
from gpuforest.core.arrays import Array
from gpuforest.core.draws import Purpose, below, derive
from gpuforest.core.errors import InputError
from gpuforest.core.limits import NO_LABEL
from gpuforest.data.store.frames import FrameStore

MAX_SAMPLES = 2**31 - 2
WEIGHT_UNIT = 64  # the integer weight of a sample of average importance


def bootstrap_counts(key: Array, n: int) -> Array:
    """How often each of `n` things comes up in `n` draws with replacement."""
    return np.bincount(below(derive(key, Purpose.BOOTSTRAP, np.arange(n)), n), minlength=n)


def quotas(class_counts: Array, per_frame: int, most_boost: float = 1, most_share: float = 1) -> Array:
    """How many pixels to draw: (frames, 1), or (frames, classes) when rare classes are drawn more densely.

    That is up to `most_boost` times as densely as the commonest, and no further than to give a class
    `most_share` of the commonest's samples. Balance is over the whole dataset, so a class that few
    frames show is drawn more densely there.
    """
    if most_boost == 1:
        return np.minimum(class_counts.sum(axis=1, keepdims=True), per_frame)
    totals = class_counts.sum(axis=0)
    parts = np.maximum(np.minimum(totals * most_boost / totals.max(), most_share), totals / totals.max())
    shares = per_frame * int(class_counts.any(axis=1).sum()) / math.fsum(parts) * parts
    return np.minimum(class_counts, np.ceil(class_counts * (shares / np.maximum(totals, 1))).astype(np.int64))


def plan_draw(store: FrameStore, key: Array, quota: Array, reach: int, frame_weights: Array) -> Draw:
    """What a backend needs to draw each frame's `quota` of pixels."""
    if quota.sum() > MAX_SAMPLES:
        raise InputError(
            f"a tree would have {quota.sum():,} samples, and the limit is {MAX_SAMPLES:,}; lower `pixels`"
        )
    available = store.class_counts if quota.shape[1] > 1 else store.class_counts.sum(axis=1, keepdims=True)
    focals_px, camera_of = np.unique(store.focal_px, return_inverse=True)
    spans = np.array([probe_span(reach, focal_px) for focal_px in focals_px.tolist()])[camera_of]
    tables = available, quota, np.append(0, quota.sum(axis=1).cumsum()), spans, frame_weights
    class_of = np.arange(NO_LABEL + 1, dtype=np.uint8) if store.regrouping is None else store.regrouping
    as_int32 = (np.ascontiguousarray(table, np.int32) for table in tables)
    return Draw(derive(key, Purpose.PIXELS).item(), *as_int32, class_of)  # type: ignore[call-arg]


def whole_weights(weights: Array) -> Array:
    """Weights as integers, scaled so that those above zero average WEIGHT_UNIT, and stay above zero."""
    if not weights.any():
        return np.zeros(len(weights), np.int64)
    fine = np.ceil(weights / weights.max() * 2**30).astype(np.int64)  # integers sum alike everywhere
    scaled = np.rint(fine * (WEIGHT_UNIT * np.count_nonzero(fine) / int(fine.sum()))).astype(np.int64)
    return np.maximum(scaled, fine > 0)


def check_weights(store: FrameStore, sample_weight: Sequence[Any] | Array) -> list[Array]:
    """For each frame, one number or an (H, W) map."""
    weights = [np.asarray(weight) for weight in sample_weight]
    originals = np.flatnonzero(store.is_original)
    if len(weights) != len(originals):
        raise InputError(
            f"`sample_weight` has {len(weights)} entries for {len(originals)} frames; give one each"
        )
    if len(originals) < len(store) and any(weight.ndim for weight in weights):
        raise InputError("with augmentation, `sample_weight` must be one number for each frame, not a map")
    for i, (weight, camera) in enumerate(zip(weights, store.cameras[originals], strict=True)):
        if weight.shape not in ((), (camera["height"], camera["width"])):
            raise InputError(
                f"`sample_weight[{i}]` has shape {weight.shape}; give a number, or a map of the frame's size"
            )
        if weight.dtype.kind not in "biuf" or not (np.isfinite(weight) & (weight >= 0)).all():
            raise InputError(f"`sample_weight[{i}]` must hold finite numbers, none of them negative")
    if not any(weight.any() for weight in weights):
        raise InputError("`sample_weight` is zero everywhere; give some pixels a weight")
    return [weights[i] for i in store.origin]


def values_at(store: FrameStore, maps: Sequence[Array], pixels: Array) -> Array:
    """Each pixel's entry in its frame's (H, W) map, or its frame's one number."""
    picked = np.empty(len(pixels))
    edges = np.searchsorted(pixels["frame"], np.arange(len(store) + 1))
    for values, (left, top), start, stop in zip(maps, store.corners, edges, edges[1:], strict=False):
        here = pixels[start:stop]
        picked[start:stop] = values[here["y"] + top, here["x"] + left] if values.ndim else values
    return picked
