"""Copying a source's own masks into a project, where they can be corrected."""

from collections.abc import Mapping

import numpy as np

from gpuforest.base.limits import NO_LABEL
from gpuforest.base.progress import stage
from gpuforest.data.classes import Classes
from gpuforest.data.dataset import Dataset
from gpuforest.data.depth import MILLIMETRE
from gpuforest.data.masks import Code
from gpuforest.paint.catalogue import Catalogue
from gpuforest.paint.palette import new_class
from gpuforest.paint.project import Painting, Project


def _classes_of(data: Dataset) -> Classes:
    """As training would find them."""
    found: dict[Code, str] = {}
    palette: dict[Code, str] = {}
    for mask, origin in data.map(lambda frame: (frame.mask, frame.source.mask_origin), MILLIMETRE, None):
        found = dict.fromkeys(mask.codes, origin) | found
        palette = mask.palette | palette
    return Classes.discover(found, data.description.classes, data.ignore, palette)


def import_masks(data: Dataset, names: Mapping[str, str], catalogue: Catalogue, project: Project) -> None:
    """Copies the frames that the project lacks. `names` gives the project's name for each of the dataset's.

    A class joins the project's class of the same name. If the source names none, it joins by value.
    """
    lacking = [i for i, name in enumerate(data.names) if name in names and names[name] not in project.masks]
    if not lacking:
        return
    theirs = _classes_of(data)
    classes = list(project.classes)
    values = np.full(NO_LABEL + 1, NO_LABEL, np.uint8)  # by the dataset's class number
    for number, member in enumerate(theirs):
        is_named = bool(data.description.classes)
        same = [each for each in classes if each.name == member.name]
        same += [each for each in classes if not is_named and each.value == member.code]
        if not same:
            same = [new_class(classes, member.name, member.value, member.colour)]
            classes += same
        values[number] = same[0].value
    pairs = [pair for pair in data.description.mirror_pairs if set(pair) <= set(theirs.names)]
    project.save_classes(classes, **({"mirror_pairs": pairs} if pairs else {}))
    with stage("Copying masks", len(lacking), shown=True) as advance:
        for done, i in enumerate(lacking, 1):
            name = names[data.names[i]]
            frame = catalogue.frame(name)
            mask = data.frame(i).mask
            numbers = theirs.lookup(mask.codes, data.sources[i].mask_origin).take(mask.index, mode="clip")
            project.save(
                name, frame, Painting(np.where(frame.depth > 0, values[numbers], np.uint8(NO_LABEL)))
            )
            advance(done)
