"""Going through a dataset with a model, frame by frame, and adding up its scores."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from gpuforest.backends.layout import Grid
from gpuforest.core.arrays import Array
from gpuforest.core.errors import InputWarning
from gpuforest.core.limits import NO_LABEL
from gpuforest.core.progress import stage
from gpuforest.data.canonical import CanonicalFrame
from gpuforest.data.dataset import Dataset, as_dataset, nothing_labelled, require_dataset
from gpuforest.data.depth.checks import UnitWatch
from gpuforest.data.depth.units import median_reading, warn_if_implausible
from gpuforest.data.masks.classes import ignored_codes
from gpuforest.data.masks.stored import Code
from gpuforest.data.setups import Expectations
from gpuforest.features.backbones import keep_maps_of
from gpuforest.features.planes import require_fitting
from gpuforest.models.evaluation.metrics import (
    MOST_MEMBERS,
    MemberErrors,
    Report,
    confusion_matrix,
    frame_counts,
    mean_scores,
)
from gpuforest.models.labelling.predictor import Predictor, as_proba
from gpuforest.training.profile import Profile

_MEMBER_PIXELS = 100_000  # on which members are scored one by one


class Scorable(Protocol):
    """What scoring needs of a `Model`."""

    threads: int | None

    @property
    def profile(self) -> Profile: ...

    @property
    def final_predictor(self) -> Predictor: ...

    @property
    def expectations(self) -> Expectations: ...

    def averaged_members(self) -> list[Predictor]: ...


@dataclass(frozen=True, eq=False)
class KnownFrame:
    """A frame with its truth in a model's terms."""

    frame: CanonicalFrame  # its depth is in the model's resolution
    truth: Array  # (H, W) class numbers, NO_LABEL where there is no depth or no label
    was_trained_on: bool

    def evidence(self, predictor: Predictor, wanted: Array) -> Array:
        """(wanted pixels, classes), on the host. Every wanted pixel must have depth."""
        backend = predictor.backend
        channels = {name: backend.put(image[None]) for name, image in self.frame.images.items()}
        grid = Grid(
            backend.put(self.frame.depth[None]), self.frame.camera.fx, 1, backend.put(wanted[None]), channels
        )
        return backend.get(predictor.evidence(grid))

    def thinned(self, n_pixels: int) -> Array:
        """An (H, W) mask of at most `n_pixels` of the labelled pixels, evenly spread."""
        labelled = np.flatnonzero(self.truth != NO_LABEL)
        wanted = np.zeros(self.truth.shape, bool)
        count = min(n_pixels, len(labelled))
        wanted.flat[labelled[(2 * np.arange(count) + 1) * len(labelled) // (2 * max(count, 1))]] = True
        return wanted


@dataclass(frozen=True, eq=False)
class ScoredFrame:
    """A model's answer for the M pixels of one frame that have both depth and a label."""

    known: KnownFrame
    scored: Array  # (H, W) bool
    truth: Array  # (M,) class numbers
    evidence: Array  # (M, classes), in proportion to the probabilities

    @cached_property
    def predicted(self) -> Array:
        return self.evidence.argmax(axis=1)

    @cached_property
    def _totals(self) -> Array:
        return np.einsum("mk->m", self.evidence)  # many times quicker than `sum` along a short axis

    def probability_of(self, classes: Array) -> Array:
        """Each pixel's probability for its own entry of `classes`, such as `truth` or `predicted`."""
        return self.evidence.take(np.arange(len(classes)) * self.evidence.shape[1] + classes) / self._totals


def known_frames(model: Scorable, data: Dataset, other: int | None = None) -> Iterator[KnownFrame]:
    """A class that the model does not have is refused, unless there is an `other` number for it."""
    require_dataset(data)
    profile = model.profile
    classes = profile.classes
    data = data.named_as(classes)
    classes.check_agrees(data.description.classes, data.description.by_colour, data.origin)
    ignored = ignored_codes(data.ignore, [*data.description.classes, *classes])
    trained_on = {row.tobytes() for row in profile.frame_hashes}

    if profile.backbone:
        keep_maps_of(len(data))

    def look_up(frame: CanonicalFrame) -> KnownFrame:
        require_fitting(frame, profile.planes)
        truth = classes.lookup(frame.mask.codes, frame.mask.origin, ignored, other).take(frame.mask.index)
        truth[frame.depth == 0] = NO_LABEL
        return KnownFrame(frame, truth, frame.content_hash() in trained_on)

    data = data.using(profile.families).set_up(model.expectations)
    return data.map(look_up, profile.resolution_m, model.threads, profile.camera)


def warn_if_trained_on(n_seen: int, n_frames: int) -> None:
    if n_seen:
        message = f"{n_seen} of these {n_frames} frames were trained on, so the scores are too high"
        warnings.warn(message, InputWarning, stacklevel=4)


def evaluate(
    model: Scorable,
    data: Dataset,
    progress: bool,
    ensemble: bool,
    on_frame: Callable[[ScoredFrame], None] | None,
) -> Report:
    """Go through `data` once. `Model.evaluate` explains the arguments."""
    profile = model.profile
    n_classes = len(profile.classes)
    frames = known_frames(model, data)
    confusion = np.zeros((n_classes, n_classes), np.int64)
    by_frame = []
    medians = []
    watch = UnitWatch()
    codes = set()
    loss = 0.0
    n_seen = 0
    members = model.averaged_members()[:MOST_MEMBERS] if ensemble else []
    errors = MemberErrors(len(members)) if len(members) > 1 else None
    with stage("Evaluating", len(data), progress) as advance:
        for known in frames:
            wanted = known.truth != NO_LABEL
            scored = ScoredFrame(
                known, wanted, known.truth[wanted], known.evidence(model.final_predictor, wanted)
            )
            here = confusion_matrix(scored.truth, scored.predicted, n_classes)
            confusion += here
            by_frame.append(frame_counts(here))
            loss -= np.log(scored.probability_of(scored.truth)).sum()
            n_seen += known.was_trained_on
            codes.update(known.frame.mask.codes)
            medians.append(median_reading(known.frame.depth[::4, ::4]))
            watch.see(medians[-1], known.frame.origin)
            if errors:
                some = known.thinned(-(-_MEMBER_PIXELS // len(data)))
                errors.add([as_proba(known.evidence(member, some)) for member in members], known.truth[some])
            if on_frame:
                on_frame(scored)
            advance(len(by_frame))
    if not confusion.any():
        raise nothing_labelled(data, "score")
    warn_if_implausible(float(np.median(medians)) * profile.resolution_m, data.origin, profile.median_m)
    warn_if_trained_on(n_seen, len(data))
    if codes == {0, NO_LABEL} and not confusion[1:].any() and n_classes > 1:
        warnings.warn(
            f"the masks in {data.origin} hold only 0 and 255, and to this model 255 is no label, so it is "
            "not scored; if it is a class, save it with the value that it had in training",
            InputWarning,
            stacklevel=3,
        )
    mean_loss = float(loss / confusion.sum())
    curve = errors.curve() if errors else None
    return Report(profile.classes.names, confusion, len(data), mean_loss, np.array(by_frame), curve)


def mean_iou_scorer(model: Scorable, data: Any, masks: Any = None) -> float:
    """The mean IoU of a `Dataset`, or of depth with its masks, for scikit-learn's `scoring`.

    A fold may hold a class that the model never saw. Its IoU is 0.
    """
    profile = model.profile
    data = as_dataset(data, masks, None, None, {}, profile.families)
    other = len(profile.classes)
    confusion = np.zeros((other + 1, other + 1), np.int64)
    unlearnt: set[Code] = set()
    n_seen = 0
    for known in known_frames(model, data, other):
        wanted = known.truth != NO_LABEL
        predicted = known.evidence(model.final_predictor, wanted).argmax(axis=1)
        confusion += confusion_matrix(known.truth[wanted], predicted, other + 1)
        mask = known.frame.mask
        unlearnt.update(mask.codes[i] for i in np.unique(mask.index[wanted & (known.truth == other)]))
        n_seen += known.was_trained_on
    if not confusion.any():
        raise nothing_labelled(data, "score")
    warn_if_trained_on(n_seen, len(data))
    counts = frame_counts(confusion).repeat([1] * other + [len(unlearnt)], axis=1)
    return float(mean_scores(counts)[0])
