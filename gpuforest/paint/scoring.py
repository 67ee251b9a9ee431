"""An estimate of the painted model's score on whole frames that it has not seen.

Scoring the strokes alone would say little: they are nearly all right where the user paints easy places, and
mostly wrong where the user corrects mistakes. So a held-out frame is compared with its best known labels:
its paint, and elsewhere the answer of a model that has learnt that paint. With whole masks this is ordinary
cross-validation.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gpuforest.core.arrays import Array
from gpuforest.core.frame import Frame
from gpuforest.core.limits import NO_LABEL
from gpuforest.models.evaluation.metrics import Report, confusion_matrix
from gpuforest.paint.models import QuickForests, predict, spread, values_in

FEWEST_TO_SCORE = 3  # frames

_MOST_FOLDS = 5
_PROBED_FRAMES = 3
_MOST_SHORTFALL = 0.1  # of mean IoU


def held_out_score(forests: QuickForests, frames: Sequence[Frame]) -> Iterator[dict[str, Any] | None]:
    """Gives None after each forest, so that the caller can break off, and last the score, if there is one.

    The masks must hold the user's own paint alone. An accepted prediction would carry the paint of the frames
    that are held out into every fold. The score's class names are their values.
    """
    values = values_in(frames)
    if len(frames) < FEWEST_TO_SCORE or len(values) < 2:
        return
    names = [str(value) for value in values]

    def compare(truth: Array, labels: Array) -> Array:
        counts = (truth != NO_LABEL) & (labels != NO_LABEL)
        return confusion_matrix(*np.searchsorted(values, [truth[counts], labels[counts]]), len(values))

    whole = forests.fit(frames)
    yield None
    best = [np.where(each.mask == NO_LABEL, predict(whole, each).labels, each.mask) for each in frames]
    yield None
    folds = np.array_split(range(len(frames)), min(len(frames), _MOST_FOLDS))
    confusions = []
    likeness = []  # of each fold's forest to the whole one, on frames that both learnt from
    for fold in folds:
        rest = [i for i in range(len(frames)) if i not in fold]
        known = values_in(frames[i] for i in rest)
        model = forests.fit([frames[i] for i in rest]) if len(known) > 1 else None
        yield None
        found = {}
        for i in (*fold, *spread(rest, _PROBED_FRAMES)):
            labels = predict(model, frames[i]).labels if model else np.full_like(best[i], known[0])
            found[i] = compare(best[i], labels)
        confusions.append(sum(found.pop(i) for i in fold))
        likeness.append(Report(names, sum(found.values()), len(found)).mean_iou)
        yield None
    kept = _telling_folds(np.array(confusions), np.array(likeness))
    report = Report(names, sum(confusions[k] for k in kept), sum(len(folds[k]) for k in kept))
    painted = [values_in(frames[i] for i in fold) for fold in folds]
    yield report.to_dict() | {"lone": [each for each in values if sum(each in one for one in painted) == 1]}


def _telling_folds(confusions: Array, likeness: Array) -> list[int]:
    """Those whose forest is much like the whole one, and any others that are needed to score every class.

    Often one frame alone has strokes on ordinary places, and the rest only corrections. Without it a forest
    fails even on the frames that it learnt from, which says nothing of the model that the user has.
    """
    has_class = confusions.sum(axis=2) > 0
    kept: list[int] = []
    for k in np.argsort(-likeness).tolist():
        if (
            likeness[k] >= likeness.max() - _MOST_SHORTFALL
            or (has_class[k] > has_class[kept].any(axis=0)).any()
        ):
            kept.append(k)
    return kept
