"""How thick the labelled regions of a dataset are, which says how far refinement may smooth."""

import numpy as np

from gpuforest.core.limits import FAR, NO_LABEL
from gpuforest.data.store.frames import FrameStore

_FRAMES = 24
_LINE_STEP = 4  # every so-manyth row and column is measured


def typical_thickness(store: FrameStore) -> int:
    """In depth units: for the median class, the mean length of its runs along rows and columns.

    Pixels with no label are passed over, so the strokes of a sparse mask do not count as thin regions.
    """
    lengths = np.zeros(NO_LABEL)
    n_runs = np.zeros(NO_LABEL, np.int64)
    originals = np.flatnonzero(store.is_original & store.class_counts.any(axis=1))
    for i in originals[:: -(-len(originals) // _FRAMES)]:
        depth, labels = store.box(i)
        for line_depth, line_labels in ((depth, labels), (depth.T, labels.T)):
            is_labelled = line_labels[::_LINE_STEP] != NO_LABEL
            classes = line_labels[::_LINE_STEP][is_labelled]
            line = is_labelled.nonzero()[0]
            starts_run = np.diff(line * NO_LABEL + classes, prepend=-1) != 0
            lengths += (
                np.bincount(classes, line_depth[::_LINE_STEP][is_labelled], NO_LABEL) / store.focal_px[i]
            )
            n_runs += np.bincount(classes[starts_run], minlength=NO_LABEL)
    means = np.sort(lengths[n_runs > 0] / n_runs[n_runs > 0])
    return min(round(means[(len(means) - 1) // 2]), FAR) if len(means) else 0
