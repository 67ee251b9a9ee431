"""The CPU's kernels before and after the walk: unit conversion, confidence, and each class's sums."""

from typing import Any

import numpy as np

from gpuforest.backends.cpu.compiling import kernel
from gpuforest.backends.cpu.walk import sum_votes
from gpuforest.backends.layout import LARGEST_GAP
from gpuforest.core.arrays import Array
from gpuforest.core.limits import FAR, NO_LABEL


@kernel
def convert_depth(stored: Array, scale: float, depth: Array) -> np.int64:
    """Fill flat `depth` from flat `stored`, and return the readings that fit less those that do not."""
    balance = np.int64(0)
    for i in range(len(stored)):
        value = np.float64(stored[i])
        units = np.rint(value * scale)
        is_reading = (value > 0) & (value != FAR) & (units < np.inf)
        fits = is_reading & (units >= 1) & (units < FAR)
        depth[i] = np.int32(units if fits else 0.0)
        balance += 2 * np.int64(fits) - np.int64(is_reading)
    return balance


@kernel
def decide_band(
    leaves: Array,
    values: Array,
    n_classes: int,
    table: Array,
    min_confidence: Any,
    evidence: Array,
    labels: Array,
    confidence: Array,
    proba: Array,
) -> None:
    """Confidence and probabilities for a band that has just been labelled, from its (trees, pixels) leaves.

    The band's pixels are flat. `evidence` is scratch space for a row of `values`. An empty `table`
    means that votes are evidence already, and an empty `proba` is not wanted.
    """
    for at in range(len(labels)):
        if labels[at] == NO_LABEL:
            continue
        sum_votes(values, leaves, at, evidence)
        best = evidence[0]
        for k in range(n_classes):
            best = max(best, evidence[k])
        if table.size:
            for k in range(n_classes):
                evidence[k] = table[min(np.int64(best) - evidence[k], LARGEST_GAP)]
            best = table[0]
        total = 0
        for k in range(n_classes):
            total += evidence[k]
        confidence[at] = best / total
        if confidence[at] < min_confidence:
            labels[at] = NO_LABEL
        for k in range(proba.shape[1]):
            proba[at, k] = np.float32(evidence[k]) / np.float32(total)


@kernel
def sum_classes(depth: Array, labels: Array, sums: Array) -> None:
    """A row's neighbours mostly share a label, so each stretch of them is summed in registers."""
    n_frames, height, width = depth.shape
    for frame in range(n_frames):
        for row in range(height):
            row_depth = depth[frame, row]
            row_labels = labels[frame, row]
            column = 0
            while column < width:
                label = row_labels[column]
                start = column
                z = np.int64(0)
                z_column = np.int64(0)
                while column < width and row_labels[column] == label:
                    z += np.int64(row_depth[column])
                    z_column += np.int64(row_depth[column]) * column
                    column += 1
                if label != NO_LABEL:
                    sums[label, 0] += column - start
                    sums[label, 1] += z_column
                    sums[label, 2] += z * row
                    sums[label, 3] += z
