"""All that a folder can say about a model: its scores against masks, object masks and `joints.csv`."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gpuforest.body.joint_files import find_joint_file, no_joints, read_joints
from gpuforest.body.scores import JointScores, score_frames
from gpuforest.core.arrays import Array
from gpuforest.core.errors import InputError, InputWarning
from gpuforest.core.limits import NO_LABEL
from gpuforest.core.progress import stage
from gpuforest.data.dataset import Dataset, Ignore, as_ignored
from gpuforest.data.layouts.description import Overrides
from gpuforest.data.layouts.folders import FrameFiles
from gpuforest.data.layouts.labelled import find_labelled_frames, find_object_masks, no_object_masks
from gpuforest.data.masks.stored import read_object_mask
from gpuforest.data.opening import open_dataset, store_at
from gpuforest.models.evaluation.metrics import Report
from gpuforest.models.evaluation.objects import ObjectCounts, ObjectScores, classes_of
from gpuforest.models.evaluation.scoring import KnownFrame, known_frames
from gpuforest.models.labelling.objects.finder import ObjectFinder, Wanted
from gpuforest.models.model import Model
from gpuforest.reports.details import Details


@dataclass(frozen=True, eq=False)
class Assessment:
    """A model's scores on masks (`report`), objects and joints. `print` it, or use `to_dict` or `to_html`."""

    model: Model
    origin: str
    report: Report | None
    joints: JointScores | None
    details: Details
    objects: ObjectScores | None = None

    def to_dict(self) -> dict[str, Any]:
        document = {}
        if self.report:
            document = self.report.to_dict() | {"calibration_error": self.details.calibration_error}
        if self.objects:
            document["objects"] = self.objects.to_dict()
        return document | ({"joints": self.joints.to_dict()} if self.joints else {})

    def __str__(self) -> str:
        return "\n\n".join(str(part) for part in (self.report, self.objects, self.joints) if part)

    def to_html(self, title: str = "A model") -> str:
        """One page that needs no other file."""
        from gpuforest.reports.page import render

        return render(title, self.model, self.origin, self.report, self.joints, self.details, self.objects)

    def _repr_html_(self) -> str:
        return "".join(part._repr_html_() for part in (self.report, self.objects, self.joints) if part)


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


def assess(
    model: Model,
    path: str | Path | Dataset,
    *,
    mirrored: bool = False,
    ignore: Ignore = None,
    objects: Wanted | None = None,
    object_masks: str | Path | None = None,
    creases: bool = True,
    min_pixels: int | None = None,
    progress: bool = False,
    **reading: Any,
) -> Assessment:
    """Score a model on a `Dataset`, or on a folder's masks and, if the model finds joints, its `joints.csv`.

    `reading` takes the options of `open_dataset`. `mirrored` says that the frames are mirror images.

    Objects are scored on the frames that have object masks, in the folder or else in `object_masks`.
    `objects` names the classes to split, which by default are those that the true objects have. `creases`
    and `min_pixels` are as for `Labeller.objects`.
    """
    if isinstance(path, Dataset) and (ignore is not None or reading):
        raise InputError(
            f"a Dataset is read already; give `{next(iter(reading), 'ignore')}` where it is made"
        )
    folder = Path(path.origin if isinstance(path, Dataset) else path)
    details = Details()
    frames: list[FrameFiles] = []
    if is_folder := not isinstance(path, Dataset) and store_at(folder) is None:
        frames, description = find_labelled_frames(
            folder, Overrides(**reading).describe(folder), as_ignored(ignore)
        )
    has_masks = any(files.mask for files in frames)
    report = None
    joints = None
    object_scores = None
    if is_folder and model.has_joints and (found := find_joint_file(folder)):
        joint_file, prefix = found
        true_m = read_joints(joint_file, [prefix + files.name for files in frames])
        if np.isfinite(true_m).any():
            joints = score_frames(model, frames, true_m, description, mirrored, progress=progress)
        elif not (has_masks and prefix):  # one that lies above may be for another split
            raise no_joints(joint_file, folder, prefix + frames[0].name)
    wants_objects = objects is not None or object_masks is not None
    if has_masks or joints is None or wants_objects:
        data = path if isinstance(path, Dataset) else open_dataset(folder, ignore=ignore, **reading)
        elsewhere = None if object_masks is None else Path(object_masks)
        masks = find_object_masks(folder, data.names, elsewhere) if is_folder or elsewhere else {}
        if wants_objects and not masks:
            raise no_object_masks(elsewhere or folder, data.names[0])
        report = model.evaluate(
            data.mirrored() if mirrored else data, progress=progress, ensemble=True, on_frame=details.add
        )
        splitting: dict[str, Any] = {"creases": creases, "min_pixels": min_pixels}
        try:
            if masks:
                object_scores = score_objects(
                    model, data, masks, objects, mirrored=mirrored, progress=progress, **splitting
                )
        except InputError as error:
            if wants_objects:
                raise
            warnings.warn(f"objects are not scored: {error}", InputWarning, stacklevel=2)
    return Assessment(model, str(folder), report, joints, details, object_scores)
