"""Copying a dataset's masks into a project, and matching its classes with the project's."""

import tempfile
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from gpuforest.core.arrays import Array
from gpuforest.core.errors import InputWarning
from gpuforest.core.limits import NO_LABEL
from gpuforest.core.progress import stage
from gpuforest.core.provenance import is_result
from gpuforest.data.dataset import Dataset
from gpuforest.data.depth.units import MILLIMETRE, readings_of
from gpuforest.data.formats.images import open_image
from gpuforest.data.masks.classes import PixelClass
from gpuforest.data.reading import read_store
from gpuforest.models.evaluation.metrics import confusion_matrix
from gpuforest.paint.catalogue import Catalogue
from gpuforest.paint.masks import Painting
from gpuforest.paint.models import spread
from gpuforest.paint.palette import new_class
from gpuforest.paint.project import Project

_COMPARED = 200  # frames
_MOSTLY = 0.75  # of a class's pixels, which leaves room for corrections


def import_masks(data: Dataset, names: Mapping[str, str], catalogue: Catalogue, project: Project) -> None:
    """Copies the frames that the project lacks. `names` gives the project's name for each frame."""
    offered = {i: names[name] for i, name in enumerate(data.names) if name in names}
    lacking = {i: name for i, name in offered.items() if name not in project.masks}
    if not lacking:
        return
    # This finds the classes as training would, and has the same doubts about them.
    with stage("Reading masks", len(data), shown=True) as advance:
        theirs = read_store(data, MILLIMETRE, on_frame=advance, scratch=Path(tempfile.gettempdir())).classes
    by_number = np.append(theirs.values, np.uint8(NO_LABEL))

    def mask_of(i: int) -> Array:
        """On the pixels as they were given, which the store's are not."""
        frame = data.stored(i)
        table = by_number.take(theirs.lookup(frame.mask.codes, frame.mask.origin), mode="clip")
        return np.where(readings_of(frame), table.take(frame.mask.index, mode="clip"), np.uint8(NO_LABEL))

    painted = project.painted
    shared = (
        (mask_of(i), offered[i]) for i in spread([i for i in offered if offered[i] in painted], _COMPARED)
    )
    fates = _fates((mask, project.painting(name, mask.shape).values) for mask, name in shared)
    values = _join_classes(theirs, fates, data, project)
    with stage("Copying masks", len(lacking), shown=True) as advance:
        for done, (i, name) in enumerate(lacking.items(), 1):
            painting = _as_made(values[mask_of(i)], Path(data.sources[i].mask_origin))
            project.save(name, catalogue.frame(name), painting)
            advance(done)


def _as_made(values: Array, path: Path) -> Painting:
    """What `label` wrote, or another project accepted, is still a model's prediction here."""
    if is_result(path):
        return Painting.predicted(values)
    if path.suffix != ".png":
        return Painting(values, values)
    with open_image(path) as image:
        return Painting.commented(values, image.info.get("Comment"))


def _fates(pairs: Iterable[tuple[Array, Array]]) -> dict[int, int]:
    """The value that each of the source's has become, from its masks and the project's for the same frames.

    That is NO_LABEL for a class that was removed. Frames that only have strokes say nothing.
    """
    n_values = NO_LABEL + 1
    counts = np.zeros((n_values, n_values), np.int64)
    for theirs, ours in pairs:
        counts += confusion_matrix(theirs.ravel(), ours.ravel(), n_values)
    is_clear = counts[:NO_LABEL] > _MOSTLY * counts[:NO_LABEL].sum(axis=1, keepdims=True)
    fates = {int(theirs): int(ours) for theirs, ours in np.argwhere(is_clear)}
    return {} if set(fates.values()) == {NO_LABEL} else fates


def _join_classes(
    theirs: Iterable[PixelClass], fates: Mapping[int, int], data: Dataset, project: Project
) -> Array:
    """Adds the classes that are new, and gives the project's value for each of the source's, as a table.

    A class is what it became when it was last copied, or else the class of its name. A bare number says
    nothing of what a class is, so one source's 1 is not taken for another's that has been given a name.
    """
    classes = list(project.classes)
    present = {each.value for each in classes}
    by_name = {each.name: each.value for each in classes}
    values = np.full(NO_LABEL + 1, NO_LABEL, np.uint8)
    named = {}
    for member in theirs:
        is_named = member.name != str(member.code)
        imported = project.record.imported if is_named else {}
        became = [imported[member.name]] if member.name in imported else []
        became += [fates[member.value]] if member.value in fates else []
        value = next((each for each in [*became, by_name.get(member.name)] if each in present), None)
        if value is None and became:
            message = f"the class {member.name!r} was removed from the project, so its pixels are not copied"
            warnings.warn(message, InputWarning, stacklevel=2)
            continue
        if value is None:
            classes.append(new_class(classes, member.name, member.value, member.colour))
            value = classes[-1].value
        values[member.value] = value
        if is_named:
            named[member.name] = value
    project.remember_classes("imported", named, fresh={each.value for each in classes} - present)
    now = {each.value: each.name for each in classes}
    pairs = [
        [now[named[name]] for name in pair] for pair in data.description.mirror_pairs if {*pair} <= {*named}
    ]
    project.save_classes(classes, pairs)
    return values
