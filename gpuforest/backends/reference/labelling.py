"""The plain statement of the labelling operations around the walk. `Backend` says what each one gives."""

import numpy as np

from gpuforest.backends.layout import LARGEST_GAP, Decision
from gpuforest.core.arrays import Array
from gpuforest.core.limits import FAR, NO_LABEL


def convert_depth(stored: Array, scale: float) -> tuple[Array, Array]:
    values = stored.astype(np.float64)
    with np.errstate(over="ignore"):
        units = np.rint(values * scale)
    is_reading = np.isfinite(units) & (values > 0) & (values != FAR)
    fits = is_reading & (units >= 1) & (units < FAR)
    balance = np.array([fits.sum() - (is_reading & ~fits).sum()], np.int64)
    return np.where(fits, units, 0).astype(np.uint16), balance


def decide(
    votes: Array, chosen: Array, codes: Array, table: Array | None, min_confidence: float, with_proba: bool
) -> Decision:
    """From (N, rows, columns, classes) votes, and which of those pixels were walked."""
    evidence = votes[chosen].astype(np.int64)
    if table is not None:
        evidence = table[np.minimum(evidence.max(axis=1, keepdims=True) - evidence, LARGEST_GAP)]
    total = evidence.sum(axis=1)
    confidence = np.zeros(chosen.shape, np.float32)
    confidence[chosen] = evidence.max(axis=1) / total
    labels = np.full(chosen.shape, NO_LABEL, np.uint8)
    labels[chosen] = codes[evidence.argmax(axis=1)]
    labels[confidence < np.float32(min_confidence)] = NO_LABEL
    if not with_proba:
        return Decision(labels, confidence, None)
    proba = np.zeros(votes.shape, np.float32)
    proba[chosen] = evidence.astype(np.float32) / total[:, None].astype(np.float32)
    return Decision(labels, confidence, proba)


def sum_classes(depth: Array, labels: Array) -> Array:
    frame, row, column = np.nonzero(labels != NO_LABEL)
    label = labels[frame, row, column]
    z = depth[frame, row, column].astype(np.int64)
    sums = np.zeros((NO_LABEL, 4), np.int64)
    for i, term in enumerate((np.ones_like(z), z * column, z * row, z)):
        np.add.at(sums[:, i], label, term)
    return sums
