"""Choosing the directions among a map's channels that become its planes.

Trees cut along one plane at a time, so from few frames they cannot find a class that shows a little in each
of hundreds of channels. A linear classifier can, so its score for each class is a plane. The principal
components add what the classes' scores leave out.
"""

from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from gpuforest.backends.coarse import LARGEST_LEVEL, PROJECTION_BITS, Projection
from gpuforest.backends.reference.coarse import levels_of
from gpuforest.core.arrays import Array

_FEW_CHANNELS = 32  # are each a plane as they are
_N_COMPONENTS = 16
_RIDGE = 1.0  # times each channel's variance; with less, the trees trust the scores too far
_USUAL_LEVEL = LARGEST_LEVEL // 4  # that all but the outliers stay within
_OUTLIERS = 0.002  # on each side


class Cells(NamedTuple):
    """A sample of the training frames' cells."""

    anywhere: Array  # (cells, channels)
    labelled: Array  # (labelled cells, channels)
    counts: Array  # (labelled cells, classes) pixels


def _centres_and_scales(values: Array) -> tuple[Array, Array]:
    """Percentiles, so that a few wild values, such as those that stand for no data, cost no precision."""
    centres = np.zeros(values.shape[1])
    scales = np.ones(values.shape[1])
    for i, channel in enumerate(values.T):
        ordered = np.sort(channel[np.isfinite(channel)].astype(np.float64))
        if len(ordered):
            cut = int(_OUTLIERS * len(ordered))
            centre = centres[i] = ordered[len(ordered) // 2]
            spreads = (max(centre - ordered[each], ordered[-1 - each] - centre) for each in (cut, 0))
            scales[i] = _USUAL_LEVEL / np.clip(next(filter(None, spreads), 1), 1e-300, 1e300)
    return centres, scales


def _class_directions(levels: Array, counts: Array, variances: Array) -> Array:
    """(channels, classes) of a ridge classifier, for the classes that there are, the commonest first.

    A class weighs as the square root of its size, as it does where trees screen their candidates.
    """
    totals = counts.sum(axis=0, dtype=np.float64)
    present = np.argsort(-totals, kind="stable")[: np.count_nonzero(totals)]
    if len(present) < 2 or len(variances) < 2:
        return np.empty((len(variances), 0))
    targets = counts[:, present] / np.sqrt(totals[present])
    targets /= targets.sum()
    weights = targets.sum(axis=1)
    centred = levels - weights @ levels
    weighted = centred * np.sqrt(weights)[:, None]
    penalty = np.diag(_RIDGE * variances + 1)
    return np.linalg.solve(weighted.T @ weighted + penalty, centred.T @ targets)


def _as_weights(directions: Array, levels: Array) -> Array:
    """As large as they can be, if the planes of these cells are to fill half their range at most."""
    reaches = np.abs(levels @ directions).max(axis=0) / (LARGEST_LEVEL / 2)
    lengths = np.maximum(np.maximum(reaches, np.abs(directions).max(axis=0)), 1e-300)
    return np.rint(directions / lengths * (1 << PROJECTION_BITS)).astype(np.int16)


def learn_projection(cells: Cells, most_planes: int) -> Projection:
    """Its planes are the channels or their components, and then the classes' scores."""
    centres, scales = _centres_and_scales(cells.anywhere)
    anywhere = levels_of(cells.anywhere, centres, scales)
    with threadpool_limits(1, "blas"):  # as the order of its sums follows the number of threads
        if len(centres) <= min(_FEW_CHANNELS, most_planes):
            plain = np.eye(len(centres), dtype=np.int16) << PROJECTION_BITS
        else:
            components = np.linalg.eigh(np.cov(anywhere.T, bias=True))[1][:, ::-1]
            plain = _as_weights(components[:, : min(_N_COMPONENTS, -(-most_planes // 2))], anywhere)
        labelled = levels_of(cells.labelled, centres, scales)
        scores = _as_weights(_class_directions(labelled, cells.counts, anywhere.var(axis=0)), anywhere)
    return Projection(centres, scales, np.ascontiguousarray(np.hstack([plain, scores])[:, :most_planes]))
