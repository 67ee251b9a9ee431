"""Going through a dataset's frames that have object masks, and scoring the objects that a model finds."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gpuforest.core.arrays import Array
from gpuforest.core.errors import InputError
from gpuforest.core.limits import NO_LABEL
from gpuforest.core.progress import stage
from gpuforest.data.dataset import Dataset
from gpuforest.data.masks.stored import read_object_mask
from gpuforest.models.evaluation.objects import ObjectCounts, ObjectScores, classes_of
from gpuforest.models.evaluation.scoring import KnownFrame, known_frames
from gpuforest.models.labelling.objects.finder import ObjectFinder, Wanted
from gpuforest.models.model import Model


def score_objects(
    model: Model,
    data: Dataset,
    masks: Mapping[str, Path],
    objects: Wanted | None = None,
    *,
    mirrored: bool = False,
    progress: bool = False,
    **splitting: Any,
) -> ObjectScores:
    """Only pixels with both depth and a class count. A true object's class is the commonest under its mask.

    `masks` gives frames' object masks by name. By default, `objects` is every class that a true object has.
    `splitting` takes the options of `Labeller.objects`.
    """
    classes = model.classes

    def frames() -> Iterator[tuple[KnownFrame, Array]]:
        for known in known_frames(model, data.mirrored() if mirrored else data):
            if path := masks.get(known.frame.name):
                numbers = read_object_mask(path, known.frame.given.shape)
                yield known, known.frame.rectification.apply(numbers[:, ::-1] if mirrored else numbers)

    labeller = model.labeller(depth_unit=model.profile.resolution_m)
    if objects is None:
        held = {k for known, numbers in frames() for k in classes_of(numbers, known.truth).tolist()}
        objects = [classes[k].name for k in sorted(held - {NO_LABEL})]
        if not objects:
            example = next(iter(masks.values()))
            raise InputError(f"the object masks, such as {example}, mark no pixel that has depth and a class")
    chosen = ObjectFinder(classes, objects, **splitting).classes
    counts = {member.name: ObjectCounts() for member in chosen}
    with stage("Scoring objects", len(masks), progress) as advance:
        for n_done, (known, numbers) in enumerate(frames(), 1):
            found = labeller.objects(known.frame, objects, **splitting)
            is_scored = known.truth != NO_LABEL
            true = numbers[is_scored]
            reported = found.numbers[is_scored]
            true_classes = np.append(NO_LABEL, classes_of(numbers, known.truth))[true]
            reported_values = np.array([NO_LABEL, *(each.class_value for each in found)])[reported]
            for member in chosen:
                is_true = true_classes == classes.members.index(member)
                counts[member.name].add(true * is_true, reported * (reported_values == member.value))
            advance(n_done)
    return ObjectScores(len(masks), counts)
