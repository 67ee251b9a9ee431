"""What ends a training run: choosing the model's refinement on held-out frames, and scoring it on them.

The choice is part of the model, so it is made in whole numbers and in single divisions.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import groupby
from typing import NamedTuple

import numpy as np

from gpuforest.backends.frames import uncrop
from gpuforest.backends.layout import Answer, Decision, Grid
from gpuforest.backends.refinement import CELL_CERTAIN, Refinement
from gpuforest.core.arrays import Array
from gpuforest.core.draws import Purpose, below, derive
from gpuforest.core.limits import FAR, NO_LABEL
from gpuforest.core.progress import stage
from gpuforest.models.evaluation.metrics import frame_counts
from gpuforest.models.labelling.predictor import Predictor
from gpuforest.models.labelling.refining import Smoothing, cells_of
from gpuforest.training.holding_out import spread
from gpuforest.training.training_set import TrainingSet

_USUAL_PIXELS = 3_000_000  # that are labelled, unless there are many classes
_MOST_PIXELS = 10_000_000
_FRAMES_A_CLASS = 5
_FEWEST_FRAMES = 8
_MOST_FRAMES = 80
_LEARNT_FRAMES = 4  # that stand in for held-out ones, for each class
_MOST_LEARNT_FRAMES = 12
_KEPT_VALUES = 3_000_000  # pixels × classes
_MOST_KEPT_PIXELS = 200_000
_LOTS = 65_537  # a prime, so that they never repeat down a column

_MOST_LOSS = 0.01  # of a class's IoU
_MOST_IDLE_LOSS = 0.003  # where refinement gains nothing
_MOST_LEARNT_LOSS = 0.05  # on frames that the trees know by heart, which leaves nothing to gain
_MOST_MENDED = 0.05  # by weights
_WEIGHTED_LOSS = 0.002
_AREA_SLACK = 0.05
_WEIGHT_STEPS = 12
_WEIGHTS = np.array([round(1024 * 9**k / 8**k) for k in range(-_WEIGHT_STEPS, _WEIGHT_STEPS + 1)], np.int32)


class Unseen(NamedTuple):
    """A frame, and a model that has not learnt from it."""

    frame: int
    predictor: Predictor
    knows: Array  # (classes,) bool: those that the model has learnt


@dataclass(frozen=True, eq=False)
class _Pixels:
    """A sample of labelled pixels, which holds every pixel of a class that has few."""

    truth: Array  # class numbers
    plain: Array  # the class that the trees give
    stands_for: Array  # so many pixels
    evidence: Array  # (pixels, classes) uint16, once refined

    def confusion(self, predicted: Array) -> Array:
        n_classes = self.evidence.shape[1]
        pairs = self.truth.astype(np.intp) * n_classes + predicted
        return np.bincount(pairs, self.stands_for, n_classes**2).astype(np.int64).reshape(n_classes, -1)

    def refined(self, weights: Array) -> Array:
        return (self.evidence * weights).argmax(axis=1)


def frames_to_score(training: TrainingSet) -> int:
    """Enough to show each class in several, but few beside the work of training."""
    store = training.store
    originals = training.in_use & store.is_original
    frame_pixels = int(store.n_valid[originals].sum()) // int(originals.sum())
    wanted = max(_USUAL_PIXELS // frame_pixels, _FRAMES_A_CLASS * training.n_classes)
    wanted = min(wanted, max(int(originals.sum()) // 3, _FEWEST_FRAMES), _MOST_FRAMES)
    return min(wanted, max(_MOST_PIXELS // frame_pixels, 2))


def _grid_and_truth(training: TrainingSet, frame: int) -> tuple[Grid, Array]:
    """A pixel that the user gave no weight has no truth."""
    store = training.store
    place = store.corners[frame], store.cameras[frame]
    depth, labels = store.box(frame)
    depth = uncrop(depth * (depth != FAR), *place, 0)
    truth = uncrop(labels, *place, NO_LABEL)
    if training.weight_maps is not None:
        truth = np.where(training.weight_maps[frame] > 0, truth, np.uint8(NO_LABEL))
    put = training.backend.put
    channels = {name: put(images[frame][None]) for name, images in store.images.items()}
    return Grid(put(depth[None]), store.focal_px.item(frame), channels=channels), truth.ravel()


def _refinements(predictor: Predictor, grid: Grid, smoothings: Sequence[Smoothing]) -> Iterator[Decision]:
    """What `Refined` gives with each. The trees are walked once for each stride."""
    backend = predictor.backend
    for stride, alike in groupby(smoothings, lambda each: each.stride(grid.focal_px)):
        cells = cells_of(backend, grid, stride)
        proba = predictor.proba(cells)
        for smoothing in alike:
            how = Refinement.of(cells, smoothing.radius)
            yield backend.images.refine(cells, proba, how, predictor.codes, 0.0, Answer.PROBABILITIES)


@cache
def _lots() -> Array:
    return below(derive(0, Purpose.HOLD_OUT, np.arange(_LOTS)), 1 << 15).astype(np.uint16)


def _thin(truth: Array, predicted: Array, quota: int, lots: Array) -> tuple[Array, Array]:
    """The numbers of about `quota` pixels of each class, and how many pixels each of those stands for."""
    sizes = np.maximum(*(np.bincount(each, minlength=NO_LABEL) for each in (truth, predicted)))
    halvings = np.minimum(np.frexp(sizes // quota)[1], 15).astype(np.uint8)
    own = np.minimum(halvings.take(truth), halvings.take(predicted))
    kept = np.flatnonzero(np.resize(lots, len(own)) >> (15 - own) == 0)
    return kept, 1 << own[kept].astype(np.int64)


def _sample(
    training: TrainingSet,
    cases: Sequence[Unseen],
    smoothings: Sequence[Smoothing],
    advance: Callable[[float], None] = lambda _: None,
) -> list[_Pixels]:
    """The same pixels as each of the `smoothings` labels them; or just once, unrefined, if there are none."""
    backend = training.backend
    n_classes = training.n_classes
    class_of = np.zeros(NO_LABEL + 1, np.uint8)
    class_of[training.store.classes.values] = np.arange(n_classes)
    quota = min(_KEPT_VALUES // n_classes, _MOST_KEPT_PIXELS) // (n_classes * max(len(cases), 1)) + 1
    nothing = np.empty(0, np.uint8)
    parts = [(nothing, nothing, nothing, *[np.empty((0, n_classes), np.uint16)] * len(smoothings))]
    for done, (frame, predictor, _) in enumerate(cases, 1):
        grid, truth = _grid_and_truth(training, frame)
        refinements = _refinements(predictor, grid, smoothings)
        refined = next(refinements, None)
        labels = backend.get(refined.labels if refined else predictor.labels(grid)).ravel()
        places = np.flatnonzero(truth != NO_LABEL)
        kept, stands_for = _thin(
            truth[places], class_of.take(labels[places]), quota, np.roll(_lots(), 997 * frame)
        )
        places = places[kept]
        evidence = []
        while refined:  # one at a time, as each holds every pixel's probabilities
            assert refined.proba is not None
            proba = backend.get(refined.proba.reshape(-1, n_classes).take(backend.put(places), axis=0))
            evidence.append(np.rint(proba * np.float32(CELL_CERTAIN)).astype(np.uint16))
            del refined
            refined = next(refinements, None)
        if smoothings:
            wanted = np.zeros(grid.shape, bool)
            wanted.flat[places] = True
            labels = backend.get(predictor.labels(replace(grid, wanted=backend.put(wanted)))).ravel()
        parts.append((truth[places], class_of.take(labels[places]), stands_for, *evidence))
        advance(done)
    truth, plain, stands_for, *every = map(np.concatenate, zip(*parts, strict=True))
    return [_Pixels(truth, plain, stands_for, each) for each in every or [np.empty((0, n_classes))]]


def _frames_showing(training: TrainingSet, classes: Array) -> list[int]:
    """A few frames that between them show each of these classes several times, the rarest first."""
    originals = training.splits.originals
    shows = training.store.class_counts[originals] > 0
    chosen = np.zeros(len(originals), bool)
    for k in np.argsort(shows.sum(axis=0), kind="stable"):
        if classes[k] and chosen.sum() < _MOST_LEARNT_FRAMES:
            wanted = max(_LEARNT_FRAMES - shows[chosen, k].sum(), 0)
            chosen[spread(np.flatnonzero(shows[:, k] & ~chosen), wanted)] = True
    return [*originals[chosen].tolist()]


def _iou(counts: Array) -> Array:
    right, true, predicted = counts
    return np.asarray(right / np.maximum(true + predicted - right, 1))


class _Weighing(NamedTuple):
    weights: Array  # (classes,) whole numbers
    gains: Array  # what refinement with those adds to each class's IoU
    unweighted_gains: Array


def _weigh_classes(unseen: _Pixels, learnt: _Pixels, is_judged: Array) -> _Weighing:
    """Smoothing shrinks small classes and swells large ones, which weights undo.

    A class that loses by it, or whose area it takes further from the truth, has its weight moved a step at a
    time towards its true area. Searching for the best IoU would fit the few frames' accidents.
    """

    def counts(predict: Callable[[_Pixels], Array]) -> Array:
        both = (frame_counts(each.confusion(predict(each))) for each in (unseen, learnt))
        return np.where(is_judged, *both)

    _, true_area, plain_area = plain = counts(lambda pixels: pixels.plain)
    least = (1 - _AREA_SLACK) * np.minimum(true_area, plain_area)
    most = (1 + _AREA_SLACK) * np.maximum(true_area, plain_area)
    steps = np.full(len(is_judged), _WEIGHT_STEPS)
    gains = []
    for _ in range(_WEIGHT_STEPS + 1):
        weights = _WEIGHTS[steps]
        _, _, area = refined = counts(partial(_Pixels.refined, weights=weights))
        gains.append(_iou(refined) - _iou(plain))
        is_off = (gains[-1] < -_WEIGHTED_LOSS) | (area < least) | (area > most)
        moves = np.sign(true_area - area) * (is_off & is_judged)
        if not moves.any():
            break
        steps += moves
    return _Weighing(weights, gains[-1], gains[0])


def _is_harmless(gains: Array, is_judged: Array) -> bool:
    counted = is_judged | ~is_judged.any()
    mean_gain = math.fsum(gains[counted]) / int(counted.sum())
    allowed = min(_MOST_IDLE_LOSS + max(mean_gain, 0), _MOST_LOSS)
    return bool((gains >= -np.where(counted, allowed, _MOST_LEARNT_LOSS)).all())


def validate(
    training: TrainingSet, cases: Sequence[Unseen], whole: Callable[[], Predictor], is_refined: bool
) -> tuple[Smoothing | None, Array]:
    """The strongest refinement that costs no class much, and the confusion matrix of `cases` with that.

    A class that the cases cannot speak for is judged on frames that the `whole` model has learnt from. A loss
    that weights only just mend on some frames comes back on others. So they are trusted with small losses
    alone, and the strongest refinement must be harmless without them.
    """
    is_judged = np.zeros(training.n_classes, bool)
    for case in cases:
        is_judged |= case.knows & (training.store.class_counts[case.frame] > 0)
    frames = _frames_showing(training, ~is_judged) if is_refined else []
    stand_ins = [Unseen(frame, whole(), is_judged) for frame in frames]
    candidates = Smoothing.candidates(training.profile) if is_refined else []
    with stage("Scoring", len(cases), training.progress and bool(cases)) as advance:
        for batch in filter(None, (candidates[:2], candidates[2:])):  # the first nearly always does
            samples = _sample(training, cases, batch, advance), _sample(training, stand_ins, batch)
            for smoothing, unseen, learnt in zip(batch, *samples, strict=True):
                weights, gains, unweighted = _weigh_classes(unseen, learnt, is_judged)
                mended = 0 if smoothing is candidates[0] else _MOST_MENDED
                if _is_harmless(np.minimum(gains, unweighted + mended), is_judged):
                    shares = tuple((weights / weights.max()).tolist()) if np.ptp(weights) else ()
                    return replace(smoothing, class_weights=shares), unseen.confusion(unseen.refined(weights))
        if not candidates:
            (unseen,) = _sample(training, cases, [], advance)
    return None, unseen.confusion(unseen.plain)
