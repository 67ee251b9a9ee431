"""An estimate of the painted model's score on whole frames that it has not seen.

Scoring the strokes alone would say little: they are nearly all right where the user paints easy places, and
mostly wrong where the user corrects mistakes. So a held-out frame is compared with its best known labels:
its paint, and elsewhere the answer of a model that has learnt that paint. With whole masks this is ordinary
cross-validation.
"""

from collections.abc import Generator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gpuforest.core.arrays import Array
from gpuforest.core.families import Families
from gpuforest.core.frame import Frame
from gpuforest.core.limits import NO_LABEL
from gpuforest.data.depth.units import MILLIMETRE
from gpuforest.data.reading import read_store
from gpuforest.models.evaluation.metrics import Report, confusion_matrix
from gpuforest.paint.models import QuickForests, as_dataset, predict, spread, values_in
from gpuforest.training.twins import Twins

Score = dict[str, Any]  # a report, with the `lone` classes, which no fold could both learn and score

FEWEST_TO_SCORE = 3  # frames of different scenes

_MOST_FOLDS = 5
_PROBED_FRAMES = 3
_MOST_SHORTFALL = 0.1  # of mean IoU


def held_out_score(forests: QuickForests, frames: Sequence[Frame]) -> Generator[None, None, Score | None]:
    """It yields after each short step, so that the caller can break off. Its class names are their values.

    The masks must hold the user's own paint alone. An accepted prediction would carry the paint of the frames
    that are held out into every fold.
    """
    values = values_in(frames)
    if len(frames) < FEWEST_TO_SCORE or len(values) < 2:
        return None
    names = [str(value) for value in values]
    whole = forests.fit(frames)
    best = []
    for frame in frames:
        yield
        best.append(np.where(frame.mask == NO_LABEL, predict(whole, frame).labels, frame.mask))
    yield
    folds = _folds(_twins(frames, best, forests.sees.features))
    confusions = []
    likeness = []  # of each fold's forest to the whole one, on frames that both learnt from
    scorable: set[int] = set()
    for seed, (held, rest) in enumerate(folds, 1):  # with one seed, all would make the same guesses
        yield
        known = values_in(frames[i] for i in rest)
        scorable |= {*known} & {*values_in(frames[i] for i in held)}
        model = forests.fit([frames[i] for i in rest], seed) if len(known) > 1 else None
        found = {}
        for i in (*held, *spread(rest, _PROBED_FRAMES)):
            yield
            labels = predict(model, frames[i]).labels if model else np.full_like(best[i], known[0])
            found[i] = _confusion(best[i], labels, values)
        confusions.append(np.sum([found.pop(i) for i in held], axis=0))
        likeness.append(Report(names, np.sum([*found.values()], axis=0), len(found)).mean_iou)
    if not folds:
        return None
    kept = _telling_folds(np.array(confusions), np.array(likeness))
    report = Report(names, np.array(confusions)[kept].sum(axis=0), sum(len(folds[k][0]) for k in kept))
    return report.to_dict() | {"lone": sorted({*values} - scorable)}


def _confusion(truth: Array, labels: Array, values: list[int]) -> Array:
    return confusion_matrix(truth.ravel(), labels.ravel(), NO_LABEL + 1)[np.ix_(values, values)]


def _twins(frames: Sequence[Frame], labels: Sequence[Array], families: Families) -> Array:
    """(frames, frames) bool: which are near-copies of each other."""
    labelled = [replace(frame, mask=mask) for frame, mask in zip(frames, labels, strict=True)]
    twins = Twins(read_store(as_dataset(labelled).using(families), MILLIMETRE, 1, families=families))
    found = np.array([twins.of(i) for i in range(len(frames))])
    return np.asarray(found | found.T)


def _folds(is_twin: Array) -> list[tuple[list[int], list[int]]]:
    """The frames to hold out, and those to learn from, which are no twins of them. None if scenes are few."""
    scenes: list[list[int]] = []
    for i in range(len(is_twin)):
        scene = next((each for each in scenes if is_twin[i, each[0]]), None)
        if scene is None:
            scenes.append(scene := [])
        scene.append(i)
    if len(scenes) < FEWEST_TO_SCORE:
        return []
    parts = np.array_split(range(len(scenes)), min(len(scenes), _MOST_FOLDS))
    held = [[i for k in part for i in scenes[k]] for part in parts]
    folds = [(each, np.flatnonzero(~is_twin[each].any(axis=0)).tolist()) for each in held]
    return [(each, rest) for each, rest in folds if rest]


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
